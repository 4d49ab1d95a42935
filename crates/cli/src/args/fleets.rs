//! The commands for many clusters: rollouts, blueprints, vending and triggers.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};

use super::{
    AwsArgs, HowArgs, ModeArgs, PlanOutcomeArgs, ReadingArgs, SimulationArgs,
    values::{account, bake_time, tag},
};

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("what").args(["file", "blueprint"])), group(ArgGroup::new("where").required(true).args(["targets", "tags"])))]
pub struct FleetArgs {
    /// An eksctl ClusterConfig. Each target's name and region replace its own
    pub file: Option<PathBuf>,
    /// A blueprint instead of a file
    #[arg(long, value_name = "NAME")]
    pub blueprint: Option<String>,
    /// Take the blueprint from DIR/NAME.yaml rather than from the installation
    #[arg(long, value_name = "DIR", requires = "blueprint")]
    pub blueprints: Option<PathBuf>,
    /// `targets: [{name, account, region, wave, variables, file}]`, in YAML or JSON
    #[arg(long, value_name = "FILE")]
    pub targets: Option<PathBuf>,
    /// Instead, the enrolled clusters that have this tag. Their `fitout:wave` tags give the waves
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = tag, conflicts_with_all = ["local", "simulate"])]
    pub tags: Vec<(String, String)>,
}

#[derive(Debug, Args)]
pub struct InventoryArgs {
    #[command(flatten)]
    pub fleet: FleetArgs,
    /// Write a page that can be sorted and filtered
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// How many clusters to read at once, up to 40
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub concurrency: usize,
    #[command(flatten)]
    pub reading: ReadingArgs,
    #[command(flatten)]
    pub mode: ModeArgs,
    #[command(flatten)]
    pub aws: AwsArgs,
    #[command(flatten)]
    pub simulation: SimulationArgs,
}

#[derive(Debug, Args)]
#[command(
    mut_arg("exit_code", |it| it.requires("plan")),
    mut_arg("out", |it| it.requires("plan"))
)]
pub struct RolloutArgs {
    #[command(flatten)]
    pub fleet: FleetArgs,
    /// How many clusters to work on at once, up to 40
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub concurrency: usize,
    /// How many clusters may fail before no more are started
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub tolerate: usize,
    /// How long to wait between waves, after which every wave so far must still be healthy [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = bake_time)]
    pub bake: Option<u32>,
    /// Before each wave after the first, wait for `fitout approve`, or with --local for a yes
    #[arg(long)]
    pub approve_waves: bool,
    /// Show the fleet's changes, with identical ones grouped, and write nothing
    #[arg(long)]
    pub plan: bool,
    #[command(flatten)]
    pub outcome: PlanOutcomeArgs,
    /// Do not ask before changing anything
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    pub how: HowArgs,
}

#[derive(Debug, Args)]
pub struct ApproveArgs {
    /// The rollout's name, or its execution's ARN
    pub run: String,
    /// End the rollout instead, and leave the waves so far as they are
    #[arg(long)]
    pub decline: bool,
    #[command(flatten)]
    pub aws: AwsArgs,
}

#[derive(Debug, Subcommand)]
pub enum BlueprintCommand {
    /// Check a file and store it. Clusters that already have it get the new version only by a rollout or a request
    Put {
        name: String,
        /// An eksctl ClusterConfig; - reads standard input
        file: PathBuf,
        #[command(flatten)]
        reading: ReadingArgs,
        #[command(flatten)]
        keeping: Keeping,
    },
    /// Print one
    Get {
        name: String,
        /// As a report gives it [default: the current one]
        #[arg(long)]
        version: Option<String>,
        #[command(flatten)]
        keeping: Keeping,
    },
    /// List them, with their versions
    List(Keeping),
}

#[derive(Debug, Args)]
pub struct Keeping {
    /// Use DIR/NAME.yaml rather than the installation
    #[arg(long, value_name = "DIR")]
    pub blueprints: Option<PathBuf>,
    #[command(flatten)]
    pub aws: AwsArgs,
}

#[derive(Debug, Subcommand)]
pub enum VendingCommand {
    /// Check the settings and store them
    Put {
        file: PathBuf,
        #[command(flatten)]
        aws: AwsArgs,
    },
    /// Print them
    Get(AwsArgs),
}

#[derive(Debug, Args)]
pub struct TriggerArgs {
    /// The event, as JSON; - reads standard input
    pub event: PathBuf,
    /// Real events reach an installation through its bus, so this command only simulates
    #[arg(long, required = true)]
    pub simulate: bool,
    /// The blueprint NAME is DIR/NAME.yaml
    #[arg(long, value_name = "DIR")]
    pub blueprints: Option<PathBuf>,
    /// The vending settings, for Control Tower's events
    #[arg(long, value_name = "FILE")]
    pub vending: Option<PathBuf>,
    /// The installation's account [default: the sender's, unless that is a cluster's account]
    #[arg(long, value_name = "ID", value_parser = account)]
    pub hub: Option<String>,
    #[command(flatten)]
    pub simulation: SimulationArgs,
}
