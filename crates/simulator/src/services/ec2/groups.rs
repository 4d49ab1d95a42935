//! Security groups, placement groups and network interfaces. All are taken to be in the cluster's VPC.

use serde_json::{Value, json};

use super::{filter, has_asked_tags, network::CLUSTER_GROUP, tag_set};
use crate::core::{
    instances::has_nodes,
    state::{State, hash},
    wire::{Call, Reply, fault, list, text_map, texts},
    world::{NetworkInterface, PlacementGroup, SecurityGroup, TextMap},
};

impl State {
    /// The world's, the cluster's and the stack's.
    pub fn security_groups(&self) -> Vec<SecurityGroup> {
        let (cluster, name) = (&self.world.cluster, self.cluster_name());
        let of_cluster = (cluster.status != "absent").then(|| SecurityGroup {
            id: CLUSTER_GROUP.into(),
            name: format!("eks-cluster-sg-{name}"),
            open_from: cluster.admitted_groups.clone(),
            tags: [("aws:eks:cluster-name".into(), name.into())].into(),
            ..SecurityGroup::default()
        });
        let of_stack = self.world.vpc_stack.iter().filter(|it| it.is_standing()).flat_map(|stack| {
            let tags: TextMap = stack
                .tags
                .clone()
                .into_iter()
                .chain([("aws:cloudformation:stack-name".into(), stack.name.clone())])
                .collect();
            let ids = stack.resources.values().filter(|id| id.starts_with("sg-"));
            ids.map(move |id| SecurityGroup {
                id: id.clone(),
                name: stack.name.clone(),
                tags: tags.clone(),
                ..SecurityGroup::default()
            })
        });
        self.world.security_groups.iter().cloned().chain(of_cluster).chain(of_stack).collect()
    }

    pub fn interfaces(&self) -> Vec<NetworkInterface> {
        let (world, name) = (&self.world, self.cluster_name());
        let made = |description: String, groups: Vec<String>| NetworkInterface {
            id: format!("eni-{:017x}", hash(&description)),
            description,
            groups,
            ..NetworkInterface::default()
        };
        let of_stack =
            world.vpc_stack.iter().filter(|it| it.is_standing()).flat_map(|it| it.resources.values()).filter_map(
                |id| match id.split('-').next() {
                    Some("nat") => Some(made(format!("Interface for NAT Gateway {id}"), Vec::new())),
                    Some("vpce") => Some(made(format!("VPC Endpoint Interface {id}"), Vec::new())),
                    _ => None,
                },
            );
        let of_nodes = world.node_groups.iter().filter(|it| has_nodes(it)).map(|it| format!("aws-K8S-{}", it.name));
        let of_cluster = of_nodes
            .chain([format!("Amazon EKS {name}")])
            .filter(|_| world.cluster.status != "absent")
            .map(|it| made(it, vec![CLUSTER_GROUP.into()]));
        let leaked = (0..world.leaked_interfaces).map(|index| NetworkInterface {
            id: format!("eni-{index:017x}"),
            status: "available".into(),
            tags: [("cluster.k8s.amazonaws.com/name".into(), name.into())].into(),
            ..NetworkInterface::default()
        });
        let of_services =
            world.functions.iter().map(|it| it.interface()).chain(world.load_balancers.iter().map(|it| it.interface()));
        world
            .network_interfaces
            .iter()
            .cloned()
            .chain(of_stack)
            .chain(of_cluster)
            .chain(leaked)
            .chain(of_services)
            .collect()
    }

    /// The name of the reply's list, and its items.
    pub(super) fn describe_groups(&self, call: &Call) -> Option<(&'static str, Vec<Value>)> {
        let fits = |name: &str, value: &str| filter(call, name).is_none_or(|values| values.contains(&value));
        let peers = |ids: &[String]| {
            Vec::from_iter(ids.iter().map(|id| json!({"ipProtocol": "-1", "groups": [{"groupId": id}]})))
        };
        let group = |it: SecurityGroup| {
            let ssh = it.ssh_from.iter().map(|_| json!({"ipProtocol": "tcp", "fromPort": 22, "toPort": 22}));
            json!({"groupId": it.id, "groupName": it.name, "vpcId": self.cluster_vpc(), "tagSet": tag_set(&it.tags),
                "ipPermissions": Value::from_iter(ssh.chain(peers(&it.open_from))), "ipPermissionsEgress": peers(&it.open_to)})
        };
        let interface = |it: NetworkInterface| {
            let groups = Value::from_iter(it.groups.iter().map(|id| json!({"groupId": id})));
            json!({"networkInterfaceId": it.id, "description": it.description, "status": it.status, "groupSet": groups, "tagSet": tag_set(&it.tags)})
        };
        let placement = |it: &PlacementGroup| json!({"groupId": format!("pg-{:017x}", hash(&it.name)), "groupName": it.name, "tagSet": tag_set(&it.tags)});
        Some(match call.operation.as_str() {
            "DescribeSecurityGroups" => {
                let is_asked = |it: &SecurityGroup| {
                    fits("group-name", &it.name) && fits("group-id", &it.id) && has_asked_tags(call, &it.tags)
                };
                ("securityGroupInfo", self.security_groups().into_iter().filter(is_asked).map(group).collect())
            }
            "DescribeNetworkInterfaces" => {
                let has_the_group = |it: &NetworkInterface| {
                    filter(call, "group-id").is_none_or(|ids| it.groups.iter().any(|id| ids.contains(&id.as_str())))
                };
                let is_asked = |it: &NetworkInterface| {
                    fits("status", &it.status) && has_the_group(it) && has_asked_tags(call, &it.tags)
                };
                ("networkInterfaceSet", self.interfaces().into_iter().filter(is_asked).map(interface).collect())
            }
            "DescribePlacementGroups" => {
                let asked = self
                    .world
                    .placement_groups
                    .iter()
                    .filter(|it| fits("group-name", &it.name) && has_asked_tags(call, &it.tags));
                ("placementGroupSet", asked.map(placement).collect())
            }
            _ => return None,
        })
    }

    fn is_launched_from(&self, text: &str) -> bool {
        let groups = self.world.node_groups.iter().filter(|_| self.world.cluster.status != "absent");
        groups
            .filter_map(|group| self.template_data(group))
            .any(|data| data.to_string().contains(&format!("\"{text}\"")))
    }

    /// `None` for a call that is about something else.
    pub(super) fn change_groups(&mut self, call: &Call) -> Option<Reply> {
        let (name, id, tags) =
            (call.text("GroupName"), call.text("GroupId"), text_map(&call.request["TagSpecifications"][0]["Tags"]));
        let refuse = |code: &str| Some(fault(400, code, format!("{name}{id}: {code}")));
        match call.operation.as_str() {
            "CreateSecurityGroup" if self.world.security_groups.iter().any(|it| it.name == name) => {
                return refuse("InvalidGroup.Duplicate");
            }
            "CreateSecurityGroup" => {
                let id = format!("sg-{:017x}", hash(name));
                self.world.security_groups.push(SecurityGroup {
                    id: id.clone(),
                    name: name.into(),
                    tags,
                    ..SecurityGroup::default()
                });
                return Some(Ok(json!({"groupId": id})));
            }
            "DeleteSecurityGroup" => {
                let is_named =
                    self.security_groups().iter().any(|it| it.id != id && it.open_from.iter().any(|it| it == id));
                if is_named
                    || self.is_launched_from(id)
                    || self.interfaces().iter().any(|it| it.groups.iter().any(|it| it == id))
                {
                    return refuse("DependencyViolation");
                }
                self.world.security_groups.retain(|it| it.id != id);
            }
            "AuthorizeSecurityGroupIngress" | "AuthorizeSecurityGroupEgress" | "RevokeSecurityGroupIngress" => {
                return Some(self.write_rules(call));
            }
            "CreatePlacementGroup" if self.world.placement_groups.iter().any(|it| it.name == name) => {
                return refuse("InvalidPlacementGroup.Duplicate");
            }
            "CreatePlacementGroup" => self.world.placement_groups.push(PlacementGroup { name: name.into(), tags }),
            "DeletePlacementGroup" if self.is_launched_from(name) => return refuse("InvalidPlacementGroup.InUse"),
            "DeletePlacementGroup" => self.world.placement_groups.retain(|it| it.name != name),
            "DeleteNetworkInterface" => {
                match self.interfaces().into_iter().find(|it| it.id == call.text("NetworkInterfaceId")) {
                    None => return refuse("InvalidNetworkInterfaceID.NotFound"),
                    Some(it) if it.status != "available" => return refuse("InvalidNetworkInterface.InUse"),
                    Some(it) if self.world.network_interfaces.contains(&it) => {
                        self.world.network_interfaces.retain(|other| *other != it)
                    }
                    Some(_) => self.world.leaked_interfaces -= 1,
                }
            }
            _ => return None,
        }
        Some(Ok(json!({})))
    }

    fn write_rules(&mut self, call: &Call) -> Reply {
        let (world, rules) = (&mut self.world, list(&call.request["IpPermissions"]));
        let port = rules.first().and_then(|it| it["FromPort"].as_str());
        let held = match world.security_groups.iter_mut().find(|it| it.id == call.text("GroupId")) {
            Some(group) if call.operation.ends_with("Egress") => &mut group.open_to,
            Some(group) if port == Some("22") => &mut group.ssh_from,
            Some(group) => &mut group.open_from,
            None if call.text("GroupId") == CLUSTER_GROUP
                && world.cluster.status != "absent"
                && port == Some("443") =>
            {
                &mut world.cluster.admitted_groups
            }
            None => return fault(400, "InvalidGroup.NotFound", "The security group does not exist"),
        };
        let sources = rules.iter().flat_map(|it| {
            [&it["Groups"][0]["GroupId"], &it["IpRanges"][0]["CidrIp"], &it["Ipv6Ranges"][0]["CidrIpv6"]]
        });
        let sources: Vec<String> = sources.filter_map(Value::as_str).map(str::to_owned).collect();
        match (call.operation.starts_with("Revoke"), sources.iter().any(|it| held.contains(it))) {
            (true, true) => held.retain(|it| !sources.contains(it)),
            (true, false) => return fault(400, "InvalidPermission.NotFound", "The specified rule does not exist"),
            (false, true) => return fault(400, "InvalidPermission.Duplicate", "It already exists"),
            (false, false) => held.extend(sources),
        }
        Ok(json!({"return": true}))
    }

    /// EC2's objections to a launch with EFA interfaces.
    pub fn check_efa(&self, data: &Value, types: &[&str], zones: usize) -> Result<(), String> {
        let interfaces = list(&data["NetworkInterfaces"]).iter().filter(|it| it["InterfaceType"] == "efa").count();
        let placement = data["Placement"]["GroupName"].as_str().filter(|_| interfaces > 0);
        match () {
            () if types.iter().filter_map(|it| super::instance_types::find(it)).any(|it| it.efa_cards < interfaces) => {
                Err("The instance type does not support that many EFA interfaces".into())
            }
            () if interfaces > 0 && !texts(&data["SecurityGroupIds"]).is_empty() => {
                Err("Network interfaces and instance-level security groups may not be specified together".into())
            }
            () if placement.is_some_and(|name| self.world.placement_groups.iter().all(|it| it.name != name)) => {
                Err("The placement group is unknown".into())
            }
            () if placement.is_some() && zones > 1 => Err("A cluster placement group cannot span zones".into()),
            () => Ok(()),
        }
    }
}
