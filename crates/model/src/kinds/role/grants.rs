//! What a role is given: from a file's permission fields to its policies.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{live::LiveRole, spec::Permissions};
use crate::base::{
    arn::PolicyArn,
    change::Change,
    cluster::Cluster,
    ownership,
    policy::{self, CNI_POLICY, Grant, Preset},
    text::TextMap,
};

pub const INLINE_NAME: &str = "fitout";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grants {
    pub attached: BTreeSet<PolicyArn>,
    pub inline: BTreeMap<String, Value>,
    pub boundary: Option<PolicyArn>,
}

impl Grants {
    pub fn of(permissions: &Permissions, cluster: &Cluster) -> Self {
        let mut grants = Self::default();
        grants.add(permissions, None, cluster);
        grants
    }

    /// `inline_name` is the file's name for the inline policy.
    pub fn add(&mut self, permissions: &Permissions, inline_name: Option<&str>, cluster: &Cluster) {
        self.attached.extend(permissions.arns.iter().cloned());
        if let Some(document) = &permissions.inline {
            self.add_inline(inline_name.unwrap_or(INLINE_NAME), document);
        }
        for preset in &permissions.presets {
            self.add_preset(*preset, cluster);
        }
        self.boundary = self.boundary.take().or(permissions.boundary.clone());
    }

    pub fn add_preset(&mut self, preset: Preset, cluster: &Cluster) {
        match preset.grant(&cluster.partition) {
            Grant::Managed(arn) => drop(self.attached.insert(arn)),
            Grant::Inline(document) => self.add_inline(&format!("{INLINE_NAME}-{}", preset.flag()), &document),
        }
    }

    /// Policies that EKS or fitout recommends. The managed CNI policy does not cover IPv6.
    pub fn add_recommended(&mut self, policies: &[PolicyArn], cluster: &Cluster) {
        for arn in policies {
            if cluster.ipv6 && arn.name() == CNI_POLICY {
                self.add_inline(&format!("{INLINE_NAME}-cni-ipv6"), &policy::cni_ipv6(&cluster.partition));
            } else {
                self.attached.insert(arn.in_partition(&cluster.partition));
            }
        }
    }

    /// Two declarations of one role may each have an inline policy.
    pub fn add_inline(&mut self, name: &str, document: &Value) {
        let is_taken = self.inline.get(name).is_some_and(|other| !policy::same_meaning(other, document));
        self.inline.insert(if is_taken { format!("{name}-2") } else { name.to_owned() }, document.clone());
    }

    /// A role that has the file's inline policy under a name of its own is not given a second copy.
    pub fn keep_the_name_in(&mut self, live: &Self) {
        let Some(wanted) = self.inline.get(INLINE_NAME).filter(|_| !live.inline.contains_key(INLINE_NAME)) else {
            return;
        };
        let is_it =
            |(name, has): &(&String, &Value)| !self.inline.contains_key(*name) && policy::same_meaning(has, wanted);
        if let Some((name, document)) = live.inline.iter().find(is_it) {
            self.inline.remove(INLINE_NAME);
            self.inline.insert(name.clone(), document.clone());
        }
    }

    /// By the names in the ownership record. An inline policy's value is its meaning.
    pub fn policies(&self) -> TextMap {
        let inline = self.inline.iter().map(|(name, document)| (name.clone(), policy::canonical(document).to_string()));
        ownership::keys(&self.attached).into_iter().chain(inline).collect()
    }

    /// Without the policies of these names.
    pub fn without(mut self, names: &[String]) -> Self {
        self.attached.retain(|arn| !names.contains(&arn.to_string()));
        self.inline.retain(|name, _| !names.contains(name));
        self
    }
}

/// What `grants` asks for that `live` does not have.
pub fn lacking(grants: &Grants, live: &LiveRole) -> Vec<Change> {
    let attached =
        grants.attached.iter().filter(|arn| !live.grants.attached.iter().any(|has| has.name() == arn.name()));
    let actions_of = |document: &'_ Value| -> Vec<Value> {
        policy::statements(document)
            .iter()
            .flat_map(|statement| policy::as_list(statement.get("Action")))
            .cloned()
            .collect()
    };
    // Other tools name and split inline policies in their own ways, so only the actions can be compared.
    let live_actions: Vec<Value> = live.grants.inline.values().flat_map(actions_of).collect();
    let inline = grants.inline.iter().flat_map(|(name, document)| {
        let missing: Vec<Value> = actions_of(document).into_iter().filter(|it| !live_actions.contains(it)).collect();
        Change::added(&format!("inlinePolicies.{name}.actions"), Some(missing).filter(|it| !it.is_empty()))
    });
    let boundary =
        grants.boundary.iter().flat_map(|it| Change::between("permissionsBoundary", &live.grants.boundary, it));
    attached.flat_map(|arn| Change::added("policies", arn)).chain(inline).chain(boundary).collect()
}
