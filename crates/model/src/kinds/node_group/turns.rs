//! Groups lose their nodes in turn, so that pods have somewhere to go and a bad change reaches only the first.

use std::num::NonZeroUsize;

use super::{
    groups::{ChosenGroup, Groups},
    live::LiveGroup,
};
use crate::{
    base::{
        change::Impact,
        code::Code,
        kind::{Kind, TaskId},
        status::Status,
    },
    engine::{
        draft::Draft,
        plan::{Action, Need},
    },
};

/// By name, after any whose update is under way.
pub fn order_rolls(draft: &mut Draft, groups: &Groups) {
    let mut rolls: Vec<_> = groups.chosen.iter().collect();
    rolls.retain(|group| draft.graph.get(&group.id()).is_some_and(|task| task.has_impact(Impact::ReplacesNodes)));
    rolls.sort_by_key(|group| group.live.is_none_or(|live| live.status != Status::Updating));
    take_turns(draft, &rolls.iter().map(|group| group.id()).collect::<Vec<_>>(), Need::ready);
}

/// One that is DEGRADED already counts only if another group has the new image, which may be the cause.
pub fn addons_to_watch(
    draft: &Draft,
    groups: &Groups,
    group: &ChosenGroup,
    addons: &[(&String, Status)],
) -> Vec<String> {
    if draft.options.allow.contains(&Code::AddonUnhealthy) {
        return Vec::new();
    }
    let is_ahead = |other: &LiveGroup| {
        group.desired.as_ref().zip(group.live).is_some_and(|(desired, live)| {
            let version = desired.running.as_ref().and_then(|it| it.version.as_ref());
            let has_the_release = desired.release_version.as_ref() == Some(&other.release_version);
            (has_the_release && other.release_version != live.release_version) || version == Some(&other.version)
        })
    };
    let may_be_the_cause = groups.chosen.iter().filter_map(|it| it.live).any(is_ahead);
    let is_left_as_it_is =
        |name: &str| draft.graph.get(&Kind::Addon.named(name)).is_none_or(|task| task.action == Action::None);
    let is_watched = |(name, status): &&(&String, Status)| {
        *status == Status::Active || (*status == Status::Degraded && may_be_the_cause && is_left_as_it_is(name))
    };
    addons.iter().filter(is_watched).map(|(name, _)| (*name).clone()).collect()
}

pub fn take_turns(draft: &mut Draft, queue: &[TaskId], need: fn(TaskId) -> Need) {
    let at_once = draft.options.parallel_groups.map_or(1, NonZeroUsize::get);
    for (earlier, later) in queue.iter().zip(queue.iter().skip(at_once)) {
        draft.graph.order(later, need(earlier.clone()));
    }
}
