//! Comparing the file with a group, or a launch template, that another tool made. Only what the file states counts.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    choose::GroupChooser,
    differences::as_set,
    live::{LiveGroup, TemplateVersion},
    spec::{AmiFamily, Instances, Launch, NodeGroup},
    template_data::readable,
};
use crate::{
    base::{
        change::Change,
        code::Code,
        policy::as_list,
        text::{TextMap, comma_list},
    },
    engine::questions::Seen,
    kinds::role::{Grants, lacking},
};

/// A field of the file, and its member in a readable template. One that starts with a dot is the main volume's.
const MEMBERS: [(&str, &str); 13] = [
    ("ami", "ImageId"),
    ("disableIMDSv1", "MetadataOptions.HttpTokens"),
    ("disablePodIMDS", "MetadataOptions.HttpPutResponseHopLimit"),
    ("ebsOptimized", "EbsOptimized"),
    ("enableDetailedMonitoring", "Monitoring.Enabled"),
    ("instanceMarketOptions", "InstanceMarketOptions.MarketType"),
    ("placement", "Placement.GroupName"),
    ("volumeEncrypted", ".Encrypted"),
    ("volumeIOPS", ".Iops"),
    ("volumeKmsKeyID", ".KmsKeyId"),
    ("volumeSize", ".VolumeSize"),
    ("volumeThroughput", ".Throughput"),
    ("volumeType", ".VolumeType"),
];

/// Where a template leaves one of the others out, the image or the account decides.
const OFF_UNLESS_SET: [&str; 3] = ["ami", "instanceMarketOptions", "placement"];

/// Without those that eksctl would add by itself.
fn stated(entries: &TextMap) -> TextMap {
    entries.clone().into_iter().filter(|(key, _)| !key.starts_with("alpha.eksctl.io/")).collect()
}

impl GroupChooser<'_, '_> {
    /// The desired size is left out: once a group exists, it belongs to the autoscaler.
    pub fn foreign_differences(&mut self, entry: &NodeGroup, live: &LiveGroup) -> Vec<Change> {
        let sizes = entry.sizes.over(live.sizes, entry.implied_sizes);
        let has_types = !live.instance_types.is_empty() && !entry.instance_types.is_empty();
        let has_ids = !entry.subnets.is_empty() && entry.subnets.iter().all(|it| it.starts_with("subnet-"));
        let has_another_family = entry.stated.contains(&"amiFamily")
            && !live.has_custom_image()
            && AmiFamily::of_ami_type(&live.ami_type) != Some(entry.ami_family);
        let role = entry.iam.instance_role_arn.as_ref().map(|it| it.name()).or(entry.iam.instance_role_name.as_deref());
        let repairs = entry.node_repair_config.as_ref().and_then(|it| it.enabled);
        // The live value, and the file's if it has one.
        let fields = [
            (
                "instanceTypes",
                json!(as_set(&live.instance_types)),
                json!(has_types.then(|| as_set(&entry.instance_types))),
            ),
            ("capacityType", json!(live.capacity_type), json!(entry.capacity_type())),
            ("minSize", json!(live.sizes.min), json!(sizes.min)),
            ("maxSize", json!(live.sizes.max), json!(sizes.max)),
            ("amiFamily", json!(live.ami_type), json!(has_another_family.then_some(entry.ami_family))),
            ("releaseVersion", json!(live.release_version), json!(entry.pinned_release())),
            ("subnets", json!(as_set(&live.subnets)), json!(has_ids.then(|| as_set(&entry.subnets)))),
            ("nodeRole", json!(live.role.as_ref().map(|it| it.name())), json!(role)),
            ("updateConfig", json!(live.update_config), json!(entry.update_config)),
            (
                "nodeRepairConfig.enabled",
                json!(live.repair.as_ref().is_some_and(|it| it.enabled == Some(true))),
                json!(repairs),
            ),
            ("version", json!(live.version), json!(self.states_a_version.then_some(&self.draft.cluster.version))),
        ];
        let fields = fields.into_iter().filter(|(.., wanted)| !wanted.is_null());
        let taints = entry.taints.iter().filter(|taint| !live.taints.contains(taint));
        [
            fields.flat_map(|(field, live, wanted)| Change::between(field, live, wanted)).collect(),
            Change::of_entries("labels", &live.labels, &stated(&entry.labels)),
            Change::of_entries("tags", &live.tags, &stated(&entry.tags)),
            taints.flat_map(|taint| Change::added("taints", taint.to_string())).collect(),
            self.role_differences(entry, live),
            self.template_differences(entry, live),
        ]
        .concat()
    }

    /// The policies that the file gives the nodes, and their role lacks.
    fn role_differences(&mut self, entry: &NodeGroup, live: &LiveGroup) -> Vec<Change> {
        let Some(role) = live.role.as_ref().filter(|_| entry.iam.permissions.first_field().is_some()) else {
            return Vec::new();
        };
        let (seen, wanted) = (self.roles.if_readable(role), Grants::of(&entry.iam.permissions, self.draft.cluster));
        self.draft.not_checked(&entry.name, "the policies of its role", seen.error());
        seen.present().map(|live| lacking(&wanted, live)).unwrap_or_default()
    }

    /// For a group that does not launch from the template that fitout would give it.
    pub fn template_differences(&mut self, entry: &NodeGroup, live: &LiveGroup) -> Vec<Change> {
        match &entry.launch {
            Launch::Existing { id, .. } if !live.uses(id) => Change::between("launchTemplate", &live.template_id, id),
            Launch::Existing { id, version } => {
                let seen = self.nodes.seen.templates.try_ask(TemplateVersion::by_id(id, version));
                self.draft.not_checked(&entry.name, "its launch template's version", seen.error());
                let has = live.template.as_ref().map(|it| &it.version);
                seen.present().map(|it| Change::between("launchTemplate.version", has, &it.number)).unwrap_or_default()
            }
            Launch::Generated(instances) => self.instance_differences(entry, instances, live),
        }
    }

    fn instance_differences(&mut self, entry: &NodeGroup, instances: &Instances, live: &LiveGroup) -> Vec<Change> {
        let fields: Vec<&str> = entry.stated.iter().copied().filter(|field| *field != "amiFamily").collect();
        if fields.is_empty() {
            return Vec::new();
        }
        let has = match live.template.clone().map(|version| self.nodes.seen.templates.try_ask(version)) {
            None => without_a_template(live, &instances.volume.device),
            Some(Seen::Present(template)) => readable(&template.data),
            Some(seen) => {
                self.draft.not_checked(&entry.name, "its launch template", seen.error());
                return Vec::new();
            }
        };

        let wanted = readable(&self.generated_template(entry, instances).0.data);
        let (mut changes, mut unknown) = (Vec::new(), Vec::new());
        for field in fields {
            match compare(field, instances, &has, &wanted) {
                Some(found) => changes.extend(found),
                None => unknown.push(field),
            }
        }
        if !unknown.is_empty() {
            let message = format!("fitout cannot compare these with another tool's template: {}", comma_list(unknown));
            self.draft.findings.notice(Code::NotChecked, &entry.name, message);
        }
        changes
    }
}

/// What EKS gives the nodes of a group that has none, as a readable template.
fn without_a_template(live: &LiveGroup, device: &str) -> Value {
    let family = AmiFamily::of_ami_type(&live.ami_type);
    let (tokens, hops) = if family == Some(AmiFamily::AmazonLinux2023) { ("required", "1") } else { ("optional", "2") };
    let members = [
        ("MetadataOptions.HttpTokens".to_owned(), Some(tokens.to_owned())),
        ("MetadataOptions.HttpPutResponseHopLimit".into(), Some(hops.into())),
        (format!("{device}.VolumeSize"), live.disk_size.map(|size| size.to_string())),
        (format!("{device}.VolumeType"), (family == Some(AmiFamily::AmazonLinux2)).then(|| "gp2".into())),
    ];
    readable(&members.into_iter().filter_map(|(key, value)| Some((key, value?))).collect::<TextMap>())
}

/// `None` if the two templates cannot tell. Each tool wraps scripts in its own way, so only their lines are looked for.
fn compare(field: &str, instances: &Instances, has: &Value, wanted: &Value) -> Option<Vec<Change>> {
    let scripts = match field {
        "preBootstrapCommands" => &instances.pre_bootstrap_commands[..],
        "overrideBootstrapCommand" => instances.override_bootstrap_command.as_slice(),
        _ => {
            let (_, member) = MEMBERS.into_iter().find(|(name, _)| *name == field)?;
            let key = format!("{}{member}", if member.starts_with('.') { &instances.volume.device } else { "" });
            let is_known = has.get(&key).is_some() || OFF_UNLESS_SET.contains(&field);
            return is_known.then(|| Change::between(field, &has[&key], &wanted[&key]));
        }
    };
    let present: BTreeSet<&str> =
        as_list(has.get("UserData")).iter().filter_map(Value::as_str).map(str::trim).collect();
    let mut lines = scripts.iter().flat_map(|it| it.lines()).map(str::trim).filter(|line| !line.is_empty());
    let is_there = lines.all(|line| present.contains(line));
    Some(if is_there { Vec::new() } else { Change::between(field, "other commands, or none", "the file's") })
}
