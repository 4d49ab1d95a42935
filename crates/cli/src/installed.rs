//! A simulated installation. Its roles are those of the real templates, so a rehearsal meets the same limits as a run.

use std::sync::LazyLock;

use aws_config::Region;
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use fitout_access::{Bucket, Environment, Store};
use fitout_functions::Function;
use fitout_model::{
    base::{
        code::Code,
        problem::{Problem, internal_problem},
        text::{TextMap, pascal_case},
    },
    fleet::hub::Hub,
};
use fitout_sim::{
    WorldError,
    installation::{Stack, Template},
};

use crate::simulation::Simulation;

pub const BUCKET: &str = "bucket";

static HUB: LazyLock<Result<Template, WorldError>> =
    LazyLock::new(|| Template::parse(include_str!("../../../infra/hub.yaml")));
static MEMBER: LazyLock<Result<Template, WorldError>> =
    LazyLock::new(|| Template::parse(include_str!("../../../infra/member.yaml")));

fn template(parsed: &'static Result<Template, WorldError>) -> Result<&'static Template, Problem> {
    parsed.as_ref().map_err(|error| internal_problem("the templates", error.to_string()))
}

/// The partition, region and name of the installation.
fn place_of(hub: &Hub) -> [&str; 3] {
    [1, 3, 6].map(|part| hub.machine.split(':').nth(part).unwrap_or_default())
}

fn with_pseudo_parameters(hub: &Hub, account: &str, given: &TextMap, own: &[(&str, &str)]) -> TextMap {
    let [partition, region, name] = place_of(hub);
    let pseudo =
        [("AWS::Partition", partition), ("AWS::Region", region), ("AWS::StackName", name), ("AWS::AccountId", account)];
    let fixed = pseudo.iter().chain(own).map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
    given.clone().into_iter().chain(fixed).collect()
}

pub fn hub_stack(hub: &Hub, parameters: &TextMap) -> Result<Stack<'static>, Problem> {
    let (bucket, members) = (format!("arn:{}:s3:::{BUCKET}", place_of(hub)[0]), hub.member_accounts.join(","));
    let own = [("Bucket.Arn", bucket.as_str()), ("MemberAccounts", &members)];
    Ok(template(&HUB)?.with(with_pseudo_parameters(hub, &hub.account, parameters, &own)))
}

pub fn member_stack(hub: &Hub, account: &str, parameters: &TextMap) -> Result<Stack<'static>, Problem> {
    let template = template(&MEMBER)?;
    if let Some(name) = parameters.keys().find(|name| !template.has_parameter(name)) {
        let message = format!("`{name}`, in memberStack.parameters, is no parameter of infra/member.yaml");
        return Err(Problem::new(Code::InvalidFile, "--world", message, "docs/deploying.md lists them."));
    }
    Ok(template.with(with_pseudo_parameters(hub, account, parameters, &[("HubAccountId", &hub.account)])))
}

impl Simulation {
    /// Makes its account a member of `hub`, with the parameters that its world gives.
    pub fn join(&self, hub: &Hub) -> Result<(), Problem> {
        let world = self.0.world();
        self.0.install(
            &hub_stack(hub, &TextMap::new())?,
            &member_stack(hub, &world.account, &world.member_stack.parameters)?,
        );
        Ok(())
    }

    /// Where `function` runs, under its own role. With none, it is someone whom no policy limits.
    pub fn in_the_hub(&self, hub: &Hub, function: Option<Function>) -> Environment {
        let (base, role) =
            (self.environment(), function.map_or("operator".into(), |it| format!("{}Role", pascal_case(it.name()))));
        let credentials = SharedCredentialsProvider::new(Credentials::new(
            fitout_sim::access_key_of(&role),
            "simulated",
            None,
            None,
            "simulation",
        ));
        let config = base
            .config
            .to_builder()
            .region(Region::new(place_of(hub)[1].to_owned()))
            .credentials_provider(credentials)
            .build();
        Environment { store: Store::Bucket(Bucket::new(&config, BUCKET)), config, hub: Some(hub.clone()), ..base }
    }
}
