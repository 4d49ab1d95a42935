//! Node groups: those to create, and how those that exist compare with the file.

use std::collections::BTreeMap;

use super::{Planner, addons::ChosenAddon, launch::Launching, roles::RoleUse, subnets::SubnetWish};
use crate::{
    TextMap,
    code::Code,
    comma_list,
    decide::{self, Decision, GroupView, Nodes},
    desired::{Desired, DesiredGroup, Template},
    known_addons::VPC_CNI,
    live::{LiveGroup, Status, TemplateVersion},
    missing_entries,
    order::Slot,
    ownership::Record,
    plan::{Kind, Need, Stage, Until},
    policy::trust::Trustee,
    problem::Problem,
    spec::{NodeGroup, Taint},
};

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
                    new_groups.push(group);
                }
            }
        }
        self.check_cni(&new_groups);
        let is_declared = |name: &&&str| self.spec.managed_node_groups.iter().any(|group| group.name == **name);
        let strangers = comma_list(self.compute.foreign_groups.iter().filter(|name| !is_declared(name)));
        if !strangers.is_empty() && !new_groups.is_empty() {
            let message = format!(
                "creating {} beside {strangers}, which the file does not name and fitout leaves running",
                comma_list(new_groups.iter().map(|group| &group.name))
            );
            self.findings.notice(Code::ForeignNodeGroups, "managedNodeGroups", message);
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
        let wish = SubnetWish {
            resource: &group.name,
            path: &group.path,
            named: &group.subnets,
            zones: &group.availability_zones,
            private: group.private_networking,
        };
        let subnets = self.subnets_for(&wish);
        let Launching { template, ami_type, instance_types } = self.launching(group);
        let is_capacity_block = group.instances().is_some_and(|instances| instances.instance_market_options.is_some());
        let desired = DesiredGroup {
            name: group.name.clone(),
            role,
            subnets: subnets.iter().map(|subnet| subnet.id.clone()).collect(),
            ami_type,
            release_version: group.release_version.clone(),
            instance_types,
            capacity_type: if is_capacity_block {
                "CAPACITY_BLOCK"
            } else if group.spot {
                "SPOT"
            } else {
                "ON_DEMAND"
            }
            .into(),
            update_config: group.update_config,
            repair: group.node_repair_config.clone(),
            sizes: group.sizes,
            labels: group.labels.clone(),
            taints: group.taints.clone(),
            tags,
            template,
        };
        let mut view = GroupView::default();
        if let Template::Generated(template) = &desired.template {
            let live = self.seen.templates.ask(TemplateVersion::latest(&template.name));
            self.must_be_readable(&group.name, live.error());
            view.template = live.present().cloned();
            view.has_key =
                template.key.as_ref().is_some_and(|key| self.seen.key_pairs.ask(&key.name).present().is_some());
            view.ssh_group =
                template.ssh_group.as_ref().and_then(|it| self.seen.security_groups.ask(&it.name).present().cloned());
        }
        let steps = view.all_steps(&desired);
        self.add_task(
            id.clone(),
            Stage::NodeGroups,
            Desired::NodeGroup(Some(Box::new(desired))),
            Nodes::Available,
            |_| Decision::Act(steps),
        );
        self.require_eni_configs(group, &subnets);
        for (name, _) in slots.iter().filter(|(_, slot)| slot.holds_nodes) {
            self.require(&id, Need { task: Kind::Addon.named(name), until: Until::Installed });
        }
    }

    fn plan_existing_group(&mut self, group: &NodeGroup, live: &'a LiveGroup, cni_is_on_irsa: bool) {
        let mut differences = differences(group, live);
        if self.owner.owns(&live.tags) {
            let role = self.node_role(group, live.role.as_ref(), cni_is_on_irsa);
            differences.extend((live.role.as_ref() != Some(&role)).then(|| "the node role".to_owned()));
            let template = live.template.clone().and_then(|version| self.seen.templates.ask(version).present());
            let wanted = group
                .instances()
                .map(|instances| self.generated_template(group, instances))
                .filter(|(_, problem)| problem.is_none());
            if template.zip(wanted).is_some_and(|(live, (wanted, _))| live.description != wanted.description()) {
                differences.push("its launch template's settings".into());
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
            |situation| decide::node_group(None, Some(live), &GroupView::default(), situation),
        );
    }
}

/// The desired size is left out: once a group exists, it belongs to the autoscaler.
fn differences(group: &NodeGroup, live: &LiveGroup) -> Vec<String> {
    let changed =
        |field: &str, has: String, wanted: String| (has != wanted).then(|| format!("{field} {has} → {wanted}"));
    // A group whose launch template sets the instance type reports none.
    let types = changed("instanceTypes", live.instance_types.join("/"), group.instance_types.join("/"))
        .filter(|_| !live.instance_types.is_empty() && !group.instance_types.is_empty());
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
