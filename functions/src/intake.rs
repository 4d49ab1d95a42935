//! From an execution's input to a spec and a cluster, on record in the store.

use fitout_access::Environment;
use fitout_model::{
    code::Code,
    layout::{IndexEntry, StoredRequest, Target, run_name},
    problem::Problem,
    request::Request,
    spec::{self, Reading},
};
use serde_json::Value;

use crate::{
    FunctionError, Run,
    run::{REQUEST, save},
};

/// Also notes in `run` what it is about, as far as the input says.
pub(crate) async fn take_in(
    environment: &Environment,
    run: &mut Run,
    input: &Value,
) -> Result<(Request, Reading), FunctionError> {
    let mut request = match read_request(environment, input).await? {
        Ok(request) => request,
        Err(problem) => return Ok((Request::default(), Reading { findings: problem.into(), ..Reading::default() })),
    };
    request.account = request.account.or(environment.hub.as_ref().map(|hub| hub.account.clone()));
    let reading = request.read_spec();
    let is_first_look = run.target == Target::default();
    run.command = request.action;
    run.target = Target {
        cluster: reading.cluster.clone().unwrap_or_default(),
        account: request.account.clone().unwrap_or_default(),
        region: reading.spec.as_ref().map(|spec| spec.metadata.region.clone()).unwrap_or_default(),
    };
    tracing::Span::current().record("cluster", &run.target.cluster);
    if is_first_look {
        let stored = StoredRequest { format: 1, target: run.target.clone(), request: request.clone() };
        save(&environment.store, &run.key(REQUEST), &stored).await?;
        if !run.target.cluster.is_empty() {
            let entry =
                IndexEntry { target: stored.target, command: run.command, run: run_name(&run.execution).into() };
            environment.store.put(&entry.key(run.began()), Vec::new()).await?;
        }
    }
    Ok((request, reading))
}

/// The request, with the spec in it even if it was given by URI.
async fn read_request(environment: &Environment, input: &Value) -> Result<Result<Request, Problem>, FunctionError> {
    let request = Request::parse(input);
    let Some(uri) = request.as_ref().ok().and_then(|request| request.spec_uri.clone()) else { return Ok(request) };
    let unusable = |why: String| {
        let fix = format!("Put the file under {} and give its URI.", environment.store.uri_of("specs/"));
        Err(Problem::new(Code::InvalidInput, "specUri", format!("{uri} {why}"), fix))
    };
    let text = match environment.store.read_uri(&environment.config, &uri).await {
        Ok(Some(bytes)) => spec::decode(&bytes),
        Ok(None) => unusable("does not exist".into()),
        Err(error) if error.may_pass() => return Err(error.into()),
        Err(error) => unusable(format!("cannot be read: {error}")),
    };
    Ok(text.and_then(|text| Ok(Request { spec: Some(text.into()), spec_uri: None, ..request? })))
}
