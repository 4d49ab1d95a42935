//! `fitout import`: a cluster that runs, or another tool's description of one, as a ClusterConfig.

mod cluster_api;
mod convert;
mod live;
mod source;
mod terraform;
mod yaml;

use std::process::ExitCode;

use fitout_model::{
    base::{
        code::Code,
        problem::{Findings, Problem},
    },
    engine::report::Status,
};
use serde_json::{Value, json};

use self::convert::{Converted, convert};
use crate::{
    args::{ImportArgs, Output},
    display::{Screen, print_line},
    exit_code, json,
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
    let Converted { spec, removed } = convert(&args.files, args.name.as_deref(), args.region.as_deref(), findings)?;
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
