//! The commands for runs that an installation has started: status, watch and retry.

use clap::Args;

use super::{AwsArgs, PageArgs, values::account};

#[derive(Debug, Args)]
pub struct StatusArgs {
    /// The cluster's name
    pub cluster: String,
    /// Only runs in this account
    #[arg(long, value_name = "ID", value_parser = account)]
    pub account: Option<String>,
    /// How many runs to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub limit: usize,
    #[command(flatten)]
    pub aws: AwsArgs,
}

#[derive(Debug, Args)]
pub struct WatchArgs {
    /// The run's name, or its execution's ARN
    pub run: String,
    #[command(flatten)]
    pub page: PageArgs,
    #[command(flatten)]
    pub aws: AwsArgs,
}

#[derive(Debug, Args)]
pub struct RetryArgs {
    /// Do not ask before changing anything
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    pub earlier: WatchArgs,
}
