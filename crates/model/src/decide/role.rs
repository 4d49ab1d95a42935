//! Roles are edited in place, since trusts and key policies elsewhere are bound to a role's identity.

use super::{Decision, Situation};
use crate::{
    TextMap,
    code::Code,
    comma_list,
    desired::DesiredRole,
    live::LiveRole,
    missing_entries,
    ownership::Record,
    policy::{same_meaning, trust},
    problem::Problem,
    step::Step,
};

pub fn role(desired: &DesiredRole, live: Option<&LiveRole>, situation: &Situation) -> Decision {
    let DesiredRole { arn, trustees, grants, .. } = desired;
    let role = || arn.name().to_owned();
    let trust = trust::policy(trustees, situation.cluster, live.map(|live| &live.trust));
    let trusted = comma_list(trustees.iter().map(trust::Trustee::describe));
    let mut tags = desired.tags.clone();
    tags.extend(Record::Policies.tags(live.map_or(&TextMap::new(), |live| &live.tags), grants.names()));

    let mut steps = Vec::new();
    match live {
        None => {
            steps.push(Step::CreateRole { arn: arn.clone(), trust, trusted, boundary: grants.boundary.clone(), tags })
        }
        Some(live) if !situation.cluster.owner().owns(&live.tags) => {
            let message = "someone else has created a role of this name since the plan was made";
            return Decision::Fail(Problem::new(
                Code::NameTaken,
                role(),
                message,
                "Run again, to plan against that role.",
            ));
        }
        Some(live) => {
            // The record goes first, so that a pass that dies leaves no policy of fitout's unaccounted for.
            let tags = missing_entries(&tags, &live.tags);
            steps.extend((!tags.is_empty()).then(|| Step::TagRole { role: role(), tags }));
            let boundary = grants.boundary.clone().filter(|boundary| live.boundary.as_ref() != Some(boundary));
            steps.extend(boundary.map(|boundary| Step::SetBoundary { role: role(), boundary }));
            steps.extend((!same_meaning(&trust, &live.trust)).then(|| Step::SetTrust { role: role(), trust, trusted }));
        }
    }
    for policy in grants.attached.iter().filter(|policy| !live.is_some_and(|live| live.attached.contains(policy))) {
        steps.push(Step::AttachPolicy { role: role(), policy: policy.clone() });
    }
    for (name, document) in &grants.inline {
        if !live.and_then(|live| live.inline.get(name)).is_some_and(|live| same_meaning(live, document)) {
            steps.push(Step::PutInlinePolicy { role: role(), name: name.clone(), document: document.clone() });
        }
    }
    Decision::act_or_ready(steps)
}
