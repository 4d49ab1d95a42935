//! Changing, replacing, recreating and adopting node groups.

use serde_json::json;

use crate::lab::*;

fn group(fields: &str) -> String {
    file(&format!("managedNodeGroups: [{{name: general, {fields}}}]"))
}

fn running(fields: &str) -> Lab {
    let lab = Lab::new("");
    lab.converge(&group(fields));
    lab
}

fn fate(lab: &Lab, fate: serde_json::Value) {
    lab.edit_world(|world| world["behaviour"]["nodeGroups"] = json!({"general": fate}));
}

#[test]
fn labels_and_taints_change_in_place_and_other_peoples_stay() {
    let taint = |key: &str, value: &str| format!("{{key: {key}, value: {value}, effect: PreferNoSchedule}}");
    let lab = running(&format!(
        "labels: {{a: '1', b: '1'}}, taints: [{}, {}], tags: {{t: x}}",
        taint("a", "x"),
        taint("b", "x")
    ));
    lab.edit("nodeGroups", "general", |group| {
        group["labels"]["theirs"] = json!("1");
        push(&mut group["taints"], json!({"key": "theirs", "effect": "PREFER_NO_SCHEDULE"}));
    });
    let run = lab.converge(&group(&format!("labels: {{a: '2'}}, taints: [{}], tags: {{t: x}}", taint("a", "z"))));
    let request = run.request("UpdateNodegroupConfig", "");
    assert_eq!(request["labels"], json!({"addOrUpdateLabels": {"a": "2"}, "removeLabels": ["b"]}));
    assert_eq!(request["taints"]["removeTaints"], json!([{"key": "b", "value": "x", "effect": "PREFER_NO_SCHEDULE"}]));
    assert!(request.get("scalingConfig").is_none() && run.calls("UpdateNodegroupVersion", "").is_empty());
    assert_eq!(
        lab.find("nodeGroups", "general")["taints"].as_array().unwrap().iter().map(|it| &it["key"]).collect::<Vec<_>>(),
        ["theirs", "a"]
    );
}

#[test]
fn a_taint_that_would_leave_dns_nowhere_to_run_is_refused() {
    running("").apply(&group("taints: [{key: gpu, effect: NoExecute}]")).refused("nowhere-to-run");
}

#[test]
fn the_live_size_is_kept_or_clamped_into_the_new_range() {
    let lab = running("minSize: 1, desiredCapacity: 2, maxSize: 9");
    lab.edit("nodeGroups", "general", |group| group["desiredSize"] = json!(6));
    for (sizes, expected) in [
        ("minSize: 1, desiredCapacity: 3, maxSize: 8", json!({"minSize": 1, "maxSize": 8})),
        ("minSize: 7, maxSize: 8", json!({"minSize": 7, "maxSize": 8, "desiredSize": 7})),
        ("minSize: 1, maxSize: 4", json!({"minSize": 1, "maxSize": 4, "desiredSize": 4})),
    ] {
        assert_eq!(lab.converge(&group(sizes)).request("UpdateNodegroupConfig", "")["scalingConfig"], expected);
    }
}

#[test]
fn update_and_repair_settings_are_set_and_go_back_to_the_defaults() {
    let lab = running("");
    lab.converge(&group("updateConfig: {maxUnavailablePercentage: 25}, nodeRepairConfig: {enabled: true}"));
    let request = lab.converge(&group("")).request("UpdateNodegroupConfig", "").clone();
    assert_eq!(
        [&request["updateConfig"], &request["nodeRepairConfig"]],
        [&json!({"maxUnavailable": 1}), &json!({"enabled": false})]
    );
}

#[test]
fn updates_take_turns_after_someone_elses_and_a_template_change_keeps_the_image() {
    let lab = running("");
    lab.edit("nodeGroups", "general", |group| {
        (group["status"], group["releaseVersion"]) = (json!("UPDATING"), json!("1.33.0-20260101"))
    });
    let run = lab.converge(&group("labels: {a: b}, volumeSize: 100"));
    assert!(run.trace.iter().all(|line| line["status"] != 409));
    assert!(run.active_at("general") < run.first_call("UpdateNodegroupConfig", ""));
    let roll = run.request("UpdateNodegroupVersion", "");
    assert_eq!(
        [&roll["version"], &roll["releaseVersion"], &roll["launchTemplate"]["version"]],
        ["1.33", "1.33.0-20260101", "2"]
    );
}

#[test]
fn a_disruption_budget_fails_the_update_although_the_group_is_active_and_force_is_opt_in() {
    let (lab, spec) = (running(""), group("volumeSize: 100"));
    fate(&lab, json!({"blocksEviction": true}));
    let run = lab.apply(&spec);
    assert_says(&run.failed("node-group-update-failed"), &["PodEvictionFailure", "--force"]);
    assert_eq!(
        (&run.request("UpdateNodegroupVersion", "")["force"], &lab.find("nodeGroups", "general")["status"]),
        (&json!(false), &json!("ACTIVE"))
    );
    assert_eq!(lab.converge_with("apply --force", &spec).writes(), ["UpdateNodegroupVersion"]);
}

#[test]
fn a_template_alias_is_resolved_before_it_is_compared() {
    let lab = Lab::new(
        "launchTemplates: [{id: lt-1, name: mine, versions: [{data: {ImageId: ami-1, UserData: Ym9vdHN0cmFwLnNo}}]}]",
    );
    let spec = group("launchTemplate: {id: lt-1, version: $Latest}");
    lab.converge(&spec);
    lab.edit("launchTemplates", "mine", |it| {
        push(&mut it["versions"], json!({"data": {"ImageId": "ami-2", "UserData": "Ym9vdHN0cmFwLnNo"}}))
    });
    lab.run("apply --versions pinned", &spec).succeeded().wrote_nothing();
    let roll = lab.converge(&spec).request("UpdateNodegroupVersion", "").clone();
    assert_eq!(
        (&roll["launchTemplate"], roll.get("version"), roll.get("releaseVersion")),
        (&json!({"id": "lt-1", "version": "2"}), None, None)
    );
}

#[test]
fn a_release_moves_forward_and_never_back() {
    let lab = running("releaseVersion: 1.33.1-20260201");
    lab.apply(&group("releaseVersion: 1.33.0-20260101")).refused("image-not-offered");
    assert_eq!(
        lab.converge(&group("releaseVersion: 1.33.2-20260301")).diff("general"),
        ["releaseVersion 1.33.1-20260201 1.33.2-20260301 replacesNodes"]
    );
    lab.apply(&group("")).succeeded().wrote_nothing();
}

#[test]
fn other_ssh_sources_get_another_security_group_and_the_old_one_can_be_pruned() {
    let lab = running("ssh: {publicKey: ssh-rsa AAAA, sourceSecurityGroupIds: [sg-0]}");
    let run =
        lab.converge_with("apply --prune", &group("ssh: {publicKey: ssh-rsa BBBB, sourceSecurityGroupIds: [sg-1]}"));
    assert!(run.first_call("DeleteSecurityGroup", "") > run.active_at("general"));
    assert_eq!((lab.names("keyPairs").len(), &lab.world()["securityGroups"][0]["sshFrom"]), (1, &json!(["sg-1"])));
}

#[test]
fn every_fixed_field_is_refused_without_replace() {
    let lab = running("");
    for (fields, says) in [
        ("instanceType: m6i.large", "m5.large → m6i.large"),
        ("spot: true", "SPOT"),
        ("amiFamily: Bottlerocket", "BOTTLEROCKET"),
        ("privateNetworking: true", "subnet-private-a"),
        ("iam: {instanceRoleName: other}", "nodeRole"),
    ] {
        assert_says(
            &lab.apply(&group(fields)).refused("node-group-changed"),
            &[says, "must be replaced", "--replace general"],
        );
    }
    assert_says(&lab.run("apply --replace genral", &group("")).refused("invalid-input"), &["Did you mean `general`"]);
    lab.run("apply --replace general", &group("")).succeeded().wrote_nothing().notice("nothing-to-replace");
}

#[test]
fn a_replacement_is_up_at_the_live_size_before_the_old_group_goes() {
    let lab = running("minSize: 1, maxSize: 9");
    lab.edit("nodeGroups", "general", |group| {
        (group["desiredSize"], group["labels"]["theirs"]) = (json!(6), json!("1"))
    });
    let spec = group("minSize: 1, maxSize: 9, instanceType: m6i.large");
    let run = lab.converge_with("apply --replace general", &spec);
    let new = lab.find("nodeGroups", "general-");
    assert!(run.active_at(new["name"].as_str().unwrap()) < run.first_call("DeleteNodegroup", ""));
    assert_eq!(
        [&new["desiredSize"], &new["labels"]["theirs"], &new["tags"]["fitout:name"]],
        [&json!(6), &json!("1"), &json!("general")]
    );
    assert_eq!(lab.names("nodeGroups").len(), 1);

    lab.converge(&spec.replace("minSize: 1", "minSize: 2"));
    lab.converge_with("apply --replace general", &group("spot: true"));
    assert_eq!(lab.names("nodeGroups"), ["general"]);
}

#[test]
fn a_replacement_that_fails_leaves_the_old_group_and_can_be_resumed() {
    let (lab, spec) = (running(""), group("spot: true"));
    let name = lab.run("plan --replace general", &spec).report["resources"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["action"] == "Create")
        .unwrap()["name"]
        .clone();
    let issue = json!({"code": "AsgInstanceLaunchFailures", "message": "no capacity"});
    lab.edit_world(|world| {
        world["behaviour"]["nodeGroups"] = json!({name.as_str().unwrap(): {"issue": issue, "times": 1}})
    });
    let run = lab.run("apply --replace general", &spec);
    run.failed("node-group-failed");
    assert_eq!((run.statuses(["general"]), run.calls("DeleteNodegroup", "").len()), (["Skipped"], 0));

    let run = lab.converge(&spec);
    assert!(run.active_at(name.as_str().unwrap()) < run.became("general", "DELETING"));
    assert_eq!(lab.names("nodeGroups"), [name.as_str().unwrap()]);
}

#[test]
fn a_passing_failure_is_tried_three_times_and_a_lasting_one_once() {
    for (code, times, creates, exit) in
        [("IamThrottling", 2, 3, 0), ("IamThrottling", 9, 3, 1), ("InstanceLimitExceeded", 9, 1, 1)]
    {
        let lab =
            Lab::new(&format!("behaviour: {{nodeGroups: {{general: {{issue: {{code: {code}}}, times: {times}}}}}}}"));
        let run = lab.apply(&group(""));
        assert_eq!((run.requests("CreateNodegroup", "").len(), run.exit), (creates, exit), "{code} {times} times");
    }
}

#[test]
fn a_failed_group_goes_before_the_cni_is_repaired_and_comes_back_after() {
    let spec = |policy: &str| {
        file(&format!(
            "managedNodeGroups: [{{name: general}}]\naddons: [{{name: vpc-cni, attachPolicyARNs: ['{MANAGED}/{policy}'], version: '1.19'}}]"
        ))
    };
    let lab = Lab::new("");
    lab.run("apply --allow cni-without-credentials", &spec("SecurityAudit")).failed("node-group-failed");
    lab.apply(&spec("SecurityAudit")).refused("cni-without-credentials");
    let run = lab.converge(&spec("AmazonEKS_CNI_Policy").replace("1.19", "1.20"));
    assert!(run.became("general", "DELETED") < run.first_call("UpdateAddon", "vpc-cni"));
    assert!(run.active_at("vpc-cni") < run.first_call("CreateNodegroup", "") && run.seconds() < 900.0);
}

#[test]
fn a_foreign_group_that_failed_is_never_deleted() {
    let run = Lab::new("nodeGroups: [{name: general, status: CREATE_FAILED}]")
        .run("apply --prune", &group(""))
        .wrote_nothing();
    assert_says(&run.failed("node-group-failed"), &["delete-nodegroup"]);
}

#[test]
fn an_adopted_group_is_changed_keeps_its_system_tags_and_is_never_deleted() {
    let lab = Lab::new(&RUNNING.replace(
        "{name: old}",
        "{name: general, labels: {theirs: '1'}, tags: {'aws:cloudformation:stack-name': eksctl, team: a}}",
    ));
    let spec = group("minSize: 1, maxSize: 5, labels: {a: b}");
    assert_says(&lab.apply(&spec).succeeded().wrote_nothing().notice("foreign-differs"), &["--adopt general"]);
    assert_eq!(lab.converge_with("apply --adopt general", &spec).writes(), ["TagResource", "UpdateNodegroupConfig"]);
    lab.converge(&group("minSize: 1, maxSize: 5"));
    let live = lab.find("nodeGroups", "general");
    assert_eq!(
        [&live["labels"]["theirs"], &live["labels"]["a"], &live["tags"]["team"], &live["maxSize"]],
        [&json!("1"), &json!(null), &json!("a"), &json!(5)]
    );

    assert_says(
        &lab.converge_with("apply --replace general --prune", &group("spot: true")).notice("spared"),
        &["adopted"],
    );
    lab.converge_with("destroy", &spec);
    assert_eq!(lab.names("nodeGroups"), ["general"]);
}

#[test]
fn a_group_that_is_degraded_or_has_lost_its_template_can_be_replaced() {
    let lab = running("");
    lab.edit("nodeGroups", "general", |group| {
        (group["status"], group["healthIssues"]) = (json!("DEGRADED"), json!([{"code": "AutoScalingGroupNotFound"}]))
    });
    assert_eq!(lab.converge_with("apply --replace general", &group("")).requests("DeleteNodegroup", "").len(), 1);
    lab.edit_world(|world| world["launchTemplates"] = json!([]));
    assert_says(&lab.apply(&group("")).refused("node-group-changed"), &["launchTemplate deleted"]);
    lab.run("apply --replace general", &group("")).succeeded();
}

#[test]
fn an_addon_update_does_not_wait_for_nodes_that_the_autoscaler_has_removed() {
    let lab = running("minSize: 0, desiredCapacity: 2");
    lab.edit("nodeGroups", "general", |group| group["desiredSize"] = json!(0));
    let spec = group("minSize: 0, desiredCapacity: 2") + "addons: [{name: coredns, version: latest}]";
    assert_eq!(lab.apply(&spec).succeeded().statuses(["coredns"]), ["Pending"]);
}

#[test]
fn a_read_that_is_denied_replaces_no_node() {
    let fields = "privateNetworking: true, ssh: {publicKey: ssh-rsa AAAA}";
    let lab = running(fields);
    let denial = json!({"operation": "DescribeVpcs", "status": 403, "code": "UnauthorizedOperation"});
    lab.edit_world(|world| world["behaviour"]["faults"] = json!([denial]));
    assert_says(&lab.apply(&group(fields)).wrote_nothing().report.to_string(), &["DescribeVpcs"]);
}

#[test]
fn bottlerocket_does_not_go_back_either() {
    let release = |number: &str| format!("amiFamily: Bottlerocket, releaseVersion: {number}");
    let lab = running(&release("1.40.0-aaaaaaaa"));
    lab.apply(&group(&release("1.39.1-ffffffff"))).refused("image-not-offered");
    lab.converge(&group(&release("1.41.0-00000000")));
}

#[test]
fn a_degraded_group_is_rolled_only_if_eks_would_take_it() {
    let degraded = |code: &str| {
        let lab = running("");
        lab.edit("nodeGroups", "general", |it| {
            (it["status"], it["healthIssues"]) = (json!("DEGRADED"), json!([{"code": code}]))
        });
        lab.apply(&group("volumeSize: 100, maxSize: 9"))
    };
    degraded("AsgInstanceLaunchFailures").succeeded();
    let run = degraded("AccessDenied");
    assert_says(&run.failed("node-group-update-failed"), &["health has issues", "--replace"]);
    assert_eq!(
        (run.requests("UpdateNodegroupConfig", "").len(), run.calls("UpdateNodegroupVersion", "").len()),
        (1, 1)
    );
}
