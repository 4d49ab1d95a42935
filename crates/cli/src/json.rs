//! What `--output json` prints, where that is not a report.

use fitout_model::{
    base::problem::Findings,
    engine::report::{API_VERSION, Status},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::display::print_line;

pub fn print(value: &impl Serialize) {
    print_line(&serde_json::to_string_pretty(value).unwrap_or_default());
}

/// `document`, with the members that every one has.
pub fn print_outcome(status: Status, findings: &Findings, mut document: Value) {
    (document["apiVersion"], document["status"]) = (json!(API_VERSION), json!(status));
    (document["problems"], document["notices"]) = (json!(findings.problems), json!(findings.notices));
    print(&document);
}

pub fn without_nulls(value: Value) -> Value {
    pruned(value, &Value::is_null)
}

pub fn without_empty_values(value: Value) -> Value {
    pruned(value, &|value| value.is_null() || *value == json!({}) || *value == json!([]))
}

fn pruned(value: Value, is_unwanted: &dyn Fn(&Value) -> bool) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(|item| pruned(item, is_unwanted)).collect(),
        Value::Object(members) => members
            .into_iter()
            .map(|(key, member)| (key, pruned(member, is_unwanted)))
            .filter(|(_, member)| !is_unwanted(member))
            .collect(),
        other => other,
    }
}
