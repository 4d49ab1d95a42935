//! EKS capabilities: ACK, kro and Argo CD, which EKS runs outside the cluster.

mod decide;
mod grants;
mod plan;
mod spec;
mod step;

pub use decide::{AwaitedCapability, CapabilityRemoval, CapabilityView};
pub use grants::LiveCapability;
pub use plan::{Capabilities, CapabilityReads, plan, sweep};
pub use spec::{ArgoCd, Capability, RoleMapping, are_offered_in, read_capabilities};
pub use step::{CapabilityStep, CapabilityUpdate, DesiredCapability};
