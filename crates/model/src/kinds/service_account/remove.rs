//! Service accounts that are to go. A namespace never does: it takes all in it along.

use super::plan::{Identities, bare_account};
use crate::{
    base::{
        call::Fault,
        kind::Kind,
        names::{ObjectName, ROLE_ANNOTATION},
        ownership::DIGEST_ANNOTATION,
    },
    engine::{draft::Draft, plan::Need, stage::Stage},
    kinds::{
        object::{LiveObject, ObjectKind, ObjectRemoval},
        workload::{Aftermath, Workloads},
    },
};

impl<'a> Identities<'a> {
    /// Whether the file has any that fitout would have applied.
    pub fn has_accounts_in_file(&self, workloads: &Workloads) -> bool {
        self.accounts.entries.iter().any(|it| !it.role_only && !workloads.addons.known_accounts.contains(&it.account()))
            || self.associations.entries.iter().any(|it| it.create_service_account)
    }

    /// Returns whether it looked. A run that has no use for the Kubernetes API should not wait for it to time out.
    pub fn sweep_accounts(
        &mut self,
        draft: &mut Draft<'a>,
        workloads: &Workloads<'a>,
        aftermath: &mut Aftermath,
        has_objects_in_file: bool,
        is_worth_a_look: bool,
    ) -> bool {
        let has_left_roles = !self.roles.that_left(draft).is_empty();
        let has_business = has_left_roles || draft.graph.tasks().any(|task| task.id.kind.is_in_kubernetes());
        if !draft.deletes() && !has_business && !is_worth_a_look {
            return false;
        }
        let accounts = self.accounts.objects.all.ask(ObjectKind::ServiceAccount);
        aftermath.is_blind = accounts.present().is_none();
        if draft.deletes() {
            // fitout's access entry goes last. With no entry, and nothing else left either, an earlier run has finished.
            let has_more_to_do = has_left_roles || (has_objects_in_file && !draft.notes.going.is_empty());
            let obstacle = accounts.error().filter(|error| has_more_to_do && draft.can_get_past(error));
            draft.needs_api_for(Kind::ServiceAccount.named("*"), obstacle, None);
            let unread = accounts.error().filter(|_| obstacle.is_none());
            draft.not_checked(&draft.cluster.name, "which Kubernetes objects are fitout's, so they stay", unread);
        }
        for (account, live) in accounts.present().into_iter().flatten() {
            self.sweep_account(draft, workloads, aftermath, account, live);
        }
        true
    }

    fn sweep_account(
        &mut self,
        draft: &mut Draft<'a>,
        workloads: &Workloads<'a>,
        aftermath: &Aftermath,
        account: &ObjectName,
        live: &LiveObject,
    ) {
        let (id, role) = (Kind::ServiceAccount.named(account), live.annotated_role());
        if role.is_some()
            && workloads
                .addons
                .live
                .iter()
                .any(|addon| addon.may_be_in(&account.namespace) && addon.role == role.as_ref())
        {
            return;
        }
        // A document or a chart made it, and it goes with that.
        let is_a_documents = live.annotations.contains_key(DIGEST_ANNOTATION);
        if (is_a_documents || live.managed_by() == Some("Helm")) && !self.accounts.planned.contains_key(account) {
            let goes = if is_a_documents {
                draft.notes.going.contains(&id)
            } else {
                workloads.leaving_accounts.contains(account)
            };
            if !goes && aftermath.compute_left.is_some() && (is_a_documents || !live.has_fields_of_fitouts()) {
                self.roles.note_user(role.as_ref(), &id, false);
            }
            if is_a_documents || goes || !live.has_fields_of_fitouts() {
                return;
            }
        }
        let has_our_annotation = live.applied_annotations.iter().any(|key| key == ROLE_ANNOTATION);
        let has_moved_to_pod_identity =
            !workloads.irsa_accounts.contains_key(account) && workloads.is_declared(account);
        if has_our_annotation && has_moved_to_pod_identity && !draft.options.destroy {
            if !draft.graph.contains(&id) {
                self.accounts.plan(draft, bare_account(account.clone()), "iam");
            }
            draft.graph.order(&id, Need::ready(Kind::PodIdentityAssociation.named(account)));
        }
        let is_released = match self.accounts.planned.get(account) {
            Some(Some(wanted)) => Some(wanted) != role.as_ref(),
            Some(None) => has_our_annotation,
            None => {
                dispose_of(draft, workloads, aftermath, account, live)
                    && (live.is_created_by_fitout() || has_our_annotation)
            }
        };
        // With no compute left, no pod runs as it.
        if is_released || aftermath.compute_left.is_some() {
            self.roles.note_user(role.as_ref(), &id, is_released);
        }
    }

    /// A destroy that cannot list the objects has not removed them, unless nothing suggests that fitout ever made any.
    /// Returns whether it falls short in that way.
    pub fn weigh_unseen_objects(
        &self,
        draft: &mut Draft<'a>,
        workloads: &Workloads,
        aftermath: &Aftermath,
        has_signs_of_objects: bool,
    ) -> bool {
        if !draft.options.destroy {
            return false;
        }
        let [accounts, configs] =
            [ObjectKind::ServiceAccount, ObjectKind::EniConfig].map(|kind| self.accounts.objects.all.ask(kind).error());
        let Some(error) = accounts.or(configs.filter(|error| !error.is_forbidden())) else { return false };
        let left = self.roles.that_left(draft);
        let keeps_a_role = left.iter().any(|role| {
            draft.owner.created(&role.tags) && self.roles.may_have_unseen_users(draft, workloads, aftermath, role)
        });
        let will_be_let_in = draft.can_get_past(error);
        let is_out_of_order = matches!(error.fault, Fault::Transient | Fault::Unexpected | Fault::Rejected);
        let falls_short =
            (keeps_a_role || is_out_of_order || has_signs_of_objects) && !will_be_let_in && !draft.skips_kubernetes();
        if falls_short {
            let mut problem = error.problem_on(draft.cluster, &draft.cluster.name);
            problem.message =
                format!("fitout's Kubernetes objects, and any roles that they may name, stay: {}", problem.message);
            problem.fix += " Or pass --kubernetes skip to leave the objects, with --allow pods-unknown to delete the roles all the same.";
            draft.notes.shortfalls.push(problem);
        }
        falls_short
    }
}

/// Returns whether the account, or fitout's part of it, goes.
fn dispose_of<'a>(
    draft: &mut Draft<'a>,
    workloads: &Workloads<'a>,
    aftermath: &Aftermath,
    account: &ObjectName,
    live: &LiveObject,
) -> bool {
    let is_ours = live.is_created_by_fitout();
    if !(is_ours || live.has_fields_of_fitouts()) || (!draft.options.destroy && workloads.is_declared(account)) {
        return false;
    }
    // Its pods would lose their tokens, and could not be started again.
    let needed_because = workloads
        .networking_needs(account, aftermath)
        .or_else(|| is_ours.then(|| workloads.running_pods(draft, false, |pod| pod.account == *account))?);
    let id = Kind::ServiceAccount.named(account);
    let goes =
        draft.dispose(&id, Stage::RemoveObjects, &ObjectRemoval(bare_account(account.clone()).id), needed_because);
    if let Some(task) = draft.graph.get_mut(&id).filter(|_| !is_ours) {
        task.why = Some("only fitout's labels and annotations go, since someone else created it".into());
    }
    if goes {
        workloads.order_after_nodes_if_core(draft, &id, account);
    }
    goes
}
