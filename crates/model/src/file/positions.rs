//! Where in the file each field is.

use std::collections::HashMap;

use super::tree;
use crate::base::problem::Problem;

/// The line and column of each field that was read.
#[derive(Clone, Debug, Default)]
pub struct Positions(pub HashMap<String, tree::Position>);

impl Positions {
    /// Gives each problem the position of its field or, if the field is absent, of what should hold it.
    pub fn locate(&self, problems: &mut [Problem]) {
        for place in problems.iter_mut().map(|problem| &mut problem.place).filter(|place| place.line.is_none()) {
            let mut enclosing = std::iter::successors(place.path.as_deref(), |path| {
                (!path.is_empty()).then(|| path.rsplit_once(['.', '[']).map_or("", |(parent, _)| parent))
            });
            if let Some(position) = enclosing.find_map(|path| self.0.get(path)) {
                (place.line, place.column) = (Some(position.line), Some(position.column));
            }
        }
    }
}
