//! What each resource should be, with every choice already made.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    TextMap,
    arn::{PolicyArn, RoleArn},
    names::{ObjectName, digest},
    policy::trust::Trustee,
    spec::{ResolveConflicts, Sizes, Taint, Volume},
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
    pub principal: String,
    pub policy: String,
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
    /// On any one of these node groups, once it is ACTIVE.
    OnGroups(Vec<String>),
    Nowhere,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredGroup {
    pub name: String,
    pub role: RoleArn,
    pub subnets: Vec<String>,
    pub ami_type: String,
    pub instance_types: Vec<String>,
    pub spot: bool,
    pub sizes: Sizes,
    pub labels: TextMap,
    pub taints: Vec<Taint>,
    pub tags: TextMap,
    pub template: DesiredTemplate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredTemplate {
    pub name: String,
    pub tags: TextMap,
    /// The members of EC2's `LaunchTemplateData`, flattened as its query protocol does.
    pub data: TextMap,
}

impl DesiredTemplate {
    /// The version's description, which lets a later pass recognise the content without comparing it.
    pub fn description(&self) -> String {
        let parts: Vec<&str> = self.data.iter().flat_map(|(key, value)| [key.as_str(), value.as_str()]).collect();
        format!("fitout:1:{}", digest(&parts, 16))
    }

    pub fn data_for(volume: &Volume, instance_tags: &TextMap) -> TextMap {
        let number = |value: Option<i32>| value.map(|value| value.to_string());
        let settings = [
            ("BlockDeviceMapping.1.DeviceName", Some(volume.device.clone())),
            ("BlockDeviceMapping.1.Ebs.VolumeSize", number(Some(volume.size))),
            ("BlockDeviceMapping.1.Ebs.VolumeType", Some(volume.kind.clone())),
            ("BlockDeviceMapping.1.Ebs.Iops", number(volume.iops)),
            ("BlockDeviceMapping.1.Ebs.Throughput", number(volume.throughput)),
            ("BlockDeviceMapping.1.Ebs.Encrypted", volume.encrypted.map(|on| on.to_string())),
            ("BlockDeviceMapping.1.Ebs.KmsKeyId", volume.kms_key_id.clone()),
            ("MetadataOptions.HttpTokens", Some("required".into())),
            // As eksctl does, so that pods can still reach the node role.
            ("MetadataOptions.HttpPutResponseHopLimit", Some("2".into())),
        ];
        let mut data: TextMap =
            settings.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        for (index, resource) in ["instance", "volume", "network-interface"].into_iter().enumerate() {
            data.extend(tag_specification(index + 1, resource, instance_tags));
        }
        data
    }
}

/// One `TagSpecification` of an EC2 request.
pub fn tag_specification(number: usize, resource_type: &str, tags: &TextMap) -> TextMap {
    let mut members = TextMap::from([(format!("TagSpecification.{number}.ResourceType"), resource_type.to_owned())]);
    for (index, (key, value)) in tags.iter().enumerate() {
        members.insert(format!("TagSpecification.{number}.Tag.{}.Key", index + 1), key.clone());
        members.insert(format!("TagSpecification.{number}.Tag.{}.Value", index + 1), value.clone());
    }
    members
}
