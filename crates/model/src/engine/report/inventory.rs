//! What runs on one cluster, as `fitout inventory` lists it.

use serde::{Deserialize, Serialize};

use crate::base::{
    difference::Unchecked,
    problem::{Notice, Problem},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterFacts {
    pub name: String,
    pub account: String,
    pub region: String,
    /// The control plane's, or `UNREADABLE`.
    pub status: String,
    pub version: Option<String>,
    #[serde(flatten)]
    pub support: Support,
    /// `None` for a cluster that cannot be read, as is the next.
    pub addons: Option<Vec<AddonFacts>>,
    pub node_groups: Option<Vec<GroupFacts>>,
    /// What is unwell, in words.
    pub ailments: Vec<String>,
    /// `None` if there is no file to compare it with, or the comparison failed.
    pub drift: Option<Drift>,
    /// Why it cannot be read.
    pub problems: Vec<Problem>,
    pub unchecked: Vec<Unchecked>,
    /// Of an import: the cluster's file, and what that could not express.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec: Option<serde_json::Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
}

/// Of a Kubernetes version. The dates are as `2026-07-29`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Support {
    /// `STANDARD_SUPPORT`, `EXTENDED_SUPPORT` or `UNSUPPORTED`.
    pub support_status: Option<String>,
    /// Of standard support.
    pub support_ends: Option<String>,
    pub extended_support_ends: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddonFacts {
    pub name: String,
    pub version: String,
    /// That EKS offers for the cluster's Kubernetes version.
    pub newest: Option<String>,
    pub is_behind: bool,
    pub status: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupFacts {
    pub name: String,
    pub version: String,
    pub release_version: String,
    /// The newest release of its image for the cluster's Kubernetes version. A custom image has none.
    pub newest: Option<String>,
    pub is_behind: bool,
    pub status: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    pub changes: usize,
    pub differences: usize,
}

impl ClusterFacts {
    pub const UNREADABLE: &str = "UNREADABLE";

    pub fn is_readable(&self) -> bool {
        self.status != Self::UNREADABLE
    }
}
