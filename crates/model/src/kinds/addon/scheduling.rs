//! What an add-on's pods ask of a node: as configured, or else as its schema says that they are shipped.

use serde_json::{Value, json};

use super::choose::ChosenAddon;
use crate::{
    base::text::TextMap,
    kinds::node_group::{Effect, Taint},
};

/// Where add-ons keep the settings of their Deployment. One that has such a section keeps its DaemonSet's elsewhere.
const SECTIONS: [&[&str]; 3] = [&["controller"], &["manager"], &[]];

const REQUIRED_TERMS: &str = "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

#[derive(Debug, PartialEq)]
pub struct Demands {
    /// `None` where they are not known, which gets the benefit of the doubt.
    pub tolerations: Option<Vec<Value>>,
    pub node_selector: TextMap,
    /// The terms of its required node affinity. A node must meet one of them.
    pub affinity: Vec<Value>,
}

/// Follows `$ref`s within the schema.
fn resolved<'s>(root: &'s Value, schema: &'s Value) -> impl Iterator<Item = &'s Value> {
    std::iter::successors(Some(schema), |it| root.pointer(it["$ref"].as_str()?.strip_prefix('#')?)).take(8)
}

fn property<'s>(root: &'s Value, section: &[&str], key: &str) -> Option<&'s Value> {
    section
        .iter()
        .chain([&key])
        .try_fold(root, |schema, key| resolved(root, schema).find_map(|it| it["properties"].get(key)))
}

impl Demands {
    pub fn of(addon: &ChosenAddon, configuration: &Value) -> Self {
        let schema = addon.details.present().and_then(|it| it.schema.as_ref());
        let mut demands = Self::read(schema.unwrap_or(&Value::Null), configuration);
        let known = addon.known.and_then(|known| known.tolerates);
        let known = known.map(|keys| keys.iter().map(|key| json!({"key": key, "operator": "Exists"})).collect());
        demands.tolerations = demands.tolerations.or(known);
        demands
    }

    fn read(schema: &Value, configuration: &Value) -> Self {
        let configured =
            |section: &[&str], key: &str| section.iter().chain([&key]).try_fold(configuration, |it, key| it.get(key));
        // The configured value, and the shipped one.
        let setting = |key: &str| {
            let declared = SECTIONS.into_iter().find_map(|section| Some((section, property(schema, section, key)?)));
            match declared {
                Some((section, it)) => {
                    (configured(section, key), resolved(schema, it).find_map(|it| it.get("default")))
                }
                None => (SECTIONS.into_iter().find_map(|section| configured(section, key)), None),
            }
        };
        // A list replaces the shipped one, and a map is merged with it.
        let (tolerations, selector) = (setting("tolerations"), setting("nodeSelector"));
        let labels = [selector.1, selector.0].into_iter().flatten().filter_map(Value::as_object).flatten();
        let labels: Vec<_> = labels.collect();
        let mut node_selector: TextMap = labels.iter().map(|(key, value)| ((*key).clone(), text_of(value))).collect();
        node_selector.retain(|key, _| labels.iter().all(|(other, value)| *other != key || !value.is_null()));
        let terms = |affinity: &Value| affinity.pointer(REQUIRED_TERMS)?.as_array().cloned();
        let affinity = setting("affinity");
        Self {
            affinity: [affinity.0, affinity.1].into_iter().flatten().find_map(terms).unwrap_or_default(),
            tolerations: [tolerations.0, tolerations.1].into_iter().flatten().find_map(Value::as_array).cloned(),
            node_selector,
        }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let matches = |toleration: &Value| {
            let [key, value, effect, operator] =
                ["key", "value", "effect", "operator"].map(|it| text_of(&toleration[it]));
            (effect.is_empty() || effect == taint.effect.to_string())
                && if operator == "Exists" {
                    key.is_empty() || key == taint.key
                } else {
                    key == taint.key && value == taint.value
                }
        };
        taint.effect == Effect::PreferNoSchedule || self.tolerations.as_ref().is_none_or(|all| all.iter().any(matches))
    }

    /// The labels that it selects and a node lacks. `may_have_more` is whether its user data could add to `labels`.
    pub fn lacking_in(&self, labels: &TextMap, may_have_more: bool) -> Vec<String> {
        // Neither EKS nor a kubelet gives a node a role.
        let is_the_systems = |key: &str| {
            !key.starts_with("node-role.")
                && ["kubernetes.io/", "k8s.io/", "k8s.aws/", "amazonaws.com/"].iter().any(|it| key.contains(it))
        };
        let is_known = |key: &str| labels.contains_key(key) || !(may_have_more || is_the_systems(key));
        let lacks = |(key, value): &(&String, &String)| is_known(key) && labels.get(*key) != Some(value);
        let is_met = |expression: &Value| {
            let key = text_of(&expression["key"]);
            let mut values = expression["values"].as_array().into_iter().flatten().map(text_of);
            let is_listed = labels.get(&key).is_some_and(|has| values.any(|it| it == *has));
            match expression["operator"].as_str().filter(|_| is_known(&key)) {
                Some("In") => is_listed,
                Some("NotIn") => !is_listed,
                Some("Exists") => labels.contains_key(&key),
                Some("DoesNotExist") => !labels.contains_key(&key),
                _ => true,
            }
        };
        let meets = |term: &Value| term["matchExpressions"].as_array().into_iter().flatten().all(is_met);
        let is_outside = !self.affinity.is_empty() && !self.affinity.iter().any(meets);
        let lacking = self.node_selector.iter().filter(lacks).map(|(key, value)| format!("no {key}={value}"));
        lacking.chain(is_outside.then(|| "outside its node affinity".into())).collect()
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deployments_settings_are_found_wherever_the_schema_keeps_them() {
        let (all, own) = (json!([{"operator": "Exists"}]), json!([{"key": "own"}]));
        let section = |default: &Value| json!({"properties": {"tolerations": {"default": default}}});
        let with_a_manager = json!({"properties": {"manager": section(&json!([])), "tolerations": {"default": all}}});
        let by_reference = json!({"$ref": "#/definitions/top", "definitions": {
            "top": {"properties": {"tolerations": {"$ref": "#/definitions/list"}}}, "list": {"default": all}}});
        for (schema, configuration, wanted) in [
            (section(&all), json!({}), Some(&all)),
            (section(&all), json!({"tolerations": own}), Some(&own)),
            (by_reference, json!({}), Some(&all)),
            (with_a_manager.clone(), json!({"tolerations": own}), Some(&json!([]))),
            (with_a_manager, json!({"manager": {"tolerations": own}}), Some(&own)),
            (section(&Value::Null), json!({}), None),
            (json!({"$ref": "#"}), json!({"controller": {"tolerations": own}}), Some(&own)),
        ] {
            assert_eq!(
                Demands::read(&schema, &configuration).tolerations.map(Value::from).as_ref(),
                wanted,
                "{schema}"
            );
        }
    }

    #[test]
    fn a_selector_is_merged_with_the_shipped_one() {
        let schema =
            json!({"properties": {"nodeSelector": {"default": {"kubernetes.io/os": "linux", "a": "1", "b": "1"}}}});
        let demands = Demands::read(&schema, &json!({"nodeSelector": {"b": null, "pool": "system"}}));
        let labels = TextMap::from([("pool".into(), "general".into())]);
        assert_eq!(demands.lacking_in(&labels, false), ["no a=1", "no pool=system"]);
        assert_eq!(demands.lacking_in(&labels, true), ["no pool=system"]);
    }

    #[test]
    fn a_node_must_meet_one_term_of_a_required_affinity() {
        let labels = TextMap::from([("pool".into(), "general".into())]);
        let term = |key: &str, operator: &str, value: &str| json!({"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]});
        for (terms, fits) in [
            (vec![term("pool", "In", "general")], true),
            (vec![term("pool", "In", "system")], false),
            (vec![term("pool", "In", "system"), term("pool", "Exists", "")], true),
            (vec![term("pool", "NotIn", "general")], false),
            (vec![term("other", "NotIn", "x")], true),
            (vec![term("other", "Exists", "")], false),
            (vec![term("pool", "DoesNotExist", "")], false),
            (vec![term("topology.kubernetes.io/zone", "In", "a")], true),
            (vec![term("node-role.kubernetes.io/system", "Exists", "")], false),
        ] {
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            let demands = Demands::read(&Value::Null, &json!({"affinity": {"nodeAffinity": required}}));
            assert_eq!(demands.lacking_in(&labels, false).is_empty(), fits, "{terms:?}");
        }
    }

    #[test]
    fn tolerations_match_as_in_kubernetes() {
        let taint = Taint { key: "pool".into(), value: "gpu".into(), effect: Effect::NoSchedule };
        for (toleration, expected) in [
            (json!({"operator": "Exists"}), true),
            (json!({"key": "pool", "operator": "Exists"}), true),
            (json!({"key": "pool", "value": "gpu", "effect": "NoSchedule"}), true),
            (json!({"key": "pool"}), false),
            (json!({"key": "pool", "value": "cpu"}), false),
            (json!({"key": "other", "operator": "Exists"}), false),
            (json!({"operator": "Exists", "effect": "NoExecute"}), false),
            (json!("nonsense"), false),
        ] {
            let demands = Demands::read(&Value::Null, &json!({"tolerations": [toleration]}));
            assert_eq!(demands.tolerates(&taint), expected, "{toleration}");
        }
    }
}
