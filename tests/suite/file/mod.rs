//! Reading and importing files.

mod fields;
pub mod fuzzing;
mod importing;
mod misreading;
mod reading;
