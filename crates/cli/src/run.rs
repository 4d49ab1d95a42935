//! `fitout plan`, `apply` and `destroy`.

use std::process::ExitCode;

use fitout_model::{
    base::{code::Code, problem::Problem},
    engine::{
        options::{Command, Options},
        report::{Report, Status},
    },
    fleet::request::Request,
    kinds::reading::Reading,
};

use crate::{
    args::{Apply, HowArgs, Output, PlanArgs, RunArgs},
    display::Screen,
    embedded::Embedded,
    end,
    engine::{Engine, Job},
    exit_code,
    file::{SourceFile, public_keys_of, unless_unsaved},
    fleet::Fleet,
    simulation::Simulation,
};

const HAS_CHANGES: u8 = 3;

pub async fn plan(args: &PlanArgs, output: Output) -> ExitCode {
    if args.graph && output == Output::Json {
        let fix = "Leave out one of the two. In JSON, each resource's `needs` gives the order.";
        return end(&Report::refused(Problem::new(Code::InvalidInput, "--graph", "a graph is not JSON", fix)), output);
    }
    let screen = if args.graph { Screen::for_graph(output) } else { Screen::new(output) };
    let options = Options { destroy: args.destroy, ..args.run.how.options() };
    let report = run(Command::Plan, &args.run, options, true, screen).await;
    match report.status {
        Status::Succeeded if args.exit_code && report.changes() > 0 => HAS_CHANGES.into(),
        status => exit_code(status),
    }
}

pub async fn change(command: Command, args: &Apply, output: Output) -> ExitCode {
    let mut screen = Screen::new(output);
    match screen.keep_page(args.page.report.as_deref()) {
        Ok(()) => exit_code(run(command, &args.run, args.run.how.options(), args.yes, screen).await.status),
        Err(problem) => end(&Report::refused(problem), output),
    }
}

async fn run(command: Command, args: &RunArgs, options: Options, is_confirmed: bool, mut screen: Screen) -> Report {
    let file = SourceFile::read(&args.file);
    let report = match &file {
        Ok(file) => {
            let request =
                Request { action: command, account: args.account.clone(), options, ..file.request(&args.how.reading) };
            in_chosen_mode(request, &args.how, is_confirmed, &mut screen).await
        }
        Err(problem) => Err(problem.clone()),
    };
    let report = screen.write_page(report.unwrap_or_else(Report::refused), command);
    screen.ending(&report, command, file.as_ref().ok());
    report
}

async fn in_chosen_mode(
    mut request: Request,
    args: &HowArgs,
    is_confirmed: bool,
    screen: &mut Screen,
) -> Result<Report, Problem> {
    args.check()?;
    let Reading { spec, cluster, findings, .. } = request.read_spec();
    let cluster = cluster.unwrap_or_default();
    request.public_keys = public_keys_of(spec.as_ref());
    if args.simulate {
        let simulation = Simulation::start(&args.simulation, spec.as_ref(), request.account.as_deref())?;
        screen.is_simulated = true;
        let report =
            Embedded::simulated(Fleet::of_one(simulation.clone())).execute(job_for(&request, &cluster), screen).await;
        return Ok(unless_unsaved(report, simulation.save(&args.simulation)));
    }
    let Some(spec) = spec else { return Ok(Report::without_plan(Status::Refused, &cluster, findings, 0.0)) };
    let engine = Engine::real(args.local, &args.aws, Some(spec.metadata.region)).await?;
    Ok(ask_and_execute(&engine, &request, &cluster, is_confirmed, screen).await)
}

fn job_for<'a>(request: &'a Request, cluster: &'a str) -> Job<'a> {
    if request.action.writes() { Job::Cluster(request, cluster) } else { Job::PlanOnly(request, cluster) }
}

/// What to end with instead of carrying out `plan`, if it failed or the user says no.
pub async fn unless_confirmed(plan: &Report, screen: &mut Screen) -> Option<Report> {
    if plan.status != Status::Succeeded {
        return Some(plan.clone());
    }
    let problem =
        Problem::new(Code::NotConfirmed, &plan.cluster, "the plan was not confirmed", "Answer yes, or pass --yes.");
    (!screen.confirm(plan).await).then(|| Report { status: Status::Refused, problems: vec![problem], ..plan.clone() })
}

pub async fn ask_and_execute(
    engine: &Engine,
    request: &Request,
    cluster: &str,
    is_confirmed: bool,
    screen: &mut Screen,
) -> Report {
    if !request.action.writes() || is_confirmed {
        return engine.execute(job_for(request, cluster), screen).await;
    }
    let plan = engine.execute(Job::Cluster(&request.as_plan(), cluster), screen).await;
    // A run after an empty plan would make whatever change has come up since, with nobody asked. A destroy's could not:
    // its every change needs confirming, and it has yet to note that the cluster is to stay destroyed.
    let is_empty = plan.status == Status::Succeeded
        && plan.changes() == 0
        && plan.resources.iter().all(|it| it.changes.is_empty());
    if is_empty && request.action == Command::Apply {
        screen.nothing_to_do(&plan);
        return plan;
    }
    if !is_empty && let Some(ending) = unless_confirmed(&plan, screen).await {
        return ending;
    }
    let options = Options { confirmed: Some(plan.destructive), ..request.options.clone() };
    engine.execute(Job::Cluster(&Request { options, ..request.clone() }, cluster), screen).await
}
