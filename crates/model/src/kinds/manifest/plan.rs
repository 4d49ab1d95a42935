//! The task of each of the file's objects.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{decide::IMMUTABLE_FIX, readiness::Readiness};
use crate::{
    base::{
        call::Fault,
        change::Change,
        code::Code,
        configuration::overlaid,
        kind::{Kind, TaskId},
        problem::Problem,
        secret::MASK,
        text::comma_list,
    },
    engine::{
        decision::{Decision, Outlook},
        draft::Draft,
        plan::Task,
        questions::Seen,
        stage::Stage,
    },
    kinds::{
        manifest::{
            Manifest,
            decide::{DesiredManifest, ManifestView},
            live::{ApiKind, ManifestReads},
            readiness,
            reference::{ObjectRef, Rank},
        },
        object::ObjectReads,
    },
};

/// Fields that Kubernetes never lets change, by kind.
const IMMUTABLE: [(&str, &[&str]); 4] = [
    ("StorageClass", &["parameters", "provisioner", "reclaimPolicy", "volumeBindingMode"]),
    ("DaemonSet Deployment StatefulSet", &["spec.selector"]),
    ("ClusterRoleBinding RoleBinding", &["roleRef.kind", "roleRef.name"]),
    ("Job", &["spec.template.spec.containers["]),
];

/// The file's objects as they are planned.
pub struct Manifests<'a> {
    pub seen: &'a ManifestReads,
    objects: &'a ObjectReads,
    /// The kinds that the file defines, by group and kind.
    defined: BTreeMap<(String, String), ApiKind>,
    /// Each in its namespace, with its task.
    pub planned: Vec<(TaskId, Manifest)>,
    /// Whether Kubernetes has turned a read away.
    pub(super) was_denied: bool,
}

impl<'a> Manifests<'a> {
    pub fn new(declared: &[Manifest], seen: &'a ManifestReads, objects: &'a ObjectReads) -> Self {
        let definition = |it: &Manifest| {
            let spec = &it.body["spec"];
            let text = |value: &Value| value.as_str().map(str::to_owned);
            let kind = ApiKind { plural: text(&spec["names"]["plural"])?, is_namespaced: spec["scope"] != "Cluster" };
            Some(((text(&spec["group"])?, text(&spec["names"]["kind"])?), kind))
        };
        let defined =
            declared.iter().filter(|it| it.object.rank() == Rank::Definition).filter_map(definition).collect();
        Self { seen, objects, defined, planned: Vec::new(), was_denied: false }
    }

    pub fn kind_of(&self, object: &ObjectRef) -> Option<&ApiKind> {
        let defined = self.defined.get(&(object.group().to_owned(), object.kind.clone()));
        self.seen.kinds.try_ask(object.of_its_kind()).present().or(defined)
    }

    /// With the namespace that it has in the cluster.
    pub fn placed(&self, object: &ObjectRef) -> ObjectRef {
        self.kind_of(object).map_or(object.clone(), |kind| object.in_scope(kind.is_namespaced))
    }

    /// Unknown, with no error, for a Secret.
    pub fn live(&self, object: &ObjectRef) -> Seen<'a, Value> {
        if object.is("Secret") { Seen::Unknown(None) } else { self.seen.objects.try_ask(object.clone()) }
    }

    /// Two groups may have a kind of one name.
    pub fn free_id(draft: &Draft, object: &ObjectRef) -> TaskId {
        let in_full =
            ObjectRef { kind: format!("{}.{}", object.kind, object.api_version.replace('/', ".")), ..object.clone() };
        if draft.graph.contains(&object.task()) { Kind::Object.named(in_full) } else { object.task() }
    }

    pub fn plan(&mut self, draft: &mut Draft<'a>, manifest: &Manifest, has_nowhere_to_run: bool) {
        let object = self.placed(&manifest.object);
        let namespace = Some(&object.namespace).filter(|it| !it.is_empty());
        let body =
            overlaid(&manifest.body, &json!({"metadata": namespace.map_or(json!({}), |it| json!({"namespace": it}))}));
        let (id, manifest) = (Self::free_id(draft, &object), Manifest { object, body, path: manifest.path.clone() });
        if draft.skips_kubernetes() {
            return hand_over(draft, manifest);
        }
        let Manifest { object, body, path } = &manifest;
        let (record, seen) = (self.seen.record.try_ask(()), self.live(object));
        let error = record.error().or(seen.error().filter(|it| !it.is_forbidden()));
        draft.needs_api_for(id.clone(), error, None);
        self.was_denied |=
            record.error().or(seen.error()).is_some_and(|it| it.fault == Fault::Denied || draft.can_get_past(it));
        draft.notes.adoptable.insert(object.to_string());
        let desired = DesiredManifest {
            object: object.clone(),
            body: body.clone(),
            is_on_record: record.present().is_some_and(|it| it.contains_key(&object.key())),
            adopts: draft.options.adopts(&object.to_string()),
            has_nowhere_to_run,
        };
        let is_unread = error.is_none() && matches!(seen, Seen::Unknown(_));
        let decision = match seen.present() {
            None if is_unread && desired.is_on_record => Decision::Installed("not read"),
            Some(live) if self.leaves(draft, &id, &desired, live) => Decision::Ready,
            live => {
                let lacks_namespace = live.is_none() && self.lacks_namespace(object, error.is_some());
                let view = ManifestView { live: live.cloned(), lacks_namespace, lacks_definition: false };
                draft.forecast(&id, &desired, &view, Outlook::CLEAR)
            }
        };
        if is_unread {
            let why = seen.error().map_or("a plan never reads a Secret".into(), ToString::to_string);
            draft.findings.notice(
                Code::NotChecked,
                &id.name,
                format!("only an apply compares it with the file: {why}"),
            );
        }
        let task = draft.add(id.clone(), Stage::Workloads, &desired, decision);
        // What could not be read was taken to be absent, and the approval has to cover whatever is found instead.
        task.is_unread = is_unread;
        task.changes.extend((is_unread && desired.is_on_record).then(|| "not read here, and set if it differs".into()));
        if let Some(Readiness::Coming(issue)) = seen.present().filter(|_| !task.initial.is_settled()).map(readiness) {
            task.health_issue = Some(issue);
        }
        let diff = task.diff.clone();
        check_immutable(draft, (&id, object, path), seen.present().map_or(&[], |_| &diff));
        self.planned.push((id, manifest));
    }

    /// Lists how an object that has to stay as it is differs. Returns whether it does have to.
    fn leaves(&self, draft: &mut Draft, id: &TaskId, desired: &DesiredManifest, live: &Value) -> bool {
        let comparison = desired.compare(Some(live));
        let Some((code, why)) = desired.why_left(live, &comparison) else { return false };
        if !comparison.changes.is_empty() {
            draft.leaves(code, &id.name, comparison.changes, why);
        }
        true
    }

    /// Namespaces are planned first, so one that the file has is known by now.
    pub fn lacks_namespace(&self, object: &ObjectRef, is_blind: bool) -> bool {
        let name = &object.namespace;
        let mut namespaces = self.planned.iter().take_while(|(_, it)| it.object.rank() == Rank::Namespace);
        !["", "default", "kube-system"].contains(&name.as_str())
            && namespaces.all(|(_, it)| it.object.name != *name)
            && (is_blind || self.objects.namespaces.try_ask(name).is_absent())
    }

    /// Refuses the kinds that are not served, unless something in the run may yet define them.
    pub fn check_kinds(&self, draft: &mut Draft) {
        let installs = |task: &Task| {
            matches!(task.id.kind, Kind::Addon | Kind::HelmRelease | Kind::Capability) && !task.initial.is_settled()
        };
        let may_be_defined = draft.graph.tasks().any(installs);
        let mut reported = BTreeSet::new();
        for (id, Manifest { object, path, .. }) in self.planned.iter().filter(|_| draft.cluster.exists()) {
            let is_served =
                !self.seen.kinds.try_ask(object.of_its_kind()).is_absent() || self.kind_of(object).is_some();
            if !is_served && (object.is_built_in() || !may_be_defined) && reported.insert(object.of_its_kind()) {
                let message = format!("the cluster has no kind {} in {}", object.kind, object.api_version);
                let fix = "Correct `kind` or `apiVersion`, or add the definition or the chart that has it to the file.";
                draft
                    .findings
                    .problem(Problem::new(Code::UnknownKind, &id.name, message, fix).at(&format!("{path}.kind")));
            }
        }
    }
}

fn hand_over(draft: &mut Draft, Manifest { object, mut body, .. }: Manifest) {
    if let Some(data) = body.get_mut("data").and_then(Value::as_object_mut).filter(|_| object.is("Secret")) {
        data.values_mut().for_each(|value| *value = MASK.into());
        let message = format!("its values read {MASK} in the report's `manifests`; fill them in before you apply it");
        draft.findings.notice(Code::ManifestsNotApplied, &object, message);
    }
    draft.hand_over(vec![body]);
}

fn check_immutable(draft: &mut Draft, (id, object, path): (&TaskId, &ObjectRef, &str), diff: &[Change]) {
    let fixed = IMMUTABLE.iter().filter(|(kinds, _)| object.is_any_of(kinds)).flat_map(|(_, fields)| *fields);
    let fields: BTreeSet<&String> =
        fixed.flat_map(|start| diff.iter().map(|it| &it.field).filter(move |it| it.starts_with(start))).collect();
    if !fields.is_empty() {
        let message = format!("Kubernetes cannot change {} of a {}", comma_list(fields), object.kind);
        draft.findings.problem(Problem::new(Code::ImmutableField, &id.name, message, IMMUTABLE_FIX).at(path));
    }
}
