//! No input panics a reader.

use fitout_model::{
    file::decode::decode,
    fleet::request::Request,
    kinds::{reading::read_file, spec},
};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use crate::{kinds::networking::with_custom_networking, lab::*};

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
    "!Ref ",
    "${A:-",
    "\u{a0}",
    "...\n",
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
        repository_file("examples/production.yaml"),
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
        let problems = read_file(&file(&format!("{key}: 1")), &spec::Overrides::default()).findings.problems;
        assert_eq!(problems.iter().map(|it| it.place.line).collect::<Vec<_>>(), [Some(4)], "{key}");
    }
}

proptest! {
    #![proptest_config(repeatable(2000))]

    #[test]
    fn a_damaged_file_gives_a_spec_or_a_located_problem(text in damaged(specs())) {
        let reading = read_file(&text, &spec::Overrides::default());
        prop_assert_eq!(reading.spec.is_some(), reading.findings.problems.is_empty());
        prop_assert!(reading.findings.problems.iter().all(|problem| problem.place.line.is_some() && !problem.fix.is_empty()), "{:?}", reading.findings);
    }

    #[test]
    fn a_variable_changes_only_its_own_value(pieces in prop::collection::vec(prop::sample::select(SPLINTERS), 1..6)) {
        let read = |value: &str| {
            let overrides = spec::Overrides { variables: [("V".into(), value.into())].into(), ..Default::default() };
            let text = file("addons: [{name: a, configurationValues: 'b: [x${V}]'}]");
            read_file(&text, &overrides).spec.and_then(|spec| spec.addons.into_iter().find(|it| it.name == "a")?.configuration_values)
        };
        prop_assert_eq!(read(&pieces.concat()), Some(serde_json::json!({"b": [format!("x{}", pieces.concat())]})));
    }

    #[test]
    fn no_finding_repeats_a_secret_variable(text in damaged(vec![file("managedNodeGroups:\n  - name: a\n    minSize: ${TOKEN}\n    labels: {a: '${TOKEN}'}")])) {
        let overrides = spec::Overrides { variables: [("TOKEN".into(), "hush hush".into())].into(), ..Default::default() };
        let findings = format!("{:?}", read_file(&text, &overrides).findings);
        prop_assert!(!findings.contains("hush"), "{findings}");
    }

    #[test]
    fn any_bytes_are_refused(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
        prop_assert!(decode(&bytes).map_or(true, |text| read_file(&text, &spec::Overrides::default()).spec.is_none()));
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
