//! `${NAME}` and `${NAME:-default}` in a file's text.

use crate::base::{names::is_variable_name, text::TextMap};

/// Those that a run fills by itself once it knows its cluster.
pub const BUILT_IN: [&str; 4] = ["CLUSTER_NAME", "AWS_REGION", "AWS_ACCOUNT_ID", "AWS_PARTITION"];

/// One `${…}` that starts with a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference<'t> {
    /// Where its `$` is, in bytes.
    pub start: usize,
    pub written: &'t str,
    pub name: &'t str,
    /// What follows the name, such as `:-general`.
    pub operator: &'t str,
    /// Whether it is written `$${…}`.
    pub is_escaped: bool,
}

impl<'t> Reference<'t> {
    pub fn end(&self) -> usize {
        self.start + self.written.len()
    }

    pub fn default(&self) -> Option<&'t str> {
        self.operator.strip_prefix(":-").filter(|_| self.is_closed())
    }

    fn is_closed(&self) -> bool {
        self.written.ends_with('}')
    }

    pub fn is_plain(&self) -> bool {
        self.operator.is_empty() && self.is_closed()
    }

    /// IAM's `${aws:username}` and OpenTelemetry's `${env:HOME}` are not, and their names are in lower case.
    fn is_a_variable(&self) -> bool {
        let has_shell_operator = self.operator.starts_with([':', '-', '=', '?', '+', '#', '%', '/', '^', ',']);
        self.is_plain()
            || self.operator.starts_with(":-")
            || (has_shell_operator && !self.name.contains(|c: char| c.is_ascii_lowercase()))
    }
}

pub fn references(text: &str) -> impl Iterator<Item = Reference<'_>> {
    text.match_indices("${").filter_map(|(start, _)| {
        let inside = &text[start + 2..];
        let (name, tail) = inside.split_at(inside.find(|c| !is_in_a_name(c)).unwrap_or(inside.len()));
        let operator = &tail[..tail.find(['}', '$', '\n']).unwrap_or(tail.len())];
        let length = 2 + name.len() + operator.len() + usize::from(tail[operator.len()..].starts_with('}'));
        let (written, is_escaped) = (&text[start..start + length], text[..start].ends_with('$'));
        is_variable_name(name).then_some(Reference { start, written, name, operator, is_escaped })
    })
}

/// `text`, with each reference for which `replacement` gives something replaced by that.
pub fn rewrite<'t>(text: &'t str, mut replacement: impl FnMut(Reference<'t>) -> Option<&'t str>) -> String {
    let (mut rewritten, mut done) = (String::new(), 0);
    for reference in references(text) {
        if let Some(new) = replacement(reference) {
            rewritten.extend([&text[done..reference.start], new]);
            done = reference.end();
        }
    }
    rewritten + &text[done..]
}

/// The text that `fill` turns into `text`.
pub fn escape(text: &str) -> String {
    let (mut escaped, mut done) = (String::new(), 0);
    for reference in references(text).filter(Reference::is_a_variable) {
        escaped.extend([&text[done..reference.start], "$"]);
        done = reference.start;
    }
    escaped + &text[done..]
}

/// Returns the text with its variables filled, and those that cannot be.
pub fn fill<'t>(text: &'t str, variables: &'t TextMap) -> (String, Vec<Reference<'t>>) {
    let mut unfilled = Vec::new();
    let filled = rewrite(text, |reference| {
        let given = variables.get(reference.name).map(String::as_str);
        let value = match reference.default() {
            _ if !reference.is_a_variable() => return None,
            _ if reference.is_escaped => return Some(&reference.written[1..]),
            Some(default) => given.filter(|value| !value.is_empty()).or(Some(default)),
            None => given.filter(|_| reference.is_plain()),
        };
        unfilled.extend(value.is_none().then_some(reference));
        value
    });
    (filled, unfilled)
}

/// At most how many bytes filling adds, worked out without filling.
pub fn growth(text: &str, variables: &TextMap) -> usize {
    references(text).filter_map(|reference| variables.get(reference.name)).map(String::len).sum()
}

/// Whether the text is one variable and nothing else.
pub fn is_whole(text: &str) -> bool {
    references(text).next().is_some_and(|it| it.written == text && it.is_a_variable())
}

fn is_in_a_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_variables_are_filled_and_only_once() {
        let variables = TextMap::from([("A".into(), "${B}".into()), ("EMPTY".into(), String::new())]);
        for (text, filled, unfilled) in [
            ("é${A}-$${A}-${aws:username}-${}-${", "é${B}-${A}-${aws:username}-${}-${", vec![]),
            ("${B} ${b}", "${B} ${b}", vec!["${B}", "${b}"]),
            ("${A:-x} ${B:-a b} ${EMPTY:-y} ${B:-}. $${B:-x}", "${B} a b y . ${B:-x}", vec![]),
            (
                "${A:=x} ${A-x} ${A%.*} ${env:A}",
                "${A:=x} ${A-x} ${A%.*} ${env:A}",
                vec!["${A:=x}", "${A-x}", "${A%.*}"],
            ),
            ("${B:-${EMPTY}}", "${B:-}", vec!["${B:-"]),
        ] {
            let (result, left) = fill(text, &variables);
            assert_eq!((result.as_str(), left.iter().map(|it| it.written).collect()), (filled, unfilled));
        }
    }
}
