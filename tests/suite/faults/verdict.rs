//! What must hold once a run has ended. It is judged by the world, and not by what the run says of itself.

use serde_json::{Value, json};

use super::{case::Case, chaos::INJECTED};

fn entries<'a>(world: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> {
    // A file with no capabilities leaves the list out.
    assert!(world[list].is_array() || list == "capabilities", "no {list}");
    world[list].as_array().into_iter().flatten()
}

pub fn is_anything_under_way(world: &Value) -> bool {
    let mut all = entries(world, "addons").chain(entries(world, "nodeGroups")).chain(entries(world, "capabilities"));
    world["cluster"]["status"] == "UPDATING" || all.any(|it| it["status"] == "CREATING" || it["status"] == "UPDATING")
}

pub fn assert_converged(world: &Value, spec: &Value) {
    for (in_file, in_world) in
        [("addons", "addons"), ("managedNodeGroups", "nodeGroups"), ("capabilities", "capabilities")]
    {
        for name in entries(spec, in_file).map(|entry| &entry["name"]) {
            let is_it = |it: &&Value| it["name"] == *name || it["tags"]["fitout:name"] == *name;
            let statuses: Vec<_> = entries(world, in_world).filter(is_it).map(|it| &it["status"]).collect();
            assert_eq!(statuses, ["ACTIVE"], "the status of each {name}");
        }
    }
    let grants_some = spec["accessConfig"]["accessEntries"][0].is_object();
    for entry in entries(world, "accessEntries").filter(|it| it["kubernetesGroups"][0] == "theirs" && !grants_some) {
        assert_eq!([&entry["kubernetesGroups"], &entry["tags"]], [&json!(["theirs"]), &json!({})], "access was left");
    }
    let in_use = [
        ("addons", "serviceAccountRoleArn"),
        ("podIdentityAssociations", "roleArn"),
        ("nodeGroups", "nodeRole"),
        ("capabilities", "roleArn"),
    ];
    for (list, field) in in_use {
        for (_, name) in entries(world, list).filter_map(|it| it[field].as_str()?.rsplit_once('/')) {
            assert!(entries(world, "roles").any(|role| role["name"] == name), "{list} names {name}, which has gone");
        }
    }
}

pub fn assert_at_version(world: &Value, spec: &Value, version: &str) {
    assert_eq!(world["cluster"]["version"], version);
    let is_in_the_file =
        |it: &&Value| entries(spec, "managedNodeGroups").any(|group| it["tags"]["fitout:name"] == group["name"]);
    entries(world, "nodeGroups")
        .filter(is_in_the_file)
        .for_each(|group| assert_eq!(group["version"], version, "{group}"));
}

/// Faults may change the way, but not the end: nothing missing, nothing different, and nothing left behind.
pub fn assert_same_end(disturbed: &Value, undisturbed: &Value) {
    let lists = [
        ("addons", "name version status serviceAccountRoleArn configurationValues"),
        ("roles", "name trustPolicy policies inlinePolicies tags"),
        (
            "nodeGroups",
            "status minSize maxSize instanceTypes capacityType amiType nodeRole subnets labels taints tags updateConfig",
        ),
        ("podIdentityAssociations", "namespace serviceAccount roleArn owner"),
        ("accessEntries", "principalArn type kubernetesGroups policies"),
        ("serviceAccounts", "namespace name labels annotations"),
        ("fargateProfiles", "name selectors podExecutionRoleArn"),
        ("capabilities", "name status roleArn argoCd"),
        ("launchTemplates", "name"),
        ("securityGroups", "name sshFrom"),
        ("keyPairs", "name"),
        ("selfManaged", "name"),
    ];
    for (list, fields) in lists {
        let outline =
            |entry: &Value| fields.split(' ').map(|field| (field, in_order(&entry[field]))).collect::<Value>();
        // A rerun finds nodes where the first run found none, and so may have more to read in the cluster.
        let is_not_fitouts_way_in = |entry: &&Value| entry["tags"]["fitout:name"] != "access-entry";
        let [with, without] = [disturbed, undisturbed]
            .map(|it| in_order(&entries(it, list).filter(is_not_fitouts_way_in).map(outline).collect()));
        assert_eq!(with, without, "{list} with faults, and without");
    }
    assert_eq!(disturbed["oidcProvider"], undisturbed["oidcProvider"]);
}

fn in_order(value: &Value) -> Value {
    let Some(mut items) = value.as_array().cloned() else { return value.clone() };
    items.sort_by_cached_key(Value::to_string);
    json!(items)
}

pub fn shows_garbling(message: &str) -> bool {
    message.contains("with HTTP 200") || message.contains("with UnexpectedReply")
}

/// Each line must name a fault that this case has turned on.
pub fn assert_true_cause(cause: &str, case: &Case) {
    let has_company = case.rival_after.is_some() || case.stopped_after.is_some();
    let is_true = |line: &str| {
        line.contains(INJECTED)
            || (case.bad_behaviour["throttleRate"] != 0.0 && line.contains("Rate exceeded"))
            || (case.odds.server_error > 0.0 && line.contains("HTTP 503"))
            || (case.odds.denied_read > 0.0 && line.contains("HTTP 403"))
            || (case.odds.garbled_read > 0.0 && (line.contains("[aws-unavailable]") || shows_garbling(line)))
            // A rival may leave the cluster as the approved plan did not foresee, and then that plan must be refused.
            || (case.rival_after.is_some() && line.contains("the approved plan lacks"))
            || (has_company && line.contains("timed-out") && line.contains("which holds the cluster's lock"))
    };
    assert!(!cause.is_empty() && cause.lines().all(is_true), "no fault explains: {cause}");
}
