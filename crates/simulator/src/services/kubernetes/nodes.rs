//! Nodes, the pods on them, and eviction.

use serde_json::{Value, json};

use super::not_found;
use crate::core::{
    instances::{has_broken_nodes, has_nodes, instances_of, survivors},
    state::{State, timestamp},
    wire::{Call, Reply, fault, text_map},
    world::NodeGroup,
};

const GROUP_LABEL: &str = "eks.amazonaws.com/nodegroup";
const GRACE_SECONDS: f64 = 4.0;

/// The group's instances that have joined.
fn nodes_of(group: &NodeGroup) -> Vec<Value> {
    let working = match survivors(group) {
        0 if has_nodes(group) => group.desired_size,
        some => some,
    };
    let node = |(index, id): (i64, String)| {
        let ready = json!({"type": "Ready", "status": if index < working { "True" } else { "False" }});
        let (annotations, status) = (
            group.cordoned.get(&id),
            json!({"conditions": [ready], "nodeInfo": {"kubeletVersion": format!("v{}.0", group.version)}}),
        );
        (index < working || has_broken_nodes(group)).then(|| json!({"metadata": {"name": id, "annotations": annotations}, "spec": {"unschedulable": annotations.is_some()}, "status": status}))
    };
    (0..).zip(instances_of(group)).filter_map(node).collect()
}

impl State {
    pub(super) fn nodes(&self, selector: &str) -> Vec<Value> {
        let is_selected = |it: &&NodeGroup| selector.is_empty() || selector == format!("{GROUP_LABEL}={}", it.name);
        let version = format!("v{}.0", self.world.foreign_node_version.as_deref().unwrap_or(self.version()));
        let foreign = (0..self.world.foreign_nodes.min(1000)).filter(|_| !selector.contains('='));
        let foreign = foreign.map(|index| json!({"metadata": {"name": format!("unmanaged-{index}")}, "status": {"nodeInfo": {"kubeletVersion": version}}}));
        self.world.node_groups.iter().filter(is_selected).flat_map(nodes_of).chain(foreign).collect()
    }

    fn group_with(&self, node: &str) -> Option<&NodeGroup> {
        self.world.node_groups.iter().find(|it| instances_of(it).iter().any(|id| id == node))
    }

    fn is_protected(&self, group: &NodeGroup) -> bool {
        self.world.behaviour.node_groups.get(&group.name).is_some_and(|fate| fate.blocks_eviction)
    }

    pub(super) fn patch_node(&mut self, call: &Call) -> Reply {
        let (name, body) = (call.text("name"), &call.request["body"]);
        let Some(mut group) = self.group_with(name).cloned() else { return not_found("nodes", name) };
        if body["spec"]["unschedulable"] == true {
            group.cordoned.insert(name.into(), text_map(&body["metadata"]["annotations"]));
        } else {
            group.cordoned.remove(name);
            group.evicted.remove(name);
        }
        self.put_group(group);
        Ok(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}))
    }

    /// One of a DaemonSet, and the application's until it has gone.
    pub(super) fn pods_on(&self, node: &str) -> Vec<Value> {
        let Some(group) = self.group_with(node) else { return Vec::new() };
        let pod = |name: &str, owner: &str, gone_at: Option<f64>| {
            let deleted = gone_at.map(timestamp);
            json!({"metadata": {
                "namespace": "default", "name": format!("{name}-{node}"), "labels": {name: group.name}, "deletionTimestamp": deleted,
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": owner, "name": name, "uid": name}],
            }, "spec": {"nodeName": node}, "status": {"phase": "Running"}})
        };
        let gone_at = group.evicted.get(node).copied();
        let application = gone_at.is_none_or(|at| at > self.world.clock).then(|| pod("app", "ReplicaSet", gone_at));
        application.into_iter().chain([pod("agent", "DaemonSet", None)]).collect()
    }

    pub(super) fn budgets(&self) -> Vec<Value> {
        let budget = |it: &NodeGroup| json!({"metadata": {"namespace": "default", "name": format!("app-on-{}", it.name)}, "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": it.name}}}});
        self.world.node_groups.iter().filter(|it| self.is_protected(it)).map(budget).collect()
    }

    pub(super) fn evict(&mut self, pod: &str) -> Reply {
        let (kind, node) = pod.split_once('-').unwrap_or_default();
        let Some(mut group) = self.group_with(node).cloned() else { return not_found("pods", pod) };
        if kind == "app" && self.is_protected(&group) {
            return fault(429, "TooManyRequests", "Cannot evict pod as it would violate the pod's disruption budget.");
        }
        match kind == "app" && instances_of(&group).iter().all(|it| group.cordoned.contains_key(it)) {
            true => drop(group.evicted.entry(node.into()).or_insert(self.world.clock + GRACE_SECONDS)),
            false => self.harm(&format!("evicted {pod}, which only comes back to {}", group.name)),
        }
        self.put_group(group);
        Ok(json!({"kind": "Status", "apiVersion": "v1", "status": "Success", "code": 201}))
    }
}
