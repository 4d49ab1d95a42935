//! Pointing fitout at a cluster that already runs must do no harm.

use serde_json::json;

use crate::lab::*;

#[test]
fn a_cluster_that_eksctl_built_from_the_same_file_is_left_as_it_is() {
    let spec = file(&format!(
        "iam:
  withOIDC: true
  serviceAccounts:
    - {{metadata: {{name: cart, namespace: shop}}, attachPolicyARNs: ['{MANAGED}/AmazonS3ReadOnlyAccess']}}
    - {{metadata: {{name: external-dns, namespace: external-dns}}, roleOnly: true, attachPolicyARNs: ['{MANAGED}/AmazonRoute53FullAccess']}}
  podIdentityAssociations: [{{namespace: shop, serviceAccountName: jobs, permissionPolicyARNs: ['{MANAGED}/AmazonSQSFullAccess']}}]
addons: [{{name: vpc-cni}}, {{name: aws-ebs-csi-driver, wellKnownPolicies: {{ebsCSIController: true}}}}]
managedNodeGroups: [{{name: general, minSize: 1, maxSize: 3}}]"
    ));
    let lab = Lab::new(&format!(
        "oidcProvider: true
roles:
  - {{name: eksctl-cni, trusts: ['irsa:kube-system/aws-node'], policies: ['{MANAGED}/AmazonEKS_CNI_Policy']}}
  - {{name: eksctl-ebs, trusts: ['irsa:kube-system/ebs-csi-controller-sa'], policies: ['{MANAGED}/service-role/AmazonEBSCSIDriverPolicy']}}
  - {{name: eksctl-cart, trusts: ['irsa:shop/cart'], policies: ['{MANAGED}/AmazonS3ReadOnlyAccess']}}
  - {{name: eksctl-dns, trusts: ['irsa:external-dns/external-dns'], policies: ['{MANAGED}/AmazonRoute53FullAccess']}}
  - {{name: eksctl-jobs, trusts: [pod-identity], policies: ['{MANAGED}/AmazonSQSFullAccess']}}
serviceAccounts:
  - {{namespace: shop, name: cart, annotations: {{{ROLE_ANNOTATION}: '{ACCOUNT}:role/eksctl-cart'}}}}
  - {{namespace: external-dns, name: external-dns, annotations: {{{ROLE_ANNOTATION}: '{ACCOUNT}:role/eksctl-dns'}}}}
podIdentityAssociations: [{{namespace: shop, serviceAccount: jobs, roleArn: '{ACCOUNT}:role/eksctl-jobs'}}]
addons:
  - {{name: vpc-cni, serviceAccountRoleArn: '{ACCOUNT}:role/eksctl-cni'}}
  - {{name: aws-ebs-csi-driver, serviceAccountRoleArn: '{ACCOUNT}:role/eksctl-ebs'}}
  - {{name: coredns}}
  - {{name: kube-proxy}}
  - {{name: eks-pod-identity-agent}}
nodeGroups: [{{name: general}}]"
    ));
    let run = lab.apply(&spec).succeeded().wrote_nothing();
    assert!(!run.report["notices"].to_string().contains("foreign-differs"), "{:#}", run.report);

    let changed = spec.replace("AmazonS3ReadOnlyAccess", "AmazonS3FullAccess").replace("maxSize: 3", "maxSize: 9");
    let run = lab.apply(&changed).succeeded().wrote_nothing();
    assert_says(&run.notice("foreign-differs"), &["eksctl-cart", "AmazonS3FullAccess", "maxSize 3 → 9"]);

    lab.converge(&spec.replace("namespace: shop},", "namespace: shop}, roleName: cart,"));
    assert_eq!(lab.find("serviceAccounts", "cart")["annotations"][ROLE_ANNOTATION], format!("{ACCOUNT}:role/cart"));
}

#[test]
fn karpenters_nodes_count_as_capacity_and_keep_the_defaults_away() {
    let lab = Lab::new("foreignNodes: 3\nselfManaged: [{name: vpc-cni, outdated: true}]");
    let spec = file(
        "addons: [{name: metrics-server}]\nmanagedNodeGroups: [{name: gpu, taints: [{key: gpu, effect: NoSchedule}]}]",
    );
    let run = lab.converge(&spec);
    assert_says(&run.notice("default-addon-skipped"), &["vpc-cni", "coredns", "kube-proxy"]);
    assert_eq!(run.requests("CreateAddon", "").len(), 1);
    assert!(run.active_at("metrics-server") < run.active_at("gpu"));
}

#[test]
fn every_kind_of_foreign_compute_keeps_the_defaults_away() {
    for world in [
        "nodeGroups: [{name: old}]",
        "fargateProfiles: [{name: apps, namespaces: [default]}]",
        "cluster: {autoMode: true}",
    ] {
        Lab::new(world).apply(&file("")).succeeded().wrote_nothing().notice("default-addon-skipped");
    }
}

#[test]
fn compute_that_cannot_be_read_is_unknown_not_absent() {
    let lab =
        Lab::new("behaviour: {faults: [{operation: DescribeInstances, status: 403, code: UnauthorizedOperation}]}");
    assert_says(&lab.apply(&file("")).refused("compute-unknown"), &["ec2:DescribeInstances"]);
}

#[test]
fn foreign_compute_turns_a_taint_refusal_into_a_notice() {
    let lab = Lab::new("nodeGroups: [{name: old, taints: [{key: pool, effect: NoSchedule}]}]");
    let run = lab.converge(&bare("addons: [{name: coredns}]"));
    assert_says(&run.notice("nowhere-to-run"), &["coredns"]);
    assert_eq!(run.statuses(["coredns"]), ["Pending"]);
}

#[test]
fn cilium_is_never_joined_by_vpc_cni() {
    let spec = file(
        "managedNodeGroups: [{name: new, taints: [{key: node.cilium.io/agent-not-ready, value: 'true', effect: NoExecute}]}]",
    );
    for compute in ["nodeGroups: [{name: old}]", ""] {
        let run = Lab::new(&format!("selfManaged: [{{name: cilium, managedBy: helm}}]\n{compute}")).converge(&spec);
        assert!(run.calls("CreateAddon", "vpc-cni").is_empty());
        assert_eq!(run.statuses(["new"]), ["Ready"]);
    }
}

#[test]
fn creating_a_group_beside_unnamed_ones_gets_a_notice() {
    assert_says(
        &Lab::new(RUNNING).converge(&file("managedNodeGroups: [{name: new}]")).notice("foreign-node-groups"),
        &["new", "old"],
    );
}

#[test]
fn a_listed_addon_is_brought_into_line_and_an_unlisted_one_is_not_touched() {
    let lab = Lab::new(
        "nodeGroups: [{name: old}]\naddons: [{name: coredns, tags: {team: dns}}, {name: kube-proxy}, {name: adot, status: CREATE_FAILED}]",
    );
    let run = lab.converge(&file("addons: [{name: coredns, version: latest, tags: {env: prod}}]"));
    assert_eq!(run.writes(), ["TagResource", "UpdateAddon"]);
    let tags = lab.find("addons", "coredns")["tags"].clone();
    assert_eq!([&tags["team"], &tags["env"], &tags["fitout:cluster"]], [&json!("dns"), &json!("prod"), &json!(null)]);
}

#[test]
fn a_cni_that_runs_on_the_node_role_keeps_it() {
    let lab = Lab::new(RUNNING);
    let run = lab.converge(&bare("iam: {withOIDC: true}\naddons: [{name: vpc-cni}]\nmanagedNodeGroups: [{name: new}]"));
    assert_says(&run.notice("live-role-kept"), &["node role"]);
    assert_eq!(run.request("CreateAddon", "").get("serviceAccountRoleArn"), None);
}

#[test]
fn a_takeover_stops_if_the_service_account_cannot_be_read_and_the_file_names_no_role() {
    let world = format!(
        "cluster: {{kubernetesApi: unreachable}}\n{}",
        repository_file("tests/scenarios/update-keeps-role/world-self-managed.yaml")
    );
    let lab = Lab::new(&world);
    assert_says(
        &lab.apply(&bare("addons: [{name: vpc-cni}]")).refused("live-role-unknown"),
        &["serviceAccountRoleARN", "is private"],
    );
    lab.converge(&bare(&format!(
        "addons: [{{name: vpc-cni, serviceAccountRoleARN: '{ACCOUNT}:role/billing-cni'}}, {{name: coredns}}]"
    )));
}

#[test]
fn a_takeover_moves_to_the_role_that_the_file_names() {
    let lab = Lab::new(&repository_file("tests/scenarios/update-keeps-role/world-self-managed.yaml"));
    let entry = format!(
        "{{metadata: {{name: aws-node, namespace: kube-system}}, roleName: new-cni, attachPolicyARNs: ['{MANAGED}/AmazonEKS_CNI_Policy']}}"
    );
    lab.converge(&bare(&format!("iam: {{serviceAccounts: [{entry}]}}\naddons: [{{name: vpc-cni}}]")));
    assert_eq!(
        lab.find("serviceAccounts", "aws-node")["annotations"][ROLE_ANNOTATION],
        format!("{ACCOUNT}:role/new-cni")
    );
}

#[test]
fn a_role_of_another_account_is_not_overwritten_away() {
    let world = repository_file("tests/scenarios/update-keeps-role/world-self-managed.yaml")
        .replace("111122223333", "444455556666");
    let lab = Lab::new(&world);
    assert_says(&lab.apply(&bare("addons: [{name: vpc-cni}]")).failed("addon-conflict"), &["another account"]);
    assert_eq!(
        lab.find("serviceAccounts", "aws-node")["annotations"][ROLE_ANNOTATION],
        "arn:aws:iam::444455556666:role/billing-cni"
    );
}

#[test]
fn what_a_deployment_tool_manages_is_overwritten_only_when_the_file_says_so() {
    for (tool, name) in [("helm", "Helm"), ("argocd", "Argo CD"), ("flux", "Flux")] {
        let lab = Lab::new(&format!(
            "foreignNodes: 1\nselfManaged: [{{name: metrics-server, outdated: true, managedBy: {tool}}}]"
        ));
        assert_says(
            &lab.apply(&bare("addons: [{name: metrics-server}]")).refused("managed-elsewhere"),
            &[name, "resolveConflicts"],
        );
        lab.converge(&bare("addons: [{name: metrics-server, resolveConflicts: overwrite}]"));
    }
}

#[test]
fn an_overwriting_update_does_not_go_ahead_blind_to_an_annotated_role() {
    let annotated = repository_file("tests/scenarios/update-keeps-role/world-self-managed.yaml")
        .replace("selfManaged:", "addons:")
        .replace(", outdated: true", "");
    let spec = bare("addons: [{name: vpc-cni, version: latest, resolveConflicts: overwrite}]");
    Lab::new(&format!("cluster: {{kubernetesApi: unreachable}}\n{annotated}"))
        .apply(&spec)
        .refused("live-role-unknown");
    let lab = Lab::new(&format!("cluster: {{kubernetesApi: needsAccessEntry}}\n{annotated}"));
    lab.converge(&spec);
    assert_eq!(
        lab.find("serviceAccounts", "aws-node")["annotations"][ROLE_ANNOTATION],
        format!("{ACCOUNT}:role/billing-cni")
    );
}

#[test]
fn a_copy_that_cannot_be_read_is_not_overwritten_unasked() {
    let world = |api: &str| {
        format!(
            "cluster: {{kubernetesApi: {api}}}\nforeignNodes: 1\nselfManaged: [{{name: coredns, outdated: true, managedBy: argocd}}]"
        )
    };
    let spec = bare("addons: [{name: coredns}]");
    assert_says(&Lab::new(&world("unreachable")).apply(&spec).failed("addon-conflict"), &["cannot read who manages"]);
    assert_says(&Lab::new(&world("needsAccessEntry")).apply(&spec).failed("managed-elsewhere"), &["Argo CD"]);
}

#[test]
fn losing_sight_of_cilium_does_not_bring_vpc_cni() {
    let (lab, spec) = (Lab::new("selfManaged: [{name: cilium}]"), file("managedNodeGroups: [{name: new}]"));
    lab.converge(&spec);
    lab.edit_world(|world| world["cluster"]["kubernetesApi"] = json!("unreachable"));
    lab.apply(&spec).succeeded().wrote_nothing();
}

#[test]
fn what_a_failed_create_asked_for_is_forgotten_once_the_file_drops_it() {
    let role =
        format!("{{name: other, trusts: ['irsa:kube-system/aws-node'], policies: ['{MANAGED}/AmazonEKS_CNI_Policy']}}");
    let lab =
        Lab::new(&format!("roles: [{role}]\n{}", repository_file("tests/scenarios/adopt-self-managed/world.yaml")));
    let first = format!(
        "{{name: vpc-cni, resolveConflicts: none, serviceAccountRoleARN: '{ACCOUNT}:role/other', configurationValues: {{env: {{A: a}}}}}}"
    );
    lab.apply(&bare(&format!("addons: [{first}]"))).failed("addon-conflict");
    lab.converge(&bare("addons: [{name: vpc-cni}]"));
    let addon = lab.find("addons", "vpc-cni");
    assert_eq!([&addon["serviceAccountRoleArn"], &addon["configurationValues"]], [&json!(null); 2]);
}

#[test]
fn a_takeover_onto_pod_identity_survives_having_to_start_over() {
    let lab = Lab::new(
        "foreignNodes: 2\nselfManaged: [{name: vpc-cni, outdated: true}]\nbehaviour: {recreateInPlace: false}",
    );
    assert!(
        lab.converge(&bare("addons: [{name: vpc-cni, useDefaultPodIdentityAssociations: true}]")).seconds() < 200.0
    );
}
