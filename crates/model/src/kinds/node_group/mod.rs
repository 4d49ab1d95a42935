//! Managed node groups, with the launch templates, key pairs and SSH security groups that fitout makes for them.

mod choose;
mod creation;
mod decide;
mod desired;
mod differences;
mod drain;
mod efa;
mod failures;
mod foreign;
mod groups;
mod hop;
mod images;
mod launch;
mod live;
mod node_role;
mod nodes;
mod plan;
mod remove;
mod remove_ec2;
mod replacement;
mod scaling_group;
mod selection;
mod spec;
mod step;
mod template;
mod template_data;
#[cfg(test)]
mod tests;
mod turns;
mod ubuntu;
mod update;
mod user_data;
mod versions;

pub use choose::{CniOutlook, GroupChooser};
pub use decide::{GroupView, await_addons};
pub use desired::{AwaitedGroup, DesiredGroup, DesiredKey, DesiredSshGroup, DesiredTemplate, Template};
pub use drain::{DrainStep, DrainView, LiveNode, LivePod};
pub use efa::DesiredEfa;
pub use groups::{ChosenGroup, Groups};
pub use hop::GroupHop;
pub use images::release_parameter;
pub use live::{
    Accelerator, Ec2Item, Ec2Kind, GroupReads, InstanceKind, LiveGroup, LiveInstances, LiveSecurityGroup, LiveTemplate,
    RemoteAccess, Reservation, TemplateVersion,
};
pub use node_role::{CniCredentials, DEFAULT_POLICIES};
pub use nodes::Nodes;
pub use plan::plan;
pub use remove::{GroupRemains, GroupRemoval, sweep};
pub use remove_ec2::{Ec2Removal, sweep_ec2};
pub use scaling_group::{DesiredScalingGroup, LiveScalingGroup, ScalingStep};
pub use selection::{Hardware, OfferedType};
pub use spec::{
    AmiFamily, Effect, Instances, Launch, NodeGroup, Repair, RepairOverride, Sizes, Taint, UpdateConfig, is_public_key,
    read_node_group,
};
pub use step::{GroupRoll, GroupStep, GroupUpdate};
pub use template::LaunchView;
pub use template_data::tag_specification;
pub use turns::take_turns;
pub use versions::minor;
