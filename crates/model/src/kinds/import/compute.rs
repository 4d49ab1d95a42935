//! Node groups and Fargate profiles.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Importer, access::without_nulls, compact, is_eksctls, joined};
use crate::{
    base::{
        ownership::{Record, entry_of, users_own},
        policy::trust::Trustee,
        status::Status,
        text::TextMap,
    },
    kinds::{
        fargate::LiveProfile,
        node_group::{AmiFamily, LiveGroup},
        role::NODE,
    },
};

impl Importer<'_> {
    pub fn node_groups(&mut self) -> Vec<Value> {
        if let Some(all) = self.seen.groups.instances.try_ask(()).present().filter(|it| it.unmanaged > 0) {
            let message =
                format!("{} instances are in no managed group, such as Karpenter's, and are left alone", all.unmanaged);
            self.note("nodes", message);
        }
        let mut groups: Vec<_> = self.live.groups.iter().collect();
        groups.sort_by_key(|(_, live)| live.created_at);
        // Of a group and its replacement, the newer.
        let mut entries = BTreeMap::new();
        for (name, live) in groups {
            let entry = entry_of(&live.tags).filter(|_| self.is_ours(&live.tags)).unwrap_or(name);
            match live.failed_to_create() || matches!(live.status, Status::Deleting | Status::DeleteFailed) {
                true => self.note(name, format!("the node group is {}, and is left out", live.status.name())),
                false => drop(entries.insert(entry, self.node_group(entry, live))),
            }
        }
        entries.into_values().collect()
    }

    fn node_group(&mut self, name: &str, live: &LiveGroup) -> Value {
        let scaling = live.scaling_group.as_ref().map(|it| self.seen.groups.scaling_groups.try_ask(it));
        if let Some(error) = scaling.and_then(|it| it.error()) {
            self.note(name, format!("`propagateASGTags` and `asgSuspendProcesses` cannot be read: {error}"));
        }
        let scaling = scaling.and_then(|it| it.present());
        if let Some(image) = Some(&live.ami_type).filter(|it| live.template.is_none() && it.ends_with("_STANDARD")) {
            let is_accelerated = |it: &&String| ["g", "p", "inf", "trn"].iter().any(|start| it.starts_with(start));
            if let Some(kind) = live.instance_types.iter().find(is_accelerated) {
                self.note(name, format!("a replacement would get the image that suits {kind}, which is not {image}"));
            }
        }
        let stated = |all: TextMap| -> TextMap { all.into_iter().filter(|(key, _)| !is_eksctls(key)).collect() };
        let subnets = self.seen.network.subnets.ask(()).present().into_iter().flatten();
        let is_private = subnets.filter(|it| live.subnets.contains(&it.id)).all(|it| !it.is_public());
        let role = live.role.as_ref().map(|arn| match self.describe(arn, &Trustee::Nodes, NODE) {
            Some(role) => joined([json!({"instanceRoleName": role.name}), role.permissions]),
            None => json!({"instanceRoleARN": arn}),
        });
        let taints = live.taints.iter().map(|it| {
            compact(json!({"key": it.key, "value": Some(&it.value).filter(|it| !it.is_empty()), "effect": it.effect}))
        });
        let update = live.update_config.filter(|it| it.max_unavailable != Some(1));
        let repair = live.repair.as_ref().filter(|it| it.enabled == Some(true));
        let fields = json!({
            "name": name,
            "minSize": live.sizes.min,
            "maxSize": live.sizes.max,
            "desiredCapacity": Some(live.sizes.desired).filter(|it| *it != live.sizes.min),
            "spot": live.capacity_type == "SPOT",
            "subnets": live.subnets,
            "privateNetworking": is_private,
            "labels": stated(live.labels.clone()),
            "taints": Vec::from_iter(taints),
            // A replacement would lack those of another tool's that the file lacks.
            "tags": if self.is_ours(&live.tags) { self.tags(&live.tags) } else { stated(users_own(&live.tags)) },
            "updateConfig": without_nulls(json!(update)),
            "nodeRepairConfig": without_nulls(json!(repair)),
            "iam": role,
            // Tags that others set pass to a replacement without being stated.
            "propagateASGTags": scaling.is_some_and(|it| !Record::Tags.is_empty(&it.tags)),
            "asgSuspendProcesses": scaling.map(|it| &it.suspended),
        });
        let mut entry = joined([fields, self.launch(live)]);
        if live.template.is_none() && entry.get("disablePodIMDS").is_none() {
            entry["disableIMDSv1"] = false.into();
        }
        entry
    }

    /// A template is named and not copied, so that nothing in it is lost and no node is replaced.
    fn launch(&self, live: &LiveGroup) -> Value {
        let template = live.template.clone().and_then(|it| self.seen.groups.templates.try_ask(it).present());
        let types = if template.is_some_and(|it| it.instance_type.is_some()) { &[] } else { &live.instance_types[..] };
        let family = AmiFamily::of_ami_type(&live.ami_type);
        let in_use = live.template_id.as_ref().zip(live.template.as_ref());
        let is_strict = family == Some(AmiFamily::AmazonLinux2023);
        let mut fields = compact(json!({
            "instanceType": if let [only] = types { Some(only).filter(|it| *it != "m5.large") } else { None },
            "instanceTypes": (types.len() > 1).then_some(types),
            "amiFamily": family.filter(|_| !is_strict),
            "launchTemplate": in_use.map(|(id, it)| json!({"id": id, "version": it.version})),
        }));
        if in_use.is_none() {
            // What EKS gives such nodes, where eksctl's format has another default.
            let ssh =
                live.ssh.as_ref().map(|it| json!({"publicKeyName": it.key, "sourceSecurityGroupIds": it.sources}));
            let of_eks = json!({
                "volumeSize": live.disk_size,
                "volumeType": (family == Some(AmiFamily::AmazonLinux2)).then_some("gp2"),
                "disablePodIMDS": is_strict,
                "ssh": ssh.map(compact),
            });
            fields = joined([fields, of_eks]);
        }
        fields
    }

    pub fn fargate_profiles(&mut self) -> Vec<Value> {
        let all = self.seen.profiles.all.ask(()).present().into_iter().flatten();
        let entry = |(name, live): (&String, &LiveProfile)| {
            if !matches!(live.status, Status::Active | Status::Creating) {
                self.note(name, format!("the Fargate profile is {}, and is left out", live.status.name()));
                return None;
            }
            Some(compact(json!({
                "name": name,
                "selectors": Value::from_iter(live.selectors.iter().map(|it| compact(json!(it)))),
                "subnets": live.subnets,
                "podExecutionRoleARN": self.unless_ours(live.role.as_ref()),
                "tags": self.tags(&live.tags),
            })))
        };
        all.filter_map(entry).collect()
    }
}
