//! Removing an object that has left the file. Only what fitout created is deleted, and never with others' data in it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::live::{applied_fields, is_adopted, is_being_deleted, is_created_by_fitout, manager_of};
use crate::{
    base::{change::words, code::Code, policy::as_list, problem::Notice, text::comma_list},
    engine::{
        decision::{Decision, Situation, Verdict},
        resource::{Removal, Resource},
    },
    kinds::{
        manifest::{
            decide::ManifestStep,
            live::Occupant,
            reference::{ObjectRef, Rank},
        },
        node_group::DrainView,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Leaving {
    AsUsual,
    /// With whatever it holds.
    WithData,
    /// It stays as it is, and fitout stops counting it as its own.
    Forgotten,
    /// Someone else's load balancer, whose controller is being destroyed.
    Unasked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ManifestRemoval {
    pub object: ObjectRef,
    /// On the record, if it is there.
    pub key: Option<String>,
    pub how: Leaving,
}

#[derive(Clone, Debug, Default)]
pub struct ManifestRemains {
    pub live: Option<Value>,
    pub contents: Vec<Occupant>,
    pub pool: PoolRemains,
}

/// What is left of a Karpenter NodePool.
#[derive(Clone, Debug, Default)]
pub struct PoolRemains {
    pub claims: Vec<String>,
    pub instances: Vec<String>,
    pub nodes: DrainView,
}

impl PoolRemains {
    fn what_blocks(&self) -> Option<String> {
        let pods = self.nodes.occupied.iter().flat_map(|(_, pods)| pods).take(3).map(|pod| match pod.budgets.first() {
            Some(budget) => format!("the pod {} under the budget {budget}", pod.name),
            None => format!("the pod {}", pod.name),
        });
        let instances = self.instances.iter().take(3).map(|id| format!("the instance {id}"));
        let claims = self.claims.iter().take(3).map(|name| format!("the NodeClaim {name}"));
        let is_empty = self.claims.is_empty() && self.instances.is_empty();
        (!is_empty).then(|| format!("still there: {}", comma_list(pods.chain(instances).chain(claims))))
    }
}

impl ManifestRemoval {
    pub fn looks_inside(&self) -> bool {
        self.how == Leaving::AsUsual && self.object.rank() <= Rank::Definition
    }

    /// What is done to the object itself, if anything is.
    pub fn taking(&self, live: &Value) -> Option<ManifestStep> {
        match self.how {
            Leaving::Unasked => Some(self.deletion()),
            _ if self.how == Leaving::Forgotten || manager_of(live).is_some() || is_adopted(live) => None,
            _ if is_created_by_fitout(live) => Some(self.deletion()),
            _ => applied_fields(live).map(|_| ManifestStep::ReleaseObject(self.object.clone())),
        }
    }
}

impl Resource for ManifestRemoval {
    type Live = ManifestRemains;
    type Step = ManifestStep;
    /// Whether it is off the record.
    type Memory = bool;

    const ON_TIMEOUT: &'static str = "Clear what holds it while its controller still runs, and run again.";

    fn decide(&self, view: &ManifestRemains, is_forgotten: &bool, situation: &Situation) -> Verdict<ManifestStep> {
        let taking = view.live.as_ref().and_then(|live| Some((live, self.taking(live)?)));
        let is_gone = view.live.as_ref().is_none_or(is_being_deleted);
        let decision = match (view.pool.what_blocks().filter(|_| is_gone), taking) {
            (Some(detail), _) => Decision::Wait(detail),
            (None, Some((live, _))) if is_gone => {
                let finalizers =
                    as_list(live["metadata"].get("finalizers")).iter().map(|it| format!("held by {}", words(it)));
                Decision::Wait(comma_list(["being deleted".to_owned()].into_iter().chain(finalizers)))
            }
            (None, Some((_, ManifestStep::DeleteObject(_)))) if !view.contents.is_empty() => {
                let message = format!("this object stays: {}", holds(&Occupant::names(&view.contents)));
                let notices = vec![Notice::new(Code::Spared, &situation.id.name, message)];
                return Verdict { decision: Decision::Pending("it stays, with what it holds"), notices };
            }
            (None, Some((_, step))) => Decision::Act(vec![step]),
            (None, None) => Decision::act_or_ready(Vec::from_iter(
                self.key.clone().filter(|_| !is_forgotten).map(ManifestStep::Forget),
            )),
        };
        decision.into()
    }

    fn remember(step: &ManifestStep, is_forgotten: &mut bool) {
        *is_forgotten |= matches!(step, ManifestStep::Forget(_));
    }
}

impl Removal for ManifestRemoval {
    fn deletion(&self) -> ManifestStep {
        ManifestStep::DeleteObject(self.object.clone())
    }
}

/// Why something with these occupants stays.
pub fn holds(names: &str) -> String {
    format!("deleting it would delete {names}. Pass --allow {} to delete those too", Code::HoldsData)
}
