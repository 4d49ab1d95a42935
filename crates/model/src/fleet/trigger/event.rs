//! Reading an event. Only its `account` and `source` are EventBridge's own word, so nothing else may choose the account.

use serde_json::{Value, json};
use strum::VariantArray;

use super::{cause, vending::Vended};
use crate::{
    base::{
        arn::is_account_id,
        member_role::MemberRole,
        ownership::{BLUEPRINT_TAG, CLUSTER_KEY},
        text::TextMap,
    },
    file::syntax,
    fleet::layout::Target,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The same for every delivery of it.
    pub id: String,
    /// The account that it came from.
    pub sender: String,
    /// When it happened, as RFC 3339.
    pub time: Option<String>,
    pub intent: Intent,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Intent {
    /// `tags` are those that the event shows. They are only for a rehearsal: the live cluster's decide.
    Cluster {
        target: Target,
        happening: Happening,
        tags: TextMap,
    },
    /// Look at every cluster of the sender in this region.
    Sweep {
        region: String,
    },
    Vended(Vended),
    /// An envelope, as an execution takes it.
    Requested(Value),
    /// A custom resource's request, relayed from another account.
    Stack(Value),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Happening {
    Created,
    Tagged,
    Upgraded { update: Option<String>, version: Option<String> },
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// No source says whether CloudTrail records EKS's tags as a map, or as pairs like other services'.
fn tags(value: &Value) -> TextMap {
    let members = value.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key.clone(), text(value)?)));
    let pairs = value.as_array().into_iter().flatten().filter_map(|it| text(&it["key"]).zip(text(&it["value"])));
    members.chain(pairs).collect()
}

impl Event {
    /// The error says why the event is none of fitout's business.
    pub fn read(event: &Value) -> Result<Self, String> {
        let (detail, region) = (
            &event["detail"],
            text(&event["region"]).filter(|it| syntax::is_region(it)).ok_or("the event has no `region`")?,
        );
        let sender = text(&event["account"]).filter(|it| is_account_id(it)).ok_or("the event has no `account`")?;
        let intent =
            match (event["source"].as_str().unwrap_or_default(), event["detail-type"].as_str().unwrap_or_default()) {
                ("aws.eks", "AWS API Call via CloudTrail") => cluster_call(detail, &sender, region)?,
                ("aws.events", "Scheduled Event") => Intent::Sweep { region },
                ("aws.controltower", "AWS Service Event via CloudTrail") => Intent::Vended(Vended::read(detail)?),
                (_, "fitout Run Requested") => Intent::Requested(requested(detail, &sender, &region)),
                (_, "fitout Stack Request") => Intent::Stack(
                    serde_json::from_str(detail["body"].as_str().unwrap_or_default()).unwrap_or(detail["body"].clone()),
                ),
                (source, kind) => return Err(format!("no rule is for `{kind}` events from `{source}`")),
            };
        // A sender that retries gets a new event id each time, so it may give an id of its own.
        let id = [&detail["eventID"], &detail["requestId"], &event["id"]]
            .into_iter()
            .find_map(text)
            .unwrap_or(event.to_string());
        Ok(Self {
            id: format!("{sender}/{id}"),
            sender,
            time: text(&detail["eventTime"]).or(text(&event["time"])),
            intent,
        })
    }
}

fn requested(detail: &Value, sender: &str, region: &str) -> Value {
    let mut members = detail.as_object().cloned().unwrap_or_default();
    members.remove("requestId");
    members.entry("account").or_insert(json!(sender));
    if members.contains_key("blueprint") {
        members.entry("region").or_insert(json!(region));
    }
    members.insert("cause".into(), json!(cause::REQUESTED));
    members.into()
}

fn cluster_call(detail: &Value, account: &str, region: String) -> Result<Intent, String> {
    if let Some(code) = detail["errorCode"].as_str() {
        return Err(format!("the call failed with {code}"));
    }
    let (request, response) = (&detail["requestParameters"], &detail["responseElements"]);
    let tags: TextMap = tags(&request["tags"]).into_iter().chain(tags(&response["cluster"]["tags"])).collect();
    let caller = detail["userIdentity"]["arn"].as_str().unwrap_or_default();
    let is_a_member_role =
        MemberRole::VARIANTS.iter().any(|role| caller.contains(&format!(":assumed-role/{}/", role.name())));
    if is_a_member_role || tags.contains_key(CLUSTER_KEY) {
        return Err("fitout made the call itself".into());
    }

    let named = text(&request["name"]).or(text(&request["clusterName"])).or(text(&response["cluster"]["name"]));
    let (cluster, happening) = match detail["eventName"].as_str().unwrap_or_default() {
        "CreateCluster" => (named, Happening::Created),
        "UpdateClusterVersion" => {
            (named, Happening::Upgraded { update: text(&response["update"]["id"]), version: text(&request["version"]) })
        }
        "TagResource" if tags.contains_key(BLUEPRINT_TAG) => {
            // CloudTrail shows a path parameter as it was sent.
            let arn = request["resourceArn"].as_str().unwrap_or_default().replace("%3A", ":").replace("%2F", "/");
            let name = arn
                .split_once(&format!(":eks:{region}:{account}:cluster/"))
                .ok_or("what was tagged is no cluster of this account and region")?
                .1;
            (Some(name.to_owned()), Happening::Tagged)
        }
        "TagResource" => return Err(format!("the call did not set the tag {BLUEPRINT_TAG}")),
        other => return Err(format!("no rule is for the call `{other}`")),
    };
    let cluster = cluster.filter(|name| syntax::is_cluster_name(name)).ok_or("the event names no cluster")?;
    Ok(Intent::Cluster { target: Target { cluster, account: account.into(), region }, happening, tags })
}
