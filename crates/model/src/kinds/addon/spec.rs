//! The `addons` and `addonsConfig` sections.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::known::known;
use crate::{
    base::{arn::RoleArn, code::Code, text::TextMap, version::VersionRequest},
    file::{document::Variables, fields::Fields},
    kinds::{
        association::{Association, read_association},
        role::{IRSA, Permissions},
    },
};

const NO_ROLE: &str = "none";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AddonsConfig {
    pub auto_apply_pod_identity_associations: bool,
    pub disable_default_addons: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ResolveConflicts {
    None,
    Overwrite,
    Preserve,
}

/// Why an add-on is part of the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Listed,
    /// One of eksctl's default add-ons.
    Default,
    /// Something that the file declares needs it or belongs to it.
    Implied,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Addon {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<VersionRequest>,
    #[serde(rename = "serviceAccountRoleARN", skip_serializing_if = "Option::is_none")]
    pub service_account_role_arn: Option<RoleArn>,
    /// From `serviceAccountRoleARN: none`.
    #[serde(rename = "serviceAccountRoleARN", skip_serializing_if = "std::ops::Not::not", serialize_with = "as_none")]
    pub has_no_role: bool,
    #[serde(flatten)]
    pub permissions: Permissions,
    /// An empty list asks for no associations; no list leaves them as they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_identity_associations: Option<Vec<Association>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub use_default_pod_identity_associations: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolve_conflicts: Option<ResolveConflicts>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_json_text")]
    pub configuration_values: Option<Value>,
    /// Where those hold text that the add-on's schema may want as a number or a boolean.
    #[serde(skip)]
    pub undecided_values: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_config: Option<NamespaceConfig>,
    #[serde(skip_serializing_if = "TextMap::is_empty")]
    pub tags: TextMap,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub publishers: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub types: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_compute: Option<bool>,
    #[serde(skip)]
    pub origin: Origin,
    #[serde(skip)]
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NamespaceConfig {
    pub namespace: String,
}

impl Addon {
    pub fn unlisted(name: &str, origin: Origin) -> Self {
        Self { name: name.into(), origin, ..Self::default() }
    }

    pub fn associations(&self) -> impl Iterator<Item = &Association> {
        self.pod_identity_associations.iter().flatten()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.namespace_config.as_ref().map(|config| config.namespace.as_str())
    }
}

fn as_json_text<S: Serializer>(value: &Option<Value>, serializer: S) -> Result<S::Ok, S::Error> {
    value.as_ref().map(Value::to_string).serialize(serializer)
}

fn as_none<S: Serializer>(_: &bool, serializer: S) -> Result<S::Ok, S::Error> {
    NO_ROLE.serialize(serializer)
}

pub fn read_addons_config(fields: &Fields) -> Option<AddonsConfig> {
    Some(AddonsConfig {
        auto_apply_pod_identity_associations: fields.is_on("autoApplyPodIdentityAssociations"),
        disable_default_addons: fields.is_on("disableDefaultAddons"),
    })
}

pub fn read_addon(fields: &Fields) -> Option<Addon> {
    let name = fields.required("name", fields.eks_name("name", 100)).map(|name| name.to_lowercase());
    let modes = [
        ("none", ResolveConflicts::None),
        ("overwrite", ResolveConflicts::Overwrite),
        ("preserve", ResolveConflicts::Preserve),
    ];
    let names = |key: &'static str| fields.list::<String>(key, "Write a list of names.");
    let has_no_role = fields.text("serviceAccountRoleARN").is_some_and(|text| text == NO_ROLE);
    let (configuration_values, undecided_values) = fields.document("configurationValues", Variables::StayText).unzip();
    let mut addon = Addon {
        name: name.clone().unwrap_or_default(),
        version: fields.parsed(
            "version",
            "Write `latest`, or a version such as 1.19 or v1.19.2-eksbuild.1.",
            str::parse,
        ),
        service_account_role_arn: if has_no_role { None } else { fields.role_arn("serviceAccountRoleARN") },
        has_no_role,
        permissions: Permissions::read(fields, IRSA),
        pod_identity_associations: fields.sections("podIdentityAssociations", read_association),
        use_default_pod_identity_associations: fields.is_on("useDefaultPodIdentityAssociations"),
        resolve_conflicts: fields.choice("resolveConflicts", &modes),
        configuration_values,
        undecided_values: undecided_values.unwrap_or_default(),
        namespace_config: fields
            .section("namespaceConfig", |config| Some(NamespaceConfig { namespace: config.namespace("namespace")? })),
        tags: fields.tags(),
        publishers: names("publishers"),
        types: names("types"),
        owners: names("owners"),
        depends_on: names("dependsOn").iter().map(|name| name.to_lowercase()).collect(),
        before_compute: fields.flag("beforeCompute"),
        origin: Origin::Listed,
        path: fields.path.clone(),
    };
    addon.depends_on.sort();
    refuse_two_identities(fields, &addon);

    let namespace = addon.namespace().or(known(&addon.name).map(|known| known.namespace)).map(str::to_owned);
    for association in addon.pod_identity_associations.iter_mut().flatten().filter(|entry| entry.namespace.is_empty()) {
        association.namespace = namespace.clone().unwrap_or_default();
    }
    name.map(|_| addon)
}

fn refuse_two_identities(fields: &Fields, addon: &Addon) {
    let policies = addon.permissions.first_field();
    fields.excludes("serviceAccountRoleARN", policies.as_slice());
    let irsa = policies.filter(|_| addon.permissions.grants_anything());
    let irsa: Vec<&str> = irsa.into_iter().chain((!addon.has_no_role).then_some("serviceAccountRoleARN")).collect();
    fields.excludes("podIdentityAssociations", &irsa);
    if addon.use_default_pod_identity_associations {
        fields.excludes("useDefaultPodIdentityAssociations", &[irsa.as_slice(), &["podIdentityAssociations"]].concat());
    }
    for association in addon.pod_identity_associations.iter().flatten().filter(|entry| entry.create_service_account) {
        let path = format!("{}.createServiceAccount", association.path);
        fields.reader.problem(
            Code::ConflictingFields,
            &path,
            "an add-on creates its own service accounts",
            "Remove it.",
        );
    }
}
