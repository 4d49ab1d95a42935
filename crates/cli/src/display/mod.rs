//! Everything that the user sees. Text from files and from AWS is printed as text, never as terminal codes.

mod diff;
mod ending;
mod graph;
pub mod inventory;
mod markdown;
mod nested;
mod page;
mod plan;
mod problems;
mod progress;
mod rollout;
mod waits;

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::{Path, PathBuf},
};

use console::{Style, Term};
use fitout_access::Environment;
use fitout_functions::Run;
use fitout_model::{
    base::{
        code::Code,
        difference::Unchecked,
        problem::{Notice, Problem},
        text::comma_list,
    },
    engine::{options::Command, progress::Progress, report::Report},
};

pub use self::nested::MOST_FOLLOWED;
use self::{plan::Outline, progress::Tracker, waits::Waits};
use crate::{
    args::Output,
    file::{check_writable, unless_unsaved, write},
};

pub struct Screen {
    output: Output,
    /// Where the plan and the progress go: standard output, unless that is kept for one document.
    term: Term,
    waits: Waits,
    pub is_simulated: bool,
    /// Whether a plan is printed as Mermaid.
    draws_graph: bool,
    /// Where to write the page of a finished run.
    page: Option<PathBuf>,
    tracker: Option<Tracker>,
    /// The executions of a rollout that each have a wait, by its key.
    nested: [Option<String>; MOST_FOLLOWED],
    /// The resources that have been shown, once a plan has been.
    shown_plan: Option<BTreeSet<Outline>>,
    shown_notices: BTreeSet<Notice>,
}

impl Screen {
    pub fn new(output: Output) -> Self {
        Self::on(if output == Output::Text { Term::stdout() } else { Term::stderr() }, output)
    }

    fn on(term: Term, output: Output) -> Self {
        Self {
            output,
            waits: Waits::new(term.clone()),
            term,
            is_simulated: false,
            draws_graph: false,
            page: None,
            tracker: None,
            nested: Default::default(),
            shown_plan: None,
            shown_notices: BTreeSet::new(),
        }
    }

    /// Keeps standard output for the result alone.
    pub fn aside(output: Output) -> Self {
        Self::on(Term::stderr(), output)
    }

    pub fn for_graph(output: Output) -> Self {
        Self { draws_graph: true, ..Self::aside(output) }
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

    pub fn line(&self, text: &str) {
        self.waits.line(text);
    }

    /// To be called every few seconds of a run, however long it waits between its passes.
    pub fn tick(&mut self, seconds: f64) {
        self.waits.tick(seconds);
    }

    /// A run's own wait, and not a task's. It is told when it changes.
    fn wait_for(&mut self, what: Option<String>, seconds: f64) {
        match what.map(|text| printable(&text)) {
            Some(text) if self.waits.set(None, text.clone(), None, seconds) => self.line(&text),
            Some(_) => {}
            None => self.waits.end(None),
        }
    }

    /// An execution has ended, or is no longer followed.
    pub fn stop_following(&mut self) {
        (self.tracker, self.nested) = Default::default();
        self.waits.end_all();
    }

    fn style(&self) -> Style {
        if self.output == Output::Text { Style::new() } else { Style::new().for_stderr() }
    }

    /// Shows what has changed since the last output of a function.
    pub async fn follow(&mut self, run: &Run, seconds: f64, environment: &Environment) {
        self.wait_for(run.waiting.as_ref().map(|waiting| format!("Waiting for {}.", waiting.what)), seconds);
        if run.plans == 0 || run.stopped || run.command == Command::Plan {
            return;
        }
        if self.tracker.as_ref().is_none_or(|tracker| tracker.plan_number != run.plans) {
            let Ok(plan) = run.load_plan(environment).await else { return };
            self.stop_following();
            // Nothing of an approved plan can be new.
            if plan.approval.is_none() || self.shown_plan.is_none() {
                self.plan(&Report::new(&plan, &Progress::default(), Command::Plan, seconds));
            }
            self.tracker = Some(Tracker::new(plan, run.plans));
        }
        let style = self.style();
        if let Some(tracker) = &mut self.tracker
            && let Ok(progress) = run.load_progress(environment).await
        {
            tracker.update(progress, &mut self.waits, &style);
        }
    }

    /// Shows a plan whose execution has ended, unless it has been shown.
    pub fn show(&mut self, plan: &Report) {
        self.stop_following();
        self.plan(plan);
    }

    /// Shows the plan and asks.
    pub async fn confirm(&mut self, plan: &Report) -> bool {
        self.show(plan);
        let subject = plan.clusters.as_ref().map_or(printable(&plan.cluster), |all| count(all.len(), "cluster"));
        self.ask(&format!("Apply this to {subject}?")).await
    }

    /// Anything but a yes, the end of input included, is a no.
    pub async fn ask(&mut self, question: &str) -> bool {
        self.stop_following();
        let _ = self.term.write_str(&format!("{question} [y/N] "));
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
        self.stop_following();
        self.line(&format!("\nThe run carries on. To follow it again: {reattach}"));
    }

    pub fn new_notices(&mut self, notices: &[Notice]) {
        let new: Vec<Notice> = notices.iter().filter(|it| self.shown_notices.insert((*it).clone())).cloned().collect();
        self.notices(&new);
    }
}

pub fn print_line(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first `most`, and how many more there are.
fn few(names: &[impl ToString], most: usize) -> String {
    let more = names.len().checked_sub(most).filter(|more| *more > 0);
    comma_list(names.iter().take(most).map(ToString::to_string))
        + &more.map_or(String::new(), |more| format!(" and {more} more"))
}

/// Those that a plan does not show as a difference, or as unchecked.
fn unlisted_notices(report: &Report) -> Vec<&Notice> {
    let listed: BTreeSet<_> = report.differences.iter().map(|it| (it.code, &it.resource)).collect();
    let is_listed = |it: &Notice| {
        listed.contains(&(it.code, &it.resource)) || (Unchecked::of(it).is_some() && !report.unchecked.is_empty())
    };
    report.notices.iter().filter(|it| !is_listed(it)).collect()
}

/// A character that turns the direction of text could make a line read otherwise than it runs.
fn printable(text: &str) -> String {
    let shown = |c: char| match c {
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if c.is_control() => ' ',
        _ => c,
    };
    text.chars().map(shown).collect()
}
