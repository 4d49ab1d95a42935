//! Whether an add-on's pods can run.

use serde_json::Value;
use wildmatch::WildMatch;

use crate::{
    core::{
        instances::{has_broken_nodes, has_nodes},
        state::State,
        wire::{list, text_map, texts},
        world::{Addon, FargateProfile, NodeGroup, Selector, Taint},
    },
    services::{ec2::instance_types, eks::catalogue},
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
    /// Whether the group's nodes meet an add-on's selector and required node affinity.
    fn is_selected(&self, group: &NodeGroup, settings: &Value) -> bool {
        let has_user_data = self.template_data(group).is_some_and(|data| data["UserData"].is_string());
        let is_arm = |name: &&str| instance_types::find(name).is_some_and(|it| it.is_arm);
        let is_arm = group.ami_type.contains("ARM_64") || self.instance_types_of(group).iter().any(is_arm);
        // `None` where the world does not say, which passes any test.
        let label = |key: &str| match key {
            "kubernetes.io/os" => Some(Some("linux")),
            "kubernetes.io/arch" => Some(Some(if is_arm { "arm64" } else { "amd64" })),
            "eks.amazonaws.com/nodegroup" => Some(Some(group.name.as_str())),
            "eks.amazonaws.com/capacityType" => Some(Some(group.capacity_type.as_str())),
            _ if group.labels.contains_key(key) => Some(group.labels.get(key).map(String::as_str)),
            _ if key.starts_with("node-role.") => Some(None),
            _ => (!has_user_data && !key.contains("kubernetes.io/") && !key.starts_with("eks.amazonaws.com/"))
                .then_some(None),
        };
        let holds = |test: &Value| {
            let Some(has) = label(test["key"].as_str().unwrap_or_default()) else { return true };
            let is_among = has.is_some_and(|has| texts(&test["values"]).contains(&has));
            match test["operator"].as_str().unwrap_or_default() {
                "In" => is_among,
                "NotIn" => !is_among,
                operator => has.is_none() == (operator == "DoesNotExist"),
            }
        };
        let terms = list(
            &settings["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"],
        );
        text_map(&settings["nodeSelector"]).iter().all(|(key, value)| label(key).is_none_or(|has| has == Some(value)))
            && (terms.is_empty() || terms.iter().any(|term| list(&term["matchExpressions"]).iter().all(holds)))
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
                && self.is_selected(group, settings)
                && !group.ami_type.starts_with("WINDOWS")
                && (!is_coredns || has_a_proxy(group))
        };
        let has_room = self.world.foreign_nodes > 0 || self.world.cluster.auto_mode || on_fargate || groups.any(fits);
        (!has_room).then_some("The add-on is unhealthy because all deployments have all pods unscheduled: no nodes available to schedule pods")
    }
}
