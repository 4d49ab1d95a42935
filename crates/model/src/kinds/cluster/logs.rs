//! How long the control plane's logs are kept. The log group is EKS's, so fitout neither creates nor deletes it.

use serde::{Deserialize, Serialize};
use strum::AsRefStr;

use super::configure::{ADOPT_IT, is_configurable};
use crate::{
    base::{change::Change, code::Code, kind::Kind, problem::Problem},
    engine::{
        decision::{Decision, Situation, Verdict},
        draft::Draft,
        questions::{Questions, Seen, reads},
        resource::{Effects, Resource, Step},
        stage::Stage,
    },
};

const RETENTION: &str = "cloudWatch.clusterLogging.logRetentionInDays";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredLogGroup {
    pub days: i32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LiveLogGroup {
    /// `None` keeps logs for ever.
    pub days: Option<i32>,
    pub age_in_days: i32,
}

reads! {
    pub struct LogReads {
        pub group: Questions<(), LiveLogGroup>,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum LogStep {
    PutRetention { old: Option<i32>, days: i32 },
}

impl Step for LogStep {
    fn effects(&self) -> Effects {
        let Self::PutRetention { old, days } = self;
        Effects::of(Change::between(RETENTION, old, days))
    }
}

impl Resource for DesiredLogGroup {
    type Live = Option<LiveLogGroup>;
    type Step = LogStep;
    type Memory = ();

    fn decide(&self, live: &Option<LiveLogGroup>, (): &(), _: &Situation) -> Verdict<LogStep> {
        let Some(live) = live else { return Decision::Wait("EKS has yet to create it".into()).into() };
        let step = (live.days != Some(self.days)).then_some(LogStep::PutRetention { old: live.days, days: self.days });
        Decision::act_or_ready(Vec::from_iter(step)).into()
    }
}

pub fn log_group_name(cluster: &str) -> String {
    format!("/aws/eks/{cluster}/cluster")
}

pub fn plan_logs(draft: &mut Draft, seen: &LogReads, days: i32) {
    let (cluster, name) = (draft.cluster, log_group_name(&draft.cluster.name));
    let is_in_charge = !cluster.exists() || is_configurable(cluster, draft.options);
    let answer = if is_in_charge { seen.group.ask(()) } else { seen.group.try_ask(()) };
    if let Seen::Unknown(error) = answer {
        return draft.not_checked(&name, "how long it keeps logs", error);
    }
    let live = answer.present().copied().unwrap_or_default();
    if !is_in_charge {
        return draft.differs(Code::ForeignDiffers, &name, Change::between(RETENTION, live.days, days), ADOPT_IT);
    }
    // A group outlives its cluster, so even a new cluster's can hold old logs.
    if live.days.is_none_or(|has| has > days) && live.age_in_days > days {
        let message = format!("keeping logs for {days} days would delete the older ones, which cannot be undone");
        draft.findings.problem(
            Problem::new(Code::CannotBeUndone, &name, message, "Pass --allow cannot-be-undone if you mean it.")
                .at(RETENTION),
        );
    }
    draft.plan(Kind::LogGroup.named(name), Stage::ControlPlane, &DesiredLogGroup { days }, &Some(live));
}
