//! A document of the file that is a Kubernetes object.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{
    base::{code::Code, secret::REFERENCE},
    file::{document, fields::Fields, tree::Entry},
    kinds::manifest::reference::ObjectRef,
};

/// What `kubectl get -o yaml` shows, and only the server sets.
const SET_BY_THE_SERVER: [&str; 7] =
    ["creationTimestamp", "deletionTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub object: ObjectRef,
    pub body: Value,
    pub path: String,
}

/// A `List` stands for its items.
pub fn read_manifests(fields: &Fields) -> Option<Vec<Manifest>> {
    fields.known.borrow_mut().push("*");
    if fields.filled("kind").as_deref() == Some("List") {
        return fields.sections("items", read_manifests).map(|all| all.concat());
    }
    let object = read_reference(fields)?;
    let member = |entry: &Entry| {
        let path = fields.path_of(&entry.key);
        let mut fill = |text: &str| {
            if text.starts_with(REFERENCE) || (object.is("Secret") && text.contains(REFERENCE)) {
                let message =
                    "only a HelmRelease's `values` can refer to a secret, so this text would be stored as it is";
                fields.reader.problem(
                    Code::UnsupportedField,
                    &path,
                    message,
                    "Use a variable, or make the object in a chart.",
                );
            }
            fields.reader.fill_beside_a_shell(text, &path).unwrap_or_default()
        };
        (entry.key.clone(), document::as_kubectl_reads(&entry.value, &mut fill))
    };
    let mut body: Value = fields.entries.iter().filter(|it| it.key != "status").map(member).collect();
    tidy(&mut body);
    if ["uid", "resourceVersion"].iter().any(|key| body["metadata"].get(key).is_some()) {
        drop_what_its_cluster_gave(&mut body);
    }
    let metadata = body["metadata"].as_object_mut()?;
    metadata.retain(|key, _| !SET_BY_THE_SERVER.contains(&key.as_str()) && key != "namespace");
    metadata.insert("name".into(), json!(object.name));
    for section in ["labels", "annotations"] {
        let entries = metadata.get_mut(section).and_then(Value::as_object_mut);
        entries.into_iter().for_each(|it| it.retain(|key, _| !is_a_tools_own(key)));
    }
    if object.is_any_of("ConfigMap Secret") {
        read_data(fields, &object, &mut body);
    }
    if object.is("Job") && body["spec"].get("ttlSecondsAfterFinished").is_some() {
        let message = "Kubernetes deletes such a Job once it has ended, so every apply would run it again";
        fields.problem(Code::InvalidValue, "spec", message, "Remove `ttlSecondsAfterFinished`.");
    }
    Some(vec![Manifest { object, body, path: fields.path.clone() }])
}

/// Of an object that `kubectl get` printed. An owner that does not exist here would get it deleted.
fn drop_what_its_cluster_gave(body: &mut Value) {
    let has_an_address = body["kind"] == "Service" && body["spec"]["clusterIP"] != "None";
    for (pointer, keys) in [
        ("/metadata", &["finalizers", "ownerReferences"][..]),
        ("/metadata/annotations", &["deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"]),
        ("/spec", if has_an_address { &["clusterIP", "clusterIPs"] } else { &[] }),
    ] {
        let members = body.pointer_mut(pointer).and_then(Value::as_object_mut);
        members.into_iter().for_each(|it| it.retain(|key, _| !keys.contains(&key.as_str())));
    }
}

fn is_a_tools_own(key: &str) -> bool {
    key.starts_with("fitout/") || key == "kubectl.kubernetes.io/last-applied-configuration"
}

/// Each part goes into a URL.
fn read_reference(fields: &Fields) -> Option<ObjectRef> {
    let is_a_part = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
    };
    let api_version = fields.checked("apiVersion", "API version", "Write one such as v1 or apps/v1.", |text| {
        text.split('/').count() <= 2 && text.split('/').all(is_a_part)
    });
    let kind = fields.checked("kind", "kind", "Write one such as ConfigMap, with its capitals.", |text| {
        text.starts_with(|c: char| c.is_ascii_uppercase()) && text.chars().all(|c| c.is_ascii_alphanumeric())
    });
    let metadata = fields.section("metadata", |it| {
        it.known.borrow_mut().push("*");
        let fix = "Use up to 253 letters, digits and `-_.:`.";
        let name = it.checked("name", "name", fix, |text| {
            text.len() <= 253
                && text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
        });
        it.labels();
        Some((it.namespace("namespace").unwrap_or_default(), it.required("name", name)?))
    });
    let (api_version, metadata) = (fields.required("apiVersion", api_version), fields.required("metadata", metadata));
    let (namespace, name) = metadata?;
    let object = ObjectRef { api_version: api_version?, kind: fields.required("kind", kind)?, namespace, name };
    Some(object.is_namespaced().map_or(object.clone(), |it| object.in_scope(it)))
}

fn as_text(value: &mut Value) {
    if value.is_number() || value.is_boolean() {
        *value = value.to_string().into();
    }
}

/// A null states nothing. Kubernetes takes only text in labels, annotations and a variable's value.
fn tidy(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(tidy),
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            for (key, member) in members {
                match (key.as_str(), &mut *member) {
                    ("labels" | "annotations" | "matchLabels" | "nodeSelector", Value::Object(entries)) => {
                        entries.values_mut().for_each(as_text)
                    }
                    ("env", Value::Array(items)) => {
                        items.iter_mut().filter_map(|it| it.get_mut("value")).for_each(as_text)
                    }
                    _ => {}
                }
                tidy(member);
            }
        }
        _ => {}
    }
}

/// These hold only text, so `on` and `1.10` stay as written. The server keeps a Secret's `stringData` in its `data`.
fn read_data(fields: &Fields, object: &ObjectRef, body: &mut Value) {
    let mut data = fields.text_map("data", "Encode it in base64, or put it under `stringData`.", |key, value| {
        let is_valid = object.is("ConfigMap") || STANDARD.decode(value.replace('\n', "")).is_ok();
        is_valid.then_some(()).ok_or(format!("the value of `{key}` is not base64"))
    });
    if object.is("Secret") {
        data.values_mut().for_each(|value| value.retain(|c| c != '\n'));
        let plain = fields.text_map("stringData", "", |_, _| Ok(()));
        data.extend(plain.into_iter().map(|(key, value)| (key, STANDARD.encode(value))));
    }
    if let Some(members) = body.as_object_mut() {
        members.retain(|key, _| key != "data" && (key != "stringData" || !object.is("Secret")));
        members.extend((!data.is_empty()).then(|| ("data".to_owned(), json!(data))));
    }
}

impl Manifest {
    /// A Secret's values, as they are sent and as they are meant.
    pub fn secret_values(&self) -> Vec<String> {
        let data = self.body["data"].as_object().filter(|_| self.object.is("Secret")).into_iter().flatten();
        let spellings = |encoded: &str| {
            let plain = STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            plain.into_iter().chain([encoded.to_owned()])
        };
        data.filter_map(|(_, value)| value.as_str()).flat_map(spellings).collect()
    }
}
