//! Which kinds the API server serves, and who may read them.

use serde_json::{Value, json};

use crate::core::{
    state::State,
    wire::{Call, Reply, fault, list, texts},
};

/// Kinds with a `!` have no namespace.
const BUILT_IN: [(&str, &str); 13] = [
    (
        "v1",
        "ConfigMap Endpoints LimitRange !Namespace !PersistentVolume PersistentVolumeClaim Pod ResourceQuota Secret Service ServiceAccount",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "!MutatingWebhookConfiguration !ValidatingAdmissionPolicy !ValidatingAdmissionPolicyBinding !ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io/v1", "!CustomResourceDefinition"),
    ("apiregistration.k8s.io/v1", "!APIService"),
    ("apps/v1", "DaemonSet Deployment ReplicaSet StatefulSet"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("batch/v1", "CronJob Job"),
    ("networking.k8s.io/v1", "Ingress !IngressClass NetworkPolicy"),
    ("node.k8s.io/v1", "!RuntimeClass"),
    ("policy/v1", "PodDisruptionBudget"),
    ("rbac.authorization.k8s.io/v1", "!ClusterRole !ClusterRoleBinding Role RoleBinding"),
    ("scheduling.k8s.io/v1", "!PriorityClass"),
    ("storage.k8s.io/v1", "!CSIDriver !StorageClass !VolumeAttributesClass"),
];
pub const OF_KARPENTER: [(&str, &str); 3] =
    [("karpenter.sh", "NodePool"), ("karpenter.sh", "NodeClaim"), ("karpenter.k8s.aws", "EC2NodeClass")];
/// How long a new definition takes to be served.
pub const ESTABLISH_SECONDS: f64 = 2.0;

#[derive(Clone, Debug)]
pub struct Served {
    pub kind: String,
    pub plural: String,
    pub is_namespaced: bool,
}

pub fn plural(kind: &str) -> String {
    match kind.to_lowercase() {
        kind if kind == "endpoints" => kind,
        kind if kind.ends_with('s') => kind + "es",
        kind if kind.ends_with('y') && !kind.ends_with("ay") => format!("{}ies", kind.trim_end_matches('y')),
        kind => kind + "s",
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub fn is_built_in(api_version: &str) -> bool {
    BUILT_IN.iter().any(|(it, _)| group_of(it) == group_of(api_version))
}

pub fn built_in(api_version: &str) -> impl Iterator<Item = Served> {
    let kinds = BUILT_IN.iter().filter(move |(it, _)| *it == api_version).flat_map(|(_, kinds)| kinds.split(' '));
    kinds.map(|it| served(it.trim_start_matches('!'), !it.starts_with('!')))
}

fn served(kind: &str, is_namespaced: bool) -> Served {
    Served { kind: kind.into(), plural: plural(kind), is_namespaced }
}

impl State {
    pub(super) fn served(&self, api_version: &str) -> Vec<Served> {
        let (group, version) = api_version.split_once('/').unwrap_or_default();
        let is_established =
            |it: &&Value| it["kind"] == "CustomResourceDefinition" && self.age_of(it) >= ESTABLISH_SECONDS;
        let definitions = self.world.objects.iter().filter(is_established).map(|it| &it["spec"]);
        let has_it = |it: &&Value| it["group"] == group && list(&it["versions"]).iter().any(|it| it["name"] == version);
        let defined = definitions.filter(has_it).filter_map(|it| {
            let (kind, plural) = (it["names"]["kind"].as_str()?.into(), it["names"]["plural"].as_str()?.into());
            Some(Served { kind, plural, is_namespaced: it["scope"] != "Cluster" })
        });
        let has_karpenter =
            self.world.self_managed.iter().any(|it| it.name == "karpenter") || self.world.cluster.auto_mode;
        let of_karpenter =
            OF_KARPENTER.iter().filter(|(it, _)| has_karpenter && *it == group).map(|(_, it)| served(it, false));
        // A world need not define the kinds of its own objects.
        let is_of_it = |it: &&Value| it["apiVersion"] == api_version && !is_built_in(api_version);
        let present = self
            .world
            .objects
            .iter()
            .filter(is_of_it)
            .filter_map(|it| Some(served(it["kind"].as_str()?, it["metadata"]["namespace"].is_string())));
        let guessed =
            self.guessed_kinds.iter().filter(|(it, ..)| it == api_version).map(|(_, kind, it)| served(kind, *it));
        built_in(api_version).chain(defined).chain(of_karpenter).chain(present).chain(guessed).collect()
    }

    /// No chart is rendered and no add-on is looked into, so any of those is taken to define the kind that is asked for.
    pub(super) fn discover(&mut self, call: &Call) -> Reply {
        let (api_version, kind, world) = (call.text("apiVersion"), call.text("kind"), &self.world);
        let is_plain = |name: &str| {
            ["vpc-cni", "kube-proxy", "coredns", "metrics-server", "eks-pod-identity-agent"].contains(&name)
        };
        let mut software = world.addons.iter().map(|it| &it.name).chain(world.self_managed.iter().map(|it| &it.name));
        let may_define_it = software.any(|it| !is_plain(it))
            || world.helm_releases.iter().any(|it| !it.chart.starts_with("karpenter"))
            || !world.capabilities.is_empty()
            || world.cluster.auto_mode
            || (self.is_running("vpc-cni")
                && ["vpcresources.k8s.aws", "networking.k8s.aws"].contains(&group_of(api_version)));
        let is_known = is_built_in(api_version)
            || api_version.starts_with("karpenter.")
            || world
                .objects
                .iter()
                .any(|it| it["kind"] == "CustomResourceDefinition" && it["spec"]["group"] == group_of(api_version));
        if may_define_it && !is_known && !kind.is_empty() {
            self.guessed_kinds.insert((api_version.into(), kind.into(), call.text("namespaced") == "true"));
        }
        let resource = |it: Served| json!({"name": it.plural, "kind": it.kind, "namespaced": it.is_namespaced});
        match Vec::from_iter(self.served(api_version).into_iter().map(resource)) {
            all if all.is_empty() => fault(404, "NotFound", "the server could not find the requested resource"),
            all => Ok(json!({"kind": "APIResourceList", "groupVersion": api_version, "resources": all})),
        }
    }

    /// Whether a ClusterRole lets one of `groups` read what the call names.
    pub(super) fn rbac_allows(&self, groups: &[String], call: &Call) -> bool {
        let of_kind = |kind: &'static str| self.world.objects.iter().filter(move |it| it["kind"] == kind);
        let is_theirs = |it: &&Value| {
            list(&it["subjects"])
                .iter()
                .any(|it| it["kind"] == "Group" && groups.iter().any(|group| it["name"] == *group))
        };
        let is_bound = |role: &&Value| {
            of_kind("ClusterRoleBinding").filter(is_theirs).any(|it| it["roleRef"]["name"] == role["metadata"]["name"])
        };
        let verb = if call.operation.starts_with("List") { "list" } else { "get" };
        let asked =
            [("apiGroups", group_of(call.text("apiVersion"))), ("resources", call.text("resource")), ("verbs", verb)];
        let covers =
            |rule: &Value| asked.iter().all(|(key, it)| texts(&rule[key]).iter().any(|has| has == it || *has == "*"));
        !call.is_write() && of_kind("ClusterRole").filter(is_bound).flat_map(|it| list(&it["rules"])).any(covers)
    }
}

/// EKS's view policy leaves out secrets, RBAC, custom resources and most of what has no namespace.
pub fn is_viewable(call: &Call) -> bool {
    let (api_version, resource) = (call.text("apiVersion"), call.text("resource"));
    let is_usual =
        built_in(api_version).any(|it| it.plural == resource && (it.is_namespaced || it.kind == "Namespace"));
    resource.is_empty() || (is_usual && resource != "secrets" && !api_version.starts_with("rbac"))
}
