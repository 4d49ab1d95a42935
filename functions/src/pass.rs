//! One pass of a stage: move every task that can move, then say whether the stage is over.

use std::collections::BTreeSet;

use fitout_access::{CONCURRENCY, Clients, Environment, drive};
use fitout_model::{
    base::{code::Code, problem::Problem},
    engine::{
        plan::{PLAN_FORMAT, Plan},
        schedule::Schedule,
        stage::{Stage, Then},
    },
};
use futures::{StreamExt, stream::FuturesUnordered};

use crate::{FunctionError, Next, Run, lock, task::Turn, turn::lock_lost};

/// No task is started after this long, which leaves the running ones time to end within the function's timeout.
const BUDGET_SECONDS: f64 = 45.0;

pub(crate) async fn pass(environment: &Environment, stage: Stage, mut run: Run) -> Result<Run, FunctionError> {
    let (plan, progress, lease) = futures::join!(
        run.load_plan(environment),
        run.load_progress(environment),
        Box::pin(lock::hold(environment, &run, None))
    );
    let (plan, lease) = (plan?, lease?.filter(|lease| lease.is_held_by(&run.execution)));
    if let Some(problem) = lease.is_none().then(|| lock_lost(&run)).or_else(|| why_it_cannot_go_on(&plan, &run)) {
        run.progress.problems.push(problem);
        return Ok(Run { next: Next::Finish, ..run });
    }
    run.lease = lease;
    let mut schedule = Schedule::new(&plan, progress?);
    work(environment, stage, &run, &mut schedule).await;

    let now = run.elapsed(environment);
    let following = schedule.next_stage(Some(stage));
    let next = match stage.row().then {
        _ if has_left_its_plan(&schedule) => Next::Finish,
        _ if !schedule.stage_is_over(stage, now) => Next::Wait,
        Then::PlanAgainOrContinue | Then::PlanAgainOrFinish if schedule.all_went_well(stage) => Next::PlanAgain,
        Then::Continue | Then::PlanAgainOrContinue if following.is_some() => Next::Continue,
        Then::Continue | Then::PlanAgainOrContinue | Then::PlanAgainOrFinish => Next::Finish,
    };
    if next == Next::PlanAgain && !run.planned_after.contains(&stage) {
        run.planned_after.push(stage);
    }
    run.stage = following.filter(|_| next == Next::Continue).or(Some(stage));
    run.count_pass(next, schedule.next_look(stage, now));
    run.save_progress(environment, schedule.progress).await?;
    Ok(run)
}

/// Any other failure holds back only what depends on it. This one puts all of the approved plan in doubt.
fn has_left_its_plan(schedule: &Schedule) -> bool {
    schedule.plan.approval.is_some() && schedule.progress.problems.iter().any(|it| it.code == Code::PlanChanged)
}

fn why_it_cannot_go_on(plan: &Plan, run: &Run) -> Option<Problem> {
    let fix = "Run again; finished work is kept.";
    let is_outdated = plan.format < PLAN_FORMAT;
    is_outdated
        .then(|| {
            Problem::new(Code::RunStopped, &plan.cluster.name, "fitout was upgraded while this run was under way", fix)
        })
        .or(run.out_of_history())
}

/// A task that becomes ready releases its dependants within the same pass.
async fn work(environment: &Environment, stage: Stage, run: &Run, schedule: &mut Schedule<'_>) {
    let (plan, clients, began) =
        (schedule.plan, &Clients::new(environment, &run.target, &run.execution), run.elapsed(environment));
    schedule.drop_barred(began);
    let mut waiting = BTreeSet::from_iter(schedule.runnable(stage));
    let (mut visited, mut running) = (BTreeSet::new(), FuturesUnordered::new());
    loop {
        let now = run.elapsed(environment);
        while running.len() < CONCURRENCY
            && now - began < BUDGET_SECONDS
            && !has_left_its_plan(schedule)
            && let Some(index) = waiting.pop_first()
        {
            if schedule.is_runnable(stage, index) && visited.insert(index) {
                let task = &plan.tasks[index];
                let turn = Turn {
                    environment,
                    clients,
                    run,
                    plan,
                    task,
                    outlook: schedule.outlook(index),
                    progress: schedule.progress_of(index, now),
                };
                running.push(async move { (index, drive(task, turn).await) });
            }
        }
        let Some((index, (progress, findings))) = running.next().await else { break };
        findings.problems.into_iter().for_each(|problem| schedule.progress.problem(problem));
        findings.notices.into_iter().for_each(|notice| schedule.progress.notice(notice));
        waiting.extend(schedule.record(stage, index, progress, run.elapsed(environment)));
    }
}
