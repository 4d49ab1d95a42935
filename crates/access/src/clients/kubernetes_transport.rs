//! How Kubernetes requests travel: through the same connector as AWS calls, trusting only the cluster's authority.

use aws_smithy_http_client::tls::{TlsContext, TrustStore};
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, SharedHttpConnector},
    orchestrator::HttpRequest,
};
use aws_smithy_types::body::SdkBody;
use base64::{Engine, engine::general_purpose::STANDARD};
use fitout_model::base::cluster::Cluster;
use http_body_util::BodyExt;
use kube::Client;
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tower::BoxError;

use crate::environment::network_trusting;

/// The endpoint answered, and the connection ended before its reply had.
#[derive(Debug, thiserror::Error)]
#[error("the reply was cut off")]
pub(crate) struct CutOff;

pub(crate) fn connector_for(cluster: &Cluster, usual: &SharedHttpConnector) -> Result<SharedHttpConnector, BoxError> {
    let Some(authority) = cluster.certificate_authority.as_ref().filter(|_| cluster.endpoint.starts_with("https:"))
    else {
        return Ok(usual.clone());
    };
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

pub(crate) fn client(connector: SharedHttpConnector, endpoint: String, token: String) -> Client {
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let url = format!("{endpoint}{}", request.uri());
        let (connector, authorization) = (connector.clone(), format!("Bearer {token}"));
        async move {
            let (mut parts, body) = request.into_parts();
            parts.uri = url.parse()?;
            parts.headers.insert(http::header::AUTHORIZATION, authorization.parse()?);
            let request = http::Request::from_parts(parts, SdkBody::from(body.collect_bytes().await?));
            let (parts, body) = connector.call(HttpRequest::try_from(request)?).await?.try_into_http1x()?.into_parts();
            let body = body.collect().await.map_err(|_| CutOff)?.to_bytes();
            Ok::<_, BoxError>(http::Response::from_parts(parts, SdkBody::from(body)))
        }
    });
    Client::new(service, "default")
}
