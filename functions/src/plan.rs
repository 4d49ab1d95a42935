//! Plan: wait for the cluster and the lock, observe, check, and store the plan. It never writes to the cluster.

use std::collections::BTreeSet;

use fitout_access::{Asker, Environment, answer_open_questions};
use fitout_model::{
    base::{
        arn::Partition,
        call::Fault,
        code::Code,
        member_role::MemberRole,
        problem::{Findings, Notice, Problem},
        secret::Secrets,
        text::duration_text,
        timeouts::Wait,
    },
    engine::{
        draft::Actor,
        options::KubernetesUse,
        pace::{Pace, poll_interval},
        plan::Plan,
        progress::Progress,
        report::{Report, Status},
        schedule::Schedule,
        stage::Stage,
    },
    fleet::{
        layout::APPROVAL,
        request::Request,
        trigger::{cause, only_planned},
    },
    kinds::{
        Inputs, Lookups,
        cluster::{is_a_setting, is_configurable},
        inventory::Inventory,
        make_plan,
        spec::Spec,
    },
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    FunctionError, Next, Run,
    intake::take_in,
    pins::agree_on_versions,
    readiness::{Halt, enter_account, find_cluster, find_relay, unless_network_is_coming, unless_roles_are_coming},
    run::{REPORT, Waiting, save},
    turn::{leave_note, take_turn},
};

#[derive(Deserialize)]
pub(crate) struct Payload {
    run: Run,
    /// The execution's input.
    input: Value,
}

pub(crate) async fn plan(environment: &Environment, Payload { mut run, input }: Payload) -> Result<Run, FunctionError> {
    let (request, reading) = take_in(environment, &mut run, &input).await?;
    let mut findings = reading.findings;
    let Some(spec) = reading.spec else { return stop(environment, run, Status::Refused, findings).await };

    findings.notices.extend(only_planned(&request));
    let planned = observe_and_plan(environment, &mut run, &request, (&spec, &reading.secrets), &mut findings).await;
    let mut problems = match planned.map_err(|halt| unless_roles_are_coming(halt, &run, &request.options)) {
        Ok(plan) => return proceed(environment, run, Plan { notices: findings.notices, ..plan }).await,
        Err(Halt::Problems(problems)) => problems,
        Err(Halt::NotChosen(why)) => {
            findings.add_notice(Notice::new(Code::EventIgnored, &run.target.cluster, why));
            return stop(environment, run, Status::Ignored, findings).await;
        }
        Err(Halt::Function(error)) => return Err(error),
        Err(Halt::Call(error)) if error.is_kubernetes() && error.is_transient() => {
            // Once its patience has run out, the next plan counts what it cannot read as unknown.
            keep_waiting(environment, &mut run, Wait::Kubernetes, format!("the Kubernetes API ({error})"));
            return Ok(run);
        }
        Err(Halt::Call(error)) if error.is_transient() || error.fault == Fault::Unexpected => return Err(error.into()),
        Err(Halt::Call(error)) => vec![error.problem(&run.target.cluster)],
        Err(Halt::WaitFor(wait, what)) => {
            let (waited, timeouts) = (run.waited_for(wait, environment), request.options.timeouts);
            if waited < f64::from(timeouts.of(wait)) && run.out_of_history().is_none() {
                keep_waiting(environment, &mut run, wait, what);
                return Ok(run);
            }
            let message = format!("gave up after {} of waiting for {what}", duration_text(waited));
            let fix = format!("Run again. {}", wait.how_to_extend(timeouts));
            vec![Problem::new(Code::TimedOut, &run.target.cluster, message, fix)]
        }
    };
    reading.positions.locate(&mut problems);
    let status = if problems.iter().any(|problem| matches!(problem.code, Code::TimedOut | Code::AwsUnavailable)) {
        Status::Failed
    } else {
        Status::Refused
    };
    findings.problems.extend(problems);
    reading.secrets.mask_findings(&mut findings);
    stop(environment, run, status, findings).await
}

fn keep_waiting(environment: &Environment, run: &mut Run, wait: Wait, what: String) {
    let waited = run.waited_for(wait, environment);
    let since = run.elapsed(environment) - waited;
    run.waiting = Some(Waiting { wait, what, since });
    run.count_pass(Next::Wait, poll_interval(waited, Pace::Quick).max(5));
}

async fn observe_and_plan(
    environment: &Environment,
    run: &mut Run,
    request: &Request,
    (spec, secrets): (&Spec, &Secrets),
    findings: &mut Findings,
) -> Result<Plan, Halt> {
    let (target, options) = (&run.target.clone(), request.effective_options());
    let aws = enter_account(environment, run).await?;
    let approval = request.approval.as_deref();
    let (mut cluster, vpc, caller_arn) = find_cluster(&aws, target, spec, &options, approval).await?;
    approval.and_then(|it| it.mismatch(&request.digest(), &cluster)).map_or(Ok(()), Err)?;
    let note = Box::pin(take_turn(environment, run, request, &aws, &cluster, &caller_arn)).await?;
    if options.destroy || is_configurable(&cluster, &options) {
        // The file was read before anyone knew whose cluster this is.
        findings.notices.retain(|it| it.code != Code::SectionIgnored || !is_a_setting(&it.resource));
    }
    let relay_code = environment.relay_code.as_deref();
    if options.kubernetes != KubernetesUse::Skip {
        cluster.relay = Box::pin(find_relay(&aws, &cluster, relay_code)).await?;
    }
    let (addons, groups) = match cluster.exists() {
        true => futures::try_join!(aws.addons(), aws.node_groups())?,
        false => Default::default(),
    };
    let writer_arn = environment
        .hub
        .as_ref()
        .map(|_| MemberRole::ServiceAccounts.arn(&Partition::of_region(&target.region), &target.account));
    let actor = Actor {
        caller_arn: &caller_arn,
        writer_arn: writer_arn.as_deref(),
        has_asked_for_access: run.planned_after.contains(&Stage::Access),
        has_upgraded: run.planned_after.contains(&Stage::Upgrade),
        approval,
        relay_code,
    };
    let inventory = Inventory { cluster, vpc, addons, groups };
    let may_wait = run.waited_for(Wait::Kubernetes, environment) < f64::from(options.timeouts.kubernetes);
    let (mut lookups, mut agreed) = (Lookups::default(), BTreeSet::new());
    inventory.vpc.layout.iter().for_each(|layout| layout.stand_in_for(&mut lookups.network));
    loop {
        let inputs = Inputs {
            spec,
            options: &options,
            public_keys: &request.public_keys,
            local_charts: &request.charts,
            inventory: &inventory,
            lookups: &lookups,
            secrets,
            blueprint: run.blueprint.as_ref().map(|it| it.name.as_str()),
            actor,
        };
        let (mut plan, problems) = make_plan(inputs);
        let asker = Asker { aws: &aws, cluster: &inventory.cluster, may_wait };
        if answer_open_questions(&mut lookups, asker, options.kubernetes).await? == 0 {
            findings.notices.extend(plan.notices.iter().cloned());
            if !problems.is_empty() {
                return Err(if inventory.cluster.exists() || inventory.vpc.is_fitouts() {
                    Halt::Problems(problems)
                } else {
                    unless_network_is_coming(problems, &options)
                });
            }
            if run.plans == 0 && run.cause.as_deref() == Some(cause::STACK) {
                let owner = inventory.cluster.owner();
                run.was_bare = !inventory.has_anything_of_fitouts()
                    && !lookups.roles.by_name.present_mut().any(|(_, role)| owner.owns(&role.tags));
            }
            Box::pin(leave_note(environment, run, request, &aws, &plan, note)).await?;
            plan.approval.take_if(|_| run.command.writes() && approval.is_none());
            plan.approval.iter_mut().for_each(|it| it.request = request.digest());
            return Ok(plan);
        }
        if let Some(approval) = approval {
            lookups.narrow_to(&approval.versions, &plan.cluster.version);
        } else if let Some(rollout) = &options.rollout {
            agree_on_versions(&environment.store, rollout, &mut lookups, &mut agreed).await.map_err(Halt::Function)?;
        }
    }
}

async fn proceed(environment: &Environment, mut run: Run, mut plan: Plan) -> Result<Run, FunctionError> {
    let progress = match run.plans {
        0 => Progress::default(),
        _ => plan.follow(run.load_plan(environment).await?, &run.planned_after, run.load_progress(environment).await?),
    };
    run.plans += 1;
    let key = run.key(&format!("plan-{}.json", run.plans));
    save(&environment.store, &key, &plan).await?;
    if let Some(approval) = plan.approval.as_ref().filter(|_| !run.command.writes()) {
        save(&environment.store, &run.key(APPROVAL), approval).await?;
    }
    tracing::info!(resources = plan.tasks.len(), "planned");
    let mut schedule = Schedule::new(&plan, progress);
    if run.command.writes() {
        schedule.drop_barred(run.elapsed(environment));
    }
    let stage = schedule.next_stage(None).filter(|_| run.command.writes());
    run.save_progress(environment, schedule.progress).await?;
    let next = if stage.is_some() { Next::Continue } else { Next::Finish };
    Ok(Run { next, stage, plan_uri: environment.store.uri_of(&key), waiting: None, ..run })
}

/// The problems go through the store, since a bad file can have more of them than a payload holds.
async fn stop(environment: &Environment, run: Run, status: Status, findings: Findings) -> Result<Run, FunctionError> {
    let mut report = Report::without_plan(status, &run.target.cluster, findings, run.elapsed(environment));
    // After an earlier plan, something may have been written.
    if run.plans > 0 {
        let (plan, progress) = (run.load_plan(environment).await?, run.load_progress(environment).await?);
        (report.status, report.resources) = (Status::Failed, Report::new(&plan, &progress, run.command, 0.0).resources);
    }
    save(&environment.store, &run.key(REPORT), &report).await?;
    Ok(Run { next: Next::Finish, stopped: true, waiting: None, ..run })
}
