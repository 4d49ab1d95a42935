//! What a person last approved for a cluster, which is all that an unattended run may restore.
//!
//! Every writer leaves a short note in the cluster's account, and the hub keeps what its own runs applied. The hub's copy
//! counts only while the note agrees with it, so a later run from anywhere, or one that failed halfway, is never undone.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::cause;
use crate::{
    base::{cluster::Cluster, names::digest, ownership::BLUEPRINT_TAG},
    engine::{
        options::{Command, Options},
        report::Blueprint,
    },
    fleet::{
        layout::{Target, parameter_name, run_name},
        request::Request,
    },
};

/// `applied/ACCOUNT/REGION/CLUSTER.json` in the hub's bucket, format 1: the last blueprint that was applied with success.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub format: u32,
    pub blueprint: Blueprint,
    /// With the blueprint's text, the variables and the lasting options.
    pub request: Request,
    /// Unix seconds.
    pub at: f64,
    /// False in a record from before fitout applied a file's objects, charts and Karpenter. Nobody approved those.
    #[serde(default)]
    pub workloads: bool,
}

impl Applied {
    pub const PREFIX: &str = "applied/";

    pub fn key(target: &Target) -> String {
        format!("{}{target}.json", Self::PREFIX)
    }

    pub fn new(blueprint: &Blueprint, request: &Request, at: f64) -> Self {
        let Request { spec, variables, public_keys, .. } = request.clone();
        let request =
            Request { spec, variables, public_keys, options: request.options.lasting(), ..Request::default() };
        Self { format: 1, blueprint: blueprint.clone(), workloads: !request.options.skip_workloads, request, at }
    }

    /// It is stored, so it names each part: an option that is added later must not change it.
    fn digest(&self) -> String {
        let Request { variables, public_keys, options, .. } = &self.request;
        let Options { allow, kubernetes, cni, until, .. } = options;
        let Blueprint { name, version } = &self.blueprint;
        digest(&[&json!([name, version, variables, public_keys, allow, kubernetes, cni, until]).to_string()], 16)
    }
}

/// The value of `/fitout/clusters/NAME/last-run`, format 1. It is written before the run's first change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastRun {
    pub format: u32,
    pub run: String,
    pub action: Command,
    pub cause: Option<String>,
    /// Unix seconds, as are the next two.
    pub at: f64,
    /// When the first run began since the cluster was created or destroyed.
    pub since: f64,
    pub cluster_created_at: Option<i64>,
    /// The value that the cluster's `fitout:blueprint` tag had.
    pub tag: Option<String>,
    /// Of the blueprint, variables and options, if the run applied a blueprint.
    pub digest: Option<String>,
    /// When a run that was neither a stack's nor a repair last created something.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_to_at: Option<f64>,
}

/// A run that is about to write.
pub struct Writer<'a> {
    pub run: &'a str,
    pub request: &'a Request,
    pub blueprint: Option<&'a Blueprint>,
    pub now: f64,
}

impl LastRun {
    pub fn name(cluster: &str) -> String {
        parameter_name(cluster, "last-run")
    }

    /// `None` for a run that approves nothing new: a repair, or a file that someone applies by hand, which is drift.
    pub fn of(writer: &Writer, cluster: &Cluster, previous: Option<&Self>) -> Option<Self> {
        let Writer { run, request, blueprint, now } = *writer;
        let (tag, previous) = (cluster.tags.get(BLUEPRINT_TAG), previous.filter(|it| it.is_about(cluster)));
        let counts = match (request.action, request.cause.as_deref()) {
            (Command::Plan, _) => false,
            (Command::Destroy, _) => tag.is_some() || previous.is_some(),
            (Command::Apply, _) if request.is_a_restore() => false,
            (Command::Apply, Some(cause::STACK)) => true,
            (Command::Apply, cause) => blueprint.is_some() || (cause == Some(cause::ROLLOUT) && tag.is_some()),
        };
        let is_a_destroy = request.action == Command::Destroy;
        let continued = previous.filter(|it| is_a_destroy || (cluster.exists() && !it.is_a_destroy()));
        counts.then(|| Self {
            format: 1,
            run: run.into(),
            action: request.action,
            cause: request.cause.clone(),
            at: now,
            since: continued.map_or(now, |it| it.since),
            cluster_created_at: cluster.created_at.or(continued.and_then(|it| it.cluster_created_at)),
            tag: tag.cloned(),
            added_to_at: continued.and_then(|it| it.added_to_at),
            digest: blueprint.filter(|_| !is_a_destroy).map(|it| Applied::new(it, request, now).digest()),
        })
    }

    pub fn is_a_destroy(&self) -> bool {
        self.action == Command::Destroy
    }

    /// False if the cluster has been deleted and created anew since.
    pub fn is_about(&self, cluster: &Cluster) -> bool {
        !cluster.exists()
            || self.cluster_created_at == cluster.created_at
            || (self.cluster_created_at.is_none() && !self.is_a_destroy())
    }
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// For `ifLastRun`.
    pub last_run: String,
    pub last: Option<LastRun>,
    pub applied: Option<Applied>,
}

/// What decides whether an event may start a cluster's first apply of a blueprint.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    /// The blueprint that the hub's record of the cluster names.
    pub enrolled_as: Option<String>,
    /// Whether the cluster has nothing of fitout's.
    pub is_bare: bool,
    /// The blueprint as it is now.
    pub current: Option<Blueprint>,
}

impl History {
    pub fn new(cluster: &Cluster, last: Option<LastRun>, applied: Option<Applied>) -> Self {
        let last_run = last.as_ref().map(|it| it.run.clone()).unwrap_or_default();
        let last = last.filter(|it| it.is_about(cluster));
        let applied = applied.filter(|applied| last.as_ref().is_some_and(|last| applied.at >= last.since));
        Self { last_run, last, applied }
    }

    pub fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    /// Whether the cluster was enrolled when it was last run on.
    pub fn was_enrolled(&self) -> bool {
        self.last.as_ref().is_some_and(|last| last.tag.is_some())
    }

    /// An error if the cluster's last run is a destroy, unless something that asks for it anew happened after that.
    pub fn unless_destroyed(&self, asked_at: Option<f64>) -> Result<(), String> {
        match self.last.as_ref().filter(|last| last.is_a_destroy() && asked_at.is_none_or(|at| at <= last.at)) {
            Some(last) => Err(format!(
                "the cluster was destroyed by {}; to build it again, set its tag {BLUEPRINT_TAG} again, or ask for a run",
                run_name(&last.run)
            )),
            None => Ok(()),
        }
    }

    /// The guard for a run that was decided on this history, and may have to wait its turn.
    pub fn guard(&self) -> Option<String> {
        Some(self.last_run.clone())
    }

    pub fn approved(&self, blueprint: &str) -> Option<&Applied> {
        let digest = self.last.as_ref()?.digest.as_ref()?;
        self.applied.as_ref().filter(|it| it.blueprint.name == blueprint && it.digest() == *digest)
    }

    /// Whether its first run, which an event started, has yet to succeed, and a retry would apply the same text.
    pub fn may_be_retried(&self, current: Option<&Blueprint>) -> bool {
        let by_an_event = |it: &str| [cause::CREATED, cause::TAGGED, cause::FOUND, cause::VENDED].contains(&it);
        let digest = current.map(|it| Applied::new(it, &Request::default(), 0.0).digest());
        let is_the_same = |last: &LastRun| last.cause.as_deref().is_some_and(by_an_event) && last.digest == digest;
        self.applied.is_none() && self.last.as_ref().is_some_and(is_the_same)
    }
}
