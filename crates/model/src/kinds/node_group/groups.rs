//! The node groups as they will be once the run is over, for the kinds that depend on them.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    desired::{Carried, DesiredGroup},
    live::LiveGroup,
    nodes::Nodes,
    spec::{NodeGroup, Taint},
    update::settings_of_others,
};
use crate::{
    base::{
        kind::{Kind, TaskId},
        ownership::{Record, users_own},
        status::Status,
        text::{TextMap, missing_entries},
    },
    engine::{draft::Draft, options::Versions},
    kinds::role::Roles,
};

pub struct ChosenGroup<'a> {
    pub entry: &'a NodeGroup,
    /// In EKS. It is not the entry's once the group has been replaced.
    pub name: String,
    /// `None` for a foreign group.
    pub desired: Option<DesiredGroup>,
    /// `None` if it is to be created.
    pub live: Option<&'a LiveGroup>,
    /// Whether a failed group of this name has to go first.
    pub follows_a_failure: bool,
    /// The group whose place a new one takes, with its name.
    pub replaces: Option<(&'a String, &'a LiveGroup)>,
}

impl ChosenGroup<'_> {
    pub fn id(&self) -> TaskId {
        Kind::NodeGroup.named(&self.name)
    }

    pub fn taints_afterwards(&self) -> Vec<Taint> {
        match (&self.desired, self.live) {
            (Some(desired), Some(live)) => [desired.taints.clone(), set_by_others(desired, live).taints].concat(),
            (Some(desired), None) => [&desired.taints[..], &desired.carried.taints].concat(),
            (None, live) => live.map(|live| live.taints.clone()).unwrap_or_default(),
        }
    }

    pub fn labels_afterwards(&self) -> TextMap {
        match (&self.desired, self.live) {
            (Some(desired), Some(live)) => {
                set_by_others(desired, live).labels.into_iter().chain(desired.labels.clone()).collect()
            }
            (Some(desired), None) => desired.carried.labels.clone().into_iter().chain(desired.labels.clone()).collect(),
            (None, live) => live.map(|live| live.labels.clone()).unwrap_or_default(),
        }
    }

    /// Whether this run starts nodes under the group's role, or takes policies from it.
    pub fn relies_on_its_role(&self, roles: &Roles) -> bool {
        self.desired.as_ref().is_some_and(|desired| self.live.is_none() || roles.loses_policies(&desired.role))
    }

    /// The task that deletes the failed group whose name this one needs.
    pub fn clearing(&self) -> Option<TaskId> {
        self.follows_a_failure.then(|| Kind::NodeGroup.named(format!("{} (failed)", self.name)))
    }
}

pub struct Groups<'a> {
    /// One for each entry of the file.
    pub chosen: Vec<ChosenGroup<'a>>,
    pub nodes: &'a Nodes<'a>,
    /// Places in `chosen`, by the names in EKS.
    places: BTreeMap<String, usize>,
    /// The groups of fitout's that the file no longer stands for, and this run is to delete.
    removed: BTreeSet<&'a str>,
}

impl<'a> Groups<'a> {
    pub fn new(draft: &Draft, nodes: &'a Nodes<'a>, chosen: Vec<ChosenGroup<'a>>) -> Self {
        let (owner, options) = (&draft.owner, draft.options);
        let places: BTreeMap<String, usize> = chosen.iter().map(|group| group.name.clone()).zip(0..).collect();
        let is_replaced = |name: &str, live: &LiveGroup| {
            let is_held = options.versions == Versions::Hold && nodes.may_run_pods(name, live, false);
            let has_ended = (live.failed_to_create() && !is_held) || live.status == Status::Deleting;
            // Only a replacement puts a newer group beside it, so this run finishes what an earlier one began.
            let is_succeeded_by = |it: &ChosenGroup| {
                let successor = it.live.or(nodes.groups.get(&it.name).filter(|_| it.follows_a_failure));
                let can_take_over = |new: &LiveGroup| {
                    it.follows_a_failure
                        || (new.status != Status::Degraded
                            && new.sizes.desired >= live.sizes.desired.min(new.sizes.max))
                };
                options.versions == Versions::File
                    && successor.is_some_and(|new| {
                        owner.created(&new.tags) && new.created_at > live.created_at && can_take_over(new)
                    })
            };
            chosen.iter().any(|it| {
                owner.made_for(&live.tags, &it.entry.name)
                    && (options.replace.contains(&it.entry.name) || has_ended || is_succeeded_by(it))
            })
        };
        let left = nodes.groups.iter().filter(|(name, live)| owner.created(&live.tags) && !places.contains_key(*name));
        let removed = left
            .filter(|(name, live)| draft.deletes() || is_replaced(name, live))
            .map(|(name, _)| name.as_str())
            .collect();
        Self { chosen, nodes, places, removed }
    }

    pub fn named(&self, name: &str) -> Option<&ChosenGroup<'a>> {
        self.chosen.get(*self.places.get(name)?)
    }

    pub fn is_chosen(&self, name: &str) -> bool {
        self.places.contains_key(name)
    }

    pub fn removes(&self, name: &str) -> bool {
        self.removed.contains(name)
    }

    /// The live groups that are no part of the file, and stay.
    pub fn others(&self) -> impl Iterator<Item = (&'a String, &'a LiveGroup)> {
        self.nodes.groups.iter().filter(|(name, _)| !self.is_chosen(name) && !self.removes(name))
    }

    /// Whether the run taints, relabels or removes nodes.
    pub fn are_reshaped(&self) -> bool {
        let gains_a_taint = |group: &ChosenGroup| {
            group.live.is_some_and(|live| group.taints_afterwards().iter().any(|it| !live.taints.contains(it)))
        };
        let loses_a_label = |group: &ChosenGroup| {
            group.live.is_some_and(|live| !missing_entries(&live.labels, &group.labels_afterwards()).is_empty())
        };
        !self.removed.is_empty() || self.chosen.iter().any(|group| gains_a_taint(group) || loses_a_label(group))
    }

    /// The names of the roles of the groups that fitout manages.
    pub fn role_names(&self) -> BTreeSet<&str> {
        self.chosen.iter().filter_map(|group| Some(group.desired.as_ref()?.role.name())).collect()
    }
}

pub fn set_by_others(desired: &DesiredGroup, live: &LiveGroup) -> Carried {
    let theirs = |record: Record, mut entries: TextMap, wanted: &TextMap| {
        entries.retain(|key, _| !record.contains(&live.tags, key) && !wanted.contains_key(key));
        entries
    };
    let is_theirs = |taint: &&Taint| {
        !Record::Taints.contains(&live.tags, &taint.identity())
            && desired.taints.iter().all(|it| it.identity() != taint.identity())
    };
    let (update_config, repair) = settings_of_others(desired, live);
    Carried {
        has_the_old_size: false,
        update_config,
        repair,
        labels: theirs(Record::Labels, live.labels.clone(), &desired.labels),
        taints: live.taints.iter().filter(is_theirs).cloned().collect(),
        tags: theirs(Record::Tags, users_own(&live.tags), &desired.tags),
    }
}
