//! The file's access entries. What others gave one stays, and what the file displaced comes back when it is dropped.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    own_grants::{entry_is_taken, granting, is_own_grant},
    spec::{AccessEntry, AccessPolicy, AccessScope},
    step::{DesiredAccessEntry, EntryStep, LiveAccessEntry},
};
use crate::{
    base::{
        call::CallError,
        change::{Change, Impact, marked_if_taking},
        code::Code,
        ownership::{CLUSTER_KEY, Ledger, Owner, READER_GROUP, Record, Retag, displaced, displaced_tags, keys},
        problem::Notice,
        text::{TextMap, is_default},
    },
    engine::{
        decision::{Decision, Situation, Verdict},
        errors::Diagnosis,
        resource::Resource,
    },
};

/// What someone else had set. It is stored in the entry's tags.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Displaced {
    /// Empty if there was none.
    username: Option<String>,
    /// By policy ARN.
    scopes: BTreeMap<String, AccessScope>,
}

#[derive(Clone, Debug)]
pub struct EntryView {
    pub live: Option<LiveAccessEntry>,
    /// Whether the Kubernetes API has answered a request, where the run has to see that.
    pub is_admitted: bool,
    /// Why the principal may be mapped in aws-auth, which an entry would override.
    pub left_to_aws_auth: Option<String>,
}

impl Resource for DesiredAccessEntry {
    type Live = EntryView;
    type Step = EntryStep;
    type Memory = ();

    fn decide(&self, view: &EntryView, (): &(), _: &Situation) -> Verdict<EntryStep> {
        let Some(why) = &view.left_to_aws_auth else {
            return next_move(self, view.live.as_ref(), view.is_admitted).into();
        };
        let notice = Notice::new(
            Code::NotChangeable,
            &self.entry.principal,
            format!("gets no access entry after all, since {why}"),
        );
        Verdict { decision: Decision::Ready, notices: vec![notice] }
    }

    fn on_error(step: &EntryStep, error: &CallError, (): &mut ()) -> Option<Diagnosis> {
        step.diagnose(error)
    }
}

fn next_move(desired: &DesiredAccessEntry, live: Option<&LiveAccessEntry>, admitted: bool) -> Decision<EntryStep> {
    // EKS makes an entry for a cluster's creator, and anyone may make one after the plan.
    let is_theirs = live.is_some_and(|live| live.tags.get(CLUSTER_KEY) != desired.tags.get(CLUSTER_KEY));
    let steps = match live {
        Some(_) if is_theirs && !desired.is_from_the_file => {
            return entry_is_taken(&desired.entry.principal);
        }
        Some(live) if live.predates(desired.role_created_at) => {
            let delete = EntryStep::DeleteAccessEntry(desired.entry.principal.clone());
            [vec![delete], if desired.is_from_the_file { creation(desired) } else { granting(desired, None) }].concat()
        }
        _ if !desired.is_from_the_file => {
            let members = |live: &LiveAccessEntry| {
                update_members(
                    &AccessEntry { kubernetes_username: live.username.clone(), ..desired.entry.clone() },
                    live,
                    &[],
                )
            };
            granting(desired, live).into_iter().chain(live.and_then(members)).collect()
        }
        None => creation(desired),
        Some(live) if is_theirs => update(&desired.entry, &TextMap::new(), live),
        Some(live) => update(&desired.entry, &desired.tags, live),
    };
    if steps.is_empty() && !admitted {
        return Decision::Wait("the Kubernetes API does not accept the entry yet".into());
    }
    Decision::act_or_ready(steps)
}

fn scopes<'p>(policies: impl IntoIterator<Item = &'p AccessPolicy>) -> TextMap {
    policies.into_iter().map(|it| (it.arn.clone(), scope_text(it))).collect()
}

fn scope_text(policy: &AccessPolicy) -> String {
    serde_json::json!(policy.access_scope).to_string()
}

fn creation(desired: &DesiredAccessEntry) -> Vec<EntryStep> {
    let (entry, mut ledger) = (&desired.entry, Ledger::new(&desired.tags, None));
    ledger.track(Record::Labels, &keys(&entry.kubernetes_groups), &TextMap::new());
    ledger.track(Record::Policies, &scopes(&entry.access_policies), &TextMap::new());
    let create = EntryStep::CreateAccessEntry(DesiredAccessEntry { tags: ledger.into_tags(), ..desired.clone() });
    let policies = entry.access_policies.iter().map(|policy| associating(&entry.principal, policy, None));
    [create].into_iter().chain(policies).collect()
}

/// To change a scope may take access away.
pub fn associating(principal: &str, policy: &AccessPolicy, old: Option<&AccessPolicy>) -> EntryStep {
    let field = format!("accessPolicies.{}", policy.name());
    let changes =
        marked_if_taking(Impact::RemovesAccess, Change::between(&field, old.map(scope_text), scope_text(policy)));
    EntryStep::AssociateAccessPolicy { principal: principal.into(), policy: policy.clone(), changes }
}

fn update(stated: &AccessEntry, tags: &TextMap, live: &LiveAccessEntry) -> Vec<EntryStep> {
    let live_policy = |arn: &str| live.policies.iter().find(|it| it.arn == arn);
    let (mut was, mut wanted) = (displaced::<Displaced>(&live.tags).unwrap_or_default(), stated.clone());

    // A displaced value is wanted again once the file drops its own, and is forgotten once it is back.
    let is_stated = |arn: &str| stated.access_policies.iter().any(|it| it.arn == arn);
    let mut restored = Vec::new();
    was.scopes.retain(|arn, scope| match live_policy(arn) {
        _ if is_stated(arn) => true,
        Some(has) if has.access_scope != *scope => {
            wanted.access_policies.push(AccessPolicy { arn: arn.clone(), access_scope: scope.clone() });
            true
        }
        _ => {
            restored.push(arn.clone());
            false
        }
    });
    for policy in stated.access_policies.iter().filter(|it| !Record::Policies.contains(&live.tags, &it.arn)) {
        if let Some(theirs) = live_policy(&policy.arn).filter(|has| *has != policy) {
            was.scopes.entry(policy.arn.clone()).or_insert(theirs.access_scope.clone());
        }
    }
    let has_username = live.username.clone().unwrap_or_default();
    match &stated.kubernetes_username {
        Some(name) if *name != has_username => drop(was.username.get_or_insert(has_username.clone())),
        Some(_) => {}
        None => drop(was.username.take_if(|old| *old == has_username)),
    }
    let username = stated.kubernetes_username.clone().or(was.username.clone()).unwrap_or(has_username);
    wanted.kubernetes_username = Some(username).filter(|name| !name.is_empty());

    let mut tags = tags.clone();
    tags.extend(displaced_tags(&live.tags, (!is_default(&was)).then_some(&was)));
    let mut ledger = Ledger::new(&tags, Some(&live.tags));
    let dropped_groups = ledger.track(Record::Labels, &keys(&stated.kubernetes_groups), &keys(&live.groups));
    let held = scopes(live.policies.iter().filter(|it| !restored.contains(&it.arn)));
    let dropped_policies = ledger.track(Record::Policies, &scopes(&wanted.access_policies), &held);

    let principal = &stated.principal;
    let retag = ledger.retag().map(|retag| EntryStep::Tag { arn: live.arn.clone(), retag });
    let missing = wanted.access_policies.iter().filter(|policy| !live.policies.contains(policy));
    (retag.into_iter().chain(update_members(&wanted, live, &dropped_groups)))
        .chain(missing.map(|policy| associating(principal, policy, live_policy(&policy.arn))))
        .chain(
            dropped_policies
                .into_iter()
                .map(|policy| EntryStep::DisassociateAccessPolicy { principal: principal.clone(), policy }),
        )
        .collect()
}

fn update_members(wanted: &AccessEntry, live: &LiveAccessEntry, dropped_groups: &[String]) -> Option<EntryStep> {
    // An update replaces the list, and groups that others added must stay.
    let kept = live.groups.iter().filter(|group| !dropped_groups.contains(group));
    let added = wanted.kubernetes_groups.iter().filter(|group| !live.groups.contains(group));
    let entry = AccessEntry { kubernetes_groups: kept.chain(added).cloned().collect(), ..wanted.clone() };
    let changes = [
        Change::between("kubernetesGroups", &live.groups, &entry.kubernetes_groups),
        Change::between("kubernetesUsername", &live.username, &entry.kubernetes_username),
    ]
    .concat();
    (!changes.is_empty())
        .then(|| EntryStep::UpdateAccessEntry { entry, changes: marked_if_taking(Impact::RemovesAccess, changes) })
}

/// Deletes an entry that holds only what fitout gave it. Any other loses just that, and last of all fitout's tags.
pub fn leaving_access_entry(principal: &str, live: &LiveAccessEntry, owner: &Owner) -> Vec<EntryStep> {
    let was = displaced::<Displaced>(&live.tags).unwrap_or_default();
    let is_the_files = |arn: &String| Record::Policies.contains(&live.tags, arn);
    let is_own_grant = |arn: &String| !is_the_files(arn) && is_own_grant(arn, live, owner);
    // EKS itself puts a node's entry in a group.
    let holds_only_ours = live
        .groups
        .iter()
        .all(|it| Record::Labels.contains(&live.tags, it) || it.starts_with("system:") || it == READER_GROUP)
        && live
            .policies
            .iter()
            .all(|it| (is_the_files(&it.arn) || is_own_grant(&it.arn)) && !was.scopes.contains_key(&it.arn));
    if owner.created(&live.tags) && holds_only_ours {
        return vec![EntryStep::DeleteAccessEntry(principal.into())];
    }
    let mut steps = update(&AccessEntry::bare(principal, &live.kind), &TextMap::new(), live);
    steps.retain(|step| !matches!(step, EntryStep::Tag { .. }));
    let own = live.policies.iter().filter(|it| is_own_grant(&it.arn));
    steps.extend(
        own.map(|it| EntryStep::DisassociateAccessPolicy { principal: principal.into(), policy: it.arn.clone() }),
    );
    let untag = Retag::leaving(&live.tags).filter(|_| steps.is_empty());
    steps.extend(untag.map(|retag| EntryStep::Tag { arn: live.arn.clone(), retag }));
    steps
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::{cluster::Cluster, kind::Kind},
        engine::testing::{Scene, our_tags},
        kinds::access_entry::own_grants::VIEW_POLICY,
    };

    #[test]
    fn the_file_adds_to_anyones_entry_and_fitout_widens_only_its_own() {
        let view_policy = AccessPolicy {
            arn: Cluster::example().partition.access_policy(VIEW_POLICY),
            access_scope: AccessScope::Cluster,
        };
        let entry =
            AccessEntry { access_policies: vec![view_policy.clone()], ..AccessEntry::bare("principal", "STANDARD") };
        let bare = LiveAccessEntry {
            arn: "arn".into(),
            tags: TextMap::new(),
            kind: "STANDARD".into(),
            groups: Vec::new(),
            username: None,
            policies: Vec::new(),
            created_at: Some(20),
        };
        let granted = LiveAccessEntry { tags: our_tags(), policies: vec![view_policy], ..bare.clone() };
        for (is_from_the_file, live, is_admitted, expected) in [
            (true, None, true, "CreateAccessEntry, AssociateAccessPolicy"),
            (true, Some(bare.clone()), true, "Tag, AssociateAccessPolicy"),
            (false, Some(bare), true, "name-taken"),
            (false, Some(granted.clone()), false, "wait"),
            (false, Some(granted.clone()), true, "ready"),
            (
                false,
                Some(LiveAccessEntry { created_at: Some(5), ..granted }),
                true,
                "DeleteAccessEntry, CreateAccessEntry, AssociateAccessPolicy",
            ),
        ] {
            let desired = DesiredAccessEntry {
                entry: entry.clone(),
                must_read: false,
                is_from_the_file,
                role_created_at: Some(10),
                tags: our_tags(),
            };
            let view = EntryView { live, is_admitted, left_to_aws_auth: None };
            assert_eq!(Scene::of(Kind::AccessEntry).decide(&desired, &view), expected, "{view:?}");
        }
    }
}
