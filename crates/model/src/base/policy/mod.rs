//! IAM policy documents: comparing them by meaning, and the ones that fitout writes.

pub mod grammar;
mod presets;
pub mod trust;

pub use presets::{Grant, Preset, allow, assume_target, cni_ipv6, on, when};
use serde_json::{Value, json};

pub const LANGUAGE_VERSION: &str = "2012-10-17";

pub const CNI_POLICY: &str = "AmazonEKS_CNI_Policy";
/// The defaults of IAM's quotas for one role. Some accounts allow 20 policies, and ten fit in all.
pub const MAX_ATTACHED: usize = 10;
pub const MAX_INLINE_SIZE: usize = 10_240;

/// As IAM's quotas count it.
pub fn size(document: &Value) -> usize {
    document.to_string().chars().filter(|c| !c.is_whitespace()).count()
}

pub fn document(statements: Vec<Value>) -> Value {
    json!({"Version": LANGUAGE_VERSION, "Statement": statements})
}

/// IAM treats a lone value as a list of one, and may return either.
pub fn as_list(value: Option<&Value>) -> &[Value] {
    match value {
        Some(Value::Array(items)) => items,
        Some(one) => std::slice::from_ref(one),
        None => &[],
    }
}

pub fn statements(document: &Value) -> &[Value] {
    as_list(document.get("Statement"))
}

/// The statements in one spelling, for a diff. fitout numbers its `Sid`s, so those are left out.
pub fn comparable_statements(document: &Value) -> Vec<Value> {
    let mut statements: Vec<Value> = statements(document).iter().map(canonical).collect();
    statements.iter_mut().filter_map(Value::as_object_mut).for_each(|statement| drop(statement.remove("Sid")));
    statements.sort_by_cached_key(Value::to_string);
    statements
}

/// Equal but for list order, lists of one, and whether a boolean or number is quoted.
pub fn same_meaning(a: &Value, b: &Value) -> bool {
    canonical(a) == canonical(b)
}

pub fn canonical(value: &Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<Value> = items.iter().map(canonical).collect();
            items.sort_by_cached_key(Value::to_string);
            items.dedup();
            match <[Value; 1]>::try_from(items) {
                Ok([only]) => only,
                Err(items) => Value::Array(items),
            }
        }
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().map(|(key, member)| (key.clone(), canonical(member))).collect();
            members.sort_by(|a, b| a.0.cmp(&b.0));
            members.into_iter().collect()
        }
        Value::Bool(_) | Value::Number(_) => Value::String(value.to_string()),
        Value::String(_) | Value::Null => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_does_not_matter_but_content_does() {
        let written =
            json!({"Statement": [{"Action": ["b", "a"], "Resource": ["*"], "Condition": {"Bool": {"k": true}}}]});
        let returned =
            json!({"Statement": {"Resource": "*", "Action": ["a", "b"], "Condition": {"Bool": {"k": "true"}}}});
        let narrower = json!({"Statement": {"Resource": "*", "Action": "a", "Condition": {"Bool": {"k": "true"}}}});
        assert!(same_meaning(&written, &returned));
        assert!(!same_meaning(&written, &narrower));
    }
}
