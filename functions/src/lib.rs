//! The Lambda functions, one for each stage. Each makes one pass and never sleeps: the state machine does the waiting.
//!
//! The handlers are plain functions, so that the embedded runner calls the same code that Lambda does.

mod error;
mod finish;
mod lambda;
mod pass;
mod plan;
mod run;
mod task;

pub use error::FunctionError;
pub use finish::Ending;
use fitout_access::Environment;
use fitout_model::plan::Stage;
pub use lambda::serve;
pub use run::{Next, Run};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Plan,
    Stage(Stage),
    Finish,
}

impl Function {
    /// By the placeholder that stands for its ARN in the state machine's definition.
    pub const BY_PLACEHOLDER: [(&'static str, Self); 9] = [
        ("PlanFunction", Self::Plan),
        ("AccessFunction", Self::Stage(Stage::Access)),
        ("RolesFunction", Self::Stage(Stage::Roles)),
        ("ServiceAccountsFunction", Self::Stage(Stage::ServiceAccounts)),
        ("AddonsBeforeNodesFunction", Self::Stage(Stage::AddonsBeforeNodes)),
        ("NodeGroupsFunction", Self::Stage(Stage::NodeGroups)),
        ("AddonsAfterNodesFunction", Self::Stage(Stage::AddonsAfterNodes)),
        ("RestFunction", Self::Stage(Stage::Rest)),
        ("FinishFunction", Self::Finish),
    ];

    pub async fn invoke(self, environment: &Environment, payload: Value) -> Result<Value, FunctionError> {
        match self {
            Self::Plan => reply(Box::pin(plan::plan(environment, parse(payload)?)).await?),
            Self::Stage(stage) => reply(Box::pin(pass::pass(environment, stage, parse(payload)?)).await?),
            Self::Finish => reply(Box::pin(finish::finish(environment, parse(payload)?)).await?),
        }
    }
}

fn parse<T: DeserializeOwned>(payload: Value) -> Result<T, FunctionError> {
    serde_json::from_value(payload).map_err(|error| FunctionError::BadPayload(error.to_string()))
}

fn reply(output: impl Serialize) -> Result<Value, FunctionError> {
    Ok(serde_json::to_value(output)?)
}
