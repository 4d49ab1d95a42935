//! Events, through the real trigger.

use serde_json::{Value, json};

use crate::{installed::*, lab::*};

pub const ENROLLED: &str = "cluster: {tags: {'fitout:blueprint': standard}}";

/// A world that does not take its account from the event.
pub const ONLY_MEMBER: &str = "account: '111122223333'";

pub fn event(name: &str) -> Value {
    serde_json::from_str(&repository_file(&format!("examples/events/{name}.json"))).unwrap()
}

pub fn changed(name: &str, pointer: &str, value: Value) -> Value {
    let mut event = event(name);
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    event.pointer_mut(parent).unwrap()[key] = value;
    event
}

pub fn trigger(lab: &Lab, event: &Value, flags: &str) -> Run {
    lab.write("event.json", event.to_string());
    lab.simulate(&format!("trigger event.json --blueprints {}/examples/blueprints {flags}", env!("CARGO_MANIFEST_DIR")))
}

#[track_caller]
pub fn assert_ignored(run: Run, says: &str) {
    assert_eq!(
        (run.exit, &run.report["status"], run.calls("StartExecution", "").len()),
        (0, &json!("Ignored"), 0),
        "{:#}",
        run.report
    );
    assert_says(&run.wrote_nothing().notice("event-ignored"), &[says]);
}

/// An installation that has the example blueprints, and whose member's events come from `eu-west-1`.
pub fn hub_with_blueprints(world: &str) -> Installed {
    let hub = Installed::new(world, json!({}));
    for name in ["standard", "vended"] {
        hub.put(&format!("blueprints/{name}.yaml"), &repository_file(&format!("examples/blueprints/{name}.yaml")));
    }
    hub
}

pub fn from_member(event: Value) -> Value {
    serde_json::from_str(&event.to_string().replace("us-east-1", "eu-west-1")).unwrap()
}

fn emitted(run: &Run) -> Vec<(String, Value)> {
    let entries = run.requests("PutEvents", "").into_iter().map(|request| &request["Entries"][0]);
    entries
        .map(|it| {
            (
                it["DetailType"].as_str().unwrap().to_owned(),
                serde_json::from_str(it["Detail"].as_str().unwrap()).unwrap(),
            )
        })
        .collect()
}

#[test]
fn a_new_tagged_cluster_gets_working_nodes_once_it_is_active() {
    let lab = Lab::new("");
    let run = trigger(&lab, &event("create-cluster"), "").succeeded();
    assert!(
        run.trace
            .iter()
            .filter(|line| line["write"] == true)
            .all(|line| line["at"].as_f64().unwrap() > run.active_at("demo"))
    );
    assert_eq!(run.statuses(["general", "coredns"]), ["Ready"; 2]);

    let listed = lab
        .command(&format!("blueprint list --blueprints {}/examples/blueprints", env!("CARGO_MANIFEST_DIR")))
        .output()
        .unwrap();
    assert_says(
        &String::from_utf8(listed.stdout).unwrap(),
        &[&format!("{}  standard", run.report["blueprint"]["version"].as_str().unwrap())],
    );
    trigger(&lab, &event("tag-cluster"), "--world world").succeeded().wrote_nothing();
}

#[test]
fn the_cluster_may_be_named_either_way_and_tagged_only_on_the_live_cluster() {
    let event = changed(
        "create-cluster",
        "/detail",
        json!({"eventName": "CreateCluster", "requestParameters": {"clusterName": "old"}}),
    );
    assert_eq!(trigger(&Lab::new(ENROLLED), &event, "--world world").succeeded().report["cluster"], "old");
}

#[test]
fn what_is_none_of_fitouts_business_is_ignored() {
    let own = json!("arn:aws:sts::111122223333:assumed-role/fitout-clusters/fitout-run");
    let arn = |rest: &str| json!(format!("arn:aws:eks:us-east-1:{rest}"));
    for (event, says) in [
        (changed("create-cluster", "/detail/requestParameters/tags", json!({})), "names no blueprint"),
        (changed("create-cluster", "/detail/errorCode", json!("AccessDenied")), "failed with AccessDenied"),
        (changed("create-cluster", "/account", json!("444455556666")), "may not work in account"),
        (changed("create-cluster", "/detail/userIdentity/arn", own), "itself"),
        (changed("create-cluster", "/detail/requestParameters/tags/fitout:cluster", json!("us-east-1/demo")), "itself"),
        (changed("create-cluster", "/detail/eventName", json!("DeleteCluster")), "no rule"),
        (changed("create-cluster", "/source", json!("forged.eks")), "no rule"),
        (changed("tag-cluster", "/detail/requestParameters/tags", json!({"team": "a"})), "did not set"),
        (
            changed("tag-cluster", "/detail/requestParameters/resourceArn", arn("111122223333:addon/demo/coredns/id")),
            "no cluster",
        ),
        (
            changed("tag-cluster", "/detail/requestParameters/resourceArn", arn("444455556666:cluster/demo")),
            "no cluster",
        ),
        (event("schedule"), "is due a run"),
        (json!({}), "has no"),
    ] {
        assert_ignored(trigger(&Lab::new(ONLY_MEMBER), &event, "--world world"), says);
    }
}

#[test]
fn a_tag_can_name_a_blueprint_and_nothing_else() {
    for (name, code) in [
        ("absent", "blueprint-not-found"),
        ("../vending", "invalid-input"),
        ("a/b", "invalid-input"),
        ("s3://other/x", "invalid-input"),
    ] {
        let run = trigger(
            &Lab::new(""),
            &changed("tag-cluster", "/detail/requestParameters/tags/fitout:blueprint", json!(name)),
            "",
        );
        run.refused(code);
        assert!(run.calls("GetObject", "").iter().all(|line| {
            ["runs/", "applied/", "enrolled/", "blueprints/absent.yaml"]
                .iter()
                .any(|it| line["request"]["Key"].as_str().unwrap().starts_with(it))
        }));
    }
}

#[test]
fn an_upgrade_is_followed_only_where_the_tags_opt_in_and_only_once_it_has_succeeded() {
    let lab = Lab::new("");
    trigger(&lab, &event("tag-cluster"), "").succeeded();
    let before = lab.world();
    assert_ignored(trigger(&lab, &event("upgrade-cluster"), "--world world"), "fitout:upgrade=true");

    // The cluster reads ACTIVE throughout, so only the update's id can tell.
    let with_update = |fails: bool| {
        let mut world = before.clone();
        (world["cluster"]["tags"]["fitout:upgrade"], world["cluster"]["update"]) =
            (json!("true"), json!({"id": "example-update", "version": "1.34", "fails": fails}));
        lab.write("world", world.to_string());
        trigger(&lab, &event("upgrade-cluster"), "--world world")
    };
    assert_says(&with_update(true).wrote_nothing().finding("problems", "cluster-update-failed"), &["IpNotAvailable"]);
    let run = with_update(false).succeeded();
    assert!(run.first_call("UpdateAddon", "kube-proxy") > run.active_at("demo"));
    assert_eq!(lab.find("nodeGroups", "general")["version"], "1.34");
}

#[test]
fn the_schedule_reports_drift_and_repairs_it_only_on_request_and_moves_no_version() {
    let lab = Lab::new("");
    trigger(&lab, &event("tag-cluster"), "").succeeded();
    lab.edit_world(|world| {
        world["catalogue"] = json!({"vpc-cni": {"versions": ["v1.20.4-eksbuild.2", "v1.21.0-eksbuild.1"]}})
    });
    let on_schedule = || trigger(&lab, &event("schedule"), "--world world").succeeded();
    assert_eq!(emitted(&on_schedule().wrote_nothing()).len(), 1, "a new release is not drift");

    lab.edit("nodeGroups", "general", |group| group["maxSize"] = json!(9));
    let (kind, detail) = emitted(&on_schedule().wrote_nothing()).pop().unwrap();
    assert_eq!(
        (kind.as_str(), &detail["changed"]),
        ("fitout Drift Detected", &json!([{"kind": "NodeGroup", "name": "general", "action": "Update"}]))
    );

    lab.edit_world(|world| world["cluster"]["tags"]["fitout:repair"] = json!("true"));
    let run = on_schedule();
    assert_eq!((run.writes(), emitted(&run).len()), (vec!["UpdateNodegroupConfig".to_owned()], 2));
}

#[tokio::test(start_paused = true)]
async fn the_schedule_picks_up_a_cluster_whose_event_was_lost_once_and_forgets_one_that_has_gone() {
    let hub = hub_with_blueprints(ENROLLED);
    hub.put("enrolled/111122223333/eu-west-1/gone.json", "{}");
    let mut actions = Vec::new();
    for id in ["monday", "tuesday"] {
        hub.deliver(&from_member(changed("schedule", "/id", json!(id)))).await.unwrap();
        actions.extend(hub.simulator.take_started().into_iter().map(|(_, input)| input["action"].clone()));
    }
    assert_eq!(actions, ["apply", "plan"]);
    assert_eq!(
        hub.environment(None).store.keys("enrolled/").await.unwrap(),
        ["enrolled/111122223333/eu-west-1/demo.json"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_starts_nothing_whether_the_first_is_running_or_over() {
    let hub = hub_with_blueprints(ENROLLED);
    let again = from_member(changed("tag-cluster", "/id", json!("delivered-again")));
    for event in [from_member(event("tag-cluster")), again.clone()] {
        hub.deliver(&event).await.unwrap();
    }
    assert_eq!(hub.run_started().await.len(), 1);
    assert_says(&hub.deliver(&again).await.unwrap().to_string(), &["has already started"]);
    assert!(hub.run_started().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_run_keeps_the_blueprint_that_it_began_with() {
    let hub = hub_with_blueprints("cluster: {status: CREATING, tags: {'fitout:blueprint': standard}}");
    hub.deliver(&from_member(event("create-cluster"))).await.unwrap();
    let spoil = async {
        tokio::time::sleep(std::time::Duration::from_secs(60)).await;
        hub.put("blueprints/standard.yaml", "not: a file");
    };
    assert!(tokio::join!(hub.run_started(), spoil).0[0].outcome.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_failure_to_start_is_an_error_so_that_the_event_is_retried() {
    let hub = hub_with_blueprints(&format!("{ENROLLED}\nbehaviour: {{faults: [{{operation: StartExecution}}]}}"));
    assert_eq!(hub.deliver(&from_member(event("tag-cluster"))).await.unwrap_err().name(), "Fitout.Transient");
    assert!(hub.environment(None).store.keys("enrolled/").await.unwrap().is_empty());
}

#[test]
fn a_member_may_request_only_a_blueprint_for_itself_and_the_hub_anything() {
    let of_hub = "--world world --hub 999988887777";
    trigger(&Lab::new(""), &event("run-requested"), of_hub).succeeded();
    let inline = json!({"spec": file(""), "account": MEMBER});
    for event in [
        changed("run-requested", "/detail", inline.clone()),
        changed("run-requested", "/detail/account", json!(HUB)),
        changed("run-requested", "/detail/options", json!({"adopt": ["admin"]})),
        changed("run-requested", "/detail/options", json!({"force": true})),
    ] {
        assert_ignored(trigger(&Lab::new(ONLY_MEMBER), &event, of_hub), "may only ask");
    }
    let mut from_hub = changed("run-requested", "/detail", inline);
    from_hub["account"] = json!(HUB);
    trigger(&Lab::new(""), &from_hub, of_hub).succeeded();
    from_hub["detail"]["acton"] = json!("plan");
    trigger(&Lab::new(""), &from_hub, of_hub).refused("invalid-input");
}

#[test]
fn put_validates_and_get_returns_what_was_put() {
    let lab = Lab::new("");
    let run = |arguments: &str| {
        let output = lab.command(&format!("blueprint {arguments} --blueprints .")).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let good = repository_file("examples/blueprints/standard.yaml");
    for (text, says) in [
        (good.replace("minSize", "minSise"), "minSize"),
        (good.replace("m6i.large", "'${TYPE}'"), "unfilled-variable"),
        (good.replace("minSize: 2", "ssh: {allow: true}"), "cannot read"),
    ] {
        lab.write("draft", text);
        let (exit, said) = run("put standard draft");
        assert_eq!((exit, said.contains(says), run("get standard").0), (2, true, 2), "{said}");
    }
    lab.write("draft", &good);
    assert_eq!((run("put ../up draft").0, run("put standard draft").0, run("get standard").1), (2, 0, good));
}
