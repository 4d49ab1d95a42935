//! Plan: read the input, wait for the cluster, observe, check, and store the plan. It never writes to the cluster.

use fitout_access::{Aws, Environment, Kubernetes, answer_open_questions};
use fitout_model::{
    call::CallError,
    code::Code,
    live::Cluster,
    observed::{Inventory, Lookups},
    options::{Wait, duration_text},
    plan::{Plan, Stage, Task},
    planner::{self, Inputs},
    problem::{Findings, Problem},
    progress::{Progress, State},
    report::{Report, Status},
    request::{Command, Request},
    schedule::{Schedule, poll_interval},
    spec::{self, Spec},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{FunctionError, Next, Run, run::save};

pub(crate) const STOP_REPORT: &str = "stopped.json";

#[derive(Deserialize)]
pub(crate) struct Payload {
    run: Run,
    /// The execution's input.
    input: Value,
}

/// Why there is no plan yet.
enum Halt {
    Problems(Vec<Problem>),
    ClusterIs(String),
    Call(CallError),
}

impl From<Problem> for Halt {
    fn from(problem: Problem) -> Self {
        Self::Problems(vec![problem])
    }
}

impl From<CallError> for Halt {
    fn from(error: CallError) -> Self {
        Self::Call(error)
    }
}

pub(crate) async fn plan(environment: &Environment, Payload { mut run, input }: Payload) -> Result<Run, FunctionError> {
    let request = match read_request(environment, &input).await? {
        Ok(request) => request,
        Err(problem) => return stop(environment, run, problem.into()).await,
    };
    let reading = request.read_spec();
    let mut findings = reading.findings;
    (run.command, run.cluster, run.waiting_for) = (request.action, reading.cluster.unwrap_or_default(), None);
    let Some(spec) = reading.spec else { return stop(environment, run, findings).await };

    let mut problems = match make_plan(environment, &run, &request, &spec, &mut findings).await {
        Ok(plan) => return proceed(environment, run, Plan { notices: findings.notices, ..plan }).await,
        Err(Halt::Problems(problems)) => problems,
        Err(Halt::Call(error)) if error.may_pass() => return Err(error.into()),
        Err(Halt::Call(error)) => vec![error.problem(&run.cluster)],
        Err(Halt::ClusterIs(status)) => {
            let (waited, timeouts) = (run.elapsed(environment), request.options.timeouts);
            if waited < f64::from(timeouts.cluster) {
                let (wait_seconds, waiting_for) =
                    (poll_interval(waited, false).max(10), Some(format!("the cluster, which is {status}")));
                return Ok(Run { next: Next::Wait, wait_seconds, waiting_for, ..run });
            }
            let message = format!("the cluster is still {status} after {}", duration_text(waited));
            vec![Problem::new(
                Code::TimedOut,
                &run.cluster,
                message,
                format!("Run again. {}", Wait::Cluster.how_to_extend(timeouts)),
            )]
        }
    };
    reading.positions.locate(&mut problems);
    findings.problems.extend(problems);
    stop(environment, run, findings).await
}

/// The request, with the spec in it even if it was given by URI.
async fn read_request(environment: &Environment, input: &Value) -> Result<Result<Request, Problem>, FunctionError> {
    let request = Request::parse(input);
    let Some(uri) = request.as_ref().ok().and_then(|request| request.spec_uri.clone()) else { return Ok(request) };
    let text = match environment.store.read_uri(&environment.config, &uri).await {
        Ok(Some(bytes)) => spec::decode(&bytes),
        Ok(None) => Err(Problem::new(
            Code::InvalidInput,
            "specUri",
            format!("{uri} does not exist"),
            "Give s3://BUCKET/KEY of an eksctl file.",
        )),
        Err(error) if error.may_pass() => return Err(error.into()),
        Err(error) => Err(error.problem(&uri)),
    };
    Ok(text.and_then(|text| Ok(Request { spec: Some(text.into()), ..request? })))
}

async fn make_plan(
    environment: &Environment,
    run: &Run,
    request: &Request,
    spec: &Spec,
    findings: &mut Findings,
) -> Result<Plan, Halt> {
    let aws = environment.connect(&spec.metadata.region, &spec.metadata.name);
    let (cluster, caller_arn) = active_cluster(&aws, request, spec).await?;
    let (addons, groups) = futures::try_join!(aws.addons(), aws.node_groups())?;
    let inventory = Inventory { cluster, caller_arn, addons, groups };
    let kubernetes = Kubernetes::new(&aws, &inventory.cluster);
    let mut lookups = Lookups::default();
    loop {
        let inputs = Inputs {
            spec,
            options: &request.options,
            inventory: &inventory,
            lookups: &lookups,
            may_request_access: run.plans == 0,
        };
        let (plan, problems) = planner::plan(&inputs);
        if answer_open_questions(&mut lookups, &aws, &kubernetes, &inventory.cluster).await? == 0 {
            findings.notices.extend(plan.notices.iter().cloned());
            return if problems.is_empty() { Ok(plan) } else { Err(Halt::Problems(problems)) };
        }
    }
}

/// Returns the cluster and the caller's ARN.
async fn active_cluster(aws: &Aws, request: &Request, spec: &Spec) -> Result<(Cluster, String), Halt> {
    let (cluster, caller_arn) = futures::try_join!(aws.cluster(), aws.caller_arn())?;
    let (name, region) = (&spec.metadata.name, &spec.metadata.region);
    let account = caller_arn.split(':').nth(4).unwrap_or_default();
    if let Some(wanted) = request.account.as_ref().filter(|wanted| *wanted != account) {
        let message = format!("the run is for account {wanted}, but the credentials are for {account}");
        return Err(Problem::new(Code::AccountMismatch, name, message, "Use credentials for that account.").into());
    }
    let Some(cluster) = cluster else {
        let message = format!("account {account} has no EKS cluster named {name} in {region}");
        let fix =
            "Check `metadata.name`, `metadata.region` and your credentials. fitout needs the control plane to exist.";
        return Err(Problem::new(Code::ClusterNotFound, name, message, fix).at("metadata.name").into());
    };
    match cluster.status.as_str() {
        "ACTIVE" => Ok((cluster, caller_arn)),
        "DELETING" | "FAILED" => {
            let message = format!("the cluster is {}", cluster.status);
            Err(Problem::new(Code::ClusterNotActive, name, message, "Create the control plane anew, then run again.")
                .into())
        }
        _ => Err(Halt::ClusterIs(cluster.status)),
    }
}

async fn proceed(environment: &Environment, mut run: Run, mut plan: Plan) -> Result<Run, FunctionError> {
    if run.plans > 0 {
        // The access that this run gave itself is no longer a difference, but still belongs in its report.
        let earlier = run.load_plan(&environment.store).await?;
        let granted = earlier.tasks.into_iter().filter(|task| task.stage == Stage::Access);
        plan.tasks.splice(..0, granted.map(|task| Task { initial: State::Ready, ..task }));
        plan.notices.extend(earlier.notices.into_iter().filter(|notice| notice.code == Code::AccessEntryAdded));
    }
    run.plans += 1;
    save(&environment.store, &run.plan_key(), &plan).await?;
    let schedule = Schedule::new(&plan, Progress::default());
    run.next = if run.command == Command::Plan || schedule.is_finished() {
        Next::Finish
    } else if schedule.runnable(Stage::Access).is_empty() {
        Next::Continue
    } else {
        Next::GetAccess
    };
    Ok(Run { progress: schedule.progress, ..run })
}

/// The problems go through the store, since a bad file can have more of them than a payload holds.
async fn stop(environment: &Environment, run: Run, findings: Findings) -> Result<Run, FunctionError> {
    let is_about_the_request = findings.problems.iter().all(|problem| problem.code != Code::TimedOut);
    let status = if run.plans == 0 && is_about_the_request { Status::Refused } else { Status::Failed };
    let report = Report::without_plan(status, &run.cluster, findings, run.elapsed(environment));
    save(&environment.store, &run.key(STOP_REPORT), &report).await?;
    Ok(Run { next: Next::Finish, stopped: true, ..run })
}
