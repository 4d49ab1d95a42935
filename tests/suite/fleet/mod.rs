//! What only an installation does.

mod guardrails;
pub mod hub;
mod inventory;
mod locking;
pub mod privileges;
pub mod rollouts;
pub mod stacks;
pub mod triggers;
mod unattended;
mod vending;
mod waves;
