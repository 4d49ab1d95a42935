//! Running a wave. The Map's items are lanes, not clusters, so a slow cluster holds only its own place, and a failure
//! can stop the rest. Lanes share nothing but the store, in which each claims a cluster by creating a key.

use fitout_access::{Environment, Store};
use fitout_model::fleet::{
    layout::run_key,
    rollout::{Phase, Rollout},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{NestedRun, Standing, load_rollout, nested};
use crate::{
    FunctionError, Next,
    run::{Caught, read},
};

/// The payload that passes from state to state within one item of the Map.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lane {
    pub execution: String,
    pub batch: usize,
    pub lane: usize,
    /// Before this wave.
    pub failures: usize,
    /// How many of the batch's clusters have been taken, as far as this lane knows.
    pub taken: usize,
    /// `Continue` starts `run` after `waitSeconds`.
    pub next: Next,
    pub wait_seconds: u32,
    pub run: Option<NestedRun>,
    pub standing: Option<Standing>,
    /// Put here by a Catch, if the last run failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Caught>,
}

#[derive(Serialize, Deserialize)]
struct Claim {
    lane: usize,
    /// Unix seconds.
    starts_at: f64,
}

fn claim_key(execution: &str, index: usize) -> String {
    run_key(execution, &format!("taken/{index}.json"))
}

fn failures_prefix(lane: &Lane) -> String {
    run_key(&lane.execution, &format!("failed/{}/", lane.batch))
}

pub(super) async fn was_taken(store: &Store, execution: &str, index: usize) -> Result<bool, FunctionError> {
    Ok(store.get(&claim_key(execution, index)).await?.is_some())
}

pub(super) async fn has_halted(store: &Store, lane: &Lane, rollout: &Rollout) -> Result<bool, FunctionError> {
    let request = &rollout.request;
    Ok(!request.is_a_plan() && lane.failures + store.keys(&failures_prefix(lane)).await?.len() > request.tolerate)
}

/// Notes how the lane's last run ended, and takes the next cluster. Invoked twice, it finds its own claim again.
pub(super) async fn take(environment: &Environment, mut lane: Lane) -> Result<Lane, FunctionError> {
    let (store, rollout) = (&environment.store, load_rollout(environment, &lane.execution).await?);
    if lane.error.take().is_some() {
        store.put(&format!("{}{}", failures_prefix(&lane), lane.taken), Vec::new()).await?;
    }
    let batch = rollout.request.batches().into_iter().nth(lane.batch);
    let batch = batch.ok_or_else(|| FunctionError::BadPayload("there is no such batch".into()))?;
    let left = if has_halted(store, &lane, &rollout).await? { 0 } else { usize::MAX };
    for (place, index) in batch.targets.iter().copied().enumerate().skip(lane.taken).take(left) {
        let key = claim_key(&lane.execution, index);
        if read::<Claim>(store, &key).await?.is_some_and(|it| it.lane != lane.lane) {
            continue;
        }
        let Some(mut run) = nested(&lane.execution, &rollout.request, index) else { continue };
        let own = Claim {
            lane: lane.lane,
            starts_at: earliest_start(environment, &lane, &rollout, &batch.targets[..place], index).await?,
        };
        let claim: Claim = serde_json::from_slice(&store.agree(&key, serde_json::to_vec(&own)?).await?)?;
        if claim.lane == lane.lane {
            // Its secret variables go to the store.
            run.input =
                serde_json::from_value(store.stow(json!(run.input), &run_key(&lane.execution, &run.name)).await?)?;
            let standing = Standing { wave: batch.wave, done: place + 1, size: batch.targets.len(), phase: Phase::Run };
            let wait_seconds = (claim.starts_at - environment.seconds()).round() as u32;
            return Ok(Lane {
                taken: place + 1,
                next: Next::Continue,
                wait_seconds,
                run: Some(run),
                standing: Some(standing),
                ..lane
            });
        }
    }
    Ok(Lane { next: Next::Finish, run: None, standing: None, ..lane })
}

/// For the target at `index`, which follows `earlier`.
async fn earliest_start(
    environment: &Environment,
    lane: &Lane,
    rollout: &Rollout,
    earlier: &[usize],
    index: usize,
) -> Result<f64, FunctionError> {
    let (request, now) = (&rollout.request, environment.seconds());
    let Some(neighbour) = earlier.iter().rfind(|it| request.account_of(**it) == request.account_of(index)) else {
        return Ok(now);
    };
    let claim: Option<Claim> = read(&environment.store, &claim_key(&lane.execution, *neighbour)).await?;
    Ok(claim.map_or(now, |it| now.max(it.starts_at + f64::from(rollout.spacing_seconds))))
}
