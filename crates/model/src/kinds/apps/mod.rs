//! The Workloads stages: the file's objects and charts together, in an order that works, and their removal.

mod controllers;
mod devices;
mod order;
mod plan;
mod remove;
mod spec;

pub use devices::check_device_plugins;
pub use plan::{AppInputs, Apps, Room};
pub use remove::Departures;
pub use spec::{AppSpec, read_document};
