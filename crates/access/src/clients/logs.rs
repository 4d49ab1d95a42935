//! CloudWatch Logs, which holds the control plane's logs.

use std::time::{Duration, UNIX_EPOCH};

use fitout_model::{
    base::call::CallError,
    engine::questions::Answer,
    kinds::cluster::{LiveLogGroup, log_group_name},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::thin::Service;
use crate::environment::{Aws, now};

const LOGS: Service = Service { name: "logs", id: "CloudWatch Logs" };
const TARGET: &str = "Logs_20140328";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    log_groups: Vec<Group>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    log_group_name: String,
    /// Unix milliseconds.
    creation_time: u64,
    retention_in_days: Option<i32>,
}

impl Aws {
    pub(crate) async fn log_group(&self) -> Answer<LiveLogGroup> {
        let name = log_group_name(&self.cluster);
        // The list is sorted by name, so the group itself comes before any other with its name as a prefix.
        let listing: Listing =
            self.json_call(LOGS, TARGET, "DescribeLogGroups", json!({"logGroupNamePrefix": name})).await?;
        Ok(listing.log_groups.into_iter().find(|it| it.log_group_name == name).map(|it| {
            let age = now(&self.config)
                .duration_since(UNIX_EPOCH + Duration::from_millis(it.creation_time))
                .unwrap_or_default();
            LiveLogGroup {
                days: it.retention_in_days,
                age_in_days: i32::try_from(age.as_secs().div_ceil(86_400)).unwrap_or(i32::MAX),
            }
        }))
    }

    pub(crate) async fn put_retention(&self, days: i32) -> Result<(), CallError> {
        let request = json!({"logGroupName": log_group_name(&self.cluster), "retentionInDays": days});
        self.json_call::<Value>(LOGS, TARGET, "PutRetentionPolicy", request).await.map(drop)
    }
}
