//! Nodes never become Ready without a CNI that has credentials, and EKS takes half an hour to say so.

use serde_json::Value;

use super::{
    choose::ChosenAddon,
    desired::Field,
    known::{KUBE_PROXY, VPC_CNI, known},
    plan::PlannedAddons,
    planner::{AddonInputs, AddonPlanner},
};
use crate::{
    base::{
        arn::RoleArn,
        code::Code,
        kind::{Kind, TaskId},
        names::ObjectName,
        policy::{CNI_POLICY, trust::Trustee},
        problem::Problem,
        status::Status,
        text::comma_list,
    },
    engine::{
        plan::{Action, Need},
        questions::Seen,
    },
    file::document::parse_configuration,
    kinds::{
        node_group::{ChosenGroup, CniCredentials, CniOutlook, Groups},
        role::{Allowed, RoleUse},
    },
};

/// vpc-cni's `configurationValues`.
pub struct CniSettings {
    pub before: Value,
    /// Once the add-ons before the nodes are done.
    pub after: Value,
    /// Whether it, and so the definition of an ENIConfig, may be there already.
    pub may_be_installed: bool,
}

impl AddonInputs<'_> {
    pub fn cni_settings(&self, planned: &PlannedAddons) -> CniSettings {
        let live = self.live.get(VPC_CNI);
        let before = live.and_then(|live| parse_configuration(live.configuration.as_deref()?)).unwrap_or_default();
        let after =
            planned.desired.get(VPC_CNI).map_or(before.clone(), |cni| cni.whole_configuration().unwrap_or_default());
        CniSettings { before, after, may_be_installed: self.compute.nodes.any_is_up || live.is_some() }
    }
}

impl<'a> AddonPlanner<'_, 'a> {
    pub fn cni_outlook(&mut self, addons: &[ChosenAddon<'a>]) -> CniOutlook {
        CniOutlook { credentials: self.cni_credentials(addons), is_changing: self.works_on_the_cni(addons) }
    }

    fn cni_credentials(&self, addons: &[ChosenAddon]) -> CniCredentials {
        let unlisted = self
            .inputs
            .live
            .get(VPC_CNI)
            .filter(|live| !(self.draft.options.prune && self.draft.owner.created(&live.tags)));
        let has = match addons.iter().find(|addon| addon.name() == VPC_CNI) {
            Some(cni) => (cni.identity.role.on_create().is_some(), cni.identity.uses_pod_identity),
            None => unlisted.map(|live| (live.role.is_some(), !live.associations.is_empty())).unwrap_or_default(),
        };
        match has {
            (true, _) => CniCredentials::Irsa,
            (false, true) => CniCredentials::PodIdentity,
            (false, false) => CniCredentials::NodeRole,
        }
    }

    /// Whether this run installs, changes or waits for vpc-cni. EKS counts its pods on broken nodes too, so that would
    /// not end while any are there.
    fn works_on_the_cni(&mut self, addons: &[ChosenAddon<'a>]) -> bool {
        let Some(cni) = addons.iter().find(|addon| addon.name() == VPC_CNI) else { return false };
        let Some(live) = cni.live.filter(|live| live.status == Status::Active) else { return true };
        let has_values = live.configuration.as_deref().and_then(parse_configuration).unwrap_or(serde_json::json!({}));
        let values = self.values_of(cni);
        cni.version.as_ref().is_some_and(|version| *version != live.version)
            || (!cni.identity.role.is_kept() && cni.identity.role.wanted() != live.role.as_ref())
            || cni.identity.associations.wanted().is_some_and(|wanted| *wanted != live.associations)
            || (!matches!(values.stated, Field::Keep(_)) && values.whole() != has_values)
    }

    pub fn check_cni(&mut self, planned: &PlannedAddons, groups: &Groups) {
        if self.inputs.has_own_cni(self.draft) {
            return;
        }
        let account = ObjectName::new("kube-system", "aws-node");
        let ids = [
            Kind::Addon.named(VPC_CNI),
            Kind::PodIdentityAssociation.named(&account),
            Kind::ServiceAccount.named(&account),
        ];
        let new_groups: Vec<&ChosenGroup> = groups.chosen.iter().filter(|group| group.live.is_none()).collect();
        let is_changing = ids.iter().any(|id| self.draft.graph.get(id).is_some_and(|task| task.action != Action::None));
        let loses_policies = self.iam.roles.any_loses_policies();
        if new_groups.is_empty() && !is_changing && !loses_policies {
            return;
        }
        // A self-managed CNI gets its role through these.
        for group in &new_groups {
            ids[1..]
                .iter()
                .for_each(|id| self.draft.graph.order(&Kind::NodeGroup.named(&group.name), Need::ready(id.clone())));
        }

        let is_installed = self.inputs.live.get(VPC_CNI).is_some_and(|live| live.is_installed());
        if is_installed || self.draft.graph.contains(&ids[0]) {
            return self.check_cni_credentials(&account, &ids, planned, groups);
        }
        let has_working_nodes = self.inputs.compute.nodes.any_is_up && !self.draft.cluster.auto_mode;
        match known(VPC_CNI).map_or(Seen::Absent, |cni| self.inputs.workload(cni, cni.namespace)) {
            Seen::Present(_) => self.check_cni_credentials(&account, &ids, planned, groups),
            _ if new_groups.is_empty() || has_working_nodes || self.inputs.other_cni().is_some() => {}
            Seen::Unknown(error) => self.draft.not_checked(
                "managedNodeGroups",
                "that the cluster has a CNI, without which nodes never become Ready",
                error,
            ),
            Seen::Absent => {
                let names = comma_list(new_groups.iter().map(|group| &group.name));
                let message = format!("the cluster has no CNI, so the nodes of {names} would never become Ready");
                let fix = "List vpc-cni and kube-proxy under `addons`, or pass --cni external if you install your own.";
                self.draft
                    .findings
                    .problem(Problem::new(Code::NoCni, "managedNodeGroups", message, fix).at("managedNodeGroups"));
            }
        }
    }

    /// Without kube-proxy, or a CNI that does its work, no pod reaches a service. coredns reaches the API through one.
    pub fn check_service_proxy(&mut self, groups: &Groups) {
        let has = |name: &str| self.draft.graph.contains(&Kind::Addon.named(name));
        let is_first_compute =
            groups.chosen.iter().any(|group| group.live.is_none()) && !self.inputs.compute.may_have_nodes();
        if !is_first_compute
            || has(KUBE_PROXY)
            || self.inputs.live.contains_key(KUBE_PROXY)
            || self.inputs.has_own_cni(self.draft)
        {
            return;
        }
        let (has_dns, copy) =
            (has("coredns"), known(KUBE_PROXY).map_or(Seen::Absent, |it| self.inputs.workload(it, it.namespace)));
        self.draft.not_checked("managedNodeGroups", "that the cluster has kube-proxy", copy.error());
        if !copy.is_absent() || self.inputs.other_cni().is_some() {
            return;
        }
        let message = "the cluster has no kube-proxy, so no pod on the new nodes could reach a service";
        match has_dns {
            true => self.draft.findings.problem(
                Problem::new(
                    Code::DependencyMissing,
                    "coredns",
                    format!("{message}, and coredns would never be ready"),
                    "List kube-proxy under `addons`.",
                )
                .at(self.inputs.path_of("coredns")),
            ),
            false => self.draft.findings.notice(Code::DependencyMissing, "managedNodeGroups", message),
        }
    }

    fn check_cni_credentials(
        &mut self,
        account: &ObjectName,
        ids: &[TaskId],
        planned: &PlannedAddons,
        groups: &Groups,
    ) {
        let policy = [self.draft.cluster.partition.managed_policy(CNI_POLICY)];
        let needed = if self.draft.cluster.ipv6 {
            "the CNI's IPv6 permissions, which AmazonEKS_CNI_Policy lacks"
        } else {
            CNI_POLICY
        };
        if let Some(role) = self.role_of_cni(account, planned) {
            if self.iam.roles.will_allow(&role, &policy) == Allowed::No {
                let path = self.inputs.path_of(VPC_CNI);
                let message = format!("vpc-cni would run with the role {}, which does not have {needed}", role.name());
                let fix = "Give the role those permissions, or remove vpc-cni's role and policies from the file so that fitout chooses.";
                self.draft.findings.problem(Problem::new(Code::CniWithoutCredentials, VPC_CNI, message, fix).at(path));
            }
            return;
        }
        let cni = self.inputs.live.get(VPC_CNI);
        let leaves_its_role = cni.is_some_and(|live| live.role.is_some() || !live.associations.is_empty());
        if !leaves_its_role && self.inputs.objects.service_account(account).error().is_some() {
            return;
        }
        let declared = groups
            .chosen
            .iter()
            .filter(|group| leaves_its_role || group.relies_on_its_role(&self.iam.roles))
            .filter_map(|group| {
                Some((&group.name, &group.desired.as_ref()?.role, format!("{}.iam", group.entry.path)))
            });
        let is_declared =
            |name: &String| groups.chosen.iter().any(|group| group.name == *name && group.desired.is_some());
        let others = self.inputs.compute.nodes.groups.iter().filter(|(name, _)| leaves_its_role && !is_declared(name));
        let at_stake: Vec<_> = declared
            .chain(others.filter_map(|(name, live)| Some((name, live.role.as_ref()?, String::new()))))
            .collect();
        for (name, role, path) in at_stake {
            if self.iam.roles.will_allow(role, &policy) == Allowed::No {
                let message =
                    format!("vpc-cni has no role of its own, and this group's node role does not have {needed}");
                let fix = "Give the node role those permissions, or list vpc-cni under `addons` with `useDefaultPodIdentityAssociations: true`.";
                self.draft.findings.problem(Problem::new(Code::CniWithoutCredentials, name, message, fix).at(&path));
            }
            if leaves_its_role {
                self.iam.roles.use_role(RoleUse {
                    arn: role.clone(),
                    trustee: Some(Trustee::Nodes),
                    user: ids[0].clone(),
                    is_new: false,
                    path,
                });
            }
        }
    }

    /// The role that aws-node's pods will have after the run. Pod Identity wins over IRSA.
    fn role_of_cni(&self, account: &ObjectName, planned: &PlannedAddons) -> Option<RoleArn> {
        let (live, desired) = (self.inputs.installed(VPC_CNI), planned.desired.get(VPC_CNI));
        let mut pod_identity = self.iam.associations.live(account).present().map(|live| live.role.clone());
        if let Some(wanted) = desired.and_then(|it| it.associations.wanted()) {
            let is_apart = live.is_none_or(|live| !live.associations.contains_key(&account.name));
            pod_identity = wanted.get(&account.name).cloned().or(pod_identity.filter(|_| is_apart));
        }
        let pod_identity = self.iam.associations.planned.get(account).cloned().or(pod_identity);
        if desired.is_some_and(|it| it.role == Field::Clear) {
            return pod_identity;
        }
        let irsa = (self.iam.accounts.planned.get(account).and_then(Option::as_ref))
            .or(desired.and_then(|it| it.role.on_create()))
            .or(live.and_then(|live| live.role.as_ref()));
        pod_identity.or(irsa.cloned()).or_else(|| self.inputs.objects.annotated_role(account))
    }
}
