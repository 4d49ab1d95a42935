//! `fitout status`, `watch` and `retry`: the runs that an installation has made.

use aws_sdk_sfn::{
    operation::describe_execution::DescribeExecutionOutput, primitives::DateTimeFormat, types::ExecutionStatus,
};
use fitout_model::{
    base::{call::CallError, code::Code, problem::Problem, text::duration_text},
    engine::{
        options::Command,
        report::{Report, Status},
    },
    fleet::{
        hub::Machine,
        layout::{IndexEntry, StoredRequest, run_key},
        request::Request,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    args::{Output, RetryArgs, StatusArgs, WatchArgs},
    display::Screen,
    engine::Engine,
    installation::Installation,
    run::{Consent, execute},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    run: String,
    action: Command,
    account: String,
    region: String,
    status: &'static str,
    started_at: String,
    seconds: Option<f64>,
}

pub async fn status(args: &StatusArgs, output: Output) -> Result<(), Problem> {
    let installation = Installation::find(&args.aws, None).await?;
    let unreadable = |error: CallError| error.problem(&args.cluster);
    let choose = |key: &str| {
        IndexEntry::parse(key)
            .filter(|entry| args.account.as_ref().is_none_or(|account| *account == entry.target.account))
    };
    let mut rows = Vec::new();
    for IndexEntry { target, command, run } in
        installation.bucket.list(&IndexEntry::prefix(&args.cluster), args.limit, choose).await.map_err(unreadable)?
    {
        // Step Functions forgets an execution after 90 days.
        let Some(live) = installation.describe(&run).await.map_err(unreadable)? else { continue };
        rows.push(Row {
            run,
            action: command,
            account: target.account,
            region: target.region,
            status: outcome(&live),
            started_at: aws_smithy_types::DateTime::from_secs(live.start_date.secs())
                .fmt(DateTimeFormat::DateTime)
                .unwrap_or_default(),
            seconds: live.stop_date.map(|end| (end.as_secs_f64() - live.start_date.as_secs_f64()).round()),
        });
    }
    let screen = Screen::new(output);
    if output == Output::Json {
        crate::json::print_outcome(
            Status::Succeeded,
            &Default::default(),
            json!({"cluster": args.cluster, "runs": rows}),
        );
    } else if rows.is_empty() {
        screen.line(&format!("No runs of {} are on record.", args.cluster));
    } else {
        let line = |[started, action, status, took, account, region, run]: [&str; 7]| {
            screen.line(&format!("{started:<21} {action:<7} {status:<10} {took:>8}  {account:<13} {region:<15} {run}"));
        };
        line(["STARTED", "ACTION", "STATUS", "TOOK", "ACCOUNT", "REGION", "RUN"]);
        for row in &rows {
            line([
                &row.started_at,
                row.action.name(),
                row.status,
                &row.seconds.map(duration_text).unwrap_or_default(),
                &row.account,
                &row.region,
                &row.run,
            ]);
        }
    }
    Ok(())
}

fn outcome(execution: &DescribeExecutionOutput) -> &'static str {
    match execution.status {
        ExecutionStatus::Running => "Running",
        ExecutionStatus::Succeeded => "Succeeded",
        ExecutionStatus::Aborted => "Stopped",
        _ if execution.error() == Some(Status::REFUSED) => "Refused",
        _ => "Failed",
    }
}

fn request_of(execution: &DescribeExecutionOutput) -> Result<Request, Problem> {
    Request::parse(&serde_json::from_str(execution.input().unwrap_or_default()).unwrap_or_default())
}

pub async fn watch(args: &WatchArgs, screen: &mut Screen) -> Result<(Report, Command), Problem> {
    let installation = Installation::find(&args.aws, None).await?;
    let execution = installation.existing(&args.run).await?;
    let input: Value = serde_json::from_str(execution.input().unwrap_or_default()).unwrap_or_default();
    let command = Command::deserialize(&input.get("run").unwrap_or(&input)["action"]).unwrap_or_default();
    Ok((installation.follow(&execution.execution_arn, screen).await, command))
}

/// A new execution with the same input. Redrive would only fail again, since a failed run has passed Finish.
pub async fn retry(RetryArgs { earlier, yes }: &RetryArgs, screen: &mut Screen) -> Result<(Report, Command), Problem> {
    let installation = Installation::find(&earlier.aws, None).await?;
    let execution = installation.existing(&earlier.run).await?;
    if execution.status == ExecutionStatus::Running {
        return Err(Problem::new(
            Code::InvalidInput,
            &earlier.run,
            "that run is still going",
            "Follow it with `fitout watch`.",
        ));
    }
    if Machine::of_execution(&execution.execution_arn, &earlier.aws.installation) == Machine::Rollout {
        return Err(Problem::new(
            Code::InvalidInput,
            &earlier.run,
            "that is a rollout",
            "Run `fitout rollout` again; it passes over clusters that already match.",
        ));
    }
    let mut request = request_of(&execution)?;
    // A plan that is named has its approval. For any other run, a new yes takes the place of the old.
    let consent = if *yes || request.plan.is_some() { Consent::Given } else { Consent::ToBeAsked };
    request.approval_uri.take_if(|_| !*yes);
    let stored = installation.store().get(&run_key(&execution.execution_arn, "spec.json")).await;
    let stored = stored.ok().flatten().and_then(|bytes| serde_json::from_slice::<StoredRequest>(&bytes).ok());
    let cluster = stored.map(|it| it.target.cluster).filter(|name| !name.is_empty()).unwrap_or("retry".into());
    let action = request.action;
    Ok((execute(&Engine::Deployed(installation), request, &cluster, consent, screen).await, action))
}
