//! Where a chart comes from.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::base::text::TextMap;

/// In place of a chart's digest, in a simulation.
pub const UNFETCHED: &str = "not fetched";

/// A local chart's files in base64, by their paths inside it. A packaged chart is one file with an empty path.
pub type ChartFiles = TextMap;
/// By the path that the file gives, since a function cannot read the caller's files.
pub type LocalCharts = BTreeMap<String, ChartFiles>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    Repository {
        url: String,
        name: String,
    },
    /// Without `oci://`.
    Registry(String),
    Local(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Chart {
    pub source: Source,
    /// Empty for a local chart.
    pub version: String,
    /// The name or ARN of a secret in Secrets Manager.
    pub credentials: Option<String>,
}

impl Chart {
    pub fn name(&self) -> &str {
        match &self.source {
            Source::Repository { name, .. } => name,
            Source::Registry(path) | Source::Local(path) => {
                path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
            }
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Repository { url, name } => write!(formatter, "{name} from {url}"),
            Self::Registry(path) => write!(formatter, "oci://{path}"),
            Self::Local(path) => formatter.write_str(path),
        }
    }
}
