//! Creating, updating and repairing an add-on without ever removing its running software.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    conflicts::{self, Conflict},
    desired::DesiredAddon,
    live::LiveAddon,
    spec::ResolveConflicts,
    step::{AddonCreation, AddonStep},
    update::{ledger, next_update},
};
use crate::{
    base::{
        call::{CallError, Fault},
        code::Code,
        names::{ObjectName, ROLE_ANNOTATION},
        problem::{Notice, Problem},
        status::{Issue, LiveUpdate, Status, describe_issues},
        text::{TextMap, comma_list},
    },
    engine::{
        decision::{Decision, Situation, Supply, Verdict},
        errors::Diagnosis,
        resource::Resource,
    },
    kinds::association::{DesiredAssociation, LiveAssociation, update_association},
};

const MAX_ATTEMPTS: u32 = 4;

const RETRY_PAUSE_SECONDS: f64 = 30.0;

/// With no node an add-on may stay CREATING. A conflict would have shown by this time.
const CONFLICT_SECONDS: f64 = 60.0;

const SHORT_OF_REPLICAS: &str = "InsufficientNumberOfReplicas";

/// Failures that a later attempt may not meet, such as a webhook whose pods were still starting.
const TRANSIENT_ISSUES: [&str; 4] =
    ["InternalFailure", "ClusterUnreachable", "AdmissionRequestDenied", SHORT_OF_REPLICAS];

const LACKS_A_NODE: Decision<AddonStep> = Decision::Installed("waits for a node");
pub const LOOK_AT_ITS_PODS: &str = "Look at its pods with `kubectl get pods -A` and `kubectl describe`. EKS carries on, so running again resumes the wait.";

#[derive(Clone, Debug, Default)]
pub struct AddonView {
    pub live: Option<LiveAddon>,
    /// The update that this run started.
    pub update: Option<LiveUpdate>,
    /// Associations that outlived an earlier add-on of this name, by service account.
    pub leftovers: BTreeMap<String, LiveAssociation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AddonMemory {
    /// The failure that the last create replaced, by when it was last modified.
    pub replaced: Option<i64>,
    /// Whether this run has found that it may overwrite the self-managed copy.
    pub overwrote: bool,
    /// EKS would not repair the failed add-on in place, so it must be forgotten and created anew.
    pub rebuild: bool,
}

impl Resource for DesiredAddon {
    type Live = AddonView;
    type Step = AddonStep;
    type Memory = AddonMemory;

    const ON_TIMEOUT: &'static str = LOOK_AT_ITS_PODS;

    fn decide(&self, view: &AddonView, memory: &AddonMemory, situation: &Situation) -> Verdict<AddonStep> {
        let (decision, notice) = next_move(self, view, memory, situation);
        let mut notices = Vec::from_iter(notice);
        // An update would have taken these away. Created anew, the add-on has lost hold of them, but its pods have not.
        let strays = view.leftovers.iter().filter(|(name, it)| self.dropped_associations.get(*name) == Some(&it.role));
        let deletions: Vec<AddonStep> =
            strays.map(|(_, it)| AddonStep::DeleteAssociation { id: it.id.clone() }).collect();
        let decision = match decision {
            Decision::Ready | Decision::Installed(_) if !deletions.is_empty() => Decision::Act(deletions),
            Decision::Installed(_) if self.nodes(situation) == Supply::None => {
                notices.push(waiting_for_nodes(&self.name));
                Decision::Pending("waits for nodes")
            }
            decision => decision,
        };
        Verdict { decision, notices }
    }

    fn remember(step: &AddonStep, memory: &mut AddonMemory) {
        if let AddonStep::CreateAddon(creation) = step {
            *memory = AddonMemory { replaced: creation.replaces, overwrote: creation.overwrite, rebuild: false };
        }
    }

    fn on_error(step: &AddonStep, error: &CallError, memory: &mut AddonMemory) -> Option<Diagnosis> {
        let in_failed_state = error.says(&["create_failed", "update_failed"]);
        let is_in_the_way = in_failed_state || (error.fault == Fault::Conflict && !error.says(&["cluster"]));
        match step {
            AddonStep::CreateAddon(creation) if creation.replaces.is_some() && is_in_the_way => {
                memory.overwrote |= creation.overwrite
            }
            AddonStep::UpdateAddon(update) if update.after_failure && in_failed_state => {}
            AddonStep::CreateAddon(_) | AddonStep::UpdateAddon(_) | AddonStep::UpdateAssociation(_) => {
                return Diagnosis::of_a_pods_role(error);
            }
            AddonStep::ForgetAddon(_)
            | AddonStep::Tag { .. }
            | AddonStep::DeleteAssociation { .. }
            | AddonStep::DeleteAddon { .. } => return None,
        }
        memory.rebuild = true;
        Some(Diagnosis::Detour("EKS will not repair it in place"))
    }
}

impl DesiredAddon {
    fn nodes(&self, situation: &Situation) -> Supply {
        if self.has_nowhere_to_run { Supply::None } else { situation.outlook.any_one }
    }
}

pub fn waiting_for_nodes(addon: &str) -> Notice {
    Notice::new(
        Code::WaitingForNodes,
        addon,
        "waits for nodes: it becomes ACTIVE by itself once it has somewhere to run",
    )
}

fn next_move(
    desired: &DesiredAddon,
    view: &AddonView,
    memory: &AddonMemory,
    situation: &Situation,
) -> (Decision<AddonStep>, Option<Notice>) {
    let Some(live) = &view.live else {
        let decision = match situation.may_be_stale() {
            true => Decision::Wait("CREATING".into()),
            false => create(desired, view, None, memory.overwrote),
        };
        return (decision, None);
    };
    let decision = match live.status {
        Status::CreateFailed | Status::UpdateFailed if memory.rebuild => {
            Decision::Act(vec![AddonStep::ForgetAddon(desired.name.clone())])
        }
        Status::CreateFailed => return recover(desired, view, live, memory, situation),
        Status::Active | Status::Degraded | Status::UpdateFailed => {
            return maintain(desired, live, view, situation);
        }
        Status::Creating
            if desired.nodes(situation) != Supply::Available && !situation.requested_within(CONFLICT_SECONDS) =>
        {
            LACKS_A_NODE
        }
        Status::Creating | Status::Updating | Status::Deleting | Status::Unrecognised => waiting(live),
        Status::DeleteFailed => {
            failed(Code::AddonFailed, &desired.name, "someone's deletion of it failed", &live.issues)
        }
    };
    (decision, None)
}

fn waiting(live: &LiveAddon) -> Decision<AddonStep> {
    Decision::wait_out(live.status, &live.issues)
}

fn create(desired: &DesiredAddon, view: &AddonView, replaces: Option<i64>, overwrite: bool) -> Decision<AddonStep> {
    // An add-on cannot take over an association, and deleting one would leave its pods without credentials.
    let (mut associations, mut steps) = (BTreeMap::new(), Vec::new());
    for (name, role) in desired.associations.on_create().into_iter().flatten() {
        match view.leftovers.get(name) {
            None => drop(associations.insert(name.clone(), role.clone())),

            Some(leftover) => {
                let (account, role) = (ObjectName::new(&desired.namespace, name), role.clone());
                let wanted = DesiredAssociation {
                    account,
                    role,
                    target_role: None,
                    disable_session_tags: None,
                    policy: None,
                    tags: TextMap::new(),
                };
                steps.extend(update_association(&wanted, leftover, Vec::new()).map(AddonStep::UpdateAssociation));
            }
        }
    }
    let mut tags = desired.carried_tags.clone();
    tags.extend(ledger(desired, None, view).into_tags());
    steps.push(AddonStep::CreateAddon(AddonCreation {
        name: desired.name.clone(),
        version: desired.version.on_create().cloned(),
        namespace: desired.custom_namespace.then(|| desired.namespace.clone()),
        role: desired.role.on_create().cloned(),
        associations,
        configuration: desired.whole_configuration(),
        // On create PRESERVE acts like NONE at best, and has been rejected outright.
        overwrite: overwrite || desired.resolve_conflicts == Some(ResolveConflicts::Overwrite),
        tags,
        replaces,
    }));
    Decision::Act(steps)
}

/// CREATE_FAILED never clears by itself. Creating again in place leaves whatever is running alone.
fn recover(
    desired: &DesiredAddon,
    view: &AddonView,
    live: &LiveAddon,
    memory: &AddonMemory,
    situation: &Situation,
) -> (Decision<AddonStep>, Option<Notice>) {
    let again = |overwrite: bool| create(desired, view, Some(live.modified_at_millis), overwrite);
    if memory.replaced == Some(live.modified_at_millis) && situation.may_be_stale() {
        return (Decision::Wait("CREATING".into()), None);
    }
    // The list of an earlier run's conflicts may be out of date, so it is never grounds to overwrite.
    if situation.progress.attempts == 0 {
        return (again(false), None);
    }
    let may_retry = situation.progress.attempts < MAX_ATTEMPTS;
    if live.issues.iter().any(|issue| issue.code == conflicts::CODE) {
        let conflicts = conflicts::parse(&live.issues);
        let is_edit = |conflict: &&Conflict| {
            let names_the_role = desired.role.wanted().is_some() && conflict.field.ends_with(ROLE_ANNOTATION);
            let is_eks_own = desired.is_cluster_unused && conflict.is_on_a_definition();
            !(conflict.is_stock()
                || is_eks_own
                || names_the_role
                || conflict.is_settled_by(desired.configuration.wanted()))
        };
        let edits: Vec<&Conflict> = conflicts.iter().flatten().filter(is_edit).collect();
        let is_our_call = desired.resolve_conflicts.is_none() && desired.do_not_overwrite.is_none();
        return match &conflicts {
            Some(all) if edits.is_empty() && is_our_call && may_retry && !memory.overwrote => {
                let message = format!(
                    "overwrote fields that only showed an older stock install, or that the file sets: {}",
                    comma_list(all)
                );
                (again(true), Some(Notice::new(Code::StockOverwritten, &desired.name, message)))
            }
            _ => (Decision::Fail(conflict_problem(desired, &edits, &live.issues)), None),
        };
    }
    let is_passing = live.issues.iter().all(|issue| TRANSIENT_ISSUES.contains(&issue.code.as_str()));
    let decision = match is_passing && may_retry {
        true if situation.requested_within(RETRY_PAUSE_SECONDS * f64::from(situation.progress.attempts)) => {
            waiting(live)
        }
        true => again(memory.overwrote),
        false => failed(Code::AddonFailed, &desired.name, "it is CREATE_FAILED", &live.issues),
    };
    (decision, None)
}

fn conflict_problem(desired: &DesiredAddon, edits: &[&Conflict], issues: &[Issue]) -> Problem {
    let untouched = "The copy that was running is untouched";
    let message = match (edits, &desired.do_not_overwrite) {
        ([], None) => format!("it conflicts with the copy in the cluster. {untouched}. {}", describe_issues(issues)),
        ([], Some(reason)) => {
            format!("it conflicts with the copy in the cluster, and {reason}. {untouched}. {}", describe_issues(issues))
        }
        _ => format!("someone has edited the copy in the cluster: {}. {untouched}", comma_list(edits)),
    };
    let variables: BTreeMap<_, _> = edits.iter().filter_map(|edit| Some((edit.variable()?, "CURRENT VALUE"))).collect();
    let keep = match variables.is_empty() {
        true => "To keep an edit, put it in `configurationValues` first.".to_owned(),
        false => format!(
            "To keep the value, add `configurationValues: '{}'` to the add-on.",
            serde_json::json!({"env": variables})
        ),
    };
    let fix = format!("{keep} To replace what is in the cluster, set `resolveConflicts: overwrite`.");
    Problem::new(Code::AddonConflict, &desired.name, message, fix)
}

/// A slow rollout is reported as a failed update, yet the new version stays and becomes ACTIVE.
pub fn was_only_slow(errors: &[Issue], live: &LiveAddon) -> bool {
    !errors.is_empty()
        && errors.iter().all(|error| error.code == SHORT_OF_REPLICAS)
        && live.status != Status::UpdateFailed
}

pub fn failed(code: Code, addon: &str, what: &str, issues: &[Issue]) -> Decision<AddonStep> {
    let advice = issues.iter().find_map(|issue| match issue.code.as_str() {
        "AdmissionRequestDenied" => Some("Repair or remove the admission webhook that the message names"),
        "AddonSubscriptionNeeded" => Some("Subscribe to the add-on in AWS Marketplace"),
        "AccessDenied" => Some("Restore the `eks:addon-cluster-admin` ClusterRoleBinding"),
        "K8sResourceNotFound" => {
            Some("Install what the message says is missing, and name it in `dependsOn` if it is an add-on")
        }
        "AddonPermissionFailure" => Some("Give the add-on's role the permission that the message names"),
        conflicts::CODE => {
            Some("Set `resolveConflicts` to `preserve` to keep the edits in the cluster, or to `overwrite`")
        }
        SHORT_OF_REPLICAS => Some("Find out why its pods do not start, with `kubectl describe pods`"),
        _ => None,
    });
    let fix = format!("{}, then run again.", advice.unwrap_or("Correct what the message names"));
    Decision::Fail(Problem::new(code, addon, format!("{what}. {}", describe_issues(issues)), fix))
}

fn maintain(
    desired: &DesiredAddon,
    live: &LiveAddon,
    view: &AddonView,
    situation: &Situation,
) -> (Decision<AddonStep>, Option<Notice>) {
    let wanted = next_update(desired, live, view).map(AddonStep::UpdateAddon);
    if let Some(wait) = situation.awaiting_update(view.update.as_ref(), wanted.as_ref()) {
        return (wait, None);
    }
    let mut notice = None;
    if let Some(LiveUpdate::Failed(errors)) = &view.update {
        let is_applied = wanted.as_ref().is_none_or(|wanted| !situation.is_the_last_update(wanted));
        if !was_only_slow(errors, live) || !is_applied {
            return (failed(Code::AddonUpdateFailed, &desired.name, "its update failed", errors), None);
        }
        let message = "EKS marked the update failed because its pods were slow to start, but the change is applied";
        notice = Some(Notice::new(Code::UpdateSlow, &desired.name, message));
    }

    let tagging =
        ledger(desired, Some(live), view).retag().map(|retag| AddonStep::Tag { arn: live.arn.clone(), retag });
    // The next leg of a climb, or of a move to other credentials, waits until the last is seen to work.
    // Pods take Pod Identity over IRSA, so until that has gone their health says nothing of the new role.
    let only_ends_pod_identity = matches!(&wanted, Some(AddonStep::UpdateAddon(next))
    if next.version.is_none() && next.role.is_some() && next.associations.as_ref().is_some_and(BTreeMap::is_empty));
    let is_between_legs = view.update.is_some()
        && wanted.is_some()
        && live.status != Status::Active
        && !(only_ends_pod_identity && view.update == Some(LiveUpdate::Successful));
    let steps: Vec<AddonStep> = tagging.into_iter().chain(wanted).collect();
    let lacks_a_node = desired.nodes(situation) != Supply::Available
        && live.issues.iter().all(|issue| issue.code == SHORT_OF_REPLICAS);
    let decision = match live.status {
        _ if is_between_legs && !lacks_a_node => waiting(live),
        _ if !steps.is_empty()
            && situation.progress.attempts > MAX_ATTEMPTS + desired.intermediate_versions.len() as u32 =>
        {
            failed(Code::AddonUpdateFailed, &desired.name, "it keeps changing back", &live.issues)
        }
        _ if !steps.is_empty() => Decision::Act(steps),
        Status::Active => Decision::Ready,
        _ if lacks_a_node => LACKS_A_NODE,
        _ => waiting(live),
    };
    (decision, notice)
}
