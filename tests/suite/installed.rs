//! An installation in process, on virtual time: the real definition and handlers, each function under its own role,
//! with the simulator as the bucket and as the member account.

use std::time::Duration;

use aws_config::Region;
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use fitout::simulation::Simulation;
use fitout_access::{Bucket, Environment, Store};
use fitout_functions::Function;
use fitout_model::hub::Hub;
use fitout_runner::{CLUSTER_DEFINITION, Definition, Execution, Failure, Finished, Handlers, Tasks};
use fitout_sim::{ClusterDefaults, Simulator, World, world::Role};
use serde_json::{Value, json};

use crate::template::Template;

pub const HUB: &str = "999988887777";
pub const MEMBER: &str = "111122223333";
pub const FUNCTION_TIMEOUT: f64 = 120.0;

pub struct Installed {
    pub simulator: Simulator,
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
        for (_, role) in Template::member(member_parameters).resources("AWS::IAM::Role") {
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            let tags = role["Tags"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|tag| (text(&tag["Key"]), text(&tag["Value"])))
                .collect();
            world.roles.push(Role {
                name: text(&role["RoleName"]),
                path: text(&role["Path"]),
                tags,
                ..Role::default()
            });
        }
        Self::of(world)
    }

    pub fn of(world: World) -> Self {
        let cluster = ClusterDefaults { name: Some("demo".into()), region: Some("eu-west-1".into()), version: None };
        Self { simulator: Simulator::new(world, cluster, 0) }
    }

    pub fn environment(&self, role: &str) -> Environment {
        let base = Simulation(self.simulator.clone()).environment();
        let credentials =
            SharedCredentialsProvider::new(Credentials::new(format!("ROLE-{role}"), "secret", None, None, "test"));
        let config =
            base.config.to_builder().region(Region::new("us-east-1")).credentials_provider(credentials).build();
        let hub = Hub {
            account: HUB.into(),
            member_accounts: vec![MEMBER.into()],
            has_organization: false,
            function_timeout_seconds: FUNCTION_TIMEOUT,
        };
        Environment { store: Store::Bucket(Bucket::new(&config, "bucket")), config, hub: Some(hub), ..base }
    }

    pub async fn execute(&self, run: &str, input: Value) -> Finished {
        let id = execution_arn(run);
        self.simulator.set_running(&id, true);
        let start_time = humantime::format_rfc3339_millis(self.simulator.now()).to_string();
        let execution = Execution { id: id.clone(), start_time, input, transition_time: Duration::from_millis(30) };
        let finished = Box::pin(Definition::parse(CLUSTER_DEFINITION).unwrap().run(execution, &mut &*self)).await;
        self.simulator.set_running(&id, false);
        finished
    }

    pub async fn stored(&self, key: &str) -> Option<Value> {
        self.environment("test").store.get(key).await.unwrap().map(|bytes| serde_json::from_slice(&bytes).unwrap())
    }

    pub fn calls(&self, operation: &str) -> Vec<Value> {
        self.simulator.trace().into_iter().filter(|line| line["operation"] == operation).collect()
    }

    pub fn writes(&self) -> usize {
        self.simulator.trace().iter().filter(|line| line["write"] == true).count()
    }
}

impl Tasks for &Installed {
    async fn invoke(&mut self, resource: &str, payload: Value) -> Result<Value, Failure> {
        let environment = &self.environment(&format!("{}Role", Function::from_placeholder(resource).unwrap().name()));
        Handlers { environment, on_output: async |_, _: &Value| {} }.invoke(resource, payload).await
    }
}
