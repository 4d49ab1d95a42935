//! The shape that docs/architecture.md describes.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use petgraph::{algo::kosaraju_scc, graphmap::DiGraphMap};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

/// Every path that starts with `crate::`, with the braces of a `use` multiplied out.
fn paths_in(text: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for rest in text.split("crate::").skip(1) {
        let (mut prefixes, mut path) = (Vec::new(), String::new());
        for letter in rest.chars() {
            match letter {
                '{' if path.is_empty() || path.ends_with(':') => prefixes.push(path.clone()),
                _ if letter.is_alphanumeric() || "_:".contains(letter) => path.push(letter),
                _ if letter.is_whitespace() && !prefixes.is_empty() => {}
                _ => {
                    paths.push(path);
                    prefixes.truncate(prefixes.len().saturating_sub(usize::from(letter == '}')));
                    let Some(prefix) = prefixes.last() else { break };
                    path = prefix.clone();
                }
            }
        }
    }
    paths.retain(|path| !path.is_empty() && !path.ends_with(':'));
    paths
}

/// The groups of modules that import one another. Inside `parents`, each child counts by itself.
fn circles(source: &str, parents: &[&str]) -> Vec<Vec<String>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
    let home = |path: &str| {
        let parts: Vec<&str> = path.split("::").collect();
        let is_a_child = parents.contains(&parts[0])
            && parts.get(1).is_some_and(|it| it.starts_with(char::is_lowercase) && *it != "mod");
        parts[..1 + usize::from(is_a_child)].join("::")
    };
    let mut edges = BTreeSet::new();
    for file in sources(&root) {
        let own = home(&file.strip_prefix(&root).unwrap().with_extension("").to_str().unwrap().replace('/', "::"));
        let text = fs::read_to_string(&file).unwrap();
        edges.extend(paths_in(text.split("#[cfg(test)]").next().unwrap()).iter().map(|path| (own.clone(), home(path))));
    }
    assert!(edges.len() > 10, "{edges:?}");
    let graph = DiGraphMap::<&str, ()>::from_edges(edges.iter().map(|(from, to)| (from.as_str(), to.as_str())));
    kosaraju_scc(&graph)
        .into_iter()
        .filter(|it| it.len() > 1)
        .map(|it| it.into_iter().map(str::to_owned).collect())
        .collect()
}

#[test]
fn no_folders_import_each_other_in_a_circle() {
    assert_eq!(paths_in("use crate::{a::{B, c::D}, e};"), ["a::B", "a::c::D", "e"]);
    for (source, parent) in [("crates/model/src", "kinds"), ("crates/simulator/src", "services")] {
        assert_eq!(circles(source, &[parent]), Vec::<Vec<String>>::new(), "{source}");
    }
}

#[test]
fn the_engine_and_the_file_reader_name_no_kind() {
    let model = Path::new(env!("CARGO_MANIFEST_DIR")).join("crates/model/src");
    for file in [sources(&model.join("engine")), sources(&model.join("file"))].concat() {
        let text = fs::read_to_string(&file).unwrap();
        let product = text.split("#[cfg(test)]").next().unwrap();
        assert!(file.ends_with("testing.rs") || !product.contains("Kind::"), "{}", file.display());
    }
}
