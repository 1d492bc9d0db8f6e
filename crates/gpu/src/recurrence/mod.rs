//! Placeholder.

use std::fmt;

use sextant_drivers::Properties;
use sextant_graph::sequence::Sequence;
use sextant_plan::Step;

use crate::source::Recipe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Method;

impl Method {
    /// Those that can do it on this device: the best guess first, the plainest last.
    pub fn all(_: Sequence, _: &Properties) -> Vec<Self> {
        Vec::new()
    }

    /// See `Variant::iterations`.
    pub fn iterations(&self, _: Sequence) -> usize {
        0
    }

    pub fn recipe(&self, _: Sequence, _: &Step, _: &Properties) -> Option<Recipe> {
        None
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("recurrence")
    }
}
