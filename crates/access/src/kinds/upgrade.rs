//! The control plane's steps in an upgrade or a rollback.

use fitout_model::{
    base::{call::CallError, cluster::Cluster},
    engine::{decision::Situation, questions::Answer},
    kinds::{
        cluster::ClusterView,
        upgrade::{ClusterHop, HopStep, HopView, RefreshStatus, UpgradeReads},
    },
};

use super::{addon, cluster};
use crate::{
    driver::{Asker, Clients, Driver, Perform, answer_each},
    environment::Aws,
};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut UpgradeReads) -> Result<usize, CallError> {
    answer_each! { asker, reads,
        support: async |version| asker.aws.support_of(version).await,
        insights: async |()| asker.aws.insights().await.map(Some),
        upgraded: async |version| asker.aws.seconds_since_upgrade(version).await,
    }
}

impl Driver for ClusterHop {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, situation: &Situation<'_>) -> Result<HopView, CallError> {
        let watched = match self {
            Self::Pause(_) => return Ok(HopView::default()),
            Self::Check(_) => &[][..],
            Self::Move { healthy_addons, .. } => healthy_addons,
        };
        let ClusterView { live, update } = cluster::observe(aws, situation).await?;
        let mut view = HopView { live, update, ..HopView::default() };
        if situation.progress.update_id.is_none() && view.live.is_some() {
            view.unhealthy_addons = addon::unhealthy(aws, watched).await?;
            // The refresh is read first, so that the list is never older than its verdict.
            view.refresh = aws.insights_refresh().await?;
            if view.refresh.as_ref().is_some_and(|it| it.status != RefreshStatus::InProgress) {
                view.insights = aws.insights().await?;
            }
        }
        Ok(view)
    }
}

impl Perform for HopStep {
    async fn perform(&self, token: &str, aws: &Aws, _: &Cluster) -> Answer<String> {
        match self {
            Self::RefreshInsights(_) => aws.refresh_insights().await.map(|()| None),
            Self::UpdateClusterVersion(change) => aws.update_cluster_version(change, token).await.map(Some),
        }
    }
}
