//! An SQS queue, and the EventBridge rule of the same name that fills it.

use fitout_model::{
    base::{call::CallError, change::words, policy::as_list, text::TextMap},
    kinds::karpenter::{LiveQueue, LiveRule, QueueView},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::thin::Service;
use crate::{
    environment::Aws,
    error::{if_found, missing},
};

const SQS: Service = Service { name: "sqs", id: "SQS" };
const EVENTS: Service = Service { name: "events", id: "EventBridge" };

impl Aws {
    pub(crate) async fn sqs<T: DeserializeOwned>(
        &self,
        operation: &'static str,
        request: Value,
    ) -> Result<T, CallError> {
        self.json_call(SQS, "AmazonSQS", operation, request).await
    }

    pub(crate) async fn events(&self, operation: &'static str, request: Value) -> Result<Value, CallError> {
        let reply: Value = self.json_call(EVENTS, "AWSEvents", operation, request).await?;
        // A call about targets succeeds even when its entry does not.
        match reply["FailedEntries"].get(0) {
            Some(entry) => {
                Err(EVENTS.failure(operation, 400, Some(words(&entry["ErrorCode"])), words(&entry["ErrorMessage"])))
            }
            None => Ok(reply),
        }
    }

    pub(crate) async fn queue_view(&self, name: &str) -> Result<QueueView, CallError> {
        let (queue, rule) = futures::join!(self.queue(name), self.rule(name));
        Ok(QueueView { queue: if_found(queue)?, rule: if_found(rule)? })
    }

    async fn queue(&self, name: &str) -> Result<LiveQueue, CallError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Located {
            queue_url: String,
        }
        #[derive(Deserialize)]
        struct Map {
            #[serde(default, alias = "Attributes", alias = "Tags")]
            entries: TextMap,
        }
        let url = self.sqs::<Located>("GetQueueUrl", json!({"QueueName": name})).await?.queue_url;
        let attributes: Map =
            self.sqs("GetQueueAttributes", json!({"QueueUrl": url, "AttributeNames": ["All"]})).await?;
        let tags: Option<Map> = self.sqs("ListQueueTags", json!({"QueueUrl": url})).await?;
        Ok(LiveQueue { url, attributes: attributes.entries, tags: tags.map(|it| it.entries).unwrap_or_default() })
    }

    async fn rule(&self, name: &str) -> Result<LiveRule, CallError> {
        let rule = self.events("DescribeRule", json!({"Name": name})).await?;
        let state = rule["State"].as_str().ok_or_else(|| missing(EVENTS.name, "DescribeRule", "a state"))?;
        // A rule has at most five.
        let targets = self.events("ListTargetsByRule", json!({"Rule": name})).await?;
        Ok(LiveRule {
            pattern: serde_json::from_str(rule["EventPattern"].as_str().unwrap_or_default()).unwrap_or_default(),
            is_enabled: state != "DISABLED",
            targets: as_list(targets.get("Targets")).iter().map(|it| (words(&it["Id"]), words(&it["Arn"]))).collect(),
        })
    }
}
