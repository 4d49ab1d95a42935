//! How a control plane that exists departs from the file, and which of the file's sections nothing applies.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    configure::{ADOPT_IT, configure, is_configurable},
    settings::{
        DesiredSettings, KEY, LOG_TYPES, MODE, PRIVATE_ACCESS, PROTECTION, PUBLIC_ACCESS, PUBLIC_CIDRS, SUPPORT,
        ZONAL_SHIFT,
    },
    spec::{CONTROL_PLANE_PATHS, ControlPlane, read_control_plane},
};
use crate::{
    base::{
        change::Change,
        cluster::{AutoMode, Cluster},
        code::Code,
        difference::Difference,
        problem::{Notice, Problem},
        status::describe_issues,
        text::{TextMap, comma_list},
    },
    engine::{draft::Draft, options::Options},
    file::{fields::Fields, tree::Content, variables},
    kinds::{
        cluster::settings::{AUTO_MODE, NODE_POOLS},
        node_group::minor,
    },
};

/// A setting's path in the file, its value there, and its value on a cluster.
type Setting = (&'static str, fn(&ControlPlane) -> Value, fn(&Cluster) -> Value);

fn as_set(items: &[String]) -> Value {
    json!(items.iter().collect::<BTreeSet<_>>())
}

const SETTINGS: [Setting; 19] = [
    (AUTO_MODE, |it| json!(it.auto_mode.as_ref().map(|it| it.enabled)), |it| json!(it.settings.auto_mode.enabled)),
    (
        NODE_POOLS,
        |it| json!(it.auto_mode.as_ref().and_then(|it| it.node_pools.as_ref())),
        |it| json!(it.settings.auto_mode.node_pools),
    ),
    (
        "autoModeConfig.nodeRoleARN",
        |it| json!(it.auto_mode.as_ref().and_then(|it| it.node_role.as_ref())),
        |it| json!(it.settings.auto_mode.node_role),
    ),
    (ZONAL_SHIFT, |it| json!(it.zonal_shift), |it| json!(it.settings.zonal_shift)),
    (PROTECTION, |it| json!(it.deletion_protection), |it| json!(it.deletion_protection)),
    ("vpc.id", |it| json!(it.vpc_id), |it| json!(it.vpc_id)),
    (PUBLIC_ACCESS, |it| json!(it.public_access), |it| json!(it.public_cidrs.is_some())),
    (PRIVATE_ACCESS, |it| json!(it.private_access), |it| json!(it.settings.private_access)),
    (PUBLIC_CIDRS, |it| as_set(&it.public_cidrs), |it| as_set(&it.settings.public_cidrs)),
    ("vpc.controlPlaneSubnetIDs", |it| as_set(&it.subnet_ids), |it| as_set(&it.subnet_ids)),
    ("vpc.controlPlaneSecurityGroupIDs", |it| as_set(&it.security_groups), |it| as_set(&it.settings.security_groups)),
    ("vpc.securityGroup", |it| as_set(&it.security_groups), |it| as_set(&it.settings.security_groups)),
    (LOG_TYPES, |it| as_set(&it.log_types), |it| as_set(&it.settings.log_types)),
    (KEY, |it| json!(it.key_arn), |it| json!(it.settings.key_arn)),
    (MODE, |it| json!(it.authentication_mode), |it| json!(it.settings.authentication_mode)),
    (SUPPORT, |it| json!(it.support_type), |it| json!(it.settings.support_type)),
    ("kubernetesNetworkConfig.ipFamily", |it| family(it.ipv6), |it| family(it.ipv6)),
    ("kubernetesNetworkConfig.serviceIPv4CIDR", |it| json!(it.service_cidr), |it| json!(it.service_cidr)),
    ("iam.serviceRoleARN", |it| json!(it.role), |it| json!(it.role)),
];

fn family(is_ipv6: bool) -> Value {
    json!(if is_ipv6 { "IPv6" } else { "IPv4" })
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StatedSettings {
    /// By their paths in the file.
    values: BTreeMap<&'static str, Value>,
    /// The paths of those that fitout cannot read, or has nothing to compare with.
    others: BTreeSet<String>,
    /// What is wrong with them.
    mistakes: Vec<Problem>,
    /// Those of `values` that EKS can change.
    desired: DesiredSettings,
    /// With defaults for what the file does not state.
    pub plane: ControlPlane,
    /// In days. Only a file that turns some logs on has one.
    pub log_retention: Option<i32>,
}

impl StatedSettings {
    pub fn support_type(&self) -> Option<&String> {
        self.desired.support_type.as_ref()
    }
    /// The cluster with the endpoints and the compute that the run leaves it with.
    pub fn afterwards(&self, live: &Cluster, options: &Options) -> Cluster {
        let auto_mode = self.plane.auto_mode.as_ref().map(|it| AutoMode { enabled: it.enabled, ..AutoMode::default() });
        match is_configurable(live, options) {
            true => DesiredSettings { auto_mode, ..self.desired.clone() }.applied_to(live),
            false if live.exists() => live.clone(),
            false => Cluster { auto_mode: auto_mode.is_some_and(|it| it.enabled), ..live.clone() },
        }
    }

    pub fn asks_for_ipv6(&self) -> bool {
        self.values.get("kubernetesNetworkConfig.ipFamily") == Some(&family(true))
    }
}

/// What is wrong with these sections refuses only a run that would apply them.
pub fn read_settings(fields: &Fields, creates_cluster: bool) -> (Option<ControlPlane>, StatedSettings) {
    if fields.reader.described.is_some() {
        fields.flag(PROTECTION);
        return (creates_cluster.then(|| read_control_plane(fields)), StatedSettings::default());
    }
    let earlier = fields.reader.findings.take();
    let plane = read_control_plane(fields);
    let own = fields.reader.findings.replace(earlier);
    let unread = own.problems.iter().filter_map(|it| it.place.path.clone());
    let others: BTreeSet<String> = unread.chain(own.notices.iter().map(|it| it.resource.clone())).collect();

    let is_stated = |path: &'static str| {
        let mut keys = path.split('.');
        let section = keys.next().and_then(|key| fields.node(key));
        keys.fold(section, |node, key| node?.get(key)).is_some_and(|node| match &node.content {
            Content::List(_) | Content::Map(_) => true,
            _ => {
                !node.is_empty()
                    && node.text().is_some_and(|text| !variables::fill(text, fields.reader.variables).0.is_empty())
            }
        })
    };
    let is_private = fields.node("privateCluster").is_some() && !plane.public_access;
    let stated = SETTINGS.into_iter().filter(|(path, ..)| {
        (is_stated(path) || (is_private && [PUBLIC_ACCESS, PRIVATE_ACCESS].contains(path)))
            && !others.iter().any(|other| path.starts_with(other))
    });
    let mut values: BTreeMap<_, _> = stated.map(|(path, wanted, _)| (path, wanted(&plane))).collect();
    values.retain(|path, value| !value.is_null() && (*value != json!([]) || [LOG_TYPES, NODE_POOLS].contains(path)));

    let has = |path: &str| values.contains_key(path);
    let desired = DesiredSettings {
        public_access: has(PUBLIC_ACCESS).then_some(plane.public_access),
        private_access: has(PRIVATE_ACCESS).then_some(plane.private_access),
        public_cidrs: has(PUBLIC_CIDRS).then(|| plane.public_cidrs.iter().cloned().collect()),
        log_types: has(LOG_TYPES).then(|| plane.log_types.iter().cloned().collect()),
        key_arn: plane.key_arn.clone(),
        authentication_mode: has(MODE).then(|| plane.authentication_mode.clone()),
        support_type: plane.support_type.clone(),
        zonal_shift: plane.zonal_shift,
        deletion_protection: plane.deletion_protection,
        auto_mode: None,
        tags: TextMap::new(),
    };
    let is_a_slip = |it: &&Problem| it.code != Code::UnsupportedField;
    let mistakes = own.problems.iter().filter(is_a_slip).cloned().collect();
    if creates_cluster {
        fields.reader.findings.borrow_mut().extend(own);
        if !plane.public_access && !plane.private_access {
            fields.reader.problem(
                Code::InvalidValue,
                "vpc.clusterEndpoints",
                "the cluster would have no endpoint",
                "Turn on `privateAccess`.",
            );
        }
    }
    for notice in fields.reader.findings.borrow_mut().notices.iter_mut().filter(|it| it.code == Code::SectionIgnored) {
        if SETTINGS.iter().any(|(path, ..)| path.starts_with(&notice.resource)) || notice.resource == "privateCluster" {
            notice.message =
                "its control plane settings apply only to a cluster of fitout's, or with --adopt cluster".into();
        }
    }
    let log_retention = plane.log_retention.filter(|_| !plane.log_types.is_empty());
    (creates_cluster.then(|| plane.clone()), StatedSettings { values, others, mistakes, desired, plane, log_retention })
}

/// Whether `path` is in a section that describes the control plane.
pub fn is_a_setting(path: &str) -> bool {
    let mut sections = CONTROL_PLANE_PATHS.iter();
    sections.any(|it| path.strip_prefix(it).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
}

/// `version` is the file's, and `ignored` the notices of reading it.
pub fn compare(
    draft: &mut Draft,
    version: Option<&str>,
    stated: &StatedSettings,
    auto_mode: Option<AutoMode>,
    ignored: &[Notice],
) {
    let cluster = draft.cluster;

    let (settings, sections): (Vec<_>, Vec<_>) = ignored.iter().partition(|it| is_a_setting(&it.resource));
    for Notice { code, resource, message } in sections {
        draft.differs(*code, resource, Change::added(resource, "as in the file"), message);
    }
    if !cluster.exists() {
        return;
    }
    if let Some(version) = version.filter(|version| *version != cluster.version) {
        let how = match () {
            () if draft.options.is_unattended => "an event or a schedule never moves a control plane",
            () if minor(version) > minor(&cluster.version) => "--upgrade moves it",
            () => "only --rollback goes back",
        };
        let why = format!("the file says Kubernetes {version} and the cluster runs {}; {how}", cluster.version);
        draft.leaves(
            Code::ClusterVersionDiffers,
            &cluster.name,
            Change::between("version", &cluster.version, version),
            why,
        );
    }
    if !cluster.issues.is_empty() {
        draft.notes.differences.push(Difference::of_health(&cluster.name, &describe_issues(&cluster.issues)));
    }
    let desired = DesiredSettings { auto_mode, ..stated.desired.clone() };
    let (changeable, is_in_charge) = (configure(draft, &desired), is_configurable(cluster, draft.options));
    stated.mistakes.iter().filter(|_| is_in_charge).for_each(|problem| draft.findings.problem(problem.clone()));

    for (path, live) in SETTINGS.into_iter().map(|(path, _, live)| (path, live(cluster))) {
        let Some(wanted) = stated.values.get(path).filter(|wanted| **wanted != live) else { continue };
        let (code, why) = match changeable.contains(path) {
            true if is_in_charge => continue,
            true => (Code::ForeignDiffers, ADOPT_IT),
            false => (Code::NotChangeable, "fitout cannot make this change to a control plane that exists"),
        };
        draft.differs(code, &cluster.name, vec![Change::new(path, live, wanted.clone())], why);
    }

    let is_compared =
        |path: &&String| *path == "privateCluster" || stated.values.keys().any(|it| it.starts_with(*path));
    let unread = settings.into_iter().map(|it| &it.resource).filter(|path| *path != "vpc" && !is_compared(path));
    let unread: BTreeSet<&String> = unread.chain(&stated.others).collect();
    if !unread.is_empty() {
        let message = format!("fitout does not compare these with the cluster: {}", comma_list(unread));
        draft.findings.notice(Code::NotChecked, &cluster.name, message);
    }
}
