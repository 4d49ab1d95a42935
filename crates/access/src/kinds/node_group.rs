//! Managed node groups, and what they launch from.

use fitout_model::{
    base::{call::CallError, cluster::Cluster, member_role::MemberRole, status::Status},
    engine::{
        decision::{Remains, Situation},
        progress::NodeCount,
        questions::Answer,
    },
    kinds::node_group::{
        AwaitedGroup, DesiredGroup, DesiredScalingGroup, DesiredTemplate, DrainStep, Ec2Kind, Ec2Removal, GroupHop,
        GroupReads, GroupRemains, GroupRemoval, GroupStep, GroupView, LaunchView, LiveGroup, LiveScalingGroup,
        ScalingStep, Template, TemplateVersion,
    },
};

use crate::{
    driver::{Asker, Clients, Driver, Perform, answer_each},
    environment::Aws,
};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut GroupReads) -> Result<usize, CallError> {
    let Asker { aws, cluster, .. } = asker;
    answer_each! { asker, reads,
        tagged_in_ec2: async |kind| aws.tagged_in_ec2(*kind).await.map(Some),
        instances: async |()| aws.instances().await.map(Some),
        key_pairs: async |name| aws.key_pair(name).await,
        placement_groups: async |name| Ok(aws.is_in_ec2(Ec2Kind::PlacementGroup, name).await?.then_some(())),
        scaling_groups: async |name| aws.scaling_group(name).await,
        offered: async |hardware| aws.instance_types_with(hardware).await.map(Some),
        security_groups: async |name| aws.security_group(&cluster.vpc_id, name).await,
        instance_types: async |name| aws.instance_kind(name).await,
        zones_offering: async |name| aws.zones_offering(name).await.map(Some),
        reservations: async |id| aws.reservation(id).await,
        image_releases: async |name| aws.public_parameter(name).await,
        templates: async |version| aws.template(version).await,
    }
}

impl Driver for AwaitedGroup {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, situation: &Situation<'_>) -> Result<GroupView, CallError> {
        let wanted = self.0.as_ref();
        let (name, running) = (&situation.id.name, wanted.and_then(|it| it.running.as_ref()));
        let mut view = observe(aws, name, running.map_or(&[], |it| &it.healthy_addons), situation).await?;
        let live = view.live.take();
        if live.as_ref().is_some_and(LiveGroup::may_be_retried) && wanted.is_some_and(|it| it.running.is_none()) {
            view.has_instances = !aws.instances().await?.of(name).is_empty();
        }
        if let Some(DesiredGroup { template: Template::Generated(template), running, .. }) = wanted {
            let may_roll = running.as_ref().is_some_and(|running| !running.keeps_template);
            if let Some(version) = live.as_ref().and_then(|live| live.template.as_ref()).filter(|_| may_roll) {
                view.in_use = aws.template(version).await?;
            }
            let is_outdated = may_roll && view.in_use.as_ref().is_none_or(|it| !it.has_content_of(template));
            if live.as_ref().is_none_or(|live| is_outdated && live.status != Status::Deleting) {
                view.launch = observe_launch(aws, template).await?;
            }
        }

        Ok(GroupView { live, ..view })
    }

    async fn count_nodes(
        &self,
        view: &GroupView,
        aws: &Aws,
        situation: &Situation<'_>,
        may_call_kubernetes: bool,
    ) -> Option<NodeCount> {
        count_nodes(&situation.id.name, view.live.as_ref()?, aws, situation, may_call_kubernetes).await
    }
}

impl Driver for GroupHop {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, situation: &Situation<'_>) -> Result<GroupView, CallError> {
        observe(aws, &self.name, &self.healthy_addons, situation).await
    }

    async fn count_nodes(
        &self,
        view: &GroupView,
        aws: &Aws,
        situation: &Situation<'_>,
        may_call_kubernetes: bool,
    ) -> Option<NodeCount> {
        count_nodes(&self.name, view.live.as_ref()?, aws, situation, may_call_kubernetes).await
    }
}

async fn observe(aws: &Aws, name: &str, addons: &[String], situation: &Situation<'_>) -> Result<GroupView, CallError> {
    let mut view = GroupView::default();
    if let Some(id) = &situation.progress.update_id {
        view.update = aws.node_group_update(name, id).await?;
    }
    view.live = aws.node_group(name).await?;
    if view.live.as_ref().is_some_and(|live| live.status != Status::Updating) {
        view.unhealthy_addons = super::addon::unhealthy(aws, addons).await?;
    }
    Ok(view)
}

async fn count_nodes(
    name: &str,
    live: &LiveGroup,
    aws: &Aws,
    situation: &Situation<'_>,
    may_call_kubernetes: bool,
) -> Option<NodeCount> {
    let (wanted, is_updating) = (live.sizes.desired.try_into().ok()?, live.status == Status::Updating);
    let ready = if may_call_kubernetes { aws.kubernetes(situation.cluster).ready_nodes(name).await.ok() } else { None };
    let instances = if is_updating || ready.is_none() { aws.instances().await.ok() } else { None };
    Some(NodeCount {
        up: ready.or(instances.as_ref().map(|it| it.of(name).len()))?,
        wanted,
        are_ready: ready.is_some(),
        members: instances.filter(|_| is_updating).and_then(|it| it.digest_of(name)),
        at: situation.now,
    })
}

async fn observe_launch(aws: &Aws, template: &DesiredTemplate) -> Result<LaunchView, CallError> {
    let mut view =
        LaunchView { latest: aws.template(&TemplateVersion::latest(&template.name)).await?, ..LaunchView::default() };
    if let Some(key) = &template.key {
        view.has_key = aws.key_pair(&key.name).await?.is_some();
    }
    if let Some(group) = &template.ssh_group {
        view.ssh_group = aws.security_group(&group.vpc, &group.name).await?;
    }
    if let Some(efa) = &template.efa {
        view.efa_group = aws.security_group(&efa.vpc, &efa.name).await?;
        view.has_placement_group = aws.is_in_ec2(Ec2Kind::PlacementGroup, &efa.name).await?;
    }
    Ok(view)
}

impl Driver for GroupRemoval {
    async fn observe(
        &self,
        aws: &Aws,
        clients: &Clients<'_>,
        situation: &Situation<'_>,
    ) -> Result<GroupRemains, CallError> {
        let group =
            aws.node_group(&self.name).await?.map(|it| Remains { status: it.status, issues: it.issues, tags: it.tags });
        let detached_interfaces =
            if group.is_none() && self.looks_for_interfaces { aws.detached_interfaces().await } else { Ok(Vec::new()) };
        let is_yet_to_go =
            situation.progress.attempts == 0 && group.as_ref().is_some_and(|it| it.status != Status::Deleting);
        let drain = match self.drains && is_yet_to_go {
            true => Some(
                clients
                    .acting_as(MemberRole::ServiceAccounts)
                    .await?
                    .kubernetes(situation.cluster)
                    .drain_view(&self.name)
                    .await?,
            ),
            false => None,
        };
        Ok(GroupRemains { group, drain, detached_interfaces })
    }
}

impl Driver for Ec2Removal {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Result<bool, CallError> {
        aws.is_in_ec2(self.kind, &self.id).await
    }
}

impl Perform for GroupStep {
    fn member_role(&self) -> Option<MemberRole> {
        matches!(self, Self::Drain(_)).then_some(MemberRole::ServiceAccounts)
    }

    async fn perform(&self, token: &str, aws: &Aws, cluster: &Cluster) -> Answer<String> {
        match self {
            Self::Drain(DrainStep::Cordon(nodes)) => aws.kubernetes(cluster).cordon(nodes, true).await?,
            Self::Drain(DrainStep::Uncordon { nodes, .. }) => aws.kubernetes(cluster).cordon(nodes, false).await?,
            Self::Drain(DrainStep::Evict { pods, .. }) => aws.kubernetes(cluster).evict(pods).await?,
            Self::ImportKey { key, tags } => aws.import_key(key, tags).await?,
            Self::CreateSshGroup { group, tags } => {
                aws.create_security_group(&group.name, &group.vpc, "SSH to a node group", tags).await?
            }
            Self::CreateEfaGroup { efa, tags } => {
                aws.create_security_group(&efa.name, &efa.vpc, "EFA within a node group", tags).await?
            }
            Self::OpenEfa { group_id, is_outbound } => {
                let action =
                    if *is_outbound { "AuthorizeSecurityGroupEgress" } else { "AuthorizeSecurityGroupIngress" };
                aws.write_rule(action, group_id, None, group_id).await?
            }
            Self::CreatePlacementGroup { name, tags } => aws.create_placement_group(name, tags).await?,
            Self::OpenSsh { group_id, sources } => aws.open_ssh(group_id, sources).await?,
            Self::WriteTemplate { name, description, data, tags, is_new } => {
                aws.write_template(name, description, data, is_new.then_some(tags), token).await?
            }
            Self::CreateNodeGroup { group, template, .. } => aws.create_node_group(group, template, token).await?,
            Self::Tag { arn, retag } => aws.tag_eks_resource(arn, retag).await?,
            Self::UpdateNodeGroup(update) => return aws.update_node_group(update, token).await.map(Some),
            Self::RollNodeGroup(roll) => return aws.roll_node_group(roll, token).await.map(Some),
            Self::DeleteNodeGroup(name) => aws.delete_node_group(name).await?,
            Self::DeleteInEc2 { kind, id } => aws.delete_in_ec2(*kind, id).await?,
        }
        Ok(None)
    }
}

impl Driver for DesiredScalingGroup {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, situation: &Situation<'_>) -> Answer<LiveScalingGroup> {
        match aws.node_group(&situation.id.name).await?.and_then(|it| it.scaling_group) {
            Some(name) => aws.scaling_group(&name).await,
            None => Ok(None),
        }
    }
}

impl Perform for ScalingStep {
    async fn perform(&self, _: &str, aws: &Aws, _: &Cluster) -> Answer<String> {
        match self {
            Self::Tag(name, retag) => aws.tag_scaling_group(name, retag).await?,
            Self::Suspend(name, processes) => aws.switch_processes("SuspendProcesses", name, processes).await?,
            Self::Resume(name, processes) => aws.switch_processes("ResumeProcesses", name, processes).await?,
        }
        Ok(None)
    }
}
