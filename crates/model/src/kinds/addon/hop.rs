//! Moving an add-on to another version on the way to the file's Kubernetes version. Nothing else about it changes.

use serde::{Deserialize, Serialize};

use super::{
    decide::{AddonView, LOOK_AT_ITS_PODS, failed, was_only_slow},
    known::KUBE_PROXY,
    live::{Catalogue, LiveAddon},
    spec::ResolveConflicts,
    step::{AddonStep, AddonUpdate},
    update::DISCARDS_EDITS,
};
use crate::{
    base::{
        call::CallError,
        change::{Change, Impact, marked},
        code::Code,
        status::{LiveUpdate, Status},
        version::Version,
    },
    engine::{
        decision::{Decision, Situation, Verdict},
        errors::Diagnosis,
        resource::Resource,
    },
    kinds::node_group::minor,
};

/// EKS goes on offering an older kube-proxy, which is only meant to last through an upgrade.
pub fn suits(name: &str, version: &Version, kubernetes: &str, catalogue: &Catalogue) -> bool {
    catalogue.versions.contains(version) && (name != KUBE_PROXY || minor(&version.0) == minor(kubernetes))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddonHop {
    pub name: String,
    /// The versions to pass through. It ends at the last.
    pub versions: Vec<Version>,
    pub goes_back: bool,
    pub resolve_conflicts: Option<ResolveConflicts>,
    /// False for one that was not ACTIVE to begin with, since a version need not cure it.
    pub must_be_active: bool,
}

impl AddonHop {
    /// `None` once it has arrived.
    pub fn update(&self, live: &LiveAddon) -> Option<AddonStep> {
        let is_ahead = |it: &&Version| if self.goes_back { **it < live.version } else { **it > live.version };
        // EKS shows the new version even when its update has failed.
        let after_failure = live.status == Status::UpdateFailed;
        let mut ahead: Vec<&Version> = self.versions.iter().filter(is_ahead).collect();
        let is_a_retry = ahead.is_empty() && after_failure && !self.goes_back;
        ahead.extend(is_a_retry.then_some(&live.version));
        let (last, stones) = ahead.split_last()?;
        let discards = self.resolve_conflicts == Some(ResolveConflicts::Overwrite);
        let changes = [
            Change::between("version", &live.version, last),
            Change::between("status", is_a_retry.then(|| live.status.name()), is_a_retry.then_some("ACTIVE")),
            Change::added("version.by way of", Some(stones).filter(|it| !it.is_empty())),
            Change::added("resolveConflicts", discards.then_some(DISCARDS_EDITS)),
        ];
        Some(AddonStep::UpdateAddon(AddonUpdate {
            name: self.name.clone(),
            version: ahead.first().copied().cloned(),
            role: live.role.clone(),
            associations: None,
            configuration: None,
            resolve_conflicts: self.resolve_conflicts.unwrap_or(ResolveConflicts::Preserve),
            after_failure,
            changes: marked(Impact::RestartsPods, changes.concat()),
        }))
    }
}

impl Resource for AddonHop {
    type Live = AddonView;
    type Step = AddonStep;
    type Memory = ();
    const ON_TIMEOUT: &'static str = LOOK_AT_ITS_PODS;

    fn on_error(_: &AddonStep, error: &CallError, (): &mut ()) -> Option<Diagnosis> {
        let fix =
            "Apply once without --upgrade or --rollback, which creates it anew and keeps its pods. Then run again.";
        error.says(&["update_failed"]).then_some(Diagnosis::Fatal(Code::AddonUpdateFailed, fix))
    }

    fn decide(&self, view: &AddonView, (): &(), situation: &Situation) -> Verdict<AddonStep> {
        let Some(live) = &view.live else { return Decision::Ready.into() };
        let next = self.update(live);
        let is_applied = next.as_ref().is_none_or(|it| !situation.is_the_last_update(it));
        let is_settled = live.status == Status::Active || (!self.must_be_active && live.status == Status::Degraded);
        let decision = match (situation.awaiting_update(view.update.as_ref(), next.as_ref()), &view.update) {
            (Some(wait), _) => wait,
            (None, Some(LiveUpdate::Failed(errors))) if !is_applied || !was_only_slow(errors, live) => {
                failed(Code::AddonUpdateFailed, &self.name, "its update failed", errors)
            }
            (None, None) if next.is_some() && live.status == Status::UpdateFailed => {
                Decision::act_or_ready(Vec::from_iter(next))
            }
            _ if is_settled => Decision::act_or_ready(Vec::from_iter(next)),
            _ => Decision::wait_out(live.status, &live.issues),
        };
        decision.into()
    }
}
