//! What the Kubernetes API shows of any object, and whose it is.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    base::{configuration::overlaid, names::ObjectName, ownership::CREATED_LABEL, policy::as_list, text::comma_list},
    engine::questions::{Questions, reads},
    kinds::manifest::reference::ObjectRef,
};

/// Marks someone else's object whose values fitout may overwrite.
pub const ADOPTED_ANNOTATION: &str = "fitout/adopted";

#[derive(Clone, Debug, PartialEq)]
pub struct ApiKind {
    pub plural: String,
    pub is_namespaced: bool,
}

/// An object that would go with a namespace or a definition, or that has a load balancer.
#[derive(Clone, Debug, PartialEq)]
pub struct Occupant {
    pub object: ObjectRef,
    pub is_fitouts: bool,
    pub release: Option<ObjectName>,
}

reads! {
    pub struct ManifestReads {
        /// By `ObjectRef::of_its_kind`.
        pub kinds: Questions<ObjectRef, ApiKind>,
        /// Never a Secret.
        pub objects: Questions<ObjectRef, Value>,
        /// The objects that fitout has applied, by `ObjectRef::key`.
        pub record: Questions<(), BTreeMap<String, ObjectRef>>,
        /// What a namespace or a definition holds, as far as a plan may see.
        pub contents: Questions<ObjectRef, Vec<Occupant>>,
    }
}

impl Occupant {
    pub fn of(live: &Value) -> Self {
        Self { object: ObjectRef::of(live), is_fitouts: is_created_by_fitout(live), release: release_of(live) }
    }

    /// `None` for what is going, or is only made from something else. A volume claim always counts.
    pub fn with_data(live: &Value) -> Option<Self> {
        let it = Self::of(live);
        let is_in_every_namespace = (it.object.is("ServiceAccount") && it.object.name == "default")
            || (it.object.is("ConfigMap") && it.object.name == "kube-root-ca.crt");
        let is_derived = live["metadata"]["ownerReferences"][0].is_object() && !it.object.is_a_volume();
        (!is_in_every_namespace && !is_derived && !is_being_deleted(live)).then_some(it)
    }

    pub fn names<'o>(all: impl IntoIterator<Item = &'o Self>) -> String {
        let all: Vec<String> = all.into_iter().map(|it| it.object.to_string()).collect();
        let more = all.len().checked_sub(3).filter(|it| *it > 0).map(|more| format!("and {more} more"));
        comma_list(all.into_iter().take(3).chain(more))
    }
}

pub fn is_created_by_fitout(live: &Value) -> bool {
    live["metadata"]["labels"].get(CREATED_LABEL.0).is_some()
}

pub fn is_adopted(live: &Value) -> bool {
    live["metadata"]["annotations"].get(ADOPTED_ANNOTATION).is_some()
}

pub fn is_being_deleted(live: &Value) -> bool {
    live["metadata"]["deletionTimestamp"].is_string()
}

/// The fields that fitout has applied and nobody has changed since, in the API server's notation.
pub fn applied_fields(live: &Value) -> Option<Value> {
    let ours = as_list(live["metadata"].get("managedFields")).iter().filter(|it| it["manager"] == "fitout");
    let all = ours.fold(json!({}), |all, entry| overlaid(&all, &entry["fieldsV1"]));
    Some(all).filter(|it| *it != json!({}))
}

/// A label or annotation that the file does not state itself.
fn mark<'v>(live: &'v Value, section: &str, key: &str) -> Option<&'v str> {
    let value = live["metadata"][section][key].as_str()?;
    let fields = applied_fields(live).unwrap_or_default();
    fields["f:metadata"][format!("f:{section}")].get(format!("f:{key}")).is_none().then_some(value)
}

pub fn release_of(live: &Value) -> Option<ObjectName> {
    let namespace = mark(live, "annotations", "meta.helm.sh/release-namespace");
    let namespace = namespace.or(live["metadata"]["namespace"].as_str()).unwrap_or_default();
    Some(ObjectName::new(namespace, mark(live, "annotations", "meta.helm.sh/release-name")?))
}

/// The tool that would put the object back. Their other marks are also on objects that they only read.
pub fn manager_of(live: &Value) -> Option<&'static str> {
    let marks = [
        ("Argo CD", "annotations", "argocd.argoproj.io/tracking-id"),
        ("Argo CD", "labels", "argocd.argoproj.io/instance"),
        ("Flux", "labels", "kustomize.toolkit.fluxcd.io/name"),
        ("Flux", "labels", "helm.toolkit.fluxcd.io/name"),
        ("Helm", "annotations", "meta.helm.sh/release-name"),
    ];
    let managers = as_list(live["metadata"].get("managedFields"));
    let by_manager = managers.iter().any(|it| it["manager"] == "argocd-controller").then_some("Argo CD");
    by_manager.or(marks.into_iter().find(|(_, section, key)| mark(live, section, key).is_some()).map(|(tool, ..)| tool))
}
