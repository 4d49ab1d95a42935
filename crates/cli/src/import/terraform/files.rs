//! Reading a module's folder, and the files that give variables their values.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use fitout_model::base::{
    code::Code,
    problem::{Findings, Problem},
    text::comma_list,
};
use hcl::{Block, Body, Expression, Identifier, Structure};
use serde_json::{Map, Value};

use super::evaluate::{Budget, Scope};
use crate::file::{SourceFile, unreadable};

/// The parser recurses, so deeper nesting than any real file has is refused before it can exhaust the stack.
const DEEPEST: i32 = 40;

/// The blocks of one module.
#[derive(Default)]
pub struct Config {
    pub folder: PathBuf,
    pub blocks: Vec<Block>,
    pub locals: BTreeMap<String, Expression>,
}

impl Config {
    pub fn of(folder: &Path, files: &[&SourceFile]) -> Result<Self, Problem> {
        let mut config = Self { folder: folder.to_owned(), ..Self::default() };
        let mut places = BTreeMap::new();
        let mut files = files.to_vec();
        files.sort_by_key(|file| is_override(file));
        for file in files {
            for block in parse(file)?.into_blocks() {
                if block.identifier() == "locals" {
                    config.locals.extend(block.body.into_attributes().map(|it| (it.key.to_string(), it.expr)));
                    continue;
                }
                let labels: Vec<String> = block.labels().iter().map(|label| label.as_str().to_owned()).collect();
                // These become addresses in the `removed` blocks.
                let has_address = ["module", "resource"].contains(&block.identifier());
                if let Some(label) = labels.iter().find(|it| has_address && Identifier::new(it.as_str()).is_err()) {
                    return Err(invalid(file, format!("{label:?} is not a valid name for a block")));
                }
                let key = (block.identifier().to_owned(), labels, attribute(&block, "alias").map(ToString::to_string));
                let place = *places.entry(key).or_insert(config.blocks.len());
                match config.blocks.get_mut(place).filter(|_| is_override(file)) {
                    Some(original) => override_with(original, block),
                    None => config.blocks.push(block),
                }
            }
        }
        Ok(config)
    }

    pub fn read(folder: &Path, findings: &mut Findings) -> Result<Self, Problem> {
        let mut files = Vec::new();
        for name in names_in(folder)? {
            if name.ends_with(".tf") {
                files.push(SourceFile::read(&folder.join(name))?);
            } else if name.ends_with(".tf.json") {
                findings.notice(Code::NotImported, folder.join(name).display(), "not read, since it is JSON");
            }
        }
        Self::of(folder, &files.iter().collect::<Vec<_>>())
    }

    pub fn of_kind(&self, kind: &'static str) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(move |block| block.identifier() == kind)
    }
}

pub fn attribute<'a>(block: &'a Block, key: &str) -> Option<&'a Expression> {
    block.body().attributes().find(|it| it.key() == key).map(|it| it.expr())
}

pub fn literal<'a>(block: &'a Block, key: &str) -> &'a str {
    if let Some(Expression::String(text)) = attribute(block, key) { text } else { "" }
}

pub fn label(block: &Block, index: usize) -> &str {
    block.labels().get(index).map_or("", |label| label.as_str())
}

/// A folder stands for its .tf files. Terraform reads a whole folder, so any that were left out are named.
pub fn with_folders_opened(paths: &[PathBuf], findings: &mut Findings) -> Result<Vec<PathBuf>, Problem> {
    let sources = |folder: &Path| -> Result<Vec<PathBuf>, Problem> {
        Ok(names_in(folder)?.iter().filter(|name| name.ends_with(".tf")).map(|name| folder.join(name)).collect())
    };
    let mut files = Vec::new();
    for path in paths {
        files.extend(if path.is_dir() { sources(path)? } else { vec![path.clone()] });
    }
    if files.is_empty() {
        let fix = "Give a folder of Terraform, or the files of Cluster API's manifests.";
        return Err(Problem::new(Code::InvalidFile, "file", "the folder has no .tf file", fix));
    }
    let given = files.iter().filter(|it| it.extension().is_some_and(|ending| ending == "tf"));
    let given: BTreeSet<_> = given.map(|it| (folder_of(it), it.file_name())).collect();
    for folder in BTreeSet::from_iter(given.iter().map(|(folder, _)| *folder)) {
        let all = sources(folder).unwrap_or_default();
        let left =
            comma_list(all.iter().filter(|it| !given.contains(&(folder, it.file_name()))).map(|it| it.display()));
        if !left.is_empty() {
            findings.notice(Code::NotImported, folder.display(), format!("not read: {left}; give the folder instead"));
        }
    }
    Ok(files)
}

pub fn is_variables(name: &str) -> bool {
    name.ends_with(".tfvars") || name.ends_with(".tfvars.json")
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The root module's values. The last wins, as in Terraform: terraform.tfvars, each *.auto.tfvars, and those given.
pub fn read_variables(
    folder: Option<&Path>,
    given: &[&SourceFile],
    budget: &Budget,
    findings: &mut Findings,
) -> Result<Map<String, Value>, Problem> {
    let mut found = Vec::new();
    if let Some(folder) = folder {
        let mut names: Vec<String> = names_in(folder)?.into_iter().filter(|name| is_variables(name)).collect();
        let is_first = |name: &str| ["terraform.tfvars", "terraform.tfvars.json"].contains(&name);
        names.sort_by_key(|name| !is_first(name));
        for name in names {
            if is_first(&name) || name.trim_end_matches(".json").ends_with(".auto.tfvars") {
                found.push(SourceFile::read(&folder.join(name))?);
            } else if given.is_empty() {
                findings.notice(Code::NotImported, name, "not read; give it as an argument if its values apply");
            }
        }
    }
    let empty = Config::default();
    let (scope, mut values) = (Scope::new(&empty, Map::new(), budget), Map::new());
    for file in found.iter().chain(given.iter().copied()) {
        if file.name.ends_with(".json") {
            let members = serde_json::from_str::<Map<_, _>>(&file.text);
            values.extend(members.map_err(|error| invalid(file, format!("this is not a JSON object: {error}")))?);
        } else {
            values.extend(parse(file)?.attributes().map(|it| (it.key().to_owned(), scope.value(it.expr(), &[]))));
        }
    }
    Ok(values)
}

/// In order, and without the hidden ones, which Terraform passes over.
fn names_in(folder: &Path) -> Result<BTreeSet<String>, Problem> {
    let entries = fs::read_dir(folder).map_err(|error| unreadable(folder, &error))?;
    let files = entries.flatten().filter(|entry| entry.path().is_file());
    Ok(files.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| !name.starts_with('.')).collect())
}

fn is_override(file: &SourceFile) -> bool {
    file.name.ends_with("_override.tf") || Path::new(&file.name).ends_with("override.tf")
}

fn override_with(original: &mut Block, block: Block) {
    let key = |it: &Structure| match it {
        Structure::Attribute(attribute) => attribute.key.to_string(),
        Structure::Block(block) => block.identifier.to_string(),
    };
    let replaced: BTreeSet<String> = block.body.iter().map(key).collect();
    original.body.0.retain(|it| !replaced.contains(&key(it)));
    original.body.0.extend(block.body);
}

fn parse(file: &SourceFile) -> Result<Body, Problem> {
    let mut depths = file.text.chars().scan(0, |depth, c| {
        *depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c) && *depth > 0);
        Some(*depth)
    });
    if depths.any(|depth| depth > DEEPEST) {
        return Err(invalid(file, format!("the file is nested more than {DEEPEST} levels deep")));
    }
    hcl::parse(&file.text).map_err(|error| match error {
        // The library would quote the line, which in a .tfvars file may hold a secret.
        hcl::Error::Parse(it) => {
            invalid(file, format!("line {} is not valid HCL: {}", it.location().line(), it.message()))
        }
        other => invalid(file, format!("this is not valid HCL: {other}")),
    })
}

fn invalid(file: &SourceFile, message: String) -> Problem {
    Problem::new(Code::InvalidFile, &file.name, message, "Give files that `terraform validate` accepts.")
}
