//! The custom resource. A stack waits an hour for an answer that never comes, so every path here ends in one.
//!
//! A small state machine watches the run, since a run that is stopped, or outlasts the stack's patience, cannot answer.

use fitout_access::Environment;
use fitout_model::{
    base::{
        call::{CallError, Fault},
        member_role::MemberRole,
    },
    engine::report::Report,
    fleet::{
        hub::{Hub, Machine},
        layout::{Target, input_stem, run_key},
        trigger::{
            LastRun, Start,
            claim::Claim,
            stack::{self, Caller},
        },
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    FunctionError, Next, Triggered,
    run::{REPORT, read, save},
    senders,
};

/// The payload of the watching state machine.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Watch {
    caller: Caller,
    target: Target,
    is_a_delete: bool,
    run: String,
    /// Unix seconds.
    deadline: f64,
    next: Next,
    wait_seconds: u32,
}

pub(crate) async fn accept(
    environment: &Environment,
    hub: &Hub,
    sender: &str,
    request: &Value,
) -> Result<Triggered, FunctionError> {
    let caller = Caller::deserialize(request).map_err(|error| FunctionError::BadPayload(error.to_string()))?;
    let is_an_emulator = environment
        .config
        .endpoint_url()
        .is_some_and(|endpoint| caller.response_url.starts_with(&format!("{}/", endpoint.trim_end_matches('/'))));
    if !caller.is_cloudformation() && !is_an_emulator {
        return Err(FunctionError::BadPayload("its ResponseURL is not CloudFormation's".into()));
    }
    let begun = begin(environment, hub, sender, request, &caller).await;
    let (outcome, reason) = match begun.unwrap_or_else(|error| Beginning::Failed(error.to_string())) {
        Beginning::Started(run) => return Ok(Triggered { started: vec![run], ignored: Vec::new() }),
        Beginning::NotNeeded(why) => (Ok(()), format!("deleting the resource destroys nothing: {why}")),
        Beginning::Failed(reason) => (Err(reason.clone()), reason),
    };
    answer(environment, &caller, None, &outcome).await?;
    Ok(Triggered { started: Vec::new(), ignored: vec![reason] })
}

enum Beginning {
    /// With the run's name.
    Started(String),
    NotNeeded(String),
    Failed(String),
}

async fn begin(
    environment: &Environment,
    hub: &Hub,
    sender: &str,
    request: &Value,
    caller: &Caller,
) -> Result<Beginning, FunctionError> {
    let (is_a_delete, order) = (request["RequestType"] == "Delete", stack::order(request, caller));
    let mut last_run = None;
    if is_a_delete {
        let is_the_senders =
            |it: &Target| sender == hub.account || (it.account == sender && caller.home().account == sender);
        let Some(target) = stack::target_in(&caller.physical_resource_id).filter(is_the_senders) else {
            return Ok(Beginning::NotNeeded("its creation failed".into()));
        };
        let verdict = match &order {
            Ok(None) => Err("it does not have DestroyOnDelete".into()),
            Ok(Some(order)) if order.target != target => {
                Err("its properties name another cluster than it was created for".into())
            }
            _ => may_destroy(environment, hub, &target, caller).await?,
        };
        match verdict {
            Ok(run) => last_run = Some(run),
            Err(why) => {
                environment.store.remove(&Claim::resource_key(&target, caller)).await?;
                return Ok(Beginning::NotNeeded(why));
            }
        }
    }
    let mut order = match hub.admit(sender).map_err(|problem| problem.message).and(order) {
        Ok(Some(order)) => order,
        Ok(None) => return Ok(Beginning::NotNeeded("it does not have DestroyOnDelete".into())),
        Err(reason) => return Ok(Beginning::Failed(reason)),
    };
    if let Some(reason) = senders::refusal(environment, hub, sender, &order.input).await? {
        return Ok(Beginning::Failed(reason));
    }
    order.input["options"]["ifLastRun"] = json!(last_run);
    let Start { name, input } = Start::new(&format!("{sender}/{}", caller.request_id), order.input);
    environment.start(&hub.machine, &name, &environment.store.stow(input, &input_stem(&name)).await?).await?;
    let deadline = environment.seconds() + order.seconds_to_answer;
    let watch = Watch {
        caller: caller.clone(),
        target: order.target,
        is_a_delete,
        run: name.clone(),
        deadline,
        next: Next::Wait,
        wait_seconds: 0,
    };
    Ok(match environment.start(&(hub.machine.clone() + Machine::Stack.suffix()), &name, &json!(watch)).await {
        Ok(_) => Beginning::Started(name),
        Err(error) => Beginning::Failed(format!("the run {name} has started, but cannot be watched: {error}")),
    })
}

/// Returns the cluster's last run, or why the resource may not destroy it.
async fn may_destroy(
    environment: &Environment,
    hub: &Hub,
    target: &Target,
    caller: &Caller,
) -> Result<Result<String, String>, FunctionError> {
    let store = &environment.store;
    let (claim, resources) =
        (read(store, &Claim::key(target)).await?, store.keys(&Claim::resources_prefix(target)).await?);
    let claim = match Claim::of_the_last(claim, &caller.stack_id, &Claim::resource_key(target, caller), &resources) {
        Ok(claim) => claim,
        Err(why) => return Ok(Err(why)),
    };
    let home = caller.home();
    let at_home = match home.account == hub.account {
        true => environment.connect_at_home(&home),
        false => environment.connect(&home, MemberRole::Read, "trigger").await?,
    };
    let status = at_home.stack_status(&caller.stack_id).await?;
    let aws = environment.connect(target, MemberRole::Read, "trigger").await?;
    let last: Option<LastRun> = aws.parameter(&LastRun::name(&target.cluster)).await?;
    let holds = claim.still_holds(&status, &aws.cluster().await?.unwrap_or_default(), last.as_ref());
    Ok(holds.map(|()| last.map(|it| it.run).unwrap_or_default()))
}

/// Before the answer, since CloudFormation's next request may depend on it.
async fn record_success(
    environment: &Environment,
    Watch { caller, target, is_a_delete, run, .. }: &Watch,
) -> Result<(), FunctionError> {
    let (store, own) = (&environment.store, Claim::resource_key(target, caller));
    if *is_a_delete {
        store.remove(&Claim::key(target)).await?;
        return Ok(store.remove(&own).await?);
    }
    if read::<Report>(store, &run_key(run, REPORT)).await?.is_some_and(|report| report.was_bare) {
        save(
            store,
            &Claim::key(target),
            &Claim { format: 1, stack: caller.stack_id.clone(), at: environment.seconds() },
        )
        .await?;
    }
    save(store, &own, &json!({"format": 1, "stack": caller.stack_id, "logicalId": caller.logical_resource_id})).await
}

pub(crate) async fn watch(environment: &Environment, mut watch: Watch) -> Result<Watch, FunctionError> {
    let hub = environment.hub.as_ref().ok_or_else(|| FunctionError::Internal("there is no installation".into()))?;
    let (run, seconds_left) = (&watch.run, watch.deadline - environment.seconds());
    let outcome = match environment.outcome(&hub.execution_arn(run)).await {
        Ok(Some(outcome)) => outcome,
        // Step Functions may not know yet of an execution that has just started.
        Err(error) if !error.is_transient() && error.fault != Fault::NotFound => {
            Err(format!("The run {run} cannot be followed: {error}"))
        }
        _ if seconds_left <= 0.0 => Err(format!(
            "The run is still going, and CloudFormation can wait no longer. Follow it with `fitout watch {run}`."
        )),
        _ => return Ok(Watch { next: Next::Wait, wait_seconds: seconds_left.clamp(1.0, 15.0) as u32, ..watch }),
    };
    // A failure keeps the id that the resource had, so that its rollback deletes nothing.
    let outcome = match outcome {
        Ok(()) => record_success(environment, &watch)
            .await
            .map_err(|error| format!("The run {run} succeeded, but cannot be recorded: {error}")),
        failure => failure,
    };
    if outcome.is_ok() {
        watch.caller.physical_resource_id = stack::physical_id(&watch.target);
    }
    answer(environment, &watch.caller, Some(&watch.run), &outcome).await?;
    Ok(Watch { next: Next::Finish, ..watch })
}

async fn answer(
    environment: &Environment,
    caller: &Caller,
    run: Option<&str>,
    outcome: &Result<(), String>,
) -> Result<(), CallError> {
    environment.answer_cloudformation(&caller.response_url, &caller.answer(run, outcome)).await
}
