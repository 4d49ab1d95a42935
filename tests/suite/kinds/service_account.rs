//! Service accounts, and getting into the Kubernetes API.

use serde_json::json;

use crate::lab::*;

fn with_account(fields: &str) -> String {
    bare(&format!(
        "iam: {{withOIDC: true, serviceAccounts: [{{metadata: {{name: cart, namespace: shop, labels: {{app: cart}}}}, {fields}}}]}}"
    ))
}

const POLICIES: &str = "wellKnownPolicies: {autoScaler: true}";

#[test]
fn other_peoples_annotations_survive() {
    let lab = Lab::new("serviceAccounts: [{namespace: shop, name: cart, annotations: {owner: them}}]");
    let run = lab.converge(&with_account(&format!("roleName: cart, {POLICIES}")));
    assert_eq!(run.request("ApplyServiceAccount", "")["fieldManager"], "fitout");
    assert!(run.calls("ApplyNamespace", "").is_empty());
    let account = lab.find("serviceAccounts", "cart");
    assert_eq!(account["annotations"], json!({"owner": "them", ROLE_ANNOTATION: format!("{ACCOUNT}:role/cart")}));
    assert_eq!(account["labels"], json!({"app": "cart"}));
}

#[test]
fn an_account_that_an_addon_owns_gets_one_role_and_is_left_to_the_addon() {
    let entry = "iam: {withOIDC: true, serviceAccounts: [{metadata: {name: ebs-csi-controller-sa, namespace: kube-system}, wellKnownPolicies: {ebsCSIController: true}}]}";
    let declared = format!(
        "addons: [{{name: aws-ebs-csi-driver, attachPolicyARNs: ['{MANAGED}/AWSKeyManagementServicePowerUser']}}]"
    );
    for (world, addons, policies) in [("", declared.as_str(), 2), ("addons: [{name: aws-ebs-csi-driver}]", "", 1)] {
        let lab = Lab::new(&format!("foreignNodes: 1\n{world}"));
        let run = lab.converge(&bare(&format!("{entry}\n{addons}")));
        assert!(run.calls("ApplyServiceAccount", "").is_empty());
        assert_eq!((run.requests("CreateRole", "").len(), run.requests("AttachRolePolicy", "").len()), (1, policies));
        let role = lab.find("roles", "ebs")["name"].as_str().unwrap().to_owned();
        assert_eq!(lab.find("addons", "ebs")["serviceAccountRoleArn"], format!("{ACCOUNT}:role/{role}"));
    }
}

#[test]
fn access_comes_through_an_entry_and_the_live_role_is_read_before_any_role_is_made() {
    let live = format!(
        "roles: [{{name: theirs}}]\nserviceAccounts: [{{namespace: shop, name: cart, annotations: {{{ROLE_ANNOTATION}: '{ACCOUNT}:role/theirs'}}}}]"
    );
    let lab = Lab::new(&format!("cluster: {{kubernetesApi: needsAccessEntry}}\n{live}"));
    let plan = lab.run("plan", &with_account(POLICIES)).succeeded().wrote_nothing();
    assert_eq!(plan.report["resources"][0]["kind"], "AccessEntry");

    let run = lab.converge(&with_account(POLICIES));
    assert_eq!(
        run.request("CreateAccessEntry", "")["principalArn"],
        format!("{ACCOUNT}:role/operators/simulated-caller")
    );
    assert_eq!(
        (&run.report["resources"][0]["action"], &run.report["resources"][0]["status"]),
        (&json!("Create"), &json!("Ready"))
    );
    assert!(run.calls("CreateRole", "").is_empty());
    assert_eq!(lab.find("serviceAccounts", "cart")["annotations"][ROLE_ANNOTATION], format!("{ACCOUNT}:role/theirs"));
}

#[test]
fn reading_gets_only_read_access_and_writing_raises_it() {
    let lab = Lab::new(&format!("cluster: {{kubernetesApi: needsAccessEntry}}\n{RUNNING}"));
    let reading = lab.converge(&bare("addons: [{name: vpc-cni}]"));
    assert_says(reading.request("AssociateAccessPolicy", "")["policyArn"].as_str().unwrap(), &["AmazonEKSViewPolicy"]);
    let writing = lab.converge(&with_account(POLICIES));
    assert_says(
        writing.request("AssociateAccessPolicy", "")["policyArn"].as_str().unwrap(),
        &["AmazonEKSClusterAdminPolicy"],
    );
}

#[test]
fn an_api_that_is_needed_and_out_of_reach_is_refused_with_what_to_change() {
    let unreachable = Lab::new("cluster: {kubernetesApi: unreachable}");
    assert_says(
        &unreachable.apply(&with_account(POLICIES)).refused("kubernetes-unreachable"),
        &["shop/cart", "is private", "VPC", "roleOnly"],
    );
    unreachable.converge(&with_account(&format!("roleOnly: true, {POLICIES}")));

    let config_map = Lab::new("cluster: {kubernetesApi: needsAccessEntry, authenticationMode: CONFIG_MAP}");
    assert_says(
        &config_map.apply(&with_account(POLICIES)).refused("kubernetes-denied"),
        &["aws-auth", "API_AND_CONFIG_MAP"],
    );
}

#[test]
fn a_file_that_needs_no_kubernetes_write_works_without_the_api() {
    for api in ["unreachable", "needsAccessEntry"] {
        let run = Lab::new(&format!("cluster: {{kubernetesApi: {api}}}"))
            .converge(&repository_file("tests/scenarios/reference/cluster.yaml"));
        assert!(run.calls("CreateAccessEntry", "").is_empty());
    }
}

#[test]
fn denied_access_blocks_only_what_needs_the_api() {
    let fault = "{operation: CreateAccessEntry, status: 403, code: AccessDeniedException, message: no}";
    let lab = Lab::new(&format!("cluster: {{kubernetesApi: needsAccessEntry}}\nbehaviour: {{faults: [{fault}]}}"));
    let run = lab.apply(&format!("{}addons: [{{name: kube-proxy}}]", with_account(POLICIES)));
    assert_says(&run.failed("access-denied"), &["eks:CreateAccessEntry"]);
    assert_eq!(run.statuses(["shop/cart", "kube-proxy"]), ["Skipped", "Ready"]);
    assert!(run.calls("CreateRole", "").is_empty());
}

#[test]
fn a_value_that_helm_set_is_not_overwritten_unasked() {
    let annotations = format!("{{meta.helm.sh/release-name: cart, {ROLE_ANNOTATION}: '{ACCOUNT}:role/theirs'}}");
    let lab = Lab::new(&format!("serviceAccounts: [{{namespace: shop, name: cart, annotations: {annotations}}}]"));
    let spec = with_account(&format!("roleName: ours, {POLICIES}"));
    assert_says(&lab.apply(&spec).refused("managed-elsewhere"), &["Helm", ROLE_ANNOTATION]);
    lab.run("apply --allow managed-elsewhere", &spec).succeeded();
    assert_eq!(lab.find("serviceAccounts", "cart")["annotations"][ROLE_ANNOTATION], format!("{ACCOUNT}:role/ours"));
}
