//! Reads from and writes to AWS and Kubernetes. It turns replies into the model's plain data and decides nothing.

mod ec2;
mod eks;
mod environment;
mod error;
mod hub;
mod iam;
mod kubernetes;
mod lookups;
mod members;
mod perform;
mod removals;
mod retry;
mod signing;
mod store;

pub use environment::{Aws, Environment, http_client, network, retries, sdk_settings, seconds_of, timeouts, timestamp};
pub use error::{OrCallError, if_found};
pub use kubernetes::Kubernetes;
pub use lookups::answer_open_questions;
pub use perform::perform;
pub use removals::remains;
pub use store::{Bucket, Object, Store};

/// How many resources one pass reads or changes at a time. IAM throttles well below EKS.
pub const CONCURRENCY: usize = 8;
