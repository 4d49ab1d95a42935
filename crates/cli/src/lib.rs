//! The `fitout` command.

mod args;
mod assumed;
mod blueprints;
mod charts;
mod display;
mod embedded;
mod engine;
mod file;
pub mod fleet;
mod history;
mod import;
mod init;
mod installation;
pub mod installed;
mod inventory;
mod json;
mod outputs;
mod rollout;
mod run;
mod saved;
mod serve;
pub mod simulation;
mod targets;
mod trigger;
mod validate;

use std::process::ExitCode;

use clap::FromArgMatches;
use fitout_model::{
    base::{
        code::Code,
        problem::{Findings, Problem, internal_problem},
    },
    engine::{
        options,
        report::{Report, Status},
    },
    kinds::reading::file_schema,
};

use crate::{
    args::{Apply, Cli, Command, Output, PageArgs, PlanArgs, PlanOutcomeArgs, SimCommand},
    display::{Screen, print_line},
};

pub fn main() -> ExitCode {
    let cli = match args::help::command().try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && args::asks_for_json() => {
            let message = error.to_string().lines().take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
            let problem = Problem::new(
                Code::InvalidInput,
                "arguments",
                message.trim_start_matches("error: "),
                "See `fitout --help`.",
            );
            return end(&Report::refused(problem), Output::Json);
        }
        Err(error) => error.exit(),
    };
    if let Err(problem) = outputs::check(&cli.command) {
        return end(&Report::refused(problem), cli.output);
    }
    let is_simulated = match &cli.command {
        Command::Plan(PlanArgs { run, .. })
        | Command::Apply(Apply { run, .. })
        | Command::Destroy(Apply { run, .. }) => run.how.mode.simulate,
        Command::Rollout(args) => args.how.mode.simulate,
        Command::Inventory(args) => args.mode.simulate,
        other => matches!(other, Command::Trigger(_)),
    };
    // A paused clock jumps to the next timer whenever nothing else can run, which is what makes a simulation fast.
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().start_paused(is_simulated).build() {
        Ok(runtime) => runtime,
        Err(error) => return end(&Report::failed(internal_problem("fitout", error.to_string())), cli.output),
    };
    runtime.block_on(async {
        match cli.command {
            Command::Validate(file) => validate::validate(&file, cli.output),
            Command::Plan(args) => run::plan(&args, cli.output).await,
            Command::Apply(args) => run::change(options::Command::Apply, &args, cli.output).await,
            Command::Destroy(args) => run::change(options::Command::Destroy, &args, cli.output).await,
            Command::Rollout(args) => rollout::rollout(&args, cli.output).await,
            Command::Approve(args) => unless_refused(rollout::approve(&args, cli.output).await, cli.output),
            Command::Inventory(args) => inventory::inventory(&args, cli.output).await,
            Command::Blueprint(command) => {
                unless_refused(blueprints::blueprint(&command, cli.output).await, cli.output)
            }
            Command::Vending(command) => unless_refused(blueprints::vending(&command, cli.output).await, cli.output),
            Command::Trigger(args) => trigger::trigger(&args, cli.output).await,
            Command::Init(args) => unless_refused(init::init(&args, cli.output), cli.output),
            Command::Import(args) => import::import(&args, cli.output).await,
            Command::Schema => {
                json::print(&file_schema());
                ExitCode::SUCCESS
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut args::help::command(), "fitout", &mut script);
                print_line(String::from_utf8_lossy(&script).trim_end());
                ExitCode::SUCCESS
            }
            Command::Status(args) => unless_refused(history::status(&args, cli.output).await, cli.output),
            Command::Watch(args) => {
                followed(&args.page, async |screen| history::watch(&args, screen).await, cli.output).await
            }
            Command::Retry(args) => {
                followed(&args.earlier.page, async |screen| history::retry(&args, screen).await, cli.output).await
            }
            Command::Sim(SimCommand::Serve(args)) => unless_refused(serve::serve(&args).await, cli.output),
        }
    })
}

fn unless_refused(outcome: Result<(), impl Into<Findings>>, output: Output) -> ExitCode {
    outcome.map_or_else(
        |refusal| end(&Report::without_plan(Status::Refused, "", refusal.into(), 0.0), output),
        |()| ExitCode::SUCCESS,
    )
}

async fn followed(
    page: &PageArgs,
    follow: impl AsyncFnOnce(&mut Screen) -> Result<(Report, options::Command), Problem>,
    output: Output,
) -> ExitCode {
    let mut screen = Screen::new(output);
    let followed = async {
        screen.keep_page(page.report.as_deref())?;
        follow(&mut screen).await
    };
    let (report, command) =
        followed.await.unwrap_or_else(|problem| (Report::refused(problem), options::Command::Apply));
    if !report.inventory.is_empty() {
        return exit_code(screen.inventory(report).status);
    }
    let report = screen.write_page(report, command);
    screen.ending(&report, command, None);
    exit_code(report.status)
}

/// Prints a report that concerns no file.
fn end(report: &Report, output: Output) -> ExitCode {
    Screen::new(output).ending(report, options::Command::Apply, None);
    exit_code(report.status)
}

fn exit_code_of_a_plan(report: &Report, args: &PlanOutcomeArgs) -> ExitCode {
    match report.status {
        Status::Succeeded if args.exit_code && report.finds_anything() => 3.into(),
        status => exit_code(status),
    }
}

fn exit_code(status: Status) -> ExitCode {
    ExitCode::from(match status {
        Status::Succeeded | Status::Ignored => 0,
        Status::Failed => 1,
        Status::Refused => 2,
        Status::Running => 130,
    })
}
