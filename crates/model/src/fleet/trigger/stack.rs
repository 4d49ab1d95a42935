//! A CloudFormation custom resource: what its request asks for, and an answer that CloudFormation will accept.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    base::text::shorten,
    fleet::{layout::Target, request::Request},
};

/// CloudFormation waits no longer than this.
const MAX_WAIT: f64 = 3600.0;
/// Time for the last look at the run, and for retrying the answer.
const MARGIN: f64 = 90.0;
const MAX_ANSWER: usize = 4096;
/// The id of a resource whose creation failed.
const NOTHING: &str = "fitout/none";
const PROPERTIES: [&str; 12] = [
    "ServiceToken",
    "ServiceTimeout",
    "Cluster",
    "Account",
    "Region",
    "Blueprint",
    "Spec",
    "SpecUri",
    "Variables",
    "Options",
    "DestroyOnDelete",
    "Revision",
];

/// What it takes to answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Caller {
    #[serde(rename = "ResponseURL")]
    pub response_url: String,
    pub stack_id: String,
    pub request_id: String,
    pub logical_resource_id: String,
    #[serde(default = "nothing")]
    pub physical_resource_id: String,
}

fn nothing() -> String {
    NOTHING.into()
}

impl Caller {
    /// The stack's account and region.
    pub fn home(&self) -> Target {
        let part = |index: usize| self.stack_id.split(':').nth(index).unwrap_or_default().to_owned();
        Target { cluster: String::new(), account: part(4), region: part(3) }
    }

    /// The JSON to send. A failure's `reason` is cut until the whole fits.
    pub fn answer(&self, run: Option<&str>, outcome: &Result<(), String>) -> String {
        let with = |longest: usize| {
            json!({
                "Status": if outcome.is_ok() { "SUCCESS" } else { "FAILED" },
                "Reason": outcome.as_ref().err().map(|reason| shorten(reason, longest)).unwrap_or_default(),
                "PhysicalResourceId": self.physical_resource_id, "StackId": self.stack_id, "RequestId": self.request_id,
                "LogicalResourceId": self.logical_resource_id, "Data": {"Run": run.unwrap_or_default()},
            })
            .to_string()
        };
        [3000, 1500, 500].into_iter().map(with).find(|answer| answer.len() <= MAX_ANSWER).unwrap_or_else(|| with(100))
    }

    /// Whether the URL has the form of CloudFormation's, so that a forged request cannot send the answer just anywhere.
    pub fn is_cloudformation(&self) -> bool {
        let host =
            self.response_url.strip_prefix("https://").and_then(|rest| rest.split('/').next()).unwrap_or_default();
        let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        let labels: Vec<&str> = host.split('.').collect();
        let is_s3 = matches!(labels[..], [bucket, service, ..] if bucket.starts_with("cloudformation-custom-resource-response-") && (service == "s3" || service.starts_with("s3-")));
        is_plain
            && is_s3
            && [".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu"].iter().any(|suffix| host.ends_with(suffix))
    }
}

/// The run that a request asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub input: Value,
    pub target: Target,
    pub seconds_to_answer: f64,
}

/// It changes only with the cluster, since CloudFormation deletes the old resource when it does.
pub fn physical_id(target: &Target) -> String {
    format!("fitout/{target}")
}

pub fn target_in(physical_id: &str) -> Option<Target> {
    let ["fitout", account, region, cluster] = physical_id.split('/').collect::<Vec<_>>()[..] else { return None };
    Some(Target { cluster: cluster.into(), account: account.into(), region: region.into() })
}

/// `None` if there is nothing to do, as for most deletes. The error is the reason to fail with.
pub fn order(request: &Value, caller: &Caller) -> Result<Option<Order>, String> {
    let properties = &request["ResourceProperties"];
    let is_delete = request["RequestType"] == "Delete";
    // CloudFormation turns every value into text.
    let destroys = [json!("true"), json!("True"), json!(true)].contains(&properties["DestroyOnDelete"]);
    if is_delete && (!destroys || caller.physical_resource_id == NOTHING) {
        return Ok(None);
    }
    if let Some(unknown) =
        properties.as_object().into_iter().flatten().map(|(key, _)| key).find(|key| !PROPERTIES.contains(&key.as_str()))
    {
        return Err(format!("`{unknown}` is not one of the properties {}", PROPERTIES[2..].join(", ")));
    }
    let home = caller.home();
    let (account, region) = (
        properties["Account"].as_str().unwrap_or(&home.account),
        properties["Region"].as_str().unwrap_or(&home.region),
    );
    let cluster = properties["Cluster"].as_str().ok_or("the property `Cluster` is missing")?;
    let mut options: Value = match &properties["Options"] {
        Value::Null => json!({}),
        text => serde_json::from_str(text.as_str().unwrap_or_default())
            .ok()
            .filter(Value::is_object)
            .ok_or("`Options` must be a JSON object, as text")?,
    };
    if let Some(members) = options.as_object_mut().filter(|_| !is_delete) {
        members.remove("deleteCluster");
    }
    let input = json!({
        "action": if is_delete { "destroy" } else { "apply" }, "cause": super::cause::STACK, "cluster": cluster, "account": account, "region": region,
        "blueprint": properties["Blueprint"], "spec": properties["Spec"], "specUri": properties["SpecUri"],
        "variables": properties["Variables"], "options": options,
    });
    Request::parse(&input).map_err(|problem| problem.message)?;
    let timeout = &properties["ServiceTimeout"];
    let timeout =
        timeout.as_f64().or(timeout.as_str().and_then(|text| text.parse().ok())).unwrap_or(MAX_WAIT).min(MAX_WAIT);
    Ok(Some(Order {
        input,
        target: Target { cluster: cluster.into(), account: account.into(), region: region.into() },
        seconds_to_answer: timeout - MARGIN.min(timeout / 2.0),
    }))
}
