//! `fitout plan`, `apply` and `destroy`.

use std::{process::ExitCode, time::Duration};

use fitout_model::{
    code::Code,
    options::Options,
    problem::Problem,
    report::{Report, Status},
    request::{Command, Request},
    spec::{Reading, Spec},
};

use crate::{
    args::{Apply, Output, PlanArgs, RunArgs, SimulationArgs},
    display::Screen,
    embedded::Embedded,
    engine::{self, Engine},
    exit_code,
    file::{SourceFile, public_key_at},
    installation::Installation,
    simulation::Simulation,
};

/// What entering a state costs in Step Functions, roughly.
const SIMULATED_TRANSITION: Duration = Duration::from_millis(30);

const HAS_CHANGES: u8 = 3;

pub async fn plan(args: &PlanArgs, output: Output) -> ExitCode {
    let report =
        run(Command::Plan, &args.run, Options { destroy: args.destroy, ..args.run.options() }, true, output).await;
    match report.status {
        Status::Succeeded if args.exit_code && report.changes() > 0 => HAS_CHANGES.into(),
        status => exit_code(status),
    }
}

pub async fn change(command: Command, args: &Apply, output: Output) -> ExitCode {
    exit_code(run(command, &args.run, args.run.options(), args.yes, output).await.status)
}

async fn run(command: Command, args: &RunArgs, options: Options, is_confirmed: bool, output: Output) -> Report {
    let mut screen = Screen::new(output);
    let file = SourceFile::read(&args.file.file);
    let report = match &file {
        Ok(file) => {
            let request =
                Request { action: command, account: args.account.clone(), options, ..file.request(&args.file) };
            in_chosen_mode(request, args, is_confirmed, &mut screen).await
        }
        Err(problem) => Err(problem.clone()),
    };
    let report = report.unwrap_or_else(Report::refused);
    screen.ending(&report, command, file.as_ref().ok());
    report
}

async fn in_chosen_mode(
    mut request: Request,
    args: &RunArgs,
    is_confirmed: bool,
    screen: &mut Screen,
) -> Result<Report, Problem> {
    let Reading { spec, cluster, findings, .. } = request.read_spec();
    let cluster = cluster.unwrap_or_default();
    request.public_keys = spec
        .iter()
        .flat_map(Spec::public_key_paths)
        .filter_map(|path| Some((path.clone(), public_key_at(path)?)))
        .collect();
    if args.simulate {
        let simulation = Simulation::start(&args.simulation, spec.as_ref(), request.account.as_deref())?;
        screen.is_simulated = true;
        let engine = Embedded { environment: simulation.environment(), transition_time: SIMULATED_TRANSITION };
        let mut report = engine.execute(&request, &cluster, screen).await;
        if let Err(problem) = simulation.save(&args.simulation) {
            report.problems.push(problem);
            report.status = Status::Failed;
        }
        return Ok(report);
    }
    if args.simulation != SimulationArgs::default() {
        let message = "--world, --save-world, --trace and --seed are for simulated runs";
        return Err(Problem::new(Code::InvalidInput, "arguments", message, "Add --simulate, or remove them."));
    }
    let Some(spec) = spec else { return Ok(Report::without_plan(Status::Refused, &cluster, findings, 0.0)) };
    let region = Some(spec.metadata.region);
    let engine = match args.local {
        true => Engine::Embedded(Embedded {
            environment: engine::on_the_network(&args.aws, region).await,
            transition_time: Duration::ZERO,
        }),
        false => Engine::Deployed(Installation::find(&args.aws, region).await?),
    };
    Ok(ask_and_execute(&engine, &request, &cluster, is_confirmed, screen).await)
}

pub async fn ask_and_execute(
    engine: &Engine,
    request: &Request,
    cluster: &str,
    is_confirmed: bool,
    screen: &mut Screen,
) -> Report {
    if !request.action.writes() || is_confirmed {
        return engine.execute(request, cluster, screen).await;
    }
    let plan = engine.execute(&request.as_plan(), cluster, screen).await;
    if plan.status != Status::Succeeded {
        return plan;
    }
    if plan.changes() > 0 && !screen.confirm(&plan).await {
        let problem =
            Problem::new(Code::NotConfirmed, &plan.cluster, "the plan was not confirmed", "Answer yes, or pass --yes.");
        return Report { status: Status::Refused, problems: vec![problem], ..plan };
    }
    let options = Options { confirmed: Some(plan.destructive), ..request.options.clone() };
    engine.execute(&Request { options, ..request.clone() }, cluster, screen).await
}
