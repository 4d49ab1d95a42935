//! The writes to a role, and what the plan shows of each.

use serde::Serialize;
use serde_json::{Value, json};
use strum::AsRefStr;

use crate::{
    base::{
        arn::{PolicyArn, RoleArn},
        call::{CallError, Fault},
        change::{Change, Impact, granting, marked, marked_if_taking},
        ownership::{Retag, users_own},
        policy::comparable_statements,
        text::TextMap,
    },
    engine::{
        errors::Diagnosis,
        resource::{Effects, Step},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RoleWrite {
    /// The role's name.
    pub role: String,
    pub step: RoleStep,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum RoleStep {
    CreateRole {
        arn: RoleArn,
        trust: Value,
        trusted: String,
        boundary: Option<PolicyArn>,
        tags: TextMap,
    },
    TagRole {
        retag: Retag,
    },
    SetTrust {
        trust: Value,
        changes: Vec<Change>,
    },
    SetBoundary {
        old: Option<PolicyArn>,
        boundary: Option<PolicyArn>,
    },
    AttachPolicy(PolicyArn),
    DetachPolicy(PolicyArn),
    /// With no `document` the policy is deleted.
    SetInlinePolicy {
        name: String,
        old: Option<Value>,
        document: Option<Value>,
    },
    DeleteRole,
}

impl RoleStep {
    /// Whether IAM refuses it, in a member account, for a role that lacks the required boundary.
    pub fn needs_the_boundary(&self) -> bool {
        match self {
            Self::CreateRole { .. } | Self::SetBoundary { .. } | Self::SetTrust { .. } | Self::AttachPolicy(_) => true,
            Self::SetInlinePolicy { document, .. } => document.is_some(),
            Self::TagRole { .. } | Self::DetachPolicy(_) | Self::DeleteRole => false,
        }
    }

    /// The boundary that it gives the role.
    pub fn boundary(&self) -> Option<&PolicyArn> {
        if let Self::CreateRole { boundary, .. } | Self::SetBoundary { boundary, .. } = self {
            boundary.as_ref()
        } else {
            None
        }
    }

    pub fn diagnose(&self, error: &CallError) -> Option<Diagnosis> {
        match self {
            Self::CreateRole { .. } | Self::SetTrust { .. } => Diagnosis::of_a_principal(error),
            Self::AttachPolicy(_) | Self::SetInlinePolicy { .. } | Self::TagRole { .. } => {
                (error.fault == Fault::NotFound && error.says(&["role with name"])).then_some(Diagnosis::RoleNotVisible)
            }
            Self::SetBoundary { .. } | Self::DetachPolicy(_) | Self::DeleteRole => None,
        }
    }

    /// Each of `steps`, on the role of this name.
    pub fn on(role: &str, steps: Vec<Self>) -> Vec<RoleWrite> {
        steps.into_iter().map(|step| RoleWrite { role: role.into(), step }).collect()
    }
}

impl AsRef<str> for RoleWrite {
    fn as_ref(&self) -> &str {
        self.step.as_ref()
    }
}

impl Step for RoleWrite {
    fn effects(&self) -> Effects {
        let guarded = |changes| Effects { needs_our_tag: true, ..Effects::of(changes) };
        let swapping = |changes| granting(marked_if_taking(Impact::RemovesAccess, changes));
        match &self.step {
            RoleStep::CreateRole { trusted, boundary, tags, .. } => Effects::creation([
                ("trusts", json!(trusted)),
                ("permissionsBoundary", json!(boundary)),
                ("tags", json!(users_own(tags))),
            ]),
            RoleStep::TagRole { retag } => Effects::of(retag.changes.clone()),
            RoleStep::SetTrust { changes, .. } => guarded(granting(changes.clone())),
            RoleStep::SetBoundary { old, boundary } => {
                let changes = Change::between("permissionsBoundary", old, boundary);
                // A boundary limits, so setting one takes access away, and the old one's going gives it.
                let impact = if boundary.is_some() { Impact::RemovesAccess } else { Impact::GrantsAccess };
                let changes = marked(impact, changes);
                Effects::of(if old.is_some() { granting(changes) } else { changes })
            }
            RoleStep::AttachPolicy(policy) => guarded(granting(Change::added("policies", policy))),
            RoleStep::DetachPolicy(policy) => {
                Effects { removes: true, ..guarded(swapping(Change::between("policies", policy, ()))) }
            }
            RoleStep::SetInlinePolicy { name, old, document } => {
                let [old, new] = [old, document].map(|document| document.as_ref().map(comparable_statements));
                Effects {
                    removes: document.is_none(),
                    ..guarded(swapping(Change::between(&format!("inlinePolicies.{name}"), old, new)))
                }
            }
            RoleStep::DeleteRole => Effects::deletion(Impact::Deletes),
        }
    }
}
