//! Changing the settings of a control plane that exists. EKS takes one type of update at a time.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::decide::{ClusterStep, ClusterView};
use crate::{
    base::{
        change::{Change, Impact, granting, marked},
        cluster::{ANYWHERE, AutoMode, Cluster, ControlPlaneStatus},
        code::Code,
        ownership::{Ledger, Retag},
        problem::Problem,
        status::{LiveUpdate, describe_issues},
        text::TextMap,
    },
    engine::decision::{Decision, Situation},
    kinds::cluster::auto_mode,
};

pub const PUBLIC_ACCESS: &str = "vpc.clusterEndpoints.publicAccess";
pub const PRIVATE_ACCESS: &str = "vpc.clusterEndpoints.privateAccess";
pub const PUBLIC_CIDRS: &str = "vpc.publicAccessCIDRs";
pub const LOG_TYPES: &str = "cloudWatch.clusterLogging.enableTypes";
pub const KEY: &str = "secretsEncryption.keyARN";
pub const MODE: &str = "accessConfig.authenticationMode";
pub const SUPPORT: &str = "upgradePolicy.supportType";
pub const ZONAL_SHIFT: &str = "zonalShiftConfig.enabled";
pub const PROTECTION: &str = "deletionProtection";
pub const AUTO_MODE: &str = "autoModeConfig.enabled";
pub const NODE_POOLS: &str = "autoModeConfig.nodePools";

/// A cluster moves along these one at a time, and never back.
const MODES: [&str; 3] = ["CONFIG_MAP", "API_AND_CONFIG_MAP", "API"];

/// More than there are types of update.
const MAX_UPDATES: u32 = 10;

/// `None` for what the file does not state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DesiredSettings {
    pub public_access: Option<bool>,
    pub private_access: Option<bool>,
    pub public_cidrs: Option<BTreeSet<String>>,
    pub log_types: Option<BTreeSet<String>>,
    pub key_arn: Option<String>,
    pub authentication_mode: Option<String>,
    pub support_type: Option<String>,
    pub zonal_shift: Option<bool>,
    pub deletion_protection: Option<bool>,
    #[serde(default)]
    pub auto_mode: Option<AutoMode>,
    /// Those that mark it as adopted.
    #[serde(default, skip_serializing_if = "TextMap::is_empty")]
    pub tags: TextMap,
}

/// One type of update.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Setting {
    DeletionProtection(bool),
    Logging {
        enable: Vec<String>,
        disable: Vec<String>,
    },
    SupportType(String),
    ZonalShift(bool),
    AuthenticationMode(String),
    Encryption(String),
    AutoMode(AutoMode),
    /// With no ranges if there is no public endpoint.
    Endpoints {
        private: bool,
        public: Option<BTreeSet<String>>,
    },
}

impl DesiredSettings {
    /// Every update from `live` to these, with what the plan shows of it. The endpoints are last, since the rest cut nobody off.
    pub fn updates(&self, live: &Cluster) -> Vec<(Setting, Vec<Change>)> {
        let has = &live.settings;
        let switch = |field: &str, has: bool, wanted: Option<bool>, setting: fn(bool) -> Setting| {
            wanted.map(|it| (setting(it), Change::between(field, has, it)))
        };
        let logs: BTreeSet<String> = has.log_types.iter().cloned().collect();
        let logging = self.log_types.as_ref().map(|wanted| {
            let (enable, disable) =
                (wanted.difference(&logs).cloned().collect(), logs.difference(wanted).cloned().collect());
            (Setting::Logging { enable, disable }, Change::between(LOG_TYPES, &logs, wanted))
        });
        let support = self
            .support_type
            .as_ref()
            .map(|it| (Setting::SupportType(it.clone()), Change::between(SUPPORT, &has.support_type, it)));
        let key = self.key_arn.as_ref().filter(|_| has.key_arn.is_none());
        let mut updates = Vec::from_iter(switch(
            PROTECTION,
            live.deletion_protection,
            self.deletion_protection,
            Setting::DeletionProtection,
        ));
        updates.extend(logging.into_iter().chain(support));
        updates.extend(switch(ZONAL_SHIFT, has.zonal_shift, self.zonal_shift, Setting::ZonalShift));
        updates.extend(key.map(|key| (Setting::Encryption(key.clone()), Change::added(KEY, key))));
        updates.extend(self.modes(live));
        updates.extend(
            self.auto_mode.iter().map(|it| (Setting::AutoMode(it.clone()), auto_mode::changes(&has.auto_mode, it))),
        );
        updates.push(self.endpoints(live));
        updates.retain(|(_, changes)| !changes.is_empty());
        updates
    }

    pub fn retag(&self, live: &Cluster) -> Option<Retag> {
        (!self.tags.is_empty()).then(|| Ledger::new(&self.tags, Some(&live.tags)).retag()).flatten()
    }

    /// The cluster as these settings will leave its endpoints and its compute.
    pub fn applied_to(&self, live: &Cluster) -> Cluster {
        let mut after =
            Cluster { auto_mode: self.auto_mode.as_ref().map_or(live.auto_mode, |it| it.enabled), ..live.clone() };
        if let (Setting::Endpoints { private, public }, _) = self.endpoints(live) {
            (after.settings.private_access, after.public_cidrs) = (private, public.map(Vec::from_iter));
        }
        after
    }

    fn modes(&self, live: &Cluster) -> impl Iterator<Item = (Setting, Vec<Change>)> {
        let place = |mode: &Option<String>| MODES.iter().position(|it| Some(*it) == mode.as_deref());
        let (from, to) =
            place(&live.settings.authentication_mode).zip(place(&self.authentication_mode)).unwrap_or_default();
        (from..to).map(|at| {
            let (mode, changes) = (MODES[at + 1], Change::between(MODE, MODES[at], MODES[at + 1]));
            (
                Setting::AuthenticationMode(mode.into()),
                if mode == "API" { marked(Impact::RemovesAccess, changes) } else { changes },
            )
        })
    }

    fn endpoints(&self, live: &Cluster) -> (Setting, Vec<Change>) {
        let (was_private, was_public) = (live.settings.private_access, live.public_cidrs.is_some());
        let (private, is_public) =
            (self.private_access.unwrap_or(was_private), self.public_access.unwrap_or(was_public));
        let old: Option<BTreeSet<String>> = live.public_cidrs.as_ref().map(|all| all.iter().cloned().collect());
        // An endpoint that is turned on with no ranges admits everyone, which the plan must show.
        let kept = Some(BTreeSet::from_iter(live.settings.public_cidrs.clone())).filter(|all| !all.is_empty());
        let public = is_public.then(|| self.public_cidrs.clone().or(kept).unwrap_or_else(|| [ANYWHERE.into()].into()));
        let switched = |field: &str, was: bool, is: bool| match is {
            true => granting(Change::between(field, was, is)),
            false => marked(Impact::RemovesAccess, Change::between(field, was, is)),
        };
        let mut changes =
            [switched(PRIVATE_ACCESS, was_private, private), switched(PUBLIC_ACCESS, was_public, is_public)].concat();
        for change in public.iter().flat_map(|new| Change::between(PUBLIC_CIDRS, &old, new)) {
            let impact = if change.new.is_null() { Impact::RemovesAccess } else { Impact::GrantsAccess };
            changes.extend(marked(impact, vec![change]));
        }
        (Setting::Endpoints { private, public }, changes)
    }

    pub fn next_move(&self, view: &ClusterView, situation: &Situation) -> Decision<ClusterStep> {
        let fail = |message: String, fix: &str| {
            Decision::Fail(Problem::new(Code::ClusterUpdateFailed, &situation.id.name, message, fix))
        };
        let Some(live) = &view.live else {
            return fail("the cluster has gone".into(), "Run again with --create-cluster.");
        };
        // A cluster reads ACTIVE again after an update that failed.
        if let Some(LiveUpdate::Failed(errors)) = &view.update {
            return fail(
                format!("its update failed. {}", describe_issues(errors)),
                "Correct what the message names, then run again.",
            );
        }
        let updates =
            self.updates(live).into_iter().map(|(setting, changes)| ClusterStep::UpdateCluster { setting, changes });
        let steps: Vec<_> = self.retag(live).map(ClusterStep::TagCluster).into_iter().chain(updates).collect();
        match situation.awaiting_update(view.update.as_ref(), steps.first()) {
            Some(wait) => wait,
            None if live.status != ControlPlaneStatus::Active => Decision::Wait(live.status.to_string()),
            None if situation.progress.attempts >= MAX_UPDATES && !steps.is_empty() => {
                fail("it keeps changing back".into(), "Stop whatever else manages the control plane, then run again.")
            }
            None => Decision::act_or_ready(steps),
        }
    }
}
