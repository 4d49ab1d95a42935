//! What the runs of a rollout are waiting for: one line for each cluster that takes long.

use fitout_access::Environment;
use fitout_functions::{Next, Run};
use fitout_model::engine::progress::State;

use super::{Screen, printable};

/// Each costs a read of its plan at every pass.
pub const MOST_FOLLOWED: usize = 10;
/// A shorter run would be over before its line was printed.
const LONG_SECONDS: f64 = 20.0;

impl Screen {
    /// `seconds` are the rollout's.
    pub async fn follow_nested(&mut self, run: &Run, seconds: f64, environment: &Environment) {
        let elapsed = run.elapsed(environment);
        if run.next != Next::Wait || elapsed < LONG_SECONDS {
            return;
        }
        let is_its = |slot: &Option<String>| slot.as_ref() == Some(&run.execution);
        let slots = &mut self.nested;
        let Some(slot) = slots.iter().position(is_its).or_else(|| slots.iter().position(Option::is_none)) else {
            return;
        };
        slots[slot] = Some(run.execution.clone());
        if let Some((what, since)) = longest_wait(run, environment).await {
            let text = printable(&format!("{}: {what}", run.target.cluster));
            self.waits.set(Some(slot), text, since.map(|since| seconds - elapsed + since), seconds);
        }
    }

    pub fn stop_following_nested(&mut self, is_over: impl Fn(&str) -> bool) {
        for (slot, execution) in self.nested.iter_mut().enumerate() {
            if execution.take_if(|it| is_over(it)).is_some() {
                self.waits.end(Some(slot));
            }
        }
    }
}

/// With when it began, on the run's clock.
async fn longest_wait(run: &Run, environment: &Environment) -> Option<(String, Option<f64>)> {
    if let Some(waiting) = &run.waiting {
        return Some((format!("waiting for {}", waiting.what), None));
    }
    let (plan, progress) = (run.load_plan(environment).await.ok()?, run.load_progress(environment).await.ok()?);
    let waiting = progress.tasks.iter().filter(|(_, it)| it.state == State::Waiting);
    let (index, seen) = waiting.min_by(|a, b| a.1.since.total_cmp(&b.1.since))?;
    let details: Vec<String> = [seen.detail.clone()].into_iter().chain(seen.particulars()).collect();
    Some((format!("{}: {}", plan.tasks.get(*index)?.id, details.join("; ")), Some(seen.since)))
}
