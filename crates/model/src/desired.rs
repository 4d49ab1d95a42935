//! What each resource should be, with every choice already made.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    TextMap,
    arn::{PolicyArn, RoleArn},
    live::TemplateVersion,
    names::{ObjectName, digest},
    plan::TaskId,
    policy::trust::Trustee,
    spec::{AccessEntry, EniConfig, Repair, ResolveConflicts, Selector, Sizes, Taint, UpdateConfig},
    version::Version,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Desired {
    AccessEntry(DesiredAccessEntry),
    OidcProvider {
        tags: TextMap,
    },
    Role(DesiredRole),
    Association(DesiredAssociation),
    ServiceAccount(DesiredAccount),
    Addon(Box<DesiredAddon>),
    /// With nothing to create if the group existed when the plan was made.
    NodeGroup(Option<Box<DesiredGroup>>),
    FargateProfile(Option<DesiredProfile>),
    EniConfig(EniConfig),
}

/// A field of something that may exist already.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Field<T> {
    /// Leave it as it is. The value is for when the resource has to be created.
    Keep(Option<T>),
    Set(T),
}

impl<T> Field<T> {
    pub fn wanted(&self) -> Option<&T> {
        match self {
            Self::Set(value) => Some(value),
            Self::Keep(_) => None,
        }
    }

    pub fn on_create(&self) -> Option<&T> {
        match self {
            Self::Set(value) => Some(value),
            Self::Keep(value) => value.as_ref(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredAccessEntry {
    pub entry: AccessEntry,
    /// Whether the run cannot go on until Plan's own role is seen to be let in.
    pub must_read: bool,
    pub tags: TextMap,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredRole {
    pub arn: RoleArn,
    pub trustees: BTreeSet<Trustee>,
    pub grants: Grants,
    pub tags: TextMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grants {
    pub attached: BTreeSet<PolicyArn>,
    pub inline: BTreeMap<String, Value>,
    pub boundary: Option<PolicyArn>,
}

impl Grants {
    /// As the ownership record lists them.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.attached.iter().map(PolicyArn::to_string).chain(self.inline.keys().cloned())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredAssociation {
    pub account: ObjectName,
    pub role: RoleArn,
    pub target_role: Option<RoleArn>,
    pub disable_session_tags: Option<bool>,
    pub policy: Option<String>,
    pub tags: TextMap,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredAccount {
    pub account: ObjectName,
    pub labels: TextMap,
    pub annotations: TextMap,
}

impl DesiredAccount {
    /// The account and, unless every cluster has it, its namespace, for some other tool to apply.
    pub fn manifests(&self) -> Vec<Value> {
        let ObjectName { namespace, name } = &self.account;
        let metadata =
            json!({"name": name, "namespace": namespace, "labels": self.labels, "annotations": self.annotations});
        let is_built_in = namespace == "default" || namespace == "kube-system";
        let namespace =
            (!is_built_in).then(|| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
        namespace
            .into_iter()
            .chain([json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})])
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredAddon {
    pub name: String,
    pub version: Field<Version>,
    /// Versions to pass through on the way up, oldest first.
    pub stepping_stones: Vec<Version>,
    pub namespace: String,
    /// EKS is told the namespace only when it is not the add-on's default.
    pub custom_namespace: bool,
    pub role: Field<RoleArn>,
    /// Roles by service account name.
    pub associations: Field<BTreeMap<String, RoleArn>>,
    pub configuration: Field<Value>,
    pub resolve_conflicts: Option<ResolveConflicts>,
    /// Why even an older stock install must not be overwritten, if there is a reason.
    pub do_not_overwrite: Option<String>,
    pub tags: TextMap,
    pub placement: Placement,
}

/// Where an add-on's pods can run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Placement {
    /// On compute that exists, or it needs none.
    Anywhere,
    /// On any one of these node groups or Fargate profiles, once it is ACTIVE.
    On(Vec<TaskId>),
    Nowhere,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredGroup {
    pub name: String,
    pub role: RoleArn,
    pub subnets: Vec<String>,
    pub ami_type: Option<String>,
    pub release_version: Option<String>,
    pub instance_types: Vec<String>,
    pub capacity_type: String,
    pub update_config: Option<UpdateConfig>,
    pub repair: Option<Repair>,
    pub sizes: Sizes,
    pub labels: TextMap,
    pub taints: Vec<Taint>,
    pub tags: TextMap,
    pub template: Template,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Template {
    Generated(DesiredTemplate),
    Existing(TemplateVersion),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredKey {
    pub name: String,
    pub material: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredSshGroup {
    pub name: String,
    pub vpc: String,
    /// Security group ids and address ranges.
    pub sources: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredProfile {
    pub name: String,
    pub role: RoleArn,
    pub subnets: Vec<String>,
    pub selectors: Vec<Selector>,
    pub tags: TextMap,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredTemplate {
    pub name: String,
    pub tags: TextMap,
    /// The members of EC2's `LaunchTemplateData`, flattened as its query protocol does.
    pub data: TextMap,
    pub key: Option<DesiredKey>,
    pub ssh_group: Option<DesiredSshGroup>,
}

impl DesiredTemplate {
    /// The version's description, which lets a later pass recognise the content without comparing it.
    pub fn description(&self) -> String {
        let parts: Vec<&str> = self
            .data
            .iter()
            .flat_map(|(key, value)| [key.as_str(), value.as_str()])
            .chain(self.ssh_group.iter().flat_map(|group| &group.sources).map(String::as_str))
            .collect();
        format!("fitout:1:{}", digest(&parts, 16))
    }
}
