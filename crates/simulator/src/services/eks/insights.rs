//! Insights. The world says what EKS would find, and it finds nothing new until it is asked to look.

use serde_json::{Value, json};

use super::{found, upgrades::minor};
use crate::core::{
    state::{EPOCH, State, uuid},
    wire::{Call, Reply, fault},
    world::{Insight, InsightsRefresh},
};

impl State {
    fn last_refresh(&self) -> Option<&InsightsRefresh> {
        self.world.insights_refresh.as_ref().filter(|it| it.due <= self.world.clock)
    }

    /// Each with the time at which EKS last looked.
    fn insights(&self) -> Vec<(Insight, f64)> {
        let (outcome, yesterday) =
            (self.world.behaviour.insights_refresh.as_str(), self.world.clock.floor() - 86_400.0);
        let at = self.last_refresh().filter(|_| outcome == "works").map_or(yesterday, |it| it.due);
        let mut all = self.world.insights.clone();
        if let Some(version) = self.last_refresh().map(|it| minor(&it.version)) {
            let passing = |category: &str, minor: u64| Insight {
                name: "Cluster health issues".into(),
                category: category.into(),
                kubernetes_version: Some(format!("1.{minor}")),
                status: "PASSING".into(),
            };
            all.push(passing("UPGRADE_READINESS", version + 1));
            all.extend(self.may_roll_back().then(|| passing("ROLLBACK_READINESS", version.saturating_sub(1))));
        }
        all.into_iter().filter(|_| outcome != "findsNothing").map(|it| (it, at)).collect()
    }

    pub(super) fn blocking_insight(&self, to: &str, goes_back: bool) -> Option<String> {
        let blocks = |it: &&Insight| match it.category.as_str() {
            "ROLLBACK_READINESS" => goes_back && ["ERROR", "UNKNOWN"].contains(&it.status.as_str()),
            "UPGRADE_READINESS" => {
                !goes_back && it.status == "ERROR" && it.kubernetes_version.as_deref().is_none_or(|it| it == to)
            }
            _ => false,
        };
        self.world.insights.iter().find(blocks).map(|it| it.name.clone())
    }

    fn summaries(&self) -> impl Iterator<Item = Value> {
        self.insights().into_iter().map(|(it, at)| json!({
            "id": uuid(&format!("{it:?}")), "name": it.name, "category": it.category, "kubernetesVersion": it.kubernetes_version,
            "lastRefreshTime": EPOCH + at, "insightStatus": {"status": it.status, "reason": "The world says so."},
        }))
    }

    pub(super) fn list_insights(&self, call: &Call) -> Value {
        self.listing(call, "insights", self.summaries())
    }

    pub(super) fn describe_insight(&self, call: &Call) -> Reply {
        let mut insight = found(self.summaries().find(|it| it["id"] == call.text("id")))?;
        insight["recommendation"] = json!("Take it out of the world's insights.");
        Ok(json!({"insight": insight}))
    }

    pub(super) fn start_insights_refresh(&mut self) -> Reply {
        if self.world.insights_refresh.is_some() && self.last_refresh().is_none() {
            return fault(400, "InvalidRequestException", "A refresh is already in progress");
        }
        let (started_at, version) = (self.world.clock, self.version().into());
        self.world.insights_refresh =
            Some(InsightsRefresh { started_at, due: started_at + self.draw("insights", (10.0, 40.0)), version });
        Ok(json!({"status": "IN_PROGRESS"}))
    }

    pub(super) fn describe_insights_refresh(&self) -> Reply {
        let (refresh, ended) =
            (found(self.world.insights_refresh.as_ref())?, self.last_refresh().map(|it| EPOCH + it.due));
        let status = match ended {
            None => "IN_PROGRESS",
            Some(_) if self.world.behaviour.insights_refresh == "fails" => "FAILED",
            Some(_) => "COMPLETED",
        };
        Ok(json!({"status": status, "startedAt": EPOCH + refresh.started_at, "endedAt": ended}))
    }
}
