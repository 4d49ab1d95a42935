//! One task's share of a pass: observe, decide, act.

use std::collections::BTreeMap;

use fitout_access::{Aws, Environment, perform};
use fitout_model::{
    call::{CallError, Fault},
    decide::{self, AddonView, Decision, GroupView, Nodes, Reaction, Situation},
    desired::{Desired, DesiredAddon, DesiredTemplate, Template},
    hub::MemberRole,
    live::TemplateVersion,
    names::{ObjectName, request_token},
    plan::{Plan, Task},
    problem::{Findings, Notice, Problem},
    progress::{State, TaskProgress},
    step::Step,
};
use tokio::sync::OnceCell;

use crate::Run;

/// Enough for a key, a security group, its rule, a launch template and the node group.
const MOST_ROUNDS: usize = 5;

pub(crate) struct Worker<'a> {
    environment: &'a Environment,
    run: &'a Run,
    plan: &'a Plan,
    /// A role is assumed only if some task of the pass needs it.
    clients: [OnceCell<Aws>; MemberRole::COUNT],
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

    pub async fn advance(&self, task: &Task, mut memory: TaskProgress, nodes: Nodes) -> Outcome {
        let mut findings = Findings::default();
        let decision = self.work(task, &mut memory, nodes, &mut findings).await;
        let situation = self.situation(task, &memory, nodes);
        let now = situation.now;
        let mut fail = |problem: Problem| {
            tracing::warn!(resource = %task.id, code = %problem.code, "{}", problem.message);
            let memory = TaskProgress::settled(State::Failed, &problem.message, now);
            findings.problem(problem);
            memory
        };
        let memory = match decision {
            Decision::Ready => TaskProgress::settled(State::Ready, "", now),
            Decision::Fail(problem) => fail(problem),
            Decision::NeedsNode if nodes == Nodes::Coming => memory.lacking_a_node(now),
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
        Outcome { memory, findings }
    }

    /// Returns `Act` only when steps that were accepted still appear to be needed.
    async fn work(&self, task: &Task, memory: &mut TaskProgress, nodes: Nodes, findings: &mut Findings) -> Decision {
        let aws = match Box::pin(self.acting_as(MemberRole::that_writes(task))).await {
            Ok(aws) => aws,
            Err(error) => return self.react(task, memory, nodes, None, &error),
        };
        let mut taken: Vec<Step> = Vec::new();
        for _ in 0..MOST_ROUNDS {
            let (decision, notice) = match Box::pin(self.look(aws, task, memory, nodes)).await {
                Ok(verdict) => verdict,
                Err(error) => return self.react(task, memory, nodes, None, &error),
            };
            findings.notices.extend(notice);
            let Decision::Act(steps) = decision else { return decision };
            if steps.iter().any(|step| taken.contains(step)) {
                break;
            }
            for step in steps {
                let request = serde_json::to_string(&step).unwrap_or_default();
                let token = request_token(&self.run.execution, &task.id.to_string(), memory.attempts, &request);
                match Box::pin(perform(&step, &token, aws, &aws.kubernetes(&self.plan.cluster))).await {
                    Ok(update_id) => memory.accepted(&step, update_id, self.run.elapsed(self.environment)),
                    Err(error) => return self.react(task, memory, nodes, Some(&step), &error),
                }
                tracing::info!(resource = %task.id, "{}", step.describe().join("; "));
                if let Some(status) = step.leads_to() {
                    return Decision::Wait(status.name().into());
                }
                taken.push(step);
            }
        }
        Decision::Act(taken)
    }

    fn react(
        &self,
        task: &Task,
        memory: &mut TaskProgress,
        nodes: Nodes,
        step: Option<&Step>,
        error: &CallError,
    ) -> Decision {
        match decide::on_error(step, error, &self.situation(task, memory, nodes)) {
            Reaction::Retry(detail) => Decision::Wait(detail),
            Reaction::Rebuild => {
                memory.rebuild = true;
                memory.overwrote |= matches!(step, Some(Step::CreateAddon(creation)) if creation.overwrite);
                Decision::Wait("EKS will not repair it in place".into())
            }
            Reaction::Fail(problem) => Decision::Fail(problem),
        }
    }

    fn situation<'a>(&'a self, task: &'a Task, memory: &'a TaskProgress, nodes: Nodes) -> Situation<'a> {
        let (cluster, timeouts) = (&self.plan.cluster, self.plan.options.timeouts);
        Situation { id: &task.id, cluster, timeouts, memory, nodes, now: self.run.elapsed(self.environment) }
    }

    async fn look(
        &self,
        aws: &Aws,
        task: &Task,
        memory: &TaskProgress,
        nodes: Nodes,
    ) -> Result<(Decision, Option<Notice>), CallError> {
        let kubernetes = aws.kubernetes(&self.plan.cluster);
        let situation = self.situation(task, memory, nodes);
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
            Desired::NodeGroup(wanted) => {
                let live = aws.node_group(&task.id.name).await?;
                let view = match wanted.as_ref().map(|group| &group.template) {
                    Some(Template::Generated(template)) if live.is_none() => look_at_launch(aws, template).await?,
                    _ => GroupView::default(),
                };
                decide::node_group(wanted.as_deref(), live.as_ref(), &view, &situation)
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

async fn look_at_addon(
    aws: &Aws,
    wanted: &DesiredAddon,
    situation: &Situation<'_>,
) -> Result<(Decision, Option<Notice>), CallError> {
    // The update is read first, so that the add-on is never older than its verdict.
    let update = match &situation.memory.update_id {
        Some(id) => aws.addon_update(&wanted.name, id).await?,
        None => None,
    };
    let live = aws.addon(&wanted.name).await?;
    let mut leftovers = BTreeMap::new();
    let is_not_its_own = |name: &&String| live.as_ref().is_none_or(|live| !live.associations.contains_key(*name));
    for name in wanted.associations.on_create().into_iter().flat_map(BTreeMap::keys).filter(is_not_its_own) {
        let association = aws.association(&ObjectName::new(&wanted.namespace, name)).await?;
        leftovers.extend(association.map(|association| (name.clone(), association)));
    }
    Ok(decide::addon(wanted, &AddonView { live: live.as_ref(), update: update.as_ref(), leftovers }, situation))
}

async fn look_at_launch(aws: &Aws, template: &DesiredTemplate) -> Result<GroupView, CallError> {
    let mut view =
        GroupView { template: aws.template(&TemplateVersion::latest(&template.name)).await?, ..GroupView::default() };
    if let Some(key) = &template.key {
        view.has_key = aws.key_pair(&key.name).await?.is_some();
    }
    if let Some(group) = &template.ssh_group {
        view.ssh_group = aws.security_group(&group.vpc, &group.name).await?;
    }
    Ok(view)
}
