//! EKS capabilities, from their creation to their removal.

use serde_json::{Value, json};

use crate::lab::{ACCOUNT, Lab, MANAGED, assert_says, bare, push};

pub const VIEW: &str =
    "{policyARN: 'arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy', accessScope: {type: cluster}}";
const TRUST: &str = "trustPolicy: {Statement: [{Effect: Allow, Principal: {Service: capabilities.eks.amazonaws.com}, Action: ['sts:AssumeRole', 'sts:TagSession']}]}";

pub fn argo_cd(admin: &str, more: &str) -> String {
    format!(
        "{{name: argo, type: ARGOCD, configuration: {{argocd: {{awsIdc: {{idcInstanceArn: 'arn:aws:sso:::instance/ssoins-1'}}, \
         rbacRoleMappings: [{{role: ADMIN, identities: [{{id: {admin}, type: SSO_USER}}]}}], {more}}}}}}}"
    )
}

fn with(capabilities: &str) -> String {
    bare(&format!("capabilities: [{capabilities}]"))
}

fn policies_of_the_only_entry(lab: &Lab) -> Vec<String> {
    let name = |arn: &Value| arn.as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    lab.world()["accessEntries"][0]["policies"].as_array().unwrap().iter().map(name).collect()
}

#[test]
fn the_role_comes_first_then_the_capability_and_then_its_access_and_a_destroy_leaves_nothing() {
    let lab = Lab::new("behaviour: {iamDelaySeconds: 40}");
    let spec = with(&format!(
        "{{name: ack, type: ACK, attachPolicyARNs: ['{MANAGED}/AmazonSQSFullAccess'], accessPolicies: [{VIEW}]}}"
    ));
    lab.run("plan", &spec).succeeded().wrote_nothing();
    let run = lab.converge(&spec);
    assert!(run.first_call("AttachRolePolicy", "SQS") < run.first_call("CreateCapability", "ack"));
    assert!(run.active_at("ack") < run.first_call("AssociateAccessPolicy", "View"));
    assert_eq!(policies_of_the_only_entry(&lab), ["AmazonEKSACKPolicy", "AmazonEKSViewPolicy"]);

    let run = lab.run("destroy", &spec).succeeded();
    assert!(run.became("ack", "DELETED") <= run.first_call("DeleteRole", "ack"));
    assert_eq!(
        ["capabilities", "roles", "accessEntries"].map(|list| lab.world()[list].clone()),
        [(); 3].map(|()| json!([]))
    );
}

#[test]
fn one_that_left_the_file_keeps_its_role_until_it_is_pruned() {
    let lab = Lab::new("");
    lab.converge(&with("{name: kro, type: KRO}"));
    assert_says(&lab.apply(&with("")).succeeded().wrote_nothing().notice("left-the-file"), &["--prune"]);
    lab.converge_with("apply --prune", &with(""));
    assert_eq!([lab.names("capabilities"), lab.names("roles")], [[""; 0]; 2]);
}

#[test]
fn an_edit_takes_back_only_what_fitout_gave_and_drift_is_put_right() {
    let lab = Lab::new("");
    lab.converge(&with(&argo_cd("ann", "")));
    lab.edit("capabilities", "argo", |it| {
        push(&mut it["argoCd"]["rbacRoleMappings"][0]["identities"], json!({"id": "theirs", "type": "SSO_GROUP"}));
        it["argoCd"]["networkAccess"] = json!({"vpceIds": ["vpce-1"]});
    });
    let admins = || {
        let live = lab.find("capabilities", "argo");
        Vec::from_iter(
            live["argoCd"]["rbacRoleMappings"][0]["identities"].as_array().unwrap().iter().map(|it| it["id"].clone()),
        )
    };
    let edited = with(&argo_cd("bob", ""));
    assert_says(
        &lab.run("plan", &edited).diff("argo").join("\n"),
        &["ADMIN SSO_USER bob", "ADMIN SSO_USER ann", "removesAccess"],
    );
    lab.converge(&edited);
    assert_eq!(admins(), ["theirs", "bob"]);
    assert_eq!(lab.find("capabilities", "argo")["argoCd"]["networkAccess"]["vpceIds"], json!(["vpce-1"]));

    lab.edit("capabilities", "argo", |it| it["argoCd"]["rbacRoleMappings"] = json!([]));
    lab.converge(&with(&argo_cd("bob", "networkAccess: {vpceIds: []}")));
    assert_eq!(admins(), ["bob"]);
    assert_eq!(lab.find("capabilities", "argo")["argoCd"]["networkAccess"]["vpceIds"], json!([]));
}

#[test]
fn a_new_role_gets_the_policies_and_the_old_one_loses_them() {
    let lab = Lab::new(&format!("roles: [{{name: one, {TRUST}}}, {{name: two, {TRUST}}}]"));
    let spec = |role: &str| {
        with(&format!("{{name: kro, type: KRO, roleArn: '{ACCOUNT}:role/{role}', accessPolicies: [{VIEW}]}}"))
    };
    lab.converge(&spec("one"));
    lab.edit_world(|world| world["behaviour"]["failingCapabilities"] = json!(["kro"]));
    lab.apply(&spec("two")).failed("capability-failed");
    assert_eq!(policies_of_the_only_entry(&lab), ["AmazonEKSKROPolicy", "AmazonEKSViewPolicy"]);
    lab.edit_world(|world| world["behaviour"]["failingCapabilities"] = json!([]));
    lab.converge(&spec("two"));
    let counts = || {
        Vec::from_iter(
            lab.world()["accessEntries"].as_array().unwrap().iter().map(|it| it["policies"].as_array().unwrap().len()),
        )
    };
    assert_eq!(counts(), [1, 2]);
    assert_says(&lab.run("destroy", &spec("two")).succeeded().diff("kro").join("\n"), &["ViewPolicy", "removesAccess"]);
    assert_eq!((counts(), lab.names("roles").len()), (vec![1, 1], 2));
}

#[test]
fn one_that_someone_else_made_is_left_alone_unless_adopted_and_is_never_deleted() {
    let lab = Lab::new(&format!(
        "roles: [{{name: one, {TRUST}}}]\ncapabilities: [{{name: kro, roleArn: '{ACCOUNT}:role/one'}}]"
    ));
    let spec = with("{name: kro, type: KRO, tags: {team: a}}");
    assert_says(&lab.apply(&spec).succeeded().wrote_nothing().notice("foreign-differs"), &["--adopt kro"]);
    lab.converge_with("apply --adopt kro", &spec);
    assert_eq!((lab.find("capabilities", "kro")["tags"]["team"].clone(), lab.names("roles").len()), (json!("a"), 1));
    assert_says(&lab.run("destroy", &spec).notice("spared"), &["adopted"]);
    assert_eq!(lab.names("capabilities"), ["kro"]);
}

#[test]
fn a_failure_names_its_cause_and_the_next_run_starts_afresh() {
    let (lab, spec) = (Lab::new("behaviour: {failingCapabilities: [argo]}"), with(&argo_cd("ann", "")));
    assert_says(&lab.apply(&spec).failed("capability-failed"), &["CREATE_FAILED", "ClusterUnreachable"]);
    lab.edit_world(|world| world["behaviour"]["failingCapabilities"] = json!([]));
    assert_eq!(lab.converge(&spec).writes(), ["DeleteCapability", "CreateCapability"]);
    lab.edit_world(|world| world["behaviour"]["failingCapabilities"] = json!(["argo"]));
    assert_says(&lab.apply(&with(&argo_cd("bob", ""))).failed("capability-failed"), &["its update failed"]);
}

#[test]
fn what_eks_would_refuse_is_refused_before_any_write() {
    let lab = Lab::new("roles: [{name: node, trusts: [ec2]}]");
    lab.converge(&with(&argo_cd("ann", "")));
    for (entries, code, words) in [
        (argo_cd("ann", "namespace: other"), "capability-changed", "namespace"),
        (argo_cd("ann", "").replace("name: argo", "name: renamed"), "capability-changed", "one of each type"),
        ("{name: argo, type: KRO}".into(), "capability-changed", "type"),
        ("{name: a, type: KRO}, {name: b, type: KRO}".into(), "duplicate", "KRO"),
        (
            format!(
                "{{name: a, type: KRO, accessPolicies: [{VIEW}, {}]}}",
                VIEW.replace("cluster}", "namespace, namespaces: [a]}")
            ),
            "duplicate",
            "two scopes",
        ),
        ("{name: argo, type: ARGOCD}".into(), "missing-field", "idcInstanceArn"),
        (argo_cd("ann", "").replace("ARGOCD", "ACK"), "conflicting-fields", "argocd"),
        ("{name: a, type: KRO, deletePropagationPolicy: DELETE}".into(), "invalid-value", "RETAIN"),
        (format!("{{name: a, type: KRO, roleArn: '{ACCOUNT}:role/node'}}"), "role-trust-mismatch", "capabilities.eks"),
    ] {
        assert_says(&lab.apply(&with(&entries)).refused(code), &[words]);
    }
    let spec = with("{name: kro, type: KRO}");
    Lab::new("cluster: {authenticationMode: CONFIG_MAP}").apply(&spec).refused("access-entry-unusable");
    Lab::new("").apply(&spec.replace("us-east-1", "cn-north-1")).refused("invalid-value");
}

#[test]
fn a_policy_that_the_role_brought_is_neither_narrowed_nor_taken() {
    let view = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy";
    let entry = format!("{{principalArn: '{ACCOUNT}:role/one', policies: ['{view}']}}");
    let lab = Lab::new(&format!("roles: [{{name: one, {TRUST}}}]\naccessEntries: [{entry}]"));
    let narrow = VIEW.replace("cluster}", "namespace, namespaces: [a]}");
    let spec = with(&format!("{{name: kro, type: KRO, roleArn: '{ACCOUNT}:role/one', accessPolicies: [{narrow}]}}"));
    assert_says(&lab.converge(&spec).notice("foreign-differs"), &["another scope"]);
    lab.run("destroy", &spec).succeeded();
    let entry = &lab.world()["accessEntries"][0];
    assert_eq!([&entry["policies"], &entry["scopes"]], [&json!([view]), &json!({})]);
}

#[test]
fn a_policy_stays_while_any_entry_of_the_file_gives_it_to_the_role() {
    let (lab, role) = (Lab::new(&format!("roles: [{{name: one, {TRUST}}}]")), format!("{ACCOUNT}:role/one"));
    let of_type = |kind: &str, policies: &str| {
        format!("{{name: {kind}, type: {kind}, roleArn: '{role}', accessPolicies: [{policies}]}}")
    };
    let has_view = || policies_of_the_only_entry(&lab).contains(&"AmazonEKSViewPolicy".into());
    lab.converge(&with(&[of_type("ACK", VIEW), of_type("KRO", VIEW)].join(",")));
    lab.converge_with("apply --prune", &with(&of_type("KRO", VIEW)));
    assert!(has_view());
    let entry = format!("accessConfig: {{accessEntries: [{{principalARN: '{role}', accessPolicies: [{VIEW}]}}]}}");
    lab.converge(&(with(&of_type("KRO", "")) + &entry));
    assert!(has_view());
    lab.converge(&with(&of_type("KRO", "")));
    assert!(!has_view());
}
