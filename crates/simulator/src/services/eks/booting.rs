//! Whether a group's instances can boot and find the cluster, given their template and their network.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::scheduling::parse_configuration;
use crate::{
    core::{
        state::State,
        wire::texts,
        world::{NodeGroup, Subnet},
    },
    services::ec2::network::CLUSTER_GROUP,
};

impl State {
    pub fn template_data(&self, group: &NodeGroup) -> Option<&Value> {
        let choice = group.launch_template.as_ref()?;
        Some(&self.template(Some(&choice.name), None)?.version(&choice.version)?.1.data)
    }

    fn subnets_of(&self, group: &NodeGroup) -> Vec<Subnet> {
        self.subnets().into_iter().filter(|subnet| group.subnets.contains(&subnet.id)).collect()
    }

    pub fn can_reach_the_cluster(&self, group: &NodeGroup) -> bool {
        let data = self.template_data(group).unwrap_or(&Value::Null);
        let groups = texts(&data["SecurityGroupIds"]);
        let user_data = STANDARD.decode(data["UserData"].as_str().unwrap_or_default()).unwrap_or_default();
        let user_data = String::from_utf8_lossy(&user_data);
        let is_mime = user_data.starts_with("MIME-Version");
        let boots = match group.ami_type.split('_').next() {
            // EKS adds nothing to a custom image's user data.
            Some("CUSTOM") => {
                ["bootstrap.sh", "apiServerEndpoint", "api-server"].iter().any(|join| user_data.contains(join))
            }
            Some("BOTTLEROCKET") => !is_mime,
            Some("AL2023") => user_data.is_empty() || (is_mime && !user_data.contains("/etc/eks/bootstrap.sh")),
            _ => user_data.is_empty() || is_mime,
        };
        // Naming any security group stops EKS adding the cluster's.
        boots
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
