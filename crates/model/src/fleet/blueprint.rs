//! Blueprints: ClusterConfig files that an installation keeps by name. Each is its own format, by its `apiVersion`.

use crate::{
    base::{code::Code, names::digest, problem::Problem, text::shorten},
    engine::report::Blueprint,
};

pub const PREFIX: &str = "blueprints/";

impl Blueprint {
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.into(), version: digest(&[text], 12) }
    }

    /// Where `blueprint put` keeps a copy that later versions do not replace.
    pub fn archive_key(&self) -> String {
        format!("blueprint-versions/{}/{}.yaml", self.name, self.version)
    }
}

/// The name can come from a tag that anyone in a member account may set, so it must not be able to form a path.
pub fn key(name: &str) -> Result<String, Problem> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(is_plain)
        && !name.contains("..")
    {
        return Ok(format!("{PREFIX}{name}.yaml"));
    }
    let message = format!("`{}` is not the name of a blueprint", shorten(name, 100));
    Err(Problem::new(
        Code::InvalidInput,
        "blueprint",
        message,
        "Use up to 64 letters, digits, `-`, `_` and `.`, starting with a letter or digit.",
    ))
}

pub fn name_in(key: &str) -> Option<&str> {
    key.strip_prefix(PREFIX)?.strip_suffix(".yaml").filter(|name| self::key(name).is_ok())
}

pub fn not_found(name: &str) -> Problem {
    let fix =
        format!("`fitout blueprint list` shows those that exist, and `fitout blueprint put {name} FILE` adds it.");
    Problem::new(Code::BlueprintNotFound, name, format!("there is no blueprint named {name}"), fix)
}
