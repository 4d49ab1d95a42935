//! Asking EKS whether the cluster is ready for another version. EKS itself may let an update through regardless.

use serde::{Deserialize, Serialize};

use super::live::{Insight, InsightStatus, Refresh, RefreshStatus};
use crate::{
    base::{
        code::Code,
        problem::{Notice, Problem},
    },
    engine::decision::Situation,
};

/// How long the list may lag behind a refresh that has completed.
const LISTING_SECONDS: f64 = 120.0;
/// Insights with one of these in their names are about versions that the run itself moves.
const MOVED_BY_THE_RUN: [&str; 5] = ["kubelet", "kube-proxy", "add-on", "addon", "skew"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InsightCheck {
    pub kubernetes: String,
    pub is_for_rollback: bool,
    /// Whether nodes and add-ons have yet to move, so that what is said of their versions does not count.
    pub is_early: bool,
    pub overrides_errors: bool,
    pub overrides_silence: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    /// When the refresh before this run's began. EKS gives a refresh no id, and its clock is not ours.
    previous: Option<i64>,
    at: f64,
}

#[derive(Debug, PartialEq)]
pub enum Readiness {
    Ask(Asked),
    Wait,
    Stop(Problem),
    /// With whether something had to be overridden.
    Go(Vec<Notice>, bool),
}

impl Insight {
    fn words(&self) -> String {
        format!("\"{}\" is {}. {}", self.name, self.status, self.detail).trim_end_matches(['.', ' ']).into()
    }
}

impl InsightCheck {
    fn concerns(&self, insight: &Insight) -> bool {
        insight.is_for_rollback == self.is_for_rollback
            && (self.is_for_rollback || insight.kubernetes.as_ref().is_none_or(|it| *it == self.kubernetes))
    }

    /// What blocks, and what only warns, each in words.
    pub fn sort(&self, all: &[Insight]) -> (Vec<String>, Vec<String>) {
        let is_put_off =
            |it: &Insight| self.is_early && MOVED_BY_THE_RUN.iter().any(|word| it.name.to_lowercase().contains(word));
        let amiss = all.iter().filter(|it| self.concerns(it) && it.status != InsightStatus::Passing && !is_put_off(it));
        let blocks = |it: &&Insight| {
            it.status == InsightStatus::Error || (self.is_for_rollback && it.status == InsightStatus::Unknown)
        };
        let (blocking, warning): (Vec<_>, Vec<_>) = amiss.partition(blocks);
        (blocking.into_iter().map(Insight::words).collect(), warning.into_iter().map(Insight::words).collect())
    }

    pub fn readiness(
        &self,
        refresh: Option<&Refresh>,
        all: &[Insight],
        asked: Option<&Asked>,
        situation: &Situation,
    ) -> Readiness {
        let (cluster, kubernetes) = (&situation.cluster.name, &self.kubernetes);
        let is_running = refresh.is_some_and(|it| it.status == RefreshStatus::InProgress);
        let asked = match asked {
            _ if is_running && !situation.is_overdue() => return Readiness::Wait,
            // One that began before now may have seen the cluster as it was.
            None if !is_running => {
                return Readiness::Ask(Asked { previous: refresh.map(|it| it.started_at), at: situation.now });
            }
            asked => asked,
        };
        let own = refresh.filter(|it| asked.is_some_and(|asked| asked.previous < Some(it.started_at)));
        let mut listed = all.iter().filter(|it| self.concerns(it)).peekable();
        let (silence, may_lag) = match own.map(|it| (&it.status, it.started_at)) {
            None => (Some("it shows no new refresh".into()), true),
            Some((RefreshStatus::InProgress, _)) => (Some("the refresh does not end".into()), false),
            Some((RefreshStatus::Failed(why), _)) => (Some(format!("the refresh failed: {why}")), false),
            Some(_) if listed.peek().is_none() => (Some("it lists none".into()), true),
            Some((_, since)) => (
                listed
                    .find(|it| it.refreshed_at < Some(since))
                    .map(|it| format!("\"{}\" is older than the refresh", it.name)),
                true,
            ),
        };
        if silence.is_some() && may_lag && asked.is_some_and(|it| situation.now - it.at < LISTING_SECONDS) {
            return Readiness::Wait;
        }
        let (blocking, warning) = self.sort(all);
        let of_errors = (!blocking.is_empty()).then(|| {
            let message = format!("EKS finds the cluster not ready for Kubernetes {kubernetes}: {}", blocking.join("; "));
            let fix = "Correct that, and run again. An insight can outlast its cause by 30 days; --allow insight-failed then goes on.";
            (Problem::new(Code::InsightFailed, cluster, message, fix), self.overrides_errors)
        });
        let of_silence = silence.map(|why: String| {
            let message = format!("EKS gives no fresh insights for Kubernetes {kubernetes}: {why}");
            let fix = "Run again later, or check the cluster yourself and pass --allow insights-unknown.";
            (Problem::new(Code::InsightsUnknown, cluster, message, fix), self.overrides_silence)
        });
        let mut notices: Vec<Notice> =
            warning.into_iter().map(|it| Notice::new(Code::InsightWarning, cluster, it)).collect();
        for (problem, is_overridden) in of_errors.into_iter().chain(of_silence) {
            if !is_overridden {
                return Readiness::Stop(problem);
            }
            notices.push(Notice::new(problem.code, cluster, problem.message));
        }
        Readiness::Go(notices, !blocking.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::kind::Kind, engine::testing::Scene};

    #[test]
    fn only_a_fresh_list_without_errors_is_a_pass() {
        use InsightStatus::{Error, Passing, Unknown, Warning};
        use RefreshStatus::{Completed, Failed, InProgress};
        let insight = |name: &str, kubernetes: &str, status, at| Insight {
            name: name.into(),
            is_for_rollback: kubernetes.is_empty(),
            kubernetes: Some(kubernetes.into()),
            status,
            detail: String::new(),
            refreshed_at: Some(at),
        };
        let one = |status| vec![insight("Deprecated APIs", "1.34", status, 20)];
        let asked = Some(Asked { previous: Some(10), at: 0.0 });
        for (case, flags, refresh, all, asked, now, expected) in [
            ("yesterday's pass", "", Some((Completed, 10)), one(Passing), None, 0.0, "Ask"),
            ("never refreshed", "", None, vec![], None, 0.0, "Ask"),
            ("someone else's refresh", "", Some((InProgress, 10)), one(Passing), None, 0.0, "Wait"),
            ("ours does not show yet", "", Some((Completed, 10)), one(Passing), asked.clone(), 5.0, "Wait"),
            ("ours never shows", "", Some((Completed, 10)), one(Passing), asked.clone(), 130.0, "InsightsUnknown"),
            ("ours never ends", "", Some((InProgress, 20)), one(Passing), asked.clone(), 1800.0, "InsightsUnknown"),
            ("it failed", "", Some((Failed("no".into()), 20)), one(Passing), asked.clone(), 5.0, "InsightsUnknown"),
            ("empty", "", Some((Completed, 20)), vec![], asked.clone(), 130.0, "InsightsUnknown"),
            (
                "only for another version",
                "",
                Some((Completed, 20)),
                vec![insight("A", "1.33", Passing, 20)],
                asked.clone(),
                130.0,
                "InsightsUnknown",
            ),
            ("stale", "", Some((Completed, 21)), one(Passing), asked.clone(), 130.0, "InsightsUnknown"),
            ("passing", "", Some((Completed, 20)), one(Passing), asked.clone(), 5.0, "Go([], false)"),
            ("a warning", "", Some((Completed, 20)), one(Warning), asked.clone(), 5.0, "Go([Notice"),
            ("unknown", "", Some((Completed, 20)), one(Unknown), asked.clone(), 5.0, "Go([Notice"),
            (
                "an error",
                "",
                Some((Completed, 20)),
                one(Error),
                asked.clone(),
                5.0,
                "Stop(Problem { code: InsightFailed",
            ),
            ("an error, overridden", "errors", Some((Completed, 20)), one(Error), asked.clone(), 5.0, "], true)"),
            (
                "an error, with silence overridden",
                "silence",
                Some((Completed, 21)),
                one(Error),
                asked.clone(),
                130.0,
                "Stop",
            ),
            (
                "skew that the run removes",
                "early",
                Some((Completed, 20)),
                vec![insight("Kubelet version skew", "1.34", Error, 20)],
                asked.clone(),
                5.0,
                "Go",
            ),
            (
                "unknown, going back",
                "back",
                Some((Completed, 20)),
                vec![insight("A", "", Unknown, 20)],
                asked.clone(),
                5.0,
                "Stop",
            ),
        ] {
            let [is_for_rollback, is_early, overrides_errors, overrides_silence] =
                ["back", "early", "errors", "silence"].map(|it| flags == it);
            let check = InsightCheck {
                kubernetes: "1.34".into(),
                is_for_rollback,
                is_early,
                overrides_errors,
                overrides_silence,
            };
            let refresh = refresh.map(|(status, started_at)| Refresh { status, started_at });
            let found = format!(
                "{:?}",
                check.readiness(
                    refresh.as_ref(),
                    &all,
                    asked.as_ref(),
                    &Scene::of(Kind::Cluster).after(0, now).situation()
                )
            );
            assert!(found.contains(expected), "{case}: {found}");
        }
    }
}
