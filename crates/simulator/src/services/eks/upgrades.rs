//! Moves of the control plane's version, up and back.

use serde_json::{Value, json};

use super::{catalogue::numbers, in_use, invalid};
use crate::core::{
    state::State,
    wire::{Call, Fault, Reply, fault},
    world::{ClusterUpdate, NodeGroup, Update},
};

const WINDOW_SECONDS: f64 = 7.0 * 86_400.0;

pub fn minor(version: &str) -> u64 {
    numbers(version).get(1).copied().unwrap_or_default()
}

impl State {
    pub(super) fn list_updates(&self, call: &Call) -> Value {
        let is_asked_for = |it: &&Update| {
            it.addon == call.text("addonName")
                && it.node_group == call.text("nodegroupName")
                && it.capability == call.text("capabilityName")
        };
        self.listing(call, "updateIds", self.world.updates.iter().filter(is_asked_for).map(|it| json!(it.id)))
    }

    /// Whether the last move of the control plane was an upgrade, within the window.
    pub(super) fn may_roll_back(&self) -> bool {
        let last = self.world.updates.iter().rfind(|it| it.version.is_some() && it.status == "Successful");
        last.is_some_and(|it| {
            it.r#type.as_deref() == Some("VersionUpdate")
                && it.version.as_deref() == Some(self.version())
                && self.world.clock < it.created_at + WINDOW_SECONDS
        })
    }

    pub(super) fn update_cluster_version(&mut self, call: &Call) -> Reply {
        let (from, to) = (self.version().to_owned(), call.text("version"));
        if self.world.cluster.status != "ACTIVE" {
            return in_use("Cannot VersionUpdate because cluster currently has an update in progress");
        }
        if minor(&from).abs_diff(minor(to)) != 1 || !self.world.offers_version(to) {
            return invalid(format!("Unsupported Kubernetes minor version update from {from} to {to}"));
        }
        let goes_back = minor(to) < minor(&from);
        if goes_back {
            self.check_rollback(to)?;
        }
        let is_behind = |it: &NodeGroup| it.version != from && it.ami_type != "CUSTOM";
        if !goes_back && self.world.behaviour.groups_must_match_cluster && self.world.node_groups.iter().any(is_behind)
        {
            return invalid(format!(
                "Nodegroups must be updated to match cluster version {from} before updating cluster version"
            ));
        }
        if let Some(name) = self.blocking_insight(to, goes_back).filter(|_| call.request["force"] != true) {
            if goes_back || self.world.behaviour.insights_block_upgrades {
                return fault(400, "InvalidStateException", "Cluster insights have errors. Use force to go on.");
            }
            self.harm(&format!("upgraded in spite of the insight {name}"));
        }
        let ids = self.control_plane_subnets();
        let free: u32 = self.subnets().iter().filter(|it| ids.contains(&it.id)).map(|it| it.free_addresses).sum();
        let (id, seconds) = (self.start_update(call), self.draw("cluster-version", (480.0, 660.0)));
        if let Some(update) = self.world.updates.last_mut() {
            (update.r#type, update.version) =
                (Some(if goes_back { "VersionRollback" } else { "VersionUpdate" }.into()), Some(to.into()));
        }
        // Software that EKS does not manage stays at its version.
        let mut copies = self.world.self_managed.clone();
        for copy in copies.iter_mut().filter(|it| it.version.is_none() && !it.outdated) {
            copy.version = self.offer(&copy.name, &from).and_then(|offer| offer.default);
        }
        let world = &mut self.world;
        world.self_managed = copies;
        // So do such nodes.
        if world.foreign_nodes > 0 && !world.cluster.auto_mode {
            world.foreign_node_version.get_or_insert(from);
        }
        (world.cluster.status, world.cluster.active_after_seconds) =
            ("UPDATING".into(), Some(world.clock - self.began + seconds));
        world.cluster.update = Some(ClusterUpdate {
            id: id.clone(),
            version: to.into(),
            fails: world.behaviour.cluster_updates_fail || free < 5,
            settings: None,
        });
        self.became("Cluster", call.text("name"), "UPDATING");
        self.describe_update(call, &id)
    }

    fn check_rollback(&self, to: &str) -> Result<(), Fault> {
        match self.support_status(to) {
            _ if !self.may_roll_back() => invalid("The cluster was not upgraded to its version in the last 7 days"),
            Some("UNSUPPORTED") => invalid(format!("Kubernetes {to} is no longer supported")),
            Some("EXTENDED_SUPPORT") if self.world.cluster.support_type.as_deref() == Some("STANDARD") => {
                invalid(format!("Kubernetes {to} needs the upgrade policy EXTENDED"))
            }
            _ => Ok(()),
        }
    }
}
