//! The Lambda functions, one for each stage. Each makes one pass and never sleeps: the state machine does the waiting.
//!
//! The handlers are plain functions, so that the embedded runner calls the same code that Lambda does.

mod error;
mod finish;
mod health;
mod import;
mod intake;
mod inventory;
mod lambda;
mod lock;

mod own_access;
mod pass;
mod pins;
mod plan;
mod progress;
mod readiness;
mod rollout;
mod run;
mod saved;
mod senders;
mod stack;
mod task;
mod trigger;
mod turn;

pub use error::FunctionError;
pub use finish::{Ending, after_interruption};
use fitout_access::Environment;
use fitout_model::{
    base::text::pascal_case,
    engine::stage::{Stage, Worker},
};
pub use lambda::{serve_finish, serve_plan, serve_relay, serve_rollout, serve_stage, serve_trigger};
pub use rollout::{Gate, Lane, NestedRun, Standing};
pub use run::{Next, Run, load};
pub use saved::whole_rollout;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use strum::VariantArray;
pub use trigger::Triggered;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Plan,
    /// Makes a pass of the stage that the state machine names.
    Worker(Worker),
    Finish,
    /// Takes events and a custom resource's requests, and watches the runs that stacks wait on.
    Trigger,
    Rollout,
}

impl Function {
    pub fn all() -> impl Iterator<Item = Self> {
        let workers = Worker::VARIANTS.iter().copied().map(Self::Worker);
        [Self::Trigger, Self::Rollout, Self::Plan].into_iter().chain(workers).chain([Self::Finish])
    }

    /// That of its binary, after `fitout-`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Worker(worker) => worker.into(),
            Self::Finish => "finish",
            Self::Trigger => "trigger",
            Self::Rollout => "rollout",
        }
    }

    /// `${PlanFunction}` stands for an ARN in the state machine's definition.
    pub fn from_placeholder(resource: &str) -> Option<Self> {
        Self::all().find(|function| resource == format!("${{{}Function}}", pascal_case(function.name())))
    }

    pub async fn invoke(self, environment: &Environment, payload: Value) -> Result<Value, FunctionError> {
        match self {
            Self::Plan => handle_plan(environment, payload).await,
            Self::Worker(_) => handle_stage(environment, payload).await,
            Self::Trigger => handle_trigger(environment, payload).await,
            Self::Rollout => handle_rollout(environment, payload).await,
            Self::Finish => handle_finish(environment, payload).await,
        }
    }
}

async fn handle_plan(environment: &Environment, payload: Value) -> Result<Value, FunctionError> {
    reply(Box::pin(plan::plan(environment, parse(payload)?)).await?)
}

async fn handle_stage(environment: &Environment, payload: Value) -> Result<Value, FunctionError> {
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
