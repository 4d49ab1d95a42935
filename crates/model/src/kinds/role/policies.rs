//! Whether a role's policies exist, and what they can be seen to allow.

use std::collections::BTreeSet;

use super::{decide::dropped_policies, grants::Grants, live::LiveRole, requests::Roles};
use crate::{
    base::{
        arn::{PolicyArn, RoleArn},
        code::Code,
        policy::CNI_POLICY,
        problem::Problem,
    },
    engine::{draft::Draft, questions::Seen},
};

/// Whether a role has some permission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Allowed {
    No,
    /// The role cannot be read, or has policies of its owner's making.
    Perhaps,
    Yes,
}

impl Roles<'_> {
    /// Whether a role, as it will be after the run, has `policies`.
    pub fn will_allow(&self, arn: &RoleArn, policies: &[PolicyArn]) -> Allowed {
        let live = self.if_readable(arn);
        let Some(planned) = self.planned_grants(arn) else { return self.live_allows(live, policies) };
        let kept = live
            .present()
            .map(|live| live.grants.clone().without(&dropped_policies(planned, live)))
            .unwrap_or_default();
        let attached = planned.attached.union(&kept.attached).cloned().collect();
        self.allowed_by(&attached, !planned.inline.is_empty() || !kept.inline.is_empty(), policies)
    }

    /// As the role is now.
    pub fn live_allows(&self, role: Seen<LiveRole>, policies: &[PolicyArn]) -> Allowed {
        role.present().map_or(Allowed::Perhaps, |live| {
            self.allowed_by(&live.grants.attached, !live.grants.inline.is_empty(), policies)
        })
    }

    pub fn allowed_by(&self, attached: &BTreeSet<PolicyArn>, has_inline: bool, policies: &[PolicyArn]) -> Allowed {
        if policies.iter().all(|policy| self.covers(attached.iter(), policy)) {
            Allowed::Yes
        } else if has_inline || attached.iter().any(is_open_ended) {
            Allowed::Perhaps
        } else {
            Allowed::No
        }
    }

    fn covers<'p>(&self, mut attached: impl Iterator<Item = &'p PolicyArn>, wanted: &PolicyArn) -> bool {
        !(self.cluster.ipv6 && wanted.name() == CNI_POLICY)
            && attached.any(|has| has.name().trim_end_matches("V2") == wanted.name())
    }

    /// Checks that the policies still to be attached exist, and corrects those ARNs of AWS's that plainly mean another.
    pub fn verify_policies(
        &self,
        draft: &mut Draft,
        grants: &mut Grants,
        live: Option<&LiveRole>,
        role: &str,
        path: &str,
    ) {
        let is_in_use = |arn: &PolicyArn| {
            live.is_some_and(|live| live.grants.attached.contains(arn) || live.grants.boundary.as_ref() == Some(arn))
        };
        let mut verify = |written: PolicyArn| {
            let arn =
                if written.is_aws_managed() { written.in_partition(&self.cluster.partition) } else { written.clone() };
            let is_missing = |arn: &PolicyArn| {
                let is_elsewhere = !arn.is_aws_managed()
                    && (arn.account() != self.cluster.account || *arn.partition() != self.cluster.partition);
                !is_in_use(arn) && (is_elsewhere || self.seen.policies.try_ask(arn.clone()).is_absent())
            };
            let arn = match is_missing(&arn) {
                false => arn,
                true if arn.is_aws_managed()
                    && (is_in_use(&arn.with_other_path())
                        || !self.seen.policies.ask(arn.with_other_path()).is_absent()) =>
                {
                    arn.with_other_path()
                }
                true => {
                    let fix =
                        "Correct the ARN, or create the policy first. `aws iam list-policies` lists those that exist.";
                    draft.findings.problem(
                        Problem::new(
                            Code::PolicyNotFound,
                            role,
                            format!("the policy {arn} does not exist in this account"),
                            fix,
                        )
                        .at(path),
                    );
                    arn
                }
            };
            if arn != written {
                draft.findings.notice(
                    Code::PolicyArnAdjusted,
                    written.name(),
                    format!("using {arn}, since {written} does not exist here"),
                );
            }
            arn
        };
        grants.attached = std::mem::take(&mut grants.attached).into_iter().map(&mut verify).collect();
        grants.boundary = grants.boundary.take().map(verify);
    }
}

/// A policy whose name does not tell what it allows.
fn is_open_ended(policy: &PolicyArn) -> bool {
    !policy.is_aws_managed()
        || ["AdministratorAccess", "PowerUserAccess", "AmazonEC2FullAccess"].contains(&policy.name())
}
