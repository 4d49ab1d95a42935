//! What a stage is. The stages themselves are listed in statemachine/stages.rs.

#[path = "../../../../statemachine/stages.rs"]
mod table;

use strum::VariantArray;
pub use table::{Stage, Worker};

use crate::base::member_role::MemberRole;

pub struct StageRow {
    /// Its heading in a plan, and the name of its state.
    pub title: &'static str,
    pub comment: &'static str,
    pub worker: Worker,
    /// As `--until` spells it, if a run can stop after it.
    pub until: Option<&'static str>,
    pub ends: Ends,
    pub urgency: Urgency,
    /// The earlier stages whose unfinished tasks it takes on.
    pub also_serves: &'static [Stage],
    pub then: Then,

    /// Whether its tasks delete.
    pub removes: bool,
}

/// When a stage hands over to the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ends {
    /// Once every task has ended.
    WhenDone,
    /// As `WhenDone`, except for tasks that are installed and wait for something that a later stage brings up.
    WhenInstalled,
    /// Once every task has been requested, and those that a critical stage needs have ended.
    WhenUnblocked,
}

/// Whether earlier stages wait for what this stage's tasks need.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    Critical,
    /// Only for those of its tasks that a critical stage needs.
    Inherited,
    Low,
}

/// What follows a stage whose tasks have ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Then {
    Continue,
    /// There is more to be seen now. After a failure, the run goes on with the plan that it has.
    PlanAgainOrContinue,
    /// The plan was made against a stand-in, so none of the rest of it may run.
    PlanAgainOrFinish,
}

/// A Lambda function that serves stages.
pub struct WorkerRow {
    pub assumes: &'static [MemberRole],
    /// Whether it needs a route to the Kubernetes API.
    pub calls_kubernetes: bool,
    pub runs_helm: bool,
}

impl Stage {
    /// In the order of a run.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::VARIANTS.iter().copied()
    }

    /// Those that a run can go to from Plan, or else `after` a stage.
    pub fn following(after: Option<Self>) -> impl Iterator<Item = Self> {
        Self::all().filter(move |it| after.is_none_or(|after| *it > after && it.row().then == Then::Continue))
    }

    pub fn title(self) -> &'static str {
        self.row().title
    }

    pub fn removes(self) -> bool {
        self.row().removes
    }

    pub fn serves(self, other: Self) -> bool {
        self == other || self.row().also_serves.contains(&other)
    }
}
