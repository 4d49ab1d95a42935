//! The manual says what the product does.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::lab::*;

/// The Task and end states that can follow `name`, through any Choice, Wait and Pass. Catchers are left out.
fn successors(states: &Value, name: &str) -> BTreeSet<String> {
    let state = &states[name];
    let choices = state["Choices"].as_array().into_iter().flatten().map(|choice| &choice["Next"]);
    let next = choices.chain([&state["Next"], &state["Default"]]).filter_map(Value::as_str);
    next.flat_map(
        |next| if states[next]["Type"] == "Task" { [next.to_owned()].into() } else { successors(states, next) },
    )
    .collect()
}

#[test]
fn the_readme_draws_the_state_machine_as_it_is_defined() {
    let definition: Value = serde_json::from_str(&repository_file("statemachine/cluster.asl.json")).unwrap();
    let states = &definition["States"];
    let id = |name: &str| name.replace([' ', '-'], "_");
    let mut order: Vec<String> = successors(states, definition["StartAt"].as_str().unwrap()).into_iter().collect();
    let mut chart = "```mermaid\nflowchart TD\n".to_owned();
    let mut done = 0;
    while let Some(name) = order.get(done).cloned() {
        let next: Vec<String> =
            successors(states, &name).into_iter().filter(|it| *it != name && it != "Finish").collect();
        let arrows = match next.is_empty() {
            true => "Finish".to_owned(),
            false => next.iter().map(|it| id(it)).collect::<Vec<_>>().join(" & "),
        };
        chart += &format!("  {}[{name}] --> {arrows}\n", id(&name));
        let unseen: Vec<String> = next.into_iter().filter(|it| !order.contains(it)).collect();
        order.extend(unseen);
        done += 1;
    }
    assert!(repository_file("README.md").contains(&(chart.clone() + "```")), "README.md should have:\n{chart}```");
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
