//! Access entries: the file's, and those that let fitout itself into the Kubernetes API.

mod decide;
mod made_by_eks;
mod mappings;
mod own_access;
mod own_grants;
mod plan;
mod remove;
mod spec;
mod step;
mod without_api;

pub use decide::{EntryView, associating};
pub use mappings::{read_mappings, sort_mappings};
pub use own_access::OwnAccess;
pub use own_grants::{ADMIN_POLICY, OWN_ENTRY, ending_administration, is_own_grant};
pub use plan::{Entries, EntryReads, HOW_TO_ACCEPT_ENTRIES};
pub use remove::EntryRemoval;
pub use spec::{
    AccessConfig, AccessEntry, AccessPolicy, AccessScope, is_a_usable_name, is_reserved, makes_an_admin, read_access,
    read_access_policies,
};
pub use step::{DesiredAccessEntry, EntryStep, LiveAccessEntry};
