//! The stack as CloudFormation shows it, and how a cluster is known to have one.

use super::layout::VPC;
use crate::base::{cluster::Cluster, names, text::TextMap};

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

    pub fn nat_gateways(&self) -> usize {
        self.resources.keys().filter(|it| it.starts_with("NatGateway")).count()
    }
}
