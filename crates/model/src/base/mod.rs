//! The values that every other folder uses: ARNs, names, versions, problems, changes, ownership and policies.

pub mod arn;
pub mod call;
pub mod change;
pub mod cluster;
pub mod code;
pub mod configuration;
pub mod difference;
pub mod kind;
pub mod member_role;
pub mod names;
pub mod ownership;
pub mod policy;
pub mod problem;
pub mod secret;
pub mod status;
pub mod text;
pub mod timeouts;
pub mod version;
