//! Generated names, format 1. Clusters keep these for life, so the output must never change.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The annotation that gives a service account its IRSA role.
pub const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";

/// The entry for which the relay's function, role and security group are made.
pub const RELAY: &str = "relay";

/// A Kubernetes object's namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectName {
    pub namespace: String,
    pub name: String,
}

impl ObjectName {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

pub fn is_variable_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The first `digits` hex digits of the SHA-256 of the parts, each ended by a NUL.
pub fn digest(parts: &[&str], digits: usize) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part);
        hasher.update([0]);
    }
    let mut hex: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
    hex.truncate(digits);
    hex
}

/// A name of at most 64 characters for a role or launch template.
///
/// `entry` is such as `irsa/kube-system/aws-node`. IAM is global and ignores case, so the hash covers the region
/// and the exact spelling, and the readable part may be cut anywhere.
pub fn generated(cluster: &str, region: &str, entry: &str) -> String {
    let subject = entry.rsplit('/').next().unwrap_or(entry);
    let stem = readable(&format!("fitout-{}-{subject}", readable(cluster, 20)), 53);
    format!("{}-{}", stem.trim_end_matches('-'), digest(&[region, cluster, entry], 10))
}

/// What every generated name of a cluster starts with.
pub fn prefix(cluster: &str) -> String {
    format!("fitout-{}", readable(cluster, 20).trim_end_matches('-'))
}

fn readable(text: &str, longest: usize) -> String {
    text.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(longest).collect()
}

/// IAM lists roles without their tags, so this is how one that the file named is found again.
pub fn role_description(cluster: &str, region: &str) -> String {
    format!("Created by fitout for the EKS cluster {cluster} in {region}")
}

/// A node group's name, for when the file's is taken by the group that it replaces.
pub fn replacement(entry: &str, settings: &str) -> String {
    format!("{entry:.56}-{}", digest(&[entry, settings], 6))
}

/// An idempotency token: the same for a repeated pass, new for a new attempt or request.
pub fn request_token(execution: &str, resource: &str, attempt: u32, request: &str) -> String {
    digest(&[execution, resource, &attempt.to_string(), request], 48)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::arn::is_iam_name;

    #[test]
    fn names_never_change() {
        // printf 'us-east-1\0demo\0irsa/kube-system/aws-node\0' | sha256sum
        assert_eq!(generated("demo", "us-east-1", "irsa/kube-system/aws-node"), "fitout-demo-aws-node-2e8e8971b8");
    }

    #[test]
    fn long_names_fit_and_stay_distinct() {
        let (cluster, long) = ("c".repeat(100), "n".repeat(253));
        let names = [
            generated(&cluster, "us-east-1", &format!("irsa/a/{long}")),
            generated(&cluster, "us-east-2", &format!("irsa/a/{long}")),
            generated(&cluster, "us-east-1", &format!("irsa/b/{long}")),
            generated(&cluster.to_uppercase(), "us-east-1", &format!("irsa/a/{long}")),
        ];
        assert!(names.iter().all(|name| is_iam_name(name, 64)), "{names:?}");
        let distinct: std::collections::BTreeSet<_> = names.iter().map(|name| name.to_lowercase()).collect();
        assert_eq!(distinct.len(), names.len());
    }
}
