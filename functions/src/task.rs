//! One task's share of a pass: observe, decide, act.

use fitout_access::{Aws, Environment, perform, remains};
use fitout_model::{
    call::{CallError, Fault},
    change::Change,
    decide::{self, Decision, Nodes, Outlook, Reaction, Situation},
    desired::Desired,
    hub::MemberRole,
    names::request_token,
    plan::{Action, Plan, Task},
    problem::{Findings, Notice, Problem},
    progress::{State, TaskProgress},
    removal::Removal,
    step::Step,
};
use tokio::sync::OnceCell;

use crate::{
    Run,
    look::{look_at_addon, look_at_group},
};

/// Enough for a security group, a launch template and the node group, or for a change and its record.
const MOST_ROUNDS: usize = 4;

pub(crate) struct Worker<'a> {
    environment: &'a Environment,
    run: &'a Run,
    plan: &'a Plan,
    /// A role is assumed only if some task of the pass needs it.
    clients: [OnceCell<Aws>; MemberRole::ALL.len()],
}

pub(crate) struct Outcome {
    pub memory: TaskProgress,
    pub findings: Findings,
}

impl<'w> Worker<'w> {
    pub fn new(environment: &'w Environment, run: &'w Run, plan: &'w Plan) -> Self {
        Self { environment, run, plan, clients: Default::default() }
    }

    async fn acting_as(&self, role: MemberRole) -> Result<&Aws, CallError> {
        self.clients[role as usize]
            .get_or_try_init(|| self.environment.connect(&self.run.target, role, &self.run.execution))
            .await
    }

    pub async fn advance(&self, task: &Task, mut memory: TaskProgress, outlook: Outlook) -> Outcome {
        let mut findings = Findings::default();
        let decision = self.work(task, &mut memory, outlook, &mut findings).await;
        let situation = self.situation(task, &memory, outlook);
        let (now, began) = (situation.now, memory.began);
        let mut fail = |problem: Problem| {
            tracing::warn!(resource = %task.id, code = %problem.code, "{}", problem.message);
            let memory = TaskProgress::settled(State::Failed, &problem.message, now);
            findings.problem(problem);
            memory
        };
        let memory = match decision {
            Decision::Ready => {
                TaskProgress::settled(State::Ready, if task.action == Action::Delete { "removed" } else { "" }, now)
            }
            Decision::Fail(problem) => fail(problem),
            Decision::NeedsNode if outlook.nodes == Nodes::Coming => memory.installed("waits for a node", now),
            Decision::Holding => memory.installed("keeps its old policies until the add-ons have their new ones", now),
            Decision::NeedsNode => {
                findings.add_notice(decide::waiting_for_nodes(&task.id.name));
                TaskProgress::settled(State::Pending, "waits for nodes", now)
            }
            Decision::Wait(detail) => {
                situation.deadline_problem(&detail).map_or_else(|| memory.waiting(&detail, now), fail)
            }
            Decision::Act(_) => {
                let detail = "the change is not visible yet";
                situation.deadline_problem(detail).map_or_else(|| memory.waiting(detail, now), fail)
            }
        };
        Outcome { memory: TaskProgress { began, ..memory }, findings }
    }

    /// Returns `Act` only when steps that were accepted still appear to be needed.
    async fn work(
        &self,
        task: &Task,
        memory: &mut TaskProgress,
        outlook: Outlook,
        findings: &mut Findings,
    ) -> Decision {
        let aws = match Box::pin(self.acting_as(MemberRole::that_writes(task))).await {
            Ok(aws) => aws,
            Err(error) => return self.react(task, memory, outlook, None, &error),
        };
        let mut taken: Vec<Step> = Vec::new();
        for _ in 0..MOST_ROUNDS {
            let (decision, notice) = match Box::pin(self.look(aws, task, memory, outlook)).await {
                Ok(verdict) => verdict,
                Err(error) => return self.react(task, memory, outlook, None, &error),
            };
            findings.notices.extend(notice);
            let Decision::Act(steps) = decision else { return decision };
            if steps.iter().any(|step| taken.contains(step)) {
                break;
            }
            if let Some(problem) = self.unconfirmed(task, &steps) {
                return Decision::Fail(problem);
            }
            for step in steps {
                let request = serde_json::to_string(&step).unwrap_or_default();
                let token = request_token(&self.run.execution, &task.id.to_string(), memory.attempts, &request);
                match Box::pin(perform(&step, &token, aws, &aws.kubernetes(&self.plan.cluster))).await {
                    Ok(update_id) => memory.accepted(&step, update_id, self.run.elapsed(self.environment)),
                    Err(error) => return self.react(task, memory, outlook, Some(&step), &error),
                }
                tracing::info!(resource = %task.id, "{}", step.name());
                if let Some(status) = step.leads_to() {
                    return Decision::Wait(status.name().into());
                }
                let is_a_forecast_from_here = step.yields_an_id();
                taken.push(step);
                if is_a_forecast_from_here {
                    break;
                }
            }
        }
        Decision::Act(taken)
    }

    /// What others change after the plan was made must not lead to a kind of harm that nobody agreed to.
    fn unconfirmed(&self, task: &Task, steps: &[Step]) -> Option<Problem> {
        self.plan.options.confirmed.as_ref().filter(|_| matches!(task.action, Action::Update | Action::None))?;
        let changes: Vec<Change> = steps.iter().flat_map(Step::changes).collect();
        decide::plan_changed(
            &task.id,
            changes.iter().filter(|change| task.destructive().all(|planned| planned.impact != change.impact)),
        )
    }

    fn react(
        &self,
        task: &Task,
        memory: &mut TaskProgress,
        outlook: Outlook,
        step: Option<&Step>,
        error: &CallError,
    ) -> Decision {
        match decide::on_error(step, error, &self.situation(task, memory, outlook)) {
            Reaction::Retry(detail) => Decision::Wait(detail),
            Reaction::Rebuild => {
                memory.rebuild = true;
                memory.overwrote |= matches!(step, Some(Step::CreateAddon(creation)) if creation.overwrite);
                Decision::Wait("EKS will not repair it in place".into())
            }
            Reaction::Fail(problem) => Decision::Fail(problem),
        }
    }

    fn situation<'a>(&'a self, task: &'a Task, memory: &'a TaskProgress, outlook: Outlook) -> Situation<'a> {
        let (cluster, timeouts) = (&self.plan.cluster, self.plan.options.timeouts);
        Situation { id: &task.id, cluster, timeouts, memory, outlook, now: self.run.elapsed(self.environment) }
    }

    async fn look(
        &self,
        aws: &Aws,
        task: &Task,
        memory: &TaskProgress,
        outlook: Outlook,
    ) -> Result<(Decision, Option<Notice>), CallError> {
        let kubernetes = aws.kubernetes(&self.plan.cluster);
        let situation = self.situation(task, memory, outlook);
        let decision = match &task.desired {
            Desired::AccessEntry(wanted) => {
                let live = aws.access_entry(&wanted.entry.principal).await?;
                let admitted = !wanted.must_read || (live.is_some() && self.plan_is_admitted().await?);
                decide::access_entry(wanted, live.as_ref(), admitted)
            }
            Desired::OidcProvider { tags } => decide::oidc_provider(
                tags,
                aws.oidc_provider(&self.plan.cluster.oidc_provider_arn()).await?.as_ref(),
                &situation,
            ),
            Desired::Role(wanted) => decide::role(wanted, aws.role(wanted.arn.name()).await?.as_ref(), &situation),
            Desired::Association(wanted) => {
                decide::association(wanted, aws.association(&wanted.account).await?.as_ref(), &situation)
            }
            Desired::ServiceAccount(wanted) => {
                let live = kubernetes.service_account(&wanted.account).await?;
                let namespace_exists =
                    live.is_some() || kubernetes.namespace(&wanted.account.namespace).await?.is_some();
                decide::service_account(wanted, live.as_ref(), namespace_exists)
            }
            Desired::Addon(wanted) => return look_at_addon(aws, wanted, &situation).await,
            Desired::NodeGroup(wanted) => look_at_group(aws, wanted.as_deref(), &situation).await?,
            Desired::Cluster(wanted) => decide::cluster(wanted, aws.cluster().await?.as_ref(), &situation),
            Desired::Gone(removal) => {
                let remains = remains(removal, aws, &kubernetes).await?;
                let were_nodes =
                    remains.is_none() && matches!(removal, Removal::NodeGroup(_)) && self.plan.options.destroy;
                let interfaces =
                    if were_nodes { aws.detached_interfaces().await.unwrap_or_default() } else { Vec::new() };
                let notice = decide::leftover_interfaces(&self.plan.cluster.name, &interfaces);
                return Ok((decide::removal(removal, remains.as_ref(), &situation), notice));
            }
            Desired::FargateProfile(wanted) => {
                decide::fargate_profile(wanted.as_ref(), aws.fargate_profile(&task.id.name).await?.as_ref(), &situation)
            }
            Desired::EniConfig(wanted) => {
                decide::eni_config(wanted, kubernetes.eni_config(&wanted.name).await?.as_ref())
            }
        };
        Ok((decision, None))
    }

    async fn plan_is_admitted(&self) -> Result<bool, CallError> {
        match self.acting_as(MemberRole::Read).await?.kubernetes(&self.plan.cluster).namespace("kube-system").await {
            Err(error) if error.fault == Fault::Denied => Ok(false),
            answer => answer.map(|_| true),
        }
    }
}
