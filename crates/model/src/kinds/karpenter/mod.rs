//! eksctl's `karpenter` section: two charts, and the roles, queue and tags that they need in AWS.

mod checks;
mod classes;
mod plan;
mod policy;
mod queue;
mod remove;
mod spec;
mod tags;

pub use checks::{check_objects, class_of};
pub use plan::{KarpenterPlanner, KarpenterReads};
pub use queue::{DesiredQueue, LiveQueue, LiveRule, QueueRemoval, QueueStep, QueueView};
pub use remove::{has_left, sweep};
pub use spec::{Karpenter, oldest_for, read_karpenter};
pub use tags::{DISCOVERY_TAG, DiscoveryTag, OWNER_TAG, TagStep};
