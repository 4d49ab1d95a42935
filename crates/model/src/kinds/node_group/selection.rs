//! Which instance types an `instanceSelector` comes to.

use std::cmp::Reverse;

use super::spec::Selector;
use crate::{
    base::{code::Code, text::comma_list},
    kinds::node_group::{
        choose::GroupChooser,
        live::{Accelerator, InstanceKind, LiveGroup},
        spec::NodeGroup,
    },
};

/// As many as EKS takes for a group.
const MAX_TYPES: usize = 20;

/// The part of a selector that EC2 can filter by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hardware {
    pub architecture: &'static str,
    pub cpus: Option<i32>,
    pub memory_mib: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OfferedType {
    pub name: String,
    pub kind: InstanceKind,
    pub gpus: i32,
    pub neuron_devices: i32,
}

/// The 7 of `m7i.large`.
fn generation(name: &str) -> Option<char> {
    name.chars().find(char::is_ascii_digit)
}

impl GroupChooser<'_, '_> {
    /// The group's instance types. One that exists keeps those that it has while they fit, since AWS adds new ones
    /// and EKS can change them only by replacing the group.
    pub fn instance_types(&mut self, group: &NodeGroup, live: Option<&LiveGroup>) -> Vec<String> {
        let Some(selector) = &group.instance_selector else { return group.instance_types.clone() };

        let Some(offered) = self.nodes.seen.offered.ask(selector.hardware()).present() else {
            return group.instance_types.clone();
        };
        let mut fitting = fitting(selector, offered);
        let strays =
            |names: &[String]| comma_list(names.iter().filter(|name| fitting.iter().all(|it| it.name != **name)));
        if !group.instance_types.is_empty() {
            if let Some(strays) = Some(strays(&group.instance_types)).filter(|it| !it.is_empty()) {
                let message = format!("`instanceSelector` does not match {strays}");
                self.refuse(
                    group,
                    Code::ConflictingFields,
                    "instanceSelector",
                    message,
                    "Keep either it or the instance types.",
                );
            }
            return group.instance_types.clone();
        }
        if let Some(live) = live.filter(|it| !it.instance_types.is_empty() && strays(&it.instance_types).is_empty()) {
            return live.instance_types.clone();
        }
        let is_ipv6 = self.draft.cluster.ipv6;
        fitting.retain(|it| !(is_ipv6 && it.kind.is_xen) && (!group.has_efa() || it.kind.efa_cards > 0));
        // One image must run on all of them, and nobody wants GPUs that were not asked for.
        let class = |it: &OfferedType| (it.gpus > 0 && it.kind.accelerator.is_none(), it.kind.accelerator);
        let plainest = fitting.iter().map(|it| class(it)).min();
        fitting.retain(|it| Some(class(it)) == plainest);
        fitting.sort_by_key(|it| (Reverse(generation(&it.name)), &it.name));
        let mut names: Vec<String> = fitting.iter().take(MAX_TYPES).map(|it| it.name.clone()).collect();
        names.sort();
        if names.is_empty() {
            let message = format!("no instance type of {} matches it", self.draft.cluster.region);
            self.refuse(
                group,
                Code::UnknownInstanceType,
                "instanceSelector",
                message,
                "Loosen it. `vCPUs` and `memory` must match exactly.",
            );
        } else if fitting.len() > MAX_TYPES {
            let message = format!(
                "{} instance types match, so it gets the {MAX_TYPES} newest; `allow` and `deny` narrow the choice",
                fitting.len()
            );
            self.draft.findings.notice(Code::TypesSelected, &group.name, message);
        }
        names
    }
}

impl Selector {
    pub fn hardware(&self) -> Hardware {
        Hardware { architecture: self.cpu_architecture, cpus: self.cpus, memory_mib: self.memory_mib }
    }

    /// Some of the types that it matches, from which to tell the zones that suit it.
    pub fn sample(&self, offered: &[OfferedType]) -> Vec<String> {
        let mut all = fitting(self, offered);
        all.sort_by_key(|it| (Reverse(generation(&it.name)), &it.name));
        all.into_iter().take(MAX_TYPES).map(|it| it.name.clone()).collect()
    }
}

fn fitting<'o>(selector: &Selector, offered: &'o [OfferedType]) -> Vec<&'o OfferedType> {
    let has_its_devices = |it: &&OfferedType| {
        // EC2 counts a share of a GPU as none.
        let has_its_gpus = |count| it.gpus == count && (count > 0 || it.kind.accelerator != Some(Accelerator::Nvidia));
        selector.gpus.is_none_or(has_its_gpus) && selector.neuron_devices.is_none_or(|count| it.neuron_devices == count)
    };
    selector.admitted(offered.iter().filter(has_its_devices), |it| &it.name)
}
