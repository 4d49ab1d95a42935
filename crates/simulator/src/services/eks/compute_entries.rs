//! The access entries that EKS makes for the roles of node groups and Fargate profiles.

use crate::core::{
    state::State,
    world::{AccessEntry, NodeGroup},
};

impl State {
    fn entry_of(&self, role: &str) -> Option<&AccessEntry> {
        self.world.access_entries.iter().find(|it| it.principal_arn == role)
    }

    /// Returns whether the cluster takes entries. One that is there already stays as it is, however useless.
    pub(super) fn make_entry_for(&mut self, role: &str, kind: &str) -> bool {
        let takes_entries = self.world.cluster.authentication_mode != "CONFIG_MAP";
        if takes_entries && self.entry_of(role).is_none() {
            let name = if kind.starts_with("EC2_") { "EC2PrivateDNSName" } else { "SessionName" };
            self.world.access_entries.push(AccessEntry {
                principal_arn: role.into(),
                r#type: kind.into(),
                kubernetes_groups: vec!["system:nodes".into()],
                username: Some(format!("system:node:{{{{{name}}}}}")),
                created_at: Some(self.world.clock),
                ..AccessEntry::default()
            });
        }
        takes_entries
    }

    /// An entry is bound to its role's id. `None` if there is no entry.
    pub fn entry_admits(&self, role: &str, kinds: &[&str]) -> Option<bool> {
        let (entry, role) = (self.entry_of(role)?, self.role(role));
        Some(kinds.contains(&entry.r#type.as_str()) && role.is_some_and(|it| it.created_at <= entry.created_at))
    }

    pub(super) fn admits_nodes(&self, group: &NodeGroup) -> bool {
        let verdict = group.node_role.as_ref().and_then(|role| self.entry_admits(role, &["EC2_LINUX", "EC2_WINDOWS"]));
        verdict.unwrap_or(!group.needs_access_entry)
    }

    /// After a group or a profile with this role has gone.
    pub(super) fn release_entry(&mut self, role: Option<&String>) {
        let world = &mut self.world;
        let of_groups = world.node_groups.iter().filter(|it| it.status != "DELETED").map(|it| &it.node_role);
        let mut users = of_groups.chain(world.fargate_profiles.iter().map(|it| &it.pod_execution_role_arn));
        if !world.behaviour.entry_outlives_compute && users.all(|it| it.as_ref() != role) {
            world.access_entries.retain(|it| Some(&it.principal_arn) != role || !it.tags.is_empty());
        }
    }
}
