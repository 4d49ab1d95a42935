//! The cluster's nodes in the Kubernetes API: their readiness and versions, and draining them.

use aws_smithy_types::DateTime;
use fitout_model::{
    base::{call::CallError, names::ObjectName, policy::as_list, text::TextMap},
    kinds::node_group::{DrainView, LiveNode, LivePod},
};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch},
    core::{Selector, SelectorExt},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::kubernetes::Kubernetes;
use crate::{CONCURRENCY, environment::now, error::if_found};

const GROUP_LABEL: &str = "eks.amazonaws.com/nodegroup";
/// The annotation that tells fitout's cordon from anyone else's. It holds the time, in Unix seconds.
const CORDONED: &str = "fitout/cordoned-at";
/// A pod on a node that is down never ends, so it is waited for only this long after its grace period.
const LINGER_SECONDS: i64 = 60;

/// An empty namespace means all of them.
fn api(client: Client, group: &str, kind: &str, namespace: &str) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    if namespace.is_empty() {
        Api::all_with(client, &resource)
    } else {
        Api::namespaced_with(client, namespace, &resource)
    }
}

/// The pod with its labels, unless a drain leaves it: it has ended, belongs to the node, or would only come back.
fn to_evict(
    DynamicObject { metadata, data, .. }: DynamicObject,
    node: &LiveNode,
    now: i64,
) -> Option<(LivePod, TextMap)> {
    let has_ended = ["Succeeded", "Failed"].iter().any(|phase| data["status"]["phase"] == *phase)
        || metadata.deletion_timestamp.as_ref().is_some_and(|at| at.0.as_second() + LINGER_SECONDS < now);
    let is_the_nodes =
        metadata.owner_references.iter().flatten().any(|owner| ["DaemonSet", "Node"].contains(&owner.kind.as_str()));
    let tolerates = |it: &Value| {
        it["operator"] == "Exists"
            && it["key"].as_str().is_none_or(|key| ["", "node.kubernetes.io/unschedulable"].contains(&key))
    };
    let came_back = as_list(data["spec"].get("tolerations")).iter().any(tolerates)
        && metadata.creation_timestamp.zip(node.cordoned_at).is_some_and(|(at, cordoned)| at.0.as_second() >= cordoned);
    let name = ObjectName::new(metadata.namespace.as_deref()?, metadata.name.as_deref()?);
    let pod = LivePod { name, is_ending: metadata.deletion_timestamp.is_some(), budgets: Vec::new() };
    (!has_ended && !is_the_nodes && !came_back).then_some((pod, metadata.labels.unwrap_or_default()))
}

impl Kubernetes<'_> {
    fn seconds(&self) -> i64 {
        DateTime::from(now(&self.aws.config)).secs()
    }

    async fn nodes<T>(&self, labels: &str, keep: impl Fn(DynamicObject) -> Option<T>) -> Result<Vec<T>, CallError> {
        self.list_where("ListNodes", ListParams::default().labels(labels), |client| api(client, "", "Node", ""), keep)
            .await
    }

    pub(crate) async fn ready_nodes(&self, group: &str) -> Result<usize, CallError> {
        let is_ready = |DynamicObject { data, .. }| {
            let mut conditions = as_list(data["status"].get("conditions")).iter();
            conditions.any(|it| it["type"] == "Ready" && it["status"] == "True").then_some(())
        };
        Ok(self.nodes(&format!("{GROUP_LABEL}={group}"), is_ready).await?.len())
    }

    pub(crate) async fn unmanaged_kubelets(&self) -> Result<TextMap, CallError> {
        let version = |DynamicObject { metadata, data, .. }| {
            Some((metadata.name?, data["status"]["nodeInfo"]["kubeletVersion"].as_str()?.to_owned()))
        };
        Ok(self.nodes(&format!("!{GROUP_LABEL}"), version).await?.into_iter().collect())
    }

    pub(crate) async fn drain_view(&self, group: &str) -> Result<DrainView, CallError> {
        self.occupancy(&format!("{GROUP_LABEL}={group}")).await
    }

    /// Of the nodes that `labels` selects.
    pub(crate) async fn occupancy(&self, labels: &str) -> Result<DrainView, CallError> {
        let node = |DynamicObject { metadata, data, .. }| {
            let cordoned_at = metadata.annotations.unwrap_or_default().get(CORDONED).and_then(|at| at.parse().ok());
            Some(LiveNode { name: metadata.name?, is_cordoned: data["spec"]["unschedulable"] == true, cordoned_at })
        };
        let mut nodes = self.nodes(labels, node).await?;
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        let mut occupied = None;
        for node in &nodes {
            let on_it = ListParams::default().fields(&format!("spec.nodeName={}", node.name));
            let pods: Vec<_> = self
                .list_where(
                    "ListPods",
                    on_it,
                    |client| api(client, "", "Pod", ""),
                    |pod| to_evict(pod, node, self.seconds()),
                )
                .await?;
            if !pods.is_empty() {
                occupied = Some((node.name.clone(), self.with_budgets(pods).await?));
                break;
            }
        }
        Ok(DrainView { nodes, occupied })
    }

    async fn with_budgets(&self, pods: Vec<(LivePod, TextMap)>) -> Result<Vec<LivePod>, CallError> {
        let budget = |DynamicObject { metadata, data, .. }| {
            let selector = LabelSelector::deserialize(data["spec"].get("selector")?).ok()?;
            Some((metadata.namespace?, metadata.name?, Selector::try_from(selector).ok()?))
        };
        let all: Vec<_> = self
            .list_where(
                "ListPodDisruptionBudgets",
                ListParams::default(),
                |client| api(client, "policy", "PodDisruptionBudget", ""),
                budget,
            )
            .await?;
        let covered = |(pod, labels): (LivePod, TextMap)| {
            let covering = all
                .iter()
                .filter(|(namespace, _, selector)| *namespace == pod.name.namespace && selector.matches(&labels));
            LivePod { budgets: covering.map(|(_, name, _)| name.clone()).collect(), ..pod.clone() }
        };
        Ok(pods.into_iter().map(covered).collect())
    }

    pub(crate) async fn cordon(&self, nodes: &[String], is_on: bool) -> Result<(), CallError> {
        let at = is_on.then(|| self.seconds().to_string());
        let patch = Patch::Merge(
            json!({"metadata": {"annotations": {CORDONED: at}}, "spec": {"unschedulable": is_on.then_some(true)}}),
        );
        let each = async |node: &String| {
            let send = async |client| api(client, "", "Node", "").patch(node, &Default::default(), &patch).await;
            if_found(self.call("PatchNode", send).await).map(drop)
        };
        stream::iter(nodes).map(each).buffer_unordered(CONCURRENCY).try_collect().await
    }

    /// A pod that a budget holds stays, which is no error. The API answers 429, or 500 if the pod has two budgets.
    pub(crate) async fn evict(&self, pods: &[ObjectName]) -> Result<(), CallError> {
        let each = async |ObjectName { namespace, name }: &ObjectName| {
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}});
            let send = async |client| match api(client, "", "Pod", namespace)
                .create_subresource::<_, Value>("eviction", name, &Default::default(), &eviction)
                .await
            {
                Err(kube::Error::Api(status))
                    if status.code == 429 || status.message.contains("PodDisruptionBudget") =>
                {
                    Ok(())
                }
                outcome => outcome.map(drop),
            };
            if_found(self.call("EvictPod", send).await).map(drop)
        };
        stream::iter(pods).map(each).buffer_unordered(CONCURRENCY).try_collect().await
    }
}
