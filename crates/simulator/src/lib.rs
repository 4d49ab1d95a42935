//! A simulated EKS, IAM, STS, EC2, S3 and Kubernetes, at the HTTP level.
//!
//! It is the product's judge, so it shares no code or table with it, and it punishes what AWS punishes.

mod clock;
mod core;
mod harm;
pub mod installation;
mod server;
mod services;
mod setup;
mod simulator;
mod wiretap;

pub use server::serve;
pub use services::hub::access_key_of;
pub use simulator::{ClusterDefaults, Simulator, Unreachable};

pub use crate::core::world::{self, World, WorldError};
