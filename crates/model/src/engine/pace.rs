//! How often a run looks again. Step Functions ends an execution at 25,000 events, and a pass takes nine.

use serde::{Deserialize, Serialize};

/// A run that gets this far ends with a report. The rest of the history is left for retries.
pub const MAX_PASSES: u32 = 2400;

/// How soon a request can show a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pace {
    #[default]
    Quick,
    /// Not in the first minute, since it launches or ends instances.
    Slow,
    /// After many minutes. An upgrade has dozens of these, and must not spend its passes on their beginnings.
    Long,
}

/// Polls often while an answer is likely, and then less.
pub fn poll_interval(waited: f64, pace: Pace) -> u32 {
    let seconds = match (pace, waited) {
        (Pace::Long, ..240.0) => 30.0,
        (Pace::Long, _) => (waited / 60.0).max(12.0),
        (Pace::Slow, ..45.0) => 15.0,
        (Pace::Slow, ..180.0) => 3.0,
        (_, ..10.0) => 1.0,
        (_, ..60.0) => 2.0,
        _ => waited / 30.0,
    };
    seconds.min(60.0) as u32
}

/// The shortest wait after so many passes. It doubles every 200, so that the passes last longer than any timeout.
pub fn min_interval(passes: u32) -> u32 {
    (passes / 50).max((f64::from(passes.min(MAX_PASSES)) / 200.0).exp2() as u32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::timeouts::MAX_TIMEOUT_SECONDS;

    #[test]
    fn the_passes_outlast_the_longest_timeout_and_fit_in_the_history() {
        let seconds: u32 = (0..MAX_PASSES).map(min_interval).sum();
        assert!(seconds > MAX_TIMEOUT_SECONDS * 3 / 2, "{seconds}");
        assert_eq!([0, 100, 500].map(min_interval), [1, 2, 10]);
    }
}
