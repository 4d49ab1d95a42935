//! The cluster's API: who gets in, server-side apply of service accounts, and the workloads that run.

mod controllers;
mod helm;
mod kinds;
mod nodes;
mod objects;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

use crate::{
    core::{
        state::State,
        wire::{Call, Fault, Reply, fault, not_simulated, route, text_map},
        world::{AccessEntry, Pod, SelfManaged, ServiceAccount, TextMap},
    },
    services::eks::catalogue,
};

const ROUTES: &str = "
    PUT   /kubernetes/{cluster}/helm/{namespace}/{name} ApplyHelmRelease
    GET   /kubernetes/{cluster}/helm/{namespace}/{name} GetHelmRelease
    DELETE /kubernetes/{cluster}/helm/{namespace}/{name} DeleteHelmRelease
    GET   /kubernetes/{cluster}/apis/crd.k8s.amazonaws.com/v1alpha1/eniconfigs/{name} GetENIConfig
    PATCH /kubernetes/{cluster}/apis/crd.k8s.amazonaws.com/v1alpha1/eniconfigs/{name} ApplyENIConfig
    GET   /kubernetes/{cluster}/api/v1/namespaces/kube-system/configmaps/aws-auth GetConfigMap
    GET   /kubernetes/{cluster}/api/v1/pods ListPods
    GET   /kubernetes/{cluster}/api/v1/nodes ListNodes
    PATCH /kubernetes/{cluster}/api/v1/nodes/{name} PatchNode
    POST  /kubernetes/{cluster}/api/v1/namespaces/{namespace}/pods/{name}/eviction EvictPod
    GET   /kubernetes/{cluster}/apis/policy/v1/poddisruptionbudgets ListPodDisruptionBudgets
    
    GET   /kubernetes/{cluster}/apis/crd.k8s.amazonaws.com/v1alpha1/eniconfigs ListENIConfigs
    
    DELETE /kubernetes/{cluster}/apis/crd.k8s.amazonaws.com/v1alpha1/eniconfigs/{name} DeleteENIConfig";

/// How long an access entry takes to reach the API server.
const ENTRY_DELAY_SECONDS: f64 = 3.0;

pub fn decode(request: &Request<Bytes>) -> Option<(String, Value)> {
    let (operation, mut members) = route(ROUTES, request, request.uri().path()).or_else(|| objects::decode(request))?;
    members.extend(serde_json::from_slice(request.body()).ok().map(|body| ("body".to_owned(), body)));
    Some((operation, members.into()))
}

fn not_found<T>(what: &str, name: &str) -> Result<T, Fault> {
    fault(404, "NotFound", format!("{what} \"{name}\" not found"))
}

/// The signer of an EKS token: a presigned GetCallerIdentity that covers the cluster's name, with a lifetime that the authenticator accepts.
pub fn access_key(authorization: &str) -> Option<String> {
    let encoded = authorization.strip_prefix("Bearer k8s-aws-v1.").filter(|token| token.len() <= 4096)?;
    let url = String::from_utf8(URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()?;
    let query: TextMap =
        form_urlencoded::parse(url.strip_prefix("https://sts.")?.split_once('?')?.1.as_bytes()).into_owned().collect();
    let is_valid = query.get("Action")? == "GetCallerIdentity"
        && query.get("X-Amz-SignedHeaders")?.split(';').any(|name| name == "x-k8s-aws-id")
        && query.get("X-Amz-Expires")?.parse::<u32>().ok()? <= 900
        && query.contains_key("X-Amz-Signature");
    query.get("X-Amz-Credential")?.split('/').next().filter(|_| is_valid).map(str::to_owned)
}

/// The labels and annotations that a deployment tool leaves on what it manages.
fn marks(copy: Option<&SelfManaged>) -> (Value, Value) {
    match copy.and_then(|copy| copy.managed_by.as_deref()) {
        Some("helm") => {
            (json!({"app.kubernetes.io/managed-by": "Helm"}), json!({"meta.helm.sh/release-name": "release"}))
        }
        Some("argocd") => (json!({}), json!({"argocd.argoproj.io/tracking-id": "platform:apps"})),
        Some(_) => (json!({"kustomize.toolkit.fluxcd.io/name": "platform"}), json!({})),
        None => (json!({}), json!({})),
    }
}

fn pod(pod: &Pod) -> Value {
    let agent = pod
        .pod_identity
        .then(|| json!({"name": "AWS_CONTAINER_CREDENTIALS_FULL_URI", "value": "http://agent/v1/credentials"}));
    let variables: Vec<Value> =
        pod.role_arn.iter().map(|arn| json!({"name": "AWS_ROLE_ARN", "value": arn})).chain(agent).collect();
    let spec = json!({"serviceAccountName": pod.service_account, "containers": [{"name": "main", "env": variables}]});
    json!({"metadata": {"namespace": pod.namespace, "name": pod.service_account}, "spec": spec, "status": {"phase": "Running"}})
}

impl State {
    pub fn kubernetes(&mut self, call: &Call) -> Reply {
        self.admit(call)?;
        let name = call.text("name");
        match call.operation.as_str() {
            "GetKinds" => self.discover(call),
            "GetAdmission" => self.admit_service().map(|()| json!({})),
            // One that only holds other things is kept by its name.
            "ApplyNamespace"
                if call.request["body"]["metadata"] == json!({"name": name})
                    && self.stored(&format!("/Namespace//{name}")).is_none() =>
            {
                self.world.namespaces.extend((!self.has_namespace(name)).then(|| name.to_owned()));
                Ok(call.request["body"].clone())
            }
            _ if call.optional("resource").is_some() => self.any_object(call),
            operation if operation.ends_with("HelmRelease") => self.helm(call),
            // Their definition comes with vpc-cni.
            operation if operation.contains("ENIConfig") && !self.is_running("vpc-cni") => {
                not_found("the resource", "eniconfigs")
            }
            "GetENIConfig" => self.eni_config(name),
            "ApplyENIConfig" => {
                self.world.eni_configs.insert(name.into(), call.request["body"]["spec"].clone());
                self.world.eni_config_labels.insert(name.into(), text_map(&call.request["body"]["metadata"]["labels"]));
                self.eni_config(name)
            }
            "DeleteENIConfig" => self.eni_config(name).inspect(|_| {
                self.world.eni_configs.remove(name);
                self.world.eni_config_labels.remove(name);
            }),
            "ListENIConfigs" => self.object_list(
                call,
                "ENIConfigList",
                self.world.eni_configs.keys().flat_map(|name| self.eni_config(name)).collect(),
            ),
            "GetConfigMap" if self.world.cluster.aws_auth.is_empty() => not_found("configmaps", "aws-auth"),
            "GetConfigMap" => {
                let line = |(role, group): (&String, &String)| {
                    format!("- rolearn: {}\n  groups: [{group}]\n", self.iam_arn(&format!("role/{role}")))
                };
                let roles: String = self.world.cluster.aws_auth.iter().map(line).collect();
                Ok(
                    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "aws-auth"}, "data": {"mapRoles": roles}}),
                )
            }
            "ListNodes" => self.object_list(call, "NodeList", self.nodes(call.text("labelSelector"))),
            "PatchNode" => self.patch_node(call),
            "EvictPod" => self.evict(name),
            "ListPodDisruptionBudgets" => self.object_list(call, "PodDisruptionBudgetList", self.budgets()),
            "ListPods" if call.optional("fieldSelector").is_some() => self.object_list(
                call,
                "PodList",
                self.pods_on(call.text("fieldSelector").trim_start_matches("spec.nodeName=")),
            ),
            "ListPods" => self.object_list(call, "PodList", self.world.pods.iter().map(pod).collect()),
            _ => not_simulated(call),
        }
    }

    fn object_list(&self, call: &Call, kind: &str, items: Vec<Value>) -> Reply {
        let (page, next) = self.page(items, &call.request["continue"], &call.request["limit"]);
        Ok(json!({"apiVersion": "v1", "kind": kind, "metadata": {"continue": next}, "items": page}))
    }

    fn eni_config(&self, name: &str) -> Reply {
        let Some(spec) = self.world.eni_configs.get(name) else { return not_found("eniconfigs", name) };
        let metadata = json!({"name": name, "labels": self.world.eni_config_labels.get(name)});
        Ok(
            json!({"apiVersion": "crd.k8s.amazonaws.com/v1alpha1", "kind": "ENIConfig", "metadata": metadata, "spec": spec}),
        )
    }

    pub fn aws_auth_rights(&self, role: &str) -> Option<&str> {
        let cluster = &self.world.cluster;
        cluster.aws_auth.get(role).map(String::as_str).filter(|_| cluster.authentication_mode != "API")
    }

    fn admit(&self, call: &Call) -> Result<(), Fault> {
        let caller = &call.caller;
        let unauthorized = || fault(401, "Unauthorized", "Unauthorized");
        if caller.is_empty() {
            return unauthorized();
        }
        if self.world.cluster.kubernetes_api == "open" {
            return Ok(());
        }
        // An entry is bound to its role's id, so a later role of the same name gets nothing from it.
        let role_created_at = self.role_named(caller).and_then(|role| role.created_at);
        let is_the_callers = |it: &&AccessEntry| {
            it.principal_arn.ends_with(&format!("/{caller}")) && it.created_at.or(it.changed_at) >= role_created_at
        };
        let mut entries = self.world.access_entries.iter().filter(is_the_callers);
        let entry =
            entries.find(|entry| entry.changed_at.is_none_or(|at| self.world.clock >= at + ENTRY_DELAY_SECONDS));
        // An entry wins over aws-auth. A policy for some namespaces only is taken to cover none that fitout uses.
        let has = |entry: &AccessEntry, name: &str| {
            entry
                .policies
                .iter()
                .any(|arn| arn.ends_with(&format!("/{name}")) && entry.scopes.get(arn).is_none_or(Vec::is_empty))
        };
        let rights = match entry {
            Some(entry) if has(entry, "AmazonEKSClusterAdminPolicy") => "admin",
            Some(entry) if has(entry, "AmazonEKSViewPolicy") => "view",
            Some(_) => "nothing",
            None => self.aws_auth_rights(caller).map_or_else(|| fault(401, "Unauthorized", "Unauthorized"), Ok)?,
        };
        let is_in_a_namespace = !call.operation.contains("ENIConfig") && !call.operation.contains("Node");
        let is_viewable = is_in_a_namespace && kinds::is_viewable(call) && !call.operation.ends_with("HelmRelease");
        let is_granted =
            call.operation == "GetKinds" || entry.is_some_and(|it| self.rbac_allows(&it.kubernetes_groups, call));
        match rights == "admin" || (rights == "view" && !call.is_write() && is_viewable) || is_granted {
            true => Ok(()),
            false => fault(403, "Forbidden", format!("User \"{caller}\" cannot {}", call.operation)),
        }
    }

    fn has_namespace(&self, name: &str) -> bool {
        let world = &self.world;
        let implied =
            world.service_accounts.iter().map(|it| &it.namespace).chain(world.addons.iter().map(|it| &it.namespace));
        let is_or_is_in_it = |it: &Value| {
            it["metadata"]["namespace"] == name || (it["kind"] == "Namespace" && it["metadata"]["name"] == name)
        };
        ["default", "kube-system", "kube-public"].contains(&name)
            || world.namespaces.iter().chain(implied).any(|known| known == name)
            || world.objects.iter().any(is_or_is_in_it)
    }

    fn service_account(&self, namespace: &str, name: &str) -> Reply {
        match self.world.service_accounts.iter().find(|it| it.namespace == namespace && it.name == name) {
            Some(account) => Ok(self.show_account(account)),
            None => not_found("serviceaccounts", name),
        }
    }

    fn show_account(&self, account: &ServiceAccount) -> Value {
        let (namespace, name) = (&account.namespace, account.name.as_str());
        let owns = |copy: &&SelfManaged| catalogue::entry(&copy.name).accounts.iter().any(|(owned, _)| *owned == name);
        let (labels, annotations) = marks(self.world.self_managed.iter().find(owns));
        let with = |marks: &Value, own: &TextMap| text_map(marks).into_iter().chain(own.clone()).collect::<TextMap>();
        let (labels, annotations) = (with(&labels, &account.labels), with(&annotations, &account.annotations));
        let entry = |(field, manager): (&String, &String)| {
            let (section, key) = field.split_once('/')?;
            Some(
                json!({"manager": manager, "fieldsV1": {"f:metadata": {format!("f:{section}"): {format!("f:{key}"): {}}}}}),
            )
        };
        let managed: Vec<Value> = account.managers.iter().filter_map(entry).collect();
        let metadata = json!({"namespace": namespace, "name": name, "labels": labels, "annotations": annotations, "managedFields": managed});
        let heading = [("apiVersion", json!("v1")), ("kind", json!("ServiceAccount")), ("metadata", metadata)];
        account.fields.clone().into_iter().chain(heading.map(|(key, it)| (key.to_owned(), it))).collect()
    }

    fn apply_service_account(&mut self, call: &Call) -> Reply {
        let (namespace, name, manager) = (call.text("namespace"), call.text("name"), call.text("fieldManager"));
        if manager.is_empty() {
            return fault(422, "Invalid", "fieldManager is required for apply requests");
        }
        if !self.has_namespace(namespace) {
            return not_found("namespaces", namespace);
        }
        if let Some(slot) = self.ensure_account(namespace, name) {
            let mut account = slot.clone();
            let ServiceAccount { labels, annotations, managers, .. } = &mut account;
            for (section, live) in [("labels", labels), ("annotations", annotations)] {
                let wanted = text_map(&call.request["body"]["metadata"][section]);
                let is_mine = |managers: &TextMap, key: &str| {
                    managers.get(&format!("{section}/{key}")).is_some_and(|owner| owner == manager)
                };
                // What a manager applied before and leaves out now is removed.
                live.retain(|key, _| wanted.contains_key(key) || !is_mine(managers, key));
                managers.retain(|field, _| {
                    field.strip_prefix(&format!("{section}/")).is_none_or(|key| live.contains_key(key))
                });
                for (key, value) in wanted {
                    let before = live.insert(key.clone(), value.clone());
                    if before.as_ref().is_some_and(|before| *before != value)
                        && !is_mine(managers, &key)
                        && call.text("force") != "true"
                    {
                        return fault(
                            409,
                            "Conflict",
                            format!("Apply failed with 1 conflict: .metadata.{section}.{key}"),
                        );
                    }
                    managers.extend((before != Some(value)).then(|| (format!("{section}/{key}"), manager.to_owned())));
                }
            }
            let fields = call.request["body"].as_object().into_iter().flatten();
            account.fields = fields
                .filter(|(key, _)| !["apiVersion", "kind", "metadata"].contains(&key.as_str()))
                .map(|(key, it)| (key.clone(), it.clone()))
                .collect();
            *slot = account;
        }
        self.service_account(namespace, name)
    }

    /// kube-proxy's version is that of Kubernetes, and EKS runs none that is far behind.
    fn outdated_version(&self, name: &str) -> String {
        let minor = self.version().strip_prefix("1.").and_then(|it| it.parse::<u32>().ok());
        minor.filter(|_| name == "kube-proxy").map_or("v0.1.0".into(), |it| format!("v1.{}.0", it.saturating_sub(1)))
    }

    fn workloads(&self, daemon_sets: bool) -> Vec<Value> {
        let copies = self.world.self_managed.iter().map(|copy| {
            let current =
                self.offer(&copy.name, self.version()).and_then(|offer| offer.default).filter(|_| !copy.outdated);
            (
                &copy.name,
                catalogue::entry(&copy.name).namespace,
                copy.version.clone().or(current).unwrap_or_else(|| self.outdated_version(&copy.name)),
                Some(copy),
            )
        });
        let installed = self.world.addons.iter().filter(|addon| !addon.status.starts_with("CREAT"));
        let all =
            copies.chain(installed.map(|addon| (&addon.name, addon.namespace.as_str(), addon.version.clone(), None)));
        let object = |(name, namespace, version, copy): (&String, &str, String, Option<&SelfManaged>)| {
            let (workload, (mut labels, annotations)) =
                (Some(catalogue::entry(name).workload).filter(|it| !it.is_empty()).unwrap_or(name), marks(copy));
            labels["app.kubernetes.io/name"] = json!(workload);
            json!({
                "apiVersion": "apps/v1", "kind": if daemon_sets { "DaemonSet" } else { "Deployment" },
                "metadata": {"namespace": namespace, "name": workload, "labels": labels, "annotations": annotations},
                "spec": {"selector": {}, "template": {"spec": {"containers": [{"name": workload, "image": format!("registry.example/{name}:{version}")}]}}},
            })
        };
        all.filter(|(name, ..)| catalogue::entry(name).is_daemon_set == daemon_sets).map(object).collect()
    }
}
