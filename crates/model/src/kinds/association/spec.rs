//! An entry of `podIdentityAssociations`, in the `iam` section or in an add-on.

use serde::Serialize;

use crate::{
    base::{arn::RoleArn, code::Code, names::ObjectName, text::TextMap},
    file::fields::Fields,
    kinds::role::{POD_IDENTITY, Permissions, policy_document},
};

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

pub fn read_association(fields: &Fields) -> Option<Association> {
    let permissions = Permissions::read(fields, POD_IDENTITY);
    if !fields.has("targetRoleARN") {
        permissions.require_unless(fields, "roleARN");
    }
    fields.excludes("roleARN", &[permissions.first_field().as_slice(), &["roleName"]].concat());
    let policy = policy_document(fields, "policy").map(|document| document.to_string());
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
