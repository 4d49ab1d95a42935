//! The `karpenter` section.

use serde::Serialize;

use crate::{
    base::{names::ObjectName, version::Version},
    file::fields::Fields,
    kinds::release::{Chart, Purpose, Release, Source},
};

const NAMESPACE: &str = "karpenter";
const CHARTS: &str = "public.ecr.aws/karpenter";
/// The oldest Karpenter for each minor version of Kubernetes, from its compatibility matrix.
const OLDEST: [(u64, &str); 8] =
    [(29, "0.34"), (30, "0.37"), (31, "1.0.5"), (32, "1.2"), (33, "1.5"), (34, "1.6"), (35, "1.9"), (36, "1.13")];

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Karpenter {
    pub version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_instance_profile: Option<String>,
    pub with_spot_interruption_queue: bool,
}

pub fn oldest_for(kubernetes_minor: u64) -> Option<Version> {
    OLDEST.iter().find(|(minor, _)| *minor == kubernetes_minor).map(|(_, oldest)| Version((*oldest).into()))
}

pub fn read_karpenter(fields: &Fields) -> Option<Karpenter> {
    // Either way it ends with the same service account.
    fields.flag("createServiceAccount");
    let version = fields.parsed("version", "Write a whole version of 1.0.0 or later, such as 1.8.2.", |text| {
        let version = text.trim_start_matches('v');
        let is_plain = version.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
        match Version(version.into()).release()[..] {
            [major, _, _] if major >= 1 && is_plain => Ok(version.to_owned()),
            _ => Err(format!("`{text}` is not a version of Karpenter that fitout installs")),
        }
    });
    Some(Karpenter {
        default_instance_profile: fields.iam_name("defaultInstanceProfile", 128),
        with_spot_interruption_queue: fields.is_on("withSpotInterruptionQueue"),
        version: fields.required("version", version)?,
    })
}

impl Karpenter {
    /// The definitions have a chart of their own, since Helm never upgrades those in a chart's `crds` folder.
    pub fn releases(&self) -> [Release; 2] {
        [("karpenter-crd", Purpose::KarpenterDefinitions), ("karpenter", Purpose::Karpenter)].map(|(name, purpose)| {
            let source = Source::Registry(format!("{CHARTS}/{name}"));
            let chart = Chart { source, version: self.version.clone(), credentials: None };
            Release::of(ObjectName::new(NAMESPACE, name), chart, purpose, "karpenter")
        })
    }
}
