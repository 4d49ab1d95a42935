//! The custom resource: whatever happens, CloudFormation gets exactly one answer.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{fleet::triggers::*, installed::*, lab::*};

pub fn request(kind: &str, properties: Value) -> Value {
    let mut request = from_member(changed("stack-create", "/RequestType", json!(kind)));
    request["RequestId"] = json!(kind);
    properties.as_object().unwrap().iter().for_each(|(key, value)| request["ResourceProperties"][key] = value.clone());
    if kind != "Create" {
        request["PhysicalResourceId"] = json!("fitout/111122223333/eu-west-1/demo");
    }
    request
}

/// The last answer, and when it was given.
async fn answer(hub: &Installed, request: &Value) -> (Value, f64) {
    let before = hub.calls("Respond").len();
    hub.deliver(request).await.unwrap();
    hub.run_started().await;
    let answers: Vec<Value> =
        hub.calls("Respond").split_off(before).into_iter().filter(|line| line["status"] == 200).collect();
    let [line] = &answers[..] else { panic!("{answers:?}") };
    assert!(line["request"].to_string().len() <= 4096);
    assert_eq!(
        ["RequestId", "StackId", "LogicalResourceId"].map(|key| &line["request"][key]),
        ["RequestId", "StackId", "LogicalResourceId"]
            .map(|key| &request.get("detail").map_or(request, |it| &it["body"])[key])
    );
    (line["request"].clone(), line["at"].as_f64().unwrap())
}

#[tokio::test(start_paused = true)]
async fn success_is_answered_once_the_nodes_are_up_and_a_delete_destroys_only_when_asked() {
    let hub = hub_with_blueprints("behaviour: {faults: [{operation: Respond, times: 4}]}");
    let (created, _) = answer(&hub, &request("Create", json!({}))).await;
    assert_eq!([&created["Status"], &created["PhysicalResourceId"]], ["SUCCESS", "fitout/111122223333/eu-west-1/demo"]);
    assert_eq!(
        answer(&hub, &request("Update", json!({"Revision": "2"}))).await.0["PhysicalResourceId"],
        created["PhysicalResourceId"]
    );
    let world = hub.simulator.world();
    let records = hub.simulator.objects("");
    for (properties, groups) in [
        (json!({}), 1),
        (json!({"DestroyOnDelete": "false", "Bad": "input"}), 1),
        (json!({"DestroyOnDelete": "true"}), 0),
    ] {
        let hub = Installed::of(world.clone());
        records.iter().for_each(|(key, body)| hub.simulator.put_object(key, body.to_vec()));
        assert_eq!(answer(&hub, &request("Delete", properties)).await.0["Status"], "SUCCESS");
        assert_eq!(hub.simulator.world().node_groups.len(), groups);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_answered_with_its_cause_however_long() {
    let fault = json!({"operation": "CreateAddon", "status": 400, "code": "InvalidParameterException", "message": "\"é\" ".repeat(3000)});
    let (failed, _) =
        answer(&hub_with_blueprints(&format!("behaviour: {{faults: [{fault}]}}")), &request("Create", json!({}))).await;
    assert_eq!(failed["Status"], "FAILED");
    assert_says(failed["Reason"].as_str().unwrap(), &["[request-rejected]"]);
}

#[tokio::test(start_paused = true)]
async fn bad_input_is_answered_and_its_rollback_destroys_nothing() {
    for (world, properties, says) in [
        ("", json!({"Cluster": null}), "`Cluster` is missing"),
        ("", json!({"Bluprint": "a"}), "`Bluprint` is not one of"),
        ("", json!({"Options": {"prune": "true"}}), "as text"),
        ("", json!({"Spec": "both"}), "exactly one of"),
        ("", json!({"Blueprint": "absent"}), "[blueprint-not-found]"),
        ("behaviour: {faults: [{operation: StartExecution}]}", json!({}), "StartExecution failed"),
        (
            "behaviour: {faults: [{operation: DescribeExecution, status: 403, code: AccessDenied}]}",
            json!({"Blueprint": "absent"}),
            "cannot be followed",
        ),
    ] {
        let hub = hub_with_blueprints(world);
        let (failed, _) = answer(&hub, &request("Create", properties.clone())).await;
        assert_eq!(failed["Status"], "FAILED");
        assert_says(failed["Reason"].as_str().unwrap(), &[says]);
        let mut rollback = request("Delete", properties);
        rollback["PhysicalResourceId"] = failed["PhysicalResourceId"].clone();
        assert_eq!((&answer(&hub, &rollback).await.0["Status"], hub.writes()), (&json!("SUCCESS"), 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_aborted_run_is_answered() {
    let hub = hub_with_blueprints("");
    let abort = async {
        tokio::time::sleep(Duration::from_secs(30)).await;
        let run = hub.calls("StartExecution")[0]["request"]["name"].as_str().unwrap().to_owned();
        hub.simulator.set_execution(&execution_arn(&run), "ABORTED", None);
    };
    let request = request("Create", json!({}));
    let ((failed, at), ()) = tokio::join!(answer(&hub, &request), abort);
    assert!(failed["Reason"].as_str().unwrap().contains("ABORTED") && at < 50.0, "{failed} at {at}");
}

#[tokio::test(start_paused = true)]
async fn a_run_that_outlasts_the_stack_is_answered_in_time() {
    for (properties, limit) in [(json!({}), 3600.0), (json!({"ServiceTimeout": "300"}), 300.0)] {
        let mut properties = properties;
        properties["Options"] = json!(r#"{"timeouts": {"nodeGroup": 9000}}"#);
        let (failed, at) = answer(
            &hub_with_blueprints("behaviour: {nodeGroups: {general: {createSeconds: 4000}}}"),
            &request("Create", properties),
        )
        .await;
        assert!(
            failed["Reason"].as_str().unwrap().contains("fitout watch") && (limit - 100.0..limit).contains(&at),
            "{failed} at {at}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_relayed_request_reaches_only_the_account_that_it_came_from() {
    let relayed = |properties| json!({"detail-type": "fitout Stack Request", "account": MEMBER, "region": "eu-west-1", "detail": {"body": request("Create", properties)}});
    assert_eq!(answer(&hub_with_blueprints(""), &relayed(json!({}))).await.0["Status"], "SUCCESS");
    assert_says(
        &answer(&hub_with_blueprints(""), &relayed(json!({"Account": HUB}))).await.0.to_string(),
        &["FAILED", "may only ask"],
    );
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_to_a_url_that_is_not_cloudformations() {
    let hub = hub_with_blueprints("");
    let bucket = "cloudformation-custom-resource-response-useast1";
    for url in [
        "https://example.com/".to_owned(),
        format!("https://{bucket}.s3.amazonaws.com.example.com/"),
        format!("https://{bucket}.s3.amazonaws.com@example.com/.amazonaws.com"),
    ] {
        assert_eq!(
            hub.deliver(&changed("stack-create", "/ResponseURL", json!(url))).await.unwrap_err().name(),
            "Fitout.BadPayload"
        );
    }
    assert!(hub.simulator.trace().is_empty());
}

#[test]
fn a_request_can_be_rehearsed() {
    assert_eq!(
        trigger(&Lab::new(""), &event("stack-create"), "").succeeded().request("Respond", "")["Status"],
        "SUCCESS"
    );
}

#[tokio::test(start_paused = true)]
async fn rolling_back_a_refused_create_spares_what_earlier_runs_made() {
    let hub = hub_with_blueprints("");
    answer(&hub, &request("Update", json!({}))).await;
    let spec = file("addons: [{name: vpc-cni, version: '9.9'}]");
    let properties = json!({"Blueprint": null, "Spec": spec, "DestroyOnDelete": "true"});
    let (refused, _) = answer(&hub, &request("Create", properties.clone())).await;
    assert_eq!(refused["Status"], "FAILED");
    let mut rollback = request("Delete", properties);
    rollback["PhysicalResourceId"] = refused["PhysicalResourceId"].clone();
    assert_eq!(answer(&hub, &rollback).await.0["Status"], "SUCCESS");
    assert_eq!(hub.simulator.world().node_groups.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_step_functions_does_not_show_yet_is_waited_for() {
    let hub = hub_with_blueprints(
        "behaviour: {faults: [{operation: DescribeExecution, times: 2, status: 400, code: ExecutionDoesNotExist}]}",
    );
    assert_eq!(answer(&hub, &request("Create", json!({}))).await.0["Status"], "SUCCESS");
}

/// Each step is a request as `TYPE STACK/LOGICAL_ID`, or something else that happens. Returns whether nodes are left.
async fn survives(steps: &[&str]) -> bool {
    let hub = hub_with_blueprints("");
    for (number, step) in steps.iter().enumerate() {
        match step.split([' ', '/']).collect::<Vec<_>>()[..] {
            [kind, stack, id] => {
                let mut request = request(kind, json!({"DestroyOnDelete": "true"}));
                request["StackId"] = json!(request["StackId"].as_str().unwrap().replace("platform", stack));
                (request["LogicalResourceId"], request["RequestId"]) = (json!(id), json!(number.to_string()));
                answer(&hub, &request).await;
            }
            ["fail"] => hub.simulator.edit(|world| {
                world.behaviour.faults = serde_json::from_value(json!([{"operation": "CreateAddon", "matching": "coredns", "status": 400, "code": "Invalid", "times": 1}])).unwrap()
            }),
            ["status", status] => hub.simulator.edit(|world| drop(world.stacks.insert("a".into(), status.into()))),
            ["add"] => {
                let input = envelope(&crate::fleet::hub::spec("managedNodeGroups: [{name: db}]"));
                hub.execute("addition", input).await.outcome.unwrap();
            }
[action] => {
                let input = json!({"action": action, "blueprint": "standard", "cluster": "demo", "region": "eu-west-1", "account": MEMBER});
                hub.execute(&format!("run-{number}"), input).await.outcome.unwrap();
            }
            _ => panic!("{step}"),
        }
    }
    !hub.simulator.world().node_groups.is_empty()
}

#[tokio::test(start_paused = true)]
async fn a_stack_destroys_only_what_its_own_successful_create_made() {
    for (steps, expected) in [
        (&["apply", "Delete a/It"][..], true),
        (&["apply", "Create a/It", "Delete a/It"], true),
        (&["fail", "Create a/It", "Delete a/It"], true),
        (&["Create a/It", "status ROLLBACK_IN_PROGRESS", "Delete a/It"], true),
        (&["Create a/It", "status UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS", "Delete a/It"], true),
        (&["Create a/Old", "Create a/New", "Delete a/Old"], true),
        (&["Create a/Old", "Create a/New", "Delete a/Old", "Delete a/New"], false),
        (&["Create a/It", "Create b/It", "Delete a/It", "Delete b/It"], true),
        (&["Create a/It", "destroy", "apply", "Delete a/It"], true),
        (&["Create a/It", "apply", "Delete a/It"], false),
        (&["Create a/It", "add", "Update a/It", "Delete a/It"], true),
    ] {
        assert_eq!(survives(steps).await, expected, "{steps:?}");
    }
}

#[test]
fn a_create_and_its_delete_can_be_rehearsed_one_after_the_other() {
    let lab = Lab::new("");
    for kind in ["Create", "Delete"] {
        trigger(&lab, &request(kind, json!({"DestroyOnDelete": "true"})), "--world world").succeeded();
    }
    assert_eq!(lab.names("nodeGroups"), Vec::<String>::new());
}
