//! What holds for every kind, through whole runs.

mod as_aws_is;
mod assumptions;
mod changes;
mod continuity;
mod differences;
mod draining;
pub mod hops;
mod preflight;
mod pruning;
mod resilience;
mod rolling_back;
mod running_clusters;
mod saved_plans;
mod scale;
mod secrets;
mod sequences;
mod taking_over;
pub mod teardown;
mod unknowns;
mod unstated;
mod upgrading;
