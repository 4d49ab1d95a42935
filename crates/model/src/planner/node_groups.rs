//! Node groups and their roles.

use std::collections::BTreeMap;

use super::{
    Planner,
    addons::ChosenAddon,
    compute::other_cni,
    roles::{RoleUse, RoleWish},
};
use crate::{
    TextMap,
    arn::{PolicyArn, RoleArn},
    code::Code,
    comma_list,
    decide::{self, Decision, Nodes},
    desired::{Desired, DesiredGroup, Grants},
    known_addons::{self, CNI_POLICY, VPC_CNI},
    live::{LiveGroup, LiveRole, LiveTemplate, Status, TemplateVersion},
    missing_entries,
    observed::Seen,
    order::Slot,
    ownership::Record,
    plan::{Kind, Need, Stage},
    policy::trust::Trustee,
    problem::Problem,
    spec::{NodeGroup, Taint},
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

impl<'a> Planner<'a> {
    pub(super) fn plan_node_groups(&mut self, addons: &[ChosenAddon], slots: &BTreeMap<String, Slot>) {
        let cni = addons.iter().find(|addon| addon.name() == VPC_CNI);
        let cni_is_on_irsa = match cni {
            Some(cni) => cni.identity.role.on_create().is_some(),
            None => self.inventory.addons.get(VPC_CNI).is_some_and(|live| live.role.is_some()),
        };
        let mut new_groups = Vec::new();
        for group in &self.spec.managed_node_groups {
            match self.inventory.groups.get(&group.name).filter(|live| live.status != Status::Deleting) {
                Some(live) => self.plan_existing_group(group, live, cni_is_on_irsa),
                None => {
                    self.plan_new_group(group, cni_is_on_irsa, slots);
                    new_groups.push(group.name.as_str());
                }
            }
        }
        if new_groups.is_empty() {
            return;
        }
        if cni.is_none() {
            self.check_for_a_cni(&new_groups);
        }
        let is_declared = |name: &&&str| self.spec.managed_node_groups.iter().any(|group| group.name == **name);
        let strangers = comma_list(self.compute.foreign_groups.iter().filter(|name| !is_declared(name)));
        if !strangers.is_empty() {
            let message = format!(
                "creating {} beside {strangers}, which the file does not name and fitout leaves running",
                comma_list(new_groups)
            );
            self.findings.notice(Code::ForeignNodeGroups, "managedNodeGroups", message);
        }
    }

    fn check_for_a_cni(&mut self, new_groups: &[&str]) {
        let is_installed = self.inventory.addons.get(VPC_CNI).is_some_and(|live| live.status != Status::CreateFailed);
        let has_working_nodes = self.compute.has_nodes && !self.cluster.auto_mode;
        if is_installed || has_working_nodes || other_cni(self.seen).is_some() {
            return;
        }
        match known_addons::known(VPC_CNI).map_or(Seen::Absent, |cni| self.workload(cni, cni.namespace)) {
            Seen::Present(_) => {}
            Seen::Unknown(error) => self.not_checked(
                "managedNodeGroups",
                "that the cluster has a CNI, without which nodes never become Ready",
                error,
            ),
            Seen::Absent => {
                let message = format!(
                    "the cluster has no CNI, so the nodes of {} would never become Ready",
                    comma_list(new_groups)
                );
                let fix = "List vpc-cni and kube-proxy under `addons`, or install your own CNI first.";
                self.findings
                    .problem(Problem::new(Code::NoCni, "managedNodeGroups", message, fix).at("managedNodeGroups"));
            }
        }
    }

    fn plan_new_group(&mut self, group: &NodeGroup, cni_is_on_irsa: bool, slots: &BTreeMap<String, Slot>) {
        let id = Kind::NodeGroup.named(&group.name);
        let role = self.node_role(group, None, cni_is_on_irsa);
        let path = format!("{}.iam.instanceRoleARN", group.path);
        self.use_role(RoleUse {
            arn: role.clone(),
            trustee: Some(Trustee::Nodes),
            user: id.clone(),
            is_new: true,
            path,
        });
        self.check_node_policies(group);
        let mut tags = self.tags_for(&group.name, &group.tags);
        tags.extend(Record::Labels.tags(&TextMap::new(), group.labels.keys()));
        tags.extend(Record::Taints.tags(&TextMap::new(), group.taints.iter().map(Taint::identity)));
        let desired = DesiredGroup {
            name: group.name.clone(),
            role,
            subnets: self.subnets_for(group),
            ami_type: self.ami_type_for(group),
            instance_types: group.instance_types.clone(),
            spot: group.spot,
            sizes: group.sizes,
            labels: group.labels.clone(),
            taints: group.taints.clone(),
            tags,
            template: self.template_for(group),
        };
        let template = self.seen.templates.ask(TemplateVersion::latest(&desired.template.name));
        self.must_be_readable(&group.name, template.error());
        self.add_task(
            id.clone(),
            Stage::NodeGroups,
            Desired::NodeGroup(Some(Box::new(desired.clone()))),
            Nodes::Available,
            |situation| {
                // A pass stops to read the template's version. The plan shows what follows that, too.
                let written = LiveTemplate { number: "1".into(), description: desired.template.description() };
                let decisions = [template.present(), Some(&written)]
                    .map(|template| decide::node_group(Some(&desired), None, template, situation));
                match decisions {
                    [Decision::Act(first), Decision::Act(then)]
                        if template.present().is_none_or(|live| live.description != written.description) =>
                    {
                        Decision::Act([first, then].concat())
                    }
                    [first, _] => first,
                }
            },
        );
        for (name, _) in slots.iter().filter(|(_, slot)| slot.holds_nodes) {
            self.require(&id, Need { task: Kind::Addon.named(name), installed_is_enough: true });
        }
    }

    fn node_role(&mut self, group: &NodeGroup, current: Option<&RoleArn>, cni_is_on_irsa: bool) -> RoleArn {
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

    fn check_node_policies(&mut self, group: &NodeGroup) {
        let has =
            |name: &str| self.declared_grant(group, &[self.cluster.partition.managed_policy(name)]) != NodeGrant::No;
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
        let is_ours = |name: &str| self.inventory.groups.get(name).is_none_or(|live| self.owner.owns(&live.tags));
        let declared: Vec<&NodeGroup> =
            self.spec.managed_node_groups.iter().filter(|group| is_ours(&group.name)).collect();
        let others =
            self.inventory.groups.iter().filter(|(name, _)| !declared.iter().any(|group| group.name == **name));
        let others = others.map(|(_, live)| {
            live.role.as_ref().map_or(NodeGrant::Perhaps, |arn| self.live_grant(self.live_role(arn), policies))
        });
        // Nodes that others make, now or later, carry the CNI policy by convention.
        let unmanaged =
            self.compute.has_unmanaged_nodes.then_some(if is_cni { NodeGrant::Yes } else { NodeGrant::Perhaps });
        let least =
            declared.iter().map(|group| self.declared_grant(group, policies)).chain(others).chain(unmanaged).min();
        least.unwrap_or(if is_cni { NodeGrant::Yes } else { NodeGrant::No })
    }

    fn declared_grant(&self, group: &NodeGroup, policies: &[PolicyArn]) -> NodeGrant {
        let iam = &group.iam;
        let named = iam.instance_role_name.as_ref().map(|name| self.seen.roles.ask(name));
        let foreign = named.filter(|seen| seen.present().is_some_and(|live| !self.owner.owns(&live.tags)));
        if let Some(seen) = iam.instance_role_arn.as_ref().map(|arn| self.live_role(arn)).or(foreign) {
            return self.live_grant(seen, policies);
        }
        let listed = &iam.permissions.arns;
        let by_default = |name: &str| listed.is_empty() && (name == CNI_POLICY || DEFAULT_POLICIES.contains(&name));
        if policies.iter().all(|policy| by_default(policy.name()) || self.covers(listed.iter(), policy)) {
            NodeGrant::Yes
        } else if iam.permissions.inline.is_some() || listed.iter().any(is_open_ended) {
            NodeGrant::Perhaps
        } else {
            NodeGrant::No
        }
    }

    fn live_grant(&self, role: Seen<LiveRole>, policies: &[PolicyArn]) -> NodeGrant {
        match role.present() {
            Some(live) if policies.iter().all(|policy| self.covers(live.attached.iter(), policy)) => NodeGrant::Yes,
            Some(live) if live.inline.is_empty() && !live.attached.iter().any(is_open_ended) => NodeGrant::No,
            _ => NodeGrant::Perhaps,
        }
    }

    fn covers<'p>(&self, mut attached: impl Iterator<Item = &'p PolicyArn>, wanted: &PolicyArn) -> bool {
        !(self.cluster.ipv6 && wanted.name() == CNI_POLICY)
            && attached.any(|has| has.name().trim_end_matches("V2") == wanted.name())
    }

    fn plan_existing_group(&mut self, group: &NodeGroup, live: &'a LiveGroup, cni_is_on_irsa: bool) {
        let mut differences = differences(group, live);
        if self.owner.owns(&live.tags) {
            let role = self.node_role(group, live.role.as_ref(), cni_is_on_irsa);
            differences.extend((live.role.as_ref() != Some(&role)).then(|| "the node role".to_owned()));
            let template = live.template.clone().and_then(|version| self.seen.templates.ask(version).present());
            if template.is_some_and(|template| template.description != self.template_for(group).description()) {
                differences.push("the volume or the instances' tags".into());
            }
            let dropped_labels = live
                .labels
                .keys()
                .filter(|key| Record::Labels.contains(&live.tags, key) && !group.labels.contains_key(*key));
            differences.extend(dropped_labels.map(|key| format!("label {key} removed")));
            let is_dropped = |taint: &&Taint| {
                Record::Taints.contains(&live.tags, &taint.identity()) && !group.taints.contains(taint)
            };
            differences.extend(live.taints.iter().filter(is_dropped).map(|taint| format!("taint {taint} removed")));
            if !differences.is_empty() && live.status != Status::CreateFailed {
                let message = format!(
                    "fitout does not change a node group once it exists, and the file differs: {}",
                    comma_list(&differences)
                );
                let fix = "Give the changed group a new name, undo the change, or pass --allow node-group-changed to leave the group as it is.";
                self.findings.problem(Problem::new(Code::NodeGroupChanged, &group.name, message, fix).at(&group.path));
            }
        } else if !differences.is_empty() {
            let message =
                format!("not changed, since fitout did not create it. The file differs: {}", comma_list(differences));
            self.findings.notice(Code::ForeignDiffers, &group.name, message);
        }
        self.add_task(
            Kind::NodeGroup.named(&group.name),
            Stage::NodeGroups,
            Desired::NodeGroup(None),
            Nodes::Available,
            |situation| decide::node_group(None, Some(live), None, situation),
        );
    }
}

/// A policy whose name does not tell what it allows.
fn is_open_ended(policy: &PolicyArn) -> bool {
    !policy.is_aws_managed()
        || ["AdministratorAccess", "PowerUserAccess", "AmazonEC2FullAccess"].contains(&policy.name())
}

/// The desired size is left out: once a group exists, it belongs to the autoscaler.
fn differences(group: &NodeGroup, live: &LiveGroup) -> Vec<String> {
    let changed =
        |field: &str, has: String, wanted: String| (has != wanted).then(|| format!("{field} {has} → {wanted}"));
    // A group whose launch template sets the instance type reports none.
    let types = changed("instanceTypes", live.instance_types.join("/"), group.instance_types.join("/"))
        .filter(|_| !live.instance_types.is_empty());
    let labels = missing_entries(&group.labels, &live.labels)
        .into_iter()
        .filter(|(key, _)| !key.starts_with("alpha.eksctl.io/"));
    [
        types,
        changed("spot", live.spot.to_string(), group.spot.to_string()),
        changed("minSize", live.sizes.min.to_string(), group.sizes.min.to_string()),
        changed("maxSize", live.sizes.max.to_string(), group.sizes.max.to_string()),
    ]
    .into_iter()
    .flatten()
    .chain(labels.map(|(key, value)| format!("label {key}={value}")))
    .chain(group.taints.iter().filter(|taint| !live.taints.contains(taint)).map(|taint| format!("taint {taint}")))
    .collect()
}
