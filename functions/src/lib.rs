//! The Lambda functions, one for each stage. Each makes one pass and never sleeps: the state machine does the waiting.
//!
//! The handlers are plain functions, so that the embedded runner calls the same code that Lambda does.

mod error;
mod finish;
mod intake;
mod lambda;
mod lock;
mod look;
mod pass;
mod plan;
mod readiness;
mod rollout;
mod run;
mod stack;
mod task;
mod trigger;

pub use error::FunctionError;
pub use finish::Ending;
use fitout_access::Environment;
use fitout_model::plan::Stage;
pub use lambda::{serve_finish, serve_plan, serve_remove, serve_rollout, serve_stage, serve_trigger};
pub use rollout::{Gate, Standing};
pub use run::{Next, Run, load};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
pub use trigger::Triggered;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Plan,
    Stage(Stage),
    /// Serves every stage that deletes; the state machine says which.
    Remove,
    Finish,
    /// Takes events and a custom resource's requests, and watches the runs that stacks wait on.
    Trigger,
    Rollout,
}

impl Function {
    pub const ALL: [Self; 14] = [
        Self::Trigger,
        Self::Rollout,
        Self::Plan,
        Self::Stage(Stage::ControlPlane),
        Self::Stage(Stage::Access),
        Self::Stage(Stage::Roles),
        Self::Stage(Stage::ServiceAccounts),
        Self::Stage(Stage::AddonsBeforeNodes),
        Self::Stage(Stage::NodeNetworking),
        Self::Stage(Stage::NodeGroups),
        Self::Stage(Stage::AddonsAfterNodes),
        Self::Stage(Stage::Rest),
        Self::Remove,
        Self::Finish,
    ];

    /// `${NAMEFunction}` stands for its ARN in the state machine's definition.
    pub fn name(self) -> String {
        match self {
            Self::Stage(stage) => format!("{stage:?}"),
            _ => format!("{self:?}"),
        }
    }

    pub fn from_placeholder(resource: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|function| resource == format!("${{{}Function}}", function.name()))
    }

    pub async fn invoke(self, environment: &Environment, payload: Value) -> Result<Value, FunctionError> {
        match self {
            Self::Plan => handle_plan(environment, payload).await,
            Self::Stage(stage) => handle_stage(stage, environment, payload).await,
            Self::Remove => handle_remove(environment, payload).await,
            Self::Trigger => handle_trigger(environment, payload).await,
            Self::Rollout => handle_rollout(environment, payload).await,
            Self::Finish => handle_finish(environment, payload).await,
        }
    }
}

async fn handle_plan(environment: &Environment, payload: Value) -> Result<Value, FunctionError> {
    reply(Box::pin(plan::plan(environment, parse(payload)?)).await?)
}

async fn handle_stage(stage: Stage, environment: &Environment, payload: Value) -> Result<Value, FunctionError> {
    reply(Box::pin(pass::pass(environment, stage, parse(payload)?)).await?)
}

async fn handle_remove(environment: &Environment, payload: Value) -> Result<Value, FunctionError> {
    #[derive(serde::Deserialize)]
    struct Payload {
        stage: Stage,
        run: Run,
    }
    let Payload { stage, run } = parse(payload)?;
    reply(Box::pin(pass::pass(environment, stage, run)).await?)
}

async fn handle_trigger(environment: &Environment, mut payload: Value) -> Result<Value, FunctionError> {
    match payload.get_mut("watch") {
        Some(watch) => reply(Box::pin(stack::watch(environment, parse(watch.take())?)).await?),
        None => reply(Box::pin(trigger::trigger(environment, payload)).await?),
    }
}

async fn handle_rollout(environment: &Environment, payload: Value) -> Result<Value, FunctionError> {
    Box::pin(rollout::rollout(environment, parse(payload)?)).await
}

async fn handle_finish(environment: &Environment, payload: Value) -> Result<Value, FunctionError> {
    reply(Box::pin(finish::finish(environment, parse(payload)?)).await?)
}

fn parse<T: DeserializeOwned>(payload: Value) -> Result<T, FunctionError> {
    serde_json::from_value(payload).map_err(|error| FunctionError::BadPayload(error.to_string()))
}

fn reply(output: impl Serialize) -> Result<Value, FunctionError> {
    Ok(serde_json::to_value(output)?)
}
