//! Roles: who trusts whom, with which policies, under which names.

use serde_json::{Value, json};

use crate::lab::*;

const GROUP: &str = "managedNodeGroups: [{name: general}]";

fn policy_names(role: &Value) -> Vec<&str> {
    role["policies"].as_array().unwrap().iter().map(|arn| arn.as_str().unwrap().rsplit('/').next().unwrap()).collect()
}

#[test]
fn the_cni_uses_the_node_role_unless_oidc_is_on() {
    for (with_oidc, node_has_it) in [(false, true), (true, false)] {
        let lab = Lab::new("");
        lab.converge(&file(&format!("iam: {{withOIDC: {with_oidc}}}\n{GROUP}")));
        assert_eq!(policy_names(&lab.find("roles", "general")).contains(&"AmazonEKS_CNI_Policy"), node_has_it);
        assert_eq!(
            lab.find("roles", "aws-node")["trusts"],
            if with_oidc { json!(["irsa:kube-system/aws-node"]) } else { json!(null) }
        );
        assert_eq!(lab.world()["oidcProvider"], with_oidc);
    }
}

#[test]
fn an_addon_with_no_credentials_gets_the_recommended_ones_through_pod_identity() {
    let lab = Lab::new("");
    let run = lab.converge(&file(&format!(
        "addons: [{{name: aws-ebs-csi-driver}}, {{name: aws-mountpoint-s3-csi-driver}}]\n{GROUP}"
    )));
    assert_says(&run.notice("identity-chosen"), &["aws-ebs-csi-driver", "AmazonEBSCSIDriverPolicy", "Pod Identity"]);
    assert_says(&run.notice("addon-needs-iam"), &["aws-mountpoint-s3-csi-driver"]);
    assert_eq!(
        run.request("CreateAddon", "ebs")["podIdentityAssociations"][0]["serviceAccount"],
        "ebs-csi-controller-sa"
    );
    assert!(run.active_at("eks-pod-identity-agent") < run.first_call("CreateNodegroup", ""));
    let limits = &lab.find("roles", "ebs")["trustPolicy"]["Statement"][0]["Condition"]["StringEquals"];
    assert_eq!(
        *limits,
        json!({
            "aws:RequestTag/eks-cluster-arn": "arn:aws:eks:us-east-1:111122223333:cluster/demo",
            "aws:RequestTag/kubernetes-namespace": "kube-system",
            "aws:RequestTag/kubernetes-service-account": "ebs-csi-controller-sa",
        })
    );
}

#[test]
fn irsa_stands_in_where_pod_identity_cannot_work() {
    for (world, version) in [("", "1.25.0"), ("fargateProfiles: [{name: all, namespaces: [kube-system]}]", "latest")] {
        let lab = Lab::new(world);
        let run = lab.converge(&bare(&format!("addons: [{{name: aws-ebs-csi-driver, version: {version}}}]")));
        assert_says(&run.notice("identity-chosen"), &["IRSA"]);
        assert_eq!(lab.find("roles", "ebs")["trusts"], json!(["irsa:kube-system/ebs-csi-controller-sa"]));
        assert!(run.calls("CreateAddon", "agent").is_empty());
    }
}

#[test]
fn a_node_role_that_the_file_spells_out_decides_who_needs_a_role() {
    let policies =
        ["AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryReadOnly", "service-role/AmazonEBSCSIDriverPolicy"];
    let arns = json!(policies.map(|name| format!("{MANAGED}/{name}")));
    let lab = Lab::new("");
    let run = lab.converge(&file(&format!("addons: [{{name: aws-ebs-csi-driver}}]\nmanagedNodeGroups: [{{name: general, iam: {{attachPolicyARNs: {arns}}}}}]")));
    assert_says(&run.notice("identity-chosen"), &["vpc-cni"]);
    assert_eq!(lab.find("roles", "ebs"), json!(null));
    assert!(run.active_at("eks-pod-identity-agent") < run.first_call("CreateAddon", "vpc-cni"));
}

#[test]
fn an_ipv6_cni_gets_the_ipv6_policy_by_any_route() {
    for identity in ["", "iam: {withOIDC: true}", "addonsConfig: {autoApplyPodIdentityAssociations: true}"] {
        let world = "cluster: {ipFamily: ipv6}\ncatalogue: {vpc-cni: {default: v1.22.1-eksbuild.1}}";
        let run = Lab::new(world).converge(&file(&format!("{identity}\n{GROUP}")));
        assert!(run.calls("AttachRolePolicy", "CNI").is_empty());
    }
}

#[test]
fn a_supplied_role_is_checked_before_anything_is_written() {
    let spec =
        |role: &str| file(&format!("addons: [{{name: aws-ebs-csi-driver, serviceAccountRoleARN: '{role}'}}]\n{GROUP}"));
    let lab = Lab::new(
        "roles: [{name: wrong, trusts: ['irsa:kube-system/aws-ebs-csi-driver']}, {name: right, trusts: ['irsa:kube-system/ebs-csi-*']}]",
    );
    for (role, code, says) in [
        (
            format!("{ACCOUNT}:role/wrong"),
            "role-trust-mismatch",
            "system:serviceaccount:kube-system:ebs-csi-controller-sa",
        ),
        (format!("{ACCOUNT}:role/absent"), "role-not-found", "roleName: absent"),
        (format!("{ACCOUNT}:role/team/right"), "role-not-found", "role/right"),
        ("arn:aws:iam::444455556666:role/right".into(), "role-elsewhere", "111122223333"),
        (format!("{MANAGED}/AmazonS3FullAccess"), "invalid-value", "IAM policy, not of a role"),
    ] {
        assert_says(&lab.apply(&spec(&role)).refused(code), &[says]);
    }
    assert_says(
        &lab.run("plan --allow role-trust-mismatch", &spec(&format!("{ACCOUNT}:role/wrong")))
            .succeeded()
            .notice("role-trust-mismatch"),
        &["wrong"],
    );
    lab.converge(&spec(&format!("{ACCOUNT}:role/right"))).notice("oidc-provider-added");
}

#[test]
fn pod_identity_is_checked_against_the_resolved_version() {
    let spec = |version: &str, account: &str| {
        let association = format!("{{serviceAccountName: {account}, wellKnownPolicies: {{ebsCSIController: true}}}}");
        bare(&format!(
            "addons: [{{name: aws-ebs-csi-driver, version: {version}, podIdentityAssociations: [{association}]}}]"
        ))
    };
    let lab = Lab::new("");
    assert_says(
        &lab.apply(&spec("1.25", "ebs-csi-controller-sa")).refused("pod-identity-unsupported"),
        &["v1.25.0-eksbuild.1"],
    );
    assert_says(&lab.apply(&spec("latest", "ebs")).refused("pod-identity-unsupported"), &["ebs-csi-controller-sa"]);
    lab.converge(&spec("latest", "ebs-csi-controller-sa"));
}

#[test]
fn irsa_subjects_follow_the_addons_namespace() {
    let lab = Lab::new("");
    let run = lab.converge(&bare(
        "iam: {withOIDC: true}\naddons: [{name: aws-efs-csi-driver, namespaceConfig: {namespace: storage}}]",
    ));
    assert_eq!(run.request("CreateAddon", "")["namespaceConfig"]["namespace"], "storage");
    assert_eq!(
        lab.find("roles", "efs")["trusts"],
        json!(["irsa:storage/efs-csi-controller-sa", "irsa:storage/efs-csi-node-sa"])
    );
}

#[test]
fn a_standalone_association_is_made_early_and_given_time_to_settle() {
    let association = format!(
        "{{namespace: shop, serviceAccountName: cart, createServiceAccount: true, targetRoleARN: '{ACCOUNT}:role/far'}}"
    );
    let lab = Lab::new(RUNNING);
    let run = lab.converge(&bare(&format!("iam: {{podIdentityAssociations: [{association}]}}")));
    assert_eq!(run.request("CreatePodIdentityAssociation", "")["targetRoleArn"], format!("{ACCOUNT}:role/far"));
    assert!(run.active_at("eks-pod-identity-agent") < run.first_call("CreatePodIdentityAssociation", ""));
    let with_no_nodes = Lab::new("").converge(&bare(&format!("iam: {{podIdentityAssociations: [{association}]}}")));
    assert!(
        with_no_nodes.first_call("CreatePodIdentityAssociation", "") < with_no_nodes.first_call("CreateAddon", "agent")
    );
    assert_says(&run.notice("restart-pods"), &["-n shop", "serviceAccountName=cart"]);
    assert_eq!(lab.find("serviceAccounts", "cart")["annotations"], json!({}));

    let tagged = "iam: {podIdentityAssociations: [{namespace: kube-system, serviceAccountName: ebs-csi-controller-sa, tags: {a: b}, wellKnownPolicies: {ebsCSIController: true}}]}";
    let run = lab.converge(&bare(&format!("{tagged}\naddons: [{{name: aws-ebs-csi-driver}}]")));
    let created = run.calls("CreatePodIdentityAssociation", "").last().unwrap()["at"].as_f64().unwrap();
    assert!(run.first_call("CreateAddon", "ebs") >= created + 10.0);
}

#[test]
fn iams_delay_is_ridden_out_by_retrying_not_by_sleeping() {
    let spec = file(&format!(
        "iam: {{withOIDC: true}}\naddons: [{{name: aws-ebs-csi-driver, useDefaultPodIdentityAssociations: true}}]\n{GROUP}"
    ));
    for delay in [0.0, 200.0] {
        let run =
            Lab::new(&format!("behaviour: {{iamDelaySeconds: {delay}, serviceLinkedRoleRace: true}}")).converge(&spec);
        let accepted = run.calls("CreateAddon", "vpc-cni").last().unwrap()["at"].as_f64().unwrap();
        assert!((delay..delay + 10.0).contains(&accepted), "{accepted}");
    }
    let run = Lab::new("behaviour: {iamDelaySeconds: 9999}").run("apply --timeout iam=2m", &spec);
    assert_says(&run.failed("role-not-accepted"), &["does not exist", "--timeout iam="]);
    assert!(run.seconds() < 135.0);
}

#[test]
fn any_other_invalid_parameter_fails_at_once() {
    let lab = Lab::new(
        "behaviour: {faults: [{operation: CreateAddon, status: 400, code: InvalidParameterException, message: bad input}]}",
    );
    let run = lab.apply(&bare("addons: [{name: kube-proxy}]"));
    assert_says(&run.failed("request-rejected"), &["eks:CreateAddon", "bad input"]);
    assert_eq!(run.writes().len(), 1);
}

#[test]
fn every_arn_and_principal_follows_the_partition() {
    for (region, partition, ec2) in
        [("cn-north-1", "aws-cn", "ec2.amazonaws.com.cn"), ("us-gov-west-1", "aws-us-gov", "ec2.amazonaws.com")]
    {
        let account = format!(
            "{{metadata: {{name: dns}}, attachPolicyARNs: ['{MANAGED}/AmazonS3ReadOnlyAccess'], wellKnownPolicies: {{externalDNS: true, awsLoadBalancerController: true}}}}"
        );
        let spec = file(&format!(
            "iam: {{withOIDC: true, serviceAccounts: [{account}]}}\naddons: [{{name: amazon-cloudwatch-observability}}]\n{GROUP}"
        ));
        let lab = Lab::new("cluster: {kubernetesApi: needsAccessEntry}");
        let run = lab.converge(&spec.replace("us-east-1", region));
        let written: String = run.trace.iter().filter(|line| line["write"] == true).map(Value::to_string).collect();
        assert!(written.contains(&format!("arn:{partition}:route53")) && !written.contains("arn:aws:"), "{written}");
        assert_eq!(lab.find("roles", "general")["trustPolicy"]["Statement"][0]["Principal"]["Service"], ec2);
        assert_eq!(
            lab.find("roles", "cloudwatch")["trustPolicy"]["Statement"][0]["Principal"]["Service"],
            "pods.eks.amazonaws.com"
        );
        assert_eq!(run.statuses(["metrics-server"]), ["absent"]);
    }
}

#[test]
fn the_longest_names_fit_and_two_regions_share_an_account() {
    let groups = format!("managedNodeGroups: [{{name: {}}}]", "g".repeat(63));
    let account = format!("{{metadata: {{name: {}}}, wellKnownPolicies: {{imageBuilder: true}}}}", "s".repeat(253));
    let spec = file(&format!("iam: {{serviceAccounts: [{account}]}}\n{groups}")).replace("demo", &"c".repeat(100));
    let names = ["us-east-1", "us-east-2"].map(|region| {
        let run = Lab::new("").converge(&spec.replace("us-east-1", region));
        run.requests("CreateRole", "").iter().map(|request| request["RoleName"].clone()).collect::<Vec<_>>()
    });
    assert!(names[0].len() == 2 && names[0].iter().all(|name| !names[1].contains(name)), "{names:?}");
}

#[test]
fn a_role_of_ours_is_edited_in_place_and_keeps_what_others_added() {
    let spec = |policy: &str, action: &str| {
        let inline = format!("{{Statement: [{{Effect: Allow, Action: ['{action}'], Resource: '*'}}]}}");
        bare(&format!(
            "iam: {{serviceAccounts: [{{metadata: {{name: app}}, attachPolicyARNs: ['{MANAGED}/{policy}'], attachPolicy: {inline}}}]}}"
        ))
    };
    let lab = Lab::new("");
    let tags =
        lab.converge(&spec("AmazonS3ReadOnlyAccess", "sqs:SendMessage")).request("CreateRole", "")["Tags"].to_string();
    assert_says(&tags, &["fitout:format", "us-east-1/demo", "irsa/default/app", "fitout:set:policies"]);
    lab.edit_world(|world| {
        world["roles"][0]["policies"].as_array_mut().unwrap().push(json!(format!("{MANAGED}/SecurityAudit")))
    });

    let run = lab.converge(&spec("AmazonSNSFullAccess", "sqs:*"));
    assert_eq!(run.writes(), ["TagRole", "AttachRolePolicy", "PutRolePolicy", "DetachRolePolicy", "TagRole"]);
    assert!(policy_names(&lab.find("roles", "app")).contains(&"SecurityAudit"));
}

#[test]
fn a_policy_that_does_not_exist_is_refused_and_a_wrong_path_is_put_right() {
    let spec = |policy: &str| {
        bare(&format!("addons: [{{name: aws-ebs-csi-driver, attachPolicyARNs: ['{MANAGED}/{policy}']}}]"))
    };
    assert_says(&Lab::new("").apply(&spec("AmazonEBSPolicy")).refused("policy-not-found"), &["AmazonEBSPolicy"]);
    let run = Lab::new("").converge(&spec("service-role/AmazonEBSCSIDriverPolicyV2"));
    assert_eq!(run.request("AttachRolePolicy", "")["PolicyArn"], format!("{MANAGED}/AmazonEBSCSIDriverPolicyV2"));
}

#[test]
fn a_role_goes_on_trusting_whatever_still_runs_with_it() {
    let entry = format!("roleName: cni, attachPolicyARNs: ['{MANAGED}/AmazonEKS_CNI_Policy']");
    let declared = format!("iam: {{serviceAccounts: [{{metadata: {{name: cni}}, roleOnly: true, {entry}}}]}}");
    let lab = Lab::new("");
    lab.converge(&bare(&format!(
        "{declared}\naddons: [{{name: vpc-cni, serviceAccountRoleARN: '{ACCOUNT}:role/cni'}}]"
    )));
    lab.apply(&bare(&format!("{declared}\naddons: [{{name: vpc-cni}}]"))).succeeded().wrote_nothing();

    let moved = format!(
        "iam: {{podIdentityAssociations: [{{namespace: shop, serviceAccountName: app, {}}}]}}",
        entry.replace("attach", "permission")
    );
    lab.converge(&bare(&moved));
    assert_says(&lab.find("roles", "cni")["trusts"].to_string(), &["pod-identity", "irsa:kube-system/aws-node"]);
}

#[test]
fn policies_added_later_go_on_the_role_that_the_addon_already_has() {
    let lab = Lab::new("");
    lab.converge(&bare("addons: [{name: aws-ebs-csi-driver}]"));
    let run = lab.converge(&bare(&format!(
        "addons: [{{name: aws-ebs-csi-driver, attachPolicyARNs: ['{MANAGED}/AWSKeyManagementServicePowerUser']}}]"
    )));
    assert_eq!(run.writes(), ["TagRole", "AttachRolePolicy", "DetachRolePolicy", "TagRole"]);
}
