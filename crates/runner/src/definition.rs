//! The supported subset of the States Language. Any other field or type is an error, never ignored.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::path::{Path, Template};

#[derive(Debug, thiserror::Error)]
pub enum DefinitionError {
    #[error("the definition uses something that the embedded runner does not support: {0}")]
    Unsupported(#[from] serde_json::Error),
    #[error("the definition leads to the state `{0}`, which it does not have")]
    NoSuchState(String),
    #[error("the state `{0}` needs exactly one of Next and End")]
    NoWayOn(String),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
pub struct Definition {
    #[serde(default, rename = "Comment")]
    _comment: String,
    pub(crate) start_at: String,
    pub(crate) states: BTreeMap<String, State>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "Type", deny_unknown_fields, rename_all_fields = "PascalCase")]
pub(crate) enum State {
    Pass {
        #[serde(default, rename = "Comment")]
        _comment: String,
        parameters: Template,
        next: String,
    },
    Task(Task),
    Map {
        #[serde(default, rename = "Comment")]
        _comment: String,
        items_path: Path,
        max_concurrency: usize,
        item_processor: Definition,
        /// Only `null`: the results are dropped.
        #[serde(rename = "ResultPath")]
        _result_path: (),
        #[serde(default)]
        catch: Vec<Catcher>,
        next: String,
    },
    Choice {
        choices: Vec<Rule>,
        default: String,
    },
    Wait {
        seconds_path: Path,
        next: String,
    },
    Succeed {
        output_path: Option<Path>,
    },
    Fail {
        error: Option<String>,
        error_path: Option<Path>,
        cause_path: Option<Path>,
    },
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
pub(crate) struct Task {
    #[serde(default, rename = "Comment")]
    _comment: String,
    pub resource: String,
    pub parameters: Option<Template>,
    #[serde(default)]
    pub retry: Vec<Retrier>,
    #[serde(default)]
    pub catch: Vec<Catcher>,
    /// Only `null`, which drops the result and passes the input on.
    #[serde(default, rename = "ResultPath", deserialize_with = "is_null")]
    pub drops_result: bool,
    pub next: Option<String>,
    #[serde(default)]
    pub end: bool,
}

fn is_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    <()>::deserialize(deserializer).map(|()| true)
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
pub(crate) struct Rule {
    pub variable: Path,
    pub string_equals: String,
    pub next: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
pub(crate) struct Retrier {
    pub error_equals: Vec<String>,
    pub interval_seconds: u32,
    pub backoff_rate: f64,
    pub max_attempts: i32,
    pub max_delay_seconds: u32,
    pub jitter_strategy: Jitter,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Jitter {
    Full,
    None,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
pub(crate) struct Catcher {
    pub error_equals: Vec<String>,
    /// `null` drops the error.
    #[serde(deserialize_with = "Option::deserialize")]
    pub result_path: Option<Path>,
    pub next: String,
}

impl Definition {
    pub fn parse(text: &str) -> Result<Self, DefinitionError> {
        let definition: Self = serde_json::from_str(text)?;
        definition.check().map(|()| definition)
    }

    fn check(&self) -> Result<(), DefinitionError> {
        for (name, state) in &self.states {
            match state {
                State::Map { item_processor, .. } => item_processor.check()?,
                State::Task(Task { next, end, .. }) if next.is_some() == *end => {
                    return Err(DefinitionError::NoWayOn(name.clone()));
                }
                _ => {}
            }
        }
        let mut targets = self.states.values().flat_map(State::targets).chain([&self.start_at]);
        targets
            .find(|target| !self.states.contains_key(*target))
            .map_or(Ok(()), |name| Err(DefinitionError::NoSuchState(name.clone())))
    }
}

impl State {
    fn targets(&self) -> Vec<&String> {
        match self {
            Self::Pass { next, .. } | Self::Wait { next, .. } => vec![next],
            Self::Task(Task { catch, next, .. }) => catch.iter().map(|catcher| &catcher.next).chain(next).collect(),
            Self::Map { catch, next, .. } => catch.iter().map(|catcher| &catcher.next).chain([next]).collect(),
            Self::Choice { choices, default } => choices.iter().map(|rule| &rule.next).chain([default]).collect(),
            Self::Succeed { .. } | Self::Fail { .. } => Vec::new(),
        }
    }
}
