//! Subnets, Fargate, Auto Mode, custom networking, other CNIs and access entries.

use serde_json::json;

use crate::lab::*;

fn group(fields: &str) -> String {
    file(&format!("managedNodeGroups: [{{name: a, {fields}}}]"))
}

#[test]
fn subnets_are_chosen_by_id_name_zone_or_kind() {
    let world = "subnets: [{id: subnet-x, name: workers-x, zone: us-east-1a, cidr: 10.0.50.0/24}, {id: subnet-y, zone: us-east-1b, cidr: 10.0.51.0/24}]";
    let declared = "vpc: {subnets: {private: {first: {id: subnet-x}, us-east-1b: {cidr: 10.0.51.0/24}}}}";
    for (fields, vpc, expected) in [
        ("privateNetworking: true", "", "subnet-private-a subnet-private-b subnet-private-c"),
        ("availabilityZones: [us-east-1c]", "", "subnet-public-c"),
        ("subnets: [subnet-y, workers-x]", "", "subnet-y subnet-x"),
        ("privateNetworking: true", declared, "subnet-x subnet-y"),
        ("privateNetworking: true, availabilityZones: [us-east-1b]", declared, "subnet-y"),
        ("subnets: [first]", declared, "subnet-x"),
        ("spot: false", declared, "subnet-x subnet-y"),
    ] {
        let run = Lab::new(world).apply(&format!("{}{vpc}", group(fields))).succeeded();
        assert_eq!(
            run.request("CreateNodegroup", "")["subnets"],
            json!(expected.split(' ').collect::<Vec<_>>()),
            "{fields} {vpc}"
        );
    }
}

#[test]
fn fargate_profiles_take_turns_and_coredns_waits_for_the_one_that_selects_it() {
    let profiles = "fargateProfiles: [{name: apps, selectors: [{namespace: default}]}, {name: dns, selectors: [{namespace: kube-system, labels: {k8s-app: kube-dns}}]}]";
    let lab = Lab::new("");
    let run = lab.converge(&file(profiles));
    assert!(
        run.active_at("apps") < run.first_call("CreateFargateProfile", "dns")
            && run.active_at("dns") < run.first_call("CreateAddon", "coredns")
    );
    assert_eq!(run.statuses(["coredns", "metrics-server"]), ["Ready", "Pending"]);
    assert_eq!(run.requests("CreateRole", "").len(), 1);
    lab.converge(&file(&format!("{profiles}\naddons: [{{name: coredns, configurationValues: {{replicaCount: 3}}}}]")));
    assert_eq!(lab.find("addons", "coredns")["configurationValues"], r#"{"computeType":"Fargate","replicaCount":3}"#);
}

#[test]
fn one_failed_profile_does_not_block_the_next() {
    let lab = Lab::new(
        "behaviour: {faults: [{operation: CreateFargateProfile, matching: first, status: 400, code: InvalidParameterException}]}",
    );
    let run = lab.apply(&bare(
        "fargateProfiles: [{name: first, selectors: [{namespace: a}]}, {name: second, selectors: [{namespace: b}]}]",
    ));
    assert_eq!(run.statuses(["first", "second"]), ["Failed", "Ready"]);
}

#[test]
fn auto_mode_needs_no_nodes_and_no_core_addons_until_the_file_adds_a_group() {
    let lab = Lab::new("cluster: {autoMode: true}");
    let run = lab.converge(&file("addons: [{name: metrics-server}, {name: amazon-cloudwatch-observability}]"));
    assert_eq!((run.requests("CreateAddon", "").len(), run.statuses(["metrics-server"])), (2, ["Ready"]));
    let run = lab.converge(&group("spot: false"));
    assert!(run.active_at("vpc-cni") < run.first_call("CreateNodegroup", ""));
}

const CUSTOM: &str =
    "env: {AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG: 'true', ENI_CONFIG_LABEL_DEF: topology.kubernetes.io/zone}";

pub fn with_custom_networking(zones: &str, more: &str) -> String {
    let document = |zone| {
        format!(
            "---\napiVersion: crd.k8s.amazonaws.com/v1alpha1\nkind: ENIConfig\nmetadata: {{name: us-east-1{zone}}}\nspec: {{subnet: subnet-private-{zone}}}\n"
        )
    };
    let addons = format!("addons: [{{name: vpc-cni, configurationValues: {{{CUSTOM}{more}}}}}]\n");
    group("availabilityZones: [us-east-1a, us-east-1b]") + &addons + &zones.chars().map(document).collect::<String>()
}

#[test]
fn eni_configs_are_applied_between_the_cni_and_the_nodes() {
    for api in ["open", "needsAccessEntry"] {
        let (lab, spec) = (Lab::new(&format!("cluster: {{kubernetesApi: {api}}}")), with_custom_networking("ab", ""));
        let run = lab.apply(&spec).succeeded();
        // Even where they cannot be read without becoming an administrator again.
        let again = lab.apply(&spec).succeeded();
        assert!(again.resource("us-east-1a")["action"] == "None" && again.calls("ApplyENIConfig", "").is_empty());
        assert!(run.active_at("vpc-cni") < run.first_call("ApplyENIConfig", ""));
        assert!(run.first_call("ApplyENIConfig", "us-east-1b") < run.first_call("CreateNodegroup", ""));
    }
    assert_says(&Lab::new("").apply(&with_custom_networking("a", "")).refused("no-eni-config"), &["named us-east-1b"]);
    Lab::new("").converge(&with_custom_networking(
        "",
        ", eniConfig: {create: true, subnets: {us-east-1a: {id: subnet-private-a}, us-east-1b: {id: subnet-private-b}}}",
    ));
    for (subnet, says) in [("subnet-absent", "no subnet"), ("subnet-private-a", "is in us-east-1a")] {
        let in_addon = format!(", eniConfig: {{create: true, subnets: {{us-east-1b: {{id: {subnet}}}}}}}");
        for spec in [
            with_custom_networking("a", &in_addon),
            with_custom_networking("ab", "").replace("subnet-private-b", subnet),
        ] {
            assert_says(&Lab::new("").apply(&spec).refused("no-subnet"), &[says]);
        }
    }
    Lab::new("").run("apply --allow no-eni-config", &with_custom_networking("a", "")).failed("node-group-failed");
}

#[test]
fn prefix_delegation_is_in_place_before_new_nodes_and_too_late_for_old_ones() {
    let cni = "addons: [{name: vpc-cni, configurationValues: {env: {ENABLE_PREFIX_DELEGATION: 'true'}}}]";
    let run = Lab::new("addons: [{name: vpc-cni}]\nnodeGroups: [{name: old}]")
        .converge(&format!("{}{cni}", group("spot: false")));
    assert!(
        run.first_call("UpdateAddon", "PREFIX") < run.active_at("vpc-cni")
            && run.active_at("vpc-cni") < run.first_call("CreateNodegroup", "")
    );
    assert_says(&run.notice("not-changeable"), &["ENABLE_PREFIX_DELEGATION", "old"]);
}

#[test]
fn a_pipeline_can_stop_early_install_its_own_cni_and_go_on() {
    let (lab, spec) = (Lab::new(""), group("taints: [{key: node.cilium.io/agent-not-ready, effect: NoExecute}]"));
    lab.apply(&spec).refused("nowhere-to-run");
    let run = lab.run("apply --cni external --until addons-before-nodes", &spec).succeeded();
    assert_eq!(run.statuses(["vpc-cni", "kube-proxy", "a", "coredns"]), ["absent", "Ready", "Skipped", "Skipped"]);
    lab.edit_world(|world| world["selfManaged"] = json!([{"name": "cilium"}]));
    assert_eq!(
        lab.run("apply --cni external", &spec).succeeded().statuses(["vpc-cni", "a", "coredns"]),
        ["absent", "Ready", "Ready"]
    );
}

#[test]
fn access_entries_are_created_after_their_roles_and_keep_what_others_added() {
    let policy = "{policyARN: 'arn:aws:eks::aws:cluster-access-policy/AmazonEKSEditPolicy', accessScope: {type: namespace, namespaces: [b, a]}}";
    let entries = format!(
        "[{{principalARN: '{ACCOUNT}:role/devs', kubernetesGroups: [devs], accessPolicies: [{policy}]}}, {{principalARN: '{ACCOUNT}:role/nodes', type: ec2_linux}}]"
    );
    let spec = format!("{}accessConfig: {{accessEntries: {entries}}}", group("iam: {instanceRoleName: nodes}"));
    let lab = Lab::new(&format!(
        "roles: [{{name: devs}}]\naccessEntries: [{{principalArn: '{ACCOUNT}:role/devs', kubernetesGroups: [theirs], username: dev}}]"
    ));
    let run = lab.converge(&spec);
    assert_eq!(run.request("CreateAccessEntry", "")["type"], "EC2_LINUX");
    assert_eq!(
        run.request("AssociateAccessPolicy", "")["accessScope"],
        json!({"type": "namespace", "namespaces": ["a", "b"]})
    );
    let entry = &lab.world()["accessEntries"][0];
    assert_eq!((&entry["kubernetesGroups"], &entry["username"]), (&json!(["theirs", "devs"]), &json!("dev")));
    Lab::new("cluster: {authenticationMode: CONFIG_MAP}").apply(&spec).refused("access-entry-unusable");
    Lab::new("").apply(&spec).refused("role-not-found");
}
