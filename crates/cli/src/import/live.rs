//! `fitout import --live`: the files of clusters that run.

use std::{fs, io::Write, path::Path};

use fitout_model::{
    base::{
        code::Code,
        problem::{Findings, Notice, Problem},
    },
    engine::{
        options::Command,
        report::{ClusterFacts, Report, Status},
    },
    file::document::Text,
    fleet::{
        request::Request,
        rollout::{RolloutRequest, RolloutTarget},
    },
};
use serde_json::{Value, json};

use super::{Imported, yaml::as_yaml};
use crate::{
    args::{AwsArgs, ImportArgs},
    display::Screen,
    engine::Job,
    targets::{Scene, targets_in},
};

pub async fn import(args: &ImportArgs, screen: &mut Screen, findings: &mut Findings) -> Result<Imported, Problem> {
    args.mode.check(&args.simulation)?;
    let mut request = request_of(args)?;
    let aws = AwsArgs {
        profile: args.profile.clone(),
        region: args.hub_region.clone(),
        installation: args.installation.clone(),
    };
    let scene = Scene::set(&mut request, &args.mode, &aws, &args.simulation, screen).await?;
    let report = scene.engine.execute(Job::Rollout(&request), screen).await;
    let leave = if args.name.is_some() { Scene::leave_one } else { Scene::leave };
    let Report { status, problems, notices, inventory: clusters, .. } = leave(&scene, report, &args.simulation);
    findings.notices.extend(notices);
    // The report's own only counts the clusters that could not be read.
    findings.problems.extend(problems.into_iter().filter(|it| it.code != Code::ClusterUnreadable));
    for cluster in &clusters {
        let within = |it: &String| {
            if args.out.is_some() && *it != cluster.name { format!("{}: {it}", cluster.name) } else { it.clone() }
        };
        findings
            .notices
            .extend(cluster.notices.iter().map(|it| Notice { resource: within(&it.resource), ..it.clone() }));
        findings
            .problems
            .extend(cluster.problems.iter().map(|it| Problem { resource: within(&it.resource), ..it.clone() }));
    }
    let readable: Vec<_> = clusters.iter().filter_map(|it| Some((it, it.spec.as_ref()?))).collect();
    let Some((_, first)) = readable.first() else {
        return Ok(Imported { status: Status::Refused, text: None, json: json!({"spec": null}) });
    };
    let Some(folder) = &args.out else {
        return Ok(Imported { status, text: Some(as_yaml(first)), json: json!({"spec": first}) });
    };
    let paths = write_files(folder, &readable)?;
    Ok(Imported { status, text: Some(paths.join("\n")), json: json!({"files": paths}) })
}

fn request_of(args: &ImportArgs) -> Result<RolloutRequest, Problem> {
    let refuse = |message: &str, fix: &str| Err(Problem::new(Code::InvalidInput, "--live", message, fix));
    let targets = match (&args.name, &args.targets) {
        (Some(name), _) => vec![RolloutTarget { name: Text(name.clone()), ..RolloutTarget::default() }],
        (None, Some(path)) => targets_in(path)?,
        (None, None) if args.mode.simulate => {
            return refuse(
                "a simulation has no clusters to list",
                "Add --name NAME, or --targets FILE with --out DIR.",
            );
        }
        (None, None) if args.out.is_none() => {
            return refuse("no cluster is named", "Add --name NAME, or --out DIR to import all in the region.");
        }
        (None, None) => Vec::new(),
    };
    let targets = targets.into_iter().map(|it| RolloutTarget {
        name: it.name,
        account: it.account,
        region: it.region,
        ..Default::default()
    });
    let run = Request {
        action: Command::Plan,
        account: args.account.clone(),
        region: args.region.clone(),
        ..Request::default()
    };
    Ok(RolloutRequest { run, targets: targets.collect(), inventory: true, import: true, ..RolloutRequest::default() })
}

/// Writes all of them, or none if one exists: someone may have edited it since.
fn write_files(folder: &Path, clusters: &[(&ClusterFacts, &Value)]) -> Result<Vec<String>, Problem> {
    let name_of = |it: &ClusterFacts| format!("{}-{}-{}.yaml", it.account, it.region, it.name);
    let targets = clusters
        .iter()
        .map(|(it, _)| json!({"name": it.name, "account": it.account, "region": it.region, "file": name_of(it)}));
    let targets = json!({"targets": Value::from_iter(targets)});
    let files = clusters.iter().map(|(it, spec)| (name_of(it), *spec)).chain([("targets.yaml".into(), &targets)]);
    let files: Vec<_> = files.map(|(name, value)| (folder.join(name), value)).collect();
    let unwritable = |path: &Path, why: String| {
        Problem::new(Code::InvalidInput, path.display(), why, "Give --out a new folder that you may write to.")
    };
    if let Some((path, _)) = files.iter().find(|(path, _)| path.exists()) {
        return Err(unwritable(path, "it exists already, and an import overwrites nothing".into()));
    }
    let write = |path: &Path, value: &Value| {
        fs::create_dir_all(folder)?;
        writeln!(fs::File::create_new(path)?, "{}", as_yaml(value))
    };
    for (path, value) in &files {
        write(path, value).map_err(|error| unwritable(path, format!("it cannot be written: {error}")))?;
    }
    Ok(files.iter().map(|(path, _)| path.display().to_string()).collect())
}
