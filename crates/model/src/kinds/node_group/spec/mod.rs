//! The `managedNodeGroups` section.

mod launch;
mod selector;
mod volume;

use std::{collections::BTreeSet, fmt};

pub use launch::{AmiFamily, Instances, Launch, is_public_key};
pub use selector::Selector;
use serde::{Deserialize, Serialize};
use strum::Display;
pub use volume::AMAZON_LINUX_2023_GIB;

use self::launch::{TEMPLATE_FIELDS, read_family, read_launch};
use crate::{
    base::{
        arn::RoleArn,
        code::Code,
        text::{TextMap, comma_list, is_default},
    },
    file::{
        fields::Fields,
        syntax::{LABEL_FIX, is_label_key, is_label_value},
    },
    kinds::role::{NODE, Permissions},
};

/// EKS's API model allows no longer key of a label or a taint, prefix and all.
const LONGEST_KEY: usize = 63;

pub const CAPACITY_BLOCK: &str = "CAPACITY_BLOCK";

const PROCESSES: [&str; 9] = [
    "AddToLoadBalancer",
    "AlarmNotification",
    "AZRebalance",
    "HealthCheck",
    "InstanceRefresh",
    "Launch",
    "ReplaceUnhealthy",
    "ScheduledActions",
    "Terminate",
];

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeGroup {
    pub name: String,
    pub ami_family: AmiFamily,
    pub release_version: Option<String>,
    /// Empty only where a selector or an existing launch template decides.
    pub instance_types: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_selector: Option<Selector>,
    #[serde(rename = "propagateASGTags", skip_serializing_if = "is_default")]
    pub tags_its_scaling_group: bool,
    #[serde(rename = "asgSuspendProcesses", skip_serializing_if = "is_default")]
    pub suspended_processes: BTreeSet<String>,
    #[serde(flatten)]
    pub sizes: Sizes,
    #[serde(skip)]
    pub implied_sizes: ImpliedSizes,
    pub spot: bool,
    pub labels: TextMap,
    pub taints: Vec<Taint>,
    pub tags: TextMap,
    #[serde(flatten)]
    pub launch: Launch,
    pub subnets: Vec<String>,
    pub availability_zones: Vec<String>,
    pub private_networking: bool,
    pub update_config: Option<UpdateConfig>,
    pub node_repair_config: Option<Repair>,
    pub iam: NodeIam,
    /// The keys that the file has, of those whose defaults say nothing about a group that exists.
    #[serde(skip)]
    pub stated: Vec<&'static str>,
    #[serde(skip)]
    pub path: String,
}

impl NodeGroup {
    pub fn capacity_type(&self) -> &'static str {
        match self.instances().is_some_and(|instances| instances.instance_market_options.is_some()) {
            true => CAPACITY_BLOCK,
            false if self.spot => "SPOT",
            false => "ON_DEMAND",
        }
    }

    /// `None` if an existing launch template describes them.
    pub fn instances(&self) -> Option<&Instances> {
        match &self.launch {
            Launch::Generated(instances) => Some(instances),
            Launch::Existing { .. } => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UpdateConfig {
    pub max_unavailable: Option<i32>,
    pub max_unavailable_percentage: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Repair {
    pub enabled: Option<bool>,
    pub max_unhealthy_node_threshold_count: Option<i32>,
    pub max_unhealthy_node_threshold_percentage: Option<i32>,
    pub max_parallel_nodes_repaired_count: Option<i32>,
    pub max_parallel_nodes_repaired_percentage: Option<i32>,
    pub node_repair_config_overrides: Vec<RepairOverride>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RepairOverride {
    pub node_monitoring_condition: Option<String>,
    pub node_unhealthy_reason: Option<String>,
    pub min_repair_wait_time_mins: Option<i32>,
    pub repair_action: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizes {
    #[serde(rename = "minSize")]
    pub min: i32,
    #[serde(rename = "desiredCapacity")]
    pub desired: i32,
    #[serde(rename = "maxSize")]
    pub max: i32,
}

/// Which limits the file leaves out. They have a value only so that a group can be created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImpliedSizes {
    pub min: bool,
    pub max: bool,
}

impl Sizes {
    /// The sizes of a group that has `live`. Whatever the file does not state moves only as far as it must.
    pub fn over(self, live: Self, implied: ImpliedSizes) -> Self {
        let (min, max) = match (implied.min, implied.max) {
            (true, true) => (live.min, live.max),
            (true, false) => (live.min.min(self.max), self.max),
            (false, true) => (self.min, live.max.max(self.min)),
            (false, false) => (self.min, self.max),
        };
        Self { min, desired: live.desired.max(min).min(max), max }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: Effect,
}

/// Spelt as Kubernetes does. EKS's API spells them `NO_SCHEDULE` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
pub enum Effect {
    NoSchedule,
    NoExecute,
    PreferNoSchedule,
}

impl Taint {
    /// A node has at most one taint for each key and effect.
    pub fn identity(&self) -> String {
        format!("{}:{}", self.key, self.effect)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(formatter, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeIam {
    #[serde(rename = "instanceRoleARN", skip_serializing_if = "Option::is_none")]
    pub instance_role_arn: Option<RoleArn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_role_name: Option<String>,
    #[serde(flatten)]
    pub permissions: Permissions,
}

impl NodeGroup {
    pub fn has_efa(&self) -> bool {
        self.instances().is_some_and(|it| it.efa_enabled)
    }

    pub fn follows_the_newest_image(&self) -> bool {
        self.release_version.as_deref() == Some("latest")
    }

    pub fn pinned_release(&self) -> Option<&String> {
        self.release_version.as_ref().filter(|_| !self.follows_the_newest_image())
    }
}

pub fn read_node_group(fields: &Fields, cluster: &str) -> Option<NodeGroup> {
    fields.unsupported(&["outpostARN"]);
    let instance_selector = fields.section("instanceSelector", selector::read_selector);
    let ami_family = read_family(fields);
    let name = fields.required("name", fields.eks_name("name", 63));
    let mut group = NodeGroup {
        name: name.clone().unwrap_or_default(),
        ami_family,
        release_version: fields.text("releaseVersion"),
        instance_types: read_instance_types(fields, instance_selector.is_some()),
        instance_selector,
        tags_its_scaling_group: fields.is_on("propagateASGTags"),
        suspended_processes: read_processes(fields),
        sizes: read_sizes(fields),
        implied_sizes: ImpliedSizes { min: !fields.has("minSize"), max: !fields.has("maxSize") },
        spot: fields.is_on("spot"),
        labels: fields.labels(),
        taints: fields.sections("taints", read_taint).unwrap_or_default(),
        tags: fields.tags(),
        launch: read_launch(fields, ami_family),
        subnets: fields.list("subnets", "Write a list of subnet ids or names."),
        availability_zones: fields.list("availabilityZones", "Write a list of zones."),
        private_networking: fields.is_on("privateNetworking"),
        update_config: fields.section("updateConfig", |it| {
            it.excludes("maxUnavailable", &["maxUnavailablePercentage"]);
            let config = UpdateConfig {
                max_unavailable: it.number("maxUnavailable", 1, 100),
                max_unavailable_percentage: it.number("maxUnavailablePercentage", 1, 100),
            };
            config.max_unavailable.or(config.max_unavailable_percentage).map(|_| config)
        }),
        node_repair_config: fields.section("nodeRepairConfig", read_repair),
        iam: fields.section("iam", read_iam).unwrap_or_default(),
        stated: TEMPLATE_FIELDS
            .iter()
            .chain(&["amiFamily", "disablePodIMDS", "ssh"])
            .copied()
            .filter(|key| fields.has(key))
            .collect(),
        path: fields.path.clone(),
    };
    group.taints.sort();
    check_labels(fields, &group.labels);
    check_taints(fields, &group.taints);
    let keys = group.labels.keys().map(|key| ("labels", key)).chain(group.taints.iter().map(|it| ("taints", &it.key)));
    for (field, key) in keys.filter(|(_, key)| key.len() > LONGEST_KEY) {
        let message = format!("EKS refuses the key {key}, which has over {LONGEST_KEY} characters");
        fields.problem(Code::InvalidValue, field, message, "Shorten it, or its prefix.");
    }
    if group.capacity_type() == CAPACITY_BLOCK && group.instance_types.len() > 1 {
        fields.problem(
            Code::ConflictingFields,
            "instanceTypes",
            "a Capacity Block has one instance type",
            "List only that.",
        );
    }
    // Workloads and cost reports that were written for eksctl's nodes select on these.
    for (key, value) in [("alpha.eksctl.io/cluster-name", cluster), ("alpha.eksctl.io/nodegroup-name", &group.name)] {
        group.labels.extend(is_label_value(value).then(|| (key.into(), value.into())));
    }
    group.tags.insert("alpha.eksctl.io/nodegroup-name".into(), group.name.clone());
    group.tags.insert("alpha.eksctl.io/nodegroup-type".into(), "managed".into());
    name.map(|_| group)
}

fn check_labels(fields: &Fields, labels: &TextMap) {
    for (key, value) in labels {
        let is_reserved =
            ["kubernetes.io/", "k8s.io/", "eks.amazonaws.com/"].iter().any(|prefix| key.starts_with(prefix));
        if is_reserved || !kubelet_may_set(key) {
            let message = match is_reserved {
                true => format!("EKS refuses the label {key}, whose prefix is reserved"),
                false => format!("the kubelet refuses to start with the label {key}"),
            };
            fields.problem(Code::InvalidValue, "labels", message, "Use a prefix of your own, or node.kubernetes.io/.");
        } else if value.is_empty() {
            let message = format!("EKS refuses the label {key}, which has no value");
            fields.problem(Code::InvalidValue, "labels", message, "Give it one, such as \"true\".");
        }
    }
}

fn check_taints(fields: &Fields, taints: &[Taint]) {
    let mut identities = BTreeSet::new();
    for taint in taints.iter().filter(|taint| !identities.insert(taint.identity())) {
        let message = format!("two taints have the key and effect {}", taint.identity());
        fields.problem(Code::Duplicate, "taints", message, "Keep one of the two.");
    }
    if taints.len() > 50 {
        fields.problem(Code::InvalidValue, "taints", format!("{} taints are too many", taints.len()), "Use up to 50.");
    }
}

/// Under kubernetes.io and k8s.io, a node may label itself only with these.
fn kubelet_may_set(label: &str) -> bool {
    const ALLOWED: [&str; 7] = [
        "beta.kubernetes.io/os",
        "beta.kubernetes.io/arch",
        "beta.kubernetes.io/instance-type",
        "topology.kubernetes.io/zone",
        "topology.kubernetes.io/region",
        "failure-domain.beta.kubernetes.io/zone",
        "failure-domain.beta.kubernetes.io/region",
    ];
    let prefix = format!(".{}", label.split_once('/').map_or("", |(prefix, _)| prefix));
    let is_under = |domains: [&str; 2]| domains.iter().any(|domain| prefix.ends_with(domain));
    !is_under([".kubernetes.io", ".k8s.io"])
        || is_under([".node.kubernetes.io", ".kubelet.kubernetes.io"])
        || ALLOWED.contains(&label)
}

fn read_processes(fields: &Fields) -> BTreeSet<String> {
    let fix = format!("List any of {}.", comma_list(PROCESSES));
    let known = |name: String| {
        let found = PROCESSES.into_iter().find(|it| it.eq_ignore_ascii_case(&name));
        if found.is_none() {
            fields.problem(
                Code::InvalidValue,
                "asgSuspendProcesses",
                format!("Auto Scaling has no process `{name}`"),
                &fix,
            );
        }
        found.map(String::from)
    };
    fields.list("asgSuspendProcesses", &fix).into_iter().filter_map(known).collect()
}

fn read_instance_types(fields: &Fields, has_a_selector: bool) -> Vec<String> {
    const FIX: &str = "Write up to 20 instance types such as m6i.large.";
    fields.excludes("instanceType", &["instanceTypes"]);
    let mut types: Vec<String> = fields.list("instanceTypes", FIX);
    types.extend(fields.text("instanceType"));
    types.iter_mut().for_each(|name| name.make_ascii_lowercase());
    let key = if fields.has("instanceType") { "instanceType" } else { "instanceTypes" };
    let is_type =
        |name: &str| name.contains('.') && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    for name in types.iter().filter(|name| !is_type(name)) {
        fields.problem(Code::InvalidValue, key, format!("`{name}` is not an instance type"), FIX);
    }
    if types.len() > 20 {
        fields.problem(Code::InvalidValue, key, format!("{} instance types are too many", types.len()), FIX);
    }
    if types.is_empty() && !has_a_selector && !fields.has("launchTemplate") { vec!["m5.large".into()] } else { types }
}

fn read_sizes(fields: &Fields) -> Sizes {
    const MOST: i32 = 100_000;
    let desired = fields.number("desiredCapacity", 0, MOST);
    let min = fields.number("minSize", 0, MOST).or(desired).unwrap_or(2);
    let max = fields.number("maxSize", 1, MOST).unwrap_or(desired.unwrap_or(min).max(1));
    let desired = desired.unwrap_or(min);
    if min > desired || desired > max {
        let key = if min > desired { "minSize" } else { "maxSize" };
        let message = format!("the sizes are out of order: minSize {min}, desiredCapacity {desired}, maxSize {max}");
        let fix = "Keep minSize ≤ desiredCapacity ≤ maxSize. With neither of the first two given, both are 2.";
        fields.problem(Code::InvalidValue, key, message, fix);
    }
    Sizes { min, desired, max }
}

fn read_repair(fields: &Fields) -> Option<Repair> {
    fields.excludes("maxUnhealthyNodeThresholdCount", &["maxUnhealthyNodeThresholdPercentage"]);
    fields.excludes("maxParallelNodesRepairedCount", &["maxParallelNodesRepairedPercentage"]);
    Some(Repair {
        enabled: fields.flag("enabled"),
        max_unhealthy_node_threshold_count: fields.number("maxUnhealthyNodeThresholdCount", 1, 100_000),
        max_unhealthy_node_threshold_percentage: fields.number("maxUnhealthyNodeThresholdPercentage", 1, 100),
        max_parallel_nodes_repaired_count: fields.number("maxParallelNodesRepairedCount", 1, 100_000),
        max_parallel_nodes_repaired_percentage: fields.number("maxParallelNodesRepairedPercentage", 1, 100),
        node_repair_config_overrides: fields
            .sections("nodeRepairConfigOverrides", read_repair_override)
            .unwrap_or_default(),
    })
}

fn read_repair_override(fields: &Fields) -> Option<RepairOverride> {
    const ACTIONS: [&str; 3] = ["Replace", "Reboot", "NoAction"];
    let required = |key: &'static str| fields.required(key, fields.text(key));
    let (condition, reason, action) =
        (required("nodeMonitoringCondition"), required("nodeUnhealthyReason"), required("repairAction"));
    let minutes = fields.required("minRepairWaitTimeMins", fields.number("minRepairWaitTimeMins", 1, 10_000));
    let action = action?;
    // eksctl's own example has actions that EKS does not.
    let Some(known) = ACTIONS.into_iter().find(|known| known.eq_ignore_ascii_case(&action)) else {
        let fix = format!(
            "Use one of {}, or pass --allow unsupported-field to go on without this override.",
            comma_list(ACTIONS)
        );
        fields.problem(Code::UnsupportedField, "repairAction", format!("EKS has no repair action `{action}`"), fix);
        return None;
    };
    Some(RepairOverride {
        node_monitoring_condition: condition,
        node_unhealthy_reason: reason,
        min_repair_wait_time_mins: minutes,
        repair_action: Some(known.into()),
    })
}

fn read_taint(fields: &Fields) -> Option<Taint> {
    let effects = [
        ("NoSchedule", Effect::NoSchedule),
        ("NoExecute", Effect::NoExecute),
        ("PreferNoSchedule", Effect::PreferNoSchedule),
    ];
    let key = fields.required("key", fields.checked("key", "taint key", LABEL_FIX, is_label_key));
    let value = fields.checked("value", "taint value", LABEL_FIX, is_label_value).unwrap_or_default();
    let effect = fields.required("effect", fields.choice("effect", &effects));
    Some(Taint { key: key?, value, effect: effect? })
}

fn read_iam(fields: &Fields) -> Option<NodeIam> {
    fields.unsupported(&["instanceProfileARN"]);
    let permissions = Permissions::read(fields, NODE);
    fields.excludes("instanceRoleARN", &[permissions.first_field().as_slice(), &["instanceRoleName"]].concat());
    Some(NodeIam {
        instance_role_arn: fields.role_arn("instanceRoleARN"),
        instance_role_name: fields.iam_name("instanceRoleName", 64),
        permissions,
    })
}
