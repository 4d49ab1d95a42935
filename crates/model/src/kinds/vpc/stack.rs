//! The stack as CloudFormation shows it, and how a cluster is known to have one.

use ipnet::Ipv4Net;

use super::layout::VPC;
use crate::{
    base::{
        cluster::Cluster,
        code::Code,
        names,
        problem::Problem,
        text::{TextMap, comma_list},
    },
    kinds::{
        network::Subnet,
        vpc::spec::{Nat, NewVpc},
    },
};

pub const ENTRY: &str = "vpc";
/// On a cluster, the name of its stack.
const MARK: &str = "fitout:set:vpc";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveStack {
    pub id: String,
    pub status: String,
    /// Why it failed, if it did.
    pub failure: String,
    pub tags: TextMap,
    /// The ids of what it holds, by logical id.
    pub resources: TextMap,
}

pub fn stack_name(cluster: &Cluster) -> String {
    names::generated(&cluster.name, &cluster.region, ENTRY)
}

pub fn mark(cluster: &Cluster) -> (String, String) {
    (MARK.into(), stack_name(cluster))
}

pub fn is_marked(cluster: &Cluster) -> bool {
    cluster.tags.contains_key(MARK)
}

/// By id, what a plan called the VPC and its subnets before they existed.
pub fn stand_ins(stack: &LiveStack) -> impl Iterator<Item = (String, String)> {
    let shown = stack.resources.iter().filter(|(logical, _)| *logical == VPC || is_a_subnet(logical));
    shown.map(|(logical, id)| (id.clone(), logical.clone()))
}

fn is_a_subnet(logical: &str) -> bool {
    logical.starts_with("PublicSubnet") || logical.starts_with("PrivateSubnet")
}

impl LiveStack {
    /// Someone may have updated it since.
    pub fn is_complete(&self) -> bool {
        self.status == "CREATE_COMPLETE" || self.status.starts_with("UPDATE_")
    }

    pub fn is_busy(&self) -> bool {
        self.status.ends_with("_IN_PROGRESS")
    }

    pub fn vpc_id(&self) -> Option<&str> {
        self.resources.get(VPC).map(String::as_str)
    }

    pub fn subnets(&self) -> impl Iterator<Item = &String> {
        self.resources.iter().filter(|(logical, _)| is_a_subnet(logical)).map(|(_, id)| id)
    }

    pub fn holds(&self, id: &str) -> bool {
        self.resources.values().any(|it| it == id)
    }

    /// For a stack that an earlier run left without a cluster: it was made for another file, and is never changed.
    pub fn check_fit(&self, wanted: &NewVpc, subnets: &[Subnet]) -> Result<(), Problem> {
        let has_zone = |zone: &String| subnets.iter().any(|it| it.zone == *zone || it.zone_id == *zone);
        let is_inside = |it: &Subnet| it.cidr.parse::<Ipv4Net>().is_ok_and(|it| wanted.range.contains(&it));
        let fits = [
            ("privateCluster", wanted.is_isolated != self.resources.keys().any(|it| it.starts_with("PublicSubnet"))),
            ("vpc.nat", wanted.nat == self.nat()),
            ("vpc.cidr", subnets.iter().all(is_inside)),
            ("IPv6", !wanted.has_ipv6 || self.has_ipv6()),
            ("availabilityZones", wanted.zones.iter().all(has_zone)),
        ];
        let others = comma_list(fits.into_iter().filter(|(_, fits)| !fits).map(|(field, _)| field));
        let message = format!("an earlier run left the stack {}, whose VPC differs from the file in {others}", self.id);
        let fix = "Run `fitout destroy --delete-cluster` to remove it, or undo the change.";
        if others.is_empty() {
            Ok(())
        } else {
            Err(Problem::new(Code::ConflictingFields, "vpc", message, fix).at("vpc"))
        }
    }

    pub fn has_ipv6(&self) -> bool {
        self.resources.contains_key("Ipv6Block")
    }

    pub fn nat(&self) -> Nat {
        match self.nat_gateways() {
            0 => Nat::Disable,
            1 => Nat::Single,
            _ => Nat::HighlyAvailable,
        }
    }

    fn nat_gateways(&self) -> usize {
        self.resources.keys().filter(|it| it.starts_with("NatGateway")).count()
    }
}
