//! The hub's own services, as the functions use them: Step Functions and EventBridge.

use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use aws_sdk_sfn::types::ExecutionStatus;
use fitout_model::{
    call::{CallError, Fault},
    lock::Holder,
};
use serde_json::Value;

use crate::{
    Environment,
    error::{OrCallError, if_found},
};

impl Environment {
    pub async fn holder(&self, execution: &str) -> Result<Holder, CallError> {
        let request = aws_sdk_sfn::Client::new(&self.config).describe_execution().execution_arn(execution);
        Ok(match if_found(request.send().await.or_call_error())? {
            None => Holder::Unknown,
            Some(live) => match live.stop_date.filter(|_| live.status != ExecutionStatus::Running) {
                Some(ended) => Holder::EndedAt(ended.as_secs_f64()),
                None => Holder::Running,
            },
        })
    }

    /// Puts an event from the source `fitout` on the default bus.
    pub async fn emit(&self, detail_type: &str, resource: &str, detail: &Value) -> Result<(), CallError> {
        let entry = PutEventsRequestEntry::builder()
            .source("fitout")
            .detail_type(detail_type)
            .resources(resource)
            .detail(detail.to_string());
        let reply = aws_sdk_eventbridge::Client::new(&self.config)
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
