//! The interpreter.

use std::{cell::Cell, time::Duration};

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::{
    Definition,
    definition::{Catcher, Jitter, State, Task},
    path::Path,
};

const MAX_PAYLOAD: usize = 256 * 1024;
const MAX_HISTORY_EVENTS: u32 = 25_000;
const INLINE_CONCURRENCY: usize = 40;
const RUNTIME: &str = "States.Runtime";
const DATA_LIMIT: &str = "States.DataLimitExceeded";

/// What a Task state's `Resource` stands for.
pub trait Tasks {
    fn invoke(&self, resource: &str, payload: Value) -> impl Future<Output = Result<Value, Failure>>;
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
    tasks: &'a T,
    context: Value,
    transition_time: Duration,
    transitions: Cell<u32>,
    history_events: Cell<u32>,
    largest_payload: Cell<usize>,
}

impl Definition {
    pub async fn run(&self, execution: Execution, tasks: &impl Tasks) -> Finished {
        let Execution { id, start_time, input, transition_time } = execution;
        let context = json!({"Execution": {"Id": id, "StartTime": start_time, "Input": input}});
        let machine = Machine {
            tasks,
            context,
            transition_time,
            transitions: Cell::new(0),
            history_events: Cell::new(2),
            largest_payload: Cell::new(0),
        };
        let outcome = machine.run(self, input).await;
        Finished {
            outcome,
            transitions: machine.transitions.get(),
            history_events: machine.history_events.get(),
            largest_payload: machine.largest_payload.get(),
        }
    }
}

impl<T: Tasks> Machine<'_, T> {
    async fn run(&self, definition: &Definition, input: Value) -> Result<Value, Failure> {
        let (mut name, mut data) = (&definition.start_at, self.within_limit(input)?);
        loop {
            let state =
                definition.states.get(name).ok_or_else(|| Failure::runtime(format!("there is no state {name}")))?;
            self.transitions.set(self.transitions.get() + 1);
            self.record(2)?;
            tokio::time::sleep(self.transition_time).await;
            let next;
            (next, data) = match state {
                State::Pass { parameters, next, .. } => {
                    (Some(next), parameters.fill(&data, &self.context).map_err(Failure::runtime)?)
                }
                State::Task(task) => self.task(task, data).await?,
                State::Map { items_path, max_concurrency, item_processor, catch, next, .. } => {
                    let items = self
                        .select(items_path, &data)?
                        .as_array()
                        .cloned()
                        .ok_or_else(|| Failure::runtime("ItemsPath must select a list".into()))?;
                    match self.map(item_processor, items, *max_concurrency).await {
                        Ok(()) => (Some(next), data),
                        Err(failure) => self.catch(catch, failure, data)?,
                    }
                }
                State::Choice { choices, default } => {
                    let mut chosen = default;
                    for rule in choices {
                        if *self.select(&rule.variable, &data)? == *rule.string_equals {
                            chosen = &rule.next;
                            break;
                        }
                    }
                    (Some(chosen), data)
                }
                State::Wait { seconds_path, next } => {
                    let seconds = self.select(seconds_path, &data)?.as_u64();
                    let seconds =
                        seconds.ok_or_else(|| Failure::runtime("SecondsPath must select a whole number".into()))?;
                    tokio::time::sleep(Duration::from_secs(seconds)).await;
                    (Some(next), data)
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
            let Some(next) = next else { return Ok(data) };
            name = next;
        }
    }

    /// As in Step Functions, one item that fails stops the others, and the results count against the payload.
    async fn map(&self, processor: &Definition, items: Vec<Value>, concurrency: usize) -> Result<(), Failure> {
        self.record(2 + 2 * items.len() as u32)?;
        let at_once = if (1..INLINE_CONCURRENCY).contains(&concurrency) { concurrency } else { INLINE_CONCURRENCY };
        let results: Vec<Value> = stream::iter(items)
            .map(|item| self.run(processor, item).boxed_local())
            .buffer_unordered(at_once)
            .try_collect()
            .await?;
        self.within_limit(results.into()).map(drop)
    }

    async fn task<'d>(&self, task: &'d Task, input: Value) -> Result<(Option<&'d String>, Value), Failure> {
        let payload = match &task.parameters {
            Some(template) => self.within_limit(template.fill(&input, &self.context).map_err(Failure::runtime)?)?,
            None => input.clone(),
        };
        let mut retries = vec![0; task.retry.len()];
        let failure = loop {
            // One that waits for a job also records that it was submitted.
            self.record(if task.resource.contains(".sync") { 4 } else { 3 })?;
            let failure = match self
                .tasks
                .invoke(&task.resource, payload.clone())
                .await
                .and_then(|result| self.within_limit(result))
            {
                Ok(result) => return Ok((task.next.as_ref(), if task.drops_result { input } else { result })),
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
        self.catch(&task.catch, failure, input)
    }

    fn catch<'d>(
        &self,
        catchers: &'d [Catcher],
        failure: Failure,
        input: Value,
    ) -> Result<(Option<&'d String>, Value), Failure> {
        let Some(catcher) = catchers.iter().find(|catcher| failure.matches(&catcher.error_equals)) else {
            return Err(failure);
        };
        let Some(path) = &catcher.result_path else { return Ok((Some(&catcher.next), input)) };
        let caught = path.place(input, json!({"Error": failure.error, "Cause": failure.cause}));
        Ok((
            Some(&catcher.next),
            self.within_limit(caught.map_err(|cause| Failure::new("States.ResultPathMatchFailure", cause))?)?,
        ))
    }

    fn select<'v>(&'v self, path: &Path, data: &'v Value) -> Result<&'v Value, Failure> {
        path.select(data, &self.context).map_err(Failure::runtime)
    }

    fn within_limit(&self, payload: Value) -> Result<Value, Failure> {
        let size = payload.to_string().len();
        self.largest_payload.set(self.largest_payload.get().max(size));
        if size > MAX_PAYLOAD {
            return Err(Failure::new(
                DATA_LIMIT,
                format!("a payload of {size} bytes is over the limit of {MAX_PAYLOAD}"),
            ));
        }
        Ok(payload)
    }

    fn record(&self, events: u32) -> Result<(), Failure> {
        self.history_events.set(self.history_events.get() + events);
        if self.history_events.get() > MAX_HISTORY_EVENTS {
            return Err(Failure::runtime(format!(
                "the execution reached the limit of {MAX_HISTORY_EVENTS} history events"
            )));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
