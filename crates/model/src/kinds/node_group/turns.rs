//! Groups lose their nodes in turn, so that pods have somewhere to go and a bad change reaches only the first.

use std::num::NonZeroUsize;

use super::groups::Groups;
use crate::{
    base::{change::Impact, kind::TaskId, status::Status},
    engine::{draft::Draft, plan::Need},
};

/// By name, after any whose update is under way.
pub fn order_rolls(draft: &mut Draft, groups: &Groups) {
    let mut rolls: Vec<_> = groups.chosen.iter().collect();
    rolls.retain(|group| draft.graph.get(&group.id()).is_some_and(|task| task.has_impact(Impact::ReplacesNodes)));
    rolls.sort_by_key(|group| group.live.is_none_or(|live| live.status != Status::Updating));
    take_turns(draft, &rolls.iter().map(|group| group.id()).collect::<Vec<_>>(), Need::ready);
}

pub fn take_turns(draft: &mut Draft, queue: &[TaskId], need: fn(TaskId) -> Need) {
    let at_once = draft.options.parallel_groups.map_or(1, NonZeroUsize::get);
    for (earlier, later) in queue.iter().zip(queue.iter().skip(at_once)) {
        draft.graph.order(later, need(earlier.clone()));
    }
}
