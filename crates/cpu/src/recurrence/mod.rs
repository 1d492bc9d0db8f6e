//! Placeholder.

use sextant_graph::sequence::Sequence;

use crate::routine::Routine;
use crate::vector::Vector;

pub fn build<V: Vector>(_: Sequence, _threads: usize) -> Option<Box<dyn Routine>> {
    None
}
