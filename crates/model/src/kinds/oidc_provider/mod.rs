//! The IAM OIDC provider that IRSA roles trust.

mod decide;
mod plan;

pub use decide::{DesiredProvider, LiveProvider, ProviderRemoval, ProviderStep};
pub use plan::{ProviderReads, plan, sweep};
