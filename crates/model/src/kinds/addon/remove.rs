//! Add-ons that are to go. No running pod loses its networking or DNS.

use serde::{Deserialize, Serialize};

use super::{
    decide::LOOK_AT_ITS_PODS,
    desired::Field,
    known::{AGENT, CORE, known, known_names},
    live::LiveAddon,
    plan::PlannedAddons,
    planner::{AddonInputs, AddonPlanner},
    step::AddonStep,
};
use crate::{
    base::{
        kind::{Kind, TaskId},
        names::ObjectName,
        ownership::{Adopted, Owner},
    },
    engine::{
        decision::{Remains, Situation, Verdict},
        resource::{Removal, Resource},
        stage::Stage,
    },
    kinds::{
        association::AssociationRemoval,
        workload::{AddonWorkload, AddonWorkloads, Aftermath},
    },
};

/// With `preserve`, its software keeps running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddonRemoval {
    pub name: String,
    pub preserve: bool,
}

impl Resource for AddonRemoval {
    type Live = Option<Remains>;
    type Step = AddonStep;
    type Memory = ();

    const ON_TIMEOUT: &'static str = LOOK_AT_ITS_PODS;

    fn decide(&self, live: &Option<Remains>, (): &(), situation: &Situation) -> Verdict<AddonStep> {
        situation.delete_in_eks(live.as_ref(), self.deletion()).into()
    }
}

impl Removal for AddonRemoval {
    fn deletion(&self) -> AddonStep {
        AddonStep::DeleteAddon { name: self.name.clone(), preserve: self.preserve }
    }
}

impl<'a> AddonInputs<'a> {
    /// What the removal of other kinds has to know of the add-ons.
    pub fn workloads(&self, owner: &Owner, planned: &PlannedAddons) -> AddonWorkloads<'a> {
        let live = self.live.iter().map(|(name, live)| AddonWorkload {
            id: Kind::Addon.named(name),
            namespace: live.namespace.as_deref(),
            role: live.role.as_ref(),
            associations: &live.associations,
            accounts: known(name)
                .map_or(Vec::new(), |it| it.accounts_in(live.namespace.as_deref().unwrap_or(it.namespace))),
            is_created_by_fitout: owner.created(&live.tags),
        });
        let dropped = planned.desired.values().flat_map(|addon| {
            addon
                .dropped_associations
                .keys()
                .map(|account| (ObjectName::new(&addon.namespace, account), Kind::Addon.named(&addon.name)))
        });
        let accounts_of = |name: &str| known(name).map_or(Vec::new(), |it| it.accounts_in(it.namespace));
        AddonWorkloads {
            live: live.collect(),
            dropped_associations: dropped.collect(),
            known_accounts: known_names().flat_map(accounts_of).collect(),
            core_accounts: CORE.into_iter().flat_map(accounts_of).collect(),
        }
    }
}

impl<'a> AddonPlanner<'_, 'a> {
    pub fn sweep(&mut self, planned: &PlannedAddons, aftermath: &mut Aftermath) {
        let stays = |(name, live): &(&String, &LiveAddon)| {
            !self.draft.owner.created(&live.tags) || planned.desired.contains_key(*name)
        };
        let staying: Vec<&String> = self.inputs.live.iter().filter(stays).map(|(name, _)| name).collect();
        let mut addons: Vec<_> = self.inputs.live.iter().collect();
        // Whether the agent is needed depends on all the others.
        addons.sort_by_key(|(name, _)| *name == AGENT);
        for (name, live) in addons {
            let id = Kind::Addon.named(name);
            let goes = !staying.contains(&name) && self.sweep_addon(aftermath, &id, live, &staying);
            let keeps_running = !goes || (aftermath.compute_left.is_some() && self.preserves(name, live));
            let desired = planned.desired.get(name);
            let changes_role = desired.is_some_and(|it| {
                it.role == Field::Clear || it.role.wanted().is_some_and(|role| Some(role) != live.role.as_ref())
            });
            self.iam.roles.note_user(live.role.as_ref(), &id, !keeps_running || changes_role);
            for role in live.associations.values() {
                let leaves_it = desired
                    .and_then(|it| it.associations.wanted())
                    .is_some_and(|wanted| wanted.values().all(|it| it != role));
                self.iam.roles.note_user(Some(role), &id, !keeps_running || leaves_it);
                aftermath.keeps_associations |= keeps_running && !leaves_it;
            }
            if !keeps_running && self.preserves(name, live) {
                self.sweep_orphans(&id, live);
            }
        }
        for id in self.draft.graph.select(|task| task.id.kind == Kind::Addon && task.stage.removes()) {
            if self.draft.graph.get(&id).is_some_and(|task| task.stage == Stage::RemoveAddonsBeforeNodes) {
                // Only the CNI can release its nodes' network interfaces.
                self.draft.after_removing(&id, &[Kind::NodeGroup]);
            }
            let is_dependant = |other: &&String| self.depends_on(other, &id.name) && **other != id.name;
            let dependants: Vec<TaskId> =
                self.inputs.live.keys().filter(is_dependant).map(|name| Kind::Addon.named(name)).collect();
            let stage_of = |id: &TaskId| self.draft.graph.get(id).map(|task| task.stage);
            let earlier: Vec<TaskId> =
                dependants.into_iter().filter(|other| stage_of(other) <= stage_of(&id)).collect();
            self.draft.graph.after(&id, earlier);
        }
    }

    /// An add-on that is deleted with `preserve` leaves its associations, which would name roles that have gone.
    fn sweep_orphans(&mut self, addon: &TaskId, live: &LiveAddon) {
        let namespace = live.namespace.as_deref().or(known(&addon.name).map(|it| it.namespace));
        let Some(namespace) = namespace.filter(|_| self.draft.deletes()) else { return };
        for (name, role) in &live.associations {
            let account = ObjectName::new(namespace, name);
            let id = Kind::PodIdentityAssociation.named(&account);
            let is_ours = self.iam.roles.live(role).present().is_some_and(|it| self.draft.owner.created(&it.tags));
            let seen = self.iam.associations.seen.by_account.try_ask(account);
            if let Some(it) =
                self.draft.listed("associations", seen).filter(|_| is_ours && !self.draft.graph.contains(&id))
            {
                self.draft.add_removal(id.clone(), Stage::RemoveObjects, &AssociationRemoval { id: it.id.clone() });
                self.draft.graph.after(&id, [addon.clone()]);
                self.iam.roles.note_user(Some(role), &id, true);
            }
        }
    }

    /// A pruned core add-on keeps its software, as does one that took over software that was there before.
    fn preserves(&self, name: &str, live: &LiveAddon) -> bool {
        Adopted::Software.is_on(&live.tags) || (CORE.contains(&name) && !self.draft.options.destroy)
    }

    fn depends_on(&self, addon: &str, prerequisite: &str) -> bool {
        let by_file = self
            .inputs
            .entries
            .iter()
            .any(|it| it.name == addon && it.depends_on.iter().any(|name| name == prerequisite));
        let by_identity =
            prerequisite == AGENT && self.inputs.live.get(addon).is_some_and(|live| !live.associations.is_empty());
        by_file || by_identity || known(addon).is_some_and(|it| it.requires.contains(&prerequisite))
    }

    fn sweep_addon(&mut self, aftermath: &Aftermath, id: &TaskId, live: &LiveAddon, staying: &[&String]) -> bool {
        let name = id.name.as_str();
        let needed_because = match &aftermath.compute_left {
            Some(why) if self.draft.options.destroy && CORE.contains(&name) => Some(format!("pods need it, and {why}")),
            Some(_) if name == AGENT => {
                aftermath.keeps_associations.then(|| "pods still get credentials through it".into())
            }
            None if name == AGENT => None,
            _ => staying
                .iter()
                .find(|other| self.depends_on(other, name))
                .map(|other| format!("the add-on {other} needs it")),
        };
        let is_early = known(name).is_some_and(|it| it.early.is_some());
        let stage = if is_early { Stage::RemoveAddonsBeforeNodes } else { Stage::RemoveAddonsAfterNodes };
        let preserve = self.preserves(name, live);
        let goes = self.draft.dispose(id, stage, &AddonRemoval { name: name.into(), preserve }, needed_because);
        if let Some(task) = self.draft.graph.get_mut(id).filter(|_| preserve) {
            task.why = Some("its software keeps running".into());
        }
        goes
    }
}
