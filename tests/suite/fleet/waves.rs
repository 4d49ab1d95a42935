//! How a rollout spends its time: its places, its pace, and waiting for a person. Also upgrading a fleet.

use std::time::Duration;

use fitout_model::fleet::{hub::Machine, layout::answer_key};
use serde_json::{Value, json};

use super::{
    rollouts::{roll, span, statuses, target},
    triggers::hub_with_blueprints,
};
use crate::{
    lab::{Lab, assert_says},
    runs::hops::{GROUPS, at},
};

#[test]
fn a_slow_cluster_holds_only_its_own_place() {
    let lab = Lab::new("worlds: {slow: {behaviour: {addons: {vpc-cni: {seconds: 1500}}}}}");
    let targets = ["slow", "a", "b", "c"].map(|name| target(name, 1));
    let run = roll(&lab, &targets, "--var CNI=1.19 --concurrency 2 --bake 0s").succeeded();
    assert!(span(&run, "c").unwrap().1 < 600.0 && run.seconds() > 1500.0);
}

#[test]
fn the_runs_of_one_account_are_spaced_so_that_iam_throttles_few_calls() {
    let targets: Vec<Value> = (0..30).map(|index| target(&format!("c{index}"), 1)).collect();
    let run = roll(&Lab::new("behaviour: {iamCallsPerSecond: 10}"), &targets, "--var CNI=1.19 --concurrency 30");
    let run = run.succeeded();
    let calls: Vec<&Value> = run.trace.iter().filter(|line| line["service"] == "iam").collect();
    let throttled = calls.iter().filter(|line| line["status"] == 400).count();
    assert!(throttled * 20 < calls.len(), "{throttled} of {}", calls.len());
}

#[test]
fn one_edit_upgrades_a_fleet_wave_by_wave() {
    let lab = Lab::new("cluster: {version: '1.32'}");
    lab.write("targets", json!({"targets": [target("late", 2), target("canary", 1)]}).to_string());
    let roll = |version: &str, flags: &str| {
        lab.write("cluster.yaml", at(version, GROUPS));
        lab.simulate(&format!("rollout cluster.yaml --targets targets --world world {flags}"))
    };
    roll("1.32", "").succeeded();
    let built = lab.read("world");
    let run = roll("1.34", "--upgrade --approve-waves").succeeded();
    assert_eq!(run.requests("UpdateClusterVersion", "").len(), 4);
    assert!(span(&run, "canary").unwrap().1 + 300.0 < span(&run, "late").unwrap().0);
    roll("1.34", "--upgrade").succeeded().wrote_nothing();

    lab.write("world", built);
    lab.edit_world(|all| {
        let mut worlds = all["worlds"].as_object_mut().unwrap().iter_mut();
        let (_, canary) = worlds.find(|(key, _)| key.contains("canary")).unwrap();
        canary["insights"] = json!([{"name": "Deprecated APIs", "kubernetesVersion": "1.34"}]);
    });
    let run = roll("1.34", "--upgrade");
    assert_says(&run.failed("rollout-failed"), &["[insight-failed]"]);
    assert_eq!(statuses(&run), ["Skipped", "Failed"]);
}

#[tokio::test(start_paused = true)]
async fn a_later_wave_waits_for_an_answer_and_only_a_yes_starts_it() {
    for (answer, ends_with) in [(Some("true"), "cluster-not-found"), (Some("false"), "declined"), (None, "nobody")] {
        let hub = hub_with_blueprints("");
        let targets = [target("demo", 1), target("missing", 2)];
        let input = json!({"run": {"blueprint": "standard"}, "targets": targets, "approveWaves": true});
        let person = async {
            tokio::time::sleep(Duration::from_secs(3 * 3600)).await;
            let asked_about = hub.calls("DescribeCluster").iter().any(|it| it["request"]["name"] == "missing");
            assert!(hub.writes() > 0 && !asked_about);
            answer.inspect(|answer| hub.put(&answer_key("waves", 2), answer));
        };
        let finished = tokio::join!(hub.on(Machine::Rollout, "waves", input), person).0;
        assert_says(&finished.outcome.unwrap_err().cause, &[ends_with]);
        assert!(finished.history_events < 25_000, "{}", finished.history_events);
    }
}
