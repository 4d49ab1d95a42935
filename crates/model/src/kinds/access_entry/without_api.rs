//! What a run says when it needs the Kubernetes API and cannot read it.

use std::collections::BTreeSet;

use super::plan::Entries;
use crate::{
    base::{call::CallError, code::Code, kind::Kind, problem::Problem, text::comma_list},
    engine::draft::{ApiNeed, Draft},
};

impl Entries<'_> {
    /// `way_in` takes the place of the usual advice on how to be let in.
    pub fn refuse_without_api(&self, draft: &mut Draft, needs: &[ApiNeed], way_in: Option<&str>) {
        let explain = |error: &CallError, resource: &str| {
            let problem = error.problem_on(draft.cluster, resource);
            Problem { fix: way_in.map_or(problem.fix, str::to_owned), ..problem }
        };
        let mut problems = Vec::new();
        let mut named = BTreeSet::new();
        let accounts = needs.iter().filter(|need| need.task.kind.is_in_kubernetes() && named.insert(&need.task));
        let accounts: Vec<&ApiNeed> = accounts.collect();
        if let Some(first) = accounts.first() {
            let mut problem = explain(first.error, &draft.cluster.name);
            let more = if accounts.len() > 3 { format!(" and {} more", accounts.len() - 3) } else { String::new() };
            let names = comma_list(accounts.iter().take(3).map(|need| &need.task));
            problem.message = format!("the Kubernetes API is needed for {names}{more}, but {}", problem.message);
            problem.fix += " Or pass --kubernetes skip to get their manifests in the report.";
            if accounts.iter().any(|need| need.task.kind == Kind::ServiceAccount) {
                problem.fix += " With `roleOnly: true`, a service account needs no API.";
                problem = problem.at("iam");
            }
            problems.push(problem);
        }
        for ApiNeed { task, error, role_at_stake, purpose } in needs {
            if let Some((purpose, otherwise)) = purpose {
                let mut problem = explain(error, &task.name);
                problem.message = format!("the Kubernetes API is needed to {purpose}, but {}", problem.message);
                problem.fix += &format!(" {otherwise}");
                problems.push(problem);
            }
            let Some(path) = role_at_stake else { continue };
            let message = format!(
                "{} may be running with a role that this run would drop, and its service account cannot be read: {error}",
                task.name
            );
            let fix = format!(
                "Name its role in `serviceAccountRoleARN`, or pass --allow live-role-unknown if it has none. Or let fitout read it. {}",
                explain(error, &task.name).fix
            );
            problems.push(Problem::new(Code::LiveRoleUnknown, &task.name, message, fix).at(path));
        }
        // The plan is made again once the administrators are in, and is refused then.
        let is_deferred = !self.first_administrators(draft).is_empty();
        for problem in problems {
            match is_deferred {
                true => draft.findings.notice(problem.code, problem.resource, problem.message),
                false => draft.findings.problem(problem),
            }
        }
    }
}
