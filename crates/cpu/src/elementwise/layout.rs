//! A step's tensors as rows, with the axes merged wherever all of them allow it.

use sextant_plan::{Core, Step, View};

use super::code::{Changes, Code};
use crate::vector::MAX_LANES;

/// Shorter rows would leave most lanes empty.
const SHORTEST: usize = 8;
/// Longer rows with reductions would not stay in the cache from one sweep to the next.
const LONGEST: usize = 1 << 14;
pub const MAX_PORTS: usize = 128;

/// Neighbouring axes that one stride describes in every view.
#[derive(Clone)]
pub struct Axis {
    pub extent: usize,
    /// In the output, and in each operand.
    pub strides: Vec<usize>,
}

/// Where a step's rows lie.
pub struct Layout {
    /// Innermost first, and never empty. Rows that run together are neighbours along the first.
    pub axes: Vec<Axis>,
    pub row: Axis,
    /// The columns of a last row that is cut short, or 0.
    pub rest: usize,
    pub is_reduced: bool,
}

impl Axis {
    /// Where the element lies in a view that has this index along `axes`, which come innermost first.
    #[inline]
    pub fn offset(axes: &[Self], mut index: usize, view: usize) -> usize {
        let mut offset = 0;
        for axis in axes {
            (offset, index) = (offset + index % axis.extent * axis.strides[view], index / axis.extent);
        }
        offset
    }
}

fn views(step: &Step) -> impl Iterator<Item = &View> {
    std::iter::once(&step.output).chain(&step.operands)
}

/// The fewest that walk `order`, which is outermost first. They come innermost first.
pub fn merged(step: &Step, order: &[usize]) -> Vec<Axis> {
    let mut axes: Vec<Axis> = Vec::new();
    for &axis in order.iter().rev().filter(|&&axis| step.shape[axis] > 1) {
        let (extent, strides) = (step.shape[axis], Vec::from_iter(views(step).map(|view| view.strides[axis])));
        match axes.last_mut() {
            Some(inner) if inner.strides.iter().map(|stride| stride * inner.extent).eq(strides.iter().copied()) => {
                inner.extent *= extent;
            }
            _ => axes.push(Axis { extent, strides }),
        }
    }
    axes
}

impl Layout {
    /// None unless [`super::Lines`] can do the step.
    pub fn of(step: &Step) -> Option<Self> {
        let (row, mut axes, is_reduced) = match &step.core {
            Core::Map => {
                let mut axes = merged(step, &step.output.axis_order());
                ((!axes.is_empty()).then(|| axes.remove(0))?, axes, false)
            }
            Core::Rows { axes, reduced } => {
                let (within, between): (Vec<_>, Vec<_>) = step.walk_order().into_iter().partition(|a| axes.contains(a));
                let [row] = <[Axis; 1]>::try_from(merged(step, &within)).ok().filter(|[row]| row.extent <= LONGEST)?;
                (row, merged(step, &between), *reduced)
            }
            Core::Conv(_) | Core::Pool(_) => (merged(step, &[1]).pop()?, merged(step, &[0, 2, 3]), false),
            _ => return None,
        };
        let lies_along = row.strides.iter().all(|&stride| stride <= 1) && (is_reduced || row.strides[0] == 1);
        if !lies_along || row.extent < SHORTEST {
            return None;
        }
        let (mut row, mut rest) = (row, 0);
        if axes.is_empty() && matches!(step.core, Core::Map) && row.extent >= MAX_LANES {
            let strides = row.strides.iter().map(|stride| stride * MAX_LANES).collect();
            axes.push(Axis { extent: row.extent.div_ceil(MAX_LANES), strides });
            (rest, row.extent) = (row.extent % MAX_LANES, MAX_LANES);
        } else if axes.is_empty() {
            axes.push(Axis { extent: 1, strides: vec![0; row.strides.len()] });
        }
        Some(Self { axes, row, rest, is_reduced })
    }

    pub fn rows(&self) -> usize {
        self.axes.iter().map(|axis| axis.extent).product()
    }

    pub fn compile(&self, step: &Step) -> Option<Code> {
        let changes = |view| Changes { by_row: self.axes[0].strides[view] > 0, along: self.row.strides[view] > 0 };
        let fits = step.expression.terms.len() + 2 + step.operands.len() <= MAX_PORTS;
        Code::new(&step.expression.terms, &Vec::from_iter((1..=step.operands.len()).map(changes))).filter(|_| fits)
    }
}
