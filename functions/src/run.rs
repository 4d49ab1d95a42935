//! The payload that passes from state to state.

use fitout_access::{Environment, Store, seconds_of};
use fitout_model::{
    base::{code::Code, problem::Problem, timeouts::Wait},
    engine::{
        options::Command,
        pace::{MAX_PASSES, min_interval},
        plan::{PLAN_FORMAT, Plan},
        progress::Progress,
        report::Blueprint,
        stage::Stage,
    },
    fleet::{
        layout::{Target, plan_only_key, run_key},
        lock::Lease,
    },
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
    /// Set by the state machine that can only plan.
    pub plan_only: bool,
    /// The cluster's lock, once the run has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<Lease>,
    /// Whether it has noted itself as the cluster's last run.
    pub is_noted: bool,
    /// As in the report.
    pub was_bare: bool,
    pub next: Next,
    /// With `Continue`, the stage to go to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    pub wait_seconds: u32,
    pub passes: u32,
    /// What Plan is waiting for, before there are tasks to show it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
    /// How many plans have been stored.
    pub plans: u32,
    pub plan_uri: String,
    /// The stages that have led back to Plan.
    pub planned_after: Vec<Stage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blueprint: Option<Blueprint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// Whether Plan has stored a report of why it stopped the run.
    pub stopped: bool,
    /// Only part of it, if `progress_uris` names the rest. `load_progress` gives the whole.
    pub progress: Progress,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub progress_uris: Vec<String>,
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
    /// The stage has made something readable that the plan could not read, such as the cluster.
    PlanAgain,
    /// A rollout's gate has clusters to look at, and no run to start.
    Check,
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

    /// Ends a pass that would like the next one in `seconds`.
    pub(crate) fn count_pass(&mut self, next: Next, seconds: u32) {
        self.passes += 1;
        (self.next, self.wait_seconds) = (next, seconds.max(min_interval(self.passes)));
    }

    pub(crate) fn out_of_history(&self) -> Option<Problem> {
        let message = format!("the run has looked {MAX_PASSES} times, and Step Functions keeps no longer history");
        (self.passes >= MAX_PASSES)
            .then(|| Problem::new(Code::TimedOut, &self.target.cluster, message, "Run again; finished work is kept."))
    }

    /// How long Plan has been at this wait.
    pub(crate) fn waited_for(&self, wait: Wait, environment: &Environment) -> f64 {
        let waiting = self.waiting.as_ref().filter(|waiting| waiting.wait == wait);
        waiting.map_or(0.0, |waiting| self.elapsed(environment) - waiting.since)
    }

    /// When the execution began, in Unix seconds.
    pub(crate) fn began(&self) -> f64 {
        seconds_of(&self.started_at).unwrap_or_default()
    }

    pub(crate) fn key(&self, file: &str) -> String {
        if self.plan_only { plan_only_key(&self.execution, file) } else { run_key(&self.execution, file) }
    }

    pub async fn load_plan(&self, environment: &Environment) -> Result<Plan, FunctionError> {
        let plan: Plan = load(environment, &self.plan_uri).await?;
        if plan.format > PLAN_FORMAT {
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

pub(crate) async fn read<T: DeserializeOwned>(store: &Store, key: &str) -> Result<Option<T>, FunctionError> {
    Ok(store.get(key).await?.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
}

pub(crate) async fn save(store: &Store, key: &str, value: &impl Serialize) -> Result<(), FunctionError> {
    Ok(store.put(key, serde_json::to_vec(value)?).await?)
}

pub(crate) fn seconds_since(timestamp: &str, environment: &Environment) -> f64 {
    let elapsed = seconds_of(timestamp).map_or(0.0, |start| environment.seconds() - start);
    (elapsed.max(0.0) * 1000.0).round() / 1000.0
}
