//! The writes to an add-on, and what the plan shows of each.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use strum::AsRefStr;

use super::{
    spec::ResolveConflicts,
    update::{ASSOCIATIONS, ROLE},
};
use crate::{
    base::{
        arn::RoleArn,
        change::{Change, Impact, marked},
        ownership::{Retag, users_own},
        status::Status,
        text::TextMap,
        version::Version,
    },
    engine::resource::{Effects, Step},
    kinds::association::AssociationUpdate,
};

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum AddonStep {
    CreateAddon(AddonCreation),
    UpdateAddon(AddonUpdate),
    /// Deletes a failed add-on with `preserve`, so that it can be created anew while its software keeps running.
    ForgetAddon(String),
    Tag {
        arn: String,
        retag: Retag,
    },
    /// These two are for associations that outlived an earlier add-on of this name.
    UpdateAssociation(AssociationUpdate),
    DeleteAssociation {
        id: String,
    },
    /// With `preserve`, its software keeps running.
    DeleteAddon {
        name: String,
        preserve: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AddonCreation {
    pub name: String,
    pub version: Option<Version>,
    pub namespace: Option<String>,
    pub role: Option<RoleArn>,
    pub associations: BTreeMap<String, RoleArn>,
    pub configuration: Option<Value>,
    pub overwrite: bool,
    pub tags: TextMap,
    /// When the failed add-on that this replaces was last modified.
    pub replaces: Option<i64>,
}

/// `None` leaves a field as it is, except for `role`: EKS removes a role that an update omits.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AddonUpdate {
    pub name: String,
    pub version: Option<Version>,
    pub role: Option<RoleArn>,
    pub associations: Option<BTreeMap<String, RoleArn>>,
    pub configuration: Option<Value>,
    pub resolve_conflicts: ResolveConflicts,
    pub after_failure: bool,
    /// The whole way to what is desired, of which this update may be only the first leg.
    pub changes: Vec<Change>,
}

impl Step for AddonStep {
    fn effects(&self) -> Effects {
        match self {
            Self::CreateAddon(it) => Effects {
                leads_to: Some(Status::Creating),
                passed_roles: it.role.iter().chain(it.associations.values()).cloned().collect(),
                eks_tags: it.tags.len(),
                ..shown_at_creation(it)
            },
            Self::UpdateAddon(it) => Effects {
                leads_to: Some(Status::Updating),
                passed_roles: it
                    .role
                    .iter()
                    .chain(it.associations.iter().flat_map(BTreeMap::values))
                    .cloned()
                    .collect(),
                ..Effects::of(it.changes.clone()).granting_by(&[ROLE, ASSOCIATIONS])
            },
            Self::ForgetAddon(_) => {
                Effects { leads_to: Some(Status::Deleting), starts_over: true, ..Effects::default() }
            }
            Self::Tag { retag, .. } => Effects::eks_retag(retag),
            Self::UpdateAssociation(update) => update.effects(),
            Self::DeleteAssociation { .. } => {
                let changes = marked(Impact::Deletes, Change::between("oldAssociation.exists", true, false));
                Effects { changes, ..Effects::deletion(Impact::Deletes) }
            }
            Self::DeleteAddon { preserve: false, .. } => Effects::slow_deletion(Impact::Deletes),
            Self::DeleteAddon { preserve: true, .. } => {
                let changes = marked(Impact::Deletes, Change::between("managedBy", "EKS", ()));
                Effects { changes, ..Effects::slow_deletion(Impact::Deletes) }
            }
        }
    }
}

fn shown_at_creation(creation: &AddonCreation) -> Effects {
    Effects::creation([
        ("version", json!(creation.version)),
        ("namespace", json!(creation.namespace)),
        ("serviceAccountRoleArn", json!(creation.role)),
        ("podIdentityAssociations", json!(creation.associations)),
        ("configurationValues", json!(creation.configuration)),
        ("resolveConflicts", json!(creation.overwrite.then_some("overwrite"))),
        ("tags", json!(users_own(&creation.tags))),
    ])
    .granting_by(&[ROLE, ASSOCIATIONS])
}
