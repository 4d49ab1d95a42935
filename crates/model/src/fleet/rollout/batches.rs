//! A rollout as a list of batches, each of which ends at the gate.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::RolloutRequest;
use crate::base::{code::Code, problem::Problem};

/// An inline Map runs no more at once.
pub const MAX_CONCURRENT: usize = 40;
pub const MAX_CLUSTERS: usize = 1000;
/// Step Functions ends an execution at 25,000. The rest is for retries.
const MAX_EVENTS: usize = 23_000;
/// Taking a cluster, a Choice, a Wait and the nested run.
const EVENTS_OF_A_RUN: usize = 15;
/// Its start and end, and finding that no cluster is left.
const EVENTS_OF_A_LANE: usize = 11;
/// The gate, its Choice, and a Wait or the Map.
const EVENTS_OF_A_BATCH: usize = 11;
/// Enough for about a day.
const LOOKS_FOR_AN_APPROVAL: usize = 250;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub wave: i64,
    /// Indexes into the targets.
    pub targets: Vec<usize>,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// A whole wave, in lanes. Each lane takes the next cluster as soon as its last has ended.
    Run,
    ReadReports,
    /// Of clusters that have had their run, after this many seconds.
    CheckHealth(u32),
    /// Before the wave starts.
    AwaitApproval,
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
            let batch = |targets: &[usize], phase| Batch { wave, targets: targets.to_vec(), phase };
            let checks = |done: &[usize], seconds| {
                let chunks = done.chunks(MAX_CONCURRENT).enumerate();
                Vec::from_iter(
                    chunks.map(|(index, chunk)| batch(chunk, Phase::CheckHealth(if index == 0 { seconds } else { 0 }))),
                )
            };
            if self.approve_waves && !self.is_a_plan() && !done.is_empty() {
                // A person may take days.
                batches.push(batch(&targets, Phase::AwaitApproval));
                batches.extend(checks(&done, 0));
            }
            batches.push(batch(&self.spread(&targets), Phase::Run));
            // An inventory reads its clusters then too.
            let at_once = if self.inventory { self.concurrency.max(1) } else { MAX_CONCURRENT };
            batches.extend(targets.chunks(at_once).map(|chunk| batch(chunk, Phase::ReadReports)));
            done.extend(&targets);
            if !self.is_a_plan() && Some(wave) != last {
                batches.extend(checks(&done, self.bake_seconds));
            }
        }
        batches
    }

    /// With the accounts taking turns, since those of one account share its allowance of calls.
    fn spread(&self, targets: &[usize]) -> Vec<usize> {
        let mut turns = BTreeMap::new();
        let mut turn_of =
            |index: &usize| *turns.entry(self.account_of(*index)).and_modify(|turn| *turn += 1).or_insert(0_usize);
        let mut ranked: Vec<(usize, usize)> =
            targets.iter().map(|it| (if self.concurrency > 1 { turn_of(it) } else { 0 }, *it)).collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, index)| index).collect()
    }

    pub fn account_of(&self, index: usize) -> Option<&str> {
        Some(&self.targets.get(index)?.account.as_ref()?.0)
    }

    fn events(&self) -> usize {
        let of_lanes = |batch: &Batch| {
            batch.targets.len() * EVENTS_OF_A_RUN + batch.targets.len().min(self.concurrency) * EVENTS_OF_A_LANE
        };
        self.batches().iter().map(|it| EVENTS_OF_A_BATCH + if it.phase == Phase::Run { of_lanes(it) } else { 0 }).sum()
    }

    /// How often the history has room to look for a person's answer, over all waves.
    pub fn looks_for_approvals(&self) -> usize {
        MAX_EVENTS.saturating_sub(self.events()) / EVENTS_OF_A_BATCH
    }

    pub fn check_size(&self) -> Option<Problem> {
        let events = self.events() + usize::from(self.approve_waves) * LOOKS_FOR_AN_APPROVAL * EVENTS_OF_A_BATCH;
        let (message, fix) = match self.targets.len() {
            count if count > MAX_CLUSTERS => (
                format!("a rollout takes at most {MAX_CLUSTERS} clusters, and this has {count}"),
                "Split the targets, and roll out to one part after another.",
            ),
            _ if events > MAX_EVENTS => (
                format!("this rollout could need {events} history events, and has room for {MAX_EVENTS}"),
                "Use fewer waves, or split the targets.",
            ),
            _ => return None,
        };
        Some(Problem::new(Code::FleetTooLarge, "targets", message, fix))
    }
}
