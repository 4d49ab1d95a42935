//! What every service shares: the world, the state around it, and the protocols.

mod behaviour;
pub mod instances;
mod networks;
pub mod principal;
mod records;
pub mod state;
pub mod wire;
pub(crate) mod workloads;
pub mod world;
mod world_file;
