//! Typed access to one map of the file. A bad value is recorded and read as absent, so reading always goes on.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    str::FromStr,
};

use serde_json::{Value, json};

use super::{
    reader::Reader,
    tree::{Content, Entry, Node},
    variables,
};
use crate::base::{
    code::Code,
    text::{TextMap, comma_list},
};

/// For a list that the layout does not limit.
const MAX_ITEMS: usize = 10_000;

pub struct Fields<'a> {
    pub reader: &'a Reader<'a>,
    pub path: String,
    pub entries: &'a [Entry],
    pub known: RefCell<Vec<&'static str>>,
}

impl<'a> Fields<'a> {
    pub fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    pub fn problem(&self, code: Code, key: &str, message: impl Into<String>, fix: impl Into<String>) {
        self.reader.problem(code, &self.path_of(key), message, fix);
    }

    /// The first description of a field stands, so each reader describes before it delegates.
    pub fn describe(&self, key: &'static str, schema: impl FnOnce() -> Value) {
        if let Some(described) = &self.reader.described {
            let mut described = described.borrow_mut();
            let slot = described.entry(self.path.clone()).or_default().entry(key).or_insert(json!({}));
            if *slot == json!({}) {
                *slot = schema();
            }
        }
    }

    /// When describing, visits a section that would be at `key` and `suffix`.
    fn visit<T>(&self, key: &'static str, suffix: &str, read: impl FnOnce(&Fields<'a>) -> Option<T>) {
        self.reader.section(self.reader.nothing(), &format!("{}{suffix}", self.path_of(key)), read);
    }

    /// The value, unless it is absent, null or `""`. Asking makes the key a known one.
    pub fn node(&self, key: &'static str) -> Option<&'a Node> {
        self.known.borrow_mut().push(key);
        self.describe(key, || json!({}));
        let node = &self.entries.iter().find(|entry| entry.key == key)?.value;
        (!node.is_empty() || matches!(node.content, Content::List(_) | Content::Map(_))).then_some(node)
    }

    pub fn has(&self, key: &'static str) -> bool {
        self.node(key).is_some_and(|node| !node.is_empty()) && self.filled(key).is_none_or(|text| !text.is_empty())
    }

    /// A single value with its variables filled, and with nothing reported of it.
    pub fn filled(&self, key: &'static str) -> Option<String> {
        Some(variables::fill(self.node(key)?.text()?, self.reader.variables).0)
    }

    pub fn text(&self, key: &'static str) -> Option<String> {
        self.describe(key, || json!({"type": ["string", "number", "null"]}));
        self.reader.text(self.node(key)?, &self.path_of(key)).filter(|text| !text.is_empty())
    }

    /// Reports the key if it is absent, and returns `value` either way.
    pub fn required<T>(&self, key: &'static str, value: Option<T>) -> Option<T> {
        if self.node(key).is_none() || self.filled(key).is_some_and(|text| text.is_empty()) {
            self.problem(Code::MissingField, key, format!("`{key}` is missing"), format!("Add `{key}`."));
        }
        value
    }

    /// Text that `parse` accepts. `fix` says what a good value looks like.
    pub fn parsed<T>(&self, key: &'static str, fix: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        parse(&self.text(key)?).map_err(|message| self.problem(Code::InvalidValue, key, message, fix)).ok()
    }

    pub fn flag(&self, key: &'static str) -> Option<bool> {
        self.describe(key, || or_variable(json!({"type": ["boolean", "null"]})));
        self.refuse_empty_variable(key);
        self.parsed(key, "Write true or false.", parse_flag)
    }

    /// A pipeline passes an empty value for a variable that it lacks, and the default could be the unsafe choice.
    fn refuse_empty_variable(&self, key: &'static str) {
        let written = self.node(key).and_then(Node::text).filter(|text| !text.contains(":-"));
        if let Some(written) = written.filter(|_| self.filled(key).is_some_and(|text| text.is_empty())) {
            let fix = "Give it a value, or a default as in ${NAME:-value}.";
            self.problem(Code::InvalidValue, key, format!("{written} is empty"), fix);
        }
    }

    pub fn is_on(&self, key: &'static str) -> bool {
        self.flag(key).unwrap_or(false)
    }

    pub fn number(&self, key: &'static str, least: i32, most: i32) -> Option<i32> {
        self.describe(key, || or_variable(json!({"type": ["integer", "null"], "minimum": least, "maximum": most})));
        self.refuse_empty_variable(key);
        self.parsed(key, &format!("Write a whole number from {least} to {most}, with no unit."), |text| {
            let number = text.parse().map_err(|_| format!("`{text}` is not a whole number"))?;
            (least..=most).contains(&number).then_some(number).ok_or(format!("{number} is out of range"))
        })
    }

    /// One of `choices`, in any letter case and with or without underscores.
    pub fn choice<T: Copy>(&self, key: &'static str, choices: &[(&str, T)]) -> Option<T> {
        // Examples rather than an enumeration, since any letter case is read.
        self.describe(key, || json!({"type": ["string", "null"], "examples": choices.iter().map(|(name, _)| name).collect::<Vec<_>>()}));
        let fix = format!("Use one of: {}.", comma_list(choices.iter().map(|(name, _)| name)));
        self.parsed(key, &fix, |text| {
            let found =
                choices.iter().find(|(name, _)| name.replace('_', "").eq_ignore_ascii_case(&text.replace('_', "")));
            found.map(|(_, value)| *value).ok_or(format!("`{text}` is not a value of `{key}`"))
        })
    }

    pub fn items<T>(&self, key: &'static str, mut read: impl FnMut(&'a Node, &str) -> Option<T>) -> Option<Vec<T>> {
        let (node, path) = (self.node(key)?, self.path_of(key));
        let Content::List(items) = &node.content else {
            return self.reader.wrong_shape(node, &path, "a list", "`- item` lines or `[a, b]`");
        };
        let most = self.reader.layout.lists.iter().find(|(name, _)| *name == key).map_or(MAX_ITEMS, |(_, most)| *most);
        if items.len() > most {
            self.problem(
                Code::InvalidValue,
                key,
                format!("{} entries are too many", items.len()),
                format!("List up to {most}."),
            );
            return None;
        }
        let present = items.iter().enumerate().filter(|(_, item)| !matches!(item.content, Content::Null));
        let values = present.filter_map(|(index, item)| {
            let path = format!("{path}[{index}]");
            self.reader.positions.borrow_mut().insert(path.clone(), item.position);
            read(item, &path)
        });
        Some(values.collect())
    }

    /// A list of single values, without repeats.
    pub fn list<T: FromStr<Err: ToString>>(&self, key: &'static str, fix: &str) -> Vec<T> {
        self.describe(key, || json!({"type": ["array", "null"], "items": {"type": ["string", "number"]}}));
        let mut seen = HashSet::new();
        let parse = |node: &Node, path: &str| {
            let report = |error: T::Err| self.reader.problem(Code::InvalidValue, path, error.to_string(), fix);
            self.reader.text(node, path).filter(|text| seen.insert(text.clone()))?.parse().map_err(report).ok()
        };
        self.items(key, parse).unwrap_or_default()
    }

    pub fn sections<T>(&self, key: &'static str, read: impl Fn(&Fields<'a>) -> Option<T>) -> Option<Vec<T>> {
        if self.reader.described.is_some() {
            self.visit(key, "[]", &read);
        }
        self.items(key, |node, path| self.reader.section(node, path, &read))
    }

    /// A map of sections whose keys the user chooses. An empty one stands for its key alone.
    pub fn named_sections<T>(&self, key: &'static str, read: impl Fn(&Fields<'a>) -> Option<T>) -> BTreeMap<String, T> {
        if self.reader.described.is_some() {
            self.visit(key, ".*", &read);
        }
        let path = self.path_of(key);
        let entries = self.node(key).and_then(|node| self.reader.entries(node, &path)).unwrap_or_default();
        let section = |entry: &'a Entry| {
            let (path, node) = (
                format!("{path}.{}", entry.key),
                if entry.value.is_empty() { self.reader.nothing() } else { &entry.value },
            );
            Some((self.reader.fill(&entry.key, &path)?, self.reader.section(node, &path, &read)?))
        };
        entries.iter().filter_map(section).collect()
    }

    pub fn section<T>(&self, key: &'static str, read: impl FnOnce(&Fields<'a>) -> Option<T>) -> Option<T> {
        let node = self.node(key).or(self.reader.described.as_ref().map(|_| self.reader.nothing()));
        self.reader.section(node?, &self.path_of(key), read)
    }

    /// Reads more of a section that something else has read, and has checked for unknown keys.
    pub fn part_of(&self, key: &'static str, read: impl FnOnce(&Fields<'a>)) {
        self.section(key, |section| {
            section.known.borrow_mut().push("*");
            read(section);
            Some(())
        });
    }

    /// A map of text to text whose entries pass `check`.
    pub fn text_map(&self, key: &'static str, fix: &str, check: impl Fn(&str, &str) -> Result<(), String>) -> TextMap {
        self.describe(key, || json!({"type": ["object", "null"], "additionalProperties": {"type": ["string", "number", "boolean", "null"]}}));
        let path = self.path_of(key);
        let entries = self.node(key).and_then(|node| self.reader.entries(node, &path)).unwrap_or_default();
        let read = |entry: &Entry| {
            let path = format!("{path}.{}", entry.key);
            self.reader.positions.borrow_mut().insert(path.clone(), entry.key_position);
            let name = self.reader.fill(&entry.key, &path)?;
            let is_null = matches!(entry.value.content, Content::Null);
            let value = if is_null { String::new() } else { self.reader.text(&entry.value, &path)? };
            check(&name, &value)
                .map_err(|message| self.reader.problem(Code::InvalidValue, &path, message, fix))
                .ok()?;
            Some((name, value))
        };
        entries.iter().filter_map(read).collect()
    }
}

fn or_variable(schema: Value) -> Value {
    json!({"anyOf": [schema, {"type": "string", "pattern": "\\$\\{"}]})
}

pub fn parse_flag(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(format!("`{text}` is neither true nor false")),
    }
}
