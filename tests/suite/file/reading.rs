//! What `validate` makes of files, good and bad.

use serde_json::{Value, json};

use crate::lab::*;

pub fn validate(content: impl AsRef<[u8]>, flags: &str) -> Value {
    let lab = Lab::new("");
    lab.write("cluster.yaml", content);
    let output = lab.command(&format!("validate cluster.yaml --output json {flags}")).output().unwrap();
    let verdict: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(if verdict["status"] == "Succeeded" { 0 } else { 2 }));
    verdict
}

#[test]
fn the_normalised_spec_has_eksctls_defaults_and_reads_back_the_same() {
    let spec = validate(repository_file("examples/cluster.yaml"), "")["spec"].clone();
    let names: Vec<_> = spec["addons"].as_array().unwrap().iter().map(|addon| &addon["name"]).collect();
    assert_eq!(names, ["aws-ebs-csi-driver", "coredns", "kube-proxy", "metrics-server", "vpc-cni"]);
    let group = &spec["managedNodeGroups"][0];
    assert_eq!([&group["minSize"], &group["desiredCapacity"], &group["maxSize"], &group["volumeSize"]], [2, 2, 6, 80]);
    assert_eq!(validate(spec.to_string(), "")["spec"], spec);
}

#[test]
fn sizes_default_from_one_another() {
    for (given, expected) in [
        ("desiredCapacity: 5", [5, 5, 5]),
        ("minSize: 0", [0, 0, 1]),
        ("maxSize: 4", [2, 2, 4]),
        ("minSize: 1, desiredCapacity: 3", [1, 3, 3]),
    ] {
        let group =
            &validate(file(&format!("managedNodeGroups: [{{name: a, {given}}}]")), "")["spec"]["managedNodeGroups"][0];
        assert_eq!([&group["minSize"], &group["desiredCapacity"], &group["maxSize"]], expected, "{given}");
    }
}

#[test]
fn every_problem_is_listed_with_its_line_column_and_fix() {
    let verdict = validate(
        file(
            "addons:
  - name: coredns
    resolveConflict: overwrite
  - name: CoreDNS
managedNodeGroups:
  - name: general
    volumeSize: 80Gi
    minSize: 5
    maxSize: 2
  - labels: [a]",
        ),
        "",
    );
    let found: Vec<_> = verdict["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["code"], it["line"], it["column"]]))
        .collect();
    let expected = json!([
        ["unknown-field", 6, 5],
        ["duplicate", 7, 5],
        ["invalid-value", 10, 5],
        ["invalid-value", 12, 5],
        ["missing-field", 13, 5],
        ["invalid-value", 13, 5]
    ]);
    assert_eq!(json!(found), expected);
    assert_eq!(verdict["problems"][0]["fix"], "Did you mean `resolveConflicts`?");
}

#[test]
fn a_section_outside_the_job_gets_one_notice() {
    let verdict = validate(
        file(
            "vpc: {cidr: 10.0.0.0/16}\ncloudWatch: {clusterLogging: {enableTypes: [api]}}\nnodeGroups: [{name: a}, {name: b}]",
        ),
        "",
    );
    assert_eq!(verdict["notices"].as_array().unwrap().len(), 3);
}

#[test]
fn a_field_that_cannot_be_honoured_is_refused_by_name() {
    let (lab, spec) = (
        Lab::new(""),
        file("managedNodeGroups: [{name: a, outpostARN: 'arn:aws:outposts:us-east-1:111122223333:outpost/op-1'}]"),
    );
    assert_says(&lab.apply(&spec).refused("unsupported-field"), &["outpostARN"]);
    lab.run("plan --allow unsupported-field", &spec).succeeded().notice("unsupported-field");
}

#[test]
fn the_ways_that_people_save_a_file_do_not_matter() {
    let text = file(
        "managedNodeGroups: [{name: a, spot: true, tags: {owner: Zoë, account: '012345678901', v: '1.30'}, taints: [{key: k, effect: NoSchedule}]}]",
    );
    let expected = validate(&text, "")["spec"].clone();
    assert_eq!(expected["managedNodeGroups"][0]["tags"]["account"], "012345678901");
    let anchored = text.replace(
        "managedNodeGroups: [{name: a, spot: true,",
        "x-base: &base {name: b, spot: true}\nmanagedNodeGroups: [{<<: *base, name: a,",
    );
    let variants: [Vec<u8>; 8] = [
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.replace('\'', "").into(),
        text.replace("NoSchedule", "NO_SCHEDULE").replace("true", "True").into(),
        format!("---\napiVersion: v1\nkind: Namespace\nmetadata: {{name: a}}\n---\n{text}---\n").into(),
        format!("{text}addons:\niam: {{withOIDC: , serviceAccounts: []}}\nfargateProfiles: []").into(),
        anchored.into(),
        serde_json::to_vec_pretty(&serde_saphyr::from_str::<Value>(&text).unwrap()).unwrap(),
    ];
    for (index, variant) in variants.iter().enumerate() {
        assert_eq!(validate(variant, "")["spec"], expected, "variant {index}");
    }
}

#[test]
fn variables_are_filled_as_text_and_an_unfilled_one_is_an_error() {
    let text = file("addons: [{name: coredns, configurationValues: '{\"corefile\": \"${TEXT} $${KEPT}\"}'}]");
    let filled = validate(&text, "--var TEXT=\",\"replicaCount\":\"9");
    assert_eq!(
        filled["spec"]["addons"][0]["configurationValues"],
        json!({"corefile": "\",\"replicaCount\":\"9 ${KEPT}"}).to_string()
    );
    assert_says(&validate(&text, "")["problems"].to_string(), &["unfilled-variable", "--var TEXT="]);
}

#[test]
fn a_file_that_is_no_cluster_config_is_refused_with_a_place() {
    let bomb: String =
        (1..12).map(|level| format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9))).collect();
    for (content, says) in [
        (String::new(), "no ClusterConfig"),
        ("kind: Deployment".into(), "no ClusterConfig"),
        (file("addons: [{name: a"), "not valid YAML"),
        (file("addons:\n\t- name: a"), "not valid YAML"),
        (file("iam: {}\niam: {}"), "given twice"),
        (file("").replace("demo", "{{ name }}"), "placeholder"),
        (format!("{}---\n{}", file(""), file("")), "second ClusterConfig"),
        (format!("l0: &l0 x\n{bomb}"), "aliases expand"),
        (format!("{}{}", "[".repeat(100), "]".repeat(100)), "nested"),
        ("#".repeat(1_100_000), "larger than 1 MiB"),
    ] {
        let problem = validate(&content, "")["problems"][0].clone();
        assert!(problem["line"].is_u64() && problem["column"].is_u64(), "{problem}");
        assert_says(&problem.to_string(), &["invalid-file", says]);
    }
}

#[test]
fn a_mistake_is_not_lost_among_many_that_are_allowed() {
    let groups: String = (0..110).map(|number| format!("{{name: g{number}, foo: 1, bar: 1}}, ")).collect();
    let spec = file(&format!("managedNodeGroups: [{groups}{{name: z, privateNetworking: ture}}]"));
    assert_says(&validate(spec, "--allow unknown-field")["problems"].to_string(), &["`ture`"]);
}

#[test]
fn a_value_means_the_same_from_a_variable() {
    for (body, value) in [
        ("iam: {serviceAccounts: [{metadata: {name: a}, attachRoleARN: '@'}]}", ""),
        ("managedNodeGroups: [{name: a, efaEnabled: '@'}]", "no"),
    ] {
        let literal = validate(file(&body.replace('@', value)), "");
        let filled = validate(file(&body.replace('@', "${V}")), &format!("--var V={value}"));
        assert_eq!(filled, literal);
        assert_eq!(filled["notices"], json!([]));
    }
}

#[test]
fn only_what_is_the_same_is_a_duplicate() {
    let code = |body: &str| validate(file(body), "")["problems"][0]["code"].clone();
    let addon = |name| {
        format!(
            "{{name: {name}, podIdentityAssociations: [{{serviceAccountName: controller, roleARN: '{ACCOUNT}:role/a'}}]}}"
        )
    };
    assert_eq!(code(&format!("addons: [{}, {}]", addon("foo"), addon("bar"))), Value::Null);
    assert_eq!(code(&"---\n{kind: ENIConfig, metadata: {name: a}, spec: {subnet: subnet-1}}\n".repeat(2)), "duplicate");
    assert_eq!(code("fargateProfiles: [{name: a, selectors: [null]}]"), "invalid-value");
}
