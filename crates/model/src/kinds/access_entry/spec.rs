//! The `accessConfig` section.

use serde::{Deserialize, Serialize};

use crate::{
    base::{arn::Partition, code::Code, text::comma_list},
    file::fields::Fields,
};

/// Neither a group nor a user name may start with one of these.
const RESERVED_PREFIXES: [&str; 5] = ["system:", "eks:", "aws:", "amazon:", "iam:"];

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessConfig {
    pub access_entries: Vec<AccessEntry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessEntry {
    #[serde(rename = "principalARN")]
    pub principal: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub kubernetes_groups: Vec<String>,
    pub kubernetes_username: Option<String>,
    pub access_policies: Vec<AccessPolicy>,
    #[serde(skip)]
    pub path: String,
}

impl AccessEntry {
    /// One that gives nothing.
    pub fn bare(principal: &str, kind: &str) -> Self {
        Self {
            principal: principal.into(),
            kind: kind.into(),
            kubernetes_groups: Vec::new(),
            kubernetes_username: None,
            access_policies: Vec::new(),
            path: String::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessPolicy {
    #[serde(rename = "policyARN")]
    pub arn: String,
    pub access_scope: AccessScope,
}

impl AccessPolicy {
    pub fn name(&self) -> &str {
        self.arn.rsplit('/').next().unwrap_or_default()
    }

    pub fn in_partition(&self, partition: &Partition) -> Self {
        Self { arn: partition.access_policy(self.name()), ..self.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "namespaces", rename_all = "lowercase")]
pub enum AccessScope {
    Cluster,
    /// Sorted.
    Namespace(Vec<String>),
}

pub fn read_access(fields: &Fields) -> Option<AccessConfig> {
    fields.outside_the_job(&["authenticationMode", "bootstrapClusterCreatorAdminPermissions"]);
    Some(AccessConfig { access_entries: fields.sections("accessEntries", read_access_entry).unwrap_or_default() })
}

fn read_access_entry(fields: &Fields) -> Option<AccessEntry> {
    let kinds = ["STANDARD", "EC2", "EC2_LINUX", "EC2_WINDOWS", "FARGATE_LINUX", "HYBRID_LINUX", "HYPERPOD_LINUX"]
        .map(|kind| (kind, kind));
    let kind = fields.choice("type", &kinds).unwrap_or("STANDARD");
    if kind != "STANDARD" {
        let policies: &[_] = if kind == "EC2" { &[] } else { &["accessPolicies"] };
        fields.excludes("type", &[policies, &["kubernetesGroups", "kubernetesUsername"]].concat());
    }

    let principal = fields.checked("principalARN", "IAM principal", "Write the ARN of a role or a user.", |text| {
        text.starts_with("arn:") && text.contains(":iam::")
    });
    let entry = AccessEntry {
        kind: kind.into(),
        kubernetes_groups: fields.list("kubernetesGroups", "Write a list of groups."),
        kubernetes_username: fields.text("kubernetesUsername"),
        access_policies: read_access_policies(fields),
        path: fields.path.clone(),
        principal: fields.required("principalARN", principal)?,
    };
    check_access_entry(fields, &entry);
    Some(entry)
}

pub fn read_access_policies(fields: &Fields) -> Vec<AccessPolicy> {
    let policies = fields.sections("accessPolicies", read_access_policy).unwrap_or_default();
    let mut seen = std::collections::BTreeMap::new();
    for policy in &policies {
        if seen.insert(policy.name(), &policy.access_scope).is_some_and(|scope| *scope != policy.access_scope) {
            let message = format!("{} is listed with two scopes, and EKS keeps only one", policy.name());
            fields.problem(Code::Duplicate, "accessPolicies", message, "List it once, with all of its namespaces.");
        }
    }
    policies
}

fn read_access_policy(it: &Fields) -> Option<AccessPolicy> {
    let scope = it.section("accessScope", |scope| {
        let mut namespaces: Vec<String> = scope.list("namespaces", "Write a list of namespaces.");
        namespaces.sort();
        let is_cluster = scope.required("type", scope.choice("type", &[("cluster", true), ("namespace", false)]))?;
        if is_cluster != namespaces.is_empty() {
            scope.problem(
                Code::ConflictingFields,
                "type",
                "only a scope of type `namespace` lists namespaces, and it must",
                "Correct one of the two.",
            );
        }
        Some(if is_cluster { AccessScope::Cluster } else { AccessScope::Namespace(namespaces) })
    });
    let fix = "Write an ARN such as arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy.";
    let arn = it.required(
        "policyARN",
        it.checked("policyARN", "access policy", fix, |text| text.contains(":cluster-access-policy/")),
    );
    Some(AccessPolicy { access_scope: it.required("accessScope", scope)?, arn: arn? })
}

pub fn is_reserved(name: &str) -> bool {
    RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

pub fn is_a_usable_name(user: &str) -> bool {
    !is_reserved(user) && user.split_once("{{SessionName").is_none_or(|(before, _)| before.contains(':'))
}

/// What EKS would refuse.
fn check_access_entry(fields: &Fields, entry: &AccessEntry) {
    let refuse = |key: &str, message: String, fix: &str| fields.problem(Code::InvalidValue, key, message, fix);

    for group in entry.kubernetes_groups.iter().filter(|it| is_reserved(it)) {
        let fix = "Remove it. For system:masters, give the entry the access policy AmazonEKSClusterAdminPolicy.";
        refuse("kubernetesGroups", format!("an access entry cannot name the group {group}"), fix);
    }

    if let Some(name) = entry.kubernetes_username.as_ref().filter(|name| !is_a_usable_name(name)) {
        let fix = format!(
            "Start it with none of {}, and put a `:` somewhere before any {{{{SessionName}}}}.",
            comma_list(RESERVED_PREFIXES)
        );
        refuse("kubernetesUsername", format!("an access entry cannot have the user name {name}"), &fix);
    }
    if entry.principal.contains(":role/aws-service-role/") {
        refuse("principalARN", "a service-linked role cannot have an access entry".into(), "Remove the entry.");
    } else if entry.kind != "STANDARD" && !entry.principal.contains(":role/") {
        refuse(
            "principalARN",
            format!("an entry of type {} is only for a role", entry.kind),
            "Write the ARN of the nodes' role.",
        );
    }
}

pub fn makes_an_admin(policies: &[AccessPolicy]) -> bool {
    policies.iter().any(|policy| {
        policy.arn.ends_with("/AmazonEKSClusterAdminPolicy") && policy.access_scope == AccessScope::Cluster
    })
}
