//! The resources that are simply there or not: the OIDC provider, associations, access entries and Kubernetes objects.

use super::{Decision, Situation};
use crate::{
    TextMap,
    desired::{DesiredAccessEntry, DesiredAccount, DesiredAssociation},
    live::{LiveAccessEntry, LiveAssociation, LiveObject, LiveProvider},
    missing_entries,
    policy::{same_meaning, trust::AUDIENCE},
    spec::EniConfig,
    step::Step,
};

/// An association shows no readiness, and a pod admitted too soon after it gets no credentials.
const SETTLING_SECONDS: f64 = 10.0;

pub fn oidc_provider(tags: &TextMap, live: Option<&LiveProvider>, situation: &Situation) -> Decision {
    let cluster = situation.cluster;
    match live {
        None => Decision::Act(vec![Step::CreateOidcProvider {
            issuer: cluster.issuer.clone().unwrap_or_default(),
            tags: tags.clone(),
        }]),
        Some(live) if live.audiences.iter().any(|audience| audience == AUDIENCE) => Decision::Ready,
        Some(_) => Decision::Act(vec![Step::AddOidcAudience { provider: cluster.oidc_provider_arn() }]),
    }
}

pub fn association(desired: &DesiredAssociation, live: Option<&LiveAssociation>, situation: &Situation) -> Decision {
    let Some(live) = live else { return Decision::Act(vec![Step::CreateAssociation(desired.clone())]) };
    let parsed =
        |text: &Option<String>| text.as_deref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let differs = desired.role != live.role
        || (desired.target_role.is_some() && desired.target_role != live.target_role)
        || desired.disable_session_tags.is_some_and(|disabled| disabled != live.disable_session_tags)
        || (desired.policy.is_some() && !same_meaning(&parsed(&desired.policy), &parsed(&live.policy)));
    let mut steps = Vec::from_iter(differs.then(|| update_association(desired.clone(), live)));
    let tags = missing_entries(&desired.tags, &live.tags);
    steps.extend((!tags.is_empty()).then(|| Step::TagEksResource { arn: live.arn.clone(), tags }));
    if steps.is_empty() && situation.memory.requested_within(SETTLING_SECONDS, situation.now) {
        return Decision::Wait("letting it spread through the cluster".into());
    }
    Decision::act_or_ready(steps)
}

/// Resends what the file does not mention, since EKS does not document what omitting it does.
pub(super) fn update_association(mut wanted: DesiredAssociation, live: &LiveAssociation) -> Step {
    wanted.target_role = wanted.target_role.or(live.target_role.clone());
    wanted.disable_session_tags = wanted.disable_session_tags.or(Some(live.disable_session_tags));
    wanted.policy = wanted.policy.or(live.policy.clone());
    Step::UpdateAssociation { id: live.id.clone(), wanted }
}

pub fn service_account(desired: &DesiredAccount, live: Option<&LiveObject>, namespace_exists: bool) -> Decision {
    let matches = live.is_some_and(|live| {
        missing_entries(&desired.labels, &live.labels).is_empty()
            && missing_entries(&desired.annotations, &live.annotations).is_empty()
    });
    let namespace = (!namespace_exists).then(|| Step::CreateNamespace(desired.account.namespace.clone()));
    Decision::act_or_ready(
        namespace.into_iter().chain((!matches).then(|| Step::ApplyServiceAccount(desired.clone()))).collect(),
    )
}

/// `admitted` is whether the Kubernetes API has answered a request.
pub fn access_entry(desired: &DesiredAccessEntry, live: Option<&LiveAccessEntry>, admitted: bool) -> Decision {
    let mut entry = desired.entry.clone();
    let mut steps = Vec::from_iter(live.is_none().then(|| Step::CreateAccessEntry(desired.clone())));
    if let Some(live) = live {
        let lacks_a_group = entry.kubernetes_groups.iter().any(|group| !live.groups.contains(group));
        if lacks_a_group || (entry.kubernetes_username.is_some() && entry.kubernetes_username != live.username) {
            // An update replaces the list, and groups that others added must stay.
            entry.kubernetes_groups.retain(|group| !live.groups.contains(group));
            entry.kubernetes_groups.extend(live.groups.clone());
            entry.kubernetes_username = entry.kubernetes_username.or(live.username.clone());
            steps.push(Step::UpdateAccessEntry(entry.clone()));
        }
    }
    for policy in
        entry.access_policies.into_iter().filter(|policy| !live.is_some_and(|live| live.policies.contains(policy)))
    {
        steps.push(Step::AssociateAccessPolicy { principal: entry.principal.clone(), policy });
    }
    if steps.is_empty() && !admitted {
        return Decision::Wait("the Kubernetes API does not accept the entry yet".into());
    }
    Decision::act_or_ready(steps)
}

pub fn eni_config(desired: &EniConfig, live: Option<&EniConfig>) -> Decision {
    Decision::act_or_ready(Vec::from_iter((live != Some(desired)).then(|| Step::ApplyEniConfig(desired.clone()))))
}
