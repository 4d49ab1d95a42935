//! IAM roles.

use fitout_model::{
    base::{call::CallError, cluster::Cluster},
    engine::{decision::Situation, questions::Answer},
    kinds::role::{DesiredRole, LiveRole, RoleReads, RoleRemoval, RoleStep, RoleWrite},
};

use crate::{
    driver::{Asker, Clients, Driver, Perform, answer_each},
    environment::Aws,
};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut RoleReads) -> Result<usize, CallError> {
    let aws = asker.aws;
    answer_each! { asker, reads,
        all: async |()| aws.all_roles().await.map(Some),
        instance_profiles: async |role| aws.instance_profiles(role).await.map(Some),
        by_name: async |name| aws.role(name).await,
        policies: async |arn| aws.policy(arn).await,
    }
}

impl Driver for DesiredRole {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Answer<LiveRole> {
        aws.role(self.arn.name()).await
    }
}

impl Driver for RoleRemoval {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Answer<(LiveRole, Vec<String>)> {
        let Some(live) = aws.role(&self.name).await? else { return Ok(None) };
        Ok(Some((live, aws.instance_profiles(&self.name).await?)))
    }
}

impl Perform for RoleWrite {
    async fn perform(&self, _: &str, aws: &Aws, _: &Cluster) -> Answer<String> {
        let role = &self.role;
        match &self.step {
            RoleStep::CreateRole { arn, trust, boundary, tags, .. } => {
                aws.create_role(arn, trust, boundary.as_ref(), tags).await?
            }
            RoleStep::TagRole { retag } => aws.tag_role(role, retag).await?,
            RoleStep::SetTrust { trust, .. } => aws.set_trust(role, trust).await?,
            RoleStep::SetBoundary { boundary, .. } => aws.set_boundary(role, boundary.as_ref()).await?,
            RoleStep::AttachPolicy(policy) => aws.attach_policy(role, policy).await?,
            RoleStep::DetachPolicy(policy) => aws.detach_policy(role, policy).await?,
            RoleStep::SetInlinePolicy { name, document, .. } => {
                aws.set_inline_policy(role, name, document.as_ref()).await?
            }
            RoleStep::DeleteRole => aws.delete_role(role).await?,
        }
        Ok(None)
    }
}
