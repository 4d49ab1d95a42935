//! eksctl's ClusterConfig, with eksctl's meaning and defaults. It serialises with eksctl's field names.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::json;

use crate::{
    base::{
        arn::{Partition, RoleArn},
        code::Code,
        configuration::overlaid,
        names::ObjectName,
        problem::Notice,
        text::{TextMap, is_default},
    },
    file::{
        documents::{API_VERSION, KIND, Layout},
        fields::Fields,
        syntax,
    },
    kinds::{
        access_entry::{AccessConfig, read_access, read_mappings},
        addon::{Addon, AddonsConfig, Origin, VPC_CNI, default_addons, read_addon, read_addons_config},
        apps::AppSpec,
        association::{Association, read_association},
        capability::{Capability, read_capabilities},
        cluster::{CONTROL_PLANE_PATHS, ControlPlane, StatedSettings, read_settings},
        eni_config::EniConfig,
        fargate::{ExecutionRole, FargateProfile, read_profile},
        karpenter::{Karpenter, read_karpenter},
        network::{Vpc, read_vpc},
        node_group::{NodeGroup, read_node_group},
        release::Source,
        role::{NamedRoles, Permissions},
        service_account::{ServiceAccount, read_service_account},
    },
};

/// The lists that a file may have, each with the most entries that it may hold.
pub const LAYOUT: Layout = Layout {
    lists: &[
        ("accessConfig", 0),
        ("accessEntries", 3000),
        ("addons", 10_000),
        ("addonsConfig", 0),
        ("capabilities", 100),
        ("fargateProfiles", 500),
        ("managedNodeGroups", 500),
        ("podIdentityAssociations", 5000),
        ("serviceAccounts", 5000),
    ],
    other_kind: "ENIConfig",
    other_group: "crd.k8s.amazonaws.com/",
};

/// EKS offers about half as many, with those of the Marketplace.
pub const MAX_ADDONS: usize = 200;

const OUTSIDE_THE_JOB: &[&str] = &[
    "autoModeConfig",
    "availabilityZones",
    "cloudWatch",
    "controlPlaneScalingConfig",
    "gitops",
    "identityProviders",
    "kubeAPIServerConfig",
    "kubeControllerManagerConfig",
    "kubeSchedulerConfig",
    "kubernetesNetworkConfig",
    "localZones",
    "nodeGroups",
    "outpost",
    "privateCluster",
    "remoteNetworkConfig",
    "secretsEncryption",
    "upgradePolicy",
    "zonalShiftConfig",
];

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    api_version: &'static str,
    kind: &'static str,
    pub metadata: Metadata,
    pub iam: Iam,
    pub addons_config: AddonsConfig,
    /// Sorted by name, since the order of the list means nothing. Default add-ons are included.
    pub addons: Vec<Addon>,
    pub managed_node_groups: Vec<NodeGroup>,
    pub fargate_profiles: Vec<FargateProfile>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<Capability>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub karpenter: Option<Karpenter>,
    pub access_config: AccessConfig,
    pub vpc: Vpc,
    /// From the file's other documents.
    #[serde(skip)]
    pub eni_configs: Vec<EniConfig>,
    #[serde(skip)]
    pub apps: AppSpec,
    /// Present only if the run may create the cluster.
    #[serde(skip)]
    pub control_plane: Option<ControlPlane>,
    #[serde(skip)]
    pub settings: StatedSettings,
    /// The notices of the sections and fields that no run applies.
    #[serde(skip)]
    pub ignored: Vec<Notice>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Metadata {
    pub name: String,
    pub region: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "TextMap::is_empty")]
    pub tags: TextMap,
    #[serde(rename = "forceUpdateVersion", skip_serializing_if = "is_default")]
    pub overrides_insights: bool,
    #[serde(skip)]
    pub rollback_minutes: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Iam {
    #[serde(rename = "withOIDC")]
    pub with_oidc: bool,
    pub service_accounts: Vec<ServiceAccount>,
    pub pod_identity_associations: Vec<Association>,
    #[serde(flatten)]
    pub fargate_role: ExecutionRole,
    /// The control plane's, even in a run that does not create one.
    #[serde(skip)]
    pub service_role: Option<RoleArn>,
}

impl Spec {
    /// The files, on the machine where the spec was written, that hold SSH keys.
    pub fn public_key_paths(&self) -> impl Iterator<Item = &String> {
        self.managed_node_groups
            .iter()
            .filter_map(|group| group.instances().filter(|it| it.ssh.allow)?.ssh.public_key_path.as_ref())
    }

    /// The folders and packages, on that machine, that hold charts.
    pub fn chart_paths(&self) -> impl Iterator<Item = &String> {
        self.apps
            .releases
            .iter()
            .filter_map(|it| if let Source::Local(path) = &it.chart.source { Some(path) } else { None })
    }

    /// Those that the `iam` section creates, each with the path of its entry.
    pub fn service_accounts(&self) -> Vec<(ObjectName, &String)> {
        let of_irsa = self.iam.service_accounts.iter().filter(|it| !it.role_only).map(|it| (it.account(), &it.path));
        let associations = self.iam.pod_identity_associations.iter().filter(|it| it.create_service_account);
        of_irsa.chain(associations.map(|it| (it.account(), &it.path))).collect()
    }

    /// Those of its service accounts, associations and nodes.
    pub fn permissions(&self) -> impl Iterator<Item = &Permissions> {
        let of_pods = self
            .iam
            .service_accounts
            .iter()
            .map(|it| &it.permissions)
            .chain(self.iam.pod_identity_associations.iter().map(|it| &it.permissions));
        of_pods.chain(self.managed_node_groups.iter().map(|it| &it.iam.permissions))
    }

    pub fn roles_of_addons(&self) -> Vec<&RoleArn> {
        let of_associations = |addon| Addon::associations(addon).filter_map(|entry| entry.role_arn.as_ref());
        self.addons
            .iter()
            .flat_map(|addon| addon.service_account_role_arn.iter().chain(of_associations(addon)))
            .collect()
    }

    pub fn named_roles(&self) -> NamedRoles<'_> {
        let iam = &self.iam;
        let assigned = (self.roles_of_addons().into_iter())
            .chain(iam.service_accounts.iter().flat_map(|entry| &entry.attach_role_arn))
            .chain(iam.pod_identity_associations.iter().flat_map(|entry| &entry.role_arn))
            .chain(self.managed_node_groups.iter().flat_map(|group| &group.iam.instance_role_arn));
        let associations = iam.pod_identity_associations.iter().chain(self.addons.iter().flat_map(Addon::associations));
        let mentioned = (associations.flat_map(|entry| &entry.target_role_arn))
            .chain(self.fargate_profiles.iter().flat_map(|profile| &profile.role))
            .chain(self.capabilities.iter().flat_map(|entry| &entry.role_arn))
            .chain(iam.fargate_role.arn.iter().chain(&iam.service_role))
            .chain(self.settings.plane.auto_mode.iter().flat_map(|it| &it.node_role))
            .cloned()
            .chain(self.access_config.access_entries.iter().filter_map(|entry| entry.principal.parse().ok()));
        NamedRoles { assigned: assigned.collect(), mentioned: mentioned.collect() }
    }
}

/// What the caller supplies beside the file.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub cluster: Option<String>,
    pub region: Option<String>,
    pub variables: TextMap,
    pub allow: BTreeSet<Code>,
    pub creates_cluster: bool,
}

pub fn read_spec(fields: &Fields, overrides: &Overrides) -> Spec {
    fields.required("kind", fields.text("kind"));
    fields.required("apiVersion", fields.choice("apiVersion", &[(API_VERSION, ())]));
    fields.outside_the_job(OUTSIDE_THE_JOB);
    let mut fargate_profiles = fields.sections("fargateProfiles", read_profile).unwrap_or_default();
    let mut access_config = fields.section("accessConfig", read_access).unwrap_or_default();
    read_mappings(fields, &mut access_config.access_entries);
    let vpc = fields.section("vpc", read_vpc).unwrap_or_default();

    let metadata = fields.section("metadata", |metadata| Some(read_metadata(metadata, overrides)));
    let metadata = match (&overrides.cluster, &overrides.region) {
        (Some(name), Some(region)) => {
            metadata.unwrap_or(Metadata { name: name.clone(), region: region.clone(), ..Metadata::default() })
        }
        _ => fields.required("metadata", metadata).unwrap_or_default(),
    };
    let addons_config = fields.section("addonsConfig", read_addons_config).unwrap_or_default();
    let mut addons = fields.sections("addons", read_addon).unwrap_or_default();
    let iam: Iam = fields.section("iam", read_iam).unwrap_or_default();
    let mut groups =
        fields.sections("managedNodeGroups", |group| read_node_group(group, &metadata.name)).unwrap_or_default();

    let capabilities = read_capabilities(fields, &metadata.region);

    let reader = fields.reader;
    reader.refuse_repeats("add-on", addons.iter().map(|addon| (addon.name.clone(), &addon.path)));
    reader.refuse_repeats("node group", groups.iter().map(|group| (group.name.clone(), &group.path)));
    reader.refuse_repeats(
        "Fargate profile",
        fargate_profiles.iter().map(|profile| (profile.name.clone(), &profile.path)),
    );
    reader.refuse_repeats(
        "access entry for",
        access_config.access_entries.iter().map(|entry| (entry.principal.clone(), &entry.path)),
    );
    let accounts = iam.service_accounts.iter().map(|entry| (entry.account().to_string(), &entry.path));
    reader.refuse_repeats("service account", accounts);
    let of_addons = addons.iter().flat_map(|addon| {
        // Where its namespace is not known yet, an add-on's account is not known to be any other's.
        let name = |entry: &Association| match entry.namespace.is_empty() {
            true => format!("{} of {}", entry.service_account_name, addon.name),
            false => entry.account().to_string(),
        };
        addon.pod_identity_associations.iter().flatten().map(move |entry| (name(entry), &entry.path))
    });
    let associations = iam.pod_identity_associations.iter().map(|entry| (entry.account().to_string(), &entry.path));
    reader.refuse_repeats("association for", associations.chain(of_addons));

    if !addons_config.disable_default_addons {
        for name in default_addons(&Partition::of_region(&metadata.region)) {
            if !addons.iter().any(|addon| addon.name == name) {
                addons.push(Addon::unlisted(name, Origin::Default));
            }
        }
    }
    // Pods on Windows get no address without it.
    let has_windows = groups.iter().any(|it| it.ami_family.is_windows());
    for cni in addons.iter_mut().filter(|it| has_windows && it.name == VPC_CNI) {
        let stated = cni.configuration_values.take().unwrap_or(json!({}));
        cni.configuration_values = Some(overlaid(&json!({"enableWindowsIpam": "true"}), &stated));
    }
    if addons.len() > MAX_ADDONS {
        let message = format!("{} add-ons are too many", addons.len());
        fields.problem(Code::InvalidValue, "addons", message, format!("List up to {MAX_ADDONS}."));
    }
    let (control_plane, settings) = read_settings(fields, overrides.creates_cluster);
    let is_honoured =
        |notice: &Notice| overrides.creates_cluster && CONTROL_PLANE_PATHS.contains(&notice.resource.as_str());
    reader.findings.borrow_mut().notices.retain(|notice| !is_honoured(notice));
    addons.sort_by(|a, b| a.name.cmp(&b.name));
    groups.sort_by(|a, b| a.name.cmp(&b.name));
    fargate_profiles.sort_by(|a, b| a.name.cmp(&b.name));
    Spec {
        api_version: API_VERSION,
        kind: KIND,
        metadata,
        iam,
        addons_config,
        addons,
        managed_node_groups: groups,
        fargate_profiles,
        capabilities,
        karpenter: fields.section("karpenter", read_karpenter),
        access_config,
        vpc,
        eni_configs: Vec::new(),
        apps: AppSpec::default(),
        control_plane,
        settings,
        ignored: Vec::new(),
    }
}

fn read_metadata(fields: &Fields, overrides: &Overrides) -> Metadata {
    // eksctl does nothing with these either.
    fields.node("annotations");
    let name = fields.eks_name("name", 100);
    let region = fields.checked("region", "region", "Write a region such as us-east-1.", syntax::is_region);
    Metadata {
        name: overrides.cluster.clone().or_else(|| fields.required("name", name)).unwrap_or_default(),
        region: overrides.region.clone().or_else(|| fields.required("region", region)).unwrap_or_default(),
        version: fields.parsed("version", "Write a Kubernetes version such as \"1.33\".", kubernetes_version).flatten(),
        tags: fields.tags(),
        overrides_insights: fields.is_on("forceUpdateVersion"),
        rollback_minutes: fields.section("rollbackConfig", |it| it.number("timeoutMinutes", 120, 10_080)),
    }
}

/// eksctl's `auto`, `default` and `latest` name no particular version.
fn kubernetes_version(text: &str) -> Result<Option<String>, String> {
    match text.split_once('.') {
        Some(("1", minor)) if minor.parse::<u8>().is_ok() => Ok(Some(text.to_owned())),
        _ if ["auto", "default", "latest"].contains(&text.to_lowercase().as_str()) => Ok(None),
        _ => Err(format!("`{text}` is not a Kubernetes version")),
    }
}

fn read_iam(fields: &Fields) -> Option<Iam> {
    fields.outside_the_job(&["serviceRoleARN", "serviceRolePermissionsBoundary", "vpcResourceControllerPolicy"]);

    let mut service_accounts = fields.sections("serviceAccounts", read_service_account).unwrap_or_default();
    let standalone = |entry: &Fields| entry.required("namespace", read_association(entry));
    let mut associations = fields.sections("podIdentityAssociations", standalone).unwrap_or_default();
    service_accounts.sort_by_key(ServiceAccount::account);
    associations.sort_by_key(Association::account);
    Some(Iam {
        with_oidc: fields.is_on("withOIDC"),
        service_accounts,
        pod_identity_associations: associations,
        fargate_role: ExecutionRole::read(fields),
        service_role: fields.filled("serviceRoleARN").and_then(|arn| arn.parse().ok()),
    })
}
