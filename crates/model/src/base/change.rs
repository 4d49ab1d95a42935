//! One field of a plan's diff, and what changing it does to whatever is running.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    kind::TaskId,
    names::digest,
    text::{TextMap, comma_list, is_default},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// Such as `configurationValues.env.WARM_IP_TARGET`.
    pub field: String,
    /// Null where there was nothing.
    pub old: Value,
    /// Null where nothing is left.
    pub new: Value,
    /// Present exactly when the change needs confirming.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub impact: Option<Impact>,
    /// For a change that grants access and has another impact too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub also_grants_access: bool,
    /// For an item of a list: all of the list, so that a plan can show the item in its place.
    #[serde(skip)]
    pub list: Option<Arc<List>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct List {
    pub old: Vec<Value>,
    pub new: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Impact {
    RestartsPods,
    ReplacesNodes,
    RemovesNodes,
    RemovesAccess,
    Deletes,
    GrantsAccess,
    MovesControlPlane,
}

impl Impact {
    pub fn words(self) -> &'static str {
        match self {
            Self::RestartsPods => "restarts pods",
            Self::ReplacesNodes => "replaces nodes",
            Self::RemovesNodes => "removes nodes",
            Self::RemovesAccess => "removes access",
            Self::Deletes => "deletes it",
            Self::GrantsAccess => "grants access",
            Self::MovesControlPlane => "moves the control plane",
        }
    }
}

impl Change {
    pub fn new(field: &str, old: Value, new: Value) -> Self {
        Self { field: field.into(), old, new, impact: None, also_grants_access: false, list: None }
    }

    pub fn grants_access(&self) -> bool {
        self.also_grants_access || self.impact == Some(Impact::GrantsAccess)
    }

    /// Nothing if the two are equal. Maps are compared key by key, and lists item by item.
    pub fn between(field: &str, old: impl Serialize, new: impl Serialize) -> Vec<Self> {
        let (old, new) = (serde_json::to_value(old).unwrap_or_default(), serde_json::to_value(new).unwrap_or_default());
        let whole = |old: &Value, new: &Value| Self::new(field, old.clone(), new.clone());
        match (&old, &new) {
            _ if old == new => Vec::new(),
            (Value::Object(before), Value::Object(after)) => {
                let keys: std::collections::BTreeSet<&String> = before.keys().chain(after.keys()).collect();
                keys.into_iter()
                    .flat_map(|key| Self::between(&format!("{field}.{key}"), before.get(key), after.get(key)))
                    .collect()
            }
            (Value::Array(before), Value::Array(after)) => {
                let gone = surplus(before, after).map(|item| whole(item, &Value::Null));
                let added = surplus(after, before).map(|item| whole(&Value::Null, item));
                let list = Some(Arc::new(List { old: before.clone(), new: after.clone() }));
                let changes: Vec<Self> = gone.chain(added).map(|it| Self { list: list.clone(), ..it }).collect();
                // Only the order differs.
                if changes.is_empty() { vec![whole(&old, &new)] } else { changes }
            }
            _ => vec![whole(&old, &new)],
        }
    }

    /// For the entries of `wanted` alone: what else `live` has is no change.
    pub fn of_entries(field: &str, live: &TextMap, wanted: &TextMap) -> Vec<Self> {
        wanted.iter().flat_map(|(key, value)| Self::between(&format!("{field}.{key}"), live.get(key), value)).collect()
    }

    pub fn added(field: &str, new: impl Serialize) -> Vec<Self> {
        Self::between(field, (), new)
    }

    /// What `--confirmed` knows a destructive change by.
    pub fn id(&self, task: &TaskId) -> String {
        // Every removal from a field has the same new value, and to confirm one is not to confirm the others.
        let value = if self.new.is_null() { format!("-{}", self.old) } else { self.new.to_string() };
        digest(&[&task.to_string(), &self.field, &value], 8)
    }
}

/// The items of `one` that `other` lacks. One that is repeated counts each time, as a script's lines must.
fn surplus<'v>(one: &'v [Value], other: &[Value]) -> impl Iterator<Item = &'v Value> + use<'v> {
    let mut left: BTreeMap<String, usize> = BTreeMap::new();
    other.iter().for_each(|item| *left.entry(item.to_string()).or_default() += 1);
    one.iter().filter(move |item| left.get_mut(&item.to_string()).filter(|it| **it > 0).map(|it| *it -= 1).is_none())
}

/// Marks those of `changes` that give something, beside any impact that they have.
pub fn granting(changes: Vec<Change>) -> Vec<Change> {
    granting_by(&[""], changes)
}

/// As `granting`, for the changes whose field starts with one of `fields`.
pub fn granting_by(fields: &[&str], mut changes: Vec<Change>) -> Vec<Change> {
    let gives = |it: &&mut Change| !it.new.is_null() && fields.iter().any(|field| it.field.starts_with(field));
    for change in changes.iter_mut().filter(gives) {
        change.also_grants_access = *change.impact.get_or_insert(Impact::GrantsAccess) != Impact::GrantsAccess;
    }
    changes
}

/// Gives each of `changes` an impact.
pub fn marked(impact: Impact, changes: Vec<Change>) -> Vec<Change> {
    changes.into_iter().map(|change| Change { impact: Some(impact), ..change }).collect()
}

/// Marks those of `changes` that take something away or swap it.
pub fn marked_if_taking(impact: Impact, changes: Vec<Change>) -> Vec<Change> {
    changes.into_iter().map(|change| Change { impact: (!change.old.is_null()).then_some(impact), ..change }).collect()
}

/// Tells an update that is still needed from one that was made and is not yet shown.
pub fn fingerprint(changes: &[Change]) -> String {
    digest(&[&comma_list(changes)], 8)
}

/// A value as a person would write it.
pub fn words(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::String(text) if !text.is_empty() => text.clone(),
        Value::Array(items) if !items.is_empty() && items.iter().all(Value::is_string) => {
            comma_list(items.iter().map(words))
        }
        other => other.to_string(),
    }
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} → {}", self.field, words(&self.old), words(&self.new))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_differs_is_listed() {
        let old = json!({"env": {"A": "1", "B": "2"}, "list": [1, 2], "order": [1, 2]});
        let new = json!({"env": {"A": "1", "B": "3", "C": "4"}, "list": [2, 3], "order": [2, 1]});
        let lines: Vec<String> = Change::between("v", old, new).iter().map(Change::to_string).collect();
        assert_eq!(
            lines,
            ["v.env.B 2 → 3", "v.env.C none → 4", "v.list 1 → none", "v.list none → 3", "v.order [1,2] → [2,1]"]
        );
    }
}
