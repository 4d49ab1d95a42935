//! Objects of any kind in the Kubernetes API, and the ConfigMaps in which fitout keeps its record of them.

use std::collections::BTreeMap;

use fitout_model::{
    base::{
        call::{CallError, Fault, KUBERNETES},
        configuration::overlaid,
        policy::as_list,
    },
    engine::questions::Answer,
    kinds::manifest::{ApiKind, ObjectRef, Occupant},
};
use futures::{StreamExt, TryStreamExt, stream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::kubernetes::Kubernetes;
use crate::{
    CONCURRENCY,
    error::{if_found, missing},
};

const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');
const RECORDS: &str = "/api/v1/namespaces/kube-system/configmaps";
const RECORD_LABEL: &str = "fitout/record";
/// The built-in kinds that a namespace's owner would miss.
const KEPT_IN_A_NAMESPACE: [(&str, &str); 7] = [
    ("v1", "ConfigMap LimitRange PersistentVolumeClaim Pod ResourceQuota Secret Service ServiceAccount"),
    ("apps/v1", "DaemonSet Deployment ReplicaSet StatefulSet"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("batch/v1", "CronJob Job"),
    ("networking.k8s.io/v1", "Ingress NetworkPolicy"),
    ("policy/v1", "PodDisruptionBudget"),
    ("rbac.authorization.k8s.io/v1", "Role RoleBinding"),
];

pub(crate) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, IN_A_PATH).to_string()
}

fn prefix(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

/// An empty namespace means all of them.
fn collection(object: &ObjectRef, plural: &str) -> String {
    let namespace =
        Some(&object.namespace).filter(|it| !it.is_empty()).map(|it| format!("/namespaces/{}", escaped(it)));
    format!("{}{}/{plural}", prefix(&object.api_version), namespace.unwrap_or_default())
}

/// The kind that a CustomResourceDefinition defines, and its plural.
fn defined_by(definition: &Value) -> Option<(ObjectRef, &str)> {
    let spec = &definition["spec"];
    let version = as_list(spec.get("versions")).iter().find(|it| it["served"] == true)?["name"].as_str()?;
    let kind =
        ObjectRef::new(&format!("{}/{version}", spec["group"].as_str()?), spec["names"]["kind"].as_str()?, "", "");
    Some((kind, spec["names"]["plural"].as_str()?))
}

impl Kubernetes<'_> {
    pub(crate) async fn send(
        &self,
        operation: &'static str,
        method: &str,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value, CallError> {
        let send = async |client: kube::Client| {
            let mut request = http::Request::builder().method(method).uri(path);
            if let Some((media_type, _)) = body {
                request = request.header("content-type", format!("application/{media_type}"));
            }
            let bytes = body.map(|(_, it)| it.to_string().into_bytes()).unwrap_or_default();
            client.request(request.body(bytes).map_err(kube::Error::HttpError)?).await
        };
        self.call(operation, send).await
    }

    /// Every page. `labels` is a selector. An item of a list does not say its kind, so that is filled in.
    pub(crate) async fn items(&self, kind: &ObjectRef, plural: &str, labels: &str) -> Result<Vec<Value>, CallError> {
        let (mut all, mut token) = (Vec::new(), String::new());
        loop {
            let mut query = form_urlencoded::Serializer::new(String::new());
            query.extend_pairs(
                [("limit", "250"), ("labelSelector", labels), ("continue", &token)]
                    .iter()
                    .filter(|(_, it)| !it.is_empty()),
            );
            let page = self
                .send("ListObjects", "GET", &format!("{}?{}", collection(kind, plural), query.finish()), None)
                .await?;
            let items = page["items"].as_array().ok_or_else(|| missing(KUBERNETES, "ListObjects", "items"))?;
            all.extend(
                items.iter().map(|it| overlaid(it, &json!({"apiVersion": kind.api_version, "kind": kind.kind}))),
            );
            token = page["metadata"]["continue"].as_str().unwrap_or_default().to_owned();
            if token.is_empty() {
                return Ok(all);
            }
        }
    }

    /// Of a kind whose plural is the usual one, and which the cluster may lack.
    pub(crate) async fn all_of(&self, kind: &ObjectRef, labels: &str) -> Result<Vec<Value>, CallError> {
        match kind.is_built_in() || self.api_kind(kind).await?.is_some() {
            true => Ok(if_found(self.items(kind, &kind.usual_plural(), labels).await)?.unwrap_or_default()),
            false => Ok(Vec::new()),
        }
    }

    /// `None` if the cluster does not serve the object's kind.
    pub(crate) async fn api_kind(&self, object: &ObjectRef) -> Answer<ApiKind> {
        let key = (object.api_version.clone(), object.kind.clone());
        if let Some(known) = self.aws.kubernetes.kinds.borrow().get(&key) {
            return Ok(Some(known.clone()));
        }
        // A simulation renders no chart, so it has to be told which kind one might have defined.
        let hint = format!("?kind={}&namespaced={}", object.kind, !object.namespace.is_empty());
        let path = prefix(&object.api_version) + if self.aws.kubernetes_in_process { &hint } else { "" };
        let Some(reply) = if_found(self.send("DiscoverKinds", "GET", &path, None).await)? else { return Ok(None) };
        let resources =
            reply["resources"].as_array().ok_or_else(|| missing(KUBERNETES, "DiscoverKinds", "resources"))?;
        let kind = resources.iter().filter(|it| it["kind"] == object.kind).find_map(|it| {
            let plural = it["name"].as_str().filter(|name| !name.contains('/'))?;
            Some(ApiKind { plural: escaped(plural), is_namespaced: it["namespaced"] == true })
        });
        self.aws.kubernetes.kinds.borrow_mut().extend(kind.clone().map(|it| (key, it)));
        Ok(kind)
    }

    async fn path_of(&self, object: &ObjectRef) -> Result<String, CallError> {
        let kind = self.api_kind(object).await?.ok_or_else(|| CallError {
            service: KUBERNETES,
            operation: "DiscoverKinds",
            fault: Fault::NotFound,
            code: "NotFound".into(),
            message: format!("the cluster has no kind {} in {}", object.kind, object.api_version),
        })?;
        Ok(format!("{}/{}", collection(&object.in_scope(kind.is_namespaced), &kind.plural), escaped(&object.name)))
    }

    pub(crate) async fn manifest(&self, object: &ObjectRef) -> Answer<Value> {
        match if_found(async { self.send("GetObject", "GET", &self.path_of(object).await?, None).await }.await)? {
            Some(live) if live["metadata"]["name"] != object.name => {
                Err(missing(KUBERNETES, "GetObject", &object.name))
            }
            live => Ok(live),
        }
    }

    /// A field that the kind lacks is refused, and not dropped.
    pub(crate) async fn apply_manifest(&self, object: &ObjectRef, body: &Value, force: bool) -> Result<(), CallError> {
        let path = format!("{}?fieldManager=fitout&fieldValidation=Strict&force={force}", self.path_of(object).await?);
        self.send("ApplyObject", "PATCH", &path, Some(("apply-patch+yaml", body))).await.map(drop)
    }

    /// Without this policy, a Job's pods would stay.
    pub(crate) async fn delete_manifest(&self, object: &ObjectRef) -> Result<(), CallError> {
        let path = format!("{}?propagationPolicy=Background", self.path_of(object).await?);
        self.send("DeleteObject", "DELETE", &path, None).await.map(drop)
    }

    /// What would go with a namespace or a definition. A plan passes over what it may not read.
    pub(crate) async fn contents(&self, holder: &ObjectRef, is_a_plan: bool) -> Result<Vec<Occupant>, CallError> {
        let readable = |items: Result<Vec<Value>, CallError>| match items {
            Err(error) if error.fault == Fault::NotFound || (is_a_plan && error.is_forbidden()) => Ok(Vec::new()),
            items => items,
        };
        let mut kinds: Vec<(ObjectRef, String)> = Vec::new();
        if holder.is("Namespace") {
            let built_in = KEPT_IN_A_NAMESPACE
                .iter()
                .flat_map(|(version, all)| all.split(' ').map(|it| ObjectRef::new(version, it, "", "")));
            kinds.extend(
                built_in.filter(|it| !(is_a_plan && it.is("Secret"))).map(|it| (it.clone(), it.usual_plural())),
            );
            let definitions = ObjectRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "");
            let definitions = readable(self.all_of(&definitions, "").await)?;
            let namespaced = definitions.iter().filter(|it| it["spec"]["scope"] != "Cluster");
            kinds.extend(namespaced.filter_map(defined_by).map(|(kind, plural)| (kind, escaped(plural))));
            kinds.iter_mut().for_each(|(kind, _)| kind.namespace.clone_from(&holder.name));
        } else if holder.is("CustomResourceDefinition") {
            let definition = readable(self.manifest(holder).await.map(Vec::from_iter))?;
            kinds.extend(definition.iter().filter_map(defined_by).map(|(kind, plural)| (kind, escaped(plural))));
        }
        let list = async |(kind, plural): &(ObjectRef, String)| readable(self.items(kind, plural, "").await);
        let lists: Vec<Vec<Value>> = stream::iter(&kinds).map(list).buffered(CONCURRENCY).try_collect().await?;
        Ok(lists.iter().flatten().filter_map(Occupant::with_data).collect())
    }

    /// The AWS Load Balancer Controller puts a finalizer on each object that it keeps one for.
    pub(crate) async fn load_balancers(&self) -> Result<Vec<Occupant>, CallError> {
        let has_one = |it: &&Value| {
            let mut finalizers = as_list(it["metadata"].get("finalizers")).iter().filter_map(Value::as_str);
            finalizers.any(|it| it.contains(".k8s.aws/"))
        };
        let mut all = Vec::new();
        for (api_version, kind) in [("v1", "Service"), ("networking.k8s.io/v1", "Ingress")] {
            all.extend(
                self.all_of(&ObjectRef::new(api_version, kind, "", ""), "")
                    .await?
                    .iter()
                    .filter(has_one)
                    .map(Occupant::of),
            );
        }
        Ok(all)
    }

    /// Why a webhook would refuse a new Service. Nothing is created.
    pub(crate) async fn webhook_failure(&self) -> Answer<String> {
        let service = json!({"metadata": {"name": "fitout-probe"}, "spec": {"ports": [{"port": 80}]}});
        match self
            .send("ProbeWebhooks", "POST", "/api/v1/namespaces/default/services?dryRun=All", Some(("json", &service)))
            .await
        {
            Err(error) if error.says(&["failed calling webhook"]) => Ok(Some(error.message)),
            // A policy's refusal is an answer too.
            Err(error)
                if !matches!(error.fault, Fault::Rejected | Fault::Conflict)
                    && !error.says(&["denied the request"]) =>
            {
                Err(error)
            }
            _ => Ok(None),
        }
    }

    /// The entries of every ConfigMap of one sort.
    pub(crate) async fn records<T: DeserializeOwned>(&self, sort: &str) -> Result<BTreeMap<String, T>, CallError> {
        let maps = self
            .all_of(&ObjectRef::new("v1", "ConfigMap", "kube-system", ""), &format!("{RECORD_LABEL}={sort}"))
            .await?;
        let mut all = BTreeMap::new();
        for map in &maps {
            for (key, text) in map["data"].as_object().into_iter().flatten() {
                let entry = serde_json::from_str(text.as_str().unwrap_or_default()).map_err(|_| CallError {
                    service: KUBERNETES,
                    operation: "ListObjects",
                    fault: Fault::Rejected,
                    code: "UnexpectedValue".into(),
                    message: format!("`{key}` in {} is not what fitout wrote there", ObjectRef::of(map)),
                })?;
                all.insert(key.clone(), entry);
            }
        }
        Ok(all)
    }

    /// Sets or removes one entry, whatever else is writing to the ConfigMap. That goes with its last entry.
    pub(crate) async fn write_record(
        &self,
        (sort, name): (&str, &str),
        key: &str,
        entry: Option<Value>,
    ) -> Result<(), CallError> {
        let (path, patch) = (format!("{RECORDS}/{name}"), json!({"data": {key: entry.as_ref().map(Value::to_string)}}));
        let merge = async || self.send("WriteRecord", "PATCH", &path, Some(("merge-patch+json", &patch))).await;
        match if_found(merge().await)? {
            None if entry.is_some() => {
                let metadata = json!({"name": name, "labels": {RECORD_LABEL: sort, "fitout/format": "1"}});
                let map = overlaid(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}), &patch);
                match self.send("WriteRecord", "POST", RECORDS, Some(("json", &map))).await {
                    Err(error) if error.fault == Fault::Conflict => merge().await.map(drop),
                    outcome => outcome.map(drop),
                }
            }
            Some(map) if map["data"].as_object().is_none_or(|it| it.is_empty()) => {
                let options = json!({"preconditions": {"resourceVersion": map["metadata"]["resourceVersion"]}});
                match self.send("DeleteRecord", "DELETE", &path, Some(("json", &options))).await {
                    Err(error) if matches!(error.fault, Fault::Conflict | Fault::NotFound) => Ok(()),
                    outcome => outcome.map(drop),
                }
            }
            _ => Ok(()),
        }
    }
}
