//! A Terraform configuration with one block of terraform-aws-modules/eks, versions 18 to 21.

mod addons;
mod cluster;
mod evaluate;
mod files;
mod functions;
mod modules;
mod node_group;
mod origin;
mod removed;
mod typing;
mod unknown;
mod variables;

use std::path::Path;

use fitout_model::{
    base::{
        code::Code,
        problem::{Findings, Problem},
        text::{TextMap, comma_list, shorten},
    },
    file::variables::{BUILT_IN, fill, references},
};
use serde_json::Value;

pub use self::files::with_folders_opened;
use super::convert::Converted;
use crate::file::SourceFile;

pub fn is_terraform(file: &SourceFile) -> bool {
    file.name.ends_with(".tf")
        || files::is_variables(&file.name)
        || file.text.lines().any(|line| line.trim_start().starts_with("module \""))
}

pub fn convert(
    files: Vec<(&Path, &SourceFile)>,
    region: Option<&str>,
    findings: &mut Findings,
) -> Result<Converted, Problem> {
    let mut declared = modules::read(files, findings)?;
    declared.iter_mut().for_each(|it| typing::convert_quoted(&mut it.arguments));
    declared.retain(|it| it.arguments.get("create").is_none_or(|create| create != false));
    let (clusters, siblings): (Vec<_>, Vec<_>) =
        declared.into_iter().partition(|it| origin::is_module(&it.kind, "terraform-aws-modules", "eks"));
    let [module] = <[_; 1]>::try_from(clusters).map_err(|clusters| {
        let mut message = format!("there are {} blocks of the module terraform-aws-modules/eks/aws", clusters.len());
        if !clusters.is_empty() {
            message += &format!(": {}", shorten(&comma_list(clusters.iter().map(|it| &it.address)), 300));
        }
        let fix = "Give the .tf files of exactly one cluster, with any .tfvars file that turns it on.";
        Problem::new(Code::InvalidFile, "file", message, fix)
    })?;
    let address = module.address.clone();
    if !module.is_certain {
        findings.notice(
            Code::NotImported,
            &address,
            "could not evaluate a `count` or `for_each`, so the file has one cluster",
        );
    }
    let (mut spec, releases) = cluster::convert_cluster(module, siblings, region, findings)?;
    keep_as_text(&mut spec, false);
    findings.dedup();
    Ok(Converted { spec, removed: Some(removed::blocks(&address, &releases, findings)) })
}

/// Terraform has filled its variables, so what still looks like one is text, and fitout must not fill it.
fn keep_as_text(value: &mut Value, is_script: bool) {
    match value {
        _ if unknown::is_unknown(value) => *value = unknown::variable_of(value),
        Value::String(text) => *text = escaped(text, is_script),
        Value::Array(items) => items.iter_mut().for_each(|item| keep_as_text(item, is_script)),
        Value::Object(members) => {
            members.iter_mut().for_each(|(key, it)| keep_as_text(it, key == "preBootstrapCommands"))
        }
        _ => {}
    }
}

/// Only where fitout takes the escape away again. In a script it leaves all but its own names to the shell.
fn escaped(text: &str, is_script: bool) -> String {
    let (mut result, mut done) = (String::new(), 0);
    for reference in references(text).filter(|it| !is_script || BUILT_IN.contains(&it.name)) {
        if fill(&format!("${}", reference.written), &TextMap::new()).0 == reference.written {
            result.extend([&text[done..reference.start], "$"]);
            done = reference.start;
        }
    }
    result + &text[done..]
}
