//! An add-on's `configurationValues`, value by value. EKS replaces them as a whole, but several people may set them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// Each value by its JSON pointer. A list is one value, and so is an empty map.
pub fn leaves(values: &Value) -> BTreeMap<String, &Value> {
    let mut all = BTreeMap::new();
    for (key, value) in values.as_object().into_iter().flatten() {
        let (pointer, below) = (pointer_to(key), leaves(value));
        all.extend(below.is_empty().then(|| (pointer.clone(), value)));
        all.extend(below.into_iter().map(|(rest, leaf)| (format!("{pointer}{rest}"), leaf)));
    }
    all
}

pub fn pointer_to(key: &str) -> String {
    format!("/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// The values whose pointers `stays` accepts, and no map that is left empty.
pub fn retained(values: &Value, stays: &dyn Fn(&str) -> bool) -> Value {
    let member = |(key, value): (&String, &Value)| {
        let pointer = pointer_to(key);
        let kept = match value.as_object().filter(|members| !members.is_empty()) {
            Some(_) => Some(retained(value, &|rest| stays(&format!("{pointer}{rest}")))).filter(|it| *it != json!({})),
            None => stays(&pointer).then(|| value.clone()),
        };
        Some((key.clone(), kept?))
    };
    values.as_object().into_iter().flatten().filter_map(member).collect()
}

/// `base`, with each value of `over` in place.
pub fn overlaid(base: &Value, over: &Value) -> Value {
    let mut members = base.as_object().cloned().unwrap_or_default();
    for (key, value) in over.as_object().into_iter().flatten() {
        let is_a_branch = value.is_object();
        members.insert(key.clone(), if is_a_branch { overlaid(&base[key], value) } else { value.clone() });
    }
    members.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_taken_out_and_put_in_one_by_one() {
        let live = json!({"env": {"A": "1", "B": "2"}, "a/b": {"c": [1]}, "limits": {"cpu": 1}, "flag": true});
        assert_eq!(
            leaves(&live).into_keys().collect::<Vec<_>>(),
            ["/a~1b/c", "/env/A", "/env/B", "/flag", "/limits/cpu"]
        );
        let kept = retained(&live, &|pointer| !["/env/A", "/a~1b/c"].contains(&pointer));
        assert_eq!(
            overlaid(&kept, &json!({"env": {"C": "3"}, "limits": {}, "flag": {"on": true}})),
            json!({"env": {"B": "2", "C": "3"}, "limits": {"cpu": 1}, "flag": {"on": true}})
        );
    }
}
