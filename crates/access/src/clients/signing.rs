//! Signature Version 4, for the requests that no SDK client makes.

use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, error::CredentialsError},
};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign},
    sign::v4::SigningParams,
};
use aws_smithy_async::time::SharedTimeSource;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use fitout_model::base::{
    call::{CallError, Fault},
    cluster::Cluster,
};

use crate::{
    environment::Aws,
    error::{causes, no_credentials},
};

pub(crate) fn unsendable(
    service: &'static str,
    operation: &'static str,
    error: &(dyn std::error::Error + 'static),
) -> CallError {
    CallError { service, operation, fault: Fault::Rejected, code: "InvalidRequest".into(), message: causes(error) }
}

#[derive(Clone, Debug)]
pub(crate) struct Signer {
    credentials: Credentials,
    region: String,
    clock: SharedTimeSource,
}

impl Signer {
    pub fn sign(
        &self,
        request: &mut http::Request<String>,
        (service, operation): (&'static str, &'static str),
        settings: SigningSettings,
    ) -> Result<(), CallError> {
        let identity = self.credentials.clone().into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(service)
            .time(self.clock.now())
            .settings(settings)
            .build()
            .map_err(|error| unsendable(service, operation, &error))?;
        let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Bytes(request.body().as_bytes());
        let signature = SignableRequest::new(request.method().as_str(), request.uri().to_string(), headers, body)
            .and_then(|signable| sign(signable, &parameters.into()))
            .map_err(|error| unsendable(service, operation, &error))?;
        signature.into_parts().0.apply_to_request_http1x(request);
        Ok(())
    }
}

impl Aws {
    pub(crate) async fn signer(&self, (service, operation): (&'static str, &'static str)) -> Result<Signer, CallError> {
        let load = async || match self.config.credentials_provider() {
            Some(provider) => provider.provide_credentials().await,
            None => Err(CredentialsError::not_loaded("no credentials are configured")),
        };
        let credentials =
            self.credentials.get_or_try_init(load).await.map_err(|error| no_credentials(service, operation, &error))?;
        Ok(Signer {
            credentials: credentials.clone(),
            region: self.region.clone(),
            clock: self.config.time_source().unwrap_or_default(),
        })
    }

    /// An EKS bearer token: a presigned GetCallerIdentity that the cluster, not fitout, sends to STS.
    pub(crate) async fn bearer_token(&self, cluster: &Cluster) -> Result<String, CallError> {
        const CALL: (&str, &str) = ("sts", "GetCallerIdentity");
        let url = format!(
            "https://sts.{}.{}/?Action=GetCallerIdentity&Version=2011-06-15",
            self.region,
            cluster.partition.dns_suffix()
        );
        let request = http::Request::get(url).header("x-k8s-aws-id", &cluster.name).body(String::new());
        let mut request = request.map_err(|error| unsendable(CALL.0, CALL.1, &error))?;
        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        // The cluster requires this to be present, and honours the token for 15 minutes whatever it says.
        settings.expires_in = Some(std::time::Duration::from_secs(60));
        self.signer(CALL).await?.sign(&mut request, CALL, settings)?;
        Ok(format!("k8s-aws-v1.{}", URL_SAFE_NO_PAD.encode(request.uri().to_string())))
    }
}
