//! An installation in process, on virtual time: the real definition and handlers, each function under its own role,
//! with the simulator as the bucket and as the member account.

use std::time::Duration;

use fitout_access::Environment;
use fitout_cli::simulation::Simulation;
use fitout_functions::{Function, FunctionError};
use fitout_model::fleet::hub::{Hub, Machine};
use fitout_runner::{Finished, Machines, Platform};
use fitout_sim::{ClusterDefaults, Simulator, World};
use serde_json::{Value, json};

pub const HUB: &str = "999988887777";
pub const MEMBER: &str = "111122223333";
pub const MANAGEMENT: &str = "555566667777";
pub const FUNCTION_TIMEOUT: f64 = 120.0;

pub struct Installed {
    pub simulator: Simulator,
    pub hub: Hub,
}

pub fn the_hub() -> Hub {
    Hub {
        account: HUB.into(),
        member_accounts: vec![MEMBER.into()],
        has_organization: false,
        function_timeout_seconds: FUNCTION_TIMEOUT,
        machine: format!("arn:aws:states:us-east-1:{HUB}:stateMachine:fitout"),
        management_account: Some(MANAGEMENT.into()),
    }
}

pub fn execution_arn(run: &str) -> String {
    format!("arn:aws:states:us-east-1:{HUB}:execution:fitout:{run}")
}

pub fn envelope(spec: &str) -> Value {
    json!({"spec": spec, "account": MEMBER})
}

impl Installed {
    /// The member account gets the roles of the member template.
    pub fn new(world: &str, member_parameters: Value) -> Self {
        let mut world = World::parse(world).unwrap();
        world.member_stack.parameters = serde_json::from_value(member_parameters).unwrap();
        Self::of(world)
    }

    pub fn of(world: World) -> Self {
        Self::seeded(world, 0)
    }

    pub fn seeded(world: World, seed: u64) -> Self {
        let cluster = ClusterDefaults { name: Some("demo".into()), region: Some("eu-west-1".into()), version: None };
        let simulator = Simulator::new(world, cluster, seed);
        Simulation(simulator.clone()).join(&the_hub()).unwrap();
        Self { simulator, hub: the_hub() }
    }

    /// With no function, it is the test's own, which no policy limits.
    pub fn environment(&self, function: Option<Function>) -> Environment {
        Simulation(self.simulator.clone()).in_the_hub(&self.hub, function)
    }

    /// The generation of the cluster's lock that counts.
    pub fn lock(&self) -> Value {
        let parameters = self.simulator.world().parameters;
        let leases = parameters
            .iter()
            .filter(|(name, _)| name.contains("/lock/"))
            .map(|(_, value)| serde_json::from_str::<Value>(value).unwrap());
        leases.max_by_key(|lease| lease["generation"].as_u64()).unwrap_or_default()
    }

    pub async fn execute(&self, run: &str, input: Value) -> Finished {
        self.on(Machine::Cluster, &self.starting(run), input).await
    }

    pub async fn on(&self, machine: Machine, arn: &str, input: Value) -> Finished {
        Machines::new(Duration::from_millis(30)).unwrap().execute(machine, arn, input, self).await
    }

    /// Only hands the event to the trigger. `run_started` runs what that starts.
    pub async fn deliver(&self, event: &Value) -> Result<Value, FunctionError> {
        Function::Trigger.invoke(&self.environment(Some(Function::Trigger)), event.clone()).await
    }

    pub async fn run_started(&self) -> Vec<Finished> {
        let started = self.simulator.take_started();
        futures::future::join_all(
            started.iter().map(|(arn, input)| self.on(Machine::of_execution(arn, "fitout"), arn, input.clone())),
        )
        .await
    }

    pub fn put(&self, key: &str, text: &str) {
        self.simulator.put_object(&format!("bucket/{key}"), text.into());
    }

    pub async fn stored(&self, key: &str) -> Option<Value> {
        self.environment(None).store.get(key).await.unwrap().map(|bytes| serde_json::from_slice(&bytes).unwrap())
    }

    pub fn calls(&self, operation: &str) -> Vec<Value> {
        self.simulator.trace().into_iter().filter(|line| line["operation"] == operation).collect()
    }

    pub fn writes(&self) -> usize {
        self.simulator.trace().iter().filter(|line| line["write"] == true).count()
    }
}

impl Platform for Installed {
    fn environment(&self, function: Function, _: &Value) -> Environment {
        self.environment(Some(function))
    }

    fn starting(&self, run: &str) -> String {
        self.simulator.set_execution(&self.hub.execution_arn(run), "RUNNING", None);
        self.hub.execution_arn(run)
    }

    fn ended(&self, execution: &str, finished: &Finished) {
        let failure = finished.outcome.clone().err().map(|failure| (failure.error, failure.cause));
        self.simulator.end_execution(execution, failure);
    }
}
