//! Getting into the Kubernetes API, only when the run cannot do without it.

use super::Planner;
use crate::{
    TextMap,
    call::{CallError, Fault},
    code::Code,
    comma_list,
    decide::{self, Nodes},
    desired::{Desired, DesiredAccessEntry},
    plan::{Action, Kind, Need, Stage, TaskId},
};

/// Reads service accounts and workloads, but not secrets.
const READ_POLICY: &str = "AmazonEKSViewPolicy";
/// The only access policy that may create namespaces.
const WRITE_POLICY: &str = "AmazonEKSClusterAdminPolicy";

/// A task that cannot safely go ahead, because a read failed.
pub(super) struct ApiNeed<'a> {
    task: TaskId,
    error: &'a CallError,
    /// The entry of an add-on, which needs the API only to learn its live role.
    addon_path: Option<String>,
}

impl<'a> Planner<'a> {
    pub(super) fn needs_api_for(&mut self, task: TaskId, error: Option<&'a CallError>, addon_path: Option<&str>) {
        self.api_needs.extend(error.map(|error| ApiNeed { task, error, addon_path: addon_path.map(str::to_owned) }));
    }

    pub(super) fn plan_kubernetes_access(&mut self, may_request_access: bool) {
        let needs = std::mem::take(&mut self.api_needs);
        let writes =
            self.tasks.values().any(|task| task.id.kind == Kind::ServiceAccount && task.action != Action::None);
        let may_request = may_request_access && self.cluster.accepts_access_entries;
        let is_only_denied = needs.iter().all(|need| need.error.fault == Fault::Denied);
        if !(may_request && is_only_denied) {
            return self.refuse_without_api(&needs);
        }
        if needs.is_empty() && !writes {
            return;
        }
        let principal = self.caller_principal();
        let live = self.seen.access_entries.ask(&principal);
        let name = if writes { WRITE_POLICY } else { READ_POLICY };
        let policy = format!("arn:{}:eks::aws:cluster-access-policy/{name}", self.cluster.partition);
        // Reads worked, so more access is needed only if an earlier run gave itself no more than reading.
        let is_read_only =
            live.present().is_some_and(|live| self.owner.owns(&live.tags) && !live.policies.contains(&policy));
        if needs.is_empty() && !is_read_only {
            return;
        }
        let id = Kind::AccessEntry.named(&principal);
        self.must_be_readable(&principal, live.error());
        let message = format!(
            "giving the role that runs fitout {name} on the cluster, to {} service accounts",
            if writes { "write" } else { "read" }
        );
        self.findings.notice(Code::AccessEntryAdded, &principal, message);
        let desired = DesiredAccessEntry { principal, policy, tags: self.tags_for("access-entry", &TextMap::new()) };
        let task =
            self.add_task(id.clone(), Stage::Access, Desired::AccessEntry(desired.clone()), Nodes::Available, |_| {
                decide::access_entry(&desired, live.present(), false)
            });
        task.why = Some("the plan is made again once the cluster's service accounts can be read".into());
        for need in needs {
            self.require(&need.task, Need::ready(id.clone()));
        }
    }

    fn refuse_without_api(&mut self, needs: &[ApiNeed]) {
        let accounts: Vec<&ApiNeed> = needs.iter().filter(|need| need.task.kind == Kind::ServiceAccount).collect();
        if let Some(first) = accounts.first() {
            let mut problem = first.error.problem_on(self.cluster, &self.cluster.name);
            let more = if accounts.len() > 3 { format!(" and {} more", accounts.len() - 3) } else { String::new() };
            let names = comma_list(accounts.iter().take(3).map(|need| &need.task.name));
            problem.message =
                format!("the Kubernetes API is needed for the service accounts {names}{more}, but {}", problem.message);
            problem.fix += " Or set `roleOnly: true` on those entries and create the accounts another way.";
            self.findings.problem(problem.at("iam"));
        }
        for ApiNeed { task, error, addon_path } in needs {
            let Some(path) = addon_path else { continue };
            let mut problem = error.problem_on(self.cluster, &task.name);
            problem.code = Code::LiveRoleUnknown;
            problem.message = format!(
                "{} may be running with a role that this run would drop, and its service account cannot be read: {error}",
                task.name
            );
            problem.fix = format!(
                "Name its role in `serviceAccountRoleARN`, or pass --allow live-role-unknown if it has none. Or let fitout read it. {}",
                problem.fix
            );
            self.findings.problem(problem.at(path));
        }
    }

    /// An access entry names the role with its path, which a session's ARN does not show.
    fn caller_principal(&self) -> String {
        let caller = &self.inventory.caller_arn;
        let Some(name) = caller.split_once(":assumed-role/").and_then(|(_, session)| session.split('/').next()) else {
            return caller.clone();
        };
        let pathless = || format!("arn:{}:iam::{}:role/{name}", self.cluster.partition, self.cluster.account);
        self.seen.roles.ask(name).present().map_or_else(pathless, |role| role.arn.to_string())
    }
}
