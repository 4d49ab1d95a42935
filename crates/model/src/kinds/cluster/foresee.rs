//! The cluster that a file would make, so that all the rest can be checked before the control plane is paid for.

use std::collections::BTreeSet;

use super::spec::ControlPlane;
use crate::{
    base::{
        cluster::{ANYWHERE, Cluster, Settings},
        code::Code,
        problem::Problem,
        text::{TextMap, comma_list},
    },
    kinds::network::{REFUSED_ZONE_IDS, Subnet, Vpc},
};

/// Which existing subnets a new control plane goes in. Each filter that is given must match.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SubnetQuery {
    pub vpc: Option<String>,
    pub ids: Vec<String>,
    pub tags: TextMap,
}

fn no_subnet(code: Code, message: String) -> Problem {
    let fix = "Give ids under `vpc.subnets`, or tags in `vpc.subnetTags`, of existing subnets in one VPC and at least two zones. Or name no VPC and no subnets, and fitout creates them.";
    Problem::new(code, "vpc", message, fix).at("vpc")
}

impl SubnetQuery {
    pub fn of(vpc: &Vpc, settings: &ControlPlane) -> Result<Self, Problem> {
        let declared =
            vpc.subnets.private.values().chain(vpc.subnets.public.values()).filter_map(|subnet| subnet.id.clone());
        let ids = if settings.subnet_ids.is_empty() { declared.collect() } else { settings.subnet_ids.clone() };
        match ids.is_empty() && settings.subnet_tags.is_empty() {
            true => Err(no_subnet(Code::MissingField, "the file names no subnets for the control plane".into())),
            false => Ok(Self { vpc: settings.vpc_id.clone(), ids, tags: settings.subnet_tags.clone() }),
        }
    }

    /// `absent` with what the file says of it. What only EKS can choose has a stand-in.
    pub fn foresee(
        &self,
        absent: Cluster,
        version: String,
        settings: &ControlPlane,
        found: &[Subnet],
    ) -> Result<Cluster, Problem> {
        let is_in_a_zone_of_the_file = |subnet: &&Subnet| {
            !self.ids.is_empty()
                || settings.zones.is_empty()
                || settings.zones.contains(&subnet.zone)
                || settings.zones.contains(&subnet.zone_id)
        };
        let (refused, found): (Vec<&Subnet>, Vec<&Subnet>) = found
            .iter()
            .filter(is_in_a_zone_of_the_file)
            .partition(|subnet| REFUSED_ZONE_IDS.contains(&subnet.zone_id.as_str()));
        if let Some(Subnet { id, zone_id, .. }) = refused.iter().find(|subnet| self.ids.contains(&subnet.id)) {
            let message = format!("{id} is in {zone_id}, where EKS puts no control plane");
            let fix = "List the other subnets in `vpc.controlPlaneSubnetIDs`.";
            return Err(Problem::new(Code::InvalidValue, "vpc", message, fix).at("vpc"));
        }
        let missing = comma_list(self.ids.iter().filter(|id| found.iter().all(|subnet| subnet.id != **id)));
        let (vpcs, zones): (BTreeSet<&String>, BTreeSet<&String>) =
            found.iter().map(|subnet| (&subnet.vpc, &subnet.zone)).unzip();
        if vpcs.len() > 1 {
            return Err(no_subnet(
                Code::InvalidValue,
                format!("the subnets are in several VPCs: {}", comma_list(vpcs)),
            ));
        }
        if !missing.is_empty() {
            return Err(no_subnet(Code::NoSubnet, format!("no such subnets match: {missing}")));
        }
        if zones.len() < 2 {
            return Err(no_subnet(
                Code::NoSubnet,
                format!("EKS needs subnets in two zones, and those that match are in {}", zones.len()),
            ));
        }
        Ok(Cluster {
            version,

            ipv6: settings.ipv6,
            accepts_access_entries: settings.authentication_mode != "CONFIG_MAP",
            vpc_id: vpcs.into_iter().next().cloned().unwrap_or_default(),

            subnet_ids: found.iter().map(|subnet| subnet.id.clone()).collect(),
            public_cidrs: settings.public_access.then(|| match &settings.public_cidrs[..] {
                [] => vec![ANYWHERE.into()],
                stated => stated.to_vec(),
            }),
            settings: Settings { private_access: settings.private_access, ..Settings::default() },
            ..absent.with_stand_ins()
        })
    }
}
