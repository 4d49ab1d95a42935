//! Turns part of a reply back into the members of a request, so that the two can be compared.

use std::fmt;

use fitout_model::base::text::TextMap;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};

/// Any element.
#[derive(Default)]
pub struct Element {
    text: String,
    children: Vec<(String, Element)>,
}

impl Element {
    /// `tagSet/item/key` becomes `Tag.1.Key`.
    pub fn members(&self) -> TextMap {
        let mut members = TextMap::new();
        for (index, (name, child)) in self.children.iter().enumerate() {
            let name = match name.split_at_checked(1) {
                // A network interface lists its security groups under this name.
                _ if name == "item" || (name == "groupId" && child.text.starts_with("sg-")) => (index + 1).to_string(),
                Some((first, rest)) => first.to_uppercase() + rest.trim_end_matches("Set"),
                None => continue,
            };
            members.extend((!child.text.is_empty()).then(|| (name.clone(), child.text.clone())));
            members.extend(child.members().into_iter().map(|(key, value)| (format!("{name}.{key}"), value)));
        }
        members
    }
}

impl<'de> Deserialize<'de> for Element {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Element {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an element")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            match name.starts_with(['$', '@']) {
                true => self.text = map.next_value()?,
                false => self.children.push((name, map.next_value()?)),
            }
        }
        Ok(self)
    }
}
