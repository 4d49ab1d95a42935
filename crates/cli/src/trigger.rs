//! `fitout trigger`: an event through the real handler, on a simulated installation.

use std::process::ExitCode;

use fitout_functions::{Function, Triggered};
use fitout_model::{
    blueprint,
    code::Code,
    hub::{Hub, Machine},
    layout::{Target, run_name},
    problem::{Findings, Notice, Problem},
    report::{Report, Status, internal_problem},
    request::{Command, Request},
    rollout::ClusterOutcome,
    spec,
    trigger::{
        BLUEPRINT_TAG, Event, Happening, Intent, stack,
        vending::{self, Vending},
    },
};
use fitout_sim::{World, world::ClusterUpdate};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    args::{Output, TriggerArgs},
    blueprints::Shelf,
    display::Screen,
    embedded::Embedded,
    exit_code,
    file::{SourceFile, unless_unsaved},
    fleet::Fleet,
    simulation::{empty_world, read_world},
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

    let fleet = set_the_scene(args, &payload).await?;
    let handled = Function::Trigger.invoke(&fleet.environment(&Value::Null), payload).await;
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

/// Builds the installation, and a world for each cluster that the event seems to be about.
async fn set_the_scene(args: &TriggerArgs, payload: &Value) -> Result<Fleet, Problem> {
    let mut files = Vec::new();
    if let Some(shelf) = args.blueprints.clone().map(Shelf::Folder) {
        for key in shelf.keys().await? {
            files.extend(shelf.get(&key).await?.map(|body| (key, body)));
        }
    }
    let vending = args.vending.as_deref().map(SourceFile::read).transpose()?;
    files.extend(vending.iter().map(|file| (vending::KEY.to_owned(), file.text.clone().into())));
    let vending = vending.map(|file| Vending::read(&file.text)).transpose()?;
    let read = |text: &str| Ok((World::parse(text)?, World::has_key(text, "account")));
    let given = args.simulation.world.as_deref().map(|path| read_world(path, read)).transpose()?;

    let event = Event::read(payload).ok();
    let mut requests = expected_requests(payload, event.as_ref(), vending.as_ref());
    requests.extend(requests.is_empty().then(Request::default));
    let cluster = |(index, mut request): (usize, Request)| {
        let empty = empty_world(request.account.as_deref(), request.options.create_cluster);
        let mut world = match given.clone() {
            Some((world, true)) => world,
            Some((world, false)) => World { account: empty.account, ..world },
            None => empty,
        };
        let name = request.blueprint.as_ref().or(world.cluster.tags.get(BLUEPRINT_TAG));
        let text = files
            .iter()
            .find(|(key, _)| blueprint::name_in(key) == name.map(String::as_str))
            .and_then(|(_, body)| spec::decode(body).ok());
        request.spec = request.spec.or(text.map(Value::from));
        let metadata = request.read_spec().spec.map(|spec| spec.metadata).unwrap_or_default();
        let or = |given: Option<String>, from_spec: String, default: &str| {
            given.or(Some(from_spec).filter(|it| !it.is_empty())).unwrap_or(default.into())
        };
        let target = Target {
            cluster: or(request.cluster, metadata.name, "demo"),
            account: world.account.clone(),
            region: or(request.region, metadata.region, "us-east-1"),
        };
        if index > 0 {
            (world.cluster.name, world.cluster.region) = (None, None);
        }
        event.iter().for_each(|event| as_the_event_says(&mut world, event, payload, given.is_some()));
        (target, world, metadata.version)
    };
    let clusters: Vec<_> = requests.into_iter().enumerate().map(cluster).collect();

    let member = clusters.first().map(|(target, ..)| target.account.clone()).unwrap_or_default();
    let asks_for_others = event.filter(|event| matches!(event.intent, Intent::Vended(_) | Intent::Requested(_)));
    let account =
        args.hub.clone().or(asks_for_others.as_ref().map(|event| event.sender.clone())).unwrap_or(member.clone());
    let hub = Hub {
        machine: format!("arn:aws:states:us-east-1:{account}:stateMachine:{INSTALLATION}"),
        account,
        member_accounts: vec![member],
        has_organization: false,
        function_timeout_seconds: 120.0,
        management_account: asks_for_others.map(|event| event.sender),
    };
    Ok(Fleet::of(clusters, args.simulation.seed.unwrap_or(0)).with_hub(hub, files))
}

/// Only to know which worlds to build. What really starts is the handler's decision.
fn expected_requests(payload: &Value, event: Option<&Event>, vending: Option<&Vending>) -> Vec<Request> {
    let of_stack = |request: &Value| {
        Request::parse(&stack::order(request, &stack::Caller::deserialize(request).ok()?).ok()??.input).ok()
    };
    let Some(Event { intent, sender, .. }) = event else { return Vec::from_iter(of_stack(payload)) };
    let in_account = Request { account: Some(sender.clone()), ..Request::default() };
    match intent {
        Intent::Cluster { target, tags, .. } => {
            vec![Request {
                cluster: Some(target.cluster.clone()),
                region: Some(target.region.clone()),
                blueprint: tags.get(BLUEPRINT_TAG).cloned(),
                ..in_account
            }]
        }
        Intent::Sweep { region } => vec![Request { region: Some(region.clone()), ..in_account }],
        Intent::Vended(vended) => {
            let requests = vending.map(|vending| vending.requests(vended)).unwrap_or_default();
            if requests.is_empty() {
                vec![Request { account: Some(vended.account.clone()), ..in_account }]
            } else {
                requests
            }
        }
        Intent::Requested(input) => vec![Request::parse(input).unwrap_or(in_account)],
        Intent::Stack(request) => vec![of_stack(request).unwrap_or(in_account)],
    }
}

/// The call that an event tells of has taken effect by the time it arrives.
fn as_the_event_says(world: &mut World, event: &Event, payload: &Value, is_given: bool) {
    let (Intent::Cluster { happening, tags, .. }, cluster) = (&event.intent, &mut world.cluster) else { return };
    cluster.tags.extend(tags.clone());
    match happening {
        Happening::Created => {
            cluster.version = cluster
                .version
                .take()
                .or(payload["detail"]["requestParameters"]["version"].as_str().map(str::to_owned));
            if !is_given {
                cluster.status = "CREATING".into();
            }
        }
        Happening::Upgraded { update: Some(id), version: Some(version) }
            if cluster.update.is_none() && cluster.version.as_ref() != Some(version) =>
        {
            cluster.update = Some(ClusterUpdate { id: id.clone(), version: version.clone(), fails: false });
            cluster.status = "UPDATING".into();
        }
        Happening::Upgraded { .. } | Happening::Tagged => {}
    }
}
