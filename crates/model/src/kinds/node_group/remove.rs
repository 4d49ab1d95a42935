//! Deleting a node group that has left the file, or that another has replaced.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    decide::EKS_CARRIES_ON,
    drain::{self, DrainMemory, DrainView},
    groups::{ChosenGroup, Groups},
    live::LiveGroup,
    step::GroupStep,
    turns::take_turns,
};
use crate::{
    base::{
        call::CallError,
        code::Code,
        kind::{Kind, TaskId},
        problem::Notice,
        text::comma_list,
    },
    engine::{
        decision::{Decision, Remains, Situation, Verdict},
        draft::Draft,
        plan::Need,
        resource::{Removal, Resource},
        stage::Stage,
    },
    kinds::{object::ObjectReads, role::Roles},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupRemoval {
    pub name: String,
    /// In a destroy, where the CNI's leftover network interfaces would block deleting the VPC.
    pub looks_for_interfaces: bool,
    #[serde(default)]
    pub drains: bool,
}

pub struct GroupRemains {
    pub group: Option<Remains>,
    /// Only while the group is yet to be drained.
    pub drain: Option<DrainView>,
    /// The ids of the CNI's network interfaces that no instance has any more.
    pub detached_interfaces: Result<Vec<String>, CallError>,
}

impl Resource for GroupRemoval {
    type Live = GroupRemains;
    type Step = GroupStep;
    type Memory = DrainMemory;

    const ON_TIMEOUT: &'static str = EKS_CARRIES_ON;

    fn decide(&self, live: &GroupRemains, memory: &DrainMemory, situation: &Situation) -> Verdict<GroupStep> {
        let notice = leftover_interfaces(&situation.cluster.name, &live.detached_interfaces);
        let decision = match (situation.delete_in_eks(live.group.as_ref(), self.deletion()), &live.drain) {
            (deletion @ Decision::Act(_), Some(view)) => drain::next_move(view, memory, situation).unwrap_or(deletion),
            (decision, _) => decision,
        };
        Verdict { decision, notices: Vec::from_iter(notice) }
    }

    fn remember(step: &GroupStep, memory: &mut DrainMemory) {
        if let GroupStep::Drain(step) = step {
            step.remember(memory);
        }
    }
}

impl Removal for GroupRemoval {
    fn deletion(&self) -> GroupStep {
        GroupStep::DeleteNodeGroup(self.name.clone())
    }
}

fn leftover_interfaces(cluster: &str, ids: &Result<Vec<String>, CallError>) -> Option<Notice> {
    let ids = match ids {
        Ok(ids) => ids,
        Err(error) => {
            let message = format!("could not check whether the CNI left network interfaces: {error}");
            return Some(Notice::new(Code::NotChecked, cluster, message));
        }
    };
    let message = format!(
        "the CNI left network interfaces that no node has, and they can block deleting a subnet or security group. \
         `aws ec2 delete-network-interface` removes them: {}",
        comma_list(ids)
    );
    (!ids.is_empty()).then(|| Notice::new(Code::LeftoverInterfaces, cluster, message))
}

/// A group goes only after `prerequisites`. Returns the groups that stay.
pub fn sweep<'a>(
    draft: &mut Draft<'a>,
    roles: &mut Roles<'a>,
    groups: &Groups,
    objects: &'a ObjectReads,
    prerequisites: &[TaskId],
) -> Vec<TaskId> {
    if draft.deletes() {
        draft.must_be_readable(&draft.cluster.name, groups.nodes.instances.error());
    }
    let (mut staying, mut draining) = (Vec::new(), Vec::new());
    for (name, live) in groups.nodes.groups {
        let id = Kind::NodeGroup.named(name);
        let goes =
            !groups.is_chosen(name) && draft.owner.owns(&live.tags) && sweep_group(draft, roles, groups, &id, live);
        let may_have_pods = live.has_nodes() || (live.failed_to_create() && groups.nodes.is_up(name, live));
        if may_have_pods && !draft.options.destroy && goes {
            drain_first(draft, objects, &id);
        }
        match goes {
            true => draft.graph.after(&id, prerequisites.iter().cloned()),
            false => staying.push(id.clone()),
        }
        draining.extend((goes && live.has_nodes() && !draft.options.destroy).then(|| id.clone()));
        let released_by = groups.named(name).and_then(ChosenGroup::clearing).or(goes.then(|| id.clone()));
        roles.note_user_until(live.role.as_ref(), &id, released_by);
    }
    take_turns(draft, &draining, Need::settled);
    staying
}

fn drain_first<'a>(draft: &mut Draft<'a>, objects: &'a ObjectReads, id: &TaskId) {
    let drains = draft.graph.contains(id) && drain::plan(draft, objects, id);
    let Some(task) = draft.graph.get_mut(id) else { return };
    task.desired = json!(GroupRemoval { name: id.name.clone(), looks_for_interfaces: false, drains });
    task.changes.push(
        match drains {
            true => "first cordon its nodes and evict their pods, as disruption budgets allow",
            false => "its pods end whatever their disruption budgets say",
        }
        .into(),
    );
}

fn sweep_group<'a>(draft: &mut Draft<'a>, roles: &Roles<'a>, groups: &Groups, id: &TaskId, live: &LiveGroup) -> bool {
    let removal = GroupRemoval { name: id.name.clone(), looks_for_interfaces: draft.options.destroy, drains: false };
    let needed_because =
        draft.adoption_of(&live.tags).or_else(|| shares_its_role(draft, roles, groups, &id.name, live));
    let size = format!("it has {} nodes of {}", live.sizes.desired, comma_list(&live.instance_types));
    let successor = groups.chosen.iter().find(|group| draft.owner.made_for(&live.tags, &group.entry.name));
    let Some(successor) = successor.filter(|_| needed_because.is_none() && groups.removes(&id.name)) else {
        let goes = draft.dispose(id, Stage::RemoveNodes, &removal, needed_because);
        draft.graph.get_mut(id).into_iter().for_each(|task| task.changes.push(size.trim_end_matches(" of ").into()));
        return goes;
    };
    draft.add_removal(id.clone(), Stage::RemoveNodes, &removal).why =
        Some(format!("once {} has taken its place", successor.name));
    draft.notes.going.insert(id.clone());
    true
}

/// With the last managed group that has a role, EKS takes away that role's access to the cluster.
fn shares_its_role<'a>(
    draft: &mut Draft<'a>,
    roles: &Roles<'a>,
    groups: &Groups,
    name: &str,
    live: &LiveGroup,
) -> Option<String> {
    let role = live
        .role
        .as_ref()
        .filter(|_| groups.nodes.may_have_unmanaged() && !draft.options.allow.contains(&Code::SharedNodeRole))?;
    let peers: Vec<_> = groups.nodes.groups.iter().filter(|(_, other)| other.role == live.role).collect();
    let is_kept_by_another = peers.iter().any(|(other, _)| *other != name && !groups.removes(other))
        || groups.chosen.iter().any(|group| group.desired.as_ref().is_some_and(|it| it.role == *role));
    if is_kept_by_another {
        return None;
    }
    let Some(profiles) = draft.listed("instance profiles", roles.seen.instance_profiles.try_ask(role.name())) else {
        return Some(format!(
            "nodes outside it may have its role {}, whose instance profiles cannot be read",
            role.name()
        ));
    };
    (profiles.len() > peers.len()).then(|| {
            format!("nodes outside it have its role {}, and deleting it would cut them off. Pass --allow {} if they have access of their own", role.name(), Code::SharedNodeRole)
        })
}
