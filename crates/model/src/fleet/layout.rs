//! Where things are in the installation's bucket. Later releases read these keys, so they never change.

use serde::{Deserialize, Serialize};

use super::request::Request;
use crate::engine::{options::Command, report::Blueprint};

// Files of a run's folder that the CLI reads too.
pub const APPROVAL: &str = "approval.json";
pub const ROLLOUT: &str = "rollout.json";
/// The last wave for which a rollout has asked a person.
pub const AWAITED_WAVE: &str = "awaited-wave.json";

/// The cluster that a run is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    pub cluster: String,
    /// Empty when the run uses whatever account its credentials are for.
    pub account: String,
    pub region: String,
}

impl std::fmt::Display for Target {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}/{}", self.account, self.region, self.cluster)
    }
}

/// `runs/RUN/spec.json`, format 1: what a run was asked to do, with the spec in it even if it came by URI.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredRequest {
    pub format: u32,
    pub target: Target,
    pub request: Request,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blueprint: Option<Blueprint>,
}

/// The last part of an execution's ARN.
pub fn run_name(execution: &str) -> &str {
    execution.rsplit(':').next().unwrap_or_default()
}

pub fn run_key(execution: &str, file: &str) -> String {
    format!("runs/{}/{file}", run_name(execution))
}

/// The start of the keys of what is kept out of a run's input.
pub fn input_stem(run: &str) -> String {
    format!("specs/runs/{run}")
}

/// A person's `true` or `false` to a wave of a rollout. It is where whoever may start one can write.
pub fn answer_key(execution: &str, wave: i64) -> String {
    format!("{}.wave-{wave}.json", input_stem(run_name(execution)))
}

/// The plan-only entry point has folders of its own, so that whoever may use it cannot replace the files of another run.
pub fn plan_only_stem(run: &str) -> String {
    format!("specs/plans/{run}")
}

pub fn plan_only_key(execution: &str, file: &str) -> String {
    format!("runs/plans/{}/{file}", run_name(execution))
}

/// In Parameter Store, in the cluster's own account and region.
pub fn parameter_name(cluster: &str, leaf: &str) -> String {
    format!("/fitout/clusters/{cluster}/{leaf}")
}

pub fn lock_key(target: &Target) -> String {
    format!("locks/{target}.json")
}

/// An empty object whose key says that a run concerned a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexEntry {
    pub target: Target,
    pub command: Command,
    pub run: String,
}

impl IndexEntry {
    pub fn prefix(cluster: &str) -> String {
        format!("clusters/{cluster}/")
    }

    /// S3 lists in key order, so a countdown puts the newest run first.
    pub fn key(&self, started_seconds: f64) -> String {
        let Target { cluster, account, region } = &self.target;
        let countdown = 9_999_999_999_999 - (started_seconds * 1000.0) as u64;
        format!("{}{countdown:013}/{account}/{region}/{}/{}", Self::prefix(cluster), self.command.name(), self.run)
    }

    pub fn parse(key: &str) -> Option<Self> {
        let ["clusters", cluster, _, account, region, command, run] = key.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        let target = Target { cluster: cluster.into(), account: account.into(), region: region.into() };
        Some(Self { target, command: serde_json::from_value(command.into()).ok()?, run: run.into() })
    }
}
