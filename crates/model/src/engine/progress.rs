//! What one run remembers between passes. Times are seconds since the run began.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{pace::Pace, resource::Effects};
use crate::base::{
    change::fingerprint,
    code::Code,
    problem::{Notice, Problem},
    status::Status,
    text::{is_default, shorten},
};

const MAX_PROBLEMS: usize = 20;

const MAX_NOTICES: usize = 30;

const MAX_MESSAGE: usize = 1500;

const MAX_DETAIL: usize = 120;

/// Each accepted write restarts the task's deadline, but only this often, so that every task ends.
const MAX_RESTARTS: u32 = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    #[default]
    Waiting,
    /// Fit for use, but it cannot finish until other tasks have.
    Installed,
    Ready,
    /// As far along as this run can take it.
    Pending,
    Failed,
    Skipped,
}

impl State {
    pub fn is_settled(self) -> bool {
        !matches!(self, Self::Waiting | Self::Installed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// By index into the plan's tasks. A task that no pass has looked at has no entry.
    pub tasks: BTreeMap<usize, TaskProgress>,
    pub problems: Vec<Problem>,
    pub notices: Vec<Notice>,
}

impl Progress {
    pub fn problem(&mut self, mut problem: Problem) {
        problem.message = shorten(&problem.message, MAX_MESSAGE);
        // One that stops the whole run is kept however many came before it.
        if self.problems.len() < MAX_PROBLEMS || problem.code == Code::PlanChanged {
            self.problems.push(problem);
        }
    }

    pub fn notice(&mut self, mut notice: Notice) {
        notice.message = shorten(&notice.message, MAX_MESSAGE / 2);
        if self.notices.len() < MAX_NOTICES && !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TaskProgress {
    pub state: State,
    #[serde(skip_serializing_if = "is_default")]
    pub detail: String,
    /// When the current wait began.
    #[serde(skip_serializing_if = "is_default")]
    pub since: f64,
    /// When the wait last made headway, as when a node was replaced. For a task that sleeps, when it is to wake.
    #[serde(skip_serializing_if = "is_default")]
    pub moved_at: Option<f64>,
    /// When it was first looked at.
    #[serde(skip_serializing_if = "is_default")]
    pub began: Option<f64>,
    /// When it was last looked at, and so when it settled, if it has.
    pub at: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub writes: u32,
    /// How many creates, updates and deletes that it has to wait on have been accepted.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub requested_at: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub update_id: Option<String>,
    /// The fingerprint of that update.
    #[serde(skip_serializing_if = "is_default")]
    pub last_update: Option<String>,
    /// That of the last request.
    #[serde(skip_serializing_if = "is_default")]
    pub pace: Pace,
    /// Whether this run has created it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_new: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: Option<NodeCount>,
    /// The kind's own memory.
    #[serde(skip_serializing_if = "is_default")]
    pub memory: Value,
}

/// How far a group's nodes have got. It is shown, and extends a deadline; no decision depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeCount {
    pub up: usize,
    pub wanted: usize,
    /// Whether `up` are Ready nodes. Without the Kubernetes API they are running instances.
    pub are_ready: bool,
    /// A digest of the instances' ids, while an update replaces them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub members: Option<u32>,
    /// When they were counted.
    pub at: f64,
}

impl TaskProgress {
    /// What is known of a wait besides its `detail`.
    pub fn particulars(&self) -> Vec<String> {
        let nodes = self.nodes.map(|NodeCount { up, wanted, are_ready, .. }| {
            format!("{up} of {wanted} {}", if are_ready { "nodes ready" } else { "instances running" })
        });
        self.update_id.iter().map(|id| format!("update {id}")).chain(nodes).collect()
    }

    /// The moment from which its deadline runs.
    pub fn still_since(&self) -> f64 {
        self.moved_at.map_or(self.since, |at| at.max(self.since))
    }

    pub fn counted(&mut self, mut count: NodeCount) {
        let before = self.nodes.and_then(|it| it.members);
        if before.zip(count.members).is_some_and(|(before, now)| before != now) {
            self.moved_at = Some(count.at);
        }
        count.members = count.members.or(before);
        self.nodes = Some(count);
    }

    pub fn starting(now: f64) -> Self {
        Self { since: now, began: Some(tenths(now)), at: now, ..Self::default() }
    }

    /// A task that has ended keeps only what the report shows.
    pub fn in_state(&self, state: State, detail: &str, now: f64) -> Self {
        let kept = if state.is_settled() {
            Self { began: self.began, writes: self.writes, ..Self::default() }
        } else {
            self.clone()
        };
        Self { state, detail: shorten(detail, MAX_DETAIL), at: now, ..kept }
    }

    /// Notes that a step with these effects was accepted.
    pub fn accepted(&mut self, effects: &Effects, update_id: Option<String>, now: f64) {
        self.writes += 1;
        self.is_new |= effects.creates;
        if self.writes <= MAX_RESTARTS {
            self.since = now;
        }
        if effects.starts_over {
            (self.requested_at, self.update_id) = (None, None);
            return;
        }
        if effects.leads_to == Some(Status::Updating) {
            (self.update_id, self.last_update) = (update_id, Some(fingerprint(&effects.changes)));
        }
        if effects.leads_to.is_some() || effects.is_an_attempt {
            (self.attempts, self.requested_at, self.pace) = (self.attempts + 1, Some(now), effects.pace);
        }
    }
}

pub fn tenths(seconds: f64) -> f64 {
    (seconds * 10.0).round() / 10.0
}
