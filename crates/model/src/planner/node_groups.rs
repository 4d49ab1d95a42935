//! Node groups: those to create, and how those that exist compare with the file.

use std::collections::BTreeMap;

use super::{Planner, addons::ChosenAddon, roles::RoleUse};
use crate::{
    TextMap,
    code::Code,
    comma_list,
    decide::{self, Decision, Nodes},
    desired::{Desired, DesiredGroup},
    known_addons::VPC_CNI,
    live::{LiveGroup, LiveTemplate, Status, TemplateVersion},
    missing_entries,
    order::Slot,
    ownership::Record,
    plan::{Kind, Need, Stage},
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
