//! The simulated worlds of a run: one for each cluster, and one store for all.

use std::collections::BTreeMap;

use aws_config::Region;
use fitout_access::{Bucket, Environment, Store};
use fitout_model::{
    hub::{Hub, MemberRole},
    layout::Target,
    problem::Problem,
};
use fitout_sim::{ClusterDefaults, Simulator, World};
use serde_json::{Value, json};

use crate::{args::SimulationArgs, file::write, simulation::Simulation};

const BUCKET: &str = "hub";

#[derive(Clone)]
pub struct Fleet {
    first: Simulation,
    worlds: BTreeMap<Target, Simulation>,
    store: Store,
    pub hub: Option<Hub>,
}

impl Fleet {
    pub fn of_one(first: Simulation) -> Self {
        Self { first, worlds: BTreeMap::new(), store: Store::memory(), hub: None }
    }

    /// Each world gets its cluster's name and region, and those of one account share its allowance of IAM calls.
    pub fn of(clusters: Vec<(Target, World, Option<String>)>, seed: u64) -> Self {
        fastrand::seed(seed);
        let (mut worlds, mut accounts, mut first) = (BTreeMap::new(), BTreeMap::new(), None);
        for (index, (target, world, version)) in (0..).zip(clusters) {
            let defaults =
                ClusterDefaults { name: Some(target.cluster.clone()), region: Some(target.region.clone()), version };
            let account = world.account.clone();
            let simulator = Simulator::new(world, defaults, seed.wrapping_add(index));
            simulator.share_account_with(accounts.entry(account).or_insert(simulator.clone()));
            first.get_or_insert(Simulation(simulator.clone()));
            worlds.insert(target, Simulation(simulator));
        }
        let first =
            first.unwrap_or_else(|| Simulation(Simulator::new(World::default(), ClusterDefaults::default(), seed)));
        Self { worlds, ..Self::of_one(first) }
    }

    /// Puts an installation in the first world, with its member roles in all.
    pub fn with_hub(self, hub: Hub, files: Vec<(String, Vec<u8>)>) -> Self {
        for (world, role) in self.worlds.values().flat_map(|world| MemberRole::ALL.map(|role| (world, role))) {
            world.0.add_built_in_role("/fitout/", role.name());
        }
        files.into_iter().for_each(|(key, body)| self.first.0.put_object(&format!("{BUCKET}/{key}"), body));
        let fleet = Self { hub: Some(hub), ..self };
        Self { store: Store::Bucket(Bucket::new(&fleet.environment(&Value::Null).config, BUCKET)), ..fleet }
    }

    pub fn first(&self) -> &Simulation {
        &self.first
    }

    pub fn worlds(&self) -> impl Iterator<Item = (&Target, &Simulation)> {
        self.worlds.iter()
    }

    /// For the execution that has this input.
    pub fn environment(&self, input: &Value) -> Environment {
        let [cluster, account, region] =
            ["cluster", "account", "region"].map(|key| input[key].as_str().unwrap_or_default().to_owned());
        let mut environment =
            self.worlds.get(&Target { cluster, account, region }).unwrap_or(&self.first).environment();
        if self.hub.is_some() {
            environment.config = environment.config.into_builder().region(Region::new("us-east-1")).build();
        }
        Environment { store: self.store.clone(), hub: self.hub.clone(), ..environment }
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
