//! The five failures that fitout exists to end, and the reference job.

use serde_json::json;

use crate::lab::*;

fn scenario(path: &str) -> String {
    repository_file(&format!("tests/scenarios/{path}.yaml"))
}

#[test]
fn a_role_that_the_file_declares_exists_before_its_addon() {
    let lab = Lab::new("");
    let run = lab.converge(&scenario("role-before-addon/cluster"));
    for (role, policy, addon) in [
        ("orders-cni", "AmazonEKS_CNI_Policy", "vpc-cni"),
        ("orders-storage", "AmazonEBSCSIDriverPolicy", "aws-ebs-csi-driver"),
    ] {
        assert_eq!(run.request("AttachRolePolicy", policy)["RoleName"], role);
        assert!(run.first_call("AttachRolePolicy", role) < run.first_call("CreateAddon", addon));
        assert_eq!(lab.find("addons", addon)["serviceAccountRoleArn"], format!("{ACCOUNT}:role/{role}"));
    }
    assert_eq!(
        lab.find("roles", "orders-cni")["trusts"],
        json!(["irsa:kube-system/aws-node", "irsa:kube-system/orders-cni"])
    );
    assert_says(&run.notice("role-linked"), &["orders-cni", "aws-node"]);
    assert!(run.active_at("vpc-cni") < run.first_call("CreateNodegroup", "jobs"));
}

#[test]
fn an_entry_is_not_linked_to_a_role_that_someone_else_made() {
    let lab = Lab::new("roles: [{name: orders-cni, trusts: ['irsa:kube-system/orders-cni']}]");
    assert_says(&lab.apply(&scenario("role-before-addon/cluster")).refused("role-trust-mismatch"), &["aws-node"]);
}

#[test]
fn an_older_stock_install_is_taken_over() {
    let lab = Lab::new(&scenario("adopt-self-managed/world"));
    let run = lab.converge(&scenario("adopt-self-managed/cluster"));
    let modes: Vec<_> =
        run.requests("CreateAddon", "").iter().map(|request| request["resolveConflicts"].clone()).collect();
    assert_eq!(modes, ["NONE", "OVERWRITE"]);
    assert_eq!(run.writes(), ["CreateAddon", "CreateAddon"]);
    assert_says(&run.notice("stock-overwritten"), &[".image"]);
    assert_eq!(lab.find("addons", "vpc-cni")["status"], "ACTIVE");
}

#[test]
fn a_hand_edit_stops_the_takeover_and_both_fixes_work() {
    let spec = scenario("adopt-self-managed/cluster");
    for fix in [r#"configurationValues: '{"env":{"WARM_ENI_TARGET":"3"}}'"#, "resolveConflicts: overwrite"] {
        let lab = Lab::new(&scenario("adopt-self-managed/world-edited"));
        let run = lab.apply(&spec);
        assert_says(
            &run.failed("addon-conflict"),
            &["WARM_ENI_TARGET", "configurationValues", "resolveConflicts: overwrite"],
        );
        assert!(run.seconds() < 15.0);
        assert_eq!(run.writes(), ["CreateAddon"]);
        assert_eq!(lab.find("selfManaged", "vpc-cni")["editedFields"].as_array().unwrap().len(), 1);

        let fixed = lab.converge(&format!("{spec}    {fix}\n"));
        assert!(fixed.calls("DeleteAddon", "").is_empty());
    }
}

#[test]
fn an_explicit_conflict_mode_is_obeyed() {
    for (mode, sent, exit) in [("none", "NONE", 1), ("preserve", "NONE", 1), ("overwrite", "OVERWRITE", 0)] {
        let spec = format!("{}    resolveConflicts: {mode}\n", scenario("adopt-self-managed/cluster"));
        let run = Lab::new(&scenario("adopt-self-managed/world")).apply(&spec);
        assert_eq!((run.exit, run.writes()), (exit, vec!["CreateAddon".to_owned()]), "{mode}");
        assert_eq!(run.request("CreateAddon", "")["resolveConflicts"], sent);
    }
}

#[test]
fn an_update_keeps_the_role_the_configuration_and_the_annotations() {
    for (world, configuration) in
        [("world", json!(r#"{"env":{"WARM_IP_TARGET":"5"}}"#)), ("world-self-managed", json!(null))]
    {
        let (lab, spec) =
            (Lab::new(&scenario(&format!("update-keeps-role/{world}"))), scenario("update-keeps-role/cluster"));
        let plan = lab.run("plan", &spec).succeeded().wrote_nothing();
        assert_eq!(plan.statuses(["vpc-cni"]), ["Pending"]);
        lab.converge(&spec);
        let (addon, role) = (lab.find("addons", "vpc-cni"), format!("{ACCOUNT}:role/billing-cni"));
        assert_eq!(
            [&addon["version"], &addon["status"], &addon["serviceAccountRoleArn"]],
            ["v1.20.1-eksbuild.3", "ACTIVE", role.as_str()]
        );
        assert_eq!(addon["configurationValues"], configuration);
        assert_eq!(
            lab.find("serviceAccounts", "aws-node")["annotations"],
            json!({ROLE_ANNOTATION: role, "example.com/owner": "network-team"})
        );
    }
}

#[test]
fn every_addon_is_installed_whatever_the_order_of_the_list() {
    let (lab, spec) = (Lab::new(""), scenario("every-addon/cluster"));
    let addons: Vec<&str> = spec.lines().filter(|line| line.contains("resolveConflicts")).collect();
    let orders = [[0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    let reordered = orders.map(|order| spec.replace(&addons.join("\n"), &order.map(|index| addons[index]).join("\n")));
    let plan = lab.run("plan", &spec).succeeded();
    for other in &reordered {
        assert_ne!(*other, spec);
        assert_eq!(lab.run("plan", other).report["resources"], plan.report["resources"]);
    }
    lab.converge(&spec);
    assert!(["kube-proxy", "vpc-cni", "coredns"].iter().all(|name| lab.find("addons", name)["status"] == "ACTIVE"));
    lab.apply(&reordered[4]).succeeded().wrote_nothing();
}

#[test]
fn coredns_waits_for_the_group_that_it_can_run_on_and_for_no_other() {
    for (reserved, general) in [(60, 300), (1500, 100)] {
        let world = format!(
            "behaviour: {{nodeGroups: {{reserved: {{createSeconds: {reserved}}}, general: {{createSeconds: {general}}}}}}}"
        );
        let run = Lab::new(&world).converge(&scenario("no-cycle/cluster"));
        let delay = run.first_call("CreateAddon", "coredns") - run.active_at("general");
        assert!((0.0..20.0).contains(&delay), "{delay}");
        assert!(run.seconds() > run.active_at("reserved"));
    }
}

#[test]
fn an_impossible_order_is_refused_in_one_line() {
    let lab = Lab::new("");
    lab.write("impossible.yaml", scenario("no-cycle/impossible"));
    let output = lab.command("validate impossible.yaml").output().unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(errors.lines().next().unwrap().ends_with("vpc-cni → coredns → nodes → vpc-cni"), "{errors}");
}

#[test]
fn the_reference_job_runs_in_order_on_any_seed() {
    for seed in 0..4 {
        let (lab, spec) = (Lab::new(""), scenario("reference/cluster"));
        let run = lab.run(&format!("apply --seed {seed}"), &spec).succeeded();
        let (nodes_requested, nodes_up) = (run.first_call("CreateNodegroup", ""), run.active_at("general"));
        assert!(
            ["vpc-cni", "kube-proxy", "eks-pod-identity-agent"]
                .iter()
                .all(|name| run.active_at(name) < nodes_requested)
        );
        assert!(["coredns", "aws-ebs-csi-driver"].iter().all(|name| nodes_up < run.first_call("CreateAddon", name)));
        let again = lab.apply(&spec).succeeded().wrote_nothing();
        assert!(again.seconds() < 3.0 && again.report["transitions"].as_u64().unwrap() <= 20, "{}", again.report);
    }
}

#[test]
fn the_example_ends_with_everything_active() {
    let lab = Lab::new("");
    lab.converge(&repository_file("examples/cluster.yaml"));
    let world = lab.world();
    let statuses: Vec<_> = ["addons", "nodeGroups"]
        .iter()
        .flat_map(|list| world[list].as_array().unwrap())
        .map(|it| &it["status"])
        .collect();
    assert_eq!(statuses, ["ACTIVE"; 7]);
}
