//! Notes in the trace each moment at which something that was working stops. AWS would not say so.

use std::collections::BTreeMap;

use serde_json::json;

use crate::{
    core::{
        instances::has_nodes,
        state::State,
        world::{Addon, NodeGroup, Role},
    },
    services::eks::{catalogue, catalogue::numbers, credentials::allows, upgrades::minor},
};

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
        works.extend(self.version_rules(&groups));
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
            let has_them = self.has_credentials(addon, &groups, Self::role_within_reach).filter(|_| !groups.is_empty());
            works.extend(has_them.map(|has_them| (format!("the credentials of {}", addon.name), has_them)));
        }
        works
    }

    /// Kubernetes' version skew policy, and Karpenter's compatibility matrix.
    fn version_rules(&self, groups: &[&NodeGroup]) -> Vec<(String, bool)> {
        let server = minor(self.version());
        let copy = |name: &str| self.world.self_managed.iter().find(|it| it.name == name)?.version.as_deref();
        let proxy = self.addon("kube-proxy").map(|it| it.version.as_str()).or(copy("kube-proxy")).map(minor);
        let foreign = self.world.foreign_node_version.as_deref().filter(|_| self.world.foreign_nodes > 0);
        // During an update a group has nodes of both versions.
        let kubelets = groups.iter().flat_map(|it| {
            [
                (it.name.clone(), minor(&it.version)),
                (format!("{}'s new nodes", it.name), minor(&it.update.as_ref().map_or(*it, |it| &it.result).version)),
            ]
        });
        let is_supported = |it: u64| it <= server && server - it <= 3;
        let mut rules = Vec::from_iter(proxy.map(|it| ("the version skew of kube-proxy".to_owned(), is_supported(it))));
        for (name, kubelet) in kubelets.chain(foreign.map(|it| ("the unmanaged nodes".into(), minor(it)))) {
            rules.push((
                format!("the version skew of {name}"),
                is_supported(kubelet) && proxy.is_none_or(|it| it.abs_diff(kubelet) <= 3),
            ));
        }
        let newest = |version: &str| match numbers(version)[..] {
            [0, ..] | [1, 0, ..5] => 30,
            [1, ..2, ..] => 31,
            [1, ..5, ..] => 32,
            [1, 5, ..] => 33,
            [1, ..9, ..] => 34,
            [1, ..13, ..] => 35,
            _ => u64::MAX,
        };
        let release = self.world.helm_releases.iter().find(|it| it.chart == "karpenter").map(|it| it.version.as_str());
        rules.extend(
            copy("karpenter")
                .or(release)
                .map(|it| ("Karpenter's support for the cluster".to_owned(), server <= newest(it))),
        );
        rules
    }

    /// `None` for an add-on that needs none. `node_role` is the role that its pods get from a group.
    fn has_credentials<'a>(
        &'a self,
        addon: &Addon,
        groups: &[&NodeGroup],
        node_role: fn(&'a Self, &NodeGroup) -> Option<&'a Role>,
    ) -> Option<bool> {
        let (account, policies) =
            catalogue::entry(&addon.name).accounts.first().filter(|(_, policies)| !policies.is_empty())?;
        let policies: Vec<&str> = policies.split(' ').filter_map(|path| path.rsplit('/').next()).collect();
        let is_on_the_hosts_network = ["vpc-cni", "amazon-cloudwatch-observability"].contains(&addon.name.as_str());

        let has_the_nodes = |group: &&NodeGroup| {
            let of_node = if is_on_the_hosts_network { self.node_role(group) } else { node_role(self, group) };
            self.role_of_pod(&addon.namespace, account, of_node)
                .is_some_and(|role| allows(role, &policies, &["ec2:CreateVolume".into()]))
        };
        Some(self.role_of_pod(&addon.namespace, account, None).is_some() || groups.iter().any(has_the_nodes))
    }

    /// For an add-on that has just been installed on the strength of its nodes' role.
    pub fn check_hop_limit(&mut self, addon: &Addon) {
        let groups: Vec<&NodeGroup> = self.world.node_groups.iter().filter(|group| has_nodes(group)).collect();
        if self.has_credentials(addon, &groups, Self::node_role)
            != self.has_credentials(addon, &groups, Self::role_within_reach)
        {
            self.harm(&format!("{} cannot reach the role of its nodes", addon.name));
        }
    }
}
