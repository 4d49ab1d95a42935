//! What shapes a run besides the file. The CLI's flags and the execution input's `options` both end up here.

use std::{collections::BTreeSet, num::NonZeroUsize};

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::stage::Stage;
use crate::base::{
    code::Code,
    text::{TextMap, comma_list, is_default},
    timeouts::Timeouts,
};

/// A longer wait belongs between two runs.
pub const MAX_PAUSE_SECONDS: u32 = 24 * 60 * 60;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Command {
    #[default]
    Apply,
    Plan,
    Destroy,
}

impl Command {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn writes(self) -> bool {
        self != Self::Plan
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Options {
    pub allow: BTreeSet<Code>,
    pub timeouts: Timeouts,
    pub kubernetes: KubernetesUse,
    pub cni: Cni,
    /// The last stage to run.
    #[serde(skip_serializing_if = "Option::is_none", with = "stage_name")]
    pub until: Option<Stage>,
    /// Delete what fitout created and the file no longer has.
    #[serde(skip_serializing_if = "is_default")]
    pub prune: bool,
    /// Move the control plane up to the file's version, and unpinned add-ons and the nodes to versions that fit it.
    #[serde(skip_serializing_if = "is_default")]
    pub upgrade: bool,
    /// Take the nodes, the add-ons and the control plane back to the file's version.
    #[serde(skip_serializing_if = "is_default")]
    pub rollback: bool,
    /// How long to wait after each upgrade of the control plane, before anything follows it.
    #[serde(skip_serializing_if = "is_default")]
    pub pause_seconds: u32,
    /// Replace and delete nodes even where a disruption budget forbids evicting their pods.
    #[serde(skip_serializing_if = "is_default")]
    pub force: bool,
    /// How many groups may lose their nodes at once. One, unless it is given.
    #[serde(skip_serializing_if = "is_default")]
    pub parallel_groups: Option<NonZeroUsize>,
    /// Node groups, by their names in the file, that may be replaced.
    #[serde(skip_serializing_if = "is_default")]
    pub replace: BTreeSet<String>,
    /// What to take over, by name.
    #[serde(skip_serializing_if = "is_default")]
    pub adopt: BTreeSet<String>,
    /// Take over everything that the file describes, and the control plane, for good.
    #[serde(skip_serializing_if = "is_default")]
    pub adopt_all: bool,
    /// What this run adopts may later be replaced and deleted.
    #[serde(skip_serializing_if = "is_default")]
    pub take_ownership: bool,
    /// With the action `plan`, shows what `destroy` would do.
    #[serde(skip_serializing_if = "is_default")]
    pub destroy: bool,
    /// The ids of the only destructive changes that the run may make.
    #[serde(skip_serializing_if = "is_default")]
    pub confirmed: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub versions: Versions,
    /// Create the control plane if it does not exist.
    #[serde(skip_serializing_if = "is_default")]
    pub create_cluster: bool,
    /// In a destroy, delete the control plane too, if fitout created it.
    #[serde(skip_serializing_if = "is_default")]
    pub delete_cluster: bool,
    /// Wait for the member roles, the subnets and the cluster, as a new account needs.
    #[serde(skip_serializing_if = "is_default")]
    pub wait_for_account: bool,
    /// The id of an update of the control plane that must succeed first.
    #[serde(skip_serializing_if = "is_default")]
    pub after_update: Option<String>,
    /// The rollout whose runs all get the same blueprint, add-on versions and node images.
    #[serde(skip_serializing_if = "is_default")]
    pub rollout: Option<String>,
    /// Do nothing unless the cluster is enrolled and has these tags.
    #[serde(skip_serializing_if = "is_default")]
    pub if_tagged: TextMap,
    /// Do nothing if the cluster's last run is no longer this one. Empty stands for none.
    #[serde(skip_serializing_if = "is_default")]
    pub if_last_run: Option<String>,
    /// Do nothing to a cluster that was created before this time, in Unix seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub if_created_after: Option<i64>,
    /// Leave the file's objects, charts and Karpenter as they are.
    #[serde(skip_serializing_if = "is_default")]
    pub skip_workloads: bool,
    /// Whether the run is a plan, or carries one out. It then leaves no version to EKS, and looks further for differences.
    #[serde(skip)]
    pub is_reviewed: bool,
    /// Whether an event, a schedule or a stack started the run. It then never moves a control plane.
    #[serde(skip)]
    pub is_unattended: bool,
}

impl Options {
    pub fn adopts(&self, name: &str) -> bool {
        self.adopt_all || self.adopt.contains(name)
    }

    pub fn adopts_anything(&self) -> bool {
        self.adopt_all || !self.adopt.is_empty()
    }

    /// Those that say how the cluster is built. The others are consent to one run.
    pub fn lasting(&self) -> Self {
        let Self { timeouts, kubernetes, cni, until, skip_workloads, .. } = *self;
        Self { allow: self.allow.clone(), timeouts, kubernetes, cni, until, skip_workloads, ..Self::default() }
    }
}

/// How far a run may move the versions of what is already installed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Versions {
    /// As the file says.
    #[default]
    File,
    /// Only to a pin: a new release behind `latest`, `default` or `$Latest` is no difference.
    Pinned,
    /// Not at all, and no node is replaced.
    Hold,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cni {
    #[default]
    VpcCni,
    /// Something else, such as Cilium, provides pod networking.
    External,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KubernetesUse {
    #[default]
    Apply,
    /// Never call the Kubernetes API. What would have been applied goes in the report.
    Skip,
}

/// Also takes a stage as the plan titles it or the report names it.
pub fn parse_stage(text: &str) -> Result<Stage, String> {
    let letters = |text: &str| text.to_lowercase().replace(['-', '_', ' '], "");
    let names = || Stage::all().filter_map(|stage| Some((stage, stage.row().until?)));
    let found = names().find(|(_, name)| letters(name) == letters(text));
    found.map(|(stage, _)| stage).ok_or(format!("`{text}` is not one of {}", comma_list(names().map(|(_, name)| name))))
}

mod stage_name {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    use super::{Stage, parse_stage};

    pub fn serialize<S: Serializer>(stage: &Option<Stage>, serializer: S) -> Result<S::Ok, S::Error> {
        stage.and_then(|stage| stage.row().until).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Stage>, D::Error> {
        Option::<String>::deserialize(deserializer)?
            .map(|text| parse_stage(&text).map_err(D::Error::custom))
            .transpose()
    }
}
