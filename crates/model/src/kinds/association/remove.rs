//! Deleting the associations that have left the file. No running pod loses its credentials.

use serde::{Deserialize, Serialize};

use super::{decide::AssociationStep, plan::Associations};
use crate::{
    base::{kind::Kind, names::ObjectName},
    engine::{
        decision::{Decision, Situation, Verdict},
        draft::Draft,
        resource::{Removal, Resource},
        stage::Stage,
    },
    kinds::{
        role::Roles,
        workload::{AddonWorkload, Aftermath, Workloads},
    },
};

/// It goes by an id that is never used again, so it cannot have become someone else's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssociationRemoval {
    pub id: String,
}

impl Resource for AssociationRemoval {
    /// Whether it exists.
    type Live = bool;
    type Step = AssociationStep;
    type Memory = ();

    fn decide(&self, exists: &bool, (): &(), _: &Situation) -> Verdict<AssociationStep> {
        Decision::act_or_ready(Vec::from_iter(exists.then(|| self.deletion()))).into()
    }
}

impl Removal for AssociationRemoval {
    fn deletion(&self) -> AssociationStep {
        AssociationStep::DeleteAssociation { id: self.id.clone() }
    }
}

impl<'a> Associations<'a> {
    pub fn sweep(
        &self,
        draft: &mut Draft<'a>,
        roles: &mut Roles,
        workloads: &Workloads<'a>,
        aftermath: &mut Aftermath,
    ) {
        for account in draft.listed("associations", self.seen.all.try_ask(())).into_iter().flatten() {
            let has_it = |addon: &AddonWorkload| {
                addon.may_be_in(&account.namespace) && addon.associations.contains_key(&account.name)
            };
            if workloads.addons.live.iter().any(has_it) {
                continue;
            }
            let Some(live) = draft.listed("associations", self.seen.by_account.try_ask(account.clone())) else {
                continue;
            };
            if let Some(addon) = workloads.addons.dropped_associations.get(account) {
                roles.note_user(Some(&live.role), addon, true);
                continue;
            }
            let (id, planned_role) = (Kind::PodIdentityAssociation.named(account), self.planned.get(account));
            // One that an add-on left behind has no tags, but its role was made for it.
            let is_ours = || {
                draft.owner.created(&live.tags)
                    || (workloads.addons.core_accounts.contains(account) && roles.was_made_for(&live.role, account))
            };
            let goes = planned_role.is_none() && is_ours() && {
                let needed_because = why_needed(draft, workloads, aftermath, account);
                draft.dispose(&id, Stage::RemoveObjects, &AssociationRemoval { id: live.id.clone() }, needed_because)
            };
            if goes {
                workloads.order_after_nodes_if_core(draft, &id, account);
            }
            aftermath.keeps_associations |= !goes;
            let target = live.target_role.as_ref().filter(|role| draft.cluster.is_home_of(role));
            roles.note_user(target, &id, goes || planned_role.is_some());
            roles.note_user(Some(&live.role), &id, goes || planned_role.is_some_and(|role| *role != live.role));
        }
    }
}

fn why_needed<'a>(
    draft: &mut Draft<'a>,
    workloads: &Workloads<'a>,
    aftermath: &Aftermath,
    account: &ObjectName,
) -> Option<String> {
    let staying =
        workloads.owners(account).find(|addon| draft.graph.contains(&addon.id) || !addon.is_created_by_fitout);
    (staying.map(|addon| format!("the {} runs with it", addon.id)))
        .or_else(|| workloads.networking_needs(account, aftermath))
        .or_else(|| {
            workloads.running_pods(draft, workloads.is_an_addons(account), |pod| {
                pod.account == *account && pod.has_pod_identity
            })
        })
}
