//! The roles that the member template creates, one for each kind of work.

use strum::{IntoStaticStr, VariantArray};

use super::arn::Partition;

/// The tag on a member account's read role that names the boundary for every role that fitout creates there.
pub const BOUNDARY_TAG: &str = "fitout:boundary";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case", prefix = "fitout-")]
pub enum MemberRole {
    Read,
    Access,
    Roles,
    ServiceAccounts,
    Addons,
    NodeGroups,
    Clusters,
    /// Creates and deletes VPCs and relays.
    Networks,
    /// Reads charts, their secret values and Karpenter's instances.
    Charts,
    /// Writes the lock, and the note of the last run, in Parameter Store.
    Lock,
}

impl MemberRole {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn arn(self, partition: &Partition, account: &str) -> String {
        format!("arn:{partition}:iam::{account}:role/fitout/{}", self.name())
    }
}
