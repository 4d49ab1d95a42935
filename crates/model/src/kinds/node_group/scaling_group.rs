//! The Auto Scaling group that EKS makes for a node group: the tags from which Cluster Autoscaler learns what its nodes
//! would be like, and the processes that are suspended.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::AsRefStr;

use crate::{
    base::{
        change::Change,
        code::Code,
        kind::Kind,
        ownership::{Ledger, Record, Retag, keys},
        problem::Problem,
        text::TextMap,
    },
    engine::{
        decision::{Decision, Outlook, Situation, Verdict},
        draft::Draft,
        plan::Need,
        resource::{Effects, Resource, Step},
        stage::Stage,
    },
    kinds::node_group::{groups::ChosenGroup, nodes::Nodes, spec::NodeGroup},
};

/// On a node group: fitout has set something on its Auto Scaling group, so later plans look there.
const MARK: &str = "fitout:set:scaling";
const TEMPLATE: &str = "k8s.io/cluster-autoscaler/node-template";
/// Auto Scaling allows 50. EKS sets five, and fitout's records take up to three.
const MAX_TAGS: usize = 42;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DesiredScalingGroup {
    pub tags: TextMap,
    pub suspended: BTreeSet<String>,
    /// Others' tags for Cluster Autoscaler, from the group that this one replaces. They stay off fitout's record.
    #[serde(default, skip_serializing_if = "TextMap::is_empty")]
    pub carried: TextMap,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveScalingGroup {
    pub name: String,
    pub tags: TextMap,
    pub suspended: BTreeSet<String>,
}

/// Each starts with the Auto Scaling group's name.
#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum ScalingStep {
    Tag(String, Retag),
    Suspend(String, Vec<String>),
    Resume(String, Vec<String>),
}

impl Step for ScalingStep {
    fn effects(&self) -> Effects {
        let none = Vec::<String>::new();
        Effects::of(match self {
            Self::Tag(_, retag) => retag.changes.clone(),
            Self::Suspend(_, processes) => Change::between("suspendedProcesses", none, processes),
            Self::Resume(_, processes) => Change::between("suspendedProcesses", processes, none),
        })
    }
}

impl Resource for DesiredScalingGroup {
    type Live = Option<LiveScalingGroup>;
    type Step = ScalingStep;
    type Memory = ();

    fn decide(&self, live: &Self::Live, (): &(), _: &Situation) -> Verdict<ScalingStep> {
        let Some(live) = live else { return Decision::Wait("EKS does not show it yet".into()).into() };
        let mut ledger = Ledger::new(&self.tags, Some(&live.tags));
        let resumed = ledger.track(Record::Fields, &keys(&self.suspended), &keys(&live.suspended));
        let suspended = Vec::from_iter(self.suspended.difference(&live.suspended).cloned());
        let carried = Retag::of_records(&live.tags, &self.carried)
            .map(|it| Retag { changes: Change::between("tags", TextMap::new(), &it.set), ..it });
        let steps = [
            carried.map(|it| ScalingStep::Tag(live.name.clone(), it)),
            ledger.retag().map(|it| ScalingStep::Tag(live.name.clone(), it)),
            (!suspended.is_empty()).then(|| ScalingStep::Suspend(live.name.clone(), suspended)),
            (!resumed.is_empty()).then(|| ScalingStep::Resume(live.name.clone(), resumed)),
        ];
        Decision::act_or_ready(steps.into_iter().flatten().collect()).into()
    }
}

impl DesiredScalingGroup {
    fn of(entry: &NodeGroup) -> Self {
        let labels = entry.labels.iter().map(|(key, value)| (format!("{TEMPLATE}/label/{key}"), value.clone()));
        let taints = entry
            .taints
            .iter()
            .map(|it| (format!("{TEMPLATE}/taint/{}", it.key), format!("{}:{}", it.value, it.effect)));
        let tags = labels.chain(taints).chain(entry.tags.clone()).filter(|_| entry.tags_its_scaling_group).collect();
        Self { tags, suspended: entry.suspended_processes.clone(), carried: TextMap::new() }
    }
}

pub fn mark(entry: &NodeGroup) -> Option<(String, String)> {
    (entry.tags_its_scaling_group || !entry.suspended_processes.is_empty()).then(|| (MARK.into(), "1".into()))
}

/// Without them Cluster Autoscaler could not scale the new group up from zero.
fn tags_to_carry(draft: &mut Draft, nodes: &Nodes, group: &ChosenGroup) -> TextMap {
    let mut before = nodes.groups_for(&draft.owner, &group.entry.name).into_iter();
    let old = before.find(|(name, _)| **name != group.name).filter(|_| group.desired.is_some());
    let Some(name) = old.and_then(|(_, live)| live.scaling_group.as_ref()) else { return TextMap::new() };
    let seen = nodes.seen.scaling_groups.try_ask(name);
    draft.not_checked(&group.entry.name, "the old group's tags for Cluster Autoscaler", seen.error());
    let all = seen.present().map(|it| it.tags.clone()).unwrap_or_default();
    all.clone().into_iter().filter(|(key, _)| key.starts_with(TEMPLATE) && !Record::Tags.contains(&all, key)).collect()
}

pub fn plan(draft: &mut Draft, nodes: &Nodes, group: &ChosenGroup) {
    let (id, mut desired) = (Kind::ScalingGroup.named(&group.name), DesiredScalingGroup::of(group.entry));
    desired.carried = tags_to_carry(draft, nodes, group);
    desired.carried.retain(|key, _| !desired.tags.contains_key(key));
    let had_settings = group.desired.is_some() && group.live.is_some_and(|it| it.tags.contains_key(MARK));
    if mark(group.entry).is_none() && !had_settings && desired.carried.is_empty() {
        return;
    }
    let live = group
        .live
        .and_then(|it| it.scaling_group.as_ref())
        .and_then(|name| nodes.seen.scaling_groups.ask(name).present());
    let decision = draft.forecast(&id, &desired, &Some(live.cloned().unwrap_or_default()), Outlook::CLEAR);
    if group.desired.is_none() {
        return draft
            .leaves_foreign(&group.entry.name, decision.steps().iter().flat_map(|it| it.effects().changes).collect());
    }
    if desired.tags.len() > MAX_TAGS {
        let message = format!(
            "its labels, taints and tags come to {} tags, and its Auto Scaling group has room for {MAX_TAGS}",
            desired.tags.len()
        );
        draft.findings.problem(
            Problem::new(Code::InvalidValue, &group.name, message, "Use fewer.")
                .at(&format!("{}.propagateASGTags", group.entry.path)),
        );
    }
    draft.add(id.clone(), Stage::NodeGroups, &desired, decision);
    draft.graph.require(&id, Need::ready(group.id()));
}
