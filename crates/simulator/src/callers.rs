//! Who is calling, and the services that only an installation uses: STS, Step Functions and EventBridge.

use serde_json::json;

use crate::{
    state::{CALLER, EPOCH, State},
    wire::{Call, Reply, fault, not_simulated},
};

/// An access key of this form is a session of the role that it names. Any other is the default caller's.
pub const SESSION_PREFIX: &str = "ROLE-";

pub fn role_of(access_key: &str) -> &str {
    access_key.strip_prefix(SESSION_PREFIX).unwrap_or(CALLER)
}

impl State {
    pub fn sts(&mut self, call: &Call) -> Reply {
        let session_arn =
            |role: &str| format!("arn:{}:sts::{}:assumed-role/{role}/session", self.partition, self.world.account);
        match call.operation.as_str() {
            "GetCallerIdentity" => Ok(
                json!({"Account": self.world.account, "Arn": session_arn(&call.caller), "UserId": "AROASIMULATED:session"}),
            ),
            "AssumeRole" => match self.role(call.text("RoleArn")) {
                None => fault(
                    403,
                    "AccessDenied",
                    format!("User is not authorized to perform: sts:AssumeRole on resource: {}", call.text("RoleArn")),
                ),
                Some(role) => Ok(json!({"Credentials": {
                    "AccessKeyId": format!("{SESSION_PREFIX}{}", role.name), "SecretAccessKey": "simulated-secret",
                    "SessionToken": "simulated-session-token", "Expiration": "2100-01-01T00:00:00Z",
                }})),
            },
            _ => not_simulated(call),
        }
    }

    pub fn hub_service(&mut self, call: &Call) -> Reply {
        match call.operation.as_str() {
            "PutEvents" => Ok(json!({"FailedEntryCount": 0, "Entries": [{"EventId": self.new_id("event")}]})),
            "DescribeExecution" => match self.executions.get(call.text("executionArn")) {
                None => fault(400, "ExecutionDoesNotExist", "Execution Does Not Exist"),
                Some(ended_at) => Ok(json!({
                    "executionArn": call.text("executionArn"), "startDate": EPOCH,
                    "status": if ended_at.is_some() { "ABORTED" } else { "RUNNING" }, "stopDate": ended_at.map(|at| EPOCH + at),
                })),
            },
            _ => not_simulated(call),
        }
    }
}
