//! What every service shares: the world, the state around it, and the protocols.

pub mod instances;
pub mod principal;
pub mod state;
pub mod wire;
pub mod world;
mod world_file;
