//! What the file's node classes leave to fitout, and the tags that they select by.

use serde_json::json;

use super::tags::is_fitouts;
use crate::{
    base::{
        arn::RoleArn, code::Code, configuration::overlaid, kind::TaskId, policy::as_list, problem::Problem,
        text::TextMap,
    },
    engine::stage::Stage,
    kinds::{
        karpenter::{
            plan::KarpenterPlanner,
            tags::{DISCOVERY_TAG, DiscoveryTag},
        },
        manifest::Manifest,
        network::SubnetRequest,
    },
};

fn selected_value<'m>(class: &'m Manifest, terms: &str) -> Option<&'m str> {
    let all = as_list(class.body["spec"].get(terms)).iter();
    all.filter_map(|term| term["tags"][DISCOVERY_TAG].as_str()).find(|value| *value != "*")
}

impl KarpenterPlanner<'_, '_> {
    /// Private ones, where the cluster has any.
    fn usual_subnets(&mut self) -> Vec<String> {
        let (cluster, network) = (self.draft.cluster, self.network);
        let mut all = network.seen.subnets.try_ask(()).present().into_iter().flatten();
        let private = !network.declared.private.is_empty()
            || all.any(|it| cluster.subnet_ids.contains(&it.id) && !it.is_public());
        let request = SubnetRequest { resource: "karpenter", path: "karpenter", named: &[], zones: &[], private };
        let mut subnets = network.subnets_for(self.draft, &request);
        // Not by id, which a plan cannot know of a new VPC.
        subnets.sort_by_key(|it| &it.zone);
        subnets.into_iter().map(|it| it.id.clone()).collect()
    }

    /// `role` is for a class that names neither a role nor an instance profile.
    pub(super) fn complete(&mut self, class: &mut Manifest, role: Option<&RoleArn>) {
        let (mut defaults, stated) = (json!({}), &class.body["spec"]);
        match &self.settings.default_instance_profile {
            _ if stated.get("role").or(stated.get("instanceProfile")).is_some() => {}
            Some(profile) => defaults["instanceProfile"] = json!(profile),
            None => defaults["role"] = json!(role.map(RoleArn::name)),
        }
        if stated.get("subnetSelectorTerms").is_none() {
            defaults["subnetSelectorTerms"] = self.usual_subnets().iter().map(|id| json!({"id": id})).collect();
        }
        // EKS gives the cluster's security group this tag.
        defaults["securityGroupSelectorTerms"] = json!([{"tags": {"aws:eks:cluster-name": self.draft.cluster.name}}]);
        class.body = overlaid(&json!({"spec": defaults}), &class.body);
    }

    /// Tags nothing of a kind on which someone else has already set the value. Returns the tasks.
    pub(super) fn plan_tags(&mut self, classes: &[&mut Manifest]) -> Vec<TaskId> {
        let (cluster, stated) = (self.draft.cluster, self.draft.file_tags.get(DISCOVERY_TAG).map(String::as_str));
        let mut tasks = Vec::new();
        for (terms, prefix) in [("securityGroupSelectorTerms", "sg-"), ("subnetSelectorTerms", "subnet-")] {
            let selected = classes.iter().find_map(|it| selected_value(it, terms));
            let Some(value) = selected.or(stated) else { continue };
            let Some(all) = self.seen.tagged.ask(()).present() else { continue };
            let has_it = |tags: &TextMap| tags.get(DISCOVERY_TAG).is_some_and(|it| it == value);
            if all.iter().any(|(id, tags)| id.starts_with(prefix) && has_it(tags) && !is_fitouts(tags, cluster)) {
                continue;
            }
            let mut free =
                if prefix == "sg-" { Vec::from_iter(cluster.security_group.clone()) } else { self.usual_subnets() };
            free.retain(|id| all.get(id).is_none_or(|tags| is_fitouts(tags, cluster)));
            if free.is_empty() && selected.is_some() {
                let message = format!(
                    "a node class's `{terms}` would find nothing, and another cluster has the tag {DISCOVERY_TAG}"
                );
                let fix = format!("Remove `{terms}`, and fitout names the cluster's own.");
                self.draft.findings.problem(Problem::new(Code::NoSubnet, "karpenter", message, fix).at("karpenter"));
            }
            for resource in free {
                let live = all.get(&resource).cloned().unwrap_or_default();
                let tag = DiscoveryTag { resource, value: Some(value.into()) };
                tasks.push(self.draft.plan(tag.id(cluster), Stage::NodeGroups, &tag, &live).id.clone());
            }
        }
        tasks
    }
}
