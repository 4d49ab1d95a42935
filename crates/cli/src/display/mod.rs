//! Everything that the user sees. Text from files and from AWS is printed as text, never as terminal codes.

mod graph;
mod page;
mod plan;
mod problems;
mod progress;
mod rollout;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use console::{Style, Term};
use fitout_access::Environment;
use fitout_functions::Run;
use fitout_model::{
    options::duration_text,
    plan::Action,
    problem::{Notice, Problem},
    progress::Progress,
    report::{Report, Resource, ResourceStatus, Status},
    request::Command,
};
use serde::Serialize;
use serde_json::{Value, json};

use self::progress::Tracker;
use crate::{
    args::Output,
    file::{SourceFile, unless_unsaved, write},
};

pub struct Screen {
    output: Output,
    /// Where the plan and the progress go: standard output, unless that is kept for JSON.
    term: Term,
    pub is_simulated: bool,
    /// Whether a plan is printed as Mermaid.
    draws_graph: bool,
    /// Where to write the page of a finished run.
    page: Option<PathBuf>,
    tracker: Option<Tracker>,
    /// The resources of the plan last shown, so that a confirmed plan is not shown again.
    shown_plan: Option<Vec<Resource>>,
    shown_notices: Vec<Notice>,
    waiting_for: Option<String>,
}

impl Screen {
    pub fn new(output: Output) -> Self {
        let term = if output == Output::Json { Term::stderr() } else { Term::stdout() };
        Self {
            output,
            term,
            is_simulated: false,
            draws_graph: false,
            page: None,
            tracker: None,
            shown_plan: None,
            shown_notices: Vec::new(),
            waiting_for: None,
        }
    }

    /// Keeps standard output for the graph alone.
    pub fn for_graph(output: Output) -> Self {
        Self { term: Term::stderr(), draws_graph: true, ..Self::new(output) }
    }

    /// Tries the path now, rather than fail after a long run.
    pub fn keep_page(&mut self, path: Option<&Path>) -> Result<(), Problem> {
        path.filter(|path| !path.is_file()).map_or(Ok(()), |path| write(path, String::new()))?;
        self.page = path.map(Path::to_owned);
        Ok(())
    }

    pub fn write_page(&self, report: Report) -> Report {
        let written = self.page.as_ref().map_or(Ok(()), |path| write(path, page::page(&report, self.is_simulated)));
        unless_unsaved(report, written)
    }

    /// A reader that has gone away, as after `| head`, must not stop a run halfway.
    pub fn line(&self, text: &str) {
        let _ = self.term.write_line(text);
    }

    pub fn json(&self, value: &impl Serialize) {
        print_line(&serde_json::to_string_pretty(value).unwrap_or_default());
    }

    fn style(&self) -> Style {
        if self.output == Output::Json { Style::new().for_stderr() } else { Style::new() }
    }

    /// Shows what has changed since the last output of a function.
    pub async fn follow(&mut self, run: &Run, seconds: f64, environment: &Environment) {
        let waiting_for = run.waiting.as_ref().map(|waiting| waiting.what.clone());
        if waiting_for != self.waiting_for {
            waiting_for.iter().for_each(|what| self.line(&format!("Waiting for {}.", printable(what))));
            self.waiting_for = waiting_for;
        }
        if run.plans == 0 || run.stopped || run.command == Command::Plan {
            return;
        }
        if self.tracker.as_ref().is_none_or(|tracker| tracker.plan_number != run.plans) {
            let Ok(plan) = run.load_plan(environment).await else { return };
            self.tracker = None;
            self.plan(&Report::new(&plan, &Progress::default(), Command::Plan, seconds));
            self.tracker = Some(Tracker::new(plan, run.plans, self.term.clone(), self.style()));
        }
        self.tracker.iter_mut().for_each(|tracker| tracker.update(&run.progress, seconds));
    }

    /// Shows the plan and asks. Anything but a yes, the end of input included, is a no.
    pub async fn confirm(&mut self, plan: &Report) -> bool {
        self.plan(plan);
        let _ = self.term.write_str(&format!(
            "Apply this to {}? [y/N] ",
            plan.clusters.as_ref().map_or(printable(&plan.cluster), |all| count(all.len(), "cluster"))
        ));
        // Following a run has taken over Ctrl-C, so it must be listened for while the answer is read.
        let (sender, receiver) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || sender.send(io::stdin().lines().next().and_then(Result::ok)));
        let answer =
            tokio::select! { answer = receiver => answer.ok().flatten(), Ok(()) = tokio::signal::ctrl_c() => None };
        self.line("");
        answer.is_some_and(|answer| ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
    }

    pub fn detached(&mut self, reattach: &str) {
        self.tracker = None;
        self.line(&format!("\nThe run carries on. To follow it again: {reattach}"));
    }

    pub fn ending(&mut self, report: &Report, command: Command, file: Option<&SourceFile>) {
        self.tracker = None;
        if self.output == Output::Json {
            return self.json(report);
        }
        if command == Command::Plan && report.status == Status::Succeeded {
            return if self.draws_graph { print_line(&graph::mermaid(&report.resources)) } else { self.plan(report) };
        }
        if !report.groups.is_empty() && report.status == Status::Failed {
            self.fleet_plan(report);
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
        let is_removed =
            |resource: &Resource| resource.action == Action::Delete && resource.status == ResourceStatus::Ready;
        let with = |status: ResourceStatus, word: &str| {
            let number = report
                .resources
                .iter()
                .filter(|resource| resource.status == status && is_removed(resource) == (word == "removed"))
                .count();
            (number > 0).then(|| format!("{number} {word}"))
        };
        let tally = [
            with(ResourceStatus::Ready, "ready"),
            with(ResourceStatus::Ready, "removed"),
            with(ResourceStatus::Pending, "pending"),
            with(ResourceStatus::Failed, "failed"),
            with(ResourceStatus::Skipped, "skipped"),
        ];
        let tally = tally.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let tally = if tally.is_empty() { tally } else { format!(": {tally}") };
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

    fn new_notices(&mut self, notices: &[Notice]) {
        let new: Vec<Notice> = notices.iter().filter(|notice| !self.shown_notices.contains(notice)).cloned().collect();
        self.notices(&new);
        self.shown_notices.extend(new);
    }
}

pub fn print_line(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

pub fn without_nulls(value: Value) -> Value {
    pruned(value, &Value::is_null)
}

pub fn without_empty_values(value: Value) -> Value {
    pruned(value, &|value| value.is_null() || *value == json!({}) || *value == json!([]))
}

fn pruned(value: Value, is_unwanted: &dyn Fn(&Value) -> bool) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(|item| pruned(item, is_unwanted)).collect(),
        Value::Object(members) => members
            .into_iter()
            .map(|(key, member)| (key, pruned(member, is_unwanted)))
            .filter(|(_, member)| !is_unwanted(member))
            .collect(),
        other => other,
    }
}
