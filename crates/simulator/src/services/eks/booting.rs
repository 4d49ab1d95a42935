//! Whether a group's instances can boot and find the cluster, given their template and their network.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::scheduling::parse_configuration;
use crate::{
    core::{
        state::{ROLE_ANNOTATION, State},
        wire::{list, texts},
        world::{NodeGroup, Subnet},
    },
    services::ec2::{instance_types, network::CLUSTER_GROUP},
};

impl State {
    pub fn template_data(&self, group: &NodeGroup) -> Option<&Value> {
        let choice = group.launch_template.as_ref()?;
        Some(&self.template(Some(&choice.name), None)?.version(&choice.version)?.1.data)
    }

    pub fn instance_types_of<'a>(&'a self, group: &'a NodeGroup) -> Vec<&'a str> {
        let in_template = self.template_data(group).and_then(|data| data["InstanceType"].as_str());
        in_template.into_iter().chain(group.instance_types.iter().map(String::as_str)).collect()
    }

    /// vpc-cni gives out IPv6 addresses by prefix, which needs Nitro. It gets its own credentials from a service.
    pub fn can_run_vpc_cni(&self, group: &NodeGroup) -> bool {
        let is_xen = |name: &&str| instance_types::find(name).is_some_and(|it| it.hypervisor == Some("xen"));
        let account = self.world.service_accounts.iter().find(|it| it.name == "aws-node");
        let service = match self.association("kube-system", "aws-node") {
            Some(_) => Some("eks-auth"),
            None => account.and_then(|it| it.annotations.get(ROLE_ANNOTATION)).map(|_| "sts"),
        };
        !(self.world.cluster.ip_family == "ipv6" && self.instance_types_of(group).iter().any(is_xen))
            && service.is_none_or(|service| self.subnets_of(group).iter().all(|subnet| self.reaches(subnet, service)))
    }

    pub fn subnets_of(&self, group: &NodeGroup) -> Vec<Subnet> {
        self.subnets().into_iter().filter(|subnet| group.subnets.contains(&subnet.id)).collect()
    }

    pub fn can_reach_the_cluster(&self, group: &NodeGroup) -> bool {
        let data = self.template_data(group).unwrap_or(&Value::Null);
        let of_interfaces = list(&data["NetworkInterfaces"]).iter().flat_map(|it| texts(&it["Groups"]));
        let groups: Vec<&str> = texts(&data["SecurityGroupIds"]).into_iter().chain(of_interfaces).collect();
        let user_data = STANDARD.decode(data["UserData"].as_str().unwrap_or_default()).unwrap_or_default();
        let user_data = String::from_utf8_lossy(&user_data);
        let is_mime = user_data.starts_with("MIME-Version");
        let boots = match group.ami_type.split('_').next() {
            // EKS adds nothing to a custom image's user data.
            Some("CUSTOM") => ["bootstrap.sh", "apiServerEndpoint", "api-server", "Start-EKSBootstrap.ps1"]
                .iter()
                .any(|join| user_data.contains(join)),
            Some("BOTTLEROCKET") => !is_mime,
            Some("WINDOWS") => user_data.is_empty() || user_data.starts_with("<powershell>"),
            Some("AL2023") => user_data.is_empty() || (is_mime && !user_data.contains("/etc/eks/bootstrap.sh")),
            _ => user_data.is_empty() || is_mime,
        };
        // Naming any security group stops EKS adding the cluster's.
        boots
            && data["MetadataOptions"]["HttpEndpoint"] != "disabled"
            && (groups.is_empty() || groups.contains(&CLUSTER_GROUP))
            && self.subnets_of(group).iter().all(|subnet| self.has_way_out(subnet))
    }

    /// With custom networking, the CNI does not start on a node whose ENIConfig is missing.
    pub fn has_eni_configs(&self, group: &NodeGroup) -> bool {
        let values = self
            .addon("vpc-cni")
            .and_then(|cni| parse_configuration(cni.configuration_values.as_deref()?))
            .unwrap_or_default();
        let label = values["env"]["ENI_CONFIG_LABEL_DEF"].as_str().unwrap_or("k8s.amazonaws.com/eniConfig");
        let exists = |subnet: &Subnet| {
            let name = if label.ends_with("kubernetes.io/zone") {
                &subnet.zone
            } else {
                group.labels.get(label).map_or("default", String::as_str)
            };
            self.world.eni_configs.contains_key(name)
                || (values["eniConfig"]["create"] == true && values["eniConfig"]["subnets"].get(name).is_some())
        };
        values["env"]["AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"] != "true" || self.subnets_of(group).iter().all(exists)
    }
}
