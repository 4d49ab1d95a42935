//! What `--prune` must leave, although the file no longer declares it.

use serde_json::json;

use crate::lab::*;

const NODES: &str = "addons: [{name: external-dns}]\nmanagedNodeGroups: [{name: g}]";

/// A cluster on which pods of `shop/NAME` run with the role `app`.
fn with_pods_of(name: &str) -> Lab {
    let lab = Lab::new("");
    let account = format!(
        "{{metadata: {{name: {name}, namespace: shop}}, roleName: app, wellKnownPolicies: {{autoScaler: true}}}}"
    );
    lab.converge(&file(&format!("{NODES}\niam: {{serviceAccounts: [{account}]}}")));
    let pod = json!({"namespace": "shop", "serviceAccount": name, "roleArn": format!("{ACCOUNT}:role/app")});
    lab.edit_world(|world| world["pods"] = json!([pod]));
    lab
}

#[test]
fn running_pods_keep_their_service_account_and_role_even_under_an_addons_name() {
    for name in ["cart", "external-dns"] {
        let lab = with_pods_of(name);
        let run = lab.run("apply --prune", &file(NODES)).succeeded().wrote_nothing();
        assert_says(&run.notice("spared"), &[&format!("pods of shop/{name}")]);
        lab.edit_world(|world| world["pods"] = json!([]));
        let run = lab.converge_with("apply --prune", &file(NODES));
        assert_eq!([run.requests("DeleteServiceAccount", "").len(), run.requests("DeleteRole", "app").len()], [1, 1]);
    }
}

#[test]
fn pods_that_cannot_be_listed_are_not_taken_for_none() {
    let lab = with_pods_of("cart");
    let fail_with = |status: u16| {
        lab.edit_world(|world| world["behaviour"]["faults"] = json!([{"operation": "ListPods", "status": status}]));
    };
    for status in [503, 403] {
        fail_with(status);
        let run = lab.run("apply --prune", &file(NODES)).succeeded().wrote_nothing();
        assert_says(&run.notice("not-checked"), &["whether pods still run"]);
        assert_says(&run.notice("spared"), &["shop/cart", "cannot be listed"]);
    }
}

#[test]
fn a_role_stays_wherever_the_file_names_it() {
    let role = format!("{ACCOUNT}:role/app");
    for naming in [
        format!("accessConfig: {{accessEntries: [{{principalARN: '{role}'}}]}}"),
        format!("iam: {{podIdentityAssociations: [{{namespace: a, serviceAccountName: b, targetRoleARN: '{role}'}}]}}"),
    ] {
        let lab = with_pods_of("cart");
        lab.edit_world(|world| world["pods"] = json!([]));
        lab.converge_with("apply --prune", &file(&format!("{NODES}\n{naming}")));
        assert_eq!(lab.find("roles", "app")["name"], "app", "{naming}");
    }
}

#[test]
fn pruning_the_profile_that_dns_runs_on_says_that_it_will_stop() {
    let lab = Lab::new("");
    let profile = "fargateProfiles: [{name: system, selectors: [{namespace: kube-system}]}]";
    lab.converge(&bare(&format!("addons: [{{name: coredns}}]\n{profile}")));
    let run = lab.run("plan --prune", &bare("addons: [{name: coredns}]"));
    assert_says(&run.notice("nowhere-to-run"), &["coredns", "Fargate profile"]);
}

#[test]
fn an_addon_that_is_created_anew_on_its_way_to_irsa_leaves_no_association_to_a_deleted_role() {
    let cni = |credentials: &str| {
        file(&format!("addons: [{{name: vpc-cni, {credentials}}}]\nmanagedNodeGroups: [{{name: g}}]"))
    };
    let lab = Lab::new("behaviour: {updateAcceptedIn: [], addons: {vpc-cni: {failUpdates: 1}}}");
    lab.converge(&cni("useDefaultPodIdentityAssociations: true"));
    let on_irsa = cni(&format!("attachPolicyARNs: ['{MANAGED}/AmazonEKS_CNI_Policy']"));
    lab.apply(&on_irsa).failed("addon-update-failed");
    let run = lab.run("apply --prune", &on_irsa).succeeded();
    assert!(run.first_call("DeleteAddon", "vpc-cni") < run.active_at("vpc-cni"));
    assert!(run.active_at("vpc-cni") < run.first_call("DeletePodIdentityAssociation", ""));
    assert!(run.first_call("DeletePodIdentityAssociation", "") < run.first_call("DeleteRole", ""));
}

#[test]
fn that_association_goes_too_when_a_later_run_finishes_the_move() {
    let ebs = |credentials: &str| {
        file(&format!("addons: [{{name: aws-ebs-csi-driver, {credentials}}}]\nmanagedNodeGroups: [{{name: g}}]"))
    };
    let lab = Lab::new("behaviour: {updateAcceptedIn: [], addons: {aws-ebs-csi-driver: {failUpdates: 1}}}");
    lab.converge(&ebs("useDefaultPodIdentityAssociations: true"));
    let on_irsa = ebs(&format!("attachPolicyARNs: ['{MANAGED}/service-role/AmazonEBSCSIDriverPolicy']"));
    lab.apply(&on_irsa).failed("addon-update-failed");
    lab.edit_world(|world| {
        world["behaviour"]["faults"] = json!([{"operation": "CreateAddon", "status": 403, "times": 1}])
    });
    lab.apply(&on_irsa).failed("access-denied");
    let run = lab.converge_with("apply --prune", &on_irsa);
    assert_eq!((&lab.world()["podIdentityAssociations"], run.requests("DeleteRole", "").len()), (&json!([]), 1));
}
