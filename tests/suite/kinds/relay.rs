//! Reaching a private endpoint through a function in its VPC.

use serde_json::json;

use crate::{
    installed::{Installed, envelope},
    lab::{Lab, MANAGED, Run, WorldEdit, assert_says, file},
};

pub const PRIVATE: &str = "cluster: {kubernetesApi: private}\n";

pub fn with_objects() -> String {
    file(&format!(
        "iam: {{serviceAccounts: [{{metadata: {{name: app}}, attachPolicyARNs: ['{MANAGED}/AmazonSQSFullAccess']}}]}}
managedNodeGroups: [{{name: general}}]
---
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: settings}}, data: {{a: b}}}}
---
{{apiVersion: fitout/v1, kind: HelmRelease, metadata: {{name: shop}}, spec: {{chart: shop, repo: 'https://charts.example.com', version: 1.0.0}}}}"
    ))
}

fn relay_of(run: &Run) -> Vec<&str> {
    let relays = run.report["resources"].as_array().unwrap().iter().filter(|it| it["kind"] == "Relay");
    relays.map(|it| it["action"].as_str().unwrap()).collect()
}

fn built() -> Lab {
    let lab = Lab::new(PRIVATE);
    lab.apply(&with_objects()).succeeded();
    lab
}

#[test]
fn it_is_planned_made_used_for_everything_and_removed_in_order() {
    let (lab, spec) = (Lab::new(PRIVATE), with_objects());
    let plan = lab.run("plan --out plan.json", &spec).succeeded().wrote_nothing();
    assert_eq!(relay_of(&plan), ["Create"]);
    assert_says(&plan.report["unchecked"].to_string(), &["until the relay is up"]);
    lab.simulate("apply plan.json --world world").succeeded();
    assert_eq!([lab.names("helmReleases"), lab.names("functions")].map(|it| it.len()), [1, 1]);
    let again = lab.apply(&spec).succeeded().wrote_nothing();
    assert_eq!(again.report["unchecked"], json!([]));
    assert!(!lab.read("trace").contains("k8s-aws-v1"), "no token is traced");

    let replaced = lab
        .run("apply --replace general", &spec.replace("name: general", "name: general, instanceType: m6i.large"))
        .succeeded();
    assert!(!replaced.requests("EvictPod", "").is_empty());

    let run = lab.run("destroy", &spec).succeeded();
    let at = |operation: &str, text: &str| run.calls(operation, text).last().unwrap()["at"].as_f64().unwrap();
    let moments = [
        at("DeleteHelmRelease", ""),
        at("DeleteServiceAccount", ""),
        at("DeleteFunction", ""),
        at("DeleteSecurityGroup", ""),
        at("DeleteRole", "relay"),
    ];
    assert!(moments.is_sorted(), "{moments:?}");
    let world = lab.world();
    assert_eq!(["functions", "securityGroups", "networkInterfaces", "roles"].map(|it| &world[it]), [&json!([]); 4]);
    assert_eq!(world["cluster"]["admittedGroups"], json!([]));
    lab.run("destroy", &spec).succeeded().wrote_nothing();
}

#[test]
fn a_file_that_can_do_without_the_api_gets_none() {
    let run = Lab::new(PRIVATE).apply(&file("managedNodeGroups: [{name: general}]")).succeeded();
    assert!(relay_of(&run).is_empty());
}

#[test]
fn whatever_becomes_of_it_the_next_run_gets_through() {
    let edits: [(WorldEdit, &[&str]); 7] = [
        (|it| it["functions"][0]["state"] = json!("Inactive"), &[]),
        (
            |it| {
                (it["functions"][0]["state"], it["functions"][0]["due"]) =
                    (json!("Pending"), json!(it["clock"].as_f64().unwrap() + 400.0))
            },
            &[],
        ),
        (|it| it["functions"][0]["state"] = json!("Failed"), &["DeleteFunction", "CreateFunction"]),
        (|it| it["functions"] = json!([]), &["CreateFunction"]),
        (|it| it["cluster"]["admittedGroups"] = json!([]), &["AuthorizeSecurityGroupIngress"]),
        (|it| it["functions"][0]["codeSha256"] = json!("other"), &["UpdateFunctionCode"]),
        (
            |it| it["functions"][0]["variables"]["FITOUT_ENDPOINT"] = json!("https://elsewhere.example"),
            &["UpdateFunctionConfiguration"],
        ),
    ];
    let world = built().read("world");
    for (edit, writes) in edits {
        let lab = Lab::new(&world);
        lab.edit_world(edit);
        let run = lab.apply(&with_objects()).succeeded();
        assert_eq!(run.writes(), writes);
        assert_eq!(run.report["unchecked"], json!([]), "{writes:?}");
        if let Some(repair) = writes.first().filter(|it| it.starts_with("Update")) {
            let first_through =
                run.trace.iter().find(|line| line["service"] == "kubernetes" && line["caller"] != "").unwrap();
            assert!(
                run.first_call(repair, "") < first_through["at"].as_f64().unwrap(),
                "no token goes to it before the repair"
            );
        }
    }
}

#[test]
fn one_that_lambda_cannot_attach_is_tried_twice_and_says_why() {
    let run = Lab::new(&format!("{PRIVATE}behaviour: {{failingFunctions: 9}}")).apply(&with_objects());
    assert_says(&run.failed("relay-failed"), &["out of IP addresses"]);
    assert_eq!([run.calls("CreateNodegroup", "").len(), run.requests("CreateFunction", "").len()], [0, 2]);
}

#[test]
fn a_function_of_someone_elses_gets_no_token_and_stays() {
    let lab = built();
    lab.edit_world(|world| world["functions"][0]["tags"] = json!({}));
    let run = lab.apply(&with_objects());
    run.failed("name-taken");
    assert!(run.trace.iter().all(|line| line["service"] != "kubernetes" || line["caller"] == ""));
}

#[test]
fn it_goes_with_a_prune_once_the_endpoint_is_open() {
    let lab = built();
    lab.edit_world(|world| {
        (world["cluster"]["kubernetesApi"], world["cluster"]["endpointPrivateAccess"]) =
            (json!("needsAccessEntry"), json!(true))
    });
    lab.apply(&with_objects()).succeeded().wrote_nothing().notice("left-the-file");
    assert_eq!(relay_of(&lab.run("apply --prune", &with_objects()).succeeded()), ["Delete"]);
}

#[test]
fn a_destroy_makes_one_if_it_has_to_and_takes_it_away_again() {
    let lab = Lab::new("cluster: {kubernetesApi: needsAccessEntry}");
    lab.apply(&with_objects()).succeeded();
    lab.edit_world(|world| world["cluster"]["kubernetesApi"] = json!("private"));
    assert_eq!(relay_of(&lab.run("destroy", &with_objects()).succeeded()), ["Create", "Delete"]);
    assert_eq!(["functions", "helmReleases", "roles"].map(|it| lab.names(it).len()), [0; 3]);
}

#[test]
fn with_no_way_to_make_one_the_run_says_at_once_what_to_do() {
    let run = Lab::new("cluster: {kubernetesApi: unreachable}").apply(&with_objects());
    assert_eq!(run.exit, 2);
    assert_says(&run.finding("problems", "kubernetes-unreachable"), &["through an installation", "--kubernetes skip"]);
}

#[tokio::test(start_paused = true)]
async fn a_hub_reaches_it_under_the_default_boundary() {
    let hub = Installed::new(PRIVATE, json!({}));
    hub.execute("first", envelope(&with_objects().replace("us-east-1", "eu-west-1"))).await.outcome.unwrap();
    let world = hub.simulator.world();
    let role = world.roles.iter().find(|it| it.name.contains("relay")).unwrap();
    assert!(role.permissions_boundary.is_some() && world.helm_releases.len() == 1);
}
