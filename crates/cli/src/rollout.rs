//! `fitout rollout`, and carrying out a rollout's plan.

use std::process::ExitCode;

use aws_sdk_sfn::types::ExecutionStatus;
use fitout_model::{
    base::{
        call::CallError,
        code::Code,
        problem::{Notice, Problem},
    },
    engine::{
        options::Command,
        report::{Report, Status},
    },
    fleet::{
        layout::{AWAITED_WAVE, answer_key, run_key, run_name},
        request::Request,
        rollout::{DEFAULT_BAKE_SECONDS, RolloutRequest, RolloutTarget},
        saved::SavedJob,
    },
};
use serde_json::json;

use crate::{
    args::{ApproveArgs, HowArgs, Output, RolloutArgs},
    display::Screen,
    engine::{Engine, Job},
    exit_code_of_a_plan,
    file::SourceFile,
    installation::Installation,
    run::{Consent, unless_confirmed},
    targets::Scene,
};

pub async fn rollout(args: &RolloutArgs, output: Output) -> ExitCode {
    let (mut screen, action) = (Screen::new(output), if args.plan { Command::Plan } else { Command::Apply });
    let consent = match () {
        () if args.plan => Consent::NotNeeded(&args.outcome),
        () if args.yes => Consent::Given,
        () => Consent::ToBeAsked,
    };
    let mut file: Option<SourceFile> = None;
    let outcome = async {
        file = args.fleet.source_file(&args.how.mode)?;
        args.how.mode.check(&args.how.simulation)?;
        args.outcome.check()?;
        let run = Request { action, options: args.how.options(), ..args.how.reading.request() };
        let request = RolloutRequest {
            concurrency: args.concurrency,
            tolerate: args.tolerate,
            approve_waves: args.approve_waves,
            bake_seconds: args.bake.unwrap_or(DEFAULT_BAKE_SECONDS),
            ..args.fleet.request(run, file.as_ref())?
        };
        if !request.run.has_a_file() && !request.targets.iter().any(RolloutTarget::has_its_own_file) {
            let fix = "Give a file or --blueprint NAME, or give each target a `file`.";
            return Err(Problem::new(Code::InvalidInput, "rollout", "there is nothing to roll out", fix));
        }
        in_chosen_mode(request, &args.how, consent, &mut screen).await
    };
    let report =
        outcome.await.unwrap_or_else(|problem| Report { clusters: Some(Vec::new()), ..Report::refused(problem) });
    screen.ending(&report, action, file.as_ref());
    if args.plan {
        args.outcome.advise(&report, &screen);
    }
    exit_code_of_a_plan(&report, &args.outcome)
}

pub async fn in_chosen_mode(
    mut request: RolloutRequest,
    args: &HowArgs,
    consent: Consent<'_>,
    screen: &mut Screen,
) -> Result<Report, Problem> {
    let scene = Scene::set(&mut request, &args.mode, &args.aws, &args.simulation, screen).await?;
    let engine = &scene.engine;
    let report = match consent {
        Consent::NotNeeded(outcome) => {
            let saved = async |name: &str| engine.planned_rollout(name).await.map(SavedJob::Rollout);
            outcome.save(engine.execute(Job::Rollout(&request), screen).await, saved).await
        }
        _ if request.targets.iter().any(|it| it.approval.is_some()) => carry_out(engine, request, screen).await,
        Consent::ToBeAsked if engine.asks() => ask_first(engine, request, screen).await,
        Consent::Given | Consent::ToBeAsked => engine.execute(Job::Rollout(&request), screen).await,
    };
    Ok(scene.leave(engine.for_the_user(report), &args.simulation))
}

/// The request for the plan that the rollout `name` made.
pub fn of_plan(name: &str, given: Request) -> RolloutRequest {
    RolloutRequest { plan: Some(name.into()), run: given, ..RolloutRequest::default() }
}

/// Holds every cluster to its approval first, so that the canary is not changed for a plan that no longer fits.
pub async fn carry_out(engine: &Engine, request: RolloutRequest, screen: &mut Screen) -> Report {
    screen.line("Checking that the plan still fits every cluster.");
    let check = RolloutRequest { run: Request { action: Command::Plan, ..request.run.clone() }, ..request.clone() };
    let mut report = engine.execute(Job::Rollout(&check), screen).await;
    if request.is_a_plan() {
        return report;
    }
    if report.plan.is_some() {
        screen.show(&report);
        return engine.execute(Job::Rollout(&request), screen).await;
    }
    if report.status == Status::Failed && report.problems.iter().all(|it| it.code == Code::RolloutFailed) {
        let failed = report.clusters.iter().flatten().filter(|it| it.has_failed()).take(10);
        let problems = failed.flat_map(|cluster| {
            cluster
                .problems
                .iter()
                .map(|it| Problem { resource: format!("{}: {}", cluster.name, it.resource), ..it.clone() })
        });
        (report.problems, report.status, report.groups) = (problems.collect(), Status::Refused, Vec::new());
    }
    report
}

async fn ask_first(engine: &Engine, request: RolloutRequest, screen: &mut Screen) -> Report {
    let as_plan = RolloutRequest { run: request.run.as_plan(), ..request.clone() };
    let mut plan = engine.execute(Job::Rollout(&as_plan), screen).await;
    let Some(name) = plan.plan.clone() else { return plan };
    if plan.changes() == 0 {
        if let Some(blueprint) = request.run.blueprint.as_ref().or(request.run.copy_of.as_ref()) {
            let message = "nothing was applied, so a repair still restores the version that each cluster last had. \
                           To record this one, run the rollout with --yes";
            plan.notices.push(Notice::new(Code::OnlyPlanned, blueprint, message));
        }
        screen.show(&plan);
        return plan;
    }
    screen.problems(&plan.problems, None);
    match unless_confirmed(&plan, screen).await {
        Some(ending) => ending,
        None => carry_out(engine, of_plan(&name, Request::default()), screen).await,
    }
}

/// Answers for the wave that the rollout is waiting at, and never for a later one.
pub async fn approve(args: &ApproveArgs, output: Output) -> Result<(), Problem> {
    let installation = Installation::find(&args.aws, None).await?;
    let (execution, store) = (installation.existing(&args.run).await?, installation.store());
    let (run, unusable) = (run_name(&args.run), |error: CallError| error.problem(&args.run));
    let refusal =
        |message: String| Problem::new(Code::InvalidInput, run, message, "`fitout watch` shows where it stands.");
    let awaited = store
        .get(&run_key(run, AWAITED_WAVE))
        .await
        .map_err(unusable)?
        .filter(|_| execution.status == ExecutionStatus::Running);
    let wave: i64 = awaited
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .ok_or_else(|| refusal("that run is not waiting for approval".into()))?;
    let (answer, word) = if args.decline { ("false", "declined") } else { ("true", "approved") };
    if store.agree(&answer_key(run, wave), answer.into()).await.map_err(unusable)? != answer {
        return Err(refusal(format!("wave {wave} has had the other answer already")));
    }
    match output {
        Output::Json => crate::json::print_outcome(
            Status::Succeeded,
            &Default::default(),
            json!({"run": run, "wave": wave, "approved": !args.decline}),
        ),
        Output::Text | Output::Markdown => {
            Screen::new(output).line(&format!("Wave {wave} is {word}. The rollout sees that within ten minutes."))
        }
    }
    Ok(())
}
