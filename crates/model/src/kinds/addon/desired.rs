//! What an add-on should be.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::spec::ResolveConflicts;
use crate::base::{arn::RoleArn, configuration::overlaid, text::TextMap, version::Version};

/// A field of something that may exist already.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Field<T> {
    /// Leave it as it is. The value is for when the resource has to be created.
    Keep(Option<T>),
    Set(T),
    Clear,
}

impl<T> Field<T> {
    pub fn wanted(&self) -> Option<&T> {
        match self {
            Self::Set(value) => Some(value),
            Self::Keep(_) | Self::Clear => None,
        }
    }

    pub fn on_create(&self) -> Option<&T> {
        match self {
            Self::Set(value) => Some(value),
            Self::Keep(value) => value.as_ref(),
            Self::Clear => None,
        }
    }

    pub fn is_kept(&self) -> bool {
        matches!(self, Self::Keep(_))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredAddon {
    pub name: String,
    pub version: Field<Version>,
    /// Versions to pass through on the way, in order.
    pub intermediate_versions: Vec<Version>,
    /// Only a pin may take it below the version that is running.
    pub is_pinned: bool,
    pub namespace: String,
    /// EKS is told the namespace only when it is not the add-on's default.
    pub custom_namespace: bool,
    pub role: Field<RoleArn>,
    /// Roles by service account name.
    pub associations: Field<BTreeMap<String, RoleArn>>,
    /// False where the associations are fitout's own choice, which policies added to the file do not undo.
    pub asks_for_pod_identity: bool,
    /// Those that it had when the plan was made, and is to lose.
    pub dropped_associations: BTreeMap<String, RoleArn>,
    /// Only the values that the file states. `Clear` takes away those that fitout set.
    pub configuration: Field<Value>,
    /// Whether other people's values go too.
    pub replaces_configuration: bool,
    /// Other people's values, in case it has to be created anew.
    pub carried_configuration: Value,
    /// The pointers of the values that hold a secret variable.
    pub secret_values: BTreeSet<String>,
    pub resolve_conflicts: Option<ResolveConflicts>,
    /// Why even an older stock install must not be overwritten, if there is a reason.
    pub do_not_overwrite: Option<String>,
    pub tags: TextMap,
    /// Other people's, in case it has to be created anew.
    pub carried_tags: TextMap,
    /// Whether no compute, present or planned, can run its pods.
    pub has_nowhere_to_run: bool,
    /// Whether no pod could run on the cluster when the plan was made.
    pub is_cluster_unused: bool,
}

impl DesiredAddon {
    /// All of its values once the run is over, as far as the plan could see.
    pub fn whole_configuration(&self) -> Option<Value> {
        let whole = overlaid(&self.carried_configuration, self.configuration.on_create().unwrap_or(&Value::Null));
        (whole != json!({}) || self.configuration.on_create().is_some()).then_some(whole)
    }
}
