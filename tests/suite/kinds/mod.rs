//! What is particular to one kind of resource.

mod access_entry;
mod addon;
pub mod capability;
mod control_plane;
mod launch_template;
pub mod networking;
mod node_group;
mod node_group_changes;
mod node_group_rolls;
mod role;
mod service_account;
