//! Runs the state machines in this process, against real or simulated AWS.

use std::{cell::RefCell, collections::BTreeMap, convert::Infallible, time::Duration};

use fitout_access::Environment;
use fitout_functions::{Ending, Function, Gate, Lane, Run, after_interruption};
use fitout_model::{
    base::problem::{Problem, internal_problem},
    engine::report::Report,
    fleet::{hub::Machine, layout::answer_key},
};
use fitout_runner::{Finished, Machines, Platform};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::{
    display::Screen,
    engine::{Job, whole},
    fleet::Fleet,
};

pub struct Embedded {
    pub environment: Environment,
    /// In a simulation, the worlds that the runs take place in.
    fleet: Option<Fleet>,
    /// The runs that have a plan and have not ended, by execution.
    under_way: RefCell<BTreeMap<String, Run>>,
}

impl Embedded {
    pub fn on_the_network(environment: Environment) -> Self {
        Self { environment, fleet: None, under_way: RefCell::default() }
    }

    pub fn simulated(fleet: Fleet) -> Self {
        Self { environment: fleet.environment(None, &Value::Null), fleet: Some(fleet), under_way: RefCell::default() }
    }

    /// After an interruption, does for each run what Finish could not.
    pub async fn clean_up(&self) -> Vec<Problem> {
        let runs = self.under_way.take();
        let problems = runs.values().map(|run| after_interruption(&self.environment, run));
        futures::future::join_all(problems).await.into_iter().flatten().collect()
    }

    pub async fn execute(&self, job: Job<'_>, screen: &mut Screen) -> Report {
        let name = job.new_name(self.environment.now());
        match job.input(&self.environment.store, &name).await {
            Ok(input) => self.run(job.machine(), &name, input, Some(screen)).await,
            Err(error) => Report::failed(internal_problem("fitout", error.to_string())),
        }
    }

    pub async fn run(&self, machine: Machine, id: &str, input: Value, screen: Option<&mut Screen>) -> Report {
        // What entering a state costs in Step Functions, roughly.
        let machines = match Machines::new(Duration::from_millis(if self.fleet.is_some() { 30 } else { 0 })) {
            Ok(machines) => machines,
            Err(error) => return Report::failed(internal_problem("fitout", error.to_string())),
        };
        let observer = Observer {
            embedded: self,
            id,
            screen: screen.map(Mutex::new),
            ending: RefCell::new(None),
            began: self.environment.seconds(),
        };
        let Finished { outcome, transitions, .. } = tokio::select! {
            biased;
            finished = machines.execute(machine, id, input, &observer) => finished,
            never = observer.keep_time() => match never {},
        };
        match (observer.ending.take(), outcome) {
            (Some(ending), _) => Report {
                transitions: Some(transitions),
                report_uri: None,
                ..whole(ending.report, &self.environment).await
            },
            (None, Err(failure)) => Report::failed(internal_problem(
                "fitout",
                format!("the execution failed with {}: {}", failure.error, failure.cause),
            )),
            (None, Ok(_)) => Report::failed(internal_problem("fitout", "the execution ended without a report")),
        }
    }
}

/// Follows one execution, and what those nested in it wait for.
struct Observer<'a> {
    embedded: &'a Embedded,
    id: &'a str,
    screen: Option<Mutex<&'a mut Screen>>,
    ending: RefCell<Option<Ending>>,
    /// Unix seconds.
    began: f64,
}

impl Observer<'_> {
    fn seconds(&self) -> f64 {
        self.embedded.environment.seconds() - self.began
    }

    async fn follow_rollout(&self, output: &Value, screen: &mut Screen) {
        if let Ok(lane) = Lane::deserialize(output) {
            return screen.follow_lane(&lane, self.seconds());
        }
        let Ok(gate) = Gate::deserialize(output) else { return };
        screen.follow_rollout(&gate, self.seconds());
        // Nobody else can reach this process's store. A simulation never asks.
        if let Some(wave) = gate.awaited_wave() {
            let is_approved = self.embedded.fleet.is_some() || screen.ask(&format!("Start wave {wave}?")).await;
            // If this fails, the gate asks again.
            let _ = self
                .embedded
                .environment
                .store
                .put(&answer_key(&gate.execution, wave), is_approved.to_string().into())
                .await;
        }
    }

    async fn keep_time(&self) -> Infallible {
        let Some(screen) = &self.screen else { return std::future::pending().await };
        let interval = Duration::from_secs(if self.embedded.fleet.is_some() { 5 } else { 1 });
        loop {
            tokio::time::sleep(interval).await;
            screen.lock().await.tick(self.seconds());
        }
    }
}

impl Platform for Observer<'_> {
    fn environment(&self, function: Function, input: &Value) -> Environment {
        self.embedded
            .fleet
            .as_ref()
            .map_or_else(|| self.embedded.environment.clone(), |fleet| fleet.environment(Some(function), input))
    }

    async fn saw(&self, execution: &str, function: Function, output: &Value) {
        if !matches!(function, Function::Finish | Function::Rollout | Function::Trigger)
            && let Ok(run) = Run::deserialize(output)
        {
            self.embedded.under_way.borrow_mut().insert(execution.into(), run);
        }
        if execution != self.id {
            let Some(screen) = &self.screen else { return };
            return match Run::deserialize(output).ok().filter(|_| function != Function::Finish) {
                Some(run) => screen.lock().await.follow_nested(&run, self.seconds(), &self.embedded.environment).await,
                None => screen.lock().await.stop_following_nested(|it| it == execution),
            };
        }
        if let Ok(ending) = Ending::deserialize(output) {
            self.ending.replace(Some(ending));
        } else if let Some(screen) = &self.screen {
            let (mut screen, environment) = (screen.lock().await, &self.embedded.environment);
            match function {
                Function::Rollout => self.follow_rollout(output, &mut screen).await,
                _ => {
                    if let Ok(run) = Run::deserialize(output) {
                        screen.follow(&run, run.elapsed(environment), environment).await;
                    }
                }
            }
        }
    }

    fn ended(&self, execution: &str, finished: &Finished) {
        self.embedded.under_way.borrow_mut().remove(execution);
        if let Some(fleet) = self.embedded.fleet.as_ref().filter(|fleet| fleet.hub.is_some()) {
            let failure = finished.outcome.clone().err().map(|failure| (failure.error, failure.cause));
            fleet.first().0.end_execution(execution, failure);
        }
    }
}
