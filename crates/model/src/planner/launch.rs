//! Where a new group's instances launch, and from what: subnets, image type and launch template.

use std::collections::BTreeSet;

use super::Planner;
use crate::{
    code::Code,
    comma_list,
    desired::DesiredTemplate,
    live::{Accelerator, InstanceKind},
    names,
    observed::Seen,
    problem::Problem,
    spec::NodeGroup,
};

impl Planner<'_> {
    /// As in eksctl, nodes go in the public subnets. EKS needs those to hand out public addresses.
    pub(super) fn subnets_for(&mut self, group: &NodeGroup) -> Vec<String> {
        let seen = self.seen.subnets.ask(());
        self.must_be_readable(&group.name, seen.error());
        let subnets = seen.present().map_or(&[][..], Vec::as_slice);
        let public: Vec<String> =
            subnets.iter().filter(|subnet| subnet.assigns_public_addresses).map(|subnet| subnet.id.clone()).collect();
        if public.is_empty() {
            self.findings.notice(
                Code::PrivateSubnetsUsed,
                &group.name,
                "the cluster has no public subnets, so the nodes go in its private ones",
            );
            return self.cluster.subnet_ids.clone();
        }
        public
    }

    pub(super) fn ami_type_for(&mut self, group: &NodeGroup) -> String {
        let path = format!("{}.instanceTypes", group.path);
        let mut kinds = BTreeSet::new();
        for name in &group.instance_types {
            let seen = self.seen.instance_types.ask(name);
            self.not_checked(&group.name, &format!("the instance type {name}"), seen.error());
            if let Seen::Absent = seen {
                let message = format!("EC2 offers no instance type {name} in {}", self.cluster.region);
                let fix = "Correct it; `aws ec2 describe-instance-type-offerings` lists those on offer.";
                self.findings.problem(Problem::new(Code::UnknownInstanceType, &group.name, message, fix).at(&path));
            }
            kinds.insert(seen.present().copied().unwrap_or_else(|| guess_kind(name)));
        }
        let arm = kinds.iter().any(|kind| kind.arm);
        let accelerators: BTreeSet<Accelerator> = kinds.iter().filter_map(|kind| kind.accelerator).collect();
        if kinds.iter().any(|kind| kind.arm != arm) || accelerators.len() > 1 {
            let message = format!("no one image runs on all of {}", comma_list(&group.instance_types));
            let fix = "Put x86, ARM, NVIDIA and Neuron instance types in separate node groups.";
            self.findings.problem(Problem::new(Code::MixedInstanceTypes, &group.name, message, fix).at(&path));
        }
        let variant = match accelerators.first() {
            Some(Accelerator::Nvidia) => "NVIDIA",
            Some(Accelerator::Neuron) => "NEURON",
            None => "STANDARD",
        };
        format!("AL2023_{}_{variant}", if arm { "ARM_64" } else { "x86_64" })
    }

    pub(super) fn template_for(&self, group: &NodeGroup) -> DesiredTemplate {
        let mut instance_tags = self.spec.metadata.tags.clone();
        instance_tags.extend(group.tags.clone());
        instance_tags.entry("Name".into()).or_insert(format!("{}-{}-Node", self.cluster.name, group.name));
        DesiredTemplate {
            name: names::generated(&self.cluster.name, &self.cluster.region, &format!("template/{}", group.name)),
            tags: self.tags_for(&group.name, &group.tags),
            data: DesiredTemplate::data_for(&group.volume, &instance_tags),
        }
    }
}

/// For when EC2 cannot be asked. A `g` after the generation's digit means Graviton.
fn guess_kind(instance_type: &str) -> InstanceKind {
    let family = instance_type.split(['.', '-']).next().unwrap_or_default();
    let (series, rest) = family.split_at(family.find(|c: char| c.is_ascii_digit()).unwrap_or(family.len()));
    let accelerator = match series {
        "p" | "g" | "gr" if family != "g4ad" => Some(Accelerator::Nvidia),
        "inf" | "trn" => Some(Accelerator::Neuron),
        _ => None,
    };
    InstanceKind { arm: family == "a1" || rest.contains('g'), accelerator }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_the_architecture() {
        for (name, arm, accelerator) in [
            ("m6i.large", false, None),
            ("m7g.large", true, None),
            ("im4gn.xlarge", true, None),
            ("a1.medium", true, None),
            ("g5.xlarge", false, Some(Accelerator::Nvidia)),
            ("g5g.xlarge", true, Some(Accelerator::Nvidia)),
            ("g4ad.xlarge", false, None),
            ("inf2.xlarge", false, Some(Accelerator::Neuron)),
        ] {
            assert_eq!(guess_kind(name), InstanceKind { arm, accelerator }, "{name}");
        }
    }
}
