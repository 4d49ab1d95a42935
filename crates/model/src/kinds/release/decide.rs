//! Installing or upgrading a release when its inputs or its workloads have changed, and waiting for those workloads.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::AsRefStr;

use super::record::{Inputs, Standing, Workload};
use crate::{
    base::{
        call::CallError,
        change::{Change, Impact, marked},
        code::Code,
        names::ObjectName,
        problem::Problem,
    },
    engine::{
        decision::{Decision, Situation, Supply, Verdict},
        errors::Diagnosis,
        resource::{Effects, Resource, Step},
    },
    kinds::{
        manifest::{ObjectRef, Readiness, manager_of, readiness},
        release::{
            chart::{Chart, ChartFiles},
            record::ReleaseRecord,
        },
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredRelease {
    pub release: ObjectName,
    pub standing: Standing,
    pub inputs: Inputs,
    pub chart: Chart,
    /// Only of a local chart.
    pub files: ChartFiles,
    pub values: Value,
    pub skips_crds: bool,
    pub has_nowhere_to_run: bool,
}

/// Helm's newest, as the labels of its Secret tell.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub number: u32,
    pub status: String,
    /// Of fitout's inputs. Helm copies it to later revisions, whoever makes them.
    pub digest: Option<String>,
    /// Whether it began longer ago than fitout lets Helm run.
    pub is_overdue: bool,
    /// Whether any revision has succeeded.
    pub has_been_deployed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ReleaseView {
    pub record: Option<ReleaseRecord>,
    /// A plan cannot see it.
    pub newest: Option<Revision>,
    /// Those on record, in that order.
    pub workloads: Vec<Option<Value>>,
    /// All of its objects, once Helm has deployed the revision that fitout began.
    pub deployed: Option<Vec<Value>>,
    /// Why the load balancer controller's webhook turns a Service away.
    pub webhook_failure: Option<String>,
    pub lacks_namespace: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum ReleaseStep {
    CreateNamespace(String),
    Record(Box<ReleaseRecord>),
    /// Helm refuses to go on from a revision that is pending, and goes on from the one before once it has gone.
    DropRevision(ObjectName, u32),
    RunHelm {
        desired: Box<DesiredRelease>,
        installs: bool,
        is_new: bool,
        changes: Vec<Change>,
    },
    Uninstall(ObjectName),
    Forget(ObjectName),
}

impl Step for ReleaseStep {
    fn effects(&self) -> Effects {
        match self {
            Self::CreateNamespace(name) => Effects::of(Change::added("namespace", name)),
            Self::Record(_) | Self::DropRevision(..) | Self::Forget(_) => Effects::default(),
            Self::RunHelm { is_new, changes, .. } => {
                Effects { creates: *is_new, is_an_attempt: true, ..Effects::of(changes.clone()) }
            }
            Self::Uninstall(_) => Effects::deletion(Impact::Deletes),
        }
    }
}

impl ReleaseView {
    /// The GitOps tool that has taken over its workloads, as Argo CD often does with its own.
    pub fn manager(&self) -> Option<&'static str> {
        self.workloads.iter().flatten().filter_map(manager_of).find(|tool| *tool != "Helm")
    }

    fn drift(&self) -> Vec<Change> {
        let pairs = self.record.iter().flat_map(|it| &it.workloads).zip(&self.workloads);
        let change = |(was, live): (&Workload, &Option<Value>)| {
            let old = match live {
                None => "missing",
                Some(live) if Workload::of(live).pods != was.pods => "changed by someone else",
                Some(_) => return None,
            };
            Some(Change::new(&was.object.to_string(), old.into(), "as the chart has it".into()))
        };
        pairs.filter_map(change).collect()
    }

    /// What keeps it from being ready, if anything does.
    pub fn health_issue(&self) -> Option<String> {
        let issue = |live: &Value| match readiness(live) {
            Readiness::Ready => None,
            Readiness::Coming(why) | Readiness::Failed(why) => Some(format!("{}: {why}", ObjectRef::of(live))),
        };
        self.workloads.iter().flatten().find_map(issue).or(self.webhook_failure.clone())
    }
}

impl DesiredRelease {
    /// Whether Helm has deployed just what this asks for, and the record has yet to say so.
    pub fn awaits_its_record(&self, record: Option<&ReleaseRecord>, newest: Option<&Revision>) -> bool {
        record.zip(newest).is_some_and(|(record, it)| {
            record.applying == Some(it.number)
                && it.status == "deployed"
                && it.digest.as_ref() == Some(&self.inputs.digest)
        })
    }

    /// Empty if Helm has nothing to do.
    pub fn changes(&self, view: &ReleaseView) -> Vec<Change> {
        let deployed = view.record.as_ref().and_then(|it| it.deployed.as_ref());
        let mut changes = self.inputs.changes_from(deployed);
        if deployed.is_none() && !self.standing.is_adopted {
            return changes;
        }
        if deployed.is_none() {
            changes.iter_mut().filter(|it| it.field == "version").for_each(|it| it.old = "whichever it has".into());
            changes.push(Change::new("values", "those that it has".into(), "only the file's".into()));
        }
        // What an unfinished upgrade has touched is no drift.
        match view.record.as_ref().is_some_and(|it| it.applying.is_some()) {
            true if changes.is_empty() => changes.push(Self::resumption()),
            true => {}
            false => changes.extend(view.drift()),
        }
        marked(Impact::RestartsPods, changes)
    }

    pub fn resumption() -> Change {
        Change::new("status", "unfinished".into(), "deployed".into())
    }

    fn run_helm(&self, view: &ReleaseView, changes: Vec<Change>, situation: &Situation) -> Decision<ReleaseStep> {
        let record = view.record.clone().unwrap_or(ReleaseRecord::new(&self.release, &self.standing));
        let is_new = record.deployed.is_none() && !self.standing.is_adopted;
        match view.newest.as_ref().filter(|it| it.status != "uninstalled") {
            _ if situation.may_be_stale() => return Decision::Wait("Helm does not show its last revision yet".into()),
            Some(it) if it.digest.is_none() && is_new => {
                let fix = format!("Pass --adopt {}, which replaces its values with the file's.", self.release.name);
                return Decision::Fail(Problem::new(
                    Code::NameTaken,
                    &self.release,
                    "someone else installed this release",
                    fix,
                ));
            }
            Some(it) if it.status.starts_with("pending") && it.is_overdue && record.applying == Some(it.number) => {
                return Decision::Act(vec![ReleaseStep::DropRevision(self.release.clone(), it.number)]);
            }
            Some(it) if it.status.starts_with("pending") || it.status == "uninstalling" => {
                return Decision::Wait(format!("revision {} is {}", it.number, it.status));
            }
            _ => {}
        }
        let applying = Some(view.newest.as_ref().map_or(1, |it| it.number + 1));
        // After a first install that failed, an upgrade would pass over the chart's install hooks.
        let installs = view.newest.as_ref().is_none_or(|it| !it.has_been_deployed || it.status == "uninstalled");
        let steps = [
            ReleaseStep::Record(Box::new(ReleaseRecord { applying, standing: self.standing.clone(), ..record })),
            ReleaseStep::RunHelm { desired: Box::new(self.clone()), installs, is_new, changes },
        ];
        let namespace = view.lacks_namespace.then(|| ReleaseStep::CreateNamespace(self.release.namespace.clone()));
        Decision::Act(namespace.into_iter().chain(steps).collect())
    }
}

impl Resource for DesiredRelease {
    type Live = ReleaseView;
    type Step = ReleaseStep;
    type Memory = ();

    const ON_TIMEOUT: &'static str = "`helm history` and `kubectl describe` say more. Correct that, and run again.";

    fn decide(&self, view: &ReleaseView, (): &(), situation: &Situation) -> Verdict<ReleaseStep> {
        let note = |record: ReleaseRecord| {
            Decision::Act(vec![ReleaseStep::Record(Box::new(ReleaseRecord {
                standing: self.standing.clone(),
                ..record
            }))])
        };
        let changes = self.changes(view);
        let decision = match (view.record.clone(), &view.deployed) {
            (Some(record), Some(objects)) => note(record.settled(&self.inputs, objects)),
            _ if view.manager().is_some() => Decision::Ready,
            _ if !changes.is_empty() => self.run_helm(view, changes, situation),
            (Some(record), _) if record.standing != self.standing => note(record),
            _ => match (view.health_issue(), situation.outlook.any_one) {
                (None, _) => Decision::Ready,
                (Some(_), Supply::Coming) => Decision::Installed("waits for a node"),
                (Some(_), supply) if self.has_nowhere_to_run || supply == Supply::None => {
                    Decision::Pending("waits for nodes")
                }
                (Some(issue), _) => Decision::Wait(issue),
            },
        };
        decision.into()
    }

    fn on_error(step: &ReleaseStep, error: &CallError, (): &mut ()) -> Option<Diagnosis> {
        let (code, fix) = match (step, error.service) {
            (ReleaseStep::RunHelm { .. }, "helm") if error.says(&["cannot be imported"]) => (
                Code::ChartFailed,
                "Something else made that object. Turn it off in the chart's values, as with `serviceAccount.create: false`.",
            ),
            (ReleaseStep::RunHelm { .. }, "helm") => (Code::ChartFailed, "Correct what Helm names, and run again."),
            (ReleaseStep::RunHelm { .. }, "charts") => {
                (Code::ChartUnavailable, "Check the repository, and plan again.")
            }
            _ => return None,
        };
        Some(Diagnosis::Fatal(code, fix))
    }
}
