//! `fitout plan` and `fitout apply`.

use std::process::ExitCode;

use fitout_model::{
    code::Code,
    plan::Action,
    problem::Problem,
    report::{Report, Status},
    request::{Command, Request},
};

use crate::{
    args::{Output, RunArgs, SimulationArgs},
    display::Screen,
    embedded::Embedded,
    exit_code,
    file::SourceFile,
    simulation::Simulation,
};

pub async fn run(command: Command, args: &RunArgs, is_confirmed: bool, output: Output) -> ExitCode {
    let mut screen = Screen::new(output);
    let file = SourceFile::read(&args.file.file);
    let report = match &file {
        Ok(file) => {
            let request = Request { action: command, options: args.options(), ..file.request(&args.file) };
            in_chosen_mode(request, args, is_confirmed, &mut screen).await
        }
        Err(problem) => Err(problem.clone()),
    };
    let report = report.unwrap_or_else(Report::refused);
    screen.ending(&report, command, file.as_ref().ok());
    exit_code(report.status)
}

async fn in_chosen_mode(
    request: Request,
    args: &RunArgs,
    is_confirmed: bool,
    screen: &mut Screen,
) -> Result<Report, Problem> {
    let refuse = |message: &str, fix: &str| Err(Problem::new(Code::InvalidInput, "arguments", message, fix));
    let reading = request.read_spec();
    if args.simulate {
        let simulation = Simulation::start(&args.simulation, reading.spec.as_ref())?;
        screen.is_simulated = true;
        let mut report = Embedded::simulated(&simulation).execute(&request, screen).await;
        if let Err(problem) = simulation.save(&args.simulation) {
            report.problems.push(problem);
            report.status = Status::Failed;
        }
        return Ok(report);
    }
    if args.simulation != SimulationArgs::default() {
        return refuse(
            "--world, --save-world, --trace and --seed are for simulated runs",
            "Add --simulate, or remove them.",
        );
    }
    if reading.spec.is_none() {
        return Ok(Report::without_plan(Status::Refused, &reading.cluster.unwrap_or_default(), reading.findings, 0.0));
    }
    if !args.local {
        return refuse(
            "no way to run was chosen",
            "Pass --local to run with your AWS credentials, or --simulate to rehearse.",
        );
    }
    let engine = Embedded::local(reading.spec.map(|spec| spec.metadata.region)).await;
    if request.action == Command::Apply && !is_confirmed {
        let plan = engine.execute(&Request { action: Command::Plan, ..request.clone() }, screen).await;
        if plan.status != Status::Succeeded {
            return Ok(plan);
        }
        if plan.resources.iter().any(|resource| resource.action != Action::None) && !screen.confirm(&plan) {
            let problem = Problem::new(
                Code::NotConfirmed,
                &plan.cluster,
                "the plan was not confirmed",
                "Answer yes, or pass --yes.",
            );
            return Ok(Report { status: Status::Refused, problems: vec![problem], ..plan });
        }
    }
    Ok(engine.execute(&request, screen).await)
}
