//! Before Plan looks: it waits for the lock, and makes sure that no other run has overtaken this one.

use fitout_access::{Aws, Environment};
use fitout_model::{
    base::{cluster::Cluster, code::Code, problem::Problem, timeouts::Wait},
    engine::{
        options::Command,
        plan::{Action, Plan},
    },
    fleet::{
        request::Request,
        trigger::{LastRun, Writer, cause, guard},
    },
};

use crate::{
    Run,
    lock::{self, Lock},
    readiness::Halt,
};

pub(crate) fn lock_lost(run: &Run) -> Problem {
    let message = "this run no longer holds the cluster's lock, so it has stopped";
    Problem::new(Code::LockLost, &run.target.cluster, message, "Let the other run end, then run again.")
}

/// Returns the note to leave if the run goes ahead.
pub(crate) async fn take_turn(
    environment: &Environment,
    run: &mut Run,
    request: &Request,
    aws: &Aws,
    cluster: &Cluster,
    caller: &str,
) -> Result<Option<LastRun>, Halt> {
    if run.command.writes() {
        let caller = Some(caller).filter(|_| environment.hub.is_none());
        let lease = lock::hold(environment, run, caller).await?.ok_or_else(|| lock_lost(run))?;
        if !lease.is_held_by(&run.execution) {
            return Err(Halt::WaitFor(Wait::Lock, format!("{}, which holds the cluster's lock", lease.holder())));
        }
        run.lease = Some(lease);
    }
    let may_leave_a_note =
        run.command == Command::Destroy || (run.command.writes() && (run.blueprint.is_some() || run.cause.is_some()));
    if !may_leave_a_note && !guard::depends_on_the_last_run(&request.options) {
        return Ok(None);
    }
    let last: Option<LastRun> = aws.parameter(&LastRun::name(&cluster.name)).await?;
    if let Some(why) =
        guard::is_overtaken(&request.options, &run.execution, cluster, last.as_ref()).filter(|_| run.plans == 0)
    {
        return Err(Halt::NotChosen(why));
    }
    let writer = Writer { run: &run.execution, request, blueprint: run.blueprint.as_ref(), now: environment.seconds() };
    Ok(LastRun::of(&writer, cluster, last.as_ref()))
}

/// `note` is from `take_turn`. A stack may destroy only what it made, so a run that adds to its cluster says so too.
pub(crate) async fn leave_note(
    environment: &Environment,
    run: &mut Run,
    request: &Request,
    aws: &Aws,
    plan: &Plan,
    mut note: Option<LastRun>,
) -> Result<(), Halt> {
    let (name, is_its_own) = (LastRun::name(&run.target.cluster), note.is_some());
    let is_by_others =
        run.command == Command::Apply && run.cause.as_deref() != Some(cause::STACK) && !request.is_a_restore();
    if is_by_others && plan.cluster.exists() && plan.tasks.iter().any(|task| task.action == Action::Create) {
        if !is_its_own {
            note = aws.parameter(&name).await?;
        }
        note.iter_mut().for_each(|note| note.added_to_at = Some(environment.seconds()));
    }
    if let Some(note) = note {
        Lock::open(environment, run).await?.aws.put_parameter(&name, &note).await?;
        run.is_noted |= is_its_own;
    }
    Ok(())
}
