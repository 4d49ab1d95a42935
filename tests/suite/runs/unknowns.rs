//! A read that fails, is denied or makes no sense is never taken for an absence.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    lab::*,
    runs::teardown::{everything, ours},
};

fn operations(run: &Run, are_writes: bool) -> BTreeSet<String> {
    let calls = run.trace.iter().filter(|line| line["write"] == are_writes);
    calls.map(|line| line["operation"].as_str().unwrap().to_owned()).collect()
}

fn fail(lab: &Lab, fault: Value) {
    lab.edit_world(|world| world["behaviour"]["faults"] = json!([fault]));
}

/// Spoils each kind of read that the run makes, in turn. With the status 200, the body is that of an error.
fn spoiling_each_read(arguments: &str, spec: &str, judge: impl Fn(&str, &Run, &Lab)) {
    let built = Lab::new("");
    built.apply(&everything()).succeeded();
    let world = built.read("world");
    let clean = built.run(arguments, spec).succeeded();
    let mut reads = operations(&clean, false);
    // These change no resource, so the trace does not count them as writes. A 200 for one is AWS's word that it was done.
    reads.retain(|name| !["PutParameter", "DeleteParameter"].contains(&name.as_str()));
    assert!(reads.len() > 15, "{reads:?}");
    for (read, status) in reads.iter().flat_map(|read| [(read, 403), (read, 200)]) {
        let (lab, what) = (Lab::new(&world), format!("{read} with {status}"));
        fail(&lab, json!({"operation": read, "status": status, "code": "AccessDenied"}));
        let run = lab.run(&format!("{arguments} --timeout 5m"), spec);
        assert_eq!(run.harms(), Vec::<&str>::new(), "{what}");
        let unplanned = &operations(&run, true) - &operations(&clean, true);
        assert_eq!(unplanned, BTreeSet::new(), "{what}");
        assert!(!run.report["problems"].to_string().contains("\"internal\""), "{what}: {:#}", run.report["problems"]);
        judge(&what, &run, &lab);
    }
}

#[test]
fn no_spoilt_read_makes_a_rerun_write() {
    spoiling_each_read("apply", &everything(), |what, run, _| assert!(run.writes().is_empty(), "{what}"));
}

#[test]
fn no_spoilt_read_lets_a_destroy_succeed_with_something_left() {
    spoiling_each_read("destroy", &everything(), |what, run, lab| {
        let left = ours(&lab.world());
        assert!(run.exit != 0 || left.is_empty(), "{what} left {left:?}");
    });
}

#[test]
fn a_destroy_waits_out_a_short_outage_and_fails_on_a_long_one() {
    let spec = file("iam: {serviceAccounts: [{metadata: {name: cart}, wellKnownPolicies: {autoScaler: true}}]}");
    let lab = Lab::new("");
    lab.converge(&spec);
    fail(&lab, json!({"operation": "ListServiceAccounts", "status": 503}));
    assert_says(&lab.run("destroy", &spec).failed("aws-unavailable"), &["ListServiceAccounts"]);
    assert!(lab.find("roles", "cart").is_object() && lab.find("serviceAccounts", "cart").is_object());

    fail(&lab, json!({"operation": "ListServiceAccounts", "status": 503, "times": 8}));
    lab.converge_with("destroy", &spec);
    assert_eq!(ours(&lab.world()), Vec::<String>::new());
}

#[test]
fn credentials_stay_while_the_pods_cannot_be_listed() {
    let nodes = "managedNodeGroups: [{name: general}]";
    let association = "{namespace: shop, serviceAccountName: cart, wellKnownPolicies: {autoScaler: true}}";
    let lab = Lab::new("");
    lab.converge(&file(&format!("{nodes}\niam: {{podIdentityAssociations: [{association}]}}")));
    lab.edit_world(|world| world["cluster"]["kubernetesApi"] = json!("unreachable"));

    let run = lab.run("apply --prune", &file(nodes)).succeeded().wrote_nothing();
    assert_says(&run.notice("spared"), &["shop/cart", "eks-pod-identity-agent", "--allow pods-unknown"]);
    let run = lab.converge_with("apply --prune --allow pods-unknown", &file(nodes));
    assert_eq!(run.requests("DeletePodIdentityAssociation", "").len(), 1);
}

#[test]
fn a_template_whose_name_looks_like_an_id_is_found() {
    let lab = Lab::new(
        "cluster: {version: '1.32'}\n\
         launchTemplates: [{id: lt-0123456789abcdef0, name: lt-workers, versions: [{data: {InstanceType: m5.large}}]}]",
    );
    let spec = file("managedNodeGroups: [{name: general, launchTemplate: {id: lt-0123456789abcdef0}}]");
    lab.converge(&spec);
    lab.edit_world(|world| world["cluster"]["version"] = json!("1.33"));
    lab.converge_with("apply --upgrade", &spec);
    assert_eq!(lab.find("nodeGroups", "general")["version"], "1.33");
}

#[test]
fn a_role_with_its_own_name_an_edited_description_and_no_user_is_still_destroyed() {
    let account = "{metadata: {name: cart}, roleName: cart, roleOnly: true, wellKnownPolicies: {autoScaler: true}}";
    let lab = Lab::new("");
    lab.converge(&bare(&format!("iam: {{serviceAccounts: [{account}]}}")));
    lab.edit("roles", "cart", |role| role["description"] = json!("Ours"));
    lab.converge_with("destroy", &bare(""));
    assert_eq!(ours(&lab.world()), Vec::<String>::new());
}
