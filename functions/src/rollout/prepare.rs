//! Checking a rollout, and storing it so that every wave gets the same.

use std::collections::BTreeSet;

use fitout_access::{CONCURRENCY, Environment};
use fitout_model::{
    base::problem::{Findings, Problem},
    engine::report::{Report, Status},
    fleet::{
        layout::{ROLLOUT, run_name},
        request::{Request, invalid_input, not_valid},
        rollout::{Rollout, RolloutRequest, RolloutTarget},
        trigger::Enrolment,
    },
};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Gate, NOTICES, read_all};
use crate::{
    FunctionError, Next,
    import::find_clusters,
    intake::{fetch_spec, version_of},
    inventory::recall_what_was_applied,
    pins::agree_on_blueprint,
    run::{REPORT, load, save, seconds_since},
    saved::{fetch_own_files, planned_rollout},
};

pub(super) async fn prepare(environment: &Environment, gate: Gate, input: Value) -> Result<Gate, FunctionError> {
    let store = &environment.store;
    let (mut rollout, findings) = match accept(environment, &gate, input).await? {
        Ok(accepted) => accepted,
        Err(findings) => {
            let report =
                Report::without_plan(Status::Refused, "", findings, seconds_since(&gate.started_at, environment));
            save(store, &gate.key(REPORT), &Report { clusters: Some(Vec::new()), ..report }).await?;
            return Ok(Gate { next: Next::Finish, ..gate });
        }
    };
    let run = &mut rollout.request.run;
    match run.spec.take() {
        // Every wave gets this text, whatever happens to the blueprint meanwhile.
        Some(spec) => {
            store.put(&gate.key("spec.yaml"), spec.as_str().map_or(spec.to_string(), str::to_owned).into()).await?;
            run.spec_uri = Some(store.uri_of(&gate.key("spec.yaml")));
            run.copy_of = run.blueprint.take().or(run.copy_of.take());
        }
        None if rollout.request.import || !rollout.request.inventory => {}
        None => recall_what_was_applied(environment, &gate.execution, &mut rollout.request).await?,
    }
    // Every gate reads the rollout, and needs none of these.
    for (index, target) in rollout.request.targets.iter_mut().enumerate() {
        let Some(spec) = target.spec.take() else { continue };
        let key = gate.key(&format!("specs/{index}.yaml"));
        store.put(&key, spec.as_str().map_or(spec.to_string(), str::to_owned).into()).await?;
        target.spec_uri = Some(store.uri_of(&key));
    }
    let approved = rollout.request.targets.iter_mut().enumerate();
    let approved = approved.filter_map(|(index, target)| Some((index, target.approval.take()?, target)));
    let put_aside = stream::iter(approved).map(async |(index, approval, target)| {
        let key = gate.key(&format!("approvals/{index}.json"));
        target.approval_uri = Some(store.uri_of(&key));
        Box::pin(save(store, &key, &approval)).await
    });
    put_aside.buffer_unordered(4 * CONCURRENCY).try_collect::<()>().await?;
    save(store, &gate.key(ROLLOUT), &rollout).await?;
    save(store, &gate.key(NOTICES), &findings.notices).await?;
    Ok(gate.open(&rollout, &rollout.request.batches(), 0))
}

async fn request_in(
    environment: &Environment,
    input: &Value,
) -> Result<Result<RolloutRequest, Problem>, FunctionError> {
    Ok(match RolloutRequest::deserialize(input) {
        Err(error) => Err(not_valid("rollout", input, &error)),
        Ok(RolloutRequest { plan: Some(name), run, .. }) => {
            planned_rollout(&environment.store, &name).await?.and_then(|planned| planned.carrying_out(&run))
        }
        Ok(request) if request.inventory && !request.run.has_a_file() => {
            let region = request.run.region.clone().or(environment.config.region().map(ToString::to_string));
            Ok(RolloutRequest { run: Request { region, ..request.run }, ..request })
        }
        Ok(request) if !request.run.has_a_file() && request.targets.iter().any(RolloutTarget::has_its_own_file) => {
            // Only the options are checked here. Each target's file is read later.
            Request::parse(&json!(Request { spec: Some("".into()), ..request.run.clone() })).map(|_| request)
        }
        Ok(request) => Request::parse(&input["run"]).and_then(|run| match run.plan {
            Some(_) => Err(invalid_input("a rollout's `plan` stands beside `run`, not in it")),
            None => Ok(RolloutRequest { run, ..request }),
        }),
    })
}

async fn accept(
    environment: &Environment,
    gate: &Gate,
    input: Value,
) -> Result<Result<(Rollout, Findings), Findings>, FunctionError> {
    let input = match input["requestUri"].as_str() {
        Some(uri) => load(environment, uri).await?,
        None => input,
    };
    let mut request = match request_in(environment, &input).await? {
        Ok(request) => request,
        Err(problem) => return Ok(Err(problem.into())),
    };
    if let Err(problem) = fetch_spec(environment, &mut request.run).await? {
        return Ok(Err(problem.into()));
    }
    if let Err(problem) = fetch_own_files(environment, &mut request).await? {
        return Ok(Err(problem.into()));
    }
    let mut notices = Vec::new();
    if request.import && request.targets.is_empty() && request.tags.is_empty() {
        match Box::pin(find_clusters(environment, &gate.execution, &mut request)).await {
            Ok(found) => notices = found,
            Err(problem) => return Ok(Err(problem.into())),
        }
    }
    request.run.options.rollout.get_or_insert(run_name(&gate.execution).into());
    agree_on_blueprint(&environment.store, &mut request.run).await?;
    let blueprint = version_of(&request.run);
    if request.targets.is_empty() && !request.tags.is_empty() {
        let enrolled = read_all(&environment.store, environment.store.keys(Enrolment::PREFIX).await?).await?;
        request.choose_among(enrolled.into_iter().flatten().collect());
    }
    request.run.account = request.run.account.or(environment.hub.as_ref().map(|hub| hub.account.clone()));
    let mut findings = request.settle();
    findings.notices.extend(notices);
    // An inventory lists a cluster of such an account as one that it cannot read.
    let accounts = request.targets.iter().filter(|_| !request.inventory);
    let accounts: BTreeSet<String> = accounts.map(|it| it.target().account).collect();
    findings
        .problems
        .extend(environment.hub.iter().flat_map(|hub| accounts.iter().filter_map(|account| hub.admit(account).err())));
    Ok(if findings.problems.is_empty() { Ok((Rollout::new(request, blueprint), findings)) } else { Err(findings) })
}
