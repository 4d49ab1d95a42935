//! Which published module a block calls, and which version of it.

use std::ops::RangeInclusive;

use fitout_model::base::{code::Code, problem::Findings};

use super::modules::Declared;

const KNOWN: RangeInclusive<u32> = 18..=21;

/// Whether `source` is the root of the module: in a registry, or as a repository under its usual name, forks included.
pub fn is_module(source: &str, publisher: &str, name: &str) -> bool {
    let source = source.to_lowercase();
    let address = source.split('?').next().unwrap_or_default();
    let address = address.split_once("://").map_or(address, |(_, rest)| rest);
    let (package, folder) = address.split_once("//").unwrap_or((address, ""));
    let parts: Vec<&str> = package.trim_end_matches('/').trim_end_matches(".git").split(['/', ':']).collect();
    let repository = format!("terraform-aws-{name}");
    ["", "."].contains(&folder) && (parts.ends_with(&[publisher, name, "aws"]) || parts.ends_with(&[&repository]))
}

/// The major version, on which the defaults depend: the newest that the constraint and the arguments' names allow.
pub fn major_version(module: &Declared, findings: &mut Findings) -> u32 {
    let reference = module.kind.split(['?', '&']).find_map(|part| part.strip_prefix("ref="));
    let constraint = reference.filter(|it| it.contains('.')).unwrap_or(&module.version);
    let has = |keys: &[&str]| keys.iter().any(|key| module.arguments.contains_key(*key));
    let by_names = if has(&["cluster_name", "cluster_version", "cluster_addons", "eks_managed_node_group_defaults"]) {
        18..=20
    } else if has(&["name", "kubernetes_version", "addons"]) {
        21..=21
    } else {
        KNOWN
    };
    let allowed: Vec<u32> = KNOWN.filter(|major| constraint.split(',').all(|part| allows(part, *major))).collect();
    let likely: Vec<u32> = allowed.iter().copied().filter(|major| by_names.contains(major)).collect();
    let major = likely.last().or(allowed.last()).copied().unwrap_or(*by_names.end());
    if allowed.len() != 1 && likely.len() != 1 {
        let cause = if allowed.is_empty() { "its version is not one of 18 to 21" } else { "its version is not pinned" };
        findings.notice(Code::NotImported, &module.address, format!("{cause}, so the defaults are those of {major}"));
    }
    major
}

/// Whether some release of `major` meets one part of a constraint.
fn allows(part: &str, major: u32) -> bool {
    let (operator, version) = part.split_at(part.find(|c: char| c.is_ascii_digit()).unwrap_or(part.len()));
    let mut numbers = version.trim().split('.').map(str::parse::<u32>);
    let Some(Ok(stated)) = numbers.next() else { return true };
    match operator.trim() {
        ">" | ">=" => major >= stated,
        "<" if numbers.all(|number| number == Ok(0)) => major < stated,
        "<" | "<=" => major <= stated,
        "" | "v" | "=" | "~>" => major == stated,
        _ => true,
    }
}
