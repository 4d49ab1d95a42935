//! Which tasks a pass may work on, when a stage is over, and when to look again. Tasks go by their places in the plan.

use std::collections::{BTreeSet, HashMap};

use petgraph::{
    Direction,
    graph::{DiGraph, EdgeReference, NodeIndex},
    visit::{Dfs, EdgeFiltered, EdgeRef, Walker},
};

use super::{
    decision::{Outlook, Supply},
    pace::poll_interval,
    plan::{Action, Need, Plan, Until},
    progress::{Progress, State, TaskProgress},
    stage::{Ends, Stage, Urgency},
};
use crate::base::{code::Code, kind::TaskId, problem::Notice};

/// How long a stage waits to get something requested that nothing later depends on. It covers IAM's usual delay.
const GRACE_SECONDS: f64 = 20.0;

/// Longer than any gap between two passes of one stage.
const SET_ASIDE_SECONDS: f64 = 120.0;

pub struct Schedule<'a> {
    pub plan: &'a Plan,
    pub progress: Progress,
    /// From each task to those that it needs.
    needs: DiGraph<(), &'a Need>,
}

enum Gate {
    Open,
    Closed,
    /// It will never open, so the task ends in this state, for this reason.
    Barred(State, String),
}

impl<'a> Schedule<'a> {
    pub fn new(plan: &'a Plan, progress: Progress) -> Self {
        let mut needs = DiGraph::new();
        let nodes: HashMap<&TaskId, NodeIndex> = plan.tasks.iter().map(|task| (&task.id, needs.add_node(()))).collect();
        for (index, task) in plan.tasks.iter().enumerate() {
            // petgraph lists a node's edges newest first.
            let known =
                task.needs.iter().rev().filter_map(|need| Some((NodeIndex::new(index), *nodes.get(&need.task)?, need)));
            needs.extend_with_edges(known);
        }
        Self { plan, progress, needs }
    }

    fn state(&self, index: usize) -> State {
        self.progress.tasks.get(&index).map_or(self.plan.tasks[index].initial, |progress| progress.state)
    }

    /// Each with the state of the task that it names.
    fn needs_of(&self, index: usize) -> impl Iterator<Item = (&'a Need, State)> {
        self.needs.edges(NodeIndex::new(index)).map(|edge| (*edge.weight(), self.state(edge.target().index())))
    }

    fn dependants(&self, index: usize) -> impl Iterator<Item = (&'a Need, usize)> {
        self.needs
            .edges_directed(NodeIndex::new(index), Direction::Incoming)
            .map(|edge| (*edge.weight(), edge.source().index()))
    }

    pub fn is_finished(&self) -> bool {
        (0..self.plan.tasks.len()).all(|index| self.state(index).is_settled())
    }

    pub fn all_went_well(&self, stage: Stage) -> bool {
        self.plan.tasks.iter().enumerate().all(|(index, task)| task.stage != stage || self.state(index) == State::Ready)
    }

    /// The next stage that has work, from Plan or else `after` a stage.
    pub fn next_stage(&self, after: Option<Stage>) -> Option<Stage> {
        Stage::following(after).find(|stage| !self.runnable(*stage).is_empty())
    }

    /// What a task takes into a pass. Time in which it could not have moved does not count against its deadline.
    pub fn progress_of(&self, index: usize, now: f64) -> TaskProgress {
        let Some(mut progress) = self.progress.tasks.get(&index).cloned() else { return TaskProgress::starting(now) };
        let was_set_aside = progress.requested_at.is_none() && now - progress.at > SET_ASIDE_SECONDS;
        if was_set_aside || progress.state == State::Installed {
            progress.since = now;
        }
        progress
    }

    pub fn outlook(&self, index: usize) -> Outlook {
        let mut to_finish = self.needs_of(index).filter(|(need, _)| need.to_finish && need.until != Until::AnyReady);
        Outlook {
            any_one: self.supply(index),
            may_finish: to_finish.all(|(_, state)| matches!(state, State::Ready | State::Pending)),
        }
    }

    fn supply(&self, index: usize) -> Supply {
        let states: Vec<State> =
            self.needs_of(index).filter(|(need, _)| need.until == Until::AnyReady).map(|(_, state)| state).collect();
        if states.is_empty() || states.contains(&State::Ready) {
            Supply::Available
        } else if states.iter().all(|state| state.is_settled()) {
            Supply::None
        } else {
            Supply::Coming
        }
    }

    fn gate(&self, index: usize) -> Gate {
        let mut gate = Gate::Open;
        for (need, state) in self.needs_of(index).filter(|(need, _)| need.is_strict()) {
            let barred = |state: State, why: &str| Gate::Barred(state, format!("it needs {}, which {why}", need.task));
            match state {
                State::Ready => {}
                State::Installed | State::Pending if need.until == Until::Installed => {}
                state if state.is_settled() && need.until == Until::Settled => {}
                State::Waiting | State::Installed => gate = Gate::Closed,
                State::Pending => return barred(State::Pending, "waits for nodes"),
                State::Failed => return barred(State::Skipped, "failed"),
                State::Skipped => return barred(State::Skipped, "was skipped"),
            }
        }
        if self.state(index) == State::Installed && !self.outlook(index).may_finish {
            return match self
                .needs_of(index)
                .find(|(need, state)| need.to_finish && matches!(state, State::Failed | State::Skipped))
            {
                Some((need, _)) => {
                    Gate::Barred(State::Pending, format!("it keeps its old policies until {} is ready", need.task))
                }
                None => Gate::Closed,
            };
        }
        if !self.needs_of(index).any(|(need, _)| need.until == Until::AnyReady && !need.to_finish) {
            return gate;
        }
        match self.supply(index) {
            Supply::Available => gate,
            Supply::Coming => Gate::Closed,
            Supply::None => Gate::Barred(State::Skipped, "nothing that it can run on came up".into()),
        }
    }

    /// Ends every task whose needs can no longer be met.
    pub fn drop_barred(&mut self, now: f64) {
        self.drop_barred_among((0..self.plan.tasks.len()).collect(), now);
    }

    /// Returns the tasks that were looked at, which include the dependants of those that ended.
    fn drop_barred_among(&mut self, mut left: BTreeSet<usize>, now: f64) -> BTreeSet<usize> {
        let mut seen = BTreeSet::new();
        while let Some(index) = left.pop_first() {
            seen.insert(index);
            if !self.state(index).is_settled()
                && let Gate::Barred(state, reason) = self.gate(index)
            {
                if state == State::Pending && self.state(index) != State::Installed {
                    let message = format!("not applied yet: {reason}. Run again once the cluster has nodes");
                    self.progress.notice(Notice::new(Code::WaitingForNodes, &self.plan.tasks[index].id.name, message));
                }
                self.progress.tasks.insert(index, TaskProgress::default().in_state(state, &reason, now));
                left.extend(self.dependants(index).map(|(_, dependant)| dependant));
            }
        }
        seen
    }

    /// Takes in what a pass of `stage` did to a task. Returns those of its dependants that the pass may now work on.
    pub fn record(&mut self, stage: Stage, index: usize, progress: TaskProgress, now: f64) -> Vec<usize> {
        let has_moved = progress.state != self.state(index);
        self.progress.tasks.insert(index, progress);
        let affected =
            self.dependants(index).map(|(_, dependant)| dependant).filter(|_| has_moved).chain([index]).collect();
        self.drop_barred_among(affected, now).into_iter().filter(|index| self.is_runnable(stage, *index)).collect()
    }

    pub fn is_runnable(&self, stage: Stage, index: usize) -> bool {
        stage.serves(self.plan.tasks[index].stage)
            && !self.state(index).is_settled()
            && matches!(self.gate(index), Gate::Open)
    }

    /// The tasks that a pass of `stage` works on.
    pub fn runnable(&self, stage: Stage) -> Vec<usize> {
        (0..self.plan.tasks.len()).filter(|index| self.is_runnable(stage, *index)).collect()
    }

    /// Whether the stages after this one have all that they need from it.
    pub fn stage_is_over(&self, stage: Stage, now: f64) -> bool {
        let critical = self.needed_by_critical_stages();
        self.runnable(stage).into_iter().all(|index| {
            let Some(progress) = self.progress.tasks.get(&index) else { return false };
            let is_in_grace = self.plan.tasks[index].action != Action::None
                && progress.requested_at.is_none()
                && now - progress.since < GRACE_SECONDS;
            match stage.row().ends {
                Ends::WhenDone => false,
                Ends::WhenInstalled => progress.state == State::Installed && self.supply(index) == Supply::Coming,
                Ends::WhenUnblocked => !is_in_grace && !critical.contains(&index) && !self.could_be_the_first(index),
            }
        })
    }

    /// Directly or not.
    fn needed_by_critical_stages(&self) -> BTreeSet<usize> {
        let urgency = |edge: EdgeReference<&Need>| self.plan.tasks[edge.source().index()].stage.row().urgency;
        let followed =
            EdgeFiltered::from_fn(&self.needs, |edge| edge.weight().is_strict() && urgency(edge) != Urgency::Low);
        let direct = self
            .needs
            .edge_references()
            .filter(|edge| edge.weight().is_strict() && urgency(*edge) == Urgency::Critical);
        let mut walk = Dfs::empty(&followed);
        walk.stack.extend(direct.map(|edge| edge.target()));
        walk.iter(&followed).map(NodeIndex::index).collect()
    }

    /// Whether some task waits for any one of several, this among them, and none is ready yet.
    fn could_be_the_first(&self, index: usize) -> bool {
        self.dependants(index).any(|(need, dependant)| {
            need.until == Until::AnyReady
                && !self.state(dependant).is_settled()
                && self.supply(dependant) == Supply::Coming
        })
    }

    /// Seconds until the next pass of `stage`.
    pub fn next_look(&self, stage: Stage, now: f64) -> u32 {
        let waits = self.runnable(stage).into_iter().map(|index| {
            let Some(progress) = self.progress.tasks.get(&index) else { return 1 };
            if let Some(waking) = progress.moved_at.filter(|at| *at > now) {
                return (waking - now).ceil().min(60.0) as u32;
            }
            let waited = now - progress.since;
            let until_deadline = f64::from(self.plan.options.timeouts.of(self.plan.tasks[index].id.kind.wait()))
                - (now - progress.still_since());
            poll_interval(waited, progress.pace).min(until_deadline.ceil().max(1.0) as u32)
        });
        waits.min().unwrap_or(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::{cluster::Cluster, kind::Kind, secret::Secrets},
        engine::{
            options::Options,
            plan::{PLAN_FORMAT, Task},
            testing::task,
        },
    };

    /// Each task is named after its place, and needs the places given.
    type Needs<'a> = &'a [(usize, Until)];

    fn plan(tasks: &[(Stage, State, Needs)]) -> Plan {
        let tasks = tasks.iter().enumerate().map(|(index, (stage, initial, needs))| Task {
            initial: *initial,
            needs: needs.iter().map(|(other, until)| Need::new(Kind::Role.named(other), *until)).collect(),
            ..task(&index.to_string(), *stage)
        });
        Plan {
            format: PLAN_FORMAT,
            cluster: Cluster::example(),
            options: Options::default(),
            tasks: tasks.collect(),
            notices: Vec::new(),
            manifests: Vec::new(),
            unwell: Vec::new(),
            secrets: Secrets::default(),
            own_administrator: None,
            shortfalls: Vec::new(),
            differences: Vec::new(),
            approval: None,
        }
    }

    #[test]
    fn a_task_runs_waits_or_ends_as_its_needs_say() {
        use State::{Failed, Installed, Pending, Ready, Skipped, Waiting};
        for (until, states, expected) in [
            (Until::Ready, [Ready, Ready], (Waiting, true)),
            (Until::Ready, [Ready, Installed], (Waiting, false)),
            (Until::Ready, [Waiting, Failed], (Skipped, false)),
            (Until::Ready, [Ready, Pending], (Pending, false)),
            (Until::Installed, [Installed, Pending], (Waiting, true)),
            (Until::Settled, [Failed, Skipped], (Waiting, true)),
            (Until::Settled, [Failed, Waiting], (Waiting, false)),
            (Until::AnyReady, [Failed, Ready], (Waiting, true)),
            (Until::AnyReady, [Failed, Waiting], (Waiting, false)),
            (Until::AnyReady, [Failed, Skipped], (Skipped, false)),
        ] {
            let plan = plan(&[
                (Stage::Roles, states[0], &[]),
                (Stage::Roles, states[1], &[]),
                (Stage::Roles, Waiting, &[(0, until), (1, until)]),
            ]);
            let mut schedule = Schedule::new(&plan, Progress::default());
            schedule.drop_barred(0.0);
            assert_eq!((schedule.state(2), schedule.is_runnable(Stage::Roles, 2)), expected, "{until:?} of {states:?}");
        }
    }

    #[test]
    fn an_outcome_reaches_every_dependant_within_the_pass() {
        let waiting = |needs: &'static [_]| (Stage::Roles, State::Waiting, needs);
        let plan = plan(&[
            waiting(&[]),
            waiting(&[(0, Until::Ready)]),
            waiting(&[(1, Until::Ready)]),
            waiting(&[(2, Until::Settled)]),
        ]);
        for (outcome, runnable) in [(State::Ready, [1]), (State::Failed, [3])] {
            let mut schedule = Schedule::new(&plan, Progress::default());
            assert_eq!(
                schedule.record(Stage::Roles, 0, TaskProgress::default().in_state(outcome, "", 0.0), 0.0),
                runnable
            );
        }
    }

    #[test]
    fn a_stage_hands_over_once_no_critical_stage_waits_for_it() {
        for (last, until, is_over) in [
            (Stage::NodeGroups, Until::Ready, false),
            (Stage::AddonsAfterNodes, Until::Ready, true),
            (Stage::RemoveRoles, Until::Ready, true),
        ] {
            let plan = plan(&[
                (Stage::Roles, State::Waiting, &[]),
                (Stage::ServiceAccounts, State::Waiting, &[(0, until)]),
                (last, State::Waiting, &[(1, until)]),
            ]);
            let requested = TaskProgress { requested_at: Some(0.0), ..TaskProgress::default() };
            let schedule = Schedule::new(&plan, Progress { tasks: [(0, requested)].into(), ..Progress::default() });
            assert_eq!(schedule.stage_is_over(Stage::Roles, 1.0), is_over, "{last:?}");
        }
    }
}
