//! Changing the settings of a control plane that exists.

use serde_json::json;

use crate::lab::*;

const UPDATE: &str = "UpdateClusterConfig";
const KEY: &str = "secretsEncryption: {keyARN: 'arn:aws:kms:us-east-1:111122223333:key/1'}";
const HARMLESS: &str = "deletionProtection: true\nzonalShiftConfig: {enabled: true}\nupgradePolicy: {supportType: STANDARD}\n\
    cloudWatch: {clusterLogging: {enableTypes: [audit, api]}}\nvpc: {clusterEndpoints: {privateAccess: true}}";

#[test]
fn what_the_file_states_changes_one_type_at_a_time_and_the_rest_stays() {
    let lab = Lab::new("cluster: {logTypes: [api, scheduler], publicAccessCidrs: [203.0.113.0/24]}");
    let run = lab.converge_with("apply --adopt cluster", &bare(HARMLESS));
    assert_eq!(run.writes(), [UPDATE; 5]);
    assert!(
        run.trace.iter().all(|line| line["status"] != 409) && run.report["notices"] == json!([]),
        "{:#}",
        run.report
    );
    let cluster = &lab.world()["cluster"];
    let fields = [
        "deletionProtection",
        "zonalShift",
        "supportType",
        "logTypes",
        "endpointPrivateAccess",
        "publicAccessCidrs",
        "tags",
    ];
    assert_eq!(
        json!(fields.map(|it| &cluster[it])),
        json!([true, true, "STANDARD", ["api", "audit"], true, ["203.0.113.0/24"], {}])
    );
    lab.run("apply --adopt cluster", &bare("")).succeeded().wrote_nothing();
}

#[test]
fn an_empty_field_erases_nothing_and_a_reopened_endpoint_keeps_its_ranges() {
    let lab = Lab::new(
        "cluster: {logTypes: [audit], endpointPublicAccess: false, endpointPrivateAccess: true, publicAccessCidrs: [203.0.113.0/24]}",
    );
    let spec = bare("cloudWatch:\n  clusterLogging:\n    enableTypes:\nvpc: {clusterEndpoints: {publicAccess: true}}");
    lab.run("apply --adopt cluster", &bare("vpc: {clusterEndpoints: {publicAccess: '${OPEN:-}'}}"))
        .succeeded()
        .wrote_nothing();
    let run = lab.converge_with("apply --adopt cluster", &spec);
    assert_eq!(
        (run.writes().len(), &run.request(UPDATE, "")["resourcesVpcConfig"]["publicAccessCidrs"]),
        (1, &json!(["203.0.113.0/24"]))
    );
}

#[test]
fn a_group_called_cluster_does_not_bring_the_control_plane_with_it() {
    let (lab, group) = (Lab::new("nodeGroups: [{name: cluster}]"), "managedNodeGroups: [{name: cluster}]");
    let run = lab.run("plan --adopt cluster", &bare(&format!("{group}\ndeletionProtection: true")));
    assert_says(&run.refused("invalid-input"), &["both the control plane"]);
}

#[test]
fn someone_elses_control_plane_is_only_compared() {
    let run = Lab::new("").apply(&bare(HARMLESS)).succeeded().wrote_nothing();
    assert_eq!(run.report["differences"].as_array().unwrap().len(), 5);
    assert_says(&run.report["differences"][0].to_string(), &["--adopt cluster"]);
}

#[test]
fn one_that_fitout_created_follows_its_file_and_a_saved_plan_holds() {
    let (lab, create) = (Lab::new("cluster: {status: absent}"), "apply --create-cluster --allow no-admin");
    let spec = |is_on: bool| {
        bare(&format!(
            "vpc: {{subnetTags: {{kubernetes.io/role/elb: '1'}}}}\ndeletionProtection: {is_on}\nzonalShiftConfig: {{enabled: {is_on}}}"
        ))
    };
    assert!(lab.converge_with(create, &spec(true)).calls(UPDATE, "").is_empty());
    lab.run("plan --out saved", &spec(false)).succeeded().wrote_nothing();
    let run = lab.simulate("apply saved --world world").succeeded();
    assert_eq!((run.writes().len(), run.diff("demo").len()), (2, 2));
    lab.run("destroy --delete-cluster", &spec(false)).succeeded();
}

#[test]
fn what_cannot_be_undone_or_locks_someone_out_needs_its_code() {
    let (narrow, both) = ("publicAccessCidrs: [203.0.113.0/24]", "endpointPrivateAccess: true");
    let rows: [(&str, &str, &[&str], usize); 9] = [
        ("", KEY, &["cannot-be-undone"], 1),
        (
            "authenticationMode: CONFIG_MAP",
            "accessConfig: {authenticationMode: API_AND_CONFIG_MAP}",
            &["cannot-be-undone"],
            1,
        ),
        (
            "authenticationMode: CONFIG_MAP",
            "accessConfig: {authenticationMode: API}",
            &["cannot-be-undone", "locks-out"],
            2,
        ),
        ("", "privateCluster: {enabled: true}", &["locks-out"], 1),
        ("", "vpc: {publicAccessCIDRs: [203.0.113.0/24]}", &["locks-out"], 1),
        (both, "vpc: {clusterEndpoints: {publicAccess: false}}", &["locks-out"], 1),
        (both, "vpc: {clusterEndpoints: {privateAccess: false}}", &["locks-out"], 1),
        (narrow, "vpc: {publicAccessCIDRs: [203.0.0.0/16]}", &[], 1),
        ("authenticationMode: API", "accessConfig: {authenticationMode: CONFIG_MAP}", &[], 0),
    ];
    for (cluster, body, codes, writes) in rows {
        let lab = Lab::new(&format!("cluster: {{{cluster}}}"));
        let allowing = |skipped: &str| -> String {
            codes
                .iter()
                .filter(|it| **it != skipped)
                .fold("apply --adopt cluster".into(), |line, code| format!("{line} --allow {code}"))
        };
        codes.iter().for_each(|code| drop(lab.run(&allowing(code), &bare(body)).refused(code)));
        let run = lab.converge_with(&allowing(""), &bare(body));
        assert_eq!((run.writes().len(), run.report["differences"] == json!([])), (writes, writes > 0), "{body}");
    }
}

#[test]
fn a_slip_in_a_setting_that_would_be_applied_is_refused() {
    for body in [
        "privateCluster: {enabled: true}\nvpc: {clusterEndpoints: {publicAccess: true}}",
        "vpc: {publicAccessCIDRs: [203.0.113.5]}",
        "cloudWatch: {clusterLogging: {enableTypes: [audits]}}",
        "deletionProtection: perhaps",
        "vpc: {clusterEndpoints: {privateAccess: false}}",
    ] {
        let run = Lab::new("cluster: {endpointPublicAccess: false, endpointPrivateAccess: true}")
            .run("apply --adopt cluster", &bare(body))
            .wrote_nothing();
        assert_eq!((run.exit, run.report["problems"][0]["line"].is_number()), (2, true), "{body}: {:#}", run.report);
    }
}

#[test]
fn an_update_that_fails_stops_the_run_although_the_cluster_is_active() {
    let run = Lab::new("behaviour: {clusterUpdatesFail: true}").run("apply --adopt cluster", &file(HARMLESS));
    assert_says(&run.failed("cluster-update-failed"), &["IpNotAvailable"]);
    assert_eq!(run.writes(), [UPDATE]);
}

#[test]
fn logs_are_kept_as_long_as_the_file_says_and_old_ones_go_only_with_a_code() {
    let spec = |days: u32| {
        bare(&format!("cloudWatch: {{clusterLogging: {{enableTypes: [audit], logRetentionInDays: {days}}}}}"))
    };
    let lab = Lab::new("");
    assert_says(
        &lab.apply(&spec(30)).succeeded().wrote_nothing().report["differences"].to_string(),
        &["logRetentionInDays", "--adopt cluster"],
    );
    assert_eq!(
        lab.converge_with("apply --adopt cluster", &spec(30)).writes(),
        ["UpdateClusterConfig", "PutRetentionPolicy"]
    );
    lab.edit_world(|world| world["clock"] = json!(20 * 86_400));
    lab.run("apply --adopt cluster", &spec(7)).refused("cannot-be-undone");
    assert_says(&lab.run("apply --adopt cluster", &spec(31)).refused("invalid-value"), &["31 days", "30, 60"]);
    lab.converge_with("apply --adopt cluster --allow cannot-be-undone", &spec(7));
    assert_eq!(lab.world()["logGroup"]["retentionInDays"], 7);
}
