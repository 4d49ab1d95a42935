//! Signed requests to the services of which fitout needs too little to be worth compiling their SDKs.

use aws_smithy_types::body::SdkBody;
use aws_types::service_config::ServiceConfigKey;
use fitout_model::base::{
    arn::Partition,
    call::{CallError, Fault},
    text::TextMap,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{kubernetes_transport::exchange, signing::Signer, xml::Element};
use crate::{
    clients::signing::unsendable,
    environment::{ATTEMPT_TIMEOUT, Aws},
    error::{causes, classify, missing},
};

pub(crate) const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

#[derive(Clone, Copy, Debug)]
pub(crate) struct Service {
    /// In host names, signatures and IAM's actions.
    pub name: &'static str,
    /// In the SDK's settings, such as `AWS_ENDPOINT_URL_EC2`.
    pub id: &'static str,
}

impl Service {
    pub fn failure(self, operation: &'static str, status: u16, code: Option<String>, message: String) -> CallError {
        let code = code.unwrap_or_else(|| format!("HTTP {status}"));
        CallError { service: self.name, operation, fault: classify(status, &code), code, message }
    }
}

/// From an error reply of the query protocol.
pub(crate) fn query_failure(service: Service, operation: &'static str, status: u16, body: &str) -> CallError {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Failure {
        errors: Option<Box<Failure>>,
        error: Option<Box<Failure>>,
        code: Option<String>,
        message: String,
    }
    let reply: Failure = quick_xml::de::from_str(body).unwrap_or_default();
    let Failure { code, message, .. } =
        *reply.errors.and_then(|errors| errors.error).or(reply.error).unwrap_or_default();
    service.failure(operation, status, code, message)
}

impl Aws {
    /// A call of the JSON protocol, whose `x-amz-target` starts with `prefix`.
    pub(crate) async fn json_call<T: DeserializeOwned>(
        &self,
        service: Service,
        prefix: &str,
        operation: &'static str,
        request: Value,
    ) -> Result<T, CallError> {
        let target = format!("{prefix}.{operation}");
        let media_type =
            if service.name == "sqs" { "application/x-amz-json-1.0" } else { "application/x-amz-json-1.1" };
        let headers = [("content-type", media_type), ("x-amz-target", target.as_str())];
        let send = async || {
            let (status, body) = self.post(service, operation, &headers, request.to_string()).await?;
            if status < 300 {
                // An operation with no result has no body.
                let body = if body.is_empty() { "null" } else { &body };
                return serde_json::from_str(body).map_err(|_| missing(service.name, operation, "the expected JSON"));
            }
            let reply: Value = serde_json::from_str(&body).unwrap_or_default();
            let code = reply["__type"].as_str().and_then(|name| name.rsplit('#').next()).map(str::to_owned);
            let message = reply["message"].as_str().or(reply["Message"].as_str()).unwrap_or("no message");
            Err(service.failure(operation, status, code, message.into()))
        };
        super::retry::with_jitter(|error, _| error.is_transient(), send).await
    }
    /// One attempt. Returns the reply's status and body.
    pub(crate) async fn post(
        &self,
        service: Service,
        operation: &'static str,
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<(u16, String), CallError> {
        let reply = self.line_to(service, operation).await?.send(operation, ("POST", ""), headers, body).await?;
        Ok((reply.status().as_u16(), reply.into_body()))
    }

    /// A call of the query protocol.
    pub(crate) async fn query(
        &self,
        (service, version): (Service, &str),
        action: &'static str,
        parameters: TextMap,
    ) -> Result<Element, CallError> {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", action), ("Version", version)])
            .extend_pairs(parameters)
            .finish();
        let send = async || {
            let (status, body) = self.post(service, action, &[FORM], form.clone()).await?;
            if status >= 300 {
                return Err(query_failure(service, action, status, &body));
            }
            let root: Option<Element> =
                quick_xml::de::from_str(&body).ok().filter(|_| has_root(&body, &format!("{action}Response")));
            root.ok_or_else(|| missing(service.name, action, "the expected XML"))
        };
        super::retry::with_jitter(|error, _| error.is_transient(), send).await
    }

    pub(crate) async fn line_to(&self, service: Service, operation: &'static str) -> Result<Line, CallError> {
        let signer = self.signer((service.name, operation)).await?;
        Ok(Line { service, endpoint: self.endpoint(service), signer, connector: self.connector.clone() })
    }

    /// In the SDK's order: an endpoint set in code, then `AWS_ENDPOINT_URL_SERVICE` or the profile, then `AWS_ENDPOINT_URL`.
    fn endpoint(&self, Service { name, id }: Service) -> String {
        let key =
            ServiceConfigKey::builder().service_id(id).env("AWS_ENDPOINT_URL").profile("endpoint_url").build().ok();
        let is_set_in_code = self.config.get_origin("endpoint_url").is_client_config();
        let for_service = self
            .config
            .service_config()
            .filter(|_| !is_set_in_code)
            .zip(key)
            .and_then(|(config, key)| config.load_config(key));
        let fips =
            if self.config.use_fips() == Some(true) && !self.region.starts_with("us-gov-") { "-fips" } else { "" };
        let name = if name == "ecr" && fips.is_empty() { "api.ecr" } else { name };
        let standard =
            || format!("https://{name}{fips}.{}.{}", self.region, Partition::of_region(&self.region).dns_suffix());
        let endpoint = for_service.or(self.config.endpoint_url().map(str::to_owned)).unwrap_or_else(standard);
        format!("{}/", endpoint.trim_end_matches('/'))
    }
}

/// All that it takes to call one service. Unlike [`Aws`], it can be sent to another task.
#[derive(Clone, Debug)]
pub(crate) struct Line {
    service: Service,
    endpoint: String,
    signer: Signer,
    connector: SharedHttpConnector,
}

impl Line {
    /// One attempt. The path has no leading slash.
    pub async fn send(
        &self,
        operation: &'static str,
        (method, path): (&str, &str),
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<http::Response<String>, CallError> {
        let service = self.service.name;
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.endpoint))
            .header("content-length", body.len());
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut request = request.body(body).map_err(|error| unsendable(service, operation, &error))?;
        self.signer.sign(&mut request, (service, operation), Default::default())?;
        let outcome =
            tokio::time::timeout(ATTEMPT_TIMEOUT, exchange(&self.connector, request.map(SdkBody::from))).await;
        match outcome.unwrap_or_else(|_| Err("timed out".into())) {
            Ok(reply) => Ok(reply.map(|body| String::from_utf8_lossy(&body).into_owned())),
            Err(error) => Err(CallError {
                service,
                operation,
                fault: Fault::Unreachable,
                code: "NoReply".into(),
                message: causes(&*error),
            }),
        }
    }
}

pub(crate) fn has_root(xml: &str, name: &str) -> bool {
    let mut reader = quick_xml::Reader::from_str(xml);
    loop {
        match reader.read_event() {
            Ok(Event::Start(root) | Event::Empty(root)) => return root.local_name().as_ref() == name,
            Ok(Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
    }
}
use aws_smithy_runtime_api::client::http::SharedHttpConnector;
use quick_xml::events::Event;
