//! The EC2 nodes that a cluster already has. Whatever fitout did not create is foreign.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::live::{GroupReads, LiveGroup, LiveInstances};
use crate::{
    base::{cluster::Cluster, ownership::Owner, status::Status},
    engine::questions::Seen,
};

pub struct Nodes<'a> {
    pub groups: &'a BTreeMap<String, LiveGroup>,
    pub foreign_groups: Vec<&'a str>,
    pub instances: Seen<'a, LiveInstances>,
    /// Instances in no managed group, such as Karpenter's, or hybrid and Auto Mode nodes.
    pub has_unmanaged: bool,
    /// Whether any is up, whoever made it.
    pub any_is_up: bool,
    pub seen: &'a GroupReads,
}

impl<'a> Nodes<'a> {
    pub fn survey(cluster: &Cluster, groups: &'a BTreeMap<String, LiveGroup>, seen: &'a GroupReads) -> Self {
        let (owner, instances) =
            (cluster.owner(), if cluster.exists() { seen.instances.try_ask(()) } else { Seen::Absent });
        let has_unmanaged = instances.present().is_some_and(|it| it.unmanaged > 0);
        let foreign_groups =
            groups.iter().filter(|(_, group)| !owner.created(&group.tags)).map(|(name, _)| name.as_str()).collect();
        let nodes = Self { groups, foreign_groups, instances, has_unmanaged, any_is_up: false, seen };
        Self { any_is_up: has_unmanaged || groups.iter().any(|(name, group)| nodes.is_up(name, group)), ..nodes }
    }

    /// A group that one zone failed has nodes in the others.
    pub fn is_up(&self, name: &str, group: &LiveGroup) -> bool {
        group.has_nodes()
            || (group.failed_to_create()
                && self.instances.present().is_some_and(|it| it.has_a_healthy_instance(name, group)))
    }

    /// Whether it has instances in no managed group, besides those of these pools of Karpenter's.
    pub fn has_others_than(&self, pools: &BTreeSet<String>) -> bool {
        self.instances.present().is_some_and(|it| it.unmanaged > pools.iter().map(|pool| it.of_pool(pool).len()).sum())
    }

    pub fn may_have_unmanaged(&self) -> bool {
        self.has_unmanaged || self.instances.error().is_some()
    }

    /// EKS does not look at a failed group again, so even the instances that it blamed may have come up since. Only
    /// while their CNI is still at fault is it certain that they have not.
    pub fn may_run_pods(&self, name: &str, live: &LiveGroup, works_on_the_cni: bool) -> bool {
        let Seen::Present(instances) = self.instances else { return true };
        let lack_a_cni = works_on_the_cni && live.issues.iter().any(|issue| issue.message.contains("Unhealthy"));
        instances.has_a_healthy_instance(name, live) || (!instances.of(name).is_empty() && !lack_a_cni)
    }

    /// The live groups that have stood for `entry`. There are two while a replacement is under way.
    pub fn groups_for(&self, owner: &Owner, entry: &str) -> Vec<(&'a String, &'a LiveGroup)> {
        let stands_for = |(name, live): &(&String, &LiveGroup)| {
            owner.made_for(&live.tags, entry) || (*name == entry && !owner.owns(&live.tags))
        };
        let mut groups: Vec<_> =
            self.groups.iter().filter(stands_for).filter(|(_, live)| live.status != Status::Deleting).collect();
        groups.sort_by_key(|(_, live)| {
            (live.failed_to_create(), !owner.created(&live.tags), !owner.owns(&live.tags), Reverse(live.created_at))
        });
        groups
    }
}
