//! The stack's template.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::layout::{VPC, logical_id};
use crate::{
    base::cluster::ANYWHERE,
    kinds::{
        network::{Subnet, Zone},
        vpc::{layout::Layout, spec::NewVpc},
    },
};

/// A service that a VPC can have an endpoint for.
#[derive(Clone, Debug, PartialEq)]
pub struct EndpointService {
    /// Such as `com.amazonaws.us-east-1.ecr.api`.
    pub name: String,
    pub zones: Vec<String>,
}

/// S3's endpoint is a route, which costs nothing.
pub const GATEWAY_SERVICE: &str = "s3";

struct Template<'a> {
    layout: &'a Layout,
    cluster: &'a str,
    resources: Map<String, Value>,
}

fn reference(id: &str) -> Value {
    json!({"Ref": id})
}

/// `endpoints` are by their short names.
pub fn template(layout: &Layout, cluster: &str, endpoints: &BTreeMap<String, EndpointService>) -> Value {
    let mut it = Template { layout, cluster, resources: Map::new() };
    it.add_vpc();
    let subnets = layout.subnets();
    subnets.iter().enumerate().for_each(|(index, subnet)| it.add_subnet(index, subnet));
    layout.nat_zones().iter().for_each(|zone| it.add_nat(&zone.name));
    endpoints.iter().for_each(|(name, service)| it.add_endpoint(name, service));
    json!({
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": format!("The VPC of the EKS cluster {cluster}, created by fitout"),
        "Resources": it.resources,
    })
}

impl Template<'_> {
    fn add(&mut self, id: &str, kind: &str, properties: Value) -> &mut Value {
        self.resources.entry(id).or_insert(json!({"Type": format!("AWS::EC2::{kind}"), "Properties": properties}))
    }

    /// As `add`, with a Name tag.
    fn add_named(&mut self, id: &str, kind: &str, mut properties: Value) -> &mut Value {
        properties["Tags"] = json!([{"Key": "Name", "Value": format!("fitout-{}/{id}", self.cluster)}]);
        self.add(id, kind, properties)
    }

    fn add_vpc(&mut self) {
        let NewVpc { range, has_ipv6, is_isolated, .. } = self.layout.settings;
        let in_vpc = json!({"VpcId": reference(VPC)});
        self.add_named(
            VPC,
            "VPC",
            json!({"CidrBlock": range.to_string(), "EnableDnsSupport": true, "EnableDnsHostnames": true}),
        );
        if has_ipv6 {
            self.add(
                "Ipv6Block",
                "VPCCidrBlock",
                json!({"VpcId": reference(VPC), "AmazonProvidedIpv6CidrBlock": true}),
            );
        }
        if is_isolated {
            return;
        }
        self.add_named("InternetGateway", "InternetGateway", json!({}));
        let attachment = json!({"VpcId": reference(VPC), "InternetGatewayId": reference("InternetGateway")});
        self.add("GatewayAttachment", "VPCGatewayAttachment", attachment);
        self.add_named("PublicRoutes", "RouteTable", in_vpc.clone());
        self.add_default_route("PublicRoutes", false, "GatewayId", "InternetGateway")["DependsOn"] =
            json!(["GatewayAttachment"]);
        if has_ipv6 {
            self.add_default_route("PublicRoutes", true, "GatewayId", "InternetGateway")["DependsOn"] =
                json!(["GatewayAttachment"]);
            self.add("EgressGateway", "EgressOnlyInternetGateway", in_vpc);
        }
    }

    fn add_default_route(&mut self, table: &str, is_ipv6: bool, member: &str, gateway: &str) -> &mut Value {
        let (suffix, key, range) =
            if is_ipv6 { ("Ipv6", "DestinationIpv6CidrBlock", "::/0") } else { ("", "DestinationCidrBlock", ANYWHERE) };
        let route = json!({"RouteTableId": reference(table), key: range, member: reference(gateway)});
        self.add(&format!("{table}Default{suffix}"), "Route", route)
    }

    fn add_subnet(&mut self, index: usize, subnet: &Subnet) {
        let (settings, is_public) = (&self.layout.settings, subnet.is_public());
        let mut properties = json!({"VpcId": reference(VPC), "AvailabilityZone": subnet.zone, "CidrBlock": subnet.cidr, "MapPublicIpOnLaunch": is_public});
        if let Some(kind) = settings.hostname_type {
            properties["PrivateDnsNameOptionsOnLaunch"] = json!({"HostnameType": kind});
        }
        if settings.has_ipv6 {
            let block = json!({"Fn::Select": [0, {"Fn::GetAtt": [VPC, "Ipv6CidrBlocks"]}]});
            properties["Ipv6CidrBlock"] = json!({"Fn::Select": [index, {"Fn::Cidr": [block, 16, 64]}]});
            properties["AssignIpv6AddressOnCreation"] = json!(true);
        }
        let resource = self.add_named(&subnet.id, "Subnet", properties);
        let role = if is_public { "kubernetes.io/role/elb" } else { "kubernetes.io/role/internal-elb" };
        resource["Properties"]["Tags"]
            .as_array_mut()
            .into_iter()
            .for_each(|tags| tags.push(json!({"Key": role, "Value": "1"})));
        if settings.has_ipv6 {
            resource["DependsOn"] = json!(["Ipv6Block"]);
        }
        let table = if is_public { "PublicRoutes".into() } else { self.add_private_routes(&subnet.zone) };
        let association = json!({"SubnetId": reference(&subnet.id), "RouteTableId": reference(&table)});
        self.add(&format!("RoutesOf{}", subnet.id), "SubnetRouteTableAssociation", association);
    }

    /// Returns the table's logical id.
    fn add_private_routes(&mut self, zone: &str) -> String {
        let (layout, table) = (self.layout, logical_id("PrivateRoutes", zone));
        self.add_named(&table, "RouteTable", json!({"VpcId": reference(VPC)}));
        if let Some(nat) = layout.nat_zones().iter().min_by_key(|it| it.name != zone) {
            self.add_default_route(&table, false, "NatGatewayId", &logical_id("NatGateway", &nat.name));
        }
        if layout.settings.has_ipv6 && !layout.settings.is_isolated {
            self.add_default_route(&table, true, "EgressOnlyInternetGatewayId", "EgressGateway");
        }
        table
    }

    fn add_nat(&mut self, zone: &str) {
        let address = logical_id("NatAddress", zone);
        // The gateway cannot be detached while an address is mapped, so this orders the deletion too.
        self.add_named(&address, "EIP", json!({"Domain": "vpc"}))["DependsOn"] = json!(["GatewayAttachment"]);
        let properties = json!({"AllocationId": {"Fn::GetAtt": [address, "AllocationId"]}, "SubnetId": reference(&logical_id("PublicSubnet", zone))});
        self.add_named(&logical_id("NatGateway", zone), "NatGateway", properties);
    }

    fn add_endpoint(&mut self, name: &str, service: &EndpointService) {
        let (layout, id) = (self.layout, logical_id("Endpoint", &name.replace('.', "-")));
        let each = |what: &str, zones: Vec<&Zone>| {
            Value::from_iter(zones.iter().map(|it| reference(&logical_id(what, &it.name))))
        };
        let mut properties = json!({"VpcId": reference(VPC), "ServiceName": service.name});
        if name == GATEWAY_SERVICE {
            properties["VpcEndpointType"] = json!("Gateway");
            properties["RouteTableIds"] = each("PrivateRoutes", layout.zones.iter().collect());
        } else {
            let https = json!({"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443, "CidrIp": layout.settings.range.to_string()});
            let group = json!({"VpcId": reference(VPC), "GroupDescription": "HTTPS to the endpoints, from the VPC", "SecurityGroupIngress": [https]});
            self.add_named("GroupOfEndpoints", "SecurityGroup", group);
            properties["VpcEndpointType"] = json!("Interface");
            properties["PrivateDnsEnabled"] = json!(true);
            properties["SecurityGroupIds"] = json!([reference("GroupOfEndpoints")]);
            properties["SubnetIds"] =
                each("PrivateSubnet", layout.zones.iter().filter(|it| service.zones.contains(&it.name)).collect());
        }
        self.add(&id, "VPCEndpoint", properties);
    }
}
