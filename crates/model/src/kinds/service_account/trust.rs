//! Why a role must go on trusting a service account that the file no longer gives it.

use crate::{
    base::{
        code::Code,
        kind::{Kind, TaskId},
        names::ObjectName,
        policy::{self, trust::Trustee},
    },
    engine::{draft::Draft, plan::Task},
    kinds::{association::Associations, object::PodCredentials, role::DroppedTrust, workload::Workloads},
};

pub fn why_still_trusted(
    draft: &Draft,
    workloads: &Workloads,
    associations: &Associations,
    dropped: &DroppedTrust,
) -> Option<String> {
    let (Trustee::Irsa(account) | Trustee::PodIdentity { account, .. }) = dropped.trustee else { return None };
    let (role, is_irsa) = (&dropped.role.arn, dropped.trustee.is_irsa());
    let stays = |id: &TaskId, is_ours: bool| !(draft.graph.contains(id) || (draft.options.prune && is_ours));
    for addon in &workloads.addons.live {
        let has_it = match is_irsa {
            true => addon.role == Some(role) && addon.accounts.contains(account),
            false => addon.associations.get(&account.name) == Some(role),
        };
        let keeps_its_identity =
            |task: &Task| task.diff.iter().all(|it| !it.field.contains("Role") && !it.field.starts_with("podIdentity"));
        if has_it
            && (draft.graph.get(&addon.id).is_some_and(keeps_its_identity)
                || stays(&addon.id, addon.is_created_by_fitout))
        {
            return Some(format!("the {} runs with it", addon.id));
        }
    }
    if is_irsa {
        return why_irsa_is_in_use(draft, workloads, account, dropped);
    }
    let association = associations.live(account).present().filter(|it| it.role == *role && it.owner.is_none())?;
    let id = Kind::PodIdentityAssociation.named(account);
    let has_pods =
        || workloads.objects.pods.ask(()).present().is_none_or(|pods| pods.iter().any(|it| it.account == *account));
    (stays(&id, draft.owner.created(&association.tags)) || (!draft.graph.contains(&id) && has_pods()))
        .then(|| "its association stays".into())
}

fn why_irsa_is_in_use(
    draft: &Draft,
    workloads: &Workloads,
    account: &ObjectName,
    dropped: &DroppedTrust,
) -> Option<String> {
    if workloads.is_an_addons(account) {
        return None;
    }
    let (cluster, role) = (draft.cluster, Some(&dropped.role.arn));
    let old = policy::document(vec![dropped.trustee.statement(cluster)]);
    let loses_it = |pod: &PodCredentials| {
        let subject = Trustee::Irsa(pod.account.clone());
        pod.irsa_role.as_ref() == role
            && subject.is_trusted_by(&old, cluster)
            && !subject.is_trusted_by(dropped.wanted, cluster)
    };
    let is_left = !draft.options.prune
        && !account.name.contains(['*', '?'])
        && !draft.graph.contains(&Kind::ServiceAccount.named(account));
    match workloads.objects.pods.ask(()).present() {
        Some(pods) if pods.iter().any(loses_it) => Some("pods still run with it".into()),
        None if !draft.options.allow.contains(&Code::PodsUnknown) => {
            Some(format!("pods cannot be listed. Pass --allow {} if none run with it", Code::PodsUnknown))
        }
        _ => (is_left && workloads.objects.annotated_role(account).as_ref() == role)
            .then(|| "its service account stays until --prune".into()),
    }
}
