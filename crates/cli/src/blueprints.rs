//! `fitout blueprint` and `fitout vending`: what an installation keeps for its triggers.

use std::{fs, io::Write, path::PathBuf};

use fitout_access::Store;
use fitout_model::{
    base::{
        code::Code,
        problem::{Findings, Problem},
    },
    engine::report::{Blueprint, Status},
    file::decode::decode,
    fleet::{
        blueprint,
        request::Request,
        trigger::vending::{self, Vending},
    },
    kinds::spec,
};
use serde_json::{Value, json};

use crate::{
    args::{AwsArgs, BlueprintCommand, Keeping, Output, ReadingArgs, VendingCommand},
    display::Screen,
    file::{SourceFile, unreadable, write},
    installation::Installation,
};

/// Where blueprints are kept, by their keys in the bucket.
pub enum Shelf {
    Installed(Store),
    /// It holds only the current versions.
    Folder(PathBuf),
}

impl Shelf {
    async fn of(keeping: &Keeping) -> Result<Self, Problem> {
        match &keeping.blueprints {
            Some(folder) => Ok(Self::Folder(folder.clone())),
            None => Self::installed(&keeping.aws).await,
        }
    }

    async fn installed(args: &AwsArgs) -> Result<Self, Problem> {
        Ok(Self::Installed(Installation::find(args, None).await?.store().clone()))
    }

    pub async fn get(&self, key: &str) -> Result<Option<Vec<u8>>, Problem> {
        match self {
            Self::Installed(store) => Ok(store.get(key).await.map_err(|error| error.problem(key))?.map(Vec::from)),
            Self::Folder(folder) => {
                let path =
                    key.strip_prefix(blueprint::PREFIX).map(|file| folder.join(file)).filter(|path| path.is_file());
                path.map(|path| fs::read(&path).map_err(|error| unreadable(&path, &error))).transpose()
            }
        }
    }

    async fn text(&self, key: &str) -> Result<Option<String>, Problem> {
        self.get(key).await?.map(|bytes| decode(&bytes)).transpose()
    }

    async fn put(&self, key: &str, text: &str) -> Result<(), Problem> {
        match self {
            Self::Installed(store) => store.put(key, text.into()).await.map_err(|error| error.problem(key)),
            Self::Folder(folder) => {
                key.strip_prefix(blueprint::PREFIX).map_or(Ok(()), |file| write(&folder.join(file), text.into()))
            }
        }
    }

    /// Of the current blueprints, sorted.
    pub async fn keys(&self) -> Result<Vec<String>, Problem> {
        let mut keys: Vec<String> = match self {
            Self::Installed(store) => {
                store.keys(blueprint::PREFIX).await.map_err(|error| error.problem("blueprints"))?
            }
            Self::Folder(folder) => {
                let entries = fs::read_dir(folder).map_err(|error| unreadable(folder, &error))?.flatten();
                entries.map(|entry| format!("{}{}", blueprint::PREFIX, entry.file_name().to_string_lossy())).collect()
            }
        };
        keys.retain(|key| blueprint::name_in(key).is_some());
        keys.sort();
        Ok(keys)
    }
}

fn show(output: Output, document: Value, text: &str) {
    show_with(&Findings::default(), output, document, text);
}

fn show_with(findings: &Findings, output: Output, document: Value, text: &str) {
    Screen::new(output).notices(&findings.notices);
    if output == Output::Json {
        crate::json::print_outcome(Status::Succeeded, findings, document);
    } else {
        let _ = std::io::stdout().write_all(text.as_bytes());
    }
}

pub async fn blueprint(command: &BlueprintCommand, output: Output) -> Result<(), Findings> {
    match command {
        BlueprintCommand::Put { name, file, reading, keeping } => {
            let (key, file) = (blueprint::key(name)?, SourceFile::read(file)?);
            // The refusal is printed where the file is no longer at hand.
            let in_file =
                |problem: Problem| Problem { message: format!("in {}: {}", file.name, problem.message), ..problem };
            let findings = check(&file, reading)
                .map_err(|it| Findings { problems: it.problems.into_iter().map(in_file).collect(), ..it })?;
            let (shelf, blueprint) = (Shelf::of(keeping).await?, Blueprint::new(name, &file.text));
            // The copy goes first, so that no run can record a version that is not kept.
            shelf.put(&blueprint.archive_key(), &file.text).await?;
            shelf.put(&key, &file.text).await?;
            show_with(
                &findings,
                output,
                json!({"blueprint": blueprint}),
                &format!("Stored {name} as version {}.\n", blueprint.version),
            );
        }
        BlueprintCommand::Get { name, version, keeping } => {
            let (key, shelf) = (blueprint::key(name)?, Shelf::of(keeping).await?);
            let mut text = shelf.text(&key).await?.ok_or_else(|| blueprint::not_found(name))?;
            if let Some(version) = version.clone().filter(|version| *version != Blueprint::new(name, &text).version) {
                let missing = Problem::new(
                    Code::BlueprintNotFound,
                    name,
                    format!("{name} has no version {version}"),
                    "Give one that a report or `blueprint put` showed.",
                );
                text = shelf.text(&Blueprint { name: name.clone(), version }.archive_key()).await?.ok_or(missing)?;
            }
            show(output, json!({"blueprint": Blueprint::new(name, &text), "spec": text}), &text);
        }
        BlueprintCommand::List(keeping) => {
            let (shelf, mut all) = (Shelf::of(keeping).await?, Vec::new());
            for key in shelf.keys().await? {
                all.extend(
                    blueprint::name_in(&key)
                        .zip(shelf.text(&key).await?)
                        .map(|(name, text)| Blueprint::new(name, &text)),
                );
            }
            let lines: String = all.iter().map(|Blueprint { name, version }| format!("{version}  {name}\n")).collect();
            show(
                output,
                json!({"blueprints": all}),
                if all.is_empty() { "There are no blueprints.\n" } else { &lines },
            );
        }
    }
    Ok(())
}

/// Reads the file as a run for some cluster would.
fn check(file: &SourceFile, reading: &ReadingArgs) -> Result<Findings, Findings> {
    let (cluster, account, region) = (Some("example".into()), Some("111122223333".into()), Some("us-east-1".into()));
    let reading = Request { cluster, account, region, ..file.request(reading) }.read_spec();
    let mut findings = reading.findings;
    for path in reading.spec.iter().flat_map(spec::Spec::public_key_paths) {
        let message = format!("a run that an event starts cannot read {path}");
        findings.problem(Problem::new(
            Code::SshKeyUnavailable,
            &file.name,
            message,
            "Use `ssh.publicKey` or `ssh.publicKeyName`.",
        ));
    }
    for path in reading.spec.iter().flat_map(spec::Spec::chart_paths) {
        let message = format!("a run that an event starts cannot read {path}");
        findings.problem(Problem::new(Code::ChartUnavailable, &file.name, message, "Push the chart to a repository."));
    }
    if findings.problems.is_empty() { Ok(findings) } else { Err(findings) }
}

pub async fn vending(command: &VendingCommand, output: Output) -> Result<(), Findings> {
    match command {
        VendingCommand::Put { file, aws } => {
            let text = SourceFile::read(file)?.text;
            let (settings, shelf) = (Vending::read(&text)?, Shelf::installed(aws).await?);
            for (name, create_cluster) in settings.blueprints() {
                let text = shelf.text(&blueprint::key(name)?).await?.ok_or_else(|| blueprint::not_found(name))?;
                check(
                    &SourceFile { name: name.into(), text },
                    &ReadingArgs { variables: Vec::new(), allow: Vec::new(), create_cluster },
                )?;
            }
            shelf.put(vending::KEY, &text).await?;
            show(output, json!({}), "Stored the vending settings.\n");
        }
        VendingCommand::Get(aws) => {
            let missing = Problem::new(
                Code::InvalidInput,
                vending::KEY,
                "there are no vending settings",
                "Store some with `fitout vending put FILE`.",
            );
            let text = Shelf::installed(aws).await?.text(vending::KEY).await?.ok_or(missing)?;
            show(output, json!({"vending": text}), &text);
        }
    }
    Ok(())
}
