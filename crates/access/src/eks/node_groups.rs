//! Managed node groups and Fargate profiles.

use std::collections::BTreeMap;

use aws_sdk_eks::types::{
    self, AmiTypes, CapacityTypes, FargateProfileSelector, LaunchTemplateSpecification, NodeRepairConfig,
    NodeRepairConfigOverrides, NodegroupScalingConfig, NodegroupUpdateConfig, TaintEffect,
};
use fitout_model::{
    call::CallError,
    desired::{DesiredGroup, DesiredProfile},
    live::{LiveGroup, LiveProfile, TemplateVersion},
    observed::Answer,
    spec::{Effect, Repair, Selector, Sizes, Taint},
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
        let which = LaunchTemplateSpecification::builder();
        let which = if template.is_by_id() { which.id(&template.name) } else { which.name(&template.name) };
        let request = self
            .eks
            .create_nodegroup()
            .cluster_name(&self.cluster)
            .nodegroup_name(&group.name)
            .client_request_token(token);
        request
            .node_role(group.role.to_string())
            .set_subnets(Some(group.subnets.clone()))
            .set_ami_type(group.ami_type.as_deref().map(AmiTypes::from))
            .set_release_version(group.release_version.clone())
            .set_instance_types(Some(group.instance_types.clone()).filter(|types| !types.is_empty()))
            .capacity_type(CapacityTypes::from(group.capacity_type.as_str()))
            .set_update_config(group.update_config.map(|it| {
                NodegroupUpdateConfig::builder()
                    .set_max_unavailable(it.max_unavailable)
                    .set_max_unavailable_percentage(it.max_unavailable_percentage)
                    .build()
            }))
            .set_node_repair_config(group.repair.as_ref().map(repair_to_api))
            .scaling_config(NodegroupScalingConfig::builder().min_size(min).desired_size(desired).max_size(max).build())
            .launch_template(which.version(&template.version).build())
            .set_labels(unsorted(&group.labels))
            .set_taints((!group.taints.is_empty()).then(|| group.taints.iter().map(taint_to_api).collect()))
            .set_tags(unsorted(&group.tags))
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub(crate) async fn fargate_profiles(&self) -> Result<BTreeMap<String, LiveProfile>, CallError> {
        let names = self
            .eks
            .list_fargate_profiles()
            .cluster_name(&self.cluster)
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await;
        describe_each(names.or_call_error()?, async |name| self.fargate_profile(name).await).await
    }

    pub async fn fargate_profile(&self, name: &str) -> Answer<LiveProfile> {
        let request = self.eks.describe_fargate_profile().cluster_name(&self.cluster).fargate_profile_name(name);
        let Some(live) = if_found(request.send().await.or_call_error())?.and_then(|reply| reply.fargate_profile) else {
            return Ok(None);
        };
        let selector = |it: &FargateProfileSelector| Selector {
            namespace: it.namespace().unwrap_or_default().into(),
            labels: sorted(it.labels()),
        };
        let mut selectors: Vec<Selector> = live.selectors().iter().map(selector).collect();
        selectors.sort();
        let issues = live
            .health()
            .map_or(&[][..], |health| health.issues())
            .iter()
            .map(|each| issue(each.code(), each.message()))
            .collect();
        Ok(Some(LiveProfile { status: status(live.status()), issues, selectors, tags: sorted(live.tags()) }))
    }

    pub(crate) async fn create_fargate_profile(&self, profile: &DesiredProfile, token: &str) -> Result<(), CallError> {
        let selector = |it: &Selector| {
            FargateProfileSelector::builder().namespace(&it.namespace).set_labels(unsorted(&it.labels)).build()
        };
        let request = self
            .eks
            .create_fargate_profile()
            .cluster_name(&self.cluster)
            .fargate_profile_name(&profile.name)
            .client_request_token(token);
        request
            .pod_execution_role_arn(profile.role.to_string())
            .set_subnets(Some(profile.subnets.clone()))
            .set_selectors(Some(profile.selectors.iter().map(selector).collect()))
            .set_tags(unsorted(&profile.tags))
            .send()
            .await
            .or_call_error()
            .map(drop)
    }
}

fn repair_to_api(repair: &Repair) -> NodeRepairConfig {
    let overrides = repair.node_repair_config_overrides.iter().map(|it| {
        NodeRepairConfigOverrides::builder()
            .set_node_monitoring_condition(it.node_monitoring_condition.clone())
            .set_node_unhealthy_reason(it.node_unhealthy_reason.clone())
            .set_min_repair_wait_time_mins(it.min_repair_wait_time_mins)
            .set_repair_action(it.repair_action.as_deref().map(types::RepairAction::from))
            .build()
    });
    NodeRepairConfig::builder()
        .set_enabled(repair.enabled)
        .set_max_unhealthy_node_threshold_count(repair.max_unhealthy_node_threshold_count)
        .set_max_unhealthy_node_threshold_percentage(repair.max_unhealthy_node_threshold_percentage)
        .set_max_parallel_nodes_repaired_count(repair.max_parallel_nodes_repaired_count)
        .set_max_parallel_nodes_repaired_percentage(repair.max_parallel_nodes_repaired_percentage)
        .set_node_repair_config_overrides(Some(overrides.collect::<Vec<_>>()).filter(|list| !list.is_empty()))
        .build()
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
