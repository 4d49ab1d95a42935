//! One task's share of a pass: observe, decide, act.

use fitout_access::{Aws, Clients, Driver, Environment, Perform, Work};
use fitout_model::{
    base::{
        names::request_token,
        problem::{Findings, Problem, internal_problem},
        status::Status,
        text::is_default,
    },
    engine::{
        approval::{creation, not_approved},
        decision::{Decision, Outlook, Situation, Verdict, plan_changed},
        errors::after_error,
        options::KubernetesUse,
        plan::{Action, Plan, Task},
        progress::{State, TaskProgress},
        resource::{Effects, Step},
    },
};
use serde::Deserialize;
use serde_json::json;

use crate::Run;

/// Enough for two security groups, a launch template and the node group, or for a change and its record.
const MAX_ROUNDS: usize = 4;
const RECOUNT_SECONDS: f64 = 30.0;

pub(crate) struct Turn<'a> {
    pub environment: &'a Environment,
    pub clients: &'a Clients<'a>,
    pub run: &'a Run,
    pub plan: &'a Plan,
    pub task: &'a Task,
    pub outlook: Outlook,
    pub progress: TaskProgress,
}

impl Work for Turn<'_> {
    type Output = (TaskProgress, Findings);

    async fn on<R: Driver>(mut self) -> Self::Output {
        let mut findings = Findings::default();
        let stored = R::deserialize(&self.task.desired)
            .and_then(|desired| Ok((desired, Option::<R::Memory>::deserialize(&self.progress.memory)?)));
        let decision = match stored {
            Ok((desired, memory)) => {
                let mut memory = memory.unwrap_or_default();
                let decision = self.work(&desired, &mut memory, &mut findings).await;
                self.progress.memory = json!(Some(memory).filter(|memory| !is_default(memory)));
                decision
            }
            Err(error) => Decision::Fail(internal_problem(
                &self.task.id.name,
                format!("its part of the plan cannot be read: {error}"),
            )),
        };
        let (state, detail) = match decision {
            Decision::Ready => (State::Ready, if self.task.action == Action::Delete { "removed" } else { "" }.into()),
            Decision::Pending(detail) => (State::Pending, detail.into()),
            Decision::Installed(detail) => (State::Installed, detail.into()),
            Decision::Wait(detail) => (State::Waiting, detail),
            Decision::Sleep { until, detail } => {
                self.progress.moved_at = Some(until);
                (State::Waiting, detail)
            }
            Decision::Act(_) => (State::Waiting, "the change is not visible yet".into()),
            Decision::Fail(problem) => return self.fail(problem, findings),
        };
        self.end(state, &detail, R::ON_TIMEOUT, findings)
    }
}

impl Turn<'_> {
    /// Returns `Act` only when steps that were accepted still appear to be needed.
    async fn work<R: Driver>(
        &mut self,
        desired: &R,
        memory: &mut R::Memory,
        findings: &mut Findings,
    ) -> Decision<R::Step> {
        let (clients, id) = (self.clients, &self.task.id);
        let aws = match clients.acting_as(self.task.writer()).await {
            Ok(aws) => aws,
            Err(error) => return after_error::<R>(None, &error, memory, &self.situation()),
        };
        let mut taken = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let situation = self.situation();
            let live = match Box::pin(desired.observe(aws, clients, &situation)).await {
                Ok(live) => live,
                Err(error) => return after_error::<R>(None, &error, memory, &self.situation()),
            };
            let Verdict { decision, notices } = desired.decide(&live, memory, &situation);
            findings.notices.extend(notices);
            if matches!(decision, Decision::Wait(_)) {
                self.count_nodes(desired, &live, aws).await;
            }
            let Decision::Act(steps) = decision else { return decision };
            if steps.iter().any(|step| taken.contains(step)) {
                break;
            }
            let effects: Vec<Effects> = steps.iter().map(Step::effects).collect();
            if let Some(problem) = self.unapproved(&effects).or_else(|| self.unconfirmed(&effects)) {
                return Decision::Fail(problem);
            }
            for (step, effects) in steps.into_iter().zip(effects) {
                let token = request_token(
                    &self.run.execution,
                    &id.to_string(),
                    self.progress.attempts,
                    &json!(step).to_string(),
                );
                let role = step.member_role().unwrap_or(self.task.writer());
                let perform = async {
                    let (aws, helper) =
                        (clients.acting_as(role).await?, clients.acting_as(step.helper_role().unwrap_or(role)).await?);
                    step.perform_with(&token, aws, helper, &self.plan.cluster).await
                };
                match Box::pin(perform).await {
                    Ok(update_id) => self.progress.accepted(&effects, update_id, self.run.elapsed(self.environment)),
                    Err(error) => return after_error::<R>(Some(&step), &error, memory, &self.situation()),
                }
                R::remember(&step, memory);
                tracing::info!(resource = %id, "{}", step.as_ref());
                if let Some(status) = effects.leads_to {
                    return Decision::Wait(status.name().into());
                }
                taken.push(step);
                // The steps after it are only a forecast.
                if effects.yields_an_id {
                    break;
                }
            }
        }
        Decision::Act(taken)
    }

    async fn count_nodes<R: Driver>(&mut self, desired: &R, live: &R::Live, aws: &Aws) {
        let (situation, last) = (self.situation(), self.progress.nodes);
        if situation.now - last.map_or(self.progress.since, |it| it.at) < RECOUNT_SECONDS {
            return;
        }
        // No role of an installation's may list nodes, and a private endpoint would only be waited for.
        let may_call_kubernetes = self.environment.hub.is_none()
            && self.plan.options.kubernetes != KubernetesUse::Skip
            && self.plan.cluster.public_cidrs.is_some()
            && last.is_none_or(|it| it.are_ready);
        if let Some(count) = Box::pin(desired.count_nodes(live, aws, &situation, may_call_kubernetes)).await {
            self.progress.counted(count);
        }
    }

    /// What the run has created is its own to put right, and what is to be deleted is approved with all that it holds.
    fn unapproved(&self, effects: &[Effects]) -> Option<Problem> {
        let (Task { id, action, .. }, cluster) = (self.task, &self.plan.cluster);
        let approval = self.plan.approval.as_ref().filter(|_| !self.progress.is_new && *action != Action::Delete)?;
        // The reply to its creation may have been lost, and the creation may then have failed.
        let is_a_retry = |it: &&Effects| *action == Action::Create && it.leads_to == Some(Status::Deleting);
        let changes = effects
            .iter()
            .filter(|it| !is_a_retry(it))
            .flat_map(|it| it.creates.then(creation).into_iter().chain(it.changes.clone()));
        // Without the values, since this reaches the logs.
        not_approved(id, changes.filter(|it| !approval.covers(id, it, cluster)).map(|it| it.field).collect())
    }

    /// What others change after the plan was made must not lead to a kind of harm that nobody agreed to.
    fn unconfirmed(&self, effects: &[Effects]) -> Option<Problem> {
        let task = self.task;
        self.plan.options.confirmed.as_ref().filter(|_| matches!(task.action, Action::Update | Action::None))?;
        let changes = effects.iter().flat_map(|it| &it.changes);
        plan_changed(
            &task.id,
            changes.filter(|change| task.destructive().all(|planned| planned.impact != change.impact)),
        )
    }

    fn situation(&self) -> Situation<'_> {
        let Self { plan, task, outlook, progress, .. } = self;
        Situation {
            id: &task.id,
            cluster: &plan.cluster,
            timeouts: plan.options.timeouts,
            progress,
            outlook: *outlook,
            now: self.run.elapsed(self.environment),
        }
    }

    fn fail(self, problem: Problem, mut findings: Findings) -> (TaskProgress, Findings) {
        let message = self.plan.secrets.mask(&problem.message);
        tracing::warn!(resource = %self.task.id, code = %problem.code, "{message}");
        findings.problem(problem);
        self.end(State::Failed, &message, "", findings)
    }

    fn end(self, state: State, detail: &str, on_timeout: &str, mut findings: Findings) -> (TaskProgress, Findings) {
        // AWS may quote a request in what it says of it.
        let (situation, detail) = (self.situation(), self.plan.secrets.mask(detail));
        if let Some(problem) = situation.deadline_problem(&detail, on_timeout).filter(|_| state == State::Waiting) {
            return self.fail(problem, findings);
        }
        if state == State::Waiting {
            let particulars = self.progress.particulars().join("; ");
            tracing::info!(resource = %self.task.id, seconds = situation.waited().round(), particulars, "waiting: {detail}");
        }
        self.plan.secrets.mask_findings(&mut findings);
        (self.progress.in_state(state, &detail, situation.now), findings)
    }
}
