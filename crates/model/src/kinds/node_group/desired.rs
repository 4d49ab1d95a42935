//! What a node group and its launch template should be.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    live::{SECRET_LINES, TemplateVersion},
    spec::{ImpliedSizes, Repair, Sizes, Taint, UpdateConfig},
};
use crate::{
    base::{
        arn::RoleArn,
        names::digest,
        text::{TextMap, comma_list},
    },
    kinds::node_group::efa::DesiredEfa,
};

/// `None` for a group that is not fitout's, which is only waited for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AwaitedGroup(pub Option<DesiredGroup>);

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
    pub implied_sizes: ImpliedSizes,
    pub labels: TextMap,
    pub taints: Vec<Taint>,
    pub tags: TextMap,
    pub template: Template,
    /// Present for a group that was up when the plan was made. Such a group is changed, never created.
    pub running: Option<Running>,
    pub carried: Carried,
    /// Whether its launch template names security groups, and not the cluster's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_the_clusters_group: bool,
}

impl DesiredGroup {
    /// `None` where the launch template has the type.
    pub fn types_on_record(&self) -> Option<String> {
        let types: BTreeSet<&String> = self.instance_types.iter().collect();
        (!types.is_empty()).then(|| comma_list(types))
    }
}

/// What a group that is up should run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Running {
    /// The Kubernetes version to move its nodes to, if they are to move.
    pub version: Option<String>,
    /// Whether it stays on the template version that it has.
    pub keeps_template: bool,
    pub force: bool,
    /// Whether it was DEGRADED for a shortage before this run.
    pub was_short: bool,
    /// Those that must be ACTIVE before the nodes are replaced, and after.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub healthy_addons: Vec<String>,
}

/// What others set on the group that a new one takes the place of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Carried {
    /// Whether it starts with as many nodes as the old one has. Part of no generated name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_the_old_size: bool,
    pub labels: TextMap,
    pub taints: Vec<Taint>,
    pub tags: TextMap,
    pub update_config: Option<UpdateConfig>,
    pub repair: Option<Repair>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Template {
    Generated(Box<DesiredTemplate>),
    Existing(TemplateVersion),
}

impl Template {
    pub fn name(&self) -> &str {
        match self {
            Self::Generated(template) => &template.name,
            Self::Existing(version) => &version.name,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredTemplate {
    pub name: String,
    pub tags: TextMap,
    /// The members of EC2's `LaunchTemplateData`, flattened as its query protocol does.
    pub data: TextMap,
    pub key: Option<DesiredKey>,
    pub ssh_group: Option<DesiredSshGroup>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub efa: Option<DesiredEfa>,
    /// Which lines of the user data hold a secret variable, counted from 0.
    pub secret_lines: Vec<usize>,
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

    /// With the numbers of the secret lines, which a later plan must not show as old ones.
    pub fn full_description(&self) -> String {
        let lines: Vec<String> = self.secret_lines.iter().map(ToString::to_string).collect();
        match lines.len() {
            0 => self.description(),
            // A description holds 255 characters.
            1..=30 => format!("{}{SECRET_LINES}{}", self.description(), lines.join(",")),
            _ => format!("{}{SECRET_LINES}all", self.description()),
        }
    }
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
