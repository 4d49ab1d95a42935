//! Which object is meant, and what fitout knows of its kind without asking the cluster.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{
    kind::{Kind, TaskId},
    names::{ObjectName, digest},
};

/// Built-in kinds that have no namespace, and Karpenter's.
const CLUSTER_SCOPED: &str = "APIService CSIDriver ClusterRole ClusterRoleBinding CustomResourceDefinition DeviceClass \
    EC2NodeClass FlowSchema IngressClass MutatingAdmissionPolicy MutatingAdmissionPolicyBinding \
    MutatingWebhookConfiguration Namespace Node NodePool PersistentVolume PriorityClass PriorityLevelConfiguration \
    RuntimeClass StorageClass ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration \
    VolumeAttributesClass";
/// The built-in groups that end in `.k8s.io`. Others that do, such as the Gateway API's, need definitions.
const BUILT_IN_GROUPS: &str = "admissionregistration apiextensions apiregistration certificates coordination discovery \
    flowcontrol.apiserver networking node rbac.authorization resource scheduling storage";

/// The order in which kinds are applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Namespace,
    Definition,
    /// What pods and charts use, such as a Secret or a StorageClass.
    Configuration,
    /// What runs pods, or leads to them.
    Running,
    Webhook,
    NodeClass,
    NodePool,
    Custom,
}

/// It is stored in the cluster's record of fitout's objects, so its members never change.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_version: String,
    pub kind: String,
    /// Empty for a kind that has none.
    pub namespace: String,
    pub name: String,
}

impl ObjectRef {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn definition(name: &str) -> Self {
        Self::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name)
    }

    pub fn of(object: &Value) -> Self {
        let [api_version, kind, namespace, name] = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"]
            .map(|pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default());
        Self::new(api_version, kind, namespace, name)
    }

    pub fn group(&self) -> &str {
        self.api_version.rsplit_once('/').map_or("", |(group, _)| group)
    }

    pub fn is_built_in(&self) -> bool {
        match self.group().strip_suffix(".k8s.io") {
            Some(group) => BUILT_IN_GROUPS.split(' ').any(|it| it == group),
            None => !self.group().contains('.'),
        }
    }

    /// Whether it is of this built-in kind.
    pub fn is(&self, kind: &str) -> bool {
        self.kind == kind && self.is_built_in()
    }

    pub fn is_any_of(&self, kinds: &str) -> bool {
        kinds.split(' ').any(|kind| self.is(kind))
    }

    pub fn runs_pods(&self) -> bool {
        self.is_any_of("DaemonSet Deployment Job Pod ReplicaSet StatefulSet")
    }

    pub fn is_a_volume(&self) -> bool {
        self.is_any_of("PersistentVolume PersistentVolumeClaim")
    }

    pub fn rank(&self) -> Rank {
        match (self.group(), self.kind.as_str()) {
            ("karpenter.k8s.aws", "EC2NodeClass") => Rank::NodeClass,
            ("karpenter.sh", "NodePool") => Rank::NodePool,
            _ if !self.is_built_in() => Rank::Custom,
            (_, "Namespace") => Rank::Namespace,
            (_, "CustomResourceDefinition") => Rank::Definition,
            (_, "APIService" | "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration") => Rank::Webhook,
            _ if self.runs_pods() || self.is_any_of("CronJob Ingress Service") => Rank::Running,
            _ => Rank::Configuration,
        }
    }

    /// `None` where only the cluster can tell.
    pub fn is_namespaced(&self) -> Option<bool> {
        (self.rank() != Rank::Custom).then(|| !CLUSTER_SCOPED.split_whitespace().any(|it| it == self.kind))
    }

    /// As kubectl would place it.
    pub fn in_scope(&self, is_namespaced: bool) -> Self {
        let namespace = match self.namespace.as_str() {
            _ if !is_namespaced => "",
            "" => "default",
            stated => stated,
        };
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// The same for all objects of one kind, so that the cluster is asked about it once.
    pub fn of_its_kind(&self) -> Self {
        Self::new(&self.api_version, &self.kind, "", "").in_scope(!self.namespace.is_empty())
    }

    /// For a kind that is not served yet. Nearly all follow English.
    pub fn usual_plural(&self) -> String {
        let kind = self.kind.to_lowercase();
        match kind.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
            Some(stem) => format!("{stem}ies"),
            None if kind.ends_with(['s', 'x']) || kind.ends_with("ch") || kind.ends_with("sh") => format!("{kind}es"),
            None => format!("{kind}s"),
        }
    }

    /// The same in every version of its API, and whether or not `default` is written. It is stored.
    pub fn key(&self) -> String {
        digest(&[self.group(), &self.kind, &self.in_scope(true).namespace, &self.name], 16)
    }

    /// Whether `text` is `KIND/NAME` or `KIND/NAMESPACE/NAME` of it.
    pub fn is_called(&self, text: &str) -> bool {
        text == format!("{}/{}", self.kind, self.name) || text == self.in_scope(true).to_string()
    }

    pub fn task(&self) -> TaskId {
        match self.is("ServiceAccount") {
            true => Kind::ServiceAccount.named(ObjectName::new(&self.namespace, &self.name)),
            false => Kind::Object.named(self),
        }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(formatter, "{}/{}", self.kind, self.name),
            namespace => write!(formatter, "{}/{namespace}/{}", self.kind, self.name),
        }
    }
}
