//! Runs a handler under the Lambda runtime, with its settings, logs and metrics.

use std::{convert::Infallible, env};

use fitout_access::{Bucket, Destination, Environment, Store, network, sdk_settings};
use fitout_model::{
    base::text::pascal_case,
    engine::{report::Status, stage::Worker},
    fleet::hub::Hub,
    kinds::relay,
};
use lambda_runtime::{LambdaEvent, service_fn};
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::{Instrument, Level};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{
    Ending, Function, FunctionError, handle_finish, handle_plan, handle_rollout, handle_stage, handle_trigger,
};

// Each binary's `main` is one of these, so that it links no handler but its own.

pub fn serve_plan() -> Result<(), lambda_runtime::Error> {
    serve(Function::Plan, handle_plan)
}

pub fn serve_stage(worker: Worker) -> Result<(), lambda_runtime::Error> {
    serve(Function::Worker(worker), handle_stage)
}

pub fn serve_trigger() -> Result<(), lambda_runtime::Error> {
    serve(Function::Trigger, handle_trigger)
}

pub fn serve_rollout() -> Result<(), lambda_runtime::Error> {
    serve(Function::Rollout, handle_rollout)
}

pub fn serve_finish() -> Result<(), lambda_runtime::Error> {
    serve(Function::Finish, handle_finish)
}

/// It runs in the cluster's account, has no settings of the hub's, and logs nothing.
#[tokio::main(flavor = "current_thread")]
pub async fn serve_relay() -> Result<(), lambda_runtime::Error> {
    let destination = Destination::new(env::var(relay::ENDPOINT)?, &env::var(relay::AUTHORITY)?)?;
    let forward = async |event: LambdaEvent<Value>| Ok::<_, Infallible>(destination.forward(event.payload).await);
    lambda_runtime::run(service_fn(&forward)).await
}

trait Handler: AsyncFn(&Environment, Value) -> Result<Value, FunctionError> {}

impl<F: AsyncFn(&Environment, Value) -> Result<Value, FunctionError>> Handler for F {}

#[tokio::main(flavor = "current_thread")]
async fn serve(function: Function, handler: impl Handler) -> Result<(), lambda_runtime::Error> {
    // Only fitout's own lines are logged: the SDK's can hold requests, and so credentials.
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false).with_target(false);
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("fitout", Level::INFO)).init();

    let setting = |name: &str| env::var(name).map_err(|_| format!("the function's environment lacks {name}"));
    let hub = Hub {
        account: setting("FITOUT_ACCOUNT")?,
        member_accounts: env::var("FITOUT_MEMBER_ACCOUNTS")
            .unwrap_or_default()
            .split(',')
            .map(|id| id.trim().to_owned())
            .collect(),
        has_organization: env::var("FITOUT_ORGANIZATION").is_ok_and(|id| !id.is_empty()),
        function_timeout_seconds: setting("FITOUT_FUNCTION_TIMEOUT")?.parse()?,
        machine: setting("FITOUT_STATE_MACHINE")?,
        management_account: env::var("FITOUT_MANAGEMENT_ACCOUNT").ok().filter(|id| !id.is_empty()),
    };
    let connector = network();
    let config = sdk_settings(&connector).load().await;
    let store = Store::Bucket(Bucket::new(&config, &setting("FITOUT_BUCKET")?));
    let environment = Environment {
        config,
        connector,
        routes: Default::default(),
        kubernetes_in_process: false,
        relay_code: std::fs::read_to_string(env::current_exe()?.with_file_name("relay.sha256")).ok(),
        store,
        hub: Some(hub),
    };
    lambda_runtime::run(service_fn(|event: LambdaEvent<Value>| handle(function, &handler, &environment, event.payload)))
        .await
}

async fn handle(
    function: Function,
    handler: &impl Handler,
    environment: &Environment,
    payload: Value,
) -> Result<Value, FunctionError> {
    let run = payload.get("run").or(payload.get("gate")).unwrap_or(&payload);
    let (execution, cluster) = (run["execution"].as_str(), run["target"]["cluster"].as_str());
    let span = tracing::info_span!("pass", stage = pascal_case(function.name()), execution, cluster);
    let outcome = handler(environment, payload).instrument(span.clone()).await;
    match &outcome {
        Err(error) => span.in_scope(|| tracing::error!(error = error.name(), "{error}")),
        Ok(output) if function == Function::Finish => {
            println!("{}", metrics(&Ending::deserialize(output)?, environment.seconds()))
        }
        Ok(output) => span.in_scope(|| tracing::info!(next = output["next"].as_str(), "pass made")),
    }
    outcome
}

/// CloudWatch's embedded metric format. There is no dimension for the cluster, since each value of one is billed.
fn metrics(Ending { report, .. }: &Ending, now: f64) -> Value {
    let definitions = [("Runs", "Count"), ("RunsFailed", "Count"), ("RunsRefused", "Count"), ("RunSeconds", "Seconds")];
    let definitions = definitions.map(|(name, unit)| json!({"Name": name, "Unit": unit}));
    json!({
        "_aws": {"Timestamp": (now * 1000.0) as u64, "CloudWatchMetrics": [{"Namespace": "fitout", "Dimensions": [[]], "Metrics": definitions}]},
        "Runs": 1,
        "RunsFailed": u8::from(report.status == Status::Failed),
        "RunsRefused": u8::from(report.status == Status::Refused),
        "RunSeconds": report.seconds,
        "cluster": report.cluster,
        "execution": report.execution,
    })
}
