//! What is the same for every kind of resource: drafting a plan, scheduling its tasks, and reporting on them.
//!
//! A planner adds [`resource::Resource`]s to a [`draft::Draft`], which becomes a [`plan::Plan`]. On each pass the
//! [`schedule`] says which tasks may move, and each resource decides its own next steps.

pub mod approval;
mod conclusion;
pub mod decision;
pub mod draft;
pub mod errors;
pub mod graph;
pub mod options;
pub mod pace;
pub mod plan;
pub mod progress;
pub mod questions;
mod removal;
pub mod report;
pub mod resource;
pub mod schedule;
pub mod stage;
#[cfg(test)]
pub mod testing;
