//! The lock, format 1, that keeps two runs from changing one cluster at once.

use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lock {
    pub format: u32,
    /// The holder's ARN.
    pub execution: String,
    /// Unix seconds.
    pub taken_at: f64,
}

/// What Step Functions says of the holder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    Running,
    EndedAt(f64),
    /// Its history has expired, or its state machine is gone.
    Unknown,
}

impl Lock {
    /// Stopping an execution does not stop a function that it has started, so that is given time to end too.
    pub fn is_abandoned(&self, holder: Holder, function_timeout: f64, now: f64) -> bool {
        match holder {
            Holder::Running => false,
            Holder::EndedAt(ended) => now >= ended + function_timeout,
            Holder::Unknown => now >= self.taken_at + function_timeout,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_1_lock_is_abandoned_one_function_timeout_after_its_run_ends() {
        let lock: Lock = serde_json::from_str(r#"{"format": 1, "execution": "arn", "takenAt": 1000}"#).unwrap();
        for (holder, now, expected) in [
            (Holder::Running, 1e9, false),
            (Holder::EndedAt(5000.0), 5119.0, false),
            (Holder::EndedAt(5000.0), 5120.0, true),
            (Holder::Unknown, 1119.0, false),
            (Holder::Unknown, 1120.0, true),
        ] {
            assert_eq!(lock.is_abandoned(holder, 120.0, now), expected, "{holder:?} at {now}");
        }
    }
}
