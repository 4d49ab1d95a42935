//! A file's bytes as text.

use super::tree::{self, Position, invalid_file};
use crate::base::problem::Problem;

/// Takes UTF-8, or UTF-16 with a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<String, Problem> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    tree::check_size(&text)?;
    if !malformed {
        return Ok(text.into_owned());
    }
    let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    let position = Position { line: before.matches('\n').count() + 1, column };
    Err(invalid_file(position, "the file is not UTF-8 text", "Save it as UTF-8."))
}
