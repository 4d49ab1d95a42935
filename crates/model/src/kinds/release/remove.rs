//! Uninstalling a release that has left the file.

use serde::{Deserialize, Serialize};

use crate::{
    base::{call::CallError, code::Code, names::ObjectName, problem::Problem},
    engine::{
        decision::{Decision, Situation, Verdict},
        errors::Diagnosis,
        resource::{Removal, Resource},
    },
    kinds::{
        manifest::{ObjectRef, Occupant, holds},
        release::decide::{ReleaseStep, Revision},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReleaseRemoval {
    pub release: ObjectName,
    /// False if it stays as it is, and fitout only stops counting it as its own.
    pub uninstalls: bool,
    /// The namespaces and definitions that must hold nothing of others'.
    pub holdings: Vec<ObjectRef>,
    /// Only the controller that made a load balancer can delete it.
    pub waits_for_load_balancers: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ReleaseRemains {
    pub is_on_record: bool,
    pub newest: Option<Revision>,
    pub contents: Vec<Occupant>,
    pub load_balancers: Vec<Occupant>,
}

impl Resource for ReleaseRemoval {
    type Live = ReleaseRemains;
    type Step = ReleaseStep;
    type Memory = ();

    const ON_TIMEOUT: &'static str = "Clear what holds it while its controller still runs, and run again.";

    fn decide(&self, live: &ReleaseRemains, (): &(), _: &Situation) -> Verdict<ReleaseStep> {
        let of_others = Occupant::names(live.contents.iter().filter(|it| it.release.as_ref() != Some(&self.release)));
        let is_there = self.uninstalls && live.newest.as_ref().is_some_and(|it| it.digest.is_some());
        let decision = match is_there {
            false => Decision::act_or_ready(Vec::from_iter(
                live.is_on_record.then(|| ReleaseStep::Forget(self.release.clone())),
            )),
            true if !of_others.is_empty() => {
                let fix = "Run again, to plan against what is there now.";
                Decision::Fail(Problem::new(Code::HoldsData, &self.release, holds(&of_others), fix))
            }
            true if !live.load_balancers.is_empty() => {
                Decision::Wait(format!("these still have load balancers: {}", Occupant::names(&live.load_balancers)))
            }
            true => Decision::Act(vec![self.deletion()]),
        };
        decision.into()
    }

    fn on_error(_: &ReleaseStep, error: &CallError, (): &mut ()) -> Option<Diagnosis> {
        (error.service == "helm")
            .then_some(Diagnosis::Fatal(Code::ChartFailed, "Correct what Helm names, and run again."))
    }
}

impl Removal for ReleaseRemoval {
    fn deletion(&self) -> ReleaseStep {
        ReleaseStep::Uninstall(self.release.clone())
    }
}
