//! The writes to a node group and to what it launches from, and what the plan shows of each.

use serde::Serialize;
use serde_json::{Value, json};
use strum::AsRefStr;

use super::{
    desired::{DesiredGroup, DesiredKey, DesiredSshGroup},
    drain::DrainStep,
    live::{Ec2Kind, TemplateVersion},
    spec::{Repair, Taint, UpdateConfig},
};
use crate::{
    base::{
        call::{CallError, Fault},
        change::{Change, Impact, granting},
        code::Code,
        ownership::{Retag, users_own},
        status::Status,
        text::TextMap,
    },
    engine::{
        errors::Diagnosis,
        pace::Pace,
        resource::{Effects, Step},
    },
    kinds::node_group::efa::DesiredEfa,
};

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum GroupStep {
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
    CreateEfaGroup {
        efa: DesiredEfa,
        tags: TextMap,
    },
    /// To and from its own members, for all traffic.
    OpenEfa {
        group_id: String,
        is_outbound: bool,
    },
    CreatePlacementGroup {
        name: String,
        tags: TextMap,
    },
    /// `data` is the template's, with the ids of fitout's own security groups added.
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
        /// What the plan shows of the template.
        #[serde(skip)]
        shown_template: Value,
    },
    Tag {
        arn: String,
        retag: Retag,
    },
    UpdateNodeGroup(GroupUpdate),
    RollNodeGroup(GroupRoll),
    Drain(DrainStep),
    DeleteNodeGroup(String),
    DeleteInEc2 {
        kind: Ec2Kind,
        id: String,
    },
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
    /// The live one, sent along with `update_config` so that it stays.
    pub update_strategy: Option<String>,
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

impl Step for GroupStep {
    fn effects(&self) -> Effects {
        match self {
            Self::ImportKey { key, .. } => Effects::of(granting(Change::added("keyPair", &key.name))),
            Self::CreateSshGroup { group, .. } => {
                Effects { yields_an_id: true, ..Effects::of(Change::added("sshSecurityGroup", &group.name)) }
            }
            Self::OpenSsh { sources, .. } => Effects::of(granting(Change::added("sshFrom", sources))),
            Self::CreateEfaGroup { efa, .. } => {
                Effects { yields_an_id: true, ..Effects::of(Change::added("efaSecurityGroup", &efa.name)) }
            }
            Self::OpenEfa { .. } => Effects::default(),
            Self::CreatePlacementGroup { name, .. } => Effects::of(Change::added("placementGroup", name)),
            // The creation or the roll that follows shows it.
            Self::WriteTemplate { .. } => Effects { yields_an_id: true, ..Effects::default() },
            Self::CreateNodeGroup { group, shown_template, .. } => Effects {
                leads_to: Some(Status::Creating),
                pace: Pace::Slow,
                passed_roles: vec![group.role.clone()],
                eks_tags: group.tags.len(),
                ..shown_at_creation(group, shown_template)
            },
            Self::Tag { retag, .. } => Effects::eks_retag(retag),
            Self::UpdateNodeGroup(update) => {
                Effects { leads_to: Some(Status::Updating), ..Effects::of(update.changes.clone()) }
            }
            Self::RollNodeGroup(roll) => {
                Effects { leads_to: Some(Status::Updating), pace: Pace::Long, ..Effects::of(roll.changes.clone()) }
            }
            Self::Drain(_) => Effects::default(),

            Self::DeleteNodeGroup(_) => Effects { pace: Pace::Slow, ..Effects::slow_deletion(Impact::RemovesNodes) },
            Self::DeleteInEc2 { .. } => Effects::deletion(Impact::Deletes),
        }
    }
}

impl GroupStep {
    pub fn is_a_roll(&self) -> bool {
        matches!(self, Self::RollNodeGroup(_))
    }

    pub fn diagnose(&self, error: &CallError) -> Option<Diagnosis> {
        let new_template = || error.says(&["template", "placement group"]).then_some(Diagnosis::NotVisible);
        match self {
            Self::CreateNodeGroup { .. } => Diagnosis::of_a_services_role(error).or_else(new_template),
            // EKS replaces the nodes of a DEGRADED group only for a few kinds of issue, and may refuse other changes too.
            Self::RollNodeGroup(_) | Self::UpdateNodeGroup(_) if error.says(&["health"]) => {
                let fix = "Repair what `aws eks describe-nodegroup` shows under `health`, or pass --replace with the group's name in the file.";
                Some(Diagnosis::Fatal(Code::NodeGroupUpdateFailed, fix))
            }
            Self::RollNodeGroup(_) => new_template(),
            Self::OpenSsh { .. } | Self::OpenEfa { .. } => {
                (error.fault == Fault::NotFound).then_some(Diagnosis::NotVisible)
            }
            Self::ImportKey { .. }
            | Self::CreateSshGroup { .. }
            | Self::CreateEfaGroup { .. }
            | Self::CreatePlacementGroup { .. }
            | Self::WriteTemplate { .. }
            | Self::Tag { .. }
            | Self::UpdateNodeGroup(_)
            | Self::Drain(_)
            | Self::DeleteNodeGroup(_)
            | Self::DeleteInEc2 { .. } => None,
        }
    }
}

fn shown_at_creation(group: &DesiredGroup, template: &Value) -> Effects {
    // An autoscaler may resize the old group between a plan and its run.
    let size = if group.carried.has_the_old_size { "the old group's".into() } else { group.sizes.desired.to_string() };
    let taints: Vec<String> = group.taints.iter().map(ToString::to_string).collect();
    Effects::creation([
        ("instanceTypes", json!(group.instance_types)),
        ("capacityType", json!(group.capacity_type)),
        ("amiType", json!(group.ami_type)),
        ("releaseVersion", json!(group.release_version)),
        ("size", json!(format!("{size} ({} to {})", group.sizes.min, group.sizes.max))),
        ("subnets", json!(group.subnets)),
        ("nodeRole", json!(group.role)),
        ("labels", json!(group.labels)),
        ("taints", json!(taints)),
        ("tags", json!(users_own(&group.tags))),
        ("updateConfig", json!(group.update_config)),
        ("nodeRepairConfig", json!(group.repair)),
        ("launchTemplate", template.clone()),
    ])
    .granting_by(&["nodeRole"])
}
