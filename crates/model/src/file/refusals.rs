//! Fields that are not taken: unknown, unsupported, outside the job, or at odds with another.

use serde_json::json;

use super::{
    fields::{Fields, parse_flag},
    tree::{Entry, invalid_file},
};
use crate::base::{
    code::Code,
    problem::{Problem, did_you_mean},
};

impl Fields<'_> {
    /// Refuses, by name, fields that eksctl has and fitout cannot honour.
    pub fn unsupported(&self, keys: &[&'static str]) {
        keys.iter()
            .for_each(|key| self.describe(key, || json!({"description": "fitout does not support this field."})));
        let is_off = |key: &'static str| self.filled(key).is_some_and(|text| parse_flag(&text) == Ok(false));
        for key in keys.iter().filter(|key| self.has(key) && !is_off(key)) {
            let fix = "Remove it, or pass --allow unsupported-field to go on without it.";
            self.problem(Code::UnsupportedField, key, format!("fitout does not support `{key}`"), fix);
        }
    }

    /// One notice each for fields that describe something other than roles, add-ons and node groups.
    pub fn outside_the_job(&self, keys: &[&'static str]) {
        for key in keys.iter().filter(|key| self.has(key)) {
            let message = "not applied: fitout does not manage this";
            self.reader.notice(Code::SectionIgnored, &self.path_of(key), message);
            self.refuse_stray(
                key,
                self.node(key).and_then(|node| {
                    // Hybrid nodes have an `iam` of their own.
                    let is_stray = |entry: &&Entry| (*key, entry.key.as_str()) != ("remoteNetworkConfig", "iam");
                    self.reader
                        .layout
                        .stray_section(node)
                        .filter(is_stray)
                        .or_else(|| self.reader.layout.stray_list(node))
                }),
            );
        }
    }

    /// One notice for a whole section, of which only `kept` is read.
    pub fn all_outside_the_job_but(&self, kept: &str) {
        self.describe("*", || json!({}));
        self.known.borrow_mut().push("*");
        if self.entries.iter().any(|entry| entry.key != kept) {
            let message = format!("not applied: fitout reads only `{kept}` here, to place nodes");
            self.reader.notice(Code::SectionIgnored, &self.path, message);
        }
        for entry in self.entries.iter().filter(|entry| entry.key != kept) {
            self.refuse_stray(
                &self.path,
                self.reader
                    .layout
                    .is_a_section(entry)
                    .then_some(entry)
                    .or_else(|| self.reader.layout.stray_list(&entry.value)),
            );
        }
    }

    /// One indented too far would be passed over with the section that it landed in.
    fn refuse_stray(&self, section: &str, stray: Option<&Entry>) {
        if let Some(Entry { key, key_position, .. }) = stray {
            let message = format!("`{key}` stands inside `{section}`, where it has no meaning");
            self.reader.record(invalid_file(*key_position, message, "Check its indentation."));
        }
    }

    /// Refuses `key` beside any of `others`.
    pub fn excludes(&self, key: &'static str, others: &[&'static str]) {
        for other in others.iter().filter(|other| self.has(key) && self.has(other)) {
            let message = format!("`{key}` and `{other}` cannot be used together");
            self.problem(Code::ConflictingFields, other, message, "Keep one of the two.");
        }
    }

    pub fn refuse_unknown(&self) {
        let known = self.known.borrow();
        for entry in self.entries.iter().filter(|entry| !known.contains(&entry.key.as_str()) && !known.contains(&"*")) {
            let near = did_you_mean(&entry.key, known.iter().copied());
            let only_holds_anchors = self.path.is_empty() && entry.value.has_anchor && near.is_none();
            if !only_holds_anchors {
                let fix = near
                    .map_or("Remove it, or check its indentation.".into(), |near| format!("Did you mean `{near}`?"));
                let path = self.path_of(&entry.key);
                let mut problem =
                    Problem::new(Code::UnknownField, &path, format!("unknown field `{}`", entry.key), fix).at(&path);
                // A key that is empty or holds a dot makes no path by which it could be found later.
                (problem.place.line, problem.place.column) =
                    (Some(entry.key_position.line), Some(entry.key_position.column));
                self.reader.record(problem);
            }
        }
    }
}
