//! Creating and changing an association.

use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::AsRefStr;

use crate::{
    base::{
        arn::RoleArn,
        call::CallError,
        change::{Change, Impact, granting, marked},
        names::ObjectName,
        ownership::{Ledger, Record, Retag, fields, users_own},
        policy::canonical,
        text::TextMap,
    },
    engine::{
        decision::{Decision, Situation, Verdict},
        errors::Diagnosis,
        resource::{Effects, Resource, Step},
    },
};

/// An association shows no readiness, and a pod admitted too soon after it gets no credentials.
const SETTLING_SECONDS: f64 = 10.0;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveAssociation {
    pub id: String,
    pub arn: String,
    /// The ARN of the add-on that it belongs to.
    pub owner: Option<String>,
    pub role: RoleArn,
    pub target_role: Option<RoleArn>,
    pub disable_session_tags: bool,
    pub policy: Option<String>,
    pub tags: TextMap,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredAssociation {
    pub account: ObjectName,
    pub role: RoleArn,
    pub target_role: Option<RoleArn>,
    pub disable_session_tags: Option<bool>,
    pub policy: Option<String>,
    pub tags: TextMap,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum AssociationStep {
    CreateAssociation(DesiredAssociation),
    UpdateAssociation(AssociationUpdate),
    Tag { arn: String, retag: Retag },
    DeleteAssociation { id: String },
}

/// A field that `wanted` leaves out is cleared if `clears` names it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AssociationUpdate {
    pub id: String,
    pub wanted: DesiredAssociation,
    pub clears: Vec<String>,
    pub changes: Vec<Change>,
}

impl AssociationUpdate {
    pub fn effects(&self) -> Effects {
        Effects {
            is_an_attempt: true,
            passed_roles: vec![self.wanted.role.clone()],
            ..Effects::of(self.changes.clone())
        }
    }
}

impl Step for AssociationStep {
    fn effects(&self) -> Effects {
        match self {
            Self::CreateAssociation(it) => Effects {
                is_an_attempt: true,
                passed_roles: vec![it.role.clone()],
                eks_tags: it.tags.len(),
                ..Effects::creation([
                    ("roleArn", json!(it.role)),
                    ("targetRoleArn", json!(it.target_role)),
                    ("disableSessionTags", json!(it.disable_session_tags.filter(|is_on| *is_on))),
                    ("policy", json!(it.policy)),
                    ("tags", json!(users_own(&it.tags))),
                ])
                .granting_by(&["roleArn", "targetRoleArn"])
            },
            Self::UpdateAssociation(update) => update.effects(),
            Self::Tag { retag, .. } => Effects::eks_retag(retag),
            Self::DeleteAssociation { .. } => Effects::deletion(Impact::Deletes),
        }
    }
}

impl Resource for DesiredAssociation {
    type Live = Option<LiveAssociation>;
    type Step = AssociationStep;
    type Memory = ();

    fn decide(&self, live: &Option<LiveAssociation>, (): &(), situation: &Situation) -> Verdict<AssociationStep> {
        next_move(self, live.as_ref(), situation).into()
    }

    fn on_error(step: &AssociationStep, error: &CallError, (): &mut ()) -> Option<Diagnosis> {
        Diagnosis::of_a_pods_role(error).filter(|_| !step.effects().passed_roles.is_empty())
    }
}

fn next_move(
    desired: &DesiredAssociation,
    live: Option<&LiveAssociation>,
    situation: &Situation,
) -> Decision<AssociationStep> {
    let mut ledger = Ledger::new(&desired.tags, live.map(|live| &live.tags));
    let has = live.map(|live| optional_fields(&as_it_is(desired, live))).unwrap_or_default();
    let dropped = ledger.track(Record::Fields, &optional_fields(desired), &has);
    let Some(live) = live else {
        return Decision::Act(vec![AssociationStep::CreateAssociation(DesiredAssociation {
            tags: ledger.into_tags(),
            ..desired.clone()
        })]);
    };
    let tagging = ledger.retag().map(|retag| AssociationStep::Tag { arn: live.arn.clone(), retag });
    let steps: Vec<AssociationStep> = tagging
        .into_iter()
        .chain(update_association(desired, live, dropped).map(AssociationStep::UpdateAssociation))
        .collect();
    if steps.is_empty() && situation.requested_within(SETTLING_SECONDS) {
        return Decision::Wait("letting it spread through the cluster".into());
    }
    Decision::act_or_ready(steps)
}

/// Resends what the file does not mention and `clears` does not name, since EKS does not document what omitting it does.
pub fn update_association(
    desired: &DesiredAssociation,
    live: &LiveAssociation,
    clears: Vec<String>,
) -> Option<AssociationUpdate> {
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
    (!changes.is_empty()).then(|| AssociationUpdate {
        id: live.id.clone(),
        wanted,
        clears,
        changes: granting(marked(Impact::RemovesAccess, changes)),
    })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::kind::Kind,
        engine::testing::{Scene, our_tags, role_named},
    };

    #[test]
    fn an_association_keeps_what_others_set_and_is_given_time_to_spread() {
        let desired = DesiredAssociation {
            account: ObjectName::new("a", "b"),
            role: role_named("app"),
            target_role: None,
            disable_session_tags: None,
            policy: None,
            tags: our_tags(),
        };
        let same = LiveAssociation {
            id: "id".into(),
            arn: "arn".into(),
            owner: None,
            role: role_named("app"),
            target_role: None,
            disable_session_tags: false,
            policy: None,
            tags: our_tags(),
        };
        let targeted = LiveAssociation { target_role: Some(role_named("other")), ..same.clone() };
        let mut recorded = targeted.clone();
        recorded.tags.extend(Record::Fields.tags(&TextMap::new(), ["targetRoleArn".to_owned()].iter()));
        for (live, attempts, expected) in [
            (None, 0, "CreateAssociation"),
            (Some(same.clone()), 1, "wait"),
            (Some(same.clone()), 0, "ready"),
            (Some(LiveAssociation { role: role_named("old"), ..same }), 0, "UpdateAssociation"),
            (Some(targeted), 0, "ready"),
            (Some(recorded), 0, "UpdateAssociation"),
        ] {
            assert_eq!(
                Scene::of(Kind::PodIdentityAssociation).after(attempts, 5.0).decide(&desired, &live),
                expected,
                "{live:?}"
            );
        }
    }
}
