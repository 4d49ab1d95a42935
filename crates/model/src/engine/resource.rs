//! What a kind of resource has to provide. All of it is pure: its driver in the access crate does the I/O.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    decision::{Situation, Verdict},
    errors::Diagnosis,
    pace::Pace,
};
use crate::base::{
    arn::RoleArn,
    call::CallError,
    change::{Change, Impact, granting_by, marked},
    ownership::Retag,
    status::Status,
};

/// The state that one thing should be in, with every choice already made. The plan stores it.
pub trait Resource: Serialize + DeserializeOwned {
    /// What the driver reads before each decision.
    type Live;
    type Step: Step;
    /// What it remembers between passes, besides what [`TaskProgress`] holds for every kind.
    type Memory: Default + PartialEq + Serialize + DeserializeOwned;

    /// What to tell the user when its wait runs out.
    const ON_TIMEOUT: &'static str = "Run again; finished work is kept.";

    /// The next move. Plan calls it too, so the plan shows the steps that a run would take.
    fn decide(&self, live: &Self::Live, memory: &Self::Memory, situation: &Situation) -> Verdict<Self::Step>;

    /// Called once `step` has been accepted.
    fn remember(_step: &Self::Step, _memory: &mut Self::Memory) {}

    /// What a refusal of `step` means, where only this kind can tell.
    fn on_error(_step: &Self::Step, _error: &CallError, _memory: &mut Self::Memory) -> Option<Diagnosis> {
        None
    }
}

/// A resource whose desired state is to be gone.
pub trait Removal: Resource {
    /// The step that the plan shows for it.
    fn deletion(&self) -> Self::Step;
}

/// One write, as plain data. `as_ref` gives its name, which is all that is logged, since the rest can hold secrets.
pub trait Step: Clone + PartialEq + Serialize + AsRef<str> {
    fn effects(&self) -> Effects;
}

/// What the engine needs to know of a step.
#[derive(Debug, Default)]
pub struct Effects {
    /// What the plan shows.
    pub changes: Vec<Change>,
    pub creates: bool,
    /// The status that follows a step which only starts EKS's work. The pass does not look again at once.
    pub leads_to: Option<Status>,
    /// Whether it counts as an attempt although it leads to no status.
    pub is_an_attempt: bool,
    pub pace: Pace,
    /// Whether it undoes what was requested so far.
    pub starts_over: bool,
    /// Whether the steps after it need its result, and so have to be decided again.
    pub yields_an_id: bool,
    /// Those for which EKS checks that the caller has `iam:PassRole`.
    pub passed_roles: Vec<RoleArn>,
    /// How many tags an EKS resource has afterwards.
    pub eks_tags: usize,
    /// Whether a member role may take it only on something that has fitout's tag.
    pub needs_our_tag: bool,
    /// Whether it takes something away, so that "not found" may mean that it is done.
    pub removes: bool,
}

impl Effects {
    pub fn of(changes: Vec<Change>) -> Self {
        Self { changes, ..Self::default() }
    }

    /// The plan shows those of `fields` that are not empty.
    pub fn creation<const N: usize>(fields: [(&str, Value); N]) -> Self {
        let shown = fields.into_iter().filter(|(_, value)| *value != json!({}) && *value != json!([]));
        Self { creates: true, ..Self::of(shown.flat_map(|(field, value)| Change::added(field, value)).collect()) }
    }

    /// Marks what it shows of `fields` as granting access.
    pub fn granting_by(mut self, fields: &[&str]) -> Self {
        self.changes = granting_by(fields, self.changes);
        self
    }

    pub fn deletion(impact: Impact) -> Self {
        Self { needs_our_tag: true, removes: true, ..Self::of(marked(impact, Change::between("exists", true, false))) }
    }

    /// A deletion that EKS takes its time over.
    pub fn slow_deletion(impact: Impact) -> Self {
        Self { leads_to: Some(Status::Deleting), ..Self::deletion(impact) }
    }

    pub fn eks_retag(retag: &Retag) -> Self {
        Self { eks_tags: retag.total, ..Self::of(retag.changes.clone()) }
    }
}
