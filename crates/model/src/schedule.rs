//! Which tasks a pass may work on, when a stage is over, and when to look again.

use std::collections::HashMap;

use crate::{
    code::Code,
    decide::{Nodes, Outlook},
    desired::{Desired, Placement},
    plan::{Action, Kind, Plan, Stage, Task, TaskId, Until},
    problem::Notice,
    progress::{Progress, State, TaskProgress},
};

/// How long a stage waits to get something requested that nothing later depends on. It covers IAM's usual delay.
const GRACE_SECONDS: f64 = 20.0;

/// Longer than any gap between two passes of one stage.
const SET_ASIDE_SECONDS: f64 = 120.0;

pub struct Schedule<'a> {
    pub plan: &'a Plan,
    pub progress: Progress,
    index_of: HashMap<&'a TaskId, usize>,
}

enum Gate {
    Open,
    Closed,
    /// It will never open, so the task ends in this state, for this reason.
    Barred(State, String),
}

impl<'a> Schedule<'a> {
    pub fn new(plan: &'a Plan, progress: Progress) -> Self {
        Self {
            plan,
            progress,
            index_of: plan.tasks.iter().enumerate().map(|(index, task)| (&task.id, index)).collect(),
        }
    }

    pub fn state_of(&self, id: &TaskId) -> State {
        let Some((index, task)) = self.find(id) else { return State::Ready };
        self.progress.tasks.get(&index).map_or(task.initial, |progress| progress.state)
    }

    fn find(&self, id: &TaskId) -> Option<(usize, &'a Task)> {
        let index = *self.index_of.get(id)?;
        Some((index, self.plan.tasks.get(index)?))
    }

    fn unsettled(&self) -> impl Iterator<Item = (usize, &'a Task)> {
        self.plan.tasks.iter().enumerate().filter(|(_, task)| !self.state_of(&task.id).is_settled())
    }

    /// What a task takes into a pass. Time in which it could not have moved does not count against its deadline.
    pub fn memory_of(&self, index: usize, now: f64) -> TaskProgress {
        let Some(mut memory) = self.progress.tasks.get(&index).cloned() else { return TaskProgress::starting(now) };
        let was_set_aside = memory.requested_at.is_none() && now - memory.at > SET_ASIDE_SECONDS;
        if was_set_aside || memory.state == State::Installed {
            memory.since = now;
        }
        memory
    }

    pub fn is_finished(&self) -> bool {
        self.unsettled().next().is_none()
    }

    pub fn outlook(&self, task: &Task) -> Outlook {
        let is_through = |id| matches!(self.state_of(id), State::Ready | State::Pending);
        Outlook { nodes: self.nodes_for(task), may_let_go: task.lets_go_after.iter().all(is_through) }
    }

    fn nodes_for(&self, task: &Task) -> Nodes {
        let Desired::Addon(addon) = &task.desired else { return Nodes::Available };
        let groups = match &addon.placement {
            Placement::Anywhere => return Nodes::Available,
            Placement::Nowhere => return Nodes::None,
            Placement::On(groups) => groups,
        };
        let states: Vec<State> = groups.iter().map(|id| self.state_of(id)).collect();
        if states.contains(&State::Ready) {
            Nodes::Available
        } else if states.iter().all(|state| state.is_settled()) {
            Nodes::None
        } else {
            Nodes::Coming
        }
    }

    fn gate(&self, task: &Task) -> Gate {
        let mut gate = Gate::Open;
        for need in &task.needs {
            match self.state_of(&need.task) {
                State::Ready => {}
                State::Installed | State::Pending if need.until == Until::Installed => {}
                state if state.is_settled() && need.until == Until::Settled => {}
                State::Waiting | State::Installed => gate = Gate::Closed,
                State::Pending => {
                    return Gate::Barred(State::Pending, format!("it needs {}, which waits for nodes", need.task));
                }
                State::Failed => return Gate::Barred(State::Skipped, format!("it needs {}, which failed", need.task)),
                State::Skipped => {
                    return Gate::Barred(State::Skipped, format!("it needs {}, which was skipped", need.task));
                }
            }
        }
        if !task.lets_go_after.is_empty()
            && self.state_of(&task.id) == State::Installed
            && !self.outlook(task).may_let_go
        {
            return match task
                .lets_go_after
                .iter()
                .find(|id| matches!(self.state_of(id), State::Failed | State::Skipped))
            {
                Some(id) => Gate::Barred(State::Pending, format!("it keeps its old policies until {id} is ready")),
                None => Gate::Closed,
            };
        }
        let Desired::Addon(addon) = &task.desired else { return gate };
        match self.nodes_for(task) {
            _ if task.stage != Stage::AddonsAfterNodes => gate,
            Nodes::Coming => Gate::Closed,
            Nodes::None if addon.placement != Placement::Nowhere => {
                Gate::Barred(State::Skipped, "nothing that it can run on came up".into())
            }
            Nodes::None | Nodes::Available => gate,
        }
    }

    /// Ends every task whose prerequisite can no longer be met.
    pub fn drop_barred(&mut self, now: f64) {
        let barred = |schedule: &Self| {
            schedule.unsettled().find_map(|(index, task)| match schedule.gate(task) {
                Gate::Barred(state, reason) => Some((index, task, state, reason)),
                Gate::Open | Gate::Closed => None,
            })
        };
        while let Some((index, task, state, reason)) = barred(self) {
            if state == State::Pending && task.lets_go_after.is_empty() {
                let message = format!("not applied yet: {reason}. Run again once the cluster has nodes");
                self.progress.notice(Notice::new(Code::WaitingForNodes, &task.id.name, message));
            }
            self.progress.tasks.insert(index, TaskProgress::settled(state, &reason, now));
        }
    }

    /// The tasks that a pass of `stage` works on.
    pub fn runnable(&self, stage: Stage) -> Vec<(usize, &'a Task)> {
        let is_served = |task: &Task| match stage {
            Stage::Rest => !task.stage.removes(),
            // An early add-on may have been waiting for a node.
            Stage::AddonsAfterNodes => task.id.kind == Kind::Addon && !task.stage.removes(),
            _ => task.stage == stage,
        };
        self.unsettled().filter(|(_, task)| is_served(task) && matches!(self.gate(task), Gate::Open)).collect()
    }

    /// Whether the stages after this one have all that they need from it.
    pub fn stage_is_over(&self, stage: Stage, now: f64) -> bool {
        let mut runnable = self.runnable(stage).into_iter();
        runnable.all(|(index, task)| {
            let Some(progress) = self.progress.tasks.get(&index) else { return false };
            let is_in_grace =
                task.action != Action::None && progress.requested_at.is_none() && now - progress.since < GRACE_SECONDS;
            match stage {
                Stage::AddonsBeforeNodes | Stage::AddonsAfterNodes => {
                    progress.state == State::Installed && self.nodes_for(task) == Nodes::Coming
                }
                Stage::Roles | Stage::ServiceAccounts | Stage::NodeNetworking => {
                    !is_in_grace && !self.nodes_wait_for(&task.id)
                }
                Stage::NodeGroups => !is_in_grace && !self.addons_wait_for(&task.id) && !self.nodes_wait_for(&task.id),
                // The others see every task to its end.
                _ => false,
            }
        })
    }

    /// Whether a node group or an early add-on needs `id`, directly or not.
    fn nodes_wait_for(&self, id: &TaskId) -> bool {
        let mut dependants = self.plan.tasks.iter().filter(|task| task.needs.iter().any(|need| need.task == *id));
        dependants.any(|task| match task.stage {
            Stage::AddonsBeforeNodes | Stage::NodeGroups => true,
            Stage::AddonsAfterNodes => false,
            stage if stage.removes() => false,
            _ => self.nodes_wait_for(&task.id),
        })
    }

    /// Whether `group` could be the first place to run for some add-on.
    fn addons_wait_for(&self, group: &TaskId) -> bool {
        self.unsettled().any(|(_, task)| match &task.desired {
            Desired::Addon(addon) => {
                matches!(&addon.placement, Placement::On(groups) if groups.contains(group))
                    && self.nodes_for(task) == Nodes::Coming
            }
            _ => false,
        })
    }

    /// Seconds until the next pass of `stage`.
    pub fn next_look(&self, stage: Stage, now: f64) -> u32 {
        let waits = self.runnable(stage).into_iter().map(|(index, task)| {
            let Some(progress) = self.progress.tasks.get(&index) else { return 1 };
            let waited = now - progress.since;
            let until_deadline = f64::from(self.plan.options.timeouts.of(task.id.kind.wait())) - waited;
            let launching =
                task.id.kind == Kind::NodeGroup && progress.requested_at.is_some() && progress.update_id.is_none();
            poll_interval(waited, launching).min(until_deadline.ceil().max(1.0) as u32)
        });
        // The floor rises with the passes made, which keeps any run inside Step Functions' history limit.
        waits.min().unwrap_or(1).max(self.progress.passes / 50)
    }
}

/// Polls often while an answer is likely, at least every 20 s in the first five minutes, and then less.
pub fn poll_interval(waited: f64, launching_instances: bool) -> u32 {
    let seconds = match waited {
        ..45.0 if launching_instances => 15.0,
        ..180.0 if launching_instances => 3.0,
        ..10.0 => 1.0,
        ..60.0 => 2.0,
        _ => waited / 30.0,
    };
    seconds.min(60.0) as u32
}
