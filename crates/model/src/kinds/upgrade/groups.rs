//! The node groups' steps along a route, and the pins and images that would break it.

use super::{
    plan::{Itinerary, step_id},
    route::kubernetes,
};
use crate::{
    base::{
        code::Code,
        kind::{Kind, TaskId},
        problem::Problem,
        status::Status,
        version::Version,
    },
    engine::{decision::Decision, draft::Draft, plan::Need, stage::Stage},
    kinds::node_group::{GroupHop, LiveGroup, NodeGroup, Nodes, take_turns},
};

/// A group that the run may move, with its name in EKS.
pub type MovableGroup<'a> = (&'a String, &'a NodeGroup);

impl<'a> Itinerary<'a> {
    /// Those whose update is under way come first.
    pub(super) fn movable_groups(&self, draft: &mut Draft, nodes: &Nodes<'a>) -> Vec<MovableGroup<'a>> {
        let mut movable = Vec::new();
        for entry in self.inputs.group_entries {
            for (name, live) in nodes.groups_for(&draft.owner, &entry.name) {
                if !draft.is_in_charge_of(&entry.name, &live.tags) || live.failed_to_create() {
                    continue;
                }
                if let Some(issue) = live.blocks_a_roll() {
                    if self.route.moves() && !draft.options.replace.contains(&entry.name) {
                        let message = format!("EKS replaces no nodes of a group with the issue {}", issue.code);
                        let fix = format!(
                            "Repair what `aws eks describe-nodegroup` shows under `health`, or pass --replace {}.",
                            entry.name
                        );
                        draft.findings.problem(Problem::new(Code::NodeGroupUpdateFailed, &entry.name, message, fix));
                    }
                    continue;
                }
                let version = kubernetes(self.route.to);
                match entry
                    .pinned_release()
                    .filter(|it| self.route.moves() && live.minor_of(it).is_some_and(|it| it != self.route.to))
                {
                    Some(release) => {
                        let message =
                            format!("the file pins the image release {release}, which is not for Kubernetes {version}");
                        let fix = format!("Remove `releaseVersion`, or give one that starts with {version}.");
                        draft.findings.problem(
                            Problem::new(Code::ImageNotOffered, &entry.name, message, fix)
                                .at(&format!("{}.releaseVersion", entry.path)),
                        );
                    }
                    None => movable.push((name, entry)),
                }
            }
        }
        movable.sort_by_key(|(name, _)| nodes.groups.get(*name).is_none_or(|it| it.status != Status::Updating));
        movable
    }

    /// Adds the steps that bring `groups` to `minor`, in turn.
    pub(super) fn move_groups(&mut self, draft: &mut Draft, groups: &[MovableGroup], minor: u64) -> Vec<TaskId> {
        let (version, goes_back) = (kubernetes(minor), self.route.goes_back);
        let mut move_group = |(name, entry): &MovableGroup| {
            let is_elsewhere = |it: &LiveGroup| {
                let has = Version::kubernetes_minor(&it.version);
                if goes_back { has > minor } else { has < minor }
            };
            // A group shows its old version until its update ends, so one that may be going the other way is waited for.
            let may_be_leaving =
                |it: &LiveGroup| it.status == Status::Updating && (goes_back || minor == self.route.from);
            let live = self.groups.get_mut(*name).filter(|it| is_elsewhere(it) || may_be_leaving(it))?;
            let hop = GroupHop {
                healthy_addons: self.watched_addons.clone(),
                goes_back,
                ..GroupHop::to(draft, self.inputs.images, entry, (name, live), &version)?
            };
            let id = step_id(Kind::NodeGroup, name, minor);
            let is_unknown = !is_elsewhere(live);
            let other = kubernetes(if goes_back { minor + 1 } else { minor - 1 });
            let shown = if is_unknown { LiveGroup { version: other, ..live.clone() } } else { live.clone() };
            let task = draft.add(id.clone(), Stage::Upgrade, &hop, Decision::Act(vec![hop.roll(&shown)]));
            task.is_unread = is_unknown;
            task.changes.extend(is_unknown.then(|| "only if the update that is under way takes it there".into()));
            if goes_back || !is_unknown {
                (live.version, live.release_version) = (hop.version, hop.release.unwrap_or_default());
            }
            Some(id)
        };
        let ids: Vec<TaskId> = groups.iter().filter_map(&mut move_group).collect();
        take_turns(draft, &ids, Need::ready);
        ids
    }
}
