//! No flag that writes a file may cost the user one that they wrote.

use std::path::{Path, PathBuf};

use fitout_model::{
    base::{code::Code, problem::Problem},
    kinds::{node_group::is_public_key, reading::holds_a_cluster_config},
};

use crate::{
    args::{Command, FleetArgs, PageArgs, SimCommand, SimulationArgs},
    file::SourceFile,
};

const WORLD: &str = "--world";
const SAVE_WORLD: &str = "--save-world";

type Named<'a> = (&'static str, Option<&'a PathBuf>);

fn of_a_fleet(args: &FleetArgs) -> Vec<Named<'_>> {
    vec![("the file", args.file.as_ref()), ("--targets", args.targets.as_ref())]
}

pub fn check(command: &Command) -> Result<(), Problem> {
    let (inputs, simulation, page): (Vec<Named>, Option<&SimulationArgs>, Option<&PageArgs>) = match command {
        Command::Plan(args) => (vec![("the file", Some(&args.run.file))], Some(&args.run.how.simulation), None),
        Command::Apply(args) | Command::Destroy(args) => {
            (vec![("the file", Some(&args.run.file))], Some(&args.run.how.simulation), Some(&args.page))
        }
        Command::Rollout(args) => (of_a_fleet(&args.fleet), Some(&args.how.simulation), None),
        Command::Inventory(args) => (of_a_fleet(&args.fleet), Some(&args.simulation), None),
        Command::Import(args) => (vec![("--targets", args.targets.as_ref())], Some(&args.simulation), None),
        Command::Trigger(args) => {
            (vec![("the event", Some(&args.event)), ("--vending", args.vending.as_ref())], Some(&args.simulation), None)
        }
        Command::Sim(SimCommand::Serve(args)) => (Vec::new(), Some(&args.simulation), None),
        Command::Watch(args) => (Vec::new(), None, Some(&args.page)),
        Command::Retry(args) => (Vec::new(), None, Some(&args.earlier.page)),
        _ => return Ok(()),
    };
    let own = match command {
        Command::Plan(args) => ("--out", args.outcome.out.as_ref()),
        Command::Rollout(args) => ("--out", args.outcome.out.as_ref()),
        Command::Inventory(args) => ("--report", args.report.as_ref()),
        _ => ("--report", page.and_then(|it| it.report.as_ref())),
    };
    let outputs = [
        (SAVE_WORLD, simulation.and_then(|it| it.save_world.as_ref())),
        ("--trace", simulation.and_then(|it| it.trace.as_ref())),
        own,
    ];
    let mut taken = inputs;
    taken.push((WORLD, simulation.and_then(|it| it.world.as_ref())));
    for (flag, path) in outputs.into_iter().filter_map(|(flag, path)| Some((flag, path?))) {
        // A device such as /dev/null has nothing to lose.
        if path.exists() && !path.is_file() {
            continue;
        }
        // Saving a world over the one that was read is how rehearsals are chained.
        let is_the_same = |(other, at): &&Named| {
            (flag, *other) != (SAVE_WORLD, WORLD)
                && at.is_some_and(|at| {
                    location(at) == location(path) || same_file::is_same_file(at, path).unwrap_or(false)
                })
        };
        let text = path.is_file().then(|| SourceFile::read(path).ok()).flatten().map(|it| it.text).unwrap_or_default();
        let content =
            [(holds_a_cluster_config(&text), "holds a ClusterConfig"), (is_public_key(&text), "holds a public key")];
        let clash = taken.iter().find(is_the_same).map(|(other, _)| format!("is also given as {other}"));
        if let Some(reason) = clash.or(content.into_iter().find(|(holds, _)| *holds).map(|(_, what)| what.into())) {
            let message = format!("it would overwrite {}, which {reason}", path.display());
            return Err(Problem::new(Code::InvalidInput, flag, message, format!("Give {flag} a file of its own.")));
        }
        taken.push((flag, Some(path)));
    }
    Ok(())
}

/// The same for every way of naming a file, whether or not it exists yet.
fn location(path: &Path) -> PathBuf {
    let in_its_folder = || Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_its_folder).unwrap_or_else(|| path.to_owned())
}
