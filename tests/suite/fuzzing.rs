//! No input panics a reader.

use fitout_model::{request::Request, spec};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use crate::{lab::*, networking::with_custom_networking};

const SPLINTERS: &[&str] = &[
    "{",
    "}",
    "[",
    "]",
    ": ",
    "- ",
    "\n",
    "\n  ",
    "&a ",
    "*a",
    "<<: ",
    "!!str ",
    "---\n",
    "${",
    "${A}",
    "$$",
    "'",
    "\"",
    "null",
    "~",
    "-1",
    "99999999999999999999",
    "1.30",
    "é",
    "\u{feff}",
    "\t",
    "#",
    "|\n",
    "name: ",
    "=",
    "arn:aws:iam::1:role/",
    "kind: NodeConfig",
];

/// A real file with a few pieces cut out or put in.
fn damaged(originals: Vec<String>) -> impl Strategy<Value = String> {
    let edits = prop::collection::vec((any::<Index>(), 0..12_usize, prop::sample::select(SPLINTERS)), 1..5);
    (prop::sample::select(originals), edits).prop_map(|(mut text, edits)| {
        for (at, length, splinter) in edits {
            let start = text.floor_char_boundary(at.index(text.len() + 1));
            text.replace_range(start..text.floor_char_boundary(start + length), splinter);
        }
        text
    })
}

fn specs() -> Vec<String> {
    let launch = "managedNodeGroups:\n  - name: a\n    ssh: {allow: true}\n    overrideBootstrapCommand: echo\n    taints: [{key: a, effect: NoSchedule}]\nvpc: {subnets: {private: {a: {id: b}}}}";
    vec![
        repository_file("examples/cluster.yaml"),
        repository_file("tests/scenarios/role-before-addon/cluster.yaml"),
        with_custom_networking("a", ""),
        file(launch),
    ]
}

/// The same cases on every run. PROPTEST_RNG_SEED and PROPTEST_CASES search further.
pub fn repeatable(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() }
}

#[test]
fn a_key_that_makes_no_path_is_still_located() {
    for key in ["''", ".hidden", "a.b"] {
        let problems = spec::read(&file(&format!("{key}: 1")), &spec::Overrides::default()).findings.problems;
        assert_eq!(problems.iter().map(|it| it.place.line).collect::<Vec<_>>(), [Some(4)], "{key}");
    }
}

proptest! {
    #![proptest_config(repeatable(2000))]

    #[test]
    fn a_damaged_file_gives_a_spec_or_a_located_problem(text in damaged(specs())) {
        let reading = spec::read(&text, &spec::Overrides::default());
        prop_assert_eq!(reading.spec.is_some(), reading.findings.problems.is_empty());
        prop_assert!(reading.findings.problems.iter().all(|problem| problem.place.line.is_some() && !problem.fix.is_empty()), "{:?}", reading.findings);
    }

    #[test]
    fn any_bytes_are_refused(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
        prop_assert!(spec::decode(&bytes).map_or(true, |text| spec::read(&text, &spec::Overrides::default()).spec.is_none()));
    }

    #[test]
    fn a_damaged_envelope_is_read_or_refused(text in damaged(vec![r#"{"action": "plan", "spec": {"kind": "ClusterConfig"}, "options": {"until": "roles"}}"#.into()])) {
        let request = Request::parse(&serde_json::from_str(&text).unwrap_or_default());
        prop_assert!(request.map_or(true, |request| request.read_spec().spec.is_none()));
    }
}

proptest! {
    #![proptest_config(repeatable(300))]

    #[test]
    fn a_damaged_import_is_converted_or_refused(text in damaged(["every-addon.capa.yaml", "no-cycle.v18.tf", "newest.v21.tf"].map(|name| repository_file(&format!("tests/imports/{name}"))).into())) {
        let lab = Lab::new("");
        lab.write("source", text);
        let output = lab.command("import source").output().unwrap();
        prop_assert!(matches!(output.status.code(), Some(0 | 2)), "{output:?}");
    }
}
