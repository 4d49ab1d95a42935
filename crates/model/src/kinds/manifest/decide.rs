//! Applying one object, and waiting until it is ready. Someone else's only gains fields, unless it is adopted.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::AsRefStr;

use super::{
    compare::{Comparison, compare, digest_of},
    live::{ADOPTED_ANNOTATION, applied_fields, is_adopted, is_being_deleted, is_created_by_fitout, manager_of},
    readiness::{Readiness, readiness},
};
use crate::{
    base::{
        call::{CallError, Fault},
        change::{Change, Impact, granting, marked},
        code::Code,
        configuration::overlaid,
        names::ROLE_ANNOTATION,
        ownership::{CREATED_LABEL, DIGEST_ANNOTATION},
        problem::{Notice, Problem},
        secret::{ANOTHER, MASK},
    },
    engine::{
        decision::{Decision, Situation, Verdict},
        errors::Diagnosis,
        resource::{Effects, Resource, Step},
    },
    kinds::manifest::{ObjectRef, reference::Rank},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredManifest {
    pub object: ObjectRef,
    pub body: Value,
    pub is_on_record: bool,
    pub adopts: bool,
    pub has_nowhere_to_run: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ManifestView {
    pub lacks_definition: bool,
    pub lacks_namespace: bool,
    pub live: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum ManifestStep {
    CreateNamespace(String),
    /// It comes first, so that a run which is killed leaves no object that the next cannot find.
    Record(ObjectRef),
    ApplyObject {
        object: ObjectRef,
        body: Value,
        force: bool,
        is_new: bool,
        changes: Vec<Change>,
    },
    /// Takes fitout's fields off an object that someone else created.
    ReleaseObject(ObjectRef),
    DeleteObject(ObjectRef),
    /// By its key on the record.
    Forget(String),
}

impl Step for ManifestStep {
    fn effects(&self) -> Effects {
        match self {
            Self::CreateNamespace(name) => Effects::of(Change::added("namespace", name)),
            Self::Record(_) | Self::Forget(_) => Effects::default(),
            Self::ApplyObject { changes, is_new, .. } => Effects { creates: *is_new, ..Effects::of(changes.clone()) },
            Self::ReleaseObject(_) => Effects::of(marked(Impact::Deletes, Change::between("fields", "fitout's", ()))),
            Self::DeleteObject(_) => Effects::deletion(Impact::Deletes),
        }
    }
}

impl DesiredManifest {
    /// With the impacts of its changes, and without a Secret's values.
    pub(super) fn compare(&self, live: Option<&Value>) -> Comparison {
        let mut comparison = compare(&self.body, live.unwrap_or(&Value::Null));
        for change in &mut comparison.changes {
            if self.object.is("Secret") && change.field.starts_with("data.") {
                let new = if change.old.is_null() { MASK } else { ANOTHER };
                let masked = |value: &Value, mask: &str| json!((!value.is_null()).then_some(mask));
                *change = Change::new(&change.field, masked(&change.old, MASK), masked(&change.new, new));
            }
            let restarts = live.is_some() && self.object.runs_pods() && change.field.starts_with("spec.template");
            let replaces = live.is_some() && [Rank::NodeClass, Rank::NodePool].contains(&self.object.rank());
            let is_of_its_nodes = ["spec.limits", "spec.weight", "spec.disruption", "metadata"];
            let replaces = replaces && !is_of_its_nodes.iter().any(|it| change.field.starts_with(it));
            change.impact = restarts.then_some(Impact::RestartsPods).or(replaces.then_some(Impact::ReplacesNodes));
        }
        let grants = |it: &Change| {
            (self.object.group() == "rbac.authorization.k8s.io" && !it.field.starts_with("metadata"))
                || it.field.ends_with(ROLE_ANNOTATION)
        };
        let (of_access, others): (Vec<_>, Vec<_>) = comparison.changes.into_iter().partition(grants);
        Comparison { changes: [others, granting(of_access)].concat(), ..comparison }
    }

    /// Why the object stays as it is, if it must.
    pub(super) fn why_left(&self, live: &Value, comparison: &Comparison) -> Option<(Code, String)> {
        if let Some(tool) = manager_of(live) {
            return Some((Code::ManagedElsewhere, format!("not changed, since {tool} manages it; change it there")));
        }
        let is_in_charge = is_created_by_fitout(live) || is_adopted(live) || self.adopts;
        let why = format!("not changed, since someone else set those values; --adopt {} takes it over", self.object);
        (comparison.overwrites && !is_in_charge).then_some((Code::ForeignDiffers, why))
    }

    fn application(&self, live: Option<&Value>, comparison: Comparison) -> Option<ManifestStep> {
        let is_ours = live.is_none_or(is_created_by_fitout);
        let is_taken_over = !is_ours && (self.adopts || live.is_some_and(is_adopted));
        let has_a_digest = !self.object.is("Secret");
        let is_outdated = has_a_digest && !comparison.is_as_applied && live.and_then(applied_fields).is_some();
        let is_being_adopted = is_taken_over && !live.is_some_and(is_adopted);
        if live.is_some() && comparison.changes.is_empty() && !is_outdated && !is_being_adopted {
            return None;
        }
        let mut body = self.body.clone();
        let marks = [
            (is_ours, "labels", CREATED_LABEL.0, CREATED_LABEL.1.to_owned()),
            (is_taken_over, "annotations", ADOPTED_ANNOTATION, "v1".into()),
            (has_a_digest, "annotations", DIGEST_ANNOTATION, digest_of(&self.body)),
        ];
        for (_, section, key, value) in marks.into_iter().filter(|(applies, ..)| *applies) {
            body = overlaid(&body, &json!({"metadata": {section: {key: value}}}));
        }
        let changes = [Change::added("adoptedBy", is_being_adopted.then_some("fitout")), comparison.changes].concat();
        let (object, force) = (self.object.clone(), is_ours || is_taken_over);
        Some(ManifestStep::ApplyObject { object, body, force, is_new: live.is_none(), changes })
    }
}

impl Resource for DesiredManifest {
    type Live = ManifestView;
    type Step = ManifestStep;
    /// Whether this run has put it on record.
    type Memory = bool;

    const ON_TIMEOUT: &'static str = "`kubectl describe` says more. Correct that, and run again.";

    fn decide(&self, view: &ManifestView, is_recorded: &bool, situation: &Situation) -> Verdict<ManifestStep> {
        let (live, name) = (view.live.as_ref(), &situation.id.name);
        if view.lacks_definition {
            let ObjectRef { api_version, kind, .. } = &self.object;
            return Decision::Wait(format!("the cluster has no kind {kind} in {api_version} yet")).into();
        }
        if live.is_some_and(is_being_deleted) {
            return Decision::Wait("being deleted".into()).into();
        }
        let comparison = self.compare(live);
        match live.and_then(|live| self.why_left(live, &comparison)) {
            // Only a plan that could not read the object lets it get this far.
            Some((Code::ForeignDiffers, why)) => {
                let fix = format!("Pass --adopt {}, or take it out of the file.", self.object);
                return Decision::Fail(Problem::new(Code::NameTaken, name, why, fix)).into();
            }
            Some((code, why)) => {
                return Verdict { decision: Decision::Ready, notices: vec![Notice::new(code, name, why)] };
            }
            None => {}
        }
        let application = self.application(live, comparison);
        let is_touched = application.is_some() || live.is_some_and(is_created_by_fitout);
        let steps = [
            view.lacks_namespace.then(|| ManifestStep::CreateNamespace(self.object.in_scope(true).namespace)),
            (is_touched && !self.is_on_record && !is_recorded).then(|| ManifestStep::Record(self.object.clone())),
            application,
        ];
        let steps: Vec<_> = steps.into_iter().flatten().collect();
        let decision = match live.filter(|_| steps.is_empty()).map(readiness) {
            None => Decision::Act(steps),
            Some(Readiness::Ready) => Decision::Ready,
            Some(Readiness::Coming(_)) if self.has_nowhere_to_run && self.object.rank() >= Rank::Running => {
                Decision::Pending("waits for nodes")
            }
            Some(Readiness::Coming(detail)) => Decision::Wait(detail),
            Some(Readiness::Failed(why)) => {
                let fix = "`kubectl logs` says why. Delete it, and run again to start it anew.";
                Decision::Fail(Problem::new(Code::WorkloadFailed, name, why, fix))
            }
        };
        decision.into()
    }

    fn remember(step: &ManifestStep, is_recorded: &mut bool) {
        *is_recorded |= matches!(step, ManifestStep::Record(_));
    }

    fn on_error(_: &ManifestStep, error: &CallError, _: &mut bool) -> Option<Diagnosis> {
        match error.fault {
            // Its namespace or its definition has only just been made.
            Fault::NotFound => Some(Diagnosis::NotVisible),
            _ if error.says(&["immutable", "updates to", "cannot change"]) => {
                Some(Diagnosis::Fatal(Code::ImmutableField, IMMUTABLE_FIX))
            }
            _ => None,
        }
    }
}

pub const IMMUTABLE_FIX: &str = "Undo the edit, or give the object a new name and prune the old one.";
