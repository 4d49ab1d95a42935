//! The control plane.

use aws_sdk_eks::{
    primitives::{DateTime, DateTimeFormat},
    types::{
        self, AuthenticationMode, BlockStorage, ComputeConfigRequest, CreateAccessConfigRequest, ElasticLoadBalancing,
        EncryptionConfig, IpFamily, KubernetesNetworkConfigRequest, LogSetup, LogType, Logging, Provider,
        StorageConfigRequest, UpdateAccessConfigRequest, UpgradePolicyRequest, VpcConfigRequest,
        ZonalShiftConfigRequest,
    },
};
use fitout_model::{
    base::{
        arn::Partition,
        call::CallError,
        cluster::{AutoMode, Cluster, ControlPlaneStatus, Settings},
        status::LiveUpdate,
    },
    engine::{questions::Answer, report::Support},
    kinds::cluster::{DesiredCluster, Setting},
};

use super::{described, issue, promised, role, sorted, unsorted, verdict};
use crate::{
    clients::paging::listing,
    environment::Aws,
    error::{OrCallError, missing},
};

impl Aws {
    pub async fn cluster(&self) -> Answer<Cluster> {
        self.cluster_named(&self.cluster).await
    }

    pub async fn cluster_named(&self, name: &str) -> Answer<Cluster> {
        const READ: &str = "DescribeCluster";
        let reply = self.eks.describe_cluster().name(name).send().await.or_call_error();
        let Some(live) = described(READ, reply, |reply| reply.cluster)? else { return Ok(None) };
        let arn = live.arn().unwrap_or_default();
        let ["arn", partition, "eks", _, account, _] = arn.split(':').collect::<Vec<_>>()[..] else {
            return Err(missing("eks", "DescribeCluster", "the cluster's ARN"));
        };
        let vpc = live.resources_vpc_config();
        let mode = live.access_config().and_then(|access| access.authentication_mode());
        Ok(Some(Cluster {
            name: name.into(),
            region: self.region.clone(),
            account: account.into(),
            partition: Partition(partition.into()),
            arn: arn.into(),
            status: promised(READ, "a status", live.status())?
                .as_str()
                .parse()
                .unwrap_or(ControlPlaneStatus::Unrecognised),
            version: promised(READ, "a version", live.version())?.into(),
            endpoint: live.endpoint().unwrap_or_default().into(),
            certificate_authority: live.certificate_authority().and_then(|authority| authority.data.clone()),
            issuer: live.identity().and_then(|identity| identity.oidc()?.issuer.clone()),
            ipv6: live.kubernetes_network_config().and_then(|network| network.ip_family()) == Some(&IpFamily::Ipv6),
            auto_mode: live.compute_config().and_then(|compute| compute.enabled()).unwrap_or(false),
            accepts_access_entries: mode.is_some_and(|mode| *mode != AuthenticationMode::ConfigMap),
            ignores_aws_auth: mode == Some(&AuthenticationMode::Api),
            vpc_id: vpc.and_then(|vpc| vpc.vpc_id.clone()).unwrap_or_default(),
            security_group: vpc.and_then(|vpc| vpc.cluster_security_group_id.clone()),
            service_cidr: live
                .kubernetes_network_config()
                .and_then(|network| network.service_ipv6_cidr.clone().or(network.service_ipv4_cidr.clone())),
            subnet_ids: vpc.map(|vpc| vpc.subnet_ids().to_vec()).unwrap_or_default(),
            role: role(READ, live.role_arn())?,
            tags: sorted(live.tags()),
            created_at: live.created_at().map(|time| time.secs()),
            deletion_protection: live.deletion_protection().unwrap_or(false),
            issues: live
                .health()
                .map_or(&[][..], |health| health.issues())
                .iter()
                .map(|each| issue(each.code(), each.message()))
                .collect(),
            settings: settings_of(&live)?,
            relay: None,
            stand_ins: Default::default(),
            public_cidrs: vpc.filter(|vpc| vpc.endpoint_public_access()).map(|vpc| vpc.public_access_cidrs().to_vec()),
        }))
    }

    pub async fn cluster_names(&self) -> Result<Vec<String>, CallError> {
        listing!(
            ("eks", "ListClusters"),
            self.eks.list_clusters(),
            set_next_token,
            |it| (it.clusters, it.next_token),
            String::clone
        )
        .await
    }

    pub async fn cluster_update(&self, id: &str) -> Answer<LiveUpdate> {
        verdict(self.eks.describe_update().name(&self.cluster).update_id(id)).await
    }

    pub async fn default_kubernetes_version(&self) -> Result<String, CallError> {
        let reply = self.eks.describe_cluster_versions().default_only(true).send().await.or_call_error()?;
        // Clusters on Outposts may have a default of their own.
        let mut ordinary =
            reply.cluster_versions().iter().filter(|it| it.cluster_type().is_none_or(|kind| kind == "eks"));
        let version = ordinary.find_map(|it| it.cluster_version.clone());
        version.ok_or_else(|| missing("eks", "DescribeClusterVersions", "a default version"))
    }

    /// `None` for a version that EKS no longer lists.
    pub async fn support_of(&self, version: &str) -> Answer<Support> {
        let reply = self.eks.describe_cluster_versions().cluster_versions(version).send().await.or_call_error()?;
        let date =
            |time: Option<&DateTime>| Some(time?.fmt(DateTimeFormat::DateTime).ok()?.split('T').next()?.to_owned());
        Ok(reply.cluster_versions().iter().find(|it| it.cluster_version() == Some(version)).map(|it| Support {
            support_status: it.version_status().map(|status| status.as_str().into()),
            support_ends: date(it.end_of_standard_support_date()),
            extended_support_ends: date(it.end_of_extended_support_date()),
        }))
    }

    pub(crate) async fn create_cluster(&self, cluster: &DesiredCluster, token: &str) -> Result<(), CallError> {
        let (settings, listed) = (&cluster.settings, |items: &[String]| (!items.is_empty()).then(|| items.to_vec()));
        let vpc = VpcConfigRequest::builder()
            .set_subnet_ids(listed(&cluster.subnets))
            .set_security_group_ids(listed(&settings.security_groups))
            .endpoint_public_access(settings.public_access)
            .endpoint_private_access(settings.private_access)
            .set_public_access_cidrs(listed(&settings.public_cidrs));
        let family = if settings.ipv6 { IpFamily::Ipv6 } else { IpFamily::Ipv4 };
        let network = KubernetesNetworkConfigRequest::builder()
            .ip_family(family)
            .set_service_ipv4_cidr(settings.service_cidr.clone());
        let logging = listed(&settings.log_types).map(|types| logging(&types, &[]));
        let access = CreateAccessConfigRequest::builder()
            .authentication_mode(settings.authentication_mode.as_str().into())
            .bootstrap_cluster_creator_admin_permissions(settings.creator_is_admin);
        let automatic = cluster.auto_mode.as_ref().map(auto_mode);
        let request = self.eks.create_cluster().name(&self.cluster).client_request_token(token);
        request
            .version(&cluster.version)
            .role_arn(cluster.role.to_string())
            .resources_vpc_config(vpc.build())
            .kubernetes_network_config(network.set_elastic_load_balancing(automatic.clone().map(|it| it.2)).build())
            .set_compute_config(automatic.clone().map(|it| it.0))
            .set_storage_config(automatic.map(|it| it.1))
            .set_logging(logging)
            .set_encryption_config(settings.key_arn.as_ref().map(|key| vec![encryption(key)]))
            .set_zonal_shift_config(settings.zonal_shift.map(zonal_shift))
            .set_deletion_protection(settings.deletion_protection)
            .access_config(access.build())
            .set_upgrade_policy(settings.support_type.as_deref().map(upgrade_policy))
            .bootstrap_self_managed_addons(false)
            .set_tags(unsorted(&cluster.tags))
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    /// Returns the update's id.
    pub(crate) async fn update_cluster(&self, setting: &Setting, token: &str) -> Result<String, CallError> {
        let id =
            |operation, update: Option<types::Update>| promised(operation, "an update id", update.and_then(|it| it.id));
        let request = self.eks.update_cluster_config().name(&self.cluster).client_request_token(token);
        let request = match setting {
            Setting::DeletionProtection(is_on) => request.deletion_protection(*is_on),
            Setting::Logging { enable, disable } => request.logging(logging(enable, disable)),
            Setting::SupportType(kind) => request.upgrade_policy(upgrade_policy(kind)),
            Setting::ZonalShift(is_on) => request.zonal_shift_config(zonal_shift(*is_on)),
            Setting::AuthenticationMode(mode) => request
                .access_config(UpdateAccessConfigRequest::builder().authentication_mode(mode.as_str().into()).build()),
            Setting::Endpoints { private, public } => {
                let vpc = VpcConfigRequest::builder()
                    .endpoint_private_access(*private)
                    .endpoint_public_access(public.is_some());
                request.resources_vpc_config(vpc.set_public_access_cidrs(public.clone().map(Vec::from_iter)).build())
            }
            Setting::AutoMode(wanted) => {
                let (compute, storage, balancing) = auto_mode(wanted);
                let network = KubernetesNetworkConfigRequest::builder().elastic_load_balancing(balancing).build();
                request.compute_config(compute).storage_config(storage).kubernetes_network_config(network)
            }
            Setting::Encryption(key) => {
                let request =
                    self.eks.associate_encryption_config().cluster_name(&self.cluster).client_request_token(token);
                return id(
                    "AssociateEncryptionConfig",
                    request.encryption_config(encryption(key)).send().await.or_call_error()?.update,
                );
            }
        };
        id("UpdateClusterConfig", request.send().await.or_call_error()?.update)
    }

    pub(crate) async fn delete_cluster(&self) -> Result<(), CallError> {
        self.eks.delete_cluster().name(&self.cluster).send().await.or_call_error().map(drop)
    }
}

fn logging(enable: &[String], disable: &[String]) -> Logging {
    let setup = |(is_on, types): (bool, &[String])| {
        LogSetup::builder()
            .enabled(is_on)
            .set_types(Some(types.iter().map(|name| LogType::from(name.as_str())).collect()))
            .build()
    };
    let setups = [(true, enable), (false, disable)].into_iter().filter(|(_, types)| !types.is_empty());
    Logging::builder().set_cluster_logging(Some(setups.map(setup).collect())).build()
}

#[expect(deprecated, reason = "EKS takes `secrets` for certain, and is only said to do without")]
fn encryption(key: &str) -> EncryptionConfig {
    EncryptionConfig::builder().resources("secrets").provider(Provider::builder().key_arn(key).build()).build()
}

fn upgrade_policy(kind: &str) -> UpgradePolicyRequest {
    UpgradePolicyRequest::builder().support_type(kind.into()).build()
}

fn zonal_shift(is_on: bool) -> ZonalShiftConfigRequest {
    ZonalShiftConfigRequest::builder().enabled(is_on).build()
}

/// EKS switches the three together.
fn auto_mode(wanted: &AutoMode) -> (ComputeConfigRequest, StorageConfigRequest, ElasticLoadBalancing) {
    let pools = wanted.enabled.then(|| Vec::from_iter(wanted.node_pools.clone()));
    let compute = ComputeConfigRequest::builder().enabled(wanted.enabled).set_node_pools(pools);
    (
        compute.set_node_role_arn(wanted.node_role.as_ref().map(ToString::to_string)).build(),
        StorageConfigRequest::builder().block_storage(BlockStorage::builder().enabled(wanted.enabled).build()).build(),
        ElasticLoadBalancing::builder().enabled(wanted.enabled).build(),
    )
}

fn settings_of(live: &types::Cluster) -> Result<Settings, CallError> {
    let compute = live.compute_config();
    let auto_mode = AutoMode {
        enabled: compute.and_then(|it| it.enabled()).unwrap_or(false),
        node_pools: compute.map(|it| it.node_pools().iter().cloned().collect()).unwrap_or_default(),
        node_role: role("DescribeCluster", compute.and_then(|it| it.node_role_arn()))?,
    };
    let setups = live.logging().map_or(&[][..], Logging::cluster_logging).iter();
    let logs = setups.filter(|it| it.enabled() == Some(true)).flat_map(LogSetup::types);
    let vpc = live.resources_vpc_config();
    Ok(Settings {
        auto_mode,
        private_access: vpc.is_some_and(|vpc| vpc.endpoint_private_access()),
        public_cidrs: vpc.map(|vpc| vpc.public_access_cidrs().to_vec()).unwrap_or_default(),
        log_types: logs.map(|it| it.as_str().into()).collect(),
        key_arn: live.encryption_config().iter().find_map(|it| it.provider()?.key_arn.clone()),
        authentication_mode: live.access_config().and_then(|it| Some(it.authentication_mode()?.as_str().into())),
        support_type: live.upgrade_policy().and_then(|it| Some(it.support_type()?.as_str().into())),
        security_groups: vpc.map(|vpc| vpc.security_group_ids().to_vec()).unwrap_or_default(),
        zonal_shift: live.zonal_shift_config().and_then(|it| it.enabled()).unwrap_or(false),
    })
}
