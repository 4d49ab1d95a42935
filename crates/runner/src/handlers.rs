//! Binds the definition's Task states to the real handlers, in process.

use fitout_access::Environment;
use fitout_functions::Function;
use serde_json::{Value, json};

use crate::{Failure, Tasks};

pub const CLUSTER_DEFINITION: &str = include_str!("../../../statemachine/cluster.asl.json");

pub struct Handlers<'a, F> {
    pub environment: &'a Environment,
    /// Sees each function's output, as a reader of the execution's history would.
    pub on_output: F,
}

impl<F: AsyncFnMut(Function, &Value)> Tasks for Handlers<'_, F> {
    async fn invoke(&mut self, resource: &str, payload: Value) -> Result<Value, Failure> {
        let function = Function::from_placeholder(resource)
            .ok_or_else(|| Failure::new("Lambda.ResourceNotFoundException", resource))?;
        let output = function.invoke(self.environment, payload).await.map_err(|error| {
            Failure::new(
                error.name(),
                json!({"errorType": error.name(), "errorMessage": error.to_string()}).to_string(),
            )
        })?;
        (self.on_output)(function, &output).await;
        Ok(output)
    }
}
