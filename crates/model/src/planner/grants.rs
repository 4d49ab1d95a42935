//! From a file's permission fields to the policies of a role.

use serde_json::Value;

use super::Planner;
use crate::{
    arn::PolicyArn,
    code::Code,
    desired::Grants,
    hub::{BOUNDARY_TAG, MemberRole},
    known_addons::CNI_POLICY,
    live::LiveRole,
    policy::{self, Grant, Preset},
    problem::Problem,
    spec::Permissions,
};

const INLINE_NAME: &str = "fitout";

impl Planner<'_> {
    /// Adds `permissions` to `grants`. `inline_name` is the file's name for the inline policy.
    pub(super) fn grant(&self, grants: &mut Grants, permissions: &Permissions, inline_name: Option<&str>) {
        grants.attached.extend(permissions.arns.iter().cloned());
        if let Some(document) = &permissions.inline {
            add_inline(grants, inline_name.unwrap_or(INLINE_NAME), document);
        }
        for preset in &permissions.presets {
            self.grant_preset(grants, *preset);
        }
        grants.boundary = grants.boundary.take().or(permissions.boundary.clone());
    }

    pub(super) fn grant_preset(&self, grants: &mut Grants, preset: Preset) {
        match preset.grant(&self.cluster.partition) {
            Grant::Managed(arn) => drop(grants.attached.insert(arn)),
            Grant::Inline(document) => add_inline(grants, &format!("{INLINE_NAME}-{}", preset.flag()), &document),
        }
    }

    /// Policies that EKS or fitout recommends. The managed CNI policy does not cover IPv6.
    pub(super) fn grant_recommended(&self, grants: &mut Grants, policies: &[PolicyArn]) {
        for arn in policies {
            if self.cluster.ipv6 && arn.name() == CNI_POLICY {
                add_inline(grants, &format!("{INLINE_NAME}-cni-ipv6"), &policy::cni_ipv6(&self.cluster.partition));
            } else {
                grants.attached.insert(arn.in_partition(&self.cluster.partition));
            }
        }
    }

    /// A member account can have IAM insist on one boundary. Its read role's tag says which.
    pub(super) fn apply_required_boundary(&mut self, grants: &mut Grants, role: &str, path: &str) {
        let reader =
            self.inventory.writer_arn.as_ref().and_then(|_| self.seen.roles.ask(MemberRole::Read.name()).present());
        let Some(required) = reader.and_then(|reader| reader.tags.get(BOUNDARY_TAG)?.parse::<PolicyArn>().ok()) else {
            return;
        };
        let boundary = grants.boundary.get_or_insert(required.clone());
        if *boundary != required {
            let message = format!("the file asks for the boundary {boundary}, but this account requires {required}");
            let fix = "Remove the boundary from the file; the required one is added.";
            self.findings.problem(Problem::new(Code::BoundaryRequired, role, message, fix).at(path));
        }
    }

    /// Checks that the policies still to be attached exist, and corrects those ARNs of AWS's that plainly mean another.
    pub(super) fn verify_policies(&mut self, grants: &mut Grants, live: Option<&LiveRole>, role: &str, path: &str) {
        let is_in_use = |arn: &PolicyArn| {
            live.is_some_and(|live| live.grants.attached.contains(arn) || live.grants.boundary.as_ref() == Some(arn))
        };
        let mut verify = |written: PolicyArn| {
            let arn =
                if written.is_aws_managed() { written.in_partition(&self.cluster.partition) } else { written.clone() };
            let is_missing = |arn: &PolicyArn| {
                let is_elsewhere = !arn.is_aws_managed()
                    && (arn.account() != self.cluster.account || *arn.partition() != self.cluster.partition);
                !is_in_use(arn) && (is_elsewhere || self.seen.policies.ask(arn.clone()).is_absent())
            };
            let arn = match is_missing(&arn) {
                false => arn,
                true if arn.is_aws_managed() && !is_missing(&arn.with_other_path()) => arn.with_other_path(),
                true => {
                    let fix =
                        "Correct the ARN, or create the policy first. `aws iam list-policies` lists those that exist.";
                    self.findings.problem(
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
                self.findings.notice(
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

/// Two declarations of one role may each have an inline policy.
pub(super) fn add_inline(grants: &mut Grants, name: &str, document: &Value) {
    let is_taken = grants.inline.get(name).is_some_and(|other| !policy::same_meaning(other, document));
    grants.inline.insert(if is_taken { format!("{name}-2") } else { name.to_owned() }, document.clone());
}

/// What `grants` asks for that `live` does not have, by name.
pub(super) fn lacking(grants: &Grants, live: &LiveRole) -> Vec<String> {
    let attached =
        grants.attached.iter().filter(|arn| !live.grants.attached.iter().any(|has| has.name() == arn.name()));
    let actions_of = |document: &'_ Value| -> Vec<Value> {
        policy::statements(document)
            .iter()
            .flat_map(|statement| policy::as_list(statement.get("Action")))
            .cloned()
            .collect()
    };
    // Other tools name and split inline policies in their own ways, so only the actions can be compared.
    let live_actions: Vec<Value> = live.grants.inline.values().flat_map(actions_of).collect();
    let inline = grants
        .inline
        .iter()
        .filter(|(_, document)| !actions_of(document).iter().all(|action| live_actions.contains(action)));
    let boundary = grants.boundary.iter().filter(|boundary| live.grants.boundary.as_ref() != Some(boundary));
    (attached.map(|arn| arn.name().to_owned()))
        .chain(inline.map(|(name, _)| format!("some actions of the inline policy {name}")))
        .chain(boundary.map(|arn| format!("the boundary {}", arn.name())))
        .collect()
}
