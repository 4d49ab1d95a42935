//! A reply of the query protocols, as a tree.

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
    /// Those at a path such as `Stacks/member`.
    pub fn all(&self, path: &str) -> Vec<&Self> {
        path.split('/').fold(vec![self], |found, name| {
            found.into_iter().flat_map(|it| &it.children).filter(|(key, _)| key == name).map(|(_, it)| it).collect()
        })
    }

    /// Of the first at `path`, or empty.
    pub fn text(&self, path: &str) -> String {
        self.all(path).first().map(|it| it.content()).unwrap_or_default()
    }

    pub fn content(&self) -> String {
        self.text.clone()
    }

    pub fn tags(&self) -> TextMap {
        self.all("Tags/member").into_iter().map(|it| (it.text("Key"), it.text("Value"))).collect()
    }

    /// As the members of a request, so that the two can be compared: `tagSet/item/key` becomes `Tag.1.Key`.
    pub fn members(&self) -> TextMap {
        let mut members = TextMap::new();
        for (index, (name, child)) in self.children.iter().enumerate() {
            let name = match name.split_at_checked(1) {
                // A network interface lists its security groups under this name.
                _ if name == "item" || (name == "groupId" && child.text.starts_with("sg-")) => (index + 1).to_string(),
                _ if name == "groupSet" => "SecurityGroupId".into(),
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
