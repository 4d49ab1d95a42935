//! What `--help` says beyond the flags: an example of each command, and no flag that the command has no use for.

use clap::{Command, CommandFactory};

use super::Cli;

/// By the command's words.
const EXAMPLES: [(&str, &str); 24] = [
    ("validate", "fitout validate cluster.yaml"),
    ("plan", "fitout plan cluster.yaml --simulate\nfitout plan cluster.yaml --out plan.json --output markdown"),
    (
        "apply",
        "fitout apply cluster.yaml --simulate\nfitout apply plan.json\nfitout apply demo-plan-20260101T120000-3f9c",
    ),
    ("destroy", "fitout destroy cluster.yaml --local"),
    (
        "rollout",
        "fitout rollout cluster.yaml --targets targets.yaml --plan --out plan.json\nfitout rollout --blueprint standard --tag env=prod --bake 30m",
    ),
    ("approve", "fitout approve rollout-apply-20260101T120000-3f9c"),
    (
        "inventory",
        "fitout inventory --tag env=prod --report fleet.html\nfitout inventory cluster.yaml --targets targets.yaml --local",
    ),
    ("blueprint", "fitout blueprint put standard cluster.yaml"),
    ("blueprint put", "fitout blueprint put standard cluster.yaml"),
    ("blueprint get", "fitout blueprint get standard"),
    ("blueprint list", "fitout blueprint list"),
    ("vending", "fitout vending put vending.yaml"),
    ("vending put", "fitout vending put vending.yaml"),
    ("vending get", "fitout vending get"),
    ("trigger", "fitout trigger event.json --simulate --blueprints blueprints"),
    ("init", "fitout init cluster.yaml --name demo --region eu-west-1"),
    (
        "import",
        "fitout import --live --name shop --region eu-west-1 --local > cluster.yaml\nfitout import main.tf variables.tf",
    ),
    ("schema", "fitout schema"),
    ("status", "fitout status demo --limit 5"),
    ("watch", "fitout watch demo-apply-20260101T120000-3f9c"),
    ("retry", "fitout retry demo-apply-20260101T120000-3f9c"),
    ("completions", "fitout completions bash"),
    ("sim", "fitout sim serve --port 4566"),
    ("sim serve", "fitout sim serve --port 4566 --speed 20"),
];

/// The commands share their flags, and these are refused or mean nothing.
const HIDDEN: [(&str, &[&str]); 4] = [
    ("inventory", &["create_cluster"]),
    ("apply", &["delete_cluster"]),
    ("rollout", &["delete_cluster"]),
    (
        "destroy",
        &[
            "adopt",
            "adopt_all",
            "cni",
            "create_cluster",
            "force",
            "parallel_groups",
            "pause",
            "prune",
            "replace",
            "rollback",
            "take_ownership",
            "until",
            "upgrade",
            "versions",
            "wait_for_account",
        ],
    ),
];

pub fn command() -> Command {
    Cli::command().mut_subcommands(|it| completed(it, ""))
}

fn completed(mut command: Command, parent: &str) -> Command {
    let words = format!("{parent} {}", command.get_name()).trim_start().to_owned();
    if let Some((_, lines)) = EXAMPLES.iter().find(|(name, _)| *name == words) {
        command = command.after_help(format!("Example:\n  {}", lines.replace('\n', "\n  ")));
    }
    let hidden = HIDDEN.iter().filter(|(name, _)| *name == words).flat_map(|(_, flags)| *flags);
    hidden
        .fold(command, |command, flag| command.mut_arg(flag, |it| it.hide(true)))
        .mut_subcommands(|it| completed(it, &words))
}
