//! `import` and `init`: what they write must apply.

use serde_json::json;

use crate::lab::*;

/// The ClusterConfig, and the notices.
fn import(fixture: &str, flags: &str) -> (String, String) {
    let lab = Lab::new("");
    lab.write(fixture, repository_file(&format!("tests/imports/{fixture}")));
    let output = lab.command(&format!("import {fixture} {flags}")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn cluster_api_manifests_import_and_apply() {
    let (spec, notices) = import("every-addon.capa.yaml", "");
    assert_says(&notices, &["sshKeyName", "lifecycleHooks"]);
    let lab = Lab::new("");
    let run = lab.converge(&spec);
    assert!(["kube-proxy", "vpc-cni", "coredns"].iter().all(|name| lab.find("addons", name)["status"] == "ACTIVE"));
    let group = run.request("CreateNodegroup", "");
    assert_eq!(
        (&group["clusterName"], &group["scalingConfig"]),
        (&json!("lab"), &json!({"minSize": 1, "desiredSize": 3, "maxSize": 5}))
    );
    assert_eq!(run.request("CreateAddon", "coredns")["resolveConflicts"], "OVERWRITE");
}

#[test]
fn a_version_18_module_block_imports_and_applies() {
    let (spec, notices) = import("no-cycle.v18.tf", "");
    assert_says(&notices, &["could not evaluate module.vpc.private_subnets", "cluster_endpoint_private_access"]);
    let lab = Lab::new("");
    let run = lab.converge(&spec);
    assert_eq!([&lab.world()["cluster"]["name"], &lab.world()["cluster"]["version"]], ["platform", "1.30"]);
    assert!(run.active_at("general") < run.first_call("CreateAddon", "coredns"));
    let reserved = run.request("CreateNodegroup", "reserved");
    assert_eq!(
        [&reserved["taints"][0]["effect"], &reserved["instanceTypes"][0], &reserved["subnets"][0]],
        ["NO_SCHEDULE", "m6i.large", "subnet-private-a"]
    );
    assert_eq!(lab.find("addons", "vpc-cni")["configurationValues"], r#"{"env":{"WARM_IP_TARGET":"5"}}"#);
}

#[test]
fn a_version_21_module_block_imports_and_applies() {
    assert_says(&import("newest.v21.tf", "").0, &["${CLUSTER_NAME}", "${AWS_REGION}"]);
    let (spec, notices) = import("newest.v21.tf", "--name demo --region eu-west-1");
    assert_says(&notices, &["aws_iam_policy.own.arn"]);
    let run = Lab::new("selfManaged: [{name: kube-proxy}]").converge(&spec);
    assert_eq!(
        [&run.request("CreateAddon", "vpc-cni")["addonVersion"], &run.request("CreateNodegroup", "")["amiType"]],
        ["v1.20.4-eksbuild.2", "BOTTLEROCKET_ARM_64"]
    );
    assert_eq!(
        run.request("CreateLaunchTemplate", "")["LaunchTemplateData"]["BlockDeviceMappings"][0]["Ebs"]["VolumeSize"],
        "100"
    );
    assert_eq!(run.statuses(["batch", "arn:aws:iam::444455556666:role/admins"]), ["Ready"; 2]);
}

#[test]
fn what_cannot_be_imported_is_refused() {
    let lab = Lab::new("");
    for (name, content) in [
        ("a.tf", "module \"vpc\" {}".to_owned()),
        ("b.tf", "module {".into()),
        ("c.tf", format!("a = {}", "[".repeat(9999))),
        ("d.yaml", file("")),
    ] {
        lab.write(name, content);
        let output = lab.command(&format!("import {name}")).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{output:?}");
    }
}

#[test]
fn init_writes_a_file_that_applies_and_never_overwrites_one() {
    let lab = Lab::new("");
    assert!(lab.command("init new.yaml --name shop --region eu-west-1").output().unwrap().status.success());
    let spec = lab.read("new.yaml");
    assert_eq!(lab.command("init new.yaml").output().unwrap().status.code(), Some(2));
    assert_eq!(lab.read("new.yaml"), spec);
    assert_eq!(lab.converge(&spec).report["cluster"], "shop");
}

#[test]
fn what_shapes_a_node_is_carried_over_or_reported() {
    let lab = Lab::new("");
    let import = |name: &str, text: &str| {
        lab.write(name, text);
        let output = lab.command(&format!("import {name}")).output().unwrap();
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
    };
    let [spec, notices] = import(
        "main.tf",
        r#"module "eks" {
          source = "terraform-aws-modules/eks/aws"
          eks_managed_node_groups = { a = {
            ami_type = "AL2023_ARM_64_STANDARD", capacity_type = "CAPACITY_BLOCK"
            block_device_mappings = [
              { device_name = "/dev/xvda", ebs = { delete_on_termination = false } },
              { device_name = "/dev/xvdb", ebs = { snapshot_id = "snap-1" } },
            ]
          } }
        }"#,
    );
    assert_says(&spec, &["t4g.medium", "capacity-block", "snapshotID: snap-1"]);
    assert_says(&notices, &["delete_on_termination"]);
    let [spec, notices] = import(
        "pools.yaml",
        "{kind: AWSManagedControlPlane, metadata: {name: c}, spec: {version: v1.32.0}}\n---\n\
         {kind: AWSManagedMachinePool, metadata: {name: a}, spec: {subnetIDs: [subnet-public-a]}}\n---\n\
         {kind: MachinePool, spec: {template: {spec: {version: v1.30.0, infrastructureRef: {name: a}}}}}",
    );
    assert_says(&spec, &["subnet-public-a", "privateNetworking: false"]);
    assert_says(&notices, &["version 1.30"]);
}

#[test]
fn a_group_keeps_its_own_subnets_volumes_and_sizes() {
    let lab = Lab::new("");
    let import = |name: &str, text: &str| {
        lab.write(name, text);
        let output = lab.command(&format!("import {name} --output json")).output().unwrap();
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()
    };
    let imported = import(
        "main.tf",
        r#"provider "google" { region = "europe-west1" }
        provider "aws" { region = "eu-west-1" }
        module "eks" {
          source = "terraform-aws-modules/eks/aws"
          subnet_ids = module.vpc.private_subnets
          eks_managed_node_groups = { a = {
            subnet_ids = module.vpc.public_subnets
            taints = [{ key = "a", effect = "NO_SCHEDULE", odd = 1 }]
            block_device_mappings = {
              data = { device_name = "/dev/sdf", ebs = { volume_size = 500 } }
              root = { device_name = "/dev/xvda", ebs = { volume_size = 20 } }
            }
          }, b = { subnet_ids = null }, c = { subnet_ids = [module.vpc.private_subnets[0]] } }
        }"#,
    );
    assert_eq!([1, 2].map(|index| &imported["spec"]["managedNodeGroups"][index]["privateNetworking"]), [true, true]);
    let (spec, group) = (&imported["spec"], &imported["spec"]["managedNodeGroups"][0]);
    assert_eq!(
        json!([
            spec["metadata"]["region"],
            group["privateNetworking"],
            group["volumeSize"],
            group["additionalVolumes"][0]["volumeSize"]
        ]),
        json!(["eu-west-1", null, 20, 500])
    );
    assert_says(&imported["notices"].to_string(), &["not carried over: odd"]);
    let imported = import(
        "pools.yaml",
        "{kind: AWSManagedControlPlane, metadata: {name: c}, spec: {}}\n---\n\
         {kind: AWSManagedMachinePool, metadata: {name: a}, spec: {scaling: {minSize: 3, maxSize: 5}}}\n---\n\
         {kind: MachinePool, spec: {replicas: 1, template: {spec: {infrastructureRef: {name: a}}}}}",
    );
    assert_eq!(imported["spec"]["managedNodeGroups"][0]["desiredCapacity"], 3);
}
