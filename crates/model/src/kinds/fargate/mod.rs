//! Fargate profiles, and their pod execution role.

mod coverage;
mod decide;
mod plan;
mod spec;

pub use coverage::Coverage;
pub use decide::{AwaitedProfile, DesiredProfile, LiveProfile, ProfileReads, ProfileRemoval, ProfileStep};
pub use plan::{ExecutionRole, plan, sweep};
pub use spec::{FargateProfile, Selector, read_profile};
