//! Runs a state machine definition without Step Functions.
//!
//! It implements the part of the States Language that the definitions in `statemachine/` use, refuses the rest,
//! and enforces Step Functions' limits on payloads and history. It waits on tokio's clock, real or virtual.

mod definition;
mod engine;
mod handlers;
mod path;

pub use definition::{Definition, DefinitionError};
pub use engine::{Execution, Failure, Finished, Tasks};
pub use handlers::{Machines, Platform};
