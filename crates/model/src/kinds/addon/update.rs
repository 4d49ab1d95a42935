//! The next update of an installed add-on. Each field is kept, set or cleared, and EKS spells each of those differently.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    decide::AddonView,
    desired::{DesiredAddon, Field},
    live::LiveAddon,
    spec::ResolveConflicts,
    step::AddonUpdate,
};
use crate::{
    base::{
        arn::RoleArn,
        change::{Change, Impact, marked},
        configuration::{leaves, overlaid, retained},
        ownership::{Ledger, Record, fields, keys},
        secret::MASK,
        status::Status,
        text::TextMap,
    },
    file::document::parse_configuration,
};

// As `Record::Fields` names them.
/// Format 1 first recorded the values as one field. They are now in `Record::Values`, from an add-on's next update.
pub const CONFIGURATION: &str = "configurationValues";

pub const ROLE: &str = "serviceAccountRoleArn";

pub const ASSOCIATIONS: &str = "podIdentityAssociations";

pub const DISCARDS_EDITS: &str = "overwrite, which discards edits made in the cluster";

/// Text that cannot be parsed stays text, and so differs from any map.
pub fn configuration_of(live: &LiveAddon) -> Value {
    let text = live.configuration.as_deref().unwrap_or_default();
    parse_configuration(text).unwrap_or(text.into())
}

/// The field that stands for one service account's association.
pub fn association_of(account: &str) -> String {
    format!("{ASSOCIATIONS}/{account}")
}

fn identity_fields(role: Option<&RoleArn>, associations: &BTreeMap<String, RoleArn>) -> TextMap {
    let mut all = fields([
        (ROLE, role.map(ToString::to_string)),
        (ASSOCIATIONS, (!associations.is_empty()).then(|| json!(associations).to_string())),
    ]);
    all.extend(associations.iter().map(|(account, role)| (association_of(account), role.to_string())));
    all
}

fn value_fields(values: &Value) -> TextMap {
    leaves(values).into_iter().map(|(pointer, value)| (pointer, value.to_string())).collect()
}

/// The file's values over the live ones, less those that fitout set and the file has dropped.
fn next_configuration(desired: &DesiredAddon, live: &LiveAddon) -> Value {
    let has = configuration_of(live);
    if desired.configuration.is_kept() {
        return has;
    }
    let is_theirs = |pointer: &str| !desired.replaces_configuration && !Record::Values.contains(&live.tags, pointer);
    overlaid(&retained(&has, &is_theirs), desired.configuration.wanted().unwrap_or(&Value::Null))
}

pub fn ledger<'a>(desired: &DesiredAddon, live: Option<&'a LiveAddon>, view: &AddonView) -> Ledger<'a> {
    let mut associations =
        desired.associations.wanted().filter(|_| desired.asks_for_pod_identity).cloned().unwrap_or_default();
    associations.retain(|name, _| !view.leftovers.contains_key(name));
    let mut wanted = identity_fields(desired.role.wanted(), &associations);
    let mut has = live.map(|live| identity_fields(live.role.as_ref(), &live.associations)).unwrap_or_default();
    let values = value_fields(desired.configuration.wanted().unwrap_or(&Value::Null));
    let mut has_values = live.map(|live| value_fields(&configuration_of(live))).unwrap_or_default();
    let mut secrets = values.clone();
    secrets.retain(|pointer, _| desired.secret_values.contains(pointer));
    let mut ledger = Ledger::new(&desired.tags, live.map(|live| &live.tags));
    ledger.track(Record::Secrets, &secrets, &has_values);
    match live.filter(|live| Record::Fields.contains(&live.tags, CONFIGURATION)) {
        Some(live) if next_configuration(desired, live) == configuration_of(live) => {
            [&mut wanted, &mut has].into_iter().for_each(|fields| fields.extend(keys([CONFIGURATION])));
        }
        // All of its values were fitout's, whether or not they change now.
        Some(_) => has_values.clear(),
        None => {}
    }
    ledger.track(Record::Fields, &wanted, &has);
    ledger.track(Record::Values, &values, &has_values);
    ledger
}

/// The live values as the diff may show them.
fn without_old_secrets(desired: &DesiredAddon, live: &LiveAddon, next: &Value) -> Value {
    let has = configuration_of(live);
    let mut shown = has.clone();
    for (pointer, value) in leaves(&has) {
        let is_secret = desired.secret_values.contains(&pointer) || Record::Secrets.contains(&live.tags, &pointer);
        if let Some(slot) = shown.pointer_mut(&pointer).filter(|_| is_secret && next.pointer(&pointer) != Some(value)) {
            *slot = MASK.into();
        }
    }
    shown
}

/// The update that brings `live` closer to `desired`, if it differs or its last update failed.
pub fn next_update(desired: &DesiredAddon, live: &LiveAddon, view: &AddonView) -> Option<AddonUpdate> {
    // Someone else may have gone past the target since the plan was made.
    let target = desired
        .version
        .wanted()
        .filter(|target| **target > live.version || (desired.is_pinned && **target < live.version));
    let is_ahead =
        |stone| target.is_some_and(|target| target.min(&live.version) < stone && stone < target.max(&live.version));
    let stones: Vec<_> = desired.intermediate_versions.iter().filter(|stone| is_ahead(stone)).collect();

    let role = match &desired.role {
        Field::Set(role) => Some(role),
        Field::Keep(_) => live.role.as_ref(),
        Field::Clear => None,
    };
    let mut associations = desired.associations.wanted().unwrap_or(&live.associations).clone();
    associations.retain(|name, _| !view.leftovers.contains_key(name));
    let (has_configuration, configuration) = (configuration_of(live), next_configuration(desired, live));

    let after_failure = live.status == Status::UpdateFailed;
    let changes = [
        Change::between("status", live.status.name(), if after_failure { "ACTIVE" } else { live.status.name() }),
        Change::between("version", &live.version, target.unwrap_or(&live.version)),
        Change::added("version.by way of", Some(&stones).filter(|stones| !stones.is_empty())),
        Change::between(ROLE, &live.role, role),
        Change::between(ASSOCIATIONS, &live.associations, &associations),
        Change::between(CONFIGURATION, without_old_secrets(desired, live, &configuration), &configuration),
    ]
    .concat();

    let discards = desired.resolve_conflicts == Some(ResolveConflicts::Overwrite) && !changes.is_empty();
    let conflicts = Change::added("resolveConflicts", discards.then_some(DISCARDS_EDITS));
    let changes = [changes, conflicts].concat();

    // The old credentials stay until an update that brings the new ones has succeeded. The file's associations and
    // values are written for the final version, which may be the first to allow them.
    let is_last_version = stones.is_empty();
    let gains_pod_identity = associations.keys().any(|name| !live.associations.contains_key(name));
    let gains_irsa = role.is_some() && live.role.is_none();
    let keeps_irsa = gains_pod_identity || (after_failure && !associations.is_empty());
    let keeps_pod_identity = associations.is_empty() && (gains_irsa || (after_failure && role.is_some()));
    (!changes.is_empty()).then(|| AddonUpdate {
        name: desired.name.clone(),
        // EKS refuses a version that it no longer offers, even the one that is running (aws/aws-sdk-go-v2#2554).
        version: stones.first().copied().or(target).cloned(),
        role: role.or(live.role.as_ref().filter(|_| keeps_irsa)).or(desired.role.on_create()).cloned(),
        associations: (associations != live.associations && !keeps_pod_identity && is_last_version)
            .then_some(associations),
        configuration: (configuration != has_configuration && is_last_version).then_some(configuration),
        resolve_conflicts: desired.resolve_conflicts.unwrap_or(ResolveConflicts::Preserve),
        after_failure,
        changes: marked(Impact::RestartsPods, changes),
    })
}
