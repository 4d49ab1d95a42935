//! The rollout's three steps. Prepare checks and stores it, Gate decides between batches, and Finish reports.

use std::collections::BTreeSet;

use fitout_access::{CONCURRENCY, Environment, Store};
use fitout_model::{
    base::{
        names::digest,
        problem::{Findings, Notice, Problem},
    },
    engine::report::{ClusterStatus, Report, Status},
    fleet::{
        layout::{ROLLOUT, run_key, run_name},
        request::{Request, invalid_input, not_valid},
        rollout::{Batch, BatchResult, Rollout, RolloutRequest},
        trigger::Enrolment,
    },
};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    Ending, FunctionError, Next,
    finish::problem_of,
    health::health_of,
    intake::{fetch_spec, version_of},
    inventory::{recall_what_was_applied, survey},
    pins::agree_on_blueprint,
    run::{Caught, REPORT, load, read, save, seconds_since},
    saved::planned_rollout,
};

const NOTICES: &str = "notices.json";

/// The payload that passes from state to state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Gate {
    pub execution: String,
    pub started_at: String,
    /// `Continue` runs the batch. `Check` looks at its clusters' health, and `Wait` does so after the bake time.
    pub next: Next,
    pub wait_seconds: u32,
    /// The index of the batch whose `runs` these are.
    pub batch: usize,
    pub runs: Vec<NestedRun>,
    pub failures: usize,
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
    /// Of this wave's clusters.
    pub done: usize,
    pub size: usize,
    pub checks_health: bool,
}

#[derive(Deserialize)]
#[serde(tag = "step")]
pub(crate) enum Payload {
    Prepare { gate: Gate, input: Value },
    Gate { gate: Gate },
    Finish { gate: Gate },
}

pub(crate) async fn rollout(environment: &Environment, payload: Payload) -> Result<Value, FunctionError> {
    let store = &environment.store;
    Ok(match payload {
        Payload::Prepare { gate, input } => json!(prepare(environment, gate, input).await?.stowed(store).await?),
        Payload::Gate { gate } => json!(pass_gate(environment, gate).await?.stowed(store).await?),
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

    /// The run of the target at `index`, unless it has no file, as in an inventory.
    fn nested(&self, request: &RolloutRequest, index: usize) -> Option<NestedRun> {
        let input = Some(request.request_for(request.targets.get(index)?)).filter(Request::has_a_file)?;
        let hash = digest(&[&self.execution, &index.to_string()], 16);
        Some(NestedRun {
            name: format!("{:.40}-rollout-{}-{hash}", input.cluster.as_ref()?, input.action.name()),
            input,
        })
    }

    /// With the secret variables of its runs in the store.
    async fn stowed(mut self, store: &Store) -> Result<Self, FunctionError> {
        for run in &mut self.runs {
            let stem = run_key(&self.execution, &run.name);
            run.input = serde_json::from_value(store.stow(json!(run.input), &stem).await?)?;
        }
        Ok(self)
    }

    /// Turns to the batch at `index`, or to Finish.
    fn open(self, rollout: &Rollout, batches: &[Batch], index: usize) -> Self {
        let request = &rollout.request;
        let Some(batch) = batches.get(index).filter(|_| request.is_a_plan() || self.failures <= request.tolerate)
        else {
            return Self { next: Next::Finish, runs: Vec::new(), batch: index, ..self };
        };
        let nested = |index: &usize| self.nested(request, *index);
        let count = |batches: &[Batch]| {
            batches
                .iter()
                .filter(|it| it.wave == batch.wave && it.checks_health == batch.checks_health)
                .map(|it| it.targets.len())
                .sum()
        };
        Self {
            next: match (batch.checks_health, batch.seconds_before) {
                (false, _) => Next::Continue,
                (true, 0) => Next::Check,
                (true, _) => Next::Wait,
            },
            wait_seconds: batch.seconds_before,
            batch: index,
            runs: batch.targets.iter().filter(|_| !batch.checks_health).filter_map(nested).collect(),
            standing: Some(Standing {
                wave: batch.wave,
                done: count(&batches[..index]),
                size: count(batches),
                checks_health: batch.checks_health,
            }),
            ..self
        }
    }
}

pub(crate) async fn read_all<T: DeserializeOwned>(
    store: &Store,
    keys: Vec<String>,
) -> Result<Vec<Option<T>>, FunctionError> {
    stream::iter(keys).map(async |key| Box::pin(read(store, &key)).await).buffered(4 * CONCURRENCY).try_collect().await
}

async fn prepare(environment: &Environment, gate: Gate, input: Value) -> Result<Gate, FunctionError> {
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
        None => recall_what_was_applied(environment, &gate.execution, &mut rollout.request).await?,
    }
    // Every gate reads the rollout, and needs none of these.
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
    request.run.options.rollout.get_or_insert(run_name(&gate.execution).into());
    agree_on_blueprint(&environment.store, &mut request.run).await?;
    let blueprint = version_of(&request.run);
    if request.targets.is_empty() && !request.tags.is_empty() {
        let enrolled = read_all(&environment.store, environment.store.keys(Enrolment::PREFIX).await?).await?;
        request.choose_among(enrolled.into_iter().flatten().collect());
    }
    request.run.account = request.run.account.or(environment.hub.as_ref().map(|hub| hub.account.clone()));
    let mut findings = request.settle();
    // An inventory lists a cluster of such an account as one that it cannot read.
    let accounts = request.targets.iter().filter(|_| !request.inventory);
    let accounts: BTreeSet<String> = accounts.map(|it| it.target().account).collect();
    findings
        .problems
        .extend(environment.hub.iter().flat_map(|hub| accounts.iter().filter_map(|account| hub.admit(account).err())));
    Ok(if findings.problems.is_empty() {
        Ok((Rollout { format: 1, request, blueprint }, findings))
    } else {
        Err(findings)
    })
}

async fn load_rollout(environment: &Environment, gate: &Gate) -> Result<Rollout, FunctionError> {
    load(environment, &environment.store.uri_of(&gate.key(ROLLOUT))).await
}

async fn pass_gate(environment: &Environment, mut gate: Gate) -> Result<Gate, FunctionError> {
    let (store, rollout) = (&environment.store, load_rollout(environment, &gate).await?);
    let batches = rollout.request.batches();
    let batch = batches.get(gate.batch).ok_or_else(|| FunctionError::BadPayload("there is no such batch".into()))?;
    let result = match batch.checks_health {
        true => check_health(environment, &gate, &rollout, &batches, batch).await?,
        false => read_reports(environment, &gate, &rollout, batch).await?,
    };
    save(store, &gate.result_key(gate.batch), &result).await?;
    gate.failures += result.failures();
    gate.dropped.extend(result.clusters.keys().filter(|_| batch.checks_health));
    let next = gate.batch + 1;
    Ok(gate.open(&rollout, &batches, next))
}

/// A nested run's output would not fit the payload forty times over, so its report is read from the store.
async fn read_reports(
    environment: &Environment,
    gate: &Gate,
    rollout: &Rollout,
    batch: &Batch,
) -> Result<BatchResult, FunctionError> {
    let (request, mut result) = (&rollout.request, BatchResult { format: 1, ..BatchResult::default() });
    let runs: Vec<_> =
        batch.targets.iter().filter_map(|index| Some((*index, gate.nested(request, *index)?.name))).collect();
    let keys = runs.iter().map(|(_, name)| run_key(name, REPORT)).collect();
    let reports = read_all::<Report>(&environment.store, keys).await?;
    if request.inventory {
        let targets: Vec<_> = batch.targets.iter().filter_map(|it| Some(request.targets.get(*it)?.target())).collect();
        result.inventory =
            batch.targets.iter().copied().zip(survey(environment, &targets, &gate.execution).await).collect();
    }
    for ((index, name), report) in runs.iter().zip(reports) {
        match result.inventory.get_mut(index) {
            Some(facts) => facts.take_in(report.as_ref()),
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
    let with_runs = batches.iter().enumerate().filter(|(_, it)| !it.checks_health && it.targets.iter().any(is_due));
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

async fn finish(environment: &Environment, gate: Gate) -> Result<Ending, FunctionError> {
    let (store, seconds) = (&environment.store, seconds_since(&gate.started_at, environment));
    let problems: Vec<Problem> = gate.error.iter().map(|caught| problem_of(caught, "rollout")).collect();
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
            let rollout = load_rollout(environment, &gate).await?;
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
