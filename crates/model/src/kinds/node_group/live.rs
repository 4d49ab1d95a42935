//! Node groups, their instances and their launch templates, as EKS and EC2 show them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{
    OfferedType,
    desired::DesiredTemplate,
    spec::{Repair, Sizes, Taint, UpdateConfig},
};
use crate::{
    base::{
        arn::RoleArn,
        kind::Kind,
        names::digest,
        status::{Issue, Status},
        text::TextMap,
        version::Version,
    },
    engine::questions::{Questions, reads},
    kinds::node_group::{scaling_group::LiveScalingGroup, selection::Hardware},
};

/// Health codes that EKS can get past by itself. Any other means that the group will not come up.
pub const TRANSIENT_ISSUES: [&str; 5] =
    ["InternalFailure", "ClusterUnreachable", "IamThrottling", "AutoScalingGroupRateLimitExceeded", "Unknown"];

#[derive(Clone, Debug, PartialEq)]
pub struct LiveGroup {
    pub arn: String,
    /// Unix seconds.
    pub created_at: Option<i64>,
    pub status: Status,
    pub issues: Vec<Issue>,
    /// The ids that its issues name.
    pub failed_instances: Vec<String>,
    pub sizes: Sizes,
    pub instance_types: Vec<String>,
    pub capacity_type: String,
    pub ami_type: String,
    pub subnets: Vec<String>,
    /// Of Kubernetes.
    pub version: String,
    pub release_version: String,
    pub update_config: Option<UpdateConfig>,
    /// A part of `updateConfig` that no file can state.
    pub update_strategy: Option<String>,
    pub repair: Option<Repair>,
    pub labels: TextMap,
    pub taints: Vec<Taint>,
    pub tags: TextMap,
    pub role: Option<RoleArn>,
    pub template: Option<TemplateVersion>,
    pub template_id: Option<String>,
    /// In GiB. Only a group with no launch template has one.
    pub disk_size: Option<i32>,
    /// Likewise.
    pub ssh: Option<RemoteAccess>,
    /// The name of its Auto Scaling group.
    pub scaling_group: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RemoteAccess {
    pub key: String,
    /// Security groups. With none, port 22 is open to all.
    pub sources: Vec<String>,
}

impl LiveGroup {
    /// `template` is a name or an id.
    pub fn uses(&self, template: &str) -> bool {
        self.template.as_ref().is_some_and(|it| it.name == template) || self.template_id.as_deref() == Some(template)
    }

    /// Whether it has never been ACTIVE and never will be. EKS does not look at a failed group again.
    pub fn failed_to_create(&self) -> bool {
        self.status == Status::CreateFailed || (self.status == Status::Creating && self.fatal_issue().is_some())
    }

    /// Whether it failed for a transient cause, so that one run may try again.
    pub fn may_be_retried(&self) -> bool {
        self.failed_to_create() && self.fatal_issue().is_none()
    }

    pub fn fatal_issue(&self) -> Option<&Issue> {
        self.issues.iter().find(|issue| !TRANSIENT_ISSUES.contains(&issue.code.as_str()))
    }

    /// Such a group stays DEGRADED until it next scales out, however well its nodes work (aws/containers-roadmap#2326).
    pub fn only_met_a_shortage(&self) -> bool {
        const SHORTAGES: [&str; 3] =
            ["AsgInstanceLaunchFailures", "InstanceLimitExceeded", "InsufficientFreeAddresses"];
        self.status == Status::Degraded
            && self.fatal_issue().is_some()
            && self.issues.iter().all(|it| SHORTAGES.iter().chain(&TRANSIENT_ISSUES).any(|code| *code == it.code))
    }

    /// EKS replaces the nodes of a DEGRADED group only in spite of these issues.
    pub fn blocks_a_roll(&self) -> Option<&Issue> {
        const TOLERATED: &str = "AsgInstanceLaunchFailures InstanceLimitExceeded InsufficientFreeAddresses \
            ClusterUnreachable Ec2LaunchTemplateVersionMismatch";
        let blocks = |it: &&Issue| TOLERATED.split_whitespace().all(|code| code != it.code);
        self.issues.iter().filter(|_| self.status == Status::Degraded).find(blocks)
    }

    pub fn is_newer_than(&self, release: &str) -> bool {
        let (own, other) = (Version(self.release_version.clone()), Version(release.into()));
        // What follows a Bottlerocket release's number is a commit, which has no order.
        if self.ami_type.starts_with("BOTTLEROCKET") { own.release() > other.release() } else { own > other }
    }

    /// The Kubernetes minor version that `release` of its image is for. Bottlerocket's have numbers of their own.
    pub fn minor_of(&self, release: &str) -> Option<u64> {
        (!self.ami_type.starts_with("BOTTLEROCKET")).then(|| Version::kubernetes_minor(release))
    }

    pub fn has_custom_image(&self) -> bool {
        self.ami_type == "CUSTOM"
    }

    pub fn has_nodes(&self) -> bool {
        self.sizes.desired > 0 && matches!(self.status, Status::Active | Status::Updating | Status::Degraded)
    }
}

/// The cluster's instances that are starting or running.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveInstances {
    /// How many are in no managed node group.
    pub unmanaged: usize,
    /// The ids of the others.
    pub by_group: BTreeMap<String, Vec<String>>,
    /// The ids of those that Karpenter started, by NodePool.
    pub by_pool: BTreeMap<String, Vec<String>>,
}

impl LiveInstances {
    pub fn of(&self, group: &str) -> &[String] {
        self.by_group.get(group).map_or(&[], Vec::as_slice)
    }

    pub fn of_pool(&self, pool: &str) -> &[String] {
        self.by_pool.get(pool).map_or(&[], Vec::as_slice)
    }

    pub fn digest_of(&self, group: &str) -> Option<u32> {
        let mut ids: Vec<&str> = self.of(group).iter().map(String::as_str).collect();
        ids.sort_unstable();
        u32::from_str_radix(&digest(&ids, 8), 16).ok()
    }

    /// Whether a group has an instance that EKS finds no fault with.
    pub fn has_a_healthy_instance(&self, name: &str, group: &LiveGroup) -> bool {
        self.of(name).iter().any(|id| !group.failed_instances.contains(id))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TemplateVersion {
    /// Or its id.
    pub name: String,
    /// A name may look like an id.
    pub is_by_id: bool,
    /// A number, or `$Latest`.
    pub version: String,
}

impl TemplateVersion {
    pub fn by_id(id: &str, version: &str) -> Self {
        Self { name: id.into(), is_by_id: true, version: version.into() }
    }

    pub fn by_name(name: &str, version: &str) -> Self {
        Self { is_by_id: false, ..Self::by_id(name, version) }
    }

    pub fn latest(name: &str) -> Self {
        Self::by_name(name, "$Latest")
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveTemplate {
    pub number: String,
    pub description: String,
    pub has_image: bool,
    pub instance_type: Option<String>,
    /// Settings that EKS does not allow in a node group's template.
    pub refused_by_eks: Vec<&'static str>,
    /// Spelt as in a request.
    pub data: TextMap,
}

/// In the description of a template version of fitout's, what comes before the numbers of its secret lines.
pub const SECRET_LINES: &str = " secret lines:";

impl LiveTemplate {
    pub fn has_content_of(&self, wanted: &DesiredTemplate) -> bool {
        self.description.split(SECRET_LINES).next() == Some(&wanted.description())
    }

    pub fn is_secret_line(&self, index: usize) -> bool {
        let numbers = self.description.split_once(SECRET_LINES).into_iter().flat_map(|(_, numbers)| numbers.split(','));
        numbers.into_iter().any(|number| number == "all" || number.parse() == Ok(index))
    }
}

/// A launch template, key pair or security group with the cluster's ownership tag.
#[derive(Clone, Debug, PartialEq)]
pub struct Ec2Item {
    pub id: String,
    pub name: String,
    pub tags: TextMap,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LiveSecurityGroup {
    pub id: String,
    pub has_rules: bool,
    /// Whether an outbound rule names the group itself.
    pub reaches_itself: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InstanceKind {
    pub arm: bool,
    pub accelerator: Option<Accelerator>,
    /// Any other runs on Nitro, or on bare metal.
    pub is_xen: bool,
    /// How many of its network cards take an EFA interface.
    pub efa_cards: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Accelerator {
    Nvidia,
    Neuron,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    pub zone: String,
    pub instance_type: String,
}

/// What a generated launch template consists of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray)]
pub enum Ec2Kind {
    LaunchTemplate,
    KeyPair,
    SecurityGroup,
    PlacementGroup,
}

impl Ec2Kind {
    pub fn kind(self) -> Kind {
        match self {
            Self::LaunchTemplate => Kind::LaunchTemplate,
            Self::KeyPair => Kind::KeyPair,
            Self::SecurityGroup => Kind::SecurityGroup,
            Self::PlacementGroup => Kind::PlacementGroup,
        }
    }
}

reads! {
    pub struct GroupReads {
        pub instances: Questions<(), LiveInstances>,
        pub templates: Questions<TemplateVersion, LiveTemplate>,
        pub key_pairs: Questions<String, ()>,
        pub placement_groups: Questions<String, ()>,
        pub scaling_groups: Questions<String, LiveScalingGroup>,
        pub offered: Questions<Hardware, Vec<OfferedType>>,
        /// By name.
        pub security_groups: Questions<String, LiveSecurityGroup>,
        pub instance_types: Questions<String, InstanceKind>,
        /// The names of the zones that offer an instance type.
        pub zones_offering: Questions<String, Vec<String>>,
        /// Capacity reservations, by id.
        pub reservations: Questions<String, Reservation>,
        /// The newest release of a node image, by the name of the public parameter that holds it.
        pub image_releases: Questions<String, String>,
        pub tagged_in_ec2: Questions<Ec2Kind, Vec<Ec2Item>>,
    }
}
