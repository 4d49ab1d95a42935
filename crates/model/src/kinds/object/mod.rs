//! Kubernetes objects. Service accounts and ENIConfigs are planned in their own folders, and applied as this kind.

mod decide;
mod live;

pub use decide::{DesiredObject, ObjectRemoval, ObjectStep, ObjectView};
pub use live::{LiveObject, ObjectId, ObjectKind, ObjectReads, Objects, PodCredentials};
