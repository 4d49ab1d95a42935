//! What holds for every kind, through whole runs.

mod changes;
mod continuity;
mod preflight;
mod pruning;
mod resilience;
mod running_clusters;
mod scale;
mod secrets;
mod sequences;
pub mod teardown;
mod unknowns;
mod unstated;
mod upgrading;
