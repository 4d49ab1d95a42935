//! Managed node groups.

use std::collections::BTreeMap;

use aws_sdk_eks::types::{
    self, AmiTypes, CapacityTypes, LaunchTemplateSpecification, NodeRepairConfig, NodeRepairConfigOverrides,
    NodegroupScalingConfig, NodegroupUpdateConfig, TaintEffect, UpdateLabelsPayload, UpdateTaintsPayload,
};
use fitout_model::{
    base::{call::CallError, status::LiveUpdate},
    engine::questions::Answer,
    kinds::node_group::{
        DesiredGroup, Effect, GroupRoll, GroupUpdate, LiveGroup, RemoteAccess, Repair, RepairOverride, Sizes, Taint,
        TemplateVersion, UpdateConfig,
    },
};

use super::{describe_each, described, issue, promised, role, sorted, status, unsorted, verdict};
use crate::{
    clients::paging::listing,
    environment::Aws,
    error::{OrCallError, missing},
};

impl Aws {
    pub async fn node_groups(&self) -> Result<BTreeMap<String, LiveGroup>, CallError> {
        let request = || self.eks.list_nodegroups().cluster_name(&self.cluster);
        let names = listing!(
            ("eks", "ListNodegroups"),
            request(),
            set_next_token,
            |it| (it.nodegroups, it.next_token),
            String::clone
        );
        describe_each(names.await?, async |name| self.node_group(name).await).await
    }

    pub async fn node_group(&self, name: &str) -> Answer<LiveGroup> {
        const READ: &str = "DescribeNodegroup";
        let request = self.eks.describe_nodegroup().cluster_name(&self.cluster).nodegroup_name(name);
        let Some(live) = described(READ, request.send().await.or_call_error(), |reply| reply.nodegroup)? else {
            return Ok(None);
        };
        let size = |read: fn(&NodegroupScalingConfig) -> Option<i32>| {
            promised(READ, "the group's sizes", live.scaling_config().and_then(read))
        };
        let issues = live.health().map_or(&[][..], |health| health.issues());
        let template = live.launch_template().and_then(|it| Some(TemplateVersion::by_name(it.name()?, it.version()?)));
        Ok(Some(LiveGroup {
            status: status(READ, live.status())?,
            failed_instances: issues.iter().flat_map(|each| each.resource_ids()).cloned().collect(),
            issues: issues.iter().map(|each| issue(each.code(), each.message())).collect(),
            sizes: Sizes {
                min: size(|it| it.min_size)?,
                desired: size(|it| it.desired_size)?,
                max: size(|it| it.max_size)?,
            },
            instance_types: live.instance_types().to_vec(),
            arn: live.nodegroup_arn().unwrap_or_default().into(),
            created_at: live.created_at().map(|time| time.secs()),
            capacity_type: live.capacity_type().map_or("ON_DEMAND", CapacityTypes::as_str).into(),
            ami_type: live.ami_type().map_or("", AmiTypes::as_str).into(),
            subnets: live.subnets().to_vec(),
            version: live.version().unwrap_or_default().into(),
            release_version: live.release_version().unwrap_or_default().into(),
            update_config: live
                .update_config()
                .filter(|it| it.max_unavailable.or(it.max_unavailable_percentage).is_some())
                .map(|it| UpdateConfig {
                    max_unavailable: it.max_unavailable,
                    max_unavailable_percentage: it.max_unavailable_percentage,
                }),
            update_strategy: live.update_config().and_then(|it| Some(it.update_strategy()?.as_str().into())),
            repair: live.node_repair_config().map(repair_from_api),
            template_id: live.launch_template().and_then(|it| it.id.clone()),
            disk_size: live.disk_size(),
            ssh: live.remote_access().and_then(|it| {
                Some(RemoteAccess { key: it.ec2_ssh_key()?.into(), sources: it.source_security_groups().to_vec() })
            }),
            scaling_group: live.resources().and_then(|it| it.auto_scaling_groups().first()?.name.clone()),
            labels: sorted(live.labels()),
            taints: live.taints().iter().map(taint_from_api).collect(),
            tags: sorted(live.tags()),
            role: role(READ, live.node_role())?,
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
            .set_ami_type(group.ami_type.as_deref().map(AmiTypes::from))
            .set_release_version(group.release_version.clone())
            .set_instance_types(Some(group.instance_types.clone()).filter(|types| !types.is_empty()))
            .capacity_type(CapacityTypes::from(group.capacity_type.as_str()))
            .set_update_config(group.update_config.map(|config| update_config_to_api(config, None)))
            .set_node_repair_config(group.repair.as_ref().map(repair_to_api))
            .scaling_config(NodegroupScalingConfig::builder().min_size(min).desired_size(desired).max_size(max).build())
            .launch_template(template_to_api(template))
            .set_labels(unsorted(&group.labels))
            .set_taints((!group.taints.is_empty()).then(|| group.taints.iter().map(taint_to_api).collect()))
            .set_tags(unsorted(&group.tags))
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub async fn node_group_update(&self, group: &str, id: &str) -> Answer<LiveUpdate> {
        verdict(self.eks.describe_update().name(&self.cluster).nodegroup_name(group).update_id(id)).await
    }

    /// Returns the update's id.
    pub(crate) async fn update_node_group(&self, update: &GroupUpdate, token: &str) -> Result<String, CallError> {
        let taints = |taints: &[Taint]| (!taints.is_empty()).then(|| taints.iter().map(taint_to_api).collect());
        let labels = (!update.labels.is_empty() || !update.removed_labels.is_empty()).then(|| {
            let removed = Some(update.removed_labels.clone()).filter(|keys| !keys.is_empty());
            UpdateLabelsPayload::builder()
                .set_add_or_update_labels(unsorted(&update.labels))
                .set_remove_labels(removed)
                .build()
        });
        let taints = (!update.taints.is_empty() || !update.removed_taints.is_empty()).then(|| {
            UpdateTaintsPayload::builder()
                .set_add_or_update_taints(taints(&update.taints))
                .set_remove_taints(taints(&update.removed_taints))
                .build()
        });
        let scaling = (update.range.is_some() || update.desired_size.is_some()).then(|| {
            let (min, max) = update.range.unzip();
            NodegroupScalingConfig::builder()
                .set_min_size(min)
                .set_max_size(max)
                .set_desired_size(update.desired_size)
                .build()
        });
        let request = self
            .eks
            .update_nodegroup_config()
            .cluster_name(&self.cluster)
            .nodegroup_name(&update.name)
            .client_request_token(token);
        let request = request.set_labels(labels).set_taints(taints).set_scaling_config(scaling);
        let request = request
            .set_update_config(
                update.update_config.map(|config| update_config_to_api(config, update.update_strategy.as_deref())),
            )
            .set_node_repair_config(update.repair.as_ref().map(repair_to_api));
        let reply = request.send().await.or_call_error()?;
        reply.update.and_then(|update| update.id).ok_or_else(|| missing("eks", "UpdateNodegroupConfig", "an update id"))
    }

    /// Returns the update's id.
    pub(crate) async fn roll_node_group(&self, roll: &GroupRoll, token: &str) -> Result<String, CallError> {
        let request = self
            .eks
            .update_nodegroup_version()
            .cluster_name(&self.cluster)
            .nodegroup_name(&roll.name)
            .client_request_token(token);
        let request = request.set_version(roll.version.clone()).set_release_version(roll.release_version.clone());
        let reply = request
            .set_launch_template(roll.template.as_ref().map(template_to_api))
            .force(roll.force)
            .send()
            .await
            .or_call_error()?;
        reply
            .update
            .and_then(|update| update.id)
            .ok_or_else(|| missing("eks", "UpdateNodegroupVersion", "an update id"))
    }

    pub(crate) async fn delete_node_group(&self, name: &str) -> Result<(), CallError> {
        self.eks
            .delete_nodegroup()
            .cluster_name(&self.cluster)
            .nodegroup_name(name)
            .send()
            .await
            .or_call_error()
            .map(drop)
    }
}

/// EKS refuses an id and a name together.
fn template_to_api(template: &TemplateVersion) -> LaunchTemplateSpecification {
    let which = LaunchTemplateSpecification::builder().version(&template.version);
    if template.is_by_id { which.id(&template.name) } else { which.name(&template.name) }.build()
}

fn update_config_to_api(config: UpdateConfig, strategy: Option<&str>) -> NodegroupUpdateConfig {
    NodegroupUpdateConfig::builder()
        .set_update_strategy(strategy.map(Into::into))
        .set_max_unavailable(config.max_unavailable)
        .set_max_unavailable_percentage(config.max_unavailable_percentage)
        .build()
}

fn repair_from_api(repair: &NodeRepairConfig) -> Repair {
    let read_override = |it: &NodeRepairConfigOverrides| RepairOverride {
        node_monitoring_condition: it.node_monitoring_condition.clone(),
        node_unhealthy_reason: it.node_unhealthy_reason.clone(),
        min_repair_wait_time_mins: it.min_repair_wait_time_mins,
        repair_action: it.repair_action().map(|action| action.as_str().into()),
    };
    Repair {
        enabled: repair.enabled,
        max_unhealthy_node_threshold_count: repair.max_unhealthy_node_threshold_count,
        max_unhealthy_node_threshold_percentage: repair.max_unhealthy_node_threshold_percentage,
        max_parallel_nodes_repaired_count: repair.max_parallel_nodes_repaired_count,
        max_parallel_nodes_repaired_percentage: repair.max_parallel_nodes_repaired_percentage,
        node_repair_config_overrides: repair.node_repair_config_overrides().iter().map(read_override).collect(),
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
