//! Reading the local charts that a file names, to send them with the run.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use fitout_model::{
    base::{code::Code, problem::Problem},
    kinds::{
        release::{ChartFiles, LocalCharts},
        spec::Spec,
    },
};

/// Helm keeps a release, with its chart compressed, in a Secret of at most 1 MiB.
const MAX_BYTES: u64 = 8 << 20;
const MAX_DEPTH: usize = 16;

/// `file` is the spec's own path, beside which the charts are.
pub fn local_charts(spec: Option<&Spec>, file: &Path) -> Result<LocalCharts, Problem> {
    let (mut charts, mut room) = (LocalCharts::new(), MAX_BYTES);
    for name in spec.into_iter().flat_map(Spec::chart_paths) {
        let (path, mut files) = (file.with_file_name("").join(name), ChartFiles::new());
        let is_a_chart = path.join("Chart.yaml").is_file() || (name.ends_with(".tgz") && path.is_file());
        let read = match is_a_chart {
            true => add(&mut files, &path, "", &mut room),
            false => Err(io::Error::other("it is neither a folder with a Chart.yaml nor a .tgz file")),
        };
        read.map_err(|error| {
            let fix = "Give the chart's path from the file's folder.";
            Problem::new(Code::ChartUnavailable, name, format!("{} cannot be read: {error}", path.display()), fix)
        })?;
        charts.insert(name.clone(), files);
    }
    Ok(charts)
}

/// Links are followed, as Helm follows them. Helm itself applies `.helmignore`.
fn add(files: &mut ChartFiles, path: &Path, name: &str, room: &mut u64) -> io::Result<()> {
    if !path.is_dir() {
        let mut bytes = Vec::new();
        let size = File::open(path)?.take(*room + 1).read_to_end(&mut bytes)?;
        *room = room
            .checked_sub(size as u64 + name.len() as u64)
            .ok_or(io::Error::other("the local charts come to more than 8 MiB"))?;
        files.insert(name.into(), STANDARD.encode(bytes));
        return Ok(());
    }
    if name.matches('/').count() > MAX_DEPTH {
        return Err(io::Error::other(format!("{name} is nested too deeply")));
    }
    for entry in fs::read_dir(path)? {
        let child = entry?.file_name().to_string_lossy().into_owned();
        if !child.starts_with('.') || child == ".helmignore" {
            add(files, &path.join(&child), format!("{name}/{child}").trim_start_matches('/'), room)?;
        }
    }
    Ok(())
}
