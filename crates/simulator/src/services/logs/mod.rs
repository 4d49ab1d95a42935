//! CloudWatch Logs, with the one group that EKS writes the control plane's logs to.

use serde_json::json;

use crate::core::{
    state::{State, creation_time},
    wire::{Call, Reply, fault, not_simulated},
};

impl State {
    pub fn logs(&mut self, call: &Call) -> Reply {
        let name = format!("/aws/eks/{}/cluster", self.cluster_name());
        match (call.operation.as_str(), &mut self.world.log_group) {
            ("DescribeLogGroups", group) => {
                let group = group.as_ref().filter(|_| name.starts_with(call.text("logGroupNamePrefix")));
                let described = group.map(|it| json!({"logGroupName": name, "creationTime": (creation_time(it.created_at) * 1000.0) as u64, "retentionInDays": it.retention_in_days}));
                Ok(json!({"logGroups": Vec::from_iter(described)}))
            }
            ("PutRetentionPolicy", Some(group)) if call.text("logGroupName") == name => {
                group.retention_in_days = call.request["retentionInDays"].as_i64();
                Ok(json!({}))
            }
            ("PutRetentionPolicy", _) => {
                fault(400, "ResourceNotFoundException", "The specified log group does not exist.")
            }
            _ => not_simulated(call),
        }
    }
}
