//! Whether an add-on's pods get a permission from the role of the nodes that they run on.

use super::{
    known::{CLOUDWATCH, VPC_CNI},
    planner::AddonPlanner,
};
use crate::{
    base::{
        arn::PolicyArn,
        policy::{CNI_POLICY, Preset},
        text::TextMap,
    },
    kinds::{
        node_group::{AmiFamily, ChosenGroup, DEFAULT_POLICIES, Groups, Launch, LiveGroup, NodeGroup, TemplateVersion},
        role::{Allowed, Grants},
    },
};

/// Whether a pod gets an answer from the metadata service, which is one hop further from it than from its node.
/// Unless a template says otherwise, EKS allows Amazon Linux 2023 one hop and other images two (the user guide's page on
/// upgrading to it).
fn pods_reach_metadata(template: &TextMap, is_amazon_linux_2023: bool) -> bool {
    let option = |name: &str| template.get(&format!("MetadataOptions.{name}")).map(String::as_str);
    let has_the_hops = option("HttpPutResponseHopLimit").map_or(!is_amazon_linux_2023, |limit| limit != "1");
    // The limit holds only for the reply that carries a token.
    option("HttpEndpoint") != Some("disabled") && (has_the_hops || option("HttpTokens") == Some("optional"))
}

/// The CNI is on the host's network. So are the CloudWatch add-on's agents, as shipped.
fn reach_of(addon: &str, pods_reach_it: bool) -> Allowed {
    match addon {
        _ if pods_reach_it || addon == VPC_CNI => Allowed::Yes,
        CLOUDWATCH => Allowed::Perhaps,
        _ => Allowed::No,
    }
}

impl AddonPlanner<'_, '_> {
    /// Whether the add-on's pods get `policies` through the role of every node, present or declared.
    pub fn node_roles_grant(&self, addon: &str, policies: &[PolicyArn]) -> Allowed {
        let is_cni = policies.iter().all(|policy| policy.name() == CNI_POLICY);
        // A group that was adopted may keep a role that was not.
        let is_ours = |name: &str| {
            self.inputs
                .compute
                .nodes
                .groups_for(&self.draft.owner, name)
                .first()
                .is_none_or(|(_, live)| self.draft.owner.created(&live.tags))
        };
        let declared: Vec<&NodeGroup> = self.inputs.group_entries.iter().filter(|group| is_ours(&group.name)).collect();
        let others = self
            .inputs
            .compute
            .nodes
            .groups
            .iter()
            .filter(|(_, live)| !declared.iter().any(|group| self.draft.owner.made_for(&live.tags, &group.name)));
        let others = others.map(|(_, live)| self.live_group_grant(addon, live, policies));
        // Nodes that others make, now or later, carry the CNI policy by convention.
        let unmanaged = self.inputs.compute.nodes.may_have_unmanaged().then_some(if is_cni {
            Allowed::Yes
        } else {
            Allowed::Perhaps
        });
        let least = declared
            .iter()
            .map(|group| self.declared_grant(group, policies).min(self.declared_reach(addon, group)))
            .chain(others)
            .chain(unmanaged)
            .min();
        least.unwrap_or(if is_cni { Allowed::Yes } else { Allowed::No })
    }

    pub fn live_group_grant(&self, addon: &str, live: &LiveGroup, policies: &[PolicyArn]) -> Allowed {
        match live
            .role
            .as_ref()
            .map_or(Allowed::Perhaps, |arn| self.iam.roles.live_allows(self.iam.roles.if_readable(arn), policies))
        {
            Allowed::No => Allowed::No,
            grant => grant.min(self.live_reach(addon, live)),
        }
    }

    fn declared_grant(&self, group: &NodeGroup, policies: &[PolicyArn]) -> Allowed {
        let iam = &group.iam;
        let named = iam.instance_role_name.as_ref().map(|name| self.iam.roles.seen.by_name.ask(name));
        let foreign = named
            .filter(|seen| seen.present().is_some_and(|live| !self.draft.is_in_charge_of(live.arn.name(), &live.tags)));
        if let Some(seen) = iam.instance_role_arn.as_ref().map(|arn| self.iam.roles.if_readable(arn)).or(foreign) {
            return self.iam.roles.live_allows(seen, policies);
        }
        let grants = Grants::of(&iam.permissions, self.draft.cluster);
        let by_default = |policy: &PolicyArn| {
            iam.permissions.arns.is_empty()
                && (policy.name() == CNI_POLICY || DEFAULT_POLICIES.contains(&policy.name()))
        };
        let has_efs = iam.permissions.presets.contains(&Preset::Efs)
            && policies.iter().all(|policy| policy.name() == "AmazonEFSCSIDriverPolicy");
        if has_efs || policies.iter().all(by_default) {
            return Allowed::Yes;
        }
        self.iam.roles.allowed_by(&grants.attached, iam.permissions.inline.is_some(), policies)
    }

    fn reach_through(&self, addon: &str, template: Option<TemplateVersion>, is_amazon_linux_2023: bool) -> Allowed {
        let Some(version) = template.filter(|_| addon != VPC_CNI) else {
            return reach_of(addon, pods_reach_metadata(&TextMap::new(), is_amazon_linux_2023));
        };
        let live = self.inputs.compute.nodes.seen.templates.try_ask(version).present();
        live.map_or(Allowed::Perhaps, |it| {
            reach_of(addon, pods_reach_metadata(&it.data, is_amazon_linux_2023 && !it.has_image))
        })
    }

    /// Whether the add-on's pods can get at the role of the group's nodes.
    pub fn live_reach(&self, addon: &str, live: &LiveGroup) -> Allowed {
        self.reach_through(addon, live.template.clone(), live.ami_type.starts_with("AL2023"))
    }

    pub fn declared_reach(&self, addon: &str, group: &NodeGroup) -> Allowed {
        match &group.launch {
            Launch::Generated(instances) => reach_of(addon, !instances.hides_metadata_from_pods),
            Launch::Existing { id, version } => self.reach_through(
                addon,
                Some(TemplateVersion::by_id(id, version)),
                group.ami_family == AmiFamily::AmazonLinux2023,
            ),
        }
    }

    pub fn reach_afterwards(&self, addon: &str, group: &ChosenGroup) -> Allowed {
        let keeps_its_nodes =
            group.desired.as_ref().is_none_or(|it| it.running.as_ref().is_some_and(|it| it.keeps_template));
        match group.live.filter(|_| keeps_its_nodes) {
            Some(live) => self.live_reach(addon, live),
            None => self.declared_reach(addon, group.entry),
        }
    }

    /// What each group gives the add-on's pods once the run is over.
    pub fn grants_afterwards(&self, addon: &str, policies: &[PolicyArn], groups: &Groups) -> Vec<Allowed> {
        let chosen = groups.chosen.iter().filter_map(|group| {
            let role = group.desired.as_ref().map(|it| &it.role).or_else(|| group.live?.role.as_ref());
            Some(self.iam.roles.will_allow(role?, policies).min(self.reach_afterwards(addon, group)))
        });
        let others = groups.others();
        let unmanaged = self.inputs.compute.nodes.may_have_unmanaged().then_some(Allowed::Perhaps);
        chosen.chain(others.map(|(_, live)| self.live_group_grant(addon, live, policies))).chain(unmanaged).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_needs_a_second_hop_or_no_token() {
        for (options, is_amazon_linux_2023, reaches) in [
            ("", true, false),
            ("", false, true),
            ("HttpTokens=required HttpPutResponseHopLimit=1", false, false),
            ("HttpTokens=required HttpPutResponseHopLimit=2", true, true),
            ("HttpTokens=optional HttpPutResponseHopLimit=1", true, true),
            ("HttpEndpoint=disabled HttpPutResponseHopLimit=2", false, false),
        ] {
            let pairs = options.split(' ').filter_map(|pair| pair.split_once('='));
            let template = pairs.map(|(key, value)| (format!("MetadataOptions.{key}"), value.into())).collect();
            assert_eq!(pods_reach_metadata(&template, is_amazon_linux_2023), reaches, "{options}");
        }
    }
}
