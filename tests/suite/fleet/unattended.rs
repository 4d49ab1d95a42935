//! A run that nobody watches does only what a person has approved for that cluster.

use serde_json::{Value, json};

use crate::{fleet::triggers::*, installed::*, lab::*};

const REPAIRED: &str =
    "cluster: {tags: {'fitout:blueprint': standard, 'fitout:repair': 'true', 'fitout:upgrade': 'true'}}";

fn blueprint(lab: &Lab, max_size: &str) -> String {
    let text = file(&format!("managedNodeGroups: [{{name: general, minSize: 1, maxSize: {max_size}}}]"));
    lab.write("standard.yaml", &text);
    text
}

/// Each event is another, and none is later than the last run.
fn send(lab: &Lab, mut event: Value) -> Run {
    event["id"] = json!(lab.read("world").len().to_string());
    lab.write("event.json", event.to_string());
    lab.simulate("trigger event.json --blueprints . --world world")
}

fn max_size(lab: &Lab) -> Value {
    lab.find("nodeGroups", "general")["maxSize"].clone()
}

fn drift(lab: &Lab) {
    lab.edit("nodeGroups", "general", |group| group["maxSize"] = json!(99));
}

fn tells_of_drift(run: &Run) -> bool {
    !run.requests("PutEvents", "fitout Drift Detected").is_empty()
}

fn fitted_out() -> Lab {
    let lab = Lab::new(REPAIRED);
    blueprint(&lab, "6");
    send(&lab, event("tag-cluster")).succeeded();
    lab
}

#[test]
fn no_event_ships_a_newer_blueprint_and_a_request_does() {
    let lab = fitted_out();
    blueprint(&lab, "2");
    let run = send(&lab, event("schedule")).succeeded().wrote_nothing();
    assert!(tells_of_drift(&run) && run.notice("blueprint-changed").contains("rollout"));
    for name in ["schedule", "tag-cluster", "create-cluster", "upgrade-cluster"] {
        drift(&lab);
        send(&lab, event(name)).succeeded();
        assert_eq!(max_size(&lab), 6, "{name}");
    }
    assert_eq!(lab.find("nodeGroups", "general")["version"], "1.34");
    send(&lab, event("run-requested")).succeeded();
    drift(&lab);
    assert!(!send(&lab, event("schedule")).succeeded().report["notices"].to_string().contains("blueprint-changed"));
    assert_eq!(max_size(&lab), 2);
}

#[test]
fn repair_restores_the_variables_and_options_of_a_rollout_for_each_of_its_clusters() {
    let lab = Lab::new(&format!("{REPAIRED}\nselfManaged: [{{name: cilium}}]"));
    blueprint(&lab, "'${SIZE}'");
    lab.write("targets", "targets: [{name: demo, variables: {SIZE: 4}}, {name: shop, variables: {SIZE: 7}}]");
    lab.simulate("rollout --blueprint standard --blueprints . --targets targets --world world --cni external")
        .succeeded();
    lab.edit_world(|all| {
        all["worlds"]
            .as_object_mut()
            .unwrap()
            .values_mut()
            .for_each(|world| world["nodeGroups"][0]["maxSize"] = json!(99))
    });
    assert_eq!(send(&lab, event("schedule")).succeeded().writes(), ["UpdateNodegroupConfig"; 2]);
    let sizes = Vec::from_iter(
        lab.world()["worlds"].as_object().unwrap().values().map(|world| world["nodeGroups"][0]["maxSize"].clone()),
    );
    assert_eq!(sizes, [4, 7]);
}

#[test]
fn a_cluster_whose_version_is_not_known_is_only_planned() {
    let built_by_hand = Lab::new(REPAIRED);
    built_by_hand.converge(&blueprint(&built_by_hand, "6"));
    let failed_halfway = fitted_out();
    blueprint(&failed_halfway, "8");
    failed_halfway.edit_world(|world| {
        world["behaviour"]["faults"] =
            json!([{"operation": "UpdateNodegroupConfig", "status": 400, "code": "Invalid", "times": 1}])
    });
    send(&failed_halfway, event("run-requested")).failed("request-rejected");
    for lab in [built_by_hand, failed_halfway] {
        drift(&lab);
        for name in ["schedule", "upgrade-cluster"] {
            let run = send(&lab, event(name)).succeeded().wrote_nothing();
            assert!(tells_of_drift(&run) && run.notice("only-planned").contains("rollout"), "{name}");
        }
    }
}

#[test]
fn a_first_run_that_failed_is_tried_again_by_the_tag_and_another_blueprint_is_a_request() {
    let lab = Lab::new(&format!(
        "{REPAIRED}\nbehaviour: {{faults: [{{operation: CreateNodegroup, status: 400, code: Invalid, times: 1}}]}}"
    ));
    blueprint(&lab, "6");
    send(&lab, event("tag-cluster")).failed("request-rejected");
    send(&lab, event("tag-cluster")).succeeded();
    lab.write("large.yaml", file("managedNodeGroups: [{name: general, maxSize: 20}]"));
    lab.edit_world(|world| world["cluster"]["tags"]["fitout:blueprint"] = json!("large"));
    send(&lab, event("schedule")).succeeded().wrote_nothing();
    send(&lab, event("tag-cluster")).succeeded();
    assert_eq!(max_size(&lab), 20);
}

#[test]
fn a_destroyed_cluster_stays_destroyed_until_someone_asks_again() {
    let lab = fitted_out();
    lab.run("destroy", &file("")).succeeded();
    for name in ["schedule", "tag-cluster", "create-cluster", "upgrade-cluster"] {
        assert_ignored(send(&lab, event(name)), "was destroyed");
    }
    send(&lab, changed("tag-cluster", "/time", json!("2026-06-01T00:00:00Z"))).succeeded();
    assert_eq!(max_size(&lab), 6);
}

#[test]
fn a_late_event_does_nothing_to_a_cluster_that_has_left_or_gone() {
    for world in ["cluster: {tags: {team: shop}}", "cluster: {status: absent}", "cluster: {status: DELETING}"] {
        for name in ["tag-cluster", "create-cluster"] {
            let lab = Lab::new(world);
            assert_ignored(trigger(&lab, &event(name), "--world world"), "is gone, or names no blueprint");
            assert_eq!(lab.world()["records"], json!({}));
        }
    }
    let unreadable = Lab::new("behaviour: {faults: [{operation: DescribeCluster, status: 403, code: AccessDenied}]}");
    assert_says(
        &trigger(&unreadable, &event("tag-cluster"), "--world world").wrote_nothing().failed("internal"),
        &["dead-letter"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_repair_that_has_waited_its_turn_gives_way_to_what_happened_meanwhile() {
    for meanwhile in ["destroy", "apply", "leave"] {
        let hub = hub_with_blueprints(REPAIRED);
        hub.deliver(&from_member(event("tag-cluster"))).await.unwrap();
        hub.run_started().await;
        hub.deliver(&from_member(event("schedule"))).await.unwrap();
        hub.put(
            "blueprints/standard.yaml",
            &repository_file("examples/blueprints/standard.yaml").replace("maxSize: 6", "maxSize: 9"),
        );
        match meanwhile {
            "leave" => hub.simulator.edit(|world| drop(world.cluster.tags.remove("fitout:repair"))),
            action => drop(hub.execute("person", json!({"action": action, "blueprint": "standard", "cluster": "demo", "region": "eu-west-1", "account": MEMBER})).await.outcome.unwrap()),
        }
        let writes = hub.writes();
        assert_eq!(
            (&hub.run_started().await.remove(0).outcome.unwrap()["status"], hub.writes()),
            (&json!("Ignored"), writes),
            "{meanwhile}"
        );
    }
}

#[test]
fn a_cluster_that_is_created_anew_is_not_held_to_its_namesakes_history() {
    let lab = fitted_out();
    lab.run("destroy", &file("")).succeeded();
    lab.edit_world(|world| world["cluster"]["createdAt"] = world["clock"].clone());
    send(&lab, event("create-cluster")).succeeded();
    assert_eq!(max_size(&lab), 6);
}

#[test]
fn a_member_may_ask_for_a_destroy_or_a_prune_only_under_its_own_switch() {
    for (key, value) in [("action", json!("destroy")), ("options", json!({"prune": true}))] {
        let request = changed("run-requested", &format!("/detail/{key}"), value);
        let send = |world: &str| trigger(&Lab::new(world), &request, "--world world --hub 999988887777");
        assert_ignored(send("memberStack: {parameters: {ForwardRequests: 'true'}}"), "AllowDestroyRequests");
        send("memberStack: {parameters: {AllowDestroyRequests: 'true'}}").succeeded();
    }
    assert_says(
        &trigger(&Lab::new("memberStack: {parameters: {Allow: a}}"), &event("schedule"), "--world world")
            .refused("invalid-file"),
        &["`Allow`"],
    );
}

#[test]
fn a_repeated_or_late_event_ships_no_newer_blueprint_where_no_version_is_on_record() {
    let forget = |lab: &Lab, keeps: &str| {
        lab.edit_world(|world| world["records"].as_object_mut().unwrap().retain(|key, _| key.contains(keeps)))
    };
    let (enrolled_by_an_old_release, by_another_hub, by_hand) = (fitted_out(), fitted_out(), Lab::new(REPAIRED));
    forget(&enrolled_by_an_old_release, "enrolled/");
    enrolled_by_an_old_release.edit_world(|world| world["parameters"] = json!({}));
    forget(&by_another_hub, "nothing");
    by_hand.converge(&blueprint(&by_hand, "6"));
    for lab in [enrolled_by_an_old_release, by_another_hub, by_hand] {
        blueprint(&lab, "2");
        for name in ["create-cluster", "tag-cluster"] {
            send(&lab, event(name)).succeeded().wrote_nothing().notice("only-planned");
        }
    }
}

#[test]
fn neither_an_event_nor_a_members_request_moves_a_control_plane() {
    let lab = Lab::new(&REPAIRED.replace("cluster: {", "cluster: {version: '1.33', "));
    lab.write("standard.yaml", crate::runs::hops::at("1.35", "managedNodeGroups: [{name: general}]"));
    let request = |option: &str| changed("run-requested", "/detail/options", json!({option: true}));
    for event in [event("tag-cluster"), request("upgrade"), event("upgrade-cluster"), event("schedule")] {
        assert_eq!(send(&lab, event).succeeded().calls("UpdateClusterVersion", ""), [] as [&Value; 0]);
    }
    for option in ["rollback", "force"] {
        let run = trigger(&Lab::new(""), &request(option), "--world world --hub 999988887777");
        assert_ignored(run, if option == "force" { "`force`" } else { "cannot roll a cluster back" });
    }
}

#[test]
fn a_repair_restores_objects_only_once_a_person_has_had_them_applied() {
    let lab = Lab::new(REPAIRED);
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}";
    lab.write("standard.yaml", format!("{}---\n{settings}", blueprint(&lab, "6")));
    let repairs_it = || {
        lab.edit_world(|world| world["objects"] = json!([]));
        !send(&lab, event("schedule")).succeeded().requests("ApplyConfigMap", "settings").is_empty()
    };
    send(&lab, event("tag-cluster")).succeeded();
    assert!(repairs_it());
    // As a release that ignored such documents recorded the run.
    lab.write(
        "world",
        lab.world().to_string().replace(r#",\"workloads\":true"#, "").replace(r#","workloads":true"#, ""),
    );
    assert!(!repairs_it() && !repairs_it());
    send(&lab, event("run-requested")).succeeded();
    assert!(repairs_it());
}
