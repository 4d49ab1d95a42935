//! The fields that an apply would change. A plan may not ask the server for a dry run, so this works them out.

use serde_json::{Map, Value, json};

use super::live::applied_fields;
use crate::base::{
    change::{Change, words},
    names::digest,
    ownership::DIGEST_ANNOTATION,
};

/// How Kubernetes matches the items of its most common lists, for when the object does not say.
const LIST_KEYS: [(&str, &str); 7] = [
    ("containers", "name"),
    ("env", "name"),
    ("initContainers", "name"),
    ("ports", "containerPort"),
    ("ports", "port"),
    ("volumeMounts", "mountPath"),
    ("volumes", "name"),
];

#[derive(Debug, Default)]
pub struct Comparison {
    pub changes: Vec<Change>,
    /// Whether one of them replaces a value that someone else set.
    pub overwrites: bool,
    /// Whether this very manifest was the last that fitout applied. Whatever of it fitout still owns is then right,
    /// however the server or a webhook has spelt it.
    pub is_as_applied: bool,
}

pub fn digest_of(body: &Value) -> String {
    digest(&[&body.to_string()], 16)
}

/// `live` is null if there is no such object.
pub fn compare(body: &Value, live: &Value) -> Comparison {
    let is_as_applied = live["metadata"]["annotations"][DIGEST_ANNOTATION] == digest_of(body);
    let mut comparison = Comparison { is_as_applied, ..Comparison::default() };
    comparison.walk("", body, live, applied_fields(live).as_ref());
    let is_shown = |field: &str| {
        !["apiVersion", "kind", "metadata.name", "metadata.namespace"].contains(&field) && !field.contains(".fitout/")
    };
    comparison.changes.retain(|it| is_shown(&it.field));
    comparison
}

/// With no members, it stands for all that is below it.
fn is_whole(owned: &Value) -> bool {
    *owned == json!({})
}

fn below<'o>(owned: Option<&'o Value>, key: &str) -> Option<&'o Value> {
    owned.and_then(|it| if is_whole(it) { Some(it) } else { it.get(key) })
}

/// Such as `500m` or `1Gi`.
fn quantity(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let power = |units: [&str; 6]| units.iter().zip(0..).find(|(it, _)| **it == unit).map(|(_, power)| power);
    let decimal = power(["m", "", "k", "M", "G", "T"]).map(|power| 1000_f64.powi(power - 1));
    let factor = decimal.or(power(["", "Ki", "Mi", "Gi", "Ti", "Pi"]).map(|power| 1024_f64.powi(power)))?;
    Some(number.parse::<f64>().ok()? * factor)
}

impl Comparison {
    fn note(&mut self, changes: Vec<Change>, owned: Option<&Value>) {
        let is_of_the_type = |it: &Change| it.field == "apiVersion";
        self.overwrites |= owned.is_none() && changes.iter().any(|it| !it.old.is_null() && !is_of_the_type(it));
        self.changes.extend(changes);
    }

    fn walk(&mut self, field: &str, wanted: &Value, live: &Value, owned: Option<&Value>) {
        let is_settled = owned.is_some() && self.is_as_applied;
        // The server leaves out most values that are empty.
        let is_left_out = owned.is_some()
            && live.is_null()
            && [json!(""), json!(0), json!(false), json!([]), json!({})].contains(wanted);
        let is_a_quantity = [".requests.", ".limits.", ".hard.", ".capacity."].iter().any(|it| field.contains(it));
        let is_as_much = |(one, other): (f64, f64)| (one - other).abs() <= one.abs() * 1e-12;
        match wanted {
            _ if is_left_out || (is_settled && owned.is_some_and(is_whole)) => {}
            Value::Object(members) if live.is_object() || (live.is_null() && !members.is_empty()) => {
                self.walk_members(field, members, live, owned)
            }
            Value::Array(items) => self.walk_items(field, items, live, owned),
            _ if is_a_quantity && quantity(wanted).zip(quantity(live)).is_some_and(is_as_much) => {}
            _ => self.note(Change::between(field, live, wanted), owned),
        }
    }

    fn walk_members(&mut self, field: &str, wanted: &Map<String, Value>, live: &Value, owned: Option<&Value>) {
        let path = |key: &str| if field.is_empty() { key.to_owned() } else { format!("{field}.{key}") };
        for (key, value) in wanted {
            self.walk(&path(key), value, &live[key], below(owned, &format!("f:{key}")));
        }
        // What fitout applied before and leaves out now is removed.
        for (key, value) in live.as_object().into_iter().flatten().filter(|(key, _)| !wanted.contains_key(*key)) {
            match below(owned, &format!("f:{key}")).filter(|_| !self.is_as_applied) {
                Some(part) if value.is_object() => self.walk_members(&path(key), &Map::new(), value, Some(part)),
                Some(_) => self.changes.extend(Change::between(&path(key), value, ())),
                None => {}
            }
        }
    }

    fn walk_items(&mut self, field: &str, wanted: &[Value], live: &Value, owned: Option<&Value>) {
        let entries = owned.and_then(Value::as_object).into_iter().flatten();
        let ours: Vec<(Map<String, Value>, &Value)> =
            entries.filter_map(|(key, it)| Some((serde_json::from_str(key.strip_prefix("k:")?).ok()?, it))).collect();
        let usual = LIST_KEYS.iter().filter(|(list, key)| {
            field.rsplit('.').next() == Some(list)
                && !wanted.is_empty()
                && wanted.iter().all(|it| it.get(key).is_some())
        });
        let keys: Vec<&str> = match ours.first() {
            Some((first, _)) => first.keys().map(String::as_str).collect(),
            None => usual.map(|(_, key)| *key).take(1).collect(),
        };
        let Some(has) = live.as_array().filter(|_| !keys.is_empty()) else {
            let is_a_set = owned.and_then(Value::as_object).is_some_and(|it| it.keys().any(|it| it.starts_with("v:")));
            let is_ours =
                |item: &&Value| !is_a_set || wanted.contains(item) || below(owned, &format!("v:{item}")).is_some();
            let old: Vec<&Value> = live.as_array().into_iter().flatten().filter(is_ours).collect();
            return self.note(Change::between(field, old, wanted), owned);
        };
        // A key that the file leaves out, such as a port's protocol, has its default.
        let is_the_same =
            |stated: &Value, it: &Value| keys.iter().all(|key| stated[key].is_null() || stated[key] == it[key]);
        let part_of = |item: &Value| {
            let entry = ours.iter().find(|(key, _)| key.iter().all(|(key, value)| item[key] == *value));
            entry.map(|(_, part)| *part).or(owned.filter(|it| is_whole(it)))
        };
        let path = |item: &Value| format!("{field}[{}]", keys.first().map(|key| words(&item[key])).unwrap_or_default());
        for item in wanted {
            let twin = has.iter().find(|it| is_the_same(item, it)).unwrap_or(&Value::Null);
            self.walk(&path(item), item, twin, part_of(twin).filter(|_| !twin.is_null()));
        }
        let dropped = has.iter().filter(|it| part_of(it).is_some() && !wanted.iter().any(|item| is_the_same(item, it)));
        if !self.is_as_applied {
            self.changes.extend(dropped.flat_map(|item| Change::between(&path(item), item, ())));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(body: &Value, mut live: Value, owned: Value, applied: &Value) -> (Vec<String>, bool) {
        live["metadata"]["managedFields"] = json!([{"manager": "fitout", "fieldsV1": owned}]);
        live["metadata"]["annotations"][DIGEST_ANNOTATION] = json!(digest_of(applied));
        let comparison = compare(body, &live);
        (comparison.changes.iter().map(ToString::to_string).collect(), comparison.overwrites)
    }

    #[test]
    fn only_what_an_apply_would_change_is_shown() {
        let pod = |image: &str, cpu: Value| json!({"spec": {"containers": [{"name": "a", "image": image, "resources": {"limits": {"cpu": cpu}}}]}});
        let mut live = pod("a:1", json!("500m"));
        live["spec"]["containers"][0]["imagePullPolicy"] = json!("Always");
        live["spec"]["containers"].as_array_mut().unwrap().push(json!({"name": "sidecar"}));
        let item = json!({".": {}, "f:name": {}, "f:image": {}, "f:resources": {"f:limits": {"f:cpu": {}}}});
        let owned = json!({"f:spec": {"f:containers": {r#"k:{"name":"a"}"#: item}}});
        let (first, mirrored) = (pod("a:1", json!(0.5)), pod("upstream/a:1", json!(0.5)));
        let slim = json!({"spec": {"containers": [{"name": "a", "image": "a:1"}]}});
        let rows: [(&Value, &Value, &Value, &[&str], bool); 6] = [
            (&first, &owned, &first, &[], false),
            (&mirrored, &owned, &mirrored, &[], false),
            (&mirrored, &owned, &first, &["spec.containers[a].image a:1 → upstream/a:1"], false),
            (&mirrored, &json!({}), &mirrored, &["spec.containers[a].image a:1 → upstream/a:1"], true),
            (&slim, &owned, &first, &["spec.containers[a].resources.limits.cpu 500m → none"], false),
            (&slim, &json!({}), &first, &[], false),
        ];
        for (body, owned, applied, changes, overwrites) in rows {
            let (found, does) = shown(body, live.clone(), owned.clone(), applied);
            assert_eq!((found.iter().map(String::as_str).collect::<Vec<_>>(), does), (changes.to_vec(), overwrites));
        }
    }

    #[test]
    fn an_item_that_someone_added_to_a_whole_list_is_drift() {
        let body = json!({"subjects": [{"name": "a"}]});
        let live = json!({"subjects": [{"name": "a"}, {"name": "b"}]});
        assert_eq!(shown(&body, live, json!({"f:roleRef": {}}), &body).0, [r#"subjects {"name":"b"} → none"#]);
    }
}
