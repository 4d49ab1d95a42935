//! Node roles, and what a role can be seen to allow.

use std::collections::BTreeSet;

use super::{Planner, roles::RoleWish};
use crate::{
    TextMap,
    arn::{PolicyArn, RoleArn},
    code::Code,
    comma_list,
    decide::dropped_policies,
    desired::Grants,
    known_addons::CNI_POLICY,
    live::LiveRole,
    observed::Seen,
    policy::{Preset, trust::Trustee},
    problem::Problem,
    spec::NodeGroup,
};

const WORKER_POLICY: &str = "AmazonEKSWorkerNodePolicy";
const DEFAULT_POLICIES: [&str; 3] =
    [WORKER_POLICY, "AmazonEC2ContainerRegistryPullOnly", "AmazonSSMManagedInstanceCore"];

/// Whether the node roles give pods some permission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NodeGrant {
    No,
    /// Some role cannot be read, or has policies of its owner's making.
    Perhaps,
    Yes,
}

impl Planner<'_> {
    pub(super) fn node_role(&mut self, group: &NodeGroup, current: Option<&RoleArn>, cni_is_on_irsa: bool) -> RoleArn {
        if let Some(arn) = &group.iam.instance_role_arn {
            return arn.clone();
        }
        let mut grants = Grants::default();
        self.grant(&mut grants, &group.iam.permissions, None);
        if group.iam.permissions.arns.is_empty() {
            let names = DEFAULT_POLICIES.into_iter().chain((!cni_is_on_irsa).then_some(CNI_POLICY));
            self.grant_recommended(
                &mut grants,
                &names.map(|name| self.cluster.partition.managed_policy(name)).collect::<Vec<_>>(),
            );
        }
        if group.instances().is_some_and(|instances| instances.ssh.enable_ssm) {
            grants.attached.insert(self.cluster.partition.managed_policy("AmazonSSMManagedInstanceCore"));
        }
        let wish = RoleWish {
            entry: format!("node/{}", group.name),
            name: group.iam.instance_role_name.clone(),
            trustees: vec![Trustee::Nodes],
            grants,
            tags: TextMap::new(),
            path: format!("{}.iam", group.path),
        };
        self.role_for(wish, current)
    }

    pub(super) fn check_node_policies(&mut self, group: &NodeGroup, role: &RoleArn) {
        let has = |name: &str| self.role_grant(role, &[self.cluster.partition.managed_policy(name)]) != NodeGrant::No;
        let can_pull = ["PullOnly", "ReadOnly", "PowerUser", "FullAccess"]
            .iter()
            .any(|level| has(&format!("AmazonEC2ContainerRegistry{level}")));
        let missing = [
            (!has(WORKER_POLICY)).then_some(WORKER_POLICY),
            (!can_pull).then_some("AmazonEC2ContainerRegistryPullOnly"),
        ];
        let missing = comma_list(missing.into_iter().flatten());
        if !missing.is_empty() {
            let message = format!("the node role lacks {missing}, so the nodes could not join");
            let fix =
                "Give the role those policies. `attachPolicyARNs` replaces the default set, so it must list them.";
            self.findings.problem(
                Problem::new(Code::NodeRoleIncomplete, &group.name, message, fix).at(&format!("{}.iam", group.path)),
            );
        }
    }

    /// Whether every node, present or declared, gets `policies` through its role.
    pub(super) fn node_roles_grant(&self, policies: &[PolicyArn]) -> NodeGrant {
        let is_cni = policies.iter().all(|policy| policy.name() == CNI_POLICY);
        // A group that was adopted may keep a role that was not.
        let is_ours = |name: &str| self.groups_for(name).first().is_none_or(|(_, live)| self.owner.created(&live.tags));
        let declared: Vec<&NodeGroup> =
            self.spec.managed_node_groups.iter().filter(|group| is_ours(&group.name)).collect();
        let others = self
            .inventory
            .groups
            .iter()
            .filter(|(_, live)| !declared.iter().any(|group| self.owner.made_for(&live.tags, &group.name)));
        let others = others.map(|(_, live)| {
            live.role.as_ref().map_or(NodeGrant::Perhaps, |arn| self.live_grant(self.live_role(arn), policies))
        });
        // Nodes that others make, now or later, carry the CNI policy by convention.
        let unmanaged =
            self.compute.has_unmanaged_nodes.then_some(if is_cni { NodeGrant::Yes } else { NodeGrant::Perhaps });
        // Only pods on the host's network, as the CNI's are, get past `disablePodIMDS`.
        let is_hidden = |group: &NodeGroup| {
            !is_cni && group.instances().is_some_and(|instances| instances.hides_metadata_from_pods)
        };
        let least = declared
            .iter()
            .map(|group| if is_hidden(group) { NodeGrant::No } else { self.declared_grant(group, policies) })
            .chain(others)
            .chain(unmanaged)
            .min();
        least.unwrap_or(if is_cni { NodeGrant::Yes } else { NodeGrant::No })
    }

    fn declared_grant(&self, group: &NodeGroup, policies: &[PolicyArn]) -> NodeGrant {
        let iam = &group.iam;
        let named = iam.instance_role_name.as_ref().map(|name| self.seen.roles.ask(name));
        let foreign =
            named.filter(|seen| seen.present().is_some_and(|live| !self.is_in_charge_of(live.arn.name(), &live.tags)));
        if let Some(seen) = iam.instance_role_arn.as_ref().map(|arn| self.live_role(arn)).or(foreign) {
            return self.live_grant(seen, policies);
        }
        let mut grants = Grants::default();
        self.grant(&mut grants, &iam.permissions, None);
        let by_default = |policy: &PolicyArn| {
            iam.permissions.arns.is_empty()
                && (policy.name() == CNI_POLICY || DEFAULT_POLICIES.contains(&policy.name()))
        };
        let has_efs = iam.permissions.presets.contains(&Preset::Efs)
            && policies.iter().all(|policy| policy.name() == "AmazonEFSCSIDriverPolicy");
        if has_efs || policies.iter().all(by_default) {
            return NodeGrant::Yes;
        }
        self.grant_of(&grants.attached, iam.permissions.inline.is_some(), policies)
    }

    fn live_grant(&self, role: Seen<LiveRole>, policies: &[PolicyArn]) -> NodeGrant {
        role.present().map_or(NodeGrant::Perhaps, |live| {
            self.grant_of(&live.grants.attached, !live.grants.inline.is_empty(), policies)
        })
    }

    fn covers<'p>(&self, mut attached: impl Iterator<Item = &'p PolicyArn>, wanted: &PolicyArn) -> bool {
        !(self.cluster.ipv6 && wanted.name() == CNI_POLICY)
            && attached.any(|has| has.name().trim_end_matches("V2") == wanted.name())
    }

    /// Whether a role, as it will be after the run, has `policies`.
    pub(super) fn role_grant(&self, arn: &RoleArn, policies: &[PolicyArn]) -> NodeGrant {
        let live = self.live_role(arn);
        let Some(planned) = self.planned_grants(arn) else { return self.live_grant(live, policies) };
        let kept = live
            .present()
            .map(|live| live.grants.clone().without(&dropped_policies(planned, live)))
            .unwrap_or_default();
        let attached = planned.attached.union(&kept.attached).cloned().collect();
        self.grant_of(&attached, !planned.inline.is_empty() || !kept.inline.is_empty(), policies)
    }

    fn grant_of(&self, attached: &BTreeSet<PolicyArn>, has_inline: bool, policies: &[PolicyArn]) -> NodeGrant {
        if policies.iter().all(|policy| self.covers(attached.iter(), policy)) {
            NodeGrant::Yes
        } else if has_inline || attached.iter().any(is_open_ended) {
            NodeGrant::Perhaps
        } else {
            NodeGrant::No
        }
    }
}

/// A policy whose name does not tell what it allows.
fn is_open_ended(policy: &PolicyArn) -> bool {
    !policy.is_aws_managed()
        || ["AdministratorAccess", "PowerUserAccess", "AmazonEC2FullAccess"].contains(&policy.name())
}
