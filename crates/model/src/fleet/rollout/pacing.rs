//! How fast a rollout starts the runs of one account. IAM has one allowance of calls for all of its regions.

use crate::kinds::spec::Spec;

/// AWS publishes no figure. Throttling has been reported from about ten.
const CALLS_PER_SECOND: usize = 6;
const CALLS_OF_A_RUN: usize = 10;
/// Planning, creating and checking it.
const CALLS_OF_A_ROLE: usize = 8;
const LONGEST_SECONDS: usize = 120;

/// The seconds between two starts, in which IAM can answer one run of `spec`. Most of those calls come at once.
pub fn spacing(spec: &Spec) -> u32 {
    let (iam, compute) = (&spec.iam, spec.managed_node_groups.len() + spec.fargate_profiles.len());
    let roles = spec.addons.len()
        + iam.service_accounts.len()
        + iam.pod_identity_associations.len()
        + spec.capabilities.len()
        + compute;
    (CALLS_OF_A_RUN + roles * CALLS_OF_A_ROLE).div_ceil(CALLS_PER_SECOND).min(LONGEST_SECONDS) as u32
}
