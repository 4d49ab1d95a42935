//! Throttling, paging, lost replies, slow clusters and failures that must still reach Finish.

use crate::lab::*;

fn example() -> String {
    repository_file("examples/cluster.yaml")
}

#[test]
fn heavy_throttling_only_slows_a_run() {
    let groups: Vec<String> = (0..12).map(|index| format!("{{name: group-{index}}}")).collect();
    let spec = file(&format!("iam: {{withOIDC: true}}\nmanagedNodeGroups: [{}]", groups.join(", ")));
    let run = Lab::new("behaviour: {throttleRate: 0.4}").converge(&spec);
    assert!(run.trace.iter().filter(|line| line["status"] == 429).count() > 50);
    assert_eq!(run.requests("CreateNodegroup", "").len(), 12);
}

#[test]
fn a_poll_that_outlasts_the_sdks_retries_is_not_a_failure() {
    let faults = ["DescribeNodegroup", "GetRole", "ListAddons", "DescribeSubnets", "ApplyServiceAccount"]
        .map(|operation| format!("{{operation: {operation}, times: 20, status: 503, code: ServiceUnavailable}}"));
    Lab::new(&format!("behaviour: {{faults: [{}]}}", faults.join(", "))).converge(&example());
}

#[test]
fn every_page_is_read() {
    let lab = Lab::new("behaviour: {pageSize: 1}");
    let spec = format!("{}  - name: second\n", example());
    lab.converge(&spec);
    // The only instance that is not fitout's comes on the last page.
    lab.edit_world(|world| world["foreignNodes"] = 1.into());
    lab.edit_world(|world| world["addons"].as_array_mut().unwrap().retain(|addon| addon["name"] != "metrics-server"));
    lab.apply(&spec).succeeded().wrote_nothing().notice("default-addon-skipped");
}

#[test]
fn a_write_whose_reply_is_lost_is_not_made_twice() {
    let writes = [
        "CreateOpenIDConnectProvider",
        "CreateRole",
        "AttachRolePolicy",
        "CreateAddon",
        "CreateLaunchTemplate",
        "CreateNodegroup",
        "ApplyServiceAccount",
    ];
    for times in [1, 9] {
        let faults = writes.map(|operation| format!("{{operation: {operation}, times: {times}, loseReply: true}}"));
        let lab = Lab::new(&format!("behaviour: {{faults: [{}]}}", faults.join(", ")));
        lab.converge(&example());
        assert_eq!(lab.find("launchTemplates", "general")["versions"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_stuck_application_role_holds_nothing_else_back() {
    let lab = Lab::new(
        "behaviour: {faults: [{operation: CreateRole, matching: reports, status: 500, code: ServiceFailure}]}",
    );
    let run = lab.apply(&example());
    assert_says(&run.failed("aws-unavailable"), &["reports", "iam:CreateRole"]);
    assert!(run.first_call("CreateAddon", "vpc-cni") < 45.0);
    assert_eq!(run.statuses(["general", "aws-ebs-csi-driver", "shop/reports"]), ["Ready", "Ready", "Skipped"]);
}

#[test]
fn a_function_that_keeps_failing_still_reaches_finish_with_its_cause() {
    let run =
        Lab::new("behaviour: {faults: [{operation: ListAddons, status: 500, code: ServerException, message: down}]}")
            .apply(&example());
    assert_says(&run.failed("aws-unavailable"), &["eks:ListAddons", "down"]);
    assert_eq!(run.calls("DescribeCluster", "").len(), 7);
}

#[test]
fn a_denial_is_named_and_not_retried() {
    let message = "not authorized to perform: iam:CreateRole with an explicit deny in a service control policy";
    let lab = Lab::new(&format!(
        "behaviour: {{faults: [{{operation: CreateRole, status: 403, code: AccessDenied, message: '{message}'}}]}}"
    ));
    let run = lab.apply(&file("managedNodeGroups: [{name: general}]"));
    assert_says(&run.failed("access-denied"), &["A service control policy forbids iam:CreateRole"]);
    assert_eq!(run.calls("CreateRole", "").len(), 1);
}

#[test]
fn a_cluster_that_is_not_ready_is_waited_for_and_a_missing_one_is_refused() {
    for status in ["CREATING", "UPDATING"] {
        let run = Lab::new(&format!("cluster: {{status: {status}}}")).converge(&example());
        assert!(run.active_at("demo") < run.first_call("CreateRole", ""));
    }
    Lab::new("cluster: {status: CREATING}")
        .run("apply --timeout cluster=2m", &example())
        .wrote_nothing()
        .failed("timed-out");
    assert_says(
        &Lab::new("cluster: {status: absent}").apply(&example()).refused("cluster-not-found"),
        &["demo", "us-east-1"],
    );
}

#[test]
fn a_seed_fixes_the_whole_run() {
    let trace = |seed: u32| {
        Lab::new("behaviour: {throttleRate: 0.2}").run(&format!("apply --seed {seed}"), &example()).succeeded().trace
    };
    let first = trace(7);
    assert!(first.windows(2).all(|pair| pair[0]["at"].as_f64() <= pair[1]["at"].as_f64()));
    assert!(first == trace(7) && first != trace(8));
}

#[test]
fn a_denial_of_what_needs_a_new_tag_is_waited_out_but_not_for_long() {
    let denied = |times: u32| {
        let fault = format!("{{operation: AttachRolePolicy, status: 403, code: AccessDenied, times: {times}}}");
        Lab::new(&format!("behaviour: {{faults: [{fault}]}}")).apply(&bare("addons: [{name: aws-ebs-csi-driver}]"))
    };
    denied(2).succeeded();
    assert_says(&denied(999).failed("access-denied"), &["iam:AttachRolePolicy"]);
}

#[test]
fn an_api_that_has_answered_is_not_taken_for_unreachable_when_replies_are_lost() {
    let world = "{cluster: {kubernetesApi: needsAccessEntry}, behaviour: {faults: [{operation: GetNamespace, times: 4, loseReply: true}]}}";
    Lab::new(world).converge(&example());
}

#[test]
fn a_resource_that_seems_to_go_between_two_reads_is_read_again() {
    let lab = Lab::new("");
    lab.converge(&bare(&format!("accessConfig: {{accessEntries: [{{principalARN: '{ACCOUNT}:user/dev'}}]}}")));
    let fault = serde_json::json!({"operation": "ListAssociatedAccessPolicies", "status": 404, "code": "ResourceNotFoundException", "times": 1});
    lab.edit_world(|world| world["behaviour"]["faults"] = [fault].into());
    assert_eq!(lab.run("plan --prune", &bare("")).succeeded().planned(), [format!("Delete {ACCOUNT}:user/dev")]);
}
