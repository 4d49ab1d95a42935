//! The function in the VPC. It sends only to its one endpoint, and trusts only that cluster's authority.

use std::time::Duration;

use aws_smithy_runtime_api::{box_error::BoxError, client::http::SharedHttpConnector};
use aws_smithy_types::body::SdkBody;
use serde::Deserialize;
use serde_json::{Value, json};

use super::message::{Content, Reply, Request};
use crate::{
    clients::kubernetes_transport::{connector_trusting, exchange},
    error::causes,
};

/// Less than the caller waits for an invocation.
const TIMEOUT: Duration = Duration::from_secs(12);

pub struct Destination {
    endpoint: String,
    connector: SharedHttpConnector,
}

impl Destination {
    pub fn new(endpoint: String, authority: &str) -> Result<Self, BoxError> {
        if !endpoint.starts_with("https://") {
            return Err("the endpoint is not an https address".into());
        }
        Ok(Self { endpoint: endpoint.trim_end_matches('/').into(), connector: connector_trusting(authority)? })
    }

    /// It never fails, since the runtime would log a failure, and that could quote the request.
    pub async fn forward(&self, payload: Value) -> Value {
        let Some(request) = self.request_in(&payload) else {
            return json!(Reply::Unreachable("the relay was sent no valid request".into()));
        };
        json!(match tokio::time::timeout(TIMEOUT, exchange(&self.connector, request)).await {
            Ok(Ok(reply)) => Content::pack(reply.headers(), reply.body())
                .map_or(Reply::TooLarge, |content| Reply::Answered { status: reply.status().as_u16(), content }),
            Ok(Err(error)) => Reply::Unreachable(causes(&*error)),
            Err(_) => Reply::Unreachable("the endpoint did not answer in time".into()),
        })
    }

    fn request_in(&self, payload: &Value) -> Option<http::Request<SdkBody>> {
        // Without the slash, a path such as `@elsewhere/` would change the host.
        let Request { method, path, content } =
            Request::deserialize(payload).ok().filter(|it| it.path.starts_with('/'))?;
        let (headers, body) = content.unpack()?;
        let mut request = http::Request::builder()
            .method(method.as_str())
            .uri(format!("{}{path}", self.endpoint))
            .body(body.into())
            .ok()?;
        *request.headers_mut() = headers;
        Some(request)
    }
}
