//! What fitout keeps of a release in a ConfigMap, since Helm's own record is a Secret, which no plan may read.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    base::{
        change::Change,
        names::{ObjectName, digest},
        secret::{ANOTHER, MASK},
    },
    kinds::manifest::{ObjectRef, Rank, account_of},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    #[default]
    Other,
    LoadBalancers,
    Karpenter,
    KarpenterDefinitions,
}

/// Format 1. Every later release must read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseRecord {
    pub release: ObjectName,
    pub standing: Standing,
    /// `None` until an install has succeeded.
    pub deployed: Option<Inputs>,
    /// The revision that fitout has begun, and not yet seen to succeed.
    pub applying: Option<u32>,
    pub workloads: Vec<Workload>,
    /// Its namespaces, definitions and volumes, which an uninstall would delete with all that is in them.
    pub holdings: Vec<ObjectRef>,
}

/// What decides when and whether it may go, once the file no longer says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub purpose: Purpose,
    pub depends_on: Vec<String>,
    pub before_compute: bool,
    pub is_adopted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inputs {
    pub chart: String,
    pub version: String,
    pub chart_digest: String,
    /// With their secrets masked.
    pub values: Value,
    /// Enough of a digest of those secrets to show that they have changed.
    pub secrets: String,
    /// Of the chart and all of the values.
    pub digest: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub object: ObjectRef,
    /// A digest of its pods' spec, as Helm left it.
    pub pods: String,
    pub account: Option<ObjectName>,
}

impl Workload {
    pub fn of(live: &Value) -> Self {
        let pods = digest(&[&live["spec"]["template"]["spec"].to_string()], 12);
        Self { object: ObjectRef::of(live), pods, account: account_of(live) }
    }
}

impl ReleaseRecord {
    pub fn new(release: &ObjectName, standing: &Standing) -> Self {
        let (release, standing) = (release.clone(), standing.clone());
        Self { release, standing, deployed: None, applying: None, workloads: Vec::new(), holdings: Vec::new() }
    }

    /// Once Helm has deployed `inputs` as `objects`.
    pub fn settled(self, inputs: &Inputs, objects: &[Value]) -> Self {
        let is_watched = |it: &&Value| ObjectRef::of(it).is_any_of("DaemonSet Deployment StatefulSet");
        let is_deleted = |it: &&Value| it["metadata"]["annotations"]["helm.sh/resource-policy"] != "keep";
        let holds = |it: &ObjectRef| it.rank() <= Rank::Definition || it.is_a_volume();
        Self {
            deployed: Some(inputs.clone()),
            applying: None,
            workloads: objects.iter().filter(is_watched).map(Workload::of).collect(),
            holdings: objects.iter().filter(is_deleted).map(ObjectRef::of).filter(holds).collect(),
            ..self
        }
    }
}

impl Inputs {
    pub fn changes_from(&self, old: Option<&Self>) -> Vec<Change> {
        let fields = |it: &Self| {
            let texts = [("chart", &it.chart), ("version", &it.version), ("digest", &it.chart_digest)];
            texts.map(|(field, text)| (field, Some(text.clone()).filter(|it| !it.is_empty())))
        };
        let before = old.cloned().unwrap_or(Self { values: serde_json::json!({}), ..Self::default() });
        let pairs = fields(&before).into_iter().zip(fields(self));
        let mut changes: Vec<Change> =
            pairs.flat_map(|((field, old), (_, new))| Change::between(field, old, new)).collect();
        changes.extend(Change::between("values", &before.values, &self.values));
        let is_hidden = before.secrets != self.secrets || (changes.is_empty() && before.digest != self.digest);
        changes.extend((old.is_some() && is_hidden).then(|| Change::new("values", MASK.into(), ANOTHER.into())));
        changes
    }
}
