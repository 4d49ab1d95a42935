//! The Auto Scaling group that EKS makes for a node group.

use fitout_model::{
    base::{call::CallError, ownership::Retag, text::TextMap},
    engine::questions::Answer,
    kinds::node_group::LiveScalingGroup,
};

use super::{ec2::parameters, thin::Service};
use crate::environment::Aws;

const API: (Service, &str) = (Service { name: "autoscaling", id: "Auto Scaling" }, "2011-01-01");

impl Aws {
    pub(crate) async fn scaling_group(&self, name: &str) -> Answer<LiveScalingGroup> {
        let reply = self
            .query(API, "DescribeAutoScalingGroups", parameters([("AutoScalingGroupNames.member.1", name)]))
            .await?;
        Ok(reply.all("DescribeAutoScalingGroupsResult/AutoScalingGroups/member").first().map(|it| LiveScalingGroup {
            name: name.into(),
            tags: it.tags(),
            suspended: it.all("SuspendedProcesses/member").into_iter().map(|it| it.text("ProcessName")).collect(),
        }))
    }

    pub(crate) async fn tag_scaling_group(&self, name: &str, retag: &Retag) -> Result<(), CallError> {
        let set = Vec::from_iter(retag.set.iter().map(|(key, value)| (key, Some(value))));
        let removed = Vec::from_iter(retag.remove.iter().map(|key| (key, None)));
        for (action, tags) in
            [("CreateOrUpdateTags", set), ("DeleteTags", removed)].into_iter().filter(|(_, tags)| !tags.is_empty())
        {
            let mut request = TextMap::new();
            for (number, (key, value)) in (1..).zip(tags) {
                let members = [("ResourceId", name), ("ResourceType", "auto-scaling-group"), ("Key", key)].into_iter();
                let members = members
                    .chain(value.into_iter().flat_map(|it| [("Value", it.as_str()), ("PropagateAtLaunch", "false")]));
                request
                    .extend(members.map(|(member, text)| (format!("Tags.member.{number}.{member}"), text.to_owned())));
            }
            self.query(API, action, request).await?;
        }
        Ok(())
    }

    /// `action` is SuspendProcesses or ResumeProcesses.
    pub(crate) async fn switch_processes(
        &self,
        action: &'static str,
        name: &str,
        processes: &[String],
    ) -> Result<(), CallError> {
        let mut request = parameters([("AutoScalingGroupName", name)]);
        request
            .extend((1..).zip(processes).map(|(number, it)| (format!("ScalingProcesses.member.{number}"), it.clone())));
        self.query(API, action, request).await.map(drop)
    }
}
