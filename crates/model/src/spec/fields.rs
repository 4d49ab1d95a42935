//! Typed access to one map of the file. A bad value is recorded and read as absent, so reading always goes on.

use std::{cell::RefCell, collections::HashMap, str::FromStr};

use serde_json::Value;

use super::{
    document,
    tree::{self, Content, Entry, Node, Position},
    variables,
};
use crate::{
    TextMap,
    code::Code,
    problem::{Findings, Problem, did_you_mean},
};

/// What is shared while one file is read.
pub struct Reader<'a> {
    variables: &'a TextMap,
    pub findings: RefCell<Findings>,
    pub positions: RefCell<HashMap<String, Position>>,
}

impl<'a> Reader<'a> {
    pub fn new(variables: &'a TextMap) -> Self {
        Self { variables, findings: RefCell::default(), positions: RefCell::default() }
    }

    pub fn problem(&self, code: Code, path: &str, message: impl Into<String>, fix: impl Into<String>) {
        const MOST_PROBLEMS: usize = 200;
        let mut findings = self.findings.borrow_mut();
        if findings.problems.len() < MOST_PROBLEMS {
            findings.problem(Problem::new(code, path, message, fix).at(path));
        }
    }

    /// `None` if a variable has no value, so that the text is not also reported as malformed.
    fn fill(&self, text: &str, path: &str) -> Option<String> {
        let (filled, unfilled) = variables::fill(text, self.variables);
        for name in &unfilled {
            let fix = format!("Pass --var {name}=VALUE, or write $${{{name}}} to keep the text as it is.");
            self.problem(Code::UnfilledVariable, path, format!("${{{name}}} has no value"), fix);
        }
        unfilled.is_empty().then_some(filled)
    }

    fn wrong_shape<T>(&self, node: &Node, path: &str, wanted: &str, example: &str) -> Option<T> {
        let found = match node.content {
            Content::Null => "nothing",
            Content::Scalar { .. } => "a single value",
            Content::List(_) => "a list",
            Content::Map(_) => "a map",
        };
        let fix = format!("Write it as {example}, and check its indentation.");
        self.problem(Code::InvalidValue, path, format!("expected {wanted}, found {found}"), fix);
        None
    }

    fn text(&self, node: &Node, path: &str) -> Option<String> {
        match node.text() {
            Some(text) => self.fill(text, path),
            None => self.wrong_shape(node, path, "a single value", "`key: value`"),
        }
    }

    fn entries<'n>(&self, node: &'n Node, path: &str) -> Option<&'n [Entry]> {
        match &node.content {
            Content::Map(entries) => Some(entries),
            _ => self.wrong_shape(node, path, "a map", "`key: value` lines"),
        }
    }

    /// Reads a map with `read`, then refuses every key that `read` did not ask for.
    pub fn section<T>(&'a self, node: &'a Node, path: &str, read: impl FnOnce(&Fields<'a>) -> Option<T>) -> Option<T> {
        let entries = self.entries(node, path)?;
        let fields = Fields { reader: self, path: path.to_owned(), entries, known: RefCell::default() };
        let positions = entries.iter().map(|entry| (fields.path_of(&entry.key), entry.key_position));
        self.positions.borrow_mut().extend(positions);
        let value = read(&fields);
        fields.refuse_unknown();
        value
    }
}

pub struct Fields<'a> {
    pub reader: &'a Reader<'a>,
    pub path: String,
    entries: &'a [Entry],
    known: RefCell<Vec<&'static str>>,
}

impl<'a> Fields<'a> {
    pub fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    pub fn problem(&self, code: Code, key: &str, message: impl Into<String>, fix: impl Into<String>) {
        self.reader.problem(code, &self.path_of(key), message, fix);
    }

    /// The value, unless it is absent, null or `""`. Asking makes the key a known one.
    pub fn node(&self, key: &'static str) -> Option<&'a Node> {
        self.known.borrow_mut().push(key);
        let node = &self.entries.iter().find(|entry| entry.key == key)?.value;
        (!node.is_empty() || matches!(node.content, Content::List(_) | Content::Map(_))).then_some(node)
    }

    pub fn has(&self, key: &'static str) -> bool {
        self.node(key).is_some_and(|node| !node.is_empty())
    }

    pub fn text(&self, key: &'static str) -> Option<String> {
        self.reader.text(self.node(key)?, &self.path_of(key)).filter(|text| !text.is_empty())
    }

    /// Reports the key if it is absent, and returns `value` either way.
    pub fn required<T>(&self, key: &'static str, value: Option<T>) -> Option<T> {
        let node = self.node(key);
        let filled_with_nothing = |text: &str| variables::fill(text, self.reader.variables).0.is_empty();
        if node.is_none() || node.and_then(Node::text).is_some_and(filled_with_nothing) {
            self.problem(Code::MissingField, key, format!("`{key}` is missing"), format!("Add `{key}`."));
        }
        value
    }

    /// Text that `parse` accepts. `fix` says what a good value looks like.
    pub fn parsed<T>(&self, key: &'static str, fix: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        parse(&self.text(key)?).map_err(|message| self.problem(Code::InvalidValue, key, message, fix)).ok()
    }

    pub fn flag(&self, key: &'static str) -> Option<bool> {
        self.parsed(key, "Write true or false.", |text| match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(format!("`{text}` is neither true nor false")),
        })
    }

    pub fn is_on(&self, key: &'static str) -> bool {
        self.flag(key).unwrap_or(false)
    }

    pub fn number(&self, key: &'static str, least: i32, most: i32) -> Option<i32> {
        self.parsed(key, &format!("Write a whole number from {least} to {most}, with no unit."), |text| {
            let number = text.parse().map_err(|_| format!("`{text}` is not a whole number"))?;
            (least..=most).contains(&number).then_some(number).ok_or(format!("{number} is out of range"))
        })
    }

    /// One of `choices`, in any letter case and with or without underscores.
    pub fn choice<T: Copy>(&self, key: &'static str, choices: &[(&str, T)]) -> Option<T> {
        let fix = format!("Use one of: {}.", crate::comma_list(choices.iter().map(|(name, _)| name)));
        self.parsed(key, &fix, |text| {
            let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text.replace('_', "")));
            found.map(|(_, value)| *value).ok_or(format!("`{text}` is not a value of `{key}`"))
        })
    }

    fn items<T>(&self, key: &'static str, mut read: impl FnMut(&'a Node, &str) -> Option<T>) -> Option<Vec<T>> {
        let (node, path) = (self.node(key)?, self.path_of(key));
        let Content::List(items) = &node.content else {
            return self.reader.wrong_shape(node, &path, "a list", "`- item` lines or `[a, b]`");
        };
        let present = items.iter().enumerate().filter(|(_, item)| !matches!(item.content, Content::Null));
        let values = present.filter_map(|(index, item)| {
            let path = format!("{path}[{index}]");
            self.reader.positions.borrow_mut().insert(path.clone(), item.position);
            read(item, &path)
        });
        Some(values.collect())
    }

    /// A list of single values, without repeats.
    pub fn list<T: FromStr<Err: ToString> + PartialEq>(&self, key: &'static str, fix: &str) -> Vec<T> {
        let parse = |node: &Node, path: &str| {
            let report = |error: T::Err| self.reader.problem(Code::InvalidValue, path, error.to_string(), fix);
            self.reader.text(node, path)?.parse().map_err(report).ok()
        };
        let mut distinct = Vec::new();
        for value in self.items(key, parse).unwrap_or_default() {
            if !distinct.contains(&value) {
                distinct.push(value);
            }
        }
        distinct
    }

    pub fn sections<T>(&self, key: &'static str, read: impl Fn(&Fields<'a>) -> Option<T>) -> Option<Vec<T>> {
        self.items(key, |node, path| self.reader.section(node, path, &read))
    }

    pub fn section<T>(&self, key: &'static str, read: impl FnOnce(&Fields<'a>) -> Option<T>) -> Option<T> {
        self.reader.section(self.node(key)?, &self.path_of(key), read)
    }

    /// A map of text to text whose entries pass `check`.
    pub fn text_map(&self, key: &'static str, fix: &str, check: impl Fn(&str, &str) -> Result<(), String>) -> TextMap {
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

    /// A free-form map, given in place or as JSON or YAML text.
    pub fn document(&self, key: &'static str) -> Option<Value> {
        let (node, path) = (self.node(key)?, self.path_of(key));
        let parsed;
        let node = match node.text() {
            None => node,
            Some(text) => {
                let report = |error: tree::SyntaxError| {
                    let Position { line, column } = error.position;
                    let message = format!("at line {line}, column {column} of this text, {}", error.message);
                    self.reader.problem(Code::InvalidValue, &path, message, error.fix);
                };
                parsed = tree::parse(text).map_err(report).ok()?;
                if parsed.len() > 1 {
                    self.problem(Code::InvalidValue, key, "this text holds several documents", "Make them one map.");
                }
                parsed.first()?
            }
        };
        self.reader.entries(node, &path)?;
        Some(document::to_json(node, &mut |text| self.reader.fill(text, &path).unwrap_or_default()))
    }

    /// Refuses, by name, fields that eksctl has and fitout cannot honour.
    pub fn unsupported(&self, keys: &[&'static str]) {
        for key in keys.iter().filter(|key| self.has(key)) {
            let fix = "Remove it, or pass --allow unsupported-field to go on without it.";
            self.problem(Code::UnsupportedField, key, format!("fitout does not support `{key}`"), fix);
        }
    }

    /// One notice each for fields that describe something other than roles, add-ons and node groups.
    pub fn outside_the_job(&self, keys: &[&'static str]) {
        for key in keys.iter().filter(|key| self.has(key)) {
            let message = "not applied: fitout manages only roles, add-ons and managed node groups";
            self.reader.findings.borrow_mut().notice(Code::SectionIgnored, self.path_of(key), message);
        }
    }

    /// Refuses `key` beside any of `others`.
    pub fn excludes(&self, key: &'static str, others: &[&'static str]) {
        for other in others.iter().filter(|other| self.has(key) && self.has(other)) {
            let message = format!("`{key}` and `{other}` cannot be used together");
            self.problem(Code::ConflictingFields, other, message, "Keep one of the two.");
        }
    }

    fn refuse_unknown(&self) {
        let known = self.known.borrow();
        for entry in self.entries.iter().filter(|entry| !known.contains(&entry.key.as_str())) {
            let near = did_you_mean(&entry.key, known.iter().copied());
            let only_holds_anchors = self.path.is_empty() && entry.value.has_anchor && near.is_none();
            if !only_holds_anchors {
                let fix = near
                    .map_or("Remove it, or check its indentation.".into(), |near| format!("Did you mean `{near}`?"));
                self.problem(Code::UnknownField, &entry.key, format!("unknown field `{}`", entry.key), fix);
            }
        }
    }
}
