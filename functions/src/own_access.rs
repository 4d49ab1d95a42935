//! Taking back the administrator's policy that a `--local` run gave itself, however the run ends.

use fitout_access::{Environment, Perform};
use fitout_model::{
    base::{call::CallError, member_role::MemberRole, problem::Problem},
    engine::plan::Plan,
    kinds::access_entry::{ADMIN_POLICY, ending_administration},
};

use crate::Run;

/// Returns what stood in the way, if anything did.
pub(crate) async fn end_own_administration(environment: &Environment, run: &Run) -> Option<Problem> {
    if environment.hub.is_some() || !run.command.writes() || run.plans == 0 {
        return None;
    }
    // Without a hub the plan is in memory, so reading it cannot fail.
    let plan = run.load_plan(environment).await.ok()?;
    let principal = plan.own_administrator.as_ref()?;
    let mut problem = take_back(environment, run, &plan, principal).await.err()?.problem(principal);
    problem.message = format!("it is still an administrator of the cluster: {}", problem.message);
    problem.fix = format!(
        "Run again, or run `aws eks disassociate-access-policy --region {} --cluster-name {} --principal-arn {principal} --policy-arn {}`.",
        plan.cluster.region,
        plan.cluster.name,
        plan.cluster.partition.access_policy(ADMIN_POLICY)
    );
    Some(problem)
}

async fn take_back(environment: &Environment, run: &Run, plan: &Plan, principal: &str) -> Result<(), CallError> {
    let aws = environment.connect(&run.target, MemberRole::Access, &run.execution).await?;
    let Some(live) = aws.access_entry(principal).await? else { return Ok(()) };
    for step in ending_administration(principal, &live, &plan.cluster.partition) {
        Box::pin(step.perform("", &aws, &plan.cluster)).await?;
    }
    Ok(())
}
