//! Emptying a group before it is deleted, one node at a time. EKS would end its pods whatever their budgets say.

use serde::{Deserialize, Serialize};

use super::step::GroupStep;
use crate::{
    base::{
        code::Code,
        kind::TaskId,
        names::ObjectName,
        problem::Problem,
        text::{comma_list, duration_text},
        timeouts::Wait,
    },
    engine::{
        decision::{Decision, Situation},
        draft::Draft,
    },
    kinds::object::ObjectReads,
};

/// How soon a refused eviction is tried again.
const RETRY_SECONDS: f64 = 10.0;
/// How soon pods that are ending are looked at again.
const ENDING_SECONDS: f64 = 5.0;

#[derive(Clone, Debug, Default)]
pub struct DrainView {
    pub nodes: Vec<LiveNode>,
    /// The first node that has pods to evict, with those pods.
    pub occupied: Option<(String, Vec<LivePod>)>,
}

#[derive(Clone, Debug)]
pub struct LiveNode {
    pub name: String,
    pub is_cordoned: bool,
    /// When fitout cordoned it, in Unix seconds. Someone else's cordon is never taken off.
    pub cordoned_at: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct LivePod {
    pub name: ObjectName,
    /// Whether it has been evicted, and is in its grace period.
    pub is_ending: bool,
    /// The disruption budgets that cover it.
    pub budgets: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum DrainStep {
    Cordon(Vec<String>),
    /// A refusal by a budget is no error: the pod is still there at the next look.
    Evict {
        pods: Vec<ObjectName>,
        attempt: DrainMemory,
    },
    /// `why` is the message that the task then fails with.
    Uncordon {
        nodes: Vec<String>,
        why: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DrainMemory {
    /// The node that is being emptied, and the fewest pods that it has had left to evict.
    reached: Option<(String, usize)>,
    reached_at: f64,
    tried_at: f64,
    gave_up: Option<String>,
}

impl DrainStep {
    pub fn remember(&self, memory: &mut DrainMemory) {
        match self {
            Self::Cordon(_) => {}
            Self::Evict { attempt, .. } => memory.clone_from(attempt),
            Self::Uncordon { why, .. } => memory.gave_up = Some(why.clone()),
        }
    }
}

/// `None` once the nodes are empty.
pub fn next_move(view: &DrainView, memory: &DrainMemory, situation: &Situation) -> Option<Decision<GroupStep>> {
    let (now, timeouts) = (situation.now, situation.timeouts);
    let act = |step| Some(Decision::Act(vec![GroupStep::Drain(step)]));
    let nodes =
        |is_it: fn(&&LiveNode) -> bool| Vec::from_iter(view.nodes.iter().filter(is_it).map(|it| it.name.clone()));
    if let Some(why) = &memory.gave_up {
        let fix = format!(
            "Give those pods somewhere else to run, or loosen the budget, and run again. Or pass --force to end them anyway. {}",
            Wait::Drain.how_to_extend(timeouts)
        );
        return Some(Decision::Fail(Problem::new(Code::DrainBlocked, &situation.id.name, why, fix)));
    }
    let open = nodes(|it| !it.is_cordoned);
    if !open.is_empty() {
        return act(DrainStep::Cordon(open));
    }
    let (node, pods) = view.occupied.as_ref()?;
    let left: Vec<&LivePod> = pods.iter().filter(|pod| !pod.is_ending).collect();
    let sleep = |until: f64, what: String| Some(Decision::Sleep { until, detail: format!("draining {node}: {what}") });
    if left.is_empty() {
        return sleep(now + ENDING_SECONDS, "its pods are ending".into());
    }
    let held = comma_list(left.iter().take(5).map(|pod| match &pod.budgets[..] {
        [] => format!("the pod {} does not go", pod.name),
        budgets => format!(
            "the pod {} is held by the disruption budget {}/{}",
            pod.name,
            pod.name.namespace,
            budgets.join(" and ")
        ),
    }));
    let has_moved = memory
        .reached
        .as_ref()
        .is_none_or(|(before, fewest)| node > before || (node == before && left.len() < *fewest));
    if !has_moved && now - memory.reached_at >= f64::from(timeouts.drain) {
        let why = format!(
            "not deleted, and its nodes take pods again: {node} could not be drained in {}, since {held}",
            duration_text(now - memory.reached_at)
        );
        return act(DrainStep::Uncordon { nodes: nodes(|it| it.cordoned_at.is_some()), why });
    }
    if !has_moved && now < memory.tried_at + RETRY_SECONDS {
        return sleep(memory.tried_at + RETRY_SECONDS, held);
    }
    let (reached, reached_at) =
        if has_moved { (Some((node.clone(), left.len())), now) } else { (memory.reached.clone(), memory.reached_at) };
    let attempt = DrainMemory { reached, reached_at, tried_at: now, gave_up: None };
    act(DrainStep::Evict { pods: left.iter().map(|pod| pod.name.clone()).collect(), attempt })
}

/// Whether the run is to drain the group `id` before it deletes it. Refuses the plan if it should, and cannot.
pub fn plan<'a>(draft: &mut Draft<'a>, objects: &'a ObjectReads, id: &TaskId) -> bool {
    if draft.options.force {
        return false;
    }
    if let Some(error) = objects.daemon_sets.ask(()).error() {
        let code = error.problem_on(draft.cluster, &id.name).code;
        if draft.options.allow.contains(&code) {
            return false;
        }
        let otherwise = "Or drain its nodes yourself, and pass --force to delete it without a look.".into();
        draft.cannot_do_without_api(id.clone(), error, format!("drain the {id}"), otherwise);
    }
    draft.notes.api_writers.push(id.clone());
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::kind::Kind, engine::testing::Scene};

    #[test]
    fn what_a_drain_does_next() {
        let node = |name: &str, is_cordoned, is_ours: bool| LiveNode {
            name: name.into(),
            is_cordoned,
            cordoned_at: is_ours.then_some(1),
        };
        let pod = |is_ending| LivePod { name: ObjectName::new("shop", "web"), is_ending, budgets: vec!["web".into()] };
        let tried = |node: &str, pods, tried_at| DrainMemory {
            reached: Some((node.into(), pods)),
            tried_at,
            ..DrainMemory::default()
        };
        let gave_up = DrainMemory { gave_up: Some("held".into()), ..DrainMemory::default() };
        for (case, is_cordoned, pods, memory, now, expected) in [
            ("a node takes pods", false, vec![pod(false)], DrainMemory::default(), 0.0, r#"Cordon(["b"])"#),
            ("it is empty", true, vec![], DrainMemory::default(), 0.0, "None"),
            ("it has pods", true, vec![pod(false)], DrainMemory::default(), 0.0, "Evict"),
            ("just refused", true, vec![pod(false)], tried("b", 1, 0.0), 1.0, "held by the disruption budget shop/web"),
            ("refused a while ago", true, vec![pod(false)], tried("b", 1, 0.0), 10.0, "Evict"),
            ("refused for too long", true, vec![pod(false)], tried("b", 1, 595.0), 600.0, r#"Uncordon { nodes: ["b"]"#),
            ("slow, with fewer pods", true, vec![pod(false)], tried("b", 2, 595.0), 600.0, "Evict"),
            ("slow, on a later node", true, vec![pod(false)], tried("a", 1, 595.0), 600.0, "Evict"),
            ("a long grace period", true, vec![pod(true)], tried("b", 1, 0.0), 3000.0, "its pods are ending"),
            ("uncordoned", false, vec![pod(false)], gave_up, 601.0, "DrainBlocked"),
        ] {
            let view = DrainView {
                nodes: vec![node("a", true, false), node("b", is_cordoned, is_cordoned)],
                occupied: (!pods.is_empty()).then(|| ("b".into(), pods)),
            };
            let decision =
                format!("{:?}", next_move(&view, &memory, &Scene::of(Kind::NodeGroup).after(0, now).situation()));
            assert!(decision.contains(expected), "{case}: {decision}");
        }
    }
}
