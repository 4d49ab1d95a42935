//! A deployed fitout: finding it, starting runs on it and following them.

use std::time::{Duration, Instant};

use aws_sdk_sfn::{Client, operation::describe_execution::DescribeExecutionOutput, types::ExecutionStatus};
use fitout_access::{Bucket, Environment, OrCallError, Store, if_found};
use fitout_functions::{Ending, Gate, Lane, NestedRun, Run};
use fitout_model::{
    base::{
        call::{CallError, Fault},
        code::Code,
        problem::{Findings, Problem, internal_problem},
    },
    engine::report::{Report, Status},
    fleet::{
        hub::Machine,
        layout::{ROLLOUT, run_key, run_name},
    },
};

use crate::{
    args::AwsArgs,
    display::{MOST_FOLLOWED, Screen},
    engine::{self, Job, whole},
};

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// Step Functions is eventually consistent, and is given this long to show a new execution or the end of its history.
const LAG: Duration = Duration::from_secs(30);
const BUCKET_TAG: &str = "fitout:bucket";

pub struct Installation {
    pub environment: Environment,
    client: Client,
    machine: String,
    pub bucket: Bucket,
    /// The flags that lead to this installation again, for commands that the user is told to run.
    flags: String,
}

impl Installation {
    /// `fallback_region` is used when neither a flag, a variable nor the profile gives one.
    pub async fn find(args: &AwsArgs, fallback_region: Option<String>) -> Result<Self, Problem> {
        let name = &args.installation;
        let missing = |message: String| {
            let fix = "Deploy one with infra/deploy, or point at yours with --region, --profile or --installation. \
                       With nothing deployed, --local runs from this machine and --simulate rehearses.";
            Problem::new(Code::NoInstallation, name, message, fix)
        };
        let mut environment = engine::on_the_network(args, fallback_region).await;
        let region = environment
            .config
            .region()
            .map(ToString::to_string)
            .ok_or_else(|| missing("no AWS region is configured".into()))?;
        let unusable = |error: CallError| error.problem(name);
        let caller = environment.caller_arn().await.map_err(unusable)?;
        let [partition, account] = [1, 4].map(|part| caller.split(':').nth(part).unwrap_or_default());
        let machine = format!("arn:{partition}:states:{region}:{account}:stateMachine:{name}");
        let client = Client::new(&environment.config);
        let tags = if_found(client.list_tags_for_resource().resource_arn(&machine).send().await.or_call_error())
            .map_err(unusable)?;
        let bucket = tags
            .into_iter()
            .flat_map(|reply| reply.tags)
            .flatten()
            .find(|tag| tag.key() == Some(BUCKET_TAG))
            .and_then(|tag| tag.value);
        let bucket =
            bucket.ok_or_else(|| missing(format!("account {account} has no installation named {name} in {region}")))?;
        let bucket = Bucket::new(&environment.config, &bucket);
        environment.store = Store::Bucket(bucket.clone());
        let profile = args.profile.as_ref().map_or(String::new(), |profile| format!(" --profile {profile}"));
        let named = if name == "fitout" { String::new() } else { format!(" --installation {name}") };
        Ok(Self { environment, client, machine, bucket, flags: format!("--region {region}{profile}{named}") })
    }

    /// `run` is a run's name or its execution's ARN.
    pub async fn describe(&self, run: &str) -> Result<Option<DescribeExecutionOutput>, CallError> {
        for machine in [Machine::Cluster, Machine::Plan, Machine::Rollout] {
            let arn = format!(
                "{}{}:{}",
                self.machine.replacen(":stateMachine:", ":execution:", 1),
                machine.suffix(),
                run_name(run)
            );
            if let Some(found) =
                if_found(self.client.describe_execution().execution_arn(arn).send().await.or_call_error())?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub async fn is_a_rollout(&self, run: &str) -> Result<bool, Problem> {
        match self.store().get(&run_key(run, ROLLOUT)).await {
            // That is how S3 says "not found" to a caller that may not list the bucket.
            Err(error) if error.fault == Fault::Denied => Ok(false),
            stored => stored.map(|it| it.is_some()).map_err(|error| error.problem(run)),
        }
    }

    pub fn store(&self) -> &Store {
        &self.environment.store
    }

    pub async fn existing(&self, run: &str) -> Result<DescribeExecutionOutput, Problem> {
        let unknown = || {
            Problem::new(
                Code::RunNotFound,
                run,
                "this installation has no such run",
                "`fitout status CLUSTER` lists a cluster's runs.",
            )
        };
        self.describe(run).await.map_err(|error| error.problem(run))?.ok_or_else(unknown)
    }

    pub async fn execute(&self, job: Job<'_>, screen: &mut Screen) -> Report {
        let name = job.new_name(self.environment.now());
        let start = async {
            let input = job.input(&self.environment.store, &name).await?;
            self.client
                .start_execution()
                .state_machine_arn(self.machine.clone() + job.machine().suffix())
                .name(&name)
                .input(input.to_string())
                .send()
                .await
                .or_call_error()
        };
        match start.await {
            Ok(started) => {
                screen.line(&format!("Run {name}"));
                self.follow(&started.execution_arn, screen).await
            }
            // The execution may have started although its reply was lost.
            Err(error) if error.is_transient() => Report::failed(error.problem(&name)),
            Err(error) => Report::refused(error.problem(&name)),
        }
    }

    /// Ctrl-C, or losing sight of the run, leaves it running.
    pub async fn follow(&self, execution: &str, screen: &mut Screen) -> Report {
        let mut last = Run::default();
        let problems = tokio::select! {
            ended = self.poll(execution, screen, &mut last) => match ended {
                Ok(report) => return report,
                Err(error) => vec![error.problem(run_name(execution))],
            },
            Ok(()) = tokio::signal::ctrl_c() => Vec::new(),
        };
        screen.detached(&format!("fitout watch {} {}", run_name(execution), self.flags));
        let report = Report::without_plan(
            Status::Running,
            &last.target.cluster,
            Findings { problems, notices: Vec::new() },
            last.elapsed(&self.environment),
        );
        Report { execution: Some(execution.into()), ..report }
    }

    async fn poll(&self, execution: &str, screen: &mut Screen, last: &mut Run) -> Result<Report, CallError> {
        let began = Instant::now();
        loop {
            match self.look(execution, screen, last).await {
                Ok(Some(report)) => return Ok(report),
                Err(error) if error.fault == Fault::NotFound && began.elapsed() < LAG => {
                    tokio::time::sleep(POLL_INTERVAL).await
                }
                Err(error) if !error.is_transient() => return Err(error),
                Ok(None) | Err(_) => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// They are only shown, so one that cannot be read is passed over.
    async fn look_at_nested(&self, lanes: &[Lane], screen: &mut Screen, seconds: f64) {
        let look = async |nested: &NestedRun| {
            let arn = format!("{}:{}", self.machine.replacen(":stateMachine:", ":execution:", 1), nested.name);
            let request = self.client.get_execution_history().execution_arn(arn).reverse_order(true).max_results(20);
            let history = request.send().await.ok()?;
            let newest = history.events().iter().find_map(|event| event.state_exited_event_details()?.output())?;
            serde_json::from_str::<Run>(newest).ok().filter(|run| !run.started_at.is_empty())
        };
        let runs = futures::future::join_all(lanes.iter().flat_map(|it| &it.run).take(MOST_FOLLOWED).map(look)).await;
        screen.stop_following_nested(|execution| runs.iter().flatten().all(|run| run.execution != execution));
        for run in runs.iter().flatten() {
            screen.follow_nested(run, seconds, &self.environment).await;
        }
    }

    /// Shows the newest output of a function, and returns the report once there is one.
    async fn look(&self, execution: &str, screen: &mut Screen, last: &mut Run) -> Result<Option<Report>, CallError> {
        let state = self.client.describe_execution().execution_arn(execution).send().await.or_call_error()?;
        // Enough to reach back past a Task's retries to the output before it, or past a batch of nested runs.
        let request = self.client.get_execution_history().execution_arn(execution).reverse_order(true).max_results(
            if Machine::of_execution(execution, run_name(&self.machine)) == Machine::Rollout { 500 } else { 40 },
        );
        let history = request.send().await.or_call_error()?;
        let outputs = || history.events().iter().filter_map(|event| event.state_exited_event_details()?.output());
        // A report names its execution too, but has no start time.
        let is_a_run = |run: &Run| !run.started_at.is_empty();
        if let Some(run) = outputs().find_map(|output| serde_json::from_str(output).ok().filter(is_a_run)) {
            *last = run;
        }
        let ended = state.stop_date.filter(|_| state.status != ExecutionStatus::Running).map(|time| time.as_secs_f64());
        let seconds = ended.unwrap_or(self.environment.seconds()) - state.start_date.as_secs_f64();
        let is_a_gate = |gate: &Gate| gate.standing.is_some() && !gate.started_at.is_empty();
        let gate_in = |output: &str| serde_json::from_str(output).ok().filter(is_a_gate);
        // The newest output of each lane, since the gate opened them.
        let mut lanes: Vec<Lane> =
            outputs().take_while(|it| gate_in(it).is_none()).filter_map(|it| serde_json::from_str(it).ok()).collect();
        lanes.sort_by_key(|it| it.lane);
        lanes.dedup_by_key(|it| it.lane);
        match (lanes.iter().max_by_key(|it| it.taken), outputs().find_map(gate_in)) {
            (Some(newest), _) => screen.follow_lane(newest, seconds),
            (None, Some(gate)) => screen.follow_rollout(&gate, seconds),
            (None, None) if is_a_run(last) => screen.follow(last, seconds, &self.environment).await,
            (None, None) => {}
        }
        self.look_at_nested(&lanes, screen, seconds).await;
        if ended.is_none() {
            screen.tick(seconds);
        }
        if state.status == ExecutionStatus::Running {
            return Ok(None);
        }
        if let Some(ending) = outputs().find_map(|output| serde_json::from_str::<Ending>(output).ok()) {
            return Ok(Some(whole(ending.report, &self.environment).await));
        }
        let has_a_report = state.status == ExecutionStatus::Succeeded
            || matches!(state.error(), Some(Status::FAILED | Status::REFUSED));
        if has_a_report && ended.is_some_and(|ended| self.environment.seconds() - ended < LAG.as_secs_f64()) {
            return Ok(None);
        }
        let (name, why) =
            (run_name(execution), [state.error(), state.cause()].into_iter().flatten().collect::<Vec<_>>().join(": "));
        let problem = match state.status {
            ExecutionStatus::Failed => {
                internal_problem(name, format!("the execution failed before it could write a report: {why}"))
            }
            status => {
                let fix = format!("`fitout retry {name} {}` resumes it; finished work is kept.", self.flags);
                Problem::new(Code::RunStopped, name, format!("the execution is {status} {why}").trim(), fix)
            }
        };
        let report = Report::without_plan(Status::Failed, &last.target.cluster, problem.into(), seconds);
        Ok(Some(Report { execution: Some(execution.into()), ..report }))
    }
}
