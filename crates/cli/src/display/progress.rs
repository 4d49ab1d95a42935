//! A run in progress: a line for each change, and a wait for each thing that is under way.

use std::collections::BTreeSet;

use console::Style;
use fitout_model::engine::{
    plan::Plan,
    progress::{Progress, State},
};

use super::{printable, waits::Waits};

pub struct Tracker {
    pub plan: Plan,
    pub progress: Progress,
    pub plan_number: u32,
    /// The tasks whose end has been told.
    ended: BTreeSet<usize>,
}

impl Tracker {
    pub fn new(plan: Plan, plan_number: u32) -> Self {
        Self { plan, progress: Progress::default(), plan_number, ended: BTreeSet::new() }
    }

    pub fn update(&mut self, progress: Progress, waits: &mut Waits, style: &Style) {
        self.progress = progress;
        let mut in_time_order: Vec<_> =
            self.progress.tasks.iter().filter(|(index, _)| !self.ended.contains(index)).collect();
        in_time_order.sort_by(|a, b| a.1.at.total_cmp(&b.1.at));
        for (&index, seen) in in_time_order {
            // What was done under an earlier plan has been told already.
            let Some(task) = self.plan.tasks.get(index).filter(|task| !task.initial.is_settled()) else { continue };
            let (detail, style) = (printable(&seen.detail), style.clone());
            let status = match seen.state {
                State::Waiting | State::Installed => style.apply_to(
                    [detail]
                        .into_iter()
                        .chain(seen.particulars())
                        .map(|it| printable(&it))
                        .collect::<Vec<_>>()
                        .join("; "),
                ),
                State::Ready => style.green().apply_to(if detail.is_empty() { "ready".to_owned() } else { detail }),
                State::Pending => style.yellow().apply_to(format!("pending: {detail}")),
                State::Failed => style.red().apply_to(format!("failed: {detail}")),
                State::Skipped => style.yellow().apply_to(format!("skipped: {detail}")),
            };
            let text = format!("{}: {status}", printable(&task.id.to_string()));
            if seen.state.is_settled() {
                self.ended.insert(index);
                waits.end(Some(index));
                waits.timed_line(seen.at, &text);
            } else if waits.set(Some(index), text.clone(), Some(seen.since), seen.at) && !waits.is_live() {
                waits.timed_line(seen.at, &text);
            }
        }
    }
}
