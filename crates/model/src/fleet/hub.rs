//! An installation: which accounts it may work in, and which role it takes there for each kind of work.

use crate::base::{code::Code, problem::Problem};

/// The tag on a member account's read role which says that the account may ask for runs that delete.
pub const DESTROY_TAG: &str = "fitout:destroy-requests";

#[derive(Clone, Debug, PartialEq)]
pub struct Hub {
    pub account: String,
    pub member_accounts: Vec<String>,
    /// Only IAM knows which accounts an organization has, so with one set, the decision is left to IAM.
    pub has_organization: bool,
    pub function_timeout_seconds: f64,
    /// The ARN of the state machine that runs one cluster. The others' names start with its name.
    pub machine: String,
    /// The only account besides its own from which it believes Control Tower's events.
    pub management_account: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    Cluster,
    /// It can only plan.
    Plan,
    Rollout,
    Stack,
}

impl Machine {
    /// What follows the installation's name in its own.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Cluster => "",
            Self::Plan => "-plan",
            Self::Rollout => "-rollout",
            Self::Stack => "-stack",
        }
    }

    pub fn of_execution(arn: &str, installation: &str) -> Self {
        let name = arn.rsplit(':').nth(1).unwrap_or_default();
        [Self::Plan, Self::Rollout, Self::Stack]
            .into_iter()
            .find(|machine| name.strip_prefix(installation) == Some(machine.suffix()))
            .unwrap_or(Self::Cluster)
    }
}

impl Hub {
    pub fn execution_arn(&self, run: &str) -> String {
        format!("{}:{run}", self.machine.replacen(":stateMachine:", ":execution:", 1))
    }

    pub fn has_execution(&self, arn: &str) -> bool {
        arn.starts_with(&self.execution_arn(""))
    }

    pub fn admit(&self, account: &str) -> Result<(), Problem> {
        if account == self.account
            || self.has_organization
            || self.member_accounts.iter().any(|member| member == account)
        {
            return Ok(());
        }
        let fix =
            "Add it to the hub stack's MemberAccounts, or set OrganizationId, and deploy the member template there.";
        Err(Problem::new(
            Code::AccountNotAllowed,
            account,
            format!("this installation may not work in account {account}"),
            fix,
        ))
    }
}
