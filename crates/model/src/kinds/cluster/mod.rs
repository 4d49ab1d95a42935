//! The control plane and its role, for a run that may create or delete them.

mod decide;
mod foresee;
mod plan;
mod spec;

pub use decide::{ClusterRemoval, ClusterStep, DesiredCluster};
pub use foresee::SubnetQuery;
pub use plan::{compare_version, plan, put_first, sweep};
pub use spec::{CONTROL_PLANE_PATHS, ControlPlane, read_control_plane};
