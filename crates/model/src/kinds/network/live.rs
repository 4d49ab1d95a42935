//! The VPC as EC2 shows it.

use crate::engine::questions::{Questions, reads};

#[derive(Clone, Debug, PartialEq)]
pub struct Subnet {
    pub id: String,
    pub vpc: String,
    pub name: Option<String>,
    pub zone: String,
    pub zone_id: String,
    pub cidr: String,
    pub assigns_public_addresses: bool,
    pub exit: Exit,
    pub free_addresses: Option<u32>,
}

/// EKS puts no control plane in these zones. Their names differ from account to account.
pub const REFUSED_ZONE_IDS: [&str; 3] = ["use1-az3", "usw1-az2", "cac1-az3"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Zone {
    pub name: String,
    pub id: String,
}

/// Where a subnet's default route leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    InternetGateway,
    /// NAT, a transit gateway, a firewall or the like.
    Other,
    None,
    /// The route tables cannot be read, as in a VPC that another account shares.
    Unknown,
}

impl Subnet {
    /// One that hands out public addresses behind a firewall is public too.
    pub fn is_public(&self) -> bool {
        self.exit == Exit::InternetGateway || (self.assigns_public_addresses && self.exit != Exit::None)
    }
}

reads! {
    pub struct NetworkReads {
        /// Every subnet of the cluster's VPC.
        pub subnets: Questions<(), Vec<Subnet>>,
        pub cidr: Questions<(), String>,
        /// The names of the services that the VPC has endpoints for.
        pub endpoints: Questions<(), Vec<String>>,
    }
}
