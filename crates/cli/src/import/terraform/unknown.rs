//! Values that only Terraform can know. Each stands in its own place, so that what is around it is still imported.

use fitout_model::base::{code::Code, problem::Findings, text::shorten};
use serde_json::{Value, json};

/// The only key of an unknown value. Its value is the expression's text.
const UNKNOWN: &str = "\0unknown";
/// The key that stands for a map's unknown further members.
pub const REST: &str = "\0rest";

/// Beside `UNKNOWN`: the variable of the file that stands for the value.
const VARIABLE: &str = "\0variable";
/// A group's arguments for which the module's default would be a harmful guess.
pub const NOT_GUESSED: [&str; 4] = ["min_size", "max_size", "desired_size", "instance_types"];

pub fn unknown(expression: impl ToString) -> Value {
    json!({UNKNOWN: shorten(&expression.to_string(), 200)})
}

/// The expression behind an unknown value.
pub fn unknown_text(value: &Value) -> Option<&str> {
    value.get(UNKNOWN)?.as_str()
}

pub fn is_unknown(value: &Value) -> bool {
    unknown_text(value).is_some()
}

/// An unknown value that the user is to give as a variable.
pub fn asked_for(value: &Value, variable: &str) -> Value {
    json!({UNKNOWN: unknown_text(value), VARIABLE: variable})
}

/// What an unknown value becomes in the file.
pub fn variable_of(value: &Value) -> Value {
    value[VARIABLE].as_str().map(|name| format!("${{{name}}}")).into()
}

pub fn is_wholly_known(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(is_wholly_known),
        Value::Object(members) => !is_unknown(value) && members.values().all(is_wholly_known),
        _ => true,
    }
}

/// Reports each unknown value, and leaves it out.
pub fn settle(value: Value, path: &str, findings: &mut Findings) -> Value {
    if let Some(text) = unknown_text(&value) {
        findings.notice(Code::NotImported, path, format!("could not evaluate {text}"));
        return Value::Null;
    }
    match value {
        Value::Array(items) => {
            items.into_iter().map(|it| settle(it, path, findings)).filter(|it| !it.is_null()).collect()
        }
        Value::Object(members) => members
            .into_iter()
            .map(|(key, member)| {
                // For these it matters that something was said, and how.
                let hint = [&member, &member[0]].into_iter().find(|it| is_unknown(it)).cloned();
                let hint = hint
                    .filter(|_| key == "subnet_ids" || key == "addon_version" || NOT_GUESSED.contains(&key.as_str()));
                let path = if key == REST { path.to_owned() } else { format!("{path}.{}", shorten(&key, 100)) };
                let member = settle(member, &path, findings);
                (key, hint.filter(|_| member.get(0).is_none()).unwrap_or(member))
            })
            .filter(|(key, _)| key != REST)
            .collect(),
        other => other,
    }
}
