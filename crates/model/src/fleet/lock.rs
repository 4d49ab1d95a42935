//! The lock that keeps two writers from changing one cluster at once. It lives in the cluster's own account.
//!
//! Parameter Store can create a name atomically, but cannot overwrite or delete on a condition. So the lock is a series of
//! numbered parameters, of which the highest counts, and taking, renewing and releasing it each create the next one.

use serde::{Deserialize, Serialize};

use super::layout::{parameter_name, run_name};

/// How long a pass of a `--local` run is expected to last at most. In an installation it is the function's timeout.
pub const LOCAL_PASS_SECONDS: f64 = 60.0;
/// The longest wait between two passes, and some allowance for clocks that differ.
const GAP_SECONDS: f64 = 90.0;
/// No longer than any pass, so that a lease which needs no renewing cannot have been taken over.
const RENEWAL_SECONDS: f64 = 60.0;
/// Creating a deleted generation anew would succeed, so the newest few stay for a writer whose listing is out of date.
const GENERATIONS_KEPT: u64 = 3;

/// The value of `/fitout/clusters/NAME/lock/GENERATION`, format 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub format: u32,
    pub generation: u64,
    /// An execution's ARN, or the name of a `--local` run.
    pub run: String,
    /// Who started a `--local` run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// Unix seconds. Absent once it has been released.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<f64>,
}

/// What Step Functions says of the holder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    Running,
    EndedAt(f64),
    /// It is another installation's or a `--local` run, or its history has expired.
    Unknown,
}

pub fn path(cluster: &str) -> String {
    parameter_name(cluster, "lock")
}

impl Lease {
    pub fn after(previous: Option<&Self>, run: &str, caller: Option<String>, pass_seconds: f64, now: f64) -> Self {
        Self {
            format: 1,
            generation: previous.map_or(1, |it| it.generation + 1),
            run: run.into(),
            caller,
            expires_at: Some((now + pass_seconds + GAP_SECONDS + RENEWAL_SECONDS).ceil()),
        }
    }

    pub fn released(&self) -> Self {
        Self { generation: self.generation + 1, expires_at: None, ..self.clone() }
    }

    pub fn name(&self, cluster: &str) -> String {
        format!("{}/{}", path(cluster), self.generation)
    }

    pub fn is_held_by(&self, run: &str) -> bool {
        self.run == run && self.expires_at.is_some()
    }

    pub fn has_expired(&self, now: f64) -> bool {
        self.expires_at.is_none_or(|end| now >= end)
    }

    /// Whether it lasts through a pass that begins now, and the wait after that.
    pub fn covers_a_pass(&self, pass_seconds: f64, now: f64) -> bool {
        !self.has_expired(now + pass_seconds + GAP_SECONDS)
    }

    /// Stopping an execution does not stop a function that it has started, so that is given time to end too.
    pub fn is_free(&self, holder: Holder, pass_seconds: f64, now: f64) -> bool {
        match holder {
            _ if self.expires_at.is_none() => true,
            Holder::Running => false,
            Holder::EndedAt(ended) => now >= ended + pass_seconds,
            Holder::Unknown => self.has_expired(now),
        }
    }

    pub fn outdates(&self, other: &Self) -> bool {
        other.generation + GENERATIONS_KEPT <= self.generation
    }

    /// For whoever has to wait.
    pub fn holder(&self) -> String {
        match (&self.caller, &self.run.split(':').collect::<Vec<_>>()[..]) {
            (None, [_, _, _, region, account, _, installation, name]) => {
                format!("the run {name} of the installation {installation} in {account}/{region}")
            }
            (caller, _) => {
                format!("the run {} of {}, with --local", run_name(&self.run), caller.as_deref().unwrap_or("someone"))
            }
        }
    }
}

/// `locks/ACCOUNT/REGION/CLUSTER.json` in the hub's bucket, format 1. A run that an upgrade of the hub overtook holds one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BucketLock {
    pub format: u32,
    pub execution: String,
    /// Unix seconds.
    pub taken_at: f64,
}

impl BucketLock {
    pub fn into_lease(self, pass_seconds: f64) -> Lease {
        Lease {
            format: 1,
            generation: 0,
            run: self.execution,
            caller: None,
            expires_at: Some(self.taken_at + pass_seconds),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::pace::poll_interval;

    #[test]
    fn step_functions_decides_where_it_knows_the_holder_and_the_lease_elsewhere() {
        let lease = Lease::after(None, "run", None, 120.0, 1000.0);
        for (holder, now, expected) in [
            (Holder::Running, 1e9, false),
            (Holder::EndedAt(1000.0), 1119.0, false),
            (Holder::EndedAt(1000.0), 1120.0, true),
            (Holder::Unknown, 1269.0, false),
            (Holder::Unknown, 1270.0, true),
        ] {
            assert_eq!(lease.is_free(holder, 120.0, now), expected, "{holder:?} at {now}");
        }
        assert!(lease.released().is_free(Holder::Running, 120.0, 1000.0));
    }

    #[test]
    fn a_lease_is_renewed_while_it_still_outlasts_any_wait() {
        let lease = Lease::after(None, "run", None, 120.0, 0.0);
        assert_eq!([59.0, 60.0].map(|now| lease.covers_a_pass(120.0, now)), [true, false]);
        assert!(f64::from(poll_interval(1e6, crate::engine::pace::Pace::Quick)) < GAP_SECONDS);
    }
}
