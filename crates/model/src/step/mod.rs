//! One write to AWS or Kubernetes, as plain data.

mod diff;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::{
    TextMap,
    arn::{PolicyArn, RoleArn},
    change::Change,
    desired::{
        DesiredAccessEntry, DesiredAccount, DesiredAssociation, DesiredCluster, DesiredGroup, DesiredKey,
        DesiredProfile, DesiredSshGroup,
    },
    live::{Status, TemplateVersion},
    names::ObjectName,
    ownership::Retag,
    removal::Removal,
    spec::{AccessEntry, AccessPolicy, EniConfig, Repair, ResolveConflicts, Taint, UpdateConfig},
    version::Version,
};

/// A step that changes something holds its `changes`, since only the decision knew the old values.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Step {
    CreateCluster(Box<DesiredCluster>),
    CreateAccessEntry(DesiredAccessEntry),
    UpdateAccessEntry {
        entry: AccessEntry,
        changes: Vec<Change>,
    },
    AssociateAccessPolicy {
        principal: String,
        policy: AccessPolicy,
        changes: Vec<Change>,
    },
    DisassociateAccessPolicy {
        principal: String,
        policy: String,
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
        retag: Retag,
    },
    SetTrust {
        role: String,
        trust: Value,
        changes: Vec<Change>,
    },
    SetBoundary {
        role: String,
        old: Option<PolicyArn>,
        boundary: Option<PolicyArn>,
    },
    AttachPolicy {
        role: String,
        policy: PolicyArn,
    },
    DetachPolicy {
        role: String,
        policy: PolicyArn,
    },
    /// With no `document` the policy is deleted.
    SetInlinePolicy {
        role: String,
        name: String,
        old: Option<Value>,
        document: Option<Value>,
    },
    CreateAssociation(DesiredAssociation),
    /// A field that `wanted` leaves out is cleared if `clears` names it.
    UpdateAssociation {
        id: String,
        wanted: DesiredAssociation,
        clears: Vec<String>,
        changes: Vec<Change>,
    },
    CreateNamespace(String),
    ApplyServiceAccount {
        wanted: DesiredAccount,
        changes: Vec<Change>,
    },
    /// Takes fitout's labels and annotations off a service account that someone else created.
    ReleaseServiceAccount(ObjectName),
    CreateAddon(AddonCreation),
    UpdateAddon(AddonUpdate),
    /// Deletes a failed add-on with `preserve`, so that it can be created anew while its software keeps running.
    ForgetAddon(String),
    TagEksResource {
        arn: String,
        retag: Retag,
    },
    ApplyEniConfig {
        config: EniConfig,
        labels: TextMap,
        changes: Vec<Change>,
    },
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
    UpdateNodeGroup(GroupUpdate),
    RollNodeGroup(GroupRoll),
    Delete(Removal),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AddonCreation {
    pub name: String,
    pub version: Option<Version>,
    pub namespace: Option<String>,
    pub role: Option<RoleArn>,
    pub associations: BTreeMap<String, RoleArn>,
    pub configuration: Option<Value>,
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
    pub configuration: Option<Value>,
    pub resolve_conflicts: ResolveConflicts,
    pub after_failure: bool,
    /// The whole way to what is desired, of which this update may be only the first leg.
    pub changes: Vec<Change>,
}

/// What EKS changes on a group's nodes where they stand.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GroupUpdate {
    pub name: String,
    pub labels: TextMap,
    pub removed_labels: Vec<String>,
    pub taints: Vec<Taint>,
    pub removed_taints: Vec<Taint>,
    /// The least and the most.
    pub range: Option<(i32, i32)>,
    /// Only to bring the autoscaler's choice into a new range.
    pub desired_size: Option<i32>,
    pub update_config: Option<UpdateConfig>,
    pub repair: Option<Repair>,
    pub changes: Vec<Change>,
}

/// What EKS changes by replacing a group's nodes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GroupRoll {
    pub name: String,
    pub version: Option<String>,
    pub release_version: Option<String>,
    pub template: Option<TemplateVersion>,
    pub force: bool,
    pub changes: Vec<Change>,
}

impl Step {
    /// The status that follows a step that only starts EKS's work, after which looking again at once is pointless.
    pub fn leads_to(&self) -> Option<Status> {
        match self {
            Self::CreateCluster(_)
            | Self::CreateAddon(_)
            | Self::CreateNodeGroup { .. }
            | Self::CreateFargateProfile(_) => Some(Status::Creating),
            Self::UpdateAddon(_) | Self::UpdateNodeGroup(_) | Self::RollNodeGroup(_) => Some(Status::Updating),
            Self::ForgetAddon(_)
            | Self::Delete(
                Removal::Cluster | Removal::Addon { .. } | Removal::NodeGroup(_) | Removal::FargateProfile(_),
            ) => Some(Status::Deleting),
            _ => None,
        }
    }

    /// Whether the steps after it need its result, and so have to be decided again.
    pub fn yields_an_id(&self) -> bool {
        matches!(self, Self::CreateSshGroup { .. } | Self::WriteTemplate { .. })
    }

    pub fn creates(&self) -> bool {
        matches!(
            self,
            Self::CreateCluster(_)
                | Self::CreateAccessEntry(_)
                | Self::CreateOidcProvider { .. }
                | Self::CreateRole { .. }
                | Self::CreateAssociation(_)
                | Self::CreateAddon(_)
                | Self::CreateFargateProfile(_)
                | Self::CreateNodeGroup { .. }
        )
    }

    /// Such as `CreateRole`. A log gets no more than this, since an add-on's configuration can hold secrets.
    pub fn name(&self) -> String {
        format!("{self:?}").chars().take_while(char::is_ascii_alphanumeric).collect()
    }
}
