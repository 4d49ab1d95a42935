//! The control plane's own steps: a look at the insights, a move to the next version, and a pause.

use serde::{Deserialize, Serialize};
use strum::AsRefStr;

use super::{
    insights::{Asked, InsightCheck, Readiness},
    live::{Insight, Refresh},
};
use crate::{
    base::{
        call::CallError,
        change::{Change, Impact, marked},
        cluster::{Cluster, ControlPlaneStatus},
        code::Code,
        problem::Problem,
        status::{LiveUpdate, Status, describe_issues},
        text::duration_text,
    },
    engine::{
        decision::{Decision, Situation, Verdict},
        errors::Diagnosis,
        pace::Pace,
        resource::{Effects, Resource, Step},
    },
    kinds::node_group::{await_addons, minor},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ClusterHop {
    /// So that hours are not spent on the nodes of a cluster that cannot move anyway.
    Check(InsightCheck),
    Move {
        from: String,
        check: InsightCheck,
        rollback_minutes: Option<i32>,
        healthy_addons: Vec<String>,
    },
    /// In seconds.
    Pause(u32),
}

#[derive(Debug, Default)]
pub struct HopView {
    pub live: Option<Cluster>,
    /// The update that this run started.
    pub update: Option<LiveUpdate>,
    pub refresh: Option<Refresh>,
    pub insights: Vec<Insight>,
    /// Each in words.
    pub unhealthy_addons: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum HopStep {
    RefreshInsights(Asked),
    UpdateClusterVersion(VersionChange),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct VersionChange {
    pub from: String,
    pub to: String,
    /// Where EKS enforces its insights, only this gets past an error.
    pub force: bool,
    pub rollback_minutes: Option<i32>,
}

impl Step for HopStep {
    fn effects(&self) -> Effects {
        match self {
            Self::RefreshInsights(_) => Effects::default(),
            Self::UpdateClusterVersion(it) => Effects {
                leads_to: Some(Status::Updating),
                pace: Pace::Long,
                ..Effects::of(marked(Impact::MovesControlPlane, Change::between("version", &it.from, &it.to)))
            },
        }
    }
}

impl ClusterHop {
    /// The step that the plan shows.
    pub fn update(&self, force: bool) -> Option<HopStep> {
        let Self::Move { from, check, rollback_minutes, .. } = self else { return None };
        Some(HopStep::UpdateClusterVersion(VersionChange {
            from: from.clone(),
            to: check.kubernetes.clone(),
            force,
            rollback_minutes: *rollback_minutes,
        }))
    }

    /// `None` once nothing but the insights stands before the move.
    fn standing(
        &self,
        from: &str,
        check: &InsightCheck,
        view: &HopView,
        situation: &Situation,
    ) -> Option<Decision<HopStep>> {
        let fail = |message: String, fix: &str| {
            Some(Decision::Fail(Problem::new(Code::ClusterUpdateFailed, &situation.cluster.name, message, fix)))
        };
        let Some(live) = &view.live else {
            return fail("the cluster has gone".into(), "Run again with --create-cluster.");
        };
        let (has, wanted) = (minor(&live.version), minor(&check.kubernetes));
        let has_arrived = if check.is_for_rollback { has <= wanted } else { has >= wanted };
        // A cluster reads ACTIVE just before its update shows, and again after one that failed.
        if let Some(LiveUpdate::Failed(errors)) = &view.update {
            return fail(
                format!("its move to Kubernetes {} failed. {}", check.kubernetes, describe_issues(errors)),
                "Correct what the message names, then run again.",
            );
        }
        match situation.awaiting_update(view.update.as_ref(), self.update(false).filter(|_| !has_arrived).as_ref()) {
            Some(wait) => Some(wait),
            None if live.status != ControlPlaneStatus::Active => Some(Decision::Wait(live.status.to_string())),
            None if has_arrived => Some(Decision::Ready),
            None if live.version != from => {
                Some(Decision::Wait(format!("it runs Kubernetes {}, and not {from}", live.version)))
            }
            None if !view.unhealthy_addons.is_empty() => {
                Some(await_addons(&view.unhealthy_addons, "the control plane moves", situation))
            }
            None => None,
        }
    }
}

impl Resource for ClusterHop {
    type Live = HopView;
    type Step = HopStep;
    type Memory = Option<Asked>;
    const ON_TIMEOUT: &'static str = "EKS carries on, so running again resumes the wait.";

    fn decide(&self, view: &HopView, asked: &Option<Asked>, situation: &Situation) -> Verdict<HopStep> {
        let check = match self {
            Self::Pause(seconds) => {
                let (until, length) = (
                    situation.progress.began.unwrap_or_default() + f64::from(*seconds),
                    duration_text(f64::from(*seconds)),
                );
                let pause =
                    Decision::Sleep { until, detail: format!("pausing for {length}, with the nodes as they are") };
                return if situation.now < until { pause } else { Decision::Ready }.into();
            }
            Self::Check(check) => check,
            Self::Move { from, check, .. } => match self.standing(from, check, view, situation) {
                Some(decision) => return decision.into(),
                None => check,
            },
        };
        match check.readiness(view.refresh.as_ref(), &view.insights, asked.as_ref(), situation) {
            Readiness::Ask(asked) => Decision::Act(vec![HopStep::RefreshInsights(asked)]).into(),
            Readiness::Wait => Decision::Wait("EKS is refreshing its insights".into()).into(),
            Readiness::Stop(problem) => Decision::Fail(problem).into(),
            Readiness::Go(notices, force) => {
                Verdict { decision: Decision::act_or_ready(Vec::from_iter(self.update(force))), notices }
            }
        }
    }

    fn remember(step: &HopStep, memory: &mut Option<Asked>) {
        if let HopStep::RefreshInsights(asked) = step {
            *memory = Some(asked.clone());
        }
    }

    fn on_error(step: &HopStep, error: &CallError, _: &mut Option<Asked>) -> Option<Diagnosis> {
        let is_stale = match step {
            HopStep::RefreshInsights(_) => error.says(&["in progress"]),
            HopStep::UpdateClusterVersion(it) => error.says(&["already", &format!("from {0} to {0}", it.to)]),
        };
        is_stale.then_some(Diagnosis::Detour("EKS does not show the last request yet"))
    }
}
