//! Taking, renewing and releasing a cluster's lock. A plan takes none.

use fitout_access::{Aws, Environment};
use fitout_model::{
    base::{
        call::{CallError, Fault},
        member_role::MemberRole,
    },
    engine::pace::{Pace, min_interval, poll_interval},
    fleet::{
        layout::lock_key,
        lock::{self, BucketLock, Holder, LOCAL_PASS_SECONDS, Lease},
    },
};

use crate::Run;

/// Losing a race, or the reply to a win, is settled by reading again.
const ATTEMPTS: usize = 4;

pub(crate) struct Lock<'a> {
    environment: &'a Environment,
    run: &'a Run,
    pub aws: Aws,
}

impl<'a> Lock<'a> {
    pub async fn open(environment: &'a Environment, run: &'a Run) -> Result<Self, CallError> {
        Ok(Self { environment, run, aws: environment.connect(&run.target, MemberRole::Lock, &run.execution).await? })
    }

    fn pass_seconds(&self) -> f64 {
        pass_seconds(self.environment, self.run)
    }

    /// Oldest first. A listing can be too old to show the generation that this run has created.
    async fn generations(&self) -> Result<Vec<Lease>, CallError> {
        let mut all: Vec<Lease> = self.aws.parameters_under(&lock::path(&self.run.target.cluster)).await?;
        let is_unlisted = |own: &Lease| {
            !own.has_expired(self.environment.seconds()) && all.iter().all(|it| it.generation < own.generation)
        };
        all.extend(self.run.lease.clone().filter(is_unlisted));
        all.sort_by_key(|it| it.generation);
        Ok(all)
    }

    /// Whether `next` is now the highest generation.
    async fn advance_to(&self, next: &Lease) -> Result<bool, CallError> {
        let cluster = &self.run.target.cluster;
        if !self.aws.create_parameter(&next.name(cluster), next).await? {
            return Ok(false);
        }
        let all = self.generations().await?;
        for old in all.iter().filter(|it| next.outdates(it)) {
            self.aws.delete_parameter(&old.name(cluster)).await?;
        }
        Ok(all.iter().all(|it| it.generation <= next.generation))
    }

    async fn is_free(&self, lease: &Lease) -> Result<bool, CallError> {
        let is_ours = self.environment.hub.as_ref().is_some_and(|hub| hub.has_execution(&lease.run));
        let holder = match is_ours && lease.expires_at.is_some() {
            true => self.environment.holder(&lease.run).await?,
            false => Holder::Unknown,
        };
        Ok(lease.is_free(holder, self.pass_seconds(), self.environment.seconds()))
    }

    /// Returns the lease that counts afterwards, which is this run's unless another writer has the lock. `None` if the
    /// run has had the lock and it is gone: what another writer did meanwhile has made its plan worthless.
    async fn hold(&self, caller: Option<&str>) -> Result<Option<Lease>, CallError> {
        let own = &self.run.execution;
        for _ in 0..ATTEMPTS {
            let current = self.generations().await?.pop();
            match &current {
                Some(it) if it.is_held_by(own) && it.covers_a_pass(self.pass_seconds(), self.environment.seconds()) => {
                    return Ok(current);
                }
                Some(it) if it.is_held_by(own) => {}
                _ if self.run.lease.is_some() => return Ok(None),
                Some(it) if !self.is_free(it).await? => return Ok(current),
                _ => {
                    if let Some(other) = self.held_in_the_bucket().await? {
                        return Ok(Some(other));
                    }
                }
            }
            let caller = caller.map(str::to_owned).or(self.run.lease.as_ref().and_then(|it| it.caller.clone()));
            let next = Lease::after(current.as_ref(), own, caller, self.pass_seconds(), self.environment.seconds());
            if self.advance_to(&next).await? {
                return Ok(Some(next));
            }
        }
        Err(contended())
    }

    /// A lock of the bucket's is deleted once its run is over.
    async fn held_in_the_bucket(&self) -> Result<Option<Lease>, CallError> {
        let (store, key) = (&self.environment.store, lock_key(&self.run.target));
        let Some(stored) = store.get(&key).await? else { return Ok(None) };
        let lease = serde_json::from_slice::<BucketLock>(&stored).ok().map(|it| it.into_lease(self.pass_seconds()));
        match lease {
            Some(lease) if lease.run != self.run.execution && !self.is_free(&lease).await? => Ok(Some(lease)),
            _ => store.remove(&key).await.map(|()| None),
        }
    }

    /// A destroy `leaves_nothing`. It deletes its own generation last, so that the lock is held until none is left.
    pub async fn release(&self, leaves_nothing: bool) -> Result<(), CallError> {
        let all = self.generations().await?;
        let Some(own) = all.last().filter(|it| it.is_held_by(&self.run.execution)) else { return Ok(()) };
        if !leaves_nothing || own.has_expired(self.environment.seconds() + LOCAL_PASS_SECONDS) {
            return self.advance_to(&own.released()).await.map(drop);
        }
        for lease in &all {
            self.aws.delete_parameter(&lease.name(&self.run.target.cluster)).await?;
        }
        Ok(())
    }
}

/// A very long run waits longer between its passes than a lease allows for, so that counts as part of the pass.
fn pass_seconds(environment: &Environment, run: &Run) -> f64 {
    let longer_wait = min_interval(run.passes + 1).saturating_sub(poll_interval(f64::MAX, Pace::Quick));
    environment.hub.as_ref().map_or(LOCAL_PASS_SECONDS, |hub| hub.function_timeout_seconds) + f64::from(longer_wait)
}

/// As `Lock::hold`. A lease that is fresh costs no call.
pub(crate) async fn hold(
    environment: &Environment,
    run: &Run,
    caller: Option<&str>,
) -> Result<Option<Lease>, CallError> {
    match &run.lease {
        Some(lease) if lease.covers_a_pass(pass_seconds(environment, run), environment.seconds()) => {
            Ok(Some(lease.clone()))
        }
        _ => Lock::open(environment, run).await?.hold(caller).await,
    }
}

fn contended() -> CallError {
    let message = "other runs keep taking and releasing the lock".into();
    CallError { service: "ssm", operation: "PutParameter", fault: Fault::Transient, code: "Contended".into(), message }
}

pub(crate) async fn release(environment: &Environment, run: &Run, leaves_nothing: bool) -> Result<(), CallError> {
    // A Plan that failed outright may have taken it, and had no way to say so.
    let may_hold_it = run.lease.is_some()
        || (run.error.is_some() && run.command.writes() && !run.plan_only && !run.target.cluster.is_empty());
    if may_hold_it { Lock::open(environment, run).await?.release(leaves_nothing).await } else { Ok(()) }
}
