//! IAM roles. Other kinds ask [`Roles`] for the role that each of their entries describes, and say which they use.

pub mod boundary;
mod decide;
mod grants;
mod guardrails;
mod limits;
mod live;
mod plan;
mod policies;
mod remove;
mod requests;
mod spec;
mod step;
mod trust;
mod uses;

pub use decide::DesiredRole;
pub use grants::{Grants, INLINE_NAME, lacking};
pub use live::{ListedRole, LiveRole, RoleReads};
pub use policies::Allowed;
pub use remove::RoleRemoval;
pub use requests::{NamedRoles, RoleRequest, Roles};
pub use spec::{IRSA, NODE, POD_IDENTITY, Permissions, Spelling, policy_document};
pub use step::{RoleStep, RoleWrite};
pub use trust::DroppedTrust;
pub use uses::RoleUse;
