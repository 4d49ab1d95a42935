//! `fitout init`.

use std::{fs::OpenOptions, io::Write, path::Path};

use fitout_model::{
    base::{code::Code, problem::Problem},
    engine::report::Status,
    kinds::{reading::read_file, spec},
};
use serde_json::json;

use crate::{
    args::{InitArgs, Output},
    display::print_line,
    json,
};

const STARTING_FILE: &str = include_str!("starting-file.yaml");

pub fn init(args: &InitArgs, output: Output) -> Result<(), Problem> {
    let variables =
        [("CLUSTER_NAME".to_owned(), args.name.clone()), ("AWS_REGION".to_owned(), args.region.clone())].into();
    if let Some(problem) =
        read_file(STARTING_FILE, &spec::Overrides { variables, ..Default::default() }).findings.problems.pop()
    {
        return Err(Problem { place: Default::default(), ..problem });
    }
    let text = STARTING_FILE.replace("${CLUSTER_NAME}", &args.name).replace("${AWS_REGION}", &args.region);
    let (file, is_standard_output) = (args.file.display(), args.file == Path::new("-"));
    if !is_standard_output {
        let written = OpenOptions::new()
            .write(true)
            .create_new(true)
            .open(&args.file)
            .and_then(|mut new| new.write_all(text.as_bytes()));
        written.map_err(|error| {
            Problem::new(
                Code::InvalidInput,
                &file,
                format!("the file was not written: {error}"),
                "Name a file that does not exist yet.",
            )
        })?;
    }
    match output {
        Output::Json => json::print_outcome(Status::Succeeded, &Default::default(), json!({"text": text})),
        _ if is_standard_output => print_line(&text),
        _ => print_line(&format!("Wrote {file}. Rehearse it with: fitout apply {file} --simulate")),
    }
    Ok(())
}
