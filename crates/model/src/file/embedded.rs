//! Fields that hold another language: a script, or a free-form document such as a policy.

use serde_json::{Value, json};

use super::{
    document::{self, Variables},
    fields::Fields,
    script::{self, Filled, HARMLESS},
    tree::{self, Content, Node, Position},
    variables,
};
use crate::base::code::Code;

impl Fields<'_> {
    fn script_text(&self, node: &Node, path: &str) -> Option<String> {
        let Some(text) = node.text() else { return self.reader.wrong_shape(node, path, "a command", "quoted text") };
        let given = self.reader.variables;
        let documents = if text.contains("NodeConfig") { self.reader.parse(text, path)? } else { Ok(Vec::new()) };
        // A nodeadm NodeConfig is YAML, to which a value must not be able to add structure.
        if let Ok([config]) = documents.as_deref()
            && config.get("kind").and_then(Node::text) == Some("NodeConfig")
        {
            let mut fill = |text: &str| variables::rewrite(text, |reference| script::value_of(reference, given));
            let is_changed = fill(text) != text;
            return Some(match is_changed {
                true => format!("{:#}", document::to_json(config, Variables::MayBeTyped, &mut fill)),
                false => text.to_owned(),
            });
        }
        let Filled { text, unsafe_names, assigned_names } = script::fill(text, given);
        for name in unsafe_names {
            let message = format!("the value of ${{{name}}} holds characters that the shell could take for a command");
            let fix = format!(
                "Use only letters, digits, `{HARMLESS}` and, inside quotes, spaces. If you trust the value, pass --allow {}.",
                Code::UnsafeVariable
            );
            self.reader.problem(Code::UnsafeVariable, path, message, fix);
        }
        for name in assigned_names {
            let message = format!("${{{name}}} is left for the shell, since the script sets it");
            self.reader.notice(Code::VariableLeftToShell, path, message);
        }
        Some(text)
    }

    pub fn script(&self, key: &'static str) -> Option<String> {
        self.describe(key, || json!({"type": ["string", "null"]}));
        self.script_text(self.node(key)?, &self.path_of(key))
    }

    pub fn scripts(&self, key: &'static str) -> Vec<String> {
        self.describe(key, || json!({"type": ["array", "null"], "items": {"type": "string"}}));
        self.items(key, |node, path| self.script_text(node, path)).unwrap_or_default()
    }

    /// Reports a value inside the `document` at `key`. `steps` are the keys and indexes that lead to it.
    pub fn problem_within(&self, key: &'static str, steps: &[String], message: String, fix: String) {
        let Some(outer) = self.node(key) else { return };
        let parsed = outer.text().and_then(|text| tree::parse(text).ok()).unwrap_or_default();
        let (mut node, mut path) = (parsed.first().unwrap_or(outer), self.path_of(key));
        let mut position = node.position;
        for step in steps {
            let (next, part) = match &node.content {
                Content::List(items) => (
                    step.parse().ok().and_then(|index: usize| items.get(index)).map(|it| (it, it.position)),
                    format!("[{step}]"),
                ),
                Content::Map(entries) => (
                    entries.iter().find(|it| it.key == *step).map(|it| (&it.value, it.key_position)),
                    format!(".{step}"),
                ),
                Content::Null | Content::Scalar { .. } => break,
            };
            let Some(next) = next else { break };
            ((node, position), path) = (next, path + &part);
        }
        let message = match parsed.is_empty() {
            true => {
                self.reader.positions.borrow_mut().entry(path.clone()).or_insert(position);
                message
            }
            false => format!("at line {} of this text, {message}", position.line),
        };
        self.reader.problem(Code::InvalidValue, &path, message, fix);
    }

    /// A free-form map, given in place or as JSON or YAML text. With it come its `document::undecided` values.
    pub fn document(&self, key: &'static str, variables: Variables) -> Option<(Value, Vec<String>)> {
        self.describe(key, || json!({"type": ["object", "string", "null"]}));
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
                parsed = self.reader.parse(text, &path)?.map_err(report).ok()?;
                if parsed.len() > 1 {
                    self.problem(Code::InvalidValue, key, "this text holds several documents", "Make them one map.");
                }
                parsed.first()?
            }
        };
        self.reader.entries(node, &path)?;
        let mut fill = |text: &str| self.reader.fill(text, &path).unwrap_or_default();
        Some((document::to_json(node, variables, &mut fill), document::undecided(node)))
    }
}
