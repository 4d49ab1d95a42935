//! The objects and releases that have left the file. Each goes while whatever cleans up after it still runs.

use std::collections::{BTreeMap, BTreeSet};

use super::order::last_of;
use crate::{
    base::{
        call::Fault,
        code::Code,
        kind::{Kind, TaskId},
        names::ObjectName,
    },
    engine::{decision::Decision, draft::Draft, plan::Need, questions::Seen, resource::Removal, stage::Stage},
    kinds::{
        apps::plan::{AppInputs, Apps},
        manifest::{
            Leaving, ManifestRemoval, ManifestStep, Manifests, ObjectRef, Occupant, Rank, account_of, holds, manager_of,
        },
        object::{ObjectKind, PodCredentials},
        release::{Purpose, ReleaseRecord, ReleaseRemoval, ReleaseStep},
    },
};

/// The order of removal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tier {
    CustomResources,
    Webhooks,
    Running,
    Charts,
    OthersLoadBalancers,
    LoadBalancerController,
    NodePools,
    NodeClasses,
    Karpenter,
    KarpenterDefinitions,
    /// The charts that those controllers depend on.
    Foundations,
    Configuration,
    ChartsBeforeNodes,
    Definitions,
    Namespaces,
}

impl Tier {
    fn of(rank: Rank) -> Self {
        match rank {
            Rank::Namespace => Self::Namespaces,
            Rank::Definition => Self::Definitions,
            Rank::Configuration => Self::Configuration,
            Rank::Running => Self::Running,
            Rank::Webhook => Self::Webhooks,
            Rank::NodeClass => Self::NodeClasses,
            Rank::NodePool => Self::NodePools,
            Rank::Custom => Self::CustomResources,
        }
    }

    fn stage(self) -> Stage {
        match self {
            _ if self < Self::ChartsBeforeNodes => Stage::RemoveWorkloads,
            Self::ChartsBeforeNodes => Stage::RemoveWorkloadsBeforeNodes,
            _ => Stage::RemoveObjects,
        }
    }
}

/// What goes, or would with `--prune`.
#[derive(Default)]
pub struct Departures<'a> {
    /// The service accounts whose pods end with it.
    pub accounts: BTreeSet<ObjectName>,
    /// Karpenter's NodePools, whose instances end with them.
    pub pools: BTreeSet<String>,
    /// Whether a Karpenter of fitout's stays, or may.
    pub(super) karpenter_stays: bool,
    /// The load balancer controller, and the objects of others for which it stays.
    pub(super) stays_for: Option<(ObjectName, String)>,
    objects: Vec<(&'a String, ObjectRef)>,
    pub(super) releases: Vec<&'a ReleaseRecord>,
    /// Those of `objects` and `releases` that are deleted, by key and by name.
    pub(super) deleted: BTreeSet<String>,
    pub(super) tiers: BTreeMap<Tier, Vec<TaskId>>,
}

impl<'a> Departures<'a> {
    /// What fitout has on record and the file lacks. A run with no use for the Kubernetes API does not wait for it.
    pub fn find(draft: &mut Draft<'a>, apps: &Apps<'a>, is_worth_a_look: bool, has_anything: bool) -> Self {
        let AppInputs { spec, manifests, releases, objects, .. } = apps.inputs;
        let mut it = Self { karpenter_stays: true, ..Self::default() };
        if draft.options.skip_workloads || (spec.is_empty() && !draft.deletes() && !is_worth_a_look) {
            return it;
        }
        let (of_objects, of_releases) = (manifests.record.try_ask(()), releases.seen.records.try_ask(()));
        let error = of_objects.error().or(of_releases.error());
        if draft.options.destroy && !spec.is_empty() && !draft.skips_kubernetes() {
            // With its own access gone and nothing else left, an earlier destroy has finished.
            draft.needs_api_for(
                Kind::Object.named("*"),
                error.filter(|it| has_anything || (it.fault != Fault::Denied && !draft.can_get_past(it))),
                None,
            );
        }
        if objects.all.try_ask(ObjectKind::ServiceAccount).present().is_some() {
            draft.listed("objects", of_objects);
            draft.listed("releases", of_releases);
        }
        let wanted: BTreeSet<String> = apps.manifests.planned.iter().map(|(_, it)| it.object.key()).collect();
        let recorded = of_objects.present().into_iter().flatten().map(|(key, it)| (key, apps.manifests.placed(it)));
        it.objects = recorded.filter(|(_, it)| !wanted.contains(&it.key())).collect();
        let recorded = of_releases.present().into_iter().flat_map(BTreeMap::values);
        it.releases = recorded.filter(|record| apps.releases.iter().all(|it| it.name != record.release)).collect();
        it.karpenter_stays = error.is_some() || apps.inputs.karpenter_on_record().is_some();
        it
    }

    /// All that goes before the nodes.
    pub fn sweep(&mut self, draft: &mut Draft<'a>, apps: &Apps<'a>) {
        // A node class stays for as long as any pool does that uses it.
        let objects = self.objects.clone().into_iter().filter(|(_, it)| it.rank() > Rank::Definition);
        let (classes, others): (Vec<_>, Vec<_>) = objects.partition(|(_, it)| it.rank() == Rank::NodeClass);
        for (objects, tier) in [(others, Tier::NodePools), (classes, Tier::NodeClasses)] {
            objects.into_iter().for_each(|(key, object)| self.sweep_object(draft, apps, key, object));
            self.sweep_others_of_karpenter(draft, apps, tier);
        }
        // What stays keeps what it depends on, so each is looked at after its dependants.
        let mut left: Vec<_> = self.releases.iter().copied().filter(|it| !it.standing.before_compute).collect();
        left.sort_by_key(|it| self.tier_of(it));
        while let Some(index) = left
            .iter()
            .position(|it| !left.iter().any(|other| depends_on(other, it)))
            .or((!left.is_empty()).then_some(0))
        {
            self.sweep_release(draft, apps, left.remove(index), None);
        }
    }

    /// Follows the nodes' removal. `compute_left` is why pods may still be running afterwards.
    pub fn sweep_the_rest(&mut self, draft: &mut Draft<'a>, apps: &Apps<'a>, compute_left: Option<&String>) {
        for record in self.releases.clone().into_iter().filter(|it| it.standing.before_compute) {
            let why = compute_left.map(|why| {
                format!("nodes may need it, and {why}. To remove it, first apply it without `beforeCompute`")
            });
            self.sweep_release(draft, apps, record, why);
        }
        for (key, object) in self.objects.clone().into_iter().filter(|(_, it)| it.rank() <= Rank::Definition) {
            self.sweep_object(draft, apps, key, object);
        }
    }

    /// Why what holds others' data stays, if it does. `own` is the release that it belongs to.
    fn why_it_holds_data(
        &self,
        draft: &mut Draft<'a>,
        apps: &Apps<'a>,
        holder: &ObjectRef,
        own: Option<&ObjectName>,
    ) -> Option<String> {
        if !(holder.is_a_volume() || holder.rank() <= Rank::Definition) {
            return None;
        }
        if holder.is_a_volume() {
            return Some(holds(&format!("the data of {holder}")).replace("those", "that"));
        }
        let goes = |it: &&Occupant| match &it.release {
            _ if it.object.is_a_volume() => false,
            Some(release) => own == Some(release) || self.deleted.contains(&release.to_string()),
            // The `iam` section's service accounts are looked at later, and the removal looks again.
            None => {
                self.deleted.contains(&it.object.key())
                    || (it.is_fitouts && it.object.is("ServiceAccount") && draft.options.destroy)
            }
        };
        let seen = apps.inputs.manifests.contents.try_ask(holder.clone());
        let staying = Occupant::names(seen.present().into_iter().flatten().filter(|it| !goes(it)));
        draft.listed("objects", seen);
        (!staying.is_empty()).then(|| holds(&staying))
    }

    fn sweep_object(&mut self, draft: &mut Draft<'a>, apps: &Apps<'a>, key: &str, object: ObjectRef) {
        let (id, tier, seen) =
            (Manifests::free_id(draft, &object), Tier::of(object.rank()), apps.manifests.live(&object));
        draft.must_be_readable(&id.name, seen.error().filter(|it| !it.is_forbidden() && draft.deletes()));
        let how = match () {
            // The `iam` section has taken it over.
            () if id != object.task() && object.is("ServiceAccount") => Leaving::Forgotten,
            () if draft.options.allow.contains(&Code::HoldsData) => Leaving::WithData,
            () => Leaving::AsUsual,
        };
        let removal = ManifestRemoval { object: object.clone(), key: Some(key.into()), how };
        let step = match seen {
            Seen::Present(live) => removal.taking(live),
            Seen::Absent => (object.rank() == Rank::NodePool).then(|| removal.deletion()),
            Seen::Unknown(_) => Some(removal.deletion()),
        };
        let is_deleted = step == Some(removal.deletion());
        let needed_because = match object.rank() {
            Rank::NodeClass if is_deleted => self.pool_that_needs(draft, apps, &object),
            _ if is_deleted && how != Leaving::WithData => self.why_it_holds_data(draft, apps, &object, None),
            _ => None,
        };
        let needed_because = needed_because.or_else(|| {
            let runs_with_it = |pod: &PodCredentials| {
                Kind::ServiceAccount.named(&pod.account) == id && !self.accounts.contains(&pod.account)
            };
            let pods = (is_deleted && object.is("ServiceAccount") && !draft.options.destroy)
                .then(|| apps.inputs.objects.pods.try_ask(()))?;
            let will_end = self
                .releases
                .iter()
                .flat_map(|it| &it.workloads)
                .any(|it| it.account.as_ref().is_some_and(|it| Kind::ServiceAccount.named(it) == id));
            (!will_end && draft.listed("pods", pods)?.iter().any(runs_with_it)).then(|| "pods still run with it".into())
        });
        if step.is_some() && !draft.dispose(&id, tier.stage(), &removal, needed_because) {
            return;
        }
        if !is_deleted && draft.deletes() {
            let manager = seen.present().and_then(manager_of).map(|tool| format!("it stays, since {tool} manages it"));
            let why = manager.or(seen.present().map(|_| "it stays, since someone else created it".into()));
            let steps = Vec::from_iter(step.into_iter().chain([ManifestStep::Forget(key.into())]));
            draft.add(id.clone(), tier.stage(), &removal, Decision::Act(steps)).why =
                why.or(Some("it has gone already".into()));
            draft.notes.going.insert(id.clone());
        }
        draft.graph.get_mut(&id).into_iter().for_each(|task| task.is_unread = matches!(seen, Seen::Unknown(_)));
        if is_deleted {
            self.deleted.insert(object.key());
            self.accounts.extend(seen.present().and_then(account_of));
            self.pools.extend((object.rank() == Rank::NodePool).then(|| object.name.clone()));
        }
        self.tiers.entry(tier).or_default().push(id);
    }

    fn tier_of(&self, record: &ReleaseRecord) -> Tier {
        fn is_a_foundation(all: &[&ReleaseRecord], record: &ReleaseRecord, depth: usize) -> bool {
            let mut dependants = all.iter().filter(|it| depth > 0 && depends_on(it, record));
            dependants.any(|it| it.standing.purpose != Purpose::Other || is_a_foundation(all, it, depth - 1))
        }
        match record.standing.purpose {
            _ if record.standing.before_compute => Tier::ChartsBeforeNodes,
            Purpose::Other if is_a_foundation(&self.releases, record, 3) => Tier::Foundations,
            Purpose::Other => Tier::Charts,
            Purpose::LoadBalancers => Tier::LoadBalancerController,
            Purpose::Karpenter => Tier::Karpenter,
            Purpose::KarpenterDefinitions => Tier::KarpenterDefinitions,
        }
    }

    fn sweep_release(
        &mut self,
        draft: &mut Draft<'a>,
        apps: &Apps<'a>,
        record: &'a ReleaseRecord,
        needed_because: Option<String>,
    ) {
        let (name, purpose, tier) = (&record.release, record.standing.purpose, self.tier_of(record));
        let (id, (view, error)) = (Kind::HelmRelease.named(name), apps.inputs.releases.view(&apps.manifests, name));
        draft.must_be_readable(name, error.filter(|_| draft.deletes()));
        // Karpenter must stay for as long as its definitions have objects.
        let is_its_own = |it: &&&ReleaseRecord| {
            it.release == *name
                || (purpose == Purpose::Karpenter && it.standing.purpose == Purpose::KarpenterDefinitions)
        };
        let mut holdings: Vec<ObjectRef> =
            self.releases.iter().filter(is_its_own).flat_map(|it| it.holdings.clone()).collect();
        // Karpenter's objects have to be deleted one by one, or their instances would stay.
        let is_karpenter = matches!(purpose, Purpose::Karpenter | Purpose::KarpenterDefinitions);
        holdings.retain(|_| is_karpenter || !draft.options.allow.contains(&Code::HoldsData));
        let left_to = view.manager().map(|tool| format!("it stays, since {tool} manages it"));
        let left_to = left_to.or(record.standing.is_adopted.then(|| "it stays, since fitout only adopted it".into()));
        let waits_for_load_balancers = purpose == Purpose::LoadBalancers;
        let removal =
            ReleaseRemoval { release: name.clone(), uninstalls: left_to.is_none(), holdings, waits_for_load_balancers };
        if let Some(why) = left_to {
            if draft.deletes() {
                draft
                    .add(id.clone(), tier.stage(), &removal, Decision::Act(vec![ReleaseStep::Forget(name.clone())]))
                    .why = Some(why);
                draft.notes.going.insert(id);
            }
            return;
        }
        let dependant =
            self.releases.iter().find(|it| depends_on(it, record) && !self.deleted.contains(&it.release.to_string()));
        let needed_because = (needed_because.or(dependant.map(|it| format!("the release {} needs it", it.release))))
            .or_else(|| removal.holdings.iter().find_map(|it| self.why_it_holds_data(draft, apps, it, Some(name))))
            .or_else(|| waits_for_load_balancers.then(|| self.sweep_load_balancers(draft, apps, name)).flatten());
        if !draft.dispose(&id, tier.stage(), &removal, needed_because) {
            return;
        }
        if draft.deletes() {
            apps.inputs.releases.check_helm(draft, name);
        }
        let dependants = self.releases.iter().filter(|it| depends_on(it, record) && self.tier_of(it) == tier);
        draft.graph.after(&id, dependants.map(|it| Kind::HelmRelease.named(&it.release)));
        self.deleted.insert(name.to_string());
        self.accounts.extend(record.workloads.iter().filter_map(|it| it.account.clone()));
        self.karpenter_stays &= purpose != Purpose::Karpenter;
        self.tiers.entry(tier).or_default().push(id);
    }

    /// Follows every other removal, none of which may start while a controller still has work to do.
    pub fn order(self, draft: &mut Draft) {
        let (mut last, mut last_before_nodes) = (None, None);
        for (tier, tasks) in self.tiers {
            tasks.iter().for_each(|id| draft.graph.after(id, last.clone()));
            match tier {
                Tier::ChartsBeforeNodes => tasks.iter().for_each(|id| draft.after_removing(id, &[Kind::NodeGroup])),
                // A namespace that stays holds nothing back.
                Tier::Definitions => continue,
                Tier::Namespaces => {
                    let is_in = |id: &TaskId, account: &TaskId| {
                        account.name.split_once('/').is_some_and(|(it, _)| id.name == format!("Namespace/{it}"))
                    };
                    let accounts =
                        draft.graph.select(|task| task.id.kind == Kind::ServiceAccount && task.stage.removes());
                    tasks
                        .iter()
                        .for_each(|id| draft.graph.after(id, accounts.iter().filter(|it| is_in(id, it)).cloned()));
                    continue;
                }
                _ => {}
            }
            last = last_of(draft, tasks, Need::ready).or(last);
            last_before_nodes = last.clone().filter(|_| tier < Tier::ChartsBeforeNodes).or(last_before_nodes);
        }
        for id in draft.graph.select(|task| task.stage > Stage::RemoveWorkloads) {
            draft.graph.after(&id, last_before_nodes.clone());
        }
    }
}

fn depends_on(dependant: &ReleaseRecord, record: &ReleaseRecord) -> bool {
    let name = &record.release;
    let is_implied =
        dependant.standing.purpose == Purpose::Karpenter && record.standing.purpose == Purpose::KarpenterDefinitions;
    dependant.release != *name
        && (is_implied || dependant.standing.depends_on.iter().any(|it| *it == name.name || *it == name.to_string()))
}
