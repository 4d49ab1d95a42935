//! Kubernetes objects, by server-side apply: a field that fitout applied before and leaves out now is removed.

use super::Decision;
use crate::{
    TextMap,
    change::{Change, Impact, marked_if_taking},
    desired::DesiredAccount,
    live::{LiveEniConfig, LiveObject},
    names::ROLE_ANNOTATION,
    ownership::CREATED_LABEL,
    spec::EniConfig,
    step::Step,
};

fn ownership_label(live: Option<&LiveObject>) -> TextMap {
    let is_ours = live.is_none_or(LiveObject::is_created_by_fitout);
    is_ours.then(|| (CREATED_LABEL.0.into(), CREATED_LABEL.1.into())).into_iter().collect()
}

pub fn service_account(desired: &DesiredAccount, live: Option<&LiveObject>, namespace_exists: bool) -> Decision {
    let has = live.cloned().unwrap_or_default();
    let differences = |field: &str, mut has: TextMap, applied: &[String], wanted: &TextMap| {
        has.retain(|key, _| key != CREATED_LABEL.0 && (wanted.contains_key(key) || applied.contains(key)));
        Change::between(field, has, wanted)
    };
    let (role, others): (Vec<_>, Vec<_>) =
        differences("annotations", has.annotations, &has.applied_annotations, &desired.annotations)
            .into_iter()
            .partition(|change| change.field.ends_with(ROLE_ANNOTATION));
    let labels = differences("labels", has.labels, &has.applied_labels, &desired.labels);
    let changes = [marked_if_taking(Impact::RemovesAccess, role), others, labels].concat();

    let mut wanted = desired.clone();
    wanted.labels.extend(ownership_label(live));
    let namespace = (!namespace_exists).then(|| Step::CreateNamespace(desired.account.namespace.clone()));
    let apply = (live.is_none() || !changes.is_empty()).then_some(Step::ApplyServiceAccount { wanted, changes });
    Decision::act_or_ready(namespace.into_iter().chain(apply).collect())
}

pub fn eni_config(desired: &EniConfig, live: Option<&LiveEniConfig>) -> Decision {
    let old = live.map_or(serde_json::json!({}), |live| live.config.manifest()["spec"].clone());
    let changes = Change::between("spec", old, &desired.manifest()["spec"]);
    let labels = ownership_label(live.map(|live| &live.object));
    Decision::act_or_ready(Vec::from_iter((!changes.is_empty()).then(|| Step::ApplyEniConfig {
        config: desired.clone(),
        labels,
        changes,
    })))
}
