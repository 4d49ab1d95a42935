//! `fitout validate`.

use std::process::ExitCode;

use fitout_model::{
    base::code::Code,
    engine::report::Status,
    kinds::{addon::Origin, reading::Reading, spec::Spec},
};
use serde_json::json;

use crate::{
    args::{FileArgs, Output},
    display::{Screen, count},
    exit_code,
    file::SourceFile,
    json::{self, without_nulls},
};

pub fn validate(args: &FileArgs, output: Output) -> ExitCode {
    let file = SourceFile::read(&args.file);
    let Reading { spec, findings, secrets, .. } = match &file {
        Ok(file) => {
            // The file is sound even if fitout cannot apply all of it.
            let mut request = file.request(&args.reading);
            request.options.allow.insert(Code::UnsupportedField);
            request.read_spec()
        }
        Err(problem) => Reading { findings: problem.clone().into(), ..Reading::default() },
    };
    let status = if spec.is_some() { Status::Succeeded } else { Status::Refused };
    let screen = Screen::new(output);
    if output == Output::Json {
        json::print_outcome(status, &findings, json!({"spec": secrets.mask_value(&without_nulls(json!(spec)))}));
    } else {
        screen.notices(&findings.notices);
        screen.problems(&findings.problems, file.as_ref().ok());
        if let Some((file, spec)) = file.ok().zip(spec) {
            screen.line(&format!("{} is valid: {}.", file.name, contents(&spec)));
        }
    }
    exit_code(status)
}

fn contents(spec: &Spec) -> String {
    let defaults = spec.addons.iter().filter(|addon| addon.origin == Origin::Default).count();
    format!(
        "{} in {}, with {}{}, {} and {}",
        spec.metadata.name,
        spec.metadata.region,
        count(spec.addons.len(), "add-on"),
        if defaults > 0 { format!(" ({defaults} by default)") } else { String::new() },
        count(spec.iam.service_accounts.len() + spec.iam.pod_identity_associations.len(), "service account"),
        count(spec.managed_node_groups.len(), "node group")
    ) + &match spec.apps.is_empty() {
        true => String::new(),
        false => format!(
            "; also {} and {}",
            count(spec.apps.releases.len(), "chart"),
            count(spec.apps.manifests.len(), "object")
        ),
    }
}
