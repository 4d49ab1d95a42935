//! Runs the state machine in this process, against real or simulated AWS.

use std::time::Duration;

use aws_config::Region;
use fitout_access::{Environment, Store, network, sdk_settings};
use fitout_functions::{Ending, Function, Run};
use fitout_model::{
    report::{Report, internal_problem},
    request::Request,
};
use fitout_runner::{CLUSTER_DEFINITION, Definition, Execution, Handlers};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{display::Screen, simulation::Simulation};

/// A spec above this size goes through the store, since an execution's input holds 256 KiB at most.
const LARGEST_INLINE_INPUT: usize = 128 * 1024;

pub struct Embedded {
    environment: Environment,
    transition_time: Duration,
}

impl Embedded {
    pub async fn local(region: Option<String>) -> Self {
        let connector = network();
        // Credentials that come from STS need a region, and the file's will do when none is configured.
        let region = aws_config::meta::region::RegionProviderChain::first_try(region.map(Region::new));
        let config = sdk_settings(&connector).region(region).load().await;
        let environment = Environment { config, connector, kubernetes_in_process: false, store: Store::memory() };
        Self { environment, transition_time: Duration::ZERO }
    }

    pub fn simulated(simulation: &Simulation) -> Self {
        Self { environment: simulation.environment(), transition_time: Duration::from_millis(30) }
    }

    pub async fn execute(&self, request: &Request, screen: &mut Screen) -> Report {
        self.try_execute(request, screen)
            .await
            .unwrap_or_else(|message| Report::failed(internal_problem("fitout", message)))
    }

    async fn try_execute(&self, request: &Request, screen: &mut Screen) -> Result<Report, String> {
        let environment = &self.environment;
        let definition = Definition::parse(CLUSTER_DEFINITION).map_err(|error| error.to_string())?;
        let start_time = humantime::format_rfc3339_millis(environment.now()).to_string();
        let id = format!("embedded:{}-{:08x}", environment.seconds() as u64, fastrand::u32(..));
        let input = stage_input(request, &environment.store, &format!("specs/{id}.yaml")).await?;

        let mut ending = None;
        let on_output = async |function: Function, output: &Value| match function {
            Function::Finish => ending = Ending::deserialize(output).ok(),
            _ => {
                if let Ok(run) = Run::deserialize(output) {
                    screen.follow(&run, run.elapsed(environment), &environment.store).await;
                }
            }
        };
        let execution = Execution { id, start_time, input, transition_time: self.transition_time };
        let finished = definition.run(execution, &mut Handlers { environment, on_output }).await;
        match (ending, finished.outcome) {
            (Some(ending), _) => Ok(Report { transitions: Some(finished.transitions), ..ending.report }),
            (None, Err(failure)) => Err(format!("the execution failed with {}: {}", failure.error, failure.cause)),
            (None, Ok(_)) => Err("the execution ended without a report".into()),
        }
    }
}

async fn stage_input(request: &Request, store: &Store, key: &str) -> Result<Value, String> {
    let input = json!(request);
    match request.spec.as_ref().and_then(Value::as_str).filter(|_| input.to_string().len() > LARGEST_INLINE_INPUT) {
        None => Ok(input),
        Some(text) => {
            store.put(key, text.into()).await.map_err(|error| error.to_string())?;
            Ok(json!(Request { spec: None, spec_uri: Some(store.uri_of(key)), ..request.clone() }))
        }
    }
}
