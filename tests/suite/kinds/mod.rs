//! What is particular to one kind of resource.

mod access_entry;
mod addon;
mod auto_mode;
pub mod capability;
mod control_plane;
mod launch_template;
pub mod networking;
mod node_group;
mod node_group_changes;
pub mod node_group_hardware;
mod node_group_rolls;
pub mod relay;
mod role;
mod service_account;
pub mod vpc;
