//! Where a function runs: its credentials, network, clock and store.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use aws_config::{BehaviorVersion, ConfigLoader, SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
use aws_credential_types::Credentials;
use aws_smithy_http_client::{
    Connector,
    proxy::ProxyConfig,
    tls::{Provider, TlsContext, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::client::http::{
    HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_types::{DateTime, date_time::Format};
use fitout_model::{
    base::call::CallError,
    fleet::{hub::Hub, layout::Target},
};
use tokio::sync::OnceCell;

use crate::{
    clients::{helm::Helm, kubernetes::Connection, retry},
    error::{OrCallError, missing},
    store::Store,
};

pub(crate) const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub struct Environment {
    pub config: SdkConfig,
    /// What `config` sends through, for the clients that are not the SDK's.
    pub connector: SharedHttpConnector,
    /// Used instead of `connector` for particular clusters. In a simulated fleet, each is in a world of its own.
    pub routes: Arc<BTreeMap<Target, SharedHttpConnector>>,
    /// Sends Kubernetes requests through `connector` too, rather than over the cluster's own TLS.
    pub kubernetes_in_process: bool,
    /// The SHA-256 of the relay's zip, in base64, where a run can create a relay.
    pub relay_code: Option<String>,
    pub store: Store,
    /// Present when running as an installation.
    pub hub: Option<Hub>,
}

/// The real network.
pub fn network() -> SharedHttpConnector {
    network_trusting(TlsContext::default())
}

/// Every call leaves through one of these, so all obey `HTTPS_PROXY` and `NO_PROXY` alike.
pub(crate) fn network_trusting(context: TlsContext) -> SharedHttpConnector {
    let settings = HttpConnectorSettings::builder().connect_timeout(Duration::from_secs(4)).build();
    let builder = Connector::builder().connector_settings(settings).proxy_config(ProxyConfig::from_env());
    let sleep = aws_smithy_async::rt::sleep::TokioSleep::new();
    SharedHttpConnector::new(
        builder.sleep_impl(sleep).tls_provider(Provider::Rustls(CryptoMode::Ring)).tls_context(context).build(),
    )
}

/// The SDK's usual chain of settings, with the retries and timeouts that every mode shares.
pub fn sdk_settings(connector: &SharedHttpConnector) -> ConfigLoader {
    aws_config::defaults(BehaviorVersion::latest())
        .http_client(http_client(connector))
        .retry_config(retries())
        .timeout_config(timeouts())
}

pub fn http_client(connector: &SharedHttpConnector) -> SharedHttpClient {
    let connector = connector.clone();
    http_client_fn(move |_, _| connector.clone())
}

pub fn retries() -> RetryConfig {
    RetryConfig::standard()
        .with_max_attempts(retry::ATTEMPTS)
        .with_initial_backoff(retry::FIRST_BACKOFF)
        .with_max_backoff(retry::MAX_BACKOFF)
}

pub fn timeouts() -> TimeoutConfig {
    TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT).build()
}

/// An RFC 3339 time as seconds since the Unix epoch.
pub fn seconds_of(timestamp: &str) -> Option<f64> {
    DateTime::from_str(timestamp, Format::DateTimeWithOffset).ok().map(|time| time.as_secs_f64())
}

/// As RFC 3339.
pub fn timestamp(time: SystemTime) -> String {
    DateTime::from(time).fmt(Format::DateTime).unwrap_or_default()
}

pub(crate) fn now(config: &SdkConfig) -> SystemTime {
    config.time_source().unwrap_or_default().now()
}

impl Environment {
    pub fn now(&self) -> SystemTime {
        now(&self.config)
    }

    pub async fn caller_arn(&self) -> Result<String, CallError> {
        caller_arn(&self.config).await
    }

    /// Seconds since the Unix epoch.
    pub fn seconds(&self) -> f64 {
        self.now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
    }
}

/// Clients for one pass over one cluster, under one role.
pub struct Aws {
    pub(crate) eks: aws_sdk_eks::Client,
    pub(crate) iam: aws_sdk_iam::Client,
    pub(crate) config: SdkConfig,
    pub(crate) connector: SharedHttpConnector,
    pub(crate) kubernetes_in_process: bool,
    pub(crate) credentials: OnceCell<Credentials>,
    pub(crate) kubernetes: Connection,
    pub(crate) helm: Helm,
    pub(crate) region: String,
    pub(crate) cluster: String,
}

impl Aws {
    pub(crate) fn new(environment: &Environment, config: SdkConfig, target: &Target) -> Self {
        Self {
            eks: retry::client!(aws_sdk_eks, &config),
            iam: retry::client!(aws_sdk_iam, &config),
            config,
            connector: environment.routes.get(target).unwrap_or(&environment.connector).clone(),
            kubernetes_in_process: environment.kubernetes_in_process,
            credentials: OnceCell::new(),
            kubernetes: Connection::default(),
            helm: Helm::of(environment.hub.as_ref()),
            region: target.region.clone(),
            cluster: target.cluster.clone(),
        }
    }

    /// For the thin clients, which sign for `region`.
    pub(crate) fn in_region(&self, region: &str) -> Self {
        Self {
            eks: self.eks.clone(),
            iam: self.iam.clone(),
            config: self.config.clone(),
            connector: self.connector.clone(),
            kubernetes_in_process: self.kubernetes_in_process,
            credentials: self.credentials.clone(),
            kubernetes: Connection::default(),
            helm: self.helm.clone(),
            region: region.into(),
            cluster: self.cluster.clone(),
        }
    }

    pub async fn caller_arn(&self) -> Result<String, CallError> {
        caller_arn(&self.config).await
    }
}

async fn caller_arn(config: &SdkConfig) -> Result<String, CallError> {
    let reply = retry::client!(aws_sdk_sts, config).get_caller_identity().send().await.or_call_error()?;
    reply.arn.ok_or_else(|| missing("sts", "GetCallerIdentity", "an ARN"))
}
