//! Access to the cluster is taken back, and never taken.

use serde_json::{Value, json};

use crate::{installed::*, lab::*};

const ADMIN: &str = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy";
const VIEW: &str = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy";
const CALLER: &str = "arn:aws:iam::111122223333:role/operators/simulated-caller";
const CART: &str = "iam: {serviceAccounts: [{metadata: {name: cart}, wellKnownPolicies: {autoScaler: true}}]}";
const SHUT: &str = "cluster: {kubernetesApi: needsAccessEntry}";

fn entry_for(role: &str, policy: &str, more: &str) -> String {
    let policies = format!("[{{policyARN: '{policy}', accessScope: {{type: cluster}}}}]");
    format!(
        "accessConfig: {{accessEntries: [{{principalARN: '{ACCOUNT}:role/{role}', accessPolicies: {policies}, {more}}}]}}"
    )
}

fn entries(lab: &Lab) -> Vec<Value> {
    let outline =
        |it: &Value| json!(["kubernetesGroups", "username", "policies", "scopes", "tags"].map(|key| &it[key]));
    lab.world()["accessEntries"].as_array().unwrap().iter().map(outline).collect()
}

#[test]
fn someone_elses_entry_is_left_as_it_was_found() {
    let theirs = format!("kubernetesGroups: [a], username: them, policies: ['{VIEW}'], scopes: {{'{VIEW}': [shop]}}");
    for (policy, arguments) in [(ADMIN, "destroy"), (VIEW, "destroy"), (ADMIN, "apply")] {
        let lab = Lab::new(&format!(
            "roles: [{{name: guest}}]\naccessEntries: [{{principalArn: '{ACCOUNT}:role/guest', {theirs}}}]"
        ));
        lab.run("plan", &bare("")).succeeded();
        let before = entries(&lab);
        lab.converge(&bare(&entry_for("guest", policy, "kubernetesGroups: [b], kubernetesUsername: us")));
        assert_eq!([&entries(&lab)[0][0], &entries(&lab)[0][1]], [&json!(["a", "b"]), &json!("us")]);
        lab.converge_with(arguments, &bare(""));
        assert_eq!(entries(&lab), before, "{policy} and {arguments}");
    }
}

#[test]
fn a_local_run_is_an_administrator_only_while_it_lasts() {
    for (behaviour, exit) in [("", 0), ("behaviour: {faults: [{operation: CreateAddon, status: 403}]}", 1)] {
        let lab = Lab::new(&format!("{SHUT}\n{behaviour}"));
        let run = lab.apply(&file(CART));
        assert_eq!((run.exit, run.requests("AssociateAccessPolicy", "ClusterAdmin").len()), (exit, 1));
        assert_eq!(entries(&lab)[0][2], json!([VIEW]));
    }
}

#[test]
fn its_own_grant_is_in_the_plan_and_needs_confirming() {
    let lab = Lab::new(SHUT);
    let plan = lab.run("plan", &file(CART)).wrote_nothing();
    assert_says(&plan.diff(&format!("{CALLER} (for fitout)")).join("\n"), &["ClusterAdminPolicy", "grantsAccess"]);
    lab.run("apply --confirmed none", &file(CART)).refused("plan-changed");
}

#[test]
fn a_grant_that_a_run_could_not_take_back_is_reported_and_goes_with_the_next() {
    let lab =
        Lab::new(&format!("{SHUT}\nbehaviour: {{faults: [{{operation: DisassociateAccessPolicy, status: 403}}]}}"));
    assert_says(&lab.apply(&file(CART)).failed("access-denied"), &["DisassociateAccessPolicy"]);
    lab.edit_world(|world| world["behaviour"]["faults"] = json!([]));
    lab.converge(&file(CART));
    assert_eq!(entries(&lab)[0][2], json!([VIEW]));
}

#[test]
fn it_widens_no_entry_and_overrides_no_mapping() {
    for (world, says) in [
        (
            format!("{SHUT}\naccessEntries: [{{principalArn: '{CALLER}', kubernetesGroups: [a]}}]"),
            "associate-access-policy",
        ),
        ("cluster: {kubernetesApi: needsAccessEntry, awsAuth: {simulated-caller: nothing}}".into(), "aws-auth"),
    ] {
        assert_says(&Lab::new(&world).apply(&file(CART)).refused("kubernetes-denied"), &[says]);
    }
    let mapped = Lab::new("cluster: {kubernetesApi: needsAccessEntry, awsAuth: {simulated-caller: admin}}");
    mapped.converge(&file(CART));
    assert_eq!(entries(&mapped), Vec::<Value>::new());
}

#[tokio::test(start_paused = true)]
async fn an_installations_writer_that_aws_auth_maps_gets_no_entry() {
    let hub = Installed::new(
        "cluster: {kubernetesApi: needsAccessEntry, awsAuth: {fitout-service-accounts: admin}}",
        json!({}),
    );
    hub.execute("run", envelope(&file(CART).replace("us-east-1", "eu-west-1"))).await.outcome.unwrap();
    let principals: Vec<String> = hub.simulator.world().access_entries.into_iter().map(|it| it.principal_arn).collect();
    assert_eq!(principals, [format!("{ACCOUNT}:role/fitout/fitout-read")]);
}

#[test]
fn a_new_cluster_gets_its_administrators_although_its_api_is_out_of_reach() {
    let spec = file(&format!(
        "vpc: {{subnetTags: {{kubernetes.io/role/elb: '1'}}}}\n{}\n{CART}",
        entry_for("admin", ADMIN, "")
    ));
    let lab = Lab::new("cluster: {status: absent, kubernetesApi: unreachable}\nroles: [{name: admin}]");
    lab.run("apply --create-cluster", &spec).failed("kubernetes-unreachable");
    assert_eq!(entries(&lab)[0][2], json!([ADMIN]));

    // So too if the first run ended before it got that far.
    lab.edit_world(|world| world["accessEntries"] = json!([]));
    lab.apply(&spec).failed("kubernetes-unreachable");
    assert_eq!(entries(&lab)[0][2], json!([ADMIN]));
}

#[test]
fn ssh_is_opened_to_the_world_only_when_allowed() {
    let spec =
        |more: &str| file(&format!("managedNodeGroups: [{{name: g, ssh: {{publicKey: ssh-rsa AAAA}}, {more}}}]"));
    Lab::new("").run("plan", &spec("privateNetworking: true")).succeeded();
    let lab = Lab::new("");
    assert_says(&lab.apply(&spec("")).refused("ssh-open-to-the-world"), &["0.0.0.0/0", "sourceSecurityGroupIds"]);
    lab.run("apply --allow ssh-open-to-the-world", &spec("")).succeeded();
    lab.apply(&spec("")).succeeded().wrote_nothing().notice("ssh-open-to-the-world");
}

#[test]
fn the_last_mapping_of_a_principal_wins_as_in_aws_auth() {
    let windows =
        "[eks:kube-proxy-windows, system:bootstrappers, system:nodes], username: 'system:node:{{EC2PrivateDNSName}}'";
    for (last, expected) in
        [("[second]", Some("second")), ("[system:node-proxier]", None), (windows, Some("EC2_WINDOWS"))]
    {
        let spec = format!(
            "iamIdentityMappings: [{{arn: '{ACCOUNT}:role/ops', groups: [first]}}, {{arn: '{ACCOUNT}:role/ops', groups: {last}}}]"
        );
        let run = Lab::new("roles: [{name: ops}]").converge(&bare(&spec));
        assert_eq!(run.calls("CreateAccessEntry", "").len(), usize::from(expected.is_some()));
        expected.into_iter().for_each(|text| assert_eq!(run.calls("CreateAccessEntry", text).len(), 1));
    }
}

#[test]
fn identity_mappings_become_entries_where_they_mean_the_same() {
    let spec = bare(&format!(
        "iamIdentityMappings:
  - {{arn: '{ACCOUNT}:role/admin', username: 'admin:{{{{SessionName}}}}', groups: [system:masters, ops]}}
  - {{arn: '{ACCOUNT}:role/nodes', username: 'system:node:{{{{EC2PrivateDNSName}}}}', groups: [system:nodes, system:bootstrappers]}}
  - {{arn: '{ACCOUNT}:user/dev', groups: [devs], noDuplicateARNs: true}}
  - {{arn: '{ACCOUNT}:user/proxy', groups: [system:node-proxier]}}
  - {{arn: '{ACCOUNT}:role/gone', groups: [devs]}}
  - {{account: '444455556666'}}
  - {{serviceName: emr-containers, namespace: emr}}"
    ));
    let roles = "roles: [{name: admin, path: /sso/}, {name: nodes, trusts: [ec2]}]";
    let lab = Lab::new(roles);
    let run = lab.converge(&spec);
    let words = |it: &Value| {
        format!(
            "{} {} {} {}",
            it["principalArn"].as_str().unwrap().replace(ACCOUNT, ""),
            it["type"],
            it["kubernetesGroups"],
            it["policies"].as_array().unwrap().len()
        )
    };
    let entries = Vec::from_iter(
        lab.world()["accessEntries"].as_array().unwrap().iter().map(words).collect::<std::collections::BTreeSet<_>>(),
    );
    assert_eq!(
        [&entries[1], &entries[2]],
        [r#":role/sso/admin "STANDARD" ["ops"] 1"#, r#":user/dev "STANDARD" ["devs"] 0"#]
    );
    assert!(entries.len() == 3 && entries[0].starts_with(r#":role/nodes "EC2_LINUX""#), "{entries:?}");
    assert_says(
        &run.report["differences"].to_string(),
        &["system:node-proxier", "does not exist", "whole account", "emr-containers"],
    );
    lab.run("apply --prune", &spec).succeeded().wrote_nothing();

    let old = Lab::new(&format!("{roles}\ncluster: {{authenticationMode: CONFIG_MAP}}"))
        .apply(&spec)
        .succeeded()
        .wrote_nothing();
    assert_eq!(old.report["differences"].as_array().unwrap().len(), 7);
}
