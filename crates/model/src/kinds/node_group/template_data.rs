//! The members of EC2's `LaunchTemplateData`, flattened as its query protocol wants them.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::spec::{AmiFamily, Instances};
use crate::base::{secret, text::TextMap};

/// `security_groups` leaves out the one for SSH, whose id is known only once it exists.
pub fn members(
    instances: &Instances,
    family: AmiFamily,
    key_name: Option<&str>,
    security_groups: &[String],
    user_data: Option<&str>,
    tags: &TextMap,
) -> TextMap {
    let mut data = TextMap::new();
    let mut set = |key: &str, value: Option<String>| data.extend(value.map(|value| (key.to_owned(), value)));
    let text = |value: Option<&dyn ToString>| value.map(ToString::to_string);
    macro_rules! set {
        ($key:expr, $value:expr) => {
            set(&$key, text($value.as_ref().map(|value| value as &dyn ToString)))
        };
    }
    let volumes: Vec<_> = [&instances.volume].into_iter().chain(&instances.additional_volumes).collect();
    for (index, volume) in volumes.iter().enumerate() {
        let key = |member: &str| format!("BlockDeviceMapping.{}.{member}", index + 1);
        set!(key("DeviceName"), Some(&volume.device));
        set!(key("Ebs.VolumeSize"), Some(volume.size));
        set!(key("Ebs.VolumeType"), Some(&volume.kind));
        set!(key("Ebs.Iops"), volume.iops);
        set!(key("Ebs.Throughput"), volume.throughput);
        set!(key("Ebs.Encrypted"), volume.encrypted);
        set!(key("Ebs.KmsKeyId"), volume.kms_key_id);
        set!(key("Ebs.SnapshotId"), volume.snapshot_id);
    }
    // Encrypting Bottlerocket's data volume is meant to cover the one that holds its system too.
    if family.is_bottlerocket()
        && instances.volume.encrypted == Some(true)
        && volumes.iter().all(|volume| volume.device != "/dev/xvda")
    {
        let key = |member: &str| format!("BlockDeviceMapping.{}.{member}", volumes.len() + 1);
        set!(key("DeviceName"), Some("/dev/xvda"));
        set!(key("Ebs.Encrypted"), Some(true));
        set!(key("Ebs.KmsKeyId"), instances.volume.kms_key_id);
    }
    let needs_tokens = instances.requires_metadata_tokens || instances.hides_metadata_from_pods;
    set!("MetadataOptions.HttpTokens", Some(if needs_tokens { "required" } else { "optional" }));
    // A pod is one hop further from the metadata service than its node.
    set!("MetadataOptions.HttpPutResponseHopLimit", Some(if instances.hides_metadata_from_pods { 1 } else { 2 }));
    set!("ImageId", instances.ami);
    set!("KeyName", key_name);
    set!("UserData", user_data.map(|text| STANDARD.encode(text)));
    set!("EbsOptimized", instances.ebs_optimized);
    set!("Monitoring.Enabled", instances.enable_detailed_monitoring);
    set!("Placement.GroupName", instances.placement.as_ref().and_then(|placement| placement.group_name.as_ref()));
    set!(
        "InstanceMarketOptions.MarketType",
        instances.instance_market_options.as_ref().map(|options| options.market_type)
    );
    if let Some(reservation) = &instances.capacity_reservation {
        let (key, target) = (
            |member: &str| format!("CapacityReservationSpecification.CapacityReservation{member}"),
            reservation.capacity_reservation_target.as_ref(),
        );
        set!(key("Preference"), reservation.capacity_reservation_preference);
        set!(key("Target.CapacityReservationId"), target.and_then(|target| target.id.as_ref()));
        set!(key("Target.CapacityReservationResourceGroupArn"), target.and_then(|target| target.group_arn.as_ref()));
    }
    security_groups.iter().for_each(|id| add_security_group(&mut data, id));
    for (index, resource) in ["instance", "volume", "network-interface"].into_iter().enumerate() {
        data.extend(tag_specification(index + 1, resource, tags));
    }
    data
}

/// For a diff: lists by what tells their items apart rather than by position, and user data as lines of text.
pub fn readable(data: &TextMap) -> Value {
    let (mut fields, mut groups) = (serde_json::Map::new(), Vec::new());
    for (key, value) in data {
        let sibling = |depth: usize, member: &str| {
            let parent: Vec<&str> = key.split('.').take(depth).collect();
            data.get(&format!("{}.{member}", parent.join("."))).cloned().unwrap_or_default()
        };
        match key.split('.').collect::<Vec<_>>()[..] {
            ["SecurityGroupId", _] | ["NetworkInterface", "1", "SecurityGroupId", _] => groups.push(value),
            ["NetworkInterface", _, "SecurityGroupId", _] => {}
            ["TagSpecification", _, "Tag", _, "Value"] => {
                drop(fields.insert(format!("Tags.{}", sibling(4, "Key")), json!(value)))
            }
            ["TagSpecification", ..] | ["BlockDeviceMapping", _, "DeviceName"] => {}
            ["BlockDeviceMapping", _, "Ebs", member] => {
                drop(fields.insert(format!("{}.{member}", sibling(2, "DeviceName")), json!(value)))
            }
            ["UserData"] => {
                fields.insert(key.clone(), user_data_lines(data).into());
            }
            _ => drop(fields.insert(key.clone(), json!(value))),
        }
    }
    groups.sort();
    fields.insert("SecurityGroupIds".into(), json!(groups));
    fields.into()
}

/// A private key spans lines, so it is masked before they are split. The boundary is a digest of every secret.
fn user_data_lines(data: &TextMap) -> Vec<String> {
    let bytes = data.get("UserData").and_then(|text| STANDARD.decode(text).ok()).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let boundary =
        text.split_once("boundary=\"").and_then(|(_, rest)| rest.split('"').next()).filter(|it| !it.is_empty());
    let text = boundary.map_or(text.to_string(), |boundary| text.replace(boundary, "BOUNDARY"));
    secret::without_private_keys(&text).lines().map(str::to_owned).collect()
}

/// To each network interface, if the template has any.
pub fn add_security_group(data: &mut TextMap, id: &str) {
    let mut owners: Vec<String> =
        data.keys().filter_map(|key| key.strip_suffix("InterfaceType")).map(str::to_owned).collect();
    owners.extend(owners.is_empty().then(String::new));
    for list in owners.into_iter().map(|owner| format!("{owner}SecurityGroupId.")) {
        let number = data.keys().filter(|key| key.starts_with(&list)).count() + 1;
        data.insert(format!("{list}{number}"), id.to_owned());
    }
}

/// One `TagSpecification` of an EC2 request.
pub fn tag_specification(number: usize, resource_type: &str, tags: &TextMap) -> TextMap {
    let mut members = TextMap::from([(format!("TagSpecification.{number}.ResourceType"), resource_type.to_owned())]);
    for (index, (key, value)) in tags.iter().enumerate() {
        members.insert(format!("TagSpecification.{number}.Tag.{}.Key", index + 1), key.clone());
        members.insert(format!("TagSpecification.{number}.Tag.{}.Value", index + 1), value.clone());
    }
    members
}
