//! The parts of a report that tell of blueprints and of several clusters. What fills them is in `fleet`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::ResourceRow;
use crate::base::{
    difference::{Difference, Unchecked},
    kind::TaskId,
    problem::Problem,
};

/// Which text a run used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blueprint {
    pub name: String,
    /// A digest of the text, so that it is the same in every installation.
    pub version: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterOutcome {
    pub name: String,
    pub account: String,
    pub region: String,
    pub wave: i64,
    pub status: ClusterStatus,
    pub problems: Vec<Problem>,
    /// How many resources its run changed, or would.
    pub changes: usize,
    /// How many of the report's `differences` are its own.
    #[serde(default)]
    pub differences: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// In a plan, the ids of its destructive changes.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub destructive: BTreeSet<String>,
    /// What is not expected to be healthy: it was waiting for nodes, or is not in the file and was unwell already.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<TaskId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClusterStatus {
    Succeeded,
    Failed,
    Refused,
    /// Never started, or no longer has the tags that it was chosen by.
    Skipped,
}

impl ClusterOutcome {
    pub fn has_failed(&self) -> bool {
        matches!(self.status, ClusterStatus::Failed | ClusterStatus::Refused)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiffGroup {
    /// Each as `ACCOUNT/REGION/NAME`.
    pub clusters: Vec<String>,
    /// Those that change, with variables for what is the cluster's own.
    pub resources: Vec<ResourceRow>,
    #[serde(default)]
    pub differences: Vec<Difference>,
    #[serde(default)]
    pub unchecked: Vec<Unchecked>,
}
