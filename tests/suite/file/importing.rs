//! `import` and `init`: what they write must apply.

use serde_json::{Value, json};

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
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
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

/// What `import ARGUMENTS` prints as JSON, in a folder of these files.
fn imported(files: &[(&str, &str)], arguments: &str) -> Value {
    let lab = Lab::new("");
    for (name, text) in files {
        std::fs::create_dir_all(lab.folder.path().join(name).parent().unwrap()).unwrap();
        lab.write(name, text);
    }
    let output = lab.command(&format!("import {arguments} --output json")).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn module(major: u32, arguments: &str) -> String {
    format!(
        "module \"eks\" {{\nsource = \"terraform-aws-modules/eks/aws\"\nversion = \"~> {major}.0\"\n{arguments}\n}}\n"
    )
}

fn from_terraform(text: &str) -> Value {
    imported(&[("main.tf", text)], "main.tf --name lab --region us-east-1")
}

/// The values at these paths, such as `iam/withOIDC`.
fn pick(value: &Value, paths: &str) -> Value {
    paths.split_whitespace().map(|path| value.pointer(&format!("/{path}")).cloned().unwrap_or_default()).collect()
}

fn addon_names(imported: &Value) -> Vec<&str> {
    imported["spec"]["addons"].as_array().into_iter().flatten().map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn nodes_get_the_defaults_of_the_modules_version() {
    let fields = "amiFamily volumeSize disablePodIMDS enableDetailedMonitoring updateConfig/maxUnavailablePercentage";
    for (major, version, expected) in [
        (18, "cluster_version = \"1.29\"", json!(["AmazonLinux2", 20, null, true, null])),
        (19, "cluster_version = \"1.29\"", json!(["AmazonLinux2", 20, null, true, 33])),
        (20, "cluster_version = \"1.30\"", json!([null, 20, null, true, 33])),
        (21, "kubernetes_version = \"1.33\"", json!([null, 20, true, null, 33])),
    ] {
        let it = from_terraform(&module(
            major,
            &format!("{version}\neks_managed_node_groups = {{ web = {{ disk_size = 70 }} }}"),
        ));
        assert_eq!(pick(&it["spec"]["managedNodeGroups"][0], fields), expected, "{major}");
        assert_says(&it["notices"].to_string(), &["ignores disk_size", "suffix to the names of web"]);
        assert_eq!(addon_names(&it), if major < 21 { vec!["vpc-cni", "kube-proxy", "coredns"] } else { vec![] });
    }
    let it = from_terraform(&module(
        21,
        "addons = { vpc-cni = {}, kube-proxy = {} }\neks_managed_node_groups = { web = {} }",
    ));
    let run = Lab::new("").converge(&it["spec"].to_string());
    let data = &run.request("CreateLaunchTemplate", "")["LaunchTemplateData"];
    assert_eq!(
        pick(data, "MetadataOptions/HttpPutResponseHopLimit BlockDeviceMappings/0/Ebs/VolumeSize"),
        json!(["1", "20"])
    );
}

#[test]
fn an_argument_counts_only_where_the_module_uses_it() {
    for (arguments, fields, expected) in [
        (
            "use_custom_launch_template = false, disk_size = 70, ebs_optimized = true",
            "volumeSize ebsOptimized",
            json!([70, null]),
        ),
        ("launch_template_id = \"lt-1\"", "launchTemplate volumeSize", json!([null, 20])),
        (
            "create_launch_template = false, launch_template_id = \"lt-1\"",
            "launchTemplate/id volumeSize",
            json!(["lt-1", null]),
        ),
        ("iam_role_arn = \"arn\"", "iam/instanceRoleARN", json!([null])),
        (
            "",
            "iam/attachPolicyARNs/1 iam/attachPolicyARNs/3",
            json!([format!("{MANAGED}/AmazonEC2ContainerRegistryReadOnly"), null]),
        ),
        ("create_iam_role = \"false\", iam_role_arn = \"arn\"", "iam", json!([{"instanceRoleARN": "arn"}])),
        ("create = \"false\"", "name", json!([null])),
        (
            "min_size = \"2\", labels = { use_it = \"true\" }",
            "minSize desiredCapacity labels/use_it",
            json!([2, 2, "true"]),
        ),
        ("subnet_ids = data.aws_subnets.nodes.ids", "privateNetworking", json!([true])),
        ("create_iam_role = false, iam_role_arn = \"arn\"", "iam", json!([{"instanceRoleARN": "arn"}])),
        ("metadata_options = { http_put_response_hop_limit = 2 }", "disablePodIMDS disableIMDSv1", json!([null, null])),
        ("metadata_options = { http_tokens = \"optional\" }", "disablePodIMDS disableIMDSv1", json!([true, false])),
        (
            "ami_type = \"WINDOWS_FULL_2019_x86_64\"",
            "amiFamily volumeSize",
            json!(["WindowsServer2019FullContainer", 50]),
        ),
        ("ami_type = \"WINDOWS_CORE_2025_x86_64\"", "amiFamily", json!(["WindowsServer2025CoreContainer"])),
        (
            "block_device_mappings = { data = { device_name = \"/dev/sdf\", ebs = { volume_size = 300 } } }",
            "volumeSize additionalVolumes/0/volumeSize",
            json!([20, 300]),
        ),
    ] {
        let it = from_terraform(&module(21, &format!("eks_managed_node_groups = {{ a = {{ {arguments} }} }}")));
        assert_eq!(pick(&it["spec"]["managedNodeGroups"][0], fields), expected, "{arguments}");
    }
}

#[test]
fn an_unknown_value_costs_only_itself() {
    let locals = "locals {\nall = { adot = { addon_version = data.x.pin, tags = { a = \"b\" } }, coredns = {} }\n}\n";
    for addons in [
        "local.all",
        "1 + 2 * 3 == 7 && true ? local.all : {}",
        "merge(local.all, module.other.addons)",
        "{ for name, it in local.all : name => it if name != \"x\" }",
        "try(local.all.missing, lookup({ a = local.all }, \"a\", {}))",
    ] {
        let it = from_terraform(&(module(21, &format!("addons = {addons}")) + locals));
        let expected = json!([
            {"name": "adot", "resolveConflicts": "overwrite", "tags": {"a": "b"}},
            {"name": "coredns", "resolveConflicts": "overwrite", "version": "latest"},
        ]);
        assert_eq!(it["spec"]["addons"], expected, "{addons}");
        assert_says(&it["notices"].to_string(), &["addons.adot.addon_version", "could not evaluate data.x.pin"]);
    }
}

#[test]
fn an_unknown_size_or_type_is_asked_for_and_never_guessed() {
    for groups in [
        "eks_managed_node_groups = { web = { min_size = var.a, max_size = var.b, instance_types = [var.c] } }",
        "eks_managed_node_groups = { web = merge(module.other.settings, {}) }",
        "eks_managed_node_group_defaults = module.other.settings\neks_managed_node_groups = { web = {} }",
    ] {
        let it = from_terraform(&module(20, groups));
        assert_eq!(
            pick(&it["spec"]["managedNodeGroups"][0], "minSize maxSize desiredCapacity instanceTypes"),
            json!(["${MIN_SIZE_WEB}", "${MAX_SIZE_WEB}", null, ["${INSTANCE_TYPES_WEB}"]]),
            "{groups}"
        );
    }
}

#[test]
fn a_folder_is_read_whole_and_its_secrets_stay_out() {
    let main = module(21, "tags = { a = var.token, b = var.team }");
    let variables = "variable \"token\" {}\nvariable \"team\" { default = \"web\" }";
    let files =
        [("a/main.tf", main.as_str()), ("a/variables.tf", variables), ("a/terraform.tfvars", "token = \"hunter2\"")];
    let it = imported(&files, "a");
    assert_eq!(it["spec"]["metadata"]["tags"], json!({"b": "web"}));
    assert!(!it.to_string().contains("hunter2"));
    let it = imported(&files, "a/main.tf");
    assert_says(&it["notices"].to_string(), &["not read: a/variables.tf"]);
    assert!(!it.to_string().contains("hunter2"));
}

#[test]
fn variable_files_apply_in_terraforms_order() {
    let main = module(21, "tags = { a = var.a, b = var.b, c = var.c, d = var.d, e = var.e, f = var.f }")
        + "variable \"a\" { default = \"default\" }\nvariable \"b\" { default = \"default\" }\nvariable \"f\" { sensitive = true }";
    let files = [
        ("main.tf", main.as_str()),
        ("terraform.tfvars", "b = \"plain\"\nc = \"plain\"\nf = \"hunter2\""),
        ("a.auto.tfvars", "c = \"first\"\nd = \"first\""),
        ("b.auto.tfvars.json", r#"{"c": "second", "d": "second"}"#),
        ("z.tfvars", "d = \"z\"\ne = \"z\""),
        ("y.tfvars.json", r#"{"e": "y"}"#),
    ];
    let it = imported(&files, "z.tfvars main.tf y.tfvars.json");
    assert_eq!(
        it["spec"]["metadata"]["tags"],
        json!({"a": "default", "b": "plain", "c": "second", "d": "z", "e": "y"})
    );
    assert_says(&it["notices"].to_string(), &["var.f, which is sensitive"]);
    assert_says(&imported(&files, "main.tf")["notices"].to_string(), &["z.tfvars", "not read"]);
    let broken = imported(&[files[0], ("terraform.tfvars", "f = \"hunter2\" oops")], "main.tf").to_string();
    assert!(broken.contains("line 1 is not valid HCL") && !broken.contains("hunter2"), "{broken}");
}

#[test]
fn a_local_module_gets_its_callers_arguments_and_provider() {
    let main = r#"provider "aws" { region = "us-east-1" }
        provider "aws" {
          alias  = "far"
          region = "eu-north-1"
          default_tags { tags = { team = "web" } }
        }
        module "cluster" {
          source    = "./modules/cluster"
          providers = { aws = aws.far }
          title     = "inner"
          pools     = { a = {}, b = { size = "9" } }
        }"#;
    let inner = module(
        21,
        "name = var.title\neks_managed_node_groups = { for k, v in var.pools : k => { max_size = v.size } }",
    ) + "variable \"pools\" { type = map(object({ size = optional(number, 6) })) }";
    let files = [("main.tf", main), ("modules/cluster/main.tf", &inner)];
    for arguments in ["main.tf", "main.tf modules/cluster/main.tf"] {
        let it = imported(&files, arguments);
        assert_eq!(it["spec"]["metadata"], json!({"name": "inner", "region": "eu-north-1", "tags": {"team": "web"}}));
        assert_eq!(pick(&it["spec"]["managedNodeGroups"], "0/maxSize 1/maxSize"), json!([6, 9]));
    }
    let removed = imported(&files, "main.tf --removed");
    assert_says(removed["removed"].as_str().unwrap(), &["from = module.cluster.module.eks\n"]);
}

#[test]
fn what_would_never_end_is_refused() {
    let call = |source: &str| format!("module \"next\" {{ source = \"{source}\" }}");
    let problems = |files: &[(&str, &str)]| imported(files, "main.tf")["problems"].to_string();
    assert_says(&problems(&[("main.tf", &call("./a")), ("a/main.tf", &call("../"))]), &["calls itself"]);
    let (names, text): (Vec<_>, _) = ((0..12).map(|depth| "a/".repeat(depth) + "main.tf").collect(), call("./a"));
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), text.as_str())).collect();
    assert_says(&problems(&files), &["more than 10 deep"]);
    let doublings: String = (0..40).map(|n| format!("v{n} = \"${{local.v{0}}}${{local.v{0}}}\"\n", n + 1)).collect();
    let main = module(21, "name = local.v0") + &format!("locals {{\n{doublings}v40 = \"x\"\n}}");
    assert_says(&problems(&[("main.tf", &main)]), &["too large"]);
}

#[test]
fn blocks_beside_the_cluster_are_carried_over_or_named_and_released_only_if_carried() {
    let main = module(21, "name = \"lab\"\nself_managed_node_groups = { old = {} }")
        + r#"module "identity" { source = "github.com/terraform-aws-modules/terraform-aws-eks-pod-identity" }
        module "karpenter" { source = "terraform-aws-modules/eks/aws//modules/karpenter" }
        module "extras" {
          source              = "aws-ia/eks-blueprints-addons/aws"
          eks_addons          = { coredns = {} }
          enable_external_dns = true
        }
        resource "aws_eks_addon" "each" {
          for_each     = toset(["vpc-cni", "kube-proxy"])
          cluster_name = module.eks.cluster_name
          addon_name   = each.key
        }
        resource "aws_eks_addon" "foreign" {
          cluster_name = "other"
          addon_name   = "adot"
        }"#;
    let it = from_terraform(&main);
    assert_eq!(addon_names(&it), ["coredns", "kube-proxy", "vpc-cni"]);
    assert_eq!(pick(&it["spec"]["addons"], "0/version 1/version"), json!(["latest", null]));
    assert_says(
        &it["notices"].to_string(),
        &["module.identity", "module.karpenter", "enable_external_dns", "add-on adot"],
    );
    let it = imported(&[("main.tf", &main)], "main.tf --removed");
    let removed = it["removed"].as_str().unwrap();
    let released: Vec<_> = removed.lines().filter_map(|line| line.strip_prefix("  from = ")).collect();
    assert_eq!(released, ["module.eks", "aws_eks_addon.each"]);
    assert_eq!(removed.matches("  lifecycle {\n    destroy = false\n  }").count(), 2);
    assert_says(
        removed,
        &["delete the blocks", "the control plane", "self_managed_node_groups", "module.extras stays"],
    );
}

#[test]
fn terraforms_text_is_not_taken_for_variables() {
    let it = from_terraform(&module(
        21,
        r#"
        tags = { a = "$${HOME} $${env:HOME}", b = "%{ for n in [1, 2] ~} n${n}%{ endfor }" }"#,
    ));
    assert_eq!(it["spec"]["metadata"]["tags"], json!({"a": "$${HOME} ${env:HOME}", "b": "n1n2"}));
}

#[test]
fn cluster_apis_defaults_carry_over() {
    let import = |plane: &str, pool: &str| {
        let text = format!(
            "{{kind: AWSManagedControlPlane, metadata: {{name: c}}, spec: {{version: v1.31.0, {plane}}}}}\n---\n\
             {{kind: AWSManagedMachinePool, metadata: {{name: a}}, spec: {{{pool}}}}}"
        );
        imported(&[("c.yaml", &text)], "c.yaml")
    };
    let it = import("kubeProxy: {disable: true}", "");
    assert_eq!(addon_names(&it), ["vpc-cni", "coredns"]);
    assert_eq!(it["spec"]["addonsConfig"]["disableDefaultAddons"], true);
    let fields = "amiFamily volumeSize desiredCapacity disablePodIMDS";
    assert_eq!(pick(&it["spec"]["managedNodeGroups"][0], fields), json!(["AmazonLinux2", 20, 1, null]));
    let it = import("vpcCni: {disable: true}", "amiType: AL2023_x86_64_STANDARD, diskSize: 40");
    assert_eq!(addon_names(&it), ["kube-proxy", "coredns"]);
    assert_eq!(pick(&it["spec"]["managedNodeGroups"][0], fields), json!([null, 40, 1, true]));
    assert_says(&it["notices"].to_string(), &["--cni external"]);
    assert!(addon_names(&import("bootstrapSelfManagedAddons: false", "")).is_empty());
}
