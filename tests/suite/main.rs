//! Runs the `fitout` binary as a user would, and judges it by the simulator's trace and the world that it leaves.

// A helper that cannot do its job should stop the test there and then.
#![allow(clippy::unwrap_used)]

mod cli;
mod drafts;
mod faults;
mod file;
mod fleet;
mod formats;
mod installed;
mod judge;
mod kinds;
mod lab;
mod runs;
mod scenarios;
mod shape;
mod snapshots;
mod workloads;
