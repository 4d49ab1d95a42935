//! `fitout trigger`: an event through the real handler, on a simulated installation.

mod scene;

use std::process::ExitCode;

use fitout_functions::{Function, Triggered};
use fitout_model::{
    base::{
        code::Code,
        problem::{Findings, Notice, Problem, internal_problem},
    },
    engine::{
        options::Command,
        report::{ClusterOutcome, Report, Status},
    },
    fleet::{
        hub::Machine,
        layout::{Target, run_name},
    },
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    args::{Output, TriggerArgs},
    display::Screen,
    embedded::Embedded,
    exit_code,
    file::{SourceFile, unless_unsaved},
    fleet::Fleet,
};

const INSTALLATION: &str = "fitout";

pub async fn trigger(args: &TriggerArgs, output: Output) -> ExitCode {
    let mut screen = Screen::new(output);
    screen.is_simulated = true;
    let (report, command) =
        rehearse(args, &mut screen).await.unwrap_or_else(|problem| (Report::refused(problem), Command::Apply));
    screen.ending(&report, command, None);
    exit_code(report.status)
}

async fn rehearse(args: &TriggerArgs, screen: &mut Screen) -> Result<(Report, Command), Problem> {
    let file = SourceFile::read(&args.event)?;
    let not_an_event = |why: String| {
        Problem::new(
            Code::InvalidFile,
            &file.name,
            format!("this is not an event: {why}"),
            "Give one event, as a JSON object.",
        )
    };
    let payload: Value = serde_json::from_str(&file.text).map_err(|error| not_an_event(error.to_string()))?;
    payload.as_object().ok_or_else(|| not_an_event("it is no object".into()))?;

    let fleet = scene::set_the_scene(args, &payload).await?;
    let handled = Function::Trigger.invoke(&fleet.environment(Some(Function::Trigger), &Value::Null), payload).await;
    let outcome = match handled.and_then(|output| Ok(Triggered::deserialize(output)?)) {
        Ok(triggered) => run_what_started(&fleet, triggered, screen).await,
        Err(error) => (
            Report::failed(internal_problem(
                "trigger",
                format!("Lambda would retry, and then use the dead-letter queue: {error}"),
            )),
            Command::Apply,
        ),
    };
    fleet.put_records_in_the_worlds();
    let saved =
        if fleet.worlds().count() > 1 { fleet.save(&args.simulation) } else { fleet.first().save(&args.simulation) };
    Ok((unless_unsaved(outcome.0, saved), outcome.1))
}

async fn run_what_started(fleet: &Fleet, triggered: Triggered, screen: &mut Screen) -> (Report, Command) {
    let (embedded, started) = (Embedded::simulated(fleet.clone()), fleet.first().0.take_started());
    let command =
        started.first().and_then(|(_, input)| Command::deserialize(&input["action"]).ok()).unwrap_or_default();
    let mut followed = Some(&mut *screen);
    let runs = started.iter().map(|(arn, input)| {
        embedded.run(Machine::of_execution(arn, INSTALLATION), arn, input.clone(), followed.take())
    });
    let mut reports: Vec<_> = started.iter().zip(futures::future::join_all(runs).await).collect();
    reports.retain(|((arn, _), _)| Machine::of_execution(arn, INSTALLATION) == Machine::Cluster);

    let outcome_of = |((arn, input), report): &(&(String, Value), Report)| {
        ClusterOutcome::skipped(Target::deserialize(input).unwrap_or_default(), 0).after(run_name(arn), Some(report))
    };
    let clusters = (reports.len() > 1).then(|| reports.iter().map(outcome_of).collect());
    let worst =
        reports.iter().map(|(_, report)| report).min_by_key(|report| report.status == Status::Succeeded).cloned();
    let mut report =
        Report { clusters, ..worst.unwrap_or(Report::without_plan(Status::Ignored, "", Findings::default(), 0.0)) };
    report.notices.extend(triggered.ignored.into_iter().map(|reason| Notice::new(Code::EventIgnored, "event", reason)));
    for answer in
        fleet.first().0.trace().iter().filter(|line| line["operation"] == "Respond").map(|line| &line["request"])
    {
        screen.line(&format!("CloudFormation is told: {answer}"));
        if answer["Status"] == "FAILED" && report.status == Status::Ignored {
            let problem = Problem::new(
                Code::InvalidInput,
                "properties",
                answer["Reason"].as_str().unwrap_or_default(),
                "Correct the resource's properties.",
            );
            report = Report::refused(problem);
        }
    }
    (report, command)
}
