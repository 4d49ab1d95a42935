//! Roles are edited in place, since trusts and key policies elsewhere are bound to a role's identity.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    boundary::is_the_templates,
    grants::Grants,
    live::LiveRole,
    step::{RoleStep, RoleWrite},
};
use crate::{
    base::{
        arn::{PolicyArn, RoleArn},
        call::CallError,
        change::{Change, Impact, marked_if_taking},
        cluster::Cluster,
        code::Code,
        ownership::{Adopted, Ledger, Record, fields},
        policy::{
            MAX_ATTACHED, MAX_INLINE_SIZE, comparable_statements, same_meaning, size,
            trust::{self, Trustee},
        },
        problem::Problem,
        text::{TextMap, comma_list},
    },
    engine::{
        decision::{Decision, Situation, Verdict},
        errors::Diagnosis,
        resource::Resource,
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredRole {
    pub arn: RoleArn,
    pub trustees: BTreeSet<Trustee>,
    pub grants: Grants,
    /// The member template's boundary. A role gets it only when IAM would refuse a write without it.
    pub member_boundary: Option<PolicyArn>,
    /// The member account no longer requires that boundary, so the role loses it with the next thing that it is given.
    pub sheds_member_boundary: bool,
    pub tags: TextMap,
}

impl DesiredRole {
    pub fn is_adopted(&self, live: &LiveRole) -> bool {
        Adopted::is_marked(&self.tags) || Adopted::is_marked(&live.tags)
    }

    /// Beside the statement of an adopted role's maker, one of fitout's would undo that statement's conditions.
    pub fn trust(&self, cluster: &Cluster, live: Option<&LiveRole>) -> Value {
        let adopted = live.filter(|live| self.is_adopted(live));
        let needed = adopted.map(|live| trust::not_left_to_others(&self.trustees, cluster, &live.trust));
        trust::policy(needed.as_ref().unwrap_or(&self.trustees), cluster, live.map(|live| &live.trust))
    }
}

/// The names of the policies that fitout gave the role and `wanted` lacks.
pub fn dropped_policies(wanted: &Grants, live: &LiveRole) -> Vec<String> {
    Ledger::new(&live.tags, Some(&live.tags)).track(Record::Policies, &wanted.policies(), &live.grants.policies())
}

impl Resource for DesiredRole {
    type Live = Option<LiveRole>;
    type Step = RoleWrite;
    type Memory = ();

    fn decide(&self, live: &Option<LiveRole>, (): &(), situation: &Situation) -> Verdict<RoleWrite> {
        next_move(self, live.as_ref(), situation).into()
    }

    fn on_error(write: &RoleWrite, error: &CallError, (): &mut ()) -> Option<Diagnosis> {
        write.step.diagnose(error)
    }
}

fn next_move(desired: &DesiredRole, live: Option<&LiveRole>, situation: &Situation) -> Decision<RoleWrite> {
    let DesiredRole { arn, trustees, grants, .. } = desired;

    let trust = desired.trust(situation.cluster, live);
    let has = live.map(|live| live.grants.clone()).unwrap_or_default();

    let mut ledger = Ledger::new(&desired.tags, live.map(|live| &live.tags));
    let dropped = ledger.track(Record::Policies, &grants.policies(), &has.policies());
    let boundary_of =
        |grants: &Grants| fields([("permissionsBoundary", grants.boundary.as_ref().map(ToString::to_string))]);
    let drops_boundary = !ledger.track(Record::Fields, &boundary_of(grants), &boundary_of(&has)).is_empty();

    let boundary = grants.boundary.clone().or(desired.member_boundary.clone());
    let mut steps = Vec::new();
    match live {
        None => {
            let trusted = comma_list(trustees.iter().map(trust::Trustee::describe));
            steps.push(RoleStep::CreateRole {
                arn: arn.clone(),
                trust,
                trusted,
                boundary: boundary.clone(),
                tags: ledger.into_tags(),
            });
        }
        Some(live) if !situation.cluster.owner().owns(&live.tags) && !Adopted::is_marked(&desired.tags) => {
            let message = "someone else has created a role of this name since the plan was made";
            return Decision::Fail(Problem::new(
                Code::NameTaken,
                arn.name(),
                message,
                "Run again, to plan against that role.",
            ));
        }
        Some(live) => {
            // The record goes first, so that a pass that dies leaves no policy of fitout's unaccounted for.
            steps.extend(ledger.retag().map(|retag| RoleStep::TagRole { retag }));
            if (drops_boundary || grants.boundary.is_some()) && boundary != has.boundary {
                steps.push(RoleStep::SetBoundary { old: has.boundary.clone(), boundary: boundary.clone() });
            }
            if !same_meaning(&trust, &live.trust) {
                let changes =
                    Change::between("trust", comparable_statements(&live.trust), comparable_statements(&trust));
                steps.push(RoleStep::SetTrust { trust, changes: marked_if_taking(Impact::RemovesAccess, changes) });
            }
        }
    }

    let kept = has.clone().without(&dropped);
    let (giving, taking) = (giving(grants, &has), taking(&has, &kept));
    let is_holding = !taking.is_empty() && !situation.outlook.may_finish;
    steps.extend(match is_holding {
        true => giving,
        // The new comes before the old goes, unless IAM has no room for both.
        false if has.attached.union(&grants.attached).count() > MAX_ATTACHED || !giving_fits_inline(grants, &has) => {
            [taking, giving].concat()
        }
        false => [giving, taking].concat(),
    });
    // Someone else's boundary may be the stricter one, so it is never replaced unasked.
    let lacks_one = live.is_some()
        && (boundary.is_some() || desired.sheds_member_boundary)
        && boundary != has.boundary
        && has.boundary.as_ref().is_none_or(is_the_templates);
    let first_to_need_it = steps.iter().position(RoleStep::needs_the_boundary);
    if let Some(index) =
        first_to_need_it.filter(|index| lacks_one && !matches!(steps[*index], RoleStep::SetBoundary { .. }))
    {
        steps.insert(index, RoleStep::SetBoundary { old: has.boundary.clone(), boundary });
    }
    if is_holding && steps.is_empty() {
        Decision::Installed("keeps its old policies until the add-ons have their new ones")
    } else {
        Decision::act_or_ready(RoleStep::on(arn.name(), steps))
    }
}

fn giving_fits_inline(wanted: &Grants, has: &Grants) -> bool {
    let both: std::collections::BTreeMap<_, _> = has.inline.iter().chain(&wanted.inline).collect();
    both.into_values().map(size).sum::<usize>() <= MAX_INLINE_SIZE
}

fn giving(wanted: &Grants, has: &Grants) -> Vec<RoleStep> {
    let attach = wanted.attached.difference(&has.attached).map(|policy| RoleStep::AttachPolicy(policy.clone()));
    let write = wanted.inline.iter().filter_map(|(name, document)| {
        let old = has.inline.get(name).cloned();
        let differs = !old.as_ref().is_some_and(|old| same_meaning(old, document));
        differs.then(|| RoleStep::SetInlinePolicy { name: name.clone(), old, document: Some(document.clone()) })
    });
    attach.chain(write).collect()
}

/// The steps that leave a role with only the policies of `kept`.
pub fn taking(has: &Grants, kept: &Grants) -> Vec<RoleStep> {
    let detach = has.attached.difference(&kept.attached).map(|policy| RoleStep::DetachPolicy(policy.clone()));
    let gone = has.inline.iter().filter(|(name, _)| !kept.inline.contains_key(*name));
    let delete = gone.map(|(name, old)| RoleStep::SetInlinePolicy {
        name: name.clone(),
        old: Some(old.clone()),
        document: None,
    });
    detach.chain(delete).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        base::{kind::Kind, policy},
        engine::testing::{Scene, our_tags, role_named},
        kinds::role::remove::RoleRemoval,
    };

    fn grants(names: &[&str]) -> Grants {
        Grants {
            attached: names.iter().map(|name| Cluster::example().partition.managed_policy(name)).collect(),
            ..Grants::default()
        }
    }

    /// With the policies that it `has`, of which fitout gave it those `recorded`.
    fn live(has: &[&str], recorded: &[&str]) -> LiveRole {
        let mut tags = our_tags();
        tags.extend(Record::Policies.tags(&TextMap::new(), grants(recorded).policies().keys()));
        let trust = trust::policy(&[Trustee::Nodes].into(), &Cluster::example(), None);
        LiveRole { arn: role_named("it"), trust, grants: grants(has), created_at: 0, tags }
    }

    #[test]
    fn a_role_gains_before_it_loses_and_loses_only_what_fitout_gave() {
        let desired = DesiredRole {
            arn: role_named("it"),
            trustees: [Trustee::Nodes].into(),
            grants: grants(&["new"]),
            member_boundary: None,
            sheds_member_boundary: false,
            tags: our_tags(),
        };
        for (live, may_finish, expected) in [
            (None, true, "CreateRole, AttachPolicy"),
            (Some(live(&["new", "theirs"], &["new"])), true, "ready"),
            (Some(live(&["old"], &["old"])), true, "TagRole, AttachPolicy, DetachPolicy"),
            (Some(live(&["old"], &["old"])), false, "TagRole, AttachPolicy"),
            (Some(live(&["new", "old"], &["new", "old"])), false, "installed"),
            (Some(LiveRole { trust: policy::document(Vec::new()), ..live(&["new"], &["new"]) }), true, "SetTrust"),
            (Some(LiveRole { tags: TextMap::new(), ..live(&[], &[]) }), true, "name-taken"),
        ] {
            let mut scene = Scene::of(Kind::Role);
            scene.outlook.may_finish = may_finish;
            assert_eq!(scene.decide(&desired, &live), expected, "{live:?}");
        }
    }

    #[test]
    fn a_role_is_deleted_only_once_nothing_else_can_have_it() {
        let shared = LiveRole {
            trust: json!({"Statement": [{"Effect": "Allow", "Principal": {"AWS": "*"}}]}),
            ..live(&[], &[])
        };
        for (live, expected) in [
            (None, "ready"),
            (Some((live(&["theirs"], &[]), Vec::new())), "DetachPolicy, DeleteRole"),
            (Some((live(&["theirs"], &[]), vec!["profile".into()])), "wait"),
            (Some((shared, Vec::new())), "plan-changed"),
        ] {
            assert_eq!(Scene::of(Kind::Role).decide(&RoleRemoval { name: "it".into() }, &live), expected, "{live:?}");
        }
    }
}
