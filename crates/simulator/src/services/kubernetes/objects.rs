//! Objects of any kind: reading, server-side apply and deletion. Every list counts as one field.

use bytes::Bytes;
use http::Request;
use serde_json::{Map, Value, json};

use super::{
    kinds::{built_in, group_of},
    not_found,
};
use crate::core::{
    state::State,
    wire::{Call, Reply, fault, header, query, unescape},
    workloads::Applied,
};

/// For a path that no route of a particular kind has.
pub fn decode(request: &Request<Bytes>) -> Option<(String, Map<String, Value>)> {
    let parts: Vec<String> = request.uri().path().split('/').skip(3).map(unescape).collect();
    let (api_version, rest) = match &parts[..] {
        [api, version, rest @ ..] if api == "api" => (version.clone(), rest),
        [api, group, version, rest @ ..] if api == "apis" => (format!("{group}/{version}"), rest),
        _ => return None,
    };
    let (namespace, rest) = match rest {
        [word, namespace, rest @ ..] if word == "namespaces" && !rest.is_empty() => (Some(namespace), rest),
        _ => (None, rest),
    };
    let mut members: Map<String, Value> = query(request).map(|(key, value)| (key, value.into())).collect();
    let named = [
        ("apiVersion", Some(&api_version)),
        ("namespace", namespace),
        ("resource", rest.first()),
        ("name", rest.get(1)),
    ];
    members.extend(named.into_iter().filter_map(|(key, value)| Some((key.to_owned(), json!(value?)))));
    let is_a_merge = header(request, "content-type").is_some_and(|it| it.contains("merge-patch"));
    let verb = match (request.method().as_str(), rest.len()) {
        ("GET", 0) => return Some(("GetKinds".into(), members)),
        ("POST", 1) if members.contains_key("dryRun") => return Some(("GetAdmission".into(), members)),
        ("GET", 1) => "List",
        ("POST", 1) => "Create",
        ("GET", 2) => "Get",
        ("PATCH", 2) if is_a_merge => "Patch",
        ("PATCH", 2) => "Apply",
        ("DELETE", 2) => "Delete",
        _ => return None,
    };
    let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
    let known = built_in(&api_version).find(|it| Some(&it.plural) == rest.first()).map(|it| it.kind);
    let kind = known.as_deref().or(body["kind"].as_str()).unwrap_or("CustomResource");
    Some((format!("{verb}{kind}{}", if verb == "List" { "s" } else { "" }), members))
}

pub fn text<'v>(object: &'v Value, pointer: &str) -> &'v str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// Such as `apps/Deployment/shop/cart`.
pub fn key_of(object: &Value) -> String {
    let [kind, namespace, name] = ["/kind", "/metadata/namespace", "/metadata/name"].map(|it| text(object, it));
    format!("{}/{kind}/{namespace}/{name}", group_of(text(object, "/apiVersion")))
}

/// Looks at the name first, since that rules out nearly all at little cost.
fn has_key(object: &Value, key: &str) -> bool {
    key.ends_with(object["metadata"]["name"].as_str().unwrap_or_default()) && key_of(object) == key
}

/// A null takes a member away.
pub fn merge(into: &mut Value, patch: &Value) {
    let (Some(members), Some(changes)) = (into.as_object_mut(), patch.as_object()) else {
        return into.clone_from(patch);
    };
    for (key, change) in changes {
        match change {
            Value::Null => drop(members.remove(key)),
            Value::Object(_) => merge(members.entry(key).or_insert(json!({})), change),
            _ => drop(members.insert(key.clone(), change.clone())),
        }
    }
}

/// The part of `applied` that `live` still has, so that an edit of a world takes a field from its manager.
fn still_owned(applied: &Value, live: &Value) -> Option<Value> {
    match applied.as_object().filter(|it| !it.is_empty()) {
        Some(members) => {
            let kept = members.iter().filter_map(|(key, it)| Some((key.clone(), still_owned(it, &live[key])?)));
            Some(kept.collect::<Value>()).filter(|it| *it != json!({}))
        }
        None => (applied == live).then(|| applied.clone()),
    }
}

fn as_fields(owned: &Value) -> Value {
    owned.as_object().into_iter().flatten().map(|(key, it)| (format!("f:{key}"), as_fields(it))).collect()
}

/// Takes out of `live` what is `owned` and no longer `wanted`.
fn drop_unwanted(live: &mut Value, owned: &Value, wanted: &Value) {
    for (key, part) in owned.as_object().into_iter().flatten() {
        let Some(members) = live.as_object_mut() else { return };
        let is_a_branch = part.as_object().is_some_and(|it| !it.is_empty());
        members.get_mut(key).filter(|_| is_a_branch).into_iter().for_each(|it| drop_unwanted(it, part, &wanted[key]));
        if wanted.get(key).is_none() && (!is_a_branch || members.get(key) == Some(&json!({}))) {
            members.remove(key);
        }
    }
}

/// The first field to which `wanted` gives another value than someone else has.
fn conflict(wanted: &Value, live: &Value, owned: &Value) -> Option<String> {
    match wanted.as_object() {
        Some(members) => {
            members.iter().find_map(|(key, it)| Some(format!(".{key}{}", conflict(it, &live[key], &owned[key])?)))
        }
        None => (!live.is_null() && live != wanted && owned.is_null()).then(String::new),
    }
}

fn has_labels(object: &Value, selector: &str) -> bool {
    selector
        .split(',')
        .filter_map(|it| it.split_once('='))
        .all(|(key, value)| object["metadata"]["labels"][key] == value)
}

impl State {
    pub(super) fn stored(&self, key: &str) -> Option<&Value> {
        self.world.objects.iter().find(|it| has_key(it, key))
    }

    /// Since it last changed through the API. What a world starts with is old.
    pub(super) fn age_of(&self, object: &Value) -> f64 {
        self.world.applied.get(&key_of(object)).map_or(f64::INFINITY, |it| self.world.clock - it.at)
    }

    fn owned(&self, object: &Value) -> Value {
        self.world.applied.get(&key_of(object)).and_then(|it| still_owned(&it.fields, object)).unwrap_or_default()
    }

    pub(super) fn as_shown(&self, object: &Value) -> Value {
        let mut shown = object.clone();
        merge(
            &mut shown,
            &json!({"metadata": {"managedFields": [{"manager": "fitout", "fieldsV1": as_fields(&self.owned(object))}]}}),
        );
        shown["status"] = object.get("status").cloned().unwrap_or_else(|| self.status_of(object));
        shown
    }

    /// `fields` are those that fitout has applied itself.
    pub(super) fn store(&mut self, object: Value, fields: Value) {
        let key = key_of(&object);
        self.world.applied.insert(key.clone(), Applied { at: self.world.clock, fields });
        match self.world.objects.iter_mut().find(|it| has_key(it, &key)) {
            Some(slot) => *slot = object,
            None => self.world.objects.push(object),
        }
    }

    pub(super) fn erase(&mut self, is_it: impl Fn(&Value) -> bool) {
        for gone in self.world.objects.extract_if(.., |it| is_it(it)) {
            self.world.applied.remove(&key_of(&gone));
        }
    }

    /// Every object of a kind, with those that the world keeps in lists of their own.
    /// A `name` spares the work of showing the others.
    fn all_that(&self, api_version: &str, kind: &str, name: &str) -> Vec<Value> {
        let may_count = |it: &Value| name.is_empty() || it["metadata"]["name"] == name;
        let is_of_it = |it: &&Value| {
            may_count(it) && it["kind"] == kind && group_of(text(it, "/apiVersion")) == group_of(api_version)
        };
        let stored = self.world.objects.iter().filter(is_of_it).map(|it| self.as_shown(it));
        let others = match (api_version, kind) {
            ("apps/v1", "Deployment" | "DaemonSet") => self.workloads(kind == "DaemonSet"),
            ("v1", "ServiceAccount") => self
                .world
                .service_accounts
                .iter()
                .filter(|it| name.is_empty() || it.name == name)
                .map(|it| self.show_account(it))
                .collect(),
            ("v1", "Pod") => self.world.pods.iter().map(super::pod).collect(),
            ("v1", "Secret") => self.revisions(),
            ("karpenter.sh/v1", "NodeClaim") => self.node_claims(),
            _ => Vec::new(),
        };
        stored.chain(others).collect()
    }

    pub(super) fn any_object(&mut self, call: &Call) -> Reply {
        let (api_version, namespace, name) = (call.text("apiVersion"), call.text("namespace"), call.text("name"));
        let Some(served) = self.served(api_version).into_iter().find(|it| it.plural == call.text("resource")) else {
            return fault(404, "NotFound", "the server could not find the requested resource");
        };
        let (kind, body) = (&served.kind, &call.request["body"]);
        let name = if name.is_empty() { text(body, "/metadata/name") } else { name };
        let mut heading = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        merge(&mut heading, &json!({"metadata": {"namespace": served.is_namespaced.then_some(namespace)}}));
        let stored = self.stored(&key_of(&heading)).cloned();
        let mut all = self.all_that(api_version, kind, name);
        all.retain(|it| {
            (namespace.is_empty() || it["metadata"]["namespace"] == namespace)
                && has_labels(it, call.text("labelSelector"))
        });
        let is_implied = kind == "Namespace" && self.has_namespace(name);
        let found =
            all.iter().find(|it| it["metadata"]["name"] == name).cloned().or(is_implied.then(|| heading.clone()));
        let verbs = ["List", "Create", "Apply", "Patch", "Delete"];
        match (verbs.into_iter().find(|it| call.operation.starts_with(it)).unwrap_or("Get"), found) {
            ("List", _) => self.object_list(call, &format!("{kind}List"), all),
            ("Create", Some(_)) => fault(409, "AlreadyExists", format!("{} \"{name}\" already exists", served.plural)),
            ("Create" | "Apply", _) if served.is_namespaced && !self.has_namespace(namespace) => {
                not_found("namespaces", namespace)
            }
            ("Apply", _) if kind == "ServiceAccount" => self.apply_service_account(call),
            ("Apply", _) => self.apply(call, stored.unwrap_or(heading)),
            ("Create", None) | ("Patch", Some(_)) => {
                let mut object = stored.unwrap_or(heading);
                merge(&mut object, body);
                self.store(object.clone(), Value::Null);
                Ok(object)
            }
            (_, None) => not_found(&served.plural, name),
            ("Delete", Some(_))
                if body.get("preconditions").is_some() && stored.is_some_and(|it| it["data"] != json!({})) =>
            {
                fault(409, "Conflict", "the object has been modified")
            }
            ("Delete", Some(live)) => self.delete(&heading).map(|()| live),
            (_, Some(live)) => Ok(live),
        }
    }

    fn apply(&mut self, call: &Call, mut object: Value) -> Reply {
        let mut wanted = call.request["body"].clone();
        merge(&mut wanted, &json!({"apiVersion": null, "kind": null, "metadata": {"name": null, "namespace": null}}));
        let (before, owned) = (object.clone(), self.owned(&object));
        if let Some(field) = conflict(&wanted, &object, &owned).filter(|_| call.text("force") != "true") {
            return fault(409, "Conflict", format!("Apply failed with 1 conflict: {field}"));
        }
        drop_unwanted(&mut object, &owned, &wanted);
        merge(&mut object, &wanted);
        let is_new = self.stored(&key_of(&object)).is_none();
        let has_changed = |key: &&str| !is_new && before[key] != object[key];
        if let Some(key) = ["parameters", "provisioner", "roleRef"].into_iter().find(has_changed) {
            return fault(422, "Invalid", format!("{key}: field is immutable"));
        }
        self.admit_object(&object)?;
        // What someone else had set just so stays theirs too, and so outlives fitout's part.
        let shared = still_owned(&wanted, &before).unwrap_or_default();
        drop_unwanted(&mut wanted, &shared, &owned);
        self.start_controlling(&mut object);
        self.store(object.clone(), if wanted == json!({"metadata": {}}) { Value::Null } else { wanted });
        Ok(self.as_shown(&object))
    }
}
