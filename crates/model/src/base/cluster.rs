//! The cluster that a run is about, as EKS shows it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::{
    arn::{Partition, RoleArn},
    ownership::Owner,
    status::Issue,
    text::TextMap,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    pub name: String,
    pub region: String,
    pub account: String,
    pub partition: Partition,
    pub arn: String,
    pub status: ControlPlaneStatus,
    pub version: String,
    pub endpoint: String,
    /// PEM, in base64.
    pub certificate_authority: Option<String>,
    pub issuer: Option<String>,
    pub ipv6: bool,
    pub auto_mode: bool,
    pub accepts_access_entries: bool,
    #[serde(default)]
    pub ignores_aws_auth: bool,
    pub vpc_id: String,
    pub security_group: Option<String>,
    pub service_cidr: Option<String>,
    pub subnet_ids: Vec<String>,
    /// The addresses that may reach the public endpoint, or `None` if there is no public endpoint.
    pub public_cidrs: Option<Vec<String>>,
    #[serde(default)]
    pub role: Option<RoleArn>,
    #[serde(default)]
    pub tags: TextMap,
    #[serde(default)]
    pub deletion_protection: bool,
    /// Unix seconds. It tells a cluster from an earlier one of the same name.
    #[serde(default)]
    pub created_at: Option<i64>,
    /// The function through which its Kubernetes API is called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relay: Option<String>,
    /// By id, what a plan called each part of its VPC before that existed.
    #[serde(default, skip_serializing_if = "TextMap::is_empty")]
    pub stand_ins: TextMap,
    #[serde(skip)]
    pub issues: Vec<Issue>,
    #[serde(skip)]
    pub settings: Settings,
}

/// What only a comparison with the file needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub private_access: bool,
    /// EKS keeps them while the public endpoint is off.
    pub public_cidrs: Vec<String>,
    pub log_types: Vec<String>,
    pub key_arn: Option<String>,
    pub authentication_mode: Option<String>,
    pub support_type: Option<String>,
    pub security_groups: Vec<String>,
    pub zonal_shift: bool,
    pub auto_mode: AutoMode,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AutoMode {
    pub enabled: bool,
    /// The built-in ones.
    pub node_pools: BTreeSet<String>,
    pub node_role: Option<RoleArn>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum ControlPlaneStatus {
    #[default]
    #[serde(rename = "")]
    Absent,
    Pending,
    Creating,
    Active,
    Updating,
    Deleting,
    Failed,
    /// One that EKS has added since this release. It is waited out.
    #[strum(serialize = "in an unrecognised status")]
    Unrecognised,
}

impl Cluster {
    pub fn owner(&self) -> Owner {
        Owner::new(&self.region, &self.name)
    }

    pub fn issuer_host_and_path(&self) -> &str {
        self.issuer.as_deref().unwrap_or_default().trim_start_matches("https://")
    }

    pub fn oidc_provider_arn(&self) -> String {
        format!("arn:{}:iam::{}:oidc-provider/{}", self.partition, self.account, self.issuer_host_and_path())
    }

    /// Stands for a control plane that does not exist.
    pub fn absent(name: &str, region: &str, account: &str) -> Self {
        let partition = Partition::of_region(region);
        let arn = format!("arn:{partition}:eks:{region}:{account}:cluster/{name}");
        Self { name: name.into(), region: region.into(), account: account.into(), partition, arn, ..Self::default() }
    }

    /// With stand-ins for what only EKS can choose, for a plan that is made before the cluster is.
    pub fn with_stand_ins(&self) -> Self {
        Self {
            endpoint: "https://ENDPOINT".into(),
            certificate_authority: Some("CERTIFICATE-AUTHORITY".into()),
            issuer: Some("https://ISSUER".into()),
            security_group: Some("CLUSTER-SECURITY-GROUP".into()),
            service_cidr: Some("SERVICE-CIDR".into()),
            ..self.clone()
        }
    }

    /// The values for which `with_stand_ins` has others. One that it lacks is empty.
    pub fn chosen_by_eks(&self) -> [&str; 5] {
        let [authority, group, cidr] = [&self.certificate_authority, &self.security_group, &self.service_cidr]
            .map(|it| it.as_deref().unwrap_or_default());
        [&self.endpoint, self.issuer_host_and_path(), authority, group, cidr]
    }

    /// Whether its endpoint answers from anywhere.
    pub fn is_open(&self) -> bool {
        self.public_cidrs.iter().flatten().any(|range| range == ANYWHERE)
    }

    pub fn exists(&self) -> bool {
        self.status != ControlPlaneStatus::Absent
    }

    pub fn command_to_admit(&self, principal: &str, policy: &str) -> String {
        format!(
            "aws eks associate-access-policy --region {} --cluster-name {} --principal-arn {principal} \
         --access-scope type=cluster --policy-arn {}",
            self.region,
            self.name,
            self.partition.access_policy(policy)
        )
    }

    pub fn is_home_of(&self, role: &RoleArn) -> bool {
        *role.partition() == self.partition && role.account() == self.account
    }

    #[cfg(test)]
    pub fn example() -> Self {
        Self {
            issuer: Some("https://oidc.example/id/DEMO".into()),
            ..Self::absent("demo", "us-east-1", "111122223333")
        }
    }
}

pub const ANYWHERE: &str = "0.0.0.0/0";
