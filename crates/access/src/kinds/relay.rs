//! The relay's function, security group and role.

use fitout_model::{
    base::{call::CallError, cluster::Cluster, member_role::MemberRole},
    engine::{decision::Situation, questions::Answer},
    kinds::{
        node_group::Ec2Kind,
        relay::{DesiredRelay, FunctionState, RelayReads, RelayRemoval, RelayStep, RelayView, name_for},
    },
};

use crate::{
    driver::{Asker, Clients, Driver, Perform, answer_each},
    environment::Aws,
};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut RelayReads) -> Result<usize, CallError> {
    answer_each! { asker, reads,
        view: async |()| view(asker.aws, asker.aws, asker.cluster).await.map(Some),
    }
}

/// `iam` may read roles.
async fn view(aws: &Aws, iam: &Aws, cluster: &Cluster) -> Result<RelayView, CallError> {
    let name = name_for(cluster);
    let (role, function, named) =
        futures::try_join!(iam.role(&name), aws.relay_function(&name), aws.security_rules(("group-name", &name)))?;
    let own = named.into_iter().filter(|(it, _)| cluster.owner().created(&it.tags));
    let mut view =
        RelayView { role, function, groups: own.map(|(it, vpc)| (it.id, vpc)).collect(), ..RelayView::default() };
    if let Some(id) = cluster.security_group.as_ref().filter(|_| cluster.exists() && !view.groups.is_empty()) {
        let admitted = aws.security_rules(("group-id", id)).await?.into_iter().flat_map(|(it, _)| it.admits);
        view.admitted = admitted.filter(|it| view.groups.iter().any(|(id, _)| id == it)).collect();
    }
    Ok(view)
}

impl Driver for DesiredRelay {
    async fn observe(
        &self,
        aws: &Aws,
        clients: &Clients<'_>,
        situation: &Situation<'_>,
    ) -> Result<RelayView, CallError> {
        let mut view = view(aws, clients.acting_as(MemberRole::Roles).await?, situation.cluster).await?;
        if view.function.as_ref().is_some_and(|it| matches!(it.state, FunctionState::Active | FunctionState::Inactive))
        {
            view.silence = aws.probe_relay(&name_for(situation.cluster)).await.err();
        }
        Ok(view)
    }
}

impl Driver for RelayRemoval {
    async fn observe(
        &self,
        aws: &Aws,
        clients: &Clients<'_>,
        situation: &Situation<'_>,
    ) -> Result<RelayView, CallError> {
        let mut view = view(aws, clients.acting_as(MemberRole::Roles).await?, situation.cluster).await?;
        for (id, _) in view.groups.iter().filter(|_| view.function.is_none()) {
            view.interfaces += aws.interfaces(("group-id", id)).await?.len();
        }
        Ok(view)
    }
}

impl Perform for RelayStep {
    fn member_role(&self) -> Option<MemberRole> {
        matches!(self, Self::WriteRole(_)).then_some(MemberRole::Roles)
    }

    async fn perform(&self, token: &str, aws: &Aws, cluster: &Cluster) -> Answer<String> {
        let of_the_cluster = cluster.security_group.as_deref().unwrap_or_default();
        match self {
            Self::WriteRole(write) => return write.perform(token, aws, cluster).await,
            Self::CreateGroup { name, tags } => {
                aws.create_security_group(name, &cluster.vpc_id, "The relay to the cluster endpoint", tags).await?
            }
            Self::Admit(id) => aws.write_rule("AuthorizeSecurityGroupIngress", of_the_cluster, Some("443"), id).await?,
            Self::Revoke(id) => aws.write_rule("RevokeSecurityGroupIngress", of_the_cluster, Some("443"), id).await?,
            Self::CreateFunction { settings, tags } => aws.create_function(settings, tags).await?,
            Self::Repoint(settings) => aws.configure_function(settings).await?,
            Self::UpdateCode { name, .. } => aws.update_function_code(name).await?,
            Self::ClearFunction(name) | Self::DeleteFunction(name) => aws.delete_function(name).await?,
            Self::DeleteGroup(id) => aws.delete_in_ec2(Ec2Kind::SecurityGroup, id).await?,
        }
        Ok(None)
    }
}
