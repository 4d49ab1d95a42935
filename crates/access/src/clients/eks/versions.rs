//! The control plane's version: moving it, its history, and EKS's insights into moving it.

use aws_sdk_eks::types::{
    Category, InsightSummary, InsightsRefreshStatus, RollbackConfig, Update, UpdateParamType, UpdateStatus, UpdateType,
};
use aws_smithy_types::DateTime;
use fitout_model::{
    base::{
        call::CallError,
        text::{comma_list, shorten},
    },
    engine::questions::Answer,
    kinds::upgrade::{Insight, InsightStatus, Refresh, RefreshStatus, VersionChange},
};

use super::{describe_each, described, promised};
use crate::{
    clients::paging::listing,
    environment::{Aws, now},
    error::{OrCallError, if_found},
};

impl Aws {
    /// Returns the update's id.
    pub(crate) async fn update_cluster_version(
        &self,
        change: &VersionChange,
        token: &str,
    ) -> Result<String, CallError> {
        let rollback =
            change.rollback_minutes.map(|minutes| RollbackConfig::builder().timeout_minutes(minutes).build());
        let request =
            self.eks.update_cluster_version().name(&self.cluster).version(&change.to).client_request_token(token);
        let reply = request
            .set_force(change.force.then_some(true))
            .set_rollback_config(rollback)
            .send()
            .await
            .or_call_error()?;
        promised("UpdateClusterVersion", "an update id", reply.update.and_then(|it| it.id))
    }

    /// Since the latest successful upgrade to `version` began. `None` if there has been none, or a rollback since.
    pub(crate) async fn seconds_since_upgrade(&self, version: &str) -> Answer<i64> {
        let ids = listing!(
            ("eks", "ListUpdates"),
            self.eks.list_updates().name(&self.cluster),
            set_next_token,
            |it| (it.update_ids, it.next_token),
            String::clone
        );
        let describe = async |id: &str| {
            let reply = self.eks.describe_update().name(&self.cluster).update_id(id).send().await.or_call_error();
            described("DescribeUpdate", reply, |reply| reply.update)
        };
        let updates = describe_each(ids.await?, describe).await?;
        let is_an_upgrade = |it: &Update| it.r#type() == Some(&UpdateType::VersionUpdate);
        let moves = updates.values().filter(|it| {
            it.status() == Some(&UpdateStatus::Successful)
                && (is_an_upgrade(it) || it.r#type().is_some_and(|it| it.as_str() == "VersionRollback"))
        });
        let timed = moves.map(|it| promised("DescribeUpdate", "a time", it.created_at()).map(|at| (at.secs(), it)));
        let last = timed.collect::<Result<Vec<_>, _>>()?.into_iter().max_by_key(|(at, _)| *at);
        let names_it = |it: &Update| {
            it.params().iter().any(|it| it.r#type() == Some(&UpdateParamType::Version) && it.value() == Some(version))
        };
        let upgrade = last.filter(|(_, it)| is_an_upgrade(it) && names_it(it));
        Ok(upgrade.map(|(at, _)| DateTime::from(now(&self.config)).secs() - at))
    }

    pub(crate) async fn refresh_insights(&self) -> Result<(), CallError> {
        self.eks.start_insights_refresh().cluster_name(&self.cluster).send().await.or_call_error().map(drop)
    }

    /// `None` if there has never been one.
    pub(crate) async fn insights_refresh(&self) -> Answer<Refresh> {
        let reply =
            if_found(self.eks.describe_insights_refresh().cluster_name(&self.cluster).send().await.or_call_error())?;
        Ok(reply.and_then(|reply| {
            let status = match reply.status()? {
                InsightsRefreshStatus::Completed => RefreshStatus::Completed,
                InsightsRefreshStatus::Failed => {
                    RefreshStatus::Failed(reply.message().unwrap_or("EKS gives no reason").into())
                }
                _ => RefreshStatus::InProgress,
            };
            Some(Refresh { status, started_at: reply.started_at()?.secs() })
        }))
    }

    /// Those about an upgrade or a rollback.
    pub(crate) async fn insights(&self) -> Result<Vec<Insight>, CallError> {
        let id = |it: &InsightSummary| it.id().unwrap_or_default().to_owned();
        let all = listing!(
            ("eks", "ListInsights"),
            self.eks.list_insights().cluster_name(&self.cluster),
            set_next_token,
            |it| (it.insights, it.next_token),
            id
        );
        let mut insights = Vec::new();
        for summary in all.await? {
            let category = promised("ListInsights", "a category", summary.category())?;
            if ![Category::UpgradeReadiness, Category::RollbackReadiness].contains(category) {
                continue;
            }
            let verdict = promised("ListInsights", "a status", summary.insight_status())?;
            let status = promised("ListInsights", "a status", verdict.status())?
                .as_str()
                .parse()
                .unwrap_or(InsightStatus::Unknown);
            let mut detail = verdict.reason().unwrap_or_default().to_owned();
            if status == InsightStatus::Error {
                detail += &self.advice_on(&id(&summary)).await?;
            }
            insights.push(Insight {
                name: summary.name.clone().unwrap_or(id(&summary)),
                is_for_rollback: *category == Category::RollbackReadiness,
                refreshed_at: summary.last_refresh_time().map(DateTime::secs),
                kubernetes: summary.kubernetes_version.clone(),
                status,
                detail,
            });
        }
        Ok(insights)
    }

    /// What an insight is about and what EKS recommends, to follow its reason.
    async fn advice_on(&self, id: &str) -> Result<String, CallError> {
        let reply = self.eks.describe_insight().cluster_name(&self.cluster).id(id).send().await.or_call_error();
        let Some(insight) = described("DescribeInsight", reply, |reply| reply.insight)? else {
            return Ok(String::new());
        };
        let named =
            comma_list(insight.resources().iter().filter_map(|it| it.kubernetes_resource_uri().or(it.arn())).take(5));
        let named = if named.is_empty() { named } else { format!(" It names {named}.") };
        Ok(format!("{named} {}", shorten(insight.recommendation().unwrap_or_default(), 300)))
    }
}
