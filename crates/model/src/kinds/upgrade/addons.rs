//! The add-ons' steps along a route, and the pins that would break it.

use super::{
    addon_versions::Crossing,
    plan::{Itinerary, step_id},
    route::{Route, kubernetes},
};
use crate::{
    base::{
        code::Code,
        kind::{Kind, TaskId},
        problem::Problem,
        status::Status,
        version::{Version, VersionRequest},
    },
    engine::{decision::Decision, draft::Draft, options::Cni, questions::Seen, resource::Step, stage::Stage},
    kinds::addon::{Addon, AddonHop, Catalogue, KUBE_PROXY, LiveAddon, Origin, VPC_CNI, known, suits},
};

/// An add-on that the run may move.
pub struct MovableAddon<'a> {
    pub name: &'a str,
    entry: Option<&'a Addon>,
    pin: Option<Version>,
}

impl MovableAddon<'_> {
    pub fn is_early(&self) -> bool {
        self.entry.and_then(|it| it.before_compute).unwrap_or(known(self.name).is_some_and(|it| it.early.is_some()))
    }
}

impl<'a> Itinerary<'a> {
    /// Refuses what would leave an add-on on a Kubernetes version that it is not made for.
    pub(super) fn movable_addons(&self, draft: &mut Draft, has_foreign_compute: bool) -> Vec<MovableAddon<'a>> {
        let mut movable = Vec::new();
        for (name, live) in
            self.inputs.addons.iter().filter(|(_, it)| it.is_installed() && it.status != Status::Deleting)
        {
            let entry = self.inputs.addon_entries.iter().find(|it| it.name == *name);
            let is_ours = draft.owner.owns(&live.tags)
                || entry.is_some_and(|it| it.origin == Origin::Listed || !has_foreign_compute);
            let is_ours = is_ours && !(name == VPC_CNI && draft.options.cni == Cni::External);
            let pin = entry.and_then(|it| it.version.as_ref()).filter(|it| matches!(it, VersionRequest::Pinned(_)));
            match (is_ours, self.obstacle(name, live, is_ours, pin)) {
                (_, Some(problem)) => draft
                    .findings
                    .problem(problem.at(&entry.map_or(String::new(), |it| format!("{}.version", it.path)))),
                (false, None) => {}
                (true, None) => {
                    let offered = self.catalogue(name, self.route.to).present().filter(|_| pin.is_some());
                    movable.push(MovableAddon {
                        name,
                        entry,
                        pin: offered.and_then(|it| it.offered().resolve(pin, Some(&live.version))),
                    });
                }
            }
        }
        movable
    }

    fn catalogue(&self, name: &str, minor: u64) -> Seen<'a, Catalogue> {
        self.inputs.offers.catalogue(name, &kubernetes(minor))
    }

    fn obstacle(&self, name: &str, live: &LiveAddon, is_ours: bool, pin: Option<&VersionRequest>) -> Option<Problem> {
        let is_offered_now =
            self.catalogue(name, self.route.from).present().is_some_and(|it| it.versions.contains(&live.version));
        let at_stop = |stop: u64| {
            let (version, seen) = (kubernetes(stop), self.catalogue(name, stop));
            let (message, fix) = match (seen, pin) {
                (Seen::Unknown(_), _) => return None,
                (Seen::Absent, _) if !is_offered_now => return None,
                (Seen::Absent, _) => (
                    format!("EKS offers no {name} for Kubernetes {version}"),
                    "Wait until it does, or remove the add-on first.".into(),
                ),
                // How far kube-proxy may lag is a matter of skew.
                (Seen::Present(it), _)
                    if !is_ours && is_offered_now && name != KUBE_PROXY && !it.versions.contains(&live.version) =>
                {
                    (
                        format!(
                            "EKS does not offer {} for Kubernetes {version}, and the file does not list {name}",
                            live.version
                        ),
                        "List it under `addons`, so that it moves too.".into(),
                    )
                }
                (Seen::Present(it), Some(request @ VersionRequest::Pinned(pinned)))
                    if is_ours && stop == self.route.to =>
                {
                    if it.offered().matching(Some(request)).is_some_and(|found| suits(name, found, &version, it)) {
                        return None;
                    }
                    let example = it.offered().matching(None).map_or(String::new(), |it| format!(", such as {it}"));
                    (
                        format!("the file pins {name} to {pinned}, which is not for Kubernetes {version}"),
                        format!("Remove its `version`, or pin one that is{example}."),
                    )
                }
                (Seen::Present(_), _) => return None,
            };
            Some(Problem::new(Code::VersionNotOffered, name, message, fix))
        };
        self.route.stops().into_iter().filter_map(at_stop).collect::<Vec<_>>().into_iter().next()
    }

    /// The versions that `addon` passes through while the control plane is at `minor`.
    fn versions_at(&self, addon: &MovableAddon, installed: &Version, minor: u64) -> Option<Vec<Version>> {
        let Route { to, goes_back, .. } = self.route;
        let next = if goes_back { to } else { minor + 1 };
        let (here, there) = (self.catalogue(addon.name, minor).present(), self.catalogue(addon.name, next).present());
        let (here, there, names) = (here?, there?, [minor, next].map(kubernetes));
        let crossing = Crossing {
            name: addon.name,
            installed,
            pin: addon.pin.as_ref(),
            here: (&names[0], here),
            there: (&names[1], there),
        };
        let target = match goes_back {
            true => crossing.for_rollback().filter(|(_, is_taken)| *is_taken)?.0,
            false => crossing.before_upgrade()?,
        };
        let stones =
            if addon.name == VPC_CNI { here.offered().intermediate_versions(installed, &target) } else { Vec::new() };
        Some([stones, vec![target]].concat())
    }

    /// Adds the step of `addon` while the control plane is at `minor`, if it has one.
    pub(super) fn move_addon(&mut self, draft: &mut Draft, addon: &MovableAddon, minor: u64) -> Option<TaskId> {
        let (live, key) = (self.addons.get(addon.name)?.clone(), format!("{}/{}", kubernetes(minor), addon.name));
        let versions = match draft.approved_versions().and_then(|it| it.hops.get(&key)) {
            Some(approved) => approved.clone(),
            None => self.versions_at(addon, &live.version, minor).unwrap_or_default(),
        };
        draft.notes.resolved.hops.insert(key, versions.clone());
        let must_be_active = self.watched_addons.iter().any(|it| it == addon.name);
        let hop = AddonHop {
            name: addon.name.into(),
            versions,
            goes_back: self.route.goes_back,
            resolve_conflicts: addon.entry.and_then(|it| it.resolve_conflicts),
            must_be_active,
        };
        let step = hop.update(&live)?;
        let at = |version: &Version| LiveAddon {
            version: version.clone(),
            status: Status::Active,
            issues: Vec::new(),
            ..live.clone()
        };
        let id = step_id(Kind::Addon, addon.name, minor);
        let task = draft.add(id.clone(), Stage::Upgrade, &hop, Decision::Act(vec![step]));
        task.interim =
            hop.versions.iter().filter_map(|it| hop.update(&at(it))).flat_map(|it| it.effects().changes).collect();
        let version = hop.versions.last().unwrap_or(&live.version);
        let moved = if live.status == Status::UpdateFailed {
            at(version)
        } else {
            LiveAddon { version: version.clone(), ..live.clone() }
        };
        self.addons.insert(addon.name.into(), moved);
        Some(id)
    }
}
