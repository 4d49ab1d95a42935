//! What a run wants, what it saw and what to do about the difference. Nothing here does I/O or reads a clock.
//!
//! Each folder imports only from those before it: `base`, `file`, `engine`, `kinds`, `fleet`.

pub mod base;
pub mod engine;
pub mod file;
pub mod fleet;
pub mod kinds;
