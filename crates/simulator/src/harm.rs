//! Notes in the trace each moment at which something that was working stops. AWS would not say so.

use std::collections::BTreeMap;

use serde_json::json;

use crate::{catalogue, credentials::allows, scheduling::has_nodes, state::State, world::NodeGroup};

impl State {
    pub fn look_for_harm(&mut self) {
        let now = self.what_works();
        let before = std::mem::replace(&mut self.worked, now.clone());
        for (what, _) in now.iter().filter(|(what, works)| !**works && before.get(*what) == Some(&true)) {
            self.harm(&format!("lost {what}"));
        }
    }

    pub fn harm(&mut self, what: &str) {
        self.record(json!({"harm": what}));
    }

    /// Only what somebody is there to miss.
    fn what_works(&self) -> BTreeMap<String, bool> {
        let mut works = BTreeMap::new();
        if self.world.cluster.status == "absent" {
            return works;
        }
        let is_draining =
            |group: &NodeGroup| group.status == "DELETING" && group.health_issues.is_empty() && group.desired_size > 0;
        let groups: Vec<&NodeGroup> =
            self.world.node_groups.iter().filter(|group| has_nodes(group) || is_draining(group)).collect();
        for group in &groups {
            works.insert(format!("what the nodes of {} need", group.name), self.why_not_ready(group).is_none());
            works.insert(format!("the launch template of {}", group.name), self.template_data(group).is_some());
        }
        if self.world.foreign_nodes > 0 {
            let role = self.node_role(&NodeGroup::default());
            works.insert("the CNI of the unmanaged nodes".into(), self.has_cni() && self.vpc_cni_has_credentials(role));
            for shared in self.world.roles.iter().filter(|role| !role.instance_profiles.is_empty()) {
                let mut all = self.world.node_groups.iter();
                works.insert(
                    format!("the cluster's access for {}", shared.name),
                    all.any(|group| self.node_role(group) == Some(shared)),
                );
            }
        }
        // A teardown removes DNS before fitout's own nodes, on purpose.
        if self.world.foreign_nodes > 0 || groups.iter().any(|group| !group.tags.contains_key("fitout:cluster")) {
            works.extend(["coredns", "kube-proxy"].map(|name| (name.to_owned(), self.is_running(name))));
        }
        for addon in self
            .world
            .addons
            .iter()
            .filter(|it| it.name != "vpc-cni" && !it.status.starts_with("CREAT") && it.status != "DELETING")
        {
            let Some((account, policies)) =
                catalogue::entry(&addon.name).accounts.first().filter(|(_, policies)| !policies.is_empty())
            else {
                continue;
            };
            let policies: Vec<&str> = policies.split(' ').filter_map(|path| path.rsplit('/').next()).collect();
            let has_its_own = self.role_of_pod(&addon.namespace, account, None).is_some();
            let has_the_nodes = |group: &&NodeGroup| {
                self.role_of_pod(&addon.namespace, account, self.node_role(group))
                    .is_some_and(|role| allows(role, &policies, &["ec2:CreateVolume".into()]))
            };
            works.extend((!groups.is_empty()).then(|| {
                (format!("the credentials of {}", addon.name), has_its_own || groups.iter().any(has_the_nodes))
            }));
        }
        works
    }
}
