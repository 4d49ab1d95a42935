//! Helm releases. Helm only renders and sends: fitout fetches the chart, keeps a record, and does the waiting.

mod chart;
mod decide;
mod load_balancers;
mod plan;
mod record;
mod references;
mod remove;
mod spec;

pub use chart::{Chart, ChartFiles, LocalCharts, Source, UNFETCHED};
pub use decide::{DesiredRelease, ReleaseStep, ReleaseView, Revision};
pub use load_balancers::load_balancer_values;
pub use plan::{ReleaseReads, Releases};
pub use record::{Purpose, ReleaseRecord};
pub use references::{Reference, references_in, with_resolved};
pub use remove::{ReleaseRemains, ReleaseRemoval};
pub use spec::{API_VERSION as RELEASE_API_VERSION, Release, read_release};
