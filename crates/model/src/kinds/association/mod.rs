//! Pod Identity associations that are resources of their own. An add-on's are part of the add-on.

mod decide;
mod plan;
mod remove;
mod spec;

pub use decide::{AssociationStep, AssociationUpdate, DesiredAssociation, LiveAssociation, update_association};
pub use plan::{AssociationReads, Associations, advise_restart};
pub use remove::AssociationRemoval;
pub use spec::{Association, read_association};
