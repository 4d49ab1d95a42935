//! A plan lists all in which the cluster departs from the file, and says what it could not read.

use serde_json::{Value, json};

use crate::{fleet::triggers::*, installed::*, lab::*};

const GROUP: &str = "managedNodeGroups: [{name: general}]";
const POLICY: &str = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy";

/// Each as `resource field live wanted`, of a plan that changes nothing.
#[track_caller]
fn differences(lab: &Lab, flags: &str, spec: &str) -> Vec<String> {
    let plan = lab.run(&format!("plan --exit-code {flags}"), spec);
    let words = |it: &Value| {
        assert!(it["why"].as_str().unwrap().len() > 10, "{it}");
        ["resource", "field", "live", "wanted"]
            .map(|key| it[key].as_str().map_or(it[key].to_string(), str::to_owned))
            .join(" ")
    };
    let all: Vec<String> = plan.report["differences"].as_array().unwrap().iter().map(words).collect();
    assert_eq!((plan.exit, plan.planned()), (if all.is_empty() { 0 } else { 3 }, Vec::new()), "{:#}", plan.report);
    all
}

#[test]
fn what_others_add_to_fitouts_resources_is_listed_and_left() {
    let spec = file(&format!(
        "{GROUP}\naccessConfig: {{accessEntries: [{{principalARN: '{ACCOUNT}:user/dev', kubernetesGroups: [dev]}}]}}"
    ));
    let lab = Lab::new("");
    lab.apply(&spec).succeeded();
    assert_eq!(differences(&lab, "", &spec), Vec::<String>::new());
    let clean = lab.read("world");
    let edits: [(&str, WorldEdit); 7] = [
        ("policies arn:aws:iam::aws:policy/AdministratorAccess null", |w| {
            push(&mut w["roles"][0]["policies"], json!(format!("{MANAGED}/AdministratorAccess")))
        }),
        ("inlinePolicies.theirs [{\"Action\":\"iam:*\"", |w| {
            w["roles"][0]["inlinePolicies"] =
                json!({"theirs": {"Statement": [{"Effect": "Allow", "Action": "iam:*", "Resource": "*"}]}})
        }),
        ("trust {\"Action\":\"sts:AssumeRole\",\"Effect\":\"Allow\",\"Principal\":{\"AWS\":\"*\"}} null", |w| {
            push(
                &mut w["roles"][0]["trustPolicy"]["Statement"],
                json!({"Action": "sts:AssumeRole", "Effect": "Allow", "Principal": {"AWS": "*"}}),
            )
        }),
        ("general taints x:NoSchedule null", |w| {
            w["nodeGroups"][0]["taints"] = json!([{"key": "x", "effect": "NO_SCHEDULE"}])
        }),
        ("accessPolicies.AmazonEKSClusterAdminPolicy", |w| entry_of_dev(w)["policies"] = json!([POLICY])),
        ("kubernetesGroups ops null", |w| entry_of_dev(w)["kubernetesGroups"] = json!(["dev", "ops"])),
        ("health it is DEGRADED", |w| w["addons"][0]["status"] = json!("DEGRADED")),
    ];
    for (says, edit) in edits {
        lab.write("world", &clean);
        lab.edit_world(edit);
        assert_says(&differences(&lab, "", &spec).join("\n"), &[says]);
    }
}

fn entry_of_dev(world: &mut Value) -> &mut Value {
    let mut entries = world["accessEntries"].as_array_mut().unwrap().iter_mut();
    entries.find(|it| it["principalArn"].as_str().unwrap().ends_with("/dev")).unwrap()
}

#[test]
fn a_foreign_group_and_a_control_plane_are_compared_where_the_file_speaks() {
    let lab = Lab::new(RUNNING);
    let rows: [(&str, &[&str]); 12] = [
        ("managedNodeGroups: [{name: old}]", &[]),
        ("managedNodeGroups: [{name: old, maxSize: 9}]", &["old maxSize 3 9"]),
        (
            "managedNodeGroups: [{name: old, volumeSize: 200, amiFamily: Bottlerocket}]",
            &["old amiFamily AL2023_x86_64_STANDARD Bottlerocket", "old volumeSize 20 200"],
        ),
        (
            "managedNodeGroups: [{name: old, preBootstrapCommands: [date]}]",
            &["old preBootstrapCommands other commands, or none the file's"],
        ),
        ("vpc: {clusterEndpoints: {publicAccess: true}}\naccessConfig: {authenticationMode: API_AND_CONFIG_MAP}", &[]),
        (
            "privateCluster: {enabled: true}",
            &[
                "demo vpc.clusterEndpoints.publicAccess true false",
                "demo vpc.clusterEndpoints.privateAccess false true",
            ],
        ),
        (
            "cloudWatch: {clusterLogging: {enableTypes: [audit], logRetentionInDays: 7}}",
            &[
                "demo cloudWatch.clusterLogging.enableTypes [] [\"audit\"]",
                "/aws/eks/demo/cluster cloudWatch.clusterLogging.logRetentionInDays null 7",
            ],
        ),
        ("upgradePolicy: {supportType: STANDARD}", &["demo upgradePolicy.supportType EXTENDED STANDARD"]),
        ("autoModeConfig: {enabled: false}", &[]),
        ("autoModeConfig: {enabled: true}", &["demo autoModeConfig.enabled false true"]),
        ("vpc: {cidr: 10.9.0.0/16, clusterEndpoints: {publicAccess: perhaps}}", &[]),
        ("iamIdentityMappings: [{arn: x}]", &["iamIdentityMappings[0] iamIdentityMappings[0] null as in the file"]),
    ];
    for (body, expected) in rows {
        assert_eq!(differences(&lab, "", &file(body)), expected, "{body}");
    }
    assert_eq!(differences(&lab, "--create-cluster", &file(rows[7].0)), rows[7].1);
    let unchecked = lab.run("plan", &file(rows[10].0)).report["unchecked"].to_string();
    assert_says(&unchecked, &["vpc.cidr", "vpc.clusterEndpoints.publicAccess"]);
}

#[test]
fn what_the_file_dropped_and_what_a_flag_holds_back_are_differences() {
    let account =
        "iam: {serviceAccounts: [{metadata: {name: app}, attachRoleARN: 'arn:aws:iam::444455556666:role/app'}]}";
    let lab = Lab::new("");
    lab.apply(&file(&format!("{GROUP}\n{account}\naddons: [{{name: vpc-cni, version: '1.18'}}]"))).succeeded();
    assert_eq!(differences(&lab, "", &file(GROUP)), ["default/app exists true false"]);
    let newer = file(&format!("{GROUP}\n{account}\naddons: [{{name: vpc-cni, version: '1.19'}}]"));
    for flags in ["--versions hold", "--until roles"] {
        assert_says(&differences(&lab, flags, &newer).join("\n"), &["vpc-cni version v1.18"]);
    }
    let ahead = file(&format!("{GROUP}\n{account}")).replace("region: us-east-1", "region: us-east-1, version: '1.34'");
    assert_eq!(differences(&lab, "", &ahead), ["demo version 1.33 1.34"]);
    let skipping = lab.run("plan --kubernetes skip --exit-code", &file(&format!("{GROUP}\n{account}")));
    assert_says(&skipping.succeeded().report["unchecked"].to_string(), &["--kubernetes skip"]);
}

#[test]
fn a_rollouts_plan_shows_each_clusters_differences() {
    let lab = Lab::new("worlds: {a: {nodeGroups: [{name: old}]}, b: {nodeGroups: [{name: old, maxSize: 9}]}}");
    lab.write("targets", "targets: [{name: a}, {name: b}]");
    let spec = bare("managedNodeGroups: [{name: old, maxSize: 9, maxPodsPerNode: 50}]");
    let plan = lab.run("rollout --targets targets --plan --exit-code", &spec);
    assert_eq!((plan.exit, &plan.report["differences"][0]["cluster"]), (3, &json!("111122223333/us-east-1/a")));
    assert_eq!([0, 1].map(|index| plan.report["clusters"][index]["differences"].clone()), [1, 0]);
    let text = lab.command("rollout cluster.yaml --targets targets --plan --simulate --world world").output().unwrap();
    assert_says(
        &String::from_utf8(text.stdout).unwrap(),
        &["old: maxSize is 3, and the file says 9", "maxPodsPerNode"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_difference_alone_is_drift() {
    let hub = Installed::new("cluster: {tags: {'fitout:blueprint': standard}}", json!({}));
    hub.put("blueprints/standard.yaml", &file(GROUP));
    let drift_events = async |id: &str| {
        let mut schedule = from_member(event("schedule"));
        schedule["id"] = json!(id);
        hub.deliver(&schedule).await.unwrap();
        hub.run_started().await;
        Vec::from_iter(hub.calls("PutEvents").iter().map(Value::to_string).filter(|it| it.contains("Drift Detected")))
    };
    drift_events("found").await;
    assert_eq!(drift_events("clean").await.len(), 0);
    hub.simulator.edit(|world| {
        let role = world.roles.iter_mut().find(|it| it.name.starts_with("fitout-demo")).unwrap();
        role.policies.push(format!("{MANAGED}/AdministratorAccess"));
    });
    assert_says(&drift_events("meddled").await.concat(), &["added-by-others"]);
}

#[test]
fn access_and_tags_that_others_changed_are_listed() {
    let spec = file(&format!(
        "iam: {{withOIDC: true}}\naccessConfig: {{accessEntries: [{{principalARN: '{ACCOUNT}:user/dev'}}]}}\n\
         managedNodeGroups: [{{name: general, tags: {{team: a}}}}]"
    ));
    let lab = Lab::new("roles: [{name: dev, trusts: [pod-identity]}]");
    lab.converge(&spec);
    let role = format!("{ACCOUNT}:role/dev");
    lab.edit("addons", "coredns", |it| it["serviceAccountRoleArn"] = json!(role));
    lab.edit("roles", "general", |it| it["permissionsBoundary"] = json!(format!("{MANAGED}/AdministratorAccess")));
    lab.edit("launchTemplates", "general", |it| it["tags"]["team"] = json!("z"));
    lab.edit_world(|world| {
        let mut entries = world["accessEntries"].as_array_mut().unwrap().iter_mut();
        entries.find(|it| it["type"] == "STANDARD").unwrap()["username"] = json!("admin");
        let association =
            json!({"namespace": "kube-system", "serviceAccount": "coredns", "owner": "coredns", "roleArn": role});
        push(&mut world["podIdentityAssociations"], association);
    });
    let plan = lab.run("plan --exit-code", &spec);
    let mut fields: Vec<_> =
        plan.report["differences"].as_array().unwrap().iter().map(|it| it["field"].as_str().unwrap()).collect();
    fields.sort();
    assert_eq!(
        fields,
        [
            "kubernetesUsername",
            "permissionsBoundary",
            "podIdentityAssociations.coredns",
            "serviceAccountRoleArn",
            "tags.team"
        ]
    );
}

#[test]
fn an_update_that_overwrites_says_so() {
    let spec = |target: u8| {
        bare(&format!(
            "addons: [{{name: vpc-cni, resolveConflicts: overwrite, configurationValues: {{env: {{A: '{target}'}}}}}}]"
        ))
    };
    let lab = Lab::new("");
    lab.converge(&spec(3));
    assert_says(&lab.run("plan", &spec(5)).diff("vpc-cni").join("\n"), &["discards edits made in the cluster"]);
}
