//! What is being waited for: live on a terminal, and at least once a minute in a log.

use std::{collections::BTreeMap, time::Duration};

use console::Term;
use fitout_model::base::text::duration_text;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

const MOST_SHOWN: usize = 12;
/// Under a minute, since the clock is looked at only every few seconds.
const REPEAT_SECONDS: f64 = 50.0;

/// A task by its place in the plan, or `None` for the run or the rollout itself.
pub type Key = Option<usize>;

struct Wait {
    text: String,
    since: f64,
    spinner: Option<ProgressBar>,
}

impl Wait {
    fn at(&self, now: f64) -> String {
        format!("{} (for {})", self.text, duration_text((now - self.since).max(0.0)))
    }
}

/// Times are seconds since the execution began.
pub struct Waits {
    term: Term,
    /// Only on a terminal.
    area: Option<MultiProgress>,
    open: BTreeMap<Key, Wait>,
    repeated_at: f64,
}

impl Waits {
    pub fn new(term: Term) -> Self {
        let area = MultiProgress::with_draw_target(ProgressDrawTarget::term(term.clone(), 10));
        Self { term, area: Some(area).filter(|area| !area.is_hidden()), open: BTreeMap::new(), repeated_at: 0.0 }
    }

    pub fn is_live(&self) -> bool {
        self.area.is_some()
    }

    /// A reader that has gone away, as after `| head`, must not stop a run halfway.
    pub fn line(&self, text: &str) {
        let write = || drop(self.term.write_line(text));
        match &self.area {
            Some(area) => area.suspend(write),
            None => write(),
        }
    }

    pub fn timed_line(&self, at: f64, text: &str) {
        self.line(&format!("{:>8}  {text}", duration_text(at)));
    }

    /// Returns whether `text` is news. With no `since`, a wait dates from when its text last changed.
    pub fn set(&mut self, key: Key, text: String, since: Option<f64>, now: f64) -> bool {
        let wait = self.open.entry(key).or_insert(Wait { text: String::new(), since: now, spinner: None });
        let is_news = wait.text != text;
        wait.since = since.unwrap_or(if is_news { now } else { wait.since });
        wait.text = text;
        is_news
    }

    pub fn end(&mut self, key: Key) {
        self.open.remove(&key).and_then(|wait| wait.spinner).inspect(ProgressBar::finish_and_clear);
    }

    pub fn end_all(&mut self) {
        Vec::from_iter(self.open.keys().copied()).into_iter().for_each(|key| self.end(key));
    }

    pub fn tick(&mut self, now: f64) {
        // A later execution has a clock of its own.
        self.repeated_at = self.repeated_at.min(now);
        if let Some(area) = &self.area {
            for wait in self.open.values_mut().take(MOST_SHOWN) {
                let message = wait.at(now);
                wait.spinner.get_or_insert_with(|| spinner_in(area)).set_message(message);
            }
        }
        if now - self.repeated_at < REPEAT_SECONDS || (self.is_live() && !self.open.is_empty()) {
            return;
        }
        self.repeated_at = now;
        self.open.values().take(MOST_SHOWN).for_each(|wait| self.timed_line(now, &wait.at(now)));
        match self.open.len() {
            0 => self.timed_line(now, "still working"),
            1..=MOST_SHOWN => {}
            all => self.timed_line(now, &format!("and {} more", all - MOST_SHOWN)),
        }
    }
}

fn spinner_in(area: &MultiProgress) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner:>8}  {msg}").unwrap_or(ProgressStyle::default_spinner());
    let spinner = area.add(ProgressBar::new_spinner().with_style(style));
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

impl Drop for Waits {
    fn drop(&mut self) {
        self.end_all();
    }
}
