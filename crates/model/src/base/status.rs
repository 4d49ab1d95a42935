//! The status and health of something that EKS runs.

use strum::{EnumString, IntoStaticStr};

/// An entry of a health report, or an error of an update.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Issue {
    pub code: String,
    pub message: String,
}

pub fn describe_issues(issues: &[Issue]) -> String {
    let each = issues.iter().map(|issue| format!("{}: {}", issue.code, issue.message.trim()));
    if issues.is_empty() { "EKS gives no reason".into() } else { each.collect::<Vec<_>>().join("; ") }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Creating,
    Active,
    Degraded,
    CreateFailed,
    Updating,
    UpdateFailed,
    Deleting,
    DeleteFailed,
    /// One that EKS has added since this release. It is waited out.
    #[strum(serialize = "in an unrecognised status")]
    Unrecognised,
}

impl Status {
    pub fn from_name(name: &str) -> Self {
        name.parse().unwrap_or(Self::Unrecognised)
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum LiveUpdate {
    InProgress,
    Successful,
    Failed(Vec<Issue>),
}

/// What is wrong with an add-on or a node group, if anything. One that is only being updated is healthy.
pub fn health_issue(live: Option<(Status, &[Issue])>) -> Option<String> {
    match live {
        None => Some("it does not exist".into()),
        Some((Status::Active | Status::Updating, [])) => None,
        Some((status, issues)) => Some(format!("it is {}. {}", status.name(), describe_issues(issues))),
    }
}
