//! What would make a hop fail or do harm, as far as that can be known before the first.

use std::{cmp::Ordering, collections::BTreeMap};

use super::{insights::InsightCheck, plan::Itinerary, route::kubernetes};
use crate::{
    base::{
        code::Code,
        kind::TaskId,
        names::ObjectName,
        problem::Problem,
        status::Status,
        text::comma_list,
        version::{SKEW, Version},
    },
    engine::{draft::Draft, questions::Seen},
    kinds::{addon::KUBE_PROXY, karpenter::oldest_for, node_group::minor},
};

/// EKS puts new network interfaces in the cluster's subnets.
const ADDRESSES_NEEDED: u32 = 5;
const WINDOW_SECONDS: i64 = 7 * 24 * 60 * 60;
const CLOSING_SECONDS: i64 = 6 * 60 * 60;

impl<'a> Itinerary<'a> {
    pub(super) fn check_versions(&self, draft: &mut Draft) {
        for version in self.route.stops().into_iter().map(kubernetes) {
            let support = self.inputs.seen.support.ask(&version);
            let status = support.present().and_then(|it| it.support_status.as_deref());
            // A cluster that has fallen far behind has to pass through versions that have ended.
            let (code, message, fix) = match status {
                _ if support.is_absent() && (self.route.goes_back || minor(&version) == self.route.to) => (
                    Code::InvalidValue,
                    format!("EKS offers no Kubernetes {version}"),
                    "`aws eks describe-cluster-versions` lists those on offer.",
                ),
                _ if !self.route.goes_back => continue,
                Some("UNSUPPORTED") => (
                    Code::RollbackUnavailable,
                    format!("EKS no longer supports Kubernetes {version}"),
                    "Repair the cluster at its present version.",
                ),
                Some("EXTENDED_SUPPORT") if self.inputs.support_type.is_some_and(|it| it != "EXTENDED") => (
                    Code::RollbackUnavailable,
                    format!(
                        "Kubernetes {version} is in extended support, which the cluster's upgrade policy rules out"
                    ),
                    "Set `upgradePolicy.supportType: EXTENDED`, which costs more. On a cluster that fitout did not create, also pass --adopt cluster.",
                ),
                _ => continue,
            };
            draft.findings.problem(Problem::new(code, &draft.cluster.name, message, fix).at("metadata.version"));
        }
    }

    /// EKS counts from the end of the upgrade and shows only its start, so this closes some minutes early.
    pub(super) fn check_window(&self, draft: &mut Draft) {
        let version = kubernetes(self.route.from);
        let message = match self.inputs.seen.upgraded.ask(&version) {
            Seen::Absent => {
                format!(
                    "the cluster was not upgraded to Kubernetes {version}, or has been rolled back to it, so it cannot go back"
                )
            }
            Seen::Present(age) if *age > WINDOW_SECONDS => {
                format!("EKS rolls back within 7 days, and the upgrade to {version} began {} hours ago", age / 3600)
            }
            Seen::Present(age) if *age > WINDOW_SECONDS - CLOSING_SECONDS => {
                let message = format!(
                    "EKS's 7 days end in about {} minutes. If the nodes take longer, the control plane stays at {version}",
                    (WINDOW_SECONDS - age) / 60
                );
                return draft.findings.notice(Code::RollbackUnavailable, &draft.cluster.name, message);
            }
            Seen::Present(_) | Seen::Unknown(_) => return,
        };
        let fix = format!("Set `metadata.version` to \"{version}\" again, and repair the cluster there.");
        draft
            .findings
            .problem(Problem::new(Code::RollbackUnavailable, &draft.cluster.name, message, fix).at("metadata.version"));
    }

    pub(super) fn check_addresses(&self, draft: &mut Draft) {
        let (cluster, Some(all)) = (draft.cluster, self.inputs.network.subnets.ask(()).present()) else { return };
        let free_in = |id: &String| all.iter().find(|it| it.id == *id).map_or(Some(0), |it| it.free_addresses);
        match cluster.subnet_ids.iter().map(free_in).sum::<Option<u32>>() {
            Some(ADDRESSES_NEEDED..) => {}
            Some(free) => {
                let message = format!(
                    "EKS needs {ADDRESSES_NEEDED} free addresses to move a control plane, and its subnets have {free}: {}",
                    comma_list(&cluster.subnet_ids)
                );
                draft.findings.problem(Problem::new(
                    Code::TooFewAddresses,
                    &cluster.name,
                    message,
                    "Free some, or give the cluster more subnets.",
                ));
            }
            None => draft.findings.notice(
                Code::NotChecked,
                &cluster.name,
                "EC2 does not say how many addresses its subnets have free",
            ),
        }
    }

    /// `hop` is the first, which must wait for any access that the run gives itself.
    pub(super) fn check_karpenter(&self, draft: &mut Draft<'a>, hop: &TaskId, may_have_nodes: bool) {
        let (seen, version) = (self.inputs.objects.applications.ask("karpenter"), kubernetes(self.route.to));
        match seen.error() {
            Some(error) if may_have_nodes && !draft.skips_kubernetes() => {
                let otherwise =
                    format!("Or check it yourself, and pass --allow {}.", error.problem_on(draft.cluster, "").code);
                draft.cannot_do_without_api(hop.clone(), error, "check the version of any Karpenter".into(), otherwise);
            }
            error => draft.not_checked(&draft.cluster.name, "the version of any Karpenter", error),
        }
        // The file's own version is checked with the rest of its section.
        let seen = if self.inputs.karpenter.is_some() { Seen::Absent } else { seen };
        for (name, live) in seen.present().into_iter().flatten() {
            let tag = live.image_tag.clone().map(Version).filter(|it| it.release().len() == 3);
            match tag.zip(oldest_for(self.route.to)) {
                Some((has, oldest)) if has.release() < oldest.release() => {
                    let message = format!("Karpenter {has} is too old for Kubernetes {version}, which needs {oldest}");
                    draft.findings.problem(Problem::new(
                        Code::KarpenterTooOld,
                        name,
                        message,
                        "Upgrade Karpenter first.",
                    ));
                }
                Some(_) => {}
                None => draft.findings.notice(
                    Code::NotChecked,
                    name,
                    format!("fitout cannot tell whether this Karpenter suits Kubernetes {version}"),
                ),
            }
        }
    }

    /// Each kubelet and kube-proxy, in words and with its minor version, once the steps so far have been taken.
    fn components(&self, draft: &mut Draft, may_have_unmanaged: bool) -> Vec<(String, String, u64)> {
        let objects = self.inputs.objects;
        let groups = self.groups.iter().filter(|(_, it)| it.status != Status::Deleting && !it.failed_to_create());
        let mut all: Vec<_> =
            groups.map(|(name, it)| (name.clone(), format!("the node group {name}"), minor(&it.version))).collect();
        let copy = || {
            objects.daemon_sets.ask(()).present()?.get(&ObjectName::new("kube-system", KUBE_PROXY))?.image_tag.clone()
        };
        let proxy =
            self.addons.get(KUBE_PROXY).filter(|it| it.is_installed()).map(|it| it.version.0.clone()).or_else(copy);
        // Without its catalogue the run is refused anyway, and where it would move to is unknown.
        let is_unread = |minor| self.inputs.offers.catalogue(KUBE_PROXY, &kubernetes(minor)).error().is_some();
        let mut minors = self.route.stops().into_iter().chain([self.route.from]);
        let proxy = proxy.filter(|_| !self.addons.contains_key(KUBE_PROXY) || !minors.any(is_unread));
        all.extend(proxy.map(|it| (KUBE_PROXY.to_owned(), KUBE_PROXY.to_owned(), minor(&it))));
        if may_have_unmanaged {
            let seen = objects.unmanaged_kubelets.ask(());
            draft.not_checked(
                &draft.cluster.name,
                "the nodes outside managed groups, which is left to EKS's insights",
                seen.error(),
            );
            let by_version: BTreeMap<u64, &String> =
                seen.present().into_iter().flatten().map(|(node, it)| (minor(it), node)).collect();
            all.extend(
                by_version
                    .into_iter()
                    .map(|(minor, node)| (node.clone(), format!("the node {node}, and any like it,"), minor)),
            );
        }
        all.retain(|(.., minor)| *minor > 0);
        all
    }

    /// For the moment at which the control plane reaches its last version. What is in range then was so before.
    pub(super) fn check_skew(&self, draft: &mut Draft, may_have_unmanaged: bool) {
        let version = kubernetes(self.route.to);
        for (resource, what, has) in self.components(draft, may_have_unmanaged) {
            let fault = match has.cmp(&self.route.to) {
                Ordering::Greater => "newer than".to_owned(),
                Ordering::Less if self.route.to - has > SKEW => format!("more than {SKEW} minor versions behind"),
                Ordering::Less | Ordering::Equal => continue,
            };
            let message = format!("{what} stays at {}, which is {fault} a control plane at {version}", kubernetes(has));
            let fix = match self.groups.get(&resource) {
                Some(it) if it.has_custom_image() => {
                    "First give it an image of a version that fits, in a run without --upgrade or --rollback."
                }
                _ if draft.options.prune || !draft.options.replace.is_empty() => {
                    "--prune and --replace act only after the control plane has moved. Use them first, in a run of their own."
                }
                _ => {
                    "Move it first, or list it in the file so that fitout does. A group that fitout did not create also needs --adopt."
                }
            };
            draft.findings.problem(Problem::new(Code::VersionSkew, resource, message, fix));
        }
    }

    /// Only a run can refresh them, so a plan does not refuse on what may be a day old.
    pub(super) fn tell_of_insights(&self, draft: &mut Draft, check: &InsightCheck) {
        let all = self.inputs.seen.insights.try_ask(()).present();
        for words in all.into_iter().flat_map(|all| check.sort(all).0) {
            let outcome = if check.overrides_errors {
                "The run goes on regardless"
            } else {
                "The run asks again, and stops there if that still holds"
            };
            draft.findings.notice(
                Code::InsightWarning,
                &draft.cluster.name,
                format!("for Kubernetes {}, when EKS last looked, {words}. {outcome}", check.kubernetes),
            );
        }
    }
}
