//! Applying a changed file: the diff, the confirmation, roles and add-ons.

use serde_json::{Value, json};

use crate::lab::*;

const NODES: &str = "managedNodeGroups: [{name: general}]";
const EBS: &str = "service-role/AmazonEBSCSIDriverPolicy";

fn with_nodes(body: &str) -> String {
    file(&format!("{NODES}\n{body}"))
}

fn cni(fields: &str) -> String {
    with_nodes(&format!("addons: [{{name: vpc-cni, {fields}}}]"))
}

fn on_irsa() -> String {
    cni(&format!("attachPolicyARNs: ['{MANAGED}/AmazonEKS_CNI_Policy']"))
}

fn on_pod_identity() -> String {
    cni(&format!(
        "podIdentityAssociations: [{{serviceAccountName: aws-node, permissionPolicyARNs: ['{MANAGED}/AmazonEKS_CNI_Policy']}}]"
    ))
}

#[test]
fn a_plan_shows_each_field_with_its_impact_and_exits_with_3() {
    let (lab, before) = (Lab::new(""), cni("configurationValues: {env: {WARM_IP_TARGET: '3', A: b}}"));
    lab.converge(&before);
    assert_eq!(lab.run("plan --exit-code", &before).exit, 0);

    let after =
        before.replace("'3'", "'5'").replace("name: general", "name: general, volumeSize: 100, labels: {tier: web}");
    let plan = lab.run("plan --exit-code", &after).wrote_nothing();
    assert_eq!((plan.exit, lab.run("plan", &after).exit), (3, 0));
    assert_eq!(plan.diff("vpc-cni"), ["configurationValues.env.WARM_IP_TARGET 3 5 restartsPods"]);
    assert_eq!(
        plan.diff("general"),
        ["labels.tier null web null", "launchTemplate./dev/xvda.VolumeSize 80 100 replacesNodes"]
    );

    let text = |colour: &str| {
        let output =
            lab.command("plan cluster.yaml --simulate --world world").env("CLICOLOR_FORCE", colour).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_says(&text("0"), &["WARM_IP_TARGET: 3 → 5  [restarts pods]", "It replaces nodes: general"]);
    assert_says(&text("1"), &["\u{1b}[31m3\u{1b}[0m → \u{1b}[32m5\u{1b}[0m"]);
}

#[test]
fn a_destructive_step_that_was_not_confirmed_stops_the_run() {
    let (lab, spec) = (Lab::new(""), cni("version: '1.20'"));
    lab.converge(&with_nodes(""));
    let confirmed = lab.run("plan", &spec).report["destructive"][0].as_str().unwrap().to_owned();
    let apply = format!("apply --prune --confirmed {confirmed}");

    let with_more = spec.replace("name: general", "name: general, volumeSize: 100");
    assert_says(&lab.run(&apply, &with_more).refused("plan-changed"), &["general", "replaces nodes"]);
    assert_says(&lab.run(&apply, &spec.replace("general", "other")).refused("plan-changed"), &["removes nodes"]);
    lab.run(&apply, &spec.replace("name: general", "name: general, labels: {harmless: 'yes'}")).succeeded();
}

#[test]
fn a_destructive_step_that_appears_during_the_run_is_not_taken() {
    let (lab, spec) = (Lab::new(""), with_nodes("").replace("name: general", "name: general, minSize: 1, maxSize: 9"));
    lab.converge(&spec);
    // Someone else's update will leave the group at a size that the new range would cut.
    lab.edit("nodeGroups", "general", |group| {
        let mut result = group.clone();
        result["desiredSize"] = json!(8);
        (group["status"], group["update"]) = (json!("UPDATING"), json!({"due": 400, "result": result}));
    });
    let run = lab.run("apply --confirmed=", &spec.replace("maxSize: 9", "maxSize: 4")).wrote_nothing();
    assert_says(&run.failed("plan-changed"), &["desiredSize (removes nodes)"]);
}

#[test]
fn a_role_loses_what_the_file_dropped_and_nothing_that_others_gave_it() {
    let spec = |fields: &str| {
        bare(&format!("iam: {{serviceAccounts: [{{metadata: {{name: app}}, roleName: app, {fields}}}]}}"))
    };
    let arns = |names: &[&str]| {
        format!("attachPolicyARNs: {}", json!(names.iter().map(|name| format!("{MANAGED}/{name}")).collect::<Vec<_>>()))
    };
    let lab = Lab::new("");
    let everything = format!(
        "{}, wellKnownPolicies: {{autoScaler: true}}, permissionsBoundary: '{MANAGED}/ReadOnlyAccess', tags: {{a: b}}",
        arns(&["AmazonSQSFullAccess"])
    );
    lab.converge(&spec(&everything));
    lab.edit("roles", "app", |role| {
        push(&mut role["policies"], json!(format!("{MANAGED}/SecurityAudit")));
        role["tags"]["theirs"] = json!("x");
    });
    // Listing a policy that someone else attached does not make it fitout's.
    lab.converge(&spec(&arns(&["SecurityAudit", "AmazonS3ReadOnlyAccess"])));
    let run = lab.converge(&spec(&arns(&["AmazonSNSFullAccess"])));
    assert!(run.requests("DeleteRole", "").is_empty() && run.requests("CreateRole", "").is_empty());
    let role = lab.find("roles", "app");
    assert_eq!(role["policies"], json!([format!("{MANAGED}/SecurityAudit"), format!("{MANAGED}/AmazonSNSFullAccess")]));
    assert_eq!(
        [&role["inlinePolicies"], &role["permissionsBoundary"], &role["tags"]["a"], &role["tags"]["theirs"]],
        [&json!({}), &Value::Null, &Value::Null, &json!("x")]
    );

    // Nor is one that fitout attached once, and someone else attaches later.
    lab.edit("roles", "app", |role| push(&mut role["policies"], json!(format!("{MANAGED}/AmazonSQSFullAccess"))));
    lab.apply(&spec(&arns(&["AmazonSNSFullAccess"]))).succeeded().wrote_nothing();
}

#[test]
fn a_role_that_is_full_can_still_swap_a_policy() {
    let arn = |index: usize| format!("{ACCOUNT}:policy/p{index}");
    let spec = |from: usize| {
        bare(&format!(
            "iam: {{serviceAccounts: [{{metadata: {{name: app}}, attachPolicyARNs: {}}}]}}",
            json!((from..from + 10).map(arn).collect::<Vec<_>>())
        ))
    };
    let lab = Lab::new(&format!("policies: {}", json!((0..11).map(arn).collect::<Vec<_>>())));
    lab.converge(&spec(0));
    lab.converge(&spec(1));
}

#[test]
fn an_addon_moves_between_irsa_and_pod_identity_with_no_gap_and_the_old_role_goes_last() {
    for (from, to, old_field) in [
        (on_irsa(), on_pod_identity(), "serviceAccountRoleArn"),
        (on_pod_identity(), on_irsa(), "podIdentityAssociations"),
    ] {
        let lab = Lab::new("");
        lab.converge(&from);
        let old_role = lab.find("roles", "aws-node")["name"].as_str().unwrap().to_owned();
        let run = lab.converge_with("apply --prune", &to);
        let [both, only_the_new] = run.requests("UpdateAddon", "vpc-cni")[..] else { panic!("{:?}", run.writes()) };
        assert!(both["serviceAccountRoleArn"].is_string() && both["podIdentityAssociations"] != json!([]), "{both}");
        assert!(only_the_new[old_field].is_null() || only_the_new[old_field] == json!([]), "{only_the_new}");
        let switched = run.trace.iter().rfind(|line| line["name"] == "vpc-cni" && line["became"] == "ACTIVE").unwrap();
        assert!(run.first_call("DetachRolePolicy", &old_role) > switched["at"].as_f64().unwrap());
        assert!(!lab.names("roles").contains(&old_role));
    }
}

#[test]
fn a_switch_that_fails_keeps_the_old_role_and_the_node_roles_policy() {
    let lab = Lab::new("");
    lab.converge(&on_pod_identity());
    lab.edit_world(|world| world["behaviour"]["addons"] = json!({"vpc-cni": {"failUpdates": 1}}));
    let run = lab.run("apply --prune", &on_irsa());
    run.failed("addon-update-failed");
    assert!(run.harms().is_empty() && run.calls("DetachRolePolicy", "").is_empty(), "{:?}", run.writes());
    let run = lab.converge_with("apply --prune", &on_irsa());
    assert!(run.first_call("DetachRolePolicy", "general") > run.active_at("vpc-cni"));
}

#[test]
fn a_node_role_keeps_a_policy_until_the_addon_that_used_it_has_its_own() {
    let spec = |iam: &str| {
        file(&format!("addons: [{{name: aws-ebs-csi-driver}}]\nmanagedNodeGroups: [{{name: general, iam: {{{iam}}}}}]"))
    };
    let lab = Lab::new("");
    lab.converge(&spec("withAddonPolicies: {ebs: true}"));
    let run = lab.converge(&spec(""));
    assert!(run.first_call("DetachRolePolicy", EBS) > run.active_at("aws-ebs-csi-driver"));
}

#[test]
fn taking_away_what_running_nodes_need_is_refused() {
    let lab = Lab::new("");
    lab.converge(&with_nodes(""));
    let only = |names: &[&str]| {
        let arns: Vec<String> = names.iter().map(|name| format!("{MANAGED}/{name}")).collect();
        file(&format!(
            "managedNodeGroups: [{{name: general, iam: {{attachPolicyARNs: {}}}}}]\naddons: [{{name: vpc-cni, serviceAccountRoleARN: none}}]",
            json!(arns)
        ))
    };
    lab.apply(&only(&["AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly"]))
        .refused("cni-without-credentials");
    lab.apply(&only(&["AmazonEKS_CNI_Policy"])).refused("node-role-incomplete");
    lab.converge(&on_irsa());
    lab.apply(&cni(&format!("attachPolicyARNs: ['{MANAGED}/AmazonS3ReadOnlyAccess']")))
        .refused("cni-without-credentials");
}

#[test]
fn a_role_is_kept_when_omitted_and_cleared_by_omission_from_the_request_when_none() {
    let lab = Lab::new(&format!(
        "oidcProvider: true\nroles: [{{name: cni, trusts: ['irsa:kube-system/aws-node'], policies: ['{MANAGED}/AmazonEKS_CNI_Policy']}}]"
    ));
    lab.converge(&cni(&format!("serviceAccountRoleARN: '{ACCOUNT}:role/cni'")));
    assert_says(
        &lab.apply(&cni("")).succeeded().wrote_nothing().notice("live-role-kept"),
        &["serviceAccountRoleARN: none"],
    );
    let run = lab.converge(&cni("serviceAccountRoleARN: none"));
    assert_eq!(run.request("UpdateAddon", "").get("serviceAccountRoleArn"), None);
    assert!(run.first_call("AttachRolePolicy", "CNI") < run.first_call("UpdateAddon", ""));
}

#[test]
fn configuration_that_fitout_set_is_cleared_and_someone_elses_is_kept() {
    let lab = Lab::new("");
    lab.converge(&cni("configurationValues: {env: {A: b}}, tags: {ours: x}"));
    lab.edit("addons", "vpc-cni", |addon| addon["editedFields"] = json!(["DaemonSet.apps aws-node - .spec.x"]));
    assert_says(&lab.apply(&with_nodes("")).succeeded().notice("left-the-file"), &["configurationValues"]);
    let request = lab.converge(&cni("")).request("UpdateAddon", "").clone();
    assert_eq!([&request["configurationValues"], &request["resolveConflicts"]], ["{}", "PRESERVE"]);
    assert_eq!(lab.find("addons", "vpc-cni")["tags"].get("ours"), None);

    lab.edit("addons", "vpc-cni", |addon| addon["configurationValues"] = json!("env: {THEIRS: '1'}"));
    assert_eq!(lab.converge(&cni("version: '1.20'")).request("UpdateAddon", "").get("configurationValues"), None);
}

#[test]
fn vpc_cni_goes_one_minor_at_a_time_in_both_directions() {
    let lab = Lab::new("behaviour: {oneMinorAtATime: true}");
    lab.converge(&cni("version: '1.17'"));
    let versions = |run: Run| {
        run.requests("UpdateAddon", "")
            .iter()
            .map(|it| it["addonVersion"].as_str().unwrap()[1..5].to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(versions(lab.converge(&cni("version: latest"))), ["1.18", "1.19", "1.20"]);
    lab.apply(&cni("version: default")).succeeded().wrote_nothing();
    assert_eq!(versions(lab.converge(&cni("version: '1.18'"))), ["1.19", "1.18"]);
}

#[test]
fn someone_elses_update_is_waited_out_and_the_plan_shows_what_follows_it() {
    let lab = Lab::new("nodeGroups: [{name: old}]\naddons: [{name: coredns, status: UPDATING}]");
    let spec = bare("addons: [{name: coredns, configurationValues: {replicaCount: 3}}]");
    assert_eq!(lab.run("plan", &spec).diff("coredns"), ["configurationValues.replicaCount null 3 restartsPods"]);
    let run = lab.converge(&spec);
    assert!(run.first_call("UpdateAddon", "") > run.active_at("coredns"));
}

#[test]
fn accounts_associations_and_entries_lose_what_the_file_dropped() {
    let view =
        "{policyARN: 'arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy', accessScope: {type: cluster}}";
    let spec = |labels: &str, association: &str, entry: &str| {
        bare(&format!(
            "iam:
  serviceAccounts: [{{metadata: {{name: app, labels: {{{labels}}}}}, wellKnownPolicies: {{autoScaler: true}}}}]
  podIdentityAssociations: [{{namespace: shop, serviceAccountName: jobs, wellKnownPolicies: {{autoScaler: true}}, {association}}}]
accessConfig: {{accessEntries: [{{principalARN: '{ACCOUNT}:user/dev', {entry}}}]}}"
        ))
    };
    let lab = Lab::new("");
    let target = "targetRoleARN: 'arn:aws:iam::444455556666:role/far', disableSessionTags: true";
    lab.converge(&spec("a: b", target, &format!("kubernetesGroups: [devs], accessPolicies: [{view}]")));
    lab.edit_world(|world| push(&mut world["accessEntries"][0]["kubernetesGroups"], json!("theirs")));
    lab.converge(&spec("", "", ""));
    let world = lab.world();
    let (entry, association) = (&world["accessEntries"][0], &world["podIdentityAssociations"][0]);
    assert_eq!([&entry["kubernetesGroups"], &entry["policies"]], [&json!(["theirs"]), &json!([])]);
    assert_eq!([&association["targetRoleArn"], &association["disableSessionTags"]], [&Value::Null, &json!(false)]);
    assert_eq!(lab.find("serviceAccounts", "app")["labels"].get("a"), None);
}

#[test]
fn an_adopted_role_is_edited_from_then_on_and_never_deleted() {
    let lab = Lab::new(&format!(
        "oidcProvider: true
roles: [{{name: legacy, trusts: ['irsa:default/app'], policies: ['{MANAGED}/SecurityAudit', '{MANAGED}/AmazonSQSFullAccess']}}]
serviceAccounts: [{{name: app, annotations: {{{ROLE_ANNOTATION}: '{ACCOUNT}:role/legacy'}}}}]"
    ));
    let spec = |policies: &str| {
        bare(&format!("iam: {{serviceAccounts: [{{metadata: {{name: app}}, attachPolicyARNs: [{policies}]}}]}}"))
    };
    let (queues, topics) = (format!("'{MANAGED}/AmazonSQSFullAccess'"), format!("'{MANAGED}/AmazonSNSFullAccess'"));
    let both = spec(&format!("{queues}, {topics}"));
    assert_says(&lab.apply(&both).succeeded().wrote_nothing().notice("foreign-differs"), &["--adopt legacy"]);
    assert_says(&lab.run("apply --adopt legasy", &both).refused("invalid-input"), &["Did you mean `legacy`"]);
    lab.converge_with("apply --adopt legacy", &both);
    lab.converge(&spec(&topics));
    assert_eq!(
        lab.find("roles", "legacy")["policies"],
        json!([format!("{MANAGED}/SecurityAudit"), format!("{MANAGED}/AmazonSNSFullAccess")])
    );
    assert_says(
        &lab.run("apply --prune", &bare("")).succeeded().wrote_nothing().notice("spared"),
        &["legacy", "adopted"],
    );
    lab.run("destroy", &both).succeeded().wrote_nothing();
}

#[test]
fn to_confirm_one_removal_is_not_to_confirm_another() {
    let spec = |names: &[&str]| {
        let arns: Vec<String> = names.iter().map(|name| format!("{MANAGED}/Amazon{name}FullAccess")).collect();
        bare(&format!("iam: {{serviceAccounts: [{{metadata: {{name: app}}, attachPolicyARNs: {arns:?}}}]}}"))
    };
    let lab = Lab::new("");
    lab.converge(&spec(&["SQS", "SNS", "S3"]));
    let confirmed = lab.run("plan", &spec(&["SQS", "SNS"])).report["destructive"][0].as_str().unwrap().to_owned();
    let apply = format!("apply --confirmed {confirmed}");
    lab.run(&apply, &spec(&["SQS"])).refused("plan-changed");
    lab.run(&apply, &spec(&["SQS", "SNS"])).succeeded();
}
