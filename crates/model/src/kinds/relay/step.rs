//! The writes to a relay, and what the plan shows of each.

use serde::Serialize;
use serde_json::json;
use strum::AsRefStr;

use crate::{
    base::{
        arn::RoleArn,
        call::{CallError, Fault},
        change::{Change, Impact, granting},
        status::Status,
        text::TextMap,
    },
    engine::{
        errors::Diagnosis,
        resource::{Effects, Resource, Step},
    },
    kinds::{
        relay::live::ENDPOINT,
        role::{DesiredRole, RoleWrite},
    },
};

const INGRESS: &str = "clusterSecurityGroup.port443From";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FunctionSettings {
    pub name: String,
    pub role: RoleArn,
    pub subnets: Vec<String>,
    pub group: String,
    pub variables: TextMap,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum RelayStep {
    WriteRole(RoleWrite),
    CreateGroup {
        name: String,
        tags: TextMap,
    },
    /// Lets a group, by its id, into the cluster's on port 443.
    Admit(String),
    CreateFunction {
        settings: FunctionSettings,
        tags: TextMap,
    },
    Repoint(FunctionSettings),
    UpdateCode {
        name: String,
        old: String,
        new: String,
    },
    /// One that Lambda failed to attach, so that it can be created again.
    ClearFunction(String),
    DeleteFunction(String),
    Revoke(String),
    DeleteGroup(String),
}

impl Step for RelayStep {
    fn effects(&self) -> Effects {
        let shown =
            |it: &FunctionSettings| [("forwardsTo", json!(it.variables.get(ENDPOINT))), ("subnets", json!(it.subnets))];
        let updating = |changes| Effects { leads_to: Some(Status::Updating), ..Effects::of(changes) };
        match self {
            Self::WriteRole(write) => {
                let mut effects = write.effects();
                effects.changes.iter_mut().for_each(|it| it.field = format!("role.{}", it.field));
                effects
            }
            Self::CreateGroup { name, .. } => {
                Effects { yields_an_id: true, ..Effects::of(Change::added("securityGroup", name)) }
            }
            Self::Admit(_) => Effects::of(granting(Change::added(INGRESS, "the relay"))),
            Self::CreateFunction { settings, .. } => {
                Effects { leads_to: Some(Status::Creating), ..Effects::creation(shown(settings)) }
            }
            Self::Repoint(settings) => updating(Effects::creation(shown(settings)).changes),
            Self::UpdateCode { old, new, .. } => updating(Change::between("code", old, new)),
            Self::ClearFunction(_) => Effects { leads_to: Some(Status::Deleting), removes: true, ..Effects::default() },
            Self::DeleteFunction(_) => Effects::slow_deletion(Impact::Deletes),
            Self::Revoke(_) | Self::DeleteGroup(_) => Effects { removes: true, ..Effects::default() },
        }
    }
}

impl RelayStep {
    pub fn diagnose(&self, error: &CallError) -> Option<Diagnosis> {
        let is_too_new =
            || (error.fault == Fault::NotFound || error.says(&["does not exist"])).then_some(Diagnosis::NotVisible);
        match self {
            Self::WriteRole(write) => DesiredRole::on_error(write, error, &mut ()),
            Self::CreateFunction { .. } | Self::Repoint(_) => Diagnosis::of_a_services_role(error).or_else(is_too_new),
            Self::Admit(_) => is_too_new(),
            Self::CreateGroup { .. }
            | Self::ClearFunction(_)
            | Self::UpdateCode { .. }
            | Self::DeleteFunction(_)
            | Self::Revoke(_)
            | Self::DeleteGroup(_) => None,
        }
    }
}
