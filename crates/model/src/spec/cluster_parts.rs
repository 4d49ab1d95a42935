//! `fargateProfiles`, `accessConfig.accessEntries`, `vpc.subnets`, and ENIConfig documents beside the ClusterConfig.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fields::Fields;
use crate::{TextMap, arn::RoleArn, code::Code};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FargateProfile {
    pub name: String,
    #[serde(rename = "podExecutionRoleARN")]
    pub role: Option<RoleArn>,
    pub selectors: Vec<Selector>,
    pub subnets: Vec<String>,
    pub tags: TextMap,
    #[serde(skip)]
    pub path: String,
}

/// Its namespace and label values may hold `*` and `?`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Selector {
    pub namespace: String,
    pub labels: TextMap,
}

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessPolicy {
    #[serde(rename = "policyARN")]
    pub arn: String,
    pub access_scope: AccessScope,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "namespaces", rename_all = "lowercase")]
pub enum AccessScope {
    Cluster,
    /// Sorted.
    Namespace(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Vpc {
    pub subnets: DeclaredSubnets,
}

/// By the names that node groups may use, which are often zones.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct DeclaredSubnets {
    pub public: BTreeMap<String, DeclaredSubnet>,
    pub private: BTreeMap<String, DeclaredSubnet>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct DeclaredSubnet {
    pub id: Option<String>,
    pub az: Option<String>,
    pub cidr: Option<String>,
}

/// Tells vpc-cni which subnet the pods of some nodes get their addresses from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EniConfig {
    pub name: String,
    pub subnet: String,
    pub security_groups: Vec<String>,
}

impl EniConfig {
    pub fn manifest(&self) -> serde_json::Value {
        serde_json::json!({
            "apiVersion": "crd.k8s.amazonaws.com/v1alpha1", "kind": "ENIConfig", "metadata": {"name": self.name},
            "spec": {"subnet": self.subnet, "securityGroups": self.security_groups},
        })
    }
}

pub(super) fn read_profile(fields: &Fields) -> Option<FargateProfile> {
    fields.node("status");
    let selector = |it: &Fields| {
        let labels = it.text_map("labels", "", |_, _| Ok(()));
        Some(Selector { namespace: it.required("namespace", it.text("namespace"))?, labels })
    };
    let mut selectors = fields.sections("selectors", selector).unwrap_or_default();
    if !fields.has("selectors") || selectors.len() > 5 {
        fields.problem(
            Code::InvalidValue,
            "selectors",
            "a profile has one to five selectors",
            "Add a selector with a `namespace`, or split the profile.",
        );
    }
    selectors.sort();
    Some(FargateProfile {
        role: fields.role_arn("podExecutionRoleARN"),
        selectors,
        subnets: fields.list("subnets", "Write a list of private subnets."),
        tags: fields.tags(),
        path: fields.path.clone(),
        name: fields.required("name", fields.eks_name("name", 100))?,
    })
}

pub(super) fn read_access(fields: &Fields) -> Option<AccessConfig> {
    fields.outside_the_job(&["authenticationMode", "bootstrapClusterCreatorAdminPermissions"]);
    Some(AccessConfig { access_entries: fields.sections("accessEntries", read_access_entry).unwrap_or_default() })
}

fn read_access_entry(fields: &Fields) -> Option<AccessEntry> {
    let kinds =
        ["STANDARD", "EC2", "EC2_LINUX", "EC2_WINDOWS", "FARGATE_LINUX", "HYBRID_LINUX"].map(|kind| (kind, kind));
    let kind = fields.choice("type", &kinds).unwrap_or("STANDARD");
    if kind != "STANDARD" {
        let policies: &[_] = if kind == "EC2" { &[] } else { &["accessPolicies"] };
        fields.excludes("type", &[policies, &["kubernetesGroups", "kubernetesUsername"]].concat());
    }
    let policy = |it: &Fields| {
        let scope = it.section("accessScope", |scope| {
            let mut namespaces: Vec<String> = scope.list("namespaces", "Write a list of namespaces.");
            namespaces.sort();
            let is_cluster =
                scope.required("type", scope.choice("type", &[("cluster", true), ("namespace", false)]))?;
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
    };
    let principal = fields.checked("principalARN", "IAM principal", "Write the ARN of a role or a user.", |text| {
        text.starts_with("arn:") && text.contains(":iam::")
    });
    let kubernetes_groups: Vec<String> = fields.list("kubernetesGroups", "Write a list of groups.");
    for group in kubernetes_groups.iter().filter(|group| group.starts_with("system:")) {
        let fix = "Remove it. For system:masters, give the entry the access policy AmazonEKSClusterAdminPolicy.";
        fields.problem(
            Code::InvalidValue,
            "kubernetesGroups",
            format!("an access entry cannot name the group {group}"),
            fix,
        );
    }
    Some(AccessEntry {
        kind: kind.into(),
        kubernetes_groups,
        kubernetes_username: fields.text("kubernetesUsername"),
        access_policies: fields.sections("accessPolicies", policy).unwrap_or_default(),
        path: fields.path.clone(),
        principal: fields.required("principalARN", principal)?,
    })
}

pub(super) fn read_vpc(fields: &Fields) -> Option<Vpc> {
    fields.all_outside_the_job_but("subnets");
    let subnet = |it: &Fields| Some(DeclaredSubnet { id: it.text("id"), az: it.text("az"), cidr: it.text("cidr") });
    let subnets = fields.section("subnets", |it| {
        Some(DeclaredSubnets {
            public: it.named_sections("public", subnet),
            private: it.named_sections("private", subnet),
        })
    });
    Some(Vpc { subnets: subnets? })
}

pub(super) fn read_eni_config(fields: &Fields) -> Option<EniConfig> {
    fields.node("apiVersion");
    fields.node("kind");
    let name = fields.section("metadata", |it| {
        it.outside_the_job(&["labels", "annotations", "namespace"]);
        it.required("name", it.account_name("name"))
    });
    let spec = fields.section("spec", |it| {
        Some((it.list("securityGroups", "Write a list of ids."), it.required("subnet", it.text("subnet"))?))
    });
    let (name, (security_groups, subnet)) = fields.required("metadata", name).zip(fields.required("spec", spec))?;
    Some(EniConfig { name, subnet, security_groups })
}
