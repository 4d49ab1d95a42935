//! The control plane's settings.

use serde_json::{Value, json};

use super::{Importer, compact};
use crate::base::cluster::{ANYWHERE, Cluster};

/// EKS picks one of these when none is given.
const USUAL_SERVICE_RANGES: [&str; 2] = ["10.100.0.0/16", "172.20.0.0/16"];

impl Importer<'_> {
    pub fn control_plane(&mut self) -> Value {
        let cluster @ Cluster { settings, .. } = self.cluster;
        let is_public = cluster.public_cidrs.is_some();
        let endpoints = json!({"publicAccess": is_public, "privateAccess": settings.private_access});
        let has_logs = !settings.log_types.is_empty();
        let days = has_logs.then(|| self.seen.logs.group.try_ask(()).present()?.days).flatten();
        let logging = compact(json!({"enableTypes": settings.log_types, "logRetentionInDays": days}));
        let range = cluster.service_cidr.as_deref().filter(|it| !cluster.ipv6 && !USUAL_SERVICE_RANGES.contains(it));
        let support = settings.support_type.as_ref().filter(|it| *it != "EXTENDED");
        json!({
            "vpc": compact(json!({
                "controlPlaneSubnetIDs": cluster.subnet_ids,
                "controlPlaneSecurityGroupIDs": settings.security_groups,
                "clusterEndpoints": settings.private_access.then_some(endpoints),
                "publicAccessCIDRs": cluster.public_cidrs.as_ref().filter(|all| **all != [ANYWHERE]),
            })),
            "kubernetesNetworkConfig": compact(json!({"ipFamily": cluster.ipv6.then_some("IPv6"), "serviceIPv4CIDR": range})),
            "cloudWatch": has_logs.then(|| json!({"clusterLogging": logging})),
            "secretsEncryption": compact(json!({"keyARN": settings.key_arn})),
            "upgradePolicy": compact(json!({"supportType": support})),
            "zonalShiftConfig": compact(json!({"enabled": settings.zonal_shift})),
            "deletionProtection": cluster.deletion_protection,
            "autoModeConfig": settings.auto_mode.enabled.then(|| self.auto_mode()),
        })
    }

    fn auto_mode(&mut self) -> Value {
        let live = &self.cluster.settings.auto_mode;
        let role = self.unless_ours(live.node_role.as_ref().filter(|_| !live.node_pools.is_empty()));
        let mut section = compact(json!({"enabled": true, "nodeRoleARN": role}));
        // There are two built-in pools, and both are the default.
        if live.node_pools.len() < 2 {
            section["nodePools"] = json!(live.node_pools);
        }
        section
    }
}
