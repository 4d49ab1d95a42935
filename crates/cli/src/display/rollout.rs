//! A rollout: its progress by wave, its grouped plan, and how each cluster ended.

use fitout_functions::{Gate, Next, Standing};
use fitout_model::{
    base::text::{comma_list, duration_text},
    engine::report::{ClusterOutcome, ClusterStatus, Report},
};

use super::{Screen, count, printable};

impl Screen {
    pub fn follow_rollout(&mut self, gate: &Gate) {
        let Some(Standing { wave, done, size, checks_health }) =
            gate.standing.clone().filter(|_| gate.next != Next::Finish)
        else {
            return;
        };
        let doing = match (checks_health, gate.next) {
            (true, Next::Wait) => {
                format!("baking for {}, then checking health", duration_text(gate.wait_seconds.into()))
            }
            (true, _) => format!("checking health, {done} of {size} done"),
            (false, _) => format!(
                "{done} of {size} done, working on {}",
                few(gate.runs.iter().filter_map(|run| run.input.cluster.clone()).collect())
            ),
        };
        let line = Some(format!(
            "Wave {wave}: {doing}{}",
            if gate.failures > 0 { format!(" ({} failed)", gate.failures) } else { String::new() }
        ));
        if line != self.waiting_for {
            line.iter().for_each(|line| self.line(&printable(line)));
            self.waiting_for = line;
        }
    }

    pub(super) fn fleet_plan(&mut self, report: &Report) {
        for group in &report.groups {
            let names = few(group.clusters.iter().map(|it| printable(it.rsplit('/').next().unwrap_or(it))).collect());
            self.line(&format!("\n{}: {names}", self.style().bold().apply_to(count(group.clusters.len(), "cluster"))));
            group.resources.iter().for_each(|resource| self.resource(resource));
            if group.resources.is_empty() {
                self.line("  Nothing to change.");
            }
        }
        self.line("");
        self.new_notices(&report.notices);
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
                with("already matching", |it| it.status == ClusterStatus::Succeeded && it.changes == 0),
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

fn few(names: Vec<String>) -> String {
    let more = names.len().checked_sub(5).filter(|more| *more > 0);
    comma_list(names.iter().take(5)) + &more.map_or(String::new(), |more| format!(" and {more} more"))
}
