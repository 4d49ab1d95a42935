//! Which of an add-on's `configurationValues` are the file's to change, and which are other people's.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{choose::ChosenAddon, desired::Field, planner::AddonPlanner, spec::Origin, update::CONFIGURATION};
use crate::{
    base::{
        change::Change,
        code::Code,
        configuration::{leaves, overlaid, retained},
        ownership::Record,
        problem::Problem,
        text::comma_list,
    },
    file::document::parse_configuration,
};

/// As the fields of `DesiredAddon`.
pub struct Values {
    pub stated: Field<Value>,
    pub replaces: bool,
    pub carried: Value,
    pub secret: BTreeSet<String>,
}

impl Values {
    pub fn whole(&self) -> Value {
        overlaid(&self.carried, self.stated.on_create().unwrap_or(&Value::Null))
    }
}

impl<'a> AddonPlanner<'_, 'a> {
    pub fn values_of(&mut self, addon: &ChosenAddon<'a>) -> Values {
        let text = self.intended(addon).and_then(|live| live.configuration.as_deref());
        let live = text.and_then(parse_configuration).filter(Value::is_object);
        live.iter().for_each(|values| self.draft.secrets.learn(values));
        let mut stated = match addon.entry.configuration_values.clone() {
            Some(values) => Field::Set(values),
            None if self.clears_configuration(addon) => Field::Clear,
            None => Field::Keep(live.clone()),
        };
        // As shipped, coredns asks for EC2. Once fitout has told it otherwise, a file's own values must not undo that.
        let was_told = live.as_ref().is_some_and(|live| live["computeType"] == "Fargate");
        if addon.name() == "coredns" && (addon.installed().is_none() || was_told) && self.inputs.runs_on_fargate(addon)
        {
            let values = overlaid(&json!({"computeType": "Fargate"}), stated.on_create().unwrap_or(&Value::Null));
            stated = if stated.is_kept() { Field::Keep(Some(values)) } else { Field::Set(values) };
        }

        let wanted = stated.wanted().unwrap_or(&Value::Null);
        let is_ours = |pointer: &str| addon.live.is_some_and(|live| Record::Values.contains(&live.tags, pointer));
        let theirs = retained(live.as_ref().unwrap_or(&Value::Null), &|pointer| !is_ours(pointer));
        let is_emptied = addon.entry.configuration_values == Some(json!({}));
        let is_of_unknown_origin = addon.has_on_record(CONFIGURATION);
        if !stated.is_kept() && !is_emptied {
            let (whole, named) = (overlaid(&theirs, wanted), leaves(wanted));
            let unnamed = leaves(&whole).into_keys().filter(|pointer| !named.contains_key(pointer));
            let unnamed = comma_list(unnamed.map(|pointer| pointer[1..].replace('/', ".")));
            if text.is_some() && live.is_none() {
                self.refuse_to_erase(addon, "its live values cannot be read, so they could only be replaced".into());
            } else if is_of_unknown_origin && !unnamed.is_empty() {
                let message =
                    format!("it has {unnamed}, and fitout has no record of whether it set them or someone else did");
                self.refuse_to_erase(addon, message);
            }
        }
        let replaces = is_emptied || is_of_unknown_origin;
        let secret = leaves(wanted).into_iter().filter(|(_, value)| self.draft.secrets.is_in(&value.to_string()));
        let secret = secret.map(|(pointer, _)| pointer).collect();
        Values { stated, replaces, carried: if replaces { Value::Null } else { theirs }, secret }
    }

    fn refuse_to_erase(&mut self, addon: &ChosenAddon, message: String) {
        let fix = format!(
            "Copy those that should stay into `configurationValues`; `aws eks describe-addon` prints them. Pass --allow {} to remove the rest.",
            Code::ValuesWouldGo
        );
        self.draft.findings.problem(
            Problem::new(Code::ValuesWouldGo, addon.name(), message, fix).at(&addon.path_of("configurationValues")),
        );
    }

    /// Values that fitout set go when the add-on's entry drops them. When the whole entry has gone, that takes `--prune`.
    fn clears_configuration(&mut self, addon: &ChosenAddon) -> bool {
        let is_recorded = addon
            .installed()
            .is_some_and(|live| addon.has_on_record(CONFIGURATION) || !Record::Values.is_empty(&live.tags));
        let clears = is_recorded && (addon.entry.origin == Origin::Listed || self.draft.options.prune);
        if is_recorded && !clears {
            self.draft.leaves(
                Code::LeftTheFile,
                addon.name(),
                Change::between(CONFIGURATION, "those of an earlier file", ()),
                "keeps the `configurationValues` of an earlier file; --prune clears them",
            );
        }
        clears
    }
}
