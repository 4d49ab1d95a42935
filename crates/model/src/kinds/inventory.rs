//! What every plan reads first.

use std::collections::BTreeMap;

use crate::{
    base::{
        cluster::Cluster,
        kind::Kind,
        status::{Status, health_issue},
    },
    engine::plan::Unhealthy,
    kinds::{addon::LiveAddon, node_group::LiveGroup, vpc::OwnVpc},
};

#[derive(Debug)]
pub struct Inventory {
    pub cluster: Cluster,
    pub vpc: OwnVpc,
    pub addons: BTreeMap<String, LiveAddon>,
    pub groups: BTreeMap<String, LiveGroup>,
}

impl Inventory {
    pub fn has_anything_of_fitouts(&self) -> bool {
        let owner = self.cluster.owner();
        let tags = self.addons.values().map(|it| &it.tags).chain(self.groups.values().map(|it| &it.tags));
        tags.chain([&self.cluster.tags]).any(|tags| owner.owns(tags))
    }
    /// Leaves out what is only coming or going.
    pub fn unwell(&self) -> impl Iterator<Item = Unhealthy> {
        let addons = self.addons.iter().map(|(name, it)| (Kind::Addon.named(name), it.status, &it.issues));
        let groups = self.groups.iter().map(|(name, it)| (Kind::NodeGroup.named(name), it.status, &it.issues));
        let settled =
            addons.chain(groups).filter(|(_, status, _)| !matches!(status, Status::Creating | Status::Deleting));
        settled.filter_map(|(id, status, issues)| {
            Some(Unhealthy { id, health_issue: health_issue(Some((status, issues)))? })
        })
    }
}
