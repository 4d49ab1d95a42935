//! What fitout knows about add-ons that EKS's catalogue does not say. An add-on that is not here still installs,
//! after the nodes.

use crate::base::{
    arn::Partition,
    names::ObjectName,
    policy::{CNI_POLICY, Preset},
};

pub const VPC_CNI: &str = "vpc-cni";
pub const KUBE_PROXY: &str = "kube-proxy";
pub const AGENT: &str = "eks-pod-identity-agent";
pub const METRICS_SERVER: &str = "metrics-server";
pub const CLOUDWATCH: &str = "amazon-cloudwatch-observability";

/// The workload that decides whether an add-on can be ACTIVE, by its name in the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// ACTIVE even on zero nodes.
    DaemonSet(&'static str),
    /// Needs a node that it tolerates.
    Deployment(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IamNeed {
    None,
    /// Only some features call AWS, so nothing is granted unless the file asks.
    Optional,
    /// Needs a policy that only the user can write.
    Custom,
    Managed(&'static [&'static str]),
}

#[derive(Clone, Copy, Debug)]
pub struct KnownAddon {
    pub name: &'static str,
    pub namespace: &'static str,
    /// Those that EKS annotates with the add-on's IRSA role. The first is the one that must be trusted.
    pub service_accounts: &'static [&'static str],
    pub workload: Workload,
    pub iam: IamNeed,
    /// Why it goes before the nodes, if it does.
    pub early: Option<&'static str>,
    /// Add-ons that it cannot be created without.
    pub requires: &'static [&'static str],
    /// Taint keys that its Deployment tolerates as shipped, for a version whose schema does not say.
    pub tolerates: Option<&'static [&'static str]>,
}

impl KnownAddon {
    pub fn accounts_in(&self, namespace: &str) -> Vec<ObjectName> {
        self.service_accounts.iter().map(|name| ObjectName::new(namespace, name)).collect()
    }
}

const BASE: KnownAddon = KnownAddon {
    name: "",
    namespace: "kube-system",
    service_accounts: &[],
    workload: Workload::Deployment(""),
    iam: IamNeed::None,
    early: None,
    requires: &[],
    tolerates: None,
};

const fn deployment(name: &'static str, namespace: &'static str, workload: &'static str) -> KnownAddon {
    KnownAddon { name, namespace, workload: Workload::Deployment(workload), ..BASE }
}

const fn daemon_set(name: &'static str, namespace: &'static str, workload: &'static str) -> KnownAddon {
    KnownAddon { name, namespace, workload: Workload::DaemonSet(workload), ..BASE }
}

const CRITICAL_ONLY: Option<&[&str]> = Some(&["CriticalAddonsOnly"]);

const KNOWN: &[KnownAddon] = &[
    KnownAddon {
        service_accounts: &["aws-node"],
        iam: IamNeed::Managed(&[CNI_POLICY]),
        early: Some("nodes cannot become Ready without pod networking"),
        ..daemon_set(VPC_CNI, "kube-system", "aws-node")
    },
    KnownAddon {
        service_accounts: &["kube-proxy"],
        early: Some("new nodes reach cluster services through it"),
        ..daemon_set(KUBE_PROXY, "kube-system", "kube-proxy")
    },
    KnownAddon {
        early: Some("it gives pods their credentials, from each node's first pod"),
        ..daemon_set(AGENT, "kube-system", AGENT)
    },
    KnownAddon {
        service_accounts: &["coredns"],
        tolerates: Some(&["CriticalAddonsOnly", "node-role.kubernetes.io/control-plane"]),
        ..deployment("coredns", "kube-system", "coredns")
    },
    KnownAddon {
        service_accounts: &["ebs-csi-controller-sa"],
        iam: IamNeed::Managed(&["service-role/AmazonEBSCSIDriverPolicy"]),
        tolerates: CRITICAL_ONLY,
        ..deployment("aws-ebs-csi-driver", "kube-system", "ebs-csi-controller")
    },
    KnownAddon {
        service_accounts: &["efs-csi-controller-sa", "efs-csi-node-sa"],
        iam: IamNeed::Managed(&["service-role/AmazonEFSCSIDriverPolicy"]),
        ..deployment("aws-efs-csi-driver", "kube-system", "efs-csi-controller")
    },
    KnownAddon {
        service_accounts: &["s3-csi-driver-sa"],
        iam: IamNeed::Custom,
        ..deployment("aws-mountpoint-s3-csi-driver", "kube-system", "s3-csi-controller")
    },
    deployment("snapshot-controller", "kube-system", "snapshot-controller"),
    KnownAddon {
        service_accounts: &[METRICS_SERVER],
        tolerates: CRITICAL_ONLY,
        ..deployment(METRICS_SERVER, "kube-system", METRICS_SERVER)
    },
    KnownAddon {
        service_accounts: &["cloudwatch-agent"],
        iam: IamNeed::Managed(&["CloudWatchAgentServerPolicy", "AWSXrayWriteOnlyAccess"]),
        ..deployment(CLOUDWATCH, "amazon-cloudwatch", "amazon-cloudwatch-observability-controller-manager")
    },
    KnownAddon {
        iam: IamNeed::Optional,
        requires: &["cert-manager"],
        tolerates: Some(&[]),
        ..deployment("adot", "opentelemetry-operator-system", "opentelemetry-operator")
    },
    KnownAddon { service_accounts: &["cert-manager"], ..deployment("cert-manager", "cert-manager", "cert-manager") },
    KnownAddon {
        service_accounts: &["external-dns"],
        iam: IamNeed::Managed(&["AmazonRoute53FullAccess"]),
        ..deployment("external-dns", "external-dns", "external-dns")
    },
    deployment("kube-state-metrics", "kube-state-metrics", "kube-state-metrics"),
    daemon_set("prometheus-node-exporter", "prometheus-node-exporter", "prometheus-node-exporter"),
    KnownAddon {
        service_accounts: &["fluent-bit"],
        iam: IamNeed::Optional,
        ..daemon_set("fluent-bit", "fluent-bit", "fluent-bit")
    },
    daemon_set("eks-node-monitoring-agent", "kube-system", "eks-node-monitoring-agent"),
    daemon_set("aws-guardduty-agent", "amazon-guardduty", "aws-guardduty-agent"),
];

pub fn known(name: &str) -> Option<&'static KnownAddon> {
    KNOWN.iter().find(|addon| addon.name == name)
}

pub fn known_names() -> impl Iterator<Item = &'static str> {
    KNOWN.iter().map(|addon| addon.name)
}

/// Without these, no pod on the cluster has networking or DNS.
pub const CORE: [&str; 3] = [VPC_CNI, KUBE_PROXY, "coredns"];

/// The labels that its pods are known to have, for a Fargate profile's selectors.
pub fn pod_labels(name: &str) -> Vec<(&str, &str)> {
    match name {
        "coredns" => vec![("k8s-app", "kube-dns"), ("eks.amazonaws.com/component", "coredns")],
        _ => vec![("app.kubernetes.io/name", name)],
    }
}

/// An unknown add-on is assumed to need a node.
pub fn needs_a_node(name: &str) -> bool {
    !matches!(known(name), Some(KnownAddon { workload: Workload::DaemonSet(_), .. }))
}

/// What eksctl installs unless told not to. It has no metrics-server outside the commercial partition.
pub fn default_addons(partition: &Partition) -> Vec<&'static str> {
    let mut names = vec![VPC_CNI, KUBE_PROXY, "coredns"];
    names.extend((partition.0 == "aws").then_some(METRICS_SERVER));
    names
}

/// The preset that eksctl gives an add-on through IRSA when `withOIDC` is on and the file says no more.
pub fn irsa_preset(name: &str) -> Option<Preset> {
    match name {
        "aws-ebs-csi-driver" => Some(Preset::EbsCsiController),
        "aws-efs-csi-driver" => Some(Preset::EfsCsiController),
        _ => None,
    }
}

/// DaemonSets that show that something other than vpc-cni provides pod networking.
pub const OTHER_CNI_DAEMON_SETS: &[&str] =
    &["cilium", "calico-node", "canal", "weave-net", "kube-flannel-ds", "antrea-agent", "kube-router"];
