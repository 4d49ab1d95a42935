//! Replacing nodes: with which image, in what order, and for how long.

use serde_json::json;

use crate::lab::*;

const OLD: &str = "1.33.0-20250519";
const ROLL: &str = "UpdateNodegroupVersion";

fn groups(names: &[&str], fields: &str) -> String {
    let entries: Vec<String> = names.iter().map(|name| format!("{{name: {name}, {fields}}}")).collect();
    file(&format!("managedNodeGroups: [{}]", entries.join(", ")))
}

fn on_an_old_image(names: &[&str]) -> Lab {
    let lab = Lab::new("");
    lab.converge(&groups(names, &format!("releaseVersion: {OLD}")));
    lab
}

#[test]
fn only_upgrade_and_latest_bring_the_newest_image() {
    for (command, fields, moves) in [
        ("apply", "", false),
        ("apply --upgrade", "", true),
        ("apply --upgrade", "releaseVersion: 1.33.0-20250519", false),
        ("apply", "releaseVersion: latest", true),
        ("apply --versions pinned", "releaseVersion: latest", false),
        ("apply --versions hold", "releaseVersion: latest", false),
    ] {
        let lab = on_an_old_image(&["a"]);
        lab.converge_with(command, &groups(&["a"], fields));
        let newest = format!("1.33.5-{}", lab.world()["newestImage"].as_str().unwrap());
        let wanted = if moves { newest.as_str() } else { OLD };
        assert_eq!(lab.find("nodeGroups", "a")["releaseVersion"], wanted, "{command} {fields}");
    }
}

#[test]
fn the_newest_image_is_never_guessed_and_never_a_step_back() {
    let (lab, spec) = (Lab::new(""), groups(&["a"], "releaseVersion: latest"));
    lab.converge(&spec);
    lab.edit_world(|world| world["newestImage"] = json!("20200101"));
    lab.apply(&spec).succeeded().wrote_nothing();
    lab.edit_world(|world| {
        world["behaviour"]["faults"] =
            json!([{"operation": "GetParameter", "status": 403, "code": "AccessDeniedException"}]);
    });
    assert_eq!(lab.run("plan", &spec).exit, 2);
}

#[test]
fn a_saved_plan_keeps_the_image_that_it_showed() {
    let lab = on_an_old_image(&["a"]);
    lab.edit_world(|world| world["newestImage"] = json!("20260701"));
    lab.run("plan --upgrade --out saved", &groups(&["a"], "")).succeeded();
    lab.edit_world(|world| world["newestImage"] = json!("20260801"));
    assert_eq!(
        lab.simulate("apply saved --world world").succeeded().request(ROLL, "")["releaseVersion"],
        "1.33.5-20260701"
    );
}

#[test]
fn replace_goes_back_to_an_older_image() {
    let (lab, older) = (on_an_old_image(&["a"]), groups(&["a"], "releaseVersion: 1.33.0-20250101"));
    assert_says(&lab.apply(&older).refused("image-not-offered"), &["--replace a"]);
    lab.converge_with("apply --replace a", &older);
    let [name] = &lab.names("nodeGroups")[..] else { panic!("{:?}", lab.names("nodeGroups")) };
    assert_eq!(lab.find("nodeGroups", name)["releaseVersion"], "1.33.0-20250101");
}

#[test]
fn a_replacement_is_finished_by_a_plain_apply_unless_the_file_has_gone_back() {
    for (fields, command, left) in
        [("spot: true", "apply", 1), ("spot: true", "apply --versions pinned", 2), ("", "apply", 2)]
    {
        let lab = on_an_old_image(&["a"]);
        lab.run("apply --replace a --until node-groups", &groups(&["a"], "spot: true")).succeeded();
        lab.run(command, &groups(&["a"], fields)).succeeded();
        let names = lab.names("nodeGroups");
        assert_eq!((names.len(), names.contains(&"a".into())), (left, left == 2), "{command} {fields}");
    }
}

#[test]
fn groups_take_turns_unless_told_otherwise() {
    let names = ["a", "b", "c"];
    let started = |run: &Run, name: &str| run.became(name, "UPDATING");
    let run = on_an_old_image(&names).converge_with("apply --upgrade", &groups(&names, ""));
    assert!(run.active_at("a") <= started(&run, "b") && run.active_at("b") <= started(&run, "c"));
    let run = on_an_old_image(&names).converge_with("apply --upgrade --parallel-groups 2", &groups(&names, ""));
    assert!(started(&run, "b") < run.active_at("a") && run.active_at("a") <= started(&run, "c"));
}

#[test]
fn pruned_groups_take_turns_and_destroyed_ones_do_not() {
    let run = on_an_old_image(&["a", "b", "c"]).converge_with("apply --prune", &groups(&["c"], ""));
    assert!(run.became("a", "DELETED") <= run.became("b", "DELETING"));
    let run = on_an_old_image(&["a", "b"]).run("destroy", &file("")).succeeded();
    assert!(run.became("b", "DELETING") < run.became("a", "DELETED"));
}

#[test]
fn a_roll_that_fails_spares_the_other_groups() {
    let lab = on_an_old_image(&["a", "b"]);
    lab.edit_world(|world| world["behaviour"]["nodeGroups"] = json!({"a": {"blocksEviction": true}}));
    let run = lab.run("apply --upgrade", &groups(&["a", "b"], ""));
    assert_eq!((run.statuses(["a", "b"]), run.calls(ROLL, "").len()), (["Failed", "Skipped"], 1));
}

#[test]
fn an_addon_that_the_first_roll_broke_holds_back_the_second() {
    let lab = on_an_old_image(&["a", "b"]);
    lab.edit_world(|world| world["behaviour"]["nodeGroups"] = json!({"a": {"rollBreaks": "coredns"}}));
    let run = lab.run("apply --upgrade", &groups(&["a", "b"], ""));
    assert_says(&run.failed("timed-out"), &["coredns is DEGRADED"]);
    assert_eq!((run.statuses(["a", "b"]), run.calls(ROLL, "").len()), (["Failed", "Skipped"], 1));
    assert!(lab.run("apply --upgrade", &groups(&["a", "b"], "")).calls(ROLL, "").is_empty());
    assert_eq!(lab.run("apply --upgrade --allow addon-unhealthy", &groups(&["a", "b"], "")).calls(ROLL, "").len(), 1);
}

#[test]
fn an_old_group_stays_while_its_successor_could_not_hold_its_pods() {
    let short = json!({"status": "DEGRADED", "healthIssues": [{"code": "AsgInstanceLaunchFailures"}]});
    for (is_the_old_one, change) in [(false, short), (true, json!({"desiredSize": 8}))] {
        let (lab, spec) = (Lab::new(""), groups(&["a"], "maxSize: 9, spot: true"));
        lab.converge(&groups(&["a"], "maxSize: 9"));
        lab.run("apply --replace a --until node-groups", &spec).succeeded();
        let name = lab.names("nodeGroups").into_iter().find(|it| (it == "a") == is_the_old_one).unwrap();
        lab.edit("nodeGroups", &name, |group| {
            group.as_object_mut().unwrap().extend(change.as_object().unwrap().clone())
        });
        assert_says(&lab.apply(&spec).wrote_nothing().notice("left-the-file"), &["a"]);
    }
}

#[test]
fn a_roll_has_time_for_as_long_as_nodes_are_being_replaced() {
    for (nodes, exit) in [(55, 0), (2, 1)] {
        let (lab, size) = (Lab::new(""), format!("desiredCapacity: {nodes}"));
        lab.converge(&groups(&["a"], &format!("{size}, releaseVersion: {OLD}")));
        lab.edit_world(|world| world["behaviour"]["nodeGroups"] = json!({"a": {"rollSeconds": 3 * 3600}}));
        let run = lab.run("apply --upgrade", &groups(&["a"], &size));
        assert_eq!((run.exit, run.seconds() > 3600.0), (exit, exit == 0), "{:#}", run.report);
    }
}
