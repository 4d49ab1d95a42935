//! A new VPC's zones and subnets, cut as eksctl cuts them.

use ipnet::Ipv4Net;

use super::spec::Nat;
use crate::{
    base::{
        code::Code,
        problem::Problem,
        text::{comma_list, pascal_case},
    },
    kinds::{
        network::{Exit, NetworkReads, REFUSED_ZONE_IDS, Subnet, Zone},
        node_group::NodeGroup,
        vpc::{isolation::ALWAYS, spec::NewVpc},
    },
};

/// Its logical id in the stack, which stands in for its id until it has one.
pub const VPC: &str = "NewVpc";
const MAX_ZONES: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub settings: NewVpc,
    pub zones: Vec<Zone>,
}

/// Such as `PrivateSubnetUsEast1a`.
pub fn logical_id(what: &str, zone: &str) -> String {
    format!("{what}{}", pascal_case(zone))
}

fn refusal(message: String, fix: &str) -> Problem {
    Problem::new(Code::InvalidValue, "vpc", message, fix).at("availabilityZones")
}

impl Layout {
    /// The same file in the same account always gets the same zones. `offers` has, for each group, the zones of each of its instance types.
    pub fn choose(
        settings: &NewVpc,
        region: &str,
        all: &[Zone],
        groups: &[NodeGroup],
        offers: &[Vec<Vec<String>>],
    ) -> Result<Self, Problem> {
        let mut usable: Vec<&Zone> = all.iter().filter(|it| !REFUSED_ZONE_IDS.contains(&it.id.as_str())).collect();
        usable.sort();
        let fix = format!(
            "List 2 to {MAX_ZONES} of {} in `availabilityZones`.",
            comma_list(usable.iter().map(|it| &it.name))
        );
        let of_groups = groups.iter().flat_map(|it| &it.availability_zones).filter(|_| settings.zones.is_empty());
        let mut zones: Vec<&Zone> = Vec::new();
        for name in settings.zones.iter().chain(of_groups) {
            let zone = usable.iter().find(|it| it.name == *name || it.id == *name);
            let zone =
                zone.ok_or_else(|| refusal(format!("{name} is no zone in which EKS puts a control plane"), &fix))?;
            zones.extend((!zones.contains(zone)).then_some(zone));
        }
        if settings.zones.is_empty() {
            let lacking =
                |zone: &Zone, types: &[Vec<String>]| types.iter().filter(|it| !it.contains(&zone.name)).count();
            let serves = |zone: &Zone, types: &[Vec<String>]| types.is_empty() || lacking(zone, types) < types.len();
            // As in eksctl.
            let count = if region == "us-east-1" { 2 } else { 3 };
            while zones.len() < count {
                // A group with no zone yet comes first, then groups with none here, then single types.
                let faults = |zone: &&&Zone| {
                    let unserved = offers.iter().filter(|it| !serves(zone, it));
                    let homeless = unserved.clone().filter(|it| zones.iter().all(|other| !serves(other, it)));
                    (homeless.count(), unserved.count(), offers.iter().map(|it| lacking(zone, it)).sum::<usize>())
                };
                let Some(best) = usable.iter().filter(|it| !zones.contains(it)).min_by_key(faults) else { break };
                zones.push(best);
            }
            zones.sort();
        }
        match zones.len() {
            2..=MAX_ZONES => Ok(Self { settings: settings.clone(), zones: zones.into_iter().cloned().collect() }),
            count => Err(refusal(format!("a VPC for EKS cannot have {count} zones"), &fix)),
        }
    }

    /// The public ones take the first blocks, and the private ones the next. Each has its logical id as its id.
    pub fn subnets(&self) -> Vec<Subnet> {
        let NewVpc { range, nat, is_isolated, .. } = &self.settings;
        let blocks =
            range.subnets(range.prefix_len() + if self.zones.len() <= 4 { 3 } else { 4 }).into_iter().flatten();
        let places =
            [true, false].into_iter().flat_map(|is_public| self.zones.iter().map(move |zone| (is_public, zone)));
        let subnet = |((is_public, zone), block): ((bool, &Zone), Ipv4Net)| Subnet {
            id: logical_id(if is_public { "PublicSubnet" } else { "PrivateSubnet" }, &zone.name),
            vpc: VPC.into(),
            name: None,
            zone: zone.name.clone(),
            zone_id: zone.id.clone(),
            cidr: block.to_string(),
            assigns_public_addresses: is_public,
            exit: match nat {
                _ if is_public => Exit::InternetGateway,
                Nat::Disable => Exit::None,
                Nat::Single | Nat::HighlyAvailable => Exit::Other,
            },
            free_addresses: None,
        };
        places.zip(blocks).map(subnet).filter(|it| !(*is_isolated && it.is_public())).collect()
    }

    /// The zones that have a NAT gateway.
    pub fn nat_zones(&self) -> &[Zone] {
        match self.settings.nat {
            Nat::Disable => &[],
            Nat::Single => self.zones.get(..1).unwrap_or_default(),
            Nat::HighlyAvailable => &self.zones,
        }
    }

    /// Answers what planning would ask EC2 of the VPC.
    pub fn stand_in_for(&self, seen: &mut NetworkReads) {
        let has_endpoints = self.settings.is_isolated && !self.settings.skips_endpoints;
        // The stack gets `eks-auth` whenever a node needs it.
        let services = ALWAYS.into_iter().chain(["eks-auth"]).filter(|_| has_endpoints);
        seen.subnets.answer((), Ok(Some(self.subnets())));
        seen.cidr.answer((), Ok(Some(self.settings.range.to_string())));
        seen.endpoints.answer((), Ok(Some(services.map(|it| format!(".{it}")).collect())));
    }
}
