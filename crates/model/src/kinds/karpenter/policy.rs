//! What Karpenter's controller may do. It can create and delete only what carries this cluster's tags.

use serde_json::{Value, json};

use crate::base::{
    arn::RoleArn,
    cluster::Cluster,
    configuration::overlaid,
    policy::{allow, document, on, when},
};

pub fn controller_policy(cluster: &Cluster, node_roles: &[RoleArn], queue_arn: Option<String>) -> Value {
    let Cluster { partition, region, account, name, .. } = cluster;
    let ec2 =
        |kinds: &str| Vec::from_iter(kinds.split(' ').map(|kind| format!("arn:{partition}:ec2:{region}:*:{kind}/*")));
    let profiles = [format!("arn:{partition}:iam::{account}:instance-profile/*")];
    // `whose` is RequestTag or ResourceTag. Karpenter marks what it makes with the pool or the class that it is for.
    let tagged = |whose: &str, marker: &str| {
        json!({
            "StringEquals": {format!("aws:{whose}/kubernetes.io/cluster/{name}"): "owned"},
            "StringLike": {format!("aws:{whose}/{marker}"): "*"},
        })
    };
    let of_a_pool = |whose: &str| tagged(whose, "karpenter.sh/nodepool");
    let of_a_class = |whose: &str| {
        let in_region = json!({"StringEquals": {format!("aws:{whose}/topology.kubernetes.io/region"): region}});
        overlaid(&tagged(whose, "karpenter.k8s.aws/ec2nodeclass"), &in_region)
    };
    let made = ec2("fleet instance launch-template network-interface spot-instances-request volume");
    let mut used = ec2("capacity-reservation placement-group security-group subnet");
    used.extend(["image", "snapshot"].map(|kind| format!("arn:{partition}:ec2:{region}::{kind}/*")));
    let at_creation =
        json!({"StringEquals": {"ec2:CreateAction": ["CreateFleet", "CreateLaunchTemplate", "RunInstances"]}});
    let only_its_own_keys = json!({"ForAllValues:StringEquals": {"aws:TagKeys": ["Name", "eks:eks-cluster-name", "karpenter.sh/nodeclaim"]}});
    let passes = |key: &str, values: Value| json!({"StringEquals": {key: values}});
    let statements = [
        on(&used, allow("ec2:CreateFleet RunInstances")),
        when(
            of_a_pool("ResourceTag"),
            on(&ec2("launch-template"), allow("ec2:CreateFleet DeleteLaunchTemplate RunInstances")),
        ),
        when(of_a_pool("RequestTag"), on(&made, allow("ec2:CreateFleet CreateLaunchTemplate RunInstances"))),
        when(overlaid(&of_a_pool("RequestTag"), &at_creation), on(&made, allow("ec2:CreateTags"))),
        when(overlaid(&of_a_pool("ResourceTag"), &only_its_own_keys), on(&ec2("instance"), allow("ec2:CreateTags"))),
        when(of_a_pool("ResourceTag"), on(&ec2("instance"), allow("ec2:TerminateInstances"))),
        when(
            passes("iam:PassedToService", json!(["ec2.amazonaws.com", "ec2.amazonaws.com.cn"])),
            on(&Vec::from_iter(node_roles.iter().map(ToString::to_string)), allow("iam:PassRole")),
        ),
        when(of_a_class("RequestTag"), on(&profiles, allow("iam:CreateInstanceProfile"))),
        when(
            of_a_class("ResourceTag"),
            on(
                &profiles,
                allow(
                    "iam:AddRoleToInstanceProfile DeleteInstanceProfile RemoveRoleFromInstanceProfile TagInstanceProfile",
                ),
            ),
        ),
        // EC2 creates this role, as the caller, for an account's first Spot instance.
        when(passes("iam:AWSServiceName", json!("spot.amazonaws.com")), allow("iam:CreateServiceLinkedRole")),
        when(
            passes("aws:RequestedRegion", json!(region)),
            allow(
                "ec2:DescribeAvailabilityZones DescribeCapacityReservations DescribeImages DescribeInstances
                 DescribeInstanceStatus DescribeInstanceTypeOfferings DescribeInstanceTypes DescribeLaunchTemplates
                 DescribePlacementGroups DescribeSecurityGroups DescribeSpotPriceHistory DescribeSubnets",
            ),
        ),
        when(
            passes("arc-zonal-shift:ResourceIdentifier", json!(cluster.arn)),
            allow("arc-zonal-shift:GetManagedResource"),
        ),
        on(std::slice::from_ref(&cluster.arn), allow("eks:DescribeCluster")),
        on(&[format!("arn:{partition}:ssm:{region}::parameter/aws/service/*")], allow("ssm:GetParameter")),
        allow("iam:GetInstanceProfile ListInstanceProfiles pricing:GetProducts"),
    ];
    let of_the_queue = queue_arn.map(|arn| on(&[arn], allow("sqs:DeleteMessage GetQueueUrl ReceiveMessage")));
    document(statements.into_iter().chain(of_the_queue).collect())
}
