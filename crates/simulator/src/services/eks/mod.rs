//! EKS: routing, and what its other modules share.

pub mod addon_lifecycle;
mod addons;
mod booting;
mod capabilities;
pub mod catalogue;
mod cluster;
mod cluster_updates;
mod compute_entries;
pub mod credentials;
mod fargate;
mod group_lifecycle;
mod group_updates;
mod identity;
mod insights;
mod node_groups;
pub mod scheduling;
pub mod upgrades;
mod versions;

use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

use crate::core::{
    state::{EPOCH, State},
    wire::{Call, Fault, Reply, fault, not_simulated, query, route, text_map, texts},
    world::{TextMap, Update},
};

const ROUTES: &str = "
    GET    /clusters/{name} DescribeCluster
    GET    /clusters/{name}/updates/{updateId} DescribeUpdate
    GET    /clusters ListClusters
    POST   /clusters CreateCluster
    DELETE /clusters/{name} DeleteCluster
    POST   /clusters/{name}/update-config UpdateClusterConfig
    POST   /clusters/{clusterName}/encryption-config/associate AssociateEncryptionConfig
    GET    /cluster-versions DescribeClusterVersions
    POST   /clusters/{name}/updates UpdateClusterVersion
    GET    /clusters/{name}/updates ListUpdates
    POST   /clusters/{clusterName}/insights ListInsights
    GET    /clusters/{clusterName}/insights/{id} DescribeInsight
    POST   /clusters/{clusterName}/insights-refresh StartInsightsRefresh
    GET    /clusters/{clusterName}/insights-refresh DescribeInsightsRefresh
    POST   /tags/{resourceArn} TagResource
    GET    /addons/supported-versions DescribeAddonVersions
    GET    /addons/configuration-schemas DescribeAddonConfiguration
    GET    /clusters/{clusterName}/addons ListAddons
    POST   /clusters/{clusterName}/addons CreateAddon
    GET    /clusters/{clusterName}/addons/{addonName} DescribeAddon
    DELETE /clusters/{clusterName}/addons/{addonName} DeleteAddon
    POST   /clusters/{clusterName}/addons/{addonName}/update UpdateAddon
    GET    /clusters/{clusterName}/node-groups ListNodegroups
    POST   /clusters/{clusterName}/node-groups CreateNodegroup
    GET    /clusters/{clusterName}/node-groups/{nodegroupName} DescribeNodegroup
    GET    /clusters/{clusterName}/fargate-profiles ListFargateProfiles
    POST   /clusters/{clusterName}/fargate-profiles CreateFargateProfile
    GET    /clusters/{clusterName}/fargate-profiles/{fargateProfileName} DescribeFargateProfile
    GET    /clusters/{clusterName}/capabilities ListCapabilities
    POST   /clusters/{clusterName}/capabilities CreateCapability
    GET    /clusters/{clusterName}/capabilities/{capabilityName} DescribeCapability
    POST   /clusters/{clusterName}/capabilities/{capabilityName} UpdateCapability
    DELETE /clusters/{clusterName}/capabilities/{capabilityName} DeleteCapability
    GET    /clusters/{clusterName}/pod-identity-associations ListPodIdentityAssociations
    POST   /clusters/{clusterName}/pod-identity-associations CreatePodIdentityAssociation
    GET    /clusters/{clusterName}/pod-identity-associations/{associationId} DescribePodIdentityAssociation
    POST   /clusters/{clusterName}/pod-identity-associations/{associationId} UpdatePodIdentityAssociation
    POST   /clusters/{clusterName}/access-entries CreateAccessEntry
    POST   /clusters/{clusterName}/access-entries/{principalArn} UpdateAccessEntry
    GET    /clusters/{clusterName}/access-entries/{principalArn} DescribeAccessEntry
    GET    /clusters/{clusterName}/access-entries/{principalArn}/access-policies ListAssociatedAccessPolicies
    DELETE /tags/{resourceArn} UntagResource
    DELETE /clusters/{clusterName}/node-groups/{nodegroupName} DeleteNodegroup
    POST   /clusters/{clusterName}/node-groups/{nodegroupName}/update-config UpdateNodegroupConfig
    POST   /clusters/{clusterName}/node-groups/{nodegroupName}/update-version UpdateNodegroupVersion
    DELETE /clusters/{clusterName}/fargate-profiles/{fargateProfileName} DeleteFargateProfile
    DELETE /clusters/{clusterName}/pod-identity-associations/{associationId} DeletePodIdentityAssociation
    GET    /clusters/{clusterName}/access-entries ListAccessEntries
    DELETE /clusters/{clusterName}/access-entries/{principalArn} DeleteAccessEntry
    DELETE /clusters/{clusterName}/access-entries/{principalArn}/access-policies/{policyArn} DisassociateAccessPolicy
    POST   /clusters/{clusterName}/access-entries/{principalArn}/access-policies AssociateAccessPolicy";

pub fn decode(request: &Request<Bytes>) -> Option<(String, Value)> {
    let (operation, mut members) = route(ROUTES, request, request.uri().path())?;
    if let Some(preserve) = members.get_mut("preserve") {
        *preserve = (*preserve == "true").into();
    }
    if let Some(keys) = members.get_mut("tagKeys") {
        *keys = query(request).map(|(_, key)| key).collect();
    }
    members.extend(serde_json::from_slice::<serde_json::Map<_, _>>(request.body()).unwrap_or_default());
    Some((operation, members.into()))
}

fn invalid<T>(message: impl Into<String>) -> Result<T, Fault> {
    fault(400, "InvalidParameterException", message)
}

fn in_use<T>(message: impl Into<String>) -> Result<T, Fault> {
    fault(409, "ResourceInUseException", message)
}

fn found<T>(value: Option<T>) -> Result<T, Fault> {
    value.map_or_else(|| fault(404, "ResourceNotFoundException", "The requested resource does not exist."), Ok)
}

fn tags(call: &Call) -> Result<TextMap, Fault> {
    let tags = text_map(&call.request["tags"]);
    crate::services::iam::tag_fault(&tags).map_or(Ok(tags), invalid)
}

impl State {
    pub fn eks(&mut self, call: &Call) -> Reply {
        if let Some(name) =
            call.optional("clusterName").or(call.optional("name")).filter(|_| call.operation != "CreateCluster")
        {
            self.check_cluster(call, name)?;
        }
        match call.operation.as_str() {
            "CreateCluster" => self.create_cluster(call),
            "DeleteCluster" => self.delete_cluster(call),
            "UpdateClusterConfig" | "AssociateEncryptionConfig" => self.update_cluster(call),
            "UpdateClusterVersion" => self.update_cluster_version(call),
            "ListUpdates" => Ok(self.list_updates(call)),
            "ListInsights" => Ok(self.list_insights(call)),
            "DescribeInsight" => self.describe_insight(call),
            "StartInsightsRefresh" => self.start_insights_refresh(),
            "DescribeInsightsRefresh" => self.describe_insights_refresh(),
            "ListClusters" => {
                let exists = self.world.cluster.status != "absent" && self.region() == call.region;
                Ok(self.listing(
                    call,
                    "clusters",
                    self.world.cluster.name.iter().filter(|_| exists).chain(&self.neighbours).map(|name| json!(name)),
                ))
            }
            "DescribeClusterVersions" => Ok(self.describe_cluster_versions(call)),
            "DescribeCluster" => Ok(self.describe_cluster(call)),
            "TagResource" | "UntagResource" => self.tag_resource(call),
            "DescribeAddonVersions" => self.describe_addon_versions(call),
            "DescribeAddonConfiguration" => self.describe_addon_configuration(call),
            "ListAddons" => Ok(self.listing(call, "addons", self.world.addons.iter().map(|addon| json!(addon.name)))),
            "DescribeAddon" => self.describe_addon(call),
            "CreateAddon" => self.create_addon(call),
            "UpdateAddon" => self.update_addon(call),
            "DeleteAddon" => self.delete_addon(call),
            "DescribeUpdate" => self.describe_update(call, call.text("updateId")),
            "ListNodegroups" => {
                Ok(self.listing(call, "nodegroups", self.world.node_groups.iter().map(|group| json!(group.name))))
            }
            "DescribeNodegroup" => self.describe_node_group(call),
            "CreateNodegroup" => self.create_node_group(call),
            "UpdateNodegroupConfig" => self.update_group_config(call),
            "UpdateNodegroupVersion" => self.update_group_version(call),
            "DeleteNodegroup" => self.delete_node_group(call),
            "DeleteFargateProfile" => self.delete_fargate_profile(call),
            "DeletePodIdentityAssociation" => self.delete_association(call.text("associationId")),
            "ListFargateProfiles" => Ok(self.listing(
                call,
                "fargateProfileNames",
                self.world.fargate_profiles.iter().map(|it| json!(it.name)),
            )),
            "CreateFargateProfile" => self.create_fargate_profile(call),
            "DescribeFargateProfile" => self.describe_fargate_profile(call),
            "ListCapabilities" => Ok(self.list_capabilities(call)),
            "DescribeCapability" => self.describe_capability(call),
            "CreateCapability" => self.create_capability(call),
            "UpdateCapability" => self.update_capability(call),
            "DeleteCapability" => self.delete_capability(call),
            "ListPodIdentityAssociations" => Ok(self.list_associations(call)),
            "DescribePodIdentityAssociation" => self.describe_association(call.text("associationId")),
            "CreatePodIdentityAssociation" => self.create_association(call),
            "UpdatePodIdentityAssociation" => self.update_association(call),
            "CreateAccessEntry"
            | "UpdateAccessEntry"
            | "DescribeAccessEntry"
            | "AssociateAccessPolicy"
            | "ListAssociatedAccessPolicies"
            | "ListAccessEntries"
            | "DeleteAccessEntry"
            | "DisassociateAccessPolicy" => self.access_entries(call),
            _ => not_simulated(call),
        }
    }

    fn check_cluster(&mut self, call: &Call, name: String) -> Result<(), Fault> {
        let is_it = *self.world.cluster.name.get_or_insert(name.clone()) == name && self.region() == call.region;
        match self.world.cluster.status.as_str() {
            status if !is_it || status == "absent" => {
                fault(404, "ResourceNotFoundException", format!("No cluster found for name: {name}."))
            }
            "UPDATING" if !self.world.behaviour.refuse_while_cluster_updating => Ok(()),
            "UPDATING" if call.operation == "UpdateClusterVersion" => Ok(()),
            "FAILED" if call.operation.starts_with("Delete") => Ok(()),
            status if status != "ACTIVE" && call.is_write() => {
                fault(400, "InvalidRequestException", format!("Cluster '{name}' is not in ACTIVE status"))
            }
            _ => Ok(()),
        }
    }

    fn listing(&self, call: &Call, member: &str, items: impl Iterator<Item = Value>) -> Value {
        let (page, next) = self.page(items.collect(), &call.request["nextToken"], &call.request["maxResults"]);
        json!({member: page, "nextToken": next})
    }

    fn check_same_account(&self, role: &str) -> Result<(), Fault> {
        match role.starts_with(&self.iam_arn("role/")) {
            true => Ok(()),
            false => fault(403, "AccessDeniedException", "Cross-account pass role is not allowed."),
        }
    }

    /// An update is found only under the add-on, node group or capability that it belongs to.
    fn describe_update(&self, call: &Call, id: &str) -> Reply {
        let is_it = |update: &&Update| {
            update.id == id
                && update.addon == call.text("addonName")
                && update.node_group == call.text("nodegroupName")
                && update.capability == call.text("capabilityName")
        };
        let update = found(self.world.updates.iter().find(is_it))?;
        // An update has fewer codes than a resource's health has.
        let code = |code: &str| code.replace("InternalFailure", "Unknown");
        let errors: Vec<Value> = update
            .errors
            .iter()
            .map(|error| json!({"errorCode": code(&error.code), "errorMessage": error.message}))
            .collect();
        let params = Vec::from_iter(update.version.as_ref().map(|it| json!({"type": "Version", "value": it})));
        Ok(
            json!({"update": {"id": id, "type": update.r#type, "status": update.status, "createdAt": EPOCH + update.created_at, "params": params, "errors": errors}}),
        )
    }

    /// Returns its id.
    fn start_update(&mut self, call: &Call) -> String {
        let (id, addon, node_group) =
            (self.new_id("update"), call.text("addonName").into(), call.text("nodegroupName").into());
        self.world.updates.push(Update {
            id: id.clone(),
            addon,
            node_group,
            capability: call.text("capabilityName").into(),
            status: "InProgress".into(),
            created_at: self.world.clock,
            ..Update::default()
        });
        id
    }

    fn tag_resource(&mut self, call: &Call) -> Reply {
        let parts: Vec<&str> = call.text("resourceArn").splitn(6, ':').last().unwrap_or_default().split('/').collect();
        let world = &mut self.world;
        let target = match parts[..] {
            ["cluster", _] => Some(&mut world.cluster.tags),
            ["addon", _, name, _] => world.addons.iter_mut().find(|it| it.name == name).map(|it| &mut it.tags),
            ["nodegroup", _, name, _] => world.node_groups.iter_mut().find(|it| it.name == name).map(|it| &mut it.tags),
            ["podidentityassociation", _, id] => {
                world.pod_identity_associations.iter_mut().find(|it| it.id == id).map(|it| &mut it.tags)
            }
            ["fargateprofile", _, name, _] => {
                world.fargate_profiles.iter_mut().find(|it| it.name == name).map(|it| &mut it.tags)
            }
            ["capability", _, _, name, _] => {
                world.capabilities.iter_mut().find(|it| it.name == name).map(|it| &mut it.tags)
            }
            ["access-entry", _, .., name, _] => world
                .access_entries
                .iter_mut()
                .find(|it| it.principal_arn.rsplit('/').next() == Some(name))
                .map(|it| &mut it.tags),
            _ => None,
        };
        let (target, keys) = (found(target)?, texts(&call.request["tagKeys"]));
        if keys.iter().any(|key| key.starts_with("aws:")) {
            return invalid("System tags cannot be removed by requester");
        }
        target.retain(|key, _| !keys.contains(&key.as_str()));
        let added = tags(call)?;
        if target.keys().filter(|key| !added.contains_key(*key) && !key.starts_with("aws:")).count() + added.len() > 50
        {
            return invalid("A resource can have at most 50 tags");
        }
        target.extend(added);
        Ok(json!({}))
    }
}
