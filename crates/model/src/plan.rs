//! The plan, format 1: every resource of a run, the stage it belongs to and what it waits for.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    desired::Desired,
    live::Cluster,
    options::{Options, Wait},
    problem::Notice,
    progress::State,
};

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub format: u32,
    pub cluster: Cluster,
    pub options: Options,
    /// In the order of the stages, and prerequisites first.
    pub tasks: Vec<Task>,
    pub notices: Vec<Notice>,
    /// Kubernetes objects that the run leaves for another tool to apply.
    pub manifests: Vec<serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub stage: Stage,
    pub why: Option<String>,
    pub needs: Vec<Need>,
    pub desired: Desired,
    pub action: Action,
    /// The steps that the resource needed when the plan was made, in words.
    pub changes: Vec<String>,
    pub initial: State,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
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
}

impl Kind {
    pub fn named(self, name: impl ToString) -> TaskId {
        TaskId { kind: self, name: name.to_string() }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::AccessEntry => "access entry",
            Self::OidcProvider => "OIDC provider",
            Self::Role => "role",
            Self::PodIdentityAssociation => "association",
            Self::ServiceAccount => "service account",
            Self::Addon => "add-on",
            Self::EniConfig => "ENIConfig",
            Self::NodeGroup => "node group",
            Self::FargateProfile => "Fargate profile",
        }
    }

    pub fn is_in_kubernetes(self) -> bool {
        matches!(self, Self::ServiceAccount | Self::EniConfig)
    }

    pub fn wait(self) -> Wait {
        match self {
            Self::OidcProvider | Self::Role | Self::PodIdentityAssociation => Wait::Iam,
            Self::AccessEntry | Self::ServiceAccount | Self::EniConfig => Wait::Kubernetes,
            Self::Addon => Wait::Addon,
            Self::NodeGroup | Self::FargateProfile => Wait::NodeGroup,
        }
    }
}

/// The stages that do work. The state machine decides their order; this one is for display and `--until`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    Access,
    Roles,
    ServiceAccounts,
    AddonsBeforeNodes,
    NodeNetworking,
    NodeGroups,
    AddonsAfterNodes,
    /// Has no tasks of its own: it finishes what the other stages did not wait for.
    Rest,
}

impl Stage {
    pub fn title(self) -> &'static str {
        match self {
            Self::Access => "Kubernetes access",
            Self::Roles => "Roles",
            Self::ServiceAccounts => "Service accounts",
            Self::AddonsBeforeNodes => "Add-ons before nodes",
            Self::NodeNetworking => "Node networking",
            Self::NodeGroups => "Node groups",
            Self::AddonsAfterNodes => "Add-ons after nodes",
            Self::Rest => "The rest",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Need {
    pub task: TaskId,
    pub until: Until,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Until {
    Ready,
    /// Before the nodes exist, an add-on that lacks only a node is as far along as it can get.
    Installed,
    /// However it ends: the two only have to take turns.
    Settled,
}

impl Need {
    pub fn ready(task: TaskId) -> Self {
        Self { task, until: Until::Ready }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Create,
    Update,
    None,
}
