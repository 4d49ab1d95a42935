//! Who is calling, and the services that only an installation uses: STS, Step Functions and EventBridge.

use serde_json::{Value, json};

use crate::core::{
    state::{CALLER, EPOCH, Execution, State},
    wire::{Call, Reply, fault, not_simulated},
};

/// An access key of this form is a session of the role that it names. Any other is the default caller's.
const SESSION_PREFIX: &str = "ASIASESSIONOF";

/// Some of the regions that an account must enable. The hub's account has enabled none.
const OPT_IN_REGIONS: [&str; 8] = [
    "af-south-1",
    "ap-east-1",
    "ap-south-2",
    "ap-southeast-3",
    "eu-central-2",
    "eu-south-1",
    "il-central-1",
    "me-south-1",
];

/// An access key holds no hyphen.
pub fn access_key_of(role: &str) -> String {
    format!("{SESSION_PREFIX}{}", role.replace('-', "__"))
}

pub fn role_of(access_key: &str) -> String {
    access_key.strip_prefix(SESSION_PREFIX).unwrap_or(CALLER).replace("__", "-")
}

impl State {
    pub fn sts(&mut self, call: &Call) -> Reply {
        let session_arn =
            |role: &str| format!("arn:{}:sts::{}:assumed-role/{role}/session", self.partition, self.world.account);
        let is_from_elsewhere = self.principal(&call.caller).is_some_and(|it| it.account() != self.world.account);
        match call.operation.as_str() {
            _ if is_from_elsewhere && OPT_IN_REGIONS.contains(&call.region.as_str()) => {
                fault(403, "InvalidClientTokenId", "The security token included in the request is invalid.")
            }
            "GetCallerIdentity" => Ok(
                json!({"Account": self.world.account, "Arn": session_arn(&call.caller), "UserId": "AROASIMULATED:session"}),
            ),
            "AssumeRole" => match self
                .role(call.text("RoleArn"))
                .filter(|_| self.world.clock >= self.world.behaviour.member_roles_after_seconds)
            {
                None => fault(
                    403,
                    "AccessDenied",
                    format!("User is not authorized to perform: sts:AssumeRole on resource: {}", call.text("RoleArn")),
                ),
                Some(role) => Ok(json!({"Credentials": {
                    "AccessKeyId": access_key_of(&role.name), "SecretAccessKey": "simulated-secret",
                    "SessionToken": "simulated-session-token", "Expiration": "2100-01-01T00:00:00Z",
                }})),
            },
            _ => not_simulated(call),
        }
    }

    pub fn hub_service(&mut self, call: &Call) -> Reply {
        match call.operation.as_str() {
            "PutEvents" => Ok(json!({"FailedEntryCount": 0, "Entries": [{"EventId": self.new_id("event")}]})),
            "Respond" => Ok(json!({})),

            "StartExecution" => self.start_execution(call),
            "DescribeExecution" => match self.executions.get(call.text("executionArn")) {
                None => fault(400, "ExecutionDoesNotExist", "Execution Does Not Exist"),
                Some(execution) => Ok(json!({
                    "executionArn": call.text("executionArn"), "startDate": EPOCH, "status": execution.status, "cause": execution.cause,
                    "stateMachineArn": call.text("executionArn").rsplit_once(':').map(|(start, _)| start.replacen(":execution:", ":stateMachine:", 1)),
                    "error": execution.error, "stopDate": execution.ended_at.map(|at| EPOCH + at),
                })),
            },
            _ => not_simulated(call),
        }
    }

    /// A repeat is harmless only while the first is running, and only with the same input.
    fn start_execution(&mut self, call: &Call) -> Reply {
        let (name, input) = (call.text("name"), serde_json::from_str::<Value>(call.text("input")).unwrap_or_default());
        if !(1..=80).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
            return fault(400, "InvalidName", format!("Invalid Name: '{name}'"));
        }
        let arn = format!("{}:{name}", call.text("stateMachineArn").replacen(":stateMachine:", ":execution:", 1));
        match self.executions.get(&arn) {
            Some(first) if first.ended_at.is_some() || first.input != input => {
                return fault(400, "ExecutionAlreadyExists", "Execution Already Exists");
            }
            Some(_) => {}
            None => {
                self.to_run.push((arn.clone(), input.clone()));
                self.executions
                    .insert(arn.clone(), Execution { input, status: "RUNNING".into(), ..Execution::default() });
            }
        }
        Ok(json!({"executionArn": arn, "startDate": EPOCH + self.world.clock}))
    }
}
