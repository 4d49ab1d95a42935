//! What a resource may decide, and what it knows when it does.

use super::{progress::TaskProgress, resource::Step};
use crate::base::{
    change::{Change, fingerprint},
    cluster::Cluster,
    code::Code,
    kind::TaskId,
    problem::{Notice, Problem},
    status::{Issue, LiveUpdate, Status, describe_issues},
    text::{TextMap, comma_list, duration_text},
    timeouts::Timeouts,
};

/// A read that follows a write may show the old state for this long.
pub const STALE_SECONDS: f64 = 30.0;

#[derive(Clone, Debug, PartialEq)]
pub enum Decision<S> {
    Act(Vec<S>),
    /// Look again later. The text says what is being waited for.
    Wait(String),
    /// As `Wait`, for a kind that keeps its own time. Its deadline runs only from `until`.
    Sleep {
        until: f64,
        detail: String,
    },
    /// It is fit for use, and cannot finish until other tasks have. The text says what is left.
    Installed(&'static str),
    /// It is as far along as this run can take it.
    Pending(&'static str),
    Ready,
    Fail(Problem),
}

impl<S> Decision<S> {
    pub fn wait_out(status: Status, issues: &[Issue]) -> Self {
        let status = status.name();
        Self::Wait(if issues.is_empty() { status.into() } else { format!("{status}, {}", describe_issues(issues)) })
    }

    pub fn act_or_ready(steps: Vec<S>) -> Self {
        if steps.is_empty() { Self::Ready } else { Self::Act(steps) }
    }

    /// For a resource that has another as a part.
    pub fn map<T>(self, wrap: impl Fn(S) -> T) -> Decision<T> {
        match self {
            Self::Act(steps) => Decision::Act(steps.into_iter().map(wrap).collect()),
            Self::Wait(detail) => Decision::Wait(detail),
            Self::Sleep { until, detail } => Decision::Sleep { until, detail },
            Self::Installed(detail) => Decision::Installed(detail),
            Self::Pending(detail) => Decision::Pending(detail),
            Self::Ready => Decision::Ready,
            Self::Fail(problem) => Decision::Fail(problem),
        }
    }

    pub fn steps(&self) -> &[S] {
        if let Self::Act(steps) = self { steps } else { &[] }
    }
}

/// A decision, and what the user should be told about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict<S> {
    pub decision: Decision<S>,
    pub notices: Vec<Notice>,
}

impl<S> From<Decision<S>> for Verdict<S> {
    fn from(decision: Decision<S>) -> Self {
        Self { decision, notices: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Situation<'a> {
    pub id: &'a TaskId,
    pub cluster: &'a Cluster,
    pub timeouts: Timeouts,
    pub progress: &'a TaskProgress,
    pub outlook: Outlook,
    pub now: f64,
}

/// What a task needs to know of the others.
#[derive(Clone, Copy, Debug)]
pub struct Outlook {
    /// Of the tasks of which it needs any one.
    pub any_one: Supply,
    /// Whether everything is ready that it needs only in order to finish.
    pub may_finish: bool,
}

impl Outlook {
    pub const CLEAR: Self = Self { any_one: Supply::Available, may_finish: true };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    Available,
    Coming,
    None,
}

impl Situation<'_> {
    pub fn waited(&self) -> f64 {
        self.now - self.progress.since
    }

    pub fn is_overdue(&self) -> bool {
        self.now - self.progress.still_since() >= f64::from(self.timeouts.of(self.id.kind.wait()))
    }

    pub fn requested_within(&self, seconds: f64) -> bool {
        self.progress.requested_at.is_some_and(|at| self.now - at < seconds)
    }

    /// Whether a read may still show the state from before the last request.
    pub fn may_be_stale(&self) -> bool {
        self.requested_within(STALE_SECONDS)
    }

    /// Whether `step` asks for the same as the last update did.
    pub fn is_the_last_update(&self, step: &impl Step) -> bool {
        self.progress.last_update == Some(fingerprint(&step.effects().changes))
    }

    /// The wait, if the update that this run started is not over, or is over and `wanted` is still the same.
    pub fn awaiting_update<S: Step>(&self, update: Option<&LiveUpdate>, wanted: Option<&S>) -> Option<Decision<S>> {
        let detail = match update {
            // The resource can still read ACTIVE, from before the update.
            None => self.progress.update_id.as_ref().map(|_| "UPDATING"),
            Some(LiveUpdate::InProgress) => Some("UPDATING"),
            Some(LiveUpdate::Successful) => {
                wanted.filter(|it| self.is_the_last_update(*it)).map(|_| "EKS does not show the update yet")
            }
            Some(LiveUpdate::Failed(_)) => None,
        };
        detail.map(|detail| Decision::Wait(detail.into()))
    }

    /// The problem to end on, once the wait that `detail` describes has passed its deadline.
    pub fn deadline_problem(&self, detail: &str, advice: &str) -> Option<Problem> {
        self.is_overdue().then(|| {
            let message = format!("{} is not ready after {}: {detail}", self.id, duration_text(self.waited()));
            let fix = format!("{advice} {}", self.id.kind.wait().how_to_extend(self.timeouts));
            Problem::new(Code::TimedOut, &self.id.name, message, fix)
        })
    }

    /// Deletes something that is known by its name, which someone else may have taken since the plan was made.
    pub fn delete_if_ours<S>(&self, tags: &TextMap, otherwise: impl FnOnce() -> Decision<S>) -> Decision<S> {
        if self.cluster.owner().created(tags) {
            return otherwise();
        }
        let message = "not deleted: it has stopped being fitout's since the plan was made";
        Decision::Fail(Problem::new(
            Code::NameTaken,
            &self.id.name,
            message,
            "Run again, to plan against what is there now.",
        ))
    }

    /// Sees through the deletion of something that EKS takes its time over.
    pub fn delete_in_eks<S>(&self, remains: Option<&Remains>, deletion: S) -> Decision<S> {
        let Some(Remains { status, issues, tags }) = remains else { return Decision::Ready };
        self.delete_if_ours(tags, || match status {
            _ if *status == Status::Deleting || self.may_be_stale() => Decision::Wait("DELETING".into()),
            Status::DeleteFailed if self.progress.attempts > 0 => {
                let message = format!("EKS could not delete it. {}", describe_issues(issues));
                let fix = "Remove what the message says is in the way, then run again.";
                Decision::Fail(Problem::new(Code::DeleteFailed, &self.id.name, message, fix))
            }
            Status::Updating => Decision::Wait("UPDATING, and EKS takes one change at a time".into()),
            _ => Decision::Act(vec![deletion]),
        })
    }
}

/// What EKS still shows of something that is to go.
#[derive(Clone, Debug)]
pub struct Remains {
    pub status: Status,
    pub issues: Vec<Issue>,
    pub tags: TextMap,
}

/// The problem to stop on, if there are any `unconfirmed` destructive changes.
pub fn plan_changed<'c>(id: &TaskId, unconfirmed: impl Iterator<Item = &'c Change>) -> Option<Problem> {
    // Without the values, since this reaches the logs.
    let changes =
        comma_list(unconfirmed.filter_map(|change| Some(format!("{} ({})", change.field, change.impact?.words()))));
    let message = format!("the {id} now needs a change that was not confirmed: {changes}");
    (!changes.is_empty())
        .then(|| Problem::new(Code::PlanChanged, &id.name, message, "Run again, and look at the new plan."))
}
