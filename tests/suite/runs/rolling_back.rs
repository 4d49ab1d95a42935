//! Going back to the version before an upgrade.

use serde_json::json;

use super::hops::{GROUPS, at, built, moves};
use crate::lab::{Lab, WorldEdit, assert_says, push};

fn upgraded(from: &str, to: &str) -> Lab {
    let lab = built(from, GROUPS);
    lab.run("apply --upgrade", &at(to, GROUPS)).succeeded();
    lab
}

#[test]
fn only_the_flag_goes_back_and_it_takes_nodes_then_addons_then_the_control_plane() {
    let lab = upgraded("1.32", "1.33");
    let spec = at("1.32", GROUPS).replace("name: demo", "name: demo, rollbackConfig: {timeoutMinutes: 180}");
    for flags in ["", "--upgrade"] {
        assert_says(
            &lab.run(&format!("apply {flags}"), &spec).succeeded().wrote_nothing().notice("cluster-version-differs"),
            &["--rollback"],
        );
    }
    let run = lab.converge_with("apply --rollback", &spec);
    assert_eq!(moves(&run), ["a 1.32", "b 1.32", "kube-proxy v1.32.0", "cluster 1.32"]);
    assert_eq!(run.request("UpdateClusterVersion", "")["rollbackConfig"]["timeoutMinutes"], 180);
    lab.run("plan --exit-code", &spec).succeeded();
}

#[test]
fn an_addon_that_eks_takes_only_afterwards_goes_back_last() {
    let lab = upgraded("1.35", "1.36");
    let all = moves(&lab.converge_with("apply --rollback", &at("1.35", GROUPS)));
    let place = |name: &str| all.iter().rposition(|it| it.starts_with(name)).unwrap();
    assert!(place("kube-proxy") < place("cluster") && place("cluster") < place("coredns"), "{all:?}");
}

#[test]
fn a_rollback_that_eks_would_refuse_or_that_would_strand_nodes_writes_nothing() {
    let cases: [(WorldEdit, &str, &str); 4] = [
        (|it| it["clock"] = json!(8 * 86_400), "rollback-unavailable", "within 7 days"),
        (|it| it["updates"] = json!([]), "rollback-unavailable", "was not upgraded"),
        (|it| it["cluster"]["supportType"] = json!("STANDARD"), "rollback-unavailable", "supportType: EXTENDED"),
        (|it| push(&mut it["nodeGroups"], json!({"name": "theirs"})), "version-skew", "theirs stays at 1.32"),
    ];
    let world = upgraded("1.31", "1.32").read("world");
    for (edit, code, words) in cases {
        let lab = Lab::new(&world);
        lab.edit_world(edit);
        assert_says(&lab.run("apply --rollback", &at("1.31", GROUPS)).refused(code), &[words]);
    }
    assert_says(
        &Lab::new(&world).run("apply --rollback", &at("1.30", GROUPS)).refused("invalid-value"),
        &["by one minor"],
    );
}

#[test]
fn an_unknown_insight_stops_a_rollback_before_any_node_moves() {
    let lab = upgraded("1.32", "1.33");
    lab.edit_world(|world| {
        world["insights"] = json!([{"name": "New fields", "category": "ROLLBACK_READINESS", "status": "UNKNOWN"}])
    });
    let run = lab.run("apply --rollback", &at("1.32", GROUPS));
    assert_says(&run.failed("insight-failed"), &["New fields"]);
    assert_eq!(run.writes(), ["StartInsightsRefresh"]);
    assert_eq!(
        lab.converge_with("apply --rollback --allow insight-failed", &at("1.32", GROUPS))
            .request("UpdateClusterVersion", "")["force"],
        true
    );
}

#[test]
fn a_group_that_is_still_on_its_way_up_is_waited_for_and_taken_back() {
    let lab = built("1.32", GROUPS);
    lab.edit_world(|world| world["behaviour"]["nodeGroups"] = json!({"a": {"rollSeconds": 1000}}));
    lab.run("apply --upgrade --timeout node-group=1m", &at("1.33", GROUPS)).failed("timed-out");
    assert_eq!(
        moves(&lab.converge_with("apply --rollback", &at("1.32", GROUPS))),
        ["a 1.32", "kube-proxy v1.32.0", "cluster 1.32"]
    );
}

#[test]
fn a_cluster_goes_back_only_once_and_is_told_when_the_window_is_closing() {
    let lab = upgraded("1.32", "1.34");
    let late = Lab::new(&lab.read("world"));
    late.edit_world(|world| world["clock"] = json!(7 * 86_400));
    assert_says(&late.run("plan --rollback", &at("1.33", GROUPS)).notice("rollback-unavailable"), &["7 days end in"]);
    lab.run("apply --rollback", &at("1.33", GROUPS)).succeeded();
    assert_says(&lab.run("apply --rollback", &at("1.32", GROUPS)).refused("rollback-unavailable"), &["rolled back"]);
}

#[test]
fn a_group_that_is_still_on_its_way_back_is_waited_for_and_brought_up_again() {
    for (version, expected) in [("1.33", &["a 1.33"][..]), ("1.34", &["a 1.33", "cluster 1.34"])] {
        let lab = upgraded("1.32", "1.33");
        lab.edit_world(|world| world["behaviour"]["nodeGroups"] = json!({"a": {"rollSeconds": 1000}}));
        lab.run("apply --rollback --timeout node-group=1m", &at("1.32", GROUPS)).failed("timed-out");
        let all = moves(&lab.converge_with("apply --upgrade", &at(version, GROUPS)));
        assert_eq!(all[..expected.len()], *expected);
        assert_eq!(lab.find("nodeGroups", "a")["version"], version);
    }
}
