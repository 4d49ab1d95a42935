//! Whether a group's nodes follow a control plane that has been upgraded.

use super::{
    choose::GroupChooser, desired::DesiredGroup, groups::Groups, images::LAST_WITH_AMAZON_LINUX_2, live::LiveGroup,
    spec::NodeGroup,
};
use crate::{
    base::{change::Change, cluster::Cluster, code::Code, problem::Problem, version::Version},
    engine::draft::Draft,
};

pub fn minor(version: &str) -> u64 {
    Version::kubernetes_minor(version)
}

impl GroupChooser<'_, '_> {
    /// The Kubernetes version that a group's nodes are to move to, if any. EKS moves them only to the cluster's.
    pub fn version_for(&mut self, entry: &NodeGroup, desired: &mut DesiredGroup, live: &LiveGroup) -> Option<String> {
        let cluster = &self.draft.cluster.version;
        let refusal = |field: &str, message: String, fix: String| {
            Problem::new(Code::ImageNotOffered, &entry.name, message, fix).at(&format!("{}.{field}", entry.path))
        };
        let pinned_minor = |release: &String| live.minor_of(release);
        if let Some(release) = desired.release_version.clone().filter(|release| *release != live.release_version)
            && (live.is_newer_than(&release)
                || pinned_minor(&release).is_some_and(|it| it != minor(&live.version) && it != minor(cluster)))
        {
            let message =
                format!("EKS cannot move the group from {} to {release} on Kubernetes {cluster}", live.release_version);
            let fix = format!(
                "Give a newer `releaseVersion` of the cluster's version. To go back, pass --replace {}.",
                entry.name
            );
            self.draft.findings.problem(refusal("releaseVersion", message, fix));
            desired.release_version = None;
        }
        if minor(&live.version) >= minor(cluster) {
            return None;
        }

        let behind = format!("its nodes run Kubernetes {} and the control plane {cluster}", live.version);
        let pin = desired.release_version.as_ref().and_then(pinned_minor);
        let changes =
            if self.states_a_version { Change::between("version", &live.version, cluster) } else { Vec::new() };
        if pin.is_some_and(|pin| pin != minor(cluster)) {
            self.draft.leaves(
                Code::PinOutdated,
                &entry.name,
                changes,
                format!("{behind}; change or remove its `releaseVersion`"),
            );
        } else if live.has_custom_image() {
            self.draft.leaves(
                Code::PinOutdated,
                &entry.name,
                changes,
                format!("{behind}; give it an image of that version"),
            );
        } else if pin.is_none() && !self.draft.options.upgrade {
            self.draft.leaves(
                Code::UpgradeNeeded,
                &entry.name,
                changes,
                format!("{behind}, which can block its next upgrade; --upgrade moves them"),
            );
        } else if live.ami_type.starts_with("AL2_") && minor(cluster) > LAST_WITH_AMAZON_LINUX_2 {
            let fix = format!("Set `amiFamily` to AmazonLinux2023 or Bottlerocket, and pass --replace {}.", entry.name);
            self.draft.findings.problem(refusal(
                "amiFamily",
                format!("{behind}, and Amazon Linux 2 images end at 1.32"),
                fix,
            ));
        } else {
            return Some(cluster.clone());
        }
        None
    }
}

impl Groups<'_> {
    /// Each group's name and minor version once this run is over.
    pub fn kubelets_afterwards(&self, cluster: &Cluster) -> Vec<(String, u64)> {
        let declared = self.chosen.iter().map(|group| {
            let target = group.desired.as_ref().and_then(|desired| desired.running.as_ref()?.version.as_ref());
            (group.name.clone(), minor(target.or(group.live.map(|live| &live.version)).unwrap_or(&cluster.version)))
        });
        declared.chain(self.others().map(|(name, live)| (name.clone(), minor(&live.version)))).collect()
    }

    pub fn report_what_stays_behind(&self, draft: &mut Draft) {
        for (name, live) in
            self.nodes.groups.iter().filter(|(_, live)| minor(&live.version) < minor(&draft.cluster.version))
        {
            if self.named(name).is_none_or(|group| group.desired.is_none()) && !self.removes(name) {
                let message = format!(
                    "stays at Kubernetes {}, which can block the control plane's next upgrade; fitout moves only the file's groups that it manages",
                    live.version
                );
                draft.findings.notice(Code::UpgradeNeeded, name, message);
            }
        }
    }
}
