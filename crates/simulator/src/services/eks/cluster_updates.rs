//! Updates of the control plane's settings.

use serde_json::Value;

use super::{in_use, invalid};
use crate::{
    core::{
        state::State,
        wire::{Call, Fault, Reply, list, texts},
        world::{Cluster, ClusterUpdate, Role},
    },
    services::eks::credentials::trusts,
};

const TYPES: [&str; 8] = [
    "computeConfig",
    "logging",
    "resourcesVpcConfig",
    "accessConfig",
    "upgradePolicy",
    "zonalShiftConfig",
    "deletionProtection",
    "encryptionConfig",
];

impl State {
    pub(super) fn update_cluster(&mut self, call: &Call) -> Reply {
        let (cluster, request) = (&self.world.cluster, &call.request);
        if cluster.update.is_some() || cluster.status != "ACTIVE" {
            return in_use("Cannot update the cluster, because it currently has an update in progress");
        }
        if TYPES.iter().filter(|it| request.get(it).is_some()).count() != 1 {
            return invalid("Only one type of update can be allowed.");
        }
        if let Some(mode) =
            request["accessConfig"]["authenticationMode"].as_str().filter(|it| *it != cluster.authentication_mode)
        {
            let step = (cluster.authentication_mode.as_str(), mode);
            if ![("CONFIG_MAP", "API_AND_CONFIG_MAP"), ("API_AND_CONFIG_MAP", "API")].contains(&step) {
                return invalid(format!("Unsupported authentication mode update from {} to {mode}", step.0));
            }
        }
        if request.get("encryptionConfig").is_some() && cluster.key_arn.is_some() {
            return invalid("Encryption is already enabled on the cluster");
        }
        self.check_auto_mode(request, cluster.role_arn.as_deref().unwrap_or_default(), &cluster.authentication_mode)?;
        if request["computeConfig"]["nodeRoleArn"]
            .as_str()
            .zip(cluster.auto_mode_role.as_ref())
            .is_some_and(|(new, old)| new != old)
        {
            return invalid("The nodeRoleArn cannot be changed after the compute capability is enabled");
        }
        let (original, shown) = (cluster.clone(), self.describe_cluster(call));
        self.world.cluster.configure(request);
        let result = self.describe_cluster(call);
        self.world.cluster = original;
        if result == shown {
            return invalid("Cluster is already at the desired configuration");
        }
        let vpc = &result["cluster"]["resourcesVpcConfig"];
        if vpc["endpointPublicAccess"] == false && vpc["endpointPrivateAccess"] == false {
            return invalid("Private and public endpoint access cannot both be false");
        }
        let (id, seconds) = (self.start_update(call), self.draw("cluster-update", (20.0, 300.0)));
        let (version, fails) = (self.version().into(), self.world.behaviour.cluster_updates_fail);
        let cluster = &mut self.world.cluster;
        (cluster.status, cluster.active_after_seconds) =
            ("UPDATING".into(), Some(self.world.clock - self.began + seconds));
        cluster.update = Some(ClusterUpdate { id: id.clone(), version, fails, settings: Some(request.clone()) });
        self.describe_update(call, &id)
    }

    /// `role` is the cluster's. One that the world does not list is taken to be fit.
    pub(super) fn check_auto_mode(&self, request: &Value, role: &str, authentication_mode: &str) -> Result<(), Fault> {
        let compute = &request["computeConfig"];
        let others =
            [&request["storageConfig"]["blockStorage"], &request["kubernetesNetworkConfig"]["elasticLoadBalancing"]];
        if others.iter().any(|it| it["enabled"] != compute["enabled"]) {
            return invalid(
                "For EKS Auto Mode, compute, block storage and load balancing must all be enabled or all be disabled",
            );
        }
        let has =
            |role: &Role, name: &str| role.policies.iter().any(|it| it.ends_with(&format!("/AmazonEKS{name}Policy")));
        let is_fit = |role: &Role| {
            trusts(role, "eks.amazonaws.com", &["sts:TagSession"], None)
                && ["Compute", "BlockStorage", "LoadBalancing", "Networking"].iter().all(|it| has(role, it))
        };
        let node_role = compute["nodeRoleArn"].as_str();
        match () {
            () if compute["enabled"] != true => Ok(()),
            () if authentication_mode == "CONFIG_MAP" => {
                invalid("EKS Auto Mode is only supported with the authentication mode API or API_AND_CONFIG_MAP")
            }
            () if list(&compute["nodePools"]).is_empty() != node_role.is_none() => {
                invalid("nodePools and nodeRoleArn must be given together")
            }
            () if node_role.is_some_and(|it| self.visible_role(it).is_none()) => {
                invalid("The provided node role does not exist")
            }
            () if self.role(role).is_some_and(|it| !is_fit(it)) => {
                invalid("The cluster's permissions do not allow EKS Auto Mode")
            }
            () => Ok(()),
        }
    }
}

impl Cluster {
    /// Takes the settings that a request to create or update it has.
    pub(super) fn configure(&mut self, request: &Value) {
        let (vpc, text) = (&request["resourcesVpcConfig"], |value: &Value| value.as_str().map(str::to_owned));
        self.endpoint_public_access = vpc["endpointPublicAccess"].as_bool().or(self.endpoint_public_access);
        self.endpoint_private_access = vpc["endpointPrivateAccess"].as_bool().or(self.endpoint_private_access);
        if vpc["publicAccessCidrs"].is_array() {
            self.public_access_cidrs = Some(texts(&vpc["publicAccessCidrs"]).into_iter().map(str::to_owned).collect());
        }
        for setup in list(&request["logging"]["clusterLogging"]) {
            let (named, types) = (texts(&setup["types"]), self.log_types.get_or_insert_default());
            types.retain(|it| !named.contains(&it.as_str()));
            types.extend(named.into_iter().filter(|_| setup["enabled"] == true).map(str::to_owned));
            types.sort();
        }
        self.key_arn = text(&request["encryptionConfig"][0]["provider"]["keyArn"]).or(self.key_arn.take());
        self.support_type = text(&request["upgradePolicy"]["supportType"]).or(self.support_type.take());
        self.authentication_mode =
            text(&request["accessConfig"]["authenticationMode"]).unwrap_or(self.authentication_mode.clone());
        if let Some(compute) = request.get("computeConfig") {
            (self.auto_mode, self.auto_mode_role) = (compute["enabled"] == true, text(&compute["nodeRoleArn"]));
            self.auto_mode_pools = texts(&compute["nodePools"]).into_iter().map(str::to_owned).collect();
        }
        self.zonal_shift = request["zonalShiftConfig"]["enabled"].as_bool().unwrap_or(self.zonal_shift);
        self.deletion_protection = request["deletionProtection"].as_bool().unwrap_or(self.deletion_protection);
    }
}
