//! A file as YAML, with its sections and each entry's name where a reader expects them.

use serde_json::Value;

const FIRST: &str = "apiVersion kind metadata name account region version namespace serviceAccountName principalARN key value \
    roleName instanceRoleName instanceType instanceTypes minSize desiredCapacity maxSize Version Sid Effect vpc accessConfig \
    withOIDC iam addonsConfig addons";

struct Ordered<'a>(&'a Value);

impl serde::Serialize for Ordered<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Ordered)),
            Value::Object(members) => {
                let mut members: Vec<_> = members.iter().map(|(key, member)| (key, Ordered(member))).collect();
                members.sort_by_cached_key(|(key, _)| {
                    FIRST.split_whitespace().position(|it| it == *key).unwrap_or(usize::MAX)
                });
                serializer.collect_map(members)
            }
            other => other.serialize(serializer),
        }
    }
}

pub fn as_yaml(spec: &Value) -> String {
    serde_saphyr::to_string(&Ordered(spec)).unwrap_or_default().trim_end().to_owned()
}
