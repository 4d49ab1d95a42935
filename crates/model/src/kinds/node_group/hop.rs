//! Moving a group to another Kubernetes version on the way to the file's. Nothing else about it changes.

use serde::{Deserialize, Serialize};

use super::{
    decide::{EKS_CARRIES_ON, GroupView, await_addons, failed_update},
    images::{LAST_WITH_AMAZON_LINUX_2, newest_release, release_parameter},
    live::{GroupReads, LiveGroup},
    step::{GroupRoll, GroupStep},
    versions::minor,
};
use crate::{
    base::{
        call::CallError,
        change::{Change, Impact, marked},
        status::{LiveUpdate, Status},
    },
    engine::{
        decision::{Decision, Situation, Verdict},
        draft::Draft,
        errors::Diagnosis,
        resource::Resource,
    },
    kinds::node_group::NodeGroup,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupHop {
    pub name: String,
    pub version: String,
    /// `None` leaves the choice to EKS.
    pub release: Option<String>,
    pub goes_back: bool,
    pub force: bool,
    /// Those that must be ACTIVE before the nodes are replaced.
    pub healthy_addons: Vec<String>,
}

impl GroupHop {
    /// `None` if AWS publishes no image of the group's kind for `version`.
    pub fn to(
        draft: &mut Draft,
        seen: &GroupReads,
        entry: &NodeGroup,
        (name, live): (&str, &LiveGroup),
        version: &str,
    ) -> Option<Self> {
        if live.has_custom_image() || (live.ami_type.starts_with("AL2_") && minor(version) > LAST_WITH_AMAZON_LINUX_2) {
            return None;
        }
        let pin = entry.pinned_release().filter(|release| live.minor_of(release).is_none_or(|it| it == minor(version)));
        let release = pin
            .cloned()
            .or_else(|| newest_release(draft, seen, name, release_parameter(&live.ami_type, version)?, true));
        Some(Self {
            name: name.into(),
            version: version.into(),
            release,
            goes_back: minor(version) < minor(&live.version),
            force: draft.options.force,
            healthy_addons: Vec::new(),
        })
    }

    pub fn roll(&self, live: &LiveGroup) -> GroupStep {
        let changes = [
            Change::between("version", &live.version, &self.version),
            Change::between("releaseVersion", &live.release_version, self.release.as_deref().unwrap_or("the newest")),
            Change::added("disruptionBudgets", self.force.then_some("overridden")),
        ];
        GroupStep::RollNodeGroup(GroupRoll {
            name: self.name.clone(),
            version: Some(self.version.clone()),
            release_version: self.release.clone(),
            template: live.template.clone(),
            force: self.force,
            changes: marked(Impact::ReplacesNodes, changes.concat()),
        })
    }
}

impl Resource for GroupHop {
    type Live = GroupView;
    type Step = GroupStep;
    type Memory = ();
    const ON_TIMEOUT: &'static str = EKS_CARRIES_ON;

    fn decide(&self, view: &GroupView, (): &(), situation: &Situation) -> Verdict<GroupStep> {
        let Some(live) = &view.live else { return Decision::Ready.into() };
        if let Some(LiveUpdate::Failed(errors)) = &view.update {
            return Decision::Fail(failed_update(&self.name, errors)).into();
        }
        let (has, wanted) = (minor(&live.version), minor(&self.version));
        let roll = (if self.goes_back { has > wanted } else { has < wanted }).then(|| self.roll(live));
        let decision = match (situation.awaiting_update(view.update.as_ref(), roll.as_ref()), roll) {
            (Some(wait), _) => wait,
            _ if !matches!(live.status, Status::Active | Status::Degraded) => {
                Decision::wait_out(live.status, &live.issues)
            }
            (None, None) => Decision::Ready,
            _ if !view.unhealthy_addons.is_empty() => {
                await_addons(&view.unhealthy_addons, "more nodes are replaced", situation)
            }
            (None, Some(roll)) => Decision::Act(vec![roll]),
        };
        decision.into()
    }

    fn on_error(step: &GroupStep, error: &CallError, (): &mut ()) -> Option<Diagnosis> {
        step.diagnose(error)
    }
}
