//! Gather and scatter-add, a line at a time. A line runs along the output's innermost axis, so an embedding moves whole
//! rows for each index that it reads.

use sextant_plan::{Indexing, Step};

use crate::crew::Team;
use crate::routine::{Memory, Routine, share};

/// The elements that are worth a task.
const TASK: usize = 1 << 13;

/// The most elements in a piece of a line.
const PIECE: usize = 256;

/// An extent, with the strides along it.
#[derive(Clone, Copy, Default)]
struct Axis {
    extent: usize,
    output: usize,
    values: usize,
    indices: usize,
}

pub struct Indexed {
    scatters: bool,
    /// The axis that the indices count along, with the output's extent.
    along: Axis,
    /// The values' extent along it.
    values: usize,
    /// The axes that tasks share out, innermost first. For a gather they include the indexed one.
    outer: Vec<Axis>,
    line: Axis,
}

/// The position that an index names, if it is a whole number below `extent`.
#[inline(always)]
fn named(index: f32, extent: usize) -> Option<usize> {
    Some(index as usize).filter(|&position| position < extent && position as f32 == index)
}

impl Indexed {
    pub fn new(step: &Step, by: &Indexing, scatters: bool) -> Self {
        let axis = |axis: usize| Axis {
            extent: step.shape[axis],
            output: step.output.strides[axis],
            values: by.values.strides[axis],
            indices: by.indices.strides[axis],
        };
        let order = step.output.axis_order().into_iter().rev().filter(|&at| !scatters || at != by.axis);
        let mut axes = order.map(|at| if at == by.axis { Axis { values: 0, ..axis(at) } } else { axis(at) });
        let line = axes.next().unwrap_or(Axis { extent: 1, ..Axis::default() });
        Self { scatters, along: axis(by.axis), values: by.extent, outer: axes.collect(), line }
    }

    unsafe fn piece(&self, memory: &Memory, piece: usize) {
        let (line, along, pieces) = (self.line, self.along, self.line.extent.div_ceil(PIECE));
        let elements = share(line.extent, pieces, piece % pieces);
        let (mut output, mut values, mut indices, mut rest) =
            (memory.output, memory.source, memory.second, piece / pieces);
        // SAFETY: passed on from the caller; every coordinate is within its extent.
        unsafe {
            for axis in &self.outer {
                let at = rest % axis.extent;
                (output, values) = (output.add(at * axis.output), values.add(at * axis.values));
                (indices, rest) = (indices.add(at * axis.indices), rest / axis.extent);
            }
            // Calls `each` with every element, and the position that its index names.
            macro_rules! each {
                ($indices:expr, $extent:expr, |$element:ident, $position:ident| $work:expr) => {
                    if line.indices == 0 {
                        let $position = named(*$indices, $extent);
                        elements.clone().for_each(|$element| $work);
                    } else {
                        for $element in elements.clone() {
                            let $position = named(*$indices.add($element * line.indices), $extent);
                            $work
                        }
                    }
                };
            }
            if !self.scatters {
                return each!(indices, self.values, |element, position| {
                    let value = position.map(|at| *values.add(at * along.values + element * line.values));
                    *output.add(element * line.output) = value.unwrap_or(f32::NAN);
                });
            }
            for at in 0..along.extent {
                elements.clone().for_each(|element| *output.add(at * along.output + element * line.output) = 0.0);
            }
            for from in 0..self.values {
                each!(indices.add(from * along.indices), along.extent, |element, position| {
                    if let Some(at) = position {
                        *output.add(at * along.output + element * line.output) +=
                            *values.add(from * along.values + element * line.values);
                    }
                });
            }
        }
    }
}

impl Routine for Indexed {
    fn scratch(&self) -> usize {
        0
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let pieces = self.line.extent.div_ceil(PIECE) * self.outer.iter().map(|axis| axis.extent).product::<usize>();
        let depth = if self.scatters { self.values.max(self.along.extent) } else { 1 };
        let tasks = pieces.div_ceil(TASK.div_ceil(self.line.extent.min(PIECE) * depth));
        // SAFETY: passed on from the caller; each piece writes its own elements.
        team.run(tasks, &|task, _| share(pieces, tasks, task).for_each(|piece| unsafe { self.piece(memory, piece) }));
    }
}
