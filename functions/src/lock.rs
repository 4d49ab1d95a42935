//! One run per cluster at a time, by conditional writes to the bucket. A run with no bucket locks nothing.

use fitout_access::{Bucket, Environment, Object, Store};
use fitout_model::{
    layout::lock_key,
    lock::{self, Lock},
};

use crate::{FunctionError, Run};

fn guarded<'a>(environment: &'a Environment, run: &Run) -> Option<(&'a Bucket, f64, String)> {
    let (Store::Bucket(bucket), Some(hub)) = (&environment.store, &environment.hub) else { return None };
    let writes = run.command.writes() && !run.target.cluster.is_empty();
    writes.then(|| (bucket, hub.function_timeout_seconds, lock_key(&run.target)))
}

async fn read(bucket: &Bucket, key: &str) -> Result<Option<(Lock, Object)>, FunctionError> {
    let Some(object) = bucket.get(key).await? else { return Ok(None) };
    Ok(Some((serde_json::from_slice(&object.body)?, object)))
}

/// Takes the lock if it is free or abandoned. Otherwise returns the execution that holds it.
pub(crate) async fn acquire(environment: &Environment, run: &Run) -> Result<Option<String>, FunctionError> {
    let Some((bucket, function_timeout, key)) = guarded(environment, run) else { return Ok(None) };
    // Losing a race, or the reply to a win, is settled by reading again.
    for _ in 0..3 {
        let current = read(bucket, &key).await?;
        if let Some((lock, _)) = &current {
            if lock.execution == run.execution {
                return Ok(None);
            }
            if !lock.is_abandoned(environment.holder(&lock.execution).await?, function_timeout, environment.seconds()) {
                return Ok(Some(lock.execution.clone()));
            }
            tracing::warn!("taking over the lock that {} left", lock.execution);
        }
        let ours = Lock { format: lock::FORMAT, execution: run.execution.clone(), taken_at: environment.seconds() };
        if bucket.swap(&key, current.as_ref().map(|(_, object)| object), serde_json::to_vec(&ours)?).await? {
            return Ok(None);
        }
    }
    Err(FunctionError::Transient("other runs keep taking and releasing the lock".into()))
}

pub(crate) async fn is_held(environment: &Environment, run: &Run) -> Result<bool, FunctionError> {
    let Some((bucket, _, key)) = guarded(environment, run) else { return Ok(true) };
    Ok(read(bucket, &key).await?.is_some_and(|(lock, _)| lock.execution == run.execution))
}

pub(crate) async fn release(environment: &Environment, run: &Run) -> Result<(), FunctionError> {
    let Some((bucket, _, key)) = guarded(environment, run) else { return Ok(()) };
    if let Some((_, object)) = read(bucket, &key).await?.filter(|(lock, _)| lock.execution == run.execution) {
        bucket.delete(&key, &object).await?;
    }
    Ok(())
}
