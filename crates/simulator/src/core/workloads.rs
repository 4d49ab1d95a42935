//! The parts of a world that concern charts, objects and Karpenter.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{records::records, world::TextMap};

records! {
    Applied {
        at: f64,
        /// Those that fitout applied.
        fields: Value,
    }
    HelmRelease {
        name: String,
        namespace: String = "default",
        /// By default, its own name.
        chart: String,
        version: String = "1.0.0",
        values: Value,
        /// Of its newest revision.
        status: String = "deployed",
        /// The status of each, oldest first.
        revisions: Vec<String>,
        labels: TextMap,
        changed_at: f64,
    }
    /// One of Karpenter's.
    PoolInstance {
        pool: String,
        /// Karpenter keeps an instance profile for it.
        role: String,
        ending_since: Option<f64>,
    }
    Queue {
        name: String,
        attributes: TextMap,
        tags: TextMap,
    }
    Rule {
        name: String,
        pattern: String,
        state: String = "ENABLED",
        /// ARNs, by id.
        targets: TextMap,
        tags: TextMap,
    }
}
