//! Puts the simulator behind the real SDK clients, and reads and writes its files.

use std::{fs, path::Path, time::SystemTime};

use aws_config::{BehaviorVersion, SdkConfig};
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use aws_smithy_async::{rt::sleep::TokioSleep, time::TimeSource};
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;
use fitout_access::{Environment, Store, http_client, retries, timeouts};
use fitout_model::{
    base::{code::Code, problem::Problem},
    kinds::spec::Spec,
};
use fitout_sim::{ClusterDefaults, Simulator, World, WorldError};

use crate::{
    args::SimulationArgs,
    assumed::Assumed,
    file::{unreadable, write},
};

/// Never connected to: every request goes to the simulator in process.
const ENDPOINT: &str = "http://127.0.0.1";

/// The digest of the empty zip that a simulated relay gets.
const SIMULATED_RELAY: &str = "47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=";

#[derive(Clone)]
pub struct Simulation(pub Simulator);

impl Simulation {
    pub(crate) fn start(
        args: &SimulationArgs,
        spec: Option<&Spec>,
        account: Option<&str>,
        assumed: &mut Assumed,
    ) -> Result<Self, Problem> {
        let creates_cluster = spec.is_some_and(|spec| spec.control_plane.is_some());
        let mut world = world_for(GivenWorld::read(args)?.as_ref(), account, creates_cluster);
        if let Some(spec) = spec.filter(|_| args.world.is_none()) {
            assumed.add_to(&mut world, spec);
        }
        let defaults = spec.map(|Spec { metadata, .. }| ClusterDefaults {
            name: Some(metadata.name.clone()),
            region: Some(metadata.region.clone()),
            version: metadata.version.clone(),
        });
        let seed = args.seed.unwrap_or(0);
        // The SDK's and the runner's jitter come from this thread's generator, so the seed fixes them too.
        fastrand::seed(seed);
        Ok(Self(Simulator::new(world, defaults.unwrap_or_default(), seed)))
    }

    /// Built by hand rather than loaded, so that no profile or variable on this machine has any effect.
    pub fn environment(&self) -> Environment {
        let connector = SharedHttpConnector::new(self.clone());

        let credentials = Credentials::new("SIMULATED", "simulated", None, None, "simulation");
        let config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .credentials_provider(SharedCredentialsProvider::new(credentials))
            .endpoint_url(ENDPOINT)
            .http_client(http_client(&connector))
            .retry_config(retries())
            .timeout_config(timeouts())
            .sleep_impl(TokioSleep::new())
            .time_source(self.clone())
            .build();
        Environment {
            config,
            connector,
            routes: Default::default(),
            kubernetes_in_process: true,
            relay_code: self.0.has_a_way_in().then(|| SIMULATED_RELAY.into()),
            store: Store::memory(),
            hub: None,
        }
    }

    pub(crate) fn save(&self, args: &SimulationArgs) -> Result<(), Problem> {
        if let Some(path) = &args.trace {
            write(path, self.0.trace().iter().map(|line| format!("{line}\n")).collect())?;
        }
        args.save_world.as_deref().map_or(Ok(()), |path| write(path, self.0.world().to_json()))
    }
}

#[derive(Clone)]
pub(crate) struct GivenWorld {
    pub world: World,
    pub names_its_account: bool,
    pub names_its_tags: bool,
}

impl GivenWorld {
    pub fn parse(text: &str) -> Result<Self, WorldError> {
        let [names_its_account, names_its_tags] =
            ["/account", "/cluster/tags"].map(|pointer| World::states(text, pointer));
        Ok(Self { world: World::parse(text)?, names_its_account, names_its_tags })
    }

    pub fn read(args: &SimulationArgs) -> Result<Option<Self>, Problem> {
        args.world.as_deref().map(|path| read_world(path, Self::parse)).transpose()
    }
}

/// The world that is given, or else an empty one. It is in `account` unless it names its own.
pub(crate) fn world_for(given: Option<&GivenWorld>, account: Option<&str>, creates_cluster: bool) -> World {
    let mut world = given.map(|given| given.world.clone()).unwrap_or_default();
    if let Some(account) = account.filter(|_| !given.is_some_and(|given| given.names_its_account)) {
        world.account = account.into();
    }
    if creates_cluster && given.is_none() {
        world.cluster.status = "absent".into();
    }
    world
}

pub(crate) fn read_world<T>(path: &Path, parse: fn(&str) -> Result<T, WorldError>) -> Result<T, Problem> {
    let text = fs::read_to_string(path).map_err(|error| unreadable(path, &error))?;
    parse(&text).map_err(|error| {
        Problem::new(
            Code::InvalidFile,
            path.display(),
            format!("this is not a valid world: {error}"),
            "docs/simulation.md lists a world's keys.",
        )
    })
}

impl std::fmt::Debug for Simulation {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Simulation")
    }
}

impl TimeSource for Simulation {
    fn now(&self) -> SystemTime {
        self.0.now()
    }
}

impl HttpConnector for Simulation {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let simulator = self.0.clone();
        HttpConnectorFuture::new(async move {
            let request = request.try_into_http1x().map_err(|error| ConnectorError::user(error.into()))?;
            let request = request.map(|body| Bytes::copy_from_slice(body.bytes().unwrap_or_default()));
            let response = simulator.handle(request).await.map_err(|error| ConnectorError::io(error.into()))?;
            HttpResponse::try_from(response.map(SdkBody::from))
                .map_err(|error| ConnectorError::other(error.into(), None))
        })
    }
}
