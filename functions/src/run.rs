//! The payload that passes from state to state.

use fitout_access::{Environment, Store, seconds_of};
use fitout_model::{
    blueprint::Blueprint,
    layout::{Target, run_key},
    options::Wait,
    plan::{self, Plan},
    progress::Progress,
    request::Command,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::FunctionError;

pub(crate) const REQUEST: &str = "spec.json";
pub(crate) const REPORT: &str = "report.json";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    /// The execution's ARN.
    pub execution: String,
    pub started_at: String,
    pub target: Target,
    pub command: Command,
    pub next: Next,
    pub wait_seconds: u32,
    /// What Plan is waiting for, before there are tasks to show it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
    /// How many plans have been stored. Creating the cluster, and getting access to Kubernetes, each lead to another.
    pub plans: u32,
    pub plan_uri: String,
    pub asked_for_access: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blueprint: Option<Blueprint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// Whether Plan has stored a report of why it stopped the run.
    pub stopped: bool,
    pub progress: Progress,
    /// Put here by a Catch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Caught>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waiting {
    pub wait: Wait,
    pub what: String,
    pub since: f64,
}

/// A function's answer to the Choice state that follows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Next {
    #[default]
    Continue,
    /// Invoke this function again after `waitSeconds`.
    Wait,
    /// The control plane has to be created first.
    CreateCluster,
    /// The plan needs the Kubernetes API, and has no access to it yet.
    GetAccess,
    /// There is a cluster or access now, so what the plan could not read can be read.
    PlanAgain,
    /// Only the stages that remove have anything to do.
    Remove,
    /// Nothing is left to do, or nothing can be done.
    Finish,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Caught {
    pub error: Option<String>,
    pub cause: Option<String>,
}

impl Run {
    /// Seconds since the execution began.
    pub fn elapsed(&self, environment: &Environment) -> f64 {
        seconds_since(&self.started_at, environment)
    }

    /// When the execution began, in Unix seconds.
    pub(crate) fn began(&self) -> f64 {
        seconds_of(&self.started_at).unwrap_or_default()
    }

    pub(crate) fn key(&self, file: &str) -> String {
        run_key(&self.execution, file)
    }

    pub async fn load_plan(&self, environment: &Environment) -> Result<Plan, FunctionError> {
        let plan: Plan = load(environment, &self.plan_uri).await?;
        if plan.format > plan::FORMAT {
            return Err(FunctionError::Internal(format!(
                "the plan is in format {}, which a newer fitout wrote",
                plan.format
            )));
        }
        Ok(plan)
    }
}

pub async fn load<T: DeserializeOwned>(environment: &Environment, uri: &str) -> Result<T, FunctionError> {
    let bytes = environment.store.read_uri(&environment.config, uri).await?;
    let bytes = bytes.ok_or_else(|| FunctionError::Internal(format!("{uri} no longer exists")))?;
    Ok(serde_json::from_slice(&bytes)?)
}

pub(crate) async fn save(store: &Store, key: &str, value: &impl Serialize) -> Result<(), FunctionError> {
    Ok(store.put(key, serde_json::to_vec(value)?).await?)
}

pub(crate) fn seconds_since(timestamp: &str, environment: &Environment) -> f64 {
    let elapsed = seconds_of(timestamp).map_or(0.0, |start| environment.seconds() - start);
    (elapsed.max(0.0) * 1000.0).round() / 1000.0
}
