//! EFA, instance selectors, the Auto Scaling group, Ubuntu and Windows.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::lab::{Lab, Run, assert_says, file};

pub const EFA: &str = "instanceType: p4d.24xlarge, efaEnabled: true, privateNetworking: true";
pub const SCALING: &str = "propagateASGTags: true, asgSuspendProcesses: [AZRebalance], labels: {team: a}, taints: [{key: slow, value: x, effect: PreferNoSchedule}]";

fn group(fields: &str) -> String {
    file(&format!("managedNodeGroups: [{{name: plain}}, {{name: special, {fields}}}]"))
}

fn launched(lab: &Lab) -> Value {
    let name = lab.find("nodeGroups", "special")["launchTemplate"]["name"].as_str().unwrap().to_owned();
    lab.find("launchTemplates", &name)["versions"].as_array().unwrap().last().unwrap()["data"].clone()
}

fn user_data(lab: &Lab) -> String {
    String::from_utf8(STANDARD.decode(launched(lab)["UserData"].as_str().unwrap()).unwrap()).unwrap()
}

fn types(run: &Run) -> Vec<&str> {
    run.request("CreateNodegroup", "special")["instanceTypes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_str().unwrap())
        .collect()
}

#[test]
fn efa_gets_interfaces_a_security_group_a_placement_group_and_one_zone() {
    let lab = Lab::new("zonesLacking: {p4d.24xlarge: [us-east-1a]}");
    let run = lab.converge(&group(EFA));
    let (data, own) = (launched(&lab), lab.find("securityGroups", "efa"));
    let cards = Vec::from_iter(
        data["NetworkInterfaces"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["NetworkCardIndex"], it["DeviceIndex"], it["Groups"][1]])),
    );
    assert_eq!(
        cards,
        [("0", "0"), ("1", "1"), ("2", "1"), ("3", "1")].map(|(card, device)| json!([card, device, own["id"]]))
    );
    assert_eq!([&own["openFrom"][0], &own["openTo"][0]], [&own["id"]; 2]);
    assert_eq!(data["Placement"]["GroupName"], lab.names("placementGroups")[0]);
    assert_eq!(lab.find("nodeGroups", "special")["subnets"], json!(["subnet-private-b"]));
    assert_says(&run.notice("device-plugin-missing"), &["nvidia-device-plugin", "aws-efa-k8s-device-plugin"]);
    lab.run("apply --prune", &group(EFA)).succeeded().wrote_nothing();
    lab.run("apply --prune", &file("managedNodeGroups: [{name: plain}]")).succeeded();
    assert_eq!(["placementGroups", "securityGroups"].map(|it| lab.names(it).len()), [0, 0]);
}

#[test]
fn a_device_plugin_in_the_file_or_in_the_image_is_enough() {
    let chart = "---\n{apiVersion: fitout/v1, kind: HelmRelease, metadata: {name: gpus}, spec: {chart: nvidia-device-plugin, repo: 'https://charts.example.com', version: 1.0.0}}";
    for spec in [group("instanceType: g5.xlarge") + chart, group("instanceType: g5.xlarge, amiFamily: Bottlerocket")] {
        assert!(
            !Lab::new("").run("plan", &spec).succeeded().report["notices"]
                .to_string()
                .contains("device-plugin-missing")
        );
    }
}

#[test]
fn a_selector_chooses_once_and_a_group_keeps_types_that_still_fit() {
    let lab = Lab::new("");
    let run = lab.converge(&group("instanceSelector: {vCPUs: 2, memory: '4', allow: '^(c6|t3)', deny: 'n\\.'}"));
    assert_eq!(types(&run), ["c6a.large", "c6i.large", "c6id.large", "t3.medium", "t3a.medium"]);
    lab.apply(&group("instanceSelector: {vCPUs: 2, memory: 4GiB}")).succeeded().wrote_nothing();
    lab.apply(&group("instanceSelector: {vCPUs: 4}")).refused("node-group-changed");

    let wide = Lab::new("").apply(&group("instanceSelector: {vCPUs: 4}")).succeeded();
    assert!(
        types(&wide).len() == 20 && types(&wide).iter().all(|it| !it.starts_with(['g', 'p'])),
        "{:?}",
        types(&wide)
    );
    wide.notice("types-selected");
    let arm = Lab::new("").apply(&group("instanceSelector: {vCPUs: 4, gpus: 1, cpuArchitecture: arm64}")).succeeded();
    assert_eq!(
        (types(&arm), &arm.request("CreateNodegroup", "special")["amiType"]),
        (vec!["g5g.xlarge"], &json!("AL2023_ARM_64_NVIDIA"))
    );
}

#[test]
fn the_scaling_group_gets_tags_and_suspensions_and_loses_only_those() {
    let lab = Lab::new("");
    lab.converge(&group(SCALING));
    let live = lab.find("nodeGroups", "special");
    let tag = |key: &str| &live["scalingTags"][format!("k8s.io/cluster-autoscaler/node-template/{key}")];
    assert_eq!(
        [tag("label/team"), tag("taint/slow"), &live["suspendedProcesses"][0]],
        ["a", "x:PreferNoSchedule", "AZRebalance"]
    );
    lab.edit("nodeGroups", "special", |it| {
        (it["scalingTags"]["theirs"], it["suspendedProcesses"]) = (json!("1"), json!(["HealthCheck"]))
    });
    assert_eq!(lab.converge(&group(SCALING)).writes(), ["SuspendProcesses"]);
    lab.converge(&group("labels: {team: a}"));
    let live = lab.find("nodeGroups", "special");
    let left = Vec::from_iter(live["scalingTags"].as_object().unwrap().keys().filter(|it| !it.starts_with("fitout:")));
    assert_eq!((left, &live["suspendedProcesses"]), (vec![&"theirs".to_owned()], &json!(["HealthCheck"])));
}

#[test]
fn ubuntu_joins_by_itself_and_keeps_its_image_until_an_upgrade() {
    let (lab, spec) = (
        Lab::new("cluster: {version: '1.32'}"),
        group("amiFamily: Ubuntu2404, maxPodsPerNode: 50, taints: [{key: a, effect: NoSchedule}]"),
    );
    lab.converge(&spec);
    assert_says(
        &user_data(&lab),
        &["/etc/eks/bootstrap.sh 'demo' --use-max-pods false", "--register-with-taints=a:NoSchedule --max-pods=50'"],
    );
    let mut images = vec![launched(&lab)["ImageId"].clone()];
    lab.edit_world(|world| world["newestImage"] = json!("20260901"));
    lab.apply(&spec).succeeded().wrote_nothing();
    for (flags, spec) in
        [("--upgrade", spec.replace("us-east-1}", "us-east-1, version: '1.33'}")), ("", spec.replace("2404", "2204"))]
    {
        lab.converge_with(&format!("apply {flags}"), &spec);
        assert!(!images.contains(&launched(&lab)["ImageId"]));
        images.push(launched(&lab)["ImageId"].clone());
    }
    assert_says(
        &lab.apply(&spec.replace("2404", "2004")).refused("image-not-offered"),
        &["Canonical publishes no Ubuntu2004"],
    );
}

#[test]
fn a_custom_windows_image_gets_a_windows_entry_first() {
    let lab = Lab::new("");
    let spec = group(
        "amiFamily: WindowsServer2022CoreContainer, ami: ami-0123456789abcdef0, overrideBootstrapCommand: Start-EKSBootstrap.ps1",
    );
    let run = lab.converge(&spec);
    assert!(run.first_call("CreateAccessEntry", "EC2_WINDOWS") < run.first_call("CreateNodegroup", "special"));
    lab.run("apply --prune", &spec).succeeded().wrote_nothing();
    lab.run("destroy", &spec).succeeded();
    assert!(!lab.world()["accessEntries"].to_string().contains("EC2_WINDOWS"));
}

#[test]
fn windows_gets_its_image_powershell_and_addresses_for_pods() {
    let lab = Lab::new("");
    let run = lab.converge(&group("amiFamily: WindowsServer2022CoreContainer, preBootstrapCommands: [Write-Host hi]"));
    assert_eq!(run.request("CreateNodegroup", "special")["amiType"], "WINDOWS_CORE_2022_x86_64");
    assert_eq!(user_data(&lab), "<powershell>\nWrite-Host hi\n</powershell>\n");
    assert_says(
        lab.find("addons", "vpc-cni")["configurationValues"].as_str().unwrap(),
        &[r#""enableWindowsIpam":"true""#],
    );
    let alone = file("managedNodeGroups: [{name: a, amiFamily: WindowsServer2022FullContainer}]");
    assert_says(&Lab::new("").apply(&alone).refused("nowhere-to-run"), &["coredns", "windows"]);
}

#[test]
fn what_could_not_work_is_refused() {
    for (fields, code) in [
        ("instanceType: m5.large, efaEnabled: true", "instance-type-unusable"),
        ("instanceType: p4d.24xlarge, efaEnabled: true", "no-way-out"),
        (&format!("{EFA}, availabilityZones: [us-east-1a, us-east-1b]"), "invalid-value"),
        ("efaEnabled: true, launchTemplate: {id: lt-1}", "conflicting-fields"),
        ("instanceSelector: {vCPUs: 3}", "unknown-instance-type"),
        ("instanceSelector: {vCPUs: 2}, instanceTypes: [m5.xlarge]", "conflicting-fields"),
        ("instanceSelector: {allow: '('}", "invalid-value"),
        ("instanceSelector: {memory: lots}", "invalid-value"),
        ("asgSuspendProcesses: [Everything]", "invalid-value"),
        ("amiFamily: WindowsServer2022CoreContainer, instanceType: m7g.large", "image-not-offered"),
        ("amiFamily: WindowsServer2022CoreContainer, volumeSize: 30", "invalid-value"),
        ("amiFamily: WindowsServer2022CoreContainer, maxPodsPerNode: 30", "conflicting-fields"),
        ("amiFamily: Ubuntu2404, releaseVersion: 1.33.0-20260101", "conflicting-fields"),
    ] {
        Lab::new("").apply(&group(fields)).refused(code);
    }
}
