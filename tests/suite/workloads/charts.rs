//! HelmRelease documents, with the simulator in Helm's place.

use serde_json::json;

use super::{assert_nothing_is_left, edit_object, release, with};
use crate::lab::{Lab, assert_says, file};

fn revisions(lab: &Lab, name: &str) -> usize {
    lab.find("helmReleases", name)["revisions"].as_array().unwrap().len()
}

#[test]
fn a_release_gets_a_revision_only_when_its_inputs_or_its_workloads_change() {
    let (lab, spec) = (Lab::new(""), with("", &[&release("shop", "values: {replicas: 2}")]));
    let run = lab.converge(&spec);
    assert_eq!((&run.resource("apps/shop")["kind"], revisions(&lab, "shop")), (&json!("HelmRelease"), 1));
    assert_says(&run.notice("not-rendered"), &["did not render"]);

    let edited = spec.replace("replicas: 2", "replicas: 3").replace("1.0.0", "1.1.0");
    let diff = lab.run("plan", &edited).diff("apps/shop").join("\n");
    assert_says(&diff, &["version 1.0.0 1.1.0 restartsPods", "values.replicas 2 3"]);
    lab.converge(&edited);
    edit_object(&lab, "shop", |it| it["spec"]["template"]["spec"]["containers"][0]["image"] = json!("other"));
    assert_says(&lab.converge(&edited).diff("apps/shop").join("\n"), &["changed by someone else"]);
    assert_eq!(revisions(&lab, "shop"), 3);
    lab.run("destroy", &edited).succeeded();
    assert_nothing_is_left(&lab);
}

#[test]
fn a_release_waits_for_what_it_depends_on_and_for_its_role_and_leaves_first() {
    let identity = "iam: {podIdentityAssociations: [{namespace: apps, serviceAccountName: shop, wellKnownPolicies: {externalDNS: true}}]}";
    let spec = with(identity, &[&release("shop", "dependsOn: [store, coredns]"), &release("store", "")]);
    let lab = Lab::new("");
    let run = lab.converge(&spec);
    let begins = run.became("shop", "deployed");
    assert!(begins >= run.became("store", "deployed") + 20.0 && begins >= run.active_at("coredns"));
    assert!(begins >= run.first_call("CreatePodIdentityAssociation", "shop"));
    let run = lab.run("destroy", &spec).succeeded();
    let at = |name: &str| run.trace.iter().position(|it| it["name"] == name && it["became"] == "DELETED").unwrap();
    assert!(at("shop") < at("store"));
}

#[test]
fn a_release_that_a_killed_helm_left_pending_is_repaired_and_one_that_failed_is_tried_again() {
    let spec = with("", &[&release("shop", "values: {a: 1}")]);
    let lab = Lab::new("behaviour: {helmReleases: {shop: [killed]}}");
    lab.converge(&spec);
    lab.edit_world(|world| world["behaviour"]["helmReleases"] = json!({"shop": ["killed", "failed"]}));
    let edited = spec.replace("a: 1", "a: 2");
    assert_says(&lab.apply(&edited).failed("chart-failed"), &["hooks failed"]);
    assert_eq!(lab.run("plan --exit-code", &edited).planned(), ["Update apps/shop"]);
    lab.converge(&edited);
    let live = lab.find("helmReleases", "shop");
    assert_eq!((&live["status"], &live["values"]), (&json!("deployed"), &json!({"a": 2})));
}

#[test]
fn a_release_of_someone_else_needs_adopting_and_outlives_a_destroy() {
    let lab = Lab::new("namespaces: [apps]\nhelmReleases: [{name: shop, namespace: apps}]");
    let spec = with("", &[&release("shop", "values: {a: 1}")]);
    assert_says(&lab.apply(&spec).succeeded().notice("foreign-differs"), &["--adopt shop"]);
    assert_eq!(revisions(&lab, "shop"), 1);
    lab.run("apply --adopt shop", &spec).succeeded();
    lab.apply(&spec).succeeded().wrote_nothing();
    lab.run("destroy", &spec).succeeded();
    assert_eq!(revisions(&lab, "shop"), 2);
}

#[test]
fn a_secret_value_is_looked_up_as_it_is_applied_and_kept_nowhere() {
    let values = "values: {password: '{{resolve:secretsmanager:shop:SecretString:password}}', token: '{{resolve:ssm:/shop/token}}'}";
    let spec = with("", &[&release("shop", values)]);
    let lab = Lab::new(
        r#"{"secrets": {"shop": "{\"password\": \"hunter2hunter2\"}"}, "parameters": {"/shop/token": "swordfish99"}}"#,
    );
    assert!(lab.run("plan", &spec).succeeded().calls("GetSecretValue", "").is_empty());
    let run = lab.converge(&spec);
    assert_eq!(run.requests("GetSecretValue", "shop").len(), 1);
    let kept = format!("{}{}{:?}", run.report, lab.world()["objects"], run.requests("ApplyHelmRelease", ""));
    assert!(!kept.contains("hunter2") && !kept.contains("swordfish"), "{kept}");
    assert_eq!(Lab::new("").apply(&spec).exit, 1, "a secret that does not exist");
}

#[test]
fn cilium_goes_in_before_the_nodes_that_wait_for_it_and_leaves_after_them() {
    let cilium = release("cilium", "beforeCompute: true");
    let spec = file(&format!(
        "addonsConfig: {{disableDefaultAddons: true}}\naddons: [{{name: coredns}}, {{name: kube-proxy}}]\nmanagedNodeGroups: [{{name: general}}]\n---\n{cilium}"
    ));
    let lab = Lab::new("");
    let run = lab.converge(&spec);
    assert!(run.became("cilium", "deployed") <= run.first_call("CreateNodegroup", ""));
    assert_eq!(run.statuses(["general", "apps/cilium", "coredns"]), ["Ready"; 3]);
    let run = lab.run("destroy", &spec).succeeded();
    assert!(run.became("cilium", "DELETED") > run.first_call("DeleteNodegroup", ""));
}

#[test]
fn a_release_that_cannot_be_meant_is_refused() {
    let shop = release("shop", "");
    for (documents, code, words) in [
        (vec![shop.replace("1.0.0", "'^1.0'")], "invalid-value", "exact version"),
        (vec![shop.replace("https://", "https://me:secret@")], "invalid-value", "no password"),
        (vec![shop.replace("https://", "http://")], "invalid-value", "https://"),
        (vec![release("shop", "values: {a: '{{resolve:vault:x}}'}")], "invalid-value", "resolve:ssm"),
        (vec![release("shop", "value: {}")], "unknown-field", "values"),
        (vec![release("shop", "dependsOn: [stor]"), release("store", "")], "dependency-missing", "stor"),
        (vec![release("a", "dependsOn: [b]"), release("b", "dependsOn: [a]")], "dependency-cycle", "apps/"),
        (vec![shop.clone(), shop.clone()], "duplicate", "shop"),
    ] {
        let documents = Vec::from_iter(documents.iter().map(String::as_str));
        assert_says(&Lab::new("").apply(&with("", &documents)).refused(code), &[words]);
    }
}

#[test]
fn a_saved_plan_installs_a_local_chart_as_it_was_approved() {
    let lab = Lab::new("");
    std::fs::create_dir(lab.folder.path().join("shop")).unwrap();
    lab.write("shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    let spec = with("", &["{apiVersion: fitout/v1, kind: HelmRelease, metadata: {name: shop}, spec: {chart: ./shop}}"]);
    lab.run("plan --out saved", &spec).succeeded();
    lab.write("shop/values.yaml", "a: 1");
    lab.simulate("apply saved --world world").succeeded();
    assert_says(&lab.run("plan", &spec).diff("default/shop").join("\n"), &["digest sha256:"]);
}
