//! Desired + observed + time → the next move for one resource. The plan and the stages both call these.

mod addon;
mod conflicts;
mod identity;
mod node_group;
mod refusal;
mod role;

pub use addon::{AddonView, addon};
pub use identity::{access_entry, association, eni_config, oidc_provider, service_account};
pub use node_group::{GroupView, fargate_profile, node_group};
pub use refusal::{Reaction, on_error};
pub use role::role;

use crate::{
    code::Code,
    live::Cluster,
    options::{Timeouts, duration_text},
    plan::{Kind, TaskId},
    problem::{Notice, Problem},
    progress::TaskProgress,
    step::Step,
};

/// A read that follows a write may show the old state for this long.
const STALE_SECONDS: f64 = 30.0;

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Act(Vec<Step>),
    /// Look again later. The text says what is being waited for.
    Wait(String),
    /// An add-on is in place and lacks only a node.
    NeedsNode,
    Ready,
    Fail(Problem),
}

impl Decision {
    fn act_or_ready(steps: Vec<Step>) -> Self {
        if steps.is_empty() { Self::Ready } else { Self::Act(steps) }
    }
}

/// Whether an add-on has somewhere to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nodes {
    Available,
    Coming,
    None,
}

#[derive(Clone, Copy, Debug)]
pub struct Situation<'a> {
    pub id: &'a TaskId,
    pub cluster: &'a Cluster,
    pub timeouts: Timeouts,
    pub memory: &'a TaskProgress,
    pub nodes: Nodes,
    pub now: f64,
}

impl Situation<'_> {
    fn waited(&self) -> f64 {
        self.now - self.memory.since
    }

    fn is_overdue(&self) -> bool {
        self.waited() >= f64::from(self.timeouts.of(self.id.kind.wait()))
    }

    /// The problem to end on, once the wait that `detail` describes has passed its deadline.
    pub fn deadline_problem(&self, detail: &str) -> Option<Problem> {
        let advice = match self.id.kind {
            Kind::Addon => {
                "Look at its pods with `kubectl get pods -A` and `kubectl describe`. EKS carries on, so running again resumes the wait."
            }
            Kind::NodeGroup => "EKS carries on, so running again resumes the wait.",
            _ => "Run again; finished work is kept.",
        };
        self.is_overdue().then(|| {
            let message = format!("{} is not ready after {}: {detail}", self.id, duration_text(self.waited()));
            let fix = format!("{advice} {}", self.id.kind.wait().how_to_extend(self.timeouts));
            Problem::new(Code::TimedOut, &self.id.name, message, fix)
        })
    }
}

pub fn waiting_for_nodes(addon: &str) -> Notice {
    Notice::new(
        Code::WaitingForNodes,
        addon,
        "waits for nodes: it becomes ACTIVE by itself once it has somewhere to run",
    )
}
