//! Reading an eksctl file: the YAML tree, its variables, typed access to its fields, and its schema.
//!
//! What the sections mean is in `kinds`.

pub mod decode;
pub mod document;
pub mod documents;
mod embedded;
pub mod fields;
pub mod invisible;
pub mod positions;
pub mod reader;
mod refusals;
pub mod schema;
mod script;
pub mod syntax;
pub mod tree;
pub mod variables;
