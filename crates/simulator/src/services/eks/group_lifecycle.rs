//! What happens to node groups and Fargate profiles as time passes.

use crate::core::{
    state::State,
    world::{GroupUpdate, Launch, NodeGroup, issue},
};

impl State {
    pub fn group_and_profile_moments(&self) -> impl Iterator<Item = f64> {
        let (groups, profiles) = (&self.world.node_groups, &self.world.fargate_profiles);
        let launches = groups
            .iter()
            .flat_map(|group| &group.launch)
            .flat_map(|it| [Some(it.booted_at), it.issue_at, Some(it.gives_up_at)]);
        let updates = groups.iter().map(|group| Some(group.update.as_ref()?.due));
        launches.chain(updates).chain(profiles.iter().flat_map(|it| [it.active_at, it.gone_at])).flatten()
    }

    pub fn finish_due_profiles(&mut self) {
        let (now, profiles) = (self.world.clock, &mut self.world.fargate_profiles);
        let mut changes: Vec<_> = profiles
            .iter_mut()
            .filter_map(|it| it.active_at.take_if(|at| *at <= now).map(|_| (it.name.clone(), "ACTIVE")))
            .collect();
        for gone in profiles.extract_if(.., |it| it.gone_at.is_some_and(|at| at <= now)).collect::<Vec<_>>() {
            self.release_entry(gone.pod_execution_role_arn.as_ref());
            changes.push((gone.name, "DELETED"));
        }
        changes.iter().for_each(|(name, status)| self.became("FargateProfile", name, status));
    }

    pub fn look_at_groups(&mut self) {
        let now = self.world.clock;
        // This runs after every call, so a group for which nothing can have happened yet costs only a comparison.
        let has_begun = |it: &Launch| it.booted_at.min(it.gives_up_at).min(it.issue_at.unwrap_or(f64::INFINITY)) <= now;
        let busy = self.world.node_groups.iter().filter(|group| {
            group.launch.as_ref().is_some_and(has_begun) || group.update.as_ref().is_some_and(|it| it.due <= now)
        });
        for mut group in busy.cloned().collect::<Vec<_>>() {
            let before = group.status.clone();
            match (group.update.take(), group.launch.clone()) {
                (Some(update), _) => self.finish_group_update(&mut group, update),
                (None, Some(launch)) if group.status == "DELETING" && now >= launch.booted_at => {
                    self.finish_group_delete(&mut group)
                }
                (None, Some(launch)) if group.status != "DELETING" => self.follow_launch(&mut group, launch),
                (None, _) => continue,
            }
            if group.status != before {
                self.became("NodeGroup", &group.name, &group.status);
            }
            self.put_group(group);
        }
        for gone in self.world.node_groups.extract_if(.., |group| group.status == "DELETED").collect::<Vec<_>>() {
            self.release_entry(gone.node_role.as_ref());
        }
    }

    pub fn put_group(&mut self, group: NodeGroup) {
        if let Some(slot) = self.world.node_groups.iter_mut().find(|other| other.name == group.name) {
            *slot = group;
        }
    }

    fn follow_launch(&self, group: &mut NodeGroup, launch: Launch) {
        let now = self.world.clock;
        let unready = self.why_not_ready(group).filter(|_| group.desired_size > 0 && group.status == "CREATING");
        let (status, issues) = match launch.issue.or(unready.map(|reason| issue("NodeCreationFailure", reason))) {
            None if now >= launch.booted_at => ("ACTIVE", Vec::new()),
            Some(_)
                if now >= launch.gives_up_at && unready.is_none() && self.world.behaviour.creating_group_recovers =>
            {
                ("ACTIVE", Vec::new())
            }
            Some(issue) if now >= launch.gives_up_at => ("CREATE_FAILED", vec![issue]),
            Some(issue) if launch.issue_at.is_some_and(|at| now >= at) => ("CREATING", vec![issue]),
            _ => return,
        };
        (group.status, group.health_issues) = (status.into(), issues);
        group.launch.take_if(|_| status != "CREATING");
    }

    /// The group is ACTIVE again whether the update worked or not.
    fn finish_group_update(&mut self, group: &mut NodeGroup, update: GroupUpdate) {
        let is_blocked =
            self.world.behaviour.node_groups.get(&group.name).is_some_and(|fate| fate.blocks_eviction) && !update.force;
        let unready = self.why_not_ready(&update.result).map(|reason| issue("NodeCreationFailure", reason));
        let eviction = is_blocked.then(|| {
            issue("PodEvictionFailure", "Reached max retries while trying to evict pods from nodes in node group")
        });
        let failure = unready.or(eviction).filter(|_| update.replaces_nodes && group.desired_size > 0);
        if failure.is_none() {
            *group = NodeGroup { tags: group.tags.clone(), ..*update.result };
        }
        let broken = self.world.behaviour.node_groups.get(&group.name).and_then(|fate| fate.roll_breaks.clone());
        if let Some(addon) = broken.filter(|_| update.replaces_nodes && failure.is_none()) {
            self.set_addon_status(&addon, "DEGRADED", vec![issue("AddonPermissionFailure", "Its pods keep crashing.")]);
        }
        // Only new nodes can leave the old ones' issues behind.
        if update.replaces_nodes {
            group.health_issues.clear();
        }
        group.status = if group.health_issues.is_empty() { "ACTIVE" } else { "DEGRADED" }.into();
        self.end_update(&update.id, failure);
    }

    fn finish_group_delete(&mut self, group: &mut NodeGroup) {
        group.launch = None;
        if let Some(fate) = self.world.behaviour.node_groups.get_mut(&group.name).filter(|fate| fate.fail_deletes > 0) {
            fate.fail_deletes -= 1;
            let held =
                issue("Ec2SecurityGroupDeletionFailure", "DependencyViolation - resource has a dependent object");
            (group.status, group.health_issues) = ("DELETE_FAILED".into(), vec![held]);
            return;
        }
        group.status = "DELETED".into();
        if !self.has_cni() && group.health_issues.is_empty() && group.desired_size > 0 {
            self.world.leaked_interfaces += 1;
        }
    }
}
