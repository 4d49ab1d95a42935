//! What AWS would refuse or punish, late and obscurely. With a check overruled, the simulator does so too.

use serde_json::{Value, json};

use crate::lab::*;

const GROUP: &str = "managedNodeGroups: [{name: general}]";
const FARGATE: &str = "fargateProfiles: [{name: apps, selectors: [{namespace: kube-system}]}]";
const CLOSED: &str = "cluster: {subnets: private, privateRoute: none, endpointPrivateAccess: true}";
const BLOCK: &str = "managedNodeGroups: [{name: gpu, instanceType: p5.48xlarge, instanceMarketOptions: {marketType: capacity-block}, \
    capacityReservation: {capacityReservationTarget: {capacityReservationID: cr-1}}}]";
const NAMED: &str = "managedNodeGroups: [{name: general, launchTemplate: {id: lt-1}}]";

fn template(data: Value) -> String {
    json!({"launchTemplates": [{"id": "lt-1", "name": "mine", "versions": [{"data": data}]}]}).to_string()
}

fn node_role() -> String {
    let policies = ["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryReadOnly"];
    format!(
        "roles: [{}]",
        json!({"name": "node", "trusts": ["ec2"], "policies": policies.map(|it| format!("{MANAGED}/{it}"))})
    )
}

#[test]
fn each_is_refused_and_would_have_failed() {
    let private = "managedNodeGroups: [{name: general, privateNetworking: true}]";
    let basics = "vpcEndpoints: [ec2, ecr.api, ecr.dkr, s3]";
    let coredns = |values: &str| file(&format!("addons: [{{name: coredns, configurationValues: {values}}}]\n{GROUP}"));
    let cases = [
        (
            "instance-type-unusable",
            "Nitro",
            "cluster: {ipFamily: ipv6}".into(),
            file("managedNodeGroups: [{name: a, instanceType: t2.medium}]"),
        ),
        (
            "instance-type-unusable",
            "us-east-1b",
            "zonesLacking: {m5.large: [us-east-1b]}".into(),
            file("managedNodeGroups: [{name: a, availabilityZones: [us-east-1a, us-east-1b]}]"),
        ),
        ("reservation-unusable", "no capacity reservation", String::new(), file(BLOCK)),
        (
            "reservation-unusable",
            "is for p4d.24xlarge",
            "capacityReservations: [{id: cr-1, zone: us-east-1b, instanceType: p4d.24xlarge}]".into(),
            file(BLOCK),
        ),
        (
            "dependency-missing",
            "kube-proxy",
            String::new(),
            bare(&format!("addons: [{{name: coredns}}, {{name: vpc-cni}}]\n{GROUP}")),
        ),
        ("no-way-out", "for sts", format!("{CLOSED}\n{basics}"), file(&format!("iam: {{withOIDC: true}}\n{private}"))),
        (
            "no-way-out",
            "for eks-auth",
            format!("{CLOSED}\n{basics}"),
            file(&format!("addons: [{{name: vpc-cni, useDefaultPodIdentityAssociations: true}}]\n{private}")),
        ),
        ("no-way-out", "private endpoint", format!("{}\n{basics}", CLOSED.replace("true", "false")), file(private)),
        (
            "nowhere-to-run",
            "general (no pool=system)",
            String::new(),
            file(
                "addons: [{name: coredns, configurationValues: {nodeSelector: {pool: system}}}]\nmanagedNodeGroups: \
                 [{name: system, labels: {pool: system}, taints: [{key: system, effect: NoSchedule}]}, {name: general}]",
            ),
        ),
        (
            "nowhere-to-run",
            "no kubernetes.io/arch=arm64",
            String::new(),
            coredns("{nodeSelector: {kubernetes.io/arch: arm64}}"),
        ),
        (
            "nowhere-to-run",
            "capacityType=SPOT",
            String::new(),
            coredns("{nodeSelector: {eks.amazonaws.com/capacityType: SPOT}}"),
        ),
        (
            "nowhere-to-run",
            "affinity",
            String::new(),
            coredns(
                "{affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                 {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [system]}]}]}}}}",
            ),
        ),
        (
            "no-way-out",
            "admits only 203.0.113.5/32",
            "cluster: {publicAccessCidrs: [203.0.113.5/32]}".into(),
            file(GROUP),
        ),
        (
            "access-entry-unusable",
            "STANDARD",
            format!("{}\naccessEntries: [{{principalArn: '{ACCOUNT}:role/node'}}]", node_role()),
            file(&format!("managedNodeGroups: [{{name: general, iam: {{instanceRoleARN: '{ACCOUNT}:role/node'}}}}]")),
        ),
        (
            "launch-template-unusable",
            "metadata service",
            template(json!({"MetadataOptions": {"HttpEndpoint": "disabled"}})),
            file(NAMED),
        ),
        (
            "launch-template-unusable",
            "10 GiB",
            template(json!({"BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 10}}]})),
            file(NAMED),
        ),
    ];
    for (code, says, world, spec) in cases {
        let lab = Lab::new(&world);
        assert_says(&lab.apply(&spec).refused(code), &[says]);
        let overruled = lab.run(&format!("apply --allow {code}"), &spec);
        let never_ready =
            overruled.statuses(["coredns"]) != ["Ready"] && lab.find("addons", "coredns")["status"] != "ACTIVE";
        assert!(
            overruled.exit == 1 || (code == "nowhere-to-run" && never_ready),
            "{code} {says}: {:#}",
            overruled.report
        );
    }
}

#[test]
fn what_the_file_alone_shows_is_refused_offline() {
    let long = format!("example.com/{}", "k".repeat(60));
    for (body, says) in [
        ("managedNodeGroups: [{name: a, volumeSize: 10}]".into(), "20 GiB"),
        (FARGATE.replace("apps", "eks-apps"), "eks-"),
        (format!("managedNodeGroups: [{{name: a, labels: {{{long}: b}}}}]"), "63 characters"),
        (format!("managedNodeGroups: [{{name: a, taints: [{{key: {long}, effect: NoSchedule}}]}}]"), "63 characters"),
    ] {
        assert_says(&Lab::new("").apply(&file(&body)).refused("invalid-value"), &[says]);
    }
    Lab::new("").converge(&file("managedNodeGroups: [{name: a, amiFamily: Bottlerocket, volumeSize: 10}]"));
}

#[test]
fn a_mistake_in_a_policy_has_its_line() {
    let account = "iam:\n  serviceAccounts:\n    - metadata: {name: a}\n      attachPolicy:";
    let policy = "\n        Statement:\n          - Effect: Allow\n            Resource: '*'\n            Action:\n              - s3:ListBucket\n              - s3:GetObject s3:PutObject";
    let run = Lab::new("").apply(&file(&format!("{account}{policy}")));
    run.refused("invalid-value");
    let problem = &run.report["problems"][0];
    assert_eq!(
        (&problem["line"], &problem["path"]),
        (&json!(13), &json!("iam.serviceAccounts[0].attachPolicy.Statement[0].Action[1]"))
    );
    assert_says(
        &Lab::new("").apply(&file(&format!("{account} |{policy}"))).refused("invalid-value"),
        &["at line 6 of this text"],
    );
}

#[test]
fn compute_joins_again_after_a_destroy_or_a_prune() {
    for (body, removal) in [(GROUP, "destroy"), (GROUP, "apply --prune"), (FARGATE, "destroy")] {
        let lab = Lab::new("");
        lab.converge(&file(body));
        let entries = lab.world()["accessEntries"].clone();
        assert_eq!(entries.as_array().unwrap().len(), 1);
        let run = lab.run(removal, &bare("")).succeeded();
        assert!(run.first_call("DeleteAccessEntry", "") < run.first_call("DeleteRole", ""));
        assert_eq!(lab.world()["accessEntries"], json!([]));

        // As an earlier release left it.
        lab.edit_world(|world| world["accessEntries"] = entries);
        let run = lab.converge(&file(body));
        assert!(run.first_call("DeleteAccessEntry", "") < run.first_call("CreateRole", ""));
        assert_eq!(lab.find("addons", "coredns")["status"], "ACTIVE");
    }
}

#[test]
fn a_group_whose_role_was_deleted_is_not_mended_by_a_new_role_of_that_name() {
    let lab = Lab::new("");
    lab.converge(&file(GROUP));
    let role = lab.find("nodeGroups", "general")["nodeRole"].as_str().unwrap().to_owned();
    lab.edit_world(|world| {
        world["roles"].as_array_mut().unwrap().retain(|it| !role.ends_with(it["name"].as_str().unwrap()))
    });
    assert_says(&lab.apply(&file(GROUP)).refused("node-group-changed"), &["nodeRole", "deleted", "--replace general"]);
    let run = lab.converge_with("apply --replace general", &file(GROUP));
    assert!(run.first_call("DeleteAccessEntry", "") < run.first_call("CreateNodegroup", ""));
}

#[test]
fn the_first_nodes_get_their_daemon_sets_beside_someone_elses_fargate_profile() {
    let (world, body) =
        ("fargateProfiles: [{name: batch, namespaces: [batch]}]", format!("addons: [{{name: coredns}}]\n{GROUP}"));
    let lab = Lab::new(world);
    lab.converge(&file(&body));
    let mut addons = lab.names("addons");
    addons.sort();
    assert_eq!(addons, ["coredns", "kube-proxy", "vpc-cni"]);
    Lab::new(world)
        .apply(&bare(&body.replace("addons: [", "addons: [{name: vpc-cni}, ")))
        .refused("dependency-missing");
}

#[test]
fn a_stale_entry_that_fitout_cannot_see_keeps_the_nodes_out() {
    let lab = Lab::new("");
    lab.converge(&file(GROUP));
    let entries = lab.world()["accessEntries"].clone();
    lab.run("destroy", &file(GROUP)).succeeded();
    lab.edit_world(|world| {
        world["accessEntries"] = entries;
        world["behaviour"]["faults"] =
            json!([{"operation": "DescribeAccessEntry", "status": 403, "code": "AccessDeniedException"}]);
    });
    let run = lab.apply(&file(GROUP));
    assert_says(
        &(run.failed("node-group-failed") + &run.notice("not-checked")),
        &["failed to join", "the access entry of its role"],
    );
    lab.edit_world(|world| world["behaviour"]["faults"] = json!([]));
    lab.apply(&file(GROUP)).succeeded();
}

#[test]
fn an_entry_of_the_file_is_created_anew_with_its_role() {
    let spec = file(&format!(
        "accessConfig: {{accessEntries: [{{principalARN: '{ACCOUNT}:role/node', type: EC2_LINUX}}]}}\n\
         managedNodeGroups: [{{name: general, iam: {{instanceRoleName: node}}}}]"
    ));
    let lab = Lab::new(&format!("accessEntries: [{{principalArn: '{ACCOUNT}:role/node', type: EC2_LINUX}}]"));
    let run = lab.converge(&spec);
    assert!(run.first_call("DeleteAccessEntry", "") < run.first_call("CreateAccessEntry", ""));
}

#[test]
fn a_new_group_keeps_to_the_zones_that_can_launch_it() {
    let lab = Lab::new("capacityReservations: [{id: cr-1, zone: us-east-1b, instanceType: p5.48xlarge}]");
    let run = lab.converge(&file(BLOCK));
    let request = run.request("CreateNodegroup", "gpu");
    assert_eq!((&request["subnets"], &request["instanceTypes"]), (&json!(["subnet-public-b"]), &Value::Null));
    assert_eq!(run.request("CreateLaunchTemplate", "")["LaunchTemplateData"]["InstanceType"], "p5.48xlarge");

    let run = Lab::new("zonesLacking: {m5.large: [us-east-1b]}").converge(&file(GROUP));
    assert_eq!(run.request("CreateNodegroup", "")["subnets"], json!(["subnet-public-a", "subnet-public-c"]));
    assert_says(&run.notice("zones-left-out"), &["us-east-1b"]);
}

#[test]
fn a_template_without_the_clusters_group_is_named_in_the_plan_and_the_failure() {
    for data in [json!({"SecurityGroupIds": ["sg-a"]}), json!({"NetworkInterfaces": [{"Groups": ["sg-a", "sg-b"]}]})] {
        let run = Lab::new(&template(data)).apply(&file(NAMED));
        assert_says(&run.notice("cluster-group-missing"), &["sg-a", "sg-0123456789abcdef0"]);
        assert_says(&run.failed("node-group-failed"), &["Add sg-0123456789abcdef0"]);
    }
    Lab::new(&template(json!({"NetworkInterfaces": [{"Groups": ["sg-0123456789abcdef0", "sg-b"]}]})))
        .converge(&file(NAMED));
}

#[test]
fn what_aws_takes_is_not_refused() {
    let conflict =
        "Conflicts:\nCustomResourceDefinition.apiextensions.k8s.io policyendpoints.networking.k8s.aws - .spec.versions";
    let conflict = json!({"addons": {"vpc-cni": {"failCreates": 1, "issue": {"code": "ConfigurationConflict", "message": conflict}}}});
    let critical =
        "managedNodeGroups: [{name: system, taints: [{key: CriticalAddonsOnly, value: 'true', effect: NoSchedule}]}]";
    for (world, body) in [
        (String::new(), format!("accessConfig: {{accessEntries: [{{principalARN: '{ACCOUNT}:user/team,ops'}}]}}")),
        (format!("behaviour: {conflict}"), GROUP.into()),
        (
            String::new(),
            format!(
                "addons: [{{name: cert-manager}}, {{name: external-dns}}, {{name: kube-state-metrics}}]\n{critical}"
            ),
        ),
        (
            format!("{CLOSED}\nvpcEndpoints: [ec2, ecr.api, ecr.dkr, s3, sts]"),
            format!("iam: {{withOIDC: true}}\n{GROUP}"),
        ),
    ] {
        let run = Lab::new(&world).converge(&file(&body));
        assert!(
            run.report["resources"]
                .as_array()
                .unwrap()
                .iter()
                .all(|it| it["status"] == "Ready" || !body.contains("Groups"))
        );
    }
    // With pods running, someone may depend on that definition.
    Lab::new(&format!("foreignNodes: 1\nbehaviour: {conflict}"))
        .apply(&bare("addons: [{name: vpc-cni}]"))
        .failed("addon-conflict");
}

#[test]
fn an_old_shortage_is_a_difference_and_fails_no_run() {
    let issues = json!([{"code": "AsgInstanceLaunchFailures", "message": "Could not launch Spot Instances"}]);
    let lab = Lab::new("");
    lab.converge(&file(GROUP));
    lab.edit("nodeGroups", "general", |it| (it["status"], it["healthIssues"]) = (json!("DEGRADED"), issues));
    let spec = file(&format!("addons: [{{name: snapshot-controller}}]\n{GROUP}"));
    assert_says(&lab.converge(&spec).notice("unhealthy"), &["Spot Instances"]);
    assert_eq!(lab.run("plan --exit-code", &spec).exit, 3);
    lab.converge(&file("managedNodeGroups: [{name: general, labels: {a: b}}]"));
}

#[test]
fn every_addon_of_the_catalogue_installs_on_the_newest_kubernetes() {
    let names = "adot amazon-cloudwatch-observability aws-ebs-csi-driver aws-ec2-local-instance-store-csi-driver aws-efs-csi-driver \
        aws-fsx-csi-driver aws-guardduty-agent aws-mountpoint-s3-csi-driver aws-network-flow-monitoring-agent \
        aws-privateca-connector-for-kubernetes aws-secrets-store-csi-driver-provider cert-manager eks-node-monitoring-agent \
        external-dns fluent-bit kube-state-metrics prometheus-node-exporter snapshot-controller sriov-network-metrics-exporter";
    let addons: Vec<Value> = names.split_whitespace().map(|name| json!({"name": name})).collect();
    let lab = Lab::new("cluster: {version: '1.36'}");
    lab.converge(&file(&format!("addons: {}\n{GROUP}", json!(addons))));
    assert!(lab.world()["addons"].as_array().unwrap().iter().all(|it| it["status"] == "ACTIVE"));
    assert_eq!(lab.find("addons", "kube-proxy")["version"], "v1.36.0-eksbuild.14");
}

#[test]
fn an_addon_that_needs_values_is_refused_without() {
    let offer = json!({"default": "v1.0.0-eksbuild.1", "schema": {"required": ["workspace"]}});
    let lab = Lab::new(&format!("foreignNodes: 1\ncatalogue: {{observer: {offer}}}"));
    assert_says(&lab.apply(&bare("addons: [{name: observer}]")).refused("invalid-configuration"), &["workspace"]);
    lab.converge(&bare("addons: [{name: observer, configurationValues: {workspace: a}}]"));
}

#[test]
fn a_rehearsal_assumes_the_network_and_the_keys_and_never_a_role() {
    let spec = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: demo, region: us-west-2, version: '1.27'}\n\
        vpc: {id: vpc-1, subnets: {private: {us-west-2a: {id: subnet-1}, us-west-2d: {id: subnet-2}}, public: {one: {cidr: 10.9.0.0/24}}}}\n\
        accessConfig: {bootstrapClusterCreatorAdminPermissions: true}\n\
        managedNodeGroups: [{name: a, privateNetworking: true, ssh: {publicKeyName: ops}}, {name: b, subnets: [subnet-3, workers]}, {name: c}]\n";
    let lab = Lab::new("");
    lab.write("cluster.yaml", spec);
    lab.write("targets", "targets: [{name: a}, {name: b}]");
    for command in ["apply", "apply --create-cluster", "rollout --targets targets"] {
        let run = lab.simulate(&format!("{command} cluster.yaml")).succeeded();
        assert_says(&run.notice("assumed"), &["subnet-2", "subnet-3", "workers", "key pair ops", "Kubernetes 1.27"]);
        let output = lab.command(&format!("{command} cluster.yaml --simulate")).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap().matches("notice[assumed]").count(), 1);
    }
    Lab::new("").apply(spec).refused("no-subnet");
    for (more, code) in [
        (format!("addons: [{{name: vpc-cni, serviceAccountRoleARN: '{ACCOUNT}:role/cni'}}]"), "role-not-found"),
        ("addons: [{name: vpc-cni, version: v9.9.9}]".into(), "version-not-offered"),
    ] {
        lab.write("cluster.yaml", format!("{spec}{more}"));
        lab.simulate("apply cluster.yaml").refused(code);
    }
}

#[test]
fn a_kubernetes_reply_that_is_cut_off_is_asked_for_again() {
    let faults =
        ["GetServiceAccount", "ApplyServiceAccount"].map(|it| json!({"operation": it, "times": 3, "cutReply": true}));
    let lab = Lab::new(&format!("serviceAccounts: [{{name: app}}]\nbehaviour: {{faults: {}}}", json!(faults)));
    let account = format!(
        "iam: {{serviceAccounts: [{{metadata: {{name: app}}, attachPolicyARNs: ['{MANAGED}/AmazonSQSFullAccess']}}]}}"
    );
    assert_eq!(lab.converge(&bare(&account)).calls("ApplyServiceAccount", "").len(), 4);
}
