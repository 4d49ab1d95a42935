//! Instances, instance types and launch templates.

mod network;
mod owned;
mod query;
mod tags;
mod vpc;

use fitout_model::{
    base::{
        call::CallError,
        text::{TextMap, comma_list},
    },
    engine::questions::Answer,
    kinds::node_group::{
        self, Accelerator, Hardware, InstanceKind, LiveInstances, LiveTemplate, OfferedType, TemplateVersion,
        tag_specification,
    },
};
pub(super) use query::parameters;
use serde::Deserialize;

use self::query::{Items, filters};
use crate::{clients::xml::Element, environment::Aws, error::if_found};

// A member with no default must be in the reply.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reservation {
    instances_set: Items<Instance>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Instance {
    instance_id: String,
    #[serde(default)]
    tag_set: Items<Tag>,
}

#[derive(Deserialize)]
pub(crate) struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InstanceType {
    instance_type: String,
    processor_info: Processor,
    #[serde(default)]
    gpu_info: Gpus,
    neuron_info: Option<Element>,
    network_info: Option<Element>,
    /// Bare metal has none.
    hypervisor: Option<String>,
}

#[derive(Deserialize)]
struct Offering {
    location: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CapacityReservation {
    capacity_reservation_id: String,
    availability_zone: String,
    instance_type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Processor {
    supported_architectures: Items<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Gpus {
    gpus: Items<Gpu>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Gpu {
    manufacturer: String,
    count: i32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TemplateVersionItem {
    version_number: String,
    #[serde(default)]
    version_description: String,
    launch_template_data: Element,
}

impl From<&InstanceType> for OfferedType {
    fn from(it: &InstanceType) -> Self {
        let has_nvidia = it.gpu_info.gpus.item.iter().any(|gpu| gpu.manufacturer.eq_ignore_ascii_case("nvidia"));
        let neuron_devices = it.neuron_info.iter().flat_map(|it| it.all("neuronDevices/item/count"));
        let cards = |network: &Element| {
            let [cards, interfaces] =
                ["maximumNetworkCards", "efaInfo/maximumEfaInterfaces"].map(|path| network.text(path).parse().ok());
            cards.into_iter().chain(interfaces).min().unwrap_or(1)
        };
        let kind = InstanceKind {
            arm: it.processor_info.supported_architectures.item.iter().any(|architecture| architecture == "arm64"),
            accelerator: has_nvidia
                .then_some(Accelerator::Nvidia)
                .or(it.neuron_info.as_ref().map(|_| Accelerator::Neuron)),
            is_xen: it.hypervisor.as_deref() == Some("xen"),
            efa_cards: it.network_info.as_ref().filter(|it| it.text("efaSupported") == "true").map_or(0, cards),
        };
        Self {
            name: it.instance_type.clone(),
            kind,
            gpus: it.gpu_info.gpus.item.iter().map(|gpu| gpu.count).sum(),
            neuron_devices: neuron_devices.filter_map(|it| it.content().parse::<i32>().ok()).sum(),
        }
    }
}

impl From<TemplateVersionItem> for LiveTemplate {
    fn from(item: TemplateVersionItem) -> Self {
        let data = item.launch_template_data.members();
        let has = |start: &str, end: &str| data.keys().any(|key| key.starts_with(start) && key.ends_with(end));
        let refused = [
            ("an instance profile", has("IamInstanceProfile", "")),
            ("hibernation", has("HibernationOptions", "")),
            ("a shutdown behaviour", has("InstanceInitiatedShutdownBehavior", "")),
            ("a spot request", data.get("InstanceMarketOptions.MarketType").is_some_and(|kind| kind == "spot")),
            ("a subnet", has("NetworkInterface", ".SubnetId")),
        ];
        Self {
            number: item.version_number,
            description: item.version_description,
            has_image: data.contains_key("ImageId"),
            instance_type: data.get("InstanceType").cloned(),
            refused_by_eks: refused.into_iter().filter_map(|(what, is_set)| is_set.then_some(what)).collect(),
            data,
        }
    }
}

impl Aws {
    pub async fn instances(&self) -> Result<LiveInstances, CallError> {
        let filters = parameters([
            ("Filter.1.Name", "tag-key"),
            ("Filter.1.Value.1", &format!("kubernetes.io/cluster/{}", self.cluster)),
            ("Filter.2.Name", "instance-state-name"),
            ("Filter.2.Value.1", "pending"),
            ("Filter.2.Value.2", "running"),
            ("MaxResults", "500"),
        ]);
        let ids = |it: &Reservation| comma_list(it.instances_set.item.iter().map(|instance| &instance.instance_id));
        let mut instances = LiveInstances::default();
        for reservation in self.ec2_list("DescribeInstances", filters, ids).await? {
            for Instance { instance_id, tag_set } in reservation.instances_set.item {
                let tag = |key: &str| tag_set.item.iter().find(|tag| tag.key == key).map(|tag| tag.value.clone());
                match (tag("eks:nodegroup-name"), tag("karpenter.sh/nodepool")) {
                    (Some(group), _) => instances.by_group.entry(group).or_default().push(instance_id),
                    (None, pool) => {
                        instances.unmanaged += 1;
                        pool.into_iter()
                            .for_each(|it| instances.by_pool.entry(it).or_default().push(instance_id.clone()));
                    }
                }
            }
        }
        Ok(instances)
    }

    pub(crate) async fn instance_kind(&self, name: &str) -> Answer<InstanceKind> {
        // Asking by filter makes an unknown type an empty answer rather than an error.
        let filter = filters([("instance-type", name)]);
        let types =
            self.ec2_list("DescribeInstanceTypes", filter, |it: &InstanceType| it.instance_type.clone()).await?;
        Ok(types.iter().find(|found| found.instance_type == name).map(|it| OfferedType::from(it).kind))
    }

    pub async fn instance_types_with(&self, hardware: &Hardware) -> Result<Vec<OfferedType>, CallError> {
        let wanted = [
            ("processor-info.supported-architecture", Some(hardware.architecture.to_owned())),
            ("vcpu-info.default-vcpus", hardware.cpus.map(|it| it.to_string())),
            ("memory-info.size-in-mib", hardware.memory_mib.map(|it| it.to_string())),
        ];
        let request = filters(wanted.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?))));
        Ok(self
            .ec2_list("DescribeInstanceTypes", request, |it: &InstanceType| it.instance_type.clone())
            .await?
            .iter()
            .map(OfferedType::from)
            .collect())
    }

    pub async fn zones_offering(&self, instance_type: &str) -> Result<Vec<String>, CallError> {
        let mut request = filters([("instance-type", instance_type)]);
        request.insert("LocationType".into(), "availability-zone".into());
        let zone = |it: &Offering| it.location.clone();
        Ok(self.ec2_list("DescribeInstanceTypeOfferings", request, zone).await?.iter().map(zone).collect())
    }

    pub(crate) async fn reservation(&self, id: &str) -> Answer<node_group::Reservation> {
        let (request, id_of) = (parameters([("CapacityReservationId.1", id)]), |it: &CapacityReservation| {
            it.capacity_reservation_id.clone()
        });
        let found = if_found(self.ec2_list("DescribeCapacityReservations", request, id_of).await)?;
        let found = found.into_iter().flatten().find(|it| it.capacity_reservation_id == id);
        Ok(found.map(|it| node_group::Reservation { zone: it.availability_zone, instance_type: it.instance_type }))
    }

    pub async fn template(&self, wanted: &TemplateVersion) -> Answer<LiveTemplate> {
        let member = if wanted.is_by_id { "LaunchTemplateId" } else { "LaunchTemplateName" };
        let which = parameters([(member, &wanted.name), ("LaunchTemplateVersion.1", &wanted.version)]);
        const ACTION: &str = "DescribeLaunchTemplateVersions";
        let versions = self.ec2_list(ACTION, which, |it: &TemplateVersionItem| it.version_number.clone()).await;
        Ok(if_found(versions)?.into_iter().flatten().next().map(LiveTemplate::from))
    }

    /// With `tags` it creates the template, and without them a new version of it.
    pub(crate) async fn write_template(
        &self,
        name: &str,
        description: &str,
        data: &TextMap,
        tags: Option<&TextMap>,
        token: &str,
    ) -> Result<(), CallError> {
        let mut request =
            parameters([("LaunchTemplateName", name), ("VersionDescription", description), ("ClientToken", token)]);
        request.extend(data.iter().map(|(key, value)| (format!("LaunchTemplateData.{key}"), value.clone())));
        request.extend(tags.into_iter().flat_map(|tags| tag_specification(1, "launch-template", tags)));
        self.ec2_call(if tags.is_some() { "CreateLaunchTemplate" } else { "CreateLaunchTemplateVersion" }, &request)
            .await
            .map(drop)
    }
}
