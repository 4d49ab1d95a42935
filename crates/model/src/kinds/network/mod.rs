//! The cluster's VPC. fitout changes nothing in it, but chooses subnets from it.

mod live;
mod spec;
mod subnets;

pub use live::{Exit, NetworkReads, Subnet};
pub use spec::{Vpc, read_vpc};
pub use subnets::{Network, SubnetRequest};
