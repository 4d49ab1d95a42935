//! Finish: every run ends here, however it went, and gets its report.

use fitout_access::Environment;
use fitout_model::{
    code::Code,
    problem::{Findings, Problem},
    report::{Report, Status, internal_problem},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    FunctionError, Run,
    plan::STOP_REPORT,
    run::{Caught, load},
};

/// The state machine succeeds with `report`, or fails with `error` and `cause`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ending {
    pub report: Report,
    pub error: String,
    pub cause: String,
}

pub(crate) async fn finish(environment: &Environment, mut run: Run) -> Result<Ending, FunctionError> {
    let seconds = run.elapsed(environment);
    run.progress.problems.extend(run.error.as_ref().map(|caught| problem_of(caught, &run.cluster)));
    let report = if run.stopped {
        load(&environment.store, &run.key(STOP_REPORT)).await?
    } else if run.plans == 0 {
        let findings = Findings { problems: run.progress.problems, notices: Vec::new() };
        Report::without_plan(Status::Failed, &run.cluster, findings, seconds)
    } else {
        Report::new(&run.load_plan(&environment.store).await?, &run.progress, run.command, seconds)
    };
    let error = match report.status {
        Status::Succeeded => "",
        Status::Failed => "Fitout.Failed",
        Status::Refused => "Fitout.Refused",
    };
    Ok(Ending { error: error.into(), cause: report.cause(), report })
}

fn problem_of(Caught { error, cause }: &Caught, cluster: &str) -> Problem {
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
