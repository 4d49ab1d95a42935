//! What runs on a cluster, beside the newest that AWS offers for it.

use std::collections::BTreeMap;

use super::layout::Target;
use crate::{
    base::{
        call::CallError,
        cluster::Cluster,
        code::Code,
        difference::Unchecked,
        kind::Kind,
        problem::{Notice, Problem},
        status::{Status as Phase, describe_issues, health_issue},
        text::comma_list,
        version::Version,
    },
    engine::{
        questions::Answer,
        report::{AddonFacts, ClusterFacts, Drift, GroupFacts, Report, Status, Support},
    },
    kinds::{addon::Catalogue, capability::LiveCapability, inventory::Inventory, node_group::release_parameter},
};

/// What AWS offers for one Kubernetes version, in one account and region.
pub struct Offers {
    pub support: Answer<Support>,
    /// By add-on.
    pub catalogues: BTreeMap<String, Answer<Catalogue>>,
    /// By the public parameter that holds the release.
    pub images: BTreeMap<String, Answer<String>>,
}

impl Inventory {
    /// The public parameters that name the newest images of its node groups.
    pub fn image_parameters(&self) -> impl Iterator<Item = String> {
        self.groups.values().filter_map(|group| release_parameter(&group.ami_type, &self.cluster.version))
    }
}

impl ClusterFacts {
    fn named(Target { cluster: name, account, region }: Target) -> Self {
        Self { name, account, region, ..Self::default() }
    }

    pub fn unreadable(target: Target, problem: Problem) -> Self {
        Self { status: Self::UNREADABLE.into(), problems: vec![problem], ..Self::named(target) }
    }

    pub fn imported(cluster: &Cluster, (spec, notices): (serde_json::Value, Vec<Notice>)) -> Self {
        let target =
            Target { cluster: cluster.name.clone(), account: cluster.account.clone(), region: cluster.region.clone() };
        let (status, version) = (cluster.status.to_string(), Some(cluster.version.clone()));
        Self { status, version, spec: Some(spec), notices, ..Self::named(target) }
    }

    pub fn of(target: Target, live: &Inventory, offers: &Offers) -> Self {
        let (cluster, mut unchecked) = (&live.cluster, Vec::new());
        let mut note = |resource: &str, what: &str, error: Option<&CallError>| {
            let why = error.map(|error| format!("could not read {what}: {error}"));
            unchecked.extend(why.map(|why| Unchecked { cluster: None, resource: resource.into(), why }));
        };
        note(&cluster.name, "the end of its support", offers.support.as_ref().err());
        let mut addons = Vec::new();
        for (name, addon) in &live.addons {
            let answer = offers.catalogues.get(name);
            note(name, "its newest version", answer.and_then(|it| it.as_ref().err()));
            let newest = answer.and_then(|it| it.as_ref().ok()?.as_ref()?.versions.iter().max());
            addons.push(AddonFacts {
                name: name.clone(),
                version: addon.version.to_string(),
                newest: newest.map(ToString::to_string),
                is_behind: newest.is_some_and(|newest| *newest > addon.version),
                status: addon.status.name().into(),
            });
        }
        let mut groups = Vec::new();
        for (name, group) in &live.groups {
            let answer = release_parameter(&group.ami_type, &cluster.version).and_then(|it| offers.images.get(&it));
            note(name, "its newest image", answer.and_then(|it| it.as_ref().err()));
            let newest = answer.and_then(|it| it.clone().ok()?);
            let is_newer = |newest: &String| Version(newest.clone()) > Version(group.release_version.clone());
            groups.push(GroupFacts {
                name: name.clone(),
                version: group.version.clone(),
                release_version: group.release_version.clone(),
                is_behind: group.version != cluster.version || newest.as_ref().is_some_and(is_newer),
                newest,
                status: group.status.name().into(),
            });
        }
        let own = (!cluster.issues.is_empty()).then(|| format!("control plane: {}", describe_issues(&cluster.issues)));
        Self {
            status: cluster.status.to_string(),
            version: Some(cluster.version.clone()),
            support: offers.support.clone().ok().flatten().unwrap_or_default(),
            addons: Some(addons),
            node_groups: Some(groups),
            ailments: own
                .into_iter()
                .chain(live.unwell().map(|it| format!("{}: {}", it.id, it.health_issue)))
                .collect(),
            unchecked,
            ..Self::named(Target { account: cluster.account.clone(), ..target })
        }
    }

    pub fn with_capabilities(mut self, all: &Result<BTreeMap<String, LiveCapability>, CallError>) -> Self {
        let settled = all.iter().flatten().filter(|(_, it)| !matches!(it.status, Phase::Creating | Phase::Deleting));
        self.ailments.extend(settled.filter_map(|(name, it)| {
            Some(format!("{}: {}", Kind::Capability.named(name), health_issue(Some((it.status, &it.issues)))?))
        }));
        let why = all.as_ref().err().map(|error| format!("could not read its capabilities: {error}"));
        self.unchecked.extend(why.map(|why| Unchecked { cluster: None, resource: self.name.clone(), why }));
        self
    }

    /// Takes in the plan that compared it with its file. A plan that left no report is `None`.
    pub fn take_in(&mut self, plan: Option<&Report>) {
        match plan {
            _ if !self.is_readable() => {}
            Some(plan) if plan.status == Status::Succeeded => {
                self.drift = Some(Drift { changes: plan.changes(), differences: plan.differences.len() });
                self.unchecked.extend(plan.unchecked.iter().take(5).cloned());
            }
            _ => {
                let first = plan.and_then(|it| it.problems.first());
                let why = first.map_or("it left no report".into(), |it| format!("[{}] {}", it.code, it.message));
                let why = format!("its drift is not known, since its plan failed: {why}");
                self.unchecked.push(Unchecked { cluster: None, resource: self.name.clone(), why });
            }
        }
    }
}

/// The problem of an inventory that is not whole.
pub fn incomplete(all: &[ClusterFacts]) -> Option<Problem> {
    let unread: Vec<&ClusterFacts> = all.iter().filter(|it| !it.is_readable()).collect();
    let names = comma_list(unread.iter().take(10).map(|it| &it.name));
    let message = format!("{} of {} clusters could not be read ({names})", unread.len(), all.len());
    let fix = unread.first()?.problems.first().map(|it| it.fix.clone()).unwrap_or_default();
    Some(Problem::new(Code::ClusterUnreadable, "inventory", message, fix))
}
