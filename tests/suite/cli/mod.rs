//! What the user sees.

pub mod commands;
mod manual;
mod pictures;
mod reviewing;
