//! The control plane.

use fitout_model::{
    base::{call::CallError, cluster::Cluster, status::Status},
    engine::{
        decision::{Remains, Situation},
        questions::Answer,
    },
    kinds::cluster::{
        AwaitedCluster, ClusterRemoval, ClusterStep, ClusterView, DesiredLogGroup, LiveLogGroup, LogReads, LogStep,
    },
};

use crate::{
    driver::{Asker, Clients, Driver, Perform, answer_each},
    environment::Aws,
};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut LogReads) -> Result<usize, CallError> {
    answer_each! { asker, reads,
        group: async |()| asker.aws.log_group().await,
    }
}

pub(super) async fn observe(aws: &Aws, situation: &Situation<'_>) -> Result<ClusterView, CallError> {
    // The update is read first, so that the cluster is never older than its verdict.
    let update = match &situation.progress.update_id {
        Some(id) => aws.cluster_update(id).await?,
        None => None,
    };
    Ok(ClusterView { live: aws.cluster().await?, update })
}

impl Driver for AwaitedCluster {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, situation: &Situation<'_>) -> Result<ClusterView, CallError> {
        observe(aws, situation).await
    }
}

impl Driver for DesiredLogGroup {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Answer<LiveLogGroup> {
        aws.log_group().await
    }
}

impl Perform for LogStep {
    async fn perform(&self, _: &str, aws: &Aws, _: &Cluster) -> Answer<String> {
        let Self::PutRetention { days, .. } = self;
        aws.put_retention(*days).await.map(|()| None)
    }
}

impl Driver for ClusterRemoval {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Answer<Remains> {
        Ok(aws.cluster().await?.map(|it| Remains {
            status: Status::from_name(&it.status.to_string()),
            issues: it.issues,
            tags: it.tags,
        }))
    }
}

impl Perform for ClusterStep {
    async fn perform(&self, token: &str, aws: &Aws, cluster: &Cluster) -> Answer<String> {
        match self {
            Self::TagCluster(retag) => aws.tag_eks_resource(&cluster.arn, retag).await?,
            Self::CreateCluster(cluster) => aws.create_cluster(cluster, token).await?,
            Self::UpdateCluster { setting, .. } => return aws.update_cluster(setting, token).await.map(Some),
            Self::DeleteCluster => aws.delete_cluster().await?,
        }
        Ok(None)
    }
}
