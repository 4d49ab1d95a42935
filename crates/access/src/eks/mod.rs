//! EKS: the cluster itself, and what the other modules here share.

mod addons;
mod fargate;
mod identity;
mod node_groups;

use std::collections::{BTreeMap, HashMap};

use aws_sdk_eks::{
    operation::describe_update::builders::DescribeUpdateFluentBuilder,
    types::{AuthenticationMode, IpFamily, UpdateStatus},
};
use fitout_model::{
    TextMap,
    arn::Partition,
    call::CallError,
    live::{Cluster, Issue, LiveUpdate, Status},
    observed::Answer,
    ownership::Retag,
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    Aws, CONCURRENCY,
    error::{OrCallError, if_found, missing},
};

impl Aws {
    pub async fn cluster(&self) -> Answer<Cluster> {
        let reply = if_found(self.eks.describe_cluster().name(&self.cluster).send().await.or_call_error())?;
        let Some(live) = reply.and_then(|reply| reply.cluster) else { return Ok(None) };
        let arn = live.arn().unwrap_or_default();
        let ["arn", partition, "eks", _, account, _] = arn.split(':').collect::<Vec<_>>()[..] else {
            return Err(missing("eks", "DescribeCluster", "the cluster's ARN"));
        };
        let vpc = live.resources_vpc_config();
        let mode = live.access_config().and_then(|access| access.authentication_mode());
        Ok(Some(Cluster {
            name: self.cluster.clone(),
            region: self.region.clone(),
            account: account.into(),
            partition: Partition(partition.into()),
            arn: arn.into(),
            status: live.status().map(|status| status.as_str()).unwrap_or_default().into(),
            version: live.version().unwrap_or_default().into(),
            endpoint: live.endpoint().unwrap_or_default().into(),
            certificate_authority: live.certificate_authority().and_then(|authority| authority.data.clone()),
            issuer: live.identity().and_then(|identity| identity.oidc()?.issuer.clone()),
            ipv6: live.kubernetes_network_config().and_then(|network| network.ip_family()) == Some(&IpFamily::Ipv6),
            auto_mode: live.compute_config().and_then(|compute| compute.enabled()).unwrap_or(false),
            accepts_access_entries: mode.is_some_and(|mode| *mode != AuthenticationMode::ConfigMap),
            vpc_id: vpc.and_then(|vpc| vpc.vpc_id.clone()).unwrap_or_default(),
            security_group: vpc.and_then(|vpc| vpc.cluster_security_group_id.clone()),
            service_cidr: live
                .kubernetes_network_config()
                .and_then(|network| network.service_ipv6_cidr.clone().or(network.service_ipv4_cidr.clone())),
            subnet_ids: vpc.map(|vpc| vpc.subnet_ids().to_vec()).unwrap_or_default(),
            public_cidrs: vpc.filter(|vpc| vpc.endpoint_public_access()).map(|vpc| vpc.public_access_cidrs().to_vec()),
        }))
    }

    pub(crate) async fn tag_eks_resource(&self, arn: &str, Retag { set, remove, .. }: &Retag) -> Result<(), CallError> {
        if !set.is_empty() {
            self.eks.tag_resource().resource_arn(arn).set_tags(unsorted(set)).send().await.or_call_error()?;
        }
        if !remove.is_empty() {
            self.eks
                .untag_resource()
                .resource_arn(arn)
                .set_tag_keys(Some(remove.clone()))
                .send()
                .await
                .or_call_error()?;
        }
        Ok(())
    }
}

async fn verdict(request: DescribeUpdateFluentBuilder) -> Answer<LiveUpdate> {
    let update = if_found(request.send().await.or_call_error())?.and_then(|reply| reply.update);
    Ok(update.map(|update| match update.status() {
        Some(UpdateStatus::Successful) => LiveUpdate::Successful,
        Some(UpdateStatus::Failed | UpdateStatus::Cancelled) => LiveUpdate::Failed(
            update.errors().iter().map(|error| issue(error.error_code(), error.error_message())).collect(),
        ),
        _ => LiveUpdate::InProgress,
    }))
}

/// Describes each of `names`. One that has gone since it was listed is left out.
async fn describe_each<T>(
    names: Vec<String>,
    describe: impl AsyncFn(&str) -> Answer<T>,
) -> Result<BTreeMap<String, T>, CallError> {
    let described = stream::iter(names).map(async |name| Ok(describe(&name).await?.map(|live| (name, live))));
    let found: Vec<Option<(String, T)>> =
        described.buffered(CONCURRENCY).try_collect::<Vec<_>>().await.map_err(|error: CallError| error)?;
    Ok(found.into_iter().flatten().collect())
}

fn sorted(map: Option<&HashMap<String, String>>) -> TextMap {
    map.into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// EKS refuses an empty map of tags.
fn unsorted(map: &TextMap) -> Option<HashMap<String, String>> {
    (!map.is_empty()).then(|| map.clone().into_iter().collect())
}

fn status(name: Option<impl AsRef<str>>) -> Status {
    name.map_or(Status::Unrecognised, |name| Status::from_name(name.as_ref()))
}

fn issue(code: Option<impl AsRef<str>>, message: Option<&str>) -> Issue {
    Issue {
        code: code.map_or("Unknown".into(), |code| code.as_ref().into()),
        message: message.unwrap_or_default().into(),
    }
}
