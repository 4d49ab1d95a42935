//! The rollout's steps. Prepare checks and stores it, Take feeds a lane, Gate decides between batches, and Finish reports.

mod gate;
mod lanes;
mod prepare;

use std::{collections::BTreeSet, mem::discriminant};

use fitout_access::{CONCURRENCY, Environment, Store};
use fitout_model::{
    base::{
        names::digest,
        problem::{Findings, Notice, Problem},
    },
    engine::report::{Report, Status},
    fleet::{
        layout::{ROLLOUT, run_key, run_name},
        request::Request,
        rollout::{Batch, BatchResult, Phase, Rollout, RolloutRequest},
    },
};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub use self::lanes::Lane;
use crate::{
    Ending, FunctionError, Next,
    finish::problem_of,
    run::{Caught, REPORT, load, read, save, seconds_since},
};

const NOTICES: &str = "notices.json";

/// The payload that passes from state to state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Gate {
    pub execution: String,
    pub started_at: String,
    /// `Continue` runs the lanes. `Check` goes straight to the gate, and `Wait` does so after `waitSeconds`.
    pub next: Next,
    pub wait_seconds: u32,
    pub batch: usize,
    pub lanes: Vec<Lane>,
    pub failures: usize,
    /// Whether the last wave's lanes stopped taking clusters, since too many had failed.
    pub was_halted: bool,
    /// When it began to wait for a person, in Unix seconds.
    pub asked_at: Option<f64>,
    /// How often it has looked for a person's answer in vain.
    pub looks: usize,
    pub stopped_by: Option<Problem>,
    /// The targets that a check has found unwell or gone, and that later checks pass over.
    pub dropped: BTreeSet<usize>,
    /// For the terminal. Absent until the rollout has been accepted.
    pub standing: Option<Standing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Caught>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NestedRun {
    pub name: String,
    pub input: Request,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub wave: i64,
    /// Of the clusters that `phase` is for. A run counts once it has been taken.
    pub done: usize,
    pub size: usize,
    pub phase: Phase,
}

#[derive(Deserialize)]
#[serde(tag = "step")]
pub(crate) enum Payload {
    Prepare { gate: Gate, input: Value },
    Take { lane: Box<Lane> },
    Gate { gate: Gate },
    Finish { gate: Gate },
}

pub(crate) async fn rollout(environment: &Environment, payload: Payload) -> Result<Value, FunctionError> {
    Ok(match payload {
        Payload::Prepare { gate, input } => json!(prepare::prepare(environment, gate, input).await?),
        Payload::Take { lane } => json!(lanes::take(environment, *lane).await?),
        Payload::Gate { gate } => json!(gate::pass_gate(environment, gate).await?),
        Payload::Finish { gate } => json!(finish(environment, gate).await?),
    })
}

impl Gate {
    fn key(&self, file: &str) -> String {
        run_key(&self.execution, file)
    }

    fn result_key(&self, batch: usize) -> String {
        self.key(&format!("batch-{batch}.json"))
    }

    fn lane(&self, lane: usize) -> Lane {
        Lane {
            execution: self.execution.clone(),
            batch: self.batch,
            lane,
            failures: self.failures,
            taken: 0,
            next: Next::Continue,
            wait_seconds: 0,
            run: None,
            standing: None,
            error: None,
        }
    }

    /// Turns to the batch at `index`, or to Finish.
    fn open(self, rollout: &Rollout, batches: &[Batch], index: usize) -> Self {
        let (request, gate) = (&rollout.request, Self { batch: index, lanes: Vec::new(), ..self });
        let may_go_on =
            |it: &&Batch| it.phase == Phase::ReadReports || request.is_a_plan() || gate.failures <= request.tolerate;
        let Some(Batch { wave, targets, phase }) = batches.get(index).filter(may_go_on) else {
            return Self { next: Next::Finish, ..gate };
        };
        let is_alike = |it: &&Batch| it.wave == *wave && discriminant(&it.phase) == discriminant(phase);
        let count = |batches: &mut dyn Iterator<Item = &Batch>| {
            batches.take_while(is_alike).map(|it| it.targets.len()).sum::<usize>()
        };
        let done = count(&mut batches[..index].iter().rev());
        let (next, wait_seconds, lanes) = match *phase {
            Phase::Run => (Next::Continue, 0, request.concurrency.min(targets.len())),
            Phase::CheckHealth(seconds @ 1..) => (Next::Wait, seconds, 0),
            Phase::CheckHealth(0) | Phase::ReadReports | Phase::AwaitApproval => (Next::Check, 0, 0),
        };
        let standing = Standing { wave: *wave, done, size: done + count(&mut batches[index..].iter()), phase: *phase };
        Self {
            next,
            wait_seconds,
            lanes: (0..lanes).map(|it| gate.lane(it)).collect(),
            standing: Some(standing),
            ..gate
        }
    }

    /// The wave that waits for a person's answer, if one does.
    pub fn awaited_wave(&self) -> Option<i64> {
        self.standing
            .as_ref()
            .filter(|it| it.phase == Phase::AwaitApproval && self.next != Next::Finish)
            .map(|it| it.wave)
    }
}

/// The run of the target at `index`, unless it has no file, as in an inventory.
fn nested(execution: &str, request: &RolloutRequest, index: usize) -> Option<NestedRun> {
    let input = Some(request.request_for(request.targets.get(index)?)).filter(Request::has_a_file)?;
    let hash = digest(&[execution, &index.to_string()], 16);
    Some(NestedRun { name: format!("{:.40}-rollout-{}-{hash}", input.cluster.as_ref()?, input.action.name()), input })
}

pub(crate) async fn read_all<T: DeserializeOwned>(
    store: &Store,
    keys: Vec<String>,
) -> Result<Vec<Option<T>>, FunctionError> {
    stream::iter(keys).map(async |key| Box::pin(read(store, &key)).await).buffered(4 * CONCURRENCY).try_collect().await
}

async fn load_rollout(environment: &Environment, execution: &str) -> Result<Rollout, FunctionError> {
    load(environment, &environment.store.uri_of(&run_key(execution, ROLLOUT))).await
}

async fn finish(environment: &Environment, gate: Gate) -> Result<Ending, FunctionError> {
    let (store, seconds) = (&environment.store, seconds_since(&gate.started_at, environment));
    let problems: Vec<Problem> =
        gate.error.iter().map(|caught| problem_of(caught, "rollout")).chain(gate.stopped_by.clone()).collect();
    let mut report = match &gate.standing {
        None if problems.is_empty() => load(environment, &store.uri_of(&gate.key(REPORT))).await?,
        None => Report::without_plan(Status::Failed, "", Findings { problems, notices: Vec::new() }, seconds),
        Some(_) => {
            let mut all = BatchResult::default();
            for result in read_all::<BatchResult>(store, (0..gate.batch).map(|batch| gate.result_key(batch)).collect())
                .await?
                .into_iter()
                .flatten()
            {
                all.append(result);
            }
            let notices: Vec<Notice> = read(store, &gate.key(NOTICES)).await?.unwrap_or_default();
            let rollout = load_rollout(environment, &gate.execution).await?;
            let (request, report) = (&rollout.request, all.report(&rollout, Findings { problems, notices }, seconds));
            let may_be_applied = request.is_a_plan() && !request.inventory && request.tolerates(&report);
            Report { plan: may_be_applied.then(|| run_name(&gate.execution).into()), ..report }
        }
    };
    report.report_uri = Some(store.uri_of(&gate.key(REPORT)));
    report.execution = environment.hub.as_ref().map(|_| gate.execution.clone());
    save(store, &gate.key(REPORT), &report).await?;
    Ok(report.into())
}
