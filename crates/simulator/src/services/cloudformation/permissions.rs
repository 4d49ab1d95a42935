//! What CloudFormation calls in EC2 with its caller's rights, from the handlers in its resource schemas. Those for
//! properties that a VPC's template has no use for are left out.

use serde_json::Value;

use crate::core::principal::Permission;

/// A type, and what creating and deleting one take.
const HANDLERS: [(&str, &str, &str); 13] = [
    ("VPC", "CreateTags CreateVpc DescribeVpcAttribute DescribeVpcs ModifyVpcAttribute", "DeleteVpc DescribeVpcs"),
    ("Subnet", "CreateSubnet CreateTags DescribeSubnets ModifySubnetAttribute", "DeleteSubnet DescribeSubnets"),
    (
        "InternetGateway",
        "CreateInternetGateway CreateTags DescribeInternetGateways",
        "DeleteInternetGateway DescribeInternetGateways",
    ),
    ("VPCGatewayAttachment", "AttachInternetGateway DescribeVpnGateways", "DetachInternetGateway DescribeVpnGateways"),
    (
        "EgressOnlyInternetGateway",
        "CreateEgressOnlyInternetGateway CreateTags DescribeEgressOnlyInternetGateways",
        "DeleteEgressOnlyInternetGateway DeleteTags DescribeEgressOnlyInternetGateways",
    ),
    ("VPCCidrBlock", "AssociateVpcCidrBlock DescribeVpcs", "DescribeVpcs DisassociateVpcCidrBlock"),
    ("EIP", "AllocateAddress CreateTags DescribeAddresses", "DescribeAddresses DisassociateAddress ReleaseAddress"),
    ("NatGateway", "CreateNatGateway CreateTags DescribeNatGateways", "DeleteNatGateway DescribeNatGateways"),
    ("RouteTable", "CreateRouteTable CreateTags DescribeRouteTables", "DeleteRouteTable DescribeRouteTables"),
    ("Route", "CreateRoute DescribeNetworkInterfaces DescribeRouteTables", "DeleteRoute DescribeRouteTables"),
    (
        "SubnetRouteTableAssociation",
        "AssociateRouteTable DescribeRouteTables",
        "DescribeRouteTables DisassociateRouteTable",
    ),
    (
        "SecurityGroup",
        "AuthorizeSecurityGroupEgress AuthorizeSecurityGroupIngress CreateSecurityGroup CreateTags RevokeSecurityGroupEgress",
        "DeleteSecurityGroup DescribeInstances DescribeSecurityGroups",
    ),
    (
        "VPCEndpoint",
        "CreateTags CreateVpcEndpoint DescribeVpcEndpoints",
        "DeleteTags DeleteVpcEndpoints DescribeVpcEndpoints",
    ),
];

pub fn needed_for(template: &Value, deletes: bool) -> Vec<Permission> {
    let resources = || template["Resources"].as_object().into_iter().flat_map(|it| it.values());
    let used =
        HANDLERS.into_iter().filter(|(kind, ..)| resources().any(|it| it["Type"] == format!("AWS::EC2::{kind}")));
    let actions = used
        .flat_map(|(_, create, delete)| if deletes { delete } else { create }.split(' '))
        .map(|it| format!("ec2:{it}"));
    // Private DNS is a hosted zone.
    let of_dns = resources()
        .any(|it| it["Properties"]["PrivateDnsEnabled"] == true)
        .then(|| "route53:AssociateVPCWithHostedZone".to_owned());
    actions
        .chain(of_dns)
        .map(|it| Permission::new(&it, "*").with("aws:CalledViaFirst", Some("cloudformation.amazonaws.com")))
        .collect()
}
