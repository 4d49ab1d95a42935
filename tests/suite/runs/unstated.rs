//! What the file does not state overrides nothing.

use serde_json::{Value, json};

use crate::lab::*;

const NODES: &str = "managedNodeGroups: [{name: general}]";

#[test]
fn only_a_stated_limit_moves_a_groups_size() {
    let spec = |sizes: &str| bare(&format!("addons: [{{name: vpc-cni}}]\nmanagedNodeGroups: [{{name: g, {sizes}}}]"));
    let built = Lab::new("");
    built.converge(&spec("desiredCapacity: 2"));
    built.edit("nodeGroups", "g", |it| {
        (it["minSize"], it["desiredSize"], it["maxSize"]) = (json!(5), json!(15), json!(20))
    });
    for (arguments, sizes, expected) in [
        ("apply", "desiredCapacity: 2", [5, 15, 20]),
        ("apply", "minSize: 1", [1, 15, 20]),
        ("apply", "minSize: 30", [30, 30, 30]),
        ("apply", "maxSize: 3", [3, 3, 3]),
        ("apply --replace g", "spot: true", [5, 15, 20]),
    ] {
        let lab = Lab::new(&built.read("world"));
        lab.converge_with(arguments, &spec(sizes));
        let group = lab.find("nodeGroups", "g");
        assert_eq!([&group["minSize"], &group["desiredSize"], &group["maxSize"]], expected, "{sizes}");
    }
}

#[test]
fn an_addon_keeps_the_values_that_others_set_before_and_after() {
    let lab = Lab::new("nodeGroups: [{name: old}]\naddons: [{name: vpc-cni, configurationValues: 'env: {BEFORE: a}'}]");
    let apply = |values: &str| {
        lab.converge(&bare(&format!("addons: [{{name: vpc-cni, {values}}}]")));
        let text = lab.find("addons", "vpc-cni")["configurationValues"].clone();
        serde_json::from_str::<Value>(text.as_str().unwrap_or("{}")).unwrap()
    };
    assert_eq!(apply("configurationValues: {env: {ONE: b}}"), json!({"env": {"BEFORE": "a", "ONE": "b"}}));
    lab.edit("addons", "vpc-cni", |it| it["configurationValues"] = json!("env: {BEFORE: a, ONE: b, AFTER: c}"));
    assert_eq!(
        apply("configurationValues: {env: {TWO: d}}"),
        json!({"env": {"BEFORE": "a", "AFTER": "c", "TWO": "d"}})
    );
    assert_eq!(apply(""), json!({"env": {"BEFORE": "a", "AFTER": "c"}}));
    assert_eq!(apply("configurationValues: {}"), json!({}));
}

#[test]
fn an_addon_keeps_the_associations_that_others_made() {
    let lab = Lab::new(&format!(
        "{RUNNING}roles: [{{name: theirs, trusts: [pod-identity]}}]\naddons: [{{name: eks-pod-identity-agent}}, \
         {{name: cert-manager}}, {{name: adot, podIdentityAssociations: [{{serviceAccount: adot-col-prom-metrics, roleArn: '{ACCOUNT}:role/theirs'}}]}}]"
    ));
    let association = "{serviceAccountName: adot-col-otlp-ingest, wellKnownPolicies: {autoScaler: true}}";
    lab.converge(&bare(&format!("addons: [{{name: adot, podIdentityAssociations: [{association}]}}]")));
    let associations = lab.world()["podIdentityAssociations"].to_string();
    assert_says(&associations, &["role/theirs", "adot-col-otlp-ingest"]);
}

#[test]
fn dropping_the_irsa_role_does_not_cancel_a_move_to_pod_identity() {
    let spec = |fields: &str| {
        file(&format!("{NODES}\niam: {{withOIDC: true}}\naddons: [{{name: aws-ebs-csi-driver, {fields}}}]"))
    };
    let lab = Lab::new("");
    lab.converge(&spec(""));
    lab.converge(&spec("useDefaultPodIdentityAssociations: true, serviceAccountRoleARN: none"));
    assert_eq!(lab.find("addons", "ebs")["serviceAccountRoleArn"], Value::Null);
    assert_eq!(lab.world()["podIdentityAssociations"][0]["serviceAccount"], "ebs-csi-controller-sa");
}

#[test]
fn moving_the_cni_to_pod_identity_does_not_widen_the_node_role() {
    let lab = Lab::new("");
    lab.converge(&file(&format!("{NODES}\niam: {{withOIDC: true}}")));
    let run =
        lab.converge(&file(&format!("{NODES}\naddons: [{{name: vpc-cni, useDefaultPodIdentityAssociations: true}}]")));
    assert_eq!(run.calls("AttachRolePolicy", "general"), Vec::<&Value>::new());
}

#[test]
fn a_role_that_something_else_may_use_is_spared() {
    let spec =
        bare("iam: {serviceAccounts: [{metadata: {name: a}, roleName: app, wellKnownPolicies: {autoScaler: true}}]}");
    let built = Lab::new("");
    built.converge(&spec);
    for field in ["serviceRoleARN", "fargatePodExecutionRoleARN"] {
        let lab = Lab::new(&built.read("world"));
        lab.converge_with("apply --prune", &bare(&format!("iam: {{{field}: '{ACCOUNT}:role/app'}}")));
        assert_eq!(lab.names("roles"), ["app"], "{field}");
    }
    let principal = json!({"Federated": format!("{ACCOUNT}:oidc-provider/green")});
    let theirs = json!({"Effect": "Allow", "Action": "sts:AssumeRoleWithWebIdentity", "Principal": principal});
    built.edit("roles", "app", |role| push(&mut role["trustPolicy"]["Statement"], theirs));
    assert_says(&built.converge_with("destroy", &spec).notice("spared"), &["not fitout's"]);
    assert_eq!(built.names("roles"), ["app"]);
}
