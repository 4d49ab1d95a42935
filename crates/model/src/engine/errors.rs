//! What to do when a call fails: try again on a later pass, or give up and say why.

use super::{
    decision::{Decision, STALE_SECONDS, Situation},
    resource::{Resource, Step},
};
use crate::base::{
    call::{CallError, Fault},
    code::Code,
    problem::Problem,
    text::duration_text,
    timeouts::Wait,
};

/// What a kind makes of the refusal of one of its steps.
#[derive(Clone, Debug, PartialEq)]
pub enum Diagnosis {
    /// The kind has noted in its memory that it must take another route. The text says why.
    Detour(&'static str),
    /// IAM is eventually consistent, and a role that is too new gets the same client error as a misspelt one.
    RoleNotVisible,
    /// Something that was created a moment ago cannot be seen yet.
    NotVisible,
    Fatal(Code, &'static str),
}

impl Diagnosis {
    /// For a step that gives a role to a pod.
    pub fn of_a_pods_role(error: &CallError) -> Option<Self> {
        (error.fault == Fault::Rejected && error.says(&["does not exist", "trust policy"]))
            .then_some(Self::RoleNotVisible)
    }

    /// For a step that gives a role to a service. The wording for a new role is not known, and in a new account the
    /// service-linked role races too.
    pub fn of_a_services_role(error: &CallError) -> Option<Self> {
        let is_about_a_role = error.says(&["role", "service principals"]);
        (is_about_a_role && !error.says(&["not authorized", "validate if slr"])).then_some(Self::RoleNotVisible)
    }

    /// For a step that names a role as a principal.
    pub fn of_a_principal(error: &CallError) -> Option<Self> {
        error.says(&["invalid principal"]).then_some(Self::RoleNotVisible)
    }
}

/// Waits or fails. `step` is absent if the call was a read.
pub fn after_error<R: Resource>(
    step: Option<&R::Step>,
    error: &CallError,
    memory: &mut R::Memory,
    situation: &Situation,
) -> Decision<R::Step> {
    let (resource, is_early) = (&situation.id.name, situation.waited() < STALE_SECONDS);
    let give_up = || Decision::Fail(error.problem_on(situation.cluster, resource));
    let retry = || if situation.is_overdue() { give_up() } else { Decision::Wait(error.to_string()) };
    let effects = step.map(Step::effects).unwrap_or_default();
    let will_pass = match error.fault {
        Fault::Transient | Fault::Unreachable => true,
        // Plan could assume its role, so the member template is there, or still being deployed.
        Fault::Denied if error.operation == "AssumeRole" => situation.waited() < 4.0 * STALE_SECONDS,
        // A new access entry reaches the API servers one at a time. IAM may not see a tag that is new, or has just gone.
        Fault::Denied => is_early && (error.is_kubernetes() || effects.needs_our_tag),
        // One read led to another, which saw a different moment.
        Fault::NotFound => is_early && step.is_none(),
        Fault::Unexpected => is_early,
        Fault::Unauthenticated | Fault::Conflict | Fault::Rejected => false,
    };
    if will_pass {
        return retry();
    }
    let Some(step) = step.filter(|_| !matches!(error.fault, Fault::Denied | Fault::Unauthenticated)) else {
        return give_up();
    };

    // The next read shows what is there, the other change ends, or whatever still holds it lets go.
    // A busy cluster refuses with 409 (aws/aws-cdk#33452). A refused call does not use up its token, which the
    // retries of Terraform's provider rely on too.
    let is_busy = (error.fault == Fault::Conflict && !error.says(&["update_failed"]))
        || error.says(&["not in active"])
        || (effects.removes
            && (error.fault == Fault::NotFound
                || error.code == "DependencyViolation"
                || error.code.ends_with(".InUse")));
    match R::on_error(step, error, memory) {
        Some(Diagnosis::Detour(why)) => Decision::Wait(why.into()),
        _ if is_busy => retry(),
        Some(Diagnosis::RoleNotVisible) if situation.waited() < f64::from(situation.timeouts.iam) => {
            Decision::Wait("waiting for IAM to make the role visible".into())
        }
        Some(Diagnosis::RoleNotVisible) => {
            let message =
                format!("the role is still not accepted after {}: {error}", duration_text(situation.waited()));
            let fix = format!("Check the role's ARN and trust policy. {}", Wait::Iam.how_to_extend(situation.timeouts));
            Decision::Fail(Problem::new(Code::RoleNotAccepted, resource, message, fix))
        }
        Some(Diagnosis::Fatal(code, fix)) => Decision::Fail(Problem::new(code, resource, error.to_string(), fix)),
        Some(Diagnosis::NotVisible) if is_early => retry(),
        Some(Diagnosis::NotVisible) | None => give_up(),
    }
}
