//! A role that a workload is to be given: linked to one that the file declares, or else checked.

use std::collections::BTreeSet;

use super::requests::Roles;
use crate::{
    base::{
        arn::{RoleArn, is_account_id},
        code::Code,
        kind::{Kind, TaskId},
        policy::{self, trust::Trustee},
        problem::Problem,
    },
    engine::{draft::Draft, questions::Seen},
};

/// A task that passes a role to EKS or Kubernetes.
#[derive(Clone)]
pub struct RoleUse {
    pub arn: RoleArn,
    /// `None` for IRSA by an add-on whose service account is not known.
    pub trustee: Option<Trustee>,
    pub user: TaskId,
    /// False if the workload already runs with this role, in which case it is not this run's to check.
    pub is_new: bool,
    pub path: String,
}

impl Roles<'_> {
    pub fn use_role(&mut self, role_use: RoleUse) {
        self.uses.push(role_use);
    }

    /// The new node groups and Fargate profiles, with their roles.
    pub fn of_new_compute(&self) -> Vec<RoleUse> {
        let is_compute = |it: &&RoleUse| matches!(it.user.kind, Kind::NodeGroup | Kind::FargateProfile);
        self.uses.iter().filter(is_compute).filter(|it| it.is_new).cloned().collect()
    }

    /// The services from which the file's pods get their credentials.
    pub fn credential_services(&self) -> Vec<&'static str> {
        let service = |it: &RoleUse| match it.trustee {
            None | Some(Trustee::Irsa(_)) => Some("sts"),
            Some(Trustee::PodIdentity { .. }) => Some("eks-auth"),
            Some(
                Trustee::ControlPlane
                | Trustee::AutoMode
                | Trustee::Functions
                | Trustee::Nodes
                | Trustee::FargatePods
                | Trustee::Capabilities,
            ) => None,
        };
        BTreeSet::from_iter(self.uses.iter().filter_map(service)).into_iter().collect()
    }

    /// Follows the last use. Returns whether any role needs the cluster's OIDC provider.
    pub fn link(&mut self, draft: &mut Draft) -> bool {
        let uses = std::mem::take(&mut self.uses);
        uses.iter().for_each(|role_use| self.link_or_check(draft, role_use));
        self.uses = uses;
        let is_new_irsa = |it: &RoleUse| {
            it.is_new && it.trustee.as_ref().is_none_or(Trustee::is_irsa) && self.cluster.is_home_of(&it.arn)
        };
        self.ours.values().any(|(role, _)| role.trustees.iter().any(Trustee::is_irsa))
            || self.uses.iter().any(is_new_irsa)
    }

    fn link_or_check(&mut self, draft: &mut Draft, RoleUse { arn, trustee, user, is_new, path }: &RoleUse) {
        let mut refuse = |code: Code, message: String, fix: String| {
            draft.findings.problem(Problem::new(code, &user.name, message, fix).at(path))
        };
        if !self.cluster.is_home_of(arn) {
            // Only a service account's annotation can name a role of another account.
            if *is_new
                && (user.kind != Kind::ServiceAccount
                    || *arn.partition() != self.cluster.partition
                    || !is_account_id(arn.account()))
            {
                let home = format!("arn:{}:iam::{}", self.cluster.partition, self.cluster.account);
                refuse(
                    Code::RoleElsewhere,
                    format!("{arn} is not in the cluster's account"),
                    format!("Use a role under {home}."),
                );
            }
            return;
        }
        if let Some((role, _)) = self.ours.get_mut(&arn.name().to_lowercase()) {
            let Some(trustee) = trustee else { return };
            let is_covered = role.trustees.contains(trustee)
                || role.trustees.iter().any(|trusted| {
                    trustee.is_trusted_by(&policy::document(vec![trusted.statement(self.cluster)]), self.cluster)
                });
            if !is_covered {
                role.trustees.insert(trustee.clone());
                let message = format!(
                    "linked to the role {} that the file declares, which therefore trusts {}",
                    arn.name(),
                    trustee.describe()
                );
                draft.findings.notice(Code::RoleLinked, &user.name, message);
            }
            return;
        }
        if !is_new {
            return;
        }
        match self.seen.by_name.try_ask(arn.name()) {
            Seen::Unknown(error) => draft.not_checked(&user.name, &format!("the role {}", arn.name()), error),
            Seen::Absent => refuse(
                Code::RoleNotFound,
                format!("the role {arn} does not exist, and the file does not declare it"),
                format!("Correct the ARN, or declare the role with `roleName: {}` and its policies.", arn.name()),
            ),
            Seen::Present(live) if live.arn.path() != arn.path() => {
                refuse(
                    Code::RoleNotFound,
                    format!("the role {arn} does not exist at that path"),
                    format!("Write {}.", live.arn),
                );
            }
            Seen::Present(live) => {
                if let Some(trustee) =
                    trustee.as_ref().filter(|trustee| !trustee.is_trusted_by(&live.trust, self.cluster))
                {
                    refuse(
                        Code::RoleTrustMismatch,
                        format!("the role {} does not trust {}", arn.name(), trustee.describe()),
                        format!("Add this statement to its trust policy: {}", trustee.statement(self.cluster)),
                    );
                }
            }
        }
    }
}
