//! A run in progress: a line for each change, and on a terminal a spinner for each thing being waited on.

use std::{collections::BTreeMap, time::Duration};

use console::{Style, Term};
use fitout_model::{
    base::text::duration_text,
    engine::{
        plan::Plan,
        progress::{Progress, State},
    },
};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::printable;

const MAX_SPINNERS: usize = 12;

pub struct Tracker {
    pub plan: Plan,
    pub progress: Progress,
    pub plan_number: u32,
    term: Term,
    style: Style,
    /// What was last said of each task.
    said: BTreeMap<usize, String>,
    spinners: BTreeMap<usize, ProgressBar>,
    area: Option<MultiProgress>,
}

impl Tracker {
    pub fn new(plan: Plan, plan_number: u32, term: Term, style: Style) -> Self {
        let area = Some(MultiProgress::with_draw_target(ProgressDrawTarget::term(term.clone(), 10)))
            .filter(|area| !area.is_hidden());
        Self {
            plan,
            progress: Progress::default(),
            plan_number,
            term,
            style,
            said: BTreeMap::new(),
            spinners: BTreeMap::new(),
            area,
        }
    }

    pub fn update(&mut self, progress: &Progress, seconds: f64) {
        self.progress.clone_from(progress);
        // What was done under an earlier plan has been told already.
        let is_news = |index: usize| self.plan.tasks.get(index).is_some_and(|task| !task.initial.is_settled());
        let mut in_time_order: Vec<_> = progress.tasks.iter().filter(|(index, _)| is_news(**index)).collect();
        in_time_order.sort_by(|a, b| a.1.at.total_cmp(&b.1.at));
        for (&index, seen) in in_time_order {
            let Some(name) = self.plan.tasks.get(index).map(|task| printable(&task.id.to_string())) else { continue };
            let (detail, style) = (printable(&seen.detail), self.style.clone());
            let status = match seen.state {
                State::Waiting | State::Installed => style.apply_to(detail),
                State::Ready => style.green().apply_to(if detail.is_empty() { "ready".to_owned() } else { detail }),
                State::Pending => style.yellow().apply_to(format!("pending: {detail}")),
                State::Failed => style.red().apply_to(format!("failed: {detail}")),
                State::Skipped => style.yellow().apply_to(format!("skipped: {detail}")),
            };
            let text = format!("{name}: {status}");
            if self.area.is_some() && !seen.state.is_settled() {
                self.spin(index, format!("{text} ({})", duration_text(seconds - seen.since)));
            } else if self.said.get(&index) != Some(&text) {
                self.spinners.remove(&index).inspect(ProgressBar::finish_and_clear);
                self.say(&format!("{:>8}  {text}", duration_text(seen.at)));
                self.said.insert(index, text);
            }
        }
    }

    fn spin(&mut self, index: usize, message: String) {
        let Some(area) =
            self.area.as_ref().filter(|_| self.spinners.len() < MAX_SPINNERS || self.spinners.contains_key(&index))
        else {
            return;
        };
        let spinner = self.spinners.entry(index).or_insert_with(|| {
            let style =
                ProgressStyle::with_template("{spinner:>8}  {wide_msg}").unwrap_or(ProgressStyle::default_spinner());
            let spinner = area.add(ProgressBar::new_spinner().with_style(style));
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        spinner.set_message(message);
    }

    fn say(&self, line: &str) {
        let write = || drop(self.term.write_line(line));
        match &self.area {
            Some(area) => area.suspend(write),
            None => write(),
        }
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.spinners.values().for_each(ProgressBar::finish_and_clear);
    }
}
