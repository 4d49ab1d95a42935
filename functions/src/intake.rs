//! From an execution's input to a spec and a cluster, on record in the store.

use fitout_access::Environment;
use fitout_model::{
    base::{
        code::Code,
        problem::{Notice, Problem},
        text::TextMap,
    },
    engine::report::Blueprint,
    file::decode::decode,
    fleet::{
        blueprint,
        layout::{IndexEntry, StoredRequest, Target, run_name},
        request::Request,
    },
    kinds::reading::Reading,
};
use serde_json::Value;

use crate::{
    FunctionError, Run,
    run::{REQUEST, load, save},
    saved::{fetch_approval, planned_run},
};

/// Also notes in `run` what it is about, as far as the input says.
pub(crate) async fn take_in(
    environment: &Environment,
    run: &mut Run,
    input: &Value,
) -> Result<(Request, Reading), FunctionError> {
    // The text that the first look stored is the one that counts, however long the run waits.
    if run.target != Target::default() {
        let StoredRequest { request, .. } = load(environment, &environment.store.uri_of(&run.key(REQUEST))).await?;
        let mut reading = request.read_spec();
        reading.findings.notices.extend(blueprint_change(environment, run, &request).await?);
        return Ok((request, reading));
    }
    let mut request = match request_in(environment, run, input).await? {
        Ok(request) => request,
        Err(problem) => return Ok((Request::default(), Reading { findings: problem.into(), ..Reading::default() })),
    };
    request.account = request.account.or(environment.hub.as_ref().map(|hub| hub.account.clone()));
    let mut reading = match fetch_spec(environment, &mut request).await? {
        Ok(blueprint) => {
            run.blueprint = blueprint;
            request.read_spec()
        }
        Err(problem) => Reading { findings: problem.into(), cluster: request.cluster.clone(), ..Reading::default() },
    };
    (run.command, run.cause) = (request.action, request.cause.clone());
    run.target = Target {
        cluster: reading.cluster.clone().unwrap_or_default(),
        account: request.account.clone().unwrap_or_default(),
        region: reading
            .spec
            .as_ref()
            .map(|spec| spec.metadata.region.clone())
            .or(request.region.clone())
            .unwrap_or_default(),
    };
    tracing::Span::current().record("cluster", &run.target.cluster);

    let stored = StoredRequest {
        format: 1,
        target: run.target.clone(),
        request: request.clone(),
        blueprint: run.blueprint.clone(),
    };
    save(&environment.store, &run.key(REQUEST), &stored).await?;
    if !run.target.cluster.is_empty() {
        let entry = IndexEntry { target: stored.target, command: run.command, run: run_name(&run.execution).into() };
        environment.store.put(&entry.key(run.began()), Vec::new()).await?;
    }
    reading.findings.notices.extend(blueprint_change(environment, run, &request).await?);
    Ok((request, reading))
}

async fn request_in(
    environment: &Environment,
    run: &Run,
    input: &Value,
) -> Result<Result<Request, Problem>, FunctionError> {
    Ok(match Request::parse(input) {
        Ok(request) if run.plan_only => only_a_plan(input, request),
        Ok(given) => match &given.plan {
            Some(name) => planned_run(&environment.store, name).await?.and_then(|planned| planned.carrying_out(&given)),
            None => Ok(given),
        },
        refusal => refusal,
    })
}

/// An input that names no action is a plan here. `options.rollout` would let it choose the versions of a real rollout.
fn only_a_plan(input: &Value, request: Request) -> Result<Request, Problem> {
    if (request.action.writes() && !input["action"].is_null()) || request.options.rollout.is_some() {
        let fix = "Give the action `plan`, and no `options.rollout`. To change a cluster, start the installation's main state machine.";
        return Err(Problem::new(Code::InvalidInput, "input", "this state machine can only plan", fix));
    }
    let mut uris =
        request.spec_uri.iter().chain(&request.variables_uri).chain(&request.approval_uri).chain(&request.charts_uri);
    if let Some(uri) = uris.find(|uri| uri.contains("/runs/")).or(request.plan.as_ref()) {
        let message = format!("{uri} belongs to another run, and this state machine may not read it");
        return Err(Problem::new(Code::InvalidInput, "input", message, "Put the file under specs/plans/."));
    }
    Ok(Request { cause: None, ..request.as_plan() })
}

/// For a run that restores an earlier version than the current one.
async fn blueprint_change(
    environment: &Environment,
    run: &Run,
    request: &Request,
) -> Result<Option<Notice>, FunctionError> {
    let Some(Blueprint { name, version }) = run.blueprint.as_ref().filter(|_| request.is_a_restore()) else {
        return Ok(None);
    };
    let Ok(key) = blueprint::key(name) else { return Ok(None) };
    let text = environment.store.get(&key).await?.and_then(|bytes| decode(&bytes).ok());
    Ok(text.map(|text| Blueprint::new(name, &text).version).filter(|current| current != version).map(|current| {
        let message = format!(
            "the cluster keeps version {version}; the current one, {current}, arrives only by a rollout or a request"
        );
        Notice::new(Code::BlueprintChanged, name, message)
    }))
}

/// Puts what was given by URI or by name into the request.
pub(crate) async fn fetch_spec(
    environment: &Environment,
    request: &mut Request,
) -> Result<Result<Option<Blueprint>, Problem>, FunctionError> {
    if let Some(problem) = fetch_approval(environment, request).await? {
        return Ok(Err(problem));
    }
    if let Some(uri) = request.charts_uri.take() {
        match environment.store.read_uri(&environment.config, &uri).await?.map(|it| serde_json::from_slice(&it)) {
            Some(Ok(charts)) => request.charts = charts,
            _ => return Ok(Err(unusable(environment, "chartsUri", &uri, "holds no charts"))),
        }
    }
    if let Some(uri) = request.variables_uri.take() {
        let malformed = |_| unusable(environment, "variablesUri", &uri, "is not a JSON object of texts");
        let text = fetch(environment, "variablesUri", &uri, None).await?;
        match text.and_then(|text| serde_json::from_str::<TextMap>(&text).map_err(malformed)) {
            Ok(variables) => request.variables.extend(variables),
            Err(problem) => return Ok(Err(problem)),
        }
    }
    let uri = match (request.blueprint.as_deref().map(blueprint::key), request.spec_uri.take()) {
        (Some(Ok(key)), _) => environment.store.uri_of(&key),
        (Some(Err(problem)), _) => return Ok(Err(problem)),
        (None, Some(uri)) => uri,
        (None, None) => return Ok(Ok(version_of(request))),
    };
    let text = fetch(environment, "specUri", &uri, request.blueprint.as_deref().map(blueprint::not_found)).await?;
    Ok(text.map(|text| {
        request.spec = Some(text.into());
        version_of(request)
    }))
}

pub(crate) fn version_of(request: &Request) -> Option<Blueprint> {
    Some(Blueprint::new(request.blueprint.as_ref().or(request.copy_of.as_ref())?, request.spec.as_ref()?.as_str()?))
}

fn unusable(environment: &Environment, member: &str, uri: &str, why: &str) -> Problem {
    let fix = format!("Put the file under {} and give its URI.", environment.store.uri_of("specs/"));
    Problem::new(Code::InvalidInput, member, format!("{uri} {why}"), fix)
}

async fn fetch(
    environment: &Environment,
    member: &str,
    uri: &str,
    if_absent: Option<Problem>,
) -> Result<Result<String, Problem>, FunctionError> {
    Ok(match environment.store.read_uri(&environment.config, uri).await {
        Ok(Some(bytes)) => decode(&bytes),
        Ok(None) => Err(if_absent.unwrap_or_else(|| unusable(environment, member, uri, "does not exist"))),
        Err(error) if error.is_transient() => return Err(error.into()),
        Err(error) => Err(unusable(environment, member, uri, &format!("cannot be read: {error}"))),
    })
}
