//! Bringing up a capability, changing one, and deleting one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    grants::{LiveCapability, grant_keys},
    spec::{ArgoCd, RoleMapping},
    step::{CapabilityStep, CapabilityUpdate, DesiredCapability},
};
use crate::{
    base::{
        call::CallError,
        change::{Change, Impact, marked, marked_if_taking},
        code::Code,
        ownership::{Adopted, Ledger, Record, displaced_tags, keys},
        problem::Problem,
        status::{LiveUpdate, Status, describe_issues},
        text::TextMap,
    },
    engine::{
        decision::{Decision, Remains, Situation, Verdict},
        errors::Diagnosis,
        resource::{Removal, Resource},
    },
    kinds::access_entry::{AccessPolicy, associating},
};

#[derive(Clone, Debug, Default)]
pub struct CapabilityView {
    pub live: Option<LiveCapability>,
    /// The last that this run started.
    pub update: Option<LiveUpdate>,
}

/// `None` for a capability that is not fitout's, which is only waited for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AwaitedCapability(pub Option<DesiredCapability>);

impl Resource for AwaitedCapability {
    type Live = CapabilityView;
    type Step = CapabilityStep;
    /// Whether this run has created it.
    type Memory = bool;

    const ON_TIMEOUT: &'static str = "Run again. If its role's access entry was deleted, or the role was created anew, \
        remove the capability with --prune and add it again; what it deployed stays.";

    fn decide(&self, view: &CapabilityView, has_created: &bool, situation: &Situation) -> Verdict<CapabilityStep> {
        next_move(self.0.as_ref(), view, *has_created, situation).into()
    }

    fn remember(step: &CapabilityStep, has_created: &mut bool) {
        *has_created |= matches!(step, CapabilityStep::CreateCapability(_));
    }

    fn on_error(step: &CapabilityStep, error: &CallError, _: &mut bool) -> Option<Diagnosis> {
        match step {
            CapabilityStep::CreateCapability(_) | CapabilityStep::UpdateCapability(_) => {
                Diagnosis::of_a_services_role(error).or(Diagnosis::of_a_pods_role(error))
            }
            CapabilityStep::ChangeAccessPolicy(step) => step.diagnose(error),
            CapabilityStep::Tag { .. }
            | CapabilityStep::DeleteFailedCapability(_)
            | CapabilityStep::DeleteCapability(_) => None,
        }
    }
}

fn next_move(
    desired: Option<&DesiredCapability>,
    view: &CapabilityView,
    has_created: bool,
    situation: &Situation,
) -> Decision<CapabilityStep> {
    let (name, owner) = (&situation.id.name, situation.cluster.owner());
    let fail = |message: String| {
        Decision::Fail(Problem::new(
            Code::CapabilityFailed,
            name,
            message,
            "Correct what the message names, and run again.",
        ))
    };
    let to_create = desired.filter(|_| !has_created);
    let Some(live) = &view.live else {
        return match to_create {
            Some(desired) => Decision::Act(creation(desired)),
            None if situation.may_be_stale() => Decision::Wait("CREATING".into()),
            None => fail("the capability was deleted while this run waited for it".into()),
        };
    };
    match (live.status, to_create.filter(|_| owner.created(&live.tags))) {
        (Status::Active | Status::Degraded, _) => {}
        (Status::CreateFailed | Status::DeleteFailed, _) if situation.may_be_stale() => {
            return Decision::Wait("EKS does not show the request yet".into());
        }
        (Status::CreateFailed, Some(desired)) => {
            return Decision::Act(
                [vec![CapabilityStep::DeleteFailedCapability(name.clone())], creation(desired)].concat(),
            );
        }
        (Status::CreateFailed | Status::DeleteFailed, _) => {
            return fail(format!("the capability is {}. {}", live.status.name(), describe_issues(&live.issues)));
        }
        (status, _) => return Decision::wait_out(status, &live.issues),
    }
    if desired.is_some_and(|it| !owner.owns(&live.tags) && !Adopted::is_marked(&it.tags)) {
        let message = "someone else has created a capability of this name since the plan was made";
        return Decision::Fail(Problem::new(
            Code::NameTaken,
            name,
            message,
            "Run again, to plan against what is there now.",
        ));
    }
    if let Some(LiveUpdate::Failed(errors)) = &view.update {
        return fail(format!("its update failed. {}", describe_issues(errors)));
    }
    let steps = desired.map(|desired| changing(desired, live)).unwrap_or_default();
    let update = steps.iter().find(|step| matches!(step, CapabilityStep::UpdateCapability(_)));
    if let Some(wait) = situation.awaiting_update(view.update.as_ref(), update) {
        return wait;
    }
    match steps.first() {
        Some(CapabilityStep::ChangeAccessPolicy(_)) if live.access_policies.is_none() => {
            Decision::Wait("waiting for EKS to create the role's access entry".into())
        }
        None if live.status == Status::Degraded => Decision::wait_out(live.status, &live.issues),
        _ => Decision::act_or_ready(steps),
    }
}

/// A pass ends on the first of these. The rest are for the plan to show.
fn creation(desired: &DesiredCapability) -> Vec<CapabilityStep> {
    let mut ledger = Ledger::new(&desired.tags, None);
    ledger.track(Record::Policies, &grant_keys(&desired.role, &desired.access_policies), &TextMap::new());
    ledger.track(Record::Labels, &mapping_keys(desired.argo_cd.as_ref()), &TextMap::new());
    let create = CapabilityStep::CreateCapability(DesiredCapability { tags: ledger.into_tags(), ..desired.clone() });
    [create].into_iter().chain(desired.access_policies.iter().map(|policy| giving(desired, policy, None))).collect()
}

fn mapping_keys(argo_cd: Option<&ArgoCd>) -> TextMap {
    keys(argo_cd.into_iter().flat_map(|it| &it.mappings).map(RoleMapping::key))
}

fn giving(desired: &DesiredCapability, policy: &AccessPolicy, old: Option<&AccessPolicy>) -> CapabilityStep {
    CapabilityStep::ChangeAccessPolicy(associating(&desired.role.to_string(), policy, old))
}

fn changing(desired: &DesiredCapability, live: &LiveCapability) -> Vec<CapabilityStep> {
    let moves = desired.role != live.role;
    let wanted = grant_keys(&desired.role, &desired.access_policies);
    let is_kept = |key: &String| wanted.contains_key(key) || desired.shared.contains(key);
    let (from_former, from_current) = (live.taking_from_former(is_kept), live.taking_from_current(is_kept));
    // The old role keeps its access until the new one has taken over. A tag names it until then.
    let former = match moves {
        true => Some(&live.role).filter(|_| !from_current.is_empty()),
        false => live.former.as_ref().map(|(role, _)| role).filter(|_| !from_former.is_empty()),
    };
    let mut tags = desired.tags.clone();
    tags.extend(displaced_tags(&live.tags, former));
    let mut ledger = Ledger::new(&tags, Some(&live.tags));
    ledger.track(Record::Policies, &wanted, &live.grant_keys());
    let dropped =
        ledger.track(Record::Labels, &mapping_keys(desired.argo_cd.as_ref()), &mapping_keys(live.argo_cd.as_ref()));
    let tag = Vec::from_iter(ledger.retag().map(|retag| CapabilityStep::Tag { arn: live.arn.clone(), retag }));

    let theirs = live.policies_of_others(desired);
    let given = desired.access_policies.iter().filter(|policy| !theirs.contains(policy)).filter_map(|policy| {
        let has = live.policy(&policy.arn).filter(|_| !moves);
        (has != Some(policy)).then(|| giving(desired, policy, has))
    });
    let given: Vec<_> = given.collect();
    let updates = updates(desired, live, &dropped).into_iter().filter(|update| !update.changes.is_empty());
    let updates = updates.map(CapabilityStep::UpdateCapability).collect();
    // A DEGRADED capability may be mended by its update, which therefore does not wait for the role's entry.
    match moves || live.access_policies.is_none() {
        true if moves => [from_former, tag, updates, given, from_current].concat(),
        true => [tag, updates, given, from_former].concat(),
        false => [tag, given, from_former, from_current, updates].concat(),
    }
}

/// Identities are removed by an update of their own, after the new ones are in: EKS does not say which half of one
/// update wins when both name the same role.
fn updates(desired: &DesiredCapability, live: &LiveCapability, dropped: &[String]) -> [CapabilityUpdate; 2] {
    let blank = || CapabilityUpdate { name: desired.name.clone(), ..CapabilityUpdate::default() };
    let (mut first, mut second) = (blank(), blank());
    first.role = Some(desired.role.clone()).filter(|role| *role != live.role);
    first.changes = marked(Impact::RemovesAccess, Change::between("roleArn", &live.role, &desired.role));
    if let Some((wanted, has)) = desired.argo_cd.as_ref().zip(live.argo_cd.as_ref()) {
        let old = has.endpoints.clone().unwrap_or_default();
        if let Some(new) = wanted.endpoints.as_ref().filter(|new| **new != old) {
            // The first endpoint closes the server to the internet, and the last one's going opens it.
            let changes = Change::between("vpceIds", &old, new);
            let mark = if old.is_empty() { marked } else { marked_if_taking };
            first.changes.extend(mark(Impact::RemovesAccess, changes));
            first.endpoints = Some(new.clone());
        }
        let added: Vec<&RoleMapping> = wanted.mappings.difference(&has.mappings).collect();
        let roles: BTreeSet<&String> = added.iter().map(|it| &it.role).collect();
        first.set_mappings =
            wanted.mappings.union(&has.mappings).filter(|it| roles.contains(&it.role)).cloned().collect();
        first.changes.extend(added.iter().flat_map(|it| Change::added("rbacRoleMappings", it.key())));

        second.removed_mappings = has.mappings.iter().filter(|it| dropped.contains(&it.key())).cloned().collect();
        let taken = dropped.iter().flat_map(|key| Change::between("rbacRoleMappings", key, ()));
        second.changes = marked(Impact::RemovesAccess, taken.collect());
    }
    [first, second]
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CapabilityRemoval {
    pub name: String,
    /// As in [`DesiredCapability`].
    pub shared: BTreeSet<String>,
}

impl CapabilityRemoval {
    pub(super) fn taking(&self, live: &LiveCapability) -> Vec<CapabilityStep> {
        let is_kept = |key: &String| self.shared.contains(key);
        [live.taking_from_former(is_kept), live.taking_from_current(is_kept)].concat()
    }
}

impl Resource for CapabilityRemoval {
    type Live = Option<LiveCapability>;
    type Step = CapabilityStep;
    type Memory = ();

    /// The role and its entry may outlive the capability, whose tags alone say which policies are fitout's.
    fn decide(&self, live: &Option<LiveCapability>, (): &(), situation: &Situation) -> Verdict<CapabilityStep> {
        let remains = live.clone().map(|LiveCapability { status, issues, tags, .. }| Remains { status, issues, tags });
        match situation.delete_in_eks(remains.as_ref(), self.deletion()) {
            Decision::Act(deletion) => {
                Decision::Act(live.iter().flat_map(|live| self.taking(live)).chain(deletion).collect())
            }
            other => other,
        }
        .into()
    }
}

impl Removal for CapabilityRemoval {
    fn deletion(&self) -> CapabilityStep {
        CapabilityStep::DeleteCapability(self.name.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::kind::Kind,
        engine::testing::{Scene, issues, our_tags, outline, role_named},
        kinds::access_entry::{AccessScope, EntryStep},
    };

    fn policy(name: &str) -> AccessPolicy {
        AccessPolicy { arn: name.into(), access_scope: AccessScope::Cluster }
    }

    fn admins(ids: &[&str]) -> Option<ArgoCd> {
        let mapping = |id: &&str| RoleMapping { role: "ADMIN".into(), kind: "SSO_USER".into(), id: (*id).into() };
        Some(ArgoCd { mappings: ids.iter().map(mapping).collect(), ..ArgoCd::default() })
    }

    fn desired() -> DesiredCapability {
        DesiredCapability {
            name: "it".into(),
            kind: "ARGOCD".into(),
            role: role_named("argo"),
            access_policies: vec![policy("ours")],
            shared: BTreeSet::new(),
            argo_cd: admins(&["ours"]),
            tags: our_tags(),
        }
    }

    /// As a run leaves `desired`, with a policy and an identity of someone else's beside fitout's.
    fn live(change: impl FnOnce(&mut LiveCapability)) -> Option<LiveCapability> {
        let CapabilityStep::CreateCapability(made) = creation(&desired()).remove(0) else { panic!() };
        let mut live = LiveCapability {
            arn: String::new(),
            kind: made.kind,
            status: Status::Active,
            issues: issues(&[]),
            role: made.role,
            former: None,
            access_policies: Some(vec![policy("ours"), policy("theirs")]),
            argo_cd: admins(&["ours", "theirs"]),
            tags: made.tags,
        };
        change(&mut live);
        Some(live)
    }

    #[test]
    fn what_follows_from_each_live_state() {
        let in_status = |status| live(|it| it.status = status);
        let create = "CreateCapability, ChangeAccessPolicy";
        for (is_ours, live, has_created, expected) in [
            (true, None, false, create),
            (true, None, true, "capability-failed"),
            (false, None, false, "capability-failed"),
            (true, in_status(Status::Creating), true, "wait"),
            (true, in_status(Status::Deleting), false, "wait"),
            (true, in_status(Status::Degraded), true, "wait"),
            (true, in_status(Status::Active), true, "ready"),
            (true, in_status(Status::CreateFailed), true, "capability-failed"),
            (true, in_status(Status::CreateFailed), false, &format!("DeleteFailedCapability, {create}")),
            (false, in_status(Status::CreateFailed), false, "capability-failed"),
            (true, in_status(Status::DeleteFailed), false, "capability-failed"),
            (true, live(|it| it.access_policies = None), true, "wait"),
            (true, live(|it| it.access_policies = Some(Vec::new())), true, "ChangeAccessPolicy"),
            (true, live(|it| it.argo_cd = admins(&[])), false, "UpdateCapability"),
            (true, live(|it| it.role = role_named("old")), false, "UpdateCapability, ChangeAccessPolicy"),
            (true, live(|it| it.tags.clear()), false, "name-taken"),
            (false, live(|it| it.tags.clear()), false, "ready"),
        ] {
            let (awaited, view) = (AwaitedCapability(is_ours.then(desired)), CapabilityView { live, update: None });
            let verdict = awaited.decide(&view, &has_created, &Scene::of(Kind::Capability).situation());
            assert_eq!(outline(&verdict.decision), expected, "{view:?}");
        }
    }

    #[test]
    fn only_what_fitout_gave_is_taken_back_and_only_after_the_new_is_in() {
        let wanted = DesiredCapability { access_policies: Vec::new(), argo_cd: admins(&["new"]), ..desired() };
        let steps = changing(&wanted, &live(|_| {}).unwrap());
        let [
            CapabilityStep::Tag { .. },
            CapabilityStep::ChangeAccessPolicy(EntryStep::DisassociateAccessPolicy { policy, .. }),
            CapabilityStep::UpdateCapability(adding),
            CapabilityStep::UpdateCapability(removing),
        ] = &steps[..]
        else {
            panic!("{steps:?}")
        };
        assert_eq!(policy, "ours");
        assert_eq!(adding.set_mappings, admins(&["new", "ours", "theirs"]).unwrap().mappings);
        assert_eq!(removing.removed_mappings, admins(&["ours"]).unwrap().mappings);
    }

    #[test]
    fn a_removal_takes_back_the_policies_and_spares_what_is_not_fitouts() {
        for (live, expected) in [
            (None, "ready"),
            (live(|_| {}), "ChangeAccessPolicy, DeleteCapability"),
            (live(|it| it.status = Status::Deleting), "wait"),
            (live(|it| it.tags.clear()), "name-taken"),
        ] {
            assert_eq!(
                Scene::of(Kind::Capability)
                    .decide(&CapabilityRemoval { name: "it".into(), shared: BTreeSet::new() }, &live),
                expected
            );
        }
    }
}
