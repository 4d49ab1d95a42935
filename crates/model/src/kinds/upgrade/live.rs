//! What EKS says of a cluster's readiness for another version.

use strum::{Display, EnumString};

use crate::engine::{
    questions::{Questions, reads},
    report::Support,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Insight {
    pub name: String,
    pub is_for_rollback: bool,
    pub kubernetes: Option<String>,
    pub status: InsightStatus,
    /// EKS's reason, and for an error what it names and recommends.
    pub detail: String,
    /// Unix seconds.
    pub refreshed_at: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "UPPERCASE")]
pub enum InsightStatus {
    Passing,
    Warning,
    Error,
    Unknown,
}

/// The latest refresh of the insights, whoever asked for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Refresh {
    pub status: RefreshStatus,
    /// Unix seconds.
    pub started_at: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RefreshStatus {
    InProgress,
    Completed,
    Failed(String),
}

reads! {
    pub struct UpgradeReads {
        /// By Kubernetes version.
        pub support: Questions<String, Support>,
        pub insights: Questions<(), Vec<Insight>>,
        /// How many seconds ago the upgrade to this version began.
        pub upgraded: Questions<String, i64>,
    }
}
