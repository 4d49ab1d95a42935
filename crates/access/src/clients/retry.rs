//! Brief retries within one call. Long waits belong to the state machine.

use std::time::Duration;

use fitout_model::base::call::CallError;

pub(crate) const ATTEMPTS: u32 = 8;
pub(crate) const FIRST_BACKOFF: Duration = Duration::from_millis(200);
pub(crate) const MAX_BACKOFF: Duration = Duration::from_secs(3);

/// Calls again, with full jitter, for as long as `is_worth_it` says so of the error and the attempts made.
pub(crate) async fn with_jitter<T>(
    is_worth_it: impl Fn(&CallError, u32) -> bool,
    call: impl AsyncFn() -> Result<T, CallError>,
) -> Result<T, CallError> {
    let mut attempts = 1;
    loop {
        match call().await {
            Err(error) if attempts < ATTEMPTS && is_worth_it(&error, attempts) => {}
            outcome => return outcome,
        }
        let ceiling = (FIRST_BACKOFF * 2_u32.pow(attempts - 1)).min(MAX_BACKOFF);
        tokio::time::sleep(ceiling.mul_f64(fastrand::f64())).await;
        attempts += 1;
    }
}

/// A client of one SDK crate. By default all of a process's clients draw on one budget of retries, and once a burst of
/// throttling has spent it, later calls get none. `ATTEMPTS` is the only limit wanted.
macro_rules! client {
    ($sdk:ident, with $builder:expr) => {{
        use $sdk::config::retry::{RetryPartition, TokenBucket};
        let partition = RetryPartition::custom("fitout").token_bucket(TokenBucket::unlimited()).build();
        $sdk::Client::from_conf($builder.retry_partition(partition).build())
    }};
    ($sdk:ident, $config:expr) => {
        $crate::clients::retry::client!($sdk, with $sdk::config::Builder::from($config))
    };
}
pub(crate) use client;
