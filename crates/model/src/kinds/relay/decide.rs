//! Bringing up a relay. It is ready once the cluster has answered through it.

use serde::{Deserialize, Serialize};

use super::live::variables_for;
use crate::{
    base::{call::CallError, cluster::Cluster, code::Code, problem::Problem, text::TextMap},
    engine::{
        decision::{Decision, Situation, Verdict},
        errors::Diagnosis,
        resource::Resource,
    },
    kinds::{
        relay::{
            live::{FunctionState, RelayView, name_for},
            step::{FunctionSettings, RelayStep},
        },
        role::DesiredRole,
    },
};

/// Two creations, with a deletion between them.
const MAX_ATTEMPTS: u32 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredRelay {
    pub role: DesiredRole,
    pub subnets: Vec<String>,
    pub code: String,
    pub tags: TextMap,
}

impl Resource for DesiredRelay {
    type Live = RelayView;
    type Step = RelayStep;
    type Memory = ();

    fn decide(&self, view: &RelayView, (): &(), situation: &Situation) -> Verdict<RelayStep> {
        let mut steps = match self.role.decide(&view.role, &(), situation).decision.map(RelayStep::WriteRole) {
            Decision::Act(steps) => steps,
            Decision::Ready => Vec::new(),
            other => return other.into(),
        };
        let (cluster, name) = (situation.cluster, name_for(situation.cluster));
        let group = view.groups.iter().find(|(_, vpc)| *vpc == cluster.vpc_id).map(|(id, _)| id.clone());
        steps.extend(group.is_none().then(|| RelayStep::CreateGroup { name: name.clone(), tags: self.tags.clone() }));
        let group = group.unwrap_or_default();
        steps.extend((!view.admitted.contains(&group)).then(|| RelayStep::Admit(group.clone())));
        let (role, subnets) = (self.role.arn.clone(), self.subnets.clone());
        match self.for_the_function(
            FunctionSettings { name, role, subnets, group, variables: variables_for(cluster) },
            view,
            situation,
        ) {
            Decision::Act(more) => Decision::Act([steps, more].concat()),
            Decision::Fail(problem) if steps.is_empty() || problem.code == Code::NameTaken => Decision::Fail(problem),
            other if steps.is_empty() => other,
            _ => Decision::Act(steps),
        }
        .into()
    }

    fn on_error(step: &RelayStep, error: &CallError, (): &mut ()) -> Option<Diagnosis> {
        step.diagnose(error)
    }
}

impl DesiredRelay {
    fn for_the_function(
        &self,
        settings: FunctionSettings,
        view: &RelayView,
        situation: &Situation,
    ) -> Decision<RelayStep> {
        let name = settings.name.clone();
        let fail = |code, message: String, fix: &str| Decision::Fail(Problem::new(code, &name, message, fix));
        let create = RelayStep::CreateFunction { settings: settings.clone(), tags: self.tags.clone() };
        let Some(live) = &view.function else {
            return if situation.may_be_stale() {
                Decision::Wait("Pending".into())
            } else {
                Decision::Act(vec![create])
            };
        };
        let repoint = (live.variables != settings.variables || live.groups != [settings.group.clone()])
            .then_some(RelayStep::Repoint(settings));
        let update = (live.code != self.code).then(|| RelayStep::UpdateCode {
            name: name.clone(),
            old: live.code.clone(),
            new: self.code.clone(),
        });
        let steps = Vec::from_iter(repoint.into_iter().chain(update));
        match (live.state, &view.silence) {
            _ if !situation.cluster.owner().created(&live.tags) => fail(
                Code::NameTaken,
                "a function of this name exists, and fitout did not create it".into(),
                "Delete it, and run again.",
            ),
            (state, _)
                if state == FunctionState::Pending
                    || (situation.may_be_stale() && (state != FunctionState::Active || !steps.is_empty())) =>
            {
                Decision::Wait(state.to_string())
            }
            (FunctionState::Failed, _) if situation.progress.attempts + 2 <= MAX_ATTEMPTS => {
                Decision::Act(vec![RelayStep::ClearFunction(name), create])
            }
            (FunctionState::Failed, _) => {
                let message = format!("Lambda could not attach the function to the VPC: {}", live.reason);
                fail(
                    Code::RelayFailed,
                    message,
                    "Correct the cause, which is often a subnet with no free address, then run again.",
                )
            }
            _ if !steps.is_empty() => Decision::Act(steps),
            (FunctionState::Active, None) => Decision::Ready,
            (FunctionState::Active, Some(error))
                if situation.waited() > f64::from(situation.timeouts.kubernetes + situation.timeouts.iam) =>
            {
                let relayed = Cluster { relay: Some(name.clone()), ..situation.cluster.clone() };
                Decision::Fail(error.problem_on(&relayed, &name))
            }
            (FunctionState::Active, Some(error)) => Decision::Wait(error.to_string()),
            (state, _) => Decision::Wait(state.to_string()),
        }
    }
}
