//! How a run ends: its notices, its problems and a last line.

use fitout_model::{
    base::text::{comma_list, duration_text},
    engine::{
        options::Command,
        plan::Action,
        report::{Report, ResourceRow, ResourceStatus, Status},
    },
};

use super::{Screen, count, graph, markdown, print_line};
use crate::{args::Output, file::SourceFile, json};

impl Screen {
    pub fn ending(&mut self, report: &Report, command: Command, file: Option<&SourceFile>) {
        self.stop_following();
        match self.output {
            Output::Json => return json::print(report),
            // Standard error gets the text too, since a comment may not hold all of it.
            Output::Markdown => print_line(&markdown::comment(report, command)),
            Output::Text => {}
        }
        if command == Command::Plan && report.status == Status::Succeeded {
            if !self.draws_graph {
                return self.plan(report);
            }
            self.notices(&report.notices);
            return print_line(&graph::mermaid(&report.resources));
        }
        if !report.groups.is_empty() && report.status == Status::Failed {
            self.fleet_plan(report);
        } else if report.clusters.is_some() && self.shown_plan.is_none() && report.status != Status::Refused {
            self.fleet_leftovers(report);
        }
        if report.changes() > 0 && report.status != Status::Refused {
            self.line("");
        }
        report.clusters.iter().filter(|_| report.status != Status::Refused).for_each(|clusters| self.waves(clusters));
        self.new_notices(&report.notices);
        for manifest in report.manifests.iter().filter(|_| report.status == Status::Succeeded) {
            self.line(&format!("---\n{}", serde_saphyr::to_string(manifest).unwrap_or_default()));
        }
        self.problems(&report.problems, file);
        let mut tally = tally(&report.resources);
        if !report.differences.is_empty() {
            tally += &format!("; {} left", count(report.differences.len(), "difference"));
        }
        let took =
            format!("{}{}", duration_text(report.seconds), if self.is_simulated { " of simulated time" } else { "" });
        self.line(&match report.status {
            Status::Running => return,
            Status::Ignored => "Ignored: no run starts.".into(),
            Status::Succeeded => format!("{} in {took}{tally}.", self.style().green().bold().apply_to("Done")),
            Status::Failed => format!("{} after {took}{tally}.", self.style().red().bold().apply_to("Failed")),
            Status::Refused => format!("{}: nothing was written.", self.style().red().bold().apply_to("Refused")),
        });
    }
}

/// Such as `: 3 ready, 1 failed`.
fn tally(resources: &[ResourceRow]) -> String {
    let counts = ["Ready", "Removed", "Pending", "Failed", "Skipped"].into_iter().filter_map(|word| {
        let number = resources.iter().filter(|resource| outcome(resource) == word).count();
        (number > 0).then(|| format!("{number} {}", word.to_lowercase()))
    });
    let counts = comma_list(counts);
    if counts.is_empty() { counts } else { format!(": {counts}") }
}

pub(super) fn outcome(resource: &ResourceRow) -> &'static str {
    match resource.status {
        ResourceStatus::Ready if resource.action == Action::Delete => "Removed",
        ResourceStatus::Ready => "Ready",
        ResourceStatus::Pending => "Pending",
        ResourceStatus::Failed => "Failed",
        ResourceStatus::Skipped => "Skipped",
    }
}
