//! EC2's network calls: zones, VPCs, their subnets, routes and endpoints, and key pairs.

use serde_json::{Value, json};

use crate::{
    core::{
        state::{State, hash},
        wire::{Call, Reply, fault, text_map, texts},
        world::{KeyPair, Subnet, TextMap},
    },
    services::ec2::{filter, has_asked_tags, tag_set},
};

pub const CLUSTER_GROUP: &str = "sg-0123456789abcdef0";

/// Those that can have an endpoint here.
const SERVICES: &str = "autoscaling cloudformation ec2 ecr.api ecr.dkr eks eks-auth elasticfilesystem elasticloadbalancing fsx guardduty-data kms \
    logs monitoring s3 secretsmanager sns sqs ssm ssmmessages sts xray";

impl KeyPair {
    pub(crate) fn id(&self) -> String {
        format!("key-{:017x}", hash(&self.name))
    }
}

impl State {
    /// The control plane's subnets, and then the world's others.
    pub fn subnets(&self) -> Vec<Subnet> {
        if self.world.clock < self.world.behaviour.subnets_after_seconds {
            return Vec::new();
        }
        let cluster = &self.world.cluster;
        let kinds = ["public", "private"].into_iter().filter(|kind| ["both", kind].contains(&cluster.subnets.as_str()));
        let subnet = |kind: &str, zone: char| Subnet {
            zone_id: String::new(),
            vpc: None,
            id: format!("subnet-{kind}-{zone}"),
            name: format!("{kind}-{zone}"),
            zone: format!("{}{zone}", self.region()),
            cidr: format!("10.0.{}.0/24", u32::from(zone) - u32::from('a') + if kind == "public" { 0 } else { 10 }),
            route: if kind == "public" { "internet".into() } else { cluster.private_route.clone() },
            map_public_ip: None,
            of_control_plane: true,
            free_addresses: cluster.free_addresses,
            tags: [(format!("kubernetes.io/role/{}elb", if kind == "public" { "" } else { "internal-" }), "1".into())]
                .into(),
        };
        kinds
            .flat_map(|kind| ['a', 'b', 'c'].map(|zone| subnet(kind, zone)))
            .chain(self.world.subnets.clone())
            .chain(self.world.vpc_stack.iter().filter(|it| it.is_standing()).flat_map(|it| it.subnets.clone()))
            .collect()
    }

    pub fn control_plane_subnets(&self) -> Vec<String> {
        let own = self.subnets().into_iter().filter(|subnet| subnet.of_control_plane);
        self.world.cluster.subnet_ids.clone().unwrap_or_else(|| own.map(|subnet| subnet.id).collect())
    }

    pub fn vpc_of<'s>(&'s self, subnet: &'s Subnet) -> &'s str {
        subnet.vpc.as_ref().unwrap_or(&self.world.cluster.vpc_id)
    }

    pub fn cluster_vpc(&self) -> &str {
        let first = self.world.cluster.subnet_ids.iter().flatten().next();
        let stack = self.world.vpc_stack.as_ref().filter(|it| it.subnets.iter().any(|it| Some(&it.id) == first));
        stack.map_or(&self.world.cluster.vpc_id, |it| &it.vpc_id)
    }

    /// Their ids, by name.
    pub fn zones(&self) -> TextMap {
        let (region, numbers): (_, &[u8]) =
            (self.region(), if self.region() == "us-east-1" { &[6, 1, 2, 4, 3, 5] } else { &[2, 1, 4, 5] });
        let short = if region == "us-east-1" { "use1".to_owned() } else { region.replace('-', "") };
        let usual =
            ('a'..).zip(numbers).map(|(letter, number)| (format!("{region}{letter}"), format!("{short}-az{number}")));
        usual.chain(self.world.zone_ids.clone()).collect()
    }

    fn is_private_by_default(&self) -> bool {
        ["private", "unreachable"].contains(&self.world.cluster.kubernetes_api.as_str())
    }

    pub fn has_public_endpoint(&self) -> bool {
        self.world.cluster.endpoint_public_access.unwrap_or(!self.is_private_by_default())
    }

    pub fn has_private_endpoint(&self) -> bool {
        self.world.cluster.endpoint_private_access.unwrap_or(self.is_private_by_default())
    }

    fn endpoints_of(&self, vpc: &str) -> impl Iterator<Item = &String> {
        let of_stack = self.world.vpc_stack.as_ref().filter(|it| it.vpc_id == vpc);
        of_stack.into_iter().flat_map(|it| &it.endpoints).chain(&self.world.vpc_endpoints)
    }

    pub fn reaches(&self, subnet: &Subnet, service: &str) -> bool {
        subnet.route != "none" || self.endpoints_of(self.vpc_of(subnet)).any(|has| has == service)
    }

    pub fn has_way_out(&self, subnet: &Subnet) -> bool {
        match subnet.route.as_str() {
            "internet" => {
                // An address that EC2 assigns could be anywhere, so only the widest ranges hold it.
                let is_wide = |range: &String| range.parse::<ipnet::IpNet>().is_ok_and(|it| it.prefix_len() < 8);
                let is_admitted = self
                    .world
                    .cluster
                    .public_access_cidrs
                    .as_ref()
                    .is_none_or(|all| all.is_empty() || all.iter().any(is_wide));
                subnet.map_public_ip != Some(false) && (is_admitted || self.has_private_endpoint())
            }
            "none" => {
                self.has_private_endpoint()
                    && ["ec2", "ecr.api", "ecr.dkr", "s3"].iter().all(|it| self.reaches(subnet, it))
            }
            _ => true,
        }
    }

    /// The name of the reply's list, and its items.
    pub fn describe_network(&self, call: &Call) -> Option<(&'static str, Vec<Value>)> {
        let fits = |name: &str, value: &str| filter(call, name).is_none_or(|values| values.contains(&value));
        let subnets = self
            .subnets()
            .into_iter()
            .filter(|it| call.request.get("SubnetIds").is_none_or(|ids| texts(ids).contains(&it.id.as_str())));
        let tags_of = |it: &Subnet| it.tags.clone().into_iter().chain([("Name".to_owned(), it.name.clone())]).collect();
        let subnets = subnets.filter(|it| {
            fits("subnet-id", &it.id) && fits("vpc-id", self.vpc_of(it)) && has_asked_tags(call, &tags_of(it))
        });
        let subnet = |it: Subnet| {
            json!({
                "subnetId": it.id, "vpcId": self.vpc_of(&it), "availabilityZone": it.zone, "availabilityZoneId": it.zone_id, "cidrBlock": it.cidr, "availableIpAddressCount": it.free_addresses,
                "mapPublicIpOnLaunch": it.map_public_ip.unwrap_or(it.route == "internet"), "tagSet": tag_set(&tags_of(&it)),
            })
        };
        let table = |it: Subnet| {
            let way = if it.route == "internet" { ("gatewayId", "igw-1") } else { ("natGatewayId", "nat-1") };
            let out = (it.route != "none")
                .then(|| json!({"destinationCidrBlock": "0.0.0.0/0", way.0: way.1, "state": "active"}));
            json!({"routeTableId": it.id.replace("subnet-", "rtb-"), "associationSet": [{"subnetId": it.id, "main": false}], "routeSet": [{"destinationCidrBlock": "10.0.0.0/16", "gatewayId": "local"}, out]})
        };
        let (world, vpc) = (
            &self.world,
            filter(call, "vpc-id").and_then(|it| it.first().copied()).unwrap_or(&self.world.cluster.vpc_id),
        );
        let range = world.vpc_stack.as_ref().filter(|it| it.vpc_id == vpc).map_or("10.0.0.0/16", |it| &it.cidr);
        let zone = |(name, id)| json!({"zoneName": name, "zoneId": id, "zoneState": "available"});
        let service = |name: String| json!({"serviceId": format!("vpce-svc-{:017x}", hash(&name)), "serviceName": name, "availabilityZoneSet": Vec::from_iter(self.zones().into_keys())});
        let services = SERVICES.split_whitespace().map(|it| format!("com.amazonaws.{}.{it}", self.region()));
        Some(match call.operation.as_str() {
            "DescribeSubnets" => ("subnetSet", subnets.map(subnet).collect()),
            "DescribeRouteTables" => ("routeTableSet", subnets.map(table).collect()),
            "DescribeVpcs" => ("vpcSet", vec![json!({"vpcId": vpc, "cidrBlock": range})]),
            "DescribeAvailabilityZones" => ("availabilityZoneInfo", self.zones().into_iter().map(zone).collect()),
            "DescribeVpcEndpointServices" => {
                ("serviceDetailSet", services.filter(|it| fits("service-name", it)).map(service).collect())
            }
            "DescribeVpcEndpoints" => (
                "vpcEndpointSet",
                self.endpoints_of(vpc)
                    .map(|it| json!({"serviceName": format!("com.amazonaws.{}.{it}", self.region())}))
                    .collect(),
            ),
            "DescribeKeyPairs" => (
                "keySet",
                world
                    .key_pairs
                    .iter()
                    .filter(|it| fits("key-name", &it.name) && has_asked_tags(call, &it.tags))
                    .map(|it| json!({"keyPairId": it.id(), "keyName": it.name, "tagSet": tag_set(&it.tags)}))
                    .collect(),
            ),
            _ => return self.describe_groups(call),
        })
    }

    pub(super) fn import_key(&mut self, call: &Call) -> Reply {
        let name = call.text("KeyName");
        if self.world.key_pairs.iter().any(|it| it.name == name) {
            return fault(400, "InvalidKeyPair.Duplicate", "It already exists");
        }
        self.world
            .key_pairs
            .push(KeyPair { name: name.into(), tags: text_map(&call.request["TagSpecifications"][0]["Tags"]) });
        Ok(json!({"keyName": name}))
    }
}
