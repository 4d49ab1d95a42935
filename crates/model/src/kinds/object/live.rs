//! What the Kubernetes API shows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    base::{
        arn::RoleArn,
        names::{ObjectName, ROLE_ANNOTATION},
        ownership::CREATED_LABEL,
        text::TextMap,
    },
    engine::questions::{Questions, Seen, reads},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ObjectKind {
    ServiceAccount,
    EniConfig,
}

impl ObjectKind {
    /// Its `apiVersion` and `kind`.
    pub fn type_meta(self) -> (&'static str, &'static str) {
        match self {
            Self::ServiceAccount => ("v1", "ServiceAccount"),
            Self::EniConfig => ("crd.k8s.amazonaws.com/v1alpha1", "ENIConfig"),
        }
    }
}

/// The namespace is empty for a kind that has none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectId {
    pub kind: ObjectKind,
    pub name: ObjectName,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveObject {
    pub labels: TextMap,
    pub annotations: TextMap,
    pub field_managers: Vec<String>,
    /// The keys of the labels, and of the annotations, that fitout has applied.
    pub applied_labels: Vec<String>,
    pub applied_annotations: Vec<String>,
    /// Of a workload's first container.
    pub image_tag: Option<String>,
    /// Only of an object that was read by its name.
    pub spec: Value,
}

pub type Objects = BTreeMap<ObjectName, LiveObject>;

impl LiveObject {
    pub fn is_created_by_fitout(&self) -> bool {
        self.labels.contains_key(CREATED_LABEL.0)
    }

    pub fn annotated_role(&self) -> Option<RoleArn> {
        self.annotations.get(ROLE_ANNOTATION)?.parse().ok()
    }

    pub fn has_fields_of_fitouts(&self) -> bool {
        !self.applied_labels.is_empty() || !self.applied_annotations.is_empty()
    }

    /// The deployment tool that would put the object back if something else changed it.
    pub fn managed_by(&self) -> Option<&'static str> {
        let keys = || self.labels.keys().chain(self.annotations.keys());
        let marked = |prefix: &str| keys().any(|key| key.contains(prefix));
        let applied_by = |names: &[&str]| self.field_managers.iter().any(|manager| names.contains(&manager.as_str()));
        if marked("argocd.argoproj.io/") || applied_by(&["argocd-controller", "argocd-application-controller"]) {
            Some("Argo CD")
        } else if marked(".toolkit.fluxcd.io/") || applied_by(&["kustomize-controller", "helm-controller"]) {
            Some("Flux")
        } else if marked("meta.helm.sh/release-name") || applied_by(&["helm"]) {
            // Not the `managed-by: Helm` label: stock manifests that were rendered from a chart carry it too.
            Some("Helm")
        } else {
            None
        }
    }
}

/// The credentials that a running pod was given when it was created.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodCredentials {
    pub account: ObjectName,
    pub irsa_role: Option<RoleArn>,
    pub has_pod_identity: bool,
}

reads! {
    pub struct ObjectReads {
        pub by_id: Questions<ObjectId, LiveObject>,
        pub all: Questions<ObjectKind, Objects>,
        pub namespaces: Questions<String, ()>,
        pub deployments: Questions<ObjectName, LiveObject>,
        pub daemon_sets: Questions<(), Objects>,
        /// The Deployments that have this `app.kubernetes.io/name`, in any namespace.
        pub applications: Questions<String, Objects>,
        /// The kubelet's version on each node that is in no managed group, by the node's name.
        pub unmanaged_kubelets: Questions<(), TextMap>,
        pub pods: Questions<(), BTreeSet<PodCredentials>>,
    }
}

impl ObjectReads {
    pub fn service_account(&self, name: &ObjectName) -> Seen<'_, LiveObject> {
        self.by_id.ask(ObjectId { kind: ObjectKind::ServiceAccount, name: name.clone() })
    }

    /// The role that a service account's annotation names.
    pub fn annotated_role(&self, name: &ObjectName) -> Option<RoleArn> {
        self.service_account(name).present()?.annotated_role()
    }
}
