//! The commands that make a file: init and import.

use std::path::PathBuf;

use clap::Args;

use super::{ModeArgs, SimulationArgs, values::account};

#[derive(Debug, Args)]
pub struct InitArgs {
    /// It must not exist yet; - prints it
    #[arg(default_value = "cluster.yaml")]
    pub file: PathBuf,
    /// The cluster's name
    #[arg(long, default_value = "my-cluster")]
    pub name: String,
    /// The cluster's region
    #[arg(long, default_value = "us-east-1", env = "AWS_REGION")]
    pub region: String,
}

#[derive(Debug, Args)]
pub struct ImportArgs {
    /// A folder of Terraform, .tf and .tfvars files, or Cluster API manifests; - reads standard input
    #[arg(required_unless_present = "live", conflicts_with_all = ["live", "local", "simulate", "account", "targets", "out"])]
    pub files: Vec<PathBuf>,
    /// Read a cluster that runs. Nothing is written to it
    #[arg(long)]
    pub live: bool,
    /// The cluster's name, where the files do not tell it
    #[arg(long)]
    pub name: Option<String>,
    /// The cluster's region, where the files do not tell it
    #[arg(long)]
    pub region: Option<String>,
    /// Instead of the file, print the `removed` blocks that make Terraform let go of the cluster
    #[arg(long, conflicts_with = "live")]
    pub removed: bool,
    /// With --live, the cluster's account
    #[arg(long, value_name = "ID", value_parser = account)]
    pub account: Option<String>,
    /// With --live, write a file for each cluster and a targets.yaml. With no --name or --targets, take all in the region
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// With --out, the clusters to import
    #[arg(long, value_name = "FILE", requires = "out", conflicts_with = "name")]
    pub targets: Option<PathBuf>,
    #[command(flatten)]
    pub mode: ModeArgs,
    /// A profile of the AWS CLI, SSO ones included
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// The name of the installation's stack
    #[arg(long, value_name = "NAME", default_value = "fitout", env = "FITOUT_INSTALLATION")]
    pub installation: String,
    /// The installation's region [default: the profile's, or else the cluster's]
    #[arg(long, value_name = "REGION")]
    pub hub_region: Option<String>,
    #[command(flatten)]
    pub simulation: SimulationArgs,
}
