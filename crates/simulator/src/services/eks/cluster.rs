//! The control plane.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{in_use, invalid, tags};
use crate::{
    core::{
        state::{State, creation_time},
        wire::{Call, Reply, fault, texts},
        world::{LogGroup, SelfManaged, Update, World, issue},
    },
    services::{ec2::network::CLUSTER_GROUP, eks::credentials::trusts},
};

impl State {
    pub(super) fn describe_cluster(&self, call: &Call) -> Value {
        let cluster = &self.world.cluster;
        let is_up = cluster.status != "CREATING";
        // The simulated API has no TLS, so nothing reads this one as a certificate.
        let own_authority = (is_up && cluster.endpoint.is_none()).then_some("c2ltdWxhdGVkIGF1dGhvcml0eQ==");
        let authority = cluster.certificate_authority.as_deref().or(own_authority);
        json!({"cluster": {
            "name": cluster.name, "arn": self.eks_arn("cluster", ""), "status": self.shown_status(), "version": self.version(), "platformVersion": "eks.1",
            "createdAt": creation_time(cluster.created_at), "tags": cluster.tags, "roleArn": cluster.role_arn.clone().unwrap_or(self.iam_arn("role/cluster-role")),
            "endpoint": is_up.then(|| cluster.endpoint.clone().unwrap_or(format!("{}/kubernetes/{}", call.origin, self.cluster_name()))),
            "certificateAuthority": {"data": authority},
            "identity": is_up.then(|| json!({"oidc": {"issuer": cluster.issuer}})),
            "resourcesVpcConfig": {
                "vpcId": self.cluster_vpc(), "clusterSecurityGroupId": CLUSTER_GROUP,
                "subnetIds": self.control_plane_subnets(),
                "securityGroupIds": cluster.security_group_ids.clone().unwrap_or_default(),
                "endpointPublicAccess": self.has_public_endpoint(),
                "endpointPrivateAccess": self.has_private_endpoint(),
                "publicAccessCidrs": cluster.public_access_cidrs.clone().unwrap_or(vec!["0.0.0.0/0".into()]),
            },
            "logging": {"clusterLogging": Vec::from_iter(cluster.log_types.as_ref().map(|types| json!({"types": types, "enabled": true})))},
            "encryptionConfig": cluster.key_arn.as_ref().map(|key| [json!({"resources": ["secrets"], "provider": {"keyArn": key}})]),
            "upgradePolicy": {"supportType": cluster.support_type.as_deref().unwrap_or("EXTENDED")},
            "kubernetesNetworkConfig": {"ipFamily": cluster.ip_family, "serviceIpv4Cidr": cluster.service_ipv4_cidr.as_deref().unwrap_or("172.20.0.0/16")},
            "accessConfig": {"authenticationMode": cluster.authentication_mode},
            "computeConfig": {"enabled": cluster.auto_mode, "nodePools": cluster.auto_mode_pools, "nodeRoleArn": cluster.auto_mode_role}, "deletionProtection": cluster.deletion_protection, "zonalShiftConfig": {"enabled": cluster.zonal_shift},
        }})
    }

    pub(super) fn create_cluster(&mut self, call: &Call) -> Reply {
        let (request, role) = (&call.request, call.text("roleArn"));
        if self.world.cluster.status != "absent" {
            return in_use(format!("Cluster already exists with name: {}", self.cluster_name()));
        }
        if !(33..=126).contains(&call.text("clientRequestToken").len()) {
            return invalid("The client request token parameter must be between 33 and 126 characters.");
        }
        if !self.visible_role(role).is_some_and(|role| trusts(role, "eks.amazonaws.com", &["sts:AssumeRole"], None)) {
            return invalid(format!(
                "Role with arn: {role}, could not be assumed because it does not exist or the trusted entity is not correct"
            ));
        }
        if call.optional("version").is_some_and(|version| !self.world.offers_version(&version)) {
            return invalid("unsupported Kubernetes version");
        }
        let ids = texts(&request["resourcesVpcConfig"]["subnetIds"]);
        let subnets: Vec<_> = self.subnets().into_iter().filter(|subnet| ids.contains(&subnet.id.as_str())).collect();
        if subnets.len() < ids.len() || subnets.iter().map(|subnet| &subnet.zone).collect::<BTreeSet<_>>().len() < 2 {
            return invalid("Subnets specified must exist and be in at least two different AZs");
        }

        if let Some(subnet) =
            subnets.iter().find(|it| ["use1-az3", "usw1-az2", "cac1-az3"].contains(&it.zone_id.as_str()))
        {
            return fault(
                400,
                "UnsupportedAvailabilityZoneException",
                format!("EKS does not support creating control plane instances in {}", subnet.zone),
            );
        }

        self.check_auto_mode(
            request,
            role,
            request["accessConfig"]["authenticationMode"].as_str().unwrap_or("CONFIG_MAP"),
        )?;
        let active_after = self.world.clock - self.began + self.draw("cluster", (480.0, 600.0));
        let cluster = &mut self.world.cluster;
        (cluster.name, cluster.tags, cluster.role_arn) = (call.optional("name"), tags(call)?, Some(role.into()));
        (cluster.status, cluster.active_after_seconds) = ("CREATING".into(), Some(active_after));
        cluster.created_at = Some(self.world.clock);
        let (vpc, text) = (&request["resourcesVpcConfig"], |value: &Value| value.as_str().map(str::to_owned));
        let list = |value: &Value| value.is_array().then(|| texts(value).into_iter().map(str::to_owned).collect());
        // Nothing of an earlier cluster of this name carries over.
        (cluster.endpoint_public_access, cluster.endpoint_private_access, cluster.public_access_cidrs) =
            Default::default();
        (cluster.log_types, cluster.key_arn, cluster.support_type, cluster.zonal_shift) = Default::default();
        cluster.authentication_mode = "CONFIG_MAP".into();
        (cluster.auto_mode, cluster.auto_mode_pools, cluster.auto_mode_role) = Default::default();
        cluster.configure(request);
        cluster.security_group_ids = list(&vpc["securityGroupIds"]);
        cluster.service_ipv4_cidr = text(&request["kubernetesNetworkConfig"]["serviceIpv4Cidr"]);
        cluster.version = call.optional("version").or(cluster.version.take());
        cluster.subnet_ids = Some(subnets.into_iter().map(|subnet| subnet.id).collect());
        cluster.ip_family = request["kubernetesNetworkConfig"]["ipFamily"].as_str().unwrap_or("ipv4").into();

        if request["accessConfig"]["bootstrapClusterCreatorAdminPermissions"] == false
            && cluster.kubernetes_api == "open"
        {
            cluster.kubernetes_api = "needsAccessEntry".into();
        }
        if request["bootstrapSelfManagedAddons"] != false {
            self.world.self_managed.extend(
                ["vpc-cni", "kube-proxy", "coredns"]
                    .map(|name| SelfManaged { name: name.into(), ..SelfManaged::default() }),
            );
        }
        self.became("Cluster", call.text("name"), "CREATING");
        Ok(self.describe_cluster(call))
    }

    pub(super) fn delete_cluster(&mut self, call: &Call) -> Reply {
        if self.world.cluster.deletion_protection {
            return invalid("The cluster has deletion protection enabled");
        }
        if !self.world.node_groups.is_empty() || !self.world.fargate_profiles.is_empty() {
            return in_use("Cluster has nodegroups attached");
        }
        if !self.world.capabilities.is_empty() {
            return in_use("Cluster has capabilities attached");
        }
        let gone_after = self.world.clock - self.began + self.draw("cluster", (120.0, 300.0));
        (self.world.cluster.status, self.world.cluster.active_after_seconds) = ("DELETING".into(), Some(gone_after));
        Ok(self.describe_cluster(call))
    }

    pub fn finish_cluster_work(&mut self) {
        let (name, world) = (self.cluster_name().to_owned(), &mut self.world);
        world.cluster.active_after_seconds = None;
        if world.cluster.status == "DELETING" {
            (world.cluster.status, world.cluster.tags, world.cluster.role_arn) =
                ("absent".into(), Default::default(), None);
            (
                world.addons,
                world.access_entries,
                world.pod_identity_associations,
                world.service_accounts,
                world.self_managed,
            ) = Default::default();
            (world.updates, world.insights_refresh, world.cluster.admitted_groups, world.cluster.auto_mode_role) =
                Default::default();
            return self.became("Cluster", &name, "DELETED");
        }
        world.cluster.status = "ACTIVE".into();
        if let Some(update) = world.cluster.update.take() {
            update.settings.iter().filter(|_| !update.fails).for_each(|request| world.cluster.configure(request));
            world.cluster.version = if update.fails { world.cluster.version.take() } else { Some(update.version) };
            self.end_update(
                &update.id,
                update.fails.then(|| issue("IpNotAvailable", "The subnets have no free addresses")),
            );
        }
        self.world.open_log_group(Some(self.world.clock));
        self.world.cluster.auto_mode_role.clone().into_iter().for_each(|role| _ = self.make_entry_for(&role, "EC2"));
        self.became("Cluster", &name, "ACTIVE");
    }

    fn shown_status(&self) -> &str {
        let World { cluster, updates, behaviour, clock, .. } = &self.world;
        let is_just_begun = |it: &Update| {
            it.status == "InProgress"
                && it.version.is_some()
                && it.created_at > self.began
                && *clock < it.created_at + behaviour.cluster_status_lag_seconds
        };
        if updates.iter().any(is_just_begun) { "ACTIVE" } else { &cluster.status }
    }
}

impl World {
    pub(crate) fn open_log_group(&mut self, created_at: Option<f64>) {
        if self.cluster.log_types.as_ref().is_some_and(|types| !types.is_empty()) {
            self.log_group.get_or_insert(LogGroup { created_at, retention_in_days: None });
        }
    }
}
