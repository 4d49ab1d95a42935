//! Add-ons and their catalogue, as EKS shows them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    base::{
        arn::{PolicyArn, RoleArn},
        status::{Issue, Status},
        text::TextMap,
        version::{Offered, Version},
    },
    engine::questions::{Questions, Seen, reads},
};

#[derive(Clone, Debug, PartialEq)]
pub struct LiveAddon {
    pub arn: String,
    pub status: Status,
    pub issues: Vec<Issue>,
    pub version: Version,
    pub namespace: Option<String>,
    pub role: Option<RoleArn>,
    /// Roles by service account name.
    pub associations: BTreeMap<String, RoleArn>,
    pub configuration: Option<String>,
    pub tags: TextMap,
    /// Tells a new failure from a stale read of an old one.
    pub modified_at_millis: i64,
}

impl LiveAddon {
    /// One whose creation failed has replaced nothing yet.
    pub fn is_installed(&self) -> bool {
        self.status != Status::CreateFailed
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalogue {
    pub versions: Vec<Version>,
    pub default: Option<Version>,
    pub needing_iam: BTreeSet<Version>,
    pub namespace: Option<String>,
    pub publisher: Option<String>,
    pub kind: Option<String>,
    pub owner: Option<String>,
}

impl Catalogue {
    pub fn offered(&self) -> Offered<'_> {
        Offered { versions: &self.versions, default: self.default.as_ref() }
    }
}

/// What one version of an add-on declares about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AddonDetails {
    /// Recommended policies by service account. Empty if the version cannot use Pod Identity.
    pub pod_identity: BTreeMap<String, Vec<PolicyArn>>,
    pub schema: Option<Value>,
}

reads! {
    pub struct AddonReads {
        /// By name and Kubernetes version.
pub catalogues: Questions<(String, String), Catalogue>,
        pub details: Questions<(String, Version), AddonDetails>,
    }
}

impl AddonReads {
    pub fn catalogue(&self, name: &str, kubernetes: &str) -> Seen<'_, Catalogue> {
        self.catalogues.ask((name.to_owned(), kubernetes.to_owned()))
    }
}
