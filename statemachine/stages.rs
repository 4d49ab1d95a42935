//! The stages of a run, in order, and the functions that serve them.
//!
//! The scheduler reads this table. After a change to it, `cargo run -p fitout-statemachine` writes the definitions in
//! this folder, and the functions and their roles in infra/hub.yaml.

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use super::{Ends, StageRow, Then, Urgency, WorkerRow};
use crate::base::member_role::MemberRole;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray)]
pub enum Stage {
    Vpc,
    ControlPlane,
    Relay,
    Access,
    KarpenterFirst,
    Upgrade,
    Roles,
    ServiceAccounts,
    FailedNodeGroups,
    AddonsBeforeNodes,
    WorkloadsBeforeNodes,
    NodeNetworking,
    NodeGroups,
    AddonsAfterNodes,
    Workloads,
    Rest,
    LastWorkloads,
    RemoveWorkloads,
    RemoveAddonsAfterNodes,
    RemoveNodes,
    RemoveWorkloadsBeforeNodes,
    RemoveAddonsBeforeNodes,
    RemoveObjects,
    RemoveTemplates,
    RemoveRelay,
    RemoveControlPlane,
    RemoveRoles,
    RemoveOidcProvider,
    RemoveVpc,
}

const fn stage(title: &'static str, worker: Worker, comment: &'static str) -> StageRow {
    StageRow {
        title,
        comment,
        worker,
        until: None,
        ends: Ends::WhenDone,
        urgency: Urgency::Inherited,
        also_serves: &[],
        then: Then::Continue,
        removes: false,
    }
}

const fn removal(title: &'static str, comment: &'static str) -> StageRow {
    StageRow { urgency: Urgency::Low, removes: true, ..stage(title, Worker::Remove, comment) }
}

impl Stage {
    pub fn row(self) -> StageRow {
        match self {
            Self::Vpc => StageRow {
                then: Then::PlanAgainOrFinish,
                ..stage("VPC", Worker::ControlPlane, "Only for a new cluster whose file names no subnets.")
            },
            Self::ControlPlane => StageRow {
                then: Then::PlanAgainOrFinish,
                ..stage(
                    "Control plane",
                    Worker::ControlPlane,
                    "A new cluster with its role and its administrators, or the settings of one that exists.",
                )
            },
            Self::Relay => StageRow {
                then: Then::PlanAgainOrFinish,
                ..stage(
                    "Relay",
                    Worker::ControlPlane,
                    "Only when the plan needs a private endpoint and has no route to it.",
                )
            },
            Self::Access => StageRow {
                then: Then::PlanAgainOrContinue,
                ..stage(
                    "Kubernetes access",
                    Worker::Access,
                    "Only when the plan needs the Kubernetes API and is not admitted to it.",
                )
            },
            Self::KarpenterFirst => StageRow {
                then: Then::PlanAgainOrFinish,
                ..stage("Karpenter version", Worker::Workloads, "Only before an upgrade of the control plane.")
            },
            Self::Upgrade => StageRow {
                then: Then::PlanAgainOrFinish,
                ..stage(
                    "Kubernetes version",
                    Worker::Upgrade,
                    "Each step of an upgrade or a rollback, up to the control plane's last.",
                )
            },
            Self::Roles => StageRow {
                until: Some("roles"),
                ends: Ends::WhenUnblocked,
                ..stage("Roles", Worker::Roles, "The OIDC provider, IAM roles, and what needs only a role.")
            },
            Self::ServiceAccounts => StageRow {
                until: Some("service-accounts"),
                ends: Ends::WhenUnblocked,
                ..stage(
                    "Service accounts",
                    Worker::ServiceAccounts,
                    "Service accounts that no add-on owns, and their namespaces.",
                )
            },
            Self::FailedNodeGroups => removal(
                "Failed node groups",
                "Groups that never became ACTIVE go first, since their broken nodes would keep vpc-cni from it.",
            ),
            Self::AddonsBeforeNodes => StageRow {
                until: Some("addons-before-nodes"),
                ends: Ends::WhenInstalled,
                urgency: Urgency::Critical,
                ..stage(
                    "Add-ons before nodes",
                    Worker::AddonsBeforeNodes,
                    "What a node needs in order to become Ready.",
                )
            },
            Self::WorkloadsBeforeNodes => StageRow {
                ends: Ends::WhenInstalled,
                urgency: Urgency::Critical,
                ..stage(
                    "Charts before nodes",
                    Worker::Workloads,
                    "Charts with beforeCompute, such as a CNI, and what they need.",
                )
            },
            Self::NodeNetworking => StageRow {
                until: Some("node-networking"),
                ends: Ends::WhenUnblocked,
                ..stage(
                    "Node networking",
                    Worker::NodeNetworking,
                    "ENIConfig objects, whose definition comes with vpc-cni.",
                )
            },
            Self::NodeGroups => StageRow {
                until: Some("node-groups"),
                ends: Ends::WhenUnblocked,
                urgency: Urgency::Critical,
                ..stage(
                    "Node groups",
                    Worker::NodeGroups,
                    "Node groups and Fargate profiles. Over once every later add-on has somewhere to run.",
                )
            },
            Self::AddonsAfterNodes => StageRow {
                until: Some("addons-after-nodes"),
                ends: Ends::WhenInstalled,
                urgency: Urgency::Low,
                also_serves: &[Self::AddonsBeforeNodes],
                ..stage("Add-ons after nodes", Worker::AddonsAfterNodes, "Every other add-on, until it is ACTIVE.")
            },
            Self::Workloads => StageRow {
                until: Some("workloads"),
                ends: Ends::WhenInstalled,
                urgency: Urgency::Low,
                also_serves: &[Self::WorkloadsBeforeNodes],
                ..stage("Workloads", Worker::Workloads, "Charts and Kubernetes objects, until they are ready.")
            },
            Self::Rest => StageRow {
                also_serves: &[
                    Self::Roles,
                    Self::ServiceAccounts,
                    Self::AddonsBeforeNodes,
                    Self::NodeNetworking,
                    Self::NodeGroups,
                    Self::AddonsAfterNodes,
                ],
                ..stage("The rest", Worker::Rest, "Whatever no stage had to wait for, such as a slow GPU group.")
            },
            Self::LastWorkloads => StageRow {
                also_serves: &[Self::WorkloadsBeforeNodes, Self::Workloads],
                ..stage("Last workloads", Worker::Workloads, "Those that had to wait for something of the rest.")
            },
            Self::RemoveWorkloads => StageRow {
                worker: Worker::Workloads,
                ..removal("Remove workloads", "First, while their controllers can still clean up after them.")
            },
            Self::RemoveAddonsAfterNodes => removal(
                "Remove later add-ons",
                "Before the nodes, since their disruption budgets would hold up the draining of the last.",
            ),
            Self::RemoveWorkloadsBeforeNodes => {
                StageRow { worker: Worker::Workloads, ..removal("Remove early charts", "Those that the nodes needed.") }
            }
            Self::RemoveNodes => removal("Remove nodes", "Node groups and Fargate profiles, until they are gone."),
            Self::RemoveAddonsBeforeNodes => removal(
                "Remove early add-ons",
                "After the nodes, since only the CNI can release their network interfaces.",
            ),
            Self::RemoveObjects => removal(
                "Remove Kubernetes objects",
                "Service accounts, ENIConfigs, Pod Identity associations, definitions and namespaces.",
            ),
            Self::RemoveTemplates => removal(
                "Remove templates",
                "Launch templates, key pairs, SSH security groups, and Karpenter's queue and tags.",
            ),
            Self::RemoveRelay => StageRow {
                ends: Ends::WhenUnblocked,
                ..removal("Remove the relay", "After all that needs the Kubernetes API.")
            },
            // Lambda takes up to 20 minutes to release the relay's network interfaces.
            Self::RemoveControlPlane => StageRow {
                also_serves: &[Self::RemoveRelay],
                ..removal("Remove the control plane", "Only with deleteCluster, and only if fitout created it.")
            },
            Self::RemoveRoles => removal("Remove roles", "Roles and access entries."),
            Self::RemoveOidcProvider => removal("Remove the OIDC provider", "Once no role trusts it."),
            Self::RemoveVpc => removal("Remove the VPC", "With the control plane, and only if fitout created it."),
        }
    }
}

/// Its name is that of its binary in functions/src/bin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Worker {
    ControlPlane,
    Access,
    Upgrade,
    Roles,
    ServiceAccounts,
    AddonsBeforeNodes,
    NodeNetworking,
    NodeGroups,
    AddonsAfterNodes,
    Workloads,
    Rest,
    Remove,
}

impl Worker {
    pub fn row(self) -> WorkerRow {
        use MemberRole::{Access, Addons, Charts, Clusters, Networks, NodeGroups, Read, Roles, ServiceAccounts};
        let (assumes, calls_kubernetes): (&[MemberRole], bool) = match self {
            Self::ControlPlane => (&[Roles, Clusters, Networks], false),
            Self::Access => (&[Access, Read], true),
            Self::Upgrade => (&[Addons, NodeGroups, Clusters], false),
            Self::Roles => (&[Roles], false),
            Self::ServiceAccounts | Self::NodeNetworking => (&[ServiceAccounts], true),
            Self::AddonsBeforeNodes | Self::AddonsAfterNodes => (&[Addons], false),
            Self::NodeGroups => (&[NodeGroups], false),
            Self::Workloads => (&[ServiceAccounts, Charts], true),
            Self::Rest => (&[Roles, ServiceAccounts, Addons, NodeGroups], true),
            Self::Remove => (&[Roles, ServiceAccounts, Addons, NodeGroups, Clusters, Networks], true),
        };
        WorkerRow { assumes, calls_kubernetes, runs_helm: self == Self::Workloads }
    }
}
