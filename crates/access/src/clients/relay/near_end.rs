//! Sending a Kubernetes request through the relay.

use bytes::Bytes;
use fitout_model::base::{
    call::{CallError, Fault, KUBERNETES},
    text::TextMap,
};
use http::{Method, header::ACCEPT};
use serde_json::{Value, json};

use super::message::{Content, Reply, Request};
use crate::{
    Aws,
    clients::{
        lambda::{self, LAMBDA},
        thin::Line,
    },
    error::missing,
};

const INVOKE: &str = "Invoke";

#[derive(Clone, Debug)]
pub(crate) struct Relay {
    line: Line,
    function: String,
}

fn failure(fault: Fault, code: &str, message: String) -> CallError {
    CallError { service: KUBERNETES, operation: "Relay", fault, code: code.into(), message }
}

fn too_large() -> CallError {
    failure(
        Fault::Rejected,
        "TooLarge",
        "even compressed, it is over the 6 MB that Lambda passes to and from the relay".into(),
    )
}

impl Aws {
    pub(crate) async fn relay(&self, function: &str) -> Result<Relay, CallError> {
        Ok(Relay { line: self.line_to(LAMBDA, INVOKE).await?, function: function.into() })
    }

    /// It sends no token, since any answer shows that there is a route.
    pub async fn probe_relay(&self, function: &str) -> Result<(), CallError> {
        let request = http::Request::get("/version").body(Bytes::new()).unwrap_or_default();
        self.relay(function).await?.send(request).await.map(drop)
    }
}

impl Relay {
    pub async fn send(&self, mut request: http::Request<Bytes>) -> Result<http::Response<Bytes>, CallError> {
        let mut query: Vec<(String, String)> =
            form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned().collect();
        // A reply arrives only whole, so a watch has to end soon. Its client starts the next.
        if query.iter().any(|(key, value)| key == "watch" && value != "false") {
            query.retain(|(key, _)| key != "timeoutSeconds");
            query.push(("timeoutSeconds".into(), "2".into()));
        }
        match self.invoke(&request, &query).await? {
            Some(reply) => Ok(reply),
            None if request.method() == Method::GET => {
                let in_json = |kind: &&str| kind.trim().starts_with("application/json");
                let accepted = request
                    .headers()
                    .get(ACCEPT)
                    .and_then(|it| it.to_str().ok()?.split(',').find(in_json)?.parse().ok());
                request
                    .headers_mut()
                    .insert(ACCEPT, accepted.unwrap_or(http::HeaderValue::from_static("application/json")));
                self.in_pages(&request, query.into_iter().collect()).await
            }
            None => Err(too_large()),
        }
    }

    /// A list that is too large for one reply, such as a big chart's revisions.
    async fn in_pages(
        &self,
        request: &http::Request<Bytes>,
        mut query: TextMap,
    ) -> Result<http::Response<Bytes>, CallError> {
        let (mut limit, mut items) = (64, Vec::new());
        // The server would answer that from its cache, and ignore the limit.
        query.remove("resourceVersion");
        loop {
            query.insert("limit".into(), limit.to_string());
            let Some(reply) = self.invoke(request, &Vec::from_iter(query.clone())).await? else {
                limit = Some(limit / 4).filter(|it| *it > 0).ok_or_else(too_large)?;
                continue;
            };
            if !reply.status().is_success() {
                return Ok(reply);
            }
            let mut page = serde_json::from_slice::<Value>(reply.body())
                .ok()
                .filter(|it| it["items"].is_array())
                .ok_or_else(too_large)?;
            items.append(page["items"].as_array_mut().unwrap_or(&mut Vec::new()));
            match page["metadata"]["continue"].as_str().filter(|it| !it.is_empty()) {
                Some(token) => drop(query.insert("continue".into(), token.into())),
                None => {
                    page["items"] = items.into();
                    return Ok(reply.map(|_| page.to_string().into()));
                }
            }
        }
    }

    /// `None` if the reply is too large.
    async fn invoke(
        &self,
        request: &http::Request<Bytes>,
        query: &[(String, String)],
    ) -> Result<Option<http::Response<Bytes>>, CallError> {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let path = format!("{}{}{query}", request.uri().path(), if query.is_empty() { "" } else { "?" });
        let content = Content::pack(request.headers(), request.body()).ok_or_else(too_large)?;
        let payload = json!(Request { method: request.method().to_string(), path, content }).to_string();
        let reply =
            lambda::send(&self.line, INVOKE, ("POST", &format!("/{}/invocations", self.function)), payload).await;
        let reply = reply.map_err(|error| match error.fault {
            // Lambda is waking it, or changing it.
            Fault::Transient | Fault::Unreachable | Fault::Conflict => {
                failure(Fault::Transient, "RelayNotReady", error.to_string())
            }
            Fault::Unexpected => failure(Fault::Unexpected, &error.code, error.to_string()),
            // A relay that has gone says nothing of the object that was asked for.
            Fault::NotFound => CallError { fault: Fault::Rejected, ..error },
            Fault::Denied | Fault::Unauthenticated | Fault::Rejected => error,
        })?;
        let garbled = || missing(KUBERNETES, "Relay", "a message of the relay's");
        match serde_json::from_value(reply).map_err(|_| garbled())? {
            Reply::TooLarge => Ok(None),
            Reply::Unreachable(why) => Err(failure(Fault::Unreachable, "NoReply", format!("through the relay: {why}"))),
            Reply::Answered { status, content } => {
                let (headers, body) = content.unpack().ok_or_else(garbled)?;
                let mut reply = http::Response::builder().status(status).body(body).map_err(|_| garbled())?;
                *reply.headers_mut() = headers;
                Ok(Some(reply))
            }
        }
    }
}
