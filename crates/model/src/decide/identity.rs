//! The OIDC provider, Pod Identity associations and access entries.

use super::{Decision, Situation};
use crate::{
    TextMap,
    change::{Change, Impact, marked, marked_if_taking},
    desired::{DesiredAccessEntry, DesiredAssociation},
    live::{LiveAccessEntry, LiveAssociation, LiveProvider},
    ownership::{Ledger, Record, fields, keys},
    policy::{canonical, trust::AUDIENCE},
    spec::{AccessEntry, AccessPolicy},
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

/// The fields of an association that a file may leave out.
fn optional_fields(it: &DesiredAssociation) -> TextMap {
    let meaning = |text: &String| canonical(&serde_json::from_str(text).unwrap_or_default()).to_string();
    fields([
        ("targetRoleArn", it.target_role.as_ref().map(ToString::to_string)),
        ("disableSessionTags", it.disable_session_tags.filter(|is_on| *is_on).map(|is_on| is_on.to_string())),
        ("policy", it.policy.as_ref().map(meaning)),
    ])
}

fn as_it_is(desired: &DesiredAssociation, live: &LiveAssociation) -> DesiredAssociation {
    DesiredAssociation {
        role: live.role.clone(),
        target_role: live.target_role.clone(),
        disable_session_tags: Some(live.disable_session_tags),
        policy: live.policy.clone(),
        ..desired.clone()
    }
}

pub fn association(desired: &DesiredAssociation, live: Option<&LiveAssociation>, situation: &Situation) -> Decision {
    let mut ledger = Ledger::new(&desired.tags, live.map(|live| &live.tags));
    let has = live.map(|live| optional_fields(&as_it_is(desired, live))).unwrap_or_default();
    let dropped = ledger.track(Record::Fields, &optional_fields(desired), &has);
    let Some(live) = live else {
        return Decision::Act(vec![Step::CreateAssociation(DesiredAssociation {
            tags: ledger.into_tags(),
            ..desired.clone()
        })]);
    };
    let tagging = ledger.retag().map(|retag| Step::TagEksResource { arn: live.arn.clone(), retag });
    let steps: Vec<Step> = tagging.into_iter().chain(update_association(desired, live, dropped)).collect();
    if steps.is_empty() && situation.memory.requested_within(SETTLING_SECONDS, situation.now) {
        return Decision::Wait("letting it spread through the cluster".into());
    }
    Decision::act_or_ready(steps)
}

/// Resends what the file does not mention and `clears` does not name, since EKS does not document what omitting it does.
pub(super) fn update_association(
    desired: &DesiredAssociation,
    live: &LiveAssociation,
    clears: Vec<String>,
) -> Option<Step> {
    let (has, stays) = (as_it_is(desired, live), |field: &str| !clears.iter().any(|cleared| cleared == field));
    let wanted = DesiredAssociation {
        target_role: desired.target_role.clone().or(live.target_role.clone().filter(|_| stays("targetRoleArn"))),
        disable_session_tags: desired
            .disable_session_tags
            .or(Some(live.disable_session_tags && stays("disableSessionTags"))),
        policy: desired.policy.clone().or(live.policy.clone().filter(|_| stays("policy"))),
        ..desired.clone()
    };
    let changes = [
        Change::between("roleArn", &has.role, &wanted.role),
        Change::between("options", optional_fields(&has), optional_fields(&wanted)),
    ]
    .concat();
    (!changes.is_empty()).then(|| Step::UpdateAssociation {
        id: live.id.clone(),
        wanted,
        clears,
        changes: marked(Impact::RemovesAccess, changes),
    })
}

/// `admitted` is whether the Kubernetes API has answered a request.
pub fn access_entry(desired: &DesiredAccessEntry, live: Option<&LiveAccessEntry>, admitted: bool) -> Decision {
    let entry = &desired.entry;
    let (groups, policies) = live.map(|live| (&live.groups[..], &live.policies[..])).unwrap_or_default();
    let scopes = |policies: &[AccessPolicy]| {
        policies.iter().map(|it| (it.arn.clone(), format!("{:?}", it.access_scope))).collect()
    };

    let mut ledger = Ledger::new(&desired.tags, live.map(|live| &live.tags));
    // What fitout grants itself only ever adds to what the principal has.
    let (dropped_groups, dropped_policies) = match desired.is_from_the_file {
        true => (
            ledger.track(Record::Labels, &keys(&entry.kubernetes_groups), &keys(groups)),
            ledger.track(Record::Policies, &scopes(&entry.access_policies), &scopes(policies)),
        ),
        false => Default::default(),
    };

    let mut steps = Vec::new();
    match live {
        None => steps.push(Step::CreateAccessEntry(DesiredAccessEntry { tags: ledger.into_tags(), ..desired.clone() })),
        Some(live) => {
            let retag = ledger.retag().filter(|_| desired.is_from_the_file);
            steps.extend(retag.map(|retag| Step::TagEksResource { arn: live.arn.clone(), retag }));
            steps.extend(update_access_entry(entry, live, &dropped_groups));
        }
    }
    for policy in entry.access_policies.iter().filter(|policy| !policies.contains(policy)) {
        let scope = |policy: &AccessPolicy| serde_json::json!(policy.access_scope).to_string();
        let old = policies.iter().find(|old| old.arn == policy.arn).map(scope);
        let changes = Change::between(
            &format!("accessPolicies.{}", policy.arn.rsplit('/').next().unwrap_or_default()),
            old,
            scope(policy),
        );
        let changes = marked_if_taking(Impact::RemovesAccess, changes);
        steps.push(Step::AssociateAccessPolicy { principal: entry.principal.clone(), policy: policy.clone(), changes });
    }
    steps.extend(
        dropped_policies
            .into_iter()
            .map(|policy| Step::DisassociateAccessPolicy { principal: entry.principal.clone(), policy }),
    );
    if steps.is_empty() && !admitted {
        return Decision::Wait("the Kubernetes API does not accept the entry yet".into());
    }
    Decision::act_or_ready(steps)
}

fn update_access_entry(wanted: &AccessEntry, live: &LiveAccessEntry, dropped_groups: &[String]) -> Option<Step> {
    // An update replaces the list, and groups that others added must stay.
    let kept = live.groups.iter().filter(|group| !dropped_groups.contains(group));
    let added = wanted.kubernetes_groups.iter().filter(|group| !live.groups.contains(group));
    let entry = AccessEntry {
        kubernetes_groups: kept.chain(added).cloned().collect(),
        kubernetes_username: wanted.kubernetes_username.clone().or(live.username.clone()),
        ..wanted.clone()
    };
    let changes = [
        Change::between("kubernetesGroups", &live.groups, &entry.kubernetes_groups),
        Change::between("kubernetesUsername", &live.username, &entry.kubernetes_username),
    ]
    .concat();
    (!changes.is_empty())
        .then(|| Step::UpdateAccessEntry { entry, changes: marked_if_taking(Impact::RemovesAccess, changes) })
}
