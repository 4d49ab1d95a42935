//! Fetching a chart from a repository or a registry. fitout does that itself, so that a plan can pin one without Helm.

use std::{collections::BTreeMap, time::Duration};

use aws_smithy_runtime_api::client::{http::HttpConnector, orchestrator::HttpRequest};
use aws_smithy_types::body::SdkBody;
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use fitout_model::{
    base::{
        arn::Partition,
        call::{CallError, Fault},
        policy::as_list,
    },
    engine::questions::Answer,
    kinds::release::{Chart, ChartFiles, Source, UNFETCHED},
};
use http_body_util::{BodyExt, Limited};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

use super::retry;
use crate::{environment::Aws, error::causes};

const CHARTS: &str = "charts";
/// The largest public indexes are about a third of this.
const MAX_BYTES: usize = 64 << 20;
const MAX_REDIRECTS: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(20);
const PACKAGE: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

/// A value of the `Authorization` header, and the only origin that gets it.
#[derive(Clone)]
struct Login(url::Origin, String);

#[derive(Deserialize)]
struct Index {
    entries: BTreeMap<String, Vec<Listed>>,
}

#[derive(Deserialize)]
struct Listed {
    version: String,
    digest: Option<String>,
    #[serde(default)]
    urls: Vec<String>,
}

fn refusal(message: impl ToString) -> CallError {
    CallError {
        service: CHARTS,
        operation: "Fetch",
        fault: Fault::Rejected,
        code: "NotFetched".into(),
        message: message.to_string(),
    }
}

fn digest_of(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold("sha256:".to_owned(), |hex, byte| format!("{hex}{byte:02x}"))
}

fn is_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("127.0.0.1" | "localhost"))
}

/// Of its index, or of its repository in a registry.
fn address(source: &Source) -> Result<Url, CallError> {
    let text = match source {
        Source::Repository { url, .. } => format!("{url}/index.yaml"),
        Source::Registry(path) => format!("https://{}/", path.replacen('/', "/v2/", 1)),
        Source::Local(path) => return Err(refusal(format!("{path} is in no repository"))),
    };
    let mut url = Url::parse(&text).map_err(refusal)?;
    if matches!(source, Source::Registry(_)) && is_loopback(&url) {
        let _ = url.set_scheme("http");
    }
    Ok(url)
}

impl Aws {
    /// The SHA-256 of the chart's package. `None` if there is no such version.
    pub(crate) async fn chart_digest(&self, chart: &Chart) -> Answer<String> {
        let (url, login) = (address(&chart.source)?, self.login(chart).await?);
        if self.kubernetes_in_process {
            return Ok(Some(UNFETCHED.into()));
        }
        if let Source::Repository { name, .. } = &chart.source {
            return match self.listed(&url, name, &chart.version, &login).await? {
                Some((_, Some(digest))) => Ok(Some(format!("sha256:{}", digest.trim_start_matches("sha256:")))),
                Some((package, None)) => Ok(self.fetch(package, &login).await?.map(|it| digest_of(&it))),
                None => Ok(None),
            };
        }
        // A tag cannot hold a plus.
        let manifest = url.join(&format!("manifests/{}", chart.version.replace('+', "_"))).map_err(refusal)?;
        let Some(manifest) = self.fetch(manifest, &login).await? else { return Ok(None) };
        let manifest: Value = serde_json::from_slice(&manifest).unwrap_or_default();
        let package = as_list(manifest.get("layers")).iter().find(|it| it["mediaType"] == PACKAGE);
        package
            .and_then(|it| it["digest"].as_str())
            .map(|it| Some(it.to_owned()))
            .ok_or_else(|| refusal("it is not a Helm chart"))
    }

    /// The package with this digest, as the one file of a chart.
    pub(crate) async fn chart(&self, chart: &Chart, digest: &str) -> Result<ChartFiles, CallError> {
        let (url, login) = (address(&chart.source)?, self.login(chart).await?);
        if self.kubernetes_in_process {
            return Ok(ChartFiles::new());
        }
        let package = match &chart.source {
            Source::Repository { name, .. } => self.listed(&url, name, &chart.version, &login).await?.map(|(it, _)| it),
            _ => Some(url.join(&format!("blobs/{digest}")).map_err(refusal)?),
        };
        let gone = || refusal(format!("version {} of {} is no longer there", chart.version, chart.source));
        let bytes = self.fetch(package.ok_or_else(gone)?, &login).await?.ok_or_else(gone)?;
        match digest_of(&bytes) {
            found if found == digest => Ok([(String::new(), STANDARD.encode(bytes))].into()),
            found => Err(refusal(format!("the package of {} is {found}, and the plan pinned {digest}", chart.source))),
        }
    }

    /// A secret names its host, so that no file can have it sent to another.
    async fn login(&self, chart: &Chart) -> Answer<Login> {
        #[derive(Deserialize)]
        struct Credentials {
            host: String,
            username: String,
            password: String,
        }
        let url = address(&chart.source)?;
        let token =
            match (&chart.credentials, url.host_str().unwrap_or_default().split('.').collect::<Vec<_>>().as_slice()) {
                (Some(id), _) => {
                    let malformed =
                        |_| refusal(format!("the secret {id} must be JSON with `host`, `username` and `password`"));
                    let it: Credentials = serde_json::from_str(&self.secret(id).await?).map_err(malformed)?;
                    if it.host != url.authority() {
                        return Err(refusal(format!("the `host` in the secret {id} is not {}", url.authority())));
                    }
                    STANDARD.encode(format!("{}:{}", it.username, it.password))
                }
                (None, [_, "dkr", "ecr" | "ecr-fips", region, domain @ ..])
                    if domain.join(".") == Partition::of_region(region).dns_suffix() =>
                {
                    self.registry_token(region).await?
                }
                (None, _) => return Ok(None),
            };
        Ok(Some(Login(url.origin(), format!("Basic {token}"))))
    }

    /// The address of the package, and its digest if the index has one.
    async fn listed(
        &self,
        url: &Url,
        name: &str,
        version: &str,
        login: &Option<Login>,
    ) -> Answer<(Url, Option<String>)> {
        let bytes = self.fetch(url.clone(), login).await?.ok_or_else(|| refusal(format!("there is no {url}")))?;
        let index = serde_saphyr::from_slice_with_options::<Index>(&bytes, serde_saphyr::options! { budget: None });
        // The parser's message would quote the reply.
        let mut index = index.map_err(|_| refusal(format!("{url} is not the index of a chart repository")))?;
        let is_it = |it: &Listed| it.version.trim_start_matches('v') == version.trim_start_matches('v');
        let Some(listed) = index.entries.remove(name).into_iter().flatten().find(is_it) else { return Ok(None) };
        let package =
            url.join(listed.urls.first().ok_or_else(|| refusal("the index gives it no address"))?).map_err(refusal)?;
        Ok(Some((package, listed.digest.filter(|it| !it.is_empty()))))
    }

    /// Follows redirects, and trades the login for a token where a registry asks for one.
    async fn fetch(&self, mut url: Url, login: &Option<Login>) -> Answer<Bytes> {
        let (mut login, mut has_a_token, is_local) = (login.clone(), false, is_loopback(&url));
        for _ in 0..=MAX_REDIRECTS {
            if url.scheme() != "https" && !(is_local && is_loopback(&url)) {
                return Err(refusal(format!("{} is not reached over HTTPS", url.authority())));
            }
            let authorization = login.as_ref().filter(|it| it.0 == url.origin()).map(|it| it.1.as_str());
            let reply = self.get(&url, authorization).await?;
            let header = |name: &str| reply.headers().get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
            match reply.status().as_u16() {
                200 => return Ok(Some(reply.into_body())),
                404 => return Ok(None),
                301..=308 => url = url.join(header("location")).map_err(refusal)?,
                401 if !has_a_token && header("www-authenticate").starts_with("Bearer ") => {
                    let token = self.token(&url, header("www-authenticate"), authorization).await?;
                    (login, has_a_token) = (Some(Login(url.origin(), format!("Bearer {token}"))), true);
                }
                status => return Err(refusal(format!("{} answers with HTTP {status}", url.authority()))),
            }
        }
        Err(refusal(format!("{} keeps redirecting", url.authority())))
    }

    async fn token(&self, registry: &Url, challenge: &str, authorization: Option<&str>) -> Result<String, CallError> {
        let part = |name: &str| Some(challenge.split_once(&format!("{name}=\""))?.1.split_once('"')?.0);
        let mut url = Url::parse(part("realm").unwrap_or_default()).map_err(refusal)?;
        url.query_pairs_mut()
            .extend_pairs(["service", "scope"].into_iter().filter_map(|name| Some((name, part(name)?))));
        if url.scheme() != "https" && !(is_loopback(registry) && is_loopback(&url)) {
            return Err(refusal(format!("{} is not reached over HTTPS", url.authority())));
        }
        let reply = self.get(&url, authorization).await?;
        let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let token = body["token"].as_str().or(body["access_token"].as_str());
        token
            .map(str::to_owned)
            .ok_or_else(|| refusal(format!("{} gives no token: HTTP {}", url.authority(), reply.status())))
    }

    async fn get(&self, url: &Url, authorization: Option<&str>) -> Result<http::Response<Bytes>, CallError> {
        let lost =
            |why: String| CallError { fault: Fault::Transient, ..refusal(format!("{}: {why}", url.authority())) };
        let exchange = async || {
            let mut request = http::Request::get(url.as_str()).header("user-agent", "fitout");
            request = request.header("accept", "application/vnd.oci.image.manifest.v1+json, */*");
            let request = authorization.into_iter().fold(request, |request, it| request.header("authorization", it));
            let request = HttpRequest::try_from(request.body(SdkBody::empty()).map_err(refusal)?).map_err(refusal)?;
            let reply = self.connector.call(request).await.map_err(|it| lost(causes(&it)))?;
            let (parts, body) = reply.try_into_http1x().map_err(refusal)?.into_parts();
            let body = Limited::new(body, MAX_BYTES).collect().await.map_err(|it| lost(it.to_string()))?;
            match parts.status.as_u16() {
                status @ (429 | 500..) => Err(lost(format!("HTTP {status}"))),
                _ => Ok(http::Response::from_parts(parts, body.to_bytes())),
            }
        };
        let attempt = async || {
            tokio::time::timeout(TIMEOUT, exchange())
                .await
                .unwrap_or_else(|_| Err(refusal(format!("{} did not answer in time", url.authority()))))
        };
        // What is still out of reach after that is a fact about the repository, and not about AWS.
        let outcome = retry::with_jitter(|error, attempts| error.is_transient() && attempts < 4, attempt).await;
        outcome.map_err(|error| CallError { fault: Fault::Rejected, ..error })
    }
}
