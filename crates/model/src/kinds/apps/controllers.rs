//! What only Karpenter or the load balancer controller can clean up, and so must go before them.

use std::collections::BTreeSet;

use super::{
    plan::Apps,
    remove::{Departures, Tier},
};
use crate::{
    base::{
        code::Code,
        kind::{Kind, TaskId},
        names::ObjectName,
        problem::Problem,
        text::comma_list,
    },
    engine::{draft::Draft, stage::Stage},
    kinds::{
        compute::Compute,
        karpenter,
        manifest::{Leaving, ManifestRemoval, Manifests, ObjectRef, Occupant, Rank},
        release::Purpose,
        role::Roles,
    },
};

const POOLS: &str = "nodepools.karpenter.sh";
const CLASSES: &str = "ec2nodeclasses.karpenter.k8s.aws";

impl<'a> Departures<'a> {
    /// The live objects of a definition that the run has not yet planned to delete.
    fn staying(&self, draft: &mut Draft<'a>, apps: &Apps<'a>, definition: &str) -> Vec<&'a ObjectRef> {
        let definition = ObjectRef::definition(definition);
        let all = draft.listed("objects", apps.inputs.manifests.contents.try_ask(definition)).into_iter().flatten();
        all.map(|it| &it.object).filter(|it| !self.deleted.contains(&it.key())).collect()
    }

    /// Why a node class stays, if it does. It follows the pools.
    pub(super) fn pool_that_needs(&self, draft: &mut Draft<'a>, apps: &Apps<'a>, class: &ObjectRef) -> Option<String> {
        let planned =
            || apps.manifests.planned.iter().map(|(_, it)| it).filter(|it| it.object.rank() == Rank::NodePool);
        let mut pools = Vec::from_iter(planned().map(|it| (&it.object, &it.body)));
        for pool in self.staying(draft, apps, POOLS).into_iter().filter(|pool| planned().all(|it| it.object != **pool))
        {
            pools.extend(draft.listed("objects", apps.manifests.live(pool)).map(|live| (pool, live)));
        }
        let (pool, _) = pools.into_iter().find(|(_, body)| karpenter::class_of(body).as_ref() == Some(class))?;
        Some(format!("{pool} uses it"))
    }

    /// With consent, others' pools or classes go too, and as fitout's own do: while Karpenter runs.
    pub(super) fn sweep_others_of_karpenter(&mut self, draft: &mut Draft<'a>, apps: &Apps<'a>, tier: Tier) {
        let goes = self.releases.iter().any(|it| it.standing.purpose == Purpose::Karpenter && !it.standing.is_adopted);
        if !(goes && draft.deletes() && draft.options.allow.contains(&Code::HoldsData)) {
            return;
        }
        let mut others = self.staying(draft, apps, if tier == Tier::NodePools { POOLS } else { CLASSES });
        others.retain(|other| !draft.graph.contains(&other.task()));
        for object in others {
            if tier == Tier::NodePools || self.pool_that_needs(draft, apps, object).is_none() {
                self.take_unasked(draft, object, tier, "only Karpenter can clean up after it");
                self.pools.extend((tier == Tier::NodePools).then(|| object.name.clone()));
            }
        }
    }

    fn take_unasked(&mut self, draft: &mut Draft, object: &ObjectRef, tier: Tier, why: &str) {
        let id = Manifests::free_id(draft, object);
        let removal = ManifestRemoval { object: object.clone(), key: None, how: Leaving::Unasked };
        draft.add_removal(id.clone(), Stage::RemoveWorkloads, &removal).why = Some(why.into());
        self.deleted.insert(object.key());
        self.tiers.entry(tier).or_default().push(id);
    }

    /// Refuses a destroy that takes the last node of a controller which still has something to clean up.
    pub fn check_stranding(&self, draft: &mut Draft<'a>, roles: &Roles<'a>, compute: &Compute, groups: &[TaskId]) {
        let is_a_destroy = draft.options.destroy;
        let is_homeless = |pools: &BTreeSet<String>| compute.why_pods_remain(is_a_destroy, groups, pools).is_none();
        let mut stranded = Vec::new();
        if let Some((controller, names)) = self.stays_for.as_ref().filter(|_| is_homeless(&self.pools)) {
            stranded.push((controller.to_string(), format!("delete the load balancers of {names}")));
        }
        // Karpenter never runs on its own nodes.
        let pools = compute.nodes.instances.present().into_iter().flat_map(|it| it.by_pool.keys().cloned()).collect();
        let left = comma_list(&pools - &self.pools);
        if self.karpenter_stays && !left.is_empty() && is_homeless(&pools) && karpenter::has_left(draft, roles) {
            stranded.push(("karpenter".into(), format!("end the instances of the NodePool {left}")));
        }
        for (controller, work) in stranded {
            let message = format!("with no node left for it, nothing could {work}");
            let fix = match draft.skips_kubernetes() {
                true => "Delete those first, or destroy without --kubernetes skip.".to_owned(),
                false => format!("Delete those first. With --allow {}, the destroy does.", Code::HoldsData),
            };
            draft.findings.problem(Problem::new(Code::HoldsData, controller, message, fix));
        }
    }

    pub fn sweep_karpenter(&self, draft: &mut Draft<'a>, roles: &mut Roles<'a>, apps: &Apps<'a>) {
        let planned = apps.releases.iter().find(|it| it.purpose == Purpose::Karpenter).map(|it| (it.id(), true));
        let recorded = self.releases.iter().find(|it| it.standing.purpose == Purpose::Karpenter);
        let id = Kind::HelmRelease.named(recorded.map_or("karpenter".into(), |it| it.release.to_string()));
        let may_exist = draft.cluster.exists() && (recorded.is_some() || self.karpenter_stays);
        karpenter::sweep(
            draft,
            roles,
            apps.inputs.of_karpenter,
            planned.or(may_exist.then_some((id, !self.karpenter_stays))),
        );
    }

    /// Others' load balancers go only with the cluster, which would leave them behind for good, or by consent.
    /// Otherwise the controller stays, and this says why.
    pub(super) fn sweep_load_balancers(
        &mut self,
        draft: &mut Draft<'a>,
        apps: &Apps<'a>,
        controller: &ObjectName,
    ) -> Option<String> {
        let all = draft.listed("load balancers", apps.inputs.releases.seen.load_balancers.try_ask(()))?;
        let goes =
            |it: &&Occupant| self.deleted.contains(&it.release.as_ref().map_or(it.object.key(), ToString::to_string));
        let others: Vec<&Occupant> = all.iter().filter(|it| !goes(it)).collect();
        let takes_all = (draft.options.delete_cluster && draft.owner.created(&draft.cluster.tags))
            || (draft.options.destroy && draft.options.allow.contains(&Code::HoldsData));
        if !takes_all && !others.is_empty() {
            let names = Occupant::names(others);
            self.stays_for = Some((controller.clone(), names.clone()));
            return Some(format!("only it can delete the load balancers of {names}"));
        }
        for Occupant { object, .. } in others {
            self.take_unasked(
                draft,
                object,
                Tier::OthersLoadBalancers,
                "its load balancer would outlive its controller",
            );
        }
        None
    }
}
