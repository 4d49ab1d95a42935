//! A file is never silently misread, and never overwritten.

use serde_json::{Value, json};

use crate::{file::reading::validate, lab::*};

#[test]
fn a_refusal_names_the_real_cause_and_its_line() {
    for (content, line, says) in [
        (file("").replace("demo", "!Ref Name"), 3, "`!Ref`"),
        (file("managedNodeGroups: !include groups.yaml"), 4, "`!include`"),
        (file("---\nmanagedNodeGroups: [{name: a}]"), 5, "no `kind`"),
        (file("---\nkind: Namespace\nmanagedNodeGroups: [{name: a}]"), 6, "belongs to the ClusterConfig"),
        (file("cloudWatch:\n  managedNodeGroups: [{name: a}]"), 5, "indentation"),
        (file("").replace("ClusterConfig", "ClusterConfg"), 2, "Did you mean `kind: ClusterConfig`"),
        (file("").replace("kind: ", "kind:\u{a0}"), 2, "non-breaking space"),
        (file("addons:\n\u{a0} - name: a"), 5, "non-breaking space"),
        (file("managedNodeGroups: [{name: '${POOL:=a}'}]"), 4, "shell syntax"),
        (file(&"# é\n".repeat(400_000)), 1, "larger than 1 MiB"),
    ] {
        let problem = validate(&content, "")["problems"][0].clone();
        assert_says(&problem.to_string(), &[says]);
        assert_eq!(problem["line"], line, "{problem}");
    }
}

#[test]
fn a_number_or_a_variable_in_configuration_gets_the_type_that_its_place_asks_for() {
    let spec = bare(
        "addons:\n- {name: coredns, configurationValues: \"replicaCount: ${N}\\npodLabels: {release: 1.10, count: ${N}}\"}",
    );
    let run = Lab::new("foreignNodes: 1").converge_with("apply --var N=3", &spec);
    let sent: Value =
        serde_json::from_str(run.request("CreateAddon", "")["configurationValues"].as_str().unwrap()).unwrap();
    assert_eq!(sent, json!({"replicaCount": 3, "podLabels": {"release": "1.10", "count": "3"}}));
}

#[test]
fn a_default_fills_a_variable_that_is_missing_or_empty() {
    let spec = file("managedNodeGroups: [{name: ${POOL:-general}}]");
    for (flags, name) in [("", "general"), ("--var POOL=", "general"), ("--var POOL=gpu", "gpu")] {
        assert_eq!(validate(&spec, flags)["spec"]["managedNodeGroups"][0]["name"], name);
    }
}

#[test]
fn no_other_cluster_is_created_than_the_file_describes() {
    let spec = |section: &str| {
        let base = "vpc: {subnetTags: {kubernetes.io/role/elb: '1'}}\naccessConfig: {bootstrapClusterCreatorAdminPermissions: true}";
        file(&format!("{base}\n{section}"))
    };
    let lab = Lab::new("cluster: {status: absent}");
    for section in ["localZones: [us-east-1-bos-1a]", "outpost: {controlPlaneOutpostARN: a}", "nodeGroups: [{name: a}]"]
    {
        let said = lab.run("apply --create-cluster", &spec(section)).refused("unsupported-field");
        assert_says(&said, &[section.split(':').next().unwrap()]);
    }
    lab.run("plan --create-cluster", &spec("autoModeConfig: {enabled: false}")).succeeded();
}

#[test]
fn the_limit_holds_after_aliases_and_variables_are_expanded() {
    let level = |number: usize| format!("a{number}: &a{number} [{}]", format!("*a{},", number - 1).repeat(9));
    let values = format!("{{a0: &a0 x, {}}}", (1..5).map(level).collect::<Vec<_>>().join(", "));
    let addons: String = (0..100).map(|number| format!("- {{name: x{number}, configurationValues: *c}}\n")).collect();
    let repeated = file(&format!("managedNodeGroups: [{{name: a, preBootstrapCommands: ['{}']}}]", "${V}".repeat(100)));
    for (content, flags) in [
        (file(&format!("x: &c '{values}'\naddons:\n{addons}")), String::new()),
        (repeated, format!("--var V={}", "v".repeat(100_000))),
    ] {
        assert_says(&validate(content, &flags)["problems"].to_string(), &["more than 4 MiB"]);
    }
}

#[test]
fn no_flag_writes_over_an_input() {
    let lab = Lab::new("foreignNodes: 1");
    lab.write("cluster.yaml", file(""));
    lab.write("other.yaml", file(""));
    for flags in ["--save-world cluster.yaml", "--trace ./cluster.yaml", "--save-world other.yaml", "--trace world"] {
        let output = lab.command(&format!("apply cluster.yaml --simulate --world world {flags}")).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{flags}");
        assert_eq!(
            ["cluster.yaml", "other.yaml", "world"].map(|name| lab.read(name)),
            [file(""), file(""), "foreignNodes: 1".into()]
        );
    }
}

#[test]
fn an_empty_variable_is_no_switch_and_no_number() {
    for field in ["privateNetworking", "volumeSize"] {
        let spec = |value: &str| file(&format!("managedNodeGroups: [{{name: a, {field}: '{value}'}}]"));
        assert_says(&Lab::new("").run("plan --var P=", &spec("${P}")).refused("invalid-value"), &["${P} is empty"]);
        Lab::new("").run("plan --var P=", &spec("${P:-}")).succeeded();
    }
}

#[test]
fn what_would_cost_far_more_than_its_text_is_refused() {
    let groups = format!("managedNodeGroups: [&g {{name: g}}{}]", ", *g".repeat(30_000));
    assert_says(&Lab::new("").run("plan", &file(&groups)).refused("invalid-value"), &["too many"]);
    let deep =
        format!("{}[{}]{}", format!("{{{}: ", "k".repeat(1000)).repeat(50), "1.10,".repeat(4000), "}".repeat(50));
    assert_says(
        &Lab::new("")
            .run("plan", &file(&format!("addons: [{{name: a, configurationValues: {deep}}}]")))
            .refused("invalid-file"),
        &["16 MiB"],
    );
}

#[test]
fn no_output_overwrites_a_key_a_link_to_an_input_or_a_file_with_a_slip() {
    let lab = Lab::new("foreignNodes: 0");
    lab.write("cluster.yaml", file(""));
    lab.write("key.pub", "ssh-ed25519 AAAA");
    lab.write("slip.yaml", file("x: !Ref y"));
    std::fs::hard_link(lab.folder.path().join("world"), lab.folder.path().join("link")).unwrap();
    for name in ["key.pub", "slip.yaml", "link"] {
        let before = lab.read(name);
        let status =
            lab.command(&format!("plan cluster.yaml --simulate --world world --trace {name}")).output().unwrap().status;
        assert_eq!((status.code(), lab.read(name)), (Some(2), before));
    }
}

#[test]
fn hybrid_nodes_have_an_iam_section_of_their_own() {
    Lab::new("")
        .run("plan", &file("remoteNetworkConfig: {iam: {provider: ssm}}"))
        .succeeded()
        .notice("section-ignored");
}
