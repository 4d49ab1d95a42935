//! Auto Mode, on a new cluster and on one that exists.

use std::collections::BTreeSet;

use serde_json::json;

use super::vpc::{EMPTY_ACCOUNT, assert_nothing_is_left, new_cluster};
use crate::lab::{ACCOUNT, Lab, assert_says, file};

const ON: &str = "autoModeConfig: {enabled: true}";
const THEIRS: &str = "roles: [{name: cluster-role, policies: ['arn:aws:iam::aws:policy/AmazonEKSClusterPolicy'], trustPolicy: \
    {Version: '2012-10-17', Statement: [{Effect: Allow, Principal: {Service: eks.amazonaws.com}, Action: 'sts:AssumeRole'}]}}]";

#[test]
fn a_new_cluster_gets_it_with_its_roles_and_none_of_the_default_add_ons() {
    let (lab, spec) = (Lab::new(EMPTY_ACCOUNT), new_cluster(ON));
    let run = lab.converge_with("apply --create-cluster", &spec);
    let compute = &run.request("CreateCluster", "")["computeConfig"];
    assert_eq!(compute["nodePools"], json!(["general-purpose", "system"]));
    assert_says(&lab.find("roles", "auto-node")["policies"].to_string(), &["WorkerNodeMinimalPolicy", "PullOnly"]);
    assert!(lab.names("addons").is_empty());
    let subnets = lab.world()["vpcStack"]["subnets"].clone();
    let private =
        subnets.as_array().unwrap().iter().filter(|it| it["route"] == "nat").map(|it| it["id"].as_str().unwrap());
    let given = run.request("CreateCluster", "")["resourcesVpcConfig"]["subnetIds"].as_array().unwrap();
    assert_eq!(BTreeSet::from_iter(given.iter().map(|it| it.as_str().unwrap())), private.collect());
    // Its nodes still need their role.
    assert!(lab.run("apply --prune", &new_cluster("")).succeeded().calls("DeleteRole", "").is_empty());
    lab.run("destroy --delete-cluster", &spec).succeeded();
    assert_nothing_is_left(&lab.world());
}

#[test]
fn it_is_turned_on_freely_and_off_only_with_its_code() {
    let lab = Lab::new(EMPTY_ACCOUNT);
    lab.run("apply --create-cluster", &new_cluster("addonsConfig: {disableDefaultAddons: true}")).succeeded();
    lab.run("plan --out plan.json", &new_cluster(ON)).succeeded();
    let run = lab.simulate("apply plan.json --world world").succeeded();
    assert!(run.first_call("AttachRolePolicy", "ComputePolicy") < run.first_call("UpdateClusterConfig", ""));
    lab.apply(&new_cluster(ON)).succeeded().wrote_nothing();
    for body in [
        "autoModeConfig: {enabled: true, nodePools: [system]}",
        "addonsConfig: {disableDefaultAddons: true}\nautoModeConfig: {enabled: false}",
    ] {
        assert_says(&lab.apply(&new_cluster(body)).refused("auto-mode-off"), &["destroys its instances"]);
        lab.converge_with("apply --allow auto-mode-off", &new_cluster(body));
    }
    assert_eq!(lab.world()["cluster"]["autoMode"], false);
}

#[test]
fn a_cluster_of_someone_elses_needs_adopting_and_so_does_its_role() {
    let lab = Lab::new(&format!("cluster: {{roleArn: '{ACCOUNT}:role/cluster-role'}}\n{THEIRS}"));
    let spec = file(&format!("{ON}\naddonsConfig: {{disableDefaultAddons: true}}"));
    assert_eq!(
        lab.apply(&spec).succeeded().wrote_nothing().report["differences"][0]["field"],
        "autoModeConfig.enabled"
    );
    assert_says(
        &lab.run("apply --adopt cluster", &spec).refused("node-role-incomplete"),
        &["AmazonEKSComputePolicy", "--adopt cluster-role"],
    );
    lab.converge_with("apply --adopt cluster --adopt cluster-role", &spec);
    assert_eq!(lab.world()["cluster"]["autoMode"], true);
    lab.run("apply --prune", &spec).succeeded().wrote_nothing();
}

#[test]
fn mistakes_are_named() {
    for (settings, code) in [
        ("{enabled: true, nodePools: [gpu]}", "invalid-value"),
        ("{nodePools: [system]}", "missing-field"),
        (&format!("{{enabled: true, nodePools: [], nodeRoleARN: '{ACCOUNT}:role/a'}}"), "conflicting-fields"),
        (&format!("{{enabled: true, nodeRoleARN: '{ACCOUNT}:role/a'}}"), "role-not-found"),
    ] {
        Lab::new(EMPTY_ACCOUNT)
            .run("apply --create-cluster", &new_cluster(&format!("autoModeConfig: {settings}")))
            .refused(code);
    }
}
