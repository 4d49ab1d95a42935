//! A thin client for EC2's query protocol. The SDK's EC2 crate would double the build for a handful of calls.

use fitout_model::base::{call::CallError, text::TextMap};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    clients::{
        paging, retry,
        thin::{FORM, Service, has_root, query_failure},
    },
    environment::Aws,
    error::missing,
};

const SERVICE: &str = "ec2";
const EC2: Service = Service { name: SERVICE, id: "EC2" };

/// EC2 wraps every list's members in `<item>`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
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
        alias = "subnetSet",
        alias = "routeTableSet",
        alias = "vpcSet",
        alias = "vpcEndpointSet",
        alias = "keySet",
        alias = "tagSet",
        alias = "securityGroupInfo",
        alias = "reservationSet",
        alias = "instanceTypeSet",
        alias = "launchTemplateVersionSet",
        alias = "launchTemplates",
        alias = "networkInterfaceSet",
        alias = "instanceTypeOfferingSet",
        alias = "capacityReservationSet",
        alias = "availabilityZoneInfo",
        alias = "serviceDetailSet",
        alias = "placementGroupSet"
    )]
    set: Items<T>,
    next_token: Option<String>,
}

pub fn parameters<const N: usize>(pairs: [(&str, &str); N]) -> TextMap {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// Filters with one value each.
pub fn filters<'t>(pairs: impl IntoIterator<Item = (&'t str, &'t str)>) -> TextMap {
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
        parameters: TextMap,
        id_of: impl Fn(&T) -> String,
    ) -> Result<Vec<T>, CallError> {
        let page = async |token: Option<String>| {
            let parameters = parameters.clone().into_iter().chain(token.map(|token| ("NextToken".into(), token)));
            let page: Page<T> = quick_xml::de::from_str(&self.ec2_call(action, &parameters.collect()).await?)
                .map_err(|error| missing(SERVICE, action, &format!("the expected XML: {error}")))?;
            Ok((Some(page.set.item), page.next_token))
        };
        paging::whole((SERVICE, action), id_of, page).await
    }

    pub(super) async fn ec2_call(&self, action: &'static str, parameters: &TextMap) -> Result<String, CallError> {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", action), ("Version", "2016-11-15")])
            .extend_pairs(parameters)
            .finish();
        retry::with_jitter(|error, _| error.is_transient(), async || self.send(action, form.clone()).await).await
    }

    async fn send(&self, operation: &'static str, form: String) -> Result<String, CallError> {
        let (status, body) = self.post(EC2, operation, &[FORM], form).await?;
        if status >= 300 {
            return Err(query_failure(EC2, operation, status, &body));
        }
        let root = format!("{operation}Response");
        if has_root(&body, &root) { Ok(body) } else { Err(missing(SERVICE, operation, &root)) }
    }
}
