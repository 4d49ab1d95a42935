//! A node group's volumes.

use std::collections::BTreeSet;

use serde::Serialize;

use super::launch::AmiFamily;
use crate::{base::code::Code, file::fields::Fields};

/// The size of the image's snapshot, and so the least of a root volume (awslabs/amazon-eks-ami#1581).
pub const AMAZON_LINUX_2023_GIB: i32 = 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Volume {
    #[serde(rename = "volumeName")]
    pub device: String,
    #[serde(rename = "volumeSize")]
    pub size: i32,
    #[serde(rename = "volumeType")]
    pub kind: String,
    #[serde(rename = "volumeIOPS")]
    pub iops: Option<i32>,
    #[serde(rename = "volumeThroughput")]
    pub throughput: Option<i32>,
    #[serde(rename = "volumeEncrypted")]
    pub encrypted: Option<bool>,
    #[serde(rename = "volumeKmsKeyID")]
    pub kms_key_id: Option<String>,
    #[serde(rename = "snapshotID")]
    pub snapshot_id: Option<String>,
}

/// The volume that the group's own fields describe, and the additional ones.
pub fn read_volumes(fields: &Fields, family: AmiFamily, has_custom_image: bool) -> (Volume, Vec<Volume>) {
    // Bottlerocket keeps containers on its second volume.
    let root = if family.is_bottlerocket() {
        "/dev/xvdb"
    } else if matches!(family, AmiFamily::Ubuntu(_) | AmiFamily::Windows(_)) {
        "/dev/sda1"
    } else {
        "/dev/xvda"
    };
    let main = read_volume(fields, fields.text("volumeName").unwrap_or(root.into()), None);
    let read_additional = |it: &Fields| {
        let device = it.required("volumeName", it.text("volumeName")).unwrap_or_default();
        Some(read_volume(it, device, it.text("snapshotID")))
    };
    let additional = fields.sections("additionalVolumes", read_additional).unwrap_or_default();
    let mut devices = BTreeSet::from([&main.device]);
    for Volume { device, .. } in additional.iter().filter(|volume| !devices.insert(&volume.device)) {
        fields.problem(
            Code::ConflictingFields,
            "additionalVolumes",
            format!("two volumes are named {device}"),
            "Give each its own `volumeName`.",
        );
    }
    if is_hard_disk(&main.kind) && !family.is_bottlerocket() {
        fields.problem(
            Code::InvalidValue,
            "volumeType",
            "an instance cannot boot from a hard disk volume",
            "Use gp3, and put st1 or sc1 under `additionalVolumes`.",
        );
    }
    let least = match family {
        AmiFamily::AmazonLinux2023 if !has_custom_image => AMAZON_LINUX_2023_GIB,
        AmiFamily::Windows(_) if !has_custom_image => 50,
        _ => 0,
    };
    let with_keys = [("volumeSize", &main)].into_iter().chain(additional.iter().map(|it| ("additionalVolumes", it)));
    for (key, volume) in with_keys.filter(|(_, it)| it.device == root && it.size < least) {
        let message = format!("the image takes {least} GiB, and does not fit a root volume of {}", volume.size);
        fields.problem(Code::InvalidValue, key, message, format!("Give it at least {least}."));
    }
    (main, additional)
}

fn is_hard_disk(kind: &str) -> bool {
    ["sc1", "st1"].contains(&kind)
}

fn read_volume(fields: &Fields, device: String, snapshot_id: Option<String>) -> Volume {
    let kinds = ["gp3", "gp2", "io1", "io2", "sc1", "st1"].map(|kind| (kind, kind));
    let kind = fields.choice("volumeType", &kinds).unwrap_or("gp3");
    let tuned = |key: &'static str, default: Option<i32>, least: i32, most: i32| {
        if default.is_none() && fields.has(key) {
            let fix = format!("Remove `{key}`, or use gp3.");
            fields.problem(Code::ConflictingFields, key, format!("a {kind} volume has no `{key}`"), fix);
        }
        fields.number(key, least, most).or(default)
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
    let least_size = if is_hard_disk(kind) { 125 } else { 1 };
    Volume {
        device,
        snapshot_id,
        size: fields.number("volumeSize", least_size, 65_536).unwrap_or(least_size.max(80)),
        kind: kind.into(),
        iops: tuned("volumeIOPS", iops, 100, 256_000),
        throughput: tuned("volumeThroughput", throughput, 125, 2_000),
        encrypted,
        kms_key_id,
    }
}
