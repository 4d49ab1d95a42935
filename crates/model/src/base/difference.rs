//! Where a cluster departs from its file and a run leaves it so, and what a plan could not compare.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{change::Change, code::Code, problem::Notice};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// Only in a rollout's report, as `ACCOUNT/REGION/NAME`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub code: Code,
    pub resource: String,
    pub field: String,
    /// Null where the cluster has nothing.
    pub live: Value,
    /// Null where the file has nothing.
    pub wanted: Value,
    /// Why the run leaves it.
    pub why: String,
}

impl Difference {
    /// `change` is the one that the run does not make.
    pub fn new(code: Code, resource: &str, change: Change, why: &str) -> Self {
        let Change { field, old: live, new: wanted, .. } = change;
        Self { cluster: None, code, resource: resource.into(), field, live, wanted, why: why.into() }
    }

    pub fn of_health(resource: &str, issue: &str) -> Self {
        let change = Change::new("health", issue.into(), "healthy".into());
        Self::new(Code::Unhealthy, resource, change, "no change in the file repairs it")
    }

    pub fn change(&self) -> Change {
        Change::new(&self.field, self.live.clone(), self.wanted.clone())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unchecked {
    /// As in [`Difference`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub resource: String,
    pub why: String,
}

impl Unchecked {
    /// `None` unless the notice tells of something that could not be read. All but the first are overruled checks.
    pub fn of(Notice { code, resource, message }: &Notice) -> Option<Self> {
        use Code::{ComputeUnknown, KubernetesDenied, KubernetesUnreachable, LiveRoleUnknown, NotChecked};
        matches!(code, NotChecked | ComputeUnknown | KubernetesDenied | KubernetesUnreachable | LiveRoleUnknown)
            .then(|| Self { cluster: None, resource: resource.clone(), why: message.clone() })
    }
}
