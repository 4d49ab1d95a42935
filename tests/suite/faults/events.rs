//! A cluster's life, in which people act and events arrive twice, late and in any order, during each other's runs.

use std::time::Duration;

use fastrand::Rng;
use fitout_functions::Function;
use fitout_model::fleet::hub::Machine;
use fitout_runner::{Finished, Machines, Platform};
use fitout_sim::World;
use serde_json::{Value, json};

use super::chaos::{Chaos, Odds};
use crate::{
    fleet::triggers::{event, from_member},
    installed::{Installed, MEMBER},
    lab::file,
};

const DRIFTED: i64 = 99;

/// Each version of the blueprint is known by its group's `maxSize`.
struct Life {
    chaos: Chaos,
    rng: Rng,
    current: i64,
    /// Every event so far. Any of them can arrive at any later time.
    events: Vec<Value>,
    /// The version that a person last had applied with success, or `None` after a destroy.
    approved: Option<i64>,
}

impl Life {
    fn put(&mut self, version: i64) {
        self.current = version;
        self.chaos.hub.put(
            "blueprints/standard.yaml",
            &file(&format!("managedNodeGroups: [{{name: general, minSize: 1, maxSize: {version}}}]")),
        );
    }

    fn happen(&mut self, name: &str) -> Value {
        let mut event = from_member(event(name));
        event["time"] = json!(fitout_access::timestamp(self.chaos.hub.simulator.now()));
        event["detail"]["eventID"] = json!(self.events.len().to_string());
        self.events.push(event.clone());
        event
    }

    async fn on(&self, machine: Machine, arn: &str, input: Value) -> Finished {
        Box::pin(Machines::new(Duration::from_millis(30)).unwrap().execute(machine, arn, input, &self.chaos)).await
    }

    /// Lambda tries three times.
    async fn deliver(&self, event: &Value, after: u64) {
        tokio::time::sleep(Duration::from_secs(after)).await;
        for _ in 0..3 {
            if Box::pin(self.chaos.invoke(Function::Trigger, &Value::Null, event.clone())).await.is_ok() {
                break;
            }
        }
        let started = self.chaos.hub.simulator.take_started();
        futures::future::join_all(started.iter().map(|(arn, input)| self.on(Machine::Cluster, arn, input.clone())))
            .await;
    }

    /// A person tries again until it works.
    async fn act(&self, action: &str, step: usize) {
        let target = json!({"name": "demo", "account": MEMBER, "region": "eu-west-1"});
        for attempt in 0..10 {
            let name = format!("{action}-{step}-{attempt}");
            let finished = match action {
                "rollout" => self.on(Machine::Rollout, &name, json!({"run": {"blueprint": "standard"}, "targets": [target], "bakeSeconds": 30})).await,
                _ => Box::pin(self.chaos.execute(&name, &json!({"action": action, "blueprint": "standard", "cluster": "demo", "account": MEMBER, "region": "eu-west-1"}))).await,
            };
            if finished.outcome.is_ok() {
                if action == "destroy" {
                    self.chaos.hub.simulator.accept_deleted_groups();
                }
                return;
            }
        }
        panic!("{action} never succeeded");
    }

    fn max_size(&self) -> Option<i64> {
        self.chaos.hub.simulator.world().node_groups.first().map(|group| group.max_size)
    }

    fn set_enrolled(&self, is_enrolled: bool) {
        let name = if is_enrolled { "standard" } else { "" };
        self.chaos.hub.simulator.edit(|world| drop(world.cluster.tags.insert("fitout:blueprint".into(), name.into())));
    }

    fn drift(&self) {
        self.chaos.hub.simulator.edit(|world| world.node_groups.iter_mut().for_each(|group| group.max_size = DRIFTED));
    }

    async fn step(&mut self, step: usize) {
        let what = ["put", "put", "drift", "retag", "leave", "rollout", "apply", "destroy"][self.rng.usize(..8)];
        self.happen("schedule");
        match what {
            "put" => self.put(self.current + 1),
            "drift" => self.drift(),
            "leave" => self.set_enrolled(false),
            // To tag a cluster that has been destroyed is to ask for it again.
            "retag" if self.approved.is_some() => drop(self.happen("tag-cluster")),
            _ => {}
        }
        let mut arrive = || (self.events[self.rng.usize(..self.events.len())].clone(), self.rng.u64(0..4).pow(3));
        let (mut arrivals, writes) = (vec![arrive(), arrive()], self.chaos.hub.writes());
        arrivals.push((self.events[self.events.len() - 1].clone(), 0));
        let is_a_run = ["rollout", "apply", "destroy"].contains(&what);
        let lag = self.rng.u64(0..3000);
        let person = async {
            if is_a_run {
                tokio::time::sleep(Duration::from_millis(lag)).await;
                self.act(what, step).await;
            }
        };
        tokio::join!(
            futures::future::join_all(arrivals.iter().map(|(event, after)| self.deliver(event, *after))),
            person
        );
        if is_a_run {
            self.approved = Some(self.current).filter(|_| what != "destroy");
            assert_eq!(self.max_size(), self.approved, "after {what} {step}");
        } else if what == "leave" || self.approved.is_none() {
            assert_eq!(self.chaos.hub.writes(), writes, "an event wrote after {what} {step}");
        }
        assert!([self.approved, Some(DRIFTED)].contains(&self.max_size()), "{:?} after {what} {step}", self.max_size());
        self.set_enrolled(true);
    }
}

pub async fn simulate(seed: u64) {
    fastrand::seed(seed);
    let world = World::parse("cluster: {tags: {'fitout:blueprint': standard, 'fitout:repair': 'true'}}").unwrap();
    let chaos = Chaos::new(Installed::seeded(world, seed), "addons: []", seed);
    let mut life = Life { chaos, rng: Rng::with_seed(seed), current: 0, events: Vec::new(), approved: Some(3) };
    life.put(3);
    let (created, tagged) = (life.happen("create-cluster"), life.happen("tag-cluster"));
    let lag = life.rng.u64(0..2);
    // The other of the two may be lost for now, and arrive much later.
    life.deliver(if lag == 0 { &created } else { &tagged }, 0).await;
    life.chaos.set_odds(Odds {
        server_error: 0.02,
        lost_reply: 0.02,
        stale_read: 0.1,
        kill: 0.003,
        twice: 0.1,
        ..Odds::default()
    });
    for step in 0..6 {
        life.step(step).await;
    }
    life.chaos.set_odds(Odds::default());
    life.drift();
    let schedule = life.happen("schedule");
    life.deliver(&schedule, 0).await;
    assert_eq!(life.max_size(), life.approved, "the last repair");
}
