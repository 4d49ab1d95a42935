//! The add-ons that the simulated EKS offers. Their namespaces and tolerations, and the versions for Kubernetes 1.36, are
//! as EKS gave them in August 2026 (recorded in plumdog/eks-addon-configuration). Earlier versions are only plausible.

use serde_json::{Value, json};

use crate::core::{
    state::State,
    world::{Offer, World},
};

#[derive(Clone, Copy)]
pub struct Entry {
    pub name: &'static str,
    pub namespace: &'static str,
    pub workload: &'static str,
    pub is_daemon_set: bool,
    /// Service accounts, with their recommended policies separated by spaces.
    pub accounts: &'static [(&'static str, &'static str)],
    pub needs_iam: bool,
    pub pod_identity_from: Option<&'static str>,
    /// As shipped, in JSON.
    tolerations: &'static str,
    /// The key of its configuration that holds its Deployment's settings, unless they are at the top.
    pub section: &'static str,
    /// The default first.
    versions: &'static str,
    /// How long creation takes.
    pub seconds: (f64, f64),
    /// Top-level configuration keys beyond the common ones, each with an optional `:type`.
    keys: &'static str,
}

const CRITICAL_ONLY: &str = r#"[{"key": "CriticalAddonsOnly", "operator": "Exists"}]"#;
const ALSO_NO_EXECUTE: &str = r#"[{"key": "CriticalAddonsOnly", "operator": "Exists"}, {"effect": "NoExecute", "operator": "Exists", "tolerationSeconds": 300}]"#;

/// Each add-on's default for Kubernetes 1.36, its oldest version, and its newest if that is another.
/// vpc-cni also has one of each minor between, since it is updated through them.
const FOR_1_36: &str = "
    adot 0.156.0-1 0.141.0-1
    amazon-cloudwatch-observability 6.5.0-1 5.3.1-1
    aws-ebs-csi-driver 1.64.0-1 1.42.0-1
    aws-ec2-local-instance-store-csi-driver 1.0.5-1 1.0.0-2
    aws-efs-csi-driver 3.4.1-1 3.0.1-1
    aws-fsx-csi-driver 1.10.0-1 1.8.0-1
    aws-guardduty-agent 1.16.0-2 1.12.2-1
    aws-mountpoint-s3-csi-driver 2.7.0-1 1.15.0-1
    aws-network-flow-monitoring-agent 1.1.6-1 1.1.0-1
    aws-privateca-connector-for-kubernetes 1.9.1-1 1.6.0-1
    aws-secrets-store-csi-driver-provider 3.1.2-1 3.0.0-1
    cert-manager 1.21.1-1 1.18.6-1
    coredns 1.14.3-3 1.13.1-1 1.14.3-14
    eks-node-monitoring-agent 1.7.0-1 1.4.0-2
    eks-pod-identity-agent 1.3.10-3 1.3.9-3 1.4.0-1
    external-dns 0.21.0-8 0.18.0-1
    fluent-bit 5.1.0-1 4.0.14-1
    kube-proxy 1.36.0-14 1.33.0-2 1.36.0-15
    kube-state-metrics 2.19.1-5 2.15.0-5
    metrics-server 0.9.0-6 0.7.2-12
    prometheus-node-exporter 1.12.1-3 1.9.0-3
    snapshot-controller 8.6.0-5 8.3.0-1
    sriov-network-metrics-exporter 1.2.0-9 1.2.0-5
    vpc-cni 1.22.4-3 1.19.0-1 1.20.4-2 1.21.1-1 1.23.0-1";

const PLAIN: Entry = Entry {
    name: "",
    namespace: "kube-system",
    workload: "",
    is_daemon_set: false,
    accounts: &[],
    needs_iam: false,
    pod_identity_from: None,
    tolerations: CRITICAL_ONLY,
    section: "",
    versions: "1.2.0-1 1.1.0-2 1.3.1-1",
    seconds: (35.0, 55.0),
    keys: "",
};

const fn deployment(name: &'static str, namespace: &'static str, workload: &'static str) -> Entry {
    Entry { name, namespace, workload, ..PLAIN }
}

const fn daemon_set(name: &'static str, namespace: &'static str, workload: &'static str) -> Entry {
    Entry { is_daemon_set: true, seconds: (20.0, 30.0), ..deployment(name, namespace, workload) }
}

const COMMON_KEYS: &str = "resources:object affinity:object podLabels:object \
    podAnnotations:object podDisruptionBudget:object topologySpreadConstraints:array updateStrategy:object";

const ENTRIES: &[Entry] = &[
    Entry {
        accounts: &[("aws-node", "AmazonEKS_CNI_Policy")],
        needs_iam: true,
        pod_identity_from: Some("1.15.5"),
        versions: "1.19.5-1 1.15.1-1 1.16.4-2 1.17.1-1 1.18.6-1 1.19.0-1 1.19.2-1 1.19.2-5 1.19.2-14 1.20.1-3 1.20.4-2",
        seconds: (7.0, 35.0),
        keys: "env:object init:object eniConfig:object nodeAgent:object enableNetworkPolicy:string enableWindowsIpam:string \
            enableWindowsPrefixDelegation:string branchENICooldown:integer cniConfig:object livenessProbeTimeoutSeconds:integer \
            readinessProbeTimeoutSeconds:integer minimumWindowsIPTarget warmWindowsIPTarget warmWindowsPrefixTarget",
        ..daemon_set("vpc-cni", "kube-system", "aws-node")
    },
    Entry {
        accounts: &[("kube-proxy", "")],
        versions: "1.MINOR.0-2 1.MINOR.3-4 1.MINOR.3-10",
        seconds: (4.0, 25.0),
        keys: "mode:string ipvs:object conntrack:object",
        ..daemon_set("kube-proxy", "kube-system", "kube-proxy")
    },
    Entry {
        versions: "1.3.8-2 1.2.0-1 1.3.4-1 1.3.10-1",
        keys: "agent:object daemonsets:object init:object priorityClassName:string imagePullSecrets:array",
        ..daemon_set("eks-pod-identity-agent", "kube-system", "eks-pod-identity-agent")
    },
    Entry {
        accounts: &[("coredns", "")],
        tolerations: r#"[{"key": "CriticalAddonsOnly", "operator": "Exists"}, {"effect": "NoSchedule", "key": "node-role.kubernetes.io/control-plane"}]"#,
        versions: "1.11.4-2 1.10.1-15 1.11.4-1 1.11.4-14 1.12.1-2",
        seconds: (14.0, 56.0),
        keys: "replicaCount:integer corefile:string computeType:string autoScaling:object annotationTopologyMode:string",
        ..deployment("coredns", "kube-system", "coredns")
    },
    Entry {
        accounts: &[("ebs-csi-controller-sa", "service-role/AmazonEBSCSIDriverPolicy")],
        needs_iam: true,
        pod_identity_from: Some("1.26.0"),
        tolerations: ALSO_NO_EXECUTE,
        section: "controller",
        versions: "1.44.0-1 1.25.0-1 1.38.1-2 1.48.0-2",
        keys: "controller:object node:object sidecars:object defaultStorageClass:object customLabels:object proxy:object \
            additionalDaemonSets:object fips:boolean debugLogs:boolean",
        ..deployment("aws-ebs-csi-driver", "kube-system", "ebs-csi-controller")
    },
    Entry {
        accounts: &[("efs-csi-controller-sa", "service-role/AmazonEFSCSIDriverPolicy"), ("efs-csi-node-sa", "")],
        needs_iam: true,
        pod_identity_from: Some("2.0.5"),
        tolerations: r#"[{"key": "", "operator": "Exists"}]"#,
        section: "controller",
        versions: "2.1.8-1 1.7.7-1 2.1.11-1",
        keys: "controller:object node:object sidecars:object useFIPS:boolean",
        ..deployment("aws-efs-csi-driver", "kube-system", "efs-csi-controller")
    },
    Entry {
        accounts: &[("s3-csi-driver-sa", "")],
        needs_iam: true,
        versions: "1.14.1-1 1.15.0-1",
        keys: "node:object controller:object",
        ..daemon_set("aws-mountpoint-s3-csi-driver", "kube-system", "s3-csi-node")
    },
    Entry {
        versions: "8.2.0-1 8.3.0-1",
        tolerations: ALSO_NO_EXECUTE,
        keys: "replicaCount:integer",
        ..deployment("snapshot-controller", "kube-system", "snapshot-controller")
    },
    Entry {
        accounts: &[("metrics-server", "")],
        versions: "0.7.2-3 0.8.0-2",
        keys: "replicas:integer addonResizer:object",
        ..deployment("metrics-server", "kube-system", "metrics-server")
    },
    Entry {
        accounts: &[("cloudwatch-agent", "CloudWatchAgentServerPolicy AWSXrayWriteOnlyAccess")],
        needs_iam: true,
        pod_identity_from: Some("3.1.0"),
        tolerations: "[]",
        section: "manager",
        versions: "4.1.0-1 2.6.0-1 3.7.0-1 4.4.0-1",
        keys: "agent:object agents:array containerLogs:object manager:object admissionWebhooks:object dcgmExporter:object neuronMonitor:object",
        ..deployment(
            "amazon-cloudwatch-observability",
            "amazon-cloudwatch",
            "amazon-cloudwatch-observability-controller-manager",
        )
    },
    Entry {
        accounts: &[
            ("adot-col-prom-metrics", "AmazonPrometheusRemoteWriteAccess"),
            ("adot-col-otlp-ingest", "AWSXrayWriteOnlyAccess"),
        ],
        needs_iam: true,
        pod_identity_from: Some("0.94.1"),
        tolerations: "[]",
        versions: "0.117.0-1 0.92.1-1 0.131.0-1",
        keys: "collector:object manager:object admissionWebhooks:object kubeRBACProxy:object replicaCount:integer",
        ..deployment("adot", "opentelemetry-operator-system", "opentelemetry-operator")
    },
    Entry {
        accounts: &[("cert-manager", "")],
        versions: "1.17.2-1 1.18.2-2",
        keys: "replicaCount:integer webhook:object cainjector:object",
        ..deployment("cert-manager", "cert-manager", "cert-manager")
    },
    Entry {
        accounts: &[("external-dns", "AmazonRoute53FullAccess")],
        needs_iam: true,
        pod_identity_from: Some("0.15.0"),
        versions: "0.17.0-2 0.19.0-1",
        keys: "domainFilters:array excludeDomains:array sources:array policy:string txtOwnerId:string txtPrefix:string \
            registry:string interval:string logLevel:string env:array extraArgs",
        ..deployment("external-dns", "external-dns", "external-dns")
    },
    Entry {
        versions: "2.15.0-4 2.17.0-1",
        keys: "replicas:integer",
        ..deployment("kube-state-metrics", "kube-state-metrics", "kube-state-metrics")
    },
    Entry {
        versions: "1.9.1-2 1.9.1-4",
        ..daemon_set("prometheus-node-exporter", "prometheus-node-exporter", "prometheus-node-exporter")
    },
    Entry {
        accounts: &[("fluent-bit", "")],
        versions: "4.0.3-1 4.0.7-1",
        keys: "config:object env:array",
        ..daemon_set("fluent-bit", "fluent-bit", "fluent-bit")
    },
    Entry {
        keys: "nodeAgent:object dcgmAgent:object",
        ..daemon_set("eks-node-monitoring-agent", "kube-system", "eks-node-monitoring-agent")
    },
    Entry {
        versions: "1.10.0-2 1.11.0-2",
        keys: "priorityClassName:string",
        ..daemon_set("aws-guardduty-agent", "amazon-guardduty", "aws-guardduty-agent")
    },
    Entry {
        needs_iam: true,
        versions: "1.8.0-1",
        tolerations: ALSO_NO_EXECUTE,
        section: "controller",
        keys: "node:object",
        ..deployment("aws-fsx-csi-driver", "kube-system", "fsx-csi-controller")
    },
    Entry {
        needs_iam: true,
        versions: "1.6.0-1",
        ..deployment("aws-privateca-connector-for-kubernetes", "aws-privateca-issuer", "aws-privateca-issuer")
    },
    Entry {
        needs_iam: true,
        versions: "1.1.0-1",
        ..daemon_set(
            "aws-network-flow-monitoring-agent",
            "amazon-network-flow-monitor",
            "aws-network-flow-monitor-agent",
        )
    },
    Entry {
        versions: "3.0.0-1",
        ..daemon_set(
            "aws-secrets-store-csi-driver-provider",
            "aws-secrets-manager",
            "secrets-store-csi-driver-provider-aws",
        )
    },
    Entry {
        versions: "1.0.0-2",
        ..daemon_set("aws-ec2-local-instance-store-csi-driver", "kube-system", "local-instance-store-csi-node")
    },
    Entry {
        versions: "1.2.0-5",
        ..daemon_set("sriov-network-metrics-exporter", "monitoring", "sriov-network-metrics-exporter")
    },
];

/// Software that can run self-managed but is no EKS add-on.
const OTHER_CNIS: &[Entry] =
    &[daemon_set("cilium", "kube-system", "cilium"), daemon_set("calico", "kube-system", "calico-node")];

pub fn is_other_cni(name: &str) -> bool {
    OTHER_CNIS.iter().any(|entry| entry.name == name)
}

/// Anything unheard of is a Deployment with no IAM.
pub fn entry(name: &str) -> Entry {
    ENTRIES.iter().chain(OTHER_CNIS).find(|entry| entry.name == name).copied().unwrap_or(PLAIN)
}

pub fn numbers(version: &str) -> Vec<u64> {
    version.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
}

impl Entry {
    pub fn pod_identity_accounts(&self, version: &str) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        let is_supported = self.pod_identity_from.is_some_and(|first| numbers(version) >= numbers(first));
        self.accounts.iter().copied().filter(move |(_, policies)| is_supported && !policies.is_empty())
    }

    pub fn shipped_tolerations(&self) -> Vec<Value> {
        serde_json::from_str(self.tolerations).unwrap_or_default()
    }

    fn for_1_36(&self) -> Option<&'static str> {
        FOR_1_36.lines().find_map(|line| line.trim().strip_prefix(self.name)?.strip_prefix(' '))
    }

    pub fn schema(&self) -> Value {
        let property = |key: &str| match key.split_once(':') {
            Some(("env", "object")) => {
                ("env".to_owned(), json!({"type": "object", "additionalProperties": {"type": "string"}}))
            }
            Some((name, kind)) => (name.to_owned(), json!({"type": kind})),
            None => (key.to_owned(), json!({})),
        };
        let mut properties: Value =
            COMMON_KEYS.split_whitespace().chain(self.keys.split_whitespace()).map(property).collect();
        let is_open = self.name.is_empty();
        // adot's schema states no default.
        let default = (!is_open && !self.is_daemon_set && self.name != "adot").then(|| self.shipped_tolerations());
        let settings =
            if self.section.is_empty() { &mut properties } else { &mut properties[self.section]["properties"] };
        settings["tolerations"] = json!({"type": "array", "default": default});
        settings["nodeSelector"] = json!({"type": "object"});
        json!({"$schema": "http://json-schema.org/draft-06/schema#", "type": "object", "additionalProperties": is_open, "properties": properties})
    }
}

/// The first place at which `value` breaks `schema`, in the small subset that `Entry::schema` writes.
pub fn violation(value: &Value, schema: &Value, path: &str) -> Option<String> {
    let kind = match value {
        Value::Object(_) => "object",
        Value::Array(_) => "array",
        Value::String(_) => "string",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "integer",
        Value::Null => "null",
    };
    if *schema == false {
        return Some(format!(
            "{path}: is not defined in the schema and the schema does not allow additional properties"
        ));
    }
    if let Some(wanted) = schema["type"].as_str().filter(|wanted| *wanted != kind) {
        return Some(format!("{path}: {kind} found, {wanted} expected"));
    }
    value.as_object()?.iter().find_map(|(key, member)| {
        violation(
            member,
            schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]),
            &format!("{path}.{key}"),
        )
    })
}

impl World {
    pub fn offers_version(&self, kubernetes: &str) -> bool {
        matches!(numbers(kubernetes)[..], [1, 28..=36]) || self.other_versions.iter().any(|it| it == kubernetes)
    }
}

impl State {
    pub fn addon_names(&self) -> Vec<String> {
        let own = self.world.catalogue.keys().filter(|name| entry(name).name.is_empty()).cloned();
        ENTRIES.iter().map(|entry| entry.name.to_owned()).chain(own).collect()
    }

    pub fn namespace_of(&self, name: &str) -> &str {
        self.world.catalogue.get(name).and_then(|it| it.namespace.as_deref()).unwrap_or(entry(name).namespace)
    }

    pub fn schema_of(&self, name: &str) -> Value {
        self.world.catalogue.get(name).and_then(|it| it.schema.clone()).unwrap_or_else(|| entry(name).schema())
    }

    pub fn offer(&self, name: &str, kubernetes: &str) -> Option<Offer> {
        if let Some(mut offer) = self.world.catalogue.get(name).cloned() {
            let unlisted = offer.default.clone().filter(|default| !offer.versions.contains(default));
            offer.versions.extend(unlisted);
            return Some(offer);
        }
        let minor = kubernetes.strip_prefix("1.").filter(|_| self.world.offers_version(kubernetes))?;
        let entry = ENTRIES.iter().find(|entry| entry.name == name)?;
        let short = entry.for_1_36().filter(|_| minor == "36").unwrap_or(entry.versions).split_whitespace();
        // The recorded catalogue has kube-proxy for three earlier minors too.
        let earlier = minor
            .parse::<u64>()
            .ok()
            .filter(|_| name == "kube-proxy")
            .map(|it| entry.versions.replace("MINOR", &it.saturating_sub(1).to_string()))
            .unwrap_or_default();
        let versions: Vec<String> = short
            .chain(earlier.split_whitespace())
            .map(|short| format!("v{}", short.replace("MINOR", minor).replace('-', "-eksbuild.")))
            .collect();
        Some(Offer { default: versions.first().cloned(), versions, ..Offer::default() })
    }
}
