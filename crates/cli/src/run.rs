//! `fitout plan`, `apply` and `destroy`.

use std::process::ExitCode;

use fitout_model::{
    base::{code::Code, problem::Problem},
    engine::{
        options::{Command, Options},
        report::{Report, Status},
    },
    fleet::{request::Request, saved::SavedJob},
    kinds::reading::Reading,
};

use crate::{
    args::{Apply, HowArgs, Output, PlanArgs, PlanOutcomeArgs, RunArgs},
    assumed::Assumed,
    charts::local_charts,
    display::Screen,
    embedded::Embedded,
    end,
    engine::{Engine, Job},
    exit_code, exit_code_of_a_plan,
    file::{public_keys_of, unless_unsaved},
    fleet::Fleet,
    installation::Installation,
    rollout,
    saved::Source,
    simulation::Simulation,
};

pub async fn plan(args: &PlanArgs, output: Output) -> ExitCode {
    if args.graph && output != Output::Text {
        let (message, fix) = (
            "a graph is neither JSON nor Markdown",
            "Leave out one of the two. In JSON, each resource's `needs` gives the order.",
        );
        return end(&Report::refused(Problem::new(Code::InvalidInput, "--graph", message, fix)), output);
    }
    let mut screen = if args.graph { Screen::for_graph(output) } else { Screen::new(output) };
    let options = Options { destroy: args.destroy, ..args.run.how.options() };
    let report = run(Command::Plan, &args.run, options, Consent::NotNeeded(&args.outcome), &mut screen).await;
    args.outcome.advise(&report, &screen);
    exit_code_of_a_plan(&report, &args.outcome)
}

pub async fn change(command: Command, args: &Apply, output: Output) -> ExitCode {
    let (mut screen, consent) = (Screen::new(output), if args.yes { Consent::Given } else { Consent::ToBeAsked });
    match screen.keep_page(args.page.report.as_deref()) {
        Ok(()) => exit_code(run(command, &args.run, args.run.how.options(), consent, &mut screen).await.status),
        Err(problem) => end(&Report::refused(problem), output),
    }
}

#[derive(Clone, Copy)]
pub enum Consent<'a> {
    /// It only plans.
    NotNeeded(&'a PlanOutcomeArgs),
    Given,
    ToBeAsked,
}

async fn run(command: Command, args: &RunArgs, options: Options, consent: Consent<'_>, screen: &mut Screen) -> Report {
    let given = Request { action: command, account: args.account.clone(), options, ..args.how.reading.request() };
    let mut file = None;
    let outcome = async {
        args.how.mode.check(&args.how.simulation)?;
        if let Consent::NotNeeded(outcome) = consent {
            outcome.check()?;
        }
        let approved = if command.writes() { Consent::Given } else { consent };
        match Source::read(&args.file, &args.how.mode)? {
            Source::Spec(spec) => {
                let mut request = Request { spec: Some(file.insert(spec).text.clone().into()), ..given };
                // A destroy uninstalls from what Helm has kept.
                if !request.effective_options().destroy {
                    request.charts = local_charts(request.read_spec().spec.as_ref(), &args.file)?;
                }
                in_chosen_mode(request, &args.how, consent, screen).await
            }
            Source::Saved(job) => match *job {
                SavedJob::Request(planned) => {
                    in_chosen_mode(planned.carrying_out(&given)?, &args.how, approved, screen).await
                }
                SavedJob::Rollout(planned) => {
                    rollout::in_chosen_mode(planned.carrying_out(&given)?, &args.how, approved, screen).await
                }
            },
            Source::Named(name) => by_name(name, given, &args.how, approved, screen).await,
        }
    };
    let report = outcome.await.unwrap_or_else(Report::refused);
    let report = screen.write_page(report, command);
    screen.ending(&report, command, file.as_ref());
    report
}

/// The installation has the plan, so only its name is sent.
async fn by_name(
    name: String,
    given: Request,
    args: &HowArgs,
    consent: Consent<'_>,
    screen: &mut Screen,
) -> Result<Report, Problem> {
    let unknown = |problem: Problem| Problem {
        message: format!("there is no file {name}, so it was taken for the name of a plan, and {}", problem.message),
        ..problem
    };
    if let Consent::NotNeeded(PlanOutcomeArgs { out: Some(_), .. }) = consent {
        return Err(unknown(Problem::new(Code::InvalidInput, "--out", "that is saved already", "Leave out --out.")));
    }
    let installation = Installation::find(&args.aws, None).await.map_err(unknown)?;
    let is_a_rollout = installation.is_a_rollout(&name).await.map_err(unknown)?;
    let engine = Engine::Deployed(installation);
    if is_a_rollout {
        return Ok(rollout::carry_out(&engine, rollout::of_plan(&name, given), screen).await);
    }
    let subject = name.split("-plan-").next().unwrap_or_default().to_owned();
    let mut report =
        engine.execute(Job::Cluster(&Request { plan: Some(name.clone()), ..given }, &subject), screen).await;
    report.problems.iter_mut().filter(|it| it.code == Code::RunNotFound).for_each(|it| *it = unknown(it.clone()));
    Ok(report)
}

async fn in_chosen_mode(
    mut request: Request,
    args: &HowArgs,
    consent: Consent<'_>,
    screen: &mut Screen,
) -> Result<Report, Problem> {
    let Reading { spec, cluster, findings, .. } = request.read_spec();
    let cluster = cluster.unwrap_or_default();
    // A saved plan has the keys of the machine that made it.
    if request.approval.is_none() {
        request.public_keys = public_keys_of(spec.as_ref());
    }
    if args.mode.simulate {
        let mut assumed = Assumed::default();
        let simulation = Simulation::start(&args.simulation, spec.as_ref(), request.account.as_deref(), &mut assumed)?;
        let engine = Engine::Simulated(Embedded::simulated(Fleet::of_one(simulation.clone())));
        screen.is_simulated = true;
        screen.new_notices(assumed.notice().as_slice());
        let mut report = execute(&engine, request, &cluster, consent, screen).await;
        report.notices.extend(assumed.notice());
        return Ok(unless_unsaved(report, simulation.save(&args.simulation)));
    }
    let Some(spec) = spec else { return Ok(Report::without_plan(Status::Refused, &cluster, findings, 0.0)) };
    let engine = Engine::real(args.mode.local, &args.aws, Some(spec.metadata.region)).await?;
    Ok(execute(&engine, request, &cluster, consent, screen).await)
}

/// What to end with instead of carrying out `plan`, if the user says no.
pub async fn unless_confirmed(plan: &Report, screen: &mut Screen) -> Option<Report> {
    let problem =
        Problem::new(Code::NotConfirmed, &plan.cluster, "the plan was not confirmed", "Answer yes, or pass --yes.");
    (!screen.confirm(plan).await).then(|| Report { status: Status::Refused, problems: vec![problem], ..plan.clone() })
}

pub async fn execute(
    engine: &Engine,
    request: Request,
    cluster: &str,
    consent: Consent<'_>,
    screen: &mut Screen,
) -> Report {
    let report = match consent {
        Consent::ToBeAsked if request.action.writes() && engine.asks() => {
            ask_first(engine, request, cluster, screen).await
        }
        Consent::NotNeeded(outcome) => {
            let job = Job::PlanOnly(&request, cluster);
            let saved = async |name: &str| {
                Ok(SavedJob::Request(Request { approval: Some(engine.approval(job, name).await?), ..request.clone() }))
            };
            outcome.save(engine.execute(job, screen).await, saved).await
        }
        _ if request.action.writes() => engine.execute(Job::Cluster(&request, cluster), screen).await,
        _ => engine.execute(Job::PlanOnly(&request, cluster), screen).await,
    };
    engine.for_the_user(report)
}

/// A yes approves the plan that was shown, just as a saved one is.
async fn ask_first(engine: &Engine, request: Request, cluster: &str, screen: &mut Screen) -> Report {
    let as_plan = request.as_plan();
    let job = Job::Cluster(&as_plan, cluster);
    let plan = engine.execute(job, screen).await;
    let Some(name) = &plan.plan else { return plan };
    // A destroy goes ahead even so, since it has yet to note that the cluster is to stay destroyed.
    let is_empty = plan.changes() == 0 && plan.resources.iter().all(|it| it.changes.is_empty());
    if is_empty && request.action == Command::Apply {
        screen.show(&plan);
        return plan;
    }
    let approval = match engine.approval(job, name).await {
        Ok(approval) => Some(approval),
        Err(problem) => return Report::refused(problem),
    };
    if !is_empty && let Some(ending) = unless_confirmed(&plan, screen).await {
        return ending;
    }
    engine.execute(Job::Cluster(&Request { approval, ..request }, cluster), screen).await
}
