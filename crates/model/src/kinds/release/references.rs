//! Values that are looked up only as a chart is applied, spelt as CloudFormation's dynamic references are.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::base::{secret::REFERENCE, text::TextMap};

#[derive(Clone, Debug, PartialEq)]
pub enum Reference {
    /// With a key, the secret is JSON and that member is meant.
    Secret {
        id: String,
        key: Option<String>,
    },
    Parameter(String),
    ClusterEndpoint,
    ClusterHost,
    Vpc,
}

impl Reference {
    fn parse(inside: &str) -> Option<Self> {
        match inside.split_once(':').filter(|(_, rest)| !rest.is_empty() && !rest.contains(char::is_whitespace))? {
            ("secretsmanager", rest) => {
                let (id, key) = rest.split_once(":SecretString").unwrap_or((rest, ""));
                let key = key.strip_prefix(':').filter(|it| !it.is_empty());
                key.is_none_or(|it| !it.contains(':'))
                    .then(|| Self::Secret { id: id.into(), key: key.map(str::to_owned) })
            }
            ("ssm" | "ssm-secure", name) => Some(Self::Parameter(name.into())),
            ("cluster", "endpoint") => Some(Self::ClusterEndpoint),
            ("cluster", "host") => Some(Self::ClusterHost),
            ("cluster", "vpcId") => Some(Self::Vpc),
            _ => None,
        }
    }
}

/// Rewrites each reference in `values`. One that is not closed runs to the end of its text.
fn rewritten(values: &Value, replacement: &mut dyn FnMut(&str) -> String) -> Value {
    match values {
        Value::Object(members) => members.iter().map(|(key, it)| (key.clone(), rewritten(it, replacement))).collect(),
        Value::Array(items) => items.iter().map(|it| rewritten(it, replacement)).collect(),
        Value::String(text) => {
            let mut parts = text.split(REFERENCE);
            let before = parts.next().unwrap_or_default().to_owned();
            let rewrite = |done: String, part: &str| {
                let (inside, rest) = part.split_once("}}").unwrap_or(("", part));
                done + &replacement(inside) + rest
            };
            parts.fold(before, rewrite).into()
        }
        other => other.clone(),
    }
}

/// By what stands after `resolve:`. An error says which is malformed.
pub fn references_in(values: &Value) -> Result<BTreeMap<String, Reference>, String> {
    let mut all = Vec::new();
    rewritten(values, &mut |inside| {
        all.push(inside.to_owned());
        String::new()
    });
    let parse = |inside: String| match Reference::parse(&inside) {
        Some(reference) => Ok((inside, reference)),
        None => Err(format!("`{REFERENCE}{inside}` does not start a reference that fitout knows")),
    };
    all.into_iter().map(parse).collect()
}

/// A value only ever becomes part of the text that refers to it.
pub fn with_resolved(values: &Value, resolved: &TextMap) -> Value {
    rewritten(values, &mut |inside| resolved.get(inside).cloned().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reference_may_be_part_of_a_text_and_its_value_is_not_searched_again() {
        let arn = "secretsmanager:arn:aws:secretsmanager:us-east-1:1:secret:db:SecretString:password";
        let values = json!({"url": [format!("pg://a:{REFERENCE}{arn}}}}}@{REFERENCE}ssm:/db/host}}}}/x")]});
        let found = references_in(&values).unwrap();
        let id = "arn:aws:secretsmanager:us-east-1:1:secret:db".to_owned();
        assert_eq!(found[arn], Reference::Secret { id, key: Some("password".into()) });
        let resolved = [(arn.to_owned(), "\"{{resolve:ssm:/db/host}}".to_owned()), ("ssm:/db/host".into(), "h".into())];
        assert_eq!(with_resolved(&values, &resolved.into()), json!({"url": ["pg://a:\"{{resolve:ssm:/db/host}}@h/x"]}));
        for text in ["{{resolve:vault:a}}", "{{resolve:ssm:/a", "{{resolve:ssm:}}", "{{resolve:cluster:name}}"] {
            assert!(references_in(&json!(text)).is_err(), "{text}");
        }
    }
}
