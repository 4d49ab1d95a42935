//! A rollout as batches that an inline Map can run, with a gate between each two.

use std::collections::BTreeMap;

use super::RolloutRequest;
use crate::base::{code::Code, problem::Problem};

/// An inline Map runs no more at once.
pub const MAX_CONCURRENT: usize = 40;
pub const MAX_CLUSTERS: usize = 1000;
/// Step Functions ends an execution at 25,000. The rest is for retries.
const MAX_EVENTS: usize = 24_000;
/// A nested run that fails, with the state that catches it.
const EVENTS_OF_A_RUN: usize = 10;
/// The gate, its Choice, a Wait and the Map.
const EVENTS_OF_A_BATCH: usize = 13;
/// The gate, its Choice and a Wait.
const EVENTS_OF_A_CHECK: usize = 9;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub wave: i64,
    /// Indexes into the targets.
    pub targets: Vec<usize>,
    /// Whether the gate only looks at the health of clusters that have had their run.
    pub checks_health: bool,
    pub seconds_before: u32,
}

impl RolloutRequest {
    pub fn batches(&self) -> Vec<Batch> {
        let mut waves: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
        for (index, target) in self.targets.iter().enumerate() {
            waves.entry(target.wave.unwrap_or_default()).or_default().push(index);
        }
        // The last wave has nothing to protect, but a lone one has no other way to be checked.
        let last = waves.keys().skip(usize::from(self.bake_seconds > 0)).last().copied();
        let (mut batches, mut done) = (Vec::new(), Vec::new());
        for (wave, targets) in waves {
            let batch = |targets: &[usize], checks_health, seconds_before| Batch {
                wave,
                targets: targets.to_vec(),
                checks_health,
                seconds_before,
            };
            batches.extend(targets.chunks(self.concurrency.max(1)).map(|chunk| batch(chunk, false, 0)));
            done.extend(&targets);
            if !self.is_a_plan() && Some(wave) != last {
                let checks = done.chunks(MAX_CONCURRENT).enumerate();
                batches.extend(
                    checks.map(|(index, chunk)| batch(chunk, true, if index == 0 { self.bake_seconds } else { 0 })),
                );
            }
        }
        batches
    }

    pub fn check_size(&self) -> Option<Problem> {
        let events_of = |batch: &Batch| match batch.checks_health {
            true => EVENTS_OF_A_CHECK,
            false => EVENTS_OF_A_BATCH + batch.targets.len() * EVENTS_OF_A_RUN,
        };
        let events: usize = self.batches().iter().map(events_of).sum();
        let (message, fix) = match self.targets.len() {
            count if count > MAX_CLUSTERS => (
                format!("a rollout takes at most {MAX_CLUSTERS} clusters, and this has {count}"),
                "Split the targets, and roll out to one part after another.",
            ),
            _ if events > MAX_EVENTS => (
                format!("this rollout could need {events} history events, and has room for {MAX_EVENTS}"),
                "Raise --concurrency, use fewer waves, or split the targets.",
            ),
            _ => return None,
        };
        Some(Problem::new(Code::FleetTooLarge, "targets", message, fix))
    }
}
