//! What a release stored opens whole, and a cluster that it built needs no change.

use std::path::{Path, PathBuf};

use fitout_model::{
    engine::{plan::Plan, report::Report},
    fleet::{layout::StoredRequest, lock::BucketLock, trigger::Enrolment},
};
use fitout_sim::World;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    fleet::triggers::{event, from_member},
    installed::*,
    lab::*,
};

const TAGGED_RUN: &str = "bucket/runs/demo-tagged-4e6b2f0047b601e48323";
pub const TOKEN: &str = "--var TOKEN=fixture-token";

pub fn fixture(name: &str) -> String {
    repository_file(&format!("tests/fixtures/format-1/{name}"))
}

/// A later release may add members, but must keep each of `stored`.
#[track_caller]
fn assert_holds(kept: &Value, stored: &Value, path: &str) {
    match stored {
        Value::Object(members) => {
            members.iter().for_each(|(key, member)| assert_holds(&kept[key], member, &format!("{path}.{key}")))
        }
        Value::Array(items) => {
            assert_eq!(kept.as_array().map(Vec::len), Some(items.len()), "{path}");
            items.iter().enumerate().for_each(|(index, item)| assert_holds(&kept[index], item, path));
        }
        _ => assert_eq!(kept, stored, "{path}"),
    }
}

#[track_caller]
fn assert_opens_whole<T: DeserializeOwned + Serialize>(name: &str) {
    let opened: T = serde_json::from_str(&fixture(name)).unwrap();
    assert_holds(&json!(opened), &serde_json::from_str(&fixture(name)).unwrap(), name);
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn hub_of_the_release() -> Installed {
    let hub = Installed::of(World::parse(&fixture("member.json")).unwrap());
    let bucket = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1/bucket");
    for path in files_under(&bucket) {
        hub.put(path.strip_prefix(&bucket).unwrap().to_str().unwrap(), &std::fs::read_to_string(&path).unwrap());
    }
    hub
}

#[test]
fn every_stored_record_opens_whole() {
    assert_opens_whole::<World>("world.json");
    assert_opens_whole::<Enrolment>("bucket/enrolled/111122223333/eu-west-1/demo.json");
    assert_opens_whole::<BucketLock>("bucket/locks/111122223333/eu-west-1/demo.json");
    assert_opens_whole::<Report>(&format!("{TAGGED_RUN}/report.json"));
    for run in [TAGGED_RUN, "bucket/runs/stopped"] {
        assert_opens_whole::<StoredRequest>(&format!("{run}/spec.json"));
        assert_opens_whole::<Plan>(&format!("{run}/plan-1.json"));
    }
}

#[test]
fn a_cluster_that_the_release_built_needs_no_change() {
    let (lab, spec) = (Lab::new(&fixture("world.json")), fixture("cluster.yaml"));
    lab.run(&format!("plan --exit-code --prune {TOKEN}"), &spec).succeeded();
    lab.run(&format!("apply --prune {TOKEN}"), &spec).succeeded().wrote_nothing();
    let mut stored: Value = serde_json::from_str(&fixture("world.json")).unwrap();
    stored.as_object_mut().unwrap().remove("clock");
    assert_holds(&lab.world(), &stored, "world");
}

#[test]
fn all_that_the_release_built_can_be_destroyed() {
    let lab = Lab::new(&fixture("world.json"));
    lab.converge_with(&format!("destroy {TOKEN}"), &fixture("cluster.yaml"));
    assert_eq!(crate::runs::teardown::ours(&lab.world()), Vec::<String>::new());
}

#[tokio::test(start_paused = true)]
async fn the_schedule_finds_no_drift_from_the_releases_blueprint() {
    let hub = hub_of_the_release();
    hub.deliver(&from_member(event("schedule"))).await.unwrap();
    let report = hub.run_started().await.remove(0).outcome.unwrap();
    assert_eq!(report["blueprint"], json!({"name": "standard", "version": "1ec477f5a010"}));
    assert!(report["resources"].as_array().unwrap().iter().all(|it| it["action"] == "None"), "{report:#}");
    assert_eq!(hub.writes(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_releases_lock_is_respected_until_its_run_has_ended() {
    let hub = hub_of_the_release();
    let input = json!({"blueprint": "standard", "cluster": "demo", "account": MEMBER, "region": "eu-west-1",
        "options": {"timeouts": {"lock": 200}}});
    hub.simulator.set_execution(&execution_arn("stopped"), "RUNNING", None);
    assert_says(&hub.execute("early", input.clone()).await.outcome.unwrap_err().cause, &["the run stopped"]);
    hub.simulator.set_execution(&execution_arn("stopped"), "ABORTED", None);
    assert_eq!(hub.execute("later", input).await.outcome.unwrap()["status"], "Succeeded");
}
