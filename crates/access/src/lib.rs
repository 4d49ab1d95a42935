//! Reads from and writes to AWS and Kubernetes. It turns replies into the model's plain data and decides nothing.
//!
//! `clients` has the calls of each service, and `kinds` has the driver of each kind of resource.

mod clients;
mod driver;
mod environment;
mod error;
mod kinds;
mod members;
mod store;

pub use clients::relay::Destination;
pub use driver::{Asker, Clients, Driver, Perform};
pub use environment::{Aws, Environment, http_client, network, retries, sdk_settings, seconds_of, timeouts, timestamp};
pub use error::{OrCallError, if_found};
pub use kinds::{Work, answer_open_questions, drive};
pub use store::{Bucket, Store};

/// How many resources one pass reads or changes at a time. IAM throttles well below EKS.
pub const CONCURRENCY: usize = 8;
