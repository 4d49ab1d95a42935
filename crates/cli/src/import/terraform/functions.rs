//! The functions of Terraform's that clusters are commonly written with.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::{
    evaluate::MOST_WORK,
    unknown::{REST, is_unknown, is_wholly_known},
};

pub fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

pub fn as_bool(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.parse().ok())
}

pub fn as_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

/// A whole number stays one, since the file's sizes take no fractions.
pub fn number(value: f64) -> Option<Value> {
    let is_whole = value.fract() == 0.0 && value.abs() < 1e15;
    value.is_finite().then(|| if is_whole { json!(value as i64) } else { json!(value) })
}

/// None if the function, or its result, is not known.
pub fn call(name: &str, arguments: &[Value]) -> Option<Value> {
    Some(match (name, arguments) {
        ("merge", _) => {
            let mut merged = Map::new();
            for map in arguments.iter().filter(|it| !it.is_null()) {
                match is_unknown(map) {
                    true => merged.extend([(REST.to_owned(), map.clone())]),
                    false => merged.extend(map.as_object()?.clone()),
                }
            }
            merged.into()
        }
        ("concat", _) => arguments.iter().flat_map(|it| it.as_array().cloned().unwrap_or(vec![it.clone()])).collect(),
        ("flatten", [list @ Value::Array(_)]) => flatten(list).into(),
        ("compact", [Value::Array(items)]) => items.iter().filter(|it| !it.is_null() && *it != "").cloned().collect(),
        ("coalesce", _) => arguments.iter().find(|it| !it.is_null() && *it != "")?.clone(),
        ("coalescelist", _) => arguments.iter().find(|it| **it != json!([]))?.clone(),
        ("tomap" | "tolist" | "nonsensitive", [value]) => value.clone(),
        ("lookup", [map @ Value::Object(members), key, default @ ..]) if !is_unknown(map) => {
            members.get(&as_text(key)?).or(members.get(REST)).or(default.first())?.clone()
        }
        (_, [map @ Value::Object(members)])
            if !is_unknown(map) && !members.contains_key(REST) && name != "jsonencode" && name != "yamlencode" =>
        {
            match name {
                "keys" => members.keys().cloned().collect(),
                "values" => members.values().cloned().collect(),
                "length" => members.len().into(),
                _ => return None,
            }
        }
        _ if arguments.iter().all(is_wholly_known) => call_with_known(name, arguments)?,
        _ => return None,
    })
}

fn call_with_known(name: &str, arguments: &[Value]) -> Option<Value> {
    use Value::{Array, String as Text};
    let fits = |count: usize, text: &str| count.saturating_mul(text.len()) < MOST_WORK;
    let numbers = || arguments.iter().map(as_number).collect::<Option<Vec<_>>>();
    Some(match (name, arguments) {
        // JSON is YAML too.
        ("jsonencode" | "yamlencode", [value]) => value.to_string().into(),
        ("jsondecode", [Text(text)]) => serde_json::from_str(text).ok()?,
        ("tostring" | "tonumber" | "tobool", [Value::Null]) => Value::Null,
        ("tostring", [value]) => as_text(value)?.into(),
        ("tonumber", [value]) => number(as_number(value)?)?,
        ("tobool", [value]) => as_bool(value)?.into(),
        ("toset", [Array(items)]) => {
            items.iter().map(|it| (it.to_string(), it.clone())).collect::<BTreeMap<_, _>>().into_values().collect()
        }
        ("distinct", [Array(items)]) => {
            let mut seen = BTreeSet::new();
            items.iter().filter(|it| seen.insert(it.to_string())).cloned().collect()
        }
        ("length", [Array(items)]) => items.len().into(),
        ("length", [Text(text)]) => text.chars().count().into(),
        ("contains", [Array(items), item]) => items.contains(item).into(),
        ("element", [Array(items), index]) => items.get((index.as_u64()? as usize).checked_rem(items.len())?)?.clone(),
        ("slice", [Array(items), from, to]) => items.get(from.as_u64()? as usize..to.as_u64()? as usize)?.into(),
        ("min", _) => number(numbers()?.into_iter().reduce(f64::min)?)?,
        ("max", _) => number(numbers()?.into_iter().reduce(f64::max)?)?,
        ("lower", [Text(text)]) => text.to_lowercase().into(),
        ("upper", [Text(text)]) => text.to_uppercase().into(),
        ("trimspace", [Text(text)]) => text.trim().into(),
        ("split", [Text(separator), Text(text)]) if !separator.is_empty() => text.split(separator).collect(),
        ("join", [Text(separator), Array(items)]) if fits(items.len(), separator) => {
            items.iter().map(as_text).collect::<Option<Vec<_>>>()?.join(separator).into()
        }
        // Between slashes it is a regular expression.
        ("replace", [Text(text), Text(old), Text(new)])
            if fits(text.len(), new) && (old == "/" || !old.starts_with('/')) =>
        {
            text.replace(old, new).into()
        }
        ("format", [Text(pattern), values @ ..]) => format(pattern, values)?.into(),
        _ => return None,
    })
}

fn flatten(value: &Value) -> Vec<Value> {
    value.as_array().map_or_else(|| vec![value.clone()], |items| items.iter().flat_map(flatten).collect())
}

/// Only the verbs that take no options.
fn format(pattern: &str, values: &[Value]) -> Option<String> {
    let (mut text, mut characters, mut values) = (String::new(), pattern.chars(), values.iter());
    while let Some(character) = characters.next() {
        match (character == '%').then(|| characters.next()) {
            None | Some(Some('%')) => text.push(character),
            Some(Some('s' | 'd' | 'v')) => text += &as_text(values.next()?)?,
            _ => return None,
        }
    }
    Some(text)
}
