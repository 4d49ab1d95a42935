//! A rollout as batches that an inline Map can run, with a gate between each two.

use std::collections::BTreeMap;

use super::RolloutRequest;
use crate::{code::Code, problem::Problem};

/// An inline Map runs no more at once.
pub const MOST_CONCURRENT: usize = 40;
pub const MOST_CLUSTERS: usize = 1000;
/// Step Functions ends an execution at 25,000. The rest is for retries.
const MOST_EVENTS: usize = 24_000;
/// A nested run that fails, with the state that catches it.
const EVENTS_OF_A_RUN: usize = 10;
/// The gate, its Choice, a Wait and the Map.
const EVENTS_OF_A_BATCH: usize = 13;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub wave: i64,
    /// Indexes into the targets.
    pub targets: Vec<usize>,
    /// Whether it only looks at clusters that have baked.
    pub checks_health: bool,
    pub seconds_before: u32,
}

impl RolloutRequest {
    pub fn batches(&self) -> Vec<Batch> {
        let mut waves: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
        for (index, target) in self.targets.iter().enumerate() {
            waves.entry(target.wave.unwrap_or_default()).or_default().push(index);
        }
        // The last wave has nothing to protect, but a lone one is what the bake time was asked for.
        let (last, mut batches) = (waves.keys().skip(1).last().copied(), Vec::new());
        for (wave, targets) in waves {
            let batch = |targets: &[usize], checks_health, seconds_before| Batch {
                wave,
                targets: targets.to_vec(),
                checks_health,
                seconds_before,
            };
            batches.extend(targets.chunks(self.concurrency.max(1)).map(|chunk| batch(chunk, false, 0)));
            if self.bake_seconds > 0 && !self.is_a_plan() && Some(wave) != last {
                let checks = targets.chunks(MOST_CONCURRENT).enumerate();
                batches.extend(
                    checks.map(|(index, chunk)| batch(chunk, true, if index == 0 { self.bake_seconds } else { 0 })),
                );
            }
        }
        batches
    }

    pub(super) fn check_size(&self) -> Option<Problem> {
        let events: usize =
            self.batches().iter().map(|batch| EVENTS_OF_A_BATCH + batch.targets.len() * EVENTS_OF_A_RUN).sum();
        let (message, fix) = match self.targets.len() {
            count if count > MOST_CLUSTERS => (
                format!("a rollout takes at most {MOST_CLUSTERS} clusters, and this has {count}"),
                "Split the targets, and roll out to one part after another.",
            ),
            _ if events > MOST_EVENTS => (
                format!("this rollout could need {events} history events, and has room for {MOST_EVENTS}"),
                "Raise --concurrency, use fewer waves, or split the targets.",
            ),
            _ => return None,
        };
        Some(Problem::new(Code::FleetTooLarge, "targets", message, fix))
    }
}
