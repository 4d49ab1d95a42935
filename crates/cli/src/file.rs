//! Reading and writing the user's files.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use fitout_model::{
    base::{code::Code, problem::Problem, text::TextMap},
    engine::report::{Report, Status},
    file::{decode::decode, tree::MAX_FILE},
    fleet::{blueprint, request::Request},
    kinds::{node_group::is_public_key, spec::Spec},
};

use crate::args::ReadingArgs;

pub struct SourceFile {
    pub name: String,
    pub text: String,
}

impl SourceFile {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        Self::of(path, &read_bytes(path, |_| false)?)
    }

    pub fn of(path: &Path, bytes: &[u8]) -> Result<Self, Problem> {
        let name = name_of(path);
        Ok(Self { text: decode(bytes).map_err(|problem| Problem { resource: name.clone(), ..problem })?, name })
    }

    pub fn request(&self, args: &ReadingArgs) -> Request {
        Request { spec: Some(self.text.clone().into()), ..args.request() }
    }
}

pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// Reads no more than a spec can have, unless `is_a_plan` says so of that much.
pub fn read_bytes(path: &Path, is_a_plan: impl Fn(&[u8]) -> bool) -> Result<Vec<u8>, Problem> {
    const MAX_PLAN: u64 = 256 << 20;
    let read = |source: &mut dyn Read| {
        let mut bytes = Vec::new();
        // Twice the limit, since UTF-16 halves on decoding. What is still too large is refused by the reader.
        source.take(2 * MAX_FILE as u64 + 4).read_to_end(&mut bytes)?;
        source.take(if is_a_plan(&bytes) { MAX_PLAN } else { 0 }).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = if path == Path::new("-") {
        read(&mut io::stdin())
    } else {
        File::open(path).and_then(|mut file| read(&mut file))
    };
    bytes.map_err(|error| unreadable(path, &error))
}

pub fn unreadable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(
        Code::InvalidFile,
        path.display(),
        format!("the file cannot be read: {error}"),
        "Check the path and its permissions.",
    )
}

pub fn public_keys_of(spec: Option<&Spec>) -> TextMap {
    spec.into_iter()
        .flat_map(Spec::public_key_paths)
        .filter_map(|path| Some((path.clone(), public_key_at(path)?)))
        .collect()
}

/// The file that a blueprint's name stands for in a folder.
pub fn blueprint_in(folder: &Path, name: &str) -> Result<PathBuf, Problem> {
    Ok(folder.join(blueprint::key(name)?.trim_start_matches(blueprint::PREFIX)))
}

/// Only ever a public key, since what this returns is sent to AWS and stored with the run.
fn public_key_at(path: &str) -> Option<String> {
    let path = match path.strip_prefix("~/") {
        Some(in_home) => std::env::home_dir()?.join(in_home),
        None => path.into(),
    };
    let mut text = String::new();
    File::open(path).ok()?.take(16 * 1024).read_to_string(&mut text).ok()?;
    Some(text).filter(|text| is_public_key(text))
}

pub fn write(path: &Path, text: String) -> Result<(), Problem> {
    std::fs::write(path, text).map_err(|error| unwritable(path, &error))
}

/// For before a long run. It leaves the file as it is, or absent.
pub fn check_writable(path: &Path) -> Result<(), Problem> {
    let probe = match path.exists() {
        true => File::options().append(true).open(path).map(drop),
        false => File::create_new(path).and_then(|_| std::fs::remove_file(path)),
    };
    probe.map_err(|error| unwritable(path, &error))
}

pub fn unwritable(path: &Path, error: &io::Error) -> Problem {
    let fix = "Give the path of a file that you can write, in a folder that exists.";
    Problem::new(Code::InvalidInput, path.display(), format!("the file cannot be written: {error}"), fix)
}

/// A run that could not save what was asked of it has failed, unless it never began.
pub fn unless_unsaved(mut report: Report, saved: Result<(), Problem>) -> Report {
    if let Err(problem) = saved {
        report.problems.push(problem);
        if report.status != Status::Refused {
            report.status = Status::Failed;
        }
    }
    report
}
