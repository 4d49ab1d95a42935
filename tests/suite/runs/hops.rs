//! Upgrading the control plane, with everything that has to follow it.

use serde_json::{Value, json};

use crate::lab::{Lab, Run, WorldEdit, assert_says, file, push};

pub fn at(version: &str, body: &str) -> String {
    file(body).replace("region: us-east-1", &format!("region: us-east-1, version: '{version}'"))
}

pub const GROUPS: &str = "managedNodeGroups: [{name: a}, {name: b}]";

pub fn built(version: &str, body: &str) -> Lab {
    let lab = Lab::new(&format!("cluster: {{version: '{version}'}}"));
    lab.apply(&at(version, body)).succeeded();
    lab
}

/// The accepted moves of versions, each as `name version`.
pub fn moves(run: &Run) -> Vec<String> {
    let words = |line: &Value| {
        let request = &line["request"];
        let name = request["nodegroupName"].as_str().or(request["addonName"].as_str()).unwrap_or("cluster");
        Some(format!("{name} {}", request["version"].as_str().or(request["addonVersion"].as_str())?))
    };
    let updates = run
        .trace
        .iter()
        .filter(|line| line["operation"].as_str().is_some_and(|it| it.starts_with("Update")) && line["status"] == 200);
    updates.filter_map(words).map(|it| it.split("-eksbuild").next().unwrap().to_owned()).collect()
}

const TWO_HOPS: [&str; 8] = [
    "cluster 1.33",
    "kube-proxy v1.33.0",
    "a 1.33",
    "b 1.33",
    "cluster 1.34",
    "kube-proxy v1.34.0",
    "a 1.34",
    "b 1.34",
];

#[test]
fn one_edit_takes_a_cluster_two_minors_up_and_the_plan_shows_each_step() {
    let (lab, spec) = (built("1.32", GROUPS), at("1.34", GROUPS));
    assert_says(&lab.apply(&spec).succeeded().wrote_nothing().notice("cluster-version-differs"), &["--upgrade"]);
    let plan = lab.run("plan --upgrade", &spec).succeeded().wrote_nothing();
    assert_eq!(
        plan.planned(),
        ["demo (1.33)", "kube-proxy (1.33)", "a (1.33)", "b (1.33)", "demo (1.34)", "kube-proxy", "a", "b"]
            .map(|it| format!("Update {it}"))
    );
    assert_eq!(plan.diff("demo (1.34)"), ["version 1.33 1.34 movesControlPlane"]);
    assert_eq!(plan.report["differences"], json!([]));

    let run = lab.converge_with("apply --upgrade", &spec);
    assert_eq!(moves(&run), TWO_HOPS);
    assert_eq!(run.planned(), plan.planned());
    assert_eq!(run.requests("StartInsightsRefresh", "").len(), 2);
    assert!(run.active_at("a") < run.first_call("UpdateNodegroupVersion", r#""nodegroupName":"b""#));
}

#[test]
fn nodes_that_lag_are_levelled_first_where_eks_insists_on_it() {
    let lab = built("1.32", GROUPS);
    lab.edit_world(|world| {
        (world["cluster"]["version"], world["behaviour"]["groupsMustMatchCluster"]) = (json!("1.33"), json!(true))
    });
    let run = lab.converge_with("apply --upgrade", &at("1.34", GROUPS));
    assert_eq!(moves(&run), TWO_HOPS[1..]);
    assert!(run.first_call("StartInsightsRefresh", "") < run.first_call("UpdateAddon", ""));
}

#[test]
fn a_run_that_fails_at_any_step_goes_on_from_there_under_the_same_saved_plan() {
    for (operation, matching) in [
        ("UpdateAddon", "v1.33"),
        ("UpdateNodegroupVersion", r#""nodegroupName":"b""#),
        ("UpdateClusterVersion", "1.34"),
        ("UpdateAddon", "v1.34"),
    ] {
        let lab = built("1.32", GROUPS);
        lab.run("plan --upgrade --out plan.json", &at("1.34", GROUPS)).succeeded();
        let fault = json!({"operation": operation, "matching": matching, "times": 1, "status": 400, "code": "InvalidParameterException"});
        lab.edit_world(|world| {
            (world["behaviour"]["faults"], world["newestImage"]) = (json!([fault]), json!("20270101"))
        });
        let first = lab.simulate("apply plan.json --world world");
        first.failed("request-rejected");
        assert_eq!(first.statuses(["demo (1.33)"]), ["Ready"]);
        let second = lab.simulate("apply plan.json --world world").succeeded();
        assert_eq!([moves(&first), moves(&second)].concat(), TWO_HOPS, "{operation} {matching}");
        assert_eq!(lab.find("nodeGroups", "b")["releaseVersion"], "1.34.5-20260601");
    }
}

#[test]
fn what_would_break_a_later_hop_is_refused_before_the_first() {
    let nothing: WorldEdit = |_| {};
    let cases: [(&str, WorldEdit, &str, &str); 9] = [
        ("addons: [{name: kube-proxy, version: '1.31'}]", nothing, "version-not-offered", "pins kube-proxy to 1.31"),
        (
            "managedNodeGroups: [{name: a, releaseVersion: 1.31.5-20260101}]",
            nothing,
            "image-not-offered",
            "releaseVersion",
        ),
        ("managedNodeGroups: [{name: a, amiFamily: AmazonLinux2}]", nothing, "image-not-offered", "--replace a"),
        (
            GROUPS,
            |it| push(&mut it["nodeGroups"], json!({"name": "theirs", "version": "1.29"})),
            "version-skew",
            "theirs stays at 1.29",
        ),
        (
            GROUPS,
            |it| (it["foreignNodes"], it["foreignNodeVersion"]) = (json!(2), json!("1.29")),
            "version-skew",
            "unmanaged-1",
        ),
        (GROUPS, |it| it["cluster"]["freeAddresses"] = json!(0), "too-few-addresses", "subnet-private-a"),
        (
            GROUPS,
            |it| it["selfManaged"] = json!([{"name": "karpenter", "version": "1.3.3"}]),
            "karpenter-too-old",
            "needs 1.5",
        ),
        (
            GROUPS,
            |it| (it["foreignNodes"], it["cluster"]["kubernetesApi"]) = (json!(1), json!("unreachable")),
            "kubernetes-unreachable",
            "Karpenter",
        ),
        (
            GROUPS,
            |it| it["behaviour"]["faults"] = json!([{"operation": "DescribeAddonVersions", "matching": "1.32", "status": 403, "code": "AccessDeniedException"}]),
            "access-denied",
            "DescribeAddonVersions",
        ),
    ];
    for (body, edit, code, words) in cases {
        let lab = built("1.31", body);
        lab.edit_world(edit);
        assert_says(&lab.run("apply --upgrade", &at("1.33", body)).refused(code), &[words]);
    }
    assert_says(
        &built("1.35", "").run("apply --upgrade", &at("1.37", "")).refused("invalid-value"),
        &["no Kubernetes 1.37"],
    );
}

#[test]
fn pins_describe_the_end_and_the_hops_between_choose_their_own() {
    let body = |version: &str| {
        format!(
            "managedNodeGroups: [{{name: a, releaseVersion: {version}.1-20260101}}]\naddons: [{{name: kube-proxy, version: '{version}.3'}}]"
        )
    };
    let lab = built("1.32", &body("1.32"));
    let run = lab.converge_with("apply --upgrade", &at("1.34", &body("1.34")));
    assert_eq!(
        moves(&run),
        ["cluster 1.33", "kube-proxy v1.33.0", "a 1.33", "cluster 1.34", "kube-proxy v1.34.3", "a 1.34"]
    );
    assert_eq!(lab.find("nodeGroups", "a")["releaseVersion"], "1.34.1-20260101");
}

#[test]
fn an_addon_moves_to_a_version_for_both_minors_before_the_control_plane_does() {
    let body = "managedNodeGroups: [{name: a}]\naddons: [{name: aws-mountpoint-s3-csi-driver, configurationValues: '{\"node\": {}}'}]";
    let lab = built("1.35", body);
    let run = lab.converge_with("apply --upgrade", &at("1.36", body));
    assert_eq!(
        moves(&run)
            .iter()
            .take_while(|it| *it != "cluster 1.36")
            .filter(|it| it.starts_with("aws-mountpoint"))
            .collect::<Vec<_>>(),
        ["aws-mountpoint-s3-csi-driver v1.15.0"]
    );
    assert_says(&lab.find("addons", "mountpoint")["configurationValues"].to_string(), &["node"]);
}

#[test]
fn an_insight_stops_its_own_hop_whether_or_not_eks_would() {
    for is_enforced in [false, true] {
        let (lab, spec) = (built("1.32", GROUPS), at("1.34", GROUPS));
        lab.edit_world(|world| {
            world["insights"] = json!([{"name": "Deprecated APIs", "kubernetesVersion": "1.34"}, {"name": "Clocks", "kubernetesVersion": "1.33", "status": "WARNING"}]);
            world["behaviour"]["insightsBlockUpgrades"] = json!(is_enforced);
        });
        assert_says(
            &lab.run("plan --upgrade", &spec).succeeded().wrote_nothing().notice("insight-warning"),
            &["Deprecated APIs"],
        );
        let run = lab.run("apply --upgrade --force", &spec);
        assert_says(
            &(run.failed("insight-failed") + &run.notice("insight-warning")),
            &["Deprecated APIs", "--allow insight-failed", "Clocks"],
        );
        assert_eq!((moves(&run), run.harms()), (TWO_HOPS[..4].iter().map(ToString::to_string).collect(), vec![]));
        let (flags, spec) = match is_enforced {
            true => ("--allow insight-failed", spec),
            false => ("", spec.replace("name: demo", "name: demo, forceUpdateVersion: true")),
        };
        assert_eq!(moves(&lab.converge_with(&format!("apply --upgrade {flags}"), &spec)), TWO_HOPS[4..]);
    }
}

#[test]
fn an_empty_stale_or_failed_refresh_is_no_pass() {
    for outcome in ["fails", "findsNothing", "changesNothing"] {
        let lab = Lab::new(&format!("cluster: {{version: '1.33'}}\nbehaviour: {{insightsRefresh: {outcome}}}"));
        let run = lab.run("apply --upgrade", &at("1.34", ""));
        run.failed("insights-unknown");
        assert_eq!(run.writes(), ["StartInsightsRefresh"]);
        assert_eq!(
            moves(&lab.run("apply --upgrade --allow insights-unknown", &at("1.34", "")).succeeded()),
            ["cluster 1.34"]
        );
    }
}

#[test]
fn a_failed_hop_or_an_addon_that_new_nodes_break_stops_everything_after_it() {
    let lab = built("1.32", GROUPS);
    lab.edit_world(|world| world["behaviour"]["clusterUpdatesFail"] = json!(true));
    let run = lab.run("apply --upgrade", &at("1.34", GROUPS));
    assert_says(&run.failed("cluster-update-failed"), &["IpNotAvailable"]);
    assert_eq!(moves(&run), TWO_HOPS[..1]);

    lab.edit_world(|world| {
        (world["behaviour"]["clusterUpdatesFail"], world["behaviour"]["nodeGroups"]) =
            (json!(false), json!({"a": {"rollBreaks": "coredns"}}))
    });
    for expected in [&TWO_HOPS[..3], &[]] {
        let run = lab.run("apply --upgrade", &at("1.34", GROUPS));
        assert_says(&run.failed("timed-out"), &["coredns is DEGRADED"]);
        assert_eq!(moves(&run), expected);
    }
}

#[test]
fn a_pause_holds_the_nodes_after_each_hop_and_a_long_roll_is_waited_for() {
    let lab = built("1.32", GROUPS);
    lab.edit_world(|world| world["behaviour"]["nodeGroups"] = json!({"a": {"rollSeconds": 10_800}}));
    lab.edit("nodeGroups", "a", |group| (group["desiredSize"], group["maxSize"]) = (json!(55), json!(55)));
    let run = lab.converge_with("apply --upgrade --pause 2h", &at("1.34", GROUPS));
    let arrivals = run.trace.iter().filter(|line| line["kind"] == "Cluster" && line["became"] == "ACTIVE");
    let pauses: Vec<f64> = arrivals
        .zip(["v1.33", "v1.34"])
        .map(|(line, it)| run.first_call("UpdateAddon", it) - line["at"].as_f64().unwrap())
        .collect();
    assert!(pauses.len() == 2 && pauses.iter().all(|it| (7200.0..7500.0).contains(it)), "{pauses:?}");
}

#[test]
fn the_simulator_notes_a_kubelet_that_is_left_too_far_behind() {
    let lab = Lab::new(
        "cluster: {version: '1.33'}\nnodeGroups: [{name: theirs, version: '1.30'}]\nselfManaged: [{name: vpc-cni}]",
    );
    assert_says(
        &lab.run("apply --upgrade --allow version-skew", &at("1.34", "")).harms().join(" "),
        &["the version skew of theirs"],
    );
}

#[test]
fn a_group_whose_nodes_eks_would_not_replace_stops_the_upgrade_at_once_unless_it_is_replaced() {
    let (lab, spec) = (built("1.32", GROUPS), at("1.34", GROUPS));
    lab.edit("nodeGroups", "a", |it| {
        it["status"] = json!("DEGRADED");
        it["healthIssues"] = json!([{"code": "Ec2SecurityGroupNotFound", "message": "It is gone."}]);
    });
    assert_says(&lab.run("apply --upgrade", &spec).refused("node-group-update-failed"), &["--replace a"]);
    let run = lab.run("apply --upgrade --replace a", &spec).succeeded();
    assert!(moves(&run).iter().all(|it| !it.starts_with("a ")), "{:?}", moves(&run));
    assert!(lab.world()["nodeGroups"].as_array().unwrap().iter().all(|it| it["version"] == "1.34"));
}

#[test]
fn a_custom_image_moves_with_the_file_and_has_to_go_back_first() {
    let group = |ami: &str| format!("managedNodeGroups: [{{name: a, amiFamily: AmazonLinux2023, ami: ami-{ami}}}]");
    let lab = built("1.32", &group("32"));
    let run = lab.converge_with("apply --upgrade", &at("1.33", &group("33")));
    assert_eq!(run.report["differences"], json!([]));
    assert_says(&lab.run("apply --rollback", &at("1.32", &group("32"))).refused("version-skew"), &["give it an image"]);
}

#[test]
fn vpc_cni_passes_through_every_minor_on_the_way_to_the_newest_kubernetes() {
    let lab = built("1.35", GROUPS);
    lab.edit_world(|world| world["behaviour"]["oneMinorAtATime"] = json!(true));
    let all = moves(&lab.converge_with("apply --upgrade", &at("1.36", GROUPS)));
    let of_cni = Vec::from_iter(all.iter().filter_map(|it| it.strip_prefix("vpc-cni v")));
    assert_eq!(of_cni, ["1.20.4", "1.21.1", "1.22.4"]);
}

#[test]
fn an_upgrade_that_resumes_tries_a_failed_update_again() {
    for accepted in [json!(["UPDATE_FAILED"]), json!([])] {
        let (lab, spec) = (built("1.32", GROUPS), at("1.34", GROUPS));
        lab.edit_world(|world| {
            world["behaviour"]["updateAcceptedIn"] = accepted.clone();
            world["behaviour"]["addons"] =
                json!({"kube-proxy": {"failUpdates": 1, "issue": {"code": "AdmissionRequestDenied", "message": "no"}}});
        });
        lab.run("apply --upgrade", &spec).failed("addon-update-failed");
        if accepted == json!([]) {
            assert_says(&lab.run("apply --upgrade", &spec).failed("addon-update-failed"), &["without --upgrade"]);
            lab.apply(&spec).succeeded();
        }
        lab.converge_with("apply --upgrade", &spec);
        assert_eq!(lab.find("nodeGroups", "b")["version"], "1.34");
    }
}

#[test]
fn no_node_is_replaced_while_its_role_lacks_what_fitout_gave_it() {
    let (lab, spec) = (built("1.32", GROUPS), at("1.34", GROUPS));
    let role = lab.names("roles").into_iter().find(|it| it.starts_with("fitout-demo-a-")).unwrap();
    lab.edit("roles", &role, |it| it["policies"] = json!([]));
    assert_says(&lab.run("apply --upgrade", &spec).refused("node-role-incomplete"), &["AmazonEKSWorkerNodePolicy"]);
    lab.apply(&spec).succeeded();
    lab.run("apply --upgrade", &spec).succeeded();
}
