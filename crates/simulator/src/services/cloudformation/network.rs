//! What a template of EC2's network resources builds. A route or an endpoint counts only if it would work.

use ipnet::Ipv4Net;
use serde_json::Value;

use crate::core::{
    state::{State, hash},
    wire::{list, text_map, texts},
    world::{Subnet, TextMap, VpcStack},
};

/// The logical id that a `Ref` or a `Fn::GetAtt` names.
fn target(value: &Value) -> &str {
    value["Ref"].as_str().or(value["Fn::GetAtt"][0].as_str()).unwrap_or_default()
}

fn targets<'v>(value: &'v Value, found: &mut Vec<&'v str>) {
    match value {
        _ if !target(value).is_empty() => found.push(target(value)),
        Value::Array(items) => items.iter().for_each(|it| targets(it, found)),
        Value::Object(members) => members.values().for_each(|it| targets(it, found)),
        _ => {}
    }
}

impl VpcStack {
    /// The logical ids and the properties of the resources of one type, such as `Subnet`.
    fn of_type<'s>(&'s self, kind: &'s str) -> impl Iterator<Item = (&'s String, &'s Value)> {
        let all = self.template["Resources"].as_object().into_iter().flatten();
        all.filter(move |(_, it)| it["Type"].as_str().and_then(|it| it.strip_prefix("AWS::EC2::")) == Some(kind))
            .map(|(id, it)| (id, &it["Properties"]))
    }

    fn properties(&self, reference: &Value) -> &Value {
        &self.template["Resources"][target(reference)]["Properties"]
    }

    pub(super) fn check_references(&self) -> Result<(), String> {
        let mut named = Vec::new();
        targets(&self.template["Resources"], &mut named);
        let resources = self.template["Resources"]
            .as_object()
            .ok_or("Template format error: At least one Resources member must be defined.")?;
        named.extend(resources.values().flat_map(|it| texts(&it["DependsOn"])));
        let is_malformed = |id: &&String| !id.chars().all(|c| c.is_ascii_alphanumeric());
        match named
            .into_iter()
            .find(|id| !resources.contains_key(*id))
            .or(resources.keys().find(is_malformed).map(String::as_str))
        {
            Some(id) => Err(format!("Template format error: Unresolved or malformed resource [{id}]")),
            None => Ok(()),
        }
    }

    fn table_of(&self, subnet: &str) -> Option<&str> {
        self.of_type("SubnetRouteTableAssociation")
            .find(|(_, it)| target(&it["SubnetId"]) == subnet)
            .map(|(_, it)| target(&it["RouteTableId"]))
    }

    fn default_route(&self, subnet: &str) -> &Value {
        let is_it = |it: &&Value| {
            Some(target(&it["RouteTableId"])) == self.table_of(subnet) && it["DestinationCidrBlock"] == "0.0.0.0/0"
        };
        self.of_type("Route").map(|(_, it)| it).find(is_it).unwrap_or(&Value::Null)
    }

    fn is_public(&self, subnet: &str) -> bool {
        let gateway = target(&self.default_route(subnet)["GatewayId"]);
        self.of_type("VPCGatewayAttachment").any(|(_, it)| target(&it["InternetGatewayId"]) == gateway)
    }

    fn route_of(&self, subnet: &str) -> &'static str {
        let nat = self.properties(&self.default_route(subnet)["NatGatewayId"]);
        match () {
            () if self.is_public(subnet) => "internet",
            () if self.is_public(target(&nat["SubnetId"])) && nat.get("AllocationId").is_some() => "nat",
            () => "none",
        }
    }

    fn works(&self, endpoint: &Value) -> bool {
        let has_dns =
            self.of_type("VPC").all(|(_, it)| it["EnableDnsSupport"] == true && it["EnableDnsHostnames"] == true);
        let admits = |group: &Value| {
            list(&self.properties(group)["SecurityGroupIngress"])
                .iter()
                .any(|it| it["FromPort"] == 443 && it["CidrIp"] == *self.cidr)
        };
        let is_routed = |subnet: &String| {
            list(&endpoint["RouteTableIds"]).iter().any(|it| Some(target(it)) == self.table_of(subnet))
        };
        match endpoint["VpcEndpointType"].as_str() {
            Some("Interface") => {
                has_dns
                    && endpoint["PrivateDnsEnabled"] == true
                    && !list(&endpoint["SubnetIds"]).is_empty()
                    && list(&endpoint["SecurityGroupIds"]).iter().any(admits)
            }
            _ => self.of_type("Subnet").all(|(id, _)| self.is_public(id) || is_routed(id)),
        }
    }
}

impl State {
    /// An error has the logical id of what could not be created, and why.
    pub(super) fn build(&self, stack: &mut VpcStack) -> Result<(), (String, String)> {
        let id_of = |(logical, it): (&String, &Value)| {
            let prefixes = [
                ("VPC", "vpc"),
                ("Subnet", "subnet"),
                ("NatGateway", "nat"),
                ("VPCEndpoint", "vpce"),
                ("SecurityGroup", "sg"),
            ];
            let prefix = prefixes
                .into_iter()
                .find(|(kind, _)| it["Type"] == format!("AWS::EC2::{kind}"))
                .map_or("other", |(_, it)| it);
            (logical.clone(), format!("{prefix}-{:017x}", hash(format!("{}/{logical}", stack.id))))
        };
        stack.resources = stack.template["Resources"].as_object().into_iter().flatten().map(id_of).collect();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let vpc =
            stack.of_type("VPC").next().map(|(logical, it)| (stack.resources[logical].clone(), text(&it["CidrBlock"])));
        (stack.vpc_id, stack.cidr) = vpc.unwrap_or_default();
        let (zones, mut taken, mut subnets) = (self.zones(), Vec::<Ipv4Net>::new(), Vec::new());
        for (logical, it) in stack.of_type("Subnet") {
            let failure = |why: &str| (logical.clone(), why.to_owned());
            let zone_id = zones
                .get(&text(&it["AvailabilityZone"]))
                .ok_or_else(|| failure("The availability zone is invalid."))?;
            let fits = |block: &Ipv4Net| {
                stack.cidr.parse::<Ipv4Net>().is_ok_and(|it| it.contains(block))
                    && block.prefix_len() <= 28
                    && taken.iter().all(|it| !it.contains(block) && !block.contains(it))
            };
            let block = text(&it["CidrBlock"])
                .parse()
                .ok()
                .filter(fits)
                .ok_or_else(|| failure("The CIDR is invalid, or conflicts with another subnet"))?;
            taken.push(block);
            let mut tags: TextMap = stack.tags.clone().into_iter().chain(text_map(&it["Tags"])).collect();
            subnets.push(Subnet {
                id: stack.resources[logical].clone(),
                name: tags.remove("Name").unwrap_or_default(),
                zone: text(&it["AvailabilityZone"]),
                zone_id: zone_id.clone(),
                vpc: Some(stack.vpc_id.clone()),
                cidr: block.to_string(),
                route: stack.route_of(logical).into(),
                map_public_ip: Some(it["MapPublicIpOnLaunch"] == true),
                of_control_plane: false,
                free_addresses: (1 << (32 - block.prefix_len())) - 5,
                tags,
            });
        }
        let prefix = format!("com.amazonaws.{}.", self.region());
        let working = stack.of_type("VPCEndpoint").filter(|(_, it)| stack.works(it));
        stack.endpoints =
            working.filter_map(|(_, it)| Some(it["ServiceName"].as_str()?.strip_prefix(&prefix)?.to_owned())).collect();
        stack.subnets = subnets;
        Ok(())
    }
}
