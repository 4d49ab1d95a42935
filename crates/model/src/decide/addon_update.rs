//! The next update of an installed add-on. Each field is kept, set or cleared, and EKS spells each of those differently.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::AddonView;
use crate::{
    TextMap,
    arn::RoleArn,
    change::{Change, Impact, marked},
    desired::{DesiredAddon, Field},
    live::{LiveAddon, Status},
    ownership::{Ledger, Record, fields},
    spec::{ResolveConflicts, document::parse_configuration},
    step::AddonUpdate,
};

// As `Record::Fields` names them.
pub const CONFIGURATION: &str = "configurationValues";
pub const ROLE: &str = "serviceAccountRoleArn";
pub const ASSOCIATIONS: &str = "podIdentityAssociations";

/// Text that cannot be parsed stays text, and so differs from any map.
fn configuration_of(live: &LiveAddon) -> Value {
    let text = live.configuration.as_deref().unwrap_or_default();
    parse_configuration(text).unwrap_or(text.into())
}

fn recordable(
    configuration: Option<&Value>,
    role: Option<&RoleArn>,
    associations: Option<&BTreeMap<String, RoleArn>>,
) -> TextMap {
    fields([
        (
            CONFIGURATION,
            configuration
                .filter(|values| **values != json!({}))
                .map(|values| crate::policy::canonical(values).to_string()),
        ),
        (ROLE, role.map(ToString::to_string)),
        (ASSOCIATIONS, associations.filter(|roles| !roles.is_empty()).map(|roles| json!(roles).to_string())),
    ])
}

pub(super) fn ledger<'a>(desired: &DesiredAddon, live: Option<&'a LiveAddon>, view: &AddonView) -> Ledger<'a> {
    let mut associations =
        desired.associations.wanted().filter(|_| desired.asks_for_pod_identity).cloned().unwrap_or_default();
    associations.retain(|name, _| !view.leftovers.contains_key(name));
    let wanted = recordable(desired.configuration.wanted(), desired.role.wanted(), Some(&associations));
    let has = live.map(|live| recordable(Some(&configuration_of(live)), live.role.as_ref(), Some(&live.associations)));
    let mut ledger = Ledger::new(&desired.tags, live.map(|live| &live.tags));
    ledger.track(Record::Fields, &wanted, &has.unwrap_or_default());
    ledger
}

/// The update that brings `live` closer to `desired`, if it differs or its last update failed.
pub(super) fn next_update(desired: &DesiredAddon, live: &LiveAddon, view: &AddonView) -> Option<AddonUpdate> {
    // Someone else may have gone past the target since the plan was made.
    let target = desired
        .version
        .wanted()
        .filter(|target| **target > live.version || (desired.is_pinned && **target < live.version));
    let is_ahead =
        |stone| target.is_some_and(|target| target.min(&live.version) < stone && stone < target.max(&live.version));
    let stones: Vec<_> = desired.stepping_stones.iter().filter(|stone| is_ahead(stone)).collect();

    let role = match &desired.role {
        Field::Set(role) => Some(role),
        Field::Keep(_) => live.role.as_ref(),
        Field::Clear => None,
    };
    let mut associations = desired.associations.wanted().unwrap_or(&live.associations).clone();
    associations.retain(|name, _| !view.leftovers.contains_key(name));
    let has_configuration = configuration_of(live);
    let configuration = match &desired.configuration {
        Field::Set(values) => values.clone(),
        Field::Keep(_) => has_configuration.clone(),
        Field::Clear => json!({}),
    };

    let after_failure = live.status == Status::UpdateFailed;
    let changes = [
        Change::between("status", live.status.name(), if after_failure { "ACTIVE" } else { live.status.name() }),
        Change::between("version", &live.version, target.unwrap_or(&live.version)),
        Change::added("version.by way of", Some(&stones).filter(|stones| !stones.is_empty())),
        Change::between(ROLE, &live.role, role),
        Change::between(ASSOCIATIONS, &live.associations, &associations),
        Change::between(CONFIGURATION, &has_configuration, &configuration),
    ]
    .concat();

    // The old credentials stay until an update that brings the new ones has succeeded. The file's associations and
    // values are written for the final version, which may be the first to allow them.
    let is_last_version = stones.is_empty();
    let gains_pod_identity = associations.keys().any(|name| !live.associations.contains_key(name));
    let gains_irsa = role.is_some() && live.role.is_none();
    let keeps_irsa = gains_pod_identity || (after_failure && !associations.is_empty());
    let keeps_pod_identity = associations.is_empty() && (gains_irsa || (after_failure && role.is_some()));
    (!changes.is_empty()).then(|| AddonUpdate {
        name: desired.name.clone(),
        version: stones.first().copied().or(target).or(after_failure.then_some(&live.version)).cloned(),
        role: role.or(live.role.as_ref().filter(|_| keeps_irsa)).or(desired.role.on_create()).cloned(),
        associations: (associations != live.associations && !keeps_pod_identity && is_last_version)
            .then_some(associations),
        configuration: (configuration != has_configuration && is_last_version).then_some(configuration),
        resolve_conflicts: desired.resolve_conflicts.unwrap_or(ResolveConflicts::Preserve),
        after_failure,
        changes: marked(Impact::RestartsPods, changes),
    })
}
