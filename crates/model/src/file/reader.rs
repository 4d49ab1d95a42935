//! What is shared while one file is read: its variables, its findings and where each field is.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
};

use serde_json::Value;

use super::{
    documents::Layout,
    fields::Fields,
    tree::{self, Budget, Content, Entry, Node, Position, SyntaxError},
    variables::{self, Reference},
};
use crate::base::{
    code::Code,
    problem::{Findings, Notice, Problem},
    text::TextMap,
};

const MAX_FINDINGS: usize = 200;

pub struct Reader<'a> {
    pub layout: &'a Layout,
    pub variables: &'a TextMap,
    pub budget: Budget<'a>,
    pub findings: RefCell<Findings>,
    pub positions: RefCell<HashMap<String, Position>>,
    /// When set, no file is read: every section is visited, and the schema of each field is noted by section and key.
    pub described: Option<RefCell<BTreeMap<String, BTreeMap<&'static str, Value>>>>,
    nothing: Node,
}

impl<'a> Reader<'a> {
    pub fn new(layout: &'a Layout, variables: &'a TextMap) -> Self {
        Self {
            layout,
            variables,
            budget: Budget::new(variables),
            findings: RefCell::default(),
            positions: RefCell::default(),
            described: None,
            nothing: Node::empty_map(),
        }
    }

    pub fn describing(layout: &'a Layout, variables: &'a TextMap) -> Self {
        Self { described: Some(RefCell::default()), ..Self::new(layout, variables) }
    }

    pub fn nothing(&self) -> &Node {
        &self.nothing
    }

    pub fn problem(&self, code: Code, path: &str, message: impl Into<String>, fix: impl Into<String>) {
        self.record(Problem::new(code, path, message, fix).at(path));
    }

    pub fn notice(&self, code: Code, resource: &str, message: impl Into<String>) {
        let mut findings = self.findings.borrow_mut();
        let notice = Notice::new(code, resource, message);
        if findings.notices.len() < MAX_FINDINGS && !findings.notices.contains(&notice) {
            findings.add_notice(notice);
        }
    }

    /// The documents in a value's text. Once the file has grown too large, that is reported here, and only once.
    pub fn parse(&self, text: &str, path: &str) -> Option<Result<Vec<Node>, SyntaxError>> {
        let was_overspent = self.budget.is_overspent();
        match tree::parse_nested(text, &self.budget) {
            Err(_) if was_overspent => None,
            Err(error) if self.budget.is_overspent() => {
                self.problem(Code::InvalidFile, path, error.message, error.fix);
                None
            }
            parsed => Some(parsed),
        }
    }

    pub fn record(&self, problem: Problem) {
        let mut findings = self.findings.borrow_mut();
        // For each code, since `--allow` may yet turn all of one code into notices.
        if findings.problems.iter().filter(|it| it.code == problem.code).count() < MAX_FINDINGS
            && !findings.problems.contains(&problem)
        {
            findings.problem(problem);
        }
    }

    /// `entries` are names, each with the path of what declares it.
    pub fn refuse_repeats<'e>(&self, what: &str, entries: impl Iterator<Item = (String, &'e String)>) {
        let mut first_paths = HashMap::new();
        for (name, path) in entries {
            let first = *first_paths.entry(name.clone()).or_insert(path);
            if first != path {
                self.problem(
                    Code::Duplicate,
                    path,
                    format!("the {what} {name} is already declared at {first}"),
                    "Combine the two entries.",
                );
            }
        }
    }

    /// `None` if a variable has no value, so that the text is not also reported as malformed.
    pub fn fill(&self, text: &str, path: &str) -> Option<String> {
        let (filled, unfilled) = variables::fill(text, self.variables);
        for reference in &unfilled {
            let Reference { name, written, .. } = reference;
            let (message, fix) = match reference.is_plain() {
                true => (format!("{written} has no value"), format!("Pass --var {name}=VALUE")),
                false => (
                    format!("{written} is shell syntax that fitout does not support"),
                    format!("Write ${{{name}}} or ${{{name}:-DEFAULT}}"),
                ),
            };
            let fix = format!("{fix}, or write ${written} to keep the text as it is.");
            self.problem(Code::UnfilledVariable, path, message, fix);
        }
        unfilled.is_empty().then_some(filled)
    }

    /// For text that a pod may run. Among other words, a default could as well be the shell's.
    pub fn fill_beside_a_shell(&self, text: &str, path: &str) -> Option<String> {
        let is_unclear =
            |it: &Reference| !it.is_escaped && it.default().is_some() && !self.variables.contains_key(it.name);
        let may_be_a_script = !variables::is_whole(text) && text.contains(char::is_whitespace);
        for Reference { name, written, .. } in
            variables::references(text).filter(|it| may_be_a_script && is_unclear(it))
        {
            let fix = format!("Write ${written} to leave it to the shell, or pass --var {name}=VALUE.");
            self.problem(
                Code::UnfilledVariable,
                path,
                format!("{written} could be fitout's variable or a shell's"),
                fix,
            );
        }
        self.fill(text, path)
    }

    pub fn wrong_shape<T>(&self, node: &Node, path: &str, wanted: &str, example: &str) -> Option<T> {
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

    pub fn text(&self, node: &Node, path: &str) -> Option<String> {
        match node.text() {
            Some(text) => self.fill(text, path),
            None => self.wrong_shape(node, path, "a single value", "`key: value`"),
        }
    }

    pub fn entries<'n>(&self, node: &'n Node, path: &str) -> Option<&'n [Entry]> {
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
