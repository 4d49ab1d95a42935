//! ENIConfigs, which nodes must find in place when vpc-cni has custom networking. Each is applied as a Kubernetes object.

mod plan;
mod spec;

pub use plan::EniConfigs;
pub use spec::{EniConfig, read_eni_config};
