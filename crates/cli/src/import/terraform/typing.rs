//! Terraform takes `"false"` and `"2"` for a switch and a number, where an argument is declared as one.

use serde_json::{Map, Value};

use super::functions::{as_bool, as_number, number};

/// Their members are the user's, and stay text.
const OPAQUE: [&str; 5] = ["tags", "labels", "taints", "selectors", "configuration_values"];
const SWITCH_PREFIXES: [&str; 6] = ["create", "use_", "enable", "bootstrap_self", "iam_role_attach", "delete_on"];
const SWITCHES: [&str; 5] = ["before_compute", "ebs_optimized", "encrypted", "most_recent", "preserve"];

pub fn convert_quoted(arguments: &mut Map<String, Value>) {
    for (key, value) in arguments.iter_mut().filter(|(key, _)| !OPAQUE.contains(&key.as_str())) {
        let is_a_switch = SWITCHES.contains(&key.as_str()) || SWITCH_PREFIXES.iter().any(|it| key.starts_with(it));
        let is_a_number =
            key.ends_with("_size") || key.starts_with("max_unavailable") || key == "iops" || key == "throughput";
        match value {
            Value::Object(members) => convert_quoted(members),
            Value::Array(items) => items.iter_mut().filter_map(Value::as_object_mut).for_each(convert_quoted),
            _ if is_a_switch => *value = as_bool(value).map_or(value.take(), Value::from),
            _ if is_a_number => *value = as_number(value).and_then(number).unwrap_or(value.take()),
            _ => {}
        }
    }
}
