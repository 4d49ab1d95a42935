//! What the table tests of decisions share.

use serde_json::Value;

use super::{
    decision::{Decision, Outlook, Situation},
    plan::{Action, Task},
    progress::TaskProgress,
    resource::{Resource, Step},
    stage::Stage,
};
use crate::base::{
    arn::RoleArn,
    call::{CallError, Fault},
    cluster::Cluster,
    kind::{Kind, TaskId},
    status::Issue,
    text::{TextMap, comma_list},
    timeouts::Timeouts,
};

/// A task's state of affairs, before it is given to `decide`.
pub struct Scene {
    pub cluster: Cluster,
    pub progress: TaskProgress,
    pub outlook: Outlook,
    pub now: f64,
    id: TaskId,
}

impl Scene {
    pub fn of(kind: Kind) -> Self {
        Self {
            cluster: Cluster::example(),
            progress: TaskProgress::default(),
            outlook: Outlook::CLEAR,
            now: 0.0,
            id: kind.named("it"),
        }
    }

    /// After this many requests, of which the last was `seconds` ago.
    pub fn after(mut self, attempts: u32, seconds: f64) -> Self {
        (self.progress.attempts, self.progress.requested_at, self.now) =
            (attempts, (attempts > 0).then_some(0.0), seconds);
        self
    }

    pub fn situation(&self) -> Situation<'_> {
        Situation {
            id: &self.id,
            cluster: &self.cluster,
            timeouts: Timeouts::default(),
            progress: &self.progress,
            outlook: self.outlook,
            now: self.now,
        }
    }

    pub fn decide<R: Resource>(&self, desired: &R, live: &R::Live) -> String {
        outline(&desired.decide(live, &Default::default(), &self.situation()).decision)
    }
}

/// The names of its steps, or else what it is.
pub fn outline<S: Step>(decision: &Decision<S>) -> String {
    match decision {
        Decision::Act(steps) => comma_list(steps.iter().map(AsRef::as_ref)),
        Decision::Wait(_) => "wait".into(),
        Decision::Sleep { .. } => "sleep".into(),
        Decision::Installed(_) => "installed".into(),
        Decision::Pending(_) => "pending".into(),
        Decision::Ready => "ready".into(),
        Decision::Fail(problem) => problem.code.to_string(),
    }
}

pub fn our_tags() -> TextMap {
    Cluster::example().owner().tags("it")
}

pub fn role_named(name: &str) -> RoleArn {
    RoleArn::new(&Cluster::example().partition, "111122223333", name)
}

pub fn issues(codes: &[&str]) -> Vec<Issue> {
    codes.iter().map(|code| Issue { code: (*code).into(), message: String::new() }).collect()
}

pub fn refusal(fault: Fault, message: &str) -> CallError {
    CallError { service: "eks", operation: "Write", fault, code: "Code".into(), message: message.into() }
}

pub fn task(name: &str, stage: Stage) -> Task {
    Task { action: Action::Create, ..Task::new(Kind::Role.named(name), stage, Value::Null) }
}
