//! The ClusterRole through which a plan reads the file's kinds, since EKS's view policy covers only the common ones.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{
    base::{configuration::overlaid, ownership::READER_GROUP},
    engine::draft::Draft,
    kinds::manifest::{plan::Manifests, reference::ObjectRef, spec::Manifest},
};

const RBAC: &str = "rbac.authorization.k8s.io";

impl<'a> Manifests<'a> {
    /// Follows the file's objects. `others` are of kinds that a plan reads besides.
    pub fn plan_reader_role(&mut self, draft: &mut Draft<'a>, others: Vec<ObjectRef>, will_be_shut_out: bool) {
        let api_version = format!("{RBAC}/v1");
        let own = |kind: &str| ObjectRef::new(&api_version, kind, "", READER_GROUP);
        let record = self.seen.record.try_ask(()).present();
        let is_needed = draft.actor.writer_arn.is_some()
            || draft.actor.has_asked_for_access
            || will_be_shut_out
            || self.was_denied
            || record.is_some_and(|it| it.contains_key(&own("ClusterRole").key()));
        if !is_needed || (self.planned.is_empty() && others.is_empty()) {
            return;
        }
        let left = record.filter(|_| !draft.deletes()).into_iter().flat_map(BTreeMap::values);
        let fixed = [own("ClusterRole"), own("ClusterRoleBinding"), ObjectRef::definition("")];
        let mut groups: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for object in self.planned.iter().map(|(_, it)| &it.object).chain(left).chain(&others).chain(&fixed) {
            let plural = self.kind_of(object).map_or(object.usual_plural(), |it| it.plural.clone());
            if (object.group(), plural.as_str()) != ("", "secrets") {
                groups.entry(object.group().into()).or_default().insert(plural);
            }
        }
        let rule = |(group, resources)| json!({"apiGroups": [group], "resources": resources, "verbs": ["get", "list"]});
        let named = |kind: &str| json!({"apiGroup": RBAC, "kind": kind, "name": READER_GROUP});
        let bodies = [
            ("ClusterRole", json!({"rules": groups.into_iter().map(rule).collect::<Value>()})),
            ("ClusterRoleBinding", json!({"roleRef": named("ClusterRole"), "subjects": [named("Group")]})),
        ];
        for (kind, members) in bodies {
            let heading = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": READER_GROUP}});
            let manifest = Manifest { object: own(kind), body: overlaid(&heading, &members), path: String::new() };
            self.plan(draft, &manifest, false);
            if let Some(task) = draft.graph.get_mut(&own(kind).task()) {
                task.why = Some("so that a plan can read the file's objects, though never a Secret".into());
            }
        }
        draft.notes.has_reader_role = true;
    }
}
