//! Karpenter's queue and tags, once the file no longer has them. They, and its roles, go only after its chart.

use super::{
    plan::{CONTROLLER_ENTRY, NODE_ENTRY},
    queue,
    tags::is_fitouts,
};
use crate::{
    base::{
        kind::{Kind, TaskId},
        names,
    },
    engine::{draft::Draft, stage::Stage},
    kinds::{
        karpenter::{
            plan::KarpenterReads,
            queue::{QueueRemoval, QueueView},
            tags::DiscoveryTag,
        },
        role::Roles,
    },
};

/// Whether fitout made a Karpenter that the run no longer wants. Its role shows that without the Kubernetes API.
pub fn has_left<'a>(draft: &mut Draft<'a>, roles: &Roles<'a>) -> bool {
    roles.that_left(draft).iter().any(|it| draft.owner.made_for(&it.tags, CONTROLLER_ENTRY))
}

/// `controller` is the release that still uses them, if one may, and whether the run removes or changes it.
pub fn sweep<'a>(
    draft: &mut Draft<'a>,
    roles: &mut Roles<'a>,
    seen: &'a KarpenterReads,
    controller: Option<(TaskId, bool)>,
) {
    let (cluster, left) = (draft.cluster, roles.that_left(draft));
    let of_entry = |entry: &'static str| left.iter().filter(move |it| cluster.owner().made_for(&it.tags, entry));
    if let Some((user, is_released)) = &controller {
        of_entry(CONTROLLER_ENTRY)
            .chain(of_entry(NODE_ENTRY))
            .for_each(|it| roles.note_user(Some(&it.arn), user, *is_released));
    }
    let role = Kind::Role.named(names::generated(&cluster.name, &cluster.region, CONTROLLER_ENTRY));
    if of_entry(CONTROLLER_ENTRY).next().is_none() && !draft.graph.contains(&role) {
        return;
    }
    let needed_because =
        controller.as_ref().filter(|(_, is_released)| !is_released).map(|(user, _)| format!("the {user} uses it"));
    let (name, mut going) = (queue::name_for(cluster), Vec::new());
    let id = Kind::Queue.named(&name);
    let is_there = |it: &QueueView| it.queue.as_ref().map_or(it.rule.is_some(), |it| cluster.owner().created(&it.tags));
    if !draft.graph.contains(&id) && draft.listed("queues", seen.queues.try_ask(&name)).is_some_and(is_there) {
        draft.dispose(&id, Stage::RemoveTemplates, &QueueRemoval(name), needed_because.clone());
        going.push(id);
    }
    for (resource, tags) in draft.listed("discovery tags", seen.tagged.try_ask(())).into_iter().flatten() {
        let removal = DiscoveryTag { resource: resource.clone(), value: None };
        let id = removal.id(cluster);
        if is_fitouts(tags, cluster) && !draft.graph.contains(&id) {
            draft.dispose(&id, Stage::RemoveTemplates, &removal, needed_because.clone());
            going.push(id);
        }
    }
    for id in going {
        draft.graph.after(&id, controller.iter().map(|(user, _)| user.clone()));
        draft.graph.after(&role, [id]);
    }
}
