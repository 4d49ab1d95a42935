//! Runs the `fitout` binary as a user would, and judges it by the simulator's trace and the world that it leaves.

// A helper that cannot do its job should stop the test there and then.
#![allow(clippy::unwrap_used)]

mod addons;
mod cli;
mod hub;
mod identity;
mod installed;
mod judge;
mod lab;
mod node_groups;
mod privileges;
mod reading;
mod resilience;
mod running_clusters;
mod scenarios;
mod service_accounts;
mod template;
