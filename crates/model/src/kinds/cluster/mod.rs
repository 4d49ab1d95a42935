//! The control plane and its role, for a run that may create or delete them.

mod compare;
mod decide;
mod foresee;
mod plan;
mod spec;

pub use compare::{StatedSettings, compare, read_settings};
pub use decide::{ClusterRemoval, ClusterStep, DesiredCluster};
pub use foresee::SubnetQuery;
pub use plan::{plan, put_first, sweep};
pub use spec::{CONTROL_PLANE_PATHS, ControlPlane};
