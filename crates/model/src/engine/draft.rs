//! A plan that is being made: what every kind's planner may know, and what it adds to.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    approval::{Approval, Resolved, creation},
    decision::{Decision, Outlook, Situation},
    graph::Graph,
    options::{KubernetesUse, Options},
    plan::{Action, Task},
    progress::{State, TaskProgress},
    resource::{Effects, Resource, Step},
    stage::Stage,
};
use crate::base::{
    arn::RoleArn,
    call::{CallError, Fault},
    change::Change,
    cluster::Cluster,
    code::Code,
    difference::Difference,
    kind::TaskId,
    ownership::{Adopted, CLUSTER_KEY, Owner, users_own},
    problem::{Findings, Problem, did_you_mean},
    secret::Secrets,
    text::{TextMap, comma_list},
};

/// EKS's limit, which counts fitout's own tags too.
const MAX_EKS_TAGS: usize = 50;

/// Who is planning.
#[derive(Clone, Copy, Debug)]
pub struct Actor<'a> {
    /// As STS reports it.
    pub caller_arn: &'a str,
    /// The role that writes to Kubernetes. Only an installation has one apart from the role that reads.
    pub writer_arn: Option<&'a str>,
    /// A run tries only once to get access to the Kubernetes API.
    pub has_asked_for_access: bool,
    /// Whether this run has moved the control plane, and so has had its pause.
    pub has_upgraded: bool,
    /// What it is held to.
    pub approval: Option<&'a Approval>,
    /// The digest of the relay's code, if the run could create one.
    pub relay_code: Option<&'a str>,
}

impl<'a> Actor<'a> {
    /// The name of the role that the caller has assumed, unless it is a user.
    pub fn role_name(&self) -> Option<&'a str> {
        self.caller_arn.split_once(":assumed-role/")?.1.split('/').next()
    }
}

pub struct Draft<'a> {
    pub cluster: &'a Cluster,
    pub options: &'a Options,
    pub actor: Actor<'a>,
    pub owner: Owner,
    /// The file's `metadata.tags`.
    pub file_tags: &'a TextMap,
    pub secrets: Secrets,
    pub graph: Graph,
    pub findings: Findings,
    pub notes: Notes<'a>,
}

/// What planners leave for the steps that end a plan.
#[derive(Default)]
pub struct Notes<'a> {
    /// The names that `--adopt` could have meant.
    pub adoptable: BTreeSet<String>,
    pub api_needs: Vec<ApiNeed<'a>>,
    /// The tasks that write to the Kubernetes API, although their kinds are not in it.
    pub api_writers: Vec<TaskId>,
    /// The roles that steps hand to EKS, each with the name of what gets it.
    pub passed_roles: Vec<(String, RoleArn)>,
    /// What is deleted, or would be with `--prune`.
    pub going: BTreeSet<TaskId>,
    /// The principals whose access entries go, since they were made for an earlier role.
    pub stale_entries: BTreeSet<String>,
    /// Whether the role that plans has a ClusterRole of fitout's.
    pub has_reader_role: bool,
    /// For an approval of this plan.
    pub resolved: Resolved,
    /// The rest are as the fields of [`super::plan::Plan`].
    pub differences: Vec<Difference>,
    pub manifests: Vec<Value>,
    pub own_administrator: Option<String>,
    pub shortfalls: Vec<Problem>,
}

/// A task that cannot safely go ahead, because a read of the Kubernetes API failed.
pub struct ApiNeed<'a> {
    pub task: TaskId,
    pub error: &'a CallError,
    /// Its entry in the file, if the role that it runs with is at stake.
    pub role_at_stake: Option<String>,
    /// What the API is needed for and how to do without, if the run is refused where it cannot be let in.
    pub purpose: Option<(String, String)>,
}

impl<'a> Draft<'a> {
    pub fn new(
        cluster: &'a Cluster,
        options: &'a Options,
        actor: Actor<'a>,
        file_tags: &'a TextMap,
        secrets: Secrets,
    ) -> Self {
        let (graph, findings, notes) = Default::default();
        Self { cluster, options, actor, owner: cluster.owner(), file_tags, secrets, graph, findings, notes }
    }

    /// What a run would do about `desired` now.
    pub fn forecast<R: Resource>(
        &self,
        id: &TaskId,
        desired: &R,
        live: &R::Live,
        outlook: Outlook,
    ) -> Decision<R::Step> {
        let progress = &TaskProgress::default();
        let situation =
            Situation { id, cluster: self.cluster, timeouts: self.options.timeouts, progress, outlook, now: 0.0 };
        desired.decide(live, &Default::default(), &situation).decision
    }

    /// Adds a task, with its forecast.
    pub fn plan<R: Resource>(&mut self, id: TaskId, stage: Stage, desired: &R, live: &R::Live) -> &mut Task {
        let decision = self.forecast(&id, desired, live, Outlook::CLEAR);
        self.add(id, stage, desired, decision)
    }

    /// Adds a task that is to show `decision`.
    pub fn add<R: Resource>(
        &mut self,
        id: TaskId,
        stage: Stage,
        desired: &R,
        decision: Decision<R::Step>,
    ) -> &mut Task {
        let mut task = Task::new(id.clone(), stage, json!(desired));
        let Task { action, diff, changes, initial, health_issue, .. } = &mut task;
        match decision {
            Decision::Act(steps) => {
                let effects: Vec<Effects> = steps.iter().map(Step::effects).collect();
                *action = if effects.iter().any(|it| it.creates) { Action::Create } else { Action::Update };
                if let Some(count) = effects.iter().map(|it| it.eks_tags).find(|count| *count > MAX_EKS_TAGS) {
                    let message = format!(
                        "the {id} would have {count} tags, fitout's own included, and EKS allows {MAX_EKS_TAGS}"
                    );
                    self.findings.problem(Problem::new(
                        Code::InvalidValue,
                        &id.name,
                        message,
                        "Use fewer tags, here or in `metadata.tags`.",
                    ));
                }
                for Effects { changes, passed_roles, .. } in effects {
                    diff.extend(changes);
                    self.notes.passed_roles.extend(passed_roles.into_iter().map(|role| (id.name.clone(), role)));
                }
                if diff.is_empty() && *action == Action::Update {
                    changes.push("bring fitout's record of it up to date".into());
                }
            }
            Decision::Ready => *initial = State::Ready,
            Decision::Pending(_) => *initial = State::Pending,
            Decision::Installed(_) => {}
            Decision::Wait(detail) => changes.push(format!("wait: it is {detail}")),
            Decision::Sleep { detail, .. } => changes.push(detail),
            // The run goes ahead, since a failure blocks only what depends on it.
            Decision::Fail(problem) => {
                changes.push(format!("will fail: {}", problem.message));
                *health_issue = Some(problem.message);
            }
        }
        self.graph.insert(task)
    }

    /// Lists `changes` that would bring the cluster into line with the file, and that the run does not make.
    pub fn differs(&mut self, code: Code, resource: impl ToString, changes: Vec<Change>, why: &str) {
        // A destroy has no file to depart from.
        let (resource, changes) = (resource.to_string(), changes.into_iter().filter(|_| !self.options.destroy));
        self.notes.differences.extend(changes.map(|change| Difference::new(code, &resource, change, why)));
    }

    /// As `differs`, with `why` as a notice too.
    pub fn leaves(&mut self, code: Code, resource: impl ToString, changes: Vec<Change>, why: impl Into<String>) {
        let (resource, why) = (resource.to_string(), why.into());
        self.differs(code, &resource, changes, &why);
        self.findings.notice(code, resource, why);
    }

    /// As `differs`, for something that fitout may not change until it is adopted under the name `entry`.
    pub fn leaves_foreign(&mut self, entry: &str, changes: Vec<Change>) {
        let why = format!("not changed, since fitout did not create it; --adopt {entry} takes it over");
        if !changes.is_empty() {
            let message = format!("{why}. The file differs: {}", comma_list(self.secrets.mask_diff(&changes)));
            self.findings.notice(Code::ForeignDiffers, entry, message);
        }
        self.differs(Code::ForeignDiffers, entry, changes, &why);
    }

    /// Lists `items` that someone else put in `field` of a resource of fitout's.
    pub fn added_by_others<T: Serialize>(&mut self, resource: &str, field: &str, items: impl IntoIterator<Item = T>) {
        let changes = items.into_iter().flat_map(|item| Change::between(field, item, ())).collect();
        let why = "someone else added it, and fitout removes only its own; put it in the file, or remove it by hand";
        self.differs(Code::AddedByOthers, resource, changes, why);
    }

    /// For a resource of fitout's that gets its tags only when it is created.
    pub fn leaves_tags(&mut self, resource: &str, live: &TextMap, wanted: &TextMap) {
        let changes = Change::of_entries("tags", live, &users_own(wanted));
        let why = "fitout tags this kind of resource only when it creates one; set the tag by hand";
        self.differs(Code::NotChangeable, resource, changes, why);
    }

    /// The versions that the run is held to.
    pub fn approved_versions(&self) -> Option<&'a Resolved> {
        self.actor.approval.map(|approval| &approval.versions)
    }

    pub fn check_names(&mut self, flag: &str, given: &BTreeSet<String>, possible: &BTreeSet<String>, what: &str) {
        for name in given.difference(possible) {
            let fix = match did_you_mean(name, possible.iter().map(String::as_str)) {
                Some(near) => format!("Did you mean `{near}`?"),
                None if possible.is_empty() => format!("Remove {flag}."),
                None => format!("Name one of {}.", comma_list(possible.iter().take(20))),
            };
            self.findings.problem(Problem::new(Code::InvalidInput, flag, format!("{name} is not {what}"), fix));
        }
    }

    /// Whether this run may change something that exists.
    pub fn is_in_charge_of(&self, name: &str, tags: &TextMap) -> bool {
        self.owner.owns(tags) || (self.options.adopts(name) && !tags.contains_key(CLUSTER_KEY))
    }

    /// As `is_in_charge_of`, for something that the file describes, and so can be adopted.
    pub fn takes_charge_of(&mut self, name: &str, tags: &TextMap) -> bool {
        self.notes.adoptable.insert(name.into());
        let is_in_charge = self.is_in_charge_of(name, tags);
        if let Some(other) = tags.get(CLUSTER_KEY).filter(|_| !is_in_charge && self.options.adopt.contains(name)) {
            let message = format!("fitout manages {name} for the cluster {other}");
            self.findings.problem(Problem::new(
                Code::InvalidInput,
                "--adopt",
                message,
                "Give this cluster one of its own, or name it by ARN to share it.",
            ));
        }
        is_in_charge
    }

    /// The tag that says whether something may be deleted, if it existed before fitout had charge of it.
    pub fn adoption_tag(&self, name: &str, live: Option<&TextMap>) -> Option<(String, String)> {
        let tags = live.filter(|tags| !self.owner.owns(tags) || Adopted::is_marked(tags))?;
        let is_owned = Adopted::Owned.is_on(tags) || (self.options.take_ownership && self.options.adopts(name));
        Some(if is_owned { Adopted::Owned } else { Adopted::Resource }.tag())
    }

    /// The tags of something that the file calls `name`, or `None` if it exists and the run has no charge of it.
    pub fn tags_if_in_charge(&mut self, name: &str, own: &TextMap, live: Option<&TextMap>) -> Option<TextMap> {
        let is_in_charge = live.is_none_or(|tags| self.takes_charge_of(name, tags));
        is_in_charge.then(|| self.tags_for(name, own).into_iter().chain(self.adoption_tag(name, live)).collect())
    }

    /// The tags of something that fitout creates for `entry` of the file.
    pub fn tags_for(&self, entry: &str, own: &TextMap) -> TextMap {
        let mut tags = self.file_tags.clone();
        tags.extend(own.clone());
        tags.extend(self.owner.tags(entry));
        tags
    }

    pub fn not_checked(&mut self, resource: impl ToString, what: &str, error: Option<&CallError>) {
        if let Some(error) = error {
            self.findings.notice(Code::NotChecked, resource, format!("could not check {what}: {error}"));
        }
    }

    /// For a read without which a resource cannot be managed at all.
    pub fn must_be_readable(&mut self, resource: impl ToString, error: Option<&CallError>) {
        if let Some(error) = error {
            self.findings.problem(error.problem(resource));
        }
    }

    pub fn skips_kubernetes(&self) -> bool {
        self.options.kubernetes == KubernetesUse::Skip
    }

    pub fn may_request_access(&self) -> bool {
        !self.actor.has_asked_for_access && self.cluster.accepts_access_entries && !self.skips_kubernetes()
    }

    /// Whether the run can get past this failure of the Kubernetes API, with an access entry or a relay.
    pub fn can_get_past(&self, error: &CallError) -> bool {
        let cluster = self.cluster;
        let may_get_a_relay =
            self.actor.relay_code.is_some() && cluster.settings.private_access && cluster.relay.is_none();
        (error.lacks_a_route() && may_get_a_relay)
            || (error.fault == Fault::Denied && !error.is_forbidden() && self.may_request_access())
    }

    pub fn needs_api_for(&mut self, task: TaskId, error: Option<&'a CallError>, role_at_stake: Option<&str>) {
        self.notes.api_needs.extend(error.map(|error| ApiNeed {
            task,
            error,
            role_at_stake: role_at_stake.map(str::to_owned),
            purpose: None,
        }));
    }

    /// As `needs_api_for`, for a task that must not run without it. `purpose` follows "the API is needed to".
    pub fn cannot_do_without_api(&mut self, task: TaskId, error: &'a CallError, purpose: String, otherwise: String) {
        self.notes.api_needs.push(ApiNeed { task, error, role_at_stake: None, purpose: Some((purpose, otherwise)) });
    }

    /// With `--kubernetes skip`, leaves `objects` for another tool and returns true.
    pub fn hand_over(&mut self, objects: Vec<Value>) -> bool {
        if self.skips_kubernetes() {
            let message = "not applied: the report's `manifests` holds them. A service account that already has a role would move to the new one";
            self.findings.notice(Code::ManifestsNotApplied, "Kubernetes objects", message);
            let message = "not compared with the cluster, since the run has --kubernetes skip";
            self.findings.notice(Code::NotChecked, "Kubernetes objects", message);
            self.notes.manifests.extend(objects);
        }
        self.skips_kubernetes()
    }

    /// Applies `--until`.
    pub fn leave_out_later_stages(&mut self) {
        let Some(last) = self.options.until else { return };
        let mut left_out = Vec::new();
        for task in self.graph.tasks_mut().filter(|task| task.stage > last && !task.initial.is_settled()) {
            let diff = std::mem::take(&mut task.diff);
            left_out.push((task.id.name.clone(), if task.action == Action::Create { vec![creation()] } else { diff }));
            (task.initial, task.action, task.changes) = (State::Skipped, Action::None, Vec::new());
            (task.interim, task.is_unread, task.health_issue) = Default::default();
        }
        for (name, changes) in left_out {
            self.differs(Code::StoppedEarly, name, changes, "it comes after the stage that --until names");
        }
        let is_planned = |id: &TaskId| self.graph.get(id).is_some_and(|task| task.stage <= last);
        self.notes.api_needs.retain(|need| is_planned(&need.task));
        let message = format!("stopping after \"{}\"; run again without --until for the rest", last.title());
        self.findings.notice(Code::StoppedEarly, &self.cluster.name, message);
    }
}
