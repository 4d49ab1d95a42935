//! Canonical's images. To EKS they are custom ones, so fitout finds the image and writes the command that joins it.

use serde_json::json;

use super::images::newest_release;
use crate::{
    base::{code::Code, policy::as_list},
    engine::options::Versions,
    kinds::node_group::{
        choose::GroupChooser,
        live::{LiveGroup, LiveTemplate},
        spec::{Instances, NodeGroup},
        template_data::readable,
        user_data::kubelet_flags,
    },
};

impl GroupChooser<'_, '_> {
    /// The instances with an image and a bootstrap command. A group that exists keeps its image unless a newer one is
    /// asked for, since Canonical publishes one every few days.
    pub(super) fn with_ubuntu(
        &mut self,
        group: &NodeGroup,
        family: &str,
        instances: &Instances,
        is_arm: bool,
        live: Option<&LiveGroup>,
    ) -> Instances {
        let (cluster, options) = (self.draft.cluster, self.draft.options);
        let architecture = if is_arm { "arm64" } else { "amd64" };
        // This line tells a later plan which kind of image the template has.
        let heading = format!("# {family} {architecture}");
        let in_use = live.and_then(|it| it.template.clone()).and_then(|it| self.nodes.seen.templates.ask(it).present());
        let is_of_this_kind =
            |it: &&LiveTemplate| as_list(readable(&it.data).get("UserData")).contains(&json!(heading));
        let wants_the_newest = options.upgrade
            || options.rollback
            || (group.follows_the_newest_image() && options.versions == Versions::File);
        let kept =
            in_use.filter(is_of_this_kind).filter(|_| !wants_the_newest).and_then(|it| it.data.get("ImageId").cloned());
        let parameter = parameter(family, &cluster.version, architecture);
        let ami = kept.or_else(|| newest_release(self.draft, self.nodes.seen, &group.name, parameter.clone(), true));
        if ami.is_none() {
            let message = format!(
                "Canonical publishes no {family} image for Kubernetes {} in {}",
                cluster.version, cluster.region
            );
            self.refuse(
                group,
                Code::ImageNotOffered,
                "amiFamily",
                message,
                "Use another release of Ubuntu, or give an image in `ami`.",
            );
        }
        let mut ubuntu = Instances { ami, ..instances.clone() };
        if ubuntu.override_bootstrap_command.is_none() {
            // The reader allows no quote and no space in any of these.
            let flags = kubelet_flags(group)
                .into_iter()
                .chain(ubuntu.max_pods_per_node.take().map(|most| format!("--max-pods={most}")));
            let own_limit = if instances.max_pods_per_node.is_some() { " --use-max-pods false" } else { "" };
            let arguments = Vec::from_iter(flags).join(" ");
            ubuntu.override_bootstrap_command =
                Some(format!("/etc/eks/bootstrap.sh '{}'{own_limit} --kubelet-extra-args '{arguments}'", cluster.name));
        }
        ubuntu.pre_bootstrap_commands.insert(0, heading);
        ubuntu
    }
}

/// `family` is such as `UbuntuPro2404`.
fn parameter(family: &str, kubernetes: &str, architecture: &str) -> String {
    let year = family.trim_start_matches(char::is_alphabetic).trim_end_matches("04");
    let (product, disk) =
        (if family.contains("Pro") { "eks-pro" } else { "eks" }, if year < "24" { "gp2" } else { "gp3" });
    format!(
        "/aws/service/canonical/ubuntu/{product}/{year}.04/{kubernetes}/stable/current/{architecture}/hvm/ebs-{disk}/ami-id"
    )
}
