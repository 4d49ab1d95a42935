//! Bringing up a node group, and knowing early that it is lost.

use serde_json::json;

use super::{
    desired::{AwaitedGroup, DesiredGroup, Running, Template},
    live::{LiveGroup, LiveTemplate, TRANSIENT_ISSUES},
    step::GroupStep,
    template::LaunchView,
    update::{ledger, update_steps},
};
use crate::{
    base::{
        call::CallError,
        code::Code,
        problem::Problem,
        status::{Issue, LiveUpdate, Status, describe_issues},
    },
    engine::{
        decision::{Decision, Situation, Verdict},
        errors::Diagnosis,
        resource::{Resource, Step},
    },
};

/// Three creates, with a delete between each two. It bounds a run's updates of a group too.
const MAX_ATTEMPTS: u32 = 5;

pub const EKS_CARRIES_ON: &str = "EKS carries on, so running again resumes the wait.";

#[derive(Clone, Debug, Default)]
pub struct GroupView {
    pub live: Option<LiveGroup>,
    pub launch: LaunchView,
    /// The template version that the group runs.
    pub in_use: Option<LiveTemplate>,
    /// The update that this run started.
    pub update: Option<LiveUpdate>,
    /// Looked at only for a group that `may_be_retried`.
    pub has_instances: bool,
    /// Those of [`Running::healthy_addons`] that are not so now, each in words.
    pub unhealthy_addons: Vec<String>,
}

impl Resource for AwaitedGroup {
    type Live = GroupView;
    type Step = GroupStep;
    type Memory = ();

    const ON_TIMEOUT: &'static str = EKS_CARRIES_ON;

    fn decide(&self, view: &GroupView, (): &(), situation: &Situation) -> Verdict<GroupStep> {
        next_move(self.0.as_ref(), view, situation).into()
    }

    fn on_error(step: &GroupStep, error: &CallError, (): &mut ()) -> Option<Diagnosis> {
        step.diagnose(error)
    }
}

fn next_move(desired: Option<&DesiredGroup>, view: &GroupView, situation: &Situation) -> Decision<GroupStep> {
    let Situation { progress, id, .. } = situation;
    let fail =
        |message: String, fix: String| Decision::Fail(Problem::new(Code::NodeGroupFailed, &id.name, message, fix));
    let to_create = desired.filter(|desired| desired.running.is_none() && progress.attempts < MAX_ATTEMPTS);
    let is_too_soon = situation.may_be_stale();
    let Some(live) = &view.live else {
        return match to_create {
            _ if is_too_soon => Decision::Wait("CREATING".into()),
            Some(desired) => Decision::Act(creation(desired, &view.launch)),
            None => {
                fail("the node group was deleted while this run waited for it".into(), "Run again to create it.".into())
            }
        };
    };

    let fatal = live.fatal_issue();
    let reported = || format!("the node group is {}. {}", live.status.name(), describe_issues(&live.issues));
    // Deleting it is an attempt too, and with none left to create it again would only lose its cause.
    if live.may_be_retried() && !view.has_instances && to_create.is_some() && progress.attempts + 1 < MAX_ATTEMPTS {
        return if is_too_soon {
            Decision::wait_out(live.status, &live.issues)
        } else {
            Decision::Act(vec![GroupStep::DeleteNodeGroup(id.name.clone())])
        };
    }
    if live.failed_to_create() || live.status == Status::DeleteFailed {
        let advice = fatal.or(live.issues.first()).map_or("Look at the group's health in the EKS console.", advice);
        let next = match desired.filter(|_| live.failed_to_create()) {
            Some(it) if it.running.is_some() => {
                "fitout replaces a failed group only if it created it, and not under --versions hold.".into()
            }
            Some(_) => "Then run again; fitout replaces the failed group.".into(),
            None => format!(
                "EKS does not retry a failed group, so then move any pods off it, delete it with `aws eks delete-nodegroup --region {} --cluster-name {} \
                 --nodegroup-name {}` and run again.",
                situation.cluster.region, situation.cluster.name, id.name
            ),
        };
        let never_joined =
            fatal.is_some_and(|it| it.code == "NodeCreationFailure" && !it.message.contains("Unhealthy"));
        let advice = match situation.cluster.security_group.as_ref().filter(|_| never_joined) {
            Some(id) if desired.is_some_and(|it| it.lacks_the_clusters_group) => {
                format!(
                    "The instances never joined, and their launch template lacks the cluster's security group. Add {id} to it."
                )
            }
            _ => advice.into(),
        };
        return fail(reported(), format!("{advice} {next}"));
    }
    let update = desired.and_then(|desired| next_update(desired, desired.running.as_ref()?, live, view, situation));
    let was_short = desired.is_none_or(|it| it.running.as_ref().is_some_and(|it| it.was_short));
    match (live.status, update, fatal) {
        (Status::Active | Status::Updating | Status::Degraded, Some(decision), _) => decision,
        // It has working nodes, and any update is someone else's.
        (Status::Active | Status::Updating, None, _) => Decision::Ready,
        (Status::Degraded, None, _) if live.only_met_a_shortage() && was_short => Decision::Ready,
        (Status::Degraded, None, Some(issue)) => fail(reported(), advice(issue).into()),
        _ => Decision::wait_out(live.status, &live.issues),
    }
}

/// `None` once the group is as desired.
fn next_update(
    desired: &DesiredGroup,
    running: &Running,
    live: &LiveGroup,
    view: &GroupView,
    situation: &Situation,
) -> Option<Decision<GroupStep>> {
    let fail = |message: String, fix: &str| {
        Some(Decision::Fail(Problem::new(Code::NodeGroupUpdateFailed, &desired.name, message, fix)))
    };
    let steps = update_steps(desired, running, live, view);
    // A group reads ACTIVE again after an update that failed.
    if let Some(LiveUpdate::Failed(errors)) = &view.update {
        return Some(Decision::Fail(failed_update(&desired.name, errors)));
    }
    let wait =
        situation.awaiting_update(view.update.as_ref(), steps.iter().find(|step| step.effects().leads_to.is_some()));
    // Before its nodes are replaced, and again afterwards.
    let is_a_checkpoint = steps.iter().any(GroupStep::is_a_roll) || (steps.is_empty() && view.update.is_some());
    if wait.is_none() && is_a_checkpoint && !view.unhealthy_addons.is_empty() {
        return Some(await_addons(&view.unhealthy_addons, "more nodes are replaced", situation));
    }
    match live.status {
        _ if wait.is_some() || steps.is_empty() => wait,
        Status::Updating => Some(Decision::Wait("UPDATING, and EKS takes one update at a time".into())),
        _ if situation.progress.attempts > MAX_ATTEMPTS => {
            fail("it keeps changing back".into(), "Stop whatever else manages this group, then run again.")
        }
        _ => Some(Decision::Act(steps)),
    }
}

pub fn failed_update(group: &str, errors: &[Issue]) -> Problem {
    let advice = errors.first().map_or("Look at the group's update history in the EKS console.", advice);
    Problem::new(
        Code::NodeGroupUpdateFailed,
        group,
        format!("its update failed. {}", describe_issues(errors)),
        format!("{advice} Then run again."),
    )
}

/// Holds back `what` for the `unhealthy` add-ons.
pub fn await_addons<S>(unhealthy: &[String], what: &str, situation: &Situation) -> Decision<S> {
    let detail = format!("add-ons must be healthy before {what}, and {}", unhealthy.join(", "));
    let problem = situation.deadline_problem(
        &detail,
        "Repair the add-on. If the new nodes broke it, go back: with --rollback during an upgrade, and otherwise with the old settings and --replace. To go on regardless, pass --allow addon-unhealthy.",
    );
    problem.map_or(Decision::Wait(detail), Decision::Fail)
}

fn creation(desired: &DesiredGroup, view: &LaunchView) -> Vec<GroupStep> {
    let (mut group, carried) = (desired.clone(), desired.carried.clone());
    group.tags = carried.tags.into_iter().chain(ledger(desired, None).0.into_tags()).collect();
    group.labels = carried.labels.into_iter().chain(group.labels).collect();
    group.taints.extend(carried.taints);
    (group.update_config, group.repair) =
        (group.update_config.or(carried.update_config), group.repair.or(carried.repair));
    let (mut steps, template) = view.prepare(&desired.template);
    let shown_template = match &desired.template {
        Template::Generated(it) => view.shown(it, &view.data(it)),
        Template::Existing(it) => json!({"id": it.name, "version": it.version}),
    };
    steps.push(GroupStep::CreateNodeGroup { group: Box::new(group), template, shown_template });
    steps
}

fn advice(issue: &Issue) -> &'static str {
    match issue.code.as_str() {
        "NodeCreationFailure" if issue.message.contains("Unhealthy") => {
            "The nodes joined but never became Ready, which is almost always the CNI: check that its pods run and that \
             its role has AmazonEKS_CNI_Policy."
        }
        "NodeCreationFailure" => {
            "The instances never joined. Check that their subnets have a route to the cluster endpoint, ECR and S3, and \
             that the node role has AmazonEKSWorkerNodePolicy and may pull from ECR."
        }
        "AsgInstanceLaunchFailures" | "Ec2InstanceTypeDoesNotExist" => {
            "EC2 would not launch the instances. List more or other `instanceTypes`, and check the account's vCPU quota \
             and any KMS key of the volume."
        }
        "InstanceLimitExceeded" | "LimitExceeded" | "IamLimitExceeded" => {
            "Raise the quota that the message names, in Service Quotas."
        }
        "InsufficientFreeAddresses" => {
            "The subnets have run out of addresses. Free some, or give the cluster larger subnets."
        }
        "Ec2SubnetInvalidConfiguration" => "Turn on `MapPublicIpOnLaunch` for the public subnets, or use private ones.",
        "PodEvictionFailure" => {
            "A disruption budget, or a pod that tolerates every taint, stops a node being drained. Correct it, or pass --force to end such pods anyway."
        }
        "AccessDenied" => "EKS may not manage this cluster's nodes. Restore its `eks:node-manager` role binding.",
        "KubernetesLabelInvalid" => "Remove the label that the message names; a node may not set it on itself.",
        code if TRANSIENT_ISSUES.contains(&code) => "The cause was on AWS's side and should not recur.",
        code if code.starts_with("Iam") => "The node role or its instance profile is gone. Restore it.",
        code if code.starts_with("Ec2Subnet") => "Correct or replace the subnet that the message names.",
        code if code.contains("LaunchTemplate") => {
            "The launch template was changed or deleted outside fitout. Undo that, or pass --replace with the group's name."
        }
        _ => "Correct what the message names.",
    }
}
