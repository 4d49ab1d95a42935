//! The states that the definitions are made of.

use serde_json::{Value, json};

use crate::layout::State;

fn retry(errors: &[&str], seconds: u32, rate: f64, attempts: u32, longest: u32) -> Value {
    json!({"ErrorEquals": errors, "IntervalSeconds": seconds, "BackoffRate": rate, "MaxAttempts": attempts, "MaxDelaySeconds": longest, "JitterStrategy": "FULL"})
}

pub fn catch(next: &str) -> Value {
    json!([{"ErrorEquals": ["States.ALL"], "ResultPath": "$.error", "Next": next}])
}

/// One invocation of a function.
pub struct Invoke<'a> {
    pub name: &'a str,
    pub comment: &'a str,
    /// Such as `Plan`, for `${PlanFunction}`.
    pub function: &'a str,
    /// Null to pass the state's input as it is.
    pub parameters: Value,
    pub may_be_in_a_vpc: bool,
    pub catch: Value,
}

impl Invoke<'_> {
    pub fn then(self, next: &str) -> State {
        let transient = [
            "Fitout.Transient",
            "Lambda.ServiceException",
            "Lambda.AWSLambdaException",
            "Lambda.SdkClientException",
            "Lambda.ClientExecutionTimeoutException",
            "Lambda.Unknown",
            "Sandbox.Timedout",
        ];
        // A new account may run only a few functions at once.
        let mut retries =
            vec![retry(&transient, 2, 2.0, 6, 30), retry(&["Lambda.TooManyRequestsException"], 2, 1.5, 60, 60)];
        if self.may_be_in_a_vpc {
            // After 14 idle days Lambda needs some minutes to attach it again.
            let mut waking = retry(
                &[
                    "Lambda.ResourceNotReadyException",
                    "Lambda.ENINotReadyException",
                    "Lambda.ResourceConflictException",
                ],
                10,
                1.5,
                12,
                60,
            );
            waking["JitterStrategy"] = json!("NONE");
            retries.push(waking);
        }
        let resource = format!("${{{}Function}}", self.function);
        let mut state = json!({"Type": "Task", "Comment": self.comment, "Resource": resource, "Retry": retries, "Catch": self.catch, "Next": next});
        if !self.parameters.is_null() {
            state["Parameters"] = self.parameters;
        }
        (self.name.into(), state)
    }

    /// Invokes it again for as long as it says `Wait`. `rules` and `default` say where to go otherwise.
    pub fn until_done(self, rules: Vec<Value>, default: &str) -> [State; 3] {
        let (name, done, pause) = (self.name, format!("{}: done?", self.name), format!("{}: wait", self.name));
        [
            self.then(&done),
            choice(&done, [vec![rule("$.next", "Wait", &pause)], rules].concat(), default),
            wait(&pause, name),
        ]
    }
}

pub fn rule(variable: &str, value: &str, next: &str) -> Value {
    json!({"Variable": variable, "StringEquals": value, "Next": next})
}

pub fn choice(name: &str, rules: Vec<Value>, default: &str) -> State {
    (name.into(), json!({"Type": "Choice", "Choices": rules, "Default": default}))
}

pub fn wait(name: &str, next: &str) -> State {
    (name.into(), json!({"Type": "Wait", "SecondsPath": "$.waitSeconds", "Next": next}))
}

pub fn begin(is_plan_only: bool, next: &str) -> State {
    let mut parameters = json!({"execution.$": "$$.Execution.Id", "startedAt.$": "$$.Execution.StartTime"});
    if is_plan_only {
        parameters["planOnly"] = json!(true);
    }
    let comment = "The next state reads the input from the context, so the payload stays small whatever was pasted in.";
    ("Begin".into(), json!({"Type": "Pass", "Comment": comment, "Parameters": parameters, "Next": next}))
}

/// Writes the report, and ends the execution as the report says.
pub fn ending(function: &str, parameters: Value, comment: &str) -> [State; 5] {
    [
        Invoke { name: "Finish", comment, function, parameters, may_be_in_a_vpc: false, catch: catch("No report") }
            .then("Succeeded?"),
        choice("Succeeded?", vec![rule("$.error", "", "Succeeded")], "Failed"),
        ("Succeeded".into(), json!({"Type": "Succeed", "OutputPath": "$.report"})),
        ("Failed".into(), json!({"Type": "Fail", "ErrorPath": "$.error", "CausePath": "$.cause"})),
        ("No report".into(), json!({"Type": "Fail", "Error": "Fitout.NoReport", "CausePath": "$.error.Cause"})),
    ]
}

/// For each item of `$.lanes`, runs the cluster machine again and again, for as long as the function gives it clusters.
pub fn batch(next: &str) -> State {
    let errors = [
        "StepFunctions.SdkClientException",
        "StepFunctions.AWSStepFunctionsException",
        "StepFunctions.ExecutionLimitExceeded",
        "StepFunctions.ExecutionLimitExceededException",
    ];
    let cluster = json!({
        "Type": "Task",
        "Resource": "arn:${Partition}:states:::states:startExecution.sync:2",
        "Parameters": {"StateMachineArn": "${ClusterMachine}", "Name.$": "$.run.name", "Input.$": "$.run.input"},
        "ResultPath": null,
        "Retry": [retry(&errors, 2, 2.0, 4, 30)],
        "Catch": catch("Take"),
        "Next": "Take" });
    let take = Invoke {
        name: "Take",
        comment: "Takes the wave's next cluster, unless too many have failed.",
        function: "Rollout",
        parameters: json!({"step": "Take", "lane.$": "$"}),
        may_be_in_a_vpc: false,
        catch: catch("Lane done"),
    };
    let states = [
        take.then("Taken?"),
        choice("Taken?", vec![rule("$.next", "Continue", "Pace")], "Lane done"),
        wait("Pace", "Cluster"),
        ("Cluster".into(), cluster),
        ("Lane done".into(), json!({"Type": "Succeed", "OutputPath": "$.lane"})),
    ];
    let map = json!({
        "Type": "Map",
        "Comment": "One failed item would stop the others, so each catches its own failure and the gate reads the reports.",
        "ItemsPath": "$.lanes",
        "MaxConcurrency": 40,
        "ItemProcessor": {"StartAt": "Take", "States": Value::from_iter(states)},
        "ResultPath": null,
        "Catch": catch("Finish"),
        "Next": next
    });
    ("Batch".into(), map)
}
