//! The cluster's Kubernetes API: service accounts, namespaces, and a look at what is running.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    time::Duration,
};

use fitout_model::{
    base::{
        arn::RoleArn,
        call::{CallError, FORBIDDEN, Fault, KUBERNETES, SKIPPED},
        cluster::Cluster,
        names::ObjectName,
        policy::as_list,
        text::shorten,
    },
    engine::questions::Answer,
    kinds::{
        manifest::ApiKind,
        object::{DesiredObject, LiveObject, ObjectId, ObjectKind, Objects, PodCredentials},
    },
};
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{ConfigMap, Namespace, PodTemplateSpec},
};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, Patch, PatchParams},
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::kubernetes_transport::Route;
use crate::{
    clients::{
        kubernetes_transport::{self, CutOff},
        retry,
        signing::unsendable,
    },
    environment::Aws,
    error::{causes, classify, if_found, missing},
};

const FIELD_MANAGER: &str = "fitout";
/// A private endpoint drops packets rather than refusing them. Two tries at this still refuse a run within seconds.
const TIMEOUT: Duration = Duration::from_secs(4);

/// Made on first use, so a run that asks nothing of the API needs no route to it.
#[derive(Default)]
pub(crate) struct Connection {
    client: OnceCell<Client>,
    /// Set once the API has proved out of reach, so that the remaining calls of the pass do not each wait.
    outage: RefCell<Option<CallError>>,
    has_answered: Cell<bool>,
    /// Those that are known to be served, by `apiVersion` and `kind`.
    pub(super) kinds: RefCell<BTreeMap<(String, String), ApiKind>>,
}

pub struct Kubernetes<'a> {
    pub(super) aws: &'a Aws,
    pub(crate) cluster: &'a Cluster,
}

impl Aws {
    pub fn kubernetes<'a>(&'a self, cluster: &'a Cluster) -> Kubernetes<'a> {
        Kubernetes { aws: self, cluster }
    }
}

impl Kubernetes<'_> {
    /// Makes every call fail without being sent.
    pub(crate) fn switch_off(&self) {
        let message = "--kubernetes skip is on".into();
        let skipped = CallError {
            service: KUBERNETES,
            operation: "Get",
            fault: Fault::Unreachable,
            code: SKIPPED.into(),
            message,
        };
        self.aws.kubernetes.outage.replace(Some(skipped));
    }

    pub(crate) async fn object(&self, ObjectId { kind, name }: &ObjectId) -> Answer<LiveObject> {
        let get = async |client| api(client, *kind, &name.namespace).get(&name.name).await;
        let live = self.get(naming(*kind).get, &name.name, get).await?;
        Ok(live.map(|mut live| LiveObject { spec: live.data["spec"].take(), ..object(live.metadata, None) }))
    }

    async fn get<K: Resource>(
        &self,
        operation: &'static str,
        name: &str,
        send: impl AsyncFn(Client) -> kube::Result<K>,
    ) -> Answer<K> {
        match if_found(self.call(operation, send).await)? {
            Some(live) if live.meta().name.as_deref() != Some(name) => Err(missing(KUBERNETES, operation, name)),
            live => Ok(live),
        }
    }

    /// Whether the aws-auth ConfigMap maps a role of this name. It names roles without their paths.
    pub async fn aws_auth_maps(&self, role: &RoleArn) -> Result<bool, CallError> {
        let get = async |client| Api::<ConfigMap>::namespaced(client, "kube-system").get("aws-auth").await;
        let roles = self.get("GetConfigMap", "aws-auth", get).await?.and_then(|live| live.data?.remove("mapRoles"));
        let is_it = |word: &str| {
            word.parse::<RoleArn>()
                .is_ok_and(|it| it.account() == role.account() && it.name().eq_ignore_ascii_case(role.name()))
        };
        Ok(roles.is_some_and(|roles| roles.split(|c: char| c.is_whitespace() || "\"',{}".contains(c)).any(is_it)))
    }

    pub(crate) async fn all_objects(&self, kind: ObjectKind) -> Answer<Objects> {
        if_found(self.list(naming(kind).list, |client| api(client, kind, ""), |it| named(it.metadata, None)).await)
    }

    pub(crate) async fn delete(&self, ObjectId { kind, name }: &ObjectId) -> Result<(), CallError> {
        let delete = async |client| api(client, *kind, &name.namespace).delete(&name.name, &Default::default()).await;
        self.call(naming(*kind).delete, delete).await.map(drop)
    }

    pub async fn namespace(&self, name: &str) -> Answer<()> {
        let get = async |client| Api::<Namespace>::all(client).get(name).await;
        Ok(self.get("GetNamespace", name, get).await?.map(drop))
    }

    pub(crate) async fn deployment(&self, name: &ObjectName) -> Answer<LiveObject> {
        let get = async |client| Api::<Deployment>::namespaced(client, &name.namespace).get(&name.name).await;
        Ok(self
            .get("GetDeployment", &name.name, get)
            .await?
            .map(|live| object(live.metadata, live.spec.map(|spec| spec.template))))
    }

    pub(crate) async fn daemon_sets(&self) -> Result<Objects, CallError> {
        self.list("ListDaemonSets", Api::<DaemonSet>::all, |it| named(it.metadata, it.spec.map(|spec| spec.template)))
            .await
    }

    async fn list<K: Clone + DeserializeOwned + Debug, T, All: Default + Extend<T>>(
        &self,
        operation: &'static str,
        api: impl Fn(Client) -> Api<K>,
        keep: impl Fn(K) -> Option<T>,
    ) -> Result<All, CallError> {
        self.list_where(operation, ListParams::default(), api, keep).await
    }

    pub(super) async fn list_where<K: Clone + DeserializeOwned + Debug, T, All: Default + Extend<T>>(
        &self,
        operation: &'static str,
        selection: ListParams,
        api: impl Fn(Client) -> Api<K>,
        keep: impl Fn(K) -> Option<T>,
    ) -> Result<All, CallError> {
        let (mut all, mut parameters) = (All::default(), selection.limit(250));
        loop {
            let page = self.call(operation, async |client| api(client).list(&parameters).await).await?;
            all.extend(page.items.into_iter().filter_map(&keep));
            parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    pub(crate) async fn pod_credentials(&self) -> Result<BTreeSet<PodCredentials>, CallError> {
        let credentials = |DynamicObject { metadata, data, .. }| {
            let variables =
                || as_list(data["spec"].get("containers")).iter().flat_map(|container| as_list(container.get("env")));
            let value_of = |name: &str| variables().find(|variable| variable["name"] == name)?["value"].as_str();
            let has_ended = ["Succeeded", "Failed"].iter().any(|phase| data["status"]["phase"] == *phase);
            Some(PodCredentials {
                account: ObjectName::new(
                    metadata.namespace.as_deref()?,
                    data["spec"]["serviceAccountName"].as_str().filter(|_| !has_ended)?,
                ),
                irsa_role: value_of("AWS_ROLE_ARN").and_then(|arn| arn.parse().ok()),
                has_pod_identity: value_of("AWS_CONTAINER_CREDENTIALS_FULL_URI").is_some(),
            })
        };
        let pods = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Pod"));
        self.list("ListPods", |client| Api::all_with(client, &pods), credentials).await
    }

    pub(crate) async fn applications(&self, name: &str) -> Result<Objects, CallError> {
        let selection = ListParams::default().labels(&format!("app.kubernetes.io/name={name}"));
        self.list_where("ListDeployments", selection, Api::<Deployment>::all, |it| {
            named(it.metadata, it.spec.map(|spec| spec.template))
        })
        .await
    }

    pub(crate) async fn create_namespace(&self, name: &str) -> Result<(), CallError> {
        let patch = Patch::Apply(Namespace {
            metadata: ObjectMeta { name: Some(name.into()), ..Default::default() },
            ..Default::default()
        });
        let apply =
            async |client| Api::<Namespace>::all(client).patch(name, &PatchParams::apply(FIELD_MANAGER), &patch).await;
        self.call("ApplyNamespace", apply).await.map(drop)
    }

    /// Server-side apply touches only the keys sent. It is forced, since the plan has shown each key that changes.
    pub(crate) async fn apply(&self, wanted: &DesiredObject) -> Result<(), CallError> {
        let ObjectId { kind, name } = &wanted.id;
        let (patch, parameters) = (Patch::Apply(wanted.manifest()), PatchParams::apply(FIELD_MANAGER).force());
        let apply = async |client| api(client, *kind, &name.namespace).patch(&name.name, &parameters, &patch).await;
        self.call(naming(*kind).apply, apply).await.map(drop)
    }

    pub(super) async fn call<T>(
        &self,
        operation: &'static str,
        send: impl AsyncFn(Client) -> kube::Result<T>,
    ) -> Result<T, CallError> {
        // A cluster that does not exist yet holds nothing.
        if !self.cluster.exists() {
            return Err(CallError {
                service: KUBERNETES,
                operation,
                fault: Fault::NotFound,
                code: "NotFound".into(),
                message: "there is no cluster".into(),
            });
        }
        if let Some(outage) = self.aws.kubernetes.outage.borrow().clone() {
            return Err(outage);
        }
        let client = self.aws.kubernetes.client.get_or_try_init(|| self.connect()).await?;
        let failure = |fault: Fault, code: String, message: String| CallError {
            service: KUBERNETES,
            operation,
            fault,
            code,
            message,
        };
        let cut_off = || failure(Fault::Transient, "CutOff".into(), CutOff.to_string());
        // A relay says by itself when it has no route, and may first have to start.
        let limit = if self.cluster.relay.is_some() { 5 * TIMEOUT } else { TIMEOUT };
        let attempt = async || match tokio::time::timeout(limit, send(client.clone())).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(kube::Error::Api(status))) => {
                let (fault, code) = fault_of(operation, status.code, &status.reason, &status.message);
                Err(failure(fault, code, shorten(&status.message, 500)))
            }
            Ok(Err(kube::Error::Service(error))) if error.is::<CutOff>() => Err(cut_off()),
            Ok(Err(kube::Error::Service(ref error))) if let Some(error) = error.downcast_ref::<CallError>() => {
                Err(CallError {
                    operation: if error.is_kubernetes() { operation } else { error.operation },
                    ..error.clone()
                })
            }
            Ok(Err(kube::Error::SerdeError(error))) if error.is_eof() => Err(cut_off()),
            Ok(Err(kube::Error::SerdeError(error))) => {
                Err(missing(KUBERNETES, operation, &format!("the expected JSON: {error}")))
            }
            Ok(Err(error)) => Err(failure(Fault::Unreachable, "NoReply".into(), causes(&error))),
            Err(_) => Err(failure(Fault::Unreachable, "NoReply".into(), "the endpoint did not answer in time".into())),
        };
        let has_answered = &self.aws.kubernetes.has_answered;
        let attempt = async || {
            let outcome = attempt().await;
            has_answered
                .set(has_answered.get() || outcome.as_ref().err().is_none_or(|it| it.fault != Fault::Unreachable));
            outcome
        };
        // An endpoint that has answered is there, so a lost reply says nothing about the route to it.
        let is_worth_it = |error: &CallError, attempts| match error.fault {
            Fault::Unreachable => attempts < 2 || has_answered.get(),
            fault => fault == Fault::Transient,
        };
        let outcome = retry::with_jitter(is_worth_it, attempt).await.map_err(|error| match error.fault {
            Fault::Unreachable if has_answered.get() => CallError { fault: Fault::Transient, ..error },
            _ => error,
        });
        if let Some(error) = outcome.as_ref().err().filter(|error| error.code == "NoReply") {
            self.aws.kubernetes.outage.replace(Some(error.clone()));
        }
        outcome
    }

    async fn connect(&self) -> Result<Client, CallError> {
        let token = self.aws.bearer_token(self.cluster).await?;
        if let Some(name) = &self.cluster.relay {
            return Ok(kubernetes_transport::client(Route::Relayed(self.aws.relay(name).await?), token));
        }
        let has_tls = self.cluster.endpoint.starts_with("https:") && !self.aws.kubernetes_in_process;
        let authority = self.cluster.certificate_authority.as_deref().filter(|_| has_tls);
        let connector = authority.map_or(Ok(self.aws.connector.clone()), kubernetes_transport::connector_trusting);
        let client =
            connector.map(|it| kubernetes_transport::client(Route::Direct(it, self.cluster.endpoint.clone()), token));
        client.map_err(|error| CallError { fault: Fault::Unreachable, ..unsendable(KUBERNETES, "Connect", &*error) })
    }
}

/// Only the API server's own "not found" means that there is none, and never for a list of a kind that it always has.
fn fault_of(operation: &str, status: u16, reason: &str, message: &str) -> (Fault, String) {
    let is_custom = operation.contains("ENIConfig") || operation == "DiscoverKinds";
    match status {
        // Its server is not up yet, which is waited out as any other change that is under way.
        500 if message.contains("failed calling webhook") => (Fault::Conflict, "WebhookFailed".into()),
        // Server-side apply reports a manifest that does not fit its schema as its own fault.
        500 if message.contains("failed to create typed patch object") => (Fault::Rejected, "Invalid".into()),
        403 if message.contains("denied the request") || message.contains("is being terminated") => {
            (Fault::Rejected, reason.into())
        }
        401 => (Fault::Denied, "Unauthorized".into()),
        403 => (Fault::Denied, FORBIDDEN.into()),
        404 if reason == "NotFound" && (is_custom || !operation.starts_with("List")) => {
            (Fault::NotFound, reason.into())
        }
        // A kind that is not defined yet gets this, with no reason.
        404 if is_custom && message.contains("404 page not found") => (Fault::NotFound, "NotFound".into()),
        404 => (Fault::Unexpected, "HTTP 404".into()),
        _ => (classify(status, reason), reason.into()),
    }
}

/// A kind's name in the API's paths, and the names of its calls in messages.
struct Naming {
    plural: &'static str,
    get: &'static str,
    list: &'static str,
    apply: &'static str,
    delete: &'static str,
}

fn naming(kind: ObjectKind) -> Naming {
    let [plural, get, list, apply, delete] = match kind {
        ObjectKind::ServiceAccount => [
            "serviceaccounts",
            "GetServiceAccount",
            "ListServiceAccounts",
            "ApplyServiceAccount",
            "DeleteServiceAccount",
        ],
        ObjectKind::EniConfig => ["eniconfigs", "GetENIConfig", "ListENIConfigs", "ApplyENIConfig", "DeleteENIConfig"],
    };
    Naming { plural, get, list, apply, delete }
}

/// An empty namespace means all of them.
fn api(client: Client, kind: ObjectKind, namespace: &str) -> Api<DynamicObject> {
    let (api_version, name) = kind.type_meta();
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, name), naming(kind).plural);
    if namespace.is_empty() {
        Api::all_with(client, &resource)
    } else {
        Api::namespaced_with(client, namespace, &resource)
    }
}

fn named(metadata: ObjectMeta, pods: Option<PodTemplateSpec>) -> Option<(ObjectName, LiveObject)> {
    Some((
        ObjectName::new(metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref()?),
        object(metadata, pods),
    ))
}

fn object(metadata: ObjectMeta, pods: Option<PodTemplateSpec>) -> LiveObject {
    let image = pods.and_then(|pods| pods.spec?.containers.into_iter().next()?.image);
    let tag = image.as_deref().and_then(|image| image.split('@').next()?.rsplit('/').next()?.split_once(':'));
    let ours = metadata.managed_fields.iter().flatten().filter(|entry| entry.manager.as_deref() == Some(FIELD_MANAGER));
    let applied = |section: &str| {
        let keys =
            ours.clone().filter_map(|entry| entry.fields_v1.as_ref()?.0["f:metadata"][section].as_object()).flatten();
        keys.filter_map(|(key, _)| key.strip_prefix("f:").map(str::to_owned)).collect()
    };
    LiveObject {
        applied_labels: applied("f:labels"),
        applied_annotations: applied("f:annotations"),
        labels: metadata.labels.unwrap_or_default(),
        annotations: metadata.annotations.unwrap_or_default(),
        field_managers: metadata.managed_fields.into_iter().flatten().filter_map(|entry| entry.manager).collect(),
        image_tag: tag.map(|(_, tag)| tag.to_owned()),
        spec: Value::Null,
    }
}
