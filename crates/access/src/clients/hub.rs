//! The hub's own services, as the functions use them: Step Functions, EventBridge and CloudFormation.

use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use aws_sdk_sfn::types::ExecutionStatus;
use aws_smithy_runtime_api::client::{http::HttpConnector, orchestrator::HttpRequest};
use aws_smithy_types::body::SdkBody;
use fitout_model::{
    base::call::{CallError, Fault},
    fleet::lock::Holder,
};
use serde_json::Value;

use crate::{
    clients::retry,
    environment::{ATTEMPT_TIMEOUT, Environment},
    error::{OrCallError, classify, if_found},
};

impl Environment {
    pub async fn holder(&self, execution: &str) -> Result<Holder, CallError> {
        let request = retry::client!(aws_sdk_sfn, &self.config).describe_execution().execution_arn(execution);
        Ok(match if_found(request.send().await.or_call_error())? {
            None => Holder::Unknown,
            Some(live) => match live.stop_date.filter(|_| live.status != ExecutionStatus::Running) {
                Some(ended) => Holder::EndedAt(ended.as_secs_f64()),
                None => Holder::Running,
            },
        })
    }

    /// Returns false if an execution of that name has been started before.
    pub async fn start(&self, machine: &str, name: &str, input: &Value) -> Result<bool, CallError> {
        let request = retry::client!(aws_sdk_sfn, &self.config).start_execution().state_machine_arn(machine).name(name);
        match request.input(input.to_string()).send().await.or_call_error() {
            Err(error) if error.code == "ExecutionAlreadyExists" => Ok(false),
            started => started.map(|_| true),
        }
    }

    /// `None` while it runs.
    pub async fn outcome(&self, execution: &str) -> Result<Option<Result<(), String>>, CallError> {
        let live = retry::client!(aws_sdk_sfn, &self.config)
            .describe_execution()
            .execution_arn(execution)
            .send()
            .await
            .or_call_error()?;
        Ok(match live.status {
            ExecutionStatus::Running => None,
            ExecutionStatus::Succeeded => Some(Ok(())),
            status => Some(Err(format!("The run is {status}. {}", live.cause.unwrap_or_default()))),
        })
    }

    /// The URL is presigned for a request with no content type.
    pub async fn answer_cloudformation(&self, url: &str, body: &str) -> Result<(), CallError> {
        let failure = |fault, message: String| CallError {
            service: "cloudformation",
            operation: "Respond",
            fault,
            code: "NotAccepted".into(),
            message,
        };
        let send = async || {
            let request = http::Request::put(url).header("content-length", body.len()).body(SdkBody::from(body));
            let request = request
                .ok()
                .and_then(|request| HttpRequest::try_from(request).ok())
                .ok_or_else(|| failure(Fault::Rejected, "the URL is malformed".into()))?;
            match tokio::time::timeout(ATTEMPT_TIMEOUT, self.connector.call(request)).await {
                Ok(Ok(reply)) if reply.status().is_success() => Ok(()),
                Ok(Ok(reply)) => {
                    Err(failure(classify(reply.status().as_u16(), ""), format!("HTTP {}", reply.status())))
                }
                // The cause could show the URL, which lets anyone answer.
                Ok(Err(_)) | Err(_) => Err(failure(Fault::Unreachable, "no reply".into())),
            }
        };
        retry::with_jitter(|error, attempts| error.is_transient() && attempts < 3, send).await
    }

    /// Puts an event from the source `fitout` on the default bus.
    pub async fn emit(&self, detail_type: &str, resource: &str, detail: &Value) -> Result<(), CallError> {
        let entry = PutEventsRequestEntry::builder()
            .source("fitout")
            .detail_type(detail_type)
            .resources(resource)
            .detail(detail.to_string());
        let reply = retry::client!(aws_sdk_eventbridge, &self.config)
            .put_events()
            .entries(entry.build())
            .send()
            .await
            .or_call_error()?;
        // The call succeeds even when its entry does not.
        match reply.entries.into_iter().flatten().find_map(|entry| Some((entry.error_code?, entry.error_message))) {
            Some((code, message)) => Err(CallError {
                service: "events",
                operation: "PutEvents",
                fault: Fault::Transient,
                code,
                message: message.unwrap_or_default(),
            }),
            None => Ok(()),
        }
    }
}
