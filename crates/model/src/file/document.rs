//! Free-form values, such as policies and add-on configuration, as JSON.

use serde_json::{Number, Value};

use super::{
    tree::{self, Content, Node},
    variables,
};
use crate::base::{configuration::pointer_to, problem::Problem};

/// `scalar` gives the value of a single one from its text, and whether it is quoted. Keys count as quoted.
fn convert(node: &Node, scalar: &mut dyn FnMut(&str, bool) -> Value) -> Value {
    match &node.content {
        Content::Null => Value::Null,
        Content::Scalar { text, quoted } => scalar(text, *quoted),
        Content::List(items) => items.iter().map(|item| convert(item, scalar)).collect(),
        Content::Map(entries) => {
            let member = |entry: &tree::Entry| {
                (scalar(&entry.key, true).as_str().unwrap_or_default().to_owned(), convert(&entry.value, scalar))
            };
            entries.iter().map(member).collect()
        }
    }
}

/// What becomes of an unquoted value that is one variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variables {
    StayText,
    /// As if the value had been written there, where no schema can say which type is meant.
    MayBeTyped,
}

/// `fill` rewrites each key and string. What it changes stays a single value, so it cannot add structure.
pub fn to_json(node: &Node, variables: Variables, fill: &mut dyn FnMut(&str) -> String) -> Value {
    convert(node, &mut |text, quoted| {
        let filled = fill(text);
        let may_be_typed =
            !quoted && (filled == text || (variables == Variables::MayBeTyped && variables::is_whole(text)));
        may_be_typed.then(|| typed_exactly(&filled)).flatten().unwrap_or(Value::String(filled))
    })
}

/// As `to_json`, in the YAML 1.1 of kubectl and Helm: `no` is false, and a file's mode is octal.
pub fn as_kubectl_reads(node: &Node, fill: &mut dyn FnMut(&str) -> String) -> Value {
    let member = |entry: &tree::Entry, fill: &mut dyn FnMut(&str) -> String| {
        let octal = entry.value.text().filter(|_| entry.key == "mode" || entry.key.ends_with("Mode"));
        let octal = octal.and_then(|it| u32::from_str_radix(it.strip_prefix('0')?.trim_start_matches('o'), 8).ok());
        let is_plain = matches!(entry.value.content, Content::Scalar { quoted: false, .. });
        (fill(&entry.key), octal.filter(|_| is_plain).map_or_else(|| as_kubectl_reads(&entry.value, fill), Value::from))
    };
    match &node.content {
        Content::Map(entries) => entries.iter().map(|entry| member(entry, fill)).collect(),
        Content::List(items) => items.iter().map(|item| as_kubectl_reads(item, fill)).collect(),
        Content::Scalar { text, quoted: false }
            if ["yes", "on", "no", "off"].contains(&text.to_lowercase().as_str()) =>
        {
            Value::Bool(["yes", "on"].contains(&text.to_lowercase().as_str()))
        }
        Content::Scalar { .. } | Content::Null => to_json(node, Variables::MayBeTyped, fill),
    }
}

/// The JSON pointers of the text that may be meant as a number or a boolean: a variable, or a number such as `0.50`.
pub fn undecided(node: &Node) -> Vec<String> {
    let within = |key: &str, child| {
        let pointer = pointer_to(key);
        undecided(child).into_iter().map(move |rest| format!("{pointer}{rest}"))
    };
    match &node.content {
        Content::Null => Vec::new(),
        Content::Scalar { text, quoted } => {
            let is_misspelt = !quoted && typed(text).is_some() && typed_exactly(text).is_none();
            Vec::from_iter((is_misspelt || variables::is_whole(text)).then(String::new))
        }
        Content::List(items) => {
            items.iter().enumerate().flat_map(|(index, item)| within(&index.to_string(), item)).collect()
        }
        Content::Map(entries) => entries.iter().flat_map(|entry| within(&entry.key, &entry.value)).collect(),
    }
}

/// A number with a leading zero is not JSON, and so stays text, as an account id must.
pub fn typed(text: &str) -> Option<Value> {
    match text {
        "true" | "True" | "TRUE" => Some(Value::Bool(true)),
        "false" | "False" | "FALSE" => Some(Value::Bool(false)),
        _ => text.parse::<Number>().ok().map(Value::Number),
    }
}

/// Not a number that would be written back in another way, as `1.10` and the commit `12e4567` would.
fn typed_exactly(text: &str) -> Option<Value> {
    typed(text).filter(|value| value.as_number().is_none_or(|number| number.to_string() == text))
}

fn typed_unless(is_text: bool, text: &str, typed: fn(&str) -> Option<Value>) -> Value {
    (!is_text).then(|| typed(text)).flatten().unwrap_or_else(|| text.into())
}

/// Every document of a file of other tools' manifests. A scalar that a number would misspell, such as `1.30`, is text.
pub fn manifests(text: &str) -> Result<Vec<Value>, Problem> {
    let whole = |text: &str| typed_exactly(text).filter(|value| !value.is_f64());
    let documents = tree::parse(text)?;
    Ok(documents.iter().map(|node| convert(node, &mut |text, quoted| typed_unless(quoted, text, whole))).collect())
}

/// Any single value, as its text, since people leave account ids and sizes unquoted.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "Value")]
pub struct Text(pub String);

impl TryFrom<Value> for Text {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            other => Err(format!("expected a single value, found {other}")),
        }
    }
}

/// Configuration text as EKS reads it.
pub fn parse_configuration(text: &str) -> Option<Value> {
    let documents = tree::parse(text).ok().filter(|documents| documents.len() <= 1)?;
    let read = |node| convert(node, &mut |text, quoted| typed_unless(quoted, text, typed));
    Some(documents.first().map_or_else(|| Value::Object(Default::default()), read))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn configuration_is_compared_by_meaning() {
        let wanted = json!({"env": {"WARM_IP_TARGET": "5"}, "replicaCount": 3});
        assert_eq!(parse_configuration("replicaCount: 3\nenv:\n  WARM_IP_TARGET: '5'\n\n"), Some(wanted.clone()));
        assert_ne!(parse_configuration("replicaCount: 3\nenv: {WARM_IP_TARGET: 5}"), Some(wanted));
        assert_eq!(["{", "", "{}\n"].map(parse_configuration), [None, Some(json!({})), Some(json!({}))]);
    }
}
