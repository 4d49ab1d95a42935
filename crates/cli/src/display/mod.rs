//! Everything that the user sees. Text from files and from AWS is printed as text, never as terminal codes.

mod ending;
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
    base::{
        code::Code,
        problem::{Notice, Problem},
    },
    engine::{
        options::Command,
        progress::Progress,
        report::{Report, ResourceRow},
    },
};

use self::progress::Tracker;
use crate::{
    args::Output,
    file::{check_writable, unless_unsaved, write},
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
    shown_plan: Option<Vec<ResourceRow>>,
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
        // A slip such as `--report cluster.yaml` must not cost the user a file.
        let is_html = |path: &&Path| {
            path.extension().is_some_and(|it| it.eq_ignore_ascii_case("html") || it.eq_ignore_ascii_case("htm"))
        };
        if let Some(path) = path.filter(|path| !is_html(path)) {
            let message = format!("{} is not the name of a page", path.display());
            return Err(Problem::new(Code::InvalidInput, "--report", message, "Give a name that ends in .html."));
        }
        path.map_or(Ok(()), check_writable)?;
        self.page = path.map(Path::to_owned);
        Ok(())
    }

    pub fn write_page(&self, report: Report, command: Command) -> Report {
        let written =
            self.page.as_ref().map_or(Ok(()), |path| write(path, page::page(&report, command, self.is_simulated)));
        unless_unsaved(report, written)
    }

    /// A reader that has gone away, as after `| head`, must not stop a run halfway.
    pub fn line(&self, text: &str) {
        let _ = self.term.write_line(text);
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
        if let Some(tracker) = &mut self.tracker
            && let Ok(progress) = run.load_progress(environment).await
        {
            tracker.update(&progress, seconds);
        }
    }

    /// For an empty plan, at which the command ends.
    pub fn nothing_to_do(&mut self, plan: &Report) {
        self.plan(plan);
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

    /// The run that is being followed, as far as it has got.
    pub fn report_so_far(&self, seconds: f64) -> Option<Report> {
        let tracker = self.tracker.as_ref()?;
        let mut progress = tracker.progress.clone();
        // What has not settled was being waited for until now.
        progress.tasks.values_mut().filter(|task| !task.state.is_settled()).for_each(|task| task.at = seconds);
        Some(Report::new(&tracker.plan, &progress, Command::Apply, seconds))
    }

    pub fn detached(&mut self, reattach: &str) {
        self.tracker = None;
        self.line(&format!("\nThe run carries on. To follow it again: {reattach}"));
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
