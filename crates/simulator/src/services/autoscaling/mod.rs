//! The Auto Scaling group of each node group: its tags, and its suspended processes.

use serde_json::{Value, json};

use crate::core::{
    state::{State, timestamp, uuid},
    wire::{Call, Reply, fault, not_simulated, text_map, texts},
    world::NodeGroup,
};

impl NodeGroup {
    pub(crate) fn scaling_group(&self) -> String {
        format!("eks-{}-{}", self.name, uuid(&self.name))
    }
}

impl State {
    pub fn autoscaling(&mut self, call: &Call) -> Reply {
        let (request, time) = (&call.request, timestamp(self.world.clock));
        let names =
            [&request["AutoScalingGroupName"], &request["AutoScalingGroupNames"][0], &request["Tags"][0]["ResourceId"]];
        let group = self.world.node_groups.iter_mut().find(|it| names.iter().any(|name| **name == it.scaling_group()));
        let processes = texts(&request["ScalingProcesses"]);
        match (call.operation.as_str(), group) {
            ("DescribeAutoScalingGroups", group) => {
                let describe = |it: &mut NodeGroup| {
                    json!({
                        "AutoScalingGroupName": it.scaling_group(), "MinSize": it.min_size, "MaxSize": it.max_size, "DesiredCapacity": it.desired_size,
                        "DefaultCooldown": 300, "AvailabilityZones": [], "HealthCheckType": "EC2", "CreatedTime": time,
                        "Tags": Value::from_iter(it.scaling_tags.iter().chain([(&"eks:nodegroup-name".into(), &it.name)]).map(|(key, value)| json!({"Key": key, "Value": value}))),
                        "SuspendedProcesses": Value::from_iter(it.suspended_processes.iter().map(|it| json!({"ProcessName": it}))),
                    })
                };
                return Ok(json!({"AutoScalingGroups": Value::from_iter(group.map(describe))}));
            }
            (_, None) => return fault(400, "ValidationError", "AutoScalingGroup name not found"),
            ("CreateOrUpdateTags", Some(it))
                if text_map(&request["Tags"]).keys().filter(|key| !it.scaling_tags.contains_key(*key)).count()
                    + it.scaling_tags.len()
                    > 45 =>
            {
                return fault(400, "LimitExceeded", "Too many tags");
            }
            ("CreateOrUpdateTags", Some(it)) => it.scaling_tags.extend(text_map(&request["Tags"])),
            ("DeleteTags", Some(it)) => it.scaling_tags.retain(|key, _| !text_map(&request["Tags"]).contains_key(key)),
            (operation @ ("SuspendProcesses" | "ResumeProcesses"), Some(it)) => {
                it.suspended_processes.retain(|name| !processes.contains(&name.as_str()));
                it.suspended_processes
                    .extend(processes.into_iter().filter(|_| operation == "SuspendProcesses").map(str::to_owned));
            }
            _ => return not_simulated(call),
        }
        Ok(Value::Null)
    }
}
