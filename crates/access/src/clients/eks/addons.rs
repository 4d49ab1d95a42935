//! Add-ons and their catalogue.

use std::collections::BTreeMap;

use aws_sdk_eks::types::{self, AddonNamespaceConfigRequest, AddonPodIdentityAssociations};
use fitout_model::{
    base::{
        arn::RoleArn,
        call::CallError,
        status::{LiveUpdate, Status},
        text::comma_list,
        version::Version,
    },
    engine::questions::Answer,
    kinds::addon::{AddonCreation, AddonDetails, AddonUpdate, Catalogue, LiveAddon, ResolveConflicts},
};

use super::{describe_each, described, issue, promised, role, sorted, status, unsorted, verdict};
use crate::{
    clients::{paging::listing, signing::unsendable},
    environment::Aws,
    error::{OrCallError, if_found, missing},
};

impl Aws {
    pub async fn addons(&self) -> Result<BTreeMap<String, LiveAddon>, CallError> {
        let request = || self.eks.list_addons().cluster_name(&self.cluster);
        let names =
            listing!(("eks", "ListAddons"), request(), set_next_token, |it| (it.addons, it.next_token), String::clone);
        describe_each(names.await?, async |name| self.addon(name).await).await
    }

    pub async fn addon_status(&self, name: &str) -> Answer<Status> {
        const READ: &str = "DescribeAddon";
        let reply = self.eks.describe_addon().cluster_name(&self.cluster).addon_name(name).send().await;
        described(READ, reply.or_call_error(), |reply| reply.addon)?.map(|live| status(READ, live.status())).transpose()
    }

    pub async fn addon(&self, name: &str) -> Answer<LiveAddon> {
        const READ: &str = "DescribeAddon";
        let reply = self.eks.describe_addon().cluster_name(&self.cluster).addon_name(name).send().await;
        let Some(live) = described(READ, reply.or_call_error(), |reply| reply.addon)? else { return Ok(None) };
        let mut associations = BTreeMap::new();
        for id in live.pod_identity_associations().iter().filter_map(|arn| arn.rsplit('/').next()) {
            associations
                .extend(self.association_by_id(id).await?.map(|(account, association)| (account, association.role)));
        }

        let issues = live.health().map_or(&[][..], |health| health.issues());
        Ok(Some(LiveAddon {
            arn: promised(READ, "an ARN", live.addon_arn())?.into(),
            status: status(READ, live.status())?,
            issues: issues.iter().map(|each| issue(each.code(), each.message())).collect(),
            version: Version(promised(READ, "a version", live.addon_version())?.into()),
            namespace: live.namespace_config().and_then(|config| config.namespace.clone()),
            role: role(READ, live.service_account_role_arn())?,
            associations,
            configuration: live.configuration_values.clone(),
            tags: sorted(live.tags()),
            modified_at_millis: live
                .modified_at()
                .or(live.created_at())
                .and_then(|time| time.to_millis().ok())
                .unwrap_or_default(),
        }))
    }

    pub async fn addon_update(&self, addon: &str, id: &str) -> Answer<LiveUpdate> {
        verdict(self.eks.describe_update().name(&self.cluster).addon_name(addon).update_id(id)).await
    }

    pub async fn catalogue(&self, name: &str, kubernetes_version: &str) -> Answer<Catalogue> {
        let request = || self.eks.describe_addon_versions().addon_name(name).kubernetes_version(kubernetes_version);
        let id = |info: &types::AddonInfo| comma_list(info.addon_versions().iter().filter_map(|it| it.addon_version()));
        let pages =
            listing!(("eks", "DescribeAddonVersions"), request(), set_next_token, |it| (it.addons, it.next_token), id);
        let pages = if_found(pages.await)?;
        let mut catalogue = Catalogue::default();
        for info in pages.into_iter().flatten().filter(|info| info.addon_name() == Some(name)) {
            for offer in info.addon_versions() {
                let Some(version) = offer.addon_version.clone().map(Version) else { continue };
                let mut compatibilities = offer.compatibilities().iter();
                if compatibilities
                    .any(|each| each.default_version() && each.cluster_version() == Some(kubernetes_version))
                {
                    catalogue.default = Some(version.clone());
                }
                catalogue.needing_iam.extend(offer.requires_iam_permissions().then(|| version.clone()));
                catalogue.versions.push(version);
            }
            (catalogue.namespace, catalogue.publisher) = (info.default_namespace, info.publisher);
            (catalogue.kind, catalogue.owner) = (info.r#type, info.owner);
        }
        Ok(Some(catalogue).filter(|catalogue| !catalogue.versions.is_empty()))
    }

    pub(crate) async fn addon_details(&self, name: &str, version: &Version) -> Answer<AddonDetails> {
        let request = self.eks.describe_addon_configuration().addon_name(name).addon_version(&version.0);
        let reply = request.send().await.or_call_error();
        Ok(described("DescribeAddonConfiguration", reply, |reply| reply.addon_name.is_some().then_some(reply))?.map(
            |reply| {
                let offers = reply.pod_identity_configuration().iter().filter_map(|offer| {
                    let policies = offer.recommended_managed_policies().iter().filter_map(|arn| arn.parse().ok());
                    Some((offer.service_account.clone()?, policies.collect()))
                });
                AddonDetails {
                    pod_identity: offers.collect(),
                    schema: reply.configuration_schema().and_then(|text| serde_json::from_str(text).ok()),
                }
            },
        ))
    }

    pub(crate) async fn create_addon(&self, creation: &AddonCreation, token: &str) -> Result<(), CallError> {
        let namespace =
            creation.namespace.as_ref().map(|name| AddonNamespaceConfigRequest::builder().namespace(name).build());
        let associations =
            (!creation.associations.is_empty()).then(|| associations(&creation.associations, "CreateAddon"));
        let request =
            self.eks.create_addon().cluster_name(&self.cluster).addon_name(&creation.name).client_request_token(token);
        request
            .set_addon_version(creation.version.as_ref().map(Version::to_string))
            .set_namespace_config(namespace)
            .set_service_account_role_arn(creation.role.as_ref().map(RoleArn::to_string))
            .set_pod_identity_associations(associations.transpose()?)
            .set_configuration_values(creation.configuration.as_ref().map(ToString::to_string))
            .resolve_conflicts(if creation.overwrite {
                types::ResolveConflicts::Overwrite
            } else {
                types::ResolveConflicts::None
            })
            .set_tags(unsorted(&creation.tags))
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    /// Returns the update's id.
    pub(crate) async fn update_addon(&self, update: &AddonUpdate, token: &str) -> Result<String, CallError> {
        let request =
            self.eks.update_addon().cluster_name(&self.cluster).addon_name(&update.name).client_request_token(token);
        let reply = request
            .set_addon_version(update.version.as_ref().map(Version::to_string))
            .set_service_account_role_arn(update.role.as_ref().map(RoleArn::to_string))
            .set_pod_identity_associations(
                update.associations.as_ref().map(|roles| associations(roles, "UpdateAddon")).transpose()?,
            )
            .set_configuration_values(update.configuration.as_ref().map(ToString::to_string))
            .resolve_conflicts(match update.resolve_conflicts {
                ResolveConflicts::None => types::ResolveConflicts::None,
                ResolveConflicts::Overwrite => types::ResolveConflicts::Overwrite,
                ResolveConflicts::Preserve => types::ResolveConflicts::Preserve,
            })
            .send()
            .await
            .or_call_error()?;
        reply.update.and_then(|update| update.id).ok_or_else(|| missing("eks", "UpdateAddon", "an update id"))
    }

    pub(crate) async fn delete_addon(&self, name: &str, preserve: bool) -> Result<(), CallError> {
        let request = self.eks.delete_addon().cluster_name(&self.cluster).addon_name(name).preserve(preserve);
        if_found(request.send().await.or_call_error()).map(drop)
    }
}

fn associations(
    roles: &BTreeMap<String, RoleArn>,
    operation: &'static str,
) -> Result<Vec<AddonPodIdentityAssociations>, CallError> {
    let each = roles.iter().map(|(account, role)| {
        AddonPodIdentityAssociations::builder().service_account(account).role_arn(role.to_string()).build()
    });
    each.collect::<Result<_, _>>().map_err(|error| unsendable("eks", operation, &error))
}
