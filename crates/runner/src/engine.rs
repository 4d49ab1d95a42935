//! The interpreter.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    Definition,
    definition::{Jitter, State, Task},
    path::Path,
};

const LARGEST_PAYLOAD: usize = 256 * 1024;
const MOST_HISTORY_EVENTS: u32 = 25_000;
const RUNTIME: &str = "States.Runtime";
const DATA_LIMIT: &str = "States.DataLimitExceeded";

/// What a Task state's `Resource` stands for.
pub trait Tasks {
    fn invoke(&mut self, resource: &str, payload: Value) -> impl Future<Output = Result<Value, Failure>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub error: String,
    pub cause: String,
}

impl Failure {
    pub fn new(error: &str, cause: impl Into<String>) -> Self {
        Self { error: error.into(), cause: cause.into() }
    }

    fn runtime(cause: String) -> Self {
        Self::new(RUNTIME, cause)
    }

    /// `States.ALL` covers neither a broken path nor an oversized payload.
    fn matches(&self, names: &[String]) -> bool {
        let is_catchable = ![RUNTIME, DATA_LIMIT].contains(&self.error.as_str());
        names.iter().any(|name| *name == self.error || (name == "States.ALL" && is_catchable))
    }
}

pub struct Execution {
    pub id: String,
    /// RFC 3339.
    pub start_time: String,
    pub input: Value,
    /// How long entering a state takes. Nothing in real time; Step Functions' overhead in a simulation.
    pub transition_time: Duration,
}

#[derive(Debug)]
pub struct Finished {
    pub outcome: Result<Value, Failure>,
    /// States entered.
    pub transitions: u32,
    pub history_events: u32,
    /// In bytes.
    pub largest_payload: usize,
}

struct Machine<'a, T> {
    tasks: &'a mut T,
    context: Value,
    transitions: u32,
    history_events: u32,
    largest_payload: usize,
}

impl Definition {
    pub async fn run(&self, execution: Execution, tasks: &mut impl Tasks) -> Finished {
        let Execution { id, start_time, input, transition_time } = execution;
        let context = json!({"Execution": {"Id": id, "StartTime": start_time, "Input": input}});
        let mut machine = Machine { tasks, context, transitions: 0, history_events: 2, largest_payload: 0 };
        let outcome = machine.run(self, input, transition_time).await;
        let Machine { transitions, history_events, largest_payload, .. } = machine;
        Finished { outcome, transitions, history_events, largest_payload }
    }
}

impl<T: Tasks> Machine<'_, T> {
    async fn run(
        &mut self,
        definition: &Definition,
        input: Value,
        transition_time: Duration,
    ) -> Result<Value, Failure> {
        let (mut name, mut data) = (&definition.start_at, self.within_limit(input)?);
        loop {
            let state =
                definition.states.get(name).ok_or_else(|| Failure::runtime(format!("there is no state {name}")))?;
            self.transitions += 1;
            self.record(2)?;
            tokio::time::sleep(transition_time).await;
            (name, data) = match state {
                State::Pass { parameters, next, .. } => {
                    (next, parameters.fill(&data, &self.context).map_err(Failure::runtime)?)
                }
                State::Task(task) => self.task(task, data).await?,
                State::Choice { choices, default } => {
                    let mut chosen = default;
                    for rule in choices {
                        if *self.select(&rule.variable, &data)? == *rule.string_equals {
                            chosen = &rule.next;
                            break;
                        }
                    }
                    (chosen, data)
                }
                State::Wait { seconds_path, next } => {
                    let seconds = self.select(seconds_path, &data)?.as_u64();
                    let seconds =
                        seconds.ok_or_else(|| Failure::runtime("SecondsPath must select a whole number".into()))?;
                    tokio::time::sleep(Duration::from_secs(seconds)).await;
                    (next, data)
                }
                State::Succeed { output_path: Some(path) } => return self.select(path, &data).cloned(),
                State::Succeed { output_path: None } => return Ok(data),
                State::Fail { error, error_path, cause_path } => {
                    let text = |path: &Path| {
                        let text = self.select(path, &data)?.as_str().map(str::to_owned);
                        text.ok_or_else(|| Failure::runtime("a Fail state's paths must select strings".into()))
                    };
                    let error = error_path.as_ref().map(text).transpose()?.or(error.clone()).unwrap_or_default();
                    return Err(Failure {
                        error,
                        cause: cause_path.as_ref().map(text).transpose()?.unwrap_or_default(),
                    });
                }
            };
        }
    }

    async fn task<'d>(&mut self, task: &'d Task, input: Value) -> Result<(&'d String, Value), Failure> {
        let payload = match &task.parameters {
            Some(template) => self.within_limit(template.fill(&input, &self.context).map_err(Failure::runtime)?)?,
            None => input.clone(),
        };
        let mut retries = vec![0; task.retry.len()];
        let failure = loop {
            self.record(3)?;
            let failure = match self
                .tasks
                .invoke(&task.resource, payload.clone())
                .await
                .and_then(|result| self.within_limit(result))
            {
                Ok(result) => return Ok((&task.next, result)),
                Err(failure) => failure,
            };
            let retrier =
                task.retry.iter().zip(&mut retries).find(|(retrier, _)| failure.matches(&retrier.error_equals));
            let Some((retrier, made)) = retrier.filter(|(retrier, made)| **made < retrier.max_attempts) else {
                break failure;
            };
            let ceiling = (f64::from(retrier.interval_seconds) * retrier.backoff_rate.powi(*made))
                .min(retrier.max_delay_seconds.into());
            let share = if retrier.jitter_strategy == Jitter::Full { fastrand::f64() } else { 1.0 };
            *made += 1;
            tokio::time::sleep(Duration::try_from_secs_f64(ceiling * share).unwrap_or_default()).await;
        };
        let Some(catcher) = task.catch.iter().find(|catcher| failure.matches(&catcher.error_equals)) else {
            return Err(failure);
        };
        let caught = catcher.result_path.place(input, json!({"Error": failure.error, "Cause": failure.cause}));
        Ok((
            &catcher.next,
            self.within_limit(caught.map_err(|cause| Failure::new("States.ResultPathMatchFailure", cause))?)?,
        ))
    }

    fn select<'v>(&'v self, path: &Path, data: &'v Value) -> Result<&'v Value, Failure> {
        path.select(data, &self.context).map_err(Failure::runtime)
    }

    fn within_limit(&mut self, payload: Value) -> Result<Value, Failure> {
        let size = payload.to_string().len();
        self.largest_payload = self.largest_payload.max(size);
        if size > LARGEST_PAYLOAD {
            return Err(Failure::new(
                DATA_LIMIT,
                format!("a payload of {size} bytes is over the limit of {LARGEST_PAYLOAD}"),
            ));
        }
        Ok(payload)
    }

    fn record(&mut self, events: u32) -> Result<(), Failure> {
        self.history_events += events;
        if self.history_events > MOST_HISTORY_EVENTS {
            return Err(Failure::runtime(format!(
                "the execution reached the limit of {MOST_HISTORY_EVENTS} history events"
            )));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
