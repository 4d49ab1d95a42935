//! Which stack made what a cluster has, and so may destroy it.

use serde::{Deserialize, Serialize};

use super::{cause, history::LastRun, stack::Caller};
use crate::{
    base::{cluster::Cluster, names::digest},
    fleet::layout::Target,
};

/// `stacks/ACCOUNT/REGION/CLUSTER/claim.json`, format 1: a stack's run succeeded on a cluster that had nothing of fitout's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub format: u32,
    pub stack: String,
    /// Unix seconds.
    pub at: f64,
}

impl Claim {
    pub const PREFIX: &str = "stacks/";

    pub fn key(target: &Target) -> String {
        format!("{}{target}/claim.json", Self::PREFIX)
    }

    /// Each resource whose run has succeeded on the cluster has an object here, until it is deleted.
    pub fn resources_prefix(target: &Target) -> String {
        format!("{}{target}/resources/", Self::PREFIX)
    }

    pub fn resource_key(target: &Target, caller: &Caller) -> String {
        format!(
            "{}{}.json",
            Self::resources_prefix(target),
            digest(&[&caller.stack_id, &caller.logical_resource_id], 20)
        )
    }

    /// The error says why deleting the resource `own` destroys nothing. `resources` are the keys of all.
    pub fn of_the_last(claim: Option<Self>, stack: &str, own: &str, resources: &[String]) -> Result<Self, String> {
        if !resources.iter().any(|key| key == own) {
            return Err("no run of this resource is on record as having succeeded".into());
        }
        if resources.len() > 1 {
            return Err("another resource stands for the same cluster, as it does after a logical id is renamed".into());
        }
        claim.filter(|it| it.stack == stack).ok_or("fitout had worked on the cluster before this stack did".into())
    }

    pub fn still_holds(&self, stack_status: &str, cluster: &Cluster, last: Option<&LastRun>) -> Result<(), String> {
        if stack_status.contains("ROLLBACK") {
            return Err("the stack is rolling back".into());
        }
        if last.and_then(|last| last.added_to_at).is_some_and(|at| at >= self.at) {
            return Err("another run has added to the cluster since this stack fitted it out".into());
        }
        // A destroy of the stack's own may have failed, and is then tried again.
        let is_unbroken = |last: &LastRun| {
            last.is_about(cluster)
                && last.since <= self.at
                && (!last.is_a_destroy() || last.cause.as_deref() == Some(cause::STACK))
        };
        last.is_some_and(is_unbroken)
            .then_some(())
            .ok_or("the cluster has been destroyed or replaced since this stack fitted it out".into())
    }
}
