//! Access entries.

use fitout_model::{
    base::{
        call::{CallError, Fault},
        cluster::Cluster,
        member_role::MemberRole,
    },
    engine::{decision::Situation, questions::Answer},
    kinds::access_entry::{
        ADMIN_POLICY, DesiredAccessEntry, EntryReads, EntryRemoval, EntryStep, EntryView, LiveAccessEntry,
    },
};

use crate::{
    driver::{Asker, Clients, Driver, Perform, answer_each},
    environment::Aws,
    error::if_found,
};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut EntryReads) -> Result<usize, CallError> {
    answer_each! { asker, reads,
        by_principal: async |principal| asker.aws.access_entry(principal).await,
        all: async |()| asker.aws.all_access_entries().await.map(Some),
    }
}

impl Driver for DesiredAccessEntry {
    async fn observe(
        &self,
        aws: &Aws,
        clients: &Clients<'_>,
        Situation { cluster, .. }: &Situation<'_>,
    ) -> Result<EntryView, CallError> {
        let live = aws.access_entry(&self.entry.principal).await?;
        let left_to_aws_auth = if live.is_none() { mapping_in_aws_auth(self, clients, cluster).await? } else { None };
        let is_admitted = !self.must_read || (live.is_some() && plan_is_admitted(clients, cluster).await?);
        Ok(EntryView { live, is_admitted, left_to_aws_auth })
    }
}

/// An entry would override what aws-auth gives the installation's writer. Plan has no way to see that writer's rights.
async fn mapping_in_aws_auth(wanted: &DesiredAccessEntry, clients: &Clients<'_>, cluster: &Cluster) -> Answer<String> {
    let is_the_writers = !wanted.is_from_the_file && !wanted.must_read && !cluster.ignores_aws_auth;
    let Some(role) = wanted.entry.principal.parse().ok().filter(|_| is_the_writers) else { return Ok(None) };
    match clients.acting_as(MemberRole::Read).await?.kubernetes(cluster).aws_auth_maps(&role).await {
        Ok(is_mapped) => Ok(is_mapped.then(|| "the aws-auth ConfigMap maps it".to_owned())),
        Err(error) if error.is_forbidden() => Ok(Some(format!("the aws-auth ConfigMap may map it: {error}"))),
        Err(error) => Err(error),
    }
}

async fn plan_is_admitted(clients: &Clients<'_>, cluster: &Cluster) -> Result<bool, CallError> {
    match clients.acting_as(MemberRole::Read).await?.kubernetes(cluster).namespace("kube-system").await {
        Err(error) if error.fault == Fault::Denied => Ok(false),
        answer => answer.map(|_| true),
    }
}

impl Driver for EntryRemoval {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Answer<LiveAccessEntry> {
        aws.access_entry(self.principal()).await
    }
}

impl Perform for EntryStep {
    async fn perform(&self, token: &str, aws: &Aws, cluster: &Cluster) -> Answer<String> {
        match self {
            Self::CreateAccessEntry(entry) => aws.create_access_entry(entry, token).await?,
            Self::UpdateAccessEntry { entry, .. } => aws.update_access_entry(entry, token).await?,
            Self::AssociateAccessPolicy { principal, policy, .. } => {
                aws.associate_access_policy(principal, policy).await?
            }
            Self::DisassociateAccessPolicy { principal, policy } => {
                aws.disassociate_access_policy(principal, policy).await?
            }
            Self::EndAdministration(principal) => {
                if_found(
                    aws.disassociate_access_policy(principal, &cluster.partition.access_policy(ADMIN_POLICY)).await,
                )?;
            }
            Self::Tag { arn, retag } => aws.tag_eks_resource(arn, retag).await?,
            Self::DeleteAccessEntry(principal) => aws.delete_access_entry(principal).await?,
        }
        Ok(None)
    }
}
