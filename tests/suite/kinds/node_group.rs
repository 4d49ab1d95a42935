//! Node groups and their launch templates.

use serde_json::json;

use crate::lab::*;

fn groups(list: &str) -> String {
    file(&format!("managedNodeGroups: [{list}]"))
}

#[test]
fn a_group_gets_eksctls_defaults() {
    let run = Lab::new("").converge(&groups("{name: general}"));
    let (template, group) = (run.request("CreateLaunchTemplate", ""), run.request("CreateNodegroup", ""));
    let data = &template["LaunchTemplateData"];
    assert_eq!(
        data["BlockDeviceMappings"],
        json!([{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": "80", "VolumeType": "gp3", "Iops": "3000", "Throughput": "125"}}])
    );
    assert_eq!(data["MetadataOptions"], json!({"HttpTokens": "required", "HttpPutResponseHopLimit": "2"}));
    assert_eq!(group["launchTemplate"], json!({"name": template["LaunchTemplateName"], "version": "1"}));
    assert_eq!(group["scalingConfig"], json!({"minSize": 2, "desiredSize": 2, "maxSize": 2}));
    assert_eq!(group["instanceTypes"], json!(["m5.large"]));
    assert_eq!(group["subnets"], json!(["subnet-public-a", "subnet-public-b", "subnet-public-c"]));
    assert_eq!([&group["tags"]["fitout:cluster"], &group["tags"]["fitout:name"]], ["us-east-1/demo", "general"]);
}

#[test]
fn the_basic_fields_reach_aws() {
    let fields = "instanceTypes: [c6i.large, c6a.large], spot: true, minSize: 1, maxSize: 5, labels: {pool: batch}, tags: {team: data}, \
                  taints: [{key: spot, effect: PreferNoSchedule}], volumeSize: 200, volumeType: io2, volumeEncrypted: true, volumeKmsKeyID: alias/nodes, \
                  iam: {instanceRoleName: batch-nodes}";
    let run = Lab::new("")
        .converge(&groups(&format!("{{name: batch, {fields}}}")).replace("region:", "tags: {env: prod}, region:"));
    let group = run.request("CreateNodegroup", "");
    assert_eq!(
        [&group["capacityType"], &group["labels"]["pool"], &group["tags"]["team"], &group["tags"]["env"]],
        ["SPOT", "batch", "data", "prod"]
    );
    assert_eq!(group["taints"], json!([{"key": "spot", "effect": "PREFER_NO_SCHEDULE"}]));
    assert_eq!(group["nodeRole"], format!("{ACCOUNT}:role/batch-nodes"));
    let data = &run.request("CreateLaunchTemplate", "")["LaunchTemplateData"];
    assert_eq!(
        data["BlockDeviceMappings"][0]["Ebs"],
        json!({"VolumeSize": "200", "VolumeType": "io2", "Iops": "100", "Encrypted": "true", "KmsKeyId": "alias/nodes"})
    );
    assert_says(&data["TagSpecifications"][0].to_string(), &["instance", "demo-batch-Node", "prod", "data"]);
}

#[test]
fn the_image_follows_the_instance_type_and_goes_by_its_name_only_when_allowed() {
    let cases = [
        ("m7g.large", "ARM_64_STANDARD"),
        ("g5.xlarge", "x86_64_NVIDIA"),
        ("g5g.xlarge", "ARM_64_NVIDIA"),
        ("inf2.xlarge", "x86_64_NEURON"),
        ("g4ad.xlarge", "x86_64_STANDARD"),
    ];
    let spec = groups(
        &cases.map(|(kind, _)| format!("{{name: {}, instanceType: {kind}}}", kind.replace('.', "-"))).join(", "),
    );
    let denied = "behaviour: {faults: [{operation: DescribeInstanceTypes, status: 403, code: UnauthorizedOperation}]}";
    Lab::new(denied).apply(&spec).refused("unknown-instance-type");
    for (world, arguments) in [("", "apply"), (denied, "apply --allow unknown-instance-type")] {
        let run = Lab::new(world).converge_with(arguments, &spec);
        for (kind, image) in cases {
            assert_eq!(run.request("CreateNodegroup", kind)["amiType"], format!("AL2023_{image}"));
        }
    }
}

#[test]
fn a_group_that_could_never_join_is_refused() {
    let lab = Lab::new("roles: [{name: pods, trusts: [pod-identity]}]");
    for (spec, code, says) in [
        (bare("managedNodeGroups: [{name: a}]"), "no-cni", "vpc-cni"),
        (groups("{name: a, instanceTypes: [m6i.large, m6g.large]}"), "mixed-instance-types", "m6g.large"),
        (groups("{name: a, instanceType: m6i.larg}"), "unknown-instance-type", "m6i.larg"),
        (
            groups(&format!("{{name: a, iam: {{instanceRoleARN: '{ACCOUNT}:role/pods'}}}}")),
            "role-trust-mismatch",
            "ec2.amazonaws.com",
        ),
        (
            groups(&format!("{{name: a, iam: {{attachPolicyARNs: ['{MANAGED}/AmazonS3FullAccess']}}}}")),
            "node-role-incomplete",
            "AmazonEKSWorkerNodePolicy",
        ),
    ] {
        assert_says(&lab.apply(&spec).refused(code), &[says]);
    }
    Lab::new("selfManaged: [{name: vpc-cni}]").converge(&bare("managedNodeGroups: [{name: a}]"));
}

#[test]
fn a_fatal_health_issue_ends_the_wait_at_once_and_is_explained() {
    let lab = Lab::new(
        "behaviour: {nodeGroups: {gpu: {issue: {code: AsgInstanceLaunchFailures, message: no capacity}, issueAfterSeconds: 400}}}",
    );
    let run = lab.apply(&groups("{name: general}, {name: gpu, instanceType: g5.xlarge}"));
    assert_says(
        &run.failed("node-group-failed"),
        &["AsgInstanceLaunchFailures: no capacity", "instanceTypes", "replaces the failed group"],
    );
    assert!(run.seconds() < run.first_call("CreateNodegroup", "gpu") + 425.0);
    assert_eq!(run.statuses(["general", "coredns", "gpu"]), ["Ready", "Ready", "Failed"]);
}

#[test]
fn a_deadline_ends_the_wait_and_the_next_run_resumes_it() {
    let (lab, spec) =
        (Lab::new("behaviour: {nodeGroups: {general: {createSeconds: 1000}}}"), groups("{name: general}"));
    let run = lab.run("apply --timeout node-group=5m", &spec);
    assert_says(&run.failed("timed-out"), &["general", "CREATING", "--timeout node-group="]);
    assert!(run.seconds() < 345.0);
    assert_eq!(run.statuses(["coredns"]), ["Skipped"]);
    assert_eq!(lab.converge(&spec).writes(), ["CreateAddon", "CreateAddon"]);
}

#[test]
fn a_template_left_by_a_failed_run_gets_a_new_version_if_the_file_has_changed() {
    let lab = Lab::new(
        "behaviour: {faults: [{operation: CreateNodegroup, times: 1, status: 400, code: InvalidParameterException}]}",
    );
    lab.apply(&groups("{name: general}")).failed("request-rejected");
    let run = lab.converge(&groups("{name: general, volumeSize: 100}"));
    assert_eq!(run.request("CreateNodegroup", "")["launchTemplate"]["version"], "2");
}

#[test]
fn the_desired_size_belongs_to_the_autoscaler() {
    let (lab, spec) = (Lab::new(""), groups("{name: general, minSize: 1, maxSize: 9}"));
    lab.converge(&spec);
    lab.edit_world(|world| world["nodeGroups"][0]["desiredSize"] = json!(7));
    lab.apply(&spec).succeeded().wrote_nothing();
    assert_says(
        &lab.apply(&spec.replace("maxSize: 9", "maxSize: 9, instanceType: m6i.large")).refused("node-group-changed"),
        &["m6i.large"],
    );
}

#[test]
fn a_cni_that_can_be_seen_to_lack_permissions_is_refused() {
    let cni = |policy: &str| {
        format!(
            "addons: [{{name: vpc-cni, attachPolicyARNs: ['{MANAGED}/{policy}']}}]\nmanagedNodeGroups: [{{name: a}}]"
        )
    };
    let without_cni = format!(
        "managedNodeGroups: [{{name: a, iam: {{attachPolicyARNs: ['{MANAGED}/AmazonEKSWorkerNodePolicy', '{MANAGED}/AmazonEC2ContainerRegistryPullOnly']}}}}]"
    );
    for (world, spec) in [
        ("", cni("AmazonS3FullAccess")),
        ("cluster: {ipFamily: ipv6}", cni("AmazonEKS_CNI_Policy")),
        (RUNNING, without_cni.clone()),
    ] {
        Lab::new(world).apply(&file(&spec)).refused("cni-without-credentials");
    }
    Lab::new("").converge(&file(&cni("AmazonEKS_CNI_Policy")));

    let own_role = format!(
        "iam: {{serviceAccounts: [{{metadata: {{name: aws-node, namespace: kube-system}}, attachPolicyARNs: ['{MANAGED}/AmazonEKS_CNI_Policy']}}]}}"
    );
    let spec = file(&format!("{own_role}\n{without_cni}"));
    Lab::new(RUNNING).converge(&spec);
    let denied = "behaviour: {faults: [{operation: AttachRolePolicy, matching: CNI, status: 403, code: AccessDenied}]}";
    assert_eq!(Lab::new(&format!("{RUNNING}{denied}")).apply(&spec).statuses(["a"]), ["Skipped"]);
}
