//! The plans that runs have left in the store, and the requests that carry them out.

use fitout_access::{Environment, Store};
use fitout_model::{
    base::{code::Code, problem::Problem},
    engine::{
        approval::Approval,
        report::{ClusterStatus, Report},
    },
    fleet::{
        layout::{APPROVAL, ROLLOUT, StoredRequest, plan_only_key, run_key},
        request::Request,
        rollout::{Rollout, RolloutRequest},
    },
};

use crate::{
    FunctionError,
    intake::fetch_spec,
    rollout::read_all,
    run::{REPORT, REQUEST, load, read},
};

fn no_plan(name: &str) -> Problem {
    let message = format!("no run named {name} has left a plan that can be applied");
    let fix = "Give the name that a successful plan printed. A plan is kept for the hub's RunRetentionDays.";
    Problem::new(Code::RunNotFound, name, message, fix)
}

/// What the run `name` was asked, with its approval.
pub(crate) async fn planned_run(store: &Store, name: &str) -> Result<Result<Request, Problem>, FunctionError> {
    // In this order, so that a run of the plan-only entry point cannot pass for another of the same name.
    for key in [run_key, plan_only_key] {
        if let Some(StoredRequest { request, .. }) = read(store, &key(name, REQUEST)).await? {
            let approval: Option<Box<Approval>> = read(store, &key(name, APPROVAL)).await?;
            return Ok(approval.map(|it| Request { approval: Some(it), ..request }).ok_or_else(|| no_plan(name)));
        }
    }
    Ok(Err(no_plan(name)))
}

/// What the rollout `name` was asked. Each target names its approval, and one whose plan failed has an empty one.
pub(crate) async fn planned_rollout(
    store: &Store,
    name: &str,
) -> Result<Result<RolloutRequest, Problem>, FunctionError> {
    let rollout: Option<Rollout> = read(store, &run_key(name, ROLLOUT)).await?;
    let report: Option<Report> = read(store, &run_key(name, REPORT)).await?;
    let usable = rollout.map(|it| it.request).zip(report);
    let usable =
        usable.filter(|(request, report)| request.is_a_plan() && !request.inventory && request.tolerates(report));
    let Some((mut request, report)) = usable else { return Ok(Err(no_plan(name))) };
    for (target, outcome) in request.targets.iter_mut().zip(report.clusters.unwrap_or_default()) {
        let run = outcome.run.filter(|_| outcome.status == ClusterStatus::Succeeded);
        target.approval_uri = run.map(|run| store.uri_of(&run_key(&run, APPROVAL)));
        target.approval = target.approval_uri.is_none().then(Box::default);
    }
    Ok(Ok(request))
}

/// As `planned_rollout`, with nothing left in the store, so that a file can hold it.
pub async fn whole_rollout(
    environment: &Environment,
    name: &str,
) -> Result<Result<RolloutRequest, Problem>, FunctionError> {
    let store = &environment.store;
    let mut request = match planned_rollout(store, name).await? {
        Ok(request) => request,
        refusal => return Ok(refusal),
    };
    if let Err(problem) = fetch_spec(environment, &mut request.run).await? {
        return Ok(Err(problem));
    }
    if let Err(problem) = fetch_own_files(environment, &mut request).await? {
        return Ok(Err(problem));
    }
    let uris = request.targets.iter_mut().filter_map(|target| Some((target.approval_uri.take()?, target)));
    let (uris, targets): (Vec<_>, Vec<_>) = uris.unzip();
    let keys = uris.iter().map(|uri| uri.trim_start_matches(&store.uri_of("")).to_owned()).collect();
    for (target, approval) in targets.into_iter().zip(read_all(store, keys).await?) {
        target.approval = Some(approval.unwrap_or_default());
    }
    Ok(Ok(request))
}

/// Puts each file that a target gives by its URI into the target.
pub(crate) async fn fetch_own_files(
    environment: &Environment,
    request: &mut RolloutRequest,
) -> Result<Result<(), Problem>, FunctionError> {
    for target in request.targets.iter_mut().filter(|it| it.spec.is_none() && it.spec_uri.is_some()) {
        let mut own = Request { spec_uri: target.spec_uri.take(), ..Request::default() };
        if let Err(problem) = Box::pin(fetch_spec(environment, &mut own)).await? {
            return Ok(Err(problem));
        }
        target.spec = own.spec;
    }
    Ok(Ok(()))
}

/// Puts an approval that was given by its URI into the request.
pub(crate) async fn fetch_approval(
    environment: &Environment,
    request: &mut Request,
) -> Result<Option<Problem>, FunctionError> {
    let Some(uri) = request.approval_uri.take() else { return Ok(None) };
    match load(environment, &uri).await {
        Ok(approval) => request.approval = Some(approval),
        Err(error @ FunctionError::Transient(_)) => return Err(error),
        Err(_) => {
            let message = format!("{uri} cannot be read, or holds no approval");
            return Ok(Some(Problem::new(
                Code::InvalidInput,
                "approvalUri",
                message,
                "Make a new plan, and apply that.",
            )));
        }
    }
    Ok(None)
}
