//! Reads from and writes to AWS and Kubernetes. It turns replies into the model's plain data and decides nothing.

mod ec2;
mod eks;
mod environment;
mod error;
mod iam;
mod kubernetes;
mod lookups;
mod perform;
mod retry;
mod signing;
mod store;

pub use environment::{Aws, Environment, network, retries, sdk_settings, seconds_of, timeouts};
pub use kubernetes::Kubernetes;
pub use lookups::answer_open_questions;
pub use perform::perform;
pub use store::Store;

/// How many resources one pass reads or changes at a time. IAM throttles well below EKS.
pub const CONCURRENCY: usize = 8;
