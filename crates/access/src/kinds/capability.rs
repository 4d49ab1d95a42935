//! Capabilities, with their calls to EKS.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_eks::{
    error::BuildError,
    types::{
        ArgoCdAwsIdcConfigRequest, ArgoCdConfigRequest, ArgoCdConfigResponse, ArgoCdNetworkAccessConfigRequest,
        ArgoCdRoleMapping, CapabilityConfigurationRequest, CapabilityDeletePropagationPolicy, CapabilitySummary,
        SsoIdentity, UpdateArgoCdConfig, UpdateCapabilityConfiguration, UpdateRoleMappings,
    },
};
use fitout_model::{
    base::{arn::RoleArn, call::CallError, cluster::Cluster, ownership::displaced},
    engine::{decision::Situation, questions::Answer},
    kinds::capability::{
        ArgoCd, AwaitedCapability, CapabilityReads, CapabilityRemoval, CapabilityStep, CapabilityUpdate,
        CapabilityView, DesiredCapability, LiveCapability, RoleMapping,
    },
};

use crate::{
    clients::{
        eks::{describe_each, described, issue, promised, role, sorted, status, unsorted, verdict},
        paging::listing,
    },
    driver::{Asker, Clients, Driver, Perform},
    environment::Aws,
    error::{OrCallError, missing},
};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut CapabilityReads) -> Result<usize, CallError> {
    let all = async |(): &()| if asker.cluster.exists() { list(asker.aws).await.map(Some) } else { Ok(None) };
    asker.answer(&mut reads.all, all).await
}

impl Aws {
    pub async fn capabilities(&self) -> Result<BTreeMap<String, LiveCapability>, CallError> {
        list(self).await
    }
}

impl Driver for AwaitedCapability {
    async fn observe(
        &self,
        aws: &Aws,
        _: &Clients<'_>,
        situation: &Situation<'_>,
    ) -> Result<CapabilityView, CallError> {
        let (name, mut view) = (&situation.id.name, CapabilityView::default());
        if let Some(id) = &situation.progress.update_id {
            view.update =
                verdict(aws.eks.describe_update().name(&aws.cluster).capability_name(name).update_id(id)).await?;
        }
        view.live = describe(aws, name).await?;
        Ok(view)
    }
}

impl Driver for CapabilityRemoval {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Answer<LiveCapability> {
        describe(aws, &self.name).await
    }
}

impl Perform for CapabilityStep {
    async fn perform(&self, token: &str, aws: &Aws, cluster: &Cluster) -> Answer<String> {
        match self {
            Self::CreateCapability(desired) => create(aws, desired, token).await?,
            Self::UpdateCapability(change) => return update(aws, change, token).await.map(Some),
            Self::ChangeAccessPolicy(step) => return step.perform(token, aws, cluster).await,
            Self::Tag { arn, retag } => aws.tag_eks_resource(arn, retag).await?,
            Self::DeleteFailedCapability(name) | Self::DeleteCapability(name) => {
                aws.eks
                    .delete_capability()
                    .cluster_name(&aws.cluster)
                    .capability_name(name)
                    .send()
                    .await
                    .or_call_error()?;
            }
        }
        Ok(None)
    }
}

async fn list(aws: &Aws) -> Result<BTreeMap<String, LiveCapability>, CallError> {
    const LIST: &str = "ListCapabilities";
    let request = || aws.eks.list_capabilities().cluster_name(&aws.cluster);
    let key = |it: &CapabilitySummary| it.capability_name().unwrap_or_default().to_owned();
    let all = listing!(("eks", LIST), request(), set_next_token, |it| (it.capabilities, it.next_token), key);
    let names = promised(LIST, "each one's name", all.await?.into_iter().map(|it| it.capability_name).collect())?;
    describe_each(names, async |name| describe(aws, name).await).await
}

async fn describe(aws: &Aws, name: &str) -> Answer<LiveCapability> {
    const READ: &str = "DescribeCapability";
    let request = aws.eks.describe_capability().cluster_name(&aws.cluster).capability_name(name);
    let Some(live) = described(READ, request.send().await.or_call_error(), |reply| reply.capability)? else {
        return Ok(None);
    };
    let role = promised(READ, "a role", role(READ, live.role_arn())?)?;
    let tags = sorted(live.tags());
    let policies_of = async |role: &RoleArn| {
        Ok::<_, CallError>(aws.access_entry(&role.to_string()).await?.map(|entry| entry.policies))
    };
    let former = match displaced::<RoleArn>(&tags).filter(|former| *former != role) {
        Some(former) => policies_of(&former).await?.map(|policies| (former, policies)),
        None => None,
    };
    let issues = live.health().map_or(&[][..], |health| health.issues());
    Ok(Some(LiveCapability {
        arn: promised(READ, "an ARN", live.arn())?.into(),
        kind: promised(READ, "a type", live.r#type())?.as_str().into(),
        status: status(READ, live.status())?,
        issues: issues.iter().map(|each| issue(each.code(), each.message())).collect(),
        access_policies: policies_of(&role).await?,
        former,
        role,
        argo_cd: live.configuration().and_then(|it| it.argo_cd()).map(argo_cd_from_api),
        tags,
    }))
}

fn argo_cd_from_api(live: &ArgoCdConfigResponse) -> ArgoCd {
    let members = live.rbac_role_mappings().iter().flat_map(|mapping| {
        let role = mapping.role().as_str();
        mapping.identities().iter().map(|it| RoleMapping {
            role: role.into(),
            kind: it.r#type().as_str().into(),
            id: it.id().into(),
        })
    });
    ArgoCd {
        namespace: live.namespace.clone(),
        idc_instance: live.aws_idc().and_then(|idc| idc.idc_instance_arn.clone()).unwrap_or_default(),
        idc_region: live.aws_idc().and_then(|idc| idc.idc_region.clone()),
        endpoints: live.network_access().map(|it| BTreeSet::from_iter(it.vpce_ids().to_vec()).into_iter().collect()),
        mappings: members.collect(),
    }
}

fn mappings_to_api(mappings: &BTreeSet<RoleMapping>) -> Result<Option<Vec<ArgoCdRoleMapping>>, BuildError> {
    let identity = |it: &RoleMapping| SsoIdentity::builder().id(&it.id).r#type(it.kind.as_str().into()).build();
    let roles = RoleMapping::by_role(mappings).into_iter().map(|(role, members)| {
        let identities = members.into_iter().map(identity).collect::<Result<_, _>>()?;
        ArgoCdRoleMapping::builder().role(role.into()).set_identities(Some(identities)).build()
    });
    (!mappings.is_empty()).then(|| roles.collect()).transpose()
}

fn endpoints_to_api(ids: &Option<Vec<String>>) -> Option<ArgoCdNetworkAccessConfigRequest> {
    ids.is_some().then(|| ArgoCdNetworkAccessConfigRequest::builder().set_vpce_ids(ids.clone()).build())
}

async fn create(aws: &Aws, desired: &DesiredCapability, token: &str) -> Result<(), CallError> {
    let configure = |it: &ArgoCd| {
        let idc = ArgoCdAwsIdcConfigRequest::builder()
            .idc_instance_arn(&it.idc_instance)
            .set_idc_region(it.idc_region.clone());
        let argo_cd = ArgoCdConfigRequest::builder()
            .set_namespace(it.namespace.clone())
            .aws_idc(idc.build()?)
            .set_rbac_role_mappings(mappings_to_api(&it.mappings)?)
            .set_network_access(endpoints_to_api(&it.endpoints));
        Ok(CapabilityConfigurationRequest::builder().argo_cd(argo_cd.build()).build())
    };
    let configuration = desired.argo_cd.as_ref().map(configure).transpose();
    let request = aws.eks.create_capability().cluster_name(&aws.cluster).capability_name(&desired.name);
    request
        .client_request_token(token)
        .r#type(desired.kind.as_str().into())
        .role_arn(desired.role.to_string())
        .delete_propagation_policy(CapabilityDeletePropagationPolicy::Retain)
        .set_configuration(configuration.map_err(|error| incomplete("CreateCapability", &error))?)
        .set_tags(unsorted(&desired.tags))
        .send()
        .await
        .or_call_error()
        .map(drop)
}

/// Returns the update's id.
async fn update(aws: &Aws, change: &CapabilityUpdate, token: &str) -> Result<String, CallError> {
    const WRITE: &str = "UpdateCapability";
    let to_api = |mappings| mappings_to_api(mappings).map_err(|error| incomplete(WRITE, &error));
    let (set, removed) = (to_api(&change.set_mappings)?, to_api(&change.removed_mappings)?);
    let mappings = (set.is_some() || removed.is_some()).then(|| {
        UpdateRoleMappings::builder().set_add_or_update_role_mappings(set).set_remove_role_mappings(removed).build()
    });
    let configuration = (mappings.is_some() || change.endpoints.is_some()).then(|| {
        let argo_cd = UpdateArgoCdConfig::builder()
            .set_rbac_role_mappings(mappings)
            .set_network_access(endpoints_to_api(&change.endpoints));
        UpdateCapabilityConfiguration::builder().argo_cd(argo_cd.build()).build()
    });
    let request = aws.eks.update_capability().cluster_name(&aws.cluster).capability_name(&change.name);
    let request = request
        .client_request_token(token)
        .set_role_arn(change.role.as_ref().map(ToString::to_string))
        .set_configuration(configuration);
    promised(WRITE, "the update's id", request.send().await.or_call_error()?.update.and_then(|update| update.id))
}

fn incomplete(operation: &'static str, error: &BuildError) -> CallError {
    missing("eks", operation, &error.to_string())
}
