//! A small function in the cluster's VPC, through which a hub with no route reaches a private endpoint.

mod decide;
mod live;
mod plan;
mod remove;
mod step;

pub use decide::DesiredRelay;
pub use live::{AUTHORITY, ENDPOINT, FunctionState, LiveFunction, RelayReads, RelayView, name_for};
pub use plan::{Relays, sweep};
pub use remove::RelayRemoval;
pub use step::{FunctionSettings, RelayStep};
