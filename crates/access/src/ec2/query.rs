//! A thin client for EC2's query protocol. The SDK's EC2 crate would double the build for a handful of calls.

use aws_smithy_runtime_api::client::{http::HttpConnector, orchestrator::HttpRequest};
use aws_smithy_types::body::SdkBody;
use aws_types::service_config::ServiceConfigKey;
use fitout_model::{
    TextMap,
    arn::Partition,
    call::{CallError, Fault},
};
use http_body_util::BodyExt;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    Aws,
    environment::ATTEMPT_TIMEOUT,
    error::{causes, classify, missing},
    retry,
    signing::unsendable,
};

const SERVICE: &str = "ec2";

/// EC2 wraps every list's members in `<item>`.
#[derive(Debug, Deserialize)]
pub struct Items<T> {
    #[serde(default = "Vec::new")]
    pub item: Vec<T>,
}

impl<T> Default for Items<T> {
    fn default() -> Self {
        Self { item: Vec::new() }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    #[serde(
        default = "Items::default",
        alias = "subnetSet",
        alias = "routeTableSet",
        alias = "vpcSet",
        alias = "vpcEndpointSet",
        alias = "keySet",
        alias = "securityGroupInfo",
        alias = "reservationSet",
        alias = "instanceTypeSet",
        alias = "launchTemplateVersionSet",
        alias = "launchTemplates",
        alias = "networkInterfaceSet"
    )]
    set: Items<T>,
    next_token: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Failure {
    errors: Option<Box<Failure>>,
    error: Option<Box<Failure>>,
    code: Option<String>,
    message: String,
}

pub fn parameters<const N: usize>(pairs: [(&str, &str); N]) -> TextMap {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// Filters with one value each.
pub fn filters<const N: usize>(pairs: [(&str, &str); N]) -> TextMap {
    let members = |(index, (name, value)): (usize, (&str, &str))| {
        [("Name", name), ("Value.1", value)]
            .map(|(member, text)| (format!("Filter.{}.{member}", index + 1), text.to_owned()))
    };
    pairs.into_iter().enumerate().flat_map(members).collect()
}

impl Aws {
    /// Every page of a Describe call.
    pub(super) async fn ec2_list<T: DeserializeOwned>(
        &self,
        action: &'static str,
        mut parameters: TextMap,
    ) -> Result<Vec<T>, CallError> {
        let mut items = Vec::new();
        loop {
            let body = self.ec2_call(action, &parameters).await?;
            let page: Page<T> = quick_xml::de::from_str(&body)
                .map_err(|error| missing(SERVICE, action, &format!("the expected XML: {error}")))?;
            items.extend(page.set.item);
            match page.next_token.filter(|token| !token.is_empty()) {
                Some(token) => parameters.insert("NextToken".into(), token),
                None => return Ok(items),
            };
        }
    }

    pub(super) async fn ec2_call(&self, action: &'static str, parameters: &TextMap) -> Result<String, CallError> {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", action), ("Version", "2016-11-15")])
            .extend_pairs(parameters)
            .finish();
        retry::with_jitter(|error, _| error.may_pass(), async || self.send(action, form.clone()).await).await
    }

    async fn send(&self, operation: &'static str, form: String) -> Result<String, CallError> {
        let request = http::Request::post(self.ec2_endpoint())
            .header("content-type", "application/x-www-form-urlencoded")
            .header("content-length", form.len());
        let mut request = request.body(form).map_err(|error| unsendable(SERVICE, operation, &error))?;
        self.sign(&mut request, (SERVICE, operation), Default::default()).await?;
        let request = HttpRequest::try_from(request.map(SdkBody::from))
            .map_err(|error| unsendable(SERVICE, operation, &error))?;

        let failure = |fault: Fault, code: String, message: String| CallError {
            service: SERVICE,
            operation,
            fault,
            code,
            message,
        };
        let exchange = async {
            let response = self.connector.call(request).await.map_err(|error| causes(&error))?;
            let status = response.status();
            let body = response.into_body().collect().await.map_err(|error| error.to_string())?;
            Ok((status, String::from_utf8_lossy(&body.to_bytes()).into_owned()))
        };
        let outcome =
            tokio::time::timeout(ATTEMPT_TIMEOUT, exchange).await.unwrap_or_else(|_| Err("timed out".to_owned()));
        let (status, body) = outcome.map_err(|message| failure(Fault::Unreachable, "NoReply".into(), message))?;
        if status.is_success() {
            return Ok(body);
        }
        let reply: Failure = quick_xml::de::from_str(&body).unwrap_or_default();
        let Failure { code, message, .. } =
            *reply.errors.and_then(|errors| errors.error).or(reply.error).unwrap_or_default();
        let code = code.unwrap_or_else(|| format!("HTTP {status}"));
        Err(failure(classify(status.as_u16(), &code), code, message))
    }

    /// In the SDK's order: an endpoint set in code, then `AWS_ENDPOINT_URL_EC2` or the profile, then `AWS_ENDPOINT_URL`.
    fn ec2_endpoint(&self) -> String {
        let key =
            ServiceConfigKey::builder().service_id("EC2").env("AWS_ENDPOINT_URL").profile("endpoint_url").build().ok();
        let is_set_in_code = self.config.get_origin("endpoint_url").is_client_config();
        let for_ec2 = self
            .config
            .service_config()
            .filter(|_| !is_set_in_code)
            .zip(key)
            .and_then(|(config, key)| config.load_config(key));
        let fips =
            if self.config.use_fips() == Some(true) && !self.region.starts_with("us-gov-") { "-fips" } else { "" };
        let standard =
            || format!("https://ec2{fips}.{}.{}", self.region, Partition::of_region(&self.region).dns_suffix());
        let endpoint = for_ec2.or(self.config.endpoint_url().map(str::to_owned)).unwrap_or_else(standard);
        format!("{}/", endpoint.trim_end_matches('/'))
    }
}
