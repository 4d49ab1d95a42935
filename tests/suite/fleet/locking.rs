//! One lock for every writer of a cluster: the hub, a second installation and `--local`.

use std::time::Duration;

use fitout_access::Environment;
use fitout_cli::simulation::Simulation;
use fitout_functions::Function;
use fitout_model::fleet::hub::{Hub, Machine};
use fitout_runner::{Finished, Machines, Platform};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{
    fleet::hub::{spec, with_nodes},
    installed::*,
    lab::*,
    runs::teardown::ours,
};

fn hub() -> Installed {
    Installed::new("", json!({}))
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

struct Local(Environment);

impl Platform for Local {
    fn environment(&self, _: Function, _: &Value) -> Environment {
        self.0.clone()
    }
}

/// A `--local` run in the hub's member account.
async fn local(hub: &Installed, run: &str, input: Value) -> Finished {
    let platform = Local(Simulation(hub.simulator.clone()).environment());
    Machines::new(Duration::ZERO).unwrap().execute(Machine::Cluster, run, input, &platform).await
}

fn impatient(seconds: u32) -> Value {
    json!({"spec": spec(""), "account": MEMBER, "options": {"timeouts": {"lock": seconds}}})
}

fn changes(report: &Value) -> usize {
    report["resources"].as_array().unwrap().iter().filter(|it| it["action"] != "None").count()
}

#[tokio::test(start_paused = true)]
async fn of_writers_that_start_together_one_works_and_the_rest_find_nothing_to_do() {
    let hub = hub();
    let second = Installed {
        simulator: hub.simulator.clone(),
        hub: Hub { machine: the_hub().machine.replace("us-east-1", "us-west-2"), ..the_hub() },
    };
    let plan = async {
        sleep(seconds(30)).await;
        hub.execute("plan", json!({"action": "plan", "spec": spec(""), "account": MEMBER})).await.outcome.unwrap()
    };
    // The templates are resolved for the first hub's region, so the second is someone whom no policy limits.
    let elsewhere = async {
        let platform = Local(second.environment(None));
        Machines::new(Duration::from_millis(30))
            .unwrap()
            .execute(Machine::Cluster, &second.starting("third"), with_nodes(), &platform)
            .await
    };
    let (one, other, third, fourth, plan) = tokio::join!(
        hub.execute("one", with_nodes()),
        hub.execute("other", with_nodes()),
        elsewhere,
        local(&hub, "laptop", with_nodes()),
        plan
    );
    let worked = [one, other, third, fourth].map(|it| changes(&it.outcome.unwrap()) > 0);
    assert_eq!(worked.iter().filter(|it| **it).count(), 1);
    assert!(hub.calls("PutParameter").iter().any(|line| line["status"] == 400), "they should have raced");
    assert!(plan["seconds"].as_f64().unwrap() < 5.0, "a plan waits for no lock");
    assert!(hub.simulator.world().parameters.len() <= 3, "old generations go");
}

#[tokio::test(start_paused = true)]
async fn a_destroy_and_an_apply_take_turns_and_a_destroy_leaves_no_lock() {
    let input = envelope(&repository_file("examples/cluster.yaml").replace("us-east-1", "eu-west-1"));
    let mut destroy = input.clone();
    destroy["action"] = json!("destroy");
    let hub = hub();
    hub.execute("build", input.clone()).await.outcome.unwrap();
    let apply = async {
        sleep(seconds(20)).await;
        hub.execute("apply", input).await
    };
    let (destroyed, applied) = tokio::join!(local(&hub, "laptop", destroy.clone()), apply);
    assert_eq!(
        changes(&destroyed.outcome.unwrap()) > 0,
        applied.outcome.unwrap()["resources"].as_array().unwrap().iter().all(|it| it["action"] == "Create")
    );
    hub.execute("last", destroy).await.outcome.unwrap();
    assert_eq!((ours(&hub.simulator.world().to_value()), hub.lock()), (Vec::new(), Value::Null));
}

#[tokio::test(start_paused = true)]
async fn a_wait_names_the_holder_has_a_deadline_and_outlasts_no_live_lease() {
    let hub = Installed::new("behaviour: {nodeGroups: {general: {createSeconds: 2000}}}", json!({}));
    let wait = async {
        sleep(seconds(5)).await;
        hub.execute("second", impatient(1500)).await.outcome.unwrap_err()
    };
    let (first, failure) = tokio::join!(local(&hub, "laptop", with_nodes()), wait);
    assert_says(&failure.cause, &["[timed-out]", "the run laptop of arn:", "simulated-caller", "--timeout lock="]);
    first.outcome.unwrap();

    let wait = async {
        sleep(seconds(5)).await;
        local(&hub, "laptop-2", impatient(5)).await.outcome.unwrap_err()
    };
    let (_, failure) = tokio::join!(hub.execute("first", envelope(&spec("managedNodeGroups: [{name: more}]"))), wait);
    assert_says(&failure.cause, &[&format!("the run first of the installation fitout in {HUB}/us-east-1")]);
}

fn taken_at(hub: &Installed, run: &str) -> f64 {
    hub.calls("PutParameter").iter().find(|line| line["request"]["Value"].as_str().unwrap().contains(run)).unwrap()["at"].as_f64().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_stopped_runs_lock_is_taken_over_one_function_timeout_later() {
    let hub = hub();
    timeout(seconds(20), hub.execute("stopped", with_nodes())).await.unwrap_err();
    hub.simulator.set_execution(&execution_arn("stopped"), "ABORTED", None);
    hub.execute("next", with_nodes()).await.outcome.unwrap();
    assert!((FUNCTION_TIMEOUT..FUNCTION_TIMEOUT + 10.0).contains(&(taken_at(&hub, "next") - 20.0)));
}

#[tokio::test(start_paused = true)]
async fn a_killed_local_runs_lock_is_taken_over_when_its_lease_ends() {
    let hub = hub();
    timeout(seconds(20), local(&hub, "killed", with_nodes())).await.unwrap_err();
    hub.execute("next", with_nodes()).await.outcome.unwrap();
    assert!((210.0..225.0).contains(&taken_at(&hub, "next")), "{}", taken_at(&hub, "next"));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_wakes_after_another_has_come_and_gone_stops() {
    for action in ["apply", "destroy"] {
        let hub = hub();
        let mut sleeper = Box::pin(local(&hub, "laptop", with_nodes()));
        timeout(seconds(15), &mut sleeper).await.unwrap_err();
        hub.execute("other", json!({"action": action, "spec": spec(""), "account": MEMBER})).await.outcome.unwrap();
        assert_says(&sleeper.await.outcome.unwrap_err().cause, &["[lock-lost]"]);
        assert!(hub.calls("CreateNodegroup").is_empty());
    }
}

#[test]
fn a_run_that_may_not_lock_is_refused_and_a_plan_is_not() {
    let lab = Lab::new("behaviour: {faults: [{operation: PutParameter, status: 400, code: AccessDeniedException}]}");
    assert_says(&lab.apply(&file("")).refused("access-denied"), &["ssm:PutParameter"]);
    lab.run("plan", &file("")).succeeded();
}
