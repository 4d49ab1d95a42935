//! The cluster's VPC: its subnets and their ways out, and what SSH needs.

use base64::{Engine, engine::general_purpose::STANDARD};
use fitout_model::{
    base::{call::CallError, text::TextMap},
    engine::questions::Answer,
    kinds::{
        cluster::SubnetQuery,
        network::{Exit, Subnet},
        node_group::{DesiredKey, LiveSecurityGroup, tag_specification},
    },
};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    Tag,
    query::{Items, filters, parameters},
};
use crate::{clients::xml::Element, environment::Aws, error::missing};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SubnetItem {
    subnet_id: String,
    vpc_id: String,
    availability_zone: String,
    #[serde(default)]
    availability_zone_id: String,
    #[serde(default)]
    cidr_block: String,
    map_public_ip_on_launch: bool,
    available_ip_address_count: Option<u32>,
    #[serde(default)]
    tag_set: Items<Tag>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RouteTable {
    route_table_id: String,
    association_set: Items<TableUse>,
    route_set: Items<Route>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TableUse {
    subnet_id: String,
    main: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Route {
    destination_cidr_block: String,
    gateway_id: String,
    state: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Vpc {
    cidr_block: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Endpoint {
    service_name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Key {
    key_name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SecurityGroup {
    group_id: String,
    #[serde(default)]
    ip_permissions: Items<IgnoredAny>,
    #[serde(default)]
    ip_permissions_egress: Element,
}

fn exit_of(subnet: &str, tables: &[RouteTable]) -> Exit {
    let used_by =
        |is_it: &dyn Fn(&TableUse) -> bool| tables.iter().find(|table| table.association_set.item.iter().any(is_it));
    let Some(table) = used_by(&|it| it.subnet_id == subnet).or(used_by(&|it| it.main)) else { return Exit::Unknown };
    // Some networks split the default route in two.
    let is_default = |route: &&Route| {
        ["0.0.0.0/0", "0.0.0.0/1"].contains(&route.destination_cidr_block.as_str()) && route.state != "blackhole"
    };
    match table.route_set.item.iter().find(is_default) {
        Some(route) if route.gateway_id.starts_with("igw-") => Exit::InternetGateway,
        Some(_) => Exit::Other,
        None => Exit::None,
    }
}

impl SubnetItem {
    fn id(&self) -> String {
        self.subnet_id.clone()
    }
    fn into_subnet(self, tables: &[RouteTable]) -> Subnet {
        Subnet {
            exit: exit_of(&self.subnet_id, tables),
            id: self.subnet_id,
            vpc: self.vpc_id,
            name: self.tag_set.item.into_iter().find(|tag| tag.key == "Name").map(|tag| tag.value),
            zone: self.availability_zone,
            zone_id: self.availability_zone_id,
            cidr: self.cidr_block,
            free_addresses: self.available_ip_address_count,
            assigns_public_addresses: self.map_public_ip_on_launch,
        }
    }
}

impl Aws {
    pub async fn subnets(&self, vpc: &str) -> Result<Vec<Subnet>, CallError> {
        let in_vpc = || filters([("vpc-id", vpc)]);
        let tables = self.ec2_list("DescribeRouteTables", in_vpc(), |it: &RouteTable| it.route_table_id.clone());
        let (mut items, tables) =
            futures::try_join!(self.ec2_list("DescribeSubnets", in_vpc(), SubnetItem::id), tables)?;
        items.sort_by(|a, b| a.subnet_id.cmp(&b.subnet_id));
        Ok(items.into_iter().map(|item| item.into_subnet(&tables)).collect())
    }

    /// By filter, so that an id which does not exist yet is no error.
    pub async fn find_subnets(&self, query: &SubnetQuery) -> Result<Vec<Subnet>, CallError> {
        let tags = query.tags.iter().map(|(key, value)| {
            (format!("tag:{key}"), vec![if value.is_empty() { "*".into() } else { value.clone() }])
        });
        let all =
            [("vpc-id".to_owned(), Vec::from_iter(query.vpc.clone())), ("subnet-id".to_owned(), query.ids.clone())]
                .into_iter()
                .chain(tags);
        let mut request = TextMap::new();
        for (number, (name, values)) in (1..).zip(all.filter(|(_, values)| !values.is_empty())) {
            request.insert(format!("Filter.{number}.Name"), name);
            request.extend((1..).zip(values).map(|(index, value)| (format!("Filter.{number}.Value.{index}"), value)));
        }
        Ok(self
            .ec2_list("DescribeSubnets", request, SubnetItem::id)
            .await?
            .into_iter()
            .map(|item| item.into_subnet(&[]))
            .collect())
    }

    pub(crate) async fn vpc_cidr(&self, vpc: &str) -> Result<String, CallError> {
        let mut vpcs =
            self.ec2_list("DescribeVpcs", filters([("vpc-id", vpc)]), |it: &Vpc| it.cidr_block.clone()).await?;
        vpcs.pop().map(|it| it.cidr_block).ok_or_else(|| missing("ec2", "DescribeVpcs", "the cluster's VPC"))
    }

    pub(crate) async fn vpc_endpoints(&self, vpc: &str) -> Result<Vec<String>, CallError> {
        let name = |it: &Endpoint| it.service_name.clone();
        Ok(self.ec2_list("DescribeVpcEndpoints", filters([("vpc-id", vpc)]), name).await?.iter().map(name).collect())
    }

    pub async fn key_pair(&self, name: &str) -> Answer<()> {
        let keys = self.ec2_list("DescribeKeyPairs", filters([("key-name", name)]), |it: &Key| it.key_name.clone());
        Ok(keys.await?.pop().map(drop))
    }

    pub async fn security_group(&self, vpc: &str, name: &str) -> Answer<LiveSecurityGroup> {
        let filters = filters([("vpc-id", vpc), ("group-name", name)]);
        let mut groups =
            self.ec2_list("DescribeSecurityGroups", filters, |it: &SecurityGroup| it.group_id.clone()).await?;
        Ok(groups.pop().map(|it| LiveSecurityGroup {
            has_rules: !it.ip_permissions.item.is_empty(),
            reaches_itself: it
                .ip_permissions_egress
                .all("item/groups/item/groupId")
                .iter()
                .any(|peer| peer.content() == it.group_id),
            id: it.group_id,
        }))
    }

    pub(crate) async fn import_key(&self, key: &DesiredKey, tags: &TextMap) -> Result<(), CallError> {
        let mut request = parameters([("KeyName", &key.name), ("PublicKeyMaterial", &STANDARD.encode(&key.material))]);
        request.extend(tag_specification(1, "key-pair", tags));
        self.ec2_call("ImportKeyPair", &request).await.map(drop)
    }

    pub(crate) async fn create_placement_group(&self, name: &str, tags: &TextMap) -> Result<(), CallError> {
        let mut request = parameters([("GroupName", name), ("Strategy", "cluster")]);
        request.extend(tag_specification(1, "placement-group", tags));
        self.ec2_call("CreatePlacementGroup", &request).await.map(drop)
    }

    pub(crate) async fn create_security_group(
        &self,
        name: &str,
        vpc: &str,
        purpose: &str,
        tags: &TextMap,
    ) -> Result<(), CallError> {
        let mut request =
            parameters([("GroupName", name), ("VpcId", vpc), ("GroupDescription", &format!("{purpose}, from fitout"))]);
        request.extend(tag_specification(1, "security-group", tags));
        self.ec2_call("CreateSecurityGroup", &request).await.map(drop)
    }

    pub(crate) async fn open_ssh(&self, group_id: &str, sources: &[String]) -> Result<(), CallError> {
        let mut request = parameters([("GroupId", group_id)]);
        for (index, source) in sources.iter().enumerate() {
            let from = match source {
                _ if source.starts_with("sg-") => "Groups.1.GroupId",
                _ if source.contains(':') => "Ipv6Ranges.1.CidrIpv6",
                _ => "IpRanges.1.CidrIp",
            };
            let rule = [("IpProtocol", "tcp"), ("FromPort", "22"), ("ToPort", "22"), (from, source)];
            request.extend(
                rule.map(|(member, value)| (format!("IpPermissions.{}.{member}", index + 1), value.to_owned())),
            );
        }
        self.ec2_call("AuthorizeSecurityGroupIngress", &request).await.map(drop)
    }
}
