//! Managed node groups and Fargate profiles.

use std::collections::BTreeMap;

use aws_sdk_eks::types::{
    self, AmiTypes, CapacityTypes, LaunchTemplateSpecification, NodegroupScalingConfig, TaintEffect,
};
use fitout_model::{
    call::CallError,
    desired::DesiredGroup,
    live::{FargateProfile, LiveGroup, TemplateVersion},
    observed::Answer,
    spec::{Effect, Sizes, Taint},
};

use super::{describe_each, issue, sorted, status, unsorted};
use crate::{
    Aws,
    error::{OrCallError, if_found},
};

impl Aws {
    pub async fn node_groups(&self) -> Result<BTreeMap<String, LiveGroup>, CallError> {
        let names =
            self.eks.list_nodegroups().cluster_name(&self.cluster).into_paginator().items().send().try_collect().await;
        describe_each(names.or_call_error()?, async |name| self.node_group(name).await).await
    }

    pub async fn node_group(&self, name: &str) -> Answer<LiveGroup> {
        let request = self.eks.describe_nodegroup().cluster_name(&self.cluster).nodegroup_name(name);
        let Some(live) = if_found(request.send().await.or_call_error())?.and_then(|reply| reply.nodegroup) else {
            return Ok(None);
        };
        let size = |read: fn(&NodegroupScalingConfig) -> Option<i32>| live.scaling_config().and_then(read).unwrap_or(0);
        let issues = live.health().map_or(&[][..], |health| health.issues());
        let template = live
            .launch_template()
            .and_then(|it| Some(TemplateVersion { name: it.name.clone()?, version: it.version.clone()? }));
        Ok(Some(LiveGroup {
            status: status(live.status()),
            issues: issues.iter().map(|each| issue(each.code(), each.message())).collect(),
            sizes: Sizes {
                min: size(|it| it.min_size),
                desired: size(|it| it.desired_size),
                max: size(|it| it.max_size),
            },
            instance_types: live.instance_types().to_vec(),
            spot: live.capacity_type() == Some(&CapacityTypes::Spot),
            labels: sorted(live.labels()),
            taints: live.taints().iter().map(taint_from_api).collect(),
            tags: sorted(live.tags()),
            role: live.node_role().and_then(|arn| arn.parse().ok()),
            template,
        }))
    }

    pub(crate) async fn create_node_group(
        &self,
        group: &DesiredGroup,
        template: &TemplateVersion,
        token: &str,
    ) -> Result<(), CallError> {
        let Sizes { min, desired, max } = group.sizes;
        let request = self
            .eks
            .create_nodegroup()
            .cluster_name(&self.cluster)
            .nodegroup_name(&group.name)
            .client_request_token(token);
        request
            .node_role(group.role.to_string())
            .set_subnets(Some(group.subnets.clone()))
            .ami_type(AmiTypes::from(group.ami_type.as_str()))
            .set_instance_types(Some(group.instance_types.clone()))
            .capacity_type(if group.spot { CapacityTypes::Spot } else { CapacityTypes::OnDemand })
            .scaling_config(NodegroupScalingConfig::builder().min_size(min).desired_size(desired).max_size(max).build())
            .launch_template(
                LaunchTemplateSpecification::builder().name(&template.name).version(&template.version).build(),
            )
            .set_labels(unsorted(&group.labels))
            .set_taints((!group.taints.is_empty()).then(|| group.taints.iter().map(taint_to_api).collect()))
            .set_tags(unsorted(&group.tags))
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub(crate) async fn fargate_profiles(&self) -> Result<Vec<FargateProfile>, CallError> {
        let names = self
            .eks
            .list_fargate_profiles()
            .cluster_name(&self.cluster)
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await;
        let describe = async |name: &str| {
            let request = self.eks.describe_fargate_profile().cluster_name(&self.cluster).fargate_profile_name(name);
            let live = if_found(request.send().await.or_call_error())?.and_then(|reply| reply.fargate_profile);
            Ok(live.map(|live| FargateProfile {
                namespaces: live.selectors().iter().filter_map(|it| it.namespace.clone()).collect(),
            }))
        };
        Ok(describe_each(names.or_call_error()?, describe).await?.into_values().collect())
    }
}

fn taint_from_api(taint: &types::Taint) -> Taint {
    let effect = match taint.effect() {
        Some(TaintEffect::PreferNoSchedule) => Effect::PreferNoSchedule,
        Some(TaintEffect::NoExecute) => Effect::NoExecute,
        _ => Effect::NoSchedule,
    };
    Taint { key: taint.key().unwrap_or_default().into(), value: taint.value().unwrap_or_default().into(), effect }
}

fn taint_to_api(taint: &Taint) -> types::Taint {
    let effect = match taint.effect {
        Effect::PreferNoSchedule => TaintEffect::PreferNoSchedule,
        Effect::NoExecute => TaintEffect::NoExecute,
        Effect::NoSchedule => TaintEffect::NoSchedule,
    };
    let value = Some(taint.value.clone()).filter(|value| !value.is_empty());
    types::Taint::builder().key(&taint.key).set_value(value).effect(effect).build()
}
