//! EC2's network calls: the VPC, its subnets and routes, security groups and key pairs.

use serde_json::{Value, json};

use crate::{
    core::{
        state::{State, hash},
        wire::{Call, Fault, Reply, fault, list, text_map, texts},
        world::{KeyPair, SecurityGroup, Subnet},
    },
    services::ec2::{filter, has_asked_tags, tag_set},
};

pub const CLUSTER_GROUP: &str = "sg-0123456789abcdef0";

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
            .collect()
    }

    pub fn control_plane_subnets(&self) -> Vec<String> {
        let own = self.subnets().into_iter().filter(|subnet| subnet.of_control_plane);
        self.world.cluster.subnet_ids.clone().unwrap_or_else(|| own.map(|subnet| subnet.id).collect())
    }

    pub fn has_private_endpoint(&self) -> bool {
        self.world.cluster.endpoint_private_access.unwrap_or(self.world.cluster.kubernetes_api == "unreachable")
    }

    pub fn reaches(&self, subnet: &Subnet, service: &str) -> bool {
        subnet.route != "none" || self.world.vpc_endpoints.iter().any(|has| has == service)
    }

    pub fn has_way_out(&self, subnet: &Subnet) -> bool {
        match subnet.route.as_str() {
            "internet" => {
                // An address that EC2 assigns could be anywhere, so only the widest ranges hold it.
                let is_wide = |range: &String| {
                    range.rsplit('/').next().and_then(|it| it.parse().ok()).is_some_and(|bits: u8| bits < 8)
                };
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
            fits("subnet-id", &it.id)
                && fits("vpc-id", &self.world.cluster.vpc_id)
                && has_asked_tags(call, &tags_of(it))
        });
        let subnet = |it: Subnet| {
            json!({
                "subnetId": it.id, "vpcId": self.world.cluster.vpc_id, "availabilityZone": it.zone, "availabilityZoneId": it.zone_id, "cidrBlock": it.cidr, "availableIpAddressCount": it.free_addresses,
                "mapPublicIpOnLaunch": it.map_public_ip.unwrap_or(it.route == "internet"), "tagSet": tag_set(&tags_of(&it)),
            })
        };
        let table = |it: Subnet| {
            let way = if it.route == "internet" { ("gatewayId", "igw-1") } else { ("natGatewayId", "nat-1") };
            let out = (it.route != "none")
                .then(|| json!({"destinationCidrBlock": "0.0.0.0/0", way.0: way.1, "state": "active"}));
            json!({"routeTableId": it.id.replace("subnet-", "rtb-"), "associationSet": [{"subnetId": it.id, "main": false}], "routeSet": [{"destinationCidrBlock": "10.0.0.0/16", "gatewayId": "local"}, out]})
        };
        let group = |it: &SecurityGroup| {
            let rules: Vec<Value> =
                it.ssh_from.iter().map(|_| json!({"ipProtocol": "tcp", "fromPort": 22, "toPort": 22})).collect();
            json!({"groupId": it.id, "groupName": it.name, "ipPermissions": rules, "tagSet": tag_set(&it.tags)})
        };
        let world = &self.world;
        Some(match call.operation.as_str() {
            "DescribeSubnets" => ("subnetSet", subnets.map(subnet).collect()),
            "DescribeRouteTables" => ("routeTableSet", subnets.map(table).collect()),
            "DescribeVpcs" => ("vpcSet", vec![json!({"vpcId": self.world.cluster.vpc_id, "cidrBlock": "10.0.0.0/16"})]),
            "DescribeVpcEndpoints" => (
                "vpcEndpointSet",
                world
                    .vpc_endpoints
                    .iter()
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
            "DescribeSecurityGroups" => (
                "securityGroupInfo",
                world
                    .security_groups
                    .iter()
                    .filter(|it| fits("group-name", &it.name) && has_asked_tags(call, &it.tags))
                    .map(group)
                    .collect(),
            ),
            "DescribeNetworkInterfaces" => (
                "networkInterfaceSet",
                (0..world.leaked_interfaces)
                    .map(|index| json!({"networkInterfaceId": format!("eni-{index:017x}")}))
                    .collect(),
            ),
            _ => return None,
        })
    }

    pub fn delete_security_group(&mut self, id: &str) -> Reply {
        let mut in_use = self
            .world
            .node_groups
            .iter()
            .filter(|_| self.world.cluster.status != "absent")
            .filter_map(|group| self.template_data(group));
        if in_use.any(|data| texts(&data["SecurityGroupIds"]).contains(&id)) {
            return fault(400, "DependencyViolation", format!("resource {id} has a dependent object"));
        }
        self.world.security_groups.retain(|it| it.id != id);
        Ok(json!({"return": true}))
    }

    pub fn change_network(&mut self, call: &Call) -> Reply {
        let (world, tags) = (&mut self.world, text_map(&call.request["TagSpecifications"][0]["Tags"]));
        let taken = |is_taken: bool, code: &str| -> Result<(), Fault> {
            if is_taken { fault(400, code, "It already exists") } else { Ok(()) }
        };
        match call.operation.as_str() {
            "ImportKeyPair" => {
                let name = call.text("KeyName");
                taken(world.key_pairs.iter().any(|it| it.name == name), "InvalidKeyPair.Duplicate")?;
                world.key_pairs.push(KeyPair { name: name.into(), tags });
                Ok(json!({"keyName": name}))
            }
            "CreateSecurityGroup" => {
                let (name, id) = (call.text("GroupName"), format!("sg-{:017x}", hash(call.text("GroupName"))));
                taken(world.security_groups.iter().any(|it| it.name == name), "InvalidGroup.Duplicate")?;
                world.security_groups.push(SecurityGroup {
                    id: id.clone(),
                    name: name.into(),
                    tags,
                    ssh_from: Vec::new(),
                });
                Ok(json!({"groupId": id}))
            }
            _ => {
                let Some(group) = world.security_groups.iter_mut().find(|it| it.id == call.text("GroupId")) else {
                    return fault(400, "InvalidGroup.NotFound", "The security group does not exist");
                };
                taken(!group.ssh_from.is_empty(), "InvalidPermission.Duplicate")?;
                let sources = list(&call.request["IpPermissions"]).iter().flat_map(|it| {
                    [&it["Groups"][0]["GroupId"], &it["IpRanges"][0]["CidrIp"], &it["Ipv6Ranges"][0]["CidrIpv6"]]
                });
                group.ssh_from = sources.filter_map(Value::as_str).map(str::to_owned).collect();
                Ok(json!({"return": true}))
            }
        }
    }
}
