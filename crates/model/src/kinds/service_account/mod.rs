//! Service accounts that belong to no add-on, with their IRSA roles. Each is applied as a Kubernetes object.

mod plan;
mod remove;
mod spec;
mod trust;

pub use plan::{Accounts, Identities};
pub use spec::{ServiceAccount, read_service_account};
pub use trust::why_still_trusted;
