//! Reference paths, such as `$.error.Cause` and `$$.Execution.Id`, and the templates made of them.

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Path {
    text: String,
    from_context: bool,
    fields: Vec<String>,
}

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut parts = text.split('.');
        let root = parts.next().unwrap_or_default();
        let fields: Vec<String> = parts.map(str::to_owned).collect();
        let is_plain =
            |field: &String| !field.is_empty() && field.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !["$", "$$"].contains(&root) || !fields.iter().all(is_plain) {
            return Err(format!("`{text}` is not a path of plain field names"));
        }
        Ok(Self { from_context: root == "$$", fields, text })
    }
}

impl Path {
    pub fn select<'a>(&self, input: &'a Value, context: &'a Value) -> Result<&'a Value, String> {
        let root = if self.from_context { context } else { input };
        let found = self.fields.iter().try_fold(root, |value, field| value.get(field));
        found.ok_or_else(|| format!("the path {} selects nothing", self.text))
    }

    /// `input` with `result` at this path.
    pub fn place(&self, mut input: Value, result: Value) -> Result<Value, String> {
        let mut slot = &mut input;
        for field in &self.fields {
            let members = slot
                .as_object_mut()
                .ok_or_else(|| format!("the path {} leads through something that is no object", self.text))?;
            slot = members.entry(field).or_insert(Value::Object(Map::new()));
        }
        *slot = result;
        Ok(input)
    }
}

/// A state's `Parameters`: JSON in which each key that ends in `.$` holds a path.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub enum Template {
    Literal(Value),
    Selected(Path),
    Object(Vec<(String, Template)>),
}

impl TryFrom<Value> for Template {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let member = |(key, value): (String, Value)| match (key.strip_suffix(".$"), value) {
            (Some(name), Value::String(path)) => Ok((name.to_owned(), Self::Selected(path.try_into()?))),
            (Some(_), _) => Err(format!("`{key}` must hold a path")),
            (None, value) => Ok((key, value.try_into()?)),
        };
        match value {
            Value::Object(members) => members.into_iter().map(member).collect::<Result<_, _>>().map(Self::Object),
            Value::Array(_) => Err("lists are not supported in Parameters".into()),
            literal => Ok(Self::Literal(literal)),
        }
    }
}

impl Template {
    pub fn fill(&self, input: &Value, context: &Value) -> Result<Value, String> {
        match self {
            Self::Literal(value) => Ok(value.clone()),
            Self::Selected(path) => path.select(input, context).cloned(),
            Self::Object(members) => {
                members.iter().map(|(key, member)| Ok((key.clone(), member.fill(input, context)?))).collect()
            }
        }
    }
}
