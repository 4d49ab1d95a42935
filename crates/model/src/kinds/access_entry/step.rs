//! An access entry as it is and as it should be, and the writes between the two.

use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::AsRefStr;

use super::{
    own_grants::ADMIN_POLICY,
    spec::{AccessEntry, AccessPolicy},
};
use crate::{
    base::{
        call::{CallError, Fault},
        change::{Change, Impact, granting, marked},
        ownership::{Retag, users_own},
        text::TextMap,
    },
    engine::{
        errors::Diagnosis,
        resource::{Effects, Step},
    },
};

#[derive(Clone, Debug, PartialEq)]
pub struct LiveAccessEntry {
    pub arn: String,
    pub tags: TextMap,
    pub kind: String,
    pub groups: Vec<String>,
    pub username: Option<String>,
    pub policies: Vec<AccessPolicy>,
    /// Unix seconds.
    pub created_at: Option<i64>,
}

impl LiveAccessEntry {
    /// EKS binds an entry to its role's id, so it does nothing for a later role of the same name.
    pub fn predates(&self, role_created_at: Option<i64>) -> bool {
        self.created_at.zip(role_created_at).is_some_and(|(entry, role)| entry < role)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredAccessEntry {
    pub entry: AccessEntry,
    /// Whether the run cannot go on until Plan's own role is seen to be let in.
    pub must_read: bool,
    /// False for the access that fitout gives itself.
    pub is_from_the_file: bool,
    /// An entry from before this, in Unix seconds, is bound to an earlier role and is created anew.
    pub role_created_at: Option<i64>,
    pub tags: TextMap,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum EntryStep {
    CreateAccessEntry(DesiredAccessEntry),
    UpdateAccessEntry {
        entry: AccessEntry,
        changes: Vec<Change>,
    },
    AssociateAccessPolicy {
        principal: String,
        policy: AccessPolicy,
        changes: Vec<Change>,
    },
    DisassociateAccessPolicy {
        principal: String,
        policy: String,
    },
    /// Takes back the administrator's policy that a `--local` run gave this principal. It may be gone already.
    EndAdministration(String),
    Tag {
        arn: String,
        retag: Retag,
    },
    DeleteAccessEntry(String),
}

impl Step for EntryStep {
    fn effects(&self) -> Effects {
        let taking = |policy: &str| Effects {
            removes: true,
            ..Effects::of(marked(Impact::RemovesAccess, Change::between("accessPolicies", policy, ())))
        };
        match self {
            Self::CreateAccessEntry(DesiredAccessEntry { entry, tags, .. }) => Effects {
                eks_tags: tags.len(),
                ..Effects::creation([
                    ("type", json!(entry.kind)),
                    ("kubernetesGroups", json!(entry.kubernetes_groups)),
                    ("kubernetesUsername", json!(entry.kubernetes_username)),
                    ("tags", json!(users_own(tags))),
                ])
                // An entry of any other type lets nodes in.
                .granting_by(&["kubernetes", if entry.kind == "STANDARD" { "kubernetes" } else { "type" }])
            },
            Self::UpdateAccessEntry { changes, .. } | Self::AssociateAccessPolicy { changes, .. } => {
                Effects::of(granting(changes.clone()))
            }
            Self::DisassociateAccessPolicy { policy, .. } => taking(policy),
            Self::EndAdministration(_) => Effects { needs_our_tag: true, ..taking(ADMIN_POLICY) },
            Self::Tag { retag, .. } => Effects::eks_retag(retag),
            Self::DeleteAccessEntry(_) => Effects::deletion(Impact::Deletes),
        }
    }
}

impl EntryStep {
    pub fn diagnose(&self, error: &CallError) -> Option<Diagnosis> {
        match self {
            Self::CreateAccessEntry(_) => Diagnosis::of_a_principal(error),
            Self::AssociateAccessPolicy { .. } => (error.fault == Fault::NotFound).then_some(Diagnosis::RoleNotVisible),
            Self::UpdateAccessEntry { .. }
            | Self::DisassociateAccessPolicy { .. }
            | Self::EndAdministration(_)
            | Self::Tag { .. }
            | Self::DeleteAccessEntry(_) => None,
        }
    }
}
