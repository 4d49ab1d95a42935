//! Variables in a node's script, where a value must not be able to add a command.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use super::variables::{self, BUILT_IN, Reference};
use crate::base::{names::is_variable_name, text::TextMap};

/// No shell gives these a meaning, however often it reads the text, as under `sh -c` or `ssh`.
pub const HARMLESS: &str = "_.,:/=@%+-";
/// Words that may stand before a command or an assignment.
const LEADING: [&str; 15] = [
    "export", "local", "declare", "readonly", "typeset", "if", "then", "elif", "else", "while", "until", "do", "time",
    "!", "{",
];
/// With one of these in a script, a shell may read quoted text again as commands.
const READS_AGAIN: [&str; 10] = ["eval", "sh", "bash", "dash", "zsh", "ssh", "su", "runuser", "trap", "watch"];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Filled<'t> {
    pub text: String,
    /// Variables whose values the shell could take for more than text.
    pub unsafe_names: BTreeSet<&'t str>,
    /// Variables that were given, and are left alone since the script sets them itself.
    pub assigned_names: BTreeSet<&'t str>,
}

/// Only the variables that were given are filled, since the rest are the shell's.
pub fn fill<'t>(script: &'t str, variables: &'t TextMap) -> Filled<'t> {
    let (assigned, mut filled, mut quotes) = (assigned(script), Filled::default(), Quotes::default());
    let mut words = commands(script).flat_map(words);
    let is_read_again = words.any(|word| READS_AGAIN.contains(&word.rsplit('/').next().unwrap_or(word)));
    let text = variables::rewrite(script, |reference| {
        let value = value_of(reference, variables)?;
        if reference.is_escaped {
            return Some(value);
        }
        if assigned.get(reference.name).is_some_and(|taken_in| !taken_in.contains(&reference.start)) {
            filled.assigned_names.insert(reference.name);
            return None;
        }
        // Outside quotes, a space ends an assignment and starts a command.
        let is_quoted = quotes.are_open_at(script, reference.start) && !is_read_again;
        if !value.chars().all(|c| c.is_alphanumeric() || HARMLESS.contains(c) || (c == ' ' && is_quoted)) {
            filled.unsafe_names.insert(reference.name);
        }
        Some(value)
    });
    Filled { text, ..filled }
}

/// A built-in name loses its escape whether or not this run fills it, so that every mode gives the same text.
pub fn value_of<'t>(reference: Reference<'t>, variables: &'t TextMap) -> Option<&'t str> {
    let given = variables.get(reference.name).map(String::as_str);
    match reference.is_escaped {
        _ if !reference.is_plain() => None,
        true => (given.is_some() || BUILT_IN.contains(&reference.name)).then(|| &reference.written[1..]),
        false => given,
    }
}

/// Follows a line's quotes. Where it cannot be sure, as inside `$(…)`, they count as closed.
#[derive(Default)]
struct Quotes {
    read: usize,
    open: Option<char>,
    is_unsure: bool,
}

impl Quotes {
    fn are_open_at(&mut self, script: &str, position: usize) -> bool {
        let mut previous = ' ';
        for c in script[self.read..position].chars() {
            match c {
                '\n' => (self.open, self.is_unsure) = (None, false),
                '\'' | '"' if previous == '\\' => self.is_unsure = true,
                '\'' | '"' if self.open.is_none_or(|open| open == c) => self.open = self.open.xor(Some(c)),
                _ => self.is_unsure |= c == '`' || (previous, c) == ('$', '('),
            }
            previous = c;
        }
        self.read = position;
        self.open.is_some() && !self.is_unsure
    }
}

fn commands(script: &str) -> impl Iterator<Item = &str> {
    script
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(|line| line.split([';', '&', '|', '(', ')']))
}

/// Quoted spaces do not end a word.
fn words(command: &str) -> impl Iterator<Item = &str> {
    let mut open = None;
    let ends_a_word = move |c: char| {
        if "'\"".contains(c) && open.is_none_or(|open| open == c) {
            open = open.xor(Some(c));
        }
        c.is_whitespace() && open.is_none()
    };
    command.split(ends_a_word).filter(|word| !word.is_empty())
}

/// Each name that a command sets, with its value as written if it has one.
fn assignments(command: &str) -> Vec<(&str, &str)> {
    let (mut words, mut found) =
        (words(command).filter(|word| !LEADING.contains(word) && !word.starts_with('-')), Vec::new());
    while let Some(word) = words.next() {
        match word
            .split_once('=')
            .map(|(name, value)| (name.trim_end_matches('+'), value))
            .filter(|(name, _)| is_variable_name(name))
        {
            Some(assignment) => found.push(assignment),
            None => {
                let count = match word {
                    "read" => usize::MAX,
                    "for" | "select" | "mapfile" | "readarray" => 1,
                    "printf" => usize::from(command.contains(" -v ")),
                    _ => 0,
                };
                found.extend(words.take(count).map(|name| (name, "")));
                break;
            }
        }
    }
    let defaults =
        variables::references(command).filter(|it| it.operator.starts_with('=') || it.operator.starts_with(":="));
    found.into_iter().chain(defaults.map(|it| (it.name, ""))).collect()
}

/// The names that the script sets, each with the place where it first takes the given value in, as `X=${X}/bin` does.
/// A name whose only assignment is `X=${X}` is not the script's own.
fn assigned(script: &str) -> BTreeMap<&str, Range<usize>> {
    let mut values: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    commands(script).flat_map(assignments).for_each(|(name, value)| values.entry(name).or_default().push(value));
    values.retain(|name, values| values.iter().any(|value| value.trim_matches(['"', '\'']) != format!("${{{name}}}")));
    let place_of = |value: &&str| {
        script.as_bytes().element_offset(value.as_bytes().first()?).map(|start| start..start + value.len())
    };
    values.into_iter().map(|(name, values)| (name, values.first().and_then(place_of).unwrap_or_default())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(value: &str) -> TextMap {
        TextMap::from([("V".into(), value.into())])
    }

    #[test]
    fn a_value_that_the_shell_could_run_is_unsafe() {
        for (script, value, is_safe) in [
            ("echo ${V}", "s3://bucket/key-1.txt", true),
            ("echo 'team=${V}' \"${V}\"", "two words", true),
            ("A=${V} run", "two words", false),
            ("echo \"$(A=${V} run)\"", "two words", false),
            ("# it's\necho ${V}", "two words", false),
            ("echo '${V}'", "x'; reboot; '", false),
            ("echo \"${V}\"", "$(reboot)", false),
            ("echo \"${V}\"", "`reboot`", false),
            ("cat <<END\n${V}\nEND", "END\nreboot", false),
            ("echo ${V}", "a>b", false),
            ("bash -c \"A=${V} run\"", "two words", false),
            ("C=\"A=${V} run\"\neval $C", "two words", false),
            ("#!/bin/bash\necho '${V}'", "two words", true),
        ] {
            assert_eq!(fill(script, &given(value)).unsafe_names.is_empty(), is_safe, "{script} with {value}");
        }
    }

    #[test]
    fn a_name_that_the_script_sets_is_the_shells() {
        for (script, is_filled) in [
            ("V=1\necho ${V}", false),
            ("export V=$(curl x); echo ${V}", false),
            ("if true; then local -r V='a'; fi; echo ${V}", false),
            ("A=1 V=2 sh -c 'echo ${V}'", false),
            ("for V in a b; do echo ${V}; done", false),
            ("cat f | while IFS= read -r A V; do echo ${V}; done", false),
            ("V=a\nV=${V}/b", false),
            ("until V=$(curl x); do sleep 1; done; echo ${V}", false),
            ("if ! V=$(curl x); then exit; fi; echo ${V}", false),
            ("export A=\"x y\" V=1; echo ${V}", false),
            ("V+=x; echo ${V}", false),
            ("printf -v V %s x; echo ${V}", false),
            (": ${V:=x}; echo ${V}", false),
            ("V=${V}\necho ${V}", true),
            ("export V=\"${V}\"", true),
            ("echo V=${V} >> /etc/environment", true),
            ("docker run -e V=1 ${V}", true),
            ("# V=1\necho ${V}", true),
        ] {
            let expected = if is_filled { script.replace("${V}", "x") } else { script.to_owned() };
            assert_eq!(fill(script, &given("x")).text, expected);
        }
    }

    #[test]
    fn a_value_that_the_script_changes_is_filled_only_where_it_is_taken_in() {
        assert_eq!(fill("V=${V}/cache\nmkdir ${V}", &given("x")).text, "V=x/cache\nmkdir ${V}");
        assert_eq!(fill("V=${V}\ntest -f a && V=b\necho ${V}", &given("x")).text, "V=x\ntest -f a && V=b\necho ${V}");
    }

    #[test]
    fn the_rest_is_left_for_the_shell() {
        let variables = given("x$");
        let filled = fill("${V}${V} $${V} ${C} $${C} ${V:-d} $${AWS_REGION}", &variables);
        assert_eq!(filled.text, "x$x$ ${V} ${C} $${C} ${V:-d} ${AWS_REGION}");
    }
}
