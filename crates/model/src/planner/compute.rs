//! The compute that a cluster already has. Whatever fitout did not create is foreign.

use crate::{
    call::CallError,
    known_addons::OTHER_CNI_DAEMON_SETS,
    live::FargateProfile,
    observed::{Inventory, Lookups},
    spec::Spec,
};

pub(super) struct Compute<'a> {
    pub foreign_groups: Vec<&'a str>,
    /// Instances in no managed group, such as Karpenter's, or hybrid and Auto Mode nodes.
    pub has_unmanaged_nodes: bool,
    pub fargate: &'a [FargateProfile],
    /// Whether any EC2 node is up, whoever made it.
    pub has_nodes: bool,
    /// Whether anything other than Fargate and Auto Mode runs or will run pods.
    pub uses_plain_nodes: bool,
    /// Why some kind of compute could not be looked for.
    pub unreadable: Option<&'a CallError>,
    auto_mode: bool,
}

impl<'a> Compute<'a> {
    pub fn survey(spec: &Spec, inventory: &'a Inventory, seen: &'a Lookups) -> Self {
        let (owner, auto_mode) = (inventory.cluster.owner(), inventory.cluster.auto_mode);
        let (instances, fargate) = (seen.unmanaged_instances.ask(()), seen.fargate_profiles.ask(()));
        let has_unmanaged_nodes = instances.present().is_some_and(|count| *count > 0);
        let foreign = inventory.groups.iter().filter(|(_, group)| !owner.owns(&group.tags));
        Self {
            foreign_groups: foreign.map(|(name, _)| name.as_str()).collect(),
            has_unmanaged_nodes,
            fargate: fargate.present().map_or(&[], Vec::as_slice),
            has_nodes: has_unmanaged_nodes || inventory.groups.values().any(|group| group.has_nodes()),
            uses_plain_nodes: (has_unmanaged_nodes && !auto_mode)
                || !inventory.groups.is_empty()
                || !spec.managed_node_groups.is_empty(),
            unreadable: instances.error().or(fargate.error()),
            auto_mode,
        }
    }

    /// What foreign compute there is, in words.
    pub fn foreign(&self) -> Option<String> {
        let kinds = [
            (!self.foreign_groups.is_empty())
                .then(|| format!("node group {}", crate::comma_list(&self.foreign_groups))),
            self.has_unmanaged_nodes.then(|| "instances outside any node group".to_owned()),
            (!self.fargate.is_empty()).then(|| "Fargate".to_owned()),
            self.auto_mode.then(|| "Auto Mode".to_owned()),
        ];
        Some(crate::comma_list(kinds.into_iter().flatten())).filter(|words| !words.is_empty())
    }

    /// Whether workloads that fitout knows nothing of may be running.
    pub fn may_be_foreign(&self) -> bool {
        self.foreign().is_some() || self.unreadable.is_some()
    }

    pub fn fargate_serves(&self, namespace: &str) -> bool {
        let mut patterns = self.fargate.iter().flat_map(|profile| &profile.namespaces);
        patterns.any(|pattern| wildmatch::WildMatch::new(pattern).matches(namespace))
    }
}

/// The DaemonSet of a CNI other than vpc-cni, if one can be seen.
pub(super) fn other_cni(seen: &Lookups) -> Option<&str> {
    let mut names = seen.daemon_sets.ask(()).present()?.keys().map(|object| object.name.as_str());
    names.find(|name| OTHER_CNI_DAEMON_SETS.contains(name))
}
