//! Creating a node group or a Fargate profile, and knowing early that it is lost.

use super::{Decision, STALE_SECONDS, Situation};
use crate::{
    code::Code,
    desired::{DesiredGroup, DesiredProfile, Template},
    live::{Issue, LiveGroup, LiveProfile, LiveSecurityGroup, LiveTemplate, Status, TemplateVersion, describe_issues},
    problem::Problem,
    step::Step,
    template_data::add_security_group,
};

/// Health codes that EKS can get past by itself. Any other means that the group will not come up.
const PASSING: [&str; 5] =
    ["InternalFailure", "ClusterUnreachable", "IamThrottling", "AutoScalingGroupRateLimitExceeded", "Unknown"];

/// What exists of the things that a new group launches from.
#[derive(Clone, Debug, Default)]
pub struct GroupView {
    pub template: Option<LiveTemplate>,
    pub has_key: bool,
    pub ssh_group: Option<LiveSecurityGroup>,
}

impl GroupView {
    /// Every step from here to the group itself. A pass takes one at a time, since each needs the last one's result.
    pub fn all_steps(mut self, desired: &DesiredGroup) -> Vec<Step> {
        let mut steps = Vec::new();
        loop {
            let step = next_creation_step(desired, &self);
            match &step {
                Step::ImportKey { .. } => self.has_key = true,
                Step::CreateSshGroup { .. } => {
                    self.ssh_group = Some(LiveSecurityGroup { id: String::new(), has_rules: false })
                }
                Step::OpenSsh { .. } => self.ssh_group.iter_mut().for_each(|group| group.has_rules = true),
                Step::WriteTemplate { description, .. } => {
                    self.template = Some(LiveTemplate { description: description.clone(), ..LiveTemplate::default() })
                }
                _ => return [steps, vec![step]].concat(),
            }
            steps.push(step);
        }
    }
}

pub fn fargate_profile(
    desired: Option<&DesiredProfile>,
    live: Option<&LiveProfile>,
    situation: &Situation,
) -> Decision {
    let fail = |message: String| {
        let fix = "Correct what the message names, delete the profile if it still exists, and run again.";
        Decision::Fail(Problem::new(Code::NodeGroupFailed, &situation.id.name, message, fix))
    };
    match (live, desired) {
        (Some(live), _) if live.status == Status::Active => Decision::Ready,
        (Some(live), _) if matches!(live.status, Status::CreateFailed | Status::DeleteFailed) => {
            fail(format!("the Fargate profile is {}. {}", live.status.name(), describe_issues(&live.issues)))
        }
        (Some(live), _) => Decision::Wait(live.status.name().into()),
        (None, _) if situation.memory.requested_within(STALE_SECONDS, situation.now) => {
            Decision::Wait("CREATING".into())
        }
        (None, Some(desired)) if situation.memory.attempts == 0 => {
            Decision::Act(vec![Step::CreateFargateProfile(desired.clone())])
        }
        (None, _) => fail("the Fargate profile was deleted while this run waited for it".into()),
    }
}

pub fn node_group(
    desired: Option<&DesiredGroup>,
    live: Option<&LiveGroup>,
    view: &GroupView,
    situation: &Situation,
) -> Decision {
    let fail = |message: String, fix: String| {
        Decision::Fail(Problem::new(Code::NodeGroupFailed, &situation.id.name, message, fix))
    };
    let Some(live) = live else {
        return match desired {
            _ if situation.memory.requested_within(STALE_SECONDS, situation.now) => Decision::Wait("CREATING".into()),
            Some(desired) if situation.memory.attempts == 0 => Decision::Act(vec![next_creation_step(desired, view)]),
            _ => {
                fail("the node group was deleted while this run waited for it".into(), "Run again to create it.".into())
            }
        };
    };
    let status = live.status.name();
    let fatal = live.issues.iter().find(|issue| !PASSING.contains(&issue.code.as_str()));
    let delete = format!(
        "EKS does not retry a failed group, so then delete it with `aws eks delete-nodegroup --region {} --cluster-name {} \
         --nodegroup-name {}` and run again.",
        situation.cluster.region, situation.cluster.name, situation.id.name
    );
    let reported = || format!("the node group is {status}. {}", describe_issues(&live.issues));
    match (live.status, fatal) {
        (Status::Active, _) => Decision::Ready,
        // It has working nodes, and the update is someone else's.
        (Status::Updating, _) => Decision::Ready,
        (Status::Degraded, Some(issue)) => fail(reported(), advice(issue).into()),
        (Status::Creating, Some(issue)) => fail(reported(), format!("{} {delete}", advice(issue))),
        (Status::CreateFailed | Status::DeleteFailed, _) => {
            let advice = fatal.or(live.issues.first()).map_or("Look at the group's health in the EKS console.", advice);
            fail(reported(), format!("{advice} {delete}"))
        }
        (Status::Creating | Status::Degraded | Status::Deleting | Status::UpdateFailed | Status::Unrecognised, _) => {
            Decision::Wait(if live.issues.is_empty() {
                status.into()
            } else {
                format!("{status}, {}", describe_issues(&live.issues))
            })
        }
    }
}

fn next_creation_step(desired: &DesiredGroup, view: &GroupView) -> Step {
    let create = |template: TemplateVersion| Step::CreateNodeGroup { group: Box::new(desired.clone()), template };
    let template = match &desired.template {
        Template::Existing(existing) => return create(existing.clone()),
        Template::Generated(template) => template,
    };
    let (name, tags, description, mut data) =
        (template.name.clone(), template.tags.clone(), template.description(), template.data.clone());
    if let Some(key) = template.key.clone().filter(|_| !view.has_key) {
        return Step::ImportKey { key, tags };
    }
    match (template.ssh_group.clone(), &view.ssh_group) {
        (Some(group), None) => return Step::CreateSshGroup { group, tags },
        (Some(group), Some(live)) if !live.has_rules && !group.sources.is_empty() => {
            return Step::OpenSsh { group_id: live.id.clone(), sources: group.sources };
        }
        (Some(_), Some(live)) => add_security_group(&mut data, &live.id),
        (None, _) => {}
    }
    match &view.template {
        Some(live) if live.description == description => create(TemplateVersion { name, version: live.number.clone() }),
        live => Step::WriteTemplate { name, description, data, tags, is_new: live.is_none() },
    }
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
        "AccessDenied" => "EKS may not manage this cluster's nodes. Restore its `eks:node-manager` role binding.",
        "KubernetesLabelInvalid" => "Remove the label that the message names; a node may not set it on itself.",
        code if PASSING.contains(&code) => "The cause was on AWS's side and should not recur.",
        code if code.starts_with("Iam") => "The node role or its instance profile is gone. Restore it.",
        code if code.starts_with("Ec2Subnet") => "Correct or replace the subnet that the message names.",
        code if code.contains("LaunchTemplate") => {
            "The launch template was changed or deleted outside fitout. Undo that."
        }
        _ => "Correct what the message names.",
    }
}
