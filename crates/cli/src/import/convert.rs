//! Tells which tool the files are for, and finishes what its converter gives.

use std::path::PathBuf;

use fitout_model::base::{
    code::Code,
    problem::{Findings, Problem},
};
use serde_json::{Value, json};

use super::{cluster_api, terraform};
use crate::{file::SourceFile, json::without_empty_values};

pub struct Converted {
    pub spec: Value,
    /// Terraform's `removed` blocks. Cluster API has no such thing.
    pub removed: Option<String>,
}

pub fn convert(
    files: &[PathBuf],
    name: Option<&str>,
    region: Option<&str>,
    findings: &mut Findings,
) -> Result<Converted, Problem> {
    let files = &terraform::with_folders_opened(files, findings)?;
    let read = files.iter().map(|path| SourceFile::read(path)).collect::<Result<Vec<_>, _>>()?;
    let Converted { mut spec, removed } = match read.iter().any(terraform::is_terraform) {
        true => terraform::convert(files.iter().map(PathBuf::as_path).zip(&read).collect(), region, findings)?,
        false => Converted { spec: cluster_api::convert(&read, region, findings)?, removed: None },
    };
    for (key, given, variable) in [("name", name, "CLUSTER_NAME"), ("region", region, "AWS_REGION")] {
        let slot = &mut spec["metadata"][key];
        if given.is_none() && !slot.is_string() {
            findings.notice(
                Code::NotImported,
                format!("metadata.{key}"),
                format!("not known, so it is ${{{variable}}}; pass --{key} here, or --var later"),
            );
        }
        *slot = given.or(slot.as_str()).map_or(format!("${{{variable}}}"), str::to_owned).into();
    }
    // The converters list every add-on that the cluster gets, and eksctl's defaults would add to them.
    spec["addonsConfig"] = json!({"disableDefaultAddons": true});
    let has_cni = spec["addons"].as_array().is_some_and(|addons| addons.iter().any(|it| it["name"] == "vpc-cni"));
    if !has_cni && spec["managedNodeGroups"].get(0).is_some() {
        let message =
            "nothing installs a CNI, which the nodes need; add vpc-cni or a chart, or apply with --cni external";
        findings.notice(Code::NotImported, "addons", message);
    }
    (spec["apiVersion"], spec["kind"]) = (json!("eksctl.io/v1alpha5"), json!("ClusterConfig"));
    findings.dedup();
    Ok(Converted { spec: without_empty_values(spec), removed })
}
