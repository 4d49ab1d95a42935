//! Finish: every run ends here, however it went. It records what was applied, unlocks, reports and announces the outcome.

use fitout_access::Environment;
use fitout_model::{
    base::{
        code::Code,
        problem::{Findings, Notice, Problem, internal_problem},
    },
    engine::{
        options::Command,
        plan::Action,
        report::{Report, Status},
        schedule::Schedule,
    },
    fleet::{
        layout::{StoredRequest, Target, run_name},
        trigger::{Applied, Enrolment, cause},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    FunctionError, Run, lock,
    own_access::end_own_administration,
    run::{Caught, REPORT, REQUEST, load, save},
};

/// The state machine succeeds with `report`, or fails with `error` and `cause`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ending {
    pub report: Report,
    pub error: String,
    pub cause: String,
}

pub(crate) async fn finish(environment: &Environment, mut run: Run) -> Result<Ending, FunctionError> {
    // A Plan that failed outright may have taken the lock, and returned nothing to say of which cluster.
    if run.target == Target::default()
        && let Some(stored) = environment.store.get(&run.key(REQUEST)).await?
    {
        let stored: StoredRequest = serde_json::from_slice(&stored)?;
        (run.target, run.command, run.cause, run.blueprint) =
            (stored.target, stored.request.action, stored.request.cause, stored.blueprint);
    }
    let still_an_administrator = Box::pin(end_own_administration(environment, &run)).await;

    let mut report = report_of(environment, &mut run).await?;
    if let Some(problem) = still_an_administrator {
        report.status = Status::Failed;
        report.problems.push(problem);
    }
    let has_succeeded = report.status == Status::Succeeded;
    if has_succeeded && run.is_noted && run.command == Command::Apply {
        record_what_was_applied(environment, &run).await?;
    }
    let leaves_nothing = has_succeeded && run.command == Command::Destroy;
    match Box::pin(lock::release(environment, &run, leaves_nothing)).await {
        Ok(()) => {}
        Err(error) if leaves_nothing => {
            (report.status, report.problems) = (Status::Failed, vec![error.problem("the lock")])
        }
        Err(error) => {
            let message = format!("the next run may have to wait a few minutes for the lock: {error}");
            report.notices.push(Notice::new(Code::LockNotReleased, &report.cluster, message));
        }
    }
    report.report_uri = Some(environment.store.uri_of(&run.key(REPORT)));
    report.execution = environment.hub.as_ref().map(|_| run.execution.clone());
    report.plan = (has_succeeded && !run.command.writes()).then(|| run_name(&run.execution).into());
    (report.blueprint, report.was_bare) = (run.blueprint.clone(), run.was_bare);
    // The events point to the report, so it has to be there first.
    save(&environment.store, &run.key(REPORT), &report).await?;
    if environment.hub.is_some() {
        for detail_type in
            ["fitout Run Finished"].into_iter().chain(has_drifted(&run, &report).then_some("fitout Drift Detected"))
        {
            if let Err(error) = environment.emit(detail_type, &run.execution, &event_detail(&run, &report)).await {
                report.notices.push(Notice::new(Code::EventNotSent, &report.cluster, error.to_string()));
                save(&environment.store, &run.key(REPORT), &report).await?;
            }
        }
    }
    Ok(report.into())
}

/// Does what Finish would have, for a `--local` run that never gets there. Returns what stood in the way.
pub async fn after_interruption(environment: &Environment, run: &Run) -> Vec<Problem> {
    let still_an_administrator = end_own_administration(environment, run).await;
    let still_locked = lock::release(environment, run, false).await.err().map(|error| error.problem("the lock"));
    still_an_administrator.into_iter().chain(still_locked).collect()
}

fn has_drifted(run: &Run, report: &Report) -> bool {
    let says = |code: Code| report.notices.iter().any(|notice| notice.code == code);
    let is_a_comparison = run.cause.as_deref() == Some(cause::DRIFT) || says(Code::OnlyPlanned);
    (is_a_comparison && report.finds_anything()) || says(Code::BlueprintChanged)
}

async fn record_what_was_applied(environment: &Environment, run: &Run) -> Result<(), FunctionError> {
    let (store, Some(blueprint)) = (&environment.store, &run.blueprint) else { return Ok(()) };
    let StoredRequest { request, .. } = load(environment, &store.uri_of(&run.key(REQUEST))).await?;
    save(store, &Applied::key(&run.target), &Applied::new(blueprint, &request, environment.seconds())).await?;
    // No event tells of a cluster that fitout itself created.
    match Enrolment::of(run.target.clone(), run.load_plan(environment).await?.cluster.tags) {
        Some(enrolment) => save(store, &enrolment.key(), &enrolment).await,
        None => Ok(()),
    }
}

impl From<Report> for Ending {
    fn from(report: Report) -> Self {
        tracing::info!(status = ?report.status, seconds = report.seconds, "finished");
        let error = match report.status {
            Status::Succeeded | Status::Ignored => "",
            Status::Refused => Status::REFUSED,
            Status::Failed | Status::Running => Status::FAILED,
        };
        Self { error: error.into(), cause: report.cause(), report: report.abridged() }
    }
}

async fn report_of(environment: &Environment, run: &mut Run) -> Result<Report, FunctionError> {
    let (seconds, cluster) = (run.elapsed(environment), &run.target.cluster);
    run.progress.problems.extend(run.error.as_ref().map(|caught| problem_of(caught, cluster)));
    if run.stopped {
        load(environment, &environment.store.uri_of(&run.key(REPORT))).await
    } else if run.plans == 0 {
        let findings = Findings { problems: run.progress.problems.clone(), notices: Vec::new() };
        Ok(Report::without_plan(Status::Failed, cluster, findings, seconds))
    } else {
        let plan = run.load_plan(environment).await?;
        let mut schedule = Schedule::new(&plan, run.load_progress(environment).await?);
        // No plan should leave work that no stage can reach, but one that did must not pass for a success.
        if run.command.writes() && schedule.progress.problems.is_empty() && !schedule.is_finished() {
            schedule.progress.problem(internal_problem(cluster, "the run ended with work left undone"));
        }
        Ok(Report::new(&plan, &schedule.progress, run.command, seconds))
    }
}

fn event_detail(run: &Run, report: &Report) -> Value {
    let problems: Vec<Value> =
        report.problems.iter().take(20).map(|it| json!({"code": it.code, "resource": it.resource})).collect();
    let changed = report.resources.iter().filter(|it| it.action != Action::None).take(50);
    let changed: Vec<Value> =
        changed.map(|it| json!({"kind": it.kind, "name": it.name, "action": it.action})).collect();
    let differing = report.differences.iter().take(50);
    let differing: Vec<Value> =
        differing.map(|it| json!({"code": it.code, "resource": it.resource, "field": it.field})).collect();
    json!({
        "cause": run.cause, "blueprint": run.blueprint, "changed": changed,
        "apiVersion": report.api_version, "status": report.status, "action": run.command,
        "cluster": run.target.cluster, "account": run.target.account, "region": run.target.region,
        "execution": run.execution, "seconds": report.seconds, "changes": report.changes(),
        "differences": report.differences.len(),
        "differing": differing,
        "problems": problems, "reportUri": report.report_uri,
    })
}

pub(crate) fn problem_of(Caught { error, cause }: &Caught, cluster: &str) -> Problem {
    let (error, cause) = (error.as_deref().unwrap_or("an unnamed error"), cause.as_deref().unwrap_or_default());
    // A function's own failure arrives as its error document, in a string.
    let document: Value = serde_json::from_str(cause).unwrap_or_default();
    let message = document.get("errorMessage").and_then(Value::as_str).unwrap_or(cause);
    if error == FunctionError::TRANSIENT {
        let fix = "Check the network, any AWS_ENDPOINT_URL and AWS's status, then run again; finished work is kept.";
        return Problem::new(Code::AwsUnavailable, cluster, format!("AWS kept failing: {message}"), fix);
    }
    internal_problem(cluster, format!("a function failed with {error}: {message}"))
}
