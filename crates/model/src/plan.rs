//! The plan, format 1: every resource of a run, the stage it belongs to and what it waits for.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    change::Change,
    desired::{Desired, Placement},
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwell: Vec<Unwell>,
}

/// An add-on or node group that the plan leaves alone, and that is not healthy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unwell {
    #[serde(flatten)]
    pub id: TaskId,
    pub ailment: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub stage: Stage,
    pub why: Option<String>,
    pub needs: Vec<Need>,
    /// What must be ready before a role lets go of the policies that the file has dropped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lets_go_after: Vec<TaskId>,
    pub desired: Desired,
    pub action: Action,
    /// How the resource differed when the plan was made.
    #[serde(default)]
    pub diff: Vec<Change>,
    /// What else will happen to it, in words.
    pub changes: Vec<String>,
    pub initial: State,
    /// What was wrong with an add-on or node group when the plan was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ailment: Option<String>,
}

impl Task {
    /// The groups of which a later add-on waits for any one.
    pub fn runs_on(&self) -> &[TaskId] {
        match &self.desired {
            Desired::Addon(addon) if self.stage == Stage::AddonsAfterNodes => match &addon.placement {
                Placement::On(groups) => groups,
                Placement::Anywhere | Placement::Nowhere => &[],
            },
            _ => &[],
        }
    }

    pub fn destructive(&self) -> impl Iterator<Item = &Change> {
        self.diff.iter().filter(|change| change.impact.is_some())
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
}

impl Kind {
    pub fn named(self, name: impl ToString) -> TaskId {
        TaskId { kind: self, name: name.to_string() }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Cluster => "cluster",
            Self::AccessEntry => "access entry",
            Self::OidcProvider => "OIDC provider",
            Self::Role => "role",
            Self::PodIdentityAssociation => "association",
            Self::ServiceAccount => "service account",
            Self::Addon => "add-on",
            Self::EniConfig => "ENIConfig",
            Self::NodeGroup => "node group",
            Self::FargateProfile => "Fargate profile",
            Self::LaunchTemplate => "launch template",
            Self::KeyPair => "key pair",
            Self::SecurityGroup => "security group",
        }
    }

    pub fn is_in_kubernetes(self) -> bool {
        matches!(self, Self::ServiceAccount | Self::EniConfig)
    }

    pub fn wait(self) -> Wait {
        match self {
            Self::OidcProvider | Self::Role | Self::PodIdentityAssociation => Wait::Iam,
            Self::LaunchTemplate | Self::KeyPair | Self::SecurityGroup => Wait::Iam,
            Self::AccessEntry | Self::ServiceAccount | Self::EniConfig => Wait::Kubernetes,
            Self::Addon => Wait::Addon,
            Self::Cluster => Wait::Cluster,
            Self::NodeGroup | Self::FargateProfile => Wait::NodeGroup,
        }
    }
}

/// The stages that do work. The state machine decides their order; this one is for display and `--until`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    ControlPlane,
    Access,
    Roles,
    ServiceAccounts,
    FailedNodeGroups,
    AddonsBeforeNodes,
    NodeNetworking,
    NodeGroups,
    AddonsAfterNodes,
    /// Has no tasks of its own: it finishes what the other stages did not wait for.
    Rest,
    RemoveAddonsAfterNodes,
    RemoveNodes,
    RemoveAddonsBeforeNodes,
    RemoveObjects,
    RemoveTemplates,
    RemoveControlPlane,
    RemoveRoles,
    RemoveOidcProvider,
}

impl Stage {
    /// Whether the plan is made again after it, since there is more to be seen then.
    pub fn leads_back_to_plan(self) -> bool {
        self <= Self::Access
    }

    /// Whether its tasks delete.
    pub fn removes(self) -> bool {
        self > Self::Rest || self == Self::FailedNodeGroups
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::ControlPlane => "Control plane",
            Self::RemoveControlPlane => "Remove the control plane",
            Self::Access => "Kubernetes access",
            Self::Roles => "Roles",
            Self::ServiceAccounts => "Service accounts",
            Self::AddonsBeforeNodes => "Add-ons before nodes",
            Self::NodeNetworking => "Node networking",
            Self::NodeGroups => "Node groups",
            Self::AddonsAfterNodes => "Add-ons after nodes",
            Self::Rest => "The rest",
            Self::FailedNodeGroups => "Failed node groups",
            Self::RemoveAddonsAfterNodes => "Remove later add-ons",
            Self::RemoveNodes => "Remove nodes",
            Self::RemoveAddonsBeforeNodes => "Remove early add-ons",
            Self::RemoveObjects => "Remove Kubernetes objects",
            Self::RemoveTemplates => "Remove templates",
            Self::RemoveRoles => "Remove roles",
            Self::RemoveOidcProvider => "Remove the OIDC provider",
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
    /// Fit for use: an add-on may still lack a node, and a role may still hold policies that it is to lose.
    Installed,
    /// However it ends: the two only have to take turns.
    Settled,
}

impl Need {
    pub fn ready(task: TaskId) -> Self {
        Self { task, until: Until::Ready }
    }

    pub fn installed(task: TaskId) -> Self {
        Self { task, until: Until::Installed }
    }

    pub fn settled(task: TaskId) -> Self {
        Self { task, until: Until::Settled }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Create,
    Update,
    Delete,
    None,
}
