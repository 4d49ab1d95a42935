//! What the file says of the control plane.

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        arn::{PolicyArn, RoleArn},
        code::Code,
        text::{TextMap, comma_list},
    },
    file::{
        fields::{Fields, parse_flag},
        variables,
    },
    kinds::{
        cluster::auto_mode::{StatedAutoMode, read_auto_mode},
        vpc::{NEW_VPC_FIELDS, NewVpc, read_new_vpc},
    },
};

/// Outside the job in any other run.
pub const CONTROL_PLANE_PATHS: &[&str] = &[
    "accessConfig.authenticationMode",
    "accessConfig.bootstrapClusterCreatorAdminPermissions",
    "autoModeConfig",
    "availabilityZones",
    "iam.vpcResourceControllerPolicy",
    "cloudWatch",
    "iam.serviceRoleARN",
    "iam.serviceRolePermissionsBoundary",
    "kubernetesNetworkConfig",
    "privateCluster",
    "secretsEncryption",
    "upgradePolicy",
    "vpc",
    "zonalShiftConfig",
];

/// With one of these eksctl would create another kind of cluster than fitout can.
const UNSUPPORTED: [&str; 7] = [
    "controlPlaneScalingConfig",
    "kubeAPIServerConfig",
    "kubeControllerManagerConfig",
    "kubeSchedulerConfig",
    "localZones",
    "outpost",
    "remoteNetworkConfig",
];

const LOG_TYPES: [&str; 5] = ["api", "audit", "authenticator", "controllerManager", "scheduler"];
const RETENTION_DAYS: [i32; 22] =
    [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ControlPlane {
    pub vpc_id: Option<String>,
    /// Where it is empty, those of `vpc.subnets` are taken.
    pub subnet_ids: Vec<String>,
    /// An empty value matches any.
    pub subnet_tags: TextMap,
    /// Limits the subnets that are found by their tags.
    pub zones: Vec<String>,
    pub security_groups: Vec<String>,
    pub public_access: bool,
    pub private_access: bool,
    pub public_cidrs: Vec<String>,
    pub log_types: Vec<String>,
    #[serde(skip)]
    pub log_retention: Option<i32>,
    pub key_arn: Option<String>,
    pub authentication_mode: String,
    pub creator_is_admin: bool,
    pub ipv6: bool,
    pub service_cidr: Option<String>,
    pub support_type: Option<String>,
    pub zonal_shift: Option<bool>,
    pub deletion_protection: Option<bool>,
    pub role: Option<RoleArn>,
    pub boundary: Option<PolicyArn>,
    pub lacks_vpc_controller_policy: bool,
    #[serde(skip)]
    pub auto_mode: Option<StatedAutoMode>,
    /// Present if the file names neither a VPC nor subnets.
    #[serde(skip)]
    pub new_vpc: Option<NewVpc>,
    /// The file's sections that a new cluster would lack.
    #[serde(skip)]
    pub unsupported: Vec<&'static str>,
}

pub fn read_control_plane(fields: &Fields) -> ControlPlane {
    let mut it = ControlPlane {
        public_access: true,
        authentication_mode: "API_AND_CONFIG_MAP".into(),
        zones: fields.list("availabilityZones", "Write a list of zones."),
        zonal_shift: fields.section("zonalShiftConfig", |section| section.flag("enabled")),
        deletion_protection: fields.flag("deletionProtection"),
        auto_mode: fields.section("autoModeConfig", read_auto_mode),
        new_vpc: read_new_vpc(fields),
        unsupported: UNSUPPORTED.into_iter().filter(|key| asks_for(fields, key)).collect(),
        ..ControlPlane::default()
    };
    // With no other compute, the cluster would be left with none.
    let has_auto_mode = it.auto_mode.as_ref().is_some_and(|it| it.enabled);
    if fields.has("nodeGroups") && !fields.has("managedNodeGroups") && !fields.has("fargateProfiles") && !has_auto_mode
    {
        it.unsupported.push("nodeGroups");
    }
    fields.section("vpc", |vpc| {
        read_vpc(vpc, &mut it);
        Some(())
    });
    fields.section("privateCluster", |private| {
        if it.new_vpc.is_none() {
            private.outside_the_job(&["additionalEndpointServices"]);
        }
        for key in ["additionalEndpointServices", "skipEndpointCreation"] {
            private.node(key);
        }
        let states_public =
            fields.node("vpc").and_then(|vpc| vpc.get("clusterEndpoints")?.get("publicAccess")).is_some();
        if private.is_on("enabled") && states_public && it.public_access {
            let message = "a private cluster cannot have `vpc.clusterEndpoints.publicAccess`";
            private.problem(Code::ConflictingFields, "enabled", message, "Remove one of the two.");
        }
        private.is_on("enabled").then(|| (it.public_access, it.private_access) = (false, true))
    });

    let read_logging = |logging: &Fields| Some((read_log_types(logging), read_retention(logging)));
    (it.log_types, it.log_retention) =
        fields.section("cloudWatch", |section| section.section("clusterLogging", read_logging)).unwrap_or_default();
    it.key_arn = fields.section("secretsEncryption", |section| {
        section.checked("keyARN", "KMS key ARN", "Write arn:aws:kms:REGION:ACCOUNT:key/ID.", |text| {
            text.starts_with("arn:") && text.contains(":kms:")
        })
    });
    it.support_type = fields
        .section("upgradePolicy", |section| {
            section.choice("supportType", &["STANDARD", "EXTENDED"].map(|name| (name, name)))
        })
        .map(Into::into);
    fields.section("kubernetesNetworkConfig", |network| {
        network.unsupported(&["serviceIPv6CIDR"]);
        let fix = "Write a private range from /12 to /24, such as 172.20.0.0/16.";
        it.service_cidr = network.checked("serviceIPv4CIDR", "range for services", fix, is_service_range);
        it.ipv6 = network.choice("ipFamily", &[("IPv4", false), ("IPv6", true)])?;
        it.ipv6.then(|| network.excludes("ipFamily", &["serviceIPv4CIDR"]))
    });
    fields.part_of("accessConfig", |access| {
        let modes = ["API", "API_AND_CONFIG_MAP", "CONFIG_MAP"].map(|mode| (mode, mode));
        it.authentication_mode =
            access.choice("authenticationMode", &modes).map_or(it.authentication_mode.clone(), Into::into);
        it.creator_is_admin = access.is_on("bootstrapClusterCreatorAdminPermissions");
    });
    fields.part_of("iam", |iam| {
        iam.excludes("serviceRoleARN", &["serviceRolePermissionsBoundary"]);
        it.role = iam.role_arn("serviceRoleARN");
        it.lacks_vpc_controller_policy = iam.flag("vpcResourceControllerPolicy") == Some(false);
        it.boundary = iam.parsed("serviceRolePermissionsBoundary", "Write a policy ARN.", str::parse);
    });
    it
}

fn asks_for(fields: &Fields, key: &'static str) -> bool {
    let switch = fields.node(key).and_then(|section| section.get("enabled")?.text());
    fields.has(key)
        && switch.is_none_or(|text| parse_flag(&variables::fill(text, fields.reader.variables).0) != Ok(false))
}

fn is_service_range(text: &str) -> bool {
    let is_whole_and_private =
        |it: Ipv4Net| it == it.trunc() && it.network().is_private() && it.broadcast().is_private();
    text.parse::<Ipv4Net>().is_ok_and(|it| (12..=24).contains(&it.prefix_len()) && is_whole_and_private(it))
}

fn read_vpc(vpc: &Fields, it: &mut ControlPlane) {
    vpc.node("subnets");
    for key in NEW_VPC_FIELDS {
        if it.new_vpc.is_some() {
            vpc.node(key);
        } else {
            vpc.outside_the_job(&[key]);
        }
    }
    vpc.outside_the_job(&[
        "extraCIDRs",
        "extraIPv6CIDRs",
        "ipv6Cidr",
        "ipv6Pool",
        "manageSharedNodeSecurityGroupRules",
        "sharedNodeSecurityGroup",
    ]);
    vpc.unsupported(&["controlPlaneEgressMode", "controlPlaneOnPrivateSubnets"]);
    it.vpc_id = vpc.text("id");
    it.subnet_ids = vpc.list("controlPlaneSubnetIDs", "Write a list of subnet ids.");
    it.subnet_tags = vpc.text_map("subnetTags", "", |_, _| Ok(()));
    it.security_groups = vpc.list("controlPlaneSecurityGroupIDs", "Write a list of security group ids.");
    it.security_groups.extend(vpc.text("securityGroup"));
    it.public_cidrs = vpc.list("publicAccessCIDRs", "Write a list of address ranges.");
    for range in it.public_cidrs.iter().filter(|range| range.parse::<IpNet>().is_err()) {
        let fix = "Write an address and a length, such as 203.0.113.0/24.";
        vpc.problem(Code::InvalidValue, "publicAccessCIDRs", format!("`{range}` is not an address range"), fix);
    }
    vpc.section("clusterEndpoints", |endpoints| {
        (it.public_access, it.private_access) =
            (endpoints.flag("publicAccess").unwrap_or(true), endpoints.is_on("privateAccess"));
        Some(())
    });
}

/// To eksctl, 0 is the same as none.
fn read_retention(logging: &Fields) -> Option<i32> {
    let days = logging.number("logRetentionInDays", 0, 3653).filter(|days| *days > 0)?;
    if !RETENTION_DAYS.contains(&days) {
        logging.problem(
            Code::InvalidValue,
            "logRetentionInDays",
            format!("CloudWatch Logs cannot keep logs for {days} days"),
            format!("Write one of {}.", comma_list(RETENTION_DAYS)),
        );
    }
    RETENTION_DAYS.contains(&days).then_some(days)
}

fn read_log_types(logging: &Fields) -> Vec<String> {
    let fix = format!("List any of {}, or `all`.", comma_list(LOG_TYPES));
    let types: Vec<String> = logging.list("enableTypes", &fix);
    if types.iter().any(|name| name == "all" || name == "*") {
        return LOG_TYPES.map(String::from).into();
    }
    for name in types.iter().filter(|name| !LOG_TYPES.contains(&name.as_str())) {
        logging.problem(Code::InvalidValue, "enableTypes", format!("`{name}` is not a type of log"), &fix);
    }
    types
}
