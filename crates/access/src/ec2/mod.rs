//! Subnets, instances, instance types and launch templates.

mod query;

use fitout_model::{
    call::CallError,
    desired::{DesiredTemplate, tag_specification},
    live::{Accelerator, InstanceKind, LiveTemplate, Subnet, TemplateVersion},
    observed::Answer,
};
use serde::{Deserialize, de::IgnoredAny};

use self::query::{Items, numbered, parameters};
use crate::{Aws, error::if_found};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SubnetItem {
    subnet_id: String,
    map_public_ip_on_launch: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reservation {
    instances_set: Items<Instance>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Instance {
    tag_set: Items<Tag>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tag {
    key: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InstanceType {
    instance_type: String,
    processor_info: Processor,
    gpu_info: Gpus,
    neuron_info: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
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
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TemplateVersionItem {
    version_number: String,
    version_description: String,
}

impl Aws {
    pub(crate) async fn subnets(&self, ids: &[String]) -> Result<Vec<Subnet>, CallError> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let mut items: Vec<SubnetItem> = self.ec2_list("DescribeSubnets", numbered("SubnetId", ids)).await?;
        items.sort_by(|a, b| a.subnet_id.cmp(&b.subnet_id));
        Ok(items
            .into_iter()
            .map(|item| Subnet { id: item.subnet_id, assigns_public_addresses: item.map_public_ip_on_launch })
            .collect())
    }

    pub(crate) async fn unmanaged_instances(&self) -> Result<usize, CallError> {
        let filters = parameters([
            ("Filter.1.Name", "tag-key"),
            ("Filter.1.Value.1", &format!("kubernetes.io/cluster/{}", self.cluster)),
            ("Filter.2.Name", "instance-state-name"),
            ("Filter.2.Value.1", "pending"),
            ("Filter.2.Value.2", "running"),
            ("MaxResults", "500"),
        ]);
        let reservations: Vec<Reservation> = self.ec2_list("DescribeInstances", filters).await?;
        let instances = reservations.iter().flat_map(|reservation| &reservation.instances_set.item);
        Ok(instances
            .filter(|instance| !instance.tag_set.item.iter().any(|tag| tag.key == "eks:nodegroup-name"))
            .count())
    }

    pub(crate) async fn instance_kind(&self, name: &str) -> Answer<InstanceKind> {
        // Asking by filter makes an unknown type an empty answer rather than an error.
        let filter = parameters([("Filter.1.Name", "instance-type"), ("Filter.1.Value.1", name)]);
        let types: Vec<InstanceType> = self.ec2_list("DescribeInstanceTypes", filter).await?;
        Ok(types.iter().find(|found| found.instance_type == name).map(|found| {
            let has_nvidia = found.gpu_info.gpus.item.iter().any(|gpu| gpu.manufacturer.eq_ignore_ascii_case("nvidia"));
            InstanceKind {
                arm: found
                    .processor_info
                    .supported_architectures
                    .item
                    .iter()
                    .any(|architecture| architecture == "arm64"),
                accelerator: has_nvidia
                    .then_some(Accelerator::Nvidia)
                    .or(found.neuron_info.map(|_| Accelerator::Neuron)),
            }
        }))
    }

    pub async fn template(&self, wanted: &TemplateVersion) -> Answer<LiveTemplate> {
        let which = parameters([("LaunchTemplateName", &wanted.name), ("LaunchTemplateVersion.1", &wanted.version)]);
        let versions: Option<Vec<TemplateVersionItem>> =
            if_found(self.ec2_list("DescribeLaunchTemplateVersions", which).await)?;
        Ok(versions
            .into_iter()
            .flatten()
            .next()
            .map(|item| LiveTemplate { number: item.version_number, description: item.version_description }))
    }

    pub(crate) async fn write_template(
        &self,
        template: &DesiredTemplate,
        is_new: bool,
        token: &str,
    ) -> Result<(), CallError> {
        let mut request = parameters([
            ("LaunchTemplateName", &template.name),
            ("VersionDescription", &template.description()),
            ("ClientToken", token),
        ]);
        request.extend(template.data.iter().map(|(key, value)| (format!("LaunchTemplateData.{key}"), value.clone())));
        if is_new {
            request.extend(tag_specification(1, "launch-template", &template.tags));
        }
        self.ec2_call(if is_new { "CreateLaunchTemplate" } else { "CreateLaunchTemplateVersion" }, &request)
            .await
            .map(drop)
    }
}
