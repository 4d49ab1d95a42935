//! Emptying a node group before it is deleted.

use serde_json::json;

use crate::lab::{Lab, Run, assert_says, file};

const BOTH: &str = "managedNodeGroups: [{name: old}, {name: new}]";

fn with_two_groups(world: &str) -> Lab {
    let lab = Lab::new(world);
    lab.apply(&file(BOTH)).succeeded();
    lab
}

fn without_the_old() -> String {
    file("managedNodeGroups: [{name: new}]")
}

fn ended_pods(run: &Run) -> bool {
    run.trace.iter().any(|line| line["became"] == "ENDED_WITH_ITS_NODE")
}

#[test]
fn a_prune_and_a_replace_cordon_every_node_and_empty_one_at_a_time() {
    let replaced = file(&BOTH.replace("name: old", "name: old, instanceType: m6i.large"));
    for (flags, spec) in [("--prune", without_the_old()), ("--replace old", replaced)] {
        let run = with_two_groups("cluster: {kubernetesApi: needsAccessEntry}")
            .converge_with(&format!("apply {flags}"), &spec);
        let of_the_drain = |it: &String| ["PatchNode", "EvictPod", "DeleteNodegroup"].contains(&it.as_str());
        assert_eq!(
            run.writes().into_iter().filter(of_the_drain).collect::<Vec<_>>(),
            ["PatchNode", "PatchNode", "EvictPod", "EvictPod", "DeleteNodegroup"]
        );
        let times: Vec<f64> = run.calls("EvictPod", "").iter().map(|it| it["at"].as_f64().unwrap()).collect();
        assert!(times[1] - times[0] >= 4.0 && !ended_pods(&run), "{times:?}");
    }
}

#[test]
fn a_budget_stops_it_and_only_fitouts_cordon_is_taken_off() {
    let lab = with_two_groups("behaviour: {nodeGroups: {old: {blocksEviction: true}}}");
    let run = lab.run("apply --prune", &without_the_old());
    assert_says(&run.failed("drain-blocked"), &["the pod default/app-i-", "budget default/app-on-old", "--force"]);
    assert_eq!((run.calls("DeleteNodegroup", "").len(), &lab.find("nodeGroups", "old")["cordoned"]), (0, &json!({})));

    let theirs = json!({run.request("PatchNode", "")["name"].as_str().unwrap(): {}});
    lab.edit("nodeGroups", "old", |group| group["cordoned"] = theirs.clone());
    assert!(lab.run("apply --prune --timeout drain=1m", &without_the_old()).seconds() < 100.0);
    assert_eq!(lab.find("nodeGroups", "old")["cordoned"], theirs);
    assert!(ended_pods(&lab.converge_with("apply --prune --force", &without_the_old())));
}

#[test]
fn a_replace_that_was_blocked_is_finished_by_a_plain_apply() {
    let (lab, spec) = (
        with_two_groups("behaviour: {nodeGroups: {old: {blocksEviction: true}}}"),
        file(&BOTH.replace("name: old", "name: old, spot: true")),
    );
    lab.run("apply --replace old", &spec).failed("drain-blocked");
    lab.edit_world(|world| world["behaviour"]["nodeGroups"] = json!({}));
    let run = lab.converge(&spec);
    assert_eq!(
        (run.requests("DeleteNodegroup", "").len(), run.calls("CreateNodegroup", "").len(), ended_pods(&run)),
        (1, 0, false)
    );
}

#[test]
fn with_no_way_to_the_api_only_force_or_a_destroy_deletes_a_group() {
    let lab = with_two_groups("cluster: {kubernetesApi: unreachable}");
    for flags in ["", "--kubernetes skip"] {
        assert_says(
            &lab.run(&format!("apply --prune {flags}"), &without_the_old()).refused("kubernetes-unreachable"),
            &["drain the node group old", "--force"],
        );
    }
    lab.run("apply --prune --force", &without_the_old()).succeeded();
    assert_eq!(lab.run("destroy", &without_the_old()).requests("DeleteNodegroup", "").len(), 1);
}
