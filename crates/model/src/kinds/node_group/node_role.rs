//! The role of a group's nodes.

use super::{choose::GroupChooser, spec::NodeGroup};
use crate::{
    base::{
        arn::RoleArn,
        code::Code,
        names,
        ownership::Record,
        policy::{CNI_POLICY, trust::Trustee},
        problem::Problem,
        text::{TextMap, comma_list},
    },
    engine::draft::Draft,
    kinds::role::{Allowed, Grants, LiveRole, RoleRequest, Roles},
};

const WORKER_POLICY: &str = "AmazonEKSWorkerNodePolicy";

pub const DEFAULT_POLICIES: [&str; 3] =
    [WORKER_POLICY, "AmazonEC2ContainerRegistryPullOnly", "AmazonSSMManagedInstanceCore"];

/// How vpc-cni gets its credentials once the run is over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CniCredentials {
    Irsa,
    PodIdentity,
    NodeRole,
}

impl GroupChooser<'_, '_> {
    /// As in eksctl, a new role has the policy unless the CNI is on IRSA. One that does without is not widened.
    fn needs_cni_policy(&self, group: &NodeGroup, current: Option<&RoleArn>) -> bool {
        if self.cni.credentials != CniCredentials::PodIdentity {
            return self.cni.credentials == CniCredentials::NodeRole;
        }
        let generated =
            || names::generated(&self.draft.cluster.name, &self.draft.cluster.region, &format!("node/{}", group.name));
        let name =
            group.iam.instance_role_name.clone().or(current.map(|it| it.name().into())).unwrap_or_else(generated);
        let mut grants = Grants::default();
        grants.add_recommended(&[self.draft.cluster.partition.managed_policy(CNI_POLICY)], self.draft.cluster);
        let is_on_record =
            |live: &LiveRole| grants.policies().keys().any(|policy| Record::Policies.contains(&live.tags, policy));
        self.roles.seen.by_name.ask(name).present().is_none_or(is_on_record)
    }

    pub fn node_role(&mut self, group: &NodeGroup, current: Option<&RoleArn>) -> RoleArn {
        if let Some(arn) = &group.iam.instance_role_arn {
            return arn.clone();
        }
        let mut grants = Grants::of(&group.iam.permissions, self.draft.cluster);
        if group.iam.permissions.arns.is_empty() {
            let names = DEFAULT_POLICIES.into_iter().chain(self.needs_cni_policy(group, current).then_some(CNI_POLICY));
            grants.add_recommended(
                &names.map(|name| self.draft.cluster.partition.managed_policy(name)).collect::<Vec<_>>(),
                self.draft.cluster,
            );
        }
        if group.instances().is_some_and(|instances| instances.ssh.enable_ssm) {
            grants.attached.insert(self.draft.cluster.partition.managed_policy("AmazonSSMManagedInstanceCore"));
        }
        let request = RoleRequest {
            entry: format!("node/{}", group.name),
            name: group.iam.instance_role_name.clone(),
            trustees: vec![Trustee::Nodes],
            grants,
            tags: TextMap::new(),
            path: format!("{}.iam", group.path),
        };
        self.roles.role_for(self.draft, request, current)
    }
}

pub fn check_node_policies(draft: &mut Draft, roles: &Roles, group: &NodeGroup, role: &RoleArn) {
    let has = |name: &str| roles.will_allow(role, &[draft.cluster.partition.managed_policy(name)]) != Allowed::No;
    let can_pull = ["PullOnly", "ReadOnly", "PowerUser", "FullAccess"]
        .iter()
        .any(|level| has(&format!("AmazonEC2ContainerRegistry{level}")));
    let missing =
        [(!has(WORKER_POLICY)).then_some(WORKER_POLICY), (!can_pull).then_some("AmazonEC2ContainerRegistryPullOnly")];
    let missing = comma_list(missing.into_iter().flatten());
    if !missing.is_empty() {
        let message = format!("the node role lacks {missing}, so the nodes could not join");
        let fix = "Give the role those policies. `attachPolicyARNs` replaces the default set, so it must list them.";
        draft.findings.problem(
            Problem::new(Code::NodeRoleIncomplete, &group.name, message, fix).at(&format!("{}.iam", group.path)),
        );
    }
}
