//! Which live group each entry of the file stands for, and what that group should be.

use super::{
    desired::{Carried, DesiredGroup},
    failures::Recovery,
    groups::{ChosenGroup, Groups, set_by_others},
    launch::Launching,
    node_role::CniCredentials,
    nodes::Nodes,
    spec::{CAPACITY_BLOCK, NodeGroup},
};
use crate::{
    base::{
        arn::RoleArn,
        code::Code,
        names,
        problem::{Findings, Problem},
        text::{TextMap, comma_list},
    },
    engine::draft::Draft,
    kinds::{
        network::{Network, SubnetRequest},
        node_group::live::LiveGroup,
        role::Roles,
    },
};

/// What node groups need to know of the add-on that gives them pod networking.
#[derive(Clone, Copy)]
pub struct CniOutlook {
    pub credentials: CniCredentials,
    /// Whether this run installs, changes or waits for it.
    pub is_changing: bool,
}

pub struct GroupChooser<'p, 'a> {
    pub draft: &'p mut Draft<'a>,
    pub roles: &'p mut Roles<'a>,
    pub nodes: &'a Nodes<'a>,
    pub network: Network<'a>,
    /// SSH keys, by the paths that the file gives.
    pub public_keys: &'a TextMap,
    pub cni: CniOutlook,
    /// Whether the file has a `metadata.version`, from which nodes can be behind.
    pub states_a_version: bool,
}

impl<'a> GroupChooser<'_, 'a> {
    pub fn choose(mut self, entries: &'a [NodeGroup]) -> Groups<'a> {
        let chosen = entries.iter().map(|entry| self.choose_group(entry)).collect();
        Groups::new(self.draft, self.nodes, chosen)
    }

    fn choose_group(&mut self, entry: &'a NodeGroup) -> ChosenGroup<'a> {
        let mut candidates = self.nodes.groups_for(&self.draft.owner, &entry.name);
        let first = candidates.first().copied();
        candidates.retain(|(_, live)| self.draft.takes_charge_of(&entry.name, &live.tags));
        if let Some((name, live)) = first.filter(|_| candidates.is_empty()) {
            let changes = self.foreign_differences(entry, live);
            self.draft.leaves_foreign(&entry.name, changes);
            return ChosenGroup {
                entry,
                name: name.clone(),
                desired: None,
                live: Some(live),
                follows_a_failure: false,
                replaces: None,
            };
        }

        let current = candidates.first().copied();
        // A failed group of fitout's holds only what some earlier file said.
        let role = current
            .filter(|(_, live)| !(live.failed_to_create() && self.draft.owner.created(&live.tags)))
            .and_then(|(_, live)| live.role.as_ref());
        let (mut desired, checks) = self.desired_group(entry, role, current.map(|(_, live)| live));
        let differences = |planner: &Self, live| planner.fixed_differences(entry, &desired, live, &checks);
        let fitting = candidates.iter().copied().find(|(_, live)| differences(self, live).is_empty());

        let create = |planner: &mut Self, mut desired: DesiredGroup, checks: Findings, follows_a_failure: bool| {
            planner.draft.findings.extend(checks);
            planner.fix_image_release(&mut desired);
            planner.prepare_creation(entry, &mut desired);
            if let Some((_, old)) = current {
                desired.carried = set_by_others(&desired, old);
                // The new group has to hold the old one's pods.
                if !old.failed_to_create() || !follows_a_failure {
                    desired.sizes = desired.sizes.over(old.sizes, desired.implied_sizes);
                    desired.carried.has_the_old_size = true;
                }
            }
            ChosenGroup {
                entry,
                name: desired.name.clone(),
                desired: Some(desired),
                live: None,
                follows_a_failure,
                replaces: current.filter(|_| !follows_a_failure),
            }
        };
        let Some((name, live)) = fitting.or(current) else { return create(self, desired, checks, false) };
        let changed = differences(self, live);
        let asks_to_replace = self.draft.options.replace.contains(&entry.name);
        let has_failed = live.failed_to_create() && self.draft.owner.created(&live.tags);
        let is_replaced = match has_failed.then(|| self.recovery_of(entry)) {
            Some(Recovery::Recreate(name)) => return create(self, DesiredGroup { name, ..desired }, checks, true),
            Some(Recovery::Replace) => true,
            Some(Recovery::Leave) => false,
            None => asks_to_replace && !changed.is_empty(),
        };
        if is_replaced {
            let mut settings = serde_json::to_string(&desired).unwrap_or_default() + name;
            while self.nodes.groups.contains_key(&desired.name) {
                desired.name = names::replacement(&entry.name, &settings);
                settings += &desired.name;
            }
            return create(self, desired, checks, false);
        }
        if !changed.is_empty() {
            let message = format!("the group must be replaced, since EKS cannot change {}", comma_list(&changed));
            let fix = format!(
                "Pass --replace {}, which brings up a new group before it removes this one, or undo the change.",
                entry.name
            );
            self.draft
                .findings
                .problem(Problem::new(Code::NodeGroupChanged, &entry.name, message, fix).at(&entry.path));
        } else if asks_to_replace && candidates.len() == 1 {
            self.draft.findings.notice(
                Code::NothingToReplace,
                &entry.name,
                "not replaced: everything that differs can be changed in place",
            );
        }
        desired.name.clone_from(name);
        desired.tags.extend(self.draft.adoption_tag(&entry.name, Some(&live.tags)));
        self.keep_running(entry, &mut desired, live, checks, !changed.is_empty());
        ChosenGroup {
            entry,
            name: name.clone(),
            desired: Some(desired),
            live: Some(live),
            follows_a_failure: false,
            replaces: None,
        }
    }

    /// With what would be wrong with creating it, since most of that is no concern of a group that exists.
    fn desired_group(
        &mut self,
        entry: &NodeGroup,
        current_role: Option<&RoleArn>,
        live: Option<&LiveGroup>,
    ) -> (DesiredGroup, Findings) {
        let role = self.node_role(entry, current_role);
        let types = self.instance_types(entry, live);
        let earlier = std::mem::take(&mut self.draft.findings);
        let request = SubnetRequest {
            resource: &entry.name,
            path: &entry.path,
            named: &entry.subnets,
            zones: &entry.availability_zones,
            private: entry.private_networking,
        };
        let subnets =
            self.network.subnets_for(self.draft, &request).into_iter().map(|subnet| subnet.id.clone()).collect();
        let Launching { template, ami_type, instance_types } = self.launching(entry, types, live);
        let market = self.data_of(&template).remove("InstanceMarketOptions.MarketType");
        let capacity_type =
            if market.is_some_and(|it| it == "capacity-block") { CAPACITY_BLOCK } else { entry.capacity_type() };
        let desired = DesiredGroup {
            name: entry.name.clone(),
            role,
            subnets,
            ami_type,
            release_version: entry.pinned_release().cloned(),
            instance_types,
            capacity_type: capacity_type.into(),
            update_config: entry.update_config,
            repair: entry.node_repair_config.clone(),
            sizes: entry.sizes,
            implied_sizes: entry.implied_sizes,
            labels: entry.labels.clone(),
            taints: entry.taints.clone(),
            tags: self
                .draft
                .tags_for(&entry.name, &entry.tags)
                .into_iter()
                .chain(super::scaling_group::mark(entry))
                .collect(),
            template,
            running: None,
            carried: Carried::default(),
            lacks_the_clusters_group: false,
        };
        (desired, std::mem::replace(&mut self.draft.findings, earlier))
    }
}
