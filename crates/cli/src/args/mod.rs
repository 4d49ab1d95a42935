//! The command line.

mod files;
mod fleets;
pub mod help;
mod history;
mod values;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
pub use files::{ImportArgs, InitArgs};
use fitout_model::{
    base::{
        code::Code,
        problem::Problem,
        timeouts::{Timeouts, Wait},
    },
    engine::{
        options::{Cni, KubernetesUse, Options, Versions, parse_stage},
        stage::Stage,
    },
    fleet::request::Request,
};
pub use fleets::{
    ApproveArgs, BlueprintCommand, FleetArgs, InventoryArgs, Keeping, RolloutArgs, TriggerArgs, VendingCommand,
};
pub use history::{RetryArgs, StatusArgs, WatchArgs};
use strum::VariantArray;

use self::values::{Offering, Variable, account, checks, named, timeout};

/// Gives an EKS cluster its IAM roles, add-ons and node groups, in an order that works, from an eksctl file.
#[derive(Debug, Parser)]
#[command(
    name = "fitout",
    version,
    after_help = "Example:\n  fitout init && fitout apply cluster.yaml --simulate\n\nExit status: 0 done; 1 the run failed; 2 refused, with nothing written; 3 changes or differences, with --exit-code; 130 left running."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// With json or markdown, standard output is one document and progress goes to standard error. Markdown is for plans, runs and inventories
    #[arg(long, short, global = true, value_enum, default_value_t = Output::Text)]
    pub output: Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Text,
    Json,
    Markdown,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Check a file, offline
    Validate(FileArgs),
    /// Show what apply would do, stage by stage, and write nothing
    Plan(PlanArgs),
    /// Bring the cluster into line with a file, or carry out a saved plan, and wait until everything is ACTIVE
    Apply(Apply),
    /// Remove what fitout created for a cluster, and spare the rest
    Destroy(Apply),
    /// Apply one file to many clusters, in waves, and stop when one fails
    Rollout(RolloutArgs),
    /// Let a rollout that waits between two waves go on
    Approve(ApproveArgs),
    /// List what runs on many clusters: versions, end of support, health and drift
    Inventory(InventoryArgs),
    /// The files that an installation applies by name
    #[command(subcommand)]
    Blueprint(BlueprintCommand),
    /// What the new accounts of each organizational unit get
    #[command(subcommand)]
    Vending(VendingCommand),
    /// Rehearse what an EventBridge event, or a custom resource's request, would do
    Trigger(TriggerArgs),
    /// Write a good starting file
    Init(InitArgs),
    /// Print the file of a cluster that runs, or one made from Terraform or Cluster API
    Import(ImportArgs),
    /// Print a JSON Schema of the file, for editors
    Schema,
    /// List an installation's recent runs of a cluster
    Status(StatusArgs),
    /// Follow a run, or show how it ended
    Watch(WatchArgs),
    /// Start a run again with the same input, which resumes it
    Retry(RetryArgs),
    /// Print a script that completes commands and flags in a shell
    Completions { shell: clap_complete::Shell },
    /// The AWS simulator
    #[command(subcommand)]
    Sim(SimCommand),
}

#[derive(Debug, Subcommand)]
pub enum SimCommand {
    /// Serve the simulator on 127.0.0.1, for any AWS client
    Serve(ServeArgs),
}

#[derive(Debug, Args)]
pub struct FileArgs {
    /// An eksctl ClusterConfig, in YAML or JSON; - reads standard input
    pub file: PathBuf,
    #[command(flatten)]
    pub reading: ReadingArgs,
}

#[derive(Debug, Args)]
pub struct ReadingArgs {
    /// Fill ${NAME} in the file
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = Variable)]
    pub variables: Vec<(String, String)>,
    /// Turn the check with this code into a notice
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = checks(), hide_possible_values = true)]
    pub allow: Vec<Code>,
    /// Create the control plane if it does not exist, and a VPC if the file names no subnets
    #[arg(long)]
    pub create_cluster: bool,
}

#[derive(Debug, Args)]
pub struct PlanOutcomeArgs {
    /// Exit with 3 if there is a change or a difference
    #[arg(long)]
    pub exit_code: bool,
    /// Save the plan, so that `fitout apply PLAN.json` makes those changes and no others
    #[arg(long, value_name = "PLAN.json")]
    pub out: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub outcome: PlanOutcomeArgs,
    /// Show what destroy would do
    #[arg(long)]
    pub destroy: bool,
    /// Print the order as a Mermaid flowchart
    #[arg(long)]
    pub graph: bool,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Changing a cluster that runs")]
pub struct ChangeArgs {
    /// Delete what fitout created and the file no longer has
    #[arg(long)]
    pub prune: bool,
    /// Move the control plane up to metadata.version, and unpinned add-ons and the nodes with it, on the newest image
    #[arg(long, conflicts_with = "versions")]
    pub upgrade: bool,
    /// Wait this long after each upgrade of the control plane, before the add-ons and nodes follow
    #[arg(long, value_name = "DURATION", value_parser = values::pause, requires = "upgrade")]
    pub pause: Option<u32>,
    /// Take the nodes, the add-ons and the control plane back to metadata.version, within 7 days of an upgrade
    #[arg(long, conflicts_with_all = ["versions", "upgrade"])]
    pub rollback: bool,
    /// Replace this node group if EKS cannot change it: the new one comes up before the old one goes
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub replace: Vec<String>,
    /// Take over something that fitout did not create, and never delete it. `cluster` is the control plane's settings, for one run
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub adopt: Vec<String>,
    /// Take over everything that the file describes, and the control plane, for good
    #[arg(long)]
    pub adopt_all: bool,
    /// Let later runs replace and delete what this one adopts
    #[arg(long)]
    pub take_ownership: bool,
    /// Replace and delete nodes even where a disruption budget forbids evicting their pods
    #[arg(long)]
    pub force: bool,
    /// How many node groups may lose their nodes at once [default: 1]
    #[arg(long, value_name = "N")]
    pub parallel_groups: Option<std::num::NonZeroUsize>,
    /// With destroy, delete the control plane and its VPC too, if they are fitout's
    #[arg(long)]
    pub delete_cluster: bool,
    /// Stop rather than make any destructive change but these, from a plan's `destructive`
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    pub confirmed: Option<Vec<String>>,
    /// With pinned, do not follow `latest`; with hold, move no version and replace no node [default: file]
    #[arg(long, value_name = "file|pinned|hold", hide_possible_values = true)]
    #[arg(value_parser = Offering(named::<Versions>, vec!["file", "pinned", "hold"]))]
    pub versions: Option<Versions>,
}

#[derive(Debug, Args)]
pub struct Apply {
    /// Do not ask before changing anything
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    pub page: PageArgs,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Args)]
pub struct PageArgs {
    /// Write a page with the run's timeline and problems
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct RunArgs {
    /// An eksctl ClusterConfig, a saved plan, or the name of an installation's plan; - reads standard input
    pub file: PathBuf,
    /// The cluster's account [default: the installation's, or with --local that of your credentials]
    #[arg(long, value_name = "ID", value_parser = account)]
    pub account: Option<String>,
    #[command(flatten)]
    pub how: HowArgs,
}

#[derive(Debug, Args)]
pub struct ModeArgs {
    /// Run on this machine, with your AWS credentials, rather than on an installation
    #[arg(long, conflicts_with = "simulate")]
    pub local: bool,
    /// Run against a simulated AWS, with no network and no credentials
    #[arg(long)]
    pub simulate: bool,
}

/// What a run and a rollout share.
#[derive(Debug, Args)]
pub struct HowArgs {
    #[command(flatten)]
    pub reading: ReadingArgs,
    #[command(flatten)]
    pub mode: ModeArgs,
    /// The deadline of every wait, such as 20m, or of one: account, cluster, lock, iam, kubernetes, addon, node-group, drain or workload
    #[arg(long = "timeout", value_name = "[WAIT=]DURATION", value_parser = timeout)]
    pub timeouts: Vec<(Option<Wait>, u32)>,
    /// Wait for the member roles, the subnets and the cluster, as a new account needs
    #[arg(long)]
    pub wait_for_account: bool,
    /// With skip, never call the Kubernetes API, and put the manifests in the report
    #[arg(long, value_name = "apply|skip", default_value = "apply", hide_possible_values = true)]
    #[arg(value_parser = Offering(named::<KubernetesUse>, vec!["apply", "skip"]))]
    pub kubernetes: KubernetesUse,
    /// With external, leave out vpc-cni and ignore start-up taints, as for Cilium
    #[arg(long, value_name = "vpc-cni|external", default_value = "vpc-cni", hide_possible_values = true)]
    #[arg(value_parser = Offering(named::<Cni>, vec!["vpc-cni", "external"]))]
    pub cni: Cni,
    /// Stop after roles, service-accounts, addons-before-nodes, node-networking, node-groups, addons-after-nodes or workloads
    #[arg(long, value_name = "STAGE", hide_possible_values = true)]
    #[arg(value_parser = Offering(parse_stage, Stage::all().filter_map(|stage| stage.row().until).collect()))]
    pub until: Option<Stage>,
    #[command(flatten)]
    pub changes: ChangeArgs,
    #[command(flatten)]
    pub aws: AwsArgs,
    #[command(flatten)]
    pub simulation: SimulationArgs,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "AWS")]
pub struct AwsArgs {
    /// A profile of the AWS CLI, SSO ones included
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// The installation's region. The cluster's is in the file
    #[arg(long)]
    pub region: Option<String>,
    /// The name of the installation's stack
    #[arg(long, value_name = "NAME", default_value = "fitout", env = "FITOUT_INSTALLATION")]
    pub installation: String,
}

#[derive(Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Simulation")]
pub struct SimulationArgs {
    /// What exists before the run [default: an empty ACTIVE cluster]
    #[arg(long, value_name = "FILE")]
    pub world: Option<PathBuf>,
    /// Write what exists afterwards, in the same format
    #[arg(long, value_name = "FILE")]
    pub save_world: Option<PathBuf>,
    /// Write every call and status change, as JSON Lines
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Draws the durations and faults [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

#[derive(Debug, Args)]
pub struct ServeArgs {
    /// 0 picks a free port
    #[arg(long, value_name = "N")]
    pub port: u16,
    /// Simulated seconds to each real second
    #[arg(long, value_name = "FACTOR", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub speed: u32,
    #[command(flatten)]
    pub simulation: SimulationArgs,
}

impl ModeArgs {
    pub fn check(&self, simulation: &SimulationArgs) -> Result<(), Problem> {
        let message = "--world, --save-world, --trace and --seed are for simulated runs";
        (self.simulate || *simulation == SimulationArgs::default()).then_some(()).ok_or(Problem::new(
            Code::InvalidInput,
            "arguments",
            message,
            "Add --simulate, or remove them.",
        ))
    }
}

impl HowArgs {
    pub fn options(&self) -> Options {
        let mut timeouts = Timeouts::default();
        // A deadline for one wait wins over a deadline for all, wherever it stands.
        let (for_all, for_one): (Vec<_>, Vec<_>) = self.timeouts.iter().partition(|(wait, _)| wait.is_none());
        for &(named, seconds) in for_all.into_iter().chain(for_one) {
            for wait in Wait::VARIANTS.iter().copied().filter(|wait| named.is_none_or(|named| named == *wait)) {
                *timeouts.slot(wait) = seconds;
            }
        }
        let ChangeArgs { prune, upgrade, rollback, pause, force, parallel_groups, delete_cluster, .. } = self.changes;
        let names = |names: &[String]| names.iter().filter(|name| !name.is_empty()).cloned().collect();
        Options {
            timeouts,
            kubernetes: self.kubernetes,
            cni: self.cni,
            until: self.until,
            prune,
            upgrade,
            rollback,
            pause_seconds: pause.unwrap_or_default(),
            force,
            parallel_groups,
            delete_cluster,
            wait_for_account: self.wait_for_account,
            replace: names(&self.changes.replace),
            adopt: names(&self.changes.adopt),
            adopt_all: self.changes.adopt_all,
            take_ownership: self.changes.take_ownership,
            confirmed: self.changes.confirmed.as_deref().map(names),
            versions: self.changes.versions.unwrap_or_default(),
            ..self.reading.request().options
        }
    }
}

impl ReadingArgs {
    /// With no spec yet.
    pub fn request(&self) -> Request {
        let options = Options {
            allow: self.allow.iter().copied().collect(),
            create_cluster: self.create_cluster,
            ..Options::default()
        };
        Request { variables: self.variables.iter().cloned().collect(), options, ..Request::default() }
    }
}

/// For when the arguments cannot be parsed, since the answer must still be JSON if JSON was asked for.
pub fn asks_for_json() -> bool {
    let words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    words.iter().any(|word| ["--output=json", "-ojson"].contains(&word.as_str()))
        || words.windows(2).any(|pair| pair == ["--output", "json"] || pair == ["-o", "json"])
}
