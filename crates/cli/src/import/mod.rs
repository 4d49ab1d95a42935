//! `fitout import`: other tools' descriptions of a cluster, as a ClusterConfig.

mod cluster_api;
mod live;
mod terraform;
mod yaml;

use std::process::ExitCode;

use fitout_model::{
    base::{
        code::Code,
        problem::{Findings, Problem},
        text::comma_list,
    },
    engine::report::Status,
};
use serde_json::{Map, Value, json};

use crate::{
    args::{ImportArgs, Output},
    display::{Screen, print_line},
    exit_code,
    file::SourceFile,
    json::{self, without_empty_values},
};

/// What an import prints.
struct Imported {
    status: Status,
    text: Option<String>,
    /// The members that `--output json` has instead.
    json: Value,
}

pub async fn import(args: &ImportArgs, output: Output) -> ExitCode {
    // Standard output is the file, so everything else goes to standard error.
    let (mut screen, mut findings) = (Screen::aside(output), Findings::default());
    let imported = match args.live {
        true => live::import(args, &mut screen, &mut findings).await,
        false => from_files(args, &mut findings),
    };
    let Imported { status, text, json } = imported.unwrap_or_else(|problem| {
        findings.problem(problem);
        Imported { status: Status::Refused, text: None, json: json!({"spec": null}) }
    });
    if output == Output::Json {
        json::print_outcome(status, &findings, json);
    } else {
        screen.new_notices(&findings.notices);
        screen.problems(&findings.problems, None);
        text.iter().for_each(|text| print_line(text));
    }
    exit_code(status)
}

fn from_files(args: &ImportArgs, findings: &mut Findings) -> Result<Imported, Problem> {
    let (spec, removed): (_, Option<String>) = (convert(args, findings)?, None);
    let (text, json) = match (args.removed, removed) {
        (false, _) => (yaml::as_yaml(&spec), json!({"spec": spec})),
        (true, Some(blocks)) => (blocks.trim_end().into(), json!({"spec": spec, "removed": blocks})),
        (true, None) => {
            let message = "only Terraform has `removed` blocks, and these files are not Terraform's";
            return Err(Problem::new(Code::InvalidInput, "--removed", message, "Leave it out."));
        }
    };
    Ok(Imported { status: Status::Succeeded, text: Some(text), json })
}

fn convert(args: &ImportArgs, findings: &mut Findings) -> Result<Value, Problem> {
    let files = args.files.iter().map(|path| SourceFile::read(path)).collect::<Result<Vec<_>, _>>()?;
    let is_terraform = |file: &SourceFile| {
        file.name.ends_with(".tf") || file.text.lines().any(|line| line.trim_start().starts_with("module \""))
    };
    let mut spec = match files.iter().any(is_terraform) {
        true => terraform::convert(&files, findings)?,
        false => cluster_api::convert(&files, findings)?,
    };
    for (key, given, variable) in [("name", &args.name, "CLUSTER_NAME"), ("region", &args.region, "AWS_REGION")] {
        let slot = &mut spec["metadata"][key];
        if given.is_none() && !slot.is_string() {
            findings.notice(
                Code::NotImported,
                format!("metadata.{key}"),
                format!("not known, so it is ${{{variable}}}; pass --{key} here, or --var later"),
            );
        }
        *slot = given.as_deref().or(slot.as_str()).map_or(format!("${{{variable}}}"), str::to_owned).into();
    }
    // Neither tool installs add-ons that are not listed. But a cluster with no CNI listed relies on getting one somehow.
    if spec["addons"].as_array().is_some_and(|addons| addons.iter().any(|addon| addon["name"] == "vpc-cni")) {
        spec["addonsConfig"] = json!({"disableDefaultAddons": true});
    }
    (spec["apiVersion"], spec["kind"]) = (json!("eksctl.io/v1alpha5"), json!("ClusterConfig"));
    Ok(without_empty_values(spec))
}

/// One object of the source. Whatever is not taken from it is reported, so nothing is dropped in silence.
struct Source {
    path: String,
    members: Map<String, Value>,
}

impl Source {
    fn new(path: impl Into<String>, value: Value) -> Self {
        Self { path: path.into(), members: if let Value::Object(members) = value { members } else { Map::new() } }
    }

    /// The value under the first of `keys` that is there. Null if none is.
    fn take(&mut self, keys: &str) -> Value {
        keys.split_whitespace()
            .filter_map(|key| self.members.remove(key))
            .find(|value| !value.is_null())
            .unwrap_or_default()
    }

    /// The objects of a list or a map, each with its key.
    fn entries(&mut self, keys: &str) -> Vec<(String, Self)> {
        let path = format!(
            "{}.{}",
            self.path,
            keys.split_whitespace().find(|key| self.members.contains_key(*key)).unwrap_or(keys)
        );
        let keyed: Vec<(String, Value)> = match self.take(keys) {
            Value::Object(members) => members.into_iter().collect(),
            Value::Array(items) => {
                items.into_iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
            }
            _ => Vec::new(),
        };
        keyed
            .into_iter()
            .filter(|(_, value)| value.is_object())
            .map(|(key, value)| (key.clone(), Self::new(format!("{path}.{key}"), value)))
            .collect()
    }

    /// Each of `entries`, converted.
    fn converted(&mut self, keys: &str, findings: &mut Findings, convert: impl Fn(&mut Self) -> Value) -> Vec<Value> {
        let one = |(_, mut entry): (String, Self)| {
            let value = convert(&mut entry);
            entry.finish(findings);
            value
        };
        self.entries(keys).into_iter().map(one).collect()
    }

    fn section(&mut self, key: &str) -> Self {
        Self::new(format!("{}.{key}", self.path), self.take(key))
    }

    fn finish(self, findings: &mut Findings) {
        let left = comma_list(self.members.iter().filter(|(_, value)| !value.is_null()).map(|(key, _)| key));
        if !left.is_empty() {
            findings.notice(Code::NotImported, self.path, format!("not carried over: {left}"));
        }
    }
}

fn or(value: Value, default: impl Into<Value>) -> Value {
    if value.is_null() { default.into() } else { value }
}

/// eksctl's family for one of EKS's AMI types.
fn family_of(ami_type: &Value) -> Value {
    let name = ami_type.as_str().unwrap_or_default().to_uppercase();
    match name.split('_').next() {
        Some("AL2") => "AmazonLinux2".into(),
        Some("BOTTLEROCKET") if name.ends_with("FIPS") => "BottlerocketFips".into(),
        Some("BOTTLEROCKET") => "Bottlerocket".into(),
        Some("WINDOWS") => "WindowsServer2022CoreContainer".into(),
        _ => Value::Null,
    }
}

/// EKS's default, or its ARM sibling: fitout takes the image's architecture from the instance type.
fn default_instance_type(ami_type: &Value) -> &'static str {
    if ami_type.as_str().is_some_and(|name| name.to_uppercase().contains("ARM_64")) {
        "t4g.medium"
    } else {
        "t3.medium"
    }
}

/// Both tools take a size below the minimum as the minimum, and eksctl's format does not.
fn raise_to_minimum(group: &mut Value) {
    if let (Some(size), Some(min)) = (group["desiredCapacity"].as_i64(), group["minSize"].as_i64()) {
        group["desiredCapacity"] = size.max(min).into();
    }
}

fn taint(source: &mut Source) -> Value {
    let effect = source.take("effect").as_str().unwrap_or_default().replace(['-', '_'], "");
    let effect =
        ["NoSchedule", "NoExecute", "PreferNoSchedule"].into_iter().find(|name| name.eq_ignore_ascii_case(&effect));
    json!({"key": source.take("key"), "value": source.take("value"), "effect": effect})
}

/// Both tools add to the node's default policies, where eksctl's list replaces them.
fn node_policies(additional: Vec<Value>) -> Value {
    let defaults = ["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryReadOnly"];
    let defaults = defaults.map(|name| json!(format!("arn:aws:iam::aws:policy/{name}")));
    if additional.is_empty() { Value::Null } else { defaults.into_iter().chain(additional).collect() }
}
