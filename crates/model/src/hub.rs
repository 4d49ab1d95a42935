//! An installation: which accounts it may work in, and which role it takes there for each kind of work.

use crate::{
    arn::Partition,
    code::Code,
    plan::{Kind, Stage, Task},
    problem::Problem,
};

/// The tag on a member account's read role that names the boundary for every role that fitout creates there.
pub const BOUNDARY_TAG: &str = "fitout:boundary";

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
    Rollout,
    Stack,
}

impl Machine {
    /// What follows the installation's name in its own.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Cluster => "",
            Self::Rollout => "-rollout",
            Self::Stack => "-stack",
        }
    }

    pub fn of_execution(arn: &str, installation: &str) -> Self {
        let name = arn.rsplit(':').nth(1).unwrap_or_default();
        [Self::Rollout, Self::Stack]
            .into_iter()
            .find(|machine| name.strip_prefix(installation) == Some(machine.suffix()))
            .unwrap_or(Self::Cluster)
    }
}

/// One of the roles that the member template creates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemberRole {
    Read,
    Access,
    Roles,
    ServiceAccounts,
    Addons,
    NodeGroups,
    Clusters,
}

impl MemberRole {
    pub const ALL: [Self; 7] =
        [Self::Read, Self::Access, Self::Roles, Self::ServiceAccounts, Self::Addons, Self::NodeGroups, Self::Clusters];

    pub fn that_writes(task: &Task) -> Self {
        match task.id.kind {
            _ if task.stage == Stage::Access => Self::Access,
            Kind::AccessEntry | Kind::OidcProvider | Kind::Role | Kind::PodIdentityAssociation => Self::Roles,
            Kind::ServiceAccount | Kind::EniConfig => Self::ServiceAccounts,
            Kind::Addon => Self::Addons,
            Kind::Cluster => Self::Clusters,
            Kind::NodeGroup | Kind::FargateProfile | Kind::LaunchTemplate | Kind::KeyPair | Kind::SecurityGroup => {
                Self::NodeGroups
            }
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "fitout-read",
            Self::Access => "fitout-access",
            Self::Roles => "fitout-roles",
            Self::ServiceAccounts => "fitout-service-accounts",
            Self::Addons => "fitout-addons",
            Self::Clusters => "fitout-clusters",
            Self::NodeGroups => "fitout-node-groups",
        }
    }

    pub fn arn(self, partition: &Partition, account: &str) -> String {
        format!("arn:{partition}:iam::{account}:role/fitout/{}", self.name())
    }
}

impl Hub {
    pub fn execution_arn(&self, run: &str) -> String {
        format!("{}:{run}", self.machine.replacen(":stateMachine:", ":execution:", 1))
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
