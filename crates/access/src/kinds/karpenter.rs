//! Karpenter's queue and discovery tags.

use fitout_model::{
    base::{call::CallError, cluster::Cluster, text::TextMap},
    engine::{decision::Situation, questions::Answer},
    kinds::karpenter::{
        DISCOVERY_TAG, DesiredQueue, DiscoveryTag, KarpenterReads, OWNER_TAG, QueueRemoval, QueueStep, QueueView,
        TagStep,
    },
};
use serde_json::{Value, json};

use crate::{
    driver::{Asker, Clients, Driver, Perform, answer_each},
    environment::Aws,
};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut KarpenterReads) -> Result<usize, CallError> {
    let aws = asker.aws;
    answer_each! { asker, reads,
        queues: async |name| aws.queue_view(name).await.map(Some),
        tagged: async |()| aws.tags_with([DISCOVERY_TAG, OWNER_TAG]).await.map(Some),
        profiles: async |name| aws.role_in_profile(name).await,
    }
}

impl Driver for DesiredQueue {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Result<QueueView, CallError> {
        aws.queue_view(&self.name).await
    }
}

impl Driver for QueueRemoval {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Result<QueueView, CallError> {
        aws.queue_view(&self.0).await
    }
}

impl Driver for DiscoveryTag {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Result<TextMap, CallError> {
        Ok(aws.tags_with([DISCOVERY_TAG, OWNER_TAG]).await?.remove(&self.resource).unwrap_or_default())
    }
}

impl Perform for QueueStep {
    async fn perform(&self, _: &str, aws: &Aws, _: &Cluster) -> Answer<String> {
        let _: Value = match self {
            Self::CreateQueue { queue, attributes, .. } => {
                aws.sqs("CreateQueue", json!({"QueueName": queue.name, "Attributes": attributes, "tags": queue.tags}))
                    .await?
            }
            Self::SetQueueAttributes { url, attributes, .. } => {
                aws.sqs("SetQueueAttributes", json!({"QueueUrl": url, "Attributes": attributes})).await?
            }
            Self::PutRule { queue, pattern, .. } => {
                let tags = Value::from_iter(queue.tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})));
                let rule =
                    json!({"Name": queue.name, "EventPattern": pattern.to_string(), "State": "ENABLED", "Tags": tags});
                aws.events("PutRule", rule).await?
            }
            Self::PutTarget { rule, arn } => {
                aws.events("PutTargets", json!({"Rule": rule, "Targets": [{"Id": "karpenter", "Arn": arn}]})).await?
            }
            Self::DeleteRule { name, targets } => {
                if !targets.is_empty() {
                    aws.events("RemoveTargets", json!({"Rule": name, "Ids": targets})).await?;
                }
                aws.events("DeleteRule", json!({"Name": name})).await?
            }
            Self::DeleteQueue(url) => aws.sqs("DeleteQueue", json!({"QueueUrl": url})).await?,
        };
        Ok(None)
    }
}

impl Perform for TagStep {
    async fn perform(&self, _: &str, aws: &Aws, _: &Cluster) -> Answer<String> {
        match self {
            Self::CreateTags { resource, tags, .. } => {
                aws.write_tags(
                    "CreateTags",
                    resource,
                    tags.iter().map(|(key, value)| (key.as_str(), Some(value))).collect(),
                )
                .await?
            }
            Self::DeleteTags(resource) => {
                aws.write_tags("DeleteTags", resource, vec![(DISCOVERY_TAG, None), (OWNER_TAG, None)]).await?
            }
        }
        Ok(None)
    }
}
