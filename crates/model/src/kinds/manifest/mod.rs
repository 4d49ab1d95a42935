//! The file's Kubernetes objects, each applied whole by server-side apply.

mod compare;
mod decide;
mod live;
mod plan;
mod reader_role;
mod readiness;
mod reference;
mod remove;
mod spec;

pub use decide::{DesiredManifest, ManifestStep, ManifestView};
pub use live::{ApiKind, ManifestReads, Occupant, is_created_by_fitout, manager_of, release_of};
pub use plan::Manifests;
pub use readiness::{Readiness, account_of, readiness};
pub use reference::{ObjectRef, Rank};
pub use remove::{Leaving, ManifestRemains, ManifestRemoval, PoolRemains, holds};
pub use spec::{Manifest, read_manifests};
