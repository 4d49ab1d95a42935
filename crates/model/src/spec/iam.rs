//! The `iam` section: roles for service accounts, through IRSA or Pod Identity.

use serde::Serialize;

use super::{
    fields::Fields,
    permissions::{self, Permissions},
};
use crate::{
    TextMap,
    arn::{PolicyArn, RoleArn},
    code::Code,
    names::{ObjectName, ROLE_ANNOTATION},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Iam {
    #[serde(rename = "withOIDC")]
    pub with_oidc: bool,
    pub service_accounts: Vec<ServiceAccount>,
    pub pod_identity_associations: Vec<Association>,
    #[serde(rename = "fargatePodExecutionRoleARN")]
    pub fargate_role: Option<RoleArn>,
    #[serde(rename = "fargatePodExecutionRolePermissionsBoundary")]
    pub fargate_boundary: Option<PolicyArn>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceAccount {
    pub metadata: AccountMetadata,
    #[serde(flatten)]
    pub permissions: Permissions,
    #[serde(rename = "attachRoleARN", skip_serializing_if = "Option::is_none")]
    pub attach_role_arn: Option<RoleArn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role_name: Option<String>,
    pub role_only: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_pattern: Option<String>,
    #[serde(skip_serializing_if = "TextMap::is_empty")]
    pub tags: TextMap,
    #[serde(skip)]
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AccountMetadata {
    pub name: String,
    pub namespace: String,
    #[serde(skip_serializing_if = "TextMap::is_empty")]
    pub labels: TextMap,
    #[serde(skip_serializing_if = "TextMap::is_empty")]
    pub annotations: TextMap,
}

impl ServiceAccount {
    pub fn account(&self) -> ObjectName {
        ObjectName::new(&self.metadata.namespace, &self.metadata.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Association {
    /// Empty for an add-on's association that leaves it to the add-on.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub service_account_name: String,
    #[serde(rename = "roleARN", skip_serializing_if = "Option::is_none")]
    pub role_arn: Option<RoleArn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role_name: Option<String>,
    #[serde(flatten)]
    pub permissions: Permissions,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission_policy_name: Option<String>,
    pub create_service_account: bool,
    #[serde(rename = "targetRoleARN", skip_serializing_if = "Option::is_none")]
    pub target_role_arn: Option<RoleArn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disable_session_tags: Option<bool>,
    /// A session policy, as JSON text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    #[serde(skip_serializing_if = "TextMap::is_empty")]
    pub tags: TextMap,
    #[serde(skip)]
    pub path: String,
}

impl Association {
    pub fn account(&self) -> ObjectName {
        ObjectName::new(&self.namespace, &self.service_account_name)
    }
}

pub(super) fn read(fields: &Fields) -> Option<Iam> {
    fields.outside_the_job(&["serviceRoleARN", "serviceRolePermissionsBoundary", "vpcResourceControllerPolicy"]);

    let mut service_accounts = fields.sections("serviceAccounts", read_service_account).unwrap_or_default();
    let standalone = |entry: &Fields| entry.required("namespace", read_association(entry));
    let mut associations = fields.sections("podIdentityAssociations", standalone).unwrap_or_default();
    service_accounts.sort_by_key(ServiceAccount::account);
    associations.sort_by_key(Association::account);
    Some(Iam {
        with_oidc: fields.is_on("withOIDC"),
        service_accounts,
        pod_identity_associations: associations,
        fargate_role: fields.role_arn("fargatePodExecutionRoleARN"),
        fargate_boundary: fields.parsed(
            "fargatePodExecutionRolePermissionsBoundary",
            "Write a policy ARN.",
            str::parse,
        ),
    })
}

fn read_service_account(fields: &Fields) -> Option<ServiceAccount> {
    // eksctl writes `status`, and ignores it on reading.
    fields.node("status");
    let metadata = fields.section("metadata", |metadata| {
        let namespace = metadata.namespace("namespace").unwrap_or("default".into());
        let (labels, annotations) = (metadata.labels(), metadata.annotations());
        if annotations.contains_key(ROLE_ANNOTATION) {
            let (key, fix) = (format!("annotations.{ROLE_ANNOTATION}"), "Name the role in `attachRoleARN` instead.");
            metadata.problem(Code::ConflictingFields, &key, "this annotation is set from the entry's role", fix);
        }
        Some(AccountMetadata {
            name: metadata.required("name", metadata.account_name("name"))?,
            namespace,
            labels,
            annotations,
        })
    });
    let permissions = Permissions::read(fields, permissions::IRSA);
    permissions.require_unless(fields, "attachRoleARN");
    fields.excludes(
        "attachRoleARN",
        &[permissions.first_field().as_slice(), &["roleName", "subjectPattern", "tags"]].concat(),
    );
    let is_pattern =
        |text: &str| text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.*?".contains(c));
    Some(ServiceAccount {
        permissions,
        attach_role_arn: fields.role_arn("attachRoleARN"),
        role_name: fields.iam_name("roleName", 64),
        role_only: fields.is_on("roleOnly"),
        subject_pattern: fields.checked(
            "subjectPattern",
            "pattern",
            "Write a name with wildcards, such as `app-*`.",
            is_pattern,
        ),
        tags: fields.tags(),
        path: fields.path.clone(),
        metadata: fields.required("metadata", metadata)?,
    })
}

pub(super) fn read_association(fields: &Fields) -> Option<Association> {
    let permissions = Permissions::read(fields, permissions::POD_IDENTITY);
    if !fields.has("targetRoleARN") {
        permissions.require_unless(fields, "roleARN");
    }
    fields.excludes("roleARN", &[permissions.first_field().as_slice(), &["roleName"]].concat());
    let policy = permissions::policy_document(fields, "policy").map(|document| document.to_string());
    let disable_session_tags = fields.flag("disableSessionTags");
    if policy.is_some() && disable_session_tags != Some(true) {
        let message = "EKS accepts a session policy only when session tags are off";
        fields.problem(Code::ConflictingFields, "policy", message, "Add `disableSessionTags: true`.");
    }
    Some(Association {
        namespace: fields.namespace("namespace").unwrap_or_default(),
        role_arn: fields.role_arn("roleARN"),
        role_name: fields.iam_name("roleName", 64),
        permissions,
        permission_policy_name: fields.iam_name("permissionPolicyName", 128),
        create_service_account: fields.is_on("createServiceAccount"),
        target_role_arn: fields.role_arn("targetRoleARN"),
        disable_session_tags,
        policy,
        tags: fields.tags(),
        path: fields.path.clone(),
        service_account_name: fields.required("serviceAccountName", fields.account_name("serviceAccountName"))?,
    })
}
