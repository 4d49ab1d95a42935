//! EC2: instances, instance types and launch templates.

mod groups;
pub mod instance_types;
pub mod network;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::core::{
    instances::instances_at,
    state::{State, hash},
    wire::{Call, Fault, Reply, fault, list, not_simulated, text_map, texts},
    world::{CapacityReservation, LaunchTemplate, NodeGroup, TemplateVersion, TextMap},
};

pub fn tag_set(tags: &TextMap) -> Vec<Value> {
    tags.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
}

/// The values of the request's filter with this name, if it has one.
pub fn filter<'a>(call: &'a Call, name: &str) -> Option<Vec<&'a str>> {
    list(&call.request["Filters"]).iter().find(|filter| filter["Name"] == name).map(|filter| texts(&filter["Values"]))
}

pub fn has_asked_tags(call: &Call, tags: &TextMap) -> bool {
    let asked = list(&call.request["Filters"])
        .iter()
        .filter_map(|it| Some((it["Name"].as_str()?.strip_prefix("tag:")?, texts(&it["Values"]))));
    asked.into_iter().all(|(key, values)| {
        tags.get(key).is_some_and(|value| values.iter().any(|pattern| WildMatch::new(pattern).matches(value)))
    })
}

/// An id that does not exist is an error, where a filter would only find nothing.
fn by_id(call: &Call, mut items: Vec<Value>) -> Result<Vec<Value>, Fault> {
    for (asked, member, code) in [
        ("LaunchTemplateIds", "launchTemplateId", "InvalidLaunchTemplateId.NotFound"),
        ("KeyPairIds", "keyPairId", "InvalidKeyPair.NotFound"),
        ("GroupIds", "groupId", "InvalidGroup.NotFound"),
        ("CapacityReservationIds", "capacityReservationId", "InvalidCapacityReservationId.NotFound"),
    ] {
        let ids = list(&call.request[asked]);
        items.retain(|item| ids.is_empty() || ids.contains(&item[member]));
        if items.len() < ids.len() {
            return fault(400, code, "The specified id does not exist");
        }
    }
    Ok(items)
}

/// A reply spells a request's `SecurityGroupIds` as `securityGroupIdSet`. A network interface's groups are not `item`s.
fn as_in_a_reply(value: &Value) -> Value {
    let member = |(key, value): (&String, &Value)| {
        let name: String =
            key.char_indices().map(|(index, c)| if index == 0 { c.to_ascii_lowercase() } else { c }).collect();
        if key == "Groups" {
            return ("groupSet".into(), json!({"groupId": {"$each": value}}));
        }
        (
            if value.is_array() { format!("{}Set", name.strip_suffix('s').unwrap_or(&name)) } else { name },
            as_in_a_reply(value),
        )
    };
    match value {
        Value::Object(members) => members.iter().map(member).collect(),
        Value::Array(items) => items.iter().map(as_in_a_reply).collect(),
        other => other.clone(),
    }
}

impl LaunchTemplate {
    pub(crate) fn id(&self) -> String {
        self.id.clone().unwrap_or(format!("lt-{:017x}", hash(&self.name)))
    }

    /// With its number.
    pub(crate) fn version(&self, wanted: &str) -> Option<(usize, &TemplateVersion)> {
        let number = match wanted {
            "$Latest" => self.versions.len(),
            "$Default" => 1,
            number => number.parse().ok()?,
        };
        Some((number, self.versions.get(number.checked_sub(1)?)?))
    }
}

impl State {
    pub fn template(&self, name: Option<&str>, id: Option<&str>) -> Option<&LaunchTemplate> {
        self.world.launch_templates.iter().find(|it| name == Some(&it.name) || id.is_some_and(|id| id == it.id()))
    }

    pub fn ec2(&mut self, call: &Call) -> Reply {
        let (member, items) = match call.operation.as_str() {
            "DescribeInstances" => ("reservationSet", self.describe_instances(call)),
            "DescribeInstanceTypes" => ("instanceTypeSet", describe_instance_types(call)),
            "DescribeInstanceTypeOfferings" => ("instanceTypeOfferingSet", self.describe_offerings(call)),
            "DescribeCapacityReservations" => {
                let describe = |it: &CapacityReservation| json!({"capacityReservationId": it.id, "availabilityZone": it.zone, "instanceType": it.instance_type, "state": "active"});
                ("capacityReservationSet", self.world.capacity_reservations.iter().map(describe).collect())
            }
            "DescribeLaunchTemplateVersions" => ("launchTemplateVersionSet", self.describe_template_versions(call)?),
            "DescribeLaunchTemplates" => {
                let templates = self.world.launch_templates.iter().filter(|it| has_asked_tags(call, &it.tags));
                ("launchTemplates", templates.map(|it| json!({"launchTemplateId": it.id(), "launchTemplateName": it.name, "tagSet": tag_set(&it.tags)})).collect())
            }
            "DeleteLaunchTemplate" => {
                let id = self.named_template(call)?.id();
                self.world.launch_templates.retain(|it| it.id() != id);
                return Ok(json!({}));
            }
            "DescribeTags" => {
                let pairs =
                    self.ec2_tags().into_iter().flat_map(|(id, tags)| tags.into_iter().map(move |it| (id.clone(), it)));
                let asked =
                    pairs.filter(|(_, (key, _))| filter(call, "key").is_none_or(|keys| keys.contains(&key.as_str())));
                (
                    "tagSet",
                    asked.map(|(id, (key, value))| json!({"resourceId": id, "key": key, "value": value})).collect(),
                )
            }
            "CreateTags" | "DeleteTags" => {
                for id in texts(&call.request["ResourceIds"]) {
                    let (tags, named) =
                        (self.world.ec2_tags.entry(id.into()).or_default(), text_map(&call.request["Tags"]));
                    tags.retain(|key, _| !named.contains_key(key));
                    tags.extend(named.into_iter().filter(|_| call.operation == "CreateTags"));
                }
                self.world.ec2_tags.retain(|_, tags| !tags.is_empty());
                return Ok(json!({}));
            }
            "DeleteKeyPair" => {
                self.world.key_pairs.retain(|it| it.id() != call.text("KeyPairId"));
                return Ok(json!({}));
            }

            "CreateLaunchTemplate" | "CreateLaunchTemplateVersion" => return self.write_template(call),
            "ImportKeyPair" => return self.import_key(call),
            _ if call.is_write() => return self.change_groups(call).unwrap_or_else(|| not_simulated(call)),
            _ => self.describe_network(call).map_or_else(|| not_simulated(call), Ok)?,
        };
        let items = by_id(call, items)?;
        // These two calls have no pages.
        let is_whole = ["availabilityZoneInfo", "placementGroupSet"].contains(&member);
        let (page, next) = if is_whole {
            (items, None)
        } else {
            self.page(items, &call.request["NextToken"], &call.request["MaxResults"])
        };
        Ok(json!({member: page, "nextToken": next}))
    }

    /// Of subnets and security groups, by id.
    pub fn ec2_tags(&self) -> BTreeMap<String, TextMap> {
        let mut all = self.world.ec2_tags.clone();
        let groups = self.world.security_groups.iter().map(|it| (it.id.clone(), it.tags.clone()));
        self.subnets()
            .into_iter()
            .map(|it| (it.id, it.tags))
            .chain(groups)
            .for_each(|(id, tags)| all.entry(id).or_default().extend(tags));
        all
    }

    pub fn is_offered_in(&self, zone: &str, instance_type: &str) -> bool {
        let lacking = self.world.zones_lacking.get(instance_type);
        instance_types::find(instance_type).is_some() && lacking.is_none_or(|zones| zones.iter().all(|it| it != zone))
    }

    fn describe_offerings(&self, call: &Call) -> Vec<Value> {
        let zones: BTreeSet<String> =
            self.subnets().into_iter().map(|it| it.zone).chain(self.zones().into_keys()).collect();
        let pairs = filter(call, "instance-type")
            .into_iter()
            .flatten()
            .flat_map(|name| zones.iter().map(move |zone| (name, zone)));
        let offering = |(name, zone): (&str, &String)| json!({"instanceType": name, "locationType": "availability-zone", "location": zone});
        pairs.filter(|(name, zone)| self.is_offered_in(zone, name)).map(offering).collect()
    }

    fn describe_instances(&self, call: &Call) -> Vec<Value> {
        const MOST: usize = 1000;
        let tags = |key: &str, value: &str| {
            TextMap::from([
                (format!("kubernetes.io/cluster/{}", self.cluster_name()), "owned".into()),
                (key.into(), value.into()),
            ])
        };
        let foreign = (0..self.world.foreign_nodes)
            .map(|index| (format!("i-{index:017x}"), tags("karpenter.sh/nodepool", "unmanaged")));
        let of_pools = self
            .world
            .pool_instances
            .iter()
            .map(|it| (format!("i-{:017x}", hash(&it.pool)), tags("karpenter.sh/nodepool", &it.pool)));
        let of_group = |group: &NodeGroup| {
            instances_at(group, self.world.clock)
                .into_iter()
                .zip(std::iter::repeat(tags("eks:nodegroup-name", &group.name)))
        };
        let managed = self.world.node_groups.iter().flat_map(of_group);
        let fits = |(_, tags): &(String, TextMap)| {
            filter(call, "tag-key").is_none_or(|keys| keys.iter().any(|key| tags.contains_key(*key)))
                && filter(call, "instance-state-name").is_none_or(|states| states.contains(&"running"))
        };
        let instance = |(id, tags): (String, TextMap)| json!({"instancesSet": [{"instanceId": id, "instanceState": {"name": "running"}, "tagSet": tag_set(&tags)}]});
        managed.chain(foreign.take(MOST)).chain(of_pools).filter(fits).map(instance).collect()
    }

    fn named_template(&self, call: &Call) -> Result<&LaunchTemplate, Fault> {
        let template =
            self.template(call.request["LaunchTemplateName"].as_str(), call.request["LaunchTemplateId"].as_str());
        template.map_or_else(
            || {
                fault(
                    400,
                    "InvalidLaunchTemplateName.NotFoundException",
                    "The specified launch template does not exist.",
                )
            },
            Ok,
        )
    }

    fn describe_template_versions(&self, call: &Call) -> Result<Vec<Value>, Fault> {
        let template = self.named_template(call)?;
        let describe = |wanted: &str| match template.version(wanted) {
            Some((number, version)) => Ok(json!({
                "launchTemplateId": template.id(), "launchTemplateName": template.name,
                "versionNumber": number, "versionDescription": version.description, "defaultVersion": number == 1,
                "launchTemplateData": as_in_a_reply(&version.data),
            })),
            None => fault(
                400,
                "InvalidLaunchTemplateId.VersionNotFound",
                format!("Could not find launch template version {wanted}"),
            ),
        };
        match call.request.get("LaunchTemplateVersions") {
            Some(wanted) => texts(wanted).into_iter().map(describe).collect(),
            None => (1..=template.versions.len()).map(|number| describe(&number.to_string())).collect(),
        }
    }

    fn write_template(&mut self, call: &Call) -> Reply {
        let mut version = TemplateVersion {
            description: call.text("VersionDescription").into(),
            data: call.request["LaunchTemplateData"].clone(),
        };
        // On the wire, an interface's `Groups` are `SecurityGroupId.N`.
        for interface in version
            .data
            .get_mut("NetworkInterfaces")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
        {
            let groups = interface.remove("SecurityGroupIds");
            interface.extend(groups.map(|it| ("Groups".to_owned(), it)));
        }
        if call.operation == "CreateLaunchTemplate" {
            if self.named_template(call).is_ok() {
                return fault(
                    400,
                    "InvalidLaunchTemplateName.AlreadyExistsException",
                    "Launch template name already in use.",
                );
            }
            let tags = text_map(&call.request["TagSpecifications"][0]["Tags"]);
            self.world.launch_templates.push(LaunchTemplate {
                id: None,
                name: call.text("LaunchTemplateName").into(),
                tags,
                versions: Vec::new(),
            });
        }
        let template = self.named_template(call)?;
        let (id, name, number) = (template.id(), template.name.clone(), template.versions.len() + 1);
        self.world
            .launch_templates
            .iter_mut()
            .filter(|it| it.name == name)
            .for_each(|it| it.versions.push(version.clone()));
        let (member, number_member) = if number == 1 {
            ("launchTemplate", "latestVersionNumber")
        } else {
            ("launchTemplateVersion", "versionNumber")
        };
        Ok(json!({member: {"launchTemplateId": id, "launchTemplateName": name, number_member: number}}))
    }
}

fn describe_instance_types(call: &Call) -> Vec<Value> {
    let describe = |name: &str| {
        let found = instance_types::find(name)?;
        Some(json!({
            "instanceType": name, "hypervisor": found.hypervisor,
            "processorInfo": {"supportedArchitectures": [if found.is_arm { "arm64" } else { "x86_64" }]},
            "gpuInfo": found.gpu_maker.map(|maker| json!({"gpus": [{"manufacturer": maker, "count": 1}]})),
            "networkInfo": {"efaSupported": found.efa_cards > 0, "maximumNetworkCards": found.efa_cards.max(1)},
            "neuronInfo": found.has_neuron.then(|| json!({"neuronDevices": [{"count": 1}]})),
        }))
    };
    let fits = |name: &str, value: String| filter(call, name).is_none_or(|values| values.contains(&value.as_str()));
    let is_asked = |name: &&str| {
        instance_types::find(name).is_some_and(|it| {
            fits("processor-info.supported-architecture", if it.is_arm { "arm64" } else { "x86_64" }.into())
                && fits("vcpu-info.default-vcpus", it.cpus.to_string())
                && fits("memory-info.size-in-mib", it.memory_mib.to_string())
        })
    };
    let named = filter(call, "instance-type").unwrap_or(texts(&call.request["InstanceTypes"]));
    let all = if named.is_empty() { instance_types::usual() } else { Vec::new() };
    named.into_iter().chain(all.iter().map(String::as_str)).filter(is_asked).filter_map(describe).collect()
}
