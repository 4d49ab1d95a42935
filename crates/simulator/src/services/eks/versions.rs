//! The Kubernetes versions that EKS supports, and until when.

use serde_json::{Value, json};

use crate::core::{
    state::{EPOCH, State},
    wire::Call,
};

const DAY: f64 = 86_400.0;

/// The day on which standard support ends, counted from 1 January 2026, after EKS's release calendar. Extended support
/// lasts a year more.
const CALENDAR: [(&str, f64); 8] = [
    ("1.29", -284.0),
    ("1.30", -162.0),
    ("1.31", -36.0),
    ("1.32", 81.0),
    ("1.33", 209.0),
    ("1.34", 335.0),
    ("1.35", 450.0),
    ("1.36", 578.0),
];

fn ends_of_support(version: &str) -> Option<[f64; 2]> {
    CALENDAR.into_iter().find(|(known, _)| *known == version).map(|(_, day)| [day, day + 365.0].map(|day| day * DAY))
}

impl State {
    pub(super) fn support_status(&self, version: &str) -> Option<&'static str> {
        let [standard, extended] = ends_of_support(version)?;
        Some(match self.world.clock {
            now if now < standard => "STANDARD_SUPPORT",
            now if now < extended => "EXTENDED_SUPPORT",
            _ => "UNSUPPORTED",
        })
    }
    pub(super) fn describe_cluster_versions(&self, call: &Call) -> Value {
        let version = call.optional("clusterVersions").unwrap_or(self.version().into());
        if version != self.version() && !self.world.offers_version(&version) {
            return json!({"clusterVersions": []});
        }
        let mut entry =
            json!({"clusterVersion": version, "clusterType": "eks", "defaultVersion": version == self.version()});
        if let Some([standard, extended]) = ends_of_support(&version) {
            entry["endOfStandardSupportDate"] = json!(EPOCH + standard);
            entry["endOfExtendedSupportDate"] = json!(EPOCH + extended);
            entry["versionStatus"] = json!(self.support_status(&version));
        }
        let other = json!({"clusterVersion": "1.29", "clusterType": "eks-local-outposts", "defaultVersion": true});
        let other = (self.world.behaviour.other_default_version_first && call.optional("clusterVersions").is_none())
            .then_some(other);
        json!({"clusterVersions": Vec::from_iter(other.into_iter().chain([entry]))})
    }
}
