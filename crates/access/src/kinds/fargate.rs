//! Fargate profiles.

use fitout_model::{
    base::{call::CallError, cluster::Cluster},
    engine::{
        decision::{Remains, Situation},
        questions::Answer,
    },
    kinds::fargate::{AwaitedProfile, LiveProfile, ProfileReads, ProfileRemoval, ProfileStep},
};

use crate::{
    driver::{Asker, Clients, Driver, Perform},
    environment::Aws,
};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut ProfileReads) -> Result<usize, CallError> {
    asker
        .answer(&mut reads.all, async |()| {
            if asker.cluster.exists() { asker.aws.fargate_profiles().await.map(Some) } else { Ok(None) }
        })
        .await
}

impl Driver for AwaitedProfile {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, situation: &Situation<'_>) -> Answer<LiveProfile> {
        aws.fargate_profile(&situation.id.name).await
    }
}

impl Driver for ProfileRemoval {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Answer<Remains> {
        Ok(aws.fargate_profile(&self.name).await?.map(|it| Remains {
            status: it.status,
            issues: it.issues,
            tags: it.tags,
        }))
    }
}

impl Perform for ProfileStep {
    async fn perform(&self, token: &str, aws: &Aws, _: &Cluster) -> Answer<String> {
        match self {
            Self::CreateFargateProfile(profile) => aws.create_fargate_profile(profile, token).await?,
            Self::Tag { arn, retag } => aws.tag_eks_resource(arn, retag).await?,
            Self::DeleteFargateProfile(name) => aws.delete_fargate_profile(name).await?,
        }
        Ok(None)
    }
}
