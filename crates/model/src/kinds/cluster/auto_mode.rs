//! Auto Mode: the `autoModeConfig` section, and the two roles that it needs.

use std::collections::BTreeSet;

use super::{
    plan::role_request,
    settings::{AUTO_MODE, NODE_POOLS},
    spec::ControlPlane,
};
use crate::{
    base::{
        arn::{PolicyArn, RoleArn},
        change::{Change, Impact, granting, marked, marked_if_taking},
        cluster::AutoMode,
        code::Code,
        kind::Kind,
        policy::trust::Trustee,
        problem::Problem,
        text::{TextMap, comma_list},
    },
    engine::draft::Draft,
    file::fields::Fields,
    kinds::{
        cluster::configure::is_configurable,
        role::{Allowed, Grants, RoleRequest, RoleUse, Roles},
    },
};

pub const CLUSTER_POLICIES: [&str; 4] = [
    "AmazonEKSBlockStoragePolicy",
    "AmazonEKSComputePolicy",
    "AmazonEKSLoadBalancingPolicy",
    "AmazonEKSNetworkingPolicy",
];
const NODE_POLICIES: [&str; 2] = ["AmazonEC2ContainerRegistryPullOnly", "AmazonEKSWorkerNodeMinimalPolicy"];
const POOLS: [&str; 2] = ["general-purpose", "system"];
const NODE_ENTRY: &str = "auto-mode/auto-node";
const NODE_ROLE: &str = "autoModeConfig.nodeRoleARN";

#[derive(Clone, Debug, PartialEq)]
pub struct StatedAutoMode {
    pub enabled: bool,
    pub node_pools: Option<BTreeSet<String>>,
    pub node_role: Option<RoleArn>,
    boundary: Option<PolicyArn>,
}

pub fn read_auto_mode(fields: &Fields) -> Option<StatedAutoMode> {
    let fix = format!("List any of {}. Your own pools are NodePool documents.", comma_list(POOLS));
    let pools = BTreeSet::<String>::from_iter(fields.list("nodePools", &fix));
    for name in pools.iter().filter(|it| !POOLS.contains(&it.as_str())) {
        fields.problem(Code::InvalidValue, "nodePools", format!("`{name}` is not a built-in node pool"), &fix);
    }
    fields.excludes("nodeRoleARN", &["permissionsBoundaryARN"]);
    let node_pools = fields.node("nodePools").map(|_| pools);
    let node_role = fields.role_arn("nodeRoleARN");
    let boundary = fields.parsed("permissionsBoundaryARN", "Write a policy ARN.", str::parse);
    if node_role.is_some() && node_pools.as_ref().is_some_and(BTreeSet::is_empty) {
        fields.problem(
            Code::ConflictingFields,
            "nodeRoleARN",
            "only the built-in node pools use this role",
            "Remove it, or list a pool.",
        );
    }
    let says_more = node_pools.is_some() || node_role.is_some() || boundary.is_some();
    let enabled = fields.flag("enabled");
    let enabled = if says_more { fields.required("enabled", enabled) } else { enabled }?;
    Some(StatedAutoMode {
        enabled,
        node_pools: node_pools.filter(|_| enabled),
        node_role: node_role.filter(|_| enabled),
        boundary,
    })
}

pub fn changes(live: &AutoMode, wanted: &AutoMode) -> Vec<Change> {
    let switch = Change::between(AUTO_MODE, live.enabled, wanted.enabled);
    if !wanted.enabled {
        return marked(Impact::RemovesNodes, switch);
    }
    let pools =
        marked_if_taking(Impact::RemovesNodes, Change::between(NODE_POOLS, &live.node_pools, &wanted.node_pools));
    let role = Change::added(NODE_ROLE, wanted.node_role.as_ref().filter(|_| live.node_role.is_none()));
    [switch, pools, granting(role)].concat()
}

/// What Auto Mode is to be, if the file says. Asks for its roles where the run is in charge of the control plane.
pub fn plan_auto_mode(draft: &mut Draft, roles: &mut Roles, settings: &ControlPlane) -> Option<AutoMode> {
    let (cluster, stated) = (draft.cluster, settings.auto_mode.as_ref()?);
    let live = &cluster.settings.auto_mode;
    if !stated.enabled {
        return Some(AutoMode::default());
    }
    let usual = || if live.enabled { live.node_pools.clone() } else { POOLS.map(String::from).into() };
    let node_pools = stated.node_pools.clone().unwrap_or_else(usual);
    // EKS never changes it.
    let mut node_role = live.node_role.clone().or(stated.node_role.clone()).filter(|_| !node_pools.is_empty());
    if cluster.exists() && !is_configurable(cluster, draft.options) {
        return Some(AutoMode { enabled: true, node_pools, node_role });
    }
    if !cluster.accepts_access_entries {
        let problem = Problem::new(
            Code::InvalidValue,
            &cluster.name,
            "Auto Mode needs a cluster that accepts access entries",
            "First apply `accessConfig.authenticationMode: API_AND_CONFIG_MAP`.",
        );
        draft.findings.problem(problem.at("autoModeConfig"));
    }
    let is_ours =
        |arn: &RoleArn| roles.if_readable(arn).present().is_some_and(|it| draft.owner.made_for(&it.tags, NODE_ENTRY));
    if !node_pools.is_empty() && stated.node_role.is_none() && node_role.as_ref().is_none_or(is_ours) {
        let attached = NODE_POLICIES.map(|name| cluster.partition.managed_policy(name)).into();
        let grants = Grants { attached, boundary: stated.boundary.clone(), ..Grants::default() };
        let (entry, path) = (NODE_ENTRY.into(), "autoModeConfig".into());
        let request =
            RoleRequest { entry, name: None, trustees: vec![Trustee::Nodes], grants, tags: TextMap::new(), path };
        node_role = Some(roles.role_for(draft, request, None));
    }
    if let Some(arn) = node_role.clone() {
        let (user, is_new) = (Kind::Cluster.named(&cluster.name), live.node_role.is_none());
        roles.use_role(RoleUse { arn, trustee: Some(Trustee::Nodes), user, is_new, path: NODE_ROLE.into() });
    }
    cluster.role.iter().chain(&settings.role).take(1).for_each(|role| equip(draft, roles, settings, role));
    Some(AutoMode { enabled: true, node_pools, node_role })
}

/// Gives a control plane's role that exists what Auto Mode needs, or refuses to go on without.
fn equip(draft: &mut Draft, roles: &mut Roles, settings: &ControlPlane, arn: &RoleArn) {
    let (cluster, user) = (draft.cluster, Kind::Cluster.named(&draft.cluster.name));
    let is_in_charge = roles
        .if_readable(arn)
        .present()
        .is_some_and(|it| settings.role.is_none() && draft.takes_charge_of(arn.name(), &it.tags));
    if is_in_charge {
        roles.role_for(draft, role_request(cluster, settings), Some(arn));
    }
    let is_new = !cluster.settings.auto_mode.enabled;
    roles.use_role(RoleUse {
        arn: arn.clone(),
        trustee: Some(Trustee::AutoMode),
        user,
        is_new,
        path: "autoModeConfig".into(),
    });
    let lacks = |name: &&str| roles.will_allow(arn, &[cluster.partition.managed_policy(name)]) == Allowed::No;
    let missing = comma_list(CLUSTER_POLICIES.into_iter().filter(lacks));
    if is_new && !missing.is_empty() {
        let message = format!("Auto Mode needs {missing} on the cluster's role {}", arn.name());
        let fix = format!("Attach them, or remove `iam.serviceRoleARN` and pass --adopt {}.", arn.name());
        draft
            .findings
            .problem(Problem::new(Code::NodeRoleIncomplete, &cluster.name, message, fix).at("autoModeConfig"));
    }
}
