//! `--prune` and `destroy`.

use serde_json::{Value, json};

use crate::lab::*;

const EBS: &str = "aws-ebs-csi-driver";

pub fn everything() -> String {
    file(&format!(
        "iam:
  withOIDC: true
  serviceAccounts: [{{metadata: {{name: cart, namespace: shop}}, roleName: cart, wellKnownPolicies: {{autoScaler: true}}}}]
  podIdentityAssociations: [{{namespace: shop, serviceAccountName: jobs, createServiceAccount: true, wellKnownPolicies: {{autoScaler: true}}}}]
addons: [{{name: {EBS}, useDefaultPodIdentityAssociations: true}}, {{name: adot}}, {{name: cert-manager}}]
managedNodeGroups: [{{name: general, privateNetworking: true, ssh: {{publicKey: ssh-rsa AAAA}}}}]
fargateProfiles: [{{name: web, selectors: [{{namespace: web}}]}}, {{name: batch, selectors: [{{namespace: batch}}]}}]
accessConfig: {{accessEntries: [{{principalARN: '{ACCOUNT}:user/dev'}}]}}
---
{{kind: ENIConfig, metadata: {{name: default}}, spec: {{subnet: subnet-private-a}}}}"
    ))
}

fn built(world: &str) -> Lab {
    let lab = Lab::new(world);
    lab.apply(&everything()).succeeded();
    lab
}

/// Every entry of the world that bears a mark of fitout's.
pub fn ours(world: &Value) -> Vec<String> {
    let lists = world.as_object().unwrap().iter().filter(|(name, _)| *name != "behaviour");
    let entries = lists.flat_map(|(name, list)| {
        list.as_array().cloned().unwrap_or(vec![list.clone()]).into_iter().map(move |it| format!("{name} {it}"))
    });
    entries.filter(|entry| entry.contains("fitout")).collect()
}

#[test]
fn destroy_goes_stage_by_stage_and_leaves_nothing_of_ours() {
    let lab = built("cluster: {kubernetesApi: needsAccessEntry}\nbehaviour: {pageSize: 1}");
    lab.edit("roles", "general", |role| push(&mut role["policies"], json!(format!("{MANAGED}/SecurityAudit"))));
    let plan = lab.run("plan --destroy --exit-code", &everything()).wrote_nothing();
    assert_eq!((plan.exit, &plan.resource("general")["action"]), (3, &json!("Delete")));

    let run = lab.converge_with("destroy", &everything());
    let moments = [
        run.became("adot", "DELETED"),
        run.first_call("DeleteAddon", "cert-manager"),
        run.became("coredns", "DELETED").max(run.became("cert-manager", "DELETED")),
        run.first_call("DeleteNodegroup", ""),
        run.became("general", "DELETED"),
        run.first_call("DeleteAddon", "vpc-cni"),
        run.became("vpc-cni", "DELETED"),
        run.first_call("DeleteServiceAccount", ""),
        run.first_call("DeleteLaunchTemplate", ""),
        run.first_call("DetachRolePolicy", ""),
        run.first_call("DeleteOpenIDConnectProvider", ""),
    ];
    assert!(moments.is_sorted() && run.seconds() < 600.0, "{moments:?}");
    let world = lab.world();
    assert_eq!(ours(&world), Vec::<String>::new());
    assert_eq!(
        [&world["podIdentityAssociations"], &world["oidcProvider"], &world["leakedInterfaces"], &world["namespaces"]],
        [&json!([]), &json!(false), &json!(0), &json!(["shop"])]
    );
}

#[test]
fn karpenters_nodes_keep_their_cni_dns_and_roles_until_they_are_gone() {
    let lab = built("");
    lab.edit_world(|world| world["foreignNodes"] = json!(3));
    let run = lab.converge_with("destroy", &everything());
    assert_says(&run.notice("spared"), &["vpc-cni", "coredns", "aws-node", "OIDC provider"]);
    let mut addons = lab.names("addons");
    addons.sort();
    assert_eq!(
        (addons, lab.names("roles").len(), lab.names("nodeGroups").len()),
        (["coredns", "kube-proxy", "vpc-cni"].map(String::from).to_vec(), 1, 0)
    );

    lab.edit_world(|world| world["foreignNodes"] = json!(0));
    lab.converge_with("destroy", &everything());
    assert_eq!(ours(&lab.world()), Vec::<String>::new());
}

#[test]
fn a_group_whose_role_other_nodes_share_is_spared_and_so_is_the_role() {
    let lab = built("");
    lab.edit_world(|world| world["foreignNodes"] = json!(3));
    lab.edit("roles", "general", |role| role["instanceProfiles"] = json!(["karpenter"]));
    assert_says(&lab.converge_with("destroy", &everything()).notice("spared"), &["--allow shared-node-role"]);
    assert_eq!(lab.names("nodeGroups"), ["general"]);

    let run = lab.run("destroy --allow shared-node-role", &everything());
    assert_says(&run.notice("spared"), &["karpenter"]);
    assert_eq!(
        (run.exit, run.harms().len(), lab.find("roles", "general")["policies"].as_array().unwrap().len()),
        (0, 1, 3)
    );
}

#[test]
fn what_others_made_stays_with_what_it_needs() {
    let lab = built("serviceAccounts: [{namespace: shop, name: cart, labels: {theirs: '1'}}]");
    let jobs = format!("{ACCOUNT}:role/{}", lab.find("roles", "jobs")["name"].as_str().unwrap());
    lab.edit_world(|world| {
        push(&mut world["roles"], json!({"name": "theirs", "trusts": ["irsa:shop/theirs"]}));
        push(
            &mut world["podIdentityAssociations"],
            json!({"namespace": "shop", "serviceAccount": "theirs", "roleArn": jobs}),
        );
        push(&mut world["addons"], json!({"name": "fluent-bit"}));
    });
    lab.converge_with("destroy", &everything());
    let (world, cart) = (lab.world(), lab.find("serviceAccounts", "cart"));
    assert_eq!(
        [&cart["labels"], &cart["annotations"], &world["oidcProvider"]],
        [&json!({"theirs": "1"}), &json!({}), &json!(true)]
    );
    assert_eq!((lab.names("addons"), lab.names("roles").len()), (vec!["fluent-bit".to_owned()], 2));
}

#[test]
fn software_that_was_there_before_fitout_is_there_after() {
    let lab = Lab::new(&format!("nodeGroups: [{{name: old}}]\nselfManaged: [{{name: vpc-cni}}, {{name: {EBS}}}]"));
    let spec = bare(&format!(
        "addons: [{{name: {EBS}, attachPolicyARNs: ['{MANAGED}/service-role/AmazonEBSCSIDriverPolicy']}}]"
    ));
    lab.converge(&spec);
    assert_eq!(lab.converge_with("destroy", &spec).request("DeleteAddon", EBS)["preserve"], true);
    assert_eq!(lab.names("roles").len(), 1);
}

#[test]
fn a_destroy_that_fails_keeps_what_is_still_needed_and_resumes() {
    let lab = built("behaviour: {nodeGroups: {general: {failDeletes: 1}}}");
    let run = lab.run("destroy", &everything());
    assert_says(&run.failed("delete-failed"), &["Ec2SecurityGroupDeletionFailure"]);
    assert_eq!(run.statuses(["vpc-cni", "coredns"]), ["Skipped", "Ready"]);
    assert!(
        run.calls("DetachRolePolicy", "general").is_empty() && run.calls("DetachRolePolicy", "aws-node").is_empty()
    );

    lab.edit_world(|world| world["leakedInterfaces"] = json!(1));
    assert_says(&lab.converge_with("destroy", &everything()).notice("leftover-interfaces"), &["eni-"]);
    assert_eq!(ours(&lab.world()), Vec::<String>::new());
}

#[test]
fn iam_and_ec2_are_cleaned_up_after_the_cluster_has_gone() {
    let lab = built("");
    lab.edit_world(|world| world["cluster"]["status"] = json!("absent"));
    lab.apply(&everything()).refused("cluster-not-found");
    lab.converge_with("destroy", &file("")).notice("cluster-gone");
    let world = lab.world();
    assert!(
        ["roles", "launchTemplates", "keyPairs", "securityGroups"].iter().all(|list| world[list] == json!([]))
            && world["oidcProvider"] == false
    );
}

#[test]
fn another_clusters_roles_are_not_touched() {
    let lab = built("");
    lab.edit_world(|world| world["cluster"]["status"] = json!("absent"));
    lab.run("destroy", &file("").replace("us-east-1", "us-west-2")).succeeded().wrote_nothing();
    lab.run("destroy", &file("").replace("demo", "dem")).succeeded().wrote_nothing();
}

#[test]
fn what_left_the_file_is_reported_and_goes_only_with_prune() {
    let (lab, less) = (built(""), file("iam: {withOIDC: true}\nmanagedNodeGroups: [{name: next}]"));
    let names = [
        EBS,
        "adot",
        "shop/cart",
        "shop/jobs",
        "general",
        "web",
        "user/dev",
        "eks-pod-identity-agent",
        "ENIConfig",
        "launch template",
        "key pair",
    ];
    let run = lab.converge(&less);
    assert_says(&run.notice("left-the-file"), &names);
    assert!(run.writes().iter().all(|write| !write.starts_with("De")), "{:?}", run.writes());
    assert_eq!(lab.run("plan --exit-code", &less).exit, 3);

    lab.converge_with("apply --prune", &less);
    assert_eq!(lab.run("plan --exit-code", &less).exit, 0);
    let fresh = Lab::new("");
    fresh.apply(&less).succeeded();
    assert_eq!(ours(&lab.world()).len(), ours(&fresh.world()).len(), "{:#?}", ours(&lab.world()));
}

#[test]
fn a_renamed_group_is_pruned_only_once_its_successor_is_up() {
    let spec = |name: &str| file(&format!("managedNodeGroups: [{{name: {name}}}]"));
    let lab = Lab::new("behaviour: {nodeGroups: {next: {issue: {code: InstanceLimitExceeded}, times: 1}}}");
    lab.converge(&spec("first"));
    assert_eq!(lab.run("apply --prune", &spec("next")).statuses(["next", "first"]), ["Failed", "Skipped"]);
    let run = lab.converge_with("apply --prune", &spec("next"));
    assert!(run.active_at(&lab.names("nodeGroups")[0]) < run.first_call("DeleteNodegroup", "first"));
}

#[test]
fn a_pruned_core_addon_keeps_its_software_and_its_role_until_the_nodes_go() {
    for identity in ["iam: {withOIDC: true}", "addons: [{name: vpc-cni, useDefaultPodIdentityAssociations: true}]"] {
        let (lab, nodes) = (Lab::new(""), "managedNodeGroups: [{name: general}]");
        lab.converge(&file(&format!("{nodes}\n{identity}")));
        let run = lab.converge_with("apply --prune", &bare(nodes));
        assert_eq!(
            ["vpc-cni", "coredns", "metrics-server"].map(|name| &run.request("DeleteAddon", name)["preserve"]),
            [true, true, false]
        );
        assert!(lab.find("roles", "aws-node").is_object() && lab.find("selfManaged", "vpc-cni").is_object());

        lab.converge_with("destroy", &bare(nodes));
        assert_eq!((lab.names("roles"), lab.names("addons")), (vec![], vec![]));
    }
}

#[test]
fn a_role_that_pods_may_use_is_kept_while_the_service_accounts_cannot_be_read() {
    let lab = built("");
    lab.edit_world(|world| world["cluster"]["kubernetesApi"] = json!("unreachable"));
    let run = lab
        .run(
            "apply --prune",
            &file("iam: {withOIDC: true}\nmanagedNodeGroups: [{name: general, privateNetworking: true, ssh: {publicKey: ssh-rsa AAAA}}]"),
        )
        .succeeded();
    assert_says(&run.notice("spared"), &["cart", "cannot be listed"]);
}

#[test]
fn a_destroy_that_cannot_see_everything_is_refused() {
    let lab = built("");
    lab.edit_world(|world| {
        world["behaviour"]["faults"] = json!([{"operation": "ListRoles", "status": 403, "code": "AccessDenied"}])
    });
    assert_says(&lab.run("destroy", &everything()).refused("access-denied"), &["iam:ListRoles"]);
    lab.apply(&everything()).succeeded().notice("not-checked");
}

#[test]
fn an_applications_old_credentials_stay_until_its_pods_have_been_recreated() {
    let on_irsa = file(
        "managedNodeGroups: [{name: g}]\niam: {serviceAccounts: [{metadata: {name: app}, roleName: first, wellKnownPolicies: {autoScaler: true}}]}",
    );
    let on_pod_identity = file(
        "managedNodeGroups: [{name: g}]\niam: {podIdentityAssociations: [{namespace: default, serviceAccountName: app, wellKnownPolicies: {autoScaler: true}}]}",
    );
    let lab = Lab::new("");
    lab.converge(&on_irsa);
    for (pod, spec, deletion) in [
        (json!({"serviceAccount": "app", "roleArn": format!("{ACCOUNT}:role/first")}), &on_pod_identity, "DeleteRole"),
        (json!({"serviceAccount": "app", "podIdentity": true}), &on_irsa, "DeletePodIdentityAssociation"),
    ] {
        lab.edit_world(|world| world["pods"] = json!([pod]));
        let run = lab.converge_with("apply --prune", spec);
        assert_says(&run.notice("spared"), &["default/app", "recreate them"]);
        assert!(run.writes().iter().all(|write| !write.starts_with("De")), "{:?}", run.writes());
        lab.edit_world(|world| world["pods"] = json!([]));
        assert_eq!(lab.converge_with("apply --prune", spec).requests(deletion, "").len(), 1);
    }
}

#[test]
fn a_copy_that_could_not_be_read_when_it_was_taken_over_is_preserved() {
    let (lab, spec) =
        (Lab::new("foreignNodes: 2\nselfManaged: [{name: metrics-server}]"), bare("addons: [{name: metrics-server}]"));
    lab.converge_with("apply --kubernetes skip", &spec);
    assert_eq!(lab.converge_with("destroy", &spec).request("DeleteAddon", "")["preserve"], true);
}

#[test]
fn a_destroy_by_someone_with_no_access_yet_finishes_in_one_run() {
    let lab = built("");
    lab.edit_world(|world| world["cluster"]["kubernetesApi"] = json!("needsAccessEntry"));
    lab.converge_with("destroy", &everything());
    assert_eq!(ours(&lab.world()), Vec::<String>::new());
}

#[test]
fn pruning_the_last_nodes_says_that_dns_will_stop() {
    let lab = Lab::new("");
    lab.converge(&file("managedNodeGroups: [{name: g}]"));
    assert_says(&lab.run("plan --prune", &file("")).notice("nowhere-to-run"), &["coredns"]);
}

#[test]
fn software_that_stays_is_not_left_with_an_association_to_a_role_that_has_gone() {
    let lab = Lab::new("selfManaged: [{name: vpc-cni}]");
    let spec = file(
        "addons: [{name: vpc-cni, useDefaultPodIdentityAssociations: true}]\nmanagedNodeGroups: [{name: general}]",
    );
    lab.converge(&spec);
    lab.converge_with("destroy", &spec);
    assert_eq!([&lab.world()["podIdentityAssociations"], &lab.world()["roles"]], [&json!([]); 2]);
}
