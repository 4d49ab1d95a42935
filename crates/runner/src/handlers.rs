//! Binds the definitions' Task states to the real handlers, in process.

use std::time::Duration;

use fitout_access::Environment;
use fitout_functions::{Function, FunctionError};
use fitout_model::fleet::hub::Machine;
use serde_json::{Value, json};

use crate::{Definition, DefinitionError, Execution, Failure, Finished, Tasks};

/// The definitions of `statemachine/`.
pub struct Machines {
    cluster: Definition,
    plan: Definition,
    rollout: Definition,
    stack: Definition,
    /// How long entering a state takes.
    transition_time: Duration,
}

/// Stands for the platform: where each function runs, and who is looking on.
pub trait Platform {
    /// `input` is that of the execution that invokes it.
    fn environment(&self, function: Function, input: &Value) -> Environment;

    fn invoke(
        &self,
        function: Function,
        input: &Value,
        payload: Value,
    ) -> impl Future<Output = Result<Value, Failure>> {
        async move { Ok(function.invoke(&self.environment(function, input), payload).await?) }
    }

    /// Sees each function's output, as a reader of the execution's history would.
    fn saw(&self, _execution: &str, _function: Function, _output: &Value) -> impl Future<Output = ()> {
        async {}
    }

    /// The id of a nested execution that is about to start.
    fn starting(&self, name: &str) -> String {
        name.into()
    }

    fn ended(&self, _execution: &str, _finished: &Finished) {}
}

impl Machines {
    pub fn new(transition_time: Duration) -> Result<Self, DefinitionError> {
        Ok(Self {
            cluster: Definition::parse(include_str!("../../../statemachine/cluster.asl.json"))?,
            plan: Definition::parse(include_str!("../../../statemachine/plan.asl.json"))?,
            rollout: Definition::parse(include_str!("../../../statemachine/rollout.asl.json"))?,
            stack: Definition::parse(include_str!("../../../statemachine/stack.asl.json"))?,
            transition_time,
        })
    }

    pub async fn execute(&self, machine: Machine, id: &str, input: Value, platform: &impl Platform) -> Finished {
        let definition = match machine {
            Machine::Cluster => &self.cluster,
            Machine::Plan => &self.plan,
            Machine::Rollout => &self.rollout,
            Machine::Stack => &self.stack,
        };
        let start_time = fitout_access::timestamp(platform.environment(Function::Finish, &input).now());
        let execution =
            Execution { id: id.into(), start_time, input: input.clone(), transition_time: self.transition_time };
        let finished = Box::pin(definition.run(execution, &Handlers { machines: self, platform, id, input })).await;
        platform.ended(id, &finished);
        finished
    }
}

struct Handlers<'a, P> {
    machines: &'a Machines,
    platform: &'a P,
    id: &'a str,
    input: Value,
}

impl<P: Platform> Tasks for Handlers<'_, P> {
    async fn invoke(&self, resource: &str, mut payload: Value) -> Result<Value, Failure> {
        if resource.ends_with(":states:::states:startExecution.sync:2") {
            let id = self.platform.starting(payload["Name"].as_str().unwrap_or_default());
            let nested = self.machines.execute(Machine::Cluster, &id, payload["Input"].take(), self.platform);
            let outcome = futures::FutureExt::boxed_local(nested).await.outcome;
            return outcome
                .map(|output| json!({"Output": output}))
                .map_err(|failure| Failure::new("States.TaskFailed", failure.cause));
        }
        let function = Function::from_placeholder(resource)
            .ok_or_else(|| Failure::new("Lambda.ResourceNotFoundException", resource))?;
        let output = self.platform.invoke(function, &self.input, payload).await?;
        self.platform.saw(self.id, function, &output).await;
        Ok(output)
    }
}

/// As Lambda reports it.
impl From<FunctionError> for Failure {
    fn from(error: FunctionError) -> Self {
        Self::new(error.name(), json!({"errorType": error.name(), "errorMessage": error.to_string()}).to_string())
    }
}
