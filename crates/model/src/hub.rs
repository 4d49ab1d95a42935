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
}

impl MemberRole {
    pub const COUNT: usize = Self::NodeGroups as usize + 1;

    pub fn that_writes(task: &Task) -> Self {
        match task.id.kind {
            _ if task.stage == Stage::Access => Self::Access,
            Kind::AccessEntry | Kind::OidcProvider | Kind::Role | Kind::PodIdentityAssociation => Self::Roles,
            Kind::ServiceAccount | Kind::EniConfig => Self::ServiceAccounts,
            Kind::Addon => Self::Addons,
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
            Self::NodeGroups => "fitout-node-groups",
        }
    }

    pub fn arn(self, partition: &Partition, account: &str) -> String {
        format!("arn:{partition}:iam::{account}:role/fitout/{}", self.name())
    }
}

impl Hub {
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
