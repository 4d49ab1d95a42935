//! The report: the execution's output, and what `--output json` prints.

use serde::{Deserialize, Serialize};

use crate::{
    code::Code,
    plan::{Action, Kind, Plan, Stage},
    problem::{Findings, Notice, Problem},
    progress::{Progress, State, shorten},
    request::Command,
};

pub const API_VERSION: &str = "fitout/v1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub api_version: String,
    pub status: Status,
    pub cluster: String,
    pub seconds: f64,
    pub resources: Vec<Resource>,
    pub problems: Vec<Problem>,
    pub notices: Vec<Notice>,
    /// The number of states entered. Only the embedded runner counts them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transitions: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Succeeded,
    Failed,
    /// Stopped before the first write.
    Refused,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub kind: Kind,
    pub name: String,
    pub action: Action,
    pub status: ResourceStatus,
    pub stage: Stage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ResourceStatus {
    Ready,
    Pending,
    Failed,
    Skipped,
}

impl Report {
    /// For a run that never began.
    pub fn refused(problem: Problem) -> Self {
        Self::without_plan(Status::Refused, "", problem.into(), 0.0)
    }

    /// For a run of which nothing more is known.
    pub fn failed(problem: Problem) -> Self {
        Self::without_plan(Status::Failed, "", problem.into(), 0.0)
    }

    /// For a run that ended with no plan.
    pub fn without_plan(status: Status, cluster: &str, findings: Findings, seconds: f64) -> Self {
        Self {
            api_version: API_VERSION.into(),
            status,
            cluster: cluster.into(),
            seconds: (seconds * 10.0).round() / 10.0,
            resources: Vec::new(),
            problems: findings.problems,
            notices: findings.notices,
            transitions: None,
        }
    }

    pub fn new(plan: &Plan, progress: &Progress, command: Command, seconds: f64) -> Self {
        let resources = plan.tasks.iter().enumerate().map(|(index, task)| {
            let seen = progress.tasks.get(&index);
            let status = match seen.map_or(task.initial, |seen| seen.state) {
                State::Ready => ResourceStatus::Ready,
                State::Failed => ResourceStatus::Failed,
                State::Skipped => ResourceStatus::Skipped,
                // A run that broke off never got to it.
                State::Waiting if seen.is_none() && command == Command::Apply => ResourceStatus::Skipped,
                State::Waiting | State::Installed | State::Pending => ResourceStatus::Pending,
            };
            Resource {
                kind: task.id.kind,
                name: task.id.name.clone(),
                action: task.action,
                status,
                stage: task.stage,
                why: task.why.clone(),
                changes: task.changes.clone(),
                detail: seen.map(|seen| seen.detail.clone()).unwrap_or_default(),
            }
        });
        let mut findings = Findings { problems: progress.problems.clone(), notices: plan.notices.clone() };
        progress.notices.iter().cloned().for_each(|notice| findings.add_notice(notice));
        let status = if findings.problems.is_empty() { Status::Succeeded } else { Status::Failed };
        Self { resources: resources.collect(), ..Self::without_plan(status, &plan.cluster.name, findings, seconds) }
    }

    /// Why the execution failed, for the Step Functions console. A cause holds at most 32,768 characters.
    pub fn cause(&self) -> String {
        let lines = self.problems.iter().take(10).map(|Problem { code, resource, message, fix, .. }| {
            shorten(&format!("[{code}] {resource}: {message}. Fix: {fix}"), 3000)
        });
        let more = self.problems.len().checked_sub(10).filter(|more| *more > 0);
        lines.chain(more.map(|more| format!("And {more} more."))).collect::<Vec<_>>().join("\n")
    }
}

/// For something that is fitout's own fault, or its platform's.
pub fn internal_problem(resource: &str, message: impl Into<String>) -> Problem {
    let fix = "Run again; finished work is kept. If it happens again, report it with this message.";
    Problem::new(Code::Internal, resource, message, fix)
}
