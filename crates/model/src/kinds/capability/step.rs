//! A capability as it should be, and the writes that make it so.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::AsRefStr;

use super::spec::{ArgoCd, RoleMapping};
use crate::{
    base::{
        arn::RoleArn,
        change::{Change, Impact, granting},
        ownership::{Retag, users_own},
        status::Status,
        text::TextMap,
    },
    engine::resource::{Effects, Step},
    kinds::access_entry::{AccessPolicy, EntryStep},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredCapability {
    pub name: String,
    pub kind: String,
    pub role: RoleArn,
    /// For the access entry that EKS creates for the role.
    pub access_policies: Vec<AccessPolicy>,
    /// The grants that other entries of the file ask for, by `grant_key`. None of them is taken back.
    pub shared: BTreeSet<String>,
    pub argo_cd: Option<ArgoCd>,
    pub tags: TextMap,
}

/// What is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CapabilityUpdate {
    pub name: String,
    pub role: Option<RoleArn>,
    pub endpoints: Option<Vec<String>>,
    /// Every member of each role that gains one, since EKS may replace a role's list rather than add to it.
    pub set_mappings: BTreeSet<RoleMapping>,
    pub removed_mappings: BTreeSet<RoleMapping>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum CapabilityStep {
    CreateCapability(DesiredCapability),
    UpdateCapability(CapabilityUpdate),
    ChangeAccessPolicy(EntryStep),
    Tag {
        arn: String,
        retag: Retag,
    },
    /// Makes way for another attempt. It never ran, so nothing is lost.
    DeleteFailedCapability(String),
    DeleteCapability(String),
}

impl Step for CapabilityStep {
    fn effects(&self) -> Effects {
        match self {
            Self::CreateCapability(it) => {
                let argo_cd = it.argo_cd.as_ref();
                let mappings = argo_cd.map(|it| Vec::from_iter(it.mappings.iter().map(RoleMapping::key)));
                Effects {
                    leads_to: Some(Status::Creating),
                    passed_roles: vec![it.role.clone()],
                    eks_tags: it.tags.len(),
                    ..Effects::creation([
                        ("type", json!(it.kind)),
                        ("roleArn", json!(it.role)),
                        ("namespace", json!(argo_cd.map(|it| &it.namespace))),
                        ("idcInstanceArn", json!(argo_cd.map(|it| &it.idc_instance))),
                        ("idcRegion", json!(argo_cd.map(|it| &it.idc_region))),
                        ("vpceIds", json!(argo_cd.map(|it| &it.endpoints))),
                        ("rbacRoleMappings", json!(mappings)),
                        ("tags", json!(users_own(&it.tags))),
                    ])
                    .granting_by(&["roleArn", "rbacRoleMappings"])
                }
            }
            Self::UpdateCapability(update) => Effects {
                leads_to: Some(Status::Updating),
                passed_roles: Vec::from_iter(update.role.clone()),
                ..Effects::of(granting(update.changes.clone()))
            },
            Self::ChangeAccessPolicy(step) => step.effects(),
            Self::Tag { retag, .. } => Effects::eks_retag(retag),
            Self::DeleteFailedCapability(_) => Effects {
                changes: Change::between("status", Status::CreateFailed.name(), "deleted, then created again"),
                ..Effects::slow_deletion(Impact::Deletes)
            },
            Self::DeleteCapability(_) => Effects::slow_deletion(Impact::Deletes),
        }
    }
}
