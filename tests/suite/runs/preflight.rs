//! Each check on a doomed file, and on the nearest file that is fine.

use serde_json::json;

use crate::lab::*;

/// `body` with `bad` at its `@` is refused with `code`. With `good` there, it applies.
#[track_caller]
fn check(world: &str, body: &str, (bad, good): (&str, &str), code: &str, says: &str) {
    let run = Lab::new(world).apply(&file(&body.replace('@', bad)));
    assert_says(&run.refused(code), &[says]);
    assert!(run.report["problems"][0]["line"].is_u64(), "{:#}", run.report["problems"]);
    Lab::new(world).apply(&file(&body.replace('@', good))).succeeded();
}

const GROUP: &str = "managedNodeGroups: [{name: a, @}]";

#[test]
fn arns_of_the_wrong_kind_account_or_partition() {
    let world = "roles: [{name: ebs, trusts: ['irsa:kube-system/ebs-csi-controller-sa']}]";
    let (body, good) =
        ("addons: [{name: aws-ebs-csi-driver, serviceAccountRoleARN: '@'}]", format!("{ACCOUNT}:role/ebs"));
    check(world, body, ("ebs", &good), "invalid-value", "not the ARN");
    check(
        world,
        body,
        ("arn:aws:iam::aws:policy/service-role/AmazonEBSCSIDriverPolicy", &good),
        "invalid-value",
        "IAM policy",
    );
    check(world, body, ("arn:aws-cn:iam::111122223333:role/ebs", &good), "role-elsewhere", "arn:aws:iam");
    let account = "iam: {serviceAccounts: [{metadata: {name: a}, attachRoleARN: 'arn:aws:iam::@:role/a'}]}";
    check("", account, ("123", "444455556666"), "role-elsewhere", "123");
    let both = format!(
        "addons: [{{name: aws-ebs-csi-driver, serviceAccountRoleARN: '{good}', wellKnownPolicies: {{ebsCSIController: @}}}}]"
    );
    check(world, &both, ("true", "false"), "conflicting-fields", "wellKnownPolicies");
}

#[test]
fn iams_limits() {
    let entry = "iam: {serviceAccounts: [{metadata: {name: a}, @}]}";
    let arns: Vec<String> = (0..11).map(|index| format!("{ACCOUNT}:policy/p{index}")).collect();
    let attach = |count: usize| format!("attachPolicyARNs: {}", json!(arns[..count]));
    check(&format!("policies: {}", json!(arns)), entry, (&attach(11), &attach(10)), "iam-limit", "11 managed policies");
    let inline = |resource: String| {
        format!("attachPolicy: {{Statement: [{{Effect: Allow, Action: 's3:*', Resource: '{resource}'}}]}}")
    };
    let padded = |length: usize| inline(format!("arn:aws:s3:::{}", "x".repeat(length)));
    check("", entry, (&padded(10_200), &padded(10_100)), "iam-limit", "inline policy");
    check("", entry, (&inline("arn:aws-cn:s3:::b".into()), &padded(1)), "invalid-value", "another partition");
}

#[test]
fn configuration_against_the_addons_own_schema() {
    let body = "addons: [{name: vpc-cni, configurationValues: @}]";
    check(
        "",
        body,
        ("{enableNetworkPolcy: 'true'}", "{enableNetworkPolicy: 'true'}"),
        "invalid-configuration",
        "Did you mean `enableNetworkPolicy`",
    );
    check(
        "",
        body,
        ("{env: {WARM_IP_TARGET: 5}}", "{env: {WARM_IP_TARGET: '5'}}"),
        "invalid-configuration",
        "configurationValues.env.WARM_IP_TARGET",
    );
    let run = Lab::new("").converge(&file(&body.replace('@', "'null'")));
    assert_eq!(run.request("CreateAddon", "vpc-cni").get("configurationValues"), None);
}

#[test]
fn images_and_bootstrap_commands() {
    check("", GROUP, ("amiFamily: AmazonLinux2", "amiFamily: AmazonLinux2023"), "image-not-offered", "1.32");
    let script = "overrideBootstrapCommand: /etc/eks/bootstrap.sh demo";
    check(
        "cluster: {version: '1.32'}",
        GROUP,
        (script, &format!("amiFamily: AmazonLinux2, {script}")),
        "bootstrap-unusable",
        "nodeadm",
    );
    check(
        "",
        GROUP,
        ("amiFamily: AmazonLinux2, ami: ami-1", &format!("amiFamily: AmazonLinux2, ami: ami-1, {script}")),
        "bootstrap-unusable",
        "custom",
    );
    let long = |length: usize| format!("preBootstrapCommands: [{}]", "x".repeat(length));
    check("", GROUP, (&long(16_300), &long(16_000)), "bootstrap-unusable", "16 KiB");
    check(
        "",
        GROUP,
        ("instanceTypes: [m6i.large, m6g.large]", "instanceTypes: [m6i.large, g5.xlarge]"),
        "mixed-instance-types",
        "m6g",
    );
    check("", GROUP, ("minSize: 3, maxSize: 2", "minSize: 2, maxSize: 2"), "invalid-value", "out of order");
}

#[test]
fn subnets_that_do_not_match_or_have_no_way_out() {
    check(
        "",
        GROUP,
        ("availabilityZones: [us-east-1a, us-east-1f]", "availabilityZones: [us-east-1a]"),
        "no-subnet",
        "us-east-1f",
    );
    check("", GROUP, ("subnets: [subnet-absent]", "subnets: [subnet-private-a]"), "no-subnet", "subnet-absent");
    check(
        "cluster: {subnets: public}",
        GROUP,
        ("privateNetworking: true", "privateNetworking: false"),
        "no-subnet",
        "private",
    );
    check(
        "cluster: {privateRoute: none}",
        GROUP,
        ("privateNetworking: true", "privateNetworking: false"),
        "no-way-out",
        "ecr.api",
    );
    check(
        "subnets: [{id: subnet-x, route: internet, mapPublicIp: false}]",
        GROUP,
        ("subnets: [subnet-x]", "spot: false"),
        "no-way-out",
        "MapPublicIpOnLaunch",
    );
    let private = file(&GROUP.replace('@', "privateNetworking: true"));
    Lab::new("cluster: {privateRoute: none, endpointPrivateAccess: true}\nvpcEndpoints: [ec2, ecr.api, ecr.dkr, s3]")
        .converge(&private);
    Lab::new("cluster: {privateRoute: none}").run("apply --allow no-way-out", &private).failed("node-group-failed");
    check(
        "",
        "fargateProfiles: [{name: a, selectors: [{namespace: a}], subnets: [subnet-@-a]}]",
        ("public", "private"),
        "no-subnet",
        "public",
    );
}

#[test]
fn pod_identity_on_fargate() {
    let body = "fargateProfiles: [{name: a, selectors: [{namespace: batch}]}]\niam: {podIdentityAssociations: [{namespace: @, serviceAccountName: a, wellKnownPolicies: {autoScaler: true}}]}";
    check("", body, ("batch", "shop"), "pod-identity-unsupported", "Fargate");
}

#[test]
fn all_problems_are_listed_at_once() {
    let spec = file(
        "addons: [{name: cordns}, {name: vpc-cni, version: '9'}]\nmanagedNodeGroups: [{name: a, amiFamily: AmazonLinux2, subnets: [subnet-absent]}]",
    );
    let run = Lab::new("").apply(&spec);
    for code in ["unknown-addon", "version-not-offered", "image-not-offered", "no-subnet"] {
        run.refused(code);
    }
}

#[test]
fn values_that_ec2_eks_or_the_kubelet_would_reject() {
    let helper = "amiFamily: Ubuntu2204, ami: ami-1, overrideBootstrapCommand: 'source /var/lib/cloud/scripts/eksctl/bootstrap.helper.sh'";
    for (pair, code, says) in [
        (
            ("labels: {node-role.kubernetes.io/worker: a}", "labels: {node.kubernetes.io/role: a, notk8s.io/a: b}"),
            "invalid-value",
            "kubelet",
        ),
        (
            ("releaseVersion: 1.27.3-20230728", "amiFamily: Bottlerocket, releaseVersion: 1.27.1-abc"),
            "image-not-offered",
            "1.27.3",
        ),
        (("labels: {kubernetes.io/os: linux}", "labels: {os: linux}"), "invalid-value", "reserved"),
        (("labels: {eks.amazonaws.com/pool: a}", "labels: {pool: a}"), "invalid-value", "reserved"),
        (("labels: {pool: ''}", "labels: {pool: a}"), "invalid-value", "no value"),
        (("tags: {owner: 'aws:team'}", "tags: {owner: 'team:aws'}"), "invalid-value", "reserved"),
        (("tags: {'Fitout:Cluster': a}", "tags: {'fitout:team': a}"), "invalid-value", "reserved"),
        (
            (
                "taints: [{key: a, value: x, effect: PreferNoSchedule}, {key: a, value: y, effect: PreferNoSchedule}]",
                "taints: [{key: a, effect: PreferNoSchedule}, {key: b, effect: PreferNoSchedule}]",
            ),
            "duplicate",
            "a:PreferNoSchedule",
        ),
        (("launchTemplate: {id: lt-1}, ssh: {enableSsm: true}", "ssh: {enableSsm: true}"), "conflicting-fields", "ssh"),
        (("volumeThroughput: 50", "volumeThroughput: 125"), "invalid-value", "50"),
        (("volumeType: st1", "additionalVolumes: [{volumeName: /dev/sdb, volumeType: st1}]"), "invalid-value", "boot"),
        (
            ("additionalVolumes: [{volumeName: /dev/xvda}]", "additionalVolumes: [{volumeName: /dev/xvdb}]"),
            "conflicting-fields",
            "/dev/xvda",
        ),
        (("securityGroups: {attachIDs: [web]}", "securityGroups: {attachIDs: [sg-1]}"), "invalid-value", "`web`"),
        (
            ("spot: true, instanceMarketOptions: {marketType: capacity-block}", "spot: true"),
            "conflicting-fields",
            "spot",
        ),
        ((helper, "preBootstrapCommands: ['echo hello']"), "bootstrap-unusable", "only eksctl"),
    ] {
        check("", GROUP, pair, code, says);
    }
}

#[test]
fn access_entries_that_eks_would_reject_or_that_would_keep_nodes_out() {
    let body = |entry: &str| {
        format!(
            "managedNodeGroups: [{{name: a, iam: {{instanceRoleName: nodes}}}}]\naccessConfig: {{accessEntries: [{{principalARN: '{ACCOUNT}:{entry}}}]}}"
        )
    };
    check("", &body("role/nodes', type: @"), ("STANDARD", "EC2_LINUX"), "access-entry-unusable", "node role");
    check(
        "",
        &body("user/ops', kubernetesGroups: ['@']"),
        ("system:masters", "masters"),
        "invalid-value",
        "system:masters",
    );
    check("", &body("user/ops', kubernetesGroups: ['@']"), ("eks:admins", "admins"), "invalid-value", "eks:admins");
    for name in ["aws:ops", "{{SessionName}}"] {
        check("", &body("user/ops', kubernetesUsername: '@'"), (name, "ops:{{SessionName}}"), "invalid-value", name);
    }
    check("", &body("user/ops', type: @"), ("EC2_LINUX", "STANDARD"), "invalid-value", "only for a role");
    check("", &body("@'"), ("role/aws-service-role/a/b", "user/ops"), "invalid-value", "service-linked");
}

#[test]
fn a_wildcard_selector_gives_add_ons_a_place_to_run() {
    let lab = Lab::new("");
    lab.converge(&file("fargateProfiles: [{name: a, selectors: [{namespace: 'kube-*'}]}]"));
    assert_eq!(lab.find("addons", "coredns")["status"], "ACTIVE");
}

#[test]
fn what_iam_would_reject_of_a_role() {
    let policy = "attachPolicy: {Statement: [{Effect: Allow, Action: 's3:GetObject', Resource: 'arn:aws:s3:::a/@'}]}";
    let account = |fields: &str| format!("iam: {{serviceAccounts: [{{metadata: {{name: app}}, {fields}}}]}}");
    check("", &account(policy), ("2024–2025", "café"), "invalid-value", "`–`");
    let tagged = account("wellKnownPolicies: {autoScaler: true}, tags: {Team: a, @: b}");
    check("", &tagged, ("team", "squad"), "invalid-value", "twice");
}

#[test]
fn a_repair_override_is_whole() {
    let body = GROUP.replace('@', "nodeRepairConfig: {enabled: true, nodeRepairConfigOverrides: [{nodeMonitoringCondition: Ready, nodeUnhealthyReason: a, minRepairWaitTimeMins: 10@}]}");
    check("", &body, ("", ", repairAction: Reboot"), "missing-field", "repairAction");
    check("", &body, (", repairAction: Restart", ", repairAction: noaction"), "unsupported-field", "Reboot");
}

#[test]
fn fitouts_own_tags_count_towards_ekss_limit() {
    let addon = |count: usize| {
        let tags: Vec<String> = (0..count).map(|number| format!("t{number}: a")).collect();
        bare(&format!("addons: [{{name: kube-proxy, tags: {{{}}}}}]", tags.join(", ")))
    };
    assert_says(&Lab::new("").apply(&addon(48)).refused("invalid-value"), &["kube-proxy", "EKS allows 50"]);
    let lab = Lab::new("");
    lab.converge(&addon(40));
    lab.apply(&addon(48)).refused("invalid-value");
}

#[test]
fn details_of_an_addon_that_cannot_be_read_are_not_taken_for_none() {
    let lab =
        Lab::new("behaviour: {faults: [{operation: DescribeAddonConfiguration, status: 403, code: AccessDenied}]}");
    let run = lab.apply(&bare("addons: [{name: aws-ebs-csi-driver, useDefaultPodIdentityAssociations: true}]"));
    assert_says(&run.refused("access-denied"), &["DescribeAddonConfiguration"]);
    let run = lab.run("plan", &bare("addons: [{name: coredns, configurationValues: {bogus: 1}}]"));
    assert_says(&run.notice("not-checked"), &["configurationValues"]);
}
