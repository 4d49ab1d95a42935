//! One write to AWS or Kubernetes, as plain data.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::{
    TextMap,
    arn::{PolicyArn, RoleArn},
    comma_list,
    desired::{
        DesiredAccessEntry, DesiredAccount, DesiredAssociation, DesiredGroup, DesiredKey, DesiredProfile,
        DesiredSshGroup,
    },
    live::{Status, TemplateVersion},
    names::{ROLE_ANNOTATION, digest},
    ownership,
    spec::{AccessEntry, AccessPolicy, AccessScope, EniConfig, ResolveConflicts, Sizes},
    version::Version,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Step {
    CreateAccessEntry(DesiredAccessEntry),
    UpdateAccessEntry(AccessEntry),
    AssociateAccessPolicy {
        principal: String,
        policy: AccessPolicy,
    },
    CreateOidcProvider {
        issuer: String,
        tags: TextMap,
    },
    AddOidcAudience {
        provider: String,
    },
    CreateRole {
        arn: RoleArn,
        trust: Value,
        trusted: String,
        boundary: Option<PolicyArn>,
        tags: TextMap,
    },
    TagRole {
        role: String,
        tags: TextMap,
    },
    SetTrust {
        role: String,
        trust: Value,
        trusted: String,
    },
    SetBoundary {
        role: String,
        boundary: PolicyArn,
    },
    AttachPolicy {
        role: String,
        policy: PolicyArn,
    },
    PutInlinePolicy {
        role: String,
        name: String,
        document: Value,
    },
    CreateAssociation(DesiredAssociation),
    UpdateAssociation {
        id: String,
        wanted: DesiredAssociation,
    },
    CreateNamespace(String),
    ApplyServiceAccount(DesiredAccount),
    CreateAddon(AddonCreation),
    UpdateAddon(AddonUpdate),
    /// Always with `preserve`: the add-on's software keeps running.
    ForgetAddon(String),
    TagEksResource {
        arn: String,
        tags: TextMap,
    },
    ApplyEniConfig(EniConfig),
    CreateFargateProfile(DesiredProfile),
    ImportKey {
        key: DesiredKey,
        tags: TextMap,
    },
    CreateSshGroup {
        group: DesiredSshGroup,
        tags: TextMap,
    },
    OpenSsh {
        group_id: String,
        sources: Vec<String>,
    },
    /// `data` is the template's, with the SSH group's id added.
    WriteTemplate {
        name: String,
        description: String,
        data: TextMap,
        tags: TextMap,
        is_new: bool,
    },
    CreateNodeGroup {
        group: Box<DesiredGroup>,
        template: TemplateVersion,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AddonCreation {
    pub name: String,
    pub version: Option<Version>,
    pub namespace: Option<String>,
    pub role: Option<RoleArn>,
    pub associations: BTreeMap<String, RoleArn>,
    pub configuration: Option<String>,
    pub overwrite: bool,
    pub tags: TextMap,
    /// When the failed add-on that this replaces was last modified.
    pub replaces: Option<i64>,
}

/// `None` leaves a field as it is, except for `role`: EKS removes a role that an update omits.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AddonUpdate {
    pub name: String,
    pub version: Option<Version>,
    pub role: Option<RoleArn>,
    pub associations: Option<BTreeMap<String, RoleArn>>,
    pub configuration: Option<String>,
    pub resolve_conflicts: ResolveConflicts,
    pub after_failure: bool,
    pub differences: Vec<String>,
}

impl Step {
    /// The status that follows a step that only starts EKS's work, after which looking again at once is pointless.
    pub fn leads_to(&self) -> Option<Status> {
        match self {
            Self::CreateAddon(_) | Self::CreateNodeGroup { .. } | Self::CreateFargateProfile(_) => {
                Some(Status::Creating)
            }
            Self::UpdateAddon(_) => Some(Status::Updating),
            Self::ForgetAddon(_) => Some(Status::Deleting),
            _ => None,
        }
    }

    pub fn creates(&self) -> bool {
        matches!(
            self,
            Self::CreateAccessEntry(_)
                | Self::CreateOidcProvider { .. }
                | Self::CreateRole { .. }
                | Self::CreateAssociation(_)
                | Self::CreateAddon(_)
                | Self::CreateFargateProfile(_)
                | Self::CreateNodeGroup { .. }
        )
    }

    /// What the plan shows for this step, a line each.
    pub fn describe(&self) -> Vec<String> {
        let line = match self {
            Self::CreateAccessEntry(DesiredAccessEntry { entry, .. }) | Self::UpdateAccessEntry(entry) => comma_list(
                [format!("type {}", entry.kind)]
                    .into_iter()
                    .chain(entry.kubernetes_groups.iter().map(|name| format!("group {name}"))),
            ),
            Self::AssociateAccessPolicy { policy, .. } => {
                match (policy.arn.rsplit('/').next().unwrap_or_default(), &policy.access_scope) {
                    (name, AccessScope::Cluster) => format!("grant {name}"),
                    (name, AccessScope::Namespace(namespaces)) => format!("grant {name} in {}", comma_list(namespaces)),
                }
            }
            Self::CreateOidcProvider { issuer, .. } => format!("for {issuer}"),
            Self::AddOidcAudience { .. } => "add the audience sts.amazonaws.com".into(),
            Self::CreateRole { trusted, .. } | Self::SetTrust { trusted, .. } => format!("trust {trusted}"),
            Self::TagRole { tags, .. } | Self::TagEksResource { tags, .. } => {
                let keys = comma_list(tags.keys().filter(|key| !ownership::is_reserved(key)));
                return Vec::from_iter((!keys.is_empty()).then(|| format!("tag {keys}")));
            }
            Self::SetBoundary { boundary, .. } => format!("set the permissions boundary {}", boundary.name()),
            Self::AttachPolicy { policy, .. } => format!("attach {}", policy.name()),
            Self::PutInlinePolicy { name, .. } => format!("write the inline policy {name}"),
            Self::CreateAssociation(wanted) | Self::UpdateAssociation { wanted, .. } => {
                format!("role {}", wanted.role.name())
            }
            Self::CreateNamespace(name) => format!("create the namespace {name}"),
            Self::ApplyServiceAccount(wanted) => {
                return Vec::from_iter(wanted.annotations.get(ROLE_ANNOTATION).map(|role| format!("role {role}")));
            }
            Self::CreateAddon(creation) => return creation.describe(),
            Self::UpdateAddon(update) => return update.differences.clone(),
            Self::ForgetAddon(_) => "remove the failed add-on from EKS, leaving its software running".into(),
            Self::ApplyEniConfig(config) => format!("pods in {}", config.subnet),
            Self::CreateFargateProfile(profile) => {
                format!("for {}", comma_list(profile.selectors.iter().map(|it| &it.namespace)))
            }
            Self::ImportKey { key, .. } => format!("import the key pair {}", key.name),
            Self::CreateSshGroup { group, .. } => format!("create the security group {}", group.name),
            Self::OpenSsh { sources, .. } => format!("open SSH to {}", comma_list(sources)),
            Self::WriteTemplate { name, is_new: true, .. } => format!("create the launch template {name}"),
            Self::WriteTemplate { name, .. } => format!("add a version to the launch template {name}"),
            Self::CreateNodeGroup { group, .. } => {
                let Sizes { min, desired, max } = group.sizes;
                let types = Some(group.instance_types.join(" or "))
                    .filter(|types| !types.is_empty())
                    .unwrap_or("the template's type".into());
                let image = group.ami_type.as_deref().unwrap_or("a custom image");
                let size = format!("{desired} × {types} ({min} to {max}), {}, {image}", group.capacity_type);
                return vec![size, format!("in {}", comma_list(&group.subnets))];
            }
        };
        vec![line]
    }
}

impl AddonUpdate {
    /// Tells an update that is still needed from one that was made and is not yet shown.
    pub fn fingerprint(&self) -> String {
        digest(&[&self.differences.join("\n")], 8)
    }
}

impl AddonCreation {
    fn describe(&self) -> Vec<String> {
        let associations = self
            .associations
            .iter()
            .map(|(account, role)| format!("role {} for {account} (Pod Identity)", role.name()));
        (self.replaces.map(|_| "create again after CREATE_FAILED".to_owned()).into_iter())
            .chain(self.version.iter().map(|version| format!("version {version}")))
            .chain(self.role.iter().map(|role| format!("role {} (IRSA)", role.name())))
            .chain(associations)
            .chain(self.configuration.iter().map(|_| "with configurationValues".to_owned()))
            .chain(self.overwrite.then(|| "overwrite conflicting fields".to_owned()))
            .collect()
    }
}
