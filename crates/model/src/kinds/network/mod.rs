//! The cluster's VPC. Nothing here changes it: it is read, and subnets are chosen from it.

mod live;
mod spec;
mod subnets;

pub use live::{Exit, NetworkReads, REFUSED_ZONE_IDS, Subnet, Zone};
pub use spec::{Vpc, read_vpc};
pub use subnets::{Network, SubnetRequest};
