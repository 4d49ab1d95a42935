//! EKS add-ons: which a run concerns, their versions, credentials and order, and installing them without harm.

mod choose;
mod cni;
mod conflicts;
mod credentials;
mod decide;
mod default_identity;
mod desired;
mod hop;
mod identity;
mod known;
mod live;
mod node_access;
mod order;
mod placement;
mod plan;
mod planner;
mod remove;
mod scheduling;
mod schema;
mod spec;
mod step;
#[cfg(test)]
mod tests;
mod update;
mod upgrade;
mod values;
mod versions;

pub use cni::CniSettings;
pub use decide::AddonView;
pub use desired::DesiredAddon;
pub use hop::{AddonHop, suits};
pub use known::{AGENT, IamNeed, KUBE_PROXY, VPC_CNI, default_addons, known, known_names};
pub use live::{AddonDetails, AddonReads, Catalogue, LiveAddon};
pub use order::check_order;
pub use plan::PlannedAddons;
pub use planner::AddonInputs;
pub use remove::AddonRemoval;
pub use spec::{Addon, AddonsConfig, Origin, ResolveConflicts, read_addon, read_addons_config};
pub use step::{AddonCreation, AddonStep, AddonUpdate};
pub use update::configuration_of;
