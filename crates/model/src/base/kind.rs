//! The kinds of resource as reports name them, and the id of one resource.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{member_role::MemberRole, timeouts::Wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    Cluster,
    AccessEntry,
    OidcProvider,
    Role,
    PodIdentityAssociation,
    ServiceAccount,
    Addon,
    #[serde(rename = "ENIConfig")]
    EniConfig,
    NodeGroup,
    FargateProfile,
    LaunchTemplate,
    KeyPair,
    SecurityGroup,
    Capability,
    LogGroup,
    Object,
    HelmRelease,
    Queue,
    DiscoveryTag,
    #[serde(rename = "VPC")]
    Vpc,
    Relay,
    PlacementGroup,
    ScalingGroup,
}

impl Kind {
    /// What messages call it, which timeout applies to it, and which member role writes it.
    fn facts(self) -> (&'static str, Wait, MemberRole) {
        match self {
            Self::Cluster => ("cluster", Wait::Cluster, MemberRole::Clusters),
            Self::AccessEntry => ("access entry", Wait::Kubernetes, MemberRole::Roles),
            Self::OidcProvider => ("OIDC provider", Wait::Iam, MemberRole::Roles),
            Self::Role => ("role", Wait::Iam, MemberRole::Roles),
            Self::PodIdentityAssociation => ("association", Wait::Iam, MemberRole::Roles),
            Self::ServiceAccount => ("service account", Wait::Kubernetes, MemberRole::ServiceAccounts),
            Self::Addon => ("add-on", Wait::Addon, MemberRole::Addons),
            Self::EniConfig => ("ENIConfig", Wait::Kubernetes, MemberRole::ServiceAccounts),
            Self::NodeGroup => ("node group", Wait::NodeGroup, MemberRole::NodeGroups),
            Self::FargateProfile => ("Fargate profile", Wait::NodeGroup, MemberRole::NodeGroups),
            Self::LaunchTemplate => ("launch template", Wait::Iam, MemberRole::NodeGroups),
            Self::KeyPair => ("key pair", Wait::Iam, MemberRole::NodeGroups),
            Self::SecurityGroup => ("security group", Wait::Iam, MemberRole::NodeGroups),
            Self::Capability => ("capability", Wait::Addon, MemberRole::Roles),
            Self::LogGroup => ("log group", Wait::Iam, MemberRole::Clusters),
            Self::Object => ("object", Wait::Workload, MemberRole::ServiceAccounts),
            Self::HelmRelease => ("release", Wait::Workload, MemberRole::ServiceAccounts),
            Self::Vpc => ("VPC", Wait::Cluster, MemberRole::Networks),
            Self::Relay => ("relay", Wait::Cluster, MemberRole::Networks),
            Self::PlacementGroup => ("placement group", Wait::Iam, MemberRole::NodeGroups),
            Self::ScalingGroup => ("Auto Scaling group", Wait::Iam, MemberRole::NodeGroups),
            Self::Queue => ("queue", Wait::Iam, MemberRole::Roles),
            Self::DiscoveryTag => ("discovery tag", Wait::Iam, MemberRole::NodeGroups),
        }
    }

    pub fn named(self, name: impl ToString) -> TaskId {
        TaskId { kind: self, name: name.to_string() }
    }

    pub fn noun(self) -> &'static str {
        self.facts().0
    }

    pub fn wait(self) -> Wait {
        self.facts().1
    }

    pub fn writer(self) -> MemberRole {
        self.facts().2
    }

    pub fn is_in_kubernetes(self) -> bool {
        self.writer() == MemberRole::ServiceAccounts
    }

    /// Whether a report that is cut short still lists it when it is ready.
    pub fn has_health(self) -> bool {
        matches!(self, Self::Addon | Self::NodeGroup | Self::Capability)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId {
    pub kind: Kind,
    pub name: String,
}

impl fmt::Display for TaskId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind.noun(), self.name)
    }
}
