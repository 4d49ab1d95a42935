//! The report: the execution's output, and what `--output json` prints.

mod abridging;
mod fleet;
mod inventory;

use std::collections::{BTreeMap, BTreeSet};

pub use fleet::{Blueprint, ClusterOutcome, ClusterStatus, DiffGroup};
pub use inventory::{AddonFacts, ClusterFacts, Drift, GroupFacts, Support};
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{
    options::Command,
    plan::{Action, Plan, Unhealthy},
    progress::{Progress, State, tenths},
    stage::Stage,
};
use crate::{
    base::{
        change::{Change, List},
        code::Code,
        difference::{Difference, Unchecked},
        kind::{Kind, TaskId},
        problem::{Findings, Notice, Problem},
    },
    engine::progress::TaskProgress,
};

pub const API_VERSION: &str = "fitout/v1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub api_version: String,
    pub status: Status,
    pub cluster: String,
    pub seconds: f64,
    pub resources: Vec<ResourceRow>,
    pub problems: Vec<Problem>,
    pub notices: Vec<Notice>,
    #[serde(default)]
    pub differences: Vec<Difference>,
    #[serde(default)]
    pub unchecked: Vec<Unchecked>,
    /// The name by which an installation can apply this plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// The ids of the changes that have an impact, for `options.confirmed`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub destructive: BTreeSet<String>,
    /// Kubernetes objects for another tool to apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifests: Vec<serde_json::Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwell: Vec<Unhealthy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blueprint: Option<Blueprint>,
    /// Only from a stack's run: whether the cluster had nothing of fitout's before it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_bare: bool,
    /// Only from what concerns several clusters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clusters: Option<Vec<ClusterOutcome>>,
    /// In a rollout's plan, each distinct set of changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<DiffGroup>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<ClusterFacts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub execution: Option<String>,
    /// Where the whole report is stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report_uri: Option<String>,
    /// Whether something was left out to keep the execution's output small.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub abridged: bool,
    /// The number of states entered. Only the embedded runner counts them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transitions: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
pub enum Status {
    Succeeded,
    Failed,
    /// Stopped before the first write.
    Refused,
    /// An event that starts no run.
    Ignored,
    /// Only from a CLI that has stopped following the run.
    Running,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceRow {
    pub kind: Kind,
    pub name: String,
    pub action: Action,
    pub status: ResourceStatus,
    pub stage: Stage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diff: Vec<Change>,
    /// The whole of each list of which `diff` has only some items, by field.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lists: BTreeMap<String, List>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// What was wrong with an add-on or node group when the plan was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "ailment")]
    pub health_issue: Option<String>,
    /// What it waits for, besides the stages before its own.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needs: BTreeSet<TaskId>,
    /// From when to when the run worked on it, in seconds since the run began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub during: Option<[f64; 2]>,
}

impl Status {
    /// The errors with which an execution that has a report fails.
    pub const REFUSED: &str = "Fitout.Refused";
    pub const FAILED: &str = "Fitout.Failed";
}

impl ResourceRow {
    pub fn id(&self) -> TaskId {
        self.kind.named(&self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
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
    pub fn without_plan(status: Status, cluster: &str, mut findings: Findings, seconds: f64) -> Self {
        findings.dedup();
        Self {
            api_version: API_VERSION.into(),
            status,
            cluster: cluster.into(),
            seconds: tenths(seconds),
            resources: Vec::new(),
            problems: findings.problems,
            notices: findings.notices,
            differences: Vec::new(),
            unchecked: Vec::new(),
            plan: None,
            inventory: Vec::new(),
            destructive: BTreeSet::new(),
            manifests: Vec::new(),
            unwell: Vec::new(),
            blueprint: None,
            was_bare: false,
            clusters: None,
            groups: Vec::new(),
            execution: None,
            report_uri: None,
            abridged: false,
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
                State::Waiting if seen.is_none() && command.writes() => ResourceStatus::Skipped,
                State::Waiting | State::Installed | State::Pending => ResourceStatus::Pending,
            };
            ResourceRow {
                kind: task.id.kind,
                name: task.id.name.clone(),
                action: match task.action {
                    // Only the run could see that it differed.
                    Action::None if task.is_unread && seen.is_some_and(|it| it.writes > 0) => Action::Update,
                    action => action,
                },
                status,
                stage: task.stage,
                why: task.why.clone(),
                health_issue: task.health_issue.clone(),
                needs: task.needs.iter().filter(|need| !need.to_finish).map(|need| need.task.clone()).collect(),
                during: seen.and_then(|seen| Some([seen.began?, tenths(seen.at)])),
                diff: task.diff.clone(),
                lists: task.lists.clone(),
                changes: task.changes.clone(),
                detail: seen.map(|seen| seen.detail.clone()).unwrap_or_default(),
            }
        });
        let mut findings = Findings { problems: progress.problems.clone(), notices: plan.notices.clone() };
        let is_compared = |(index, seen): (&usize, &TaskProgress)| {
            plan.tasks.get(*index).filter(|it| it.is_unread && seen.state == State::Ready)
        };
        let compared: BTreeSet<&String> = progress.tasks.iter().filter_map(is_compared).map(|it| &it.id.name).collect();
        findings.notices.retain(|it| it.code != Code::NotChecked || !compared.contains(&it.resource));
        progress.notices.iter().cloned().for_each(|notice| findings.add_notice(notice));
        for shortfall in plan.shortfalls.iter().cloned() {
            match command.writes() {
                true => findings.problem(shortfall),
                false => findings.notice(
                    shortfall.code,
                    shortfall.resource,
                    format!("the run will fail: {}", shortfall.message),
                ),
            }
        }
        // What a run has waited for until it was ready is no longer unwell.
        let ailing = plan.tasks.iter().enumerate().filter(|(index, task)| {
            task.action == Action::None && progress.tasks.get(index).is_none_or(|seen| seen.state != State::Ready)
        });
        let ailing =
            ailing.filter_map(|(_, task)| Some(Difference::of_health(&task.id.name, task.health_issue.as_ref()?)));
        let status = if findings.problems.is_empty() { Status::Succeeded } else { Status::Failed };
        Self {
            differences: plan.differences.iter().cloned().chain(ailing).collect(),
            unchecked: findings.notices.iter().filter_map(Unchecked::of).collect(),
            resources: resources.collect(),
            destructive: plan
                .tasks
                .iter()
                .flat_map(|task| task.destructive().map(|change| change.id(&task.id)))
                .collect(),
            manifests: plan.manifests.clone(),
            unwell: plan.unwell.clone(),
            ..Self::without_plan(status, &plan.cluster.name, findings, seconds)
        }
    }

    /// How many resources the plan creates, updates or deletes.
    pub fn changes(&self) -> usize {
        let of_clusters: usize = self.clusters.iter().flatten().map(|cluster| cluster.changes).sum();
        of_clusters + self.resources.iter().filter(|resource| resource.action != Action::None).count()
    }

    /// Whether the cluster departs from the file in any way.
    pub fn finds_anything(&self) -> bool {
        self.changes() > 0 || !self.differences.is_empty()
    }

    /// The chain that set the run's length, last first: each began as the next in the list ended.
    pub fn critical_path(&self) -> Vec<&ResourceRow> {
        let last_of = |is_eligible: &dyn Fn(&ResourceRow, [f64; 2]) -> bool| {
            let eligible = self
                .resources
                .iter()
                .filter_map(|it| Some((it, it.during?)))
                .filter(|(it, during)| is_eligible(it, *during));
            eligible.max_by(|(_, [_, one]), (_, [_, other])| one.total_cmp(other)).map(|(it, _)| it)
        };
        let held_up_by = |later: &&ResourceRow| {
            let [began, _] = later.during?;
            last_of(&|it, [start, end]| {
                start < began && end <= began && (it.stage < later.stage || later.needs.contains(&it.id()))
            })
        };
        std::iter::successors(last_of(&|_, _| true), held_up_by).collect()
    }
}
