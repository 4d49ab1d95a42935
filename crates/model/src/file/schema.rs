//! A JSON Schema for editors, made by watching what the reader asks for, so that the two cannot drift apart.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{documents::Layout, fields::Fields, reader::Reader};
use crate::base::text::TextMap;

pub fn schema_of(layout: &Layout, read: impl FnOnce(&Fields)) -> Value {
    let variables = TextMap::new();
    let reader = Reader::describing(layout, &variables);
    reader.section(reader.nothing(), "", |fields| {
        read(fields);
        Some(())
    });
    let mut schema = object_at("", &reader.described.map(|described| described.into_inner()).unwrap_or_default());
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("An eksctl ClusterConfig, as fitout reads it");
    // The usual home of keys that only hold anchors.
    schema["patternProperties"] = json!({"^(x-|\\.)": {}});
    schema["required"] = json!(["apiVersion", "kind", "metadata"]);
    schema
}

/// `described` has each field's schema by the path of its section and its key.
fn object_at(path: &str, described: &BTreeMap<String, BTreeMap<&'static str, Value>>) -> Value {
    let property = |(key, schema): (&&str, &Value)| {
        let inner = if path.is_empty() { (*key).to_owned() } else { format!("{path}.{key}") };
        let nested = |suffix: &str| {
            Some(format!("{inner}{suffix}")).filter(|at| described.contains_key(at)).map(|at| object_at(&at, described))
        };
        let list = || nested("[]").map(|items| json!({"type": ["array", "null"], "items": items}));
        let named = || nested(".*").map(|each| json!({"type": ["object", "null"], "additionalProperties": each}));
        ((*key).to_owned(), nested("").or_else(list).or_else(named).unwrap_or(schema.clone()))
    };
    let fields = described.get(path);
    let is_open = fields.is_some_and(|fields| fields.contains_key("*"));
    let properties: Value = fields.into_iter().flatten().filter(|(key, _)| **key != "*").map(property).collect();
    json!({"type": ["object", "null"], "properties": properties, "additionalProperties": is_open})
}
