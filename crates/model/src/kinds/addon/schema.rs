//! Checks an add-on's `configurationValues` against the schema of its version.

use std::collections::BTreeSet;

use jsonschema::{ValidationError, error::ValidationErrorKind};

use super::{choose::ChosenAddon, planner::AddonPlanner, spec::Addon};
use crate::{
    base::{
        code::Code,
        problem::{Problem, did_you_mean},
        text::shorten,
    },
    file::document,
};

/// Text from a variable, or a number such as `0.50`, stays text unless the schema takes only what it spells.
pub fn settle_types(addon: &mut ChosenAddon) {
    let Addon { configuration_values: Some(values), undecided_values, .. } = &mut addon.entry else { return };
    let schema = addon.details.present().and_then(|it| it.schema.as_ref()).filter(|_| !undecided_values.is_empty());
    let Some(Ok(validator)) = schema.map(jsonschema::validator_for) else { return };
    let refused: BTreeSet<String> =
        validator.iter_errors(values).map(|error| error.instance_path().to_string()).collect();
    for pointer in undecided_values.iter().filter(|pointer| refused.contains(*pointer)) {
        if let Some(value) = values.pointer_mut(pointer)
            && let Some(typed) = value.as_str().and_then(document::typed)
        {
            *value = typed;
        }
    }
}

impl AddonPlanner<'_, '_> {
    pub fn check_configuration(&mut self, addon: &ChosenAddon) {
        let unreadable = addon.details.error().filter(|_| addon.entry.configuration_values.is_some());
        self.draft.not_checked(addon.name(), "`configurationValues`", unreadable);
        // A new add-on may need values, whereas one that runs may have the rest of them already.
        let (nothing, has_values) =
            (serde_json::json!({}), addon.installed().is_some_and(|live| live.configuration.is_some()));
        let stated = addon.entry.configuration_values.as_ref();
        let (Some(values), Some(schema)) = (
            stated.or(addon.live.is_none().then_some(&nothing)),
            addon.details.present().and_then(|it| it.schema.as_ref()),
        ) else {
            return;
        };
        if stated.is_none() && schema.get("required").is_none() {
            return;
        }
        let Ok(validator) = jsonschema::validator_for(schema) else {
            return self.draft.findings.notice(
                Code::NotChecked,
                addon.name(),
                "could not check `configurationValues`, since the add-on's schema cannot be read",
            );
        };
        let version = addon.version.as_ref().map(ToString::to_string).unwrap_or_default();
        let is_only_incomplete = |error: &ValidationError| matches!(error.kind(), ValidationErrorKind::Required { .. });
        for error in validator.iter_errors(values).filter(|it| !(has_values && is_only_incomplete(it))).take(10) {
            let place = error.instance_path().to_string().replace('/', ".");
            let allowed = schema
                .pointer(error.schema_path().as_str().trim_end_matches("/additionalProperties"))
                .and_then(|it| it["properties"].as_object());
            let mut unknown = error
                .instance()
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, _)| key)
                .filter(|key| allowed.is_some_and(|it| !it.contains_key(*key)));
            let may_need_quotes = error.instance().is_number() || error.instance().is_boolean();
            let hint = if may_need_quotes { "Quote it if it must be a string. " } else { "" };
            let fix = match unknown.find_map(|key| did_you_mean(key, allowed?.keys().map(String::as_str))) {
                Some(near) => format!("Did you mean `{near}`?"),
                None => format!(
                    "{hint}`aws eks describe-addon-configuration --addon-name {} --addon-version {version}` prints the schema.",
                    addon.name()
                ),
            };
            let message = shorten(
                &self
                    .draft
                    .secrets
                    .mask(&format!("configurationValues{place} does not fit the schema of {version}: {error}")),
                400,
            );
            self.draft.findings.problem(
                Problem::new(Code::InvalidConfiguration, addon.name(), message, fix)
                    .at(&addon.path_of("configurationValues")),
            );
        }
    }
}
