//! YAML or JSON as a tree that remembers positions and the exact text of scalars.
//!
//! Serde would stop at the first error and turn `1.30` into 1.3, so the spec is read from this instead.

use std::{
    cell::Cell,
    collections::{HashMap, HashSet},
};

use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError};

use super::{invisible, variables};
use crate::base::{code::Code, problem::Problem, text::TextMap};

pub const MAX_FILE: usize = 1 << 20;
const DEEPEST: usize = 64;
/// How much a file may grow as it is read, in bytes of text plus `NODE_WEIGHT` a node.
const MAX_GROWTH: usize = 4 << 20;
const NODE_WEIGHT: usize = 32;
/// Each value is known by its whole path, so long keys over many values cost far more than their text.
const MAX_PATH_BYTES: usize = 16 << 20;
const TOO_BIG: &str = "Check that this is the right file; no ClusterConfig needs that much.";
/// They stand in for a variable's braces, which YAML would take for a map's. Unicode keeps them for internal use.
const BRACES: [char; 2] = ['\u{fdd0}', '\u{fdd1}'];

/// What a file's aliases, its variables and the documents inside its text may add to it, all together.
pub struct Budget<'v> {
    variables: &'v TextMap,
    spent: Cell<usize>,
}

impl<'v> Budget<'v> {
    pub fn new(variables: &'v TextMap) -> Self {
        Self { variables, spent: Cell::new(0) }
    }

    pub fn is_overspent(&self) -> bool {
        self.spent.get() > MAX_GROWTH
    }

    fn spend(&self, weight: usize, position: Position) -> Result<(), SyntaxError> {
        self.spent.set(self.spent.get().saturating_add(weight));
        match self.is_overspent() {
            true => error(position, "the file's variables and aliases expand to more than 4 MiB", TOO_BIG),
            false => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    fn of(marker: &Marker) -> Self {
        Self { line: marker.line(), column: marker.col() + 1 }
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub content: Content,
    pub position: Position,
    /// Whether it defines an anchor, or holds something that does.
    pub has_anchor: bool,
    weight: usize,
    depth: usize,
    values: usize,
    /// The lengths of the paths to those values, added up.
    path_bytes: usize,
}

#[derive(Clone, Debug)]
pub enum Content {
    Null,
    /// Only an unquoted scalar can mean a number or a boolean.
    Scalar {
        text: String,
        quoted: bool,
    },
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub key_position: Position,
    pub value: Node,
}

#[derive(Debug)]
pub struct SyntaxError {
    pub message: String,
    pub fix: &'static str,
    pub position: Position,
}

pub fn invalid_file(position: Position, message: impl Into<String>, fix: impl Into<String>) -> Problem {
    let mut problem = Problem::new(Code::InvalidFile, "file", message, fix);
    (problem.place.line, problem.place.column) = (Some(position.line), Some(position.column));
    problem
}

impl From<SyntaxError> for Problem {
    fn from(error: SyntaxError) -> Self {
        invalid_file(error.position, error.message, error.fix)
    }
}

fn error<T>(position: Position, message: impl Into<String>, fix: &'static str) -> Result<T, SyntaxError> {
    Err(SyntaxError { message: message.into(), fix, position })
}

impl Node {
    pub fn empty_map() -> Self {
        Self { content: Content::Map(Vec::new()), ..scalar(String::new(), false, Position::START) }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let Content::Map(entries) = &self.content else { return None };
        entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn is_empty(&self) -> bool {
        match &self.content {
            Content::Null => true,
            Content::Scalar { text, .. } => text.is_empty(),
            Content::List(items) => items.is_empty(),
            Content::Map(entries) => entries.is_empty(),
        }
    }
}

/// A list or map whose end has not been reached.
struct Open {
    children: Vec<Node>,
    position: Position,
    anchor: usize,
}

pub fn check_size(text: &str) -> Result<(), SyntaxError> {
    if text.len() > MAX_FILE { error(Position::START, "the file is larger than 1 MiB", TOO_BIG) } else { Ok(()) }
}

/// Every document of a text that has no variables.
pub fn parse(text: &str) -> Result<Vec<Node>, SyntaxError> {
    parse_within(text, &Budget::new(&TextMap::new()))
}

/// The documents in one of a file's values. An alias can repeat the value, so they count in full.
pub fn parse_nested(text: &str, budget: &Budget) -> Result<Vec<Node>, SyntaxError> {
    budget.spend(0, Position::START)?;
    let documents = parse_within(text, budget)?;
    documents.iter().try_for_each(|document| budget.spend(document.weight, document.position))?;
    Ok(documents)
}

/// Every document of `text` that is not empty, with aliases and merge keys expanded.
pub fn parse_within(text: &str, budget: &Budget) -> Result<Vec<Node>, SyntaxError> {
    check_size(text)?;
    let text = hide_braces(text.trim_start_matches('\u{feff}'));
    let (mut documents, mut open, mut anchors) = (Vec::new(), Vec::<Open>::new(), HashMap::<usize, Node>::new());
    for item in Parser::new_from_str(&text) {
        let (event, span) = item.map_err(|scan| not_yaml(&text, &scan))?;
        let position = Position::of(&span.start);
        if let Some(tag) = event.tag().filter(|tag| tag.core_suffix().is_none()) {
            let fix = "Write the value itself, or a ${NAME} that --var fills. Quote text that starts with `!`.";
            let position = span.tag_start().as_ref().map_or(position, Position::of);
            return error(position, format!("fitout does not evaluate the YAML tag `{}`", tag.original()), fix);
        }
        let (mut node, anchor) = match event {
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                open.push(Open { children: Vec::new(), position, anchor: anchor_id });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(finished) = open.pop() else { continue };
                let anchor = finished.anchor;
                (close(finished, matches!(event, Event::MappingEnd { .. }))?, anchor)
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                if let Some(name) = invisible::in_place_of_a_space(&value).filter(|_| is_plain) {
                    return error(position, format!("there is {name} here"), invisible::FIX);
                }
                let quoted = tag.map_or(!is_plain, |tag| tag.is_yaml_core_schema_tag("str"));
                let text = value.replace(BRACES[0], "{").replace(BRACES[1], "}");
                let growth = variables::growth(&text, budget.variables);
                budget.spend(growth, position)?;
                let node = scalar(text, quoted, position);
                (Node { weight: node.weight + growth, ..node }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let Some(target) = anchors.get(&anchor_id) else {
                    return error(position, "this alias is inside the value that it refers to", "Remove the alias.");
                };
                budget.spend(target.weight, position)?;
                (target.clone(), 0)
            }
            _ => continue,
        };
        if anchor != 0 {
            node.has_anchor = true;
            budget.spend(node.weight, position)?;
            anchors.insert(anchor, node.clone());
        }
        if open.len() + node.depth > DEEPEST {
            return error(position, format!("the file is nested more than {DEEPEST} levels deep"), TOO_BIG);
        }
        match open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if node.is_empty() && !matches!(node.content, Content::Map(_)) => {}
            None => documents.push(node),
        }
    }
    Ok(documents)
}

/// So that `{minSize: ${N}}` reads as people mean it. Every character keeps its line and column.
fn hide_braces(text: &str) -> String {
    let (mut hidden, mut done) = (String::new(), 0);
    for reference in variables::references(text).filter(|it| it.is_plain() || it.default().is_some()) {
        hidden += &text[done..reference.start];
        hidden += &reference.written.replacen('{', &BRACES[0].to_string(), 1).replace('}', &BRACES[1].to_string());
        done = reference.end();
    }
    hidden + &text[done..]
}

/// The parser stumbles on a pasted space a line late, and blames something else.
fn not_yaml(text: &str, scan: &ScanError) -> SyntaxError {
    let position = Position::of(scan.marker());
    let mut nearby = text.lines().zip(1..=position.line).skip(position.line.saturating_sub(2));
    let pasted = nearby.find_map(|(text, line)| {
        let (column, name) = text.chars().zip(1..).find_map(|(c, column)| Some((column, invisible::name(c)?)))?;
        let message = format!("this is not valid YAML or JSON, and there is {name} here");
        Some(SyntaxError { message, fix: invisible::FIX, position: Position { line, column } })
    });
    let fix = "Correct the syntax there. Indent with spaces, and quote text that holds `: `, ` #` or brackets.";
    pasted.unwrap_or(SyntaxError { message: format!("this is not valid YAML or JSON: {}", scan.info()), fix, position })
}

fn scalar(text: String, quoted: bool, position: Position) -> Node {
    let weight = NODE_WEIGHT + text.len();
    let is_null = !quoted && ["", "~", "null", "Null", "NULL"].contains(&text.as_str());
    let content = if is_null { Content::Null } else { Content::Scalar { text, quoted } };
    Node { content, position, has_anchor: false, weight, depth: 0, values: 1, path_bytes: 0 }
}

fn close(Open { children, position, .. }: Open, is_map: bool) -> Result<Node, SyntaxError> {
    let with_keys = children
        .chunks(if is_map { 2 } else { 1 })
        .filter_map(|pair| Some((pair.first()?.text().filter(|_| is_map).map_or(4, str::len), pair.last()?)));
    let (values, path_bytes) = with_keys
        .fold((0, 0), |(values, bytes), (key, it)| (values + it.values, bytes + it.path_bytes + it.values * (key + 1)));
    if path_bytes > MAX_PATH_BYTES {
        return error(position, "the paths to the values here come to more than 16 MiB", TOO_BIG);
    }
    Ok(Node {
        values,
        path_bytes,
        position,
        has_anchor: children.iter().any(|child| child.has_anchor),
        weight: NODE_WEIGHT + children.iter().map(|child| child.weight).sum::<usize>(),
        depth: 1 + children.iter().map(|child| child.depth).max().unwrap_or(0),
        content: if is_map { Content::Map(entries(children)?) } else { Content::List(children) },
    })
}

fn entries(keys_and_values: Vec<Node>) -> Result<Vec<Entry>, SyntaxError> {
    let (mut own, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let mut nodes = keys_and_values.into_iter();
    while let (Some(key), Some(value)) = (nodes.next(), nodes.next()) {
        let Content::Scalar { text, quoted } = key.content else {
            let fix = "If this is a template placeholder such as {{ name }}, fill it in. Otherwise quote it.";
            return error(key.position, "a key here is not text", fix);
        };
        if text == "<<" && !quoted {
            let sources = match value.content {
                Content::List(items) => items,
                _ => vec![value],
            };
            for source in sources {
                let Content::Map(entries) = source.content else {
                    return error(key.position, "`<<` can only merge maps", "Give it an alias of a map.");
                };
                merged.extend(entries);
            }
        } else if seen.insert(text.clone()) {
            own.push(Entry { key: text, key_position: key.position, value });
        } else {
            return error(key.position, format!("`{text}` is given twice"), "Remove one, or combine the two.");
        }
    }
    own.extend(merged.into_iter().filter(|entry| seen.insert(entry.key.clone())));
    Ok(own)
}
