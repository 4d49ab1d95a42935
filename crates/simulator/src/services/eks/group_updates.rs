//! Node group updates. They only start the work; `group_lifecycle` finishes it.

use super::{in_use, invalid, node_groups::taints, upgrades::minor};
use crate::{
    core::{
        state::State,
        wire::{Call, Reply, text_map, texts},
        world::{GroupUpdate, NodeGroup, Taint},
    },
    services::eks::catalogue::numbers,
};

impl State {
    pub(super) fn update_group_config(&mut self, call: &Call) -> Reply {
        let (mut group, request) = (self.named_group(call)?.clone(), &call.request);
        for (member, size) in [
            ("minSize", &mut group.min_size),
            ("desiredSize", &mut group.desired_size),
            ("maxSize", &mut group.max_size),
        ] {
            *size = request["scalingConfig"][member].as_i64().unwrap_or(*size);
        }
        group.labels.retain(|key, _| !texts(&request["labels"]["removeLabels"]).contains(&key.as_str()));
        group.labels.extend(text_map(&request["labels"]["addOrUpdateLabels"]));
        let (added, removed) =
            (taints(&request["taints"]["addOrUpdateTaints"]), taints(&request["taints"]["removeTaints"]));
        let is_in =
            |taints: &[Taint], taint: &Taint| taints.iter().any(|it| it.key == taint.key && it.effect == taint.effect);
        if added.iter().any(|taint| is_in(&removed, taint)) {
            return invalid("A taint cannot be both added and removed");
        }
        group.taints.retain(|taint| !is_in(&added, taint) && !is_in(&removed, taint));
        group.taints.extend(added);
        group.update_config = request.get("updateConfig").cloned().or(group.update_config);
        if let Some(new) = request["nodeRepairConfig"].as_object() {
            let old = group.node_repair_config.as_ref().and_then(|it| it.as_object());
            let kept = old.filter(|_| self.world.behaviour.repair_config_is_merged).cloned().unwrap_or_default();
            group.node_repair_config = Some(kept.into_iter().chain(new.clone()).collect());
        }
        if group.status == "DEGRADED" && !self.world.behaviour.degraded_group_takes_updates {
            return invalid("Nodegroup health has issues");
        }
        self.begin_group_update(call, group, false)
    }

    pub(super) fn update_group_version(&mut self, call: &Call) -> Reply {
        let mut group = self.named_group(call)?.clone();
        let before = (numbers(&group.version), numbers(&group.release_version));
        if let Some(template) = self.chosen_template(&call.request)? {
            if group.launch_template.as_ref().is_none_or(|current| current.name != template.name) {
                return invalid("The launch template of a node group cannot be changed, only its version");
            }
            group.launch_template = Some(template);
        }
        // An omitted version is documented both ways, so the more surprising is taken.
        let version = call.optional("version").unwrap_or(self.version().into());
        let goes_back =
            minor(&version) + 1 == minor(self.version()) && group.version == self.version() && self.may_roll_back();
        if version != group.version && version != self.version() && !goes_back {
            return invalid(format!(
                "Nodegroup Kubernetes version should be equal to Cluster kubernetes version {} or NodeGroup kubernetes version {}",
                self.version(),
                group.version
            ));
        }
        group.version = version;
        group.release_version =
            call.optional("releaseVersion").unwrap_or(group.newest_release(&self.world.newest_image));
        let is_amazon_linux = group.ami_type.starts_with("AL2");
        if is_amazon_linux && !group.release_version.starts_with(&format!("{}.", group.version)) {
            return invalid(format!(
                "Requested release version {} is not valid for kubernetes version {}.",
                group.release_version, group.version
            ));
        }
        if group.ami_type != "CUSTOM"
            && !goes_back
            && (numbers(&group.version), numbers(&group.release_version)) < before
        {
            return invalid("A node group cannot be rolled back to an earlier version");
        }
        group.generation += 1;
        (group.cordoned, group.evicted) = Default::default();
        self.begin_group_update(call, group, true)
    }

    fn begin_group_update(&mut self, call: &Call, result: NodeGroup, replaces_nodes: bool) -> Reply {
        let mut group = self.named_group(call)?.clone();
        if !["ACTIVE", "DEGRADED"].contains(&group.status.as_str()) {
            return in_use("Nodegroup cannot be updated as it is currently not in Active State");
        }
        let tolerated = "AsgInstanceLaunchFailures InstanceLimitExceeded InsufficientFreeAddresses ClusterUnreachable Ec2LaunchTemplateVersionMismatch";
        if replaces_nodes
            && group.health_issues.iter().any(|issue| !tolerated.split(' ').any(|code| code == issue.code))
        {
            return invalid(format!("Nodegroup health has issues other than [ {tolerated} ]"));
        }
        self.check_group(&result)?;
        let range = if replaces_nodes { (300.0, 900.0) } else { (5.0, 30.0) };
        let given = self
            .world
            .behaviour
            .node_groups
            .get(&group.name)
            .and_then(|fate| fate.roll_seconds)
            .filter(|_| replaces_nodes);
        let (id, began) = (self.start_update(call), self.world.clock);
        let due = began + given.unwrap_or_else(|| self.draw(&format!("update/{}", group.name), range));
        let force = call.request["force"] == true;
        (group.status, group.update) = (
            "UPDATING".into(),
            Some(GroupUpdate { id: id.clone(), began, due, replaces_nodes, force, result: Box::new(result) }),
        );
        self.became("NodeGroup", &group.name, "UPDATING");
        self.put_group(group);
        self.describe_update(call, &id)
    }
}
