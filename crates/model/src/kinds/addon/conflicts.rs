//! Reading EKS's list of conflicts with a self-managed copy: is it only old, or has someone edited it?

use serde_json::Value;

use crate::base::status::Issue;

pub const CODE: &str = "ConfigurationConflict";

/// Labels whose value follows the release.
const VERSION_LABELS: [&str; 3] = ["app.kubernetes.io/version", "helm.sh/chart", "eks.amazonaws.com/version"];

/// One `Kind.group name - .field.path` of the message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub object: String,
    pub field: String,
}

impl std::fmt::Display for Conflict {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} - {}", self.object, self.field)
    }
}

/// `None` if any part of the list cannot be understood, since that part could be anything.
pub fn parse(issues: &[Issue]) -> Option<Vec<Conflict>> {
    let mut conflicts = Vec::new();
    for issue in issues.iter().filter(|issue| issue.code == CODE) {
        // Entries are separated by new lines or by spaces, depending on where the message has been.
        let words: Vec<&str> = issue.message.rsplit_once("Conflicts:")?.1.split_whitespace().collect();
        for entry in words.chunks(4) {
            let [kind, name, "-", field] = entry else { return None };
            conflicts.push(Conflict { object: format!("{kind} {name}"), field: (*field).to_owned() });
        }
    }
    (!conflicts.is_empty()).then_some(conflicts)
}

impl Conflict {
    /// Whether any older release of the same software would differ here.
    pub fn is_stock(&self) -> bool {
        let is_version_label =
            self.field.split_once(".labels.").is_some_and(|(_, label)| VERSION_LABELS.contains(&label));
        let is_image = self.field.ends_with("].image");
        let is_rbac =
            ["ClusterRole.", "Role.", "ClusterRole ", "Role "].iter().any(|kind| self.object.starts_with(kind));
        is_version_label
            || is_image
            || (is_rbac && self.field == ".rules")
            || self.variable() == Some("VPC_CNI_VERSION")
    }

    /// EKS itself installs some definitions, so a cluster that has never run a pod can have these conflicts
    /// (aws/amazon-network-policy-controller-k8s#200).
    pub fn is_on_a_definition(&self) -> bool {
        self.object.starts_with("CustomResourceDefinition")
    }

    /// The environment variable that it concerns.
    pub fn variable(&self) -> Option<&str> {
        Some(self.field.split_once(".env[name=\"")?.1.split_once('"')?.0)
    }

    /// Whether the file's `configurationValues` say what this field should be.
    pub fn is_settled_by(&self, configuration: Option<&Value>) -> bool {
        let Some(configuration) = configuration else { return false };
        match self.variable() {
            Some(name) if self.field.contains(".initContainers[") => configuration["init"]["env"].get(name).is_some(),
            Some(name) => configuration["env"].get(name).is_some(),
            None => self.field == ".data.Corefile" && configuration.get("corefile").is_some(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn conflicts(list: &str) -> Option<Vec<Conflict>> {
        let message = format!(
            "Conflicts found when trying to apply. Will not continue due to resolve conflicts mode. Conflicts: {list}"
        );
        parse(&[Issue { code: CODE.into(), message }])
    }

    #[test]
    fn only_what_a_release_changes_is_stock() {
        for (entry, stock) in [
            ("DaemonSet.apps aws-node - .metadata.labels.app.kubernetes.io/version", true),
            (r#"DaemonSet.apps aws-node - .spec.template.spec.initContainers[name="init"].image"#, true),
            ("ClusterRole.rbac.authorization.k8s.io aws-node - .rules", true),
            (
                r#"DaemonSet.apps aws-node - .spec.template.spec.containers[name="aws-node"].env[name="image"].value"#,
                false,
            ),
            (r#"DaemonSet.apps aws-node - .spec.template.spec.containers[name="aws-node"].env"#, false),
            (r#"DaemonSet.apps aws-node - .spec.template.spec.containers[name="aws-node"].imagePullPolicy"#, false),
            ("DaemonSet.apps aws-node - .metadata.labels.app.kubernetes.io/managed-by", false),
            ("ServiceAccount aws-node - .metadata.annotations.eks.amazonaws.com/role-arn", false),
            ("ConfigMap coredns - .data.Corefile", false),
        ] {
            assert_eq!(conflicts(entry).unwrap()[0].is_stock(), stock, "{entry}");
        }
    }

    #[test]
    fn a_list_that_is_cut_short_or_unfamiliar_is_not_trusted() {
        assert_eq!(conflicts("\nRole a - .rules\nRole b - .rules").unwrap().len(), 2);
        assert_eq!(conflicts("Role a - .rules DaemonSet.apps aws-no"), None);
        assert_eq!(conflicts(""), None);
    }

    #[test]
    fn a_variable_that_the_file_sets_is_settled() {
        let conflict =
            &conflicts(r#"DaemonSet.apps a - .containers[name="a"].env[name="WARM_ENI_TARGET"].value"#).unwrap()[0];
        assert!(conflict.is_settled_by(Some(&json!({"env": {"WARM_ENI_TARGET": "3"}}))));
        assert!(!conflict.is_settled_by(Some(&json!({"env": {"WARM_IP_TARGET": "3"}}))));
    }
}
