//! Which of EKS's images a group's instance types need.

use std::collections::BTreeSet;

use super::{
    choose::GroupChooser,
    desired::DesiredGroup,
    live::{Accelerator, GroupReads, InstanceKind, LiveGroup},
    spec::{AmiFamily, NodeGroup},
};
use crate::{
    base::{code::Code, text::comma_list, version::Version},
    engine::{draft::Draft, questions::Seen},
};

pub const LAST_WITH_AMAZON_LINUX_2: u64 = 32;

impl GroupChooser<'_, '_> {
    /// Where the run may come later than its plan, names the release. EKS would take whichever is the newest by then.
    pub fn fix_image_release(&mut self, desired: &mut DesiredGroup) {
        let (options, version) = (self.draft.options, &self.draft.cluster.version);
        let is_open = (options.is_reviewed || options.rollout.is_some()) && desired.release_version.is_none();
        if let Some(name) = desired.ami_type.as_ref().filter(|_| is_open).and_then(|it| release_parameter(it, version))
        {
            desired.release_version =
                newest_release(self.draft, self.nodes.seen, &desired.name, name, options.rollout.is_some());
        }
    }

    /// For a group whose Kubernetes version stays.
    pub fn refresh_image(&mut self, desired: &mut DesiredGroup, live: &LiveGroup) {
        let parameter = release_parameter(&live.ami_type, &live.version);
        let newest = parameter.and_then(|name| newest_release(self.draft, self.nodes.seen, &desired.name, name, true));
        desired.release_version = newest.filter(|release| !live.is_newer_than(release));
    }

    pub fn ami_type_for(&mut self, group: &NodeGroup, instance_types: &[String], has_image: bool) -> Option<String> {
        let mut kinds = BTreeSet::new();
        for name in instance_types {
            let seen = self.nodes.seen.instance_types.try_ask(name);
            self.draft.not_checked(&group.name, &format!("the instance type {name}"), seen.error());
            if let Some(error) = seen.error().filter(|_| !has_image) {
                let message = format!("the image depends on what kind of instance {name} is, and {error}");
                let fix = "Allow ec2:DescribeInstanceTypes, or pass --allow unknown-instance-type to go by the name.";
                self.refuse(group, Code::UnknownInstanceType, "instanceTypes", message, fix);
            }
            if seen.is_absent() {
                let message = format!("EC2 offers no instance type {name} in {}", self.draft.cluster.region);
                self.refuse(
                    group,
                    Code::UnknownInstanceType,
                    "instanceTypes",
                    message,
                    "Correct it; `aws ec2 describe-instance-type-offerings` lists those on offer.",
                );
            }
            if self.draft.cluster.ipv6 && seen.present().is_some_and(|kind| kind.is_xen) {
                let message = format!("pods get IPv6 addresses only on Nitro instances, and {name} is none");
                self.refuse(
                    group,
                    Code::InstanceTypeUnusable,
                    "instanceTypes",
                    message,
                    "Use a newer family, such as t3 or m6i.",
                );
            }
            kinds.insert(seen.present().copied().unwrap_or_else(|| guess_kind(name)));
        }
        let arm = kinds.iter().any(|kind| kind.arm);
        let accelerators: BTreeSet<Accelerator> = kinds.iter().filter_map(|kind| kind.accelerator).collect();
        if kinds.iter().any(|kind| kind.arm != arm) || (accelerators.len() > 1 && !has_image) {
            let message = format!("no one image runs on all of {}", comma_list(instance_types));
            self.refuse(
                group,
                Code::MixedInstanceTypes,
                "instanceTypes",
                message,
                "Put x86, ARM, NVIDIA and Neuron instance types in separate node groups.",
            );
        }
        if group.ami_family.is_windows() && self.draft.cluster.ipv6 {
            self.refuse(
                group,
                Code::ImageNotOffered,
                "amiFamily",
                "Windows nodes cannot join an IPv6 cluster".into(),
                "Use a Linux family.",
            );
        }
        if has_image || matches!(group.ami_family, AmiFamily::Ubuntu(_)) {
            return None;
        }
        let version = &self.draft.cluster.version;
        if group.ami_family == AmiFamily::AmazonLinux2 && Version::kubernetes_minor(version) > LAST_WITH_AMAZON_LINUX_2
        {
            let message = format!("Amazon Linux 2 images end at Kubernetes 1.32, and the cluster runs {version}");
            self.refuse(
                group,
                Code::ImageNotOffered,
                "amiFamily",
                message,
                "Use AmazonLinux2023 or Bottlerocket. For a group that exists, also pass --replace with its name.",
            );
        }
        // Bottlerocket's releases have numbers of their own.
        if let Some(release) = group.pinned_release().filter(|release| {
            !group.ami_family.is_bottlerocket()
                && !release.strip_prefix(version.as_str()).is_some_and(|it| it.starts_with(['.', '-']))
        }) {
            let message =
                format!("the image release {release} is not for Kubernetes {version}, which the cluster runs");
            self.refuse(
                group,
                Code::ImageNotOffered,
                "releaseVersion",
                message,
                "Remove `releaseVersion`, or give one of the cluster's version.",
            );
        }
        let ami_type = ami_type(group.ami_family, arm, accelerators.first().copied());
        if ami_type.is_none() {
            self.refuse(
                group,
                Code::ImageNotOffered,
                "amiFamily",
                format!("EKS has no image of this family for {}", comma_list(instance_types)),
                "Use AmazonLinux2023.",
            );
        }
        ami_type
    }
}

pub fn newest_release(
    draft: &mut Draft,
    seen: &GroupReads,
    group: &str,
    parameter: String,
    is_needed: bool,
) -> Option<String> {
    let newest = match draft.approved_versions() {
        Some(approved) => approved.images.get(&parameter).map_or(Seen::Absent, Seen::Present),
        None if is_needed => seen.image_releases.ask(&parameter),
        None => seen.image_releases.try_ask(&parameter),
    };
    draft.not_checked(group, "its image's newest release, so EKS chooses one", newest.error());
    if newest.is_absent() {
        let message =
            format!("AWS publishes no {parameter} here, so the newest image is not known; `releaseVersion` names one");
        draft.findings.notice(Code::NotChecked, group, message);
    }
    draft.notes.resolved.images.extend(newest.present().map(|release| (parameter, release.clone())));
    newest.present().cloned()
}

fn ami_type(family: AmiFamily, arm: bool, accelerator: Option<Accelerator>) -> Option<String> {
    let (prefix, suffix) = match (family, accelerator) {
        (AmiFamily::AmazonLinux2023, None) => ("AL2023", "_STANDARD"),
        (AmiFamily::AmazonLinux2023, Some(Accelerator::Nvidia)) => ("AL2023", "_NVIDIA"),
        (AmiFamily::AmazonLinux2023, Some(Accelerator::Neuron)) => ("AL2023", "_NEURON"),
        (AmiFamily::AmazonLinux2, None) => ("AL2", ""),
        (AmiFamily::AmazonLinux2, Some(_)) if !arm => ("AL2", "_GPU"),
        (AmiFamily::Bottlerocket, None | Some(Accelerator::Neuron)) => ("BOTTLEROCKET", ""),
        (AmiFamily::Bottlerocket, Some(Accelerator::Nvidia)) => ("BOTTLEROCKET", "_NVIDIA"),
        (AmiFamily::BottlerocketFips, None | Some(Accelerator::Neuron)) => ("BOTTLEROCKET", "_FIPS"),
        (AmiFamily::BottlerocketFips, Some(Accelerator::Nvidia)) => ("BOTTLEROCKET", "_NVIDIA_FIPS"),
        (AmiFamily::Windows(name), _) if !arm => {
            let year = name.trim_matches(char::is_alphabetic);
            return Some(format!("WINDOWS_{}_{year}_x86_64", if name.contains("Core") { "CORE" } else { "FULL" }));
        }
        (AmiFamily::AmazonLinux2 | AmiFamily::Ubuntu(_) | AmiFamily::Windows(_), _) => return None,
    };
    Some(format!("{prefix}_{}{suffix}", if arm { "ARM_64" } else { "x86_64" }))
}

/// The public parameter in which AWS publishes the newest release of an image.
pub fn release_parameter(ami_type: &str, version: &str) -> Option<String> {
    let architecture = if ami_type.contains("ARM_64") { "arm64" } else { "x86_64" };
    let part = |word: &str, part: &'static str| if ami_type.contains(word) { part } else { "" };
    let amazon_linux =
        |variant: String| format!("/aws/service/eks/optimized-ami/{version}/{variant}/recommended/release_version");
    Some(match ami_type.split('_').next()? {
        "AL2023" => {
            amazon_linux(format!("amazon-linux-2023/{architecture}/{}", ami_type.rsplit('_').next()?.to_lowercase()))
        }
        "AL2" => amazon_linux(format!("amazon-linux-2{}{}", part("GPU", "-gpu"), part("ARM_64", "-arm64"))),
        "BOTTLEROCKET" => format!(
            "/aws/service/bottlerocket/aws-k8s-{version}{}{}/{architecture}/latest/image_version",
            part("NVIDIA", "-nvidia"),
            part("FIPS", "-fips")
        ),
        _ => return None,
    })
}

/// For when EC2 cannot say, and the user has overruled that. A `g` after the generation's digit means Graviton.
fn guess_kind(instance_type: &str) -> InstanceKind {
    let family = instance_type.split(['.', '-']).next().unwrap_or_default();
    let (series, rest) = family.split_at(family.find(|c: char| c.is_ascii_digit()).unwrap_or(family.len()));
    let accelerator = match series {
        "p" | "g" | "gr" if family != "g4ad" => Some(Accelerator::Nvidia),
        "inf" | "trn" => Some(Accelerator::Neuron),
        _ => None,
    };
    InstanceKind { arm: family == "a1" || rest.contains('g'), accelerator, is_xen: false, efa_cards: 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_image_has_its_public_parameter() {
        for (ami_type, expected) in [
            (
                "AL2023_ARM_64_NVIDIA",
                "eks/optimized-ami/1.32/amazon-linux-2023/arm64/nvidia/recommended/release_version",
            ),
            ("AL2_x86_64_GPU", "eks/optimized-ami/1.32/amazon-linux-2-gpu/recommended/release_version"),
            ("BOTTLEROCKET_x86_64_NVIDIA_FIPS", "bottlerocket/aws-k8s-1.32-nvidia-fips/x86_64/latest/image_version"),
        ] {
            assert_eq!(release_parameter(ami_type, "1.32"), Some(format!("/aws/service/{expected}")));
        }
        assert_eq!(release_parameter("CUSTOM", "1.32"), None);
    }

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
            assert_eq!(guess_kind(name), InstanceKind { arm, accelerator, is_xen: false, efa_cards: 0 }, "{name}");
        }
    }
}
