//! The manual says what the product does.

use std::collections::BTreeSet;

use fitout_model::engine::stage::Stage;

use crate::lab::*;

#[test]
fn the_manual_lists_the_stages_as_they_are_defined() {
    let titles = Vec::from_iter(Stage::all().map(Stage::title)).join(" → ");
    assert!(
        repository_file("docs/architecture.md").replace('\n', " ").contains(&titles),
        "docs/architecture.md should have: {titles}"
    );
}

#[test]
fn the_readmes_transcript_is_real() {
    let readme = repository_file("README.md");
    let (command, shown) = readme.split_once("```console\n$ fitout ").unwrap().1.split_once('\n').unwrap();
    let output = fitout().current_dir(env!("CARGO_MANIFEST_DIR")).args(command.split(' ')).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let mut lines = printed.lines();
    for line in shown.split("```").next().unwrap().lines().filter(|line| *line != "…") {
        assert!(lines.any(|it| it == line), "`{line}` is not where the README has it in:\n{printed}");
    }
}

#[test]
fn every_flag_that_the_manual_gives_fitout_exists_and_can_be_completed() {
    let script = String::from_utf8(fitout().args(["completions", "bash"]).output().unwrap().stdout).unwrap();
    let known: BTreeSet<&str> = script.split([' ', '"']).collect();
    let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap();
    let manual: String = pages.map(|page| std::fs::read_to_string(page.unwrap().path()).unwrap()).collect();
    let manual = manual + &repository_file("README.md");
    let commands = manual.split(['`', '\n']).filter(|text| text.starts_with("fitout ") || text.starts_with("--"));
    let words = commands.flat_map(|command| command.split([' ', '=', ',']));
    let flags: BTreeSet<&str> = words.filter(|word| word.starts_with("--") && !word.starts_with("---")).collect();
    assert!(flags.len() > 20);
    assert_eq!(flags.difference(&known).collect::<Vec<_>>(), Vec::<&&str>::new());
}

#[test]
fn completions_offer_the_values_of_flags() {
    let script = String::from_utf8(fitout().args(["completions", "bash"]).output().unwrap().stdout).unwrap();
    assert_says(&script, &["\"vpc-cni external\"", "addons-before-nodes", "unknown-field"]);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = std::fs::read_dir(root.join("docs")).unwrap().map(|page| page.unwrap().path());
    for page in docs.chain(["README.md", "CONTRIBUTING.md"].map(|name| root.join(name))) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            let is_the_heading = |line: &str| {
                let title = line.trim_start_matches(['#', ' ']).to_lowercase();
                line.starts_with('#') && title.replace([',', '`'], "").replace(' ', "-") == anchor
            };
            let has_it = || anchor.is_empty() || std::fs::read_to_string(&target).unwrap().lines().any(is_the_heading);
            assert!(target.exists() && has_it(), "{} links to {link}", page.display());
        }
    }
}
