//! Which pods Fargate takes, once the run is over.

use wildmatch::WildMatch;

use super::{
    decide::ProfileReads,
    spec::{FargateProfile, Selector},
};
use crate::{
    base::{call::CallError, cluster::Cluster, status::Status},
    engine::questions::Seen,
};

pub struct Coverage<'a> {
    /// Every profile's selectors, with the name of the profile if this run is still to bring it up.
    staying: Vec<(&'a Selector, Option<&'a str>)>,
    /// The selectors of the profiles that this run deletes.
    leaving: Vec<&'a Selector>,
    /// Whether some profile is not fitout's.
    pub has_foreign: bool,
    /// Why the profiles could not be read.
    pub error: Option<&'a CallError>,
}

/// The labels that a pod is known to have.
pub type PodLabels<'l> = [(&'l str, &'l str)];

impl<'a> Coverage<'a> {
    pub fn survey(cluster: &Cluster, entries: &'a [FargateProfile], seen: &'a ProfileReads, prunes: bool) -> Self {
        let (owner, all) = (cluster.owner(), if cluster.exists() { seen.all.try_ask(()) } else { Seen::Absent });
        let profiles = || all.present().into_iter().flatten();
        let is_active = |name: &String| {
            all.present().and_then(|all| all.get(name)).is_some_and(|live| live.status == Status::Active)
        };
        let (leaving, staying): (Vec<_>, Vec<_>) =
            profiles().filter(|(name, _)| is_active(name)).partition(|(name, live)| {
                prunes && owner.created(&live.tags) && entries.iter().all(|entry| entry.name != **name)
            });
        let active = staying.into_iter().flat_map(|(_, live)| live.selectors.iter().map(|selector| (selector, None)));
        let coming = entries.iter().filter(|entry| !is_active(&entry.name));
        let coming =
            coming.flat_map(|entry| entry.selectors.iter().map(|selector| (selector, Some(entry.name.as_str()))));
        Self {
            staying: active.chain(coming).collect(),
            leaving: leaving.into_iter().flat_map(|(_, live)| &live.selectors).collect(),
            has_foreign: profiles().any(|(_, live)| !owner.owns(&live.tags)),
            error: all.error(),
        }
    }

    /// The profiles that take such pods: `None` for an active one, or the name of one that is coming.
    pub fn profiles_for(&self, namespace: &str, labels: &PodLabels) -> Vec<Option<&'a str>> {
        self.staying
            .iter()
            .filter(|(selector, _)| takes(selector, namespace, labels))
            .map(|(_, coming)| *coming)
            .collect()
    }

    pub fn takes_all_of(&self, namespace: &str) -> bool {
        !self.profiles_for(namespace, &[]).is_empty()
    }

    /// Whether a profile that takes such pods is deleted.
    pub fn lets_go_of(&self, namespace: &str, labels: &PodLabels) -> bool {
        self.leaving.iter().any(|selector| takes(selector, namespace, labels))
    }
}

fn takes(selector: &Selector, namespace: &str, labels: &PodLabels) -> bool {
    let has = |(key, value): (&String, &String)| {
        labels.iter().any(|(name, text)| WildMatch::new(key).matches(name) && WildMatch::new(value).matches(text))
    };
    WildMatch::new(&selector.namespace).matches(namespace) && selector.labels.iter().all(has)
}
