//! An API server for Helm on this machine, which passes each request through the relay.

use std::{convert::Infallible, io};

use bytes::Bytes;
use fitout_model::base::{call::CallError, names::digest};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{net::TcpListener, task::JoinSet};

use super::kubernetes_transport::Route;

/// It stops when it is dropped.
pub(crate) struct Loopback {
    pub url: String,
    _server: JoinSet<Infallible>,
}

impl Loopback {
    /// Helm sends no token without TLS, so this adds it. Any process could connect, so the address has a secret path.
    pub async fn start(route: Route, token: String) -> io::Result<Self> {
        let (listener, prefix) = (TcpListener::bind("127.0.0.1:0").await?, format!("/{}", digest(&[&token], 32)));
        let (url, mut server) = (format!("http://{}{prefix}", listener.local_addr()?), JoinSet::new());
        let service = service_fn(move |request| {
            let (route, token, prefix) = (route.clone(), token.clone(), prefix.clone());
            async move { Ok::<_, Infallible>(answer(request, &route, &token, &prefix).await.map(Full::new)) }
        });
        server.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                if let Ok((stream, _)) = listener.accept().await {
                    connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
                }
            }
        });
        Ok(Self { url, _server: server })
    }
}

async fn answer(request: http::Request<Incoming>, route: &Route, token: &str, prefix: &str) -> http::Response<Bytes> {
    let (mut parts, body) = request.into_parts();
    let path = parts.uri.path_and_query().and_then(|it| it.as_str().strip_prefix(prefix)?.parse().ok());
    let Some(path) = path else { return refusal(403, "Forbidden") };
    let Ok(body) = body.collect().await else { return refusal(400, "the request was cut off") };
    parts.uri = path;
    let reply = route.send(http::Request::from_parts(parts, body.to_bytes()), token).await;
    reply.unwrap_or_else(|error| {
        let is_final = error.downcast_ref::<CallError>().is_some_and(|it| !it.is_transient());
        if is_final { refusal(400, &error.to_string()) } else { refusal(503, &format!("cluster unreachable: {error}")) }
    })
}

fn refusal(code: u16, message: &str) -> http::Response<Bytes> {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message});
    http::Response::builder()
        .status(code)
        .header("content-type", "application/json")
        .body(status.to_string().into())
        .unwrap_or_default()
}
