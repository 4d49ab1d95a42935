//! When a plan changes a control plane's settings, and which changes need more than a yes.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::{
    decide::{AwaitedCluster, ClusterView},
    settings::{DesiredSettings, KEY, MODE, PRIVATE_ACCESS, PUBLIC_ACCESS, PUBLIC_CIDRS, Setting},
};
use crate::{
    base::{
        cluster::{AutoMode, Cluster},
        code::Code,
        kind::Kind,
        problem::Problem,
        text::{TextMap, comma_list},
    },
    engine::{draft::Draft, options::Options, stage::Stage},
    kinds::cluster::settings::{AUTO_MODE, NODE_POOLS},
};

/// What `--adopt` calls the control plane.
const NAME: &str = "cluster";
pub const ADOPT_IT: &str = "fitout did not create the control plane; --adopt cluster changes its settings";

pub fn is_configurable(cluster: &Cluster, options: &Options) -> bool {
    cluster.exists() && !options.destroy && (cluster.owner().owns(&cluster.tags) || options.adopts(NAME))
}

/// `--adopt cluster` alone lasts for one run, and leaves no mark.
fn adoption_tags(draft: &Draft) -> TextMap {
    let is_for_good = draft.options.adopt_all || (draft.options.take_ownership && draft.options.adopts(NAME));
    let mark = draft.adoption_tag(NAME, Some(&draft.cluster.tags)).filter(|_| is_for_good);
    mark.map(|mark| draft.owner.tags(NAME).into_iter().chain([mark]).collect()).unwrap_or_default()
}

/// Returns the fields that the run changes, or would if it were in charge.
pub fn configure(draft: &mut Draft, desired: &DesiredSettings) -> BTreeSet<String> {
    let (cluster, updates) = (draft.cluster, desired.updates(draft.cluster));

    let desired = &DesiredSettings { tags: adoption_tags(draft), ..desired.clone() };
    if is_configurable(cluster, draft.options) && (!updates.is_empty() || desired.retag(cluster).is_some()) {
        for (code, field, message, fix) in updates.iter().flat_map(|(setting, _)| risks(setting, cluster)) {
            draft.findings.problem(Problem::new(code, &cluster.name, message, fix).at(field));
        }
        let (awaited, view) = (
            AwaitedCluster::Configured(Box::new(desired.clone())),
            ClusterView { live: Some(cluster.clone()), update: None },
        );
        draft.plan(Kind::Cluster.named(&cluster.name), Stage::ControlPlane, &awaited, &view);
    }
    updates.into_iter().flat_map(|(_, changes)| changes).map(|change| change.field).collect()
}

/// Follows every other kind, one of which may have something of that name.
pub fn check_adoption(draft: &mut Draft) {
    let (cluster, is_taken) = (draft.cluster, !draft.notes.adoptable.insert(NAME.into()));
    let is_foreign = cluster.exists() && !draft.owner.owns(&cluster.tags) && !draft.options.adopt_all;
    if is_taken && is_foreign && draft.graph.contains(&Kind::Cluster.named(&cluster.name)) {
        let message = "`cluster` names both the control plane and an entry of the file";
        let fix = "Leave one of the two out of the file for this run.";
        draft.findings.problem(Problem::new(Code::InvalidInput, "--adopt", message, fix));
    }
}

/// Each with its code, its field, a message and a fix.
fn risks(setting: &Setting, live: &Cluster) -> Vec<(Code, &'static str, String, &'static str)> {
    let for_good = |field, what: &str| {
        (
            Code::CannotBeUndone,
            field,
            format!("{what} cannot be undone"),
            "Pass --allow cannot-be-undone if you mean it.",
        )
    };
    let locks_out = |field, message: String| {
        (
            Code::LocksOut,
            field,
            message,
            "Give the nodes, fitout and your team another way in first, then pass --allow locks-out.",
        )
    };
    match setting {
        Setting::Encryption(_) => vec![for_good(KEY, "encrypting the cluster with a key of your own")],
        Setting::AuthenticationMode(mode) => {
            let cuts_off = (mode == "API")
                .then(|| locks_out(MODE, "whoever has only aws-auth, and no access entry, would be locked out".into()));
            cuts_off.into_iter().chain([for_good(MODE, &format!("moving to the authentication mode {mode}"))]).collect()
        }
        Setting::Endpoints { private: false, public: None } => {
            vec![(
                Code::InvalidValue,
                PUBLIC_ACCESS,
                "the cluster would have no endpoint".into(),
                "Turn on `privateAccess`.",
            )]
        }
        Setting::Endpoints { private, public } => {
            let is_kept = |old: &&String| public.iter().flatten().any(|new| holds(new, old));
            let lost = comma_list(live.public_cidrs.iter().flatten().filter(|old| !is_kept(old)));
            let field = if public.is_some() { PUBLIC_CIDRS } else { PUBLIC_ACCESS };
            let narrows = (!lost.is_empty())
                .then(|| locks_out(field, format!("the public endpoint would stop admitting {lost}")));
            let closes = (live.settings.private_access && !private).then(|| {
                locks_out(PRIVATE_ACCESS, "nodes and clients in the VPC would lose the private endpoint".into())
            });
            narrows.into_iter().chain(closes).collect()
        }
        Setting::AutoMode(AutoMode { enabled: false, .. }) => {
            let message = "turning Auto Mode off destroys its instances and its load balancers";
            vec![(
                Code::AutoModeOff,
                AUTO_MODE,
                message.into(),
                "Move their workloads first, then pass --allow auto-mode-off.",
            )]
        }
        Setting::AutoMode(wanted) => {
            let lost = comma_list(live.settings.auto_mode.node_pools.difference(&wanted.node_pools));
            let message = format!("taking the node pool {lost} out of Auto Mode destroys its instances");
            let fix = "Move their workloads first, then pass --allow auto-mode-off.";
            Vec::from_iter((!lost.is_empty()).then_some((Code::AutoModeOff, NODE_POOLS, message, fix)))
        }
        Setting::DeletionProtection(_) | Setting::Logging { .. } | Setting::SupportType(_) | Setting::ZonalShift(_) => {
            Vec::new()
        }
    }
}

fn holds(outer: &str, inner: &str) -> bool {
    outer.parse::<IpNet>().ok().zip(inner.parse::<IpNet>().ok()).is_some_and(|(outer, inner)| outer.contains(&inner))
}

#[cfg(test)]
mod tests {
    use super::holds;

    #[test]
    fn a_range_holds_those_within_it() {
        for (outer, inner, expected) in [
            ("0.0.0.0/0", "203.0.113.5/32", true),
            ("203.0.113.0/24", "203.0.113.128/25", true),
            ("203.0.113.0/25", "203.0.113.0/24", false),
            ("203.0.113.0/24", "203.0.114.0/24", false),
            ("2001:db8::/32", "2001:db8::/32", true),
            ("0.0.0.0/0", "2001:db8::/32", false),
            ("0.0.0.0/99", "203.0.113.0/24", false),
        ] {
            assert_eq!(holds(outer, inner), expected, "{outer} {inner}");
        }
    }
}
