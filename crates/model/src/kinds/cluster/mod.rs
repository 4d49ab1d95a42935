//! The control plane and its role: creating them, changing its settings, and deleting them.

mod auto_mode;
mod compare;
mod configure;
mod decide;
mod foresee;
mod logs;
mod plan;
mod settings;
mod spec;

pub use auto_mode::plan_auto_mode;
pub use compare::{StatedSettings, compare, is_a_setting, read_settings};
pub use configure::{check_adoption, is_configurable};
pub use decide::{AwaitedCluster, ClusterRemoval, ClusterStep, ClusterView, DesiredCluster};
pub use foresee::SubnetQuery;
pub use logs::{DesiredLogGroup, LiveLogGroup, LogReads, LogStep, log_group_name, plan_logs};
pub use plan::{plan, put_first, sweep};
pub use settings::Setting;
pub use spec::{CONTROL_PLANE_PATHS, ControlPlane};
