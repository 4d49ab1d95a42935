//! Launch template settings, user data, existing templates and SSH.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::lab::*;

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBl4Yl3t0VxHq0ZQnV3yqk3m1c9P0b1xq1s4m6o8r2tU";

fn group(fields: &str) -> String {
    file(&format!("managedNodeGroups:\n  - {{name: a, {fields}}}"))
}

fn data(run: &Run) -> &Value {
    &run.request("CreateLaunchTemplate", "")["LaunchTemplateData"]
}

fn user_data(run: &Run) -> String {
    String::from_utf8(STANDARD.decode(data(run)["UserData"].as_str().unwrap()).unwrap()).unwrap()
}

/// Each part's content type and body.
fn parts(mime: &str) -> Vec<(String, String)> {
    let boundary = format!("--{}", mime.split('"').nth(1).unwrap());
    let bodies =
        mime.split(&boundary).skip(1).filter_map(|part| part.strip_prefix("\nContent-Type: ")?.split_once("\n\n"));
    bodies.map(|(kind, body)| (kind.split(';').next().unwrap().to_owned(), body.trim().to_owned())).collect()
}

#[test]
fn instance_settings_reach_the_template_and_group_settings_the_group() {
    let lab = Lab::new("capacityReservations: [{id: cr-1, zone: us-east-1a, instanceType: m5.large}]");
    let run = lab.converge(&group( "additionalVolumes: [{volumeName: /dev/sdb, volumeType: st1, volumeSize: 500, snapshotID: snap-1}], disablePodIMDS: true, ebsOptimized: true, \
         enableDetailedMonitoring: true, instancePrefix: prod, instanceName: web, placement: {groupName: close}, securityGroups: {attachIDs: [sg-1]}, \
         capacityReservation: {capacityReservationTarget: {capacityReservationID: cr-1}}, instanceMarketOptions: {marketType: capacity-block}, \
         releaseVersion: 1.33.0-20250101, updateConfig: {maxUnavailablePercentage: 25}, \
         nodeRepairConfig: {enabled: true, maxParallelNodesRepairedCount: 2, nodeRepairConfigOverrides: [{nodeMonitoringCondition: Ready, nodeUnhealthyReason: a, minRepairWaitTimeMins: 10, repairAction: Replace}]}",
    ));
    let (data, request) = (data(&run), run.request("CreateNodegroup", ""));
    assert_eq!(
        data["BlockDeviceMappings"][1],
        json!({"DeviceName": "/dev/sdb", "Ebs": {"VolumeSize": "500", "VolumeType": "st1", "SnapshotId": "snap-1"}})
    );
    assert_eq!(
        [
            &data["MetadataOptions"]["HttpPutResponseHopLimit"],
            &data["EbsOptimized"],
            &data["Monitoring"]["Enabled"],
            &data["Placement"]["GroupName"]
        ],
        ["1", "true", "true", "close"]
    );
    assert_eq!(data["SecurityGroupIds"], json!(["sg-1", "sg-0123456789abcdef0"]));
    assert_eq!(data["CapacityReservationSpecification"]["CapacityReservationTarget"]["CapacityReservationId"], "cr-1");
    assert_eq!(data["TagSpecifications"][0]["Tags"][0], json!({"Key": "Name", "Value": "prod-web"}));
    assert_eq!([&request["capacityType"], &request["releaseVersion"]], ["CAPACITY_BLOCK", "1.33.0-20250101"]);
    assert_eq!(
        [
            &request["updateConfig"]["maxUnavailablePercentage"],
            &request["nodeRepairConfig"]["maxParallelNodesRepairedCount"]
        ],
        [25, 2]
    );
}

#[test]
fn amazon_linux_2023_gets_scripts_and_a_node_config() {
    let run = Lab::new("").converge(&group("maxPodsPerNode: 58, preBootstrapCommands: ['echo ${HOME}']"));
    let parts = parts(&user_data(&run));
    assert_eq!(parts[0], ("text/x-shellscript".into(), "#!/bin/bash\necho ${HOME}".into()));
    assert_eq!(parts[1].0, "application/node.eks.aws");
    assert_eq!(
        serde_json::from_str::<Value>(&parts[1].1).unwrap()["spec"],
        json!({"kubelet": {"config": {"maxPods": 58}}})
    );
}

#[test]
fn a_custom_image_is_told_about_the_cluster_and_eks_is_told_no_version() {
    let taint = "taints: [{key: k, value: v, effect: PreferNoSchedule}]";
    for (fields, says) in [
        (
            "amiFamily: AmazonLinux2023",
            ["apiServerEndpoint", "172.20.0.0/16", "--register-with-taints=k=v:PreferNoSchedule"],
        ),
        ("amiFamily: Bottlerocket", ["api-server = ", "cluster-name = \"demo\"", "k = [\"v:PreferNoSchedule\"]"]),
        (
            "amiFamily: Ubuntu2404, overrideBootstrapCommand: /etc/eks/bootstrap.sh demo",
            ["MIME-Version", "#!/bin/bash", "bootstrap.sh demo"],
        ),
    ] {
        let run = Lab::new("").converge(&group(&format!("ami: ami-0abc, {taint}, {fields}")));
        assert_says(&user_data(&run), &says);
        assert!(
            ["amiType", "version", "releaseVersion"]
                .iter()
                .all(|member| run.request("CreateNodegroup", "").get(member).is_none())
        );
    }
}

#[test]
fn amazon_linux_2_and_bottlerocket_get_max_pods_in_their_own_forms() {
    let run = Lab::new("cluster: {version: '1.32'}")
        .converge(&group("amiFamily: AmazonLinux2, maxPodsPerNode: 58, instanceType: g5.xlarge"));
    assert_says(&parts(&user_data(&run))[0].1, &["--max-pods=58", "/etc/eks/bootstrap.sh"]);
    assert_eq!(run.request("CreateNodegroup", "")["amiType"], "AL2_x86_64_GPU");

    let settings =
        "bottlerocket: {enableAdminContainer: true, settings: {kernel: {sysctl: {vm.max_map_count: '262144'}}}}";
    let run = Lab::new("").converge(&group(&format!(
        "amiFamily: bottlerocket, instanceType: m7g.large, maxPodsPerNode: 58, volumeEncrypted: true, {settings}"
    )));
    assert_says(
        &user_data(&run),
        &[
            "[settings.kubernetes]\nmax-pods = 58",
            "[settings.host-containers.admin]\nenabled = true",
            "\"vm.max_map_count\" = \"262144\"",
        ],
    );
    let volumes = &data(&run)["BlockDeviceMappings"];
    assert_eq!(
        [&volumes[0]["DeviceName"], &volumes[1]["DeviceName"], &volumes[1]["Ebs"]["Encrypted"]],
        ["/dev/xvdb", "/dev/xvda", "true"]
    );
    assert_eq!(run.request("CreateNodegroup", "")["amiType"], "BOTTLEROCKET_ARM_64");
}

#[test]
fn a_variable_cannot_break_out_of_its_part_or_add_to_a_node_config() {
    let lab = Lab::new("");
    let config = r#"overrideBootstrapCommand: "kind: NodeConfig\nspec:\n  kubelet:\n    flags:\n      - ${TEXT}""#;
    lab.write("cluster.yaml", group(&format!("preBootstrapCommands: ['echo ${{TEXT}} ${{PATH}}'], {config}")));
    let hostile = "x\n  instance: {}\n--//\nContent-Type: text/cloud-boothook\n\nreboot";
    let output = lab
        .command("apply cluster.yaml --simulate --save-world world --allow unsafe-variable --var")
        .arg(format!("TEXT={hostile}"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let encoded = lab.world()["launchTemplates"][0]["versions"][0]["data"]["UserData"].clone();
    let parts = parts(&String::from_utf8(STANDARD.decode(encoded.as_str().unwrap()).unwrap()).unwrap());
    assert_eq!((parts.len(), &parts[0].1), (2, &format!("#!/bin/bash\necho {hostile} ${{PATH}}")));
    assert_eq!(serde_json::from_str::<Value>(&parts[1].1).unwrap()["spec"], json!({"kubelet": {"flags": [hostile]}}));
}

#[test]
fn an_existing_template_is_used_at_its_resolved_version() {
    let versions = "[{data: {}}, {data: {ImageId: ami-1, InstanceType: m7g.large, UserData: Ym9vdHN0cmFwLnNo}}, {data: {IamInstanceProfile: {Name: x}}}]";
    let world = format!("launchTemplates: [{{id: lt-1, name: theirs, versions: {versions}}}]");
    for (version, expected) in
        [("$Default", json!(["1", "AL2023_x86_64_STANDARD", ["m5.large"]])), ("2", json!(["2", null, null]))]
    {
        let run = Lab::new(&world).converge(&group(&format!("launchTemplate: {{id: lt-1, version: {version}}}")));
        let request = run.request("CreateNodegroup", "");
        assert_eq!(
            json!([request["launchTemplate"]["version"], request["amiType"], request["instanceTypes"]]),
            expected
        );
        assert!(run.calls("CreateLaunchTemplate", "").is_empty());
    }
    for (fields, code, says) in [
        ("launchTemplate: {id: lt-2}", "launch-template-unusable", "does not exist"),
        ("launchTemplate: {id: lt-1, version: $Latest}", "launch-template-unusable", "an instance profile"),
        ("launchTemplate: {id: lt-1, version: 2}, instanceType: m5.large", "launch-template-unusable", "instance type"),
        ("launchTemplate: {id: lt-1}, volumeSize: 20", "conflicting-fields", "volumeSize"),
    ] {
        assert_says(&Lab::new(&world).apply(&group(fields)).refused(code), &[says]);
    }
}

#[test]
fn ssh_gets_a_key_and_a_security_group_for_its_sources() {
    for (fields, sources) in [
        ("ssh: {publicKeyPath: key.pub}".to_owned(), json!(["0.0.0.0/0", "::/0"])),
        (format!("privateNetworking: true, ssh: {{allow: true, publicKey: {KEY}}}"), json!(["10.0.0.0/16"])),
        ("ssh: {allow: true, publicKeyName: ops, sourceSecurityGroupIds: [sg-9]}".to_owned(), json!(["sg-9"])),
    ] {
        let lab = Lab::new("keyPairs: [{name: ops}]");
        lab.write("key.pub", format!("{KEY}\n"));
        let run = lab.converge_with("apply --allow ssh-open-to-the-world", &group(&fields));
        let (world, ssh) = (lab.world(), lab.find("securityGroups", "fitout"));
        assert_eq!((&ssh["sshFrom"], &data(&run)["SecurityGroupIds"][1]), (&sources, &ssh["id"]));
        assert_eq!(data(&run)["KeyName"], world["keyPairs"].as_array().unwrap().last().unwrap()["name"]);
    }
}

#[test]
fn a_private_key_is_never_sent_or_shown() {
    let lab = Lab::new("");
    lab.write("key", "-----BEGIN OPENSSH PRIVATE KEY-----\nsecret\n");
    for (fields, code) in [
        ("ssh: {publicKeyPath: key}", "ssh-key-unavailable"),
        ("ssh: {publicKey: secret}", "invalid-value"),
        ("ssh: {publicKeyName: absent}", "ssh-key-unavailable"),
    ] {
        assert!(!lab.apply(&group(fields)).refused(code).contains("secret"));
    }
}

#[test]
fn node_presets_go_on_the_node_role_and_spare_the_addon_its_own_unless_pods_cannot_reach_it() {
    let flags = "albIngress appMesh appMeshPreview autoScaler awsLoadBalancerController certManager cloudWatch ebs efs externalDNS fsx imageBuilder xRay";
    let flags: Value = flags.split(' ').map(|flag| (flag.to_owned(), json!(true))).collect();
    for hidden in [false, true] {
        let lab = Lab::new("");
        lab.converge(&format!(
            "{}addons: [{{name: aws-ebs-csi-driver}}]",
            group(&format!("disablePodIMDS: {hidden}, iam: {{withAddonPolicies: {flags}}}"))
        ));
        let role = lab.find("roles", "demo-a-");
        assert_eq!(
            (role["policies"].as_array().unwrap().len(), role["inlinePolicies"].as_object().unwrap().len()),
            (7, 9)
        );
        assert_eq!(lab.find("roles", "ebs").is_object(), hidden);
    }
}

#[test]
fn the_users_own_settings_survive_in_user_data() {
    let run = Lab::new("").converge(&group("amiFamily: Bottlerocket, ami: ami-1, labels: {pool: web}, bottlerocket: {settings: {kubernetes: {node-labels: {mine: kept}}}}"));
    assert_says(&user_data(&run), &["mine = \"kept\"", "pool = \"web\""]);
    let run = Lab::new("")
        .converge(&group("preBootstrapCommands: ['{apiVersion: node.eks.aws/v1alpha1, kind: NodeConfig}']"));
    assert_eq!(parts(&user_data(&run))[0].0, "application/node.eks.aws");
}

#[test]
fn fields_that_are_switched_off_go_with_an_existing_template() {
    let lab = Lab::new("");
    let is_valid = |fields: &str| {
        lab.write("cluster.yaml", group(&format!("launchTemplate: {{id: lt-1}}, {fields}")));
        lab.command("validate cluster.yaml").output().unwrap().status.success()
    };
    assert!(is_valid("ssh: {allow: false}, disablePodIMDS: false, amiFamily: Ubuntu2204"));
    assert!(!is_valid("ssh: {publicKeyName: a}") && !is_valid("disablePodIMDS: true"));
}
