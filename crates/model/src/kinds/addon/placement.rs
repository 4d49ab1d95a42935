//! Whether an add-on has somewhere to run, given the taints and labels of the nodes.

use serde_json::Value;

use super::{
    choose::ChosenAddon,
    known::{METRICS_SERVER, needs_a_node, pod_labels},
    order::Slot,
    planner::AddonPlanner,
    scheduling::Demands,
    spec::Origin,
};
use crate::{
    base::{
        code::Code,
        kind::{Kind, TaskId},
        problem::Problem,
        status::Status,
        text::{TextMap, comma_list},
    },
    engine::options::Cni,
    file::document::parse_configuration,
    kinds::node_group::{Effect, Groups, Instances, Taint},
};

/// Where an add-on's pods can run.
#[derive(Clone, Debug, PartialEq)]
pub enum Placement {
    /// On compute that exists, or it needs none.
    Anywhere,
    /// On any one of these node groups or Fargate profiles, once it is ACTIVE.
    On(Vec<TaskId>),
    Nowhere,
}

/// A node group that has nodes, or is about to.
struct Candidate {
    name: String,
    taints: Vec<Taint>,
    labels: TextMap,
    /// Whether its user data could give its nodes more labels.
    may_have_more_labels: bool,
    /// Whether this run will wait for it to become ACTIVE.
    is_coming: bool,
}

impl AddonPlanner<'_, '_> {
    pub fn place(&mut self, addon: &ChosenAddon, configuration: &Value, slot: &Slot, groups: &Groups) -> Placement {
        let is_deployment = needs_a_node(addon.name());
        let runs_elsewhere = self.inputs.compute.nodes.has_unmanaged || self.draft.cluster.auto_mode;
        // A pod that a profile selects goes to Fargate, whatever nodes there are.
        if self.inputs.runs_on_fargate(addon) {
            let coming = self
                .inputs
                .compute
                .fargate
                .profiles_for(&addon.namespace, &pod_labels(addon.name()))
                .into_iter()
                .map(|name| Some(Kind::FargateProfile.named(name?)));
            return coming.collect::<Option<_>>().map_or(Placement::Anywhere, Placement::On);
        }
        if runs_elsewhere || (!is_deployment && slot.before_nodes) {
            return Placement::Anywhere;
        }
        let (candidates, demands) = (candidates(groups), Demands::of(addon, configuration));
        let obstacles = |group: &Candidate| -> Vec<String> {
            let taints = group.taints.iter().filter(|it| !self.is_lifted_at_start_up(it) && !demands.tolerates(it));
            let labels = demands.lacking_in(&group.labels, group.may_have_more_labels);
            // Every add-on's Deployment is for Linux, whether or not its schema says so.
            let system = group.labels.get("kubernetes.io/os").filter(|it| *it != "linux").cloned();
            taints.map(ToString::to_string).chain(labels).chain(system).filter(|_| is_deployment).collect()
        };
        let (fitting, tainted): (Vec<_>, Vec<_>) = candidates.iter().partition(|group| obstacles(group).is_empty());
        if fitting.iter().any(|group| !group.is_coming) || (!is_deployment && fitting.is_empty()) {
            return Placement::Anywhere;
        }
        if !fitting.is_empty() {
            // Where the tolerations are not known, a group with no taints is the safe one to wait for.
            let is_plain =
                |group: &&&Candidate| group.taints.iter().all(|taint| taint.effect == Effect::PreferNoSchedule);
            let is_guess = demands.tolerations.is_none() && fitting.iter().any(|group| is_plain(&group));
            let chosen = fitting.iter().filter(|group| !is_guess || is_plain(group));
            return Placement::On(chosen.map(|group| Kind::NodeGroup.named(&group.name)).collect());
        }
        let taints = tainted.iter().map(|group| format!("{} ({})", group.name, comma_list(obstacles(group))));
        let taints = comma_list(taints);
        // That it runs now proves nothing about nodes that this run taints or removes.
        let loses_fargate = self.inputs.compute.fargate.lets_go_of(&addon.namespace, &pod_labels(addon.name()));
        let keeps_its_demands = addon.live.is_some_and(|live| {
            demands
                == Demands::of(addon, &live.configuration.as_deref().and_then(parse_configuration).unwrap_or_default())
        });
        let is_running = addon.live.is_some_and(|live| live.status == Status::Active)
            && keeps_its_demands
            && !groups.are_reshaped()
            && !loses_fargate;
        if !tainted.is_empty() && !is_running {
            let message = format!(
                "{} has nowhere to run: its tolerations and selector fit no node group: {taints}",
                addon.name()
            );
            // eksctl does not wait for the metrics-server that it adds, so such files are in use.
            let is_optional = addon.entry.origin == Origin::Default && addon.name() == METRICS_SERVER;
            // An add-on that fitout does not know may be a DaemonSet, which is ACTIVE with no pods.
            if self.inputs.compute.may_be_foreign() || is_optional || addon.known.is_none() {
                self.draft.findings.notice(Code::NowhereToRun, addon.name(), message);
            } else {
                let fix = "Add a node group that fits, or give the add-on matching `tolerations` and `nodeSelector` in its `configurationValues`.";
                self.draft
                    .findings
                    .problem(Problem::new(Code::NowhereToRun, addon.name(), message, fix).at(&addon.entry.path));
            }
        }
        if tainted.is_empty() && (loses_fargate || (self.inputs.compute.nodes.any_is_up && groups.are_reshaped())) {
            self.draft.findings.notice(
                Code::NowhereToRun,
                addon.name(),
                "will have nowhere to run: this run removes the last nodes or Fargate profile that it can run on",
            );
        }
        if is_running && self.inputs.compute.may_run_pods() { Placement::Anywhere } else { Placement::Nowhere }
    }

    /// Taints that a node agent removes once it is running.
    fn is_lifted_at_start_up(&self, taint: &Taint) -> bool {
        let has = |name: &str| {
            self.inputs.live.contains_key(name) || self.inputs.entries.iter().any(|addon| addon.name == name)
        };
        match taint.key.as_str() {
            key if (self.draft.options.cni == Cni::External || self.inputs.has_an_early_chart)
                && (key.ends_with("not-ready") || key == "node.kubernetes.io/network-unavailable") =>
            {
                true
            }
            "node.cilium.io/agent-not-ready" => self.inputs.other_cni().is_some(),
            "ebs.csi.aws.com/agent-not-ready" => has("aws-ebs-csi-driver"),
            "efs.csi.aws.com/agent-not-ready" => has("aws-efs-csi-driver"),
            _ => false,
        }
    }
}

fn candidates(groups: &Groups) -> Vec<Candidate> {
    let declared = groups.chosen.iter().filter_map(|group| {
        let (desired, live) = (group.desired.as_ref(), group.live);
        let size = match (desired, live) {
            (Some(desired), Some(live)) => live.sizes.desired.max(desired.sizes.min),
            _ => desired.map(|it| it.sizes).or(live.map(|it| it.sizes))?.desired,
        };
        let is_coming = !live.is_some_and(|live| groups.nodes.is_up(&group.name, live));
        let (image, capacity) = match (live, desired) {
            (Some(live), _) => (live.ami_type.as_str(), &live.capacity_type),
            (None, desired) => desired.map(|it| (it.ami_type.as_deref().unwrap_or("CUSTOM"), &it.capacity_type))?,
        };
        let labels = with_those_of_eks(group.labels_afterwards(), &group.name, image, capacity);
        let may_have_more_labels =
            desired.is_none() || group.entry.instances().is_none_or(Instances::has_own_user_data);
        (size > 0).then(|| Candidate {
            name: group.name.clone(),
            taints: group.taints_afterwards(),
            labels,
            may_have_more_labels,
            is_coming,
        })
    });
    let others = groups
        .others()
        .filter(|(_, live)| live.has_nodes() || (live.sizes.desired > 0 && live.status == Status::Creating));
    declared
        .chain(others.map(|(name, live)| Candidate {
            name: name.clone(),
            taints: live.taints.clone(),
            labels: with_those_of_eks(live.labels.clone(), name, &live.ami_type, &live.capacity_type),
            may_have_more_labels: live.template.is_some(),
            is_coming: false,
        }))
        .collect()
}

fn with_those_of_eks(mut labels: TextMap, group: &str, ami_type: &str, capacity_type: &str) -> TextMap {
    let mut set = |key: &str, value: &str| labels.insert(key.into(), value.into());
    set("eks.amazonaws.com/nodegroup", group);
    set("eks.amazonaws.com/capacityType", capacity_type);
    if ami_type != "CUSTOM" {
        set("kubernetes.io/arch", if ami_type.contains("ARM_64") { "arm64" } else { "amd64" });
        set("kubernetes.io/os", if ami_type.starts_with("WINDOWS") { "windows" } else { "linux" });
    }
    labels
}
