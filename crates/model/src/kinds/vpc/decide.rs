//! Creating the stack, and deleting it once nothing else is in the VPC.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::AsRefStr;

use crate::{
    base::{
        change::{Change, Impact},
        code::Code,
        problem::Problem,
        status::Status,
        text::{TextMap, comma_list},
    },
    engine::{
        decision::{Decision, Situation, Verdict},
        resource::{Effects, Removal, Resource, Step},
    },
    kinds::vpc::{
        contents::{Contents, Obstacles},
        stack::LiveStack,
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredVpc {
    pub name: String,
    pub template: Value,
    pub tags: TextMap,
    /// What the plan shows of the template.
    pub shown: Vec<Change>,
}

/// By the stack's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VpcRemoval(pub String);

#[derive(Clone, Debug)]
pub struct VpcRemains {
    pub stack: LiveStack,
    pub contents: Contents,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum VpcStep {
    CreateStack(DesiredVpc),
    /// One that was rolled back, and so holds nothing. By its id.
    ClearStack(String),
    DeleteStack(String),
    DeleteLoadBalancer(String),
    DeleteInterface(String),
    DeleteGroup(String),
}

impl Step for VpcStep {
    fn effects(&self) -> Effects {
        match self {
            Self::CreateStack(vpc) => {
                Effects { creates: true, leads_to: Some(Status::Creating), ..Effects::of(vpc.shown.clone()) }
            }
            Self::ClearStack(_) => Effects { leads_to: Some(Status::Deleting), ..Effects::default() },
            Self::DeleteStack(_) => Effects::slow_deletion(Impact::Deletes),
            Self::DeleteLoadBalancer(_) | Self::DeleteInterface(_) | Self::DeleteGroup(_) => {
                Effects { removes: true, ..Effects::default() }
            }
        }
    }
}

impl Resource for DesiredVpc {
    type Live = Option<LiveStack>;
    type Step = VpcStep;
    /// Whether this run has asked for the stack.
    type Memory = bool;

    fn decide(&self, live: &Option<LiveStack>, has_asked: &bool, situation: &Situation) -> Verdict<VpcStep> {
        let fail = |code, message: String, fix: &str| Decision::Fail(Problem::new(code, &self.name, message, fix));
        let create = VpcStep::CreateStack(self.clone());
        match live {
            None if *has_asked && situation.may_be_stale() => Decision::Wait("CREATING".into()),
            None => Decision::Act(vec![create]),
            Some(stack) if !situation.cluster.owner().created(&stack.tags) => {
                fail(Code::NameTaken, "a stack of this name exists, and fitout did not create it".into(), "Delete it, or name subnets in the file.")
            }
            Some(stack) if stack.is_complete() => Decision::Ready,
            Some(stack) if stack.is_busy() || situation.may_be_stale() => Decision::Wait(stack.status.clone()),
            Some(stack) if stack.status == "ROLLBACK_COMPLETE" && !has_asked => Decision::Act(vec![VpcStep::ClearStack(stack.id.clone()), create]),
            Some(LiveStack { status, failure, .. }) => {
                let fix = match status.as_str() {
                    "ROLLBACK_COMPLETE" => "Correct the cause, which is often the quota of VPCs or of Elastic IP addresses, then run again.",
                    _ => "Run `fitout destroy --delete-cluster` to remove what is left of it, then run again.",
                };
                fail(Code::VpcFailed, format!("the stack is {status}. {failure}"), fix)
            }
        }
        .into()
    }

    fn remember(step: &VpcStep, has_asked: &mut bool) {
        *has_asked |= matches!(step, VpcStep::CreateStack(_));
    }
}

pub fn blocked(name: &str, Obstacles { foreign, steps, .. }: &Obstacles) -> Problem {
    let own = steps.iter().filter_map(|it| if let VpcStep::DeleteLoadBalancer(path) = it { Some(path) } else { None });
    let own = comma_list(
        own.map(|path| format!("the cluster's load balancer {path}")).chain(["any NAT gateways and endpoints".into()]),
    );
    let more = foreign.len().checked_sub(10).filter(|it| *it > 0).map(|it| format!("{it} more"));
    let message = format!(
        "the VPC stays, since it holds what fitout cannot delete: {}",
        comma_list(foreign.iter().take(10).chain(&more))
    );
    Problem::new(
        Code::DeleteFailed,
        name,
        message,
        format!("Delete those, then run the destroy again with --delete-cluster. Until then AWS bills for {own}."),
    )
}

impl Resource for VpcRemoval {
    type Live = Option<VpcRemains>;
    type Step = VpcStep;
    type Memory = ();
    const ON_TIMEOUT: &'static str = "Delete what it waits for, then run the destroy again.";

    fn decide(&self, live: &Option<VpcRemains>, (): &(), situation: &Situation) -> Verdict<VpcStep> {
        let Some(VpcRemains { stack, contents }) = live else { return Decision::Ready.into() };
        let obstacles = contents.obstacles(stack, situation.cluster);
        let decision = situation.delete_if_ours(&stack.tags, || match () {
            () if stack.is_busy() || situation.may_be_stale() => Decision::Wait(stack.status.clone()),
            // To start would take the NAT gateways from whatever still runs there.
            () if !obstacles.foreign.is_empty() => Decision::Fail(blocked(&self.0, &obstacles)),
            () if stack.status == "DELETE_FAILED" && situation.progress.attempts > 0 => {
                let message = format!("CloudFormation could not delete it. {}", stack.failure);
                Decision::Fail(Problem::new(
                    Code::DeleteFailed,
                    &self.0,
                    message,
                    "Remove what is in the way, then run the destroy again.",
                ))
            }
            () if !obstacles.steps.is_empty() => Decision::Act(obstacles.steps),
            () if !obstacles.leaving.is_empty() => {
                Decision::Wait(format!("it still holds {}", comma_list(&obstacles.leaving)))
            }
            () => Decision::Act(vec![self.deletion()]),
        });
        decision.into()
    }
}

impl Removal for VpcRemoval {
    fn deletion(&self) -> VpcStep {
        VpcStep::DeleteStack(self.0.clone())
    }
}
