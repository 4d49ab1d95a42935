//! Whether an add-on's pods can run.

use serde_json::Value;
use wildmatch::WildMatch;

use crate::{
    core::{
        instances::{has_broken_nodes, has_nodes},
        state::State,
        wire::text_map,
        world::{Addon, FargateProfile, NodeGroup, Selector, Taint},
    },
    services::eks::catalogue,
};

pub fn parse_configuration(text: &str) -> Option<Value> {
    serde_saphyr::from_str(text).ok()
}

fn tolerates(toleration: &Value, taint: &Taint) -> bool {
    let text = |key: &str| toleration[key].as_str().unwrap_or_default();
    let same_effect = text("effect").is_empty() || text("effect").eq_ignore_ascii_case(&taint.effect.replace('_', ""));
    same_effect
        && match text("operator") {
            "Exists" => text("key").is_empty() || text("key") == taint.key,
            _ => text("key") == taint.key && text("value") == taint.value,
        }
}

impl State {
    fn has_labels(&self, group: &NodeGroup, selector: &Value) -> bool {
        let has_user_data = self.template_data(group).is_some_and(|data| data["UserData"].is_string());
        text_map(selector).iter().all(|(key, value)| match key.as_str() {
            "kubernetes.io/os" => value == "linux",
            "eks.amazonaws.com/nodegroup" => *value == group.name,
            _ if key.contains("kubernetes.io/") || key.starts_with("eks.amazonaws.com/") => true,
            _ => group.labels.get(key).map_or(has_user_data, |has| has == value),
        })
    }

    /// Why the add-on would be short of replicas, in EKS's words.
    pub fn why_unhealthy(&self, addon: &Addon) -> Option<&'static str> {
        let entry = catalogue::entry(&addon.name);
        let mut groups = self.world.node_groups.iter().filter(|group| has_nodes(group));
        if entry.is_daemon_set {
            let crashes = addon.name == "vpc-cni"
                && (groups.any(|group| !self.vpc_cni_has_credentials(self.node_role(group)))
                    || self.world.node_groups.iter().any(has_broken_nodes));
            return crashes
                .then_some("The add-on is unhealthy because it doesn't have the desired number of replicas.");
        }
        let configuration = addon.configuration_values.as_deref().and_then(parse_configuration).unwrap_or_default();
        let settings = if entry.section.is_empty() { &configuration } else { &configuration[entry.section] };
        let (configured, shipped) = (settings["tolerations"].as_array(), entry.shipped_tolerations());
        let is_passable = |taint: &Taint| {
            taint.effect == "PREFER_NO_SCHEDULE"
                || (taint.key == "node.cilium.io/agent-not-ready" && self.is_running("cilium"))
                || configured.unwrap_or(&shipped).iter().any(|toleration| tolerates(toleration, taint))
        };
        let is_coredns = addon.name == "coredns";
        let selects = |it: &Selector| {
            // As the EKS user guide says under "Fargate profile wildcards", all three take `*` and `?`.
            let fits = |pattern: &str, text: &str| WildMatch::new(pattern).matches(text);
            fits(&it.namespace, &addon.namespace)
                && it.labels.iter().all(|(key, value)| is_coredns && fits(key, "k8s-app") && fits(value, "kube-dns"))
        };
        let is_admitted = |profile: &FargateProfile| {
            profile.pod_execution_role_arn.as_ref().and_then(|role| self.entry_admits(role, &["FARGATE_LINUX"]))
                != Some(false)
        };
        // As shipped, coredns is annotated for EC2.
        let on_fargate = self.world.fargate_profiles.iter().any(|profile| {
            profile.active_at.is_none() && is_admitted(profile) && profile.selectors.iter().any(selects)
        }) && (!is_coredns
            || configuration["computeType"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("fargate")));
        // A world says nothing of the kube-proxy of nodes that others made.
        let has_a_proxy = |group: &NodeGroup| {
            self.is_running("kube-proxy") || !self.is_running("vpc-cni") || !group.tags.contains_key("fitout:cluster")
        };
        let fits = |group: &NodeGroup| {
            group.taints.iter().all(is_passable)
                && self.has_labels(group, &settings["nodeSelector"])
                && (!is_coredns || has_a_proxy(group))
        };
        let has_room = self.world.foreign_nodes > 0 || self.world.cluster.auto_mode || on_fargate || groups.any(fits);
        (!has_room).then_some("The add-on is unhealthy because all deployments have all pods unscheduled: no nodes available to schedule pods")
    }
}
