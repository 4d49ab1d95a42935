//! Taking a relay down: the function, its network interfaces, the security group, and last the role, with which
//! Lambda deletes those interfaces.

use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        decision::{Decision, Situation, Verdict},
        resource::{Removal, Resource},
    },
    kinds::{
        relay::{live::RelayView, step::RelayStep},
        role::RoleRemoval,
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RelayRemoval(pub String);

impl Resource for RelayRemoval {
    type Live = RelayView;
    type Step = RelayStep;
    type Memory = ();

    fn decide(&self, view: &RelayView, (): &(), situation: &Situation) -> Verdict<RelayStep> {
        let revocations = view.admitted.iter().cloned().map(RelayStep::Revoke);
        match &view.function {
            Some(_) if situation.may_be_stale() => Decision::Wait("DELETING".into()),
            Some(live) => {
                situation.delete_if_ours(&live.tags, || Decision::Act(revocations.chain([self.deletion()]).collect()))
            }
            None if view.interfaces > 0 => {
                Decision::Wait("Lambda takes up to 20 minutes to release its network interfaces".into())
            }
            None if !view.groups.is_empty() => Decision::Act(
                revocations.chain(view.groups.iter().map(|(id, _)| RelayStep::DeleteGroup(id.clone()))).collect(),
            ),
            None => {
                let role = view.role.clone().map(|it| (it, Vec::new()));
                RoleRemoval { name: self.0.clone() }.decide(&role, &(), situation).decision.map(RelayStep::WriteRole)
            }
        }
        .into()
    }
}

impl Removal for RelayRemoval {
    fn deletion(&self) -> RelayStep {
        RelayStep::DeleteFunction(self.0.clone())
    }
}
