//! The `managedNodeGroups` section.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    fields::Fields,
    permissions::{self, Permissions},
    syntax::{LABEL_FIX, is_label_key, is_label_value},
};
use crate::{TextMap, arn::RoleArn, code::Code};

const UNSUPPORTED: &[&str] = &[
    "additionalVolumes",
    "ami",
    "asgSuspendProcesses",
    "availabilityZones",
    "bottlerocket",
    "capacityReservation",
    "disableIMDSv1",
    "disablePodIMDS",
    "ebsOptimized",
    "efaEnabled",
    "enableDetailedMonitoring",
    "instanceMarketOptions",
    "instanceName",
    "instancePrefix",
    "instanceSelector",
    "launchTemplate",
    "maxPodsPerNode",
    "nodeRepairConfig",
    "outpostARN",
    "overrideBootstrapCommand",
    "placement",
    "preBootstrapCommands",
    "privateNetworking",
    "propagateASGTags",
    "releaseVersion",
    "securityGroups",
    "ssh",
    "subnets",
    "updateConfig",
];

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeGroup {
    pub name: String,
    pub ami_family: &'static str,
    pub instance_types: Vec<String>,
    #[serde(flatten)]
    pub sizes: Sizes,
    pub spot: bool,
    pub labels: TextMap,
    pub taints: Vec<Taint>,
    pub tags: TextMap,
    #[serde(flatten)]
    pub volume: Volume,
    pub iam: NodeIam,
    #[serde(skip)]
    pub path: String,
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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: Effect,
}

/// Spelt as Kubernetes does. EKS's API spells them `NO_SCHEDULE` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    NoExecute,
    PreferNoSchedule,
}

impl Taint {
    /// A node has at most one taint for each key and effect.
    pub fn identity(&self) -> String {
        format!("{}:{:?}", self.key, self.effect)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(formatter, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Volume {
    #[serde(rename = "volumeName")]
    pub device: String,
    #[serde(rename = "volumeSize")]
    pub size: i32,
    #[serde(rename = "volumeType")]
    pub kind: String,
    #[serde(rename = "volumeIOPS", skip_serializing_if = "Option::is_none")]
    pub iops: Option<i32>,
    #[serde(rename = "volumeThroughput", skip_serializing_if = "Option::is_none")]
    pub throughput: Option<i32>,
    #[serde(rename = "volumeEncrypted", skip_serializing_if = "Option::is_none")]
    pub encrypted: Option<bool>,
    #[serde(rename = "volumeKmsKeyID", skip_serializing_if = "Option::is_none")]
    pub kms_key_id: Option<String>,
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

pub(super) fn read(fields: &Fields, cluster: &str) -> Option<NodeGroup> {
    const AMI_FAMILY: &str = "AmazonLinux2023";
    fields.unsupported(UNSUPPORTED);
    if fields.text("amiFamily").is_some_and(|family| !family.eq_ignore_ascii_case(AMI_FAMILY)) {
        let fix = format!("Use {AMI_FAMILY}, or pass --allow unsupported-field to get it anyway.");
        fields.problem(Code::UnsupportedField, "amiFamily", "fitout does not support this `amiFamily`", fix);
    }
    let name = fields.required("name", fields.eks_name("name", 63));
    let mut group = NodeGroup {
        name: name.clone().unwrap_or_default(),
        ami_family: AMI_FAMILY,
        instance_types: read_instance_types(fields),
        sizes: read_sizes(fields),
        spot: fields.is_on("spot"),
        labels: fields.labels(),
        taints: fields.sections("taints", read_taint).unwrap_or_default(),
        tags: fields.tags(),
        volume: read_volume(fields),
        iam: fields.section("iam", read_iam).unwrap_or_default(),
        path: fields.path.clone(),
    };
    group.taints.sort();
    // Workloads and cost reports that were written for eksctl's nodes select on these.
    for (key, value) in [("alpha.eksctl.io/cluster-name", cluster), ("alpha.eksctl.io/nodegroup-name", &group.name)] {
        group.labels.extend(is_label_value(value).then(|| (key.into(), value.into())));
    }
    group.tags.insert("alpha.eksctl.io/nodegroup-name".into(), group.name.clone());
    group.tags.insert("alpha.eksctl.io/nodegroup-type".into(), "managed".into());
    name.map(|_| group)
}

fn read_instance_types(fields: &Fields) -> Vec<String> {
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
    if types.is_empty() { vec!["m5.large".into()] } else { types }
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

fn read_volume(fields: &Fields) -> Volume {
    let kinds = ["gp3", "gp2", "io1", "io2", "sc1", "st1"].map(|kind| (kind, kind));
    let kind = fields.choice("volumeType", &kinds).unwrap_or("gp3");
    let tuned = |key: &'static str, default: Option<i32>, most: i32| {
        if default.is_none() && fields.has(key) {
            let fix = format!("Remove `{key}`, or use gp3.");
            fields.problem(Code::ConflictingFields, key, format!("a {kind} volume has no `{key}`"), fix);
        }
        fields.number(key, 1, most).or(default)
    };
    let (iops, throughput) = match kind {
        "gp3" => (Some(3000), Some(125)),
        "io1" | "io2" => (Some(100), None),
        _ => (None, None),
    };
    let (encrypted, kms_key_id) = (fields.flag("volumeEncrypted"), fields.text("volumeKmsKeyID"));
    if kms_key_id.is_some() && encrypted != Some(true) {
        let message = "a key is given for a volume that is not encrypted";
        fields.problem(Code::ConflictingFields, "volumeKmsKeyID", message, "Add `volumeEncrypted: true`.");
    }
    Volume {
        device: fields.text("volumeName").unwrap_or("/dev/xvda".into()),
        size: fields.number("volumeSize", 1, 65_536).unwrap_or(80),
        kind: kind.into(),
        iops: tuned("volumeIOPS", iops, 256_000),
        throughput: tuned("volumeThroughput", throughput, 2_000),
        encrypted,
        kms_key_id,
    }
}

fn read_iam(fields: &Fields) -> Option<NodeIam> {
    fields.unsupported(&["instanceProfileARN", "withAddonPolicies"]);
    let permissions = Permissions::read(fields, permissions::NODE);
    fields.excludes("instanceRoleARN", &[permissions.first_field().as_slice(), &["instanceRoleName"]].concat());
    Some(NodeIam {
        instance_role_arn: fields.role_arn("instanceRoleARN"),
        instance_role_name: fields.iam_name("instanceRoleName", 64),
        permissions,
    })
}
