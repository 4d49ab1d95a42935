//! Server-side apply: a field that fitout applied before and leaves out now is removed.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::AsRefStr;

use super::live::{LiveObject, ObjectId};
use crate::{
    base::{
        call::{CallError, Fault},
        change::{Change, Impact, granting, marked, marked_if_taking},
        names::{ObjectName, ROLE_ANNOTATION},
        ownership::CREATED_LABEL,
        text::TextMap,
    },
    engine::{
        decision::{Decision, Situation, Verdict},
        errors::Diagnosis,
        resource::{Effects, Removal, Resource, Step},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredObject {
    pub id: ObjectId,
    pub labels: TextMap,
    pub annotations: TextMap,
    /// Null for a kind that has none.
    pub spec: Value,
}

/// One that someone else created only loses the fields that fitout applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectRemoval(pub ObjectId);

#[derive(Clone, Debug)]
pub struct ObjectView {
    pub live: Option<LiveObject>,
    pub lacks_namespace: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum ObjectStep {
    CreateNamespace(String),
    ApplyObject {
        object: DesiredObject,
        changes: Vec<Change>,
        is_new: bool,
    },
    /// Takes fitout's labels and annotations off an object that someone else created.
    ReleaseObject(ObjectId),
    DeleteObject(ObjectId),
}

impl Step for ObjectStep {
    fn effects(&self) -> Effects {
        match self {
            Self::CreateNamespace(name) => Effects::of(Change::added("namespace", name)),
            Self::ApplyObject { changes, is_new, .. } => Effects { creates: *is_new, ..Effects::of(changes.clone()) },
            Self::ReleaseObject(_) => {
                Effects::of(marked(Impact::RemovesAccess, Change::between("labels and annotations", "fitout's", ())))
            }
            Self::DeleteObject(_) => Effects::deletion(Impact::Deletes),
        }
    }
}

impl DesiredObject {
    /// One that sets no field.
    pub fn bare(id: ObjectId) -> Self {
        Self { id, labels: TextMap::new(), annotations: TextMap::new(), spec: Value::Null }
    }

    pub fn manifest(&self) -> Value {
        let ((api_version, kind), ObjectName { namespace, name }) = (self.id.kind.type_meta(), &self.id.name);
        let metadata = [
            ("name", json!(name)),
            ("namespace", json!(namespace)),
            ("labels", json!(self.labels)),
            ("annotations", json!(self.annotations)),
        ];
        let metadata: Value = metadata.into_iter().filter(|(_, value)| *value != "" && *value != json!({})).collect();
        let members = [
            ("apiVersion", json!(api_version)),
            ("kind", json!(kind)),
            ("metadata", metadata),
            ("spec", self.spec.clone()),
        ];
        members.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }

    /// Its namespace, unless every cluster has that.
    pub fn own_namespace(&self) -> Option<&str> {
        Some(self.id.name.namespace.as_str()).filter(|name| !["", "default", "kube-system"].contains(name))
    }

    /// The object and its own namespace, for some other tool to apply.
    pub fn manifests(&self) -> Vec<Value> {
        let namespace = self
            .own_namespace()
            .map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        namespace.into_iter().chain([self.manifest()]).collect()
    }

    /// The members of the live spec that this one has. The API server leaves out a list that is empty.
    fn comparable_spec(&self, live: Option<&LiveObject>) -> Value {
        let Some(wanted) = self.spec.as_object() else { return Value::Null };
        let member = |(key, value): (&String, &Value)| {
            Some((key.clone(), live?.spec.get(key).cloned().or(value.is_array().then(|| json!([])))?))
        };
        wanted.iter().filter_map(member).collect()
    }
}

impl Resource for DesiredObject {
    type Live = ObjectView;
    type Step = ObjectStep;
    type Memory = ();

    fn decide(&self, view: &ObjectView, (): &(), _: &Situation) -> Verdict<ObjectStep> {
        let (live, has) = (view.live.as_ref(), view.live.clone().unwrap_or_default());
        let differences = |field: &str, mut has: TextMap, applied: &[String], wanted: &TextMap| {
            has.retain(|key, _| key != CREATED_LABEL.0 && (wanted.contains_key(key) || applied.contains(key)));
            Change::between(field, has, wanted)
        };
        let annotations = differences("annotations", has.annotations, &has.applied_annotations, &self.annotations);
        let (role, others): (Vec<_>, Vec<_>) =
            annotations.into_iter().partition(|change| change.field.ends_with(ROLE_ANNOTATION));
        let labels = differences("labels", has.labels, &has.applied_labels, &self.labels);
        let spec = Change::between("spec", self.comparable_spec(live), &self.spec);
        let changes = [granting(marked_if_taking(Impact::RemovesAccess, role)), others, labels, spec].concat();

        let mut object = self.clone();
        if live.is_none_or(LiveObject::is_created_by_fitout) {
            object.labels.insert(CREATED_LABEL.0.into(), CREATED_LABEL.1.into());
        }
        let namespace = view.lacks_namespace.then(|| ObjectStep::CreateNamespace(self.id.name.namespace.clone()));
        let apply = (live.is_none() || !changes.is_empty()).then_some(ObjectStep::ApplyObject {
            object,
            changes,
            is_new: live.is_none(),
        });
        Decision::act_or_ready(namespace.into_iter().chain(apply).collect()).into()
    }

    /// A custom resource's definition takes a moment to be served.
    fn on_error(step: &ObjectStep, error: &CallError, (): &mut ()) -> Option<Diagnosis> {
        (matches!(step, ObjectStep::ApplyObject { .. }) && error.fault == Fault::NotFound)
            .then_some(Diagnosis::NotVisible)
    }
}

impl Resource for ObjectRemoval {
    type Live = Option<LiveObject>;
    type Step = ObjectStep;
    type Memory = ();

    fn decide(&self, live: &Option<LiveObject>, (): &(), _: &Situation) -> Verdict<ObjectStep> {
        let step = live.as_ref().and_then(|live| match live.is_created_by_fitout() {
            true => Some(self.deletion()),
            false => live.has_fields_of_fitouts().then(|| ObjectStep::ReleaseObject(self.0.clone())),
        });
        Decision::act_or_ready(Vec::from_iter(step)).into()
    }
}

impl Removal for ObjectRemoval {
    fn deletion(&self) -> ObjectStep {
        ObjectStep::DeleteObject(self.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::{kind::Kind, ownership::keys},
        engine::testing::Scene,
        kinds::object::live::ObjectKind,
    };

    #[test]
    fn only_what_fitout_applies_counts_and_only_what_it_created_is_deleted() {
        let id = ObjectId { kind: ObjectKind::EniConfig, name: ObjectName::new("", "it") };
        let desired =
            DesiredObject { spec: json!({"subnet": "a", "securityGroups": []}), ..DesiredObject::bare(id.clone()) };
        let same =
            LiveObject { spec: json!({"subnet": "a", "theirs": 1}), labels: keys(["theirs"]), ..LiveObject::default() };
        for (live, lacks_namespace, wanted, removed) in [
            (None, false, "ApplyObject", "ready"),
            (None, true, "CreateNamespace, ApplyObject", "ready"),
            (Some(same.clone()), false, "ready", "ready"),
            (Some(LiveObject { spec: json!({"subnet": "b"}), ..same.clone() }), false, "ApplyObject", "ready"),
            (
                Some(LiveObject { applied_labels: vec!["theirs".into()], ..same.clone() }),
                false,
                "ApplyObject",
                "ReleaseObject",
            ),
            (Some(LiveObject { labels: keys([CREATED_LABEL.0]), ..same }), false, "ready", "DeleteObject"),
        ] {
            let scene = Scene::of(Kind::EniConfig);
            assert_eq!(scene.decide(&ObjectRemoval(id.clone()), &live), removed, "{live:?}");
            assert_eq!(scene.decide(&desired, &ObjectView { live: live.clone(), lacks_namespace }), wanted, "{live:?}");
        }
    }
}
