//! Stands in for Helm. No chart is rendered: a release is one workload, its service account, and its revisions.

use serde_json::{Value, json};

use super::{
    kinds::{OF_KARPENTER, plural},
    objects::merge,
};
use crate::core::{
    state::{State, timestamp},
    wire::{Call, Reply, fault, text_map},
    workloads::HelmRelease,
    world::ServiceAccount,
};

impl HelmRelease {
    pub(super) fn account(&self) -> &str {
        self.values["serviceAccount"]["name"].as_str().unwrap_or(&self.name)
    }

    fn owns(&self, object: &Value) -> bool {
        let annotations = &object["metadata"]["annotations"];
        annotations["meta.helm.sh/release-name"] == self.name
            && annotations["meta.helm.sh/release-namespace"] == self.namespace
    }

    fn marks(&self) -> Value {
        json!({
            "labels": {"app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/name": self.chart},
            "annotations": {"meta.helm.sh/release-name": self.name, "meta.helm.sh/release-namespace": self.namespace},
        })
    }

    fn objects(&self) -> Vec<Value> {
        let definition = |(group, kind): (&str, &str)| {
            let (names, versions) =
                (json!({"kind": kind, "plural": plural(kind)}), json!([{"name": "v1", "served": true}]));
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{}.{group}", plural(kind))},
                "spec": {"group": group, "scope": "Cluster", "names": names, "versions": versions}})
        };
        let container = json!({"name": "main", "image": format!("registry.example/{}:{}", self.chart, self.version)});
        let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": self.name, "namespace": self.namespace},
            "spec": {"selector": {}, "template": {"spec": {"serviceAccountName": self.account(), "containers": [container]}}}});
        let mut all =
            if self.chart == "karpenter-crd" { OF_KARPENTER.map(definition).to_vec() } else { vec![workload] };
        all.iter_mut().for_each(|it| merge(&mut it["metadata"], &self.marks()));
        all
    }
}

impl State {
    /// A release that a world only names gets its objects.
    pub fn set_up_releases(&mut self) {
        for index in 0..self.world.helm_releases.len() {
            let Some(release) = self.world.helm_releases.get_mut(index).filter(|it| it.revisions.is_empty()) else {
                continue;
            };
            release.revisions.push(release.status.clone());
            if release.chart.is_empty() {
                release.chart.clone_from(&release.name);
            }
            let objects = release.objects();
            self.world.objects.extend(objects);
        }
    }

    /// As Helm's Secrets, of which only the metadata is ever read.
    pub(super) fn revisions(&self) -> Vec<Value> {
        let secret = |it: &HelmRelease, number: usize, status: &String| {
            let status = if number == it.revisions.len() { &it.status } else { status };
            let mut labels = json!({"owner": "helm", "name": it.name, "version": number.to_string(), "status": status});
            merge(&mut labels, &json!(it.labels));
            let name = format!("sh.helm.release.v1.{}.v{number}", it.name);
            json!({"metadata": {"name": name, "namespace": it.namespace, "labels": labels, "creationTimestamp": timestamp(it.changed_at)}})
        };
        self.world
            .helm_releases
            .iter()
            .flat_map(|it| (1..).zip(&it.revisions).map(move |(number, status)| secret(it, number, status)))
            .collect()
    }

    pub(super) fn drop_revision(&mut self, secret: &str) {
        let is_it = |it: &&mut HelmRelease| secret == format!("sh.helm.release.v1.{}.v{}", it.name, it.revisions.len());
        if let Some(release) = self.world.helm_releases.iter_mut().find(is_it) {
            release.revisions.pop();
            release.status = release.revisions.last().cloned().unwrap_or_default();
        }
        self.world.helm_releases.retain(|it| !it.revisions.is_empty());
    }

    pub(super) fn helm(&mut self, call: &Call) -> Reply {
        let is_it = |it: &HelmRelease| it.name == call.text("name") && it.namespace == call.text("namespace");
        let before = self.world.helm_releases.iter().find(|it| is_it(it)).cloned();
        let owned =
            |release: &HelmRelease| Vec::from_iter(self.world.objects.iter().filter(|it| release.owns(it)).cloned());
        match (call.operation.as_str(), before) {
            ("ApplyHelmRelease", before) => self.deploy(call, before),
            (_, None) => fault(404, "NotFound", "release: not found"),
            ("GetHelmRelease", Some(release)) => Ok(json!({"info": {"resources": {"all": owned(&release)}}})),
            (_, Some(release)) => {
                owned(&release).iter().try_for_each(|it| self.delete(it))?;
                let is_its_own =
                    |it: &ServiceAccount| release.owns(&json!({"metadata": {"annotations": it.annotations}}));
                self.world.service_accounts.retain(|it| !is_its_own(it));
                self.world.helm_releases.retain(|it| !is_it(it));
                self.note_orphans(&release.chart);
                self.became("HelmRelease", &release.name, "DELETED");
                Ok(json!({}))
            }
        }
    }

    fn deploy(&mut self, call: &Call, before: Option<HelmRelease>) -> Reply {
        let (namespace, name, body) = (call.text("namespace"), call.text("name"), &call.request["body"]);
        match &before {
            Some(it) if it.status.starts_with("pending") => {
                return fault(409, "Conflict", "another operation is in progress");
            }
            Some(it) if it.status == "deployed" && body["installs"] == true => {
                return fault(409, "Conflict", "cannot reuse a name that is still in use");
            }
            _ if !self.has_namespace(namespace) => {
                return fault(400, "BadRequest", format!("namespaces \"{namespace}\" not found"));
            }
            _ => {}
        }
        let mut release =
            before.unwrap_or(HelmRelease { name: name.into(), namespace: namespace.into(), ..HelmRelease::default() });
        (release.chart, release.version) = (words(&body["chart"]), words(&body["version"]));
        (release.values, release.labels, release.changed_at) =
            (body["values"].clone(), text_map(&body["labels"]), self.world.clock);
        // Nearly every chart has a Service.
        if !["aws-load-balancer-controller", "karpenter-crd"].contains(&release.chart.as_str()) {
            self.admit_service()?;
        }
        let fate =
            self.world.behaviour.helm_releases.get_mut(name).and_then(|all| (!all.is_empty()).then(|| all.remove(0)));
        release.revisions.last_mut().into_iter().for_each(|it| it.clone_from(&release.status));
        release.status = match fate.as_deref() {
            Some("killed") if release.revisions.is_empty() => "pending-install".into(),
            Some("killed") => "pending-upgrade".into(),
            Some(_) => "failed".into(),
            None => "deployed".into(),
        };
        release.revisions.push(release.status.clone());
        self.world.helm_releases.retain(|it| it.name != name || it.namespace != namespace);
        self.world.helm_releases.push(release.clone());
        self.became("HelmRelease", name, &release.status);
        match fate.as_deref() {
            Some("killed") => return fault(409, "Conflict", "Helm was killed, and its operation is in progress"),
            Some(_) => return fault(400, "BadRequest", "pre-install hooks failed, as the world says"),
            None => {}
        }
        let account = &release.values["serviceAccount"];
        if let Some(it) = (account["create"] != false && account.is_object())
            .then(|| self.ensure_account(namespace, release.account()))
            .flatten()
        {
            it.labels.extend(text_map(&release.marks()["labels"]));
            it.annotations
                .extend(text_map(&release.marks()["annotations"]).into_iter().chain(text_map(&account["annotations"])));
        }
        release.objects().into_iter().for_each(|it| self.store(it, Value::Null));
        Ok(json!({}))
    }
}

fn words(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
