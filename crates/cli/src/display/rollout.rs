//! A rollout: its progress by wave, its grouped plan, and how each cluster ended.

use fitout_functions::{Gate, Lane, Next, Standing};
use fitout_model::{
    base::text::{comma_list, duration_text},
    engine::report::{ClusterOutcome, ClusterStatus, DiffGroup, Report},
    fleet::{layout::run_name, rollout::Phase},
};

use super::{Screen, count, diff::leftovers, few, printable, unlisted_notices};

impl Screen {
    pub fn follow_rollout(&mut self, gate: &Gate, seconds: f64) {
        if let Some(standing) = gate.standing.as_ref().filter(|_| gate.next != Next::Finish) {
            self.follow_wave(standing, &gate.execution, gate.failures, seconds);
        }
    }

    pub fn follow_lane(&mut self, lane: &Lane, seconds: f64) {
        lane.standing.iter().for_each(|it| self.follow_wave(it, &lane.execution, lane.failures, seconds));
    }

    fn follow_wave(
        &mut self,
        Standing { wave, done, size, phase }: &Standing,
        execution: &str,
        failures: usize,
        seconds: f64,
    ) {
        let doing = match phase {
            Phase::Run if *done == 0 => return,
            Phase::Run => format!("{done} of {size} started"),
            Phase::ReadReports => format!("{done} of {size} read"),
            Phase::CheckHealth(0) => format!("checking health, {done} of {size} done"),
            Phase::CheckHealth(bake) => format!("baking for {}, then checking health", duration_text((*bake).into())),
            Phase::AwaitApproval if execution.starts_with("arn:") => {
                format!("waiting for `fitout approve {}`", run_name(execution))
            }
            Phase::AwaitApproval => "waiting for approval".into(),
        };
        let failures = if failures > 0 { format!(" ({failures} failed)") } else { String::new() };
        self.wait_for(Some(format!("Wave {wave}: {doing}{failures}")), seconds);
    }

    pub(super) fn fleet_plan(&mut self, report: &Report) {
        if self.shown_plan.replace(Default::default()).is_some() {
            return;
        }
        for group in &report.groups {
            let size = self.style().bold().apply_to(count(group.clusters.len(), "cluster"));
            self.line(&format!("\n{size}: {}", printable(&names_in(group))));
            group.resources.iter().for_each(|resource| self.resource(resource));
            if group.resources.is_empty() && group.differences.is_empty() {
                self.line("  Nothing to change.");
            }
            self.leftovers(&group.differences, &group.unchecked);
        }
        self.line("");
        let unlisted: Vec<_> = unlisted_notices(report).into_iter().cloned().collect();
        self.new_notices(&unlisted);
        self.shown_notices.extend(report.notices.iter().cloned());
        self.line(&fleet_tally(report));
        self.impacts(report.groups.iter().flat_map(|group| &group.resources));
    }

    /// For a rollout whose plan was not shown.
    pub(super) fn fleet_leftovers(&self, report: &Report) {
        if !report.differences.is_empty() {
            self.line("Some clusters still differ from the file. `fitout rollout --plan` lists how.");
        }
    }

    /// A line for each wave, and the problems of the first clusters that failed.
    pub(super) fn waves(&self, clusters: &[ClusterOutcome]) {
        let mut sorted: Vec<&ClusterOutcome> = clusters.iter().collect();
        sorted.sort_by_key(|cluster| cluster.wave);
        for wave in sorted.chunk_by(|a, b| a.wave == b.wave) {
            let with = |words: &str, is_it: fn(&ClusterOutcome) -> bool| {
                Some(wave.iter().filter(|it| is_it(it)).count())
                    .filter(|it| *it > 0)
                    .map(|number| format!("{number} {words}"))
            };
            let tally = [
                with("with changes", |it| it.status == ClusterStatus::Succeeded && it.changes > 0),
                with("already matching", |it| {
                    it.status == ClusterStatus::Succeeded && it.changes + it.differences == 0
                }),
                with("left differing", |it| {
                    it.status == ClusterStatus::Succeeded && it.changes == 0 && it.differences > 0
                }),
                with("failed", ClusterOutcome::has_failed),
                with("skipped", |it| it.status == ClusterStatus::Skipped),
            ];
            wave.iter()
                .take(1)
                .for_each(|first| self.line(&format!("Wave {}: {}", first.wave, comma_list(tally.iter().flatten()))));
        }
        for cluster in sorted.into_iter().filter(|it| it.has_failed()).take(10) {
            let mut problems = cluster.problems.clone();
            problems.iter_mut().for_each(|it| {
                (it.resource, *it.place) = (format!("{}: {}", cluster.name, it.resource), Default::default())
            });
            self.problems(&problems, None);
        }
    }
}

pub(super) fn names_in(group: &DiffGroup) -> String {
    few(&Vec::from_iter(group.clusters.iter().map(|it| it.rsplit('/').next().unwrap_or(it))), 5)
}

pub(super) fn fleet_tally(report: &Report) -> String {
    let all = report.clusters.as_deref().unwrap_or_default();
    let changing = all.iter().filter(|it| it.changes > 0).count();
    let first = format!("{changing} of {} to change.", count(all.len(), "cluster"));
    [first].into_iter().chain(leftovers(report.differences.len(), report.unchecked.len())).collect::<Vec<_>>().join(" ")
}
