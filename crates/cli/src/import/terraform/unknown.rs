//! Values that only Terraform can know. Each stands in its own place, so that what is around it is still imported.

use fitout_model::base::{code::Code, problem::Findings, text::shorten};
use serde_json::{Value, json};

/// The only key of an unknown value. Its value is the expression's text.
const UNKNOWN: &str = "\0unknown";
/// The key that stands for a map's unknown further members.
pub const REST: &str = "\0rest";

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
                // For these two it matters that something was said, and how.
                let hint = [&member, &member[0]].into_iter().find(|it| is_unknown(it)).cloned();
                let hint = hint.filter(|_| key == "subnet_ids" || key == "addon_version");
                let path = if key == REST { path.to_owned() } else { format!("{path}.{}", shorten(&key, 100)) };
                let member = settle(member, &path, findings);
                (key, hint.filter(|_| member.get(0).is_none()).unwrap_or(member))
            })
            .filter(|(key, _)| key != REST)
            .collect(),
        other => other,
    }
}
