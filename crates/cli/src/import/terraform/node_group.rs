//! An entry of `eks_managed_node_groups`, with the module's defaults written out where eksctl has others.

use fitout_model::base::{code::Code, problem::Findings, text::comma_list};
use serde_json::{Value, json};

use super::unknown::{asked_for, is_unknown, unknown_text};
use crate::import::source::{Image, Source, node_policies, or, raise_to_minimum, taint};

/// What a group takes from its cluster.
pub struct Cluster<'a> {
    /// The module's major version.
    pub major: u32,
    /// Kubernetes's minor version.
    pub minor: Option<u32>,
    pub region: &'a str,
    pub subnets: &'a Value,
}

/// The arguments that are carried over only from a launch template that the module creates.
const OF_OWN_TEMPLATE: &str = "ami_id block_device_mappings ebs_optimized enable_monitoring key_name metadata_options \
                               pre_bootstrap_user_data vpc_security_group_ids";

pub fn convert_group(key: String, mut source: Source, cluster: &Cluster, findings: &mut Findings) -> Value {
    // Several arguments have empty text as their default.
    let has_no_template_name = source.members.get("launch_template_name").is_some_and(|name| name == "");
    source.members.retain(|_, value| value != "");
    let image = image_of(&mut source, cluster);
    let subnets = or(source.take("subnet_ids"), cluster.subnets.clone());
    // The ids may be unknown. Then the nodes get no public address unless the reference's name asks for one.
    let is_private = unknown_text(&subnets).is_some_and(|text| !text.contains("public") || text.contains("private"));
    if is_private {
        findings.notice(
            Code::NotImported,
            &source.path,
            "its subnets are not known, so it gets the cluster's private ones",
        );
    }
    let mut required = |argument: &str| match source.take(argument) {
        value if is_unknown(&value) => {
            let words = format!("{argument}_{key}").to_ascii_uppercase();
            let variable = words.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let message = format!("its {argument} is not known; write it in place of ${{{variable}}}");
            findings.notice(Code::NotImported, &source.path, message);
            asked_for(&value, &variable)
        }
        value => value,
    };
    let (min, max, types) = (or(required("min_size"), 1), or(required("max_size"), 3), required("instance_types"));
    let types = if is_unknown(&types) { json!([types]) } else { types };
    // Left out, it is the minimum.
    let desired = Some(or(source.take("desired_size"), 1)).filter(|it| !is_unknown(it) && !is_unknown(&min));
    let (mut update, mut repair) = (source.section("update_config"), source.section("node_repair_config"));
    let default_share = (cluster.major >= 19 && update.members.is_empty()).then_some(33);
    let capacity = source.take("capacity_type");
    if cluster.major >= 20 && or(source.take("use_latest_ami_release_version"), cluster.major >= 21) == true {
        ignored(&mut source, "ami_release_version", "while it uses the latest release", findings);
    }
    let mut group = json!({
        "name": or(source.take("name"), key),
        "minSize": min, "maxSize": max, "desiredCapacity": desired, "instanceTypes": types,
        "spot": (capacity == "SPOT").then_some(true),
        "amiFamily": image.family(), "releaseVersion": source.take("ami_release_version"),
        "labels": source.take("labels"), "tags": source.take("tags"),
        "taints": source.converted("taints", findings, taint),
        "privateNetworking": is_private.then_some(true), "subnets": subnets.as_array(),
        "updateConfig": {
            "maxUnavailable": update.take("max_unavailable"),
            "maxUnavailablePercentage": or(update.take("max_unavailable_percentage"), default_share),
        },
        "nodeRepairConfig": {"enabled": (!repair.members.is_empty()).then(|| or(repair.take("enabled"), true))},
        "iam": convert_role(&mut source, cluster.region, findings),
    });
    raise_to_minimum(&mut group);
    let creates = source.take("create_launch_template") != false;
    let has_template = match cluster.major {
        18 => creates || !has_no_template_name,
        _ => source.take("use_custom_launch_template") != false,
    };
    if has_template {
        ignored(&mut source, "disk_size remote_access", "with a launch template", findings);
    }
    if creates || !has_template {
        ignored(&mut source, "launch_template_id", "unless `create_launch_template` is false", findings);
    }
    if !(has_template && creates) {
        ignored(&mut source, OF_OWN_TEMPLATE, "unless it creates the launch template", findings);
    }
    let id = source.take("launch_template_id");
    if id.is_null() {
        group["instanceTypes"] = or(group["instanceTypes"].take(), vec![image.default_instance_type()]);
        group["instanceMarketOptions"] =
            json!({"marketType": (capacity == "CAPACITY_BLOCK").then_some("capacity-block")});
        if has_template && creates {
            describe_template(&mut group, &mut source, &image, cluster.major, findings);
        } else {
            if has_template {
                let message = "not carried over: its launch template, whose id is not known; set `launchTemplate.id`";
                findings.notice(Code::NotImported, &source.path, message);
            }
            let mut access = source.section("remote_access");
            group["ssh"] = json!({"publicKeyName": access.take("ec2_ssh_key"), "sourceSecurityGroupIds": access.take("source_security_group_ids")});
            access.finish(findings);
            group["volumeSize"] = source.take("disk_size");
            image.set_metadata_access(&mut group, Value::Null, Value::Null, &source.path, findings);
        }
        image.fill_defaults(&mut group, &source.path, findings);
    } else {
        group["launchTemplate"] = json!({"id": id, "version": source.take("launch_template_version")});
    }
    [update, repair, source].into_iter().for_each(|rest| rest.finish(findings));
    group
}

/// Says that an argument had no effect in Terraform, so that it gains none here.
fn ignored(source: &mut Source, keys: &str, when: &str, findings: &mut Findings) {
    let keys = comma_list(keys.split_whitespace().filter(|key| !source.take(key).is_null()));
    if !keys.is_empty() {
        findings.notice(
            Code::NotImported,
            &source.path,
            format!("the module ignores {keys} {when}, and so does the file"),
        );
    }
}

fn image_of(source: &mut Source, cluster: &Cluster) -> Image {
    source.ignore("platform", "linux");
    let ami_type = source.take("ami_type");
    Image::new(match ami_type.as_str().filter(|it| *it != "CUSTOM") {
        Some(ami_type) => ami_type,
        None if source.members.contains_key("ami_id")
            && source.members.get("platform").is_some_and(|it| it == "bottlerocket") =>
        {
            "BOTTLEROCKET_x86_64"
        }
        // Before version 21 the choice is EKS's, which changed with Kubernetes 1.30.
        None if cluster.major < 21 && cluster.minor.is_some_and(|minor| minor < 30) => "AL2_x86_64",
        None => "AL2023_x86_64_STANDARD",
    })
}

fn convert_role(source: &mut Source, region: &str, findings: &mut Findings) -> Value {
    if source.take("create_iam_role") == false {
        let keys = "iam_role_additional_policies iam_role_permissions_boundary iam_role_attach_cni_policy";
        ignored(source, keys, "unless it creates the role", findings);
        return json!({"instanceRoleARN": source.take("iam_role_arn")});
    }
    ignored(source, "iam_role_arn", "unless `create_iam_role` is false", findings);
    let policies = match source.take("iam_role_additional_policies") {
        Value::Object(by_name) => by_name.into_iter().map(|(_, arn)| arn).filter(Value::is_string).collect(),
        list => list.as_array().cloned().unwrap_or_default(),
    };
    json!({
        "instanceRolePermissionsBoundary": source.take("iam_role_permissions_boundary"),
        "attachPolicyARNs": node_policies(policies, source.take("iam_role_attach_cni_policy") != false, region),
    })
}

fn describe_template(group: &mut Value, source: &mut Source, image: &Image, major: u32, findings: &mut Findings) {
    group["ami"] = source.take("ami_id");
    if group["ami"].is_string() {
        group["releaseVersion"] = Value::Null;
    }
    group["ebsOptimized"] = source.take("ebs_optimized");
    group["enableDetailedMonitoring"] = or(source.take("enable_monitoring"), (major < 21).then_some(true));
    group["securityGroups"] = json!({"attachIDs": source.take("vpc_security_group_ids")});
    if image.is("AL2") || image.is("WINDOWS") {
        group["preBootstrapCommands"] = json!(source.take("pre_bootstrap_user_data").as_str().map(|script| [script]));
    }
    let mut options = source.section("metadata_options");
    // Before version 21, giving any option drops the module's defaults for the others.
    let has_defaults = major >= 21 || options.members.is_empty();
    let hops = or(options.take("http_put_response_hop_limit"), has_defaults.then_some(if major >= 21 { 1 } else { 2 }));
    let tokens = or(options.take("http_tokens"), has_defaults.then_some("required"));
    image.set_metadata_access(group, hops, tokens, &source.path, findings);
    options.ignore("http_endpoint", "enabled");
    options.ignore("instance_metadata_tags", "disabled");
    options.finish(findings);
    describe_volumes(group, source, image, findings);
}

fn describe_volumes(group: &mut Value, source: &mut Source, image: &Image, findings: &mut Findings) {
    let (mut additional, mut has_main) = (Vec::new(), false);
    for (_, mut mapping) in source.entries("block_device_mappings") {
        let (device, mut ebs) = (mapping.take("device_name"), mapping.section("ebs"));
        ebs.ignore("delete_on_termination", true);
        let is_custom_root = group["ami"].is_string() && device == "/dev/sda1";
        let is_main = !has_main && (device.is_null() || device == image.main_device() || is_custom_root);
        let mut volume = json!({});
        let target = if is_main { &mut *group } else { &mut volume };
        for (field, key) in [
            ("volumeSize", "volume_size"),
            ("volumeType", "volume_type"),
            ("volumeIOPS", "iops"),
            ("volumeThroughput", "throughput"),
            ("volumeEncrypted", "encrypted"),
            ("volumeKmsKeyID", "kms_key_id"),
        ] {
            target[field] = ebs.take(key);
        }
        target["volumeName"] = device;
        has_main |= is_main;
        if !is_main {
            volume["snapshotID"] = ebs.take("snapshot_id");
            if volume["volumeSize"].is_null() {
                findings.notice(Code::NotImported, &mapping.path, "has no size, so it gets 80 GiB; set `volumeSize`");
            }
            // EC2's default, for a volume that is not the image's.
            let is_plain = ["volumeType", "volumeIOPS", "volumeThroughput"].iter().all(|key| volume[key].is_null());
            if is_plain && volume["volumeName"] != "/dev/xvda" {
                volume["volumeType"] = "gp2".into();
            }
            additional.push(volume);
        }
        [ebs, mapping].into_iter().for_each(|rest| rest.finish(findings));
    }
    group["additionalVolumes"] = additional.into();
}
