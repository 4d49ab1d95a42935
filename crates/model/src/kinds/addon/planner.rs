//! What planning the add-ons depends on.

use std::collections::BTreeMap;

use super::{
    choose::ChosenAddon,
    known::{KnownAddon, OTHER_CNI_DAEMON_SETS, Workload, needs_a_node, pod_labels},
    live::{AddonReads, LiveAddon},
    spec::{Addon, AddonsConfig},
};
use crate::{
    base::names::ObjectName,
    engine::{draft::Draft, options::Cni, questions::Seen},
    kinds::{
        addon::known::VPC_CNI,
        compute::Compute,
        node_group::NodeGroup,
        object::{LiveObject, ObjectReads},
        service_account::Identities,
    },
};

/// What the file says that concerns add-ons, and what has been read.
pub struct AddonInputs<'a> {
    pub entries: &'a [Addon],
    pub config: AddonsConfig,
    pub with_oidc: bool,
    /// Such a chart may be the CNI.
    pub has_an_early_chart: bool,
    pub group_entries: &'a [NodeGroup],
    pub live: &'a BTreeMap<String, LiveAddon>,
    pub seen: &'a AddonReads,
    pub objects: &'a ObjectReads,
    pub compute: &'a Compute<'a>,
}

pub struct AddonPlanner<'p, 'a> {
    pub draft: &'p mut Draft<'a>,
    pub iam: &'p mut Identities<'a>,
    pub inputs: &'a AddonInputs<'a>,
}

impl<'a> AddonInputs<'a> {
    pub fn planner<'p>(&'a self, draft: &'p mut Draft<'a>, iam: &'p mut Identities<'a>) -> AddonPlanner<'p, 'a> {
        AddonPlanner { draft, iam, inputs: self }
    }

    /// Where the file lists the add-on, for a problem's place.
    pub fn path_of(&self, name: &str) -> &'a str {
        self.entries.iter().find(|addon| addon.name == name).map_or("", |addon| &addon.path)
    }

    /// Whether something other than vpc-cni provides pod networking.
    pub fn has_own_cni(&self, draft: &Draft) -> bool {
        let has_vpc_cni = self.live.contains_key(VPC_CNI) || self.entries.iter().any(|it| it.name == VPC_CNI);
        draft.options.cni == Cni::External || (self.has_an_early_chart && !has_vpc_cni)
    }

    pub fn installed(&self, name: &str) -> Option<&'a LiveAddon> {
        self.live.get(name).filter(|live| live.is_installed())
    }

    pub fn runs_on_fargate(&self, addon: &ChosenAddon) -> bool {
        needs_a_node(addon.name())
            && !self.compute.fargate.profiles_for(&addon.namespace, &pod_labels(addon.name())).is_empty()
    }

    pub fn workload(&self, known: &KnownAddon, namespace: &str) -> Seen<'a, LiveObject> {
        match known.workload {
            Workload::Deployment(name) => self.objects.deployments.ask(ObjectName::new(namespace, name)),
            Workload::DaemonSet(name) => match self.objects.daemon_sets.ask(()) {
                Seen::Present(all) => all.get(&ObjectName::new(namespace, name)).map_or(Seen::Absent, Seen::Present),
                Seen::Absent => Seen::Absent,
                Seen::Unknown(error) => Seen::Unknown(error),
            },
        }
    }

    /// The DaemonSet of a CNI other than vpc-cni, if one can be seen.
    pub fn other_cni(&self) -> Option<&'a str> {
        let mut names = self.objects.daemon_sets.ask(()).present()?.keys().map(|object| object.name.as_str());
        names.find(|name| OTHER_CNI_DAEMON_SETS.contains(name))
    }
}
