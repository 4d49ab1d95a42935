//! Roles as IAM shows them.

use serde_json::Value;

use super::grants::Grants;
use crate::{
    base::{
        arn::{PolicyArn, RoleArn},
        text::TextMap,
    },
    engine::questions::{Questions, reads},
};

#[derive(Clone, Debug, PartialEq)]
pub struct LiveRole {
    pub arn: RoleArn,
    pub trust: Value,
    pub grants: Grants,
    /// Unix seconds.
    pub created_at: i64,
    pub tags: TextMap,
}

/// A role as IAM lists it, which is without its tags.
#[derive(Clone, Debug, PartialEq)]
pub struct ListedRole {
    pub name: String,
    pub description: String,
    pub trust: Value,
}

reads! {
    pub struct RoleReads {
        pub by_name: Questions<String, LiveRole>,
        pub all: Questions<(), Vec<ListedRole>>,
        pub policies: Questions<PolicyArn, ()>,
        /// The names of those that hold a role, by its name.
        pub instance_profiles: Questions<String, Vec<String>>,
    }
}
