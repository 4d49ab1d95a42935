//! What the plan shows for each step.

use serde_json::{Value, json};

use super::{AddonCreation, Step};
use crate::{
    change::{Change, Impact, marked, marked_if_taking},
    desired::{DesiredAccessEntry, DesiredGroup},
    ownership::users_own,
    policy::{comparable_statements, trust::AUDIENCE},
    removal::Removal,
    template_data,
};

/// The fields of something new, without those that are empty.
fn added<const N: usize>(fields: [(&str, Value); N]) -> Vec<Change> {
    let is_empty = |value: &Value| *value == json!({}) || *value == json!([]);
    fields
        .into_iter()
        .filter(|(_, value)| !is_empty(value))
        .flat_map(|(field, value)| Change::added(field, value))
        .collect()
}

impl Step {
    pub fn changes(&self) -> Vec<Change> {
        let taking_access = |changes| marked_if_taking(Impact::RemovesAccess, changes);
        match self {
            Self::UpdateAccessEntry { changes, .. }
            | Self::AssociateAccessPolicy { changes, .. }
            | Self::SetTrust { changes, .. }
            | Self::UpdateAssociation { changes, .. }
            | Self::ApplyServiceAccount { changes, .. }
            | Self::ApplyEniConfig { changes, .. } => changes.clone(),
            Self::UpdateAddon(update) => update.changes.clone(),
            Self::UpdateNodeGroup(update) => update.changes.clone(),
            Self::RollNodeGroup(roll) => roll.changes.clone(),
            Self::TagRole { retag, .. } | Self::TagEksResource { retag, .. } => retag.changes.clone(),
            Self::CreateAccessEntry(DesiredAccessEntry { entry, .. }) => added([
                ("type", json!(entry.kind)),
                ("kubernetesGroups", json!(entry.kubernetes_groups)),
                ("kubernetesUsername", json!(entry.kubernetes_username)),
            ]),
            Self::DisassociateAccessPolicy { policy, .. } => {
                taking_access(Change::between("accessPolicies", policy, ()))
            }
            Self::CreateCluster(cluster) => added([
                ("version", json!(cluster.version)),
                ("role", json!(cluster.role)),
                ("subnets", json!(cluster.subnets)),
                ("publicAccess", json!(cluster.settings.public_access)),
                ("publicAccessCidrs", json!(cluster.settings.public_cidrs)),
                ("privateAccess", json!(cluster.settings.private_access)),
                ("logging", json!(cluster.settings.log_types)),
                ("encryptionKey", json!(cluster.settings.key_arn)),
                ("authenticationMode", json!(cluster.settings.authentication_mode)),
                ("tags", json!(users_own(&cluster.tags))),
            ]),
            Self::CreateOidcProvider { issuer, .. } => Change::added("issuer", issuer),
            Self::AddOidcAudience { .. } => Change::added("audiences", AUDIENCE),
            Self::CreateRole { trusted, boundary, tags, .. } => added([
                ("trusts", json!(trusted)),
                ("permissionsBoundary", json!(boundary)),
                ("tags", json!(users_own(tags))),
            ]),
            // A boundary limits, so it is setting one that takes access away.
            Self::SetBoundary { old, boundary: new @ Some(_), .. } => {
                marked(Impact::RemovesAccess, Change::between("permissionsBoundary", old, new))
            }
            Self::SetBoundary { old, .. } => Change::between("permissionsBoundary", old, ()),
            Self::AttachPolicy { policy, .. } => Change::added("policies", policy),
            Self::DetachPolicy { policy, .. } => taking_access(Change::between("policies", policy, ())),
            Self::SetInlinePolicy { name, old, document, .. } => {
                let [old, new] = [old, document].map(|document| document.as_ref().map(comparable_statements));
                taking_access(Change::between(&format!("inlinePolicies.{name}"), old, new))
            }
            Self::CreateAssociation(wanted) => added([
                ("roleArn", json!(wanted.role)),
                ("targetRoleArn", json!(wanted.target_role)),
                ("policy", json!(wanted.policy)),
            ]),
            Self::CreateNamespace(name) => Change::added("namespace", name),
            Self::ReleaseServiceAccount(_) => taking_access(Change::between("labels and annotations", "fitout's", ())),
            Self::CreateAddon(creation) => addon(creation),
            Self::ForgetAddon(_) => Vec::new(),
            Self::CreateFargateProfile(profile) => added([
                ("selectors", json!(profile.selectors)),
                ("podExecutionRoleArn", json!(profile.role)),
                ("subnets", json!(profile.subnets)),
            ]),
            Self::ImportKey { key, .. } => Change::added("keyPair", &key.name),
            Self::CreateSshGroup { group, .. } => Change::added("sshSecurityGroup", &group.name),
            Self::OpenSsh { sources, .. } => Change::added("sshFrom", sources),
            Self::WriteTemplate { data, is_new: true, .. } => {
                Change::added("launchTemplate", template_data::readable(data))
            }
            // The roll that follows shows how the new version differs.
            Self::WriteTemplate { .. } => Vec::new(),
            Self::CreateNodeGroup { group, .. } => node_group(group),
            Self::Delete(Removal::Addon { preserve: true, .. }) => {
                marked(Impact::Deletes, Change::between("managedBy", "EKS", ()))
            }
            Self::Delete(Removal::NodeGroup(_) | Removal::FargateProfile(_)) => {
                marked(Impact::RemovesNodes, Change::between("exists", true, false))
            }
            Self::Delete(_) => marked(Impact::Deletes, Change::between("exists", true, false)),
        }
    }
}

fn addon(creation: &AddonCreation) -> Vec<Change> {
    added([
        ("version", json!(creation.version)),
        ("namespace", json!(creation.namespace)),
        ("serviceAccountRoleArn", json!(creation.role)),
        ("podIdentityAssociations", json!(creation.associations)),
        ("configurationValues", json!(creation.configuration)),
        ("resolveConflicts", json!(creation.overwrite.then_some("overwrite"))),
        ("tags", json!(users_own(&creation.tags))),
    ])
}

fn node_group(group: &DesiredGroup) -> Vec<Change> {
    let taints: Vec<String> = group.taints.iter().map(ToString::to_string).collect();
    added([
        ("instanceTypes", json!(group.instance_types)),
        ("capacityType", json!(group.capacity_type)),
        ("amiType", json!(group.ami_type)),
        ("releaseVersion", json!(group.release_version)),
        ("size", json!(format!("{} ({} to {})", group.sizes.desired, group.sizes.min, group.sizes.max))),
        ("subnets", json!(group.subnets)),
        ("nodeRole", json!(group.role)),
        ("labels", json!(group.labels)),
        ("taints", json!(taints)),
        ("tags", json!(users_own(&group.tags))),
    ])
}
