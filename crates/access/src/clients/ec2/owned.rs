//! Finding and deleting what fitout made in EC2.

use fitout_model::{
    base::{
        call::CallError,
        ownership::{CLUSTER_KEY, Owner},
    },
    kinds::node_group::{Ec2Item, Ec2Kind},
};
use serde::Deserialize;

use super::{
    Tag,
    query::{Items, filters, parameters},
};
use crate::{environment::Aws, error::if_found};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    #[serde(alias = "launchTemplateId", alias = "keyPairId", alias = "groupId", alias = "networkInterfaceId")]
    id: String,
    #[serde(default, alias = "launchTemplateName", alias = "keyName", alias = "groupName")]
    name: String,
    #[serde(default)]
    tag_set: Items<Tag>,
}

impl Item {
    fn id(&self) -> String {
        self.id.clone()
    }
}

/// The actions that describe and delete one, and their member for its id.
fn api_of(kind: Ec2Kind) -> [&'static str; 3] {
    match kind {
        Ec2Kind::LaunchTemplate => ["DescribeLaunchTemplates", "DeleteLaunchTemplate", "LaunchTemplateId"],
        Ec2Kind::KeyPair => ["DescribeKeyPairs", "DeleteKeyPair", "KeyPairId"],
        Ec2Kind::SecurityGroup => ["DescribeSecurityGroups", "DeleteSecurityGroup", "GroupId"],
        Ec2Kind::PlacementGroup => ["DescribePlacementGroups", "DeletePlacementGroup", "GroupName"],
    }
}

impl Aws {
    pub(crate) async fn tagged_in_ec2(&self, kind: Ec2Kind) -> Result<Vec<Ec2Item>, CallError> {
        let [action, ..] = api_of(kind);
        let owner = Owner::new(&self.region, &self.cluster);
        let items: Vec<Item> = self
            .ec2_list(action, filters([(format!("tag:{CLUSTER_KEY}").as_str(), owner.tag_value())]), Item::id)
            .await?;
        let item = |Item { id, name, tag_set }| Ec2Item {
            // EC2 deletes a placement group only by its name.
            id: if kind == Ec2Kind::PlacementGroup { name.clone() } else { id },
            name,
            tags: tag_set.item.into_iter().map(|tag| (tag.key, tag.value)).collect(),
        };
        // What is deleted must not rest on a filter alone.
        Ok(items.into_iter().map(item).filter(|item| owner.created(&item.tags)).collect())
    }

    pub(crate) async fn is_in_ec2(&self, kind: Ec2Kind, id: &str) -> Result<bool, CallError> {
        let [action, _, member] = api_of(kind);
        if kind == Ec2Kind::PlacementGroup {
            return Ok(!self.ec2_list(action, filters([("group-name", id)]), Item::id).await?.is_empty());
        }
        let items = self.ec2_list(action, parameters([(&format!("{member}.1"), id)]), Item::id).await;
        Ok(if_found(items)?.into_iter().flatten().any(|item| item.id == id))
    }

    pub(crate) async fn delete_in_ec2(&self, kind: Ec2Kind, id: &str) -> Result<(), CallError> {
        let [_, action, member] = api_of(kind);
        self.ec2_call(action, &parameters([(member, id)])).await.map(drop)
    }

    /// The ids of the CNI's network interfaces that are attached to nothing.
    pub async fn detached_interfaces(&self) -> Result<Vec<String>, CallError> {
        let filters = filters([("tag:cluster.k8s.amazonaws.com/name", self.cluster.as_str()), ("status", "available")]);
        Ok(self
            .ec2_list("DescribeNetworkInterfaces", filters, Item::id)
            .await?
            .into_iter()
            .map(|item| item.id)
            .collect())
    }
}
