//! Finding and deleting what fitout made in EC2.

use fitout_model::{
    call::CallError,
    live::Ec2Item,
    ownership::{CLUSTER_KEY, Owner},
    removal::Ec2Kind,
};
use serde::Deserialize;

use super::{
    Tag,
    query::{Items, filters, parameters},
};
use crate::Aws;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Item {
    #[serde(alias = "launchTemplateId", alias = "keyPairId", alias = "groupId", alias = "networkInterfaceId")]
    id: String,
    #[serde(alias = "launchTemplateName", alias = "keyName", alias = "groupName")]
    name: String,
    tag_set: Items<Tag>,
}

impl Aws {
    pub(crate) async fn tagged_in_ec2(&self, kind: Ec2Kind) -> Result<Vec<Ec2Item>, CallError> {
        let action = match kind {
            Ec2Kind::LaunchTemplate => "DescribeLaunchTemplates",
            Ec2Kind::KeyPair => "DescribeKeyPairs",
            Ec2Kind::SecurityGroup => "DescribeSecurityGroups",
        };
        let owner = Owner::new(&self.region, &self.cluster);
        let items: Vec<Item> =
            self.ec2_list(action, filters([(&format!("tag:{CLUSTER_KEY}"), owner.tag_value())])).await?;
        let item = |Item { id, name, tag_set }| Ec2Item {
            id,
            name,
            tags: tag_set.item.into_iter().map(|tag| (tag.key, tag.value)).collect(),
        };
        // What is deleted must not rest on a filter alone.
        Ok(items.into_iter().map(item).filter(|item| owner.created(&item.tags)).collect())
    }

    pub(crate) async fn delete_in_ec2(&self, kind: Ec2Kind, id: &str) -> Result<(), CallError> {
        let (action, member) = match kind {
            Ec2Kind::LaunchTemplate => ("DeleteLaunchTemplate", "LaunchTemplateId"),
            Ec2Kind::KeyPair => ("DeleteKeyPair", "KeyPairId"),
            Ec2Kind::SecurityGroup => ("DeleteSecurityGroup", "GroupId"),
        };
        self.ec2_call(action, &parameters([(member, id)])).await.map(drop)
    }

    /// The ids of the CNI's network interfaces that are attached to nothing.
    pub async fn detached_interfaces(&self) -> Result<Vec<String>, CallError> {
        let filters = filters([("tag:cluster.k8s.amazonaws.com/name", &self.cluster), ("status", "available")]);
        Ok(self.ec2_list::<Item>("DescribeNetworkInterfaces", filters).await?.into_iter().map(|item| item.id).collect())
    }
}
