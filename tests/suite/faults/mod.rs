//! Deterministic fault simulation. `FITOUT_SEEDS=FIRST..END` chooses the seeds, and `FITOUT_KILL_STEP=N` kills the
//! reference job at every Nth call. `tests/faults` sets both.

mod case;
mod chaos;
mod events;
mod foundations;
mod verdict;
mod watch;
pub mod workloads;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Mutex,
    time::Duration,
};

use fitout_runner::Finished;
use fitout_sim::World;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use self::{
    case::{Case, Job},
    chaos::{Chaos, Odds},
    verdict::{
        assert_at_version, assert_converged, assert_same_end, assert_true_cause, is_anything_under_way, shows_garbling,
    },
};
use crate::{
    drafts::{assert_nothing_foreign_is_lost, meddle},
    fleet::privileges::passing_all,
    installed::{FUNCTION_TIMEOUT, Installed, MEMBER},
    lab::{MANAGED, bare, repository_file},
};

fn input(spec: &str, options: Value) -> Value {
    json!({"spec": spec, "cluster": "demo", "account": MEMBER, "region": "eu-west-1", "options": options})
}

fn on_its_own_clock<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(Box::pin(work))
}

/// Works on every core, and names the numbers that fail.
fn for_each(numbers: impl Iterator<Item = u64> + Send, what: &str, check: impl AsyncFn(u64) + Sync) {
    let (left, failed) = (Mutex::new(numbers), Mutex::new(Vec::new()));
    let next = || left.lock().unwrap().next();
    let work = || {
        while let Some(number) = next() {
            if catch_unwind(AssertUnwindSafe(|| on_its_own_clock(check(number)))).is_err() {
                eprintln!("FAILED: {what} {number}");
                failed.lock().unwrap().push(number);
            } else if number % 1000 == 999 {
                eprintln!("reached {what} {number}");
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });
    assert_eq!(failed.into_inner().unwrap(), Vec::<u64>::new(), "failed at each such {what}");
}

#[track_caller]
fn assert_succeeded(finished: Finished, what: &str) {
    assert_eq!(finished.outcome.err().map(|failure| failure.cause), None, "{what}");
}

#[track_caller]
fn assert_no_write_since(line: usize, chaos: &Chaos, what: &str) {
    let write = chaos.hub.simulator.trace_from(line).into_iter().find(|line| line["write"] == true);
    assert_eq!(write, None, "{what} wrote");
}

async fn assert_settled(chaos: &Chaos, spec: &str, input: &Value) {
    assert_converged(&chaos.world(), &serde_saphyr::from_str(spec).unwrap());
    let (seen, entries) = (chaos.hub.simulator.trace().len(), chaos.world()["accessEntries"].clone());
    assert_succeeded(chaos.execute("last", input).await, "the last run");
    if input["action"] != "destroy" {
        return assert_no_write_since(seen, chaos, "the last run");
    }
    // Only by letting itself in again can a destroy see that the file's Kubernetes objects have gone.
    let is_its_own =
        |line: &Value| line["request"]["principalArn"].as_str().is_some_and(|it| it.contains(":role/fitout/"));
    let write =
        chaos.hub.simulator.trace_from(seen).into_iter().find(|line| line["write"] == true && !is_its_own(line));
    assert_eq!((write, &chaos.world()["accessEntries"]), (None, &entries), "the last destroy changed something");
}

/// The world after a run that meets no fault.
async fn undisturbed(world: World, spec: &str, input: &Value, seed: u64) -> Value {
    let chaos = Chaos::new(Installed::seeded(world, seed), spec, seed);
    assert_succeeded(chaos.execute("undisturbed", input).await, "the run without faults");
    chaos.world()
}

async fn world_before(case: &Case, seed: u64) -> World {
    let world = Installed::new(&case.world.to_string(), passing_all()).simulator.world();
    let Some((draft, meddlings)) = &case.earlier else { return world };
    let mut world = undisturbed(world, &draft.text(), &input(&draft.text(), json!({})), seed).await;
    if case.job == Job::Rollback {
        let mut spec: Value = serde_json::from_str(&draft.text()).unwrap();
        spec["metadata"]["version"] = json!("1.33");
        let (spec, upgradable) = (spec.to_string(), World::parse(&world.to_string()).unwrap());
        world = undisturbed(upgradable, &spec, &input(&spec, json!({"upgrade": true})), seed).await;
    }
    meddlings.iter().for_each(|(how, which)| meddle(&mut world, *how, *which));
    if case.job == Job::Follow {
        world["cluster"]["version"] = json!("1.33");
    }
    World::parse(&world.to_string()).unwrap()
}

fn as_a_plan(input: &Value, case: &Case) -> Value {
    let mut input = input.clone();
    input["action"] = json!("plan");
    input["options"]["destroy"] = json!(case.job == Job::Destroy);
    input
}

async fn plan_with_faults(chaos: &Chaos, case: &Case, input: &Value) {
    if let Err(failure) = chaos.execute("plan", &as_a_plan(input, case)).await.outcome {
        assert_true_cause(&failure.cause, case);
    }
    assert_no_write_since(0, chaos, "a plan");
}

/// Whether any of the runs said that it had succeeded, with nothing left out for a read that stayed garbled.
async fn run_with_faults(chaos: &Chaos, case: &Case, input: &Value) -> bool {
    let run = async {
        let mut execution = Box::pin(chaos.execute("faulty", input));
        let stop = Duration::from_secs(case.stopped_after.unwrap_or(u32::MAX.into()));
        if let Ok(finished) = timeout(stop, &mut execution).await {
            return Some(finished);
        }
        // Whoever stopped it starts it again at once, while its last function may still be at work.
        chaos.stop("faulty");
        let last_function = timeout(Duration::from_secs_f64(FUNCTION_TIMEOUT), execution);
        Some(tokio::join!(last_function, Box::pin(chaos.execute("restarted", input))).1)
    };
    let rival = async {
        sleep(Duration::from_secs(case.rival_after?)).await;
        Some(Box::pin(chaos.execute("rival", input)).await)
    };
    let outcomes: Vec<_> =
        <[_; 2]>::from(tokio::join!(run, rival)).into_iter().flatten().map(|it| it.outcome).collect();
    outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).for_each(|it| assert_true_cause(&it.cause, case));
    let is_garbled = |it: &Value| it["code"] == "not-checked" && shows_garbling(&it["message"].to_string());
    let is_whole = |report: &Value| !report["notices"].as_array().unwrap().iter().any(is_garbled);
    outcomes.iter().flatten().any(|report| case.job == Job::Destroy || is_whole(report))
}

async fn simulate(seed: u64) -> Vec<Value> {
    fastrand::seed(seed);
    let case = Case::new(seed);
    let world = world_before(&case, seed).await;
    let (mut input, mut spec) = (input(&case.text(), case.options()), case.text());
    if case.job == Job::Destroy {
        // It is judged as a file that wants nothing.
        (input["action"], spec) = (json!("destroy"), json!({"addons": [], "managedNodeGroups": []}).to_string());
    }
    let chaos = Chaos::new(Installed::seeded(world.clone(), seed), &spec, seed);
    let before = chaos.world();
    let _evidence = Evidence { chaos: &chaos, case: &case };

    // Every other seed carries out a plan that was made before the faults began.
    let mut job = input.clone();
    if seed % 2 == 1 {
        let plan = chaos.execute("approved", &as_a_plan(&input, &case)).await.outcome.unwrap();
        // One that could not see the Kubernetes objects may well not fit them.
        let is_empty = ["nodeGroups", "fargateProfiles", "selfManaged"].iter().all(|list| before[list] == json!([]));
        if plan["unchecked"] == json!([]) || (case.earlier.is_none() && is_empty) {
            job = json!({"plan": "approved"});
        }
    }
    chaos.hub.simulator.set_behaviour(serde_json::from_value(case.bad_behaviour.clone()).unwrap());
    chaos.set_odds(case.odds);
    plan_with_faults(&chaos, &case, &input).await;
    let mut succeeded = run_with_faults(&chaos, &case, &job).await;

    chaos.hub.simulator.set_behaviour(world.behaviour.clone());
    chaos.set_odds(Odds::default());
    // A run that was stopped, or ran out of time, can leave something under way that is still to fail.
    if !succeeded && is_anything_under_way(&chaos.world()) {
        let outcome = chaos.execute("resumed", &input).await.outcome;
        succeeded = outcome.inspect_err(|failure| assert_true_cause(&failure.cause, &case)).is_ok();
    }
    // A prune spares what it was not allowed to look at, and says so. A destroy may not call that a success.
    if !succeeded || (case.odds.denied_read > 0.0 && case.job != Job::Destroy) {
        assert_succeeded(chaos.execute("rerun", &input).await, "the rerun without faults");
    }
    assert_nothing_foreign_is_lost(&before, &chaos.world());
    assert_settled(&chaos, &spec, &input).await;
    assert_eq!(chaos.world()["cluster"]["deletionProtection"], case.configures);
    assert_eq!(chaos.world()["logGroup"]["retentionInDays"] == 30, case.configures);
    if let Some(version) = case.version() {
        assert_at_version(&chaos.world(), &serde_saphyr::from_str(&spec).unwrap(), version);
    }

    // The comparison costs a whole run more. An add-on that was created anew cannot take its associations back.
    let trace = chaos.hub.simulator.trace();
    let is_rebuild = |line: &Value| line["operation"] == "DeleteAddon" && line["request"]["preserve"] == true;
    if (seed.is_multiple_of(3) || case.job == Job::Destroy) && !trace.iter().any(is_rebuild) {
        let mut ends = [chaos.world(), undisturbed(world, &spec, &input, seed).await];
        // The health of an add-on that outlives its nodes depends on when EKS last looked.
        for end in ends.iter_mut().filter(|_| case.job == Job::Destroy) {
            end["addons"].as_array_mut().unwrap().iter_mut().for_each(|addon| addon["status"] = Value::Null);
        }
        assert_same_end(&ends[0], &ends[1]);
    }
    trace
}

/// With `FITOUT_TRACE=FILE`, keeps the case and the trace of a seed that fails.
struct Evidence<'a> {
    chaos: &'a Chaos,
    case: &'a Case,
}

impl Drop for Evidence<'_> {
    fn drop(&mut self) {
        if let Some(path) = std::env::var_os("FITOUT_TRACE").filter(|_| std::thread::panicking()) {
            let lines: String = self.chaos.hub.simulator.trace().iter().map(|line| format!("{line}\n")).collect();
            std::fs::write(path, format!("{:?}\n{}\n{lines}", self.case, self.case.text())).unwrap();
        }
    }
}

fn seeds() -> std::ops::Range<u64> {
    let seeds = std::env::var("FITOUT_SEEDS").unwrap_or("0..20".into());
    let (first, end) = seeds.split_once("..").expect("FITOUT_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_seed_keeps_the_invariants_and_converges() {
    for_each(seeds(), "seed", async |seed| drop(simulate(seed).await));
}

#[test]
fn events_in_any_order_do_only_what_was_approved() {
    for_each(seeds().filter(|seed| seed.is_multiple_of(4)), "seed of events", events::simulate);
}

#[test]
fn charts_objects_and_karpenter_come_and_go_whatever_fails() {
    for_each(seeds().filter(|seed| seed.is_multiple_of(4)), "seed of workloads", workloads::simulate);
}

#[test]
fn a_vpc_a_private_cluster_and_its_relay_come_and_go_whatever_fails() {
    for_each(seeds().filter(|seed| seed % 4 == 2), "seed of foundations", foundations::simulate);
}

#[test]
fn a_seed_fixes_its_faults() {
    let [first, second] = [3, 3].map(|seed| on_its_own_clock(simulate(seed)));
    assert_eq!(first.iter().zip(&second).find(|(one, other)| one != other), None);
    assert_eq!(first.len(), second.len());
}

#[test]
fn the_reference_job_survives_being_killed_at_each_call_in_turn() {
    let spec = repository_file("tests/scenarios/reference/cluster.yaml");
    let input = input(&spec, json!({}));
    let run = async |kill_at: Option<usize>| {
        fastrand::seed(0);
        let chaos = Chaos::new(Installed::new("", json!({})), &spec, 0);
        chaos.set_odds(Odds { kill_at, ..Odds::default() });
        assert_succeeded(chaos.execute("killed", &input).await, "the killed run");
        let calls = chaos.calls() as u64;
        assert_settled(&chaos, &spec, &input).await;
        calls
    };
    let step = std::env::var("FITOUT_KILL_STEP").map_or(10, |step| step.parse().unwrap());
    let calls = 1..=on_its_own_clock(run(None));
    for_each(calls.step_by(step), "call", async |call| _ = run(Some(call as usize)).await);
}

/// Whatever the first invocation writes, the second may see in one read and not in the read before it.
#[test]
fn a_cni_moves_to_pod_identity_however_two_invocations_overlap() {
    let spec = bare(&format!(
        "addons: [{{name: vpc-cni, podIdentityAssociations: [{{serviceAccountName: aws-node, permissionPolicyARNs: ['{MANAGED}/AmazonEKS_CNI_Policy']}}]}}]\n\
         managedNodeGroups: [{{name: general}}]"
    ));
    let mut world = json!({"behaviour": {"iamDelaySeconds": 0}});
    Case::add_a_running_cni(&mut world);
    for_each((22..38).step_by(4), "lag in milliseconds", async |delay| {
        let (chaos, input) =
            (Chaos::new(Installed::new(&world.to_string(), passing_all()), &spec, 0), input(&spec, json!({})));
        chaos.set_odds(Odds { echo_lag: Some(Duration::from_millis(delay)), ..Odds::default() });
        assert_succeeded(chaos.execute("echoed", &input).await, "the run");
        assert_settled(&chaos, &spec, &input).await;
    });
}

/// A role's tags and its policies come from different reads, of which only one may be stale.
#[test]
fn a_policy_stays_on_record_whichever_read_is_stale() {
    let [first, second] = ["SNS", "SQS"].map(|service| {
        bare(&format!("iam: {{serviceAccounts: [{{metadata: {{name: app}}, attachPolicyARNs: ['{MANAGED}/Amazon{service}FullAccess']}}]}}"))
    });
    let [to_first, to_second] = [&first, &second].map(|spec| input(spec, json!({})));
    for_each(0..12, "seed", async |seed| {
        let world = undisturbed(Installed::new("", json!({})).simulator.world(), &first, &to_first, seed).await;
        let world = World::parse(&world.to_string()).unwrap();
        let chaos = Chaos::new(Installed::seeded(world.clone(), seed), &second, seed);
        chaos.set_odds(Odds { stale_read: 0.5, ..Odds::default() });
        assert_succeeded(chaos.execute("stale", &to_second).await, "the run");
        chaos.set_odds(Odds::default());
        assert_succeeded(chaos.execute("again", &to_second).await, "the next run");
        assert_same_end(&chaos.world(), &undisturbed(world, &second, &to_second, seed).await);
    });
}
