//! Whole plans, and the writes that follow them, against the files in tests/snapshots. `SNAPSHOTS=overwrite` renews those.

use std::fmt::Write;

use fastrand::Rng;
use fitout_model::base::names;
use serde_json::Value;

use crate::{drafts::*, formats, lab::*};

/// Left out since they depend on the name of the run, or on how long a pass takes.
const UNSTABLE: [&str; 4] = ["clientRequestToken", "ClientToken", "during", "detail"];

fn without_unstable(value: &Value) -> Value {
    let mut value = value.clone();
    value.as_object_mut().into_iter().for_each(|members| members.retain(|key, _| !UNSTABLE.contains(&key.as_str())));
    value
}

/// The plan shows a long value whole, so a request needs only its start and a digest.
fn abridged(text: &str) -> String {
    match text.get(..160).filter(|_| text.len() > 200) {
        Some(start) => format!("{start}… {}", names::digest(&[text], 8)),
        None => text.to_owned(),
    }
}

fn plan_text(plan: &Run) -> String {
    let mut text = format!("plan: {}\n", plan.report["status"]);
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let words = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    for resource in list(&plan.report["resources"]) {
        let [stage, action, kind, name, status] =
            ["stage", "action", "kind", "name", "status"].map(|key| words(&resource[key]));
        writeln!(text, "  {stage}: {action} {kind} {name} ({status})").unwrap();
        let why = resource.get("why").map(|why| format!("why: {}", words(why)));
        let needs = list(&resource["needs"])
            .into_iter()
            .map(|it| format!("needs {} {}", words(&it["kind"]), words(&it["name"])));
        let diff = list(&resource["diff"]).into_iter().map(|it| {
            let impact = it.get("impact").map_or(String::new(), |impact| format!(" [{}]", words(impact)));
            format!("{}: {} -> {}{impact}", words(&it["field"]), it["old"], it["new"])
        });
        for line in why.into_iter().chain(needs).chain(diff).chain(list(&resource["changes"]).iter().map(words)) {
            writeln!(text, "    {line}").unwrap();
        }
    }
    for finding in [list(&plan.report["problems"]), list(&plan.report["notices"])].concat() {
        let [code, resource, message] = ["code", "resource", "message"].map(|key| words(&finding[key]));
        writeln!(text, "  [{code}] {resource}: {message}").unwrap();
    }
    text
}

fn trace_text(run: &Run) -> String {
    let accepted = run.trace.iter().filter(|line| line["write"] == true && line["status"] == 200);
    let lines = accepted.map(|it| {
        format!("  {} {}\n", it["operation"].as_str().unwrap(), abridged(&without_unstable(&it["request"]).to_string()))
    });
    let problems = run.report["problems"].as_array().unwrap().iter();
    let problems = problems.map(|it| format!("  {} {}: {}\n", it["code"], it["resource"], it["message"]));
    format!("run: {}\n{}", run.report["status"], lines.chain(problems).collect::<String>())
}

struct Story {
    lab: Lab,
    text: String,
}

impl Story {
    fn new(world: &str) -> Self {
        Self { lab: Lab::new(world), text: String::new() }
    }

    fn then(mut self, verb: &str, flags: &str, spec: &str) -> Self {
        let plan = self.lab.run(&format!("plan {flags} {}", if verb == "destroy" { "--destroy" } else { "" }), spec);
        let run = self.lab.run(&format!("{verb} {flags}"), spec);
        write!(self.text, "# {}\n{}{}\n", format!("{verb} {flags}").trim(), plan_text(&plan), trace_text(&run))
            .unwrap();
        self
    }

    #[track_caller]
    fn is(self, name: &str) {
        let path = format!("{}/tests/snapshots/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        snapbox::assert_data_eq!(self.text, snapbox::Data::read_from(path.as_ref(), None).raw());
    }
}

#[test]
fn the_scenarios() {
    for (name, world) in [
        ("adopt-self-managed", "world"),
        ("adopt-self-managed", "world-edited"),
        ("every-addon", ""),
        ("no-cycle", ""),
        ("reference", ""),
        ("role-before-addon", ""),
        ("update-keeps-role", "world"),
        ("update-keeps-role", "world-self-managed"),
    ] {
        let read = |file: &str| repository_file(&format!("tests/scenarios/{name}/{file}.yaml"));
        let story = Story::new(&if world.is_empty() { String::new() } else { read(world) });
        story.then("apply", "", &read("cluster")).is(&format!("{name}{}", world.trim_start_matches("world")));
    }
}

#[test]
fn the_releases_rich_file_from_nothing_to_nothing() {
    let (spec, flags) = (formats::fixture("cluster.yaml"), formats::TOKEN);
    Story::new(&formats::fixture("world.json"))
        .then("destroy", flags, &spec)
        .then("apply", &format!("{flags} --allow ssh-open-to-the-world"), &spec)
        .is("rich");
}

#[test]
fn a_control_plane_from_creation_to_deletion() {
    let spec = repository_file("examples/blueprints/vended.yaml");
    let flags =
        "--var CLUSTER_NAME=demo --var AWS_REGION=us-east-1 --var AWS_PARTITION=aws --var AWS_ACCOUNT_ID=111122223333";
    Story::new("cluster: {status: absent}")
        .then("apply", &format!("--create-cluster {flags}"), &spec)
        .then("destroy", &format!("--delete-cluster {flags}"), &spec)
        .is("control-plane");
}

#[test]
fn the_production_example_from_nothing_to_nothing() {
    let spec = repository_file("examples/production.yaml");
    Story::new(crate::faults::workloads::WORLD).then("apply", "", &spec).then("destroy", "", &spec).is("production");
}

#[test]
fn drafts_that_are_edited_and_meddled_with() {
    for seed in 0..4 {
        let mut rng = Rng::with_seed(seed);
        let [first, second] = [(); 2].map(|()| Draft(std::array::from_fn(|_| rng.u8(..POSITIONS))));
        let world = ["", "cluster: {kubernetesApi: needsAccessEntry}", RUNNING, ""][seed as usize];
        let story = Story::new(world).then("apply", "", &first.text());
        story.lab.edit_world(|world| (0..3).for_each(|_| meddle(world, rng.u8(..MEDDLINGS), rng.usize(..8))));
        story
            .then("apply", &format!("--prune --replace {}", second.replace()), &second.text())
            .then("destroy", "", &second.text())
            .is(&format!("draft-{seed}"));
    }
}
