//! What a rollout does between its runs: it reads their reports, looks at health, and waits for a person.

use fitout_access::{CONCURRENCY, Environment};
use fitout_model::{
    base::{code::Code, problem::Problem, text::duration_text},
    engine::report::{ClusterStatus, Report},
    fleet::{
        layout::{AWAITED_WAVE, answer_key, run_key},
        rollout::{Batch, BatchResult, Phase, Rollout},
    },
};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Gate, lanes, load_rollout, nested, read_all};
use crate::{
    FunctionError, Next,
    health::health_of,
    import::import_each,
    inventory::survey,
    run::{REPORT, read, save},
};

pub(super) async fn pass_gate(environment: &Environment, mut gate: Gate) -> Result<Gate, FunctionError> {
    let (store, rollout) = (&environment.store, load_rollout(environment, &gate.execution).await?);
    let batches = rollout.request.batches();
    let batch = batches.get(gate.batch).ok_or_else(|| FunctionError::BadPayload("there is no such batch".into()))?;
    let result = match batch.phase {
        Phase::Run => {
            gate.was_halted = lanes::has_halted(store, &gate.lane(0), &rollout).await?;
            BatchResult::default()
        }
        Phase::ReadReports => read_reports(environment, &gate, &rollout, batch).await?,
        Phase::CheckHealth(_) => {
            let result = check_health(environment, &gate, &rollout, &batches, batch).await?;
            gate.dropped.extend(result.clusters.keys());
            result
        }
        Phase::AwaitApproval => match read(store, &answer_key(&gate.execution, batch.wave)).await? {
            Some(true) => BatchResult::default(),
            answer => return await_approval(environment, gate, &rollout, batch.wave, answer.is_some()).await,
        },
    };
    if result != BatchResult::default() {
        save(store, &gate.result_key(gate.batch), &result).await?;
    }
    gate.failures += result.failures();
    let next = gate.batch + 1;
    Ok(Gate { asked_at: None, ..gate }.open(&rollout, &batches, next))
}

async fn await_approval(
    environment: &Environment,
    mut gate: Gate,
    rollout: &Rollout,
    wave: i64,
    is_declined: bool,
) -> Result<Gate, FunctionError> {
    let now = environment.seconds();
    let waited = now - gate.asked_at.unwrap_or(now);
    if is_declined || gate.looks >= rollout.request.looks_for_approvals() {
        let message = match is_declined {
            true => format!("wave {wave} was declined"),
            false => format!("nobody approved wave {wave} in {}", duration_text(waited)),
        };
        let problem = Problem::new(
            Code::NotConfirmed,
            "rollout",
            message,
            "Roll out again; the clusters that match are passed over.",
        );
        return Ok(Gate { next: Next::Finish, stopped_by: Some(problem), ..gate });
    }
    if gate.asked_at.is_none() {
        save(&environment.store, &gate.key(AWAITED_WAVE), &wave).await?;
        gate.asked_at = Some(now);
    }
    Ok(Gate {
        next: Next::Wait,
        wait_seconds: (waited / 20.0).clamp(10.0, 600.0) as u32,
        looks: gate.looks + 1,
        ..gate
    })
}

/// A wave's outputs would not fit the payload, so each report is read from the store.
async fn read_reports(
    environment: &Environment,
    gate: &Gate,
    rollout: &Rollout,
    batch: &Batch,
) -> Result<BatchResult, FunctionError> {
    let (request, mut result) = (&rollout.request, BatchResult { format: 1, ..BatchResult::default() });
    let runs: Vec<_> = batch
        .targets
        .iter()
        .filter_map(|index| Some((*index, nested(&gate.execution, request, *index)?.name)))
        .collect();
    let keys = runs.iter().map(|(_, name)| run_key(name, REPORT)).collect();
    let reports = read_all::<Report>(&environment.store, keys).await?;
    if request.inventory {
        let targets: Vec<_> = batch.targets.iter().filter_map(|it| Some(request.targets.get(*it)?.target())).collect();
        let facts = match request.import {
            true => Box::pin(import_each(environment, &targets, &gate.execution)).await,
            false => survey(environment, &targets, &gate.execution).await,
        };
        result.inventory = batch.targets.iter().copied().zip(facts).collect();
    }
    for ((index, name), report) in runs.iter().zip(reports) {
        match result.inventory.get_mut(index) {
            Some(facts) => facts.take_in(report.as_ref()),
            None if report.is_none()
                && gate.was_halted
                && !lanes::was_taken(&environment.store, &gate.execution, *index).await? => {}
            None => result.add(rollout, batch, *index, name, report.as_ref()),
        }
    }
    Ok(result)
}

/// The result holds only the clusters whose outcome the check changes.
async fn check_health(
    environment: &Environment,
    gate: &Gate,
    rollout: &Rollout,
    batches: &[Batch],
    batch: &Batch,
) -> Result<BatchResult, FunctionError> {
    let is_due = |index: &usize| batch.targets.contains(index) && !gate.dropped.contains(index);
    let with_runs =
        batches.iter().enumerate().filter(|(_, it)| it.phase == Phase::ReadReports && it.targets.iter().any(is_due));
    let earlier =
        read_all::<BatchResult>(&environment.store, with_runs.map(|(index, _)| gate.result_key(index)).collect())
            .await?;
    let mut looks = Vec::new();
    for result in earlier.iter().flatten() {
        for (index, outcome) in
            result.clusters.iter().filter(|(index, it)| is_due(index) && it.status == ClusterStatus::Succeeded)
        {
            let Some(target) = rollout.request.targets.get(*index) else { continue };
            let (options, ready) =
                (rollout.request.request_for(target).options, result.ready.get(index).map_or(&[][..], Vec::as_slice));
            looks.push(Box::pin(async move {
                let health = health_of(environment, &target.target(), &options, &gate.execution).await?;
                Ok::<_, FunctionError>(outcome.after_baking(ready, health).map(|outcome| (*index, outcome)))
            }));
        }
    }
    let changed: Vec<_> = stream::iter(looks).buffered(CONCURRENCY).try_collect().await?;
    Ok(BatchResult { format: 1, clusters: changed.into_iter().flatten().collect(), ..BatchResult::default() })
}
