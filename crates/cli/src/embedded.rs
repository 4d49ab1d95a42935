//! Runs the state machine in this process, against real or simulated AWS.

use std::time::Duration;

use fitout_access::Environment;
use fitout_functions::{Ending, Function, Run};
use fitout_model::{
    report::{Report, internal_problem},
    request::Request,
};
use fitout_runner::{CLUSTER_DEFINITION, Definition, Execution, Handlers};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    display::Screen,
    engine::{input_for, new_run_name, whole},
};

pub struct Embedded {
    pub environment: Environment,
    pub transition_time: Duration,
}

impl Embedded {
    pub async fn execute(&self, request: &Request, cluster: &str, screen: &mut Screen) -> Report {
        self.try_execute(request, cluster, screen)
            .await
            .unwrap_or_else(|message| Report::failed(internal_problem("fitout", message)))
    }

    async fn try_execute(&self, request: &Request, cluster: &str, screen: &mut Screen) -> Result<Report, String> {
        let environment = &self.environment;
        let definition = Definition::parse(CLUSTER_DEFINITION).map_err(|error| error.to_string())?;
        let start_time = humantime::format_rfc3339_millis(environment.now()).to_string();
        let id = new_run_name(cluster, request.action, environment.now());
        let input = input_for(request, &environment.store, &id).await.map_err(|error| error.to_string())?;

        let mut ending = None;
        let on_output = async |function: Function, output: &Value| match function {
            Function::Finish => ending = Ending::deserialize(output).ok(),
            _ => {
                if let Ok(run) = Run::deserialize(output) {
                    screen.follow(&run, run.elapsed(environment), environment).await;
                }
            }
        };
        let execution = Execution { id, start_time, input, transition_time: self.transition_time };
        let finished = definition.run(execution, &mut Handlers { environment, on_output }).await;
        match (ending, finished.outcome) {
            (Some(ending), _) => Ok(Report {
                transitions: Some(finished.transitions),
                report_uri: None,
                ..whole(ending.report, environment).await
            }),
            (None, Err(failure)) => Err(format!("the execution failed with {}: {}", failure.error, failure.cause)),
            (None, Ok(_)) => Err("the execution ended without a report".into()),
        }
    }
}
