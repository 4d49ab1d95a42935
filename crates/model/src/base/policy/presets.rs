//! The permissions behind eksctl's preset flags, and the other policies that fitout writes itself.

use serde_json::{Value, json};

use super::document;
use crate::base::arn::{Partition, PolicyArn, RoleArn};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Preset {
    AutoScaler,
    AwsLoadBalancerController,
    CertManager,
    EbsCsiController,
    EfsCsiController,
    ExternalDns,
    ImageBuilder,
    AppMesh,
    AppMeshPreview,
    CloudWatch,
    Efs,
    Fsx,
    XRay,
}

pub enum Grant {
    Managed(PolicyArn),
    Inline(Value),
}

impl Preset {
    /// `withAddonPolicies`, by flag.
    pub const FOR_NODES: [(&'static str, Self); 13] = [
        ("albIngress", Self::AwsLoadBalancerController),
        ("appMesh", Self::AppMesh),
        ("appMeshPreview", Self::AppMeshPreview),
        ("autoScaler", Self::AutoScaler),
        ("awsLoadBalancerController", Self::AwsLoadBalancerController),
        ("certManager", Self::CertManager),
        ("cloudWatch", Self::CloudWatch),
        ("ebs", Self::EbsCsiController),
        ("efs", Self::Efs),
        ("externalDNS", Self::ExternalDns),
        ("fsx", Self::Fsx),
        ("imageBuilder", Self::ImageBuilder),
        ("xRay", Self::XRay),
    ];

    /// `wellKnownPolicies`.
    pub const FOR_PODS: [Self; 7] = [
        Self::AutoScaler,
        Self::AwsLoadBalancerController,
        Self::CertManager,
        Self::EbsCsiController,
        Self::EfsCsiController,
        Self::ExternalDns,
        Self::ImageBuilder,
    ];

    pub fn flag(self) -> &'static str {
        match self {
            Self::AutoScaler => "autoScaler",
            Self::AwsLoadBalancerController => "awsLoadBalancerController",
            Self::CertManager => "certManager",
            Self::EbsCsiController => "ebsCSIController",
            Self::EfsCsiController => "efsCSIController",
            Self::ExternalDns => "externalDNS",
            Self::ImageBuilder => "imageBuilder",
            Self::AppMesh => "appMesh",
            Self::AppMeshPreview => "appMeshPreview",
            Self::CloudWatch => "cloudWatch",
            Self::Efs => "efs",
            Self::Fsx => "fsx",
            Self::XRay => "xRay",
        }
    }

    pub fn grant(self, partition: &Partition) -> Grant {
        let managed = |name: &str| Grant::Managed(partition.managed_policy(name));
        let inline = |statements: Vec<Value>| Grant::Inline(document(statements));
        let change_records =
            || on(&[format!("arn:{partition}:route53:::hostedzone/*")], allow("route53:ChangeResourceRecordSets"));
        match self {
            Self::ImageBuilder => managed("AmazonEC2ContainerRegistryPowerUser"),
            Self::EbsCsiController => managed("service-role/AmazonEBSCSIDriverPolicy"),
            Self::AwsLoadBalancerController => inline(load_balancer_controller(partition)),
            Self::CloudWatch => managed("CloudWatchAgentServerPolicy"),
            Self::AppMesh | Self::AppMeshPreview => inline(vec![
                allow(if self == Self::AppMesh { "appmesh:*" } else { "appmesh-preview:*" }),
                allow(
                    "route53:ChangeResourceRecordSets CreateHealthCheck DeleteHealthCheck GetHealthCheck UpdateHealthCheck
                     servicediscovery:CreateService DeleteService DeregisterInstance GetInstance GetInstancesHealthStatus
                       GetOperation GetService ListInstances ListNamespaces ListServices RegisterInstance
                       UpdateInstanceCustomHealthStatus",
                ),
            ]),
            Self::Efs => inline(vec![allow(
                "ec2:CreateNetworkInterface DeleteNetworkInterface DescribeNetworkInterfaceAttribute
                   DescribeNetworkInterfaces DescribeSubnets ModifyNetworkInterfaceAttribute
                 elasticfilesystem:*",
            )]),
            Self::Fsx => inline(vec![
                allow("fsx:*"),
                on(&[format!("arn:{partition}:iam::*:role/aws-service-role/*")], allow("iam:AttachRolePolicy CreateServiceLinkedRole PutRolePolicy")),
            ]),
            Self::XRay => inline(vec![allow("xray:GetSamplingRules GetSamplingStatisticSummaries GetSamplingTargets PutTelemetryRecords PutTraceSegments")]),
            Self::AutoScaler => inline(vec![allow(
                "autoscaling:DescribeAutoScalingGroups DescribeAutoScalingInstances DescribeLaunchConfigurations
                   DescribeScalingActivities DescribeTags SetDesiredCapacity TerminateInstanceInAutoScalingGroup
                 ec2:DescribeImages DescribeInstanceTypes DescribeLaunchTemplateVersions
                   GetInstanceTypesFromInstanceRequirements
                 eks:DescribeNodegroup",
            )]),
            Self::ExternalDns => inline(vec![
                change_records(),
                allow("route53:ListHostedZones ListResourceRecordSets ListTagsForResource"),
            ]),
            Self::CertManager => inline(vec![
                change_records(),
                on(&[format!("arn:{partition}:route53:::change/*")], allow("route53:GetChange")),
                allow("route53:ListHostedZonesByName ListResourceRecordSets"),
            ]),
            Self::EfsCsiController => {
                let tagged = |key: &str| json!({"StringLike": {format!("aws:{key}/efs.csi.aws.com/cluster"): "true"}});
                inline(vec![
                    allow("elasticfilesystem:DescribeAccessPoints DescribeFileSystems"),
                    when(tagged("RequestTag"), allow("elasticfilesystem:CreateAccessPoint TagResource")),
                    when(tagged("ResourceTag"), allow("elasticfilesystem:DeleteAccessPoint")),
                ])
            }
        }
    }
}

/// AWS has no managed CNI policy for IPv6. From v1.22.1 the CNI also reads subnets and security groups.
pub fn cni_ipv6(partition: &Partition) -> Value {
    document(vec![
        allow(
            "ec2:AssignIpv6Addresses DescribeInstances DescribeInstanceTypes DescribeNetworkInterfaces
               DescribeSecurityGroups DescribeSubnets DescribeTags",
        ),
        on(&[format!("arn:{partition}:ec2:*:*:network-interface/*")], allow("ec2:CreateTags")),
    ])
}

/// Lets a Pod Identity role chain into an association's `targetRoleARN`.
pub fn assume_target(target: &RoleArn) -> Value {
    document(vec![on(&[target.to_string()], allow("sts:AssumeRole TagSession"))])
}

fn load_balancer_controller(partition: &Partition) -> Vec<Value> {
    const REQUESTED: &str = "aws:RequestTag/elbv2.k8s.aws/cluster";
    const PRESENT: &str = "aws:ResourceTag/elbv2.k8s.aws/cluster";
    let elb = |resources: &str| -> Vec<String> {
        resources.split_whitespace().map(|each| format!("arn:{partition}:elasticloadbalancing:*:*:{each}")).collect()
    };
    let security_groups = [format!("arn:{partition}:ec2:*:*:security-group/*")];
    let balancers = elb("targetgroup/*/* loadbalancer/net/*/* loadbalancer/app/*/*");
    let listeners = elb("listener/net/*/*/* listener/app/*/*/* listener-rule/net/*/*/* listener-rule/app/*/*/*");
    let its_own = || json!({"Null": {PRESENT: "false"}});
    let its_own_but_not_the_marker = || json!({"Null": {REQUESTED: "true", PRESENT: "false"}});
    let at_creation = |key: &str, actions: Value| json!({"StringEquals": {key: actions}, "Null": {REQUESTED: "false"}});
    vec![
        allow(
            "acm:DescribeCertificate ListCertificates
             cognito-idp:DescribeUserPoolClient
             ec2:AuthorizeSecurityGroupIngress CreateSecurityGroup DescribeAccountAttributes DescribeAddresses
               DescribeAvailabilityZones DescribeCoipPools DescribeInstances DescribeInternetGateways DescribeIpamPools
               DescribeNetworkInterfaces DescribeRouteTables DescribeSecurityGroups DescribeSubnets DescribeTags
               DescribeVpcPeeringConnections DescribeVpcs GetCoipPoolUsage GetSecurityGroupsForVpc
               RevokeSecurityGroupIngress
             elasticloadbalancing:AddListenerCertificates CreateListener CreateRule DeleteListener DeleteRule
               DescribeCapacityReservation DescribeListenerAttributes DescribeListenerCertificates DescribeListeners
               DescribeLoadBalancerAttributes DescribeLoadBalancers DescribeRules DescribeSSLPolicies DescribeTags
               DescribeTargetGroupAttributes DescribeTargetGroups DescribeTargetHealth DescribeTrustStores
               ModifyListener ModifyRule RemoveListenerCertificates SetRulePriorities SetWebAcl
             iam:GetServerCertificate ListServerCertificates
             shield:CreateProtection DeleteProtection DescribeProtection GetSubscriptionState
             waf-regional:AssociateWebACL DisassociateWebACL GetWebACL GetWebACLForResource
             wafv2:AssociateWebACL DisassociateWebACL GetWebACL GetWebACLForResource",
        ),
        when(
            json!({"StringEquals": {"iam:AWSServiceName": "elasticloadbalancing.amazonaws.com"}}),
            allow("iam:CreateServiceLinkedRole"),
        ),
        when(json!({"Null": {REQUESTED: "false"}}), allow("elasticloadbalancing:CreateLoadBalancer CreateTargetGroup")),
        when(
            its_own(),
            allow(
                "ec2:DeleteSecurityGroup
                 elasticloadbalancing:DeleteLoadBalancer DeleteTargetGroup ModifyCapacityReservation ModifyIpPools
                   ModifyListenerAttributes ModifyLoadBalancerAttributes ModifyTargetGroup ModifyTargetGroupAttributes
                   SetIpAddressType SetSecurityGroups SetSubnets",
            ),
        ),
        when(
            at_creation("ec2:CreateAction", json!("CreateSecurityGroup")),
            on(&security_groups, allow("ec2:CreateTags")),
        ),
        when(its_own_but_not_the_marker(), on(&security_groups, allow("ec2:CreateTags DeleteTags"))),
        when(
            at_creation("elasticloadbalancing:CreateAction", json!(["CreateLoadBalancer", "CreateTargetGroup"])),
            on(&balancers, allow("elasticloadbalancing:AddTags")),
        ),
        when(its_own_but_not_the_marker(), on(&balancers, allow("elasticloadbalancing:AddTags RemoveTags"))),
        on(&listeners, allow("elasticloadbalancing:AddTags RemoveTags")),
        on(&elb("targetgroup/*/*"), allow("elasticloadbalancing:DeregisterTargets RegisterTargets")),
    ]
}

/// Allows actions on every resource. An action with no `service:` belongs to the last service named.
pub fn allow(actions: &str) -> Value {
    let mut service = "";
    let qualified = actions.split_whitespace().map(|word| {
        let (named, action) = word.split_once(':').unwrap_or((service, word));
        service = named;
        format!("{service}:{action}")
    });
    json!({"Effect": "Allow", "Action": qualified.collect::<Vec<_>>(), "Resource": "*"})
}

pub fn on(resources: &[String], mut statement: Value) -> Value {
    statement["Resource"] = json!(resources);
    statement
}

pub fn when(condition: Value, mut statement: Value) -> Value {
    statement["Condition"] = condition;
    statement
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_preset_uses_the_partition_and_all_fit_on_one_role() {
        let mut inline_size = 0;
        for preset in Preset::FOR_PODS
            .into_iter()
            .chain(Preset::FOR_NODES.map(|(_, preset)| preset))
            .collect::<std::collections::BTreeSet<_>>()
        {
            let text = match preset.grant(&Partition("aws-cn".into())) {
                Grant::Managed(arn) => arn.to_string(),
                Grant::Inline(document) => {
                    inline_size += document.to_string().len();
                    document.to_string()
                }
            };
            assert!(!text.contains("arn:aws:"), "{text}");
        }
        assert!((5_000..10_240).contains(&inline_size), "{inline_size}");
    }

    #[test]
    fn actions_inherit_the_last_service() {
        assert_eq!(allow("ec2:A B\n eks:C")["Action"], json!(["ec2:A", "ec2:B", "eks:C"]));
    }
}
