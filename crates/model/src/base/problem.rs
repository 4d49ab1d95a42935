//! Problems stop a run and say how to fix it. Notices only inform.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::code::{Class, Code};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Problem {
    pub code: Code,
    pub resource: String,
    pub message: String,
    pub fix: String,
    #[serde(flatten)]
    pub place: Box<Place>,
}

/// Where in the file a problem is, as far as that is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// Such as `addons[2].version`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<usize>,
}

impl Problem {
    pub fn new(code: Code, resource: impl ToString, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { code, resource: resource.to_string(), message: message.into(), fix: fix.into(), place: Box::default() }
    }

    /// Points at a field of the file. Entries that fitout added have an empty path and no place.
    pub fn at(mut self, path: &str) -> Self {
        self.place.path = Some(path.to_owned()).filter(|path| !path.is_empty() && !path.starts_with('.'));
        self
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Notice {
    pub code: Code,
    pub resource: String,
    pub message: String,
}

impl Notice {
    pub fn new(code: Code, resource: impl ToString, message: impl Into<String>) -> Self {
        Self { code, resource: resource.to_string(), message: message.into() }
    }
}

/// Everything that the checks found, so that all of it can be shown at once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    pub problems: Vec<Problem>,
    pub notices: Vec<Notice>,
}

impl Findings {
    pub fn problem(&mut self, problem: Problem) {
        self.problems.push(problem);
    }

    pub fn notice(&mut self, code: Code, resource: impl ToString, message: impl Into<String>) {
        self.add_notice(Notice::new(code, resource, message));
    }

    pub fn add_notice(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    /// Keeps the first of each. Several checks may find the same thing.
    pub fn dedup(&mut self) {
        let (mut problems, mut notices) = (BTreeSet::new(), BTreeSet::new());
        self.problems.retain(|problem| problems.insert(problem.clone()));
        self.notices.retain(|notice| notices.insert(notice.clone()));
    }

    pub fn extend(&mut self, other: Findings) {
        self.problems.extend(other.problems);
        self.notices.extend(other.notices);
    }

    /// Turns the checks that the user has overruled into notices.
    pub fn allow(&mut self, codes: &BTreeSet<Code>) {
        let overruled = |problem: &mut Problem| problem.code.class() == Class::Check && codes.contains(&problem.code);
        for problem in self.problems.extract_if(.., overruled) {
            self.notices.push(Notice::new(problem.code, problem.resource, problem.message));
        }
    }
}

impl From<Problem> for Findings {
    fn from(problem: Problem) -> Self {
        Self { problems: vec![problem], notices: Vec::new() }
    }
}

/// For something that is fitout's own fault, or its platform's.
pub fn internal_problem(resource: &str, message: impl Into<String>) -> Problem {
    let fix = "Run again; finished work is kept. If it happens again, report it with this message.";
    Problem::new(Code::Internal, resource, message, fix)
}

/// The candidate that `typed` is most likely a misspelling of.
pub fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let likeness = |candidate: &str| strsim::normalized_damerau_levenshtein(&typed, &candidate.to_lowercase());
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
