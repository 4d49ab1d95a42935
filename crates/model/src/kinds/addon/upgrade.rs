//! Following a control plane that has been upgraded: which add-ons move, and in what order around the nodes.

use super::{choose::ChosenAddon, known::KUBE_PROXY, planner::AddonPlanner};
use crate::{
    base::{
        change::{Change, Impact},
        code::Code,
        problem::Problem,
        text::comma_list,
        version::{SKEW, Version, VersionRequest},
    },
    engine::{
        graph::Graph,
        plan::{Action, Need},
        stage::Stage,
    },
    kinds::node_group::{Groups, minor},
};

impl AddonPlanner<'_, '_> {
    /// Moves kube-proxy after the nodes, holds it back, or refuses, as it takes to keep it near every kubelet.
    pub fn keep_within_skew(&mut self, addons: &mut [ChosenAddon], groups: &Groups) {
        if self.draft.options.upgrade {
            self.report_what_stays_behind(addons);
            groups.report_what_stays_behind(self.draft);
        }
        let Some(proxy) = addons.iter_mut().find(|addon| addon.name() == KUBE_PROXY) else { return };
        let (Some(installed), Some(target)) =
            (proxy.installed().map(|live| live.version.clone()), proxy.version.clone())
        else {
            return;
        };
        let kubelets = groups.kubelets_afterwards(self.draft.cluster);
        let too_far = |version: &Version| {
            comma_list(
                kubelets
                    .iter()
                    .filter(|(_, it)| it.abs_diff(minor(&version.0)) > SKEW)
                    .map(|(name, it)| format!("{name} (1.{it})")),
            )
        };
        let moves_nodes = kubelets.iter().any(|(name, it)| {
            self.inputs.compute.nodes.groups.get(name).is_none_or(|live| minor(&live.version) != *it)
        });
        let apart = format!(
            "kube-proxy {target} would be more than {SKEW} minor versions from the nodes of {}",
            too_far(&target)
        );
        if too_far(&target).is_empty() {
            let is_too_new_for_now =
                self.inputs.compute.nodes.groups.values().any(|live| minor(&target.0) > minor(&live.version) + SKEW);
            if is_too_new_for_now && target != installed {
                (proxy.entry.before_compute, proxy.follows_the_nodes) = (Some(false), true);
            }
        } else if too_far(&installed).is_empty() && !matches!(proxy.entry.version, Some(VersionRequest::Pinned(_))) {
            self.draft.leaves(
                Code::VersionSkew,
                KUBE_PROXY,
                Change::between("version", &installed, &target),
                format!("stays at {installed}: {apart}. Upgrade those first"),
            );
            proxy.version = Some(installed);
        } else if target != installed || moves_nodes {
            let fix = "Remove kube-proxy's `version` and pass --upgrade, and upgrade any other node groups first.";
            self.draft
                .findings
                .problem(Problem::new(Code::VersionSkew, KUBE_PROXY, apart, fix).at(&proxy.path_of("version")));
        }
    }

    fn report_what_stays_behind(&mut self, addons: &[ChosenAddon]) {
        let cluster = &self.draft.cluster.version;
        for (name, live) in self.inputs.live.iter().filter(|(name, _)| addons.iter().all(|addon| addon.name() != *name))
        {
            if self
                .inputs
                .seen
                .catalogue(name, cluster)
                .present()
                .is_some_and(|catalogue| !catalogue.versions.contains(&live.version))
            {
                let message = format!(
                    "EKS does not offer {} for Kubernetes {cluster}; list the add-on in the file to have it upgraded",
                    live.version
                );
                self.draft.findings.notice(Code::UpgradeNeeded, name, message);
            }
        }
    }
}

/// A later add-on is updated once the nodes under it have stopped being replaced.
pub fn order_around_rolls(graph: &mut Graph) {
    let rolls = graph.select(|task| task.has_impact(Impact::ReplacesNodes));
    for id in graph.select(|task| task.stage == Stage::AddonsAfterNodes && task.action == Action::Update) {
        // kube-proxy is here only because it must not get ahead of the nodes.
        let need = if id.name == KUBE_PROXY { Need::ready } else { Need::settled };
        rolls.iter().for_each(|roll| graph.require(&id, need(roll.clone())));
    }
}
