//! Where a new VPC can go, and what is in one.

use std::collections::BTreeSet;

use fitout_model::{
    base::{call::CallError, cluster::Cluster, text::TextMap},
    engine::questions::Answer,
    kinds::{
        network::Zone,
        vpc::{Contents, EndpointService, Interface, LiveSecurityRules},
    },
};

use super::query::{filters, parameters};
use crate::{clients::xml::Element, environment::Aws, error::missing};

fn tags_of(it: &Element) -> TextMap {
    it.all("tagSet/item").into_iter().map(|tag| (tag.text("key"), tag.text("value"))).collect()
}

fn texts(it: &Element, items: &str, member: &str) -> Vec<String> {
    it.all(items).into_iter().map(|it| it.text(member)).collect()
}

impl Aws {
    async fn describe(&self, action: &'static str, request: TextMap, id: &str) -> Result<Vec<Element>, CallError> {
        let found = self.ec2_list(action, request, |it: &Element| it.text(id)).await?;
        if found.iter().any(|it| it.text(id).is_empty()) { Err(missing("ec2", action, id)) } else { Ok(found) }
    }

    /// Without Local Zones and Wavelength Zones.
    pub async fn zones(&self) -> Result<Vec<Zone>, CallError> {
        let request = filters([("zone-type", "availability-zone"), ("state", "available")]);
        let found = self.describe("DescribeAvailabilityZones", request, "zoneId").await?;
        Ok(found.iter().map(|it| Zone { name: it.text("zoneName"), id: it.text("zoneId") }).collect())
    }

    pub(crate) async fn endpoint_service(&self, short: &str) -> Answer<EndpointService> {
        // In China some names have the prefix and some do not.
        let names = ["", "cn."].map(|prefix| format!("{prefix}com.amazonaws.{}.{short}", self.region));
        let request = parameters([
            ("Filter.1.Name", "service-name"),
            ("Filter.1.Value.1", &names[0]),
            ("Filter.1.Value.2", &names[1]),
        ]);
        let found = self.ec2_list("DescribeVpcEndpointServices", request, |it: &Element| it.text("serviceId")).await?;
        // S3 is listed twice, and its gateway has the shorter name.
        let service = found.iter().min_by_key(|it| it.text("serviceName").len());
        let zones = |it: &Element| it.all("availabilityZoneSet/item").into_iter().map(Element::content).collect();
        Ok(service.map(|it| EndpointService { name: it.text("serviceName"), zones: zones(it) }))
    }

    pub(crate) async fn interfaces(&self, filter: (&str, &str)) -> Result<Vec<Interface>, CallError> {
        let interface = |it: &Element| Interface {
            id: it.text("networkInterfaceId"),
            description: it.text("description"),
            is_attached: it.text("status") != "available",
            instance: Some(it.text("attachment/instanceId")).filter(|it| !it.is_empty()),
            groups: texts(it, "groupSet/item", "groupId"),
            tags: tags_of(it),
        };
        Ok(self
            .describe("DescribeNetworkInterfaces", filters([filter]), "networkInterfaceId")
            .await?
            .iter()
            .map(interface)
            .collect())
    }

    /// Each with its VPC.
    pub(crate) async fn security_rules(
        &self,
        filter: (&str, &str),
    ) -> Result<Vec<(LiveSecurityRules, String)>, CallError> {
        let group = |it: &Element| {
            let admits = texts(it, "ipPermissions/item/groups/item", "groupId");
            (
                LiveSecurityRules { id: it.text("groupId"), name: it.text("groupName"), admits, tags: tags_of(it) },
                it.text("vpcId"),
            )
        };
        Ok(self.describe("DescribeSecurityGroups", filters([filter]), "groupId").await?.iter().map(group).collect())
    }

    pub(crate) async fn contents_of(&self, vpc: &str, cluster: &Cluster) -> Result<Contents, CallError> {
        let subnets = self.describe("DescribeSubnets", filters([("vpc-id", vpc)]), "subnetId");
        let (interfaces, groups, subnets) =
            futures::try_join!(self.interfaces(("vpc-id", vpc)), self.security_rules(("vpc-id", vpc)), subnets)?;
        let mut load_balancers = Vec::new();
        for path in BTreeSet::from_iter(interfaces.iter().filter_map(Interface::load_balancer)) {
            load_balancers.extend(self.load_balancer(path, cluster).await?);
        }
        let (groups, subnets) =
            (groups.into_iter().map(|(it, _)| it).collect(), subnets.iter().map(|it| it.text("subnetId")).collect());
        Ok(Contents { interfaces, groups, subnets, load_balancers })
    }

    pub(crate) async fn delete_interface(&self, id: &str) -> Result<(), CallError> {
        self.ec2_call("DeleteNetworkInterface", &parameters([("NetworkInterfaceId", id)])).await.map(drop)
    }

    /// `action` authorizes or revokes. With no port, the rule is for all traffic.
    pub(crate) async fn write_rule(
        &self,
        action: &'static str,
        group: &str,
        port: Option<&str>,
        peer: &str,
    ) -> Result<(), CallError> {
        let protocol = if port.is_some() { "tcp" } else { "-1" };
        let mut request = parameters([
            ("GroupId", group),
            ("IpPermissions.1.IpProtocol", protocol),
            ("IpPermissions.1.Groups.1.GroupId", peer),
        ]);
        request.extend(
            port.into_iter()
                .flat_map(|port| parameters([("IpPermissions.1.FromPort", port), ("IpPermissions.1.ToPort", port)])),
        );
        self.ec2_call(action, &request).await.map(drop)
    }
}
