//! What the file says of a VPC that does not exist yet.

use ipnet::Ipv4Net;
use strum::Display;

use crate::{base::code::Code, file::fields::Fields};

/// Those under `vpc`.
pub const NEW_VPC_FIELDS: [&str; 4] = ["autoAllocateIPv6", "cidr", "hostnameType", "nat"];
const NAMING_FIELDS: [&str; 4] = ["controlPlaneSubnetIDs", "id", "subnetTags", "subnets"];
/// eksctl's.
const DEFAULT_RANGE: Ipv4Net = Ipv4Net::new_assert(std::net::Ipv4Addr::new(192, 168, 0, 0), 16);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Nat {
    Single,
    HighlyAvailable,
    Disable,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewVpc {
    pub range: Ipv4Net,
    pub nat: Nat,
    /// Names or ids. Empty leaves the choice to fitout.
    pub zones: Vec<String>,
    pub has_ipv6: bool,
    pub hostname_type: Option<&'static str>,
    /// With no public subnets and no way to the internet.
    pub is_isolated: bool,
    pub skips_endpoints: bool,
    pub more_endpoints: Vec<String>,
    /// Those of [`NEW_VPC_FIELDS`] that the file has.
    pub stated: Vec<&'static str>,
}

/// `None` if the file names a VPC or subnets. One that is named by an empty variable counts, so that a pipeline's
/// mistake builds no second network.
pub fn read_new_vpc(fields: &Fields) -> Option<NewVpc> {
    if NAMING_FIELDS.iter().any(|key| fields.node("vpc").and_then(|it| it.get(key)).is_some_and(|it| !it.is_empty())) {
        return None;
    }
    let mut it = NewVpc {
        range: DEFAULT_RANGE,
        nat: Nat::Single,
        zones: fields.list("availabilityZones", "Write a list of zones."),
        has_ipv6: false,
        hostname_type: None,
        is_isolated: false,
        skips_endpoints: false,
        more_endpoints: Vec::new(),
        stated: Vec::new(),
    };
    fields.part_of("kubernetesNetworkConfig", |network| {
        it.has_ipv6 = network.filled("ipFamily").is_some_and(|it| it.eq_ignore_ascii_case("IPv6"));
    });
    fields.part_of("privateCluster", |private| read_isolation(private, &mut it));
    fields.part_of("vpc", |vpc| read_shape(vpc, &mut it));
    fields.part_of("kubernetesNetworkConfig", |network| {
        let services = network.filled("serviceIPv4CIDR").and_then(|it| it.parse::<Ipv4Net>().ok());
        if let Some(services) = services.filter(|services| it.range.contains(services) || services.contains(&it.range))
        {
            let message = format!("{services} overlaps the VPC's range, {}", it.range);
            network.problem(Code::ConflictingFields, "serviceIPv4CIDR", message, "Change it, or `vpc.cidr`.");
        }
    });
    it.nat = if it.is_isolated { Nat::Disable } else { it.nat };
    Some(it)
}

fn read_isolation(private: &Fields, it: &mut NewVpc) {
    const FIX: &str = "List services as their endpoints are named, such as logs or autoscaling.";
    (it.is_isolated, it.skips_endpoints) = (private.is_on("enabled"), private.is_on("skipEndpointCreation"));
    it.more_endpoints = private.list("additionalEndpointServices", FIX);
    let is_a_name = |name: &str| name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c));
    for name in it.more_endpoints.iter().filter(|name| !is_a_name(name)) {
        private.problem(Code::InvalidValue, "additionalEndpointServices", format!("`{name}` is not a service"), FIX);
    }
    if it.skips_endpoints {
        private.excludes("skipEndpointCreation", &["additionalEndpointServices"]);
    }
}

fn read_shape(vpc: &Fields, it: &mut NewVpc) {
    it.stated = NEW_VPC_FIELDS.into_iter().filter(|key| vpc.has(key)).collect();
    let range = vpc.parsed("cidr", "Write a range from /16 to /24, such as 10.10.0.0/16.", |text| {
        let range = text.parse::<Ipv4Net>().ok().filter(|it| (16..=24).contains(&it.prefix_len()));
        range.map(|it| it.trunc()).ok_or(format!("`{text}` is not a range for a VPC"))
    });
    it.range = range.unwrap_or(it.range);
    let modes = [("Single", Nat::Single), ("HighlyAvailable", Nat::HighlyAvailable), ("Disable", Nat::Disable)];
    let nat = vpc.section("nat", |nat| nat.choice("gateway", &modes));
    if it.is_isolated && nat.is_some_and(|it| it != Nat::Disable) {
        let fix =
            "Remove it. For a private endpoint with NAT, use `vpc.clusterEndpoints` in place of `privateCluster`.";
        vpc.problem(Code::ConflictingFields, "nat", "a `privateCluster` has no NAT gateway", fix);
    }
    it.nat = nat.unwrap_or(it.nat);
    it.has_ipv6 |= vpc.is_on("autoAllocateIPv6");
    it.hostname_type = vpc.choice("hostnameType", &["ip-name", "resource-name"].map(|name| (name, name)));
    for key in ["controlPlaneSecurityGroupIDs", "securityGroup"].into_iter().filter(|key| vpc.has(key)) {
        let fix = "Name that VPC's subnets under `vpc.subnets`, or remove the group.";
        vpc.problem(
            Code::ConflictingFields,
            key,
            "the file names no subnets, and a new VPC has none of your security groups",
            fix,
        );
    }
}
