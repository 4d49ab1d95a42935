//! A plan as lines, for a terminal and for Markdown alike. No value is ever cut short.

use std::collections::BTreeSet;

use fitout_model::{
    base::{
        change::{Change, Impact, List, words},
        difference::{Difference, Unchecked},
        secret::{ANOTHER, MASK},
        text::comma_list,
    },
    engine::{plan::Action, report::ResourceRow},
};
use serde_json::Value;
use similar::{Algorithm, ChangeTag, capture_diff_slices};

use super::{count, printable};

/// A longer map or list gets lines of its own.
const LONGEST_INLINE: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Heading(Action),
    /// A field, with its values if they fit on the line.
    Field,
    Remark,
    /// These three are lines of a value.
    Old,
    New,
    Unchanged,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub role: Role,
    pub text: String,
    pub impacts: BTreeSet<Impact>,
}

impl Line {
    fn new(role: Role, text: &str) -> Self {
        Self { role, text: printable(text), impacts: BTreeSet::new() }
    }

    pub fn sign(&self) -> char {
        match self.role {
            Role::Heading(Action::Create) | Role::New => '+',
            Role::Heading(Action::Delete) | Role::Old => '-',
            Role::Heading(Action::Update) => '~',
            Role::Heading(Action::None) => '=',
            Role::Field | Role::Remark | Role::Unchanged => ' ',
        }
    }

    /// Such as `  [restarts pods]`.
    pub fn marks(&self) -> String {
        let words = comma_list(self.impacts.iter().map(|it| it.words()));
        if words.is_empty() { words } else { format!("  [{words}]") }
    }
}

pub fn impacts_of(change: &Change) -> impl Iterator<Item = Impact> + use<> {
    change.impact.into_iter().chain(change.grants_access().then_some(Impact::GrantsAccess))
}

pub fn resource_lines(resource: &ResourceRow) -> Vec<Line> {
    let why = resource.why.as_ref().map_or(String::new(), |why| format!("  ({why})"));
    let mut lines = vec![Line::new(Role::Heading(resource.action), &format!("{}{why}", resource.id()))];
    let is_the_heading = |change: &&Change| resource.action == Action::Delete && change.field == "exists";
    let diff: Vec<&Change> = resource.diff.iter().filter(|change| !is_the_heading(change)).collect();
    for changes in diff.chunk_by(|one, next| one.field == next.field) {
        let list = changes.first().and_then(|it| resource.lists.get(&it.field));
        lines.extend(field_lines(changes, list, resource.action));
    }
    lines.extend(resource.changes.iter().map(|remark| Line::new(Role::Remark, remark)));
    lines
}

fn is_a_script(field: &str) -> bool {
    field.ends_with("UserData")
}

fn fits_on_a_line(value: &Value) -> bool {
    let text = words(value);
    let is_short = text.len() <= LONGEST_INLINE;
    !text.contains('\n')
        && match value {
            Value::Object(members) => is_short && !members.contains_key("Effect"),
            Value::Array(items) => is_short && items.iter().all(fits_on_a_line),
            other => is_short || document_in(other).is_none(),
        }
}

/// As a session policy is kept.
fn document_in(value: &Value) -> Option<Value> {
    serde_json::from_str(value.as_str()?).ok().filter(Value::is_object)
}

/// `changes` are all of one field, and `list` is the whole of that field if it keeps some of its items.
fn field_lines(changes: &[&Change], list: Option<&List>, action: Action) -> Vec<Line> {
    let field = changes.first().map_or("", |it| &it.field);
    if !is_a_script(field) && changes.iter().all(|it| fits_on_a_line(&it.old) && fits_on_a_line(&it.new)) {
        let line = |change: &&Change| {
            let old = (action != Action::Create || !change.old.is_null()).then(|| format!("{} → ", words(&change.old)));
            let text = format!("{field}: {}{}", old.unwrap_or_default(), words(&change.new));
            Line { impacts: impacts_of(change).collect(), ..Line::new(Role::Field, &text) }
        };
        return changes.iter().map(line).collect();
    }
    let side = |pick: fn(&Change) -> &Value| {
        Vec::from_iter(changes.iter().map(|it| pick(it).clone()).filter(|it| !it.is_null()))
    };
    let changed = List { old: side(|it| &it.old), new: side(|it| &it.new) };
    let List { old, new } = list.unwrap_or(&changed);
    // Two lines that differ only in a secret must not read as one that stays.
    let is_masked_alike = |item: &Value| changed.old.contains(item) && changed.new.contains(item);
    let old: Vec<String> = old.iter().flat_map(|item| value_lines(field, item)).collect();
    let new = new.iter().flat_map(|item| {
        let mask = if is_masked_alike(item) { ANOTHER } else { MASK };
        value_lines(field, item).into_iter().map(move |line| line.replace(MASK, mask))
    });
    let new: Vec<String> = new.collect();
    let operations = capture_diff_slices(Algorithm::Myers, &old, &new);
    let body = operations.iter().flat_map(|it| it.iter_changes(&old, &new)).map(|change| {
        let role = match change.tag() {
            ChangeTag::Delete => Role::Old,
            ChangeTag::Insert => Role::New,
            ChangeTag::Equal => Role::Unchanged,
        };
        Line::new(role, &change.value())
    });
    let impacts = changes.iter().flat_map(|it| impacts_of(it)).collect();
    [Line { impacts, ..Line::new(Role::Field, &format!("{field}:")) }].into_iter().chain(body).collect()
}

fn value_lines(field: &str, value: &Value) -> Vec<String> {
    let lines = |text: &str| text.split('\n').map(str::to_owned).collect();
    let member = |(key, value): (&String, &Value)| match fits_on_a_line(value) && !is_a_script(key) {
        true => vec![format!("{key}: {}", words(value))],
        false => {
            let indented = value_lines(key, value).into_iter().map(|line| format!("  {line}"));
            [format!("{key}:")].into_iter().chain(indented).collect()
        }
    };
    match value {
        Value::String(text) => match document_in(value).filter(|_| !is_a_script(field)) {
            Some(document) => lines(&format!("{document:#}")),
            None => lines(text),
        },
        Value::Array(items) => items.iter().flat_map(|item| value_lines(field, item)).collect(),
        Value::Object(members) if !members.contains_key("Effect") => {
            members.iter().filter(|(_, it)| it.as_array().is_none_or(|it| !it.is_empty())).flat_map(member).collect()
        }
        other => lines(&format!("{other:#}")),
    }
}

/// Each resource's differences, and under them the reason that they share.
pub fn difference_lines(differences: &[Difference]) -> Vec<String> {
    let group = |same: &[Difference]| {
        let each = same.iter().map(|it| match it.field.as_str() {
            "health" => format!("! {}: {}", it.resource, words(&it.live)),
            section if section == it.resource => format!("! {section} is only in the file"),
            field => {
                format!("! {}: {field} is {}, and the file says {}", it.resource, words(&it.live), words(&it.wanted))
            }
        });
        each.chain(same.first().map(|it| format!("    {}", it.why))).map(|line| printable(&line)).collect::<Vec<_>>()
    };
    differences.chunk_by(|one, next| (&one.resource, &one.why) == (&next.resource, &next.why)).flat_map(group).collect()
}

pub fn unchecked_lines(unchecked: &[Unchecked]) -> Vec<String> {
    unchecked.iter().map(|it| printable(&format!("? {}: {}", it.resource, it.why))).collect()
}

/// The sentences that end a plan.
pub fn tally(resources: &[ResourceRow], differences: usize, unchecked: usize) -> String {
    let number = |action: Action| resources.iter().filter(|resource| resource.action == action).count();
    let actions = [
        (Action::Create, "to create"),
        (Action::Update, "to update"),
        (Action::Delete, "to delete"),
        (Action::None, "unchanged"),
    ];
    let actions = actions
        .into_iter()
        .filter(|(action, _)| matches!(action, Action::Create | Action::Update) || number(*action) > 0);
    let changes = match (number(Action::None) == resources.len(), differences) {
        (true, 0) => "Nothing to change.".to_owned(),
        (true, _) => "This run changes nothing.".to_owned(),
        (false, _) => format!("{}.", comma_list(actions.map(|(action, words)| format!("{} {words}", number(action))))),
    };
    [changes].into_iter().chain(leftovers(differences, unchecked)).collect::<Vec<_>>().join(" ")
}

pub fn leftovers(differences: usize, unchecked: usize) -> impl Iterator<Item = String> {
    let differences =
        (differences > 0).then(|| format!("It leaves {} from the file.", count(differences, "difference")));
    differences
        .into_iter()
        .chain((unchecked > 0).then(|| format!("{} could not be checked.", count(unchecked, "thing"))))
}

/// Each impact that needs a second look, with the names of the resources that have it.
pub fn impacts<'r>(resources: impl Iterator<Item = &'r ResourceRow> + Clone) -> Vec<(Impact, Vec<&'r str>)> {
    use Impact::{GrantsAccess, RemovesAccess, RemovesNodes, ReplacesNodes, RestartsPods};
    let names = |impact: Impact| {
        let mut seen = BTreeSet::new();
        let with_it = resources.clone().filter(|it| it.diff.iter().flat_map(impacts_of).any(|has| has == impact));
        (impact, with_it.map(|it| it.name.as_str()).filter(|name| seen.insert(*name)).collect::<Vec<_>>())
    };
    let all = [RestartsPods, ReplacesNodes, RemovesNodes, RemovesAccess, GrantsAccess].map(names);
    all.into_iter().filter(|(_, names)| !names.is_empty()).collect()
}
