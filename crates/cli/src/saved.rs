//! Saved plans: telling one from a spec, and writing one that only its owner can read.

use std::{io::Write, path::Path};

use fitout_model::{
    base::{code::Code, problem::Problem},
    engine::report::{API_VERSION, Report, Status},
    file::syntax::is_eks_name,
    fleet::{
        layout::run_name,
        saved::{SavedJob, SavedPlan},
    },
    kinds::reading::holds_a_cluster_config,
};
use tempfile::NamedTempFile;

use crate::{
    args::{ModeArgs, PlanOutcomeArgs},
    display::Screen,
    file::{SourceFile, name_of, read_bytes, unless_unsaved, unwritable},
};

/// What `plan`, `apply` and `destroy` are given.
pub enum Source {
    Spec(SourceFile),
    Saved(Box<SavedJob>),
    /// The name of a run of the installation's.
    Named(String),
}

impl Source {
    pub fn read(path: &Path, mode: &ModeArgs) -> Result<Self, Problem> {
        let name = path.to_str().map(run_name).filter(|name| is_eks_name(name, 80));
        if let Some(name) = name.filter(|_| !path.exists() && !mode.local && !mode.simulate) {
            return Ok(Self::Named(name.into()));
        }
        let bytes = read_bytes(path, is_fitouts_own)?;
        match is_fitouts_own(&bytes) {
            true => Ok(Self::Saved(Box::new(SavedPlan::read(&name_of(path), &bytes)?.job))),
            false => SourceFile::of(path, &bytes).map(Self::Spec),
        }
    }
}

/// Whether it starts as JSON that fitout wrote.
fn is_fitouts_own(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    text.trim_start_matches('\u{feff}').trim_start().starts_with('{')
        && text.contains(&format!("\"{API_VERSION}\""))
        && !holds_a_cluster_config(&text)
}

/// A new file beside `path`, which only its owner can read from the start.
fn draft_of(path: &Path) -> Result<NamedTempFile, Problem> {
    if path == Path::new("-") || (path.exists() && !path.is_file()) {
        let message = format!("{} is not a plain file, and a saved plan holds secrets", path.display());
        return Err(Problem::new(Code::InvalidInput, "--out", message, "Give the path of a file."));
    }
    let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    NamedTempFile::new_in(folder).map_err(|error| unwritable(path, &error))
}

impl PlanOutcomeArgs {
    /// Tries the path now, rather than fail after a long plan.
    pub fn check(&self) -> Result<(), Problem> {
        self.out.as_deref().map_or(Ok(()), |path| draft_of(path).map(drop))
    }

    /// With `--out`, saves the plan if it can be applied. `job` is given the name of its run.
    pub async fn save(&self, report: Report, job: impl AsyncFnOnce(&str) -> Result<SavedJob, Problem>) -> Report {
        let Some((path, name)) = self.out.as_deref().zip(report.plan.as_deref()) else { return report };
        let saved = job(name).await.and_then(|job| {
            let (plan, mut file) = (SavedPlan::new(job, &report), draft_of(path)?);
            let text = serde_json::to_vec_pretty(&plan).unwrap_or_default();
            file.write_all(&text)
                .and_then(|()| Ok(file.persist(path).map(drop)?))
                .map_err(|error| unwritable(path, &error))
        });
        unless_unsaved(report, saved)
    }

    /// Ends a plan with how to apply it.
    pub fn advise(&self, report: &Report, screen: &Screen) {
        match (&self.out, &report.plan) {
            (Some(path), _) if report.status == Status::Succeeded => {
                screen.line(&format!("Saved. To apply exactly this, give `fitout apply` the file {}.", path.display()))
            }
            (_, Some(name)) if report.changes() > 0 => {
                screen.line(&format!("To apply exactly this: fitout apply {name}"))
            }
            _ => {}
        }
    }
}
