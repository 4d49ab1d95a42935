//! Taking a cluster to the file's Kubernetes version, a minor at a time.
//!
//! The steps up to the control plane's last are tasks of one stage, and move only versions. The rest of the plan is
//! made against the cluster as those steps will leave it, and is made again once they have.

mod addon_versions;
mod addons;
mod checks;
mod control_plane;
mod groups;
mod insights;
mod live;
mod plan;
mod route;

pub use control_plane::{ClusterHop, HopStep, HopView, VersionChange};
pub use live::{Insight, InsightStatus, Refresh, RefreshStatus, UpgradeReads};
pub use plan::{Itinerary, UpgradeInputs};
pub use route::Route;
