//! From a draft to a plan: holding it to what was approved, and masking its secrets.

use std::collections::BTreeSet;

use super::{
    approval::{Approval, creation, not_approved},
    decision::plan_changed,
    draft::{Draft, Notes},
    options::Options,
    plan::{Action, PLAN_FORMAT, Plan, Task, Unhealthy},
};
use crate::base::{
    call::CallError,
    change::Change,
    cluster::Cluster,
    code::Code,
    difference::Difference,
    problem::{Findings, Problem},
    secret::MASK,
    text::shorten,
};

impl Draft<'_> {
    /// `failed_reads` are those that no planner could do without. The plan may be carried out only with no problems.
    pub fn finish(mut self, failed_reads: Vec<CallError>, mut unwell: Vec<Unhealthy>) -> (Plan, Vec<Problem>) {
        let (cluster, options) = (self.cluster, self.options);
        let mut seen = BTreeSet::new();
        for error in failed_reads.iter().filter(|error| seen.insert(error.to_string())) {
            let text = error.to_string();
            if self.findings.problems.iter().all(|problem| !problem.message.contains(&text)) {
                self.findings.problem(error.problem(&cluster.name));
            }
        }
        let mut shortfalls = Findings { problems: std::mem::take(&mut self.notes.shortfalls), notices: Vec::new() };
        shortfalls.allow(&options.allow);
        self.findings.notices.append(&mut shortfalls.notices);
        unwell.retain(|it| !self.graph.contains(&it.id));
        let ailing = unwell.iter().filter(|_| !options.destroy);
        self.notes.differences.extend(ailing.map(|it| Difference::of_health(&it.id.name, &it.health_issue)));

        let resolved = std::mem::take(&mut self.notes.resolved);
        let own = || options.is_reviewed.then(|| Approval::of(self.graph.tasks(), cluster, resolved));
        let approval = self.actor.approval.cloned().or_else(own);
        self.mask_tasks();
        self.mask_the_rest();

        let Self { graph, mut findings, secrets, notes, .. } = self;
        findings.problems.extend(graph.tasks().filter_map(|task| unconfirmed(task, options)));
        findings.allow(&options.allow);
        // What could not be read looks absent, so such a plan says nothing about whether the approved one still fits.
        if findings.problems.iter().any(|it| it.code.is_a_failed_call() || it.code == Code::ComputeUnknown) {
            findings.problems.retain(|it| it.code != Code::PlanChanged);
        }
        // A plan that is refused anyway may lack tasks that others need.
        let tasks = graph.finish().unwrap_or_else(|problem| {
            findings.problems.extend(findings.problems.is_empty().then_some(problem));
            Vec::new()
        });
        findings.dedup();
        findings.notices.sort();
        let plan = Plan {
            format: PLAN_FORMAT,
            cluster: cluster.clone(),
            options: options.clone(),
            unwell,
            tasks,
            notices: findings.notices,
            manifests: notes.manifests,
            secrets,
            own_administrator: notes.own_administrator,
            shortfalls: shortfalls.problems,
            differences: notes.differences,
            approval,
        };
        (plan, findings.problems)
    }

    /// Of a plan, only what is desired keeps its secrets, and nobody is shown that. An approval is of the real values,
    /// so each task is held to it here.
    fn mask_tasks(&mut self) {
        let Self { secrets, findings, actor, cluster, .. } = self;
        for task in self.graph.tasks_mut() {
            let masked = secrets.mask_diff(&task.diff);
            findings.problems.extend(actor.approval.and_then(|it| beyond(it, task, &masked, cluster)));
            (task.lists, task.diff) = (secrets.mask_lists(&task.diff, &masked), masked);
            task.changes.iter_mut().chain(&mut task.health_issue).for_each(|text| *text = secrets.mask(text));
        }
    }

    fn mask_the_rest(&mut self) {
        let Self { secrets, findings, notes: Notes { manifests, differences, .. }, .. } = self;
        let mut seen = BTreeSet::new();
        differences.retain(|it| seen.insert(serde_json::json!(it).to_string()));
        for it in differences.iter_mut() {
            if let Some(change) = secrets.mask_diff(&[it.change()]).pop() {
                *it = Difference::new(it.code, &it.resource, change, &secrets.mask(&it.why));
            }
        }
        manifests.retain(|manifest| seen.insert(manifest.to_string()));
        let masked: Vec<_> = manifests.iter().map(|manifest| secrets.mask_value(manifest)).collect();
        if masked != *manifests {
            let message =
                format!("some values in the report's `manifests` read {MASK}; fill them in before you apply those");
            findings.notice(Code::ManifestsNotApplied, "Kubernetes objects", message);
        }
        *manifests = masked;
        secrets.mask_findings(findings);
    }
}

/// The problem of a task that does more than was approved. `masked` is its diff as it may be shown.
fn beyond(approval: &Approval, task: &Task, masked: &[Change], cluster: &Cluster) -> Option<Problem> {
    if task.action == Action::Create && !approval.covers(&task.id, &creation(), cluster) {
        return not_approved(&task.id, vec!["creating it".into()]);
    }
    let lacking = task.diff.iter().zip(masked).filter(|(change, _)| !approval.covers(&task.id, change, cluster));
    not_approved(&task.id, lacking.map(|(_, shown)| shorten(&shown.to_string(), 200)).collect())
}

/// The problem of a task with a destructive change that the user has not seen.
fn unconfirmed(task: &Task, options: &Options) -> Option<Problem> {
    let confirmed = options.confirmed.as_ref()?;
    plan_changed(&task.id, task.destructive().filter(|change| !confirmed.contains(&change.id(&task.id))))
}
