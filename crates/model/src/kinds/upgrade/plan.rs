//! The order of a route's steps.

use std::collections::BTreeMap;

use serde_json::json;

use super::{
    addons::MovableAddon,
    control_plane::{ClusterHop, HopView},
    groups::MovableGroup,
    insights::InsightCheck,
    live::UpgradeReads,
    route::{Route, kubernetes},
};
use crate::{
    base::{
        code::Code,
        kind::{Kind, TaskId},
        status::{Status, health_issue},
        version::SKEW,
    },
    engine::{
        decision::Decision,
        draft::Draft,
        plan::{Need, Task},
        stage::Stage,
    },
    kinds::{
        addon::{Addon, AddonReads, KUBE_PROXY, LiveAddon},
        compute::Compute,
        network::NetworkReads,
        node_group::{GroupReads, LiveGroup, NodeGroup, minor},
        object::ObjectReads,
    },
};

/// What the file says that concerns versions, and what has been read.
#[derive(Clone, Copy)]
pub struct UpgradeInputs<'a> {
    pub addon_entries: &'a [Addon],
    pub group_entries: &'a [NodeGroup],
    pub overrides_insights: bool,
    pub rollback_minutes: Option<i32>,
    /// The version that fitout gives its own Karpenter first.
    pub karpenter: Option<&'a str>,
    /// The cluster's, once the file's settings are applied.
    pub support_type: Option<&'a String>,
    pub addons: &'a BTreeMap<String, LiveAddon>,
    pub seen: &'a UpgradeReads,
    pub offers: &'a AddonReads,
    pub images: &'a GroupReads,
    pub network: &'a NetworkReads,
    pub objects: &'a ObjectReads,
}

/// A route that is being planned.
pub struct Itinerary<'a> {
    pub(super) inputs: UpgradeInputs<'a>,
    pub(super) route: Route,
    /// As the steps so far will leave them.
    pub addons: BTreeMap<String, LiveAddon>,
    pub groups: BTreeMap<String, LiveGroup>,
    /// Those that must be ACTIVE before nodes or the control plane move.
    pub(super) watched_addons: Vec<String>,
    /// The steps that the next ones wait for.
    last: Vec<TaskId>,
}

/// Such as `coredns (1.33)`. It is the same in a run that resumes, so an approval still holds.
pub fn step_id(kind: Kind, name: &str, minor: u64) -> TaskId {
    kind.named(format!("{name} ({})", kubernetes(minor)))
}

impl<'a> Itinerary<'a> {
    /// Adds the route's steps to `draft`, whose cluster is the one at its end. `compute` is as it is now.
    pub fn plan(draft: &mut Draft<'a>, route: Route, inputs: UpgradeInputs<'a>, compute: &Compute<'a>) -> Self {
        let (addons, groups) = (inputs.addons.clone(), compute.nodes.groups.clone());
        let mut it = Self { inputs, route, addons, groups, watched_addons: Vec::new(), last: Vec::new() };
        let groups = it.movable_groups(draft, &compute.nodes);
        if !route.goes_back {
            it.resume_the_pause(draft, &groups);
        }
        if !route.moves() && !route.goes_back {
            let is_changing = |(name, _): &&MovableGroup| {
                it.groups.get(*name).is_some_and(|it| it.status == Status::Updating && minor(&it.version) == route.to)
            };
            let changing = Vec::from_iter(groups.iter().filter(is_changing).copied());
            it.last = it.move_groups(draft, &changing, route.to);
            return it;
        }
        let addons = it.movable_addons(draft, compute.may_be_foreign());
        // A rollback is the cure for ill health, so it waits for none.
        if compute.may_run_pods() && !route.goes_back {
            it.watch_addons(draft);
        }
        match route.goes_back {
            true => it.go_back(draft, &addons, &groups),
            false => it.go_up(draft, &addons, &groups),
        }
        if let Some(first) = route.stops().first() {
            it.check_versions(draft);
            it.check_addresses(draft);
            let has_others = compute.nodes.may_have_unmanaged() && !compute.auto_mode;
            it.check_skew(draft, has_others || compute.fargate.has_foreign);
            match route.goes_back {
                true => it.check_window(draft),
                false => it.check_karpenter(draft, &step_id(Kind::Cluster, &draft.cluster.name, *first), has_others),
            }
            it.check_early(draft, *first);
        }
        it
    }

    fn go_up(&mut self, draft: &mut Draft, addons: &[MovableAddon], groups: &[MovableGroup]) {
        for here in self.route.from..self.route.to {
            // kube-proxy waits for any nodes that it would get too far ahead of.
            let is_a_group_far_behind = self.groups.values().any(|it| minor(&it.version) + SKEW < here);
            let (early, later): (Vec<_>, Vec<_>) =
                addons.iter().partition(|it| it.is_early() && !(it.name == KUBE_PROXY && is_a_group_far_behind));
            self.move_addons(draft, early, here);
            let rolls = self.move_groups(draft, groups, here);
            self.then(draft, rolls);
            self.move_addons(draft, later, here);
            self.move_control_plane(draft, here, here + 1);
            self.pause(draft, here + 1);
        }
    }

    /// Neither a kubelet nor kube-proxy may ever be newer than the control plane.
    fn go_back(&mut self, draft: &mut Draft, addons: &[MovableAddon], groups: &[MovableGroup]) {
        let Route { from, to, .. } = self.route;
        if self.route.moves() {
            let rolls = self.move_groups(draft, groups, to);
            self.then(draft, rolls);
            self.move_addons(draft, addons, from);
            self.move_control_plane(draft, from, to);
        }
        self.move_addons(draft, addons.iter().filter(|it| it.name != KUBE_PROXY), to);
    }

    fn move_addons<'m>(
        &mut self,
        draft: &mut Draft,
        addons: impl IntoIterator<Item = &'m MovableAddon<'m>>,
        minor: u64,
    ) {
        let steps = addons.into_iter().filter_map(|it| self.move_addon(draft, it, minor)).collect();
        self.then(draft, steps);
    }

    fn insight_check(&self, draft: &Draft, minor: u64) -> InsightCheck {
        let allows = |code| self.inputs.overrides_insights || draft.options.allow.contains(&code);
        InsightCheck {
            kubernetes: kubernetes(minor),
            is_for_rollback: self.route.goes_back,
            is_early: false,
            overrides_errors: allows(Code::InsightFailed),
            overrides_silence: allows(Code::InsightsUnknown),
        }
    }

    fn move_control_plane(&mut self, draft: &mut Draft, from: u64, to: u64) {
        let (id, check) = (step_id(Kind::Cluster, &draft.cluster.name, to), self.insight_check(draft, to));
        self.tell_of_insights(draft, &InsightCheck { is_early: true, ..check.clone() });
        let remark = if check.overrides_errors {
            "go on even if EKS's insights show an error"
        } else {
            "first refresh EKS's insights, and stop on an error"
        };
        let rollback_minutes = self.inputs.rollback_minutes.filter(|_| self.route.goes_back);
        let hop = ClusterHop::Move {
            from: kubernetes(from),
            check,
            rollback_minutes,
            healthy_addons: self.watched_addons.clone(),
        };
        draft
            .add(id.clone(), Stage::Upgrade, &hop, Decision::Act(Vec::from_iter(hop.update(false))))
            .changes
            .push(remark.into());
        self.then(draft, vec![id]);
    }

    /// Only where something has to move before the control plane first does.
    fn check_early(&self, draft: &mut Draft, first: u64) {
        let (id, hop) = (
            Kind::Cluster.named(format!("{} (insights)", draft.cluster.name)),
            step_id(Kind::Cluster, &draft.cluster.name, first),
        );
        let check = InsightCheck { is_early: true, ..self.insight_check(draft, first) };
        if check.overrides_errors || draft.graph.needs_of(&hop).iter().all(|it| it.task.kind == Kind::Cluster) {
            return;
        }
        for step in draft.graph.select(|task| task.stage == Stage::Upgrade) {
            draft.graph.require(&step, Need::ready(id.clone()));
        }
        let task = draft.graph.insert(Task::new(id, Stage::Upgrade, json!(ClusterHop::Check(check))));
        task.changes.push("before anything moves, refresh EKS's insights, and stop on an error".into());
    }

    fn pause(&mut self, draft: &mut Draft, minor: u64) {
        if let seconds @ 1.. = draft.options.pause_seconds {
            let id = Kind::Cluster.named(format!("{} (pause at {})", draft.cluster.name, kubernetes(minor)));
            draft.plan(id.clone(), Stage::Upgrade, &ClusterHop::Pause(seconds), &HopView::default());
            self.then(draft, vec![id]);
        }
    }

    /// Nothing records how much of a pause has passed, so a run that finds no node moved yet has all of it again.
    fn resume_the_pause(&mut self, draft: &mut Draft, groups: &[MovableGroup]) {
        let is_behind = |(name, _): &MovableGroup| {
            self.groups
                .get(*name)
                .is_some_and(|it| minor(&it.version) < self.route.from && it.status != Status::Updating)
        };
        if !groups.is_empty() && groups.iter().all(is_behind) && !draft.actor.has_upgraded {
            self.pause(draft, self.route.from);
        }
    }

    fn watch_addons(&mut self, draft: &mut Draft) {
        for (name, live) in
            self.inputs.addons.iter().filter(|(_, it)| it.is_installed() && it.status != Status::Deleting)
        {
            let issue = health_issue(Some((live.status, &live.issues[..])));
            if issue.is_none() || !draft.options.allow.contains(&Code::AddonUnhealthy) {
                self.watched_addons.push(name.clone());
            }
            if let Some(issue) = issue.filter(|_| self.watched_addons.contains(name)) {
                let message = format!(
                    "the upgrade waits until it is ACTIVE, and {issue}. --allow addon-unhealthy goes on without it"
                );
                draft.findings.notice(Code::AddonUnhealthy, name, message);
            }
        }
    }

    fn then(&mut self, draft: &mut Draft, steps: Vec<TaskId>) {
        steps.iter().for_each(|step| draft.graph.after(step, self.last.iter().cloned()));
        if !steps.is_empty() {
            self.last = steps;
        }
    }

    /// Follows every other kind. The route comes after the stages before it, and before all the rest.
    pub fn put_first(&self, draft: &mut Draft) {
        let graph = &mut draft.graph;
        let before = graph.select(|task| task.stage < Stage::Upgrade);
        for step in graph.select(|task| task.stage == Stage::Upgrade) {
            graph.after(&step, before.iter().cloned());
        }
        for task in graph.select(|task| task.stage > Stage::Upgrade) {
            graph.after(&task, self.last.iter().cloned());
        }
    }
}
