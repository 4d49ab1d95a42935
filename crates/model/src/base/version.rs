//! Add-on versions, compared by number: `eksbuild.14` is newer than `eksbuild.2` and is no match for `eksbuild.1`.

use std::{cmp::Ordering, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// How many minor versions a kubelet or kube-proxy may be behind the control plane, or apart from each other.
pub const SKEW: u64 = 3;

/// A version as EKS spells it, such as `v1.19.2-eksbuild.1`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version(pub String);

impl Version {
    fn numbers(&self) -> Vec<u64> {
        self.0.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
    }

    /// The numbers before the build suffix.
    pub fn release(&self) -> Vec<u64> {
        Self(self.0.split('-').next().unwrap_or_default().to_owned()).numbers()
    }

    /// The 33 of `1.33` or `v1.33.0-eksbuild.2`.
    pub fn kubernetes_minor(text: &str) -> u64 {
        Self(text.into()).release().get(1).copied().unwrap_or(0)
    }

    fn minor(&self) -> Vec<u64> {
        self.release().into_iter().take(2).collect()
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.release(), self.numbers(), &self.0).cmp(&(other.release(), other.numbers(), &other.0))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// What a file's `version` asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "String")]
pub enum VersionRequest {
    Latest,
    /// EKS's default, also for an add-on that is already installed.
    Default,
    /// A whole version, or its first components.
    Pinned(Version),
}

impl FromStr for VersionRequest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase();
        match lower.as_str() {
            "latest" => Ok(Self::Latest),
            "default" => Ok(Self::Default),
            _ if lower.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()) => {
                Ok(Self::Pinned(Version(text.to_owned())))
            }
            _ => Err(format!("`{text}` is not an add-on version")),
        }
    }
}

impl From<VersionRequest> for String {
    fn from(request: VersionRequest) -> String {
        match request {
            VersionRequest::Latest => "latest".into(),
            VersionRequest::Default => "default".into(),
            VersionRequest::Pinned(version) => version.0,
        }
    }
}

/// The versions that EKS offers for one add-on on one Kubernetes version, in no order.
#[derive(Clone, Copy, Debug)]
pub struct Offered<'a> {
    pub versions: &'a [Version],
    pub default: Option<&'a Version>,
}

impl Offered<'_> {
    /// The version that `request` means, before the installed one is considered.
    pub fn matching(&self, request: Option<&VersionRequest>) -> Option<&Version> {
        match request {
            None | Some(VersionRequest::Default) => self.default.or(self.versions.iter().max()),
            Some(VersionRequest::Latest) => self.versions.iter().max(),
            Some(VersionRequest::Pinned(pin)) => {
                let exact = self.versions.iter().find(|version| *version == pin);
                exact.or(self.versions.iter().filter(|version| satisfies(version, pin)).max())
            }
        }
    }

    /// The version to run. Only a pin can go below `installed`, and an omitted version never moves it.
    pub fn resolve(&self, request: Option<&VersionRequest>, installed: Option<&Version>) -> Option<Version> {
        let offered = self.matching(request);
        let Some(installed) = installed else { return offered.cloned() };
        match request {
            None => Some(installed),
            Some(VersionRequest::Pinned(pin)) if !satisfies(installed, pin) => offered,
            Some(_) => offered.max(Some(installed)),
        }
        .cloned()
    }

    /// The least that `installed` has to move to be current: up to EKS's default, or to the next that is offered.
    pub fn upgrade_of(&self, installed: &Version) -> Version {
        let least = self.matching(None).map_or(installed, |default| default.max(installed));
        self.versions.iter().filter(|offered| *offered >= least).min().unwrap_or(installed).clone()
    }

    /// The newest version of each minor release strictly between the two, in the order of the journey.
    pub fn intermediate_versions(&self, from: &Version, to: &Version) -> Vec<Version> {
        let (low, high) = (from.min(to).minor(), from.max(to).minor());
        let mut stones: Vec<Version> =
            self.versions.iter().filter(|it| low < it.minor() && it.minor() < high).cloned().collect();
        stones.sort_by(|a, b| b.cmp(a));
        stones.dedup_by_key(|version| version.minor());
        if from < to {
            stones.reverse();
        }
        stones
    }
}

pub fn satisfies(version: &Version, pin: &Version) -> bool {
    version.numbers().starts_with(&pin.numbers())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::text::comma_list;

    fn versions() -> Vec<Version> {
        "v1.19.2-eksbuild.14 v1.9.3-eksbuild.1 v1.19.2-eksbuild.1 v1.20.0-eksbuild.2 v1.19.2-eksbuild.2 \
         v1.19.20-eksbuild.1 v1.21.1-eksbuild.1 v1.20.10-eksbuild.1"
            .split_whitespace()
            .map(|text| Version(text.into()))
            .collect()
    }

    #[test]
    fn requests_resolve_by_number() {
        let (versions, default) = (versions(), Version("v1.19.2-eksbuild.2".into()));
        let offered = Offered { versions: &versions, default: Some(&default) };
        for (request, installed, expected) in [
            (None, None, Some("v1.19.2-eksbuild.2")),
            (None, Some("v1.9.3-eksbuild.1"), Some("v1.9.3-eksbuild.1")),
            (Some("latest"), None, Some("v1.21.1-eksbuild.1")),
            (Some("latest"), Some("v1.30.0-eksbuild.1"), Some("v1.30.0-eksbuild.1")),
            (Some("default"), Some("v1.9.3-eksbuild.1"), Some("v1.19.2-eksbuild.2")),
            (Some("default"), Some("v1.20.0-eksbuild.2"), Some("v1.20.0-eksbuild.2")),
            (Some("v1.19.2-eksbuild.1"), None, Some("v1.19.2-eksbuild.1")),
            (Some("1.19.2-eksbuild.1"), None, Some("v1.19.2-eksbuild.1")),
            (Some("1.19.2"), None, Some("v1.19.2-eksbuild.14")),
            (Some("1.20"), None, Some("v1.20.10-eksbuild.1")),
            (Some("1.19"), Some("v1.21.1-eksbuild.1"), Some("v1.19.20-eksbuild.1")),
            (Some("1.18.0"), Some("v1.18.0-eksbuild.1"), Some("v1.18.0-eksbuild.1")),
            (Some("1.2"), None, None),
        ] {
            let parsed = request.map(|text| text.parse().unwrap());
            let resolved = offered.resolve(parsed.as_ref(), installed.map(|text| Version(text.into())).as_ref());
            assert_eq!(resolved.as_ref().map(|version| version.0.as_str()), expected, "{request:?} {installed:?}");
        }
    }

    #[test]
    fn a_climb_visits_each_minor_once() {
        let versions = versions();
        let stones = Offered { versions: &versions, default: None }.intermediate_versions(&versions[1], &versions[6]);
        assert_eq!(comma_list(stones), "v1.19.20-eksbuild.1, v1.20.10-eksbuild.1");
    }
}
