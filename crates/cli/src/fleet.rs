//! The simulated worlds of a run: one for each cluster, and one store for all.

use std::{
    collections::BTreeMap,
    sync::{Arc, PoisonError},
};

use aws_smithy_runtime_api::client::http::SharedHttpConnector;
use bytes::Bytes;
use fitout_access::{Environment, Store};
use fitout_functions::Function;
use fitout_model::{
    base::problem::Problem,
    fleet::{
        hub::Hub,
        layout::Target,
        trigger::{Applied, Enrolment, claim::Claim},
    },
};
use fitout_sim::{ClusterDefaults, Simulator, World};
use serde_json::{Value, json};

use crate::{args::SimulationArgs, file::write, installed::BUCKET, simulation::Simulation};

#[derive(Clone)]
pub struct Fleet {
    first: Simulation,
    worlds: BTreeMap<Target, Simulation>,
    routes: Arc<BTreeMap<Target, SharedHttpConnector>>,
    /// Unless there is a hub, whose bucket is in the first world.
    store: Store,
    pub hub: Option<Hub>,
}

impl Fleet {
    pub fn of_one(first: Simulation) -> Self {
        Self { first, worlds: BTreeMap::new(), routes: Arc::default(), store: Store::memory(), hub: None }
    }

    /// Each world gets its cluster's name and region, and those of one account share its allowance of IAM calls.
    pub fn of(clusters: Vec<(Target, World, Option<String>)>, seed: u64) -> Self {
        fastrand::seed(seed);
        let (mut worlds, mut accounts, mut first, mut records) =
            (BTreeMap::new(), BTreeMap::new(), None, BTreeMap::new());
        for (index, (target, world, version)) in (0..).zip(clusters) {
            let defaults =
                ClusterDefaults { name: Some(target.cluster.clone()), region: Some(target.region.clone()), version };
            let account = world.account.clone();
            records.extend(world.records.iter().map(|(key, record)| (key.clone(), Bytes::from(record.to_string()))));
            let simulator = Simulator::new(world, defaults, seed.wrapping_add(index));
            simulator.share_account_with(accounts.entry(account).or_insert(simulator.clone()));
            first.get_or_insert(Simulation(simulator.clone()));
            worlds.insert(target, Simulation(simulator));
        }
        let first =
            first.unwrap_or_else(|| Simulation(Simulator::new(World::default(), ClusterDefaults::default(), seed)));
        let routes =
            worlds.iter().map(|(target, world)| (target.clone(), SharedHttpConnector::new(world.clone()))).collect();
        let store = Store::Memory(Arc::new(records.into_iter().collect::<std::collections::HashMap<_, _>>().into()));
        Self { first, worlds, routes: Arc::new(routes), store, hub: None }
    }

    /// Puts an installation in the first world, with its member roles in all.
    pub fn with_hub(self, hub: Hub, files: Vec<(String, Vec<u8>)>) -> Result<Self, Problem> {
        self.worlds.values().try_for_each(|world| world.join(&hub))?;
        let records = self.stored().into_iter().map(|(key, body)| (key, body.into()));
        files
            .into_iter()
            .chain(records)
            .for_each(|(key, body)| self.first.0.put_object(&format!("{BUCKET}/{key}"), body));
        let home = self.first.0.world();
        let is_a_neighbour = |it: &&Target| {
            it.account == home.account
                && Some(&it.region) == home.cluster.region.as_ref()
                && Some(&it.cluster) != home.cluster.name.as_ref()
        };
        self.first.0.set_neighbours(self.worlds.keys().filter(is_a_neighbour).map(|it| it.cluster.clone()).collect());
        Ok(Self { hub: Some(hub), ..self })
    }

    fn stored(&self) -> Vec<(String, Bytes)> {
        match (&self.hub, &self.store) {
            (None, Store::Memory(objects)) => {
                objects.lock().unwrap_or_else(PoisonError::into_inner).clone().into_iter().collect()
            }
            _ => self.first.0.objects(&format!("{BUCKET}/")),
        }
    }

    pub fn first(&self) -> &Simulation {
        &self.first
    }

    pub fn worlds(&self) -> impl Iterator<Item = (&Target, &Simulation)> {
        self.worlds.iter()
    }

    /// For `function` in the execution that has this input, or with none for whoever looks on.
    pub fn environment(&self, function: Option<Function>, input: &Value) -> Environment {
        let [cluster, account, region] =
            ["cluster", "account", "region"].map(|key| input[key].as_str().unwrap_or_default().to_owned());
        let environment = match &self.hub {
            Some(hub) => self.first.in_the_hub(hub, function),
            None => {
                let world = self.worlds.get(&Target { cluster, account, region }).unwrap_or(&self.first);
                Environment { store: self.store.clone(), ..world.environment() }
            }
        };
        Environment { routes: self.routes.clone(), ..environment }
    }

    /// Moves what the store keeps of each cluster into its world, so that the next rehearsal goes on from there.
    pub(crate) fn put_records_in_the_worlds(&self) {
        let mut by_target: BTreeMap<String, BTreeMap<String, Value>> = BTreeMap::new();
        for (key, body) in self.stored() {
            let rest = [Applied::PREFIX, Enrolment::PREFIX, Claim::PREFIX]
                .into_iter()
                .find_map(|prefix| key.strip_prefix(prefix));
            if let Some((rest, record)) = rest.and_then(|rest| Some((rest, serde_json::from_slice(&body).ok()?))) {
                let target = rest.trim_end_matches(".json").split('/').take(3).collect::<Vec<_>>().join("/");
                by_target.entry(target).or_default().insert(key, record);
            }
        }
        for (target, world) in self.worlds() {
            world.0.edit(|world| world.records = by_target.remove(&target.to_string()).unwrap_or_default());
        }
    }

    /// One trace with each line's cluster in it, and the worlds by `ACCOUNT/REGION/NAME`.
    pub(crate) fn save(&self, args: &SimulationArgs) -> Result<(), Problem> {
        if let Some(path) = &args.trace {
            let mut lines = Vec::new();
            for (Target { cluster, account, region }, world) in self.worlds() {
                lines.extend(world.0.trace().into_iter().map(|mut line| {
                    (line["cluster"], line["account"], line["region"]) =
                        (json!(cluster), json!(account), json!(region));
                    line
                }));
            }
            lines.sort_by(|a, b| a["at"].as_f64().unwrap_or_default().total_cmp(&b["at"].as_f64().unwrap_or_default()));
            write(path, lines.iter().map(|line| format!("{line}\n")).collect())?;
        }
        let worlds =
            || self.worlds().map(|(target, world)| (target.to_string(), world.0.world().to_value())).collect::<Value>();
        args.save_world.as_deref().map_or(Ok(()), |path| write(path, format!("{:#}\n", json!({"worlds": worlds()}))))
    }
}
