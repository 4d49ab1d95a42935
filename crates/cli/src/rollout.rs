//! `fitout rollout`.

use std::{path::Path, process::ExitCode};

use fitout_model::{
    base::{
        code::Code,
        problem::{Notice, Problem},
    },
    engine::{
        options::Command,
        report::{ClusterStatus, Report, Status},
    },
    file::document::Text,
    fleet::{
        blueprint,
        layout::Target,
        request::Request,
        rollout::{DEFAULT_BAKE_SECONDS, MAX_CLUSTERS, RolloutRequest, RolloutTarget, read_targets},
    },
};
use fitout_sim::World;

use crate::{
    args::{HowArgs, Output, RolloutArgs},
    display::Screen,
    embedded::Embedded,
    engine::{Engine, Job},
    exit_code,
    file::{SourceFile, blueprint_in, public_keys_of, unless_unsaved},
    fleet::Fleet,
    run::unless_confirmed,
    simulation::{read_world, world_for},
};

pub async fn rollout(args: &RolloutArgs, output: Output) -> ExitCode {
    let (mut screen, command) = (Screen::new(output), if args.plan { Command::Plan } else { Command::Apply });
    let file = source_file(args);
    let report = match &file {
        Ok(file) => roll_out(args, command, file.as_ref(), &mut screen).await,
        Err(problem) => Err(problem.clone()),
    };
    let report = report.unwrap_or_else(|problem| Report { clusters: Some(Vec::new()), ..Report::refused(problem) });
    screen.ending(&report, command, file.as_ref().ok().and_then(Option::as_ref));
    exit_code(report.status)
}

/// `None` for a blueprint that the installation has.
fn source_file(args: &RolloutArgs) -> Result<Option<SourceFile>, Problem> {
    match (&args.file, args.blueprints.as_ref().zip(args.blueprint.as_ref())) {
        (Some(path), _) => SourceFile::read(path).map(Some),
        (None, Some((folder, name))) => {
            let path = Some(blueprint_in(folder, name)?)
                .filter(|path| path.exists())
                .ok_or_else(|| blueprint::not_found(name))?;
            SourceFile::read(&path).map(Some)
        }
        (None, None) if args.how.local || args.how.simulate => Err(Problem::new(
            Code::BlueprintNotFound,
            "--blueprint",
            "without an installation there are no stored blueprints",
            "Add --blueprints DIR.",
        )),
        (None, None) => Ok(None),
    }
}

async fn roll_out(
    args: &RolloutArgs,
    action: Command,
    file: Option<&SourceFile>,
    screen: &mut Screen,
) -> Result<Report, Problem> {
    args.how.check()?;
    let run = file.map_or(Request { blueprint: args.blueprint.clone(), ..args.how.reading.request() }, |file| {
        Request { copy_of: args.blueprint.clone(), ..file.request(&args.how.reading) }
    });
    let mut request = RolloutRequest {
        run: Request { action, options: args.how.options(), ..run },
        targets: args.targets.as_deref().map(targets_in).transpose()?.unwrap_or_default(),
        tags: args.tags.iter().cloned().collect(),
        concurrency: args.concurrency,
        tolerate: args.tolerate,
        bake_seconds: args.bake.unwrap_or(DEFAULT_BAKE_SECONDS),
    };
    let sample =
        request.targets.first().map_or(request.run.clone(), |target| request.request_for(target)).read_spec().spec;
    request.run.public_keys = public_keys_of(sample.as_ref());

    if args.how.simulate {
        return simulate(request, &args.how, screen).await;
    }
    let engine = Engine::real(args.how.local, &args.how.aws, sample.map(|spec| spec.metadata.region)).await?;
    Ok(if args.plan || args.yes {
        engine.execute(Job::Rollout(&request), screen).await
    } else {
        ask_first(&engine, request, screen).await
    })
}

fn targets_in(path: &Path) -> Result<Vec<RolloutTarget>, Problem> {
    let file = SourceFile::read(path)?;
    // A line and column would be taken for the spec's.
    let in_this_file = |problem: Problem| {
        let line = problem.place.line.map_or(String::new(), |line| format!("at line {line}, "));
        Problem::new(problem.code, &file.name, format!("{line}{}: {}", problem.resource, problem.message), problem.fix)
    };
    read_targets(&file.text).map_err(in_this_file)
}

/// The apply gets the plan's blueprint, versions and images, and each cluster only the destructive changes of its own plan.
async fn ask_first(engine: &Engine, mut request: RolloutRequest, screen: &mut Screen) -> Report {
    request.run.options.rollout =
        Some(format!("{}-versions", Job::Rollout(&request).new_name(std::time::SystemTime::now())));
    let mut plan =
        engine.execute(Job::Rollout(&RolloutRequest { run: request.run.as_plan(), ..request.clone() }), screen).await;
    let (planned, failed) = (
        plan.clusters.clone().unwrap_or_default(),
        plan.clusters.iter().flatten().filter(|it| it.has_failed()).count(),
    );
    if plan.changes() == 0 {
        if plan.status == Status::Succeeded {
            if let Some(name) = request.run.blueprint.as_ref().or(request.run.copy_of.as_ref()) {
                let message = "nothing was applied, so a repair still restores the version that each cluster last had. \
                               To record this one, run the rollout with --yes";
                plan.notices.push(Notice::new(Code::OnlyPlanned, name, message));
            }
            screen.nothing_to_do(&plan);
        }
        return plan;
    }
    let mut tolerated = Vec::new();
    if (1..=request.tolerate).contains(&failed) && plan.problems.iter().all(|it| it.code == Code::RolloutFailed) {
        (tolerated, plan.status) = (std::mem::take(&mut plan.problems), Status::Succeeded);
        screen.problems(&tolerated, None);
    }
    if let Some(ending) = unless_confirmed(&plan, screen).await {
        return ending;
    }
    // Nobody has seen what a cluster whose plan failed would get, so it gets no run.
    let mut variables = std::mem::take(&mut request.targets).into_iter().map(|target| target.variables);
    for it in planned.iter().cloned() {
        let variables = variables.next().unwrap_or_default();
        request.targets.extend((it.status == ClusterStatus::Succeeded).then(|| RolloutTarget {
            name: Text(it.name),
            account: Some(Text(it.account)).filter(|account| !account.0.is_empty()),
            region: Some(it.region),
            wave: Some(it.wave),
            variables,
            confirmed: Some(it.destructive),
        }));
    }
    request.tolerate -= failed.min(request.tolerate);
    let mut report = engine.execute(Job::Rollout(&request), screen).await;
    if let Some(clusters) = report.clusters.as_mut().filter(|all| all.len() == request.targets.len()) {
        let mut applied = std::mem::take(clusters).into_iter();
        clusters.extend(
            planned
                .into_iter()
                .filter_map(|it| if it.status == ClusterStatus::Succeeded { applied.next() } else { Some(it) }),
        );
    }
    if !tolerated.is_empty() && report.status == Status::Succeeded {
        (report.status, report.problems) = (Status::Failed, tolerated);
    }
    report
}

async fn simulate(mut request: RolloutRequest, args: &HowArgs, screen: &mut Screen) -> Result<Report, Problem> {
    let given = args
        .simulation
        .world
        .as_deref()
        .map(|path| read_world(path, World::parse_many))
        .transpose()?
        .unwrap_or_default();
    // A saved fleet, whose keys have slashes, may well be used with only some of its targets.
    let is_known =
        |key: &&String| *key == "*" || key.contains('/') || request.targets.iter().any(|it| it.name.0 == **key);
    if let Some(key) = given.keys().find(|key| !is_known(key)) {
        let message = format!("there is a world for {key}, which is not a target");
        return Err(Problem::new(Code::InvalidInput, "--world", message, "Correct its name, or remove it."));
    }
    request.run.account = Some(given.get("*").cloned().unwrap_or_default().account);
    let cluster = |target: &RolloutTarget| {
        let run = request.request_for(target);
        let metadata = run.read_spec().spec?.metadata;
        let target = Target { cluster: metadata.name, account: run.account?, region: metadata.region };
        let world = [&target.to_string(), &target.cluster, "*"].into_iter().find_map(|key| given.get(key)).cloned();
        let mut world = World {
            account: target.account.clone(),
            ..world.unwrap_or(world_for(None, None, run.options.create_cluster))
        };
        (world.cluster.name, world.cluster.region) = (None, None);
        Some((target, world, metadata.version))
    };
    let clusters =
        request.targets.iter().filter(|_| request.targets.len() <= MAX_CLUSTERS).filter_map(cluster).collect();
    let fleet = Fleet::of(clusters, args.simulation.seed.unwrap_or(0));
    screen.is_simulated = true;
    let report = Embedded::simulated(fleet.clone()).execute(Job::Rollout(&request), screen).await;
    fleet.put_records_in_the_worlds();
    Ok(unless_unsaved(report, fleet.save(&args.simulation)))
}
