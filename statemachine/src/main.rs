//! Writes the state machines' definitions, and the generated parts of infra/hub.yaml, from stages.rs.

mod definitions;
mod layout;
mod states;
mod template;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// Each file, with the text that it should have.
fn files() -> io::Result<Vec<(PathBuf, String)>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let hub = folder.join("../infra/hub.yaml");
    let template = template::filled(&fs::read_to_string(&hub)?).map_err(io::Error::other)?;
    let definitions =
        definitions::all().map(|(name, definition)| (folder.join(format!("{name}.asl.json")), definition.text()));
    Ok(definitions.into_iter().chain([(hub, template)]).collect())
}

fn main() -> io::Result<()> {
    files()?.into_iter().try_for_each(|(path, text)| fs::write(path, text))
}

#[test]
fn what_is_checked_in_is_current() -> io::Result<()> {
    for (path, text) in files()? {
        assert!(
            fs::read_to_string(&path)? == text,
            "{} is out of date; run `cargo run -p fitout-statemachine`",
            path.display()
        );
    }
    Ok(())
}
