//! Runs a handler under the Lambda runtime.

use fitout_access::{Environment, Store, network, sdk_settings};
use lambda_runtime::{LambdaEvent, service_fn};
use serde_json::Value;

use crate::Function;

const BUCKET_VARIABLE: &str = "FITOUT_BUCKET";

/// The whole of each binary's `main`.
#[tokio::main(flavor = "current_thread")]
pub async fn serve(function: Function) -> Result<(), lambda_runtime::Error> {
    tracing_subscriber::fmt().json().flatten_event(true).with_max_level(tracing::Level::INFO).init();
    let bucket = std::env::var(BUCKET_VARIABLE)
        .map_err(|_| format!("{BUCKET_VARIABLE} must name the bucket for plans and reports"))?;
    let connector = network();
    let config = sdk_settings(&connector).load().await;
    let environment =
        Environment { store: Store::bucket(&config, &bucket), config, connector, kubernetes_in_process: false };
    lambda_runtime::run(service_fn(|event: LambdaEvent<Value>| function.invoke(&environment, event.payload))).await
}
