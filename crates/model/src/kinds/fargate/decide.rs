//! Bringing up a Fargate profile, and deleting one. EKS cannot change one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::AsRefStr;

use super::spec::Selector;
use crate::{
    base::{
        arn::RoleArn,
        call::CallError,
        change::Impact,
        code::Code,
        ownership::{Ledger, Retag, users_own},
        problem::Problem,
        status::{Issue, Status, describe_issues},
        text::TextMap,
    },
    engine::{
        decision::{Decision, Remains, Situation, Verdict},
        errors::Diagnosis,
        questions::{Questions, reads},
        resource::{Effects, Removal, Resource, Step},
    },
};

#[derive(Clone, Debug, PartialEq)]
pub struct LiveProfile {
    pub status: Status,
    pub issues: Vec<Issue>,
    /// Sorted.
    pub selectors: Vec<Selector>,
    pub tags: TextMap,
    pub arn: String,
    pub role: Option<RoleArn>,
    pub subnets: Vec<String>,
}

reads! {
    pub struct ProfileReads {
        pub all: Questions<(), BTreeMap<String, LiveProfile>>,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredProfile {
    pub name: String,
    pub role: RoleArn,
    pub subnets: Vec<String>,
    pub selectors: Vec<Selector>,
    pub tags: TextMap,
}

/// `None` for a profile that is not fitout's, which is only waited for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AwaitedProfile(pub Option<DesiredProfile>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProfileRemoval {
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum ProfileStep {
    CreateFargateProfile(DesiredProfile),
    Tag { arn: String, retag: Retag },
    DeleteFargateProfile(String),
}

impl Step for ProfileStep {
    fn effects(&self) -> Effects {
        match self {
            Self::CreateFargateProfile(it) => Effects {
                leads_to: Some(Status::Creating),
                passed_roles: vec![it.role.clone()],
                eks_tags: it.tags.len(),
                ..Effects::creation([
                    ("selectors", json!(it.selectors)),
                    ("podExecutionRoleArn", json!(it.role)),
                    ("subnets", json!(it.subnets)),
                    ("tags", json!(users_own(&it.tags))),
                ])
                .granting_by(&["podExecutionRoleArn"])
            },
            Self::Tag { retag, .. } => Effects::eks_retag(retag),
            Self::DeleteFargateProfile(_) => Effects::slow_deletion(Impact::RemovesNodes),
        }
    }
}

impl Resource for AwaitedProfile {
    type Live = Option<LiveProfile>;
    type Step = ProfileStep;
    type Memory = ();

    fn decide(&self, live: &Option<LiveProfile>, (): &(), situation: &Situation) -> Verdict<ProfileStep> {
        next_move(self.0.as_ref(), live.as_ref(), situation).into()
    }

    fn on_error(step: &ProfileStep, error: &CallError, (): &mut ()) -> Option<Diagnosis> {
        Diagnosis::of_a_services_role(error).filter(|_| step.effects().creates)
    }
}

fn next_move(
    desired: Option<&DesiredProfile>,
    live: Option<&LiveProfile>,
    situation: &Situation,
) -> Decision<ProfileStep> {
    let fail = |message: String| {
        let fix = "Correct what the message names, delete the profile if it still exists, and run again.";
        Decision::Fail(Problem::new(Code::NodeGroupFailed, &situation.id.name, message, fix))
    };
    match (live, desired) {
        (Some(live), _) if live.status == Status::Active => {
            let retag = desired.and_then(|desired| Ledger::new(&desired.tags, Some(&live.tags)).retag());
            Decision::act_or_ready(Vec::from_iter(retag.map(|retag| ProfileStep::Tag { arn: live.arn.clone(), retag })))
        }
        (Some(live), _) if matches!(live.status, Status::CreateFailed | Status::DeleteFailed) => {
            fail(format!("the Fargate profile is {}. {}", live.status.name(), describe_issues(&live.issues)))
        }
        (Some(live), _) => Decision::Wait(live.status.name().into()),
        (None, _) if situation.may_be_stale() => Decision::Wait("CREATING".into()),
        (None, Some(desired)) if situation.progress.attempts == 0 => {
            let tags = Ledger::new(&desired.tags, None).into_tags();
            Decision::Act(vec![ProfileStep::CreateFargateProfile(DesiredProfile { tags, ..desired.clone() })])
        }
        (None, _) => fail("the Fargate profile was deleted while this run waited for it".into()),
    }
}

impl Resource for ProfileRemoval {
    type Live = Option<Remains>;
    type Step = ProfileStep;
    type Memory = ();

    fn decide(&self, live: &Option<Remains>, (): &(), situation: &Situation) -> Verdict<ProfileStep> {
        situation.delete_in_eks(live.as_ref(), self.deletion()).into()
    }
}

impl Removal for ProfileRemoval {
    fn deletion(&self) -> ProfileStep {
        ProfileStep::DeleteFargateProfile(self.name.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::kind::Kind,
        engine::testing::{Scene, our_tags, role_named},
    };

    #[test]
    fn a_profile_is_created_once_and_a_foreign_one_never() {
        let desired = DesiredProfile {
            name: "it".into(),
            role: role_named("pods"),
            subnets: Vec::new(),
            selectors: Vec::new(),
            tags: our_tags(),
        };
        let live = |status, tags| {
            Some(LiveProfile {
                status,
                issues: Vec::new(),
                selectors: Vec::new(),
                tags,
                arn: String::new(),
                role: None,
                subnets: Vec::new(),
            })
        };
        for (is_ours, live, attempts, expected) in [
            (true, None, 0, "CreateFargateProfile"),
            (true, None, 1, "node-group-failed"),
            (false, None, 0, "node-group-failed"),
            (true, live(Status::Creating, our_tags()), 1, "wait"),
            (true, live(Status::CreateFailed, our_tags()), 1, "node-group-failed"),
            (true, live(Status::Active, our_tags()), 1, "ready"),
            (true, live(Status::Active, TextMap::new()), 0, "Tag"),
            (false, live(Status::Active, TextMap::new()), 0, "ready"),
        ] {
            let awaited = AwaitedProfile(is_ours.then(|| desired.clone()));
            assert_eq!(
                Scene::of(Kind::FargateProfile).after(attempts, 60.0).decide(&awaited, &live),
                expected,
                "{live:?}"
            );
        }
    }
}
