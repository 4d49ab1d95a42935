//! Updates of the control plane's settings.

use serde_json::Value;

use super::{in_use, invalid};
use crate::core::{
    state::State,
    wire::{Call, Reply, list, texts},
    world::{Cluster, ClusterUpdate},
};

const TYPES: [&str; 7] = [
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
        self.zonal_shift = request["zonalShiftConfig"]["enabled"].as_bool().unwrap_or(self.zonal_shift);
        self.deletion_protection = request["deletionProtection"].as_bool().unwrap_or(self.deletion_protection);
    }
}
