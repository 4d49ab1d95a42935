//! One pass of a stage: move every task that can move, then say whether the stage is over.

use std::collections::BTreeSet;

use fitout_access::{CONCURRENCY, Environment};
use fitout_model::{code::Code, plan::Stage, problem::Problem, progress::State, schedule::Schedule};
use futures::{StreamExt, stream::FuturesUnordered};

use crate::{FunctionError, Next, Run, lock, task::Worker};

/// No task is started after this long, which leaves the running ones time to end within the function's timeout.
const BUDGET_SECONDS: f64 = 45.0;

pub(crate) async fn pass(environment: &Environment, stage: Stage, mut run: Run) -> Result<Run, FunctionError> {
    let (plan, holds_the_lock) = futures::try_join!(run.load_plan(environment), lock::is_held(environment, &run))?;
    if !holds_the_lock {
        let (message, fix) = (
            "this run no longer holds the cluster's lock, so it has stopped",
            "Let the other run end, then run again.",
        );
        run.progress.problems.push(Problem::new(Code::LockLost, &run.target.cluster, message, fix));
        return Ok(Run { next: Next::Finish, ..run });
    }
    let mut schedule = Schedule::new(&plan, std::mem::take(&mut run.progress));
    let worker = Worker::new(environment, &run, &plan);

    // A task that becomes ready releases its dependants within the same pass.
    let began = run.elapsed(environment);
    let (mut visited, mut running) = (BTreeSet::new(), FuturesUnordered::new());
    loop {
        let now = run.elapsed(environment);
        schedule.drop_barred(now);
        let mut waiting = schedule.runnable(stage);
        waiting.retain(|(index, _)| !visited.contains(index) && now - began < BUDGET_SECONDS);
        for (index, task) in waiting.into_iter().take(CONCURRENCY - running.len()) {
            visited.insert(index);
            let (memory, outlook) = (schedule.memory_of(index, now), schedule.outlook(task));
            let worker = &worker;
            running.push(Box::pin(async move { (index, worker.advance(task, memory, outlook).await) }));
        }
        let Some((index, outcome)) = running.next().await else { break };
        schedule.progress.tasks.insert(index, outcome.memory);
        outcome.findings.problems.into_iter().for_each(|problem| schedule.progress.problem(problem));
        outcome.findings.notices.into_iter().for_each(|notice| schedule.progress.notice(notice));
    }
    drop(running);
    drop(worker);

    let now = run.elapsed(environment);
    schedule.progress.passes += 1;
    let all_went_well =
        || plan.tasks.iter().all(|task| task.stage != stage || schedule.state_of(&task.id) == State::Ready);
    let next = match schedule.stage_is_over(stage, now) {
        false => Next::Wait,
        true if stage.leads_back_to_plan() && all_went_well() => Next::PlanAgain,
        true if schedule.is_finished() => Next::Finish,
        true => Next::Continue,
    };
    Ok(Run { next, wait_seconds: schedule.next_look(stage, now), progress: schedule.progress, ..run })
}
