//! From an execution's input to a spec and a cluster, on record in the store.

use fitout_access::Environment;
use fitout_model::{
    blueprint::{self, Blueprint},
    code::Code,
    layout::{IndexEntry, StoredRequest, Target, run_name},
    problem::Problem,
    request::Request,
    spec::{self, Reading},
};
use serde_json::Value;

use crate::{
    FunctionError, Run,
    run::{REQUEST, load, save},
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
        let reading = request.read_spec();
        return Ok((request, reading));
    }
    let mut request = match Request::parse(input) {
        Ok(request) => request,
        Err(problem) => return Ok((Request::default(), Reading { findings: problem.into(), ..Reading::default() })),
    };
    request.account = request.account.or(environment.hub.as_ref().map(|hub| hub.account.clone()));
    let reading = match fetch_spec(environment, &mut request).await? {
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
    Ok((request, reading))
}

/// Puts the text of a spec that was given by URI or by name into the request.
pub(crate) async fn fetch_spec(
    environment: &Environment,
    request: &mut Request,
) -> Result<Result<Option<Blueprint>, Problem>, FunctionError> {
    let uri = match (request.blueprint.as_deref().map(blueprint::key), request.spec_uri.take()) {
        (Some(Ok(key)), _) => environment.store.uri_of(&key),
        (Some(Err(problem)), _) => return Ok(Err(problem)),
        (None, Some(uri)) => uri,
        (None, None) => return Ok(Ok(None)),
    };
    let unusable = |why: String| {
        let fix = format!("Put the file under {} and give its URI.", environment.store.uri_of("specs/"));
        Problem::new(Code::InvalidInput, "specUri", format!("{uri} {why}"), fix)
    };
    let text = match environment.store.read_uri(&environment.config, &uri).await {
        Ok(Some(bytes)) => spec::decode(&bytes),
        Ok(None) => {
            Err(request.blueprint.as_deref().map_or_else(|| unusable("does not exist".into()), blueprint::not_found))
        }
        Err(error) if error.may_pass() => return Err(error.into()),
        Err(error) => Err(unusable(format!("cannot be read: {error}"))),
    };
    Ok(text.map(|text| {
        let blueprint = request.blueprint.as_ref().map(|name| Blueprint::new(name, &text));
        request.spec = Some(text.into());
        blueprint
    }))
}
