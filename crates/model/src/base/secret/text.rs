//! Finding secrets in text of any language: a script, a configuration file, a line of YAML.

use std::ops::Range;

use super::{REFERENCE, keys, names::is_secret};
use crate::base::names::is_variable_name;

/// What ends a command. No secret's mask reaches past one, or it would hide the next command from a reviewer.
const SEPARATORS: [&str; 5] = [" && ", " || ", " | ", " ; ", "; "];

/// A value that says whether or where, and so is worth seeing under any name.
pub fn is_switch_or_reference(value: &str) -> bool {
    const SWITCHES: [&str; 11] =
        ["", "true", "false", "yes", "no", "on", "off", "enabled", "disabled", "required", "optional"];
    let is_looked_up = value.starts_with(REFERENCE) && value.find("}}") == Some(value.len() - 2);
    SWITCHES.iter().any(|switch| switch.eq_ignore_ascii_case(value)) || value.starts_with("arn:") || is_looked_up
}

/// The byte ranges of the secrets, in order and apart.
pub fn spans(text: &str) -> Vec<Range<usize>> {
    let (mut spans, mut start) = (Vec::new(), 0);
    let mut sequel = Sequel::None;
    for (line, of_a_key) in text.split_inclusive('\n').zip(keys::by_line(text)) {
        let content = line.trim();
        let indent = line.len() - line.trim_start().len();
        let shifted = |span: Range<usize>| start + span.start..start + span.end;
        if !of_a_key.is_empty() {
            spans.extend(of_a_key.into_iter().map(shifted));
        } else if matches!(sequel, Sequel::Block(depth) if indent > depth || content.is_empty()) {
            spans.extend((!content.is_empty()).then(|| shifted(indent..indent + content.len())));
        } else {
            let mut found = [in_line(line, sequel), by_convention(line)].concat();
            found.sort_by_key(|span| span.start);
            found.dedup_by(|next, kept| next.start < kept.end);
            spans.extend(found.into_iter().map(shifted));
            sequel = Sequel::of(content, indent);
        }
        start += line.len();
    }
    spans
}

/// How a secret's value follows on the lines after its name.
#[derive(Clone, Copy, PartialEq)]
enum Sequel {
    None,
    /// `token: |`, at this indent.
    Block(usize),
    /// `--token \`, or `- --token` in a list of arguments.
    NextWord,
    /// `name: TOKEN`, as in a container's `env`.
    Value,
}

impl Sequel {
    fn of(line: &str, indent: usize) -> Self {
        let mut words = line.split_whitespace().rev().map(|word| word.trim_matches(['"', '\'', ',']));
        match (words.next().unwrap_or_default(), words.next().unwrap_or_default()) {
            (last, name) if last.starts_with(['|', '>']) && name.ends_with(':') && is_secret(name) => {
                Self::Block(indent)
            }
            ("\\", option) | (option, "-") if is_a_secret_option(option) => Self::NextWord,
            (name, "name:" | "key:") if is_secret(name) => Self::Value,
            _ => Self::None,
        }
    }
}

/// One whose value is the next argument.
pub fn is_a_secret_option(word: &str) -> bool {
    word.starts_with('-') && !word.contains(['=', ' ']) && is_secret(word)
}

fn in_line(line: &str, sequel: Sequel) -> Vec<Range<usize>> {
    let is_in_a_name = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let (mut spans, mut position, mut previous) = (Vec::new(), 0, "");
    let mut value_is_secret = sequel == Sequel::Value;
    let first_word = line.trim_start().trim_start_matches("- ").trim_start_matches(['"', '\'']);
    if sequel == Sequel::NextWord && !first_word.starts_with(['-', '$']) {
        let start = line.len() - first_word.len();
        position =
            start + first_word.find(|c: char| c.is_whitespace() || "\"'".contains(c)).unwrap_or(first_word.len());
        spans.extend((position > start).then_some(start..position));
    }
    while let Some(offset) = line[position..].find(is_in_a_name) {
        let start = position + offset;
        position = line[start..].find(|c| !is_in_a_name(c)).map_or(line.len(), |length| start + length);
        let (before, name, rest) = (&line[..start], &line[start..position], &line[position..]);
        let (is_secret, is_first) = (is_secret(name), previous.is_empty() && before.trim_end().is_empty());
        value_is_secret |= is_secret && ["name", "key"].contains(&previous);
        let found = match rest.strip_prefix("://") {
            Some(address) => {
                password_in(address).or_else(|| webhook_in(address)).map(|span| span.start + 3..span.end + 3)
            }
            None if name == "Bearer"
                || (name == "Basic" && before.ends_with(": "))
                || (previous == "Authorization" && is_secret) =>
            {
                value_after(rest, true, false)
            }
            None if is_secret && before.ends_with('<') && rest.starts_with('>') => rest.find("</").map(|end| 1..end),
            // Fluent Bit and many others write `Name value`, one to a line.
            None if is_secret => value_after(rest, name.starts_with('-') || is_first || previous == "set", is_first),
            None if name == "value" && value_is_secret => value_after(rest, false, is_first),
            None => None,
        };
        previous = name;
        if let Some(span) = found {
            let value = &rest[span.clone()];
            let is_elsewhere = value.starts_with("${")
                || value.starts_with("$(")
                || value.strip_prefix('$').is_some_and(is_variable_name);
            spans.extend(
                (!is_elsewhere && !is_switch_or_reference(value)).then(|| position + span.start..position + span.end),
            );
            position += span.end;
        }
    }
    spans
}

/// Where well-known commands take a password with no name beside it.
fn by_convention(line: &str) -> Vec<Range<usize>> {
    let [is_curl, is_mysql, is_piped] = ["curl ", "mysql", "--password-stdin"].map(|mark| line.contains(mark));
    let (mut spans, mut start, mut previous) = (Vec::new(), 0, "");
    for piece in line.split_inclusive(' ').filter(|_| is_curl || is_mysql || is_piped) {
        let word = piece.trim_end().trim_end_matches(';');
        let offset = match previous {
            "-u" | "--user" if is_curl => word.find(':').map(|colon| colon + 1),
            "echo" if is_piped => Some(0),
            _ => (is_mysql && word.starts_with("-p")).then_some(2),
        };
        let is_literal = |offset: &usize| *offset < word.len() && !word[*offset..].contains('$');
        spans.extend(offset.filter(is_literal).map(|offset| start + offset..start + word.len()));
        (start, previous) = (start + piece.len(), word);
    }
    spans
}

/// In `user:password@host`.
fn password_in(address: &str) -> Option<Range<usize>> {
    let authority = address.split(|c: char| c.is_whitespace() || c == '/').next()?;
    let user = authority.rsplit_once('@')?.0;
    Some(user.find(':')? + 1..user.len())
}

/// The path of a chat service's webhook, which is all that it takes to post.
fn webhook_in(address: &str) -> Option<Range<usize>> {
    let address = address.split(|c: char| c.is_whitespace() || "\"',".contains(c)).next()?;
    let (host, path) = address.split_once('/')?;
    let is_one = host.starts_with("hooks.") || host.contains(".webhook.") || path.starts_with("api/webhooks/");
    (is_one && !path.is_empty()).then(|| host.len() + 1..address.len())
}

/// The value that follows a name, after `=` or `: ` or, if `takes_a_space`, only a space.
fn value_after(rest: &str, takes_a_space: bool, starts_the_line: bool) -> Option<Range<usize>> {
    const QUOTING: [char; 3] = ['"', '\'', '\\'];
    let after_name = rest.trim_start_matches(QUOTING);
    let mark = after_name.trim_start();
    let (value, is_yaml) = match (mark.strip_prefix('='), mark.strip_prefix(':')) {
        (Some(value), _) => (value, false),
        // Not the `secret:name` of an ARN.
        (_, Some(value)) if value.starts_with([' ', '"', '\'', '\\']) || after_name.len() < rest.len() => (value, true),
        _ if takes_a_space && rest.starts_with([' ', '\t']) && !mark.starts_with('-') => (rest, false),
        _ => return None,
    };
    let value = value.trim_start().trim_start_matches('\\');
    let (value, length) = match value.chars().next().filter(|c| QUOTING.contains(c)) {
        // That quote closes the text which the name ends.
        Some(_) if SEPARATORS.iter().any(|it| value[1..].starts_with(it)) => return None,
        Some(quote) => (&value[1..], value[1..].find(quote)),
        None if value.starts_with(['{', '[', '|', '>']) => return None,
        None if is_yaml && starts_the_line && !value.starts_with("${") => (value, None),
        None if is_yaml && !value.starts_with("${") => {
            let value_ends = value.find([',', '}', '"', '\'']);
            let within = &value[..value_ends.unwrap_or(value.len())];
            let is_a_separator = |index: &usize| SEPARATORS.iter().any(|it| within[*index..].starts_with(it));
            (value, within.char_indices().map(|(index, _)| index).find(is_a_separator).or(value_ends))
        }
        None => (value, value.find(|c: char| c.is_whitespace() || ";&\"'".contains(c))),
    };
    let start = rest.len() - value.len();
    Some(start..start + value[..length.unwrap_or(value.len())].trim_end().trim_end_matches('\\').len())
}
