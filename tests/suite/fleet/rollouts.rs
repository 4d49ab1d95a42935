//! Rollouts, each cluster in a world of its own.

use std::time::Duration;

use fitout_access::Environment;
use fitout_cli::fleet::Fleet;
use fitout_functions::Function;
use fitout_model::fleet::{hub::Machine, layout::Target};
use fitout_runner::{Machines, Platform};
use fitout_sim::World;
use serde_json::{Value, json};

use crate::{fleet::triggers::*, installed::*, lab::*};

const CNI: &str = "addons: [{name: vpc-cni, version: '${CNI}', useDefaultPodIdentityAssociations: true}]";

pub fn target(name: &str, wave: u32) -> Value {
    json!({"name": name, "account": MEMBER, "region": "eu-west-1", "wave": wave})
}

/// Out of order, to show that the waves decide the order and the file only that of the report.
fn four() -> Vec<Value> {
    vec![target("late", 10), target("a", 2), target("canary", 1), target("b", 2)]
}

pub fn roll(lab: &Lab, targets: &[Value], flags: &str) -> Run {
    lab.write("cluster.yaml", bare(CNI));
    lab.write("targets", json!({"targets": targets}).to_string());
    lab.simulate(&format!("rollout cluster.yaml --targets targets --world world {flags}"))
}

pub fn statuses(run: &Run) -> Vec<&str> {
    run.report["clusters"].as_array().unwrap().iter().map(|it| it["status"].as_str().unwrap()).collect()
}

/// From its first write to its last.
pub fn span(run: &Run, cluster: &str) -> Option<(f64, f64)> {
    let times: Vec<f64> = run
        .trace
        .iter()
        .filter(|line| line["cluster"] == cluster && line["write"] == true)
        .map(|line| line["at"].as_f64().unwrap())
        .collect();
    Some((*times.first()?, *times.last()?))
}

#[test]
fn waves_run_in_order_and_a_second_rollout_passes_quickly() {
    let (lab, mut targets) = (Lab::new(""), four());
    targets[0]["variables"] = json!({"CNI": "1.18"});
    let run = roll(&lab, &targets, "--var CNI=1.19").succeeded();
    let [late, a, canary, b] = ["late", "a", "canary", "b"].map(|name| span(&run, name).unwrap());
    assert!(canary.1 < a.0.min(b.0) && a.0.max(b.0) < a.1.min(b.1) && a.1.max(b.1) < late.0);
    assert_eq!(
        run.report["clusters"][0],
        json!({"name": "late", "account": MEMBER, "region": "eu-west-1", "wave": 10, "status": "Succeeded", "problems": [], "changes": 3, "differences": 0, "run": run.report["clusters"][0]["run"]})
    );
    assert_eq!(run.requests("CreateAddon", "v1.18").len(), 1);
    assert!(roll(&lab, &targets, "--var CNI=1.19 --bake 0s").succeeded().wrote_nothing().seconds() < 10.0);

    let one_at_a_time = roll(&Lab::new(""), &targets, "--var CNI=1.19 --concurrency 1");
    assert!(span(&one_at_a_time, "a").unwrap().1 < span(&one_at_a_time, "b").unwrap().0);
}

fn failing(cluster: &str) -> Lab {
    Lab::new(&format!(
        "worlds: {{{cluster}: {{behaviour: {{faults: [{{operation: CreateRole, status: 403, code: AccessDenied}}]}}}}}}"
    ))
}

#[test]
fn a_failed_canary_leaves_every_later_wave_untouched() {
    let run = roll(&failing("canary"), &four(), "--var CNI=1.19");
    assert_says(&run.failed("rollout-failed"), &["canary", "3 were not started", "[access-denied]"]);
    assert_eq!(statuses(&run), ["Skipped", "Skipped", "Failed", "Skipped"]);
    assert!(run.trace.iter().all(|line| line["cluster"] == "canary"));
}

#[test]
fn a_failure_aborts_no_other_run_and_can_be_tolerated() {
    assert_eq!(
        statuses(&roll(&failing("a"), &four(), "--var CNI=1.19")),
        ["Skipped", "Failed", "Succeeded", "Succeeded"]
    );
    let run = roll(&failing("a"), &four(), "--var CNI=1.19 --tolerate 1");
    assert_eq!((statuses(&run), run.exit), (vec!["Succeeded", "Failed", "Succeeded", "Succeeded"], 1));
}

#[test]
fn a_wave_must_still_be_healthy_after_its_bake_time() {
    let sickly = "worlds: {canary: {behaviour: {addons: {vpc-cni: {degradesAfterSeconds: 300}}}}}";
    roll(&Lab::new(sickly), &four(), "--var CNI=1.19 --bake 1m").succeeded();
    let run = roll(&Lab::new(sickly), &four(), "--var CNI=1.19 --bake 10m");
    assert_eq!(
        (statuses(&run), &run.report["clusters"][2]["problems"][0]["code"]),
        (vec!["Skipped", "Skipped", "Failed", "Skipped"], &json!("unhealthy"))
    );

    let run = roll(&Lab::new(""), &four(), "--var CNI=1.19 --bake 10m").succeeded();
    assert!((1200.0..1800.0).contains(&run.seconds()), "two bakes, and none after the last wave");
}

#[test]
fn the_last_wave_gets_the_latest_that_the_canary_got_on_its_kubernetes_version() {
    let newer = "catalogue: {vpc-cni: {versions: [v1.20.4-eksbuild.2, v1.21.0-eksbuild.1]}}";
    let lab = Lab::new(&format!("worlds: {{late: {{{newer}}}, b: {{cluster: {{version: '1.34'}}, {newer}}}}}"));
    let run = roll(&lab, &four(), "--var CNI=latest").succeeded();
    let with_the_newer: Vec<&Value> =
        run.calls("CreateAddon", "v1.21").into_iter().map(|line| &line["cluster"]).collect();
    assert_eq!(with_the_newer, ["b"]);
}

#[test]
fn a_plan_groups_identical_diffs_and_goes_on_past_a_failure() {
    let (lab, mut targets) = (Lab::new(""), four());
    (targets[1]["account"], targets[1]["region"]) = (json!("444455556666"), json!("us-west-2"));
    assert_eq!(
        roll(&lab, &targets, "--var CNI=1.18 --plan").succeeded().wrote_nothing().report["groups"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    roll(&lab, &targets, "--var CNI=1.18").succeeded();

    (targets[0]["variables"], targets[2]["variables"]) = (json!({"CNI": "1.18"}), json!({"CNI": "9.9"}));
    let plan = roll(&lab, &targets, "--var CNI=1.19 --plan").wrote_nothing();
    assert_eq!(statuses(&plan), ["Succeeded", "Succeeded", "Refused", "Succeeded"]);
    let text = lab
        .command("rollout cluster.yaml --targets targets --world world --simulate --plan --var CNI=1.19")
        .output()
        .unwrap()
        .stdout;
    assert_says(
        &String::from_utf8(text).unwrap(),
        &[
            "2 clusters: a, b",
            "v1.18.6-eksbuild.1 → v1.19",
            "1 cluster: late",
            "Wave 2: 2 of 2 started",
            "Wave 1: 1 failed",
        ],
    );
}

#[test]
fn bad_targets_and_fleets_that_are_too_large_are_refused_before_any_cluster_is_touched() {
    let many = |count: u32, waves: u32| {
        (0..count).map(|index| target(&format!("c{index}"), index % waves)).collect::<Vec<_>>()
    };
    let with = |key: &str, value: Value| [four(), vec![json!({"name": "last", key: value})]].concat();
    for (targets, flags, code, says) in [
        (vec![], "--var CNI=1", "invalid-input", "no targets"),
        ([four(), four()].concat(), "--var CNI=1", "invalid-input", "repeats"),
        (with("account", json!(12)), "--var CNI=1", "invalid-input", "12 digits"),
        (with("wav", json!(1)), "--var CNI=1", "invalid-input", "wav"),
        (with("variables", json!({"CNI": "newest"})), "--var CNI=1", "invalid-value", "for last"),
        (four(), "", "unfilled-variable", "CNI"),
        (four(), "--var CNI=1 --concurrency 41", "invalid-input", "1 to 40"),
        (many(1001, 1), "--var CNI=1", "fleet-too-large", "at most 1000"),
        (many(600, 600), "--var CNI=1 --bake 1m", "fleet-too-large", "fewer waves"),
    ] {
        assert_says(&roll(&Lab::new(""), &targets, flags).refused(code), &[says]);
    }
}

struct Simulated(Fleet);

impl Platform for Simulated {
    fn environment(&self, function: Function, input: &Value) -> Environment {
        self.0.environment(Some(function), input)
    }
}

/// The worst case for the history: every run fails, and is looked at again after a bake.
#[tokio::test(start_paused = true)]
async fn the_largest_fleet_stays_inside_the_payload_and_history_limits() {
    let name = |index: u32| format!("{index:c<100}");
    let targets: Vec<Value> = (0..1000)
        .map(|index| json!({"name": name(index), "wave": index / 999, "variables": {"PAD": "x".repeat(4000)}}))
        .collect();
    let fleet = Fleet::of(
        vec![(
            Target { cluster: "other".into(), account: MEMBER.into(), region: "us-east-1".into() },
            World::default(),
            None,
        )],
        0,
    );
    let store = fleet.environment(None, &Value::Null).store;
    let request =
        json!({"run": {"spec": bare("")}, "targets": targets, "tolerate": 1000, "bakeSeconds": 1, "concurrency": 40});
    store.put("specs/fleet", request.to_string().into()).await.unwrap();
    let input = json!({"requestUri": store.uri_of("specs/fleet")});
    let finished =
        Machines::new(Duration::ZERO).unwrap().execute(Machine::Rollout, "fleet", input, &Simulated(fleet)).await;
    assert_says(&finished.outcome.unwrap_err().cause, &["1000 of 1000 clusters failed"]);
    assert!(
        finished.history_events < 24_000 && finished.largest_payload < 256 * 1024,
        "{} {}",
        finished.history_events,
        finished.largest_payload
    );
}

#[test]
fn clusters_of_one_account_share_its_iam_allowance_and_all_get_through() {
    let targets: Vec<Value> = (0..12).map(|index| target(&format!("c{index}"), 1)).collect();
    let run =
        roll(&Lab::new("behaviour: {iamCallsPerSecond: 3}"), &targets, "--var CNI=1.19 --concurrency 12").succeeded();
    assert!(run.trace.iter().any(|line| line["service"] == "iam" && line["status"] == 400));
}

#[tokio::test(start_paused = true)]
async fn targets_can_be_chosen_by_tag_among_the_enrolled_and_other_accounts_are_refused() {
    let hub = hub_with_blueprints("cluster: {tags: {'fitout:blueprint': standard, tier: gold, 'fitout:wave': '3'}}");
    hub.deliver(&from_member(event("schedule"))).await.unwrap();
    let roll = async |run: &str, mut input: Value| {
        input["run"] = json!({"blueprint": "standard"});
        hub.on(Machine::Rollout, run, input).await.outcome
    };
    let report = roll("gold", json!({"tags": {"tier": "gold"}})).await.unwrap();
    assert_eq!(
        [&report["clusters"][0]["wave"], &report["clusters"][0]["status"], &report["blueprint"]["name"]],
        [&json!(3), &json!("Succeeded"), &json!("standard")]
    );
    assert_says(
        &roll("silver", json!({"tags": {"tier": "silver"}})).await.unwrap_err().cause,
        &["no enrolled cluster"],
    );
    let elsewhere =
        json!({"targets": [target("demo", 1), {"name": "b", "account": "444455556666", "region": "eu-west-1"}]});
    assert_says(&roll("elsewhere", elsewhere).await.unwrap_err().cause, &["[account-not-allowed]"]);
}

#[test]
fn the_bake_also_looks_at_what_the_file_does_not_name_unless_that_was_unwell_before() {
    let canary = |addon: &str| Lab::new(&format!("{{foreignNodes: 1, selfManaged: [{{name: vpc-cni}}], {addon}}}"));
    let sickens =
        "addons: [{name: coredns, status: CREATING}], behaviour: {addons: {coredns: {degradesAfterSeconds: 300}}}";
    let run = roll(&canary(sickens), &[target("lone", 1)], "--var CNI=latest --bake 10m");
    assert_says(&run.failed("rollout-failed"), &["[unhealthy]"]);
    assert_eq!(run.report["clusters"][0]["problems"][0]["resource"], "coredns");
    let sick = "addons: [{name: coredns, status: CREATE_FAILED}]";
    roll(&canary(sick), &[target("lone", 1)], "--var CNI=latest --bake 10m").succeeded();
}

#[test]
fn a_world_for_no_target_is_refused() {
    assert_says(
        &roll(&Lab::new("worlds: {canry: {}}"), &four(), "--var CNI=1.19").refused("invalid-input"),
        &["canry"],
    );
}

fn enrolled_as_gold(live_tier: &str) -> Installed {
    let hub = hub_with_blueprints(&format!("cluster: {{tags: {{'fitout:blueprint': standard, tier: {live_tier}}}}}"));
    let target = json!({"cluster": "demo", "account": MEMBER, "region": "eu-west-1"});
    let record = json!({"format": 1, "target": target, "tags": {"fitout:blueprint": "standard", "tier": "gold"}});
    hub.put(&format!("enrolled/{MEMBER}/eu-west-1/demo.json"), &record.to_string());
    hub
}

#[tokio::test(start_paused = true)]
async fn a_cluster_whose_tags_have_changed_since_they_were_recorded_is_skipped() {
    let hub = enrolled_as_gold("silver");
    let input = json!({"run": {"blueprint": "standard"}, "tags": {"tier": "gold"}, "bakeSeconds": 1});
    let report = hub.on(Machine::Rollout, "gold", input).await.outcome.unwrap();
    assert_eq!((&report["clusters"][0]["status"], hub.writes()), (&json!("Skipped"), 0));
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_goes_during_the_bake_is_skipped() {
    let hub = enrolled_as_gold("gold");
    let input = json!({"run": {"blueprint": "standard"}, "tags": {"tier": "gold"}, "bakeSeconds": 7200});
    let vanish = async {
        tokio::time::sleep(Duration::from_secs(3600)).await;
        let gone = json!({"operation": "DescribeCluster", "status": 404, "code": "ResourceNotFoundException"});
        hub.simulator.set_behaviour(serde_json::from_value(json!({"faults": [gone]})).unwrap());
    };
    let report = tokio::join!(hub.on(Machine::Rollout, "gold", input), vanish).0.outcome.unwrap();
    assert!(report["clusters"][0]["status"] == "Skipped" && hub.writes() > 0, "{report}");
}

#[test]
fn plans_that_compete_for_a_small_allowance_keep_the_answers_that_they_have() {
    let lab = Lab::new("behaviour: {iamCallsPerSecond: 1}");
    lab.write("cluster.yaml", repository_file("examples/blueprints/standard.yaml"));
    let targets: Vec<Value> =
        (0..4).map(|index| json!({"name": format!("c{index}"), "account": MEMBER, "region": "us-east-1"})).collect();
    lab.write("targets", json!({"targets": targets}).to_string());
    lab.simulate("rollout cluster.yaml --targets targets --world world --plan --concurrency 40").succeeded();
}

#[test]
fn with_no_flag_a_wave_bakes_and_every_earlier_wave_is_looked_at_again() {
    let sickly = |after: u32| {
        Lab::new(&format!(
            "worlds: {{canary: {{behaviour: {{addons: {{vpc-cni: {{degradesAfterSeconds: {after}}}}}}}}}}}"
        ))
    };
    assert_eq!(statuses(&roll(&sickly(200), &four(), "--var CNI=1.19")), ["Skipped", "Skipped", "Failed", "Skipped"]);
    assert_eq!(
        statuses(&roll(&sickly(500), &four(), "--var CNI=1.19")),
        ["Skipped", "Succeeded", "Failed", "Succeeded"]
    );
    let tolerated = roll(&sickly(200), &four(), "--var CNI=1.19 --tolerate 1");
    assert_eq!(statuses(&tolerated), ["Succeeded", "Succeeded", "Failed", "Succeeded"], "it counts once");
}

#[test]
fn the_last_wave_gets_the_image_that_the_canary_got() {
    let lab = Lab::new("worlds: {late: {newestImage: '20260901'}}");
    lab.write("cluster.yaml", file("managedNodeGroups: [{name: general}]"));
    lab.write("targets", json!({"targets": [target("canary", 1), target("late", 2)]}).to_string());
    let run = lab.simulate("rollout cluster.yaml --targets targets --world world").succeeded();
    assert_eq!(run.requests("CreateNodegroup", "1.33.5-20260601").len(), 2);
    lab.edit_world(|all| {
        all["worlds"]
            .as_object_mut()
            .unwrap()
            .values_mut()
            .for_each(|world| world["cluster"]["version"] = json!("1.34"))
    });
    let run = lab.simulate("rollout cluster.yaml --targets targets --world world --upgrade").succeeded();
    assert_eq!(run.requests("UpdateNodegroupVersion", "1.34.5-20260601").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_apply_gets_the_blueprint_versions_and_image_of_its_plan() {
    let hub = hub_with_blueprints("");
    let input = |action: &str| json!({"run": {"action": action, "blueprint": "standard", "options": {"rollout": "approved"}}, "targets": [target("demo", 1)]});
    let plan = hub.on(Machine::Rollout, "plan", input("plan")).await.outcome.unwrap();
    hub.put("blueprints/standard.yaml", &file("managedNodeGroups: [{name: unseen}]"));
    hub.simulator.edit(|world| {
        world.newest_image = "20260901".into();
        world.catalogue =
            serde_json::from_value(json!({"vpc-cni": {"versions": ["v1.20.4-eksbuild.2", "v1.21.0-eksbuild.1"]}}))
                .unwrap();
    });
    assert_eq!(
        hub.on(Machine::Rollout, "apply", input("apply")).await.outcome.unwrap()["blueprint"],
        plan["blueprint"]
    );
    let built = json!([hub.calls("CreateAddon"), hub.calls("CreateNodegroup")]).to_string();
    assert!(
        ["unseen", "20260901", "v1.21.0"].iter().all(|it| !built.contains(it)) && built.contains("20260601"),
        "{built}"
    );
}
