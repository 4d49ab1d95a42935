//! Stages, order, versions, updates and recovery of add-ons.

use serde_json::json;

use crate::lab::*;

const GROUP: &str = "managedNodeGroups: [{name: general}]";

#[test]
fn with_no_compute_addons_are_installed_and_reported_pending() {
    for status in ["DEGRADED", "CREATING"] {
        let run = Lab::new(&format!("behaviour: {{unscheduledStatus: {status}}}"))
            .converge(&file("addons: [{name: adot}, {name: cert-manager}]"));
        assert_eq!(
            run.statuses(["vpc-cni", "coredns", "cert-manager", "adot"]),
            ["Ready", "Pending", "Pending", "Pending"]
        );
        assert_says(&run.notice("waiting-for-nodes"), &["coredns", "adot"]);
        assert!(run.seconds() < 180.0 && run.calls("CreateAddon", "adot").is_empty());
    }
}

#[test]
fn a_group_of_size_zero_is_no_compute() {
    let run = Lab::new("").converge(&file("managedNodeGroups: [{name: idle, desiredCapacity: 0}]"));
    assert_eq!(run.statuses(["idle", "coredns"]), ["Ready", "Pending"]);
}

#[test]
fn degraded_is_waited_out_once_there_are_nodes() {
    let lab = Lab::new("");
    lab.converge(&file(""));
    let run = lab.converge(&file(GROUP));
    assert!(run.active_at("coredns") >= run.active_at("general") + 899.0 && run.seconds() > run.active_at("coredns"));
    assert!(run.calls("CreateAddon", "").is_empty());
}

#[test]
fn degraded_for_good_ends_at_the_users_deadline_with_the_health_issue() {
    let lab = Lab::new(&format!(
        "{RUNNING}addons: [{{name: metrics-server, status: DEGRADED, healthIssues: [{{code: AccessDenied, message: no binding}}]}}]"
    ));
    let run = lab.run("apply --timeout addon=4m --timeout 1m", &bare("addons: [{name: metrics-server}]"));
    assert_says(&run.failed("timed-out"), &["AccessDenied: no binding", "--timeout addon="]);
    assert!((240.0..250.0).contains(&run.seconds()), "{}", run.seconds());
}

#[test]
fn prerequisites_are_active_before_their_dependants_are_requested() {
    let addons = "addons: [{name: adot}, {name: cert-manager}, {name: kube-state-metrics, dependsOn: [adot]}, \
                  {name: vpc-cni, useDefaultPodIdentityAssociations: true, dependsOn: [eks-node-monitoring-agent]}, {name: eks-node-monitoring-agent}]";
    let run = Lab::new("").converge(&file(&format!("{addons}\n{GROUP}")));
    for (first, then) in [
        ("cert-manager", "adot"),
        ("adot", "kube-state-metrics"),
        ("eks-pod-identity-agent", "vpc-cni"),
        ("eks-node-monitoring-agent", "vpc-cni"),
    ] {
        assert!(
            run.active_at(first) < run.first_call("CreateAddon", &format!("\"addonName\":\"{then}\"")),
            "{first} before {then}"
        );
    }
    assert_eq!(run.resource("eks-node-monitoring-agent")["why"], "vpc-cni depends on it");
}

#[test]
fn a_missing_prerequisite_is_refused_unless_it_already_runs() {
    let spec = bare("addons: [{name: adot}]");
    assert_says(&Lab::new("foreignNodes: 2").apply(&spec).refused("dependency-missing"), &["cert-manager"]);
    Lab::new("foreignNodes: 2\nselfManaged: [{name: cert-manager, managedBy: helm}]").converge(&spec);
}

#[test]
fn before_compute_overrides_the_stage_without_a_deadlock() {
    let addons = "addons: [{name: coredns, beforeCompute: true}, {name: eks-pod-identity-agent, beforeCompute: false}]";
    let lab = Lab::new("");
    let run = lab.converge(&file(&format!("{addons}\n{GROUP}")));
    assert!(run.first_call("CreateAddon", "coredns") < run.first_call("CreateNodegroup", ""));
    assert!(run.active_at("general") < run.first_call("CreateAddon", "agent"));
    assert_eq!(lab.find("addons", "coredns")["status"], "ACTIVE");
    let cni_last = file(&format!("addons: [{{name: vpc-cni, beforeCompute: false}}]\n{GROUP}"));
    assert_says(&lab.apply(&cni_last).refused("dependency-cycle"), &["vpc-cni → nodes → vpc-cni", "beforeCompute"]);
}

#[test]
fn an_addon_that_fitout_does_not_know_goes_after_the_nodes() {
    let lab = Lab::new("catalogue: {acme_agent: {default: v2.0.0-eksbuild.1}}");
    let run = lab.converge(&file(&format!("addons: [{{name: acme_agent}}]\n{GROUP}")));
    assert!(run.active_at("general") < run.first_call("CreateAddon", "acme_agent"));
}

#[test]
fn a_failure_blocks_only_what_depends_on_it() {
    let addons = "addons: [{name: adot}, {name: cert-manager}, {name: eks-pod-identity-agent}]";
    let fails = |name: &str| {
        format!("behaviour: {{addons: {{{name}: {{failCreates: 9, issue: {{code: AccessDenied, message: no}}}}}}}}")
    };
    for (failing, expected) in [
        ("cert-manager", ["Ready", "Ready", "Failed", "Skipped"]),
        ("eks-pod-identity-agent", ["Ready", "Ready", "Ready", "Ready"]),
        ("vpc-cni", ["Skipped", "Skipped", "Skipped", "Skipped"]),
    ] {
        let run = Lab::new(&fails(failing)).apply(&file(&format!("{addons}\n{GROUP}")));
        assert_says(&run.failed("addon-failed"), &[failing, "eks:addon-cluster-admin"]);
        assert_eq!(run.statuses(["general", "coredns", "cert-manager", "adot"]), expected, "{failing}");
        assert_eq!(run.statuses(["kube-proxy"]), ["Ready"]);
    }
}

#[test]
fn taints_are_compared_with_tolerations_before_anything_is_written() {
    let groups = |key: &str, effect: &str| {
        format!("managedNodeGroups: [{{name: only, taints: [{{key: {key}, value: x, effect: {effect}}}]}}]")
    };
    assert_says(
        &Lab::new("").apply(&file(&groups("pool", "NoSchedule"))).refused("nowhere-to-run"),
        &["coredns", "pool=x:NoSchedule"],
    );
    Lab::new("").converge(&file(&groups("CriticalAddonsOnly", "NoSchedule")));
    Lab::new("").converge(&file(&groups("pool", "PreferNoSchedule")));
    let tolerant = "addons: [{name: coredns, configurationValues: {tolerations: [{key: pool, operator: Exists}]}}]";
    let run = Lab::new("").converge(&file(&format!("{tolerant}\n{}", groups("pool", "NoExecute"))));
    assert_eq!(run.statuses(["coredns", "metrics-server"]), ["Ready", "Pending"]);
}

#[test]
fn versions_resolve_by_number() {
    for (request, expected) in [
        ("null", "v1.19.5-eksbuild.1"),
        ("latest", "v1.20.4-eksbuild.2"),
        ("1.19.2", "v1.19.2-eksbuild.14"),
        ("1.20", "v1.20.4-eksbuild.2"),
        ("v1.19.2-eksbuild.1", "v1.19.2-eksbuild.1"),
    ] {
        let run = Lab::new("").converge(&bare(&format!("addons: [{{name: vpc-cni, version: {request}}}]")));
        assert_eq!(run.request("CreateAddon", "")["addonVersion"], expected);
    }
    let run = Lab::new("").apply(&bare("addons: [{name: vpc-cni, version: 1.2}, {name: cordns}]"));
    assert_says(&run.refused("version-not-offered"), &["v1.20.4-eksbuild.2"]);
    assert_says(&run.refused("unknown-addon"), &["Did you mean `coredns`"]);
    assert_eq!(run.report["problems"][0]["line"], 5);
}

#[test]
fn only_a_pin_downgrades() {
    let lab = Lab::new("addons: [{name: vpc-cni, version: v1.20.1-eksbuild.3}]");
    lab.apply(&bare("addons: [{name: vpc-cni}]")).succeeded().wrote_nothing();
    lab.apply(&bare("addons: [{name: vpc-cni, version: default}]"))
        .succeeded()
        .wrote_nothing()
        .notice("not-downgraded");
    lab.converge(&bare("addons: [{name: vpc-cni, version: 1.19.5}]"));
    assert_eq!(lab.find("addons", "vpc-cni")["version"], "v1.19.5-eksbuild.1");

    let takeover =
        Lab::new("selfManaged: [{name: vpc-cni, version: v1.20.1}]").converge(&bare("addons: [{name: vpc-cni}]"));
    assert_eq!(takeover.request("CreateAddon", "")["addonVersion"], "v1.20.1-eksbuild.3");
    let too_new =
        Lab::new("selfManaged: [{name: vpc-cni, version: v1.99.0}]").apply(&bare("addons: [{name: vpc-cni}]"));
    assert_says(&too_new.failed("addon-conflict"), &["newer than any version"]);
}

#[test]
fn the_cni_climbs_one_minor_version_at_a_time() {
    let lab = Lab::new("addons: [{name: vpc-cni, version: v1.17.1-eksbuild.1}]\nbehaviour: {oneMinorAtATime: true}");
    let run = lab.converge(&bare("addons: [{name: vpc-cni, version: latest}]"));
    let versions: Vec<_> =
        run.requests("UpdateAddon", "").iter().map(|request| request["addonVersion"].clone()).collect();
    assert_eq!(versions, ["v1.18.6-eksbuild.1", "v1.19.5-eksbuild.1", "v1.20.4-eksbuild.2"]);
}

#[test]
fn an_update_preserves_edits_unless_told_otherwise() {
    for (mode, sent, edits_left) in [("null", "PRESERVE", 1), ("overwrite", "OVERWRITE", 0)] {
        let lab =
            Lab::new("addons: [{name: kube-proxy, editedFields: ['ConfigMap kube-proxy-config - .data.config']}]");
        let run =
            lab.converge(&bare(&format!("addons: [{{name: kube-proxy, version: latest, resolveConflicts: {mode}}}]")));
        assert_eq!(run.request("UpdateAddon", "")["resolveConflicts"], sent);
        assert_eq!(lab.find("addons", "kube-proxy")["editedFields"].as_array().unwrap().len(), edits_left);
    }
}

#[test]
fn configuration_is_compared_by_meaning() {
    let lab = Lab::new("addons: [{name: vpc-cni, configurationValues: \"env:\\n  B: '2'\\n  A: '1'\\n\"}]");
    let with = |values: &str| bare(&format!("addons: [{{name: vpc-cni, configurationValues: {values}}}]"));
    lab.apply(&with(r#"'{"env": {"A": "1", "B": "2"}}'"#)).succeeded().wrote_nothing();
    let sent = |values: &str| lab.converge(&with(values)).request("UpdateAddon", "")["configurationValues"].clone();
    assert_eq!(sent("{env: {A: '3'}}"), r#"{"env":{"A":"3","B":"2"}}"#);
    assert_eq!(sent("'{}'"), "{}");
}

#[test]
fn an_update_is_judged_by_its_id() {
    let world = |code: &str| {
        format!(
            "addons: [{{name: kube-proxy}}]\nbehaviour: {{addons: {{kube-proxy: {{failUpdates: 1, issue: {{code: {code}, message: why}}}}}}}}"
        )
    };
    let spec = bare("addons: [{name: kube-proxy, version: latest}]");
    Lab::new(&world("InsufficientNumberOfReplicas")).converge(&spec).notice("update-slow");

    let lab = Lab::new(&world("AdmissionRequestDenied"));
    assert_says(&lab.apply(&spec).failed("addon-update-failed"), &["AdmissionRequestDenied: why", "webhook"]);
    assert_eq!(lab.converge(&spec).writes(), ["UpdateAddon"]);
}

#[test]
fn someone_elses_work_on_an_addon_is_waited_out() {
    for (status, write) in [("CREATING", "UpdateAddon"), ("UPDATING", "UpdateAddon"), ("DELETING", "CreateAddon")] {
        let lab = Lab::new(&format!("addons: [{{name: kube-proxy, status: {status}}}]"));
        assert_eq!(lab.converge(&bare("addons: [{name: kube-proxy, version: latest}]")).writes(), [write], "{status}");
        assert_eq!(lab.find("addons", "kube-proxy")["version"], "v1.33.3-eksbuild.10");
    }
}

#[test]
fn a_failed_addon_is_repaired_without_removing_software_whatever_eks_accepts() {
    for (status, behaviour, deletes) in [
        ("CREATE_FAILED", "{}", 0),
        ("CREATE_FAILED", "{recreateInPlace: false}", 2),
        ("UPDATE_FAILED", "{}", 0),
        ("UPDATE_FAILED", "{updateAcceptedIn: []}", 1),
    ] {
        let role = format!("{ACCOUNT}:role/cni");
        let copy = if status == "CREATE_FAILED" { "selfManaged: [{name: vpc-cni, outdated: true}]" } else { "" };
        let lab = Lab::new(&format!(
            "nodeGroups: [{{name: old}}]\n{copy}\nbehaviour: {behaviour}
roles: [{{name: cni, trusts: [pod-identity], policies: ['{MANAGED}/AmazonEKS_CNI_Policy']}}]
addons:
  - {{name: eks-pod-identity-agent}}
  - {{name: vpc-cni, status: {status}, tags: {{team: net}}, configurationValues: '{{\"env\":{{\"A\":\"1\"}}}}',
     podIdentityAssociations: [{{serviceAccount: aws-node, roleArn: '{role}'}}]}}"
        ));
        let run = lab.converge(&bare("addons: [{name: vpc-cni}]"));
        assert_eq!(
            (run.calls("DeleteAddon", "").len(), run.calls("DeleteAddon", "\"preserve\":true").len()),
            (deletes, deletes),
            "{status} {behaviour}"
        );
        let addon = lab.find("addons", "vpc-cni");
        assert_eq!(
            [&addon["status"], &addon["tags"]["team"], &addon["configurationValues"]],
            ["ACTIVE", "net", r#"{"env":{"A":"1"}}"#]
        );
        assert_eq!(addon["tags"]["fitout:cluster"], json!(null), "someone else's add-on stays theirs");
        assert_eq!(lab.world()["podIdentityAssociations"][0]["roleArn"], role);
    }
}

#[test]
fn a_passing_failure_is_retried_a_bounded_number_of_times() {
    let world = |count: u32| {
        format!(
            "behaviour: {{addons: {{kube-proxy: {{failCreates: {count}, issue: {{code: AdmissionRequestDenied, message: mservice.example}}}}}}}}"
        )
    };
    let spec = bare("addons: [{name: kube-proxy}]");
    assert_eq!(Lab::new(&world(2)).converge(&spec).writes().len(), 3);
    let run = Lab::new(&world(99)).apply(&spec);
    assert_says(&run.failed("addon-failed"), &["mservice.example", "webhook"]);
    assert_eq!(run.writes().len(), 4);
}
