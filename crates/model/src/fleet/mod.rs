//! What concerns an installation and its many clusters: requests, the bucket's layout, locks, rollouts and triggers.

pub mod blueprint;
pub mod hub;
pub mod inventory;
pub mod layout;
pub mod lock;
pub mod request;
pub mod rollout;
pub mod saved;
pub mod trigger;
