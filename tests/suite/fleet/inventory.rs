//! What runs where.

use fitout_model::fleet::hub::Machine;
use serde_json::{Value, json};

use crate::{installed::*, lab::*};

const GROUP: &str = "managedNodeGroups: [{name: general}]";

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
}

#[test]
fn it_lists_versions_health_and_drift_and_a_cluster_that_cannot_be_read() {
    let lab = Lab::new("");
    lab.write(
        "targets",
        "targets: [{name: a, region: us-east-1}, {name: b, region: us-east-1}, {name: c, region: us-east-1}]",
    );
    lab.write("standard.yaml", file(GROUP));
    lab.simulate("rollout --blueprint standard --blueprints . --targets targets --world world").succeeded();
    lab.edit_world(|all| {
        let mut world =
            |name: &str, edit: fn(&mut Value)| edit(&mut all["worlds"][format!("111122223333/us-east-1/{name}")]);
        world("b", |it| {
            (it["nodeGroups"][0]["releaseVersion"], it["addons"][0]["status"]) =
                (json!("1.33.0-20250519"), json!("DEGRADED"));
            it["addons"][0]["healthIssues"] =
                json!([{"code": "InternalFailure", "message": "<script>alert(1)</script>"}]);
        });
        world("c", |it| {
            it["behaviour"]["faults"] =
                json!([{"operation": "ListAddons", "status": 403, "code": "AccessDeniedException"}])
        });
    });
    let run = lab.simulate("inventory --targets targets --world world --report fleet.html").wrote_nothing();
    assert_says(&run.failed("cluster-unreadable"), &["1 of 3", "(c)"]);
    let [a, b, c] = ["a", "b", "c"].map(|name| named(&run.report["clusters"], name));
    assert_eq!([&a["version"], &a["supportEnds"], &a["extendedSupportEnds"]], ["1.33", "2026-07-29", "2027-07-29"]);
    assert_eq!((&a["drift"], &a["ailments"]), (&json!({"changes": 0, "differences": 0}), &json!([])));
    assert_eq!([&named(&a["addons"], "vpc-cni")["isBehind"], &a["nodeGroups"][0]["isBehind"]], [true, false]);
    assert_eq!(
        b["nodeGroups"],
        json!([{"name": "general", "version": "1.33", "releaseVersion": "1.33.0-20250519", "newest": "1.33.5-20260601", "isBehind": true, "status": "ACTIVE"}])
    );
    assert_eq!(b["drift"]["differences"], 1);
    assert_eq!(
        [&c["status"], &c["problems"][0]["code"], &c["addons"]],
        [&json!("UNREADABLE"), &json!("access-denied"), &Value::Null]
    );
    let page = lab.read("fleet.html");
    assert!(page.contains("&lt;script&gt;alert") && page.matches("<script").count() == 1 && !page.contains("http://"));

    let table = lab.command("inventory --targets targets --world world --simulate").output().unwrap().stdout;
    assert_says(
        &String::from_utf8(table).unwrap(),
        &["1.33.0-20250519", "UNREADABLE", "3 clusters: 2 with something behind, 1 unwell, 1 drifting, 1 unreadable."],
    );
}

#[test]
fn drift_is_unknown_without_a_file_and_no_cluster_is_waited_for() {
    let lab = Lab::new("worlds: {a: {}, busy: {cluster: {status: UPDATING}}, gone: {cluster: {status: absent}}}");
    lab.write("targets", "targets: [{name: a}, {name: busy}, {name: gone}]");
    lab.write("cluster.yaml", file(GROUP));
    for (spec, drift) in [("", Value::Null), ("cluster.yaml", json!({"changes": 6, "differences": 0}))] {
        let run = lab.simulate(&format!("inventory {spec} --targets targets --world world")).wrote_nothing();
        let column = |key: &str| [0, 1, 2].map(|index| run.report["clusters"][index][key].clone());
        assert_eq!(column("status"), ["ACTIVE", "UPDATING", "UNREADABLE"]);
        assert_eq!(column("drift"), [drift, Value::Null, Value::Null]);
        assert!(run.trace.iter().all(|line| line["at"].as_f64() < Some(60.0)));
    }
}

#[test]
fn a_thousand_clusters_are_all_listed() {
    let lab = Lab::new("addons: [{name: kube-proxy}]");
    let targets: Vec<Value> = (0..1000).map(|index| json!({"name": format!("c{index}"), "wave": index})).collect();
    lab.write("targets", json!({"targets": targets}).to_string());
    let output = lab.command("inventory --targets targets --world world --simulate --output json").output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), report["clusters"].as_array().unwrap().len()), (Some(0), 1000));
    assert_eq!(
        [&report["clusters"][999]["name"], &report["clusters"][999]["addons"][0]["name"]],
        ["c999", "kube-proxy"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_installation_finds_clusters_by_tag_and_compares_each_with_what_it_was_given() {
    let hub = Installed::new("cluster: {tags: {'fitout:blueprint': standard, env: prod}}", json!({}));
    hub.put("blueprints/standard.yaml", &file(GROUP));
    let run = json!({"blueprint": "standard", "cluster": "demo", "account": MEMBER, "region": "eu-west-1"});
    hub.execute("first", run).await.outcome.unwrap();
    hub.simulator.edit(|world| world.addons.retain(|it| it.name != "metrics-server"));
    let (writes, input) =
        (hub.writes(), json!({"inventory": true, "run": {"action": "plan"}, "tags": {"env": "prod"}}));
    let report = hub.on(Machine::Rollout, "list", input).await.outcome.unwrap();
    let cluster = &report["inventory"][0];
    assert_eq!(
        (&cluster["drift"], &cluster["unchecked"]),
        (&json!({"changes": 1, "differences": 0}), &json!([])),
        "{report:#}"
    );
    assert_eq!((&cluster["supportEnds"], hub.writes()), (&json!("2026-07-29"), writes));
}

#[test]
fn an_unhealthy_capability_is_an_ailment() {
    let lab = Lab::new(&format!("capabilities: [{{name: kro, status: DEGRADED, roleArn: '{ACCOUNT}:role/kro'}}]"));
    lab.write("targets", "targets: [{name: shop}]");
    let run = lab.simulate("inventory --targets targets --world world").succeeded();
    assert_says(&run.report["clusters"][0]["ailments"].to_string(), &["capability kro", "DEGRADED"]);
}
