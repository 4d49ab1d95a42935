//! Further documents in the file.

use serde_json::json;

use super::{assert_nothing_is_left, edit_object, object, with};
use crate::lab::{Lab, assert_says, push};

const SHOP: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}";
const SETTINGS: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}, data: {mode: fast}}";
const CART: &str =
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: cart, namespace: shop}, spec: {replicas: 2}}";
const WIDGETS: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, \
    spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true}]}}";
const WIDGET: &str =
    "{apiVersion: example.com/v1, kind: Widget, metadata: {name: one, namespace: shop}, spec: {size: 1}}";
const GP3: &str = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: gp3}, provisioner: ebs.csi.aws.com, parameters: {type: gp3}}";
const TOKEN: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: token, namespace: shop}, stringData: {key: hunter2hunter2}}";

#[test]
fn objects_are_applied_in_an_order_that_works_whatever_the_files_and_a_destroy_leaves_none() {
    let (lab, spec) = (Lab::new(""), with("", &[WIDGET, CART, SETTINGS, WIDGETS, GP3, SHOP]));
    let run = lab.converge(&spec);
    let at = |kind: &str| run.trace.iter().position(|it| it["operation"] == format!("Apply{kind}")).unwrap();
    assert!(at("Namespace") < at("ConfigMap") && at("ConfigMap") < at("Deployment"));
    assert!(at("CustomResourceDefinition") < at("Widget"));
    assert!(run.seconds() >= run.first_call("ApplyDeployment", "cart") + 20.0, "it waits for the pods");
    assert_eq!(run.resource("Deployment/shop/cart")["kind"], "Object");
    assert_eq!(run.statuses(["StorageClass/gp3", "Widget/shop/one"]), ["Ready", "Ready"]);
    lab.run("destroy", &spec).succeeded();
    assert_nothing_is_left(&lab);
}

#[test]
fn a_plan_shows_each_field_that_an_edit_or_someone_else_changed() {
    let lab = Lab::new("");
    lab.apply(&with("", &[SHOP, SETTINGS, CART])).succeeded();
    edit_object(&lab, "cart", |it| it["spec"] = json!({"replicas": 5, "paused": false}));
    let spec = with("", &[SHOP, &SETTINGS.replace("mode: fast", "speed: high"), CART]);
    let plan = lab.run("plan", &spec).succeeded().wrote_nothing();
    assert_says(&plan.diff("ConfigMap/shop/settings").join("\n"), &["data.speed null high", "data.mode fast null"]);
    assert_says(&plan.diff("Deployment/shop/cart").join("\n"), &["spec.replicas 5 2"]);
    lab.converge(&spec);
    assert_eq!(object(&lab, "ConfigMap", "settings")["data"], json!({"speed": "high"}));
    assert_eq!(object(&lab, "Deployment", "cart")["spec"], json!({"replicas": 2, "paused": false}));
}

#[test]
fn what_cannot_work_is_refused_before_any_write() {
    let lab = Lab::new("");
    lab.apply(&with("", &[GP3])).succeeded();
    let changed = GP3.replace("type: gp3", "type: io2");
    for (documents, code, words) in [
        (&[changed.as_str()][..], "immutable-field", "parameters.type"),
        (&[GP3, &CART.replace("Deployment", "Deploymnet")], "unknown-kind", "Deploymnet"),
        (&[GP3, SHOP, WIDGET], "unknown-kind", "example.com/v1"),
        (&[GP3, GP3], "duplicate", "gp3"),
        (&[&SETTINGS.replace("fast", "'cd ${DIR:-/tmp}'")], "unfilled-variable", "$${DIR:-/tmp}"),
        (&[&TOKEN.replace("hunter2hunter2", "'{{resolve:ssm:/a}}'")], "unsupported-field", "HelmRelease"),
        (&[GP3, "{apiVersion: v1, kind: ConfigMap, metadata: {}}"], "missing-field", "name"),
    ] {
        assert_says(&lab.apply(&with("", documents)).refused(code), &[words]);
    }
}

#[test]
fn a_workload_that_never_starts_fails_the_run_by_name() {
    let lab = Lab::new("behaviour: {unreadyWorkloads: [cart]}");
    assert_says(&lab.apply(&with("", &[SHOP, CART])).failed("timed-out"), &["Deployment/shop/cart"]);
}

#[test]
fn pruning_spares_what_holds_the_data_of_others_until_that_is_allowed() {
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": "shop"}});
    let lab = Lab::new("");
    lab.apply(&with("", &[SHOP, SETTINGS, WIDGETS, WIDGET, GP3])).succeeded();
    lab.edit_world(|world| {
        let theirs = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "theirs", "namespace": "default"}});
        push(&mut world["objects"], theirs);
        push(&mut world["objects"], claim);
    });
    let spec = with("", &[GP3]);
    assert_eq!(lab.apply(&spec).succeeded().calls("DeleteConfigMap", "settings").len(), 0);
    let run = lab.run("apply --prune", &spec);
    assert_eq!(run.harms(), [""; 0]);
    assert_says(&run.notice("spared"), &["theirs", "data", "--allow holds-data"]);
    let is_there = |kind, name| !object(&lab, kind, name).is_null();
    assert!(is_there("Widget", "theirs") && is_there("PersistentVolumeClaim", "data"));
    assert!(!is_there("Widget", "one") && !is_there("ConfigMap", "settings"));
    lab.run("apply --prune --allow holds-data", &spec);
    assert!(!is_there("Namespace", "shop") && !is_there("Widget", "theirs"));
}

#[test]
fn an_object_of_someone_else_is_neither_fought_over_nor_deleted() {
    for (marks, code) in [
        (
            json!({"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {"meta.helm.sh/release-name": "x", "meta.helm.sh/release-namespace": "shop"}}),
            "managed-elsewhere",
        ),
        (
            json!({"annotations": {"argocd.argoproj.io/tracking-id": "shop:/ConfigMap:shop/settings"}}),
            "managed-elsewhere",
        ),
        (json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}}), "managed-elsewhere"),
        (json!({}), "foreign-differs"),
    ] {
        let mut theirs = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": marks, "data": {"mode": "slow"}});
        (theirs["metadata"]["name"], theirs["metadata"]["namespace"]) = (json!("settings"), json!("shop"));
        let lab = Lab::new(&json!({"namespaces": ["shop"], "objects": [theirs]}).to_string());
        let spec = with("", &[SETTINGS]);
        assert_says(&lab.apply(&spec).succeeded().notice(code), &["ConfigMap/shop/settings"]);
        lab.run("destroy", &spec).succeeded();
        assert_eq!(object(&lab, "ConfigMap", "settings"), theirs);
    }
}

#[test]
fn a_secret_is_set_and_never_shown_or_read_by_a_plan() {
    let (lab, spec) = (Lab::new(""), with("", &[SHOP, TOKEN]));
    let first = lab.apply(&spec).succeeded();
    let plan = lab.run("plan --exit-code", &spec).succeeded();
    assert_says(&plan.notice("not-checked"), &["Secret/shop/token"]);
    assert!(plan.trace.iter().all(|it| !it["operation"].to_string().contains("Secret")));
    lab.apply(&spec).succeeded().wrote_nothing();
    let rotated = lab.apply(&spec.replace("hunter2hunter2", "swordfish99")).succeeded();
    assert_eq!(object(&lab, "Secret", "token")["data"]["key"], "c3dvcmRmaXNoOTk=");
    assert_eq!(
        (&rotated.resource("Secret/shop/token")["action"], &rotated.report["unchecked"]),
        (&json!("Update"), &json!([]))
    );
    for report in [first.report, plan.report, rotated.report].map(|it| it.to_string()) {
        assert!(["hunter2", "aHVudGVyMm", "swordfish", "c3dvcmRm"].iter().all(|it| !report.contains(it)), "{report}");
    }
    assert!(!object(&lab, "ClusterRole", "fitout-read").to_string().contains("secrets"));
}

#[test]
fn without_the_kubernetes_api_the_objects_are_handed_over() {
    let run = Lab::new("").run("apply --kubernetes skip", &with("", &[SHOP, SETTINGS])).succeeded();
    assert_eq!(run.report["manifests"].as_array().unwrap().len(), 2);
    assert!(run.calls("ApplyConfigMap", "").is_empty());
}

#[test]
fn what_kubectl_printed_elsewhere_leaves_that_clusters_own_fields_behind() {
    let printed = "{apiVersion: v1, kind: Service, metadata: {name: front, uid: a, finalizers: [a/b], ownerReferences: [{uid: b}]}, \
        spec: {clusterIP: 10.0.0.1, ports: [{port: '${PORT:-80}'}]}, status: {}}";
    let lab = Lab::new("");
    lab.converge(&with("", &[printed]));
    let live = object(&lab, "Service", "front").to_string();
    assert!(live.contains("80") && ["uid", "finalizers", "clusterIP"].iter().all(|it| !live.contains(it)), "{live}");
}
