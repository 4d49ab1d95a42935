//! An entry of `iam.serviceAccounts`.

use serde::Serialize;

use crate::{
    base::{
        arn::RoleArn,
        change::Change,
        code::Code,
        names::{ObjectName, ROLE_ANNOTATION},
        text::TextMap,
    },
    file::fields::Fields,
    kinds::{
        object::LiveObject,
        role::{IRSA, Permissions},
    },
};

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

impl AccountMetadata {
    pub fn lacking_in(&self, live: Option<&LiveObject>) -> Vec<Change> {
        let LiveObject { labels, annotations, .. } = live.cloned().unwrap_or_default();
        [
            Change::of_entries("labels", &labels, &self.labels),
            Change::of_entries("annotations", &annotations, &self.annotations),
        ]
        .concat()
    }
}

impl ServiceAccount {
    pub fn account(&self) -> ObjectName {
        ObjectName::new(&self.metadata.namespace, &self.metadata.name)
    }
}

pub fn read_service_account(fields: &Fields) -> Option<ServiceAccount> {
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
    let permissions = Permissions::read(fields, IRSA);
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
