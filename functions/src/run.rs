//! The payload that passes from state to state.

use fitout_access::{Environment, Store, seconds_of};
use fitout_model::{
    plan::{self, Plan},
    progress::Progress,
    request::Command,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::FunctionError;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    /// The execution's ARN.
    pub execution: String,
    pub started_at: String,
    pub cluster: String,
    pub command: Command,
    pub next: Next,
    pub wait_seconds: u32,
    /// What Plan is waiting for, before there are tasks to show it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
    /// How many plans have been stored. Getting access to Kubernetes leads to a second.
    pub plans: u32,
    /// Whether Plan has stored a report of why it stopped the run.
    pub stopped: bool,
    pub progress: Progress,
    /// Put here by a Catch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Caught>,
}

/// A function's answer to the Choice state that follows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Next {
    #[default]
    Continue,
    /// Invoke this function again after `waitSeconds`.
    Wait,
    /// The plan needs the Kubernetes API, and has no access to it yet.
    GetAccess,
    /// There is access now, so what the plan could not read can be read.
    PlanAgain,
    /// Nothing is left to do, or nothing can be done.
    Finish,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Caught {
    pub error: Option<String>,
    pub cause: Option<String>,
}

impl Run {
    /// Seconds since the execution began.
    pub fn elapsed(&self, environment: &Environment) -> f64 {
        let elapsed = seconds_of(&self.started_at).map_or(0.0, |start| environment.seconds() - start);
        (elapsed.max(0.0) * 1000.0).round() / 1000.0
    }

    pub(crate) fn key(&self, file: &str) -> String {
        format!("runs/{}/{file}", self.execution.rsplit(':').next().unwrap_or_default())
    }

    pub(crate) fn plan_key(&self) -> String {
        self.key(&format!("plan-{}.json", self.plans))
    }

    pub async fn load_plan(&self, store: &Store) -> Result<Plan, FunctionError> {
        let plan: Plan = load(store, &self.plan_key()).await?;
        if plan.format > plan::FORMAT {
            return Err(FunctionError::Internal(format!(
                "the plan is in format {}, which a newer fitout wrote",
                plan.format
            )));
        }
        Ok(plan)
    }
}

pub(crate) async fn load<T: DeserializeOwned>(store: &Store, key: &str) -> Result<T, FunctionError> {
    let bytes =
        store.get(key).await?.ok_or_else(|| FunctionError::Internal(format!("{key} is no longer in the store")))?;
    Ok(serde_json::from_slice(&bytes)?)
}

pub(crate) async fn save(store: &Store, key: &str, value: &impl Serialize) -> Result<(), FunctionError> {
    Ok(store.put(key, serde_json::to_vec(value)?).await?)
}
