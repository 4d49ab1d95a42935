//! The control plane.

use fitout_model::{
    base::{cluster::Cluster, status::Status},
    engine::{
        decision::{Remains, Situation},
        questions::Answer,
    },
    kinds::cluster::{ClusterRemoval, ClusterStep, DesiredCluster},
};

use crate::{
    driver::{Clients, Driver, Perform},
    environment::Aws,
};

impl Driver for DesiredCluster {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Answer<Cluster> {
        aws.cluster().await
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
    async fn perform(&self, token: &str, aws: &Aws, _: &Cluster) -> Answer<String> {
        match self {
            Self::CreateCluster(cluster) => aws.create_cluster(cluster, token).await?,
            Self::DeleteCluster => aws.delete_cluster().await?,
        }
        Ok(None)
    }
}
