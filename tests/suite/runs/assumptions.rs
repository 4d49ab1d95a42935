//! Where no source says what AWS does, the simulator can do either, and fitout does no harm under the other answer.

use serde_json::json;

use crate::{installed::*, lab::*};

fn group(fields: &str) -> String {
    file(&format!("managedNodeGroups: [{{name: general, {fields}}}]"))
}

#[test]
fn a_group_that_recovers_while_creating_is_kept_or_replaced() {
    let issue = "{code: AsgInstanceLaunchFailures, message: InsufficientInstanceCapacity}";
    for minutes_later in [0.0, 40.0] {
        let lab = Lab::new(&format!(
            "behaviour: {{creatingGroupRecovers: true, nodeGroups: {{general: {{issue: {issue}, times: 1}}}}}}"
        ));
        lab.apply(&group("")).failed("node-group-failed");
        lab.edit_world(|world| world["clock"] = json!(world["clock"].as_f64().unwrap() + minutes_later * 60.0));
        let run = lab.converge(&group(""));
        assert_eq!(
            (run.requests("CreateNodegroup", "").is_empty(), lab.names("nodeGroups").len()),
            (minutes_later > 0.0, 1)
        );
    }
}

#[test]
fn another_instance_type_is_noticed_though_eks_shows_none() {
    let lab = Lab::new("behaviour: {showsInstanceTypes: false}");
    lab.converge(&group("instanceType: m5.large"));
    assert_says(&lab.apply(&group("instanceType: m6i.large")).refused("node-group-changed"), &["m6i.large"]);
    lab.converge_with("apply --replace general", &group("instanceType: m6i.large"));
}

#[test]
fn a_degraded_group_that_takes_no_update_is_replaced_on_request() {
    let lab = Lab::new("behaviour: {degradedGroupTakesUpdates: false}");
    lab.converge(&group(""));
    let issues = json!([{"code": "AsgInstanceLaunchFailures", "message": "no capacity"}]);
    lab.edit("nodeGroups", "general", |it| (it["status"], it["healthIssues"]) = (json!("DEGRADED"), issues));
    let run = lab.apply(&group("labels: {a: b}"));
    assert!(run.failed("node-group-update-failed").contains("--replace") && run.seconds() < 30.0);
    lab.converge_with("apply --replace general", &group("labels: {a: b}"));
}

#[test]
fn a_setting_that_eks_will_not_clear_is_never_reported_as_cleared() {
    let association = |policy: &str| {
        let role = format!("permissionPolicyARNs: ['{MANAGED}/AmazonSQSFullAccess'], disableSessionTags: true");
        file(&format!("iam: {{podIdentityAssociations: [{{namespace: a, serviceAccountName: b, {role}, {policy}}}]}}"))
    };
    let policy = |action: &str| {
        association(&format!("policy: {{Statement: [{{Effect: Allow, Action: '{action}', Resource: '*'}}]}}"))
    };
    let repair = |more: &str| group(&format!("nodeRepairConfig: {{enabled: true, {more}}}"));
    for (switch, [first, changed, dropped]) in [
        ("emptyPolicyClears: false", [policy("sqs:Get*"), policy("sqs:List*"), association("")]),
        (
            "repairConfigIsMerged: true",
            ["maxParallelNodesRepairedCount: 1", "maxParallelNodesRepairedCount: 2", ""].map(repair),
        ),
    ] {
        let lab = Lab::new(&format!("behaviour: {{{switch}}}"));
        lab.converge(&first);
        lab.converge(&changed);
        let run = lab.apply(&dropped);
        assert_eq!((run.exit, run.harms().len()), (1, 0), "{switch}");
    }
}

#[test]
fn the_other_answer_changes_nothing_for_the_user() {
    let lab = Lab::new("behaviour: {recreateChangesModifiedAt: false, addons: {coredns: {failCreates: 2}}}");
    lab.converge(&group(""));

    let lab = Lab::new("behaviour: {unknownAddonIsNotFound: true}");
    assert_says(&lab.apply(&bare("addons: [{name: corends}]")).refused("unknown-addon"), &["coredns"]);

    let lab = Lab::new("behaviour: {entryOutlivesCompute: false}");
    lab.converge(&group(""));
    assert!(lab.run("destroy", &group("")).succeeded().requests("DeleteAccessEntry", "").is_empty());
    lab.converge(&group(""));

    let lab = Lab::new("cluster: {status: absent}\nbehaviour: {otherDefaultVersionFirst: true}");
    let spec = bare(
        "vpc: {subnetTags: {kubernetes.io/role/elb: '1'}}\naccessConfig: {bootstrapClusterCreatorAdminPermissions: true}",
    );
    assert_eq!(lab.run("apply --create-cluster", &spec).succeeded().request("CreateCluster", "")["version"], "1.33");
}

#[test]
fn a_role_takes_more_policies_where_the_account_allows_them() {
    let policies: Vec<String> = (0..12).map(|number| format!("{ACCOUNT}:policy/p{number}")).collect();
    let spec =
        bare(&format!("iam: {{serviceAccounts: [{{metadata: {{name: a}}, attachPolicyARNs: {}}}]}}", json!(policies)));
    let lab = Lab::new(&json!({"policies": policies, "behaviour": {"policiesPerRole": 20}}).to_string());
    assert_says(&lab.apply(&spec).refused("iam-limit"), &["--allow iam-limit"]);
    lab.converge_with("apply --allow iam-limit", &spec);
}

#[test]
fn an_addon_is_repaired_at_a_version_that_eks_has_withdrawn() {
    let lab = Lab::new("foreignNodes: 1\naddons: [{name: coredns, version: v1.9.3-eksbuild.1, status: UPDATE_FAILED}]");
    lab.converge(&bare("addons: [{name: coredns}]"));
    let addon = lab.find("addons", "coredns");
    assert_eq!([&addon["version"], &addon["status"]], ["v1.9.3-eksbuild.1", "ACTIVE"]);
}

#[tokio::test(start_paused = true)]
async fn the_hub_waits_for_iam_to_see_a_new_roles_tag() {
    let hub = Installed::new("behaviour: {roleTagDelaySeconds: 20}", json!({}));
    let finished = hub.execute("run", envelope(&group("").replace("us-east-1", "eu-west-1"))).await;
    assert_eq!(finished.outcome.unwrap()["status"], "Succeeded");
    assert!(hub.calls("AttachRolePolicy").iter().any(|call| call["status"] == 403));
}

#[test]
fn a_capability_whose_new_role_gets_no_entry_keeps_running() {
    let view =
        "{policyARN: 'arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy', accessScope: {type: cluster}}";
    let spec =
        |role: &str| bare(&format!("capabilities: [{{name: kro, type: KRO, accessPolicies: [{view}], {role}}}]"));
    let trust = json!({"Statement": [{"Effect": "Allow", "Principal": {"Service": "capabilities.eks.amazonaws.com"}, "Action": "sts:*"}]});
    let lab = Lab::new(&format!(
        "roles: [{{name: other, trustPolicy: {trust}}}]\nbehaviour: {{capabilityRoleGetsAnEntry: false}}"
    ));
    lab.converge(&spec(""));
    let run = lab.apply(&spec(&format!("roleArn: '{ACCOUNT}:role/other'")));
    assert_says(&run.failed("timed-out"), &["access entry"]);
    assert_eq!((&lab.find("capabilities", "kro")["status"], run.harms().len()), (&json!("ACTIVE"), 0));
}
