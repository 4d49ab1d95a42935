//! The cluster's OIDC provider.

use fitout_model::{
    base::{call::CallError, cluster::Cluster},
    engine::{decision::Situation, questions::Answer},
    kinds::oidc_provider::{DesiredProvider, LiveProvider, ProviderReads, ProviderRemoval, ProviderStep},
};

use crate::{
    driver::{Asker, Clients, Driver, Perform, answer_each},
    environment::Aws,
};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut ProviderReads) -> Result<usize, CallError> {
    answer_each! { asker, reads,
        by_arn: async |arn| asker.aws.oidc_provider(arn).await,
        all: async |()| asker.aws.all_oidc_providers().await.map(Some),
    }
}

impl Driver for DesiredProvider {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, situation: &Situation<'_>) -> Answer<LiveProvider> {
        aws.oidc_provider(&situation.cluster.oidc_provider_arn()).await
    }
}

impl Driver for ProviderRemoval {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Answer<LiveProvider> {
        aws.oidc_provider(&self.arn).await
    }
}

impl Perform for ProviderStep {
    async fn perform(&self, _: &str, aws: &Aws, _: &Cluster) -> Answer<String> {
        match self {
            Self::CreateOidcProvider { issuer, tags } => aws.create_oidc_provider(issuer, tags).await?,
            Self::AddOidcAudience { arn } => aws.add_oidc_audience(arn).await?,
            Self::DeleteOidcProvider { arn } => aws.delete_oidc_provider(arn).await?,
        }
        Ok(None)
    }
}
