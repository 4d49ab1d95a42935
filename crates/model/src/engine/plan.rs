//! The plan: every resource of a run, the stage it belongs to and what it waits for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::Display;

use super::{
    approval::Approval,
    options::Options,
    progress::{Progress, State},
    stage::Stage,
};
use crate::base::{
    change::{Change, Impact, List},
    cluster::Cluster,
    code::Code,
    difference::Difference,
    kind::TaskId,
    member_role::MemberRole,
    problem::{Notice, Problem},
    secret::Secrets,
    text::is_default,
};

/// A plan of an earlier format can be read and shown, but not carried out.
pub const PLAN_FORMAT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub format: u32,
    pub cluster: Cluster,
    pub options: Options,
    /// In the order of the stages, and prerequisites first.
    pub tasks: Vec<Task>,
    pub notices: Vec<Notice>,
    /// Kubernetes objects that the run leaves for another tool to apply.
    pub manifests: Vec<serde_json::Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwell: Vec<Unhealthy>,
    /// To be masked in whatever AWS says during the run.
    #[serde(default, skip_serializing_if = "Secrets::is_empty")]
    pub secrets: Secrets,
    /// The principal that a `--local` run makes an administrator until it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_administrator: Option<String>,
    /// Why the run cannot do all of its job. It does the rest, and then fails with these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shortfalls: Vec<Problem>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<Difference>,
    /// What the run is held to. In a run that only plans, what an apply of this plan would be held to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
}

/// An add-on or node group that the plan leaves alone, and that is unhealthy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unhealthy {
    #[serde(flatten)]
    pub id: TaskId,
    #[serde(rename = "ailment")]
    pub health_issue: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub stage: Stage,
    pub why: Option<String>,
    pub needs: Vec<Need>,
    /// A [`super::resource::Resource`]. Its type follows from the kind, and from whether the stage removes.
    pub desired: Value,
    pub action: Action,
    /// How the resource differed when the plan was made.
    #[serde(default)]
    pub diff: Vec<Change>,
    /// The whole of each list of which `diff` has only some items, by field.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lists: BTreeMap<String, List>,
    /// How the same work will read once part of it is done. To approve `diff` is to approve these.
    #[serde(skip)]
    pub interim: Vec<Change>,
    /// Whether it could not be read, so that only the run can tell what differs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unread: bool,
    /// What else will happen to it, in words.
    pub changes: Vec<String>,
    pub initial: State,
    /// What was wrong with it when the plan was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "ailment")]
    pub health_issue: Option<String>,
}

impl Task {
    /// One with nothing to do yet.
    pub fn new(id: TaskId, stage: Stage, desired: Value) -> Self {
        Self {
            id,
            stage,
            why: None,
            needs: Vec::new(),
            desired,
            action: Action::None,
            diff: Vec::new(),
            lists: BTreeMap::new(),
            interim: Vec::new(),
            is_unread: false,
            changes: Vec::new(),
            initial: State::Waiting,
            health_issue: None,
        }
    }

    pub fn destructive(&self) -> impl Iterator<Item = &Change> {
        self.diff.iter().filter(|change| change.impact.is_some())
    }

    pub fn has_impact(&self, impact: Impact) -> bool {
        self.diff.iter().any(|change| change.impact == Some(impact))
    }

    pub fn writer(&self) -> MemberRole {
        if self.stage == Stage::Access { MemberRole::Access } else { self.id.kind.writer() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
pub enum Action {
    Create,
    Update,
    Delete,
    None,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Need {
    pub task: TaskId,
    pub until: Until,
    /// Whether the dependant may start, and get as far as being installed, without it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub to_finish: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Until {
    Ready,
    /// Fit for use, although it may not have finished.
    Installed,
    /// However it ends: the two only have to take turns.
    Settled,
    /// Any one of the dependant's needs of this sort is ready.
    AnyReady,
}

impl Need {
    pub fn new(task: TaskId, until: Until) -> Self {
        Self { task, until, to_finish: false }
    }

    pub fn ready(task: TaskId) -> Self {
        Self::new(task, Until::Ready)
    }

    pub fn installed(task: TaskId) -> Self {
        Self::new(task, Until::Installed)
    }

    pub fn settled(task: TaskId) -> Self {
        Self::new(task, Until::Settled)
    }

    pub fn only_to_finish(self) -> Self {
        Self { to_finish: true, ..self }
    }

    /// Whether the dependant cannot start before this very task.
    pub fn is_strict(&self) -> bool {
        !self.to_finish && self.until != Until::AnyReady
    }
}

impl Plan {
    /// Takes in what the run did under an `earlier` plan, in the stages that led back to planning. That is no longer a
    /// difference, but still belongs in the report. Returns the progress of those tasks, by their new places.
    pub fn follow(&mut self, earlier: Plan, stages: &[Stage], mut progress: Progress) -> Progress {
        self.own_administrator = self.own_administrator.take().or(earlier.own_administrator);
        let mut done: Vec<(usize, Task)> = earlier.tasks.into_iter().enumerate().collect();
        done.retain(|(_, task)| stages.contains(&task.stage));
        // Something that the file declares is in both plans.
        self.tasks.retain(|task| task.initial != State::Ready || done.iter().all(|(_, other)| other.id != task.id));
        for task in &mut self.tasks {
            if let Some((_, before)) = done.extract_if(.., |(_, before)| before.id == task.id).next() {
                (task.action, task.diff, task.lists) = (before.action, before.diff, before.lists);
            }
        }
        let is_about_done_work =
            |notice: &Notice| notice.code == Code::AccessEntryAdded && stages.contains(&Stage::Access);
        self.notices.extend(earlier.notices.into_iter().filter(is_about_done_work));

        let moved =
            done.iter().enumerate().filter_map(|(index, (before, _))| Some((index, progress.tasks.remove(before)?)));
        let progress = Progress { tasks: moved.collect(), ..Progress::default() };
        self.tasks.splice(..0, done.into_iter().map(|(_, task)| Task { initial: State::Ready, ..task }));
        progress
    }
}
