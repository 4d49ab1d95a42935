//! The two things that can run the state machine, and what they share.

use std::time::{Instant, SystemTime};

use aws_config::{
    Region,
    environment::EnvironmentVariableRegionProvider,
    meta::region::RegionProviderChain,
    profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider},
    provider_config::ProviderConfig,
};
use fitout_access::{Environment, Store, http_client, network, sdk_settings};
use fitout_functions::{load, whole_rollout};
use fitout_model::{
    base::{
        call::CallError,
        code::Code,
        problem::{Findings, Problem, internal_problem},
    },
    engine::{
        approval::Approval,
        report::{Report, Status},
    },
    fleet::{
        hub::Machine,
        layout::{APPROVAL, input_stem, plan_only_key, plan_only_stem, run_key},
        request::Request,
        rollout::RolloutRequest,
    },
};
use serde_json::{Value, json};

use crate::{args::AwsArgs, display::Screen, embedded::Embedded, installation::Installation};

pub enum Engine {
    Simulated(Embedded),
    Local(Embedded),
    Deployed(Installation),
}

impl Engine {
    /// `region` is used when neither a flag, a variable nor the profile gives one.
    pub async fn real(is_local: bool, args: &AwsArgs, region: Option<String>) -> Result<Self, Problem> {
        Ok(match is_local {
            true => Self::Local(Embedded::on_the_network(on_the_network(args, region).await)),
            false => Self::Deployed(Installation::find(args, region).await?),
        })
    }

    /// A simulation never asks.
    pub fn asks(&self) -> bool {
        !matches!(self, Self::Simulated(_))
    }

    fn environment(&self) -> &Environment {
        match self {
            Self::Simulated(embedded) | Self::Local(embedded) => &embedded.environment,
            Self::Deployed(installation) => &installation.environment,
        }
    }

    /// Only an installation keeps a plan once the command has ended, so only there has its name any use.
    pub fn for_the_user(&self, report: Report) -> Report {
        Report { plan: report.plan.filter(|_| matches!(self, Self::Deployed(_))), ..report }
    }

    /// Of the plan that `job` made, as the run `name`.
    pub async fn approval(&self, job: Job<'_>, name: &str) -> Result<Box<Approval>, Problem> {
        let key = if job.machine() == Machine::Plan { plan_only_key(name, APPROVAL) } else { run_key(name, APPROVAL) };
        let bytes = self.environment().store.get(&key).await.map_err(|error| error.problem(&key))?;
        let fix = "Redeploy the installation, so that it is as new as this CLI.";
        let missing =
            || Problem::new(Code::RunNotFound, name, "the installation has kept no approval of this plan", fix);
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).ok_or_else(missing)
    }

    pub async fn planned_rollout(&self, name: &str) -> Result<RolloutRequest, Problem> {
        whole_rollout(self.environment(), name).await.map_err(|error| internal_problem(name, error.to_string()))?
    }

    pub async fn execute(&self, job: Job<'_>, screen: &mut Screen) -> Report {
        screen.stop_following();
        match self {
            Self::Simulated(embedded) => embedded.execute(job, screen).await,
            Self::Local(embedded) => {
                let began = Instant::now();
                tokio::select! {
                    report = embedded.execute(job, screen) => report,
                    Ok(()) = asked_to_stop() => {
                        let mut report = interrupted(job, began.elapsed().as_secs_f64(), screen);
                        report.problems.extend(embedded.clean_up().await);
                        report
                    }
                }
            }
            Self::Deployed(installation) => installation.execute(job, screen).await,
        }
    }
}

/// Ctrl-C, or a pipeline cancelling the job.
#[cfg(unix)]
async fn asked_to_stop() -> std::io::Result<()> {
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    tokio::select! {
        outcome = tokio::signal::ctrl_c() => outcome,
        _ = terminate.recv() => Ok(()),
    }
}

#[cfg(not(unix))]
use tokio::signal::ctrl_c as asked_to_stop;

fn interrupted(job: Job<'_>, seconds: f64, screen: &Screen) -> Report {
    let nothing = || Report::without_plan(Status::Failed, job.subject(), Findings::default(), seconds);
    let mut report = Report { status: Status::Failed, ..screen.report_so_far(seconds).unwrap_or_else(nothing) };
    let fix = "Run again to resume. AWS carries on with what was already requested.";
    report.problems.push(Problem::new(Code::RunStopped, job.subject(), "the run was interrupted", fix));
    report
}

/// The caller's own credentials and settings, found as the AWS CLI finds them.
pub async fn on_the_network(args: &AwsArgs, fallback_region: Option<String>) -> Environment {
    let connector = network();
    let from_profile =
        args.profile.iter().fold(ProfileFileRegionProvider::builder(), |builder, name| builder.profile_name(name));
    let regions = RegionProviderChain::first_try(args.region.clone().map(Region::new))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(from_profile.build());
    let region = regions.region().await.or(fallback_region.map(Region::new));
    let mut settings = sdk_settings(&connector);
    if let Some(profile) = &args.profile {
        // A profile named on the command line wins over keys in the environment.
        let provider =
            ProviderConfig::without_region().with_http_client(http_client(&connector)).with_region(region.clone());
        let credentials = ProfileFileCredentialsProvider::builder().configure(&provider).profile_name(profile).build();
        settings = settings.profile_name(profile).credentials_provider(credentials);
    }
    let region = RegionProviderChain::first_try(region);
    Environment {
        config: settings.region(region).load().await,
        connector,
        routes: Default::default(),
        kubernetes_in_process: false,
        relay_code: None,
        store: Store::memory(),
        hub: None,
    }
}

#[derive(Clone, Copy)]
pub enum Job<'a> {
    /// With the cluster's name.
    Cluster(&'a Request, &'a str),
    /// The same, through the entry point that cannot write.
    PlanOnly(&'a Request, &'a str),
    Rollout(&'a RolloutRequest),
}

impl Job<'_> {
    pub fn machine(self) -> Machine {
        match self {
            Self::Cluster(..) => Machine::Cluster,
            Self::PlanOnly(..) => Machine::Plan,
            Self::Rollout(_) => Machine::Rollout,
        }
    }

    fn subject(&self) -> &str {
        match self {
            Self::Cluster(_, cluster) | Self::PlanOnly(_, cluster) => cluster,
            Self::Rollout(request) if request.inventory => "inventory",
            Self::Rollout(_) => "rollout",
        }
    }

    /// Such as `demo-apply-20260101T120000-3f9c`. An execution's name holds 80 characters.
    pub fn new_name(self, now: SystemTime) -> String {
        let (Self::Cluster(request, _)
        | Self::PlanOnly(request, _)
        | Self::Rollout(RolloutRequest { run: request, .. })) = self;
        let time: String =
            humantime::format_rfc3339_seconds(now).to_string().chars().filter(|c| !"-:Z".contains(*c)).collect();
        format!("{:.48}-{}-{time}-{:04x}", self.subject(), request.action.name(), fastrand::u16(..))
            .trim_start_matches('-')
            .into()
    }

    pub async fn input(self, store: &Store, name: &str) -> Result<Value, CallError> {
        match self {
            Self::Cluster(request, _) => store.stow(json!(request), &input_stem(name)).await,
            Self::PlanOnly(request, _) => store.stow(json!(request), &plan_only_stem(name)).await,
            Self::Rollout(request) => {
                let key = input_stem(name) + ".json";
                store.put(&key, json!(request).to_string().into()).await?;
                Ok(
                    json!({"requestUri": store.uri_of(&key), "run": {"action": request.run.action}, "inventory": request.inventory}),
                )
            }
        }
    }
}

/// The stored report, if the execution's output holds only part of it and the store can be read.
pub async fn whole(report: Report, environment: &Environment) -> Report {
    match report.report_uri.as_ref().filter(|_| report.abridged) {
        Some(uri) => load(environment, uri).await.unwrap_or(report),
        None => report,
    }
}
