//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use fitout_model::{
    code::{Class, Code},
    comma_list,
    options::{Options, Timeouts, Wait},
    spec::variables,
};

/// Gives an EKS cluster its IAM roles, add-ons and node groups, in an order that works, from an eksctl file.
#[derive(Debug, Parser)]
#[command(
    name = "fitout",
    version,
    after_help = "Exit status: 0 done; 1 the run failed; 2 refused, with nothing written."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// With json, standard output is one document and progress goes to standard error
    #[arg(long, short, global = true, value_enum, default_value_t = Output::Text)]
    pub output: Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Text,
    Json,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Check a file, offline
    Validate(FileArgs),
    /// Show what apply would do, stage by stage, and write nothing
    Plan(RunArgs),
    /// Bring the cluster into line with a file, and wait until everything is ACTIVE
    Apply(Apply),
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
    /// Fill ${NAME} in the file
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable)]
    pub variables: Vec<(String, String)>,
    /// Turn the check with this code into a notice
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = check)]
    pub allow: Vec<Code>,
}

#[derive(Debug, Args)]
pub struct Apply {
    #[command(flatten)]
    pub run: RunArgs,
    /// Do not ask before changing anything
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Debug, Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub file: FileArgs,
    /// Run on this machine, with your AWS credentials
    #[arg(long, conflicts_with = "simulate")]
    pub local: bool,
    /// Run against a simulated AWS, with no network and no credentials
    #[arg(long)]
    pub simulate: bool,
    /// The deadline of every wait, such as 20m, or of one: cluster, iam, kubernetes, addon or node-group
    #[arg(long = "timeout", value_name = "[WAIT=]DURATION", value_parser = timeout)]
    pub timeouts: Vec<(Option<Wait>, u32)>,
    #[command(flatten)]
    pub simulation: SimulationArgs,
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

impl RunArgs {
    pub fn options(&self) -> Options {
        let mut timeouts = Timeouts::default();
        // A deadline for one wait wins over a deadline for all, wherever it stands.
        let (for_all, for_one): (Vec<_>, Vec<_>) = self.timeouts.iter().partition(|(wait, _)| wait.is_none());
        for &(named, seconds) in for_all.into_iter().chain(for_one) {
            for wait in Wait::ALL.into_iter().filter(|wait| named.is_none_or(|named| named == *wait)) {
                *timeouts.slot(wait) = seconds;
            }
        }
        Options { timeouts, ..self.file.options() }
    }
}

impl FileArgs {
    pub fn options(&self) -> Options {
        Options { allow: self.allow.iter().copied().collect(), ..Options::default() }
    }
}

fn variable(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').filter(|(name, _)| variables::is_name(name)).ok_or("write NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn check(text: &str) -> Result<Code, String> {
    let code: Code = text.parse()?;
    (code.class() == Class::Check).then_some(code).ok_or(format!("`{code}` is not a check that can be overruled"))
}

fn timeout(text: &str) -> Result<(Option<Wait>, u32), String> {
    let (name, duration) = text.split_once('=').map_or((None, text), |(name, duration)| (Some(name), duration));
    let find = |name| {
        let unknown = || format!("`{name}` is not a wait; the waits are {}", comma_list(Wait::ALL.map(Wait::name)));
        Wait::ALL.into_iter().find(|wait| wait.name() == name).ok_or_else(unknown)
    };
    let seconds = humantime::parse_duration(duration)
        .ok()
        .map(|duration| duration.as_secs())
        .filter(|seconds| (1..=43_200).contains(seconds));
    Ok((name.map(find).transpose()?, seconds.ok_or("write a duration from 1s to 12h, such as 90s or 20m")? as u32))
}

/// For when the arguments cannot be parsed, since the answer must still be JSON if JSON was asked for.
pub fn asks_for_json() -> bool {
    let words: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    words.iter().any(|word| ["--output=json", "-ojson"].contains(&word.as_str()))
        || words.windows(2).any(|pair| pair == ["--output", "json"] || pair == ["-o", "json"])
}
