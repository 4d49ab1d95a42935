//! How Kubernetes requests travel: through a relay, or through the same connector as AWS calls, trusting only the
//! cluster's authority.

use aws_smithy_http_client::tls::{TlsContext, TrustStore};
use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        http::{HttpConnector, SharedHttpConnector},
        orchestrator::HttpRequest,
    },
};
use aws_smithy_types::body::SdkBody;
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http_body_util::BodyExt;
use kube::Client;
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::relay::Relay;
use crate::environment::network_trusting;

/// The endpoint answered, and the connection ended before its reply had.
#[derive(Debug, thiserror::Error)]
#[error("the reply was cut off")]
pub(crate) struct CutOff;

#[derive(Clone)]
pub(crate) enum Route {
    /// With the endpoint.
    Direct(SharedHttpConnector, String),
    Relayed(Relay),
}

/// `authority` is PEM, in base64.
pub(crate) fn connector_trusting(authority: &str) -> Result<SharedHttpConnector, BoxError> {
    // The connector panics on what it cannot read, so that is read here first.
    let (pem, mut roots) = (STANDARD.decode(authority)?, RootCertStore::empty());
    for certificate in CertificateDer::pem_slice_iter(&pem) {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        return Err("the cluster's certificate authority holds no certificate".into());
    }
    Ok(network_trusting(TlsContext::builder().with_trust_store(TrustStore::empty().with_pem_certificate(pem)).build()?))
}

/// One request and its whole reply. It follows no redirect.
pub(crate) async fn exchange(
    connector: &SharedHttpConnector,
    request: http::Request<SdkBody>,
) -> Result<http::Response<Bytes>, BoxError> {
    let (parts, body) = connector.call(HttpRequest::try_from(request)?).await?.try_into_http1x()?.into_parts();
    Ok(http::Response::from_parts(parts, body.collect().await.map_err(|_| CutOff)?.to_bytes()))
}

impl Route {
    /// The request's URI is only a path and a query.
    pub async fn send(
        &self,
        mut request: http::Request<Bytes>,
        token: &str,
    ) -> Result<http::Response<Bytes>, BoxError> {
        request.headers_mut().insert(http::header::AUTHORIZATION, format!("Bearer {token}").parse()?);
        match self {
            Self::Direct(connector, endpoint) => {
                *request.uri_mut() = format!("{endpoint}{}", request.uri()).parse()?;
                exchange(connector, request.map(SdkBody::from)).await
            }
            Self::Relayed(relay) => Ok(relay.send(request).await?),
        }
    }
}

pub(crate) fn client(route: Route, token: String) -> Client {
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let (route, token) = (route.clone(), token.clone());
        async move {
            let (parts, body) = request.into_parts();
            let reply = route.send(http::Request::from_parts(parts, body.collect_bytes().await?), &token).await?;
            Ok::<_, BoxError>(reply.map(SdkBody::from))
        }
    });
    Client::new(service, "default")
}
