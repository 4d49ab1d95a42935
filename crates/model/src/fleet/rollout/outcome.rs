//! What became of each cluster, and the report of the whole.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Rollout, RolloutRequest, RolloutTarget, batches::Batch};
use crate::{
    base::{
        code::Code,
        difference::{Difference, Unchecked},
        kind::{Kind, TaskId},
        problem::{Findings, Problem},
        text::{comma_list, shorten},
    },
    engine::{
        plan::{Action, Unhealthy},
        report::{ClusterFacts, ClusterOutcome, ClusterStatus, DiffGroup, Report, ResourceStatus, Status},
        stage::Stage,
    },
    fleet::{inventory::incomplete, layout::Target},
};

/// What a look at a cluster found, some time after its run.
#[derive(Debug)]
pub enum Health {
    /// Its add-ons and node groups, and those of them that are unwell.
    Seen {
        present: BTreeSet<TaskId>,
        unwell: Vec<Unhealthy>,
    },
    /// It no longer has the tags that it was chosen by.
    Left,
    Unknown(Problem),
}

impl ClusterOutcome {
    pub fn skipped(Target { cluster, account, region }: Target, wave: i64) -> Self {
        Self {
            name: cluster,
            account,
            region,
            wave,
            status: ClusterStatus::Skipped,
            problems: Vec::new(),
            changes: 0,
            differences: 0,
            run: None,
            destructive: BTreeSet::new(),
            pending: Vec::new(),
        }
    }

    /// A run that left no report was stopped, or never began.
    pub fn after(self, run: &str, report: Option<&Report>) -> Self {
        let run = Some(run.to_owned());
        let Some(report) = report else {
            let problem = Problem::new(
                Code::RunStopped,
                &self.name,
                "its run left no report",
                "Look at its execution, and roll out again.",
            );
            return Self { status: ClusterStatus::Failed, problems: vec![problem], run, ..self };
        };
        let status = match report.status {
            Status::Succeeded => ClusterStatus::Succeeded,
            Status::Ignored => ClusterStatus::Skipped,
            Status::Refused => ClusterStatus::Refused,
            Status::Failed | Status::Running => ClusterStatus::Failed,
        };
        Self {
            status,
            problems: report.problems.iter().take(5).cloned().collect(),
            changes: report.changes(),
            differences: report.differences.len(),
            run,
            ..self
        }
    }

    /// `None` if all is well. `ready` are the add-ons and node groups that its run left ready.
    pub fn after_baking(&self, ready: &[TaskId], health: Health) -> Option<Self> {
        let problem = |Unhealthy { id, health_issue }| {
            let message =
                format!("the {} is not healthy after the bake time: {}", id.kind.noun(), shorten(&health_issue, 500));
            let fix = "Find out whether this change did that, before it reaches more clusters.";
            Problem::new(Code::Unhealthy, id.name, message, fix)
        };
        let problems: Vec<Problem> = match health {
            Health::Left => return Some(Self { status: ClusterStatus::Skipped, ..self.clone() }),
            Health::Unknown(problem) => vec![problem],
            Health::Seen { present, unwell } => {
                let gone = ready.iter().filter(|id| !present.contains(id));
                let gone = gone.map(|id| Unhealthy { id: id.clone(), health_issue: "it does not exist".into() });
                gone.chain(unwell).filter(|it| !self.pending.contains(&it.id)).map(problem).take(5).collect()
            }
        };
        (!problems.is_empty()).then(|| Self { status: ClusterStatus::Failed, problems, ..self.clone() })
    }
}

impl RolloutRequest {
    /// Whether `plan`, which is this rollout's, may be carried out: no more of it failed than is tolerated.
    pub fn tolerates(&self, plan: &Report) -> bool {
        let failed = plan.clusters.iter().flatten().filter(|it| it.has_failed()).count();
        let only_clusters_failed = plan.problems.iter().all(|it| it.code == Code::RolloutFailed);
        plan.status == Status::Succeeded || (only_clusters_failed && (1..=self.tolerate).contains(&failed))
    }
}

/// `runs/RUN/batch-N.json`, format 1. A later batch supersedes what an earlier one says of a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BatchResult {
    pub format: u32,
    /// By index into the targets.
    pub clusters: BTreeMap<usize, ClusterOutcome>,
    pub groups: Vec<DiffGroup>,
    /// The add-ons and node groups that each run left ready.
    #[serde(default)]
    pub ready: BTreeMap<usize, Vec<TaskId>>,
    #[serde(default)]
    pub differences: Vec<Difference>,
    #[serde(default)]
    pub unchecked: Vec<Unchecked>,
    /// By index into the targets.
    #[serde(default)]
    pub inventory: BTreeMap<usize, ClusterFacts>,
}

impl BatchResult {
    pub fn failures(&self) -> usize {
        self.clusters.values().filter(|it| it.has_failed()).count()
    }

    pub fn append(&mut self, later: Self) {
        self.clusters.extend(later.clusters);
        later.groups.into_iter().for_each(|group| group.join(&mut self.groups));
        self.differences.extend(later.differences);
        self.unchecked.extend(later.unchecked);
        self.inventory.extend(later.inventory);
    }

    pub fn add(&mut self, rollout: &Rollout, batch: &Batch, index: usize, run: &str, report: Option<&Report>) {
        let Some(target) = rollout.request.targets.get(index) else { return };
        let mut outcome = ClusterOutcome::skipped(target.target(), batch.wave).after(run, report);
        if let Some(report) = report {
            let cluster = || Some(target.target().to_string());
            self.differences
                .extend(report.differences.iter().map(|it| Difference { cluster: cluster(), ..it.clone() }));
            self.unchecked.extend(report.unchecked.iter().map(|it| Unchecked { cluster: cluster(), ..it.clone() }));
        }
        match report.filter(|_| outcome.status == ClusterStatus::Succeeded) {
            Some(report) if rollout.request.is_a_plan() => {
                outcome.destructive.clone_from(&report.destructive);
                DiffGroup::add(&mut self.groups, &target.target(), report);
            }
            Some(report) => {
                let ready = report.resources.iter().filter(|it| {
                    matches!(it.kind, Kind::Addon | Kind::NodeGroup)
                        && it.status == ResourceStatus::Ready
                        && it.action != Action::Delete
                        && it.stage != Stage::Upgrade
                });
                self.ready.insert(index, ready.map(|it| it.id()).collect());
                outcome.pending = report
                    .resources
                    .iter()
                    .filter(|it| it.status != ResourceStatus::Ready)
                    .map(|it| it.id())
                    .chain(report.unwell.iter().map(|it| it.id.clone()))
                    .collect();
            }
            None => {}
        }
        self.clusters.insert(index, outcome);
    }

    pub fn report(mut self, rollout: &Rollout, mut findings: Findings, seconds: f64) -> Report {
        if rollout.request.inventory {
            let inventory: Vec<ClusterFacts> = self.inventory.into_values().collect();
            findings.problems.extend(incomplete(&inventory));
            let status = if findings.problems.is_empty() { Status::Succeeded } else { Status::Failed };
            return Report { inventory, ..Report::without_plan(status, "", findings, seconds) };
        }
        let outcome = |(index, target): (usize, &RolloutTarget)| {
            self.clusters
                .remove(&index)
                .unwrap_or(ClusterOutcome::skipped(target.target(), target.wave.unwrap_or_default()))
        };
        let clusters: Vec<ClusterOutcome> = rollout.request.targets.iter().enumerate().map(outcome).collect();
        let failed: Vec<&ClusterOutcome> = clusters.iter().filter(|it| it.has_failed()).collect();
        if let Some(first) = failed.first() {
            let skipped = clusters.iter().filter(|it| it.status == ClusterStatus::Skipped).count();
            let why = first
                .problems
                .first()
                .map_or(String::new(), |it| format!(". {}: [{}] {}", first.name, it.code, shorten(&it.message, 500)));
            let message = format!(
                "{} of {} clusters failed ({}), and {skipped} were not started{why}",
                failed.len(),
                clusters.len(),
                comma_list(failed.iter().take(10).map(|it| &it.name))
            );
            findings.problems.push(Problem::new(
                Code::RolloutFailed,
                "rollout",
                message,
                "Correct each cluster's problems and roll out again; those that match are passed over.",
            ));
        }
        let status = if findings.problems.is_empty() { Status::Succeeded } else { Status::Failed };
        self.groups.sort_by_key(|group| std::cmp::Reverse(group.clusters.len()));
        Report {
            clusters: Some(clusters),
            groups: self.groups,
            differences: self.differences,
            unchecked: self.unchecked,
            blueprint: rollout.blueprint.clone(),
            ..Report::without_plan(status, "", findings, seconds)
        }
    }
}
