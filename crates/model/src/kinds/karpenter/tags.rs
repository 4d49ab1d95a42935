//! The tag by which a node class finds subnets and security groups. fitout only adds it, and takes back only its own.

use serde::{Deserialize, Serialize};
use strum::AsRefStr;

use crate::{
    base::{
        change::{Change, Impact},
        cluster::Cluster,
        kind::{Kind, TaskId},
        text::TextMap,
    },
    engine::{
        decision::{Decision, Situation, Verdict},
        resource::{Effects, Removal, Resource, Step},
    },
};

pub const DISCOVERY_TAG: &str = "karpenter.sh/discovery";
/// Beside it, this names the cluster for which fitout set it.
pub const OWNER_TAG: &str = "fitout:set:discovery";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiscoveryTag {
    /// The id of a subnet or a security group.
    pub resource: String,
    /// `None` to take it off.
    pub value: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum TagStep {
    CreateTags { resource: String, tags: TextMap, changes: Vec<Change> },
    DeleteTags(String),
}

impl Step for TagStep {
    fn effects(&self) -> Effects {
        match self {
            Self::CreateTags { changes, .. } => Effects::of(changes.clone()),
            Self::DeleteTags(_) => Effects::deletion(Impact::Deletes),
        }
    }
}

pub fn is_fitouts(tags: &TextMap, cluster: &Cluster) -> bool {
    tags.get(OWNER_TAG).is_some_and(|owner| owner == cluster.owner().tag_value())
}

impl DiscoveryTag {
    /// The security group of a new cluster has no id yet.
    pub fn id(&self, cluster: &Cluster) -> TaskId {
        let is_the_clusters = cluster.security_group.as_ref() == Some(&self.resource);
        Kind::DiscoveryTag.named(if is_the_clusters { "cluster security group" } else { &self.resource })
    }
}

impl Resource for DiscoveryTag {
    /// The resource's values of those two tags.
    type Live = TextMap;
    type Step = TagStep;
    type Memory = ();

    fn decide(&self, live: &TextMap, (): &(), Situation { cluster, .. }: &Situation) -> Verdict<TagStep> {
        let (has, is_ours) = (live.get(DISCOVERY_TAG), is_fitouts(live, cluster));
        let step = match &self.value {
            None => is_ours.then(|| self.deletion()),
            Some(value) if has == Some(value) || (has.is_some() && !is_ours) => None,
            Some(value) => Some(TagStep::CreateTags {
                resource: self.resource.clone(),
                tags: [(DISCOVERY_TAG.into(), value.clone()), (OWNER_TAG.into(), cluster.owner().tag_value().into())]
                    .into(),
                changes: Change::between(&format!("tags.{DISCOVERY_TAG}"), has, value),
            }),
        };
        Decision::act_or_ready(Vec::from_iter(step)).into()
    }
}

impl Removal for DiscoveryTag {
    fn deletion(&self) -> TagStep {
        TagStep::DeleteTags(self.resource.clone())
    }
}
