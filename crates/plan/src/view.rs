//! Strided windows on a plan's memory.

use serde::{Deserialize, Serialize};
use sextant_graph::shape;

use crate::Precision;

/// Every slot starts on a multiple of this many floats: a cache line, and the widest vector.
pub const ALIGNMENT: usize = 16;

/// An index into [`crate::Plan::slots`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SlotId(pub usize);

/// Where a tensor's elements lie, counted in elements. Its shape is kept by whoever holds the view.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct View {
    /// The memory.
    pub slot: SlotId,
    /// Of the first element, from the slot's start.
    pub offset: usize,
    /// For each axis; 0 where it is broadcast or has an extent of 1.
    pub strides: Vec<usize>,
    /// Of the elements. All views of a slot have the same.
    #[serde(default, skip_serializing_if = "Precision::is_full")]
    pub format: Precision,
}

/// Neighbouring axes that one stride describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// The product of their extents.
    pub extent: usize,
    /// The stride of the innermost.
    pub stride: usize,
}

/// The fewest runs that walk `axes` (outermost first) of a strided tensor. Axes of extent 1 are left out.
pub fn runs(shape: &[usize], strides: &[usize], axes: &[usize]) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for (extent, stride) in axes.iter().map(|&axis| (shape[axis], strides[axis])).filter(|&(extent, _)| extent != 1) {
        match runs.last_mut() {
            Some(outer) if Some(outer.stride) == stride.checked_mul(extent) => {
                *outer = Run { extent: outer.extent * extent, stride };
            }
            _ => runs.push(Run { extent, stride }),
        }
    }
    runs
}

/// The distance of each element of a strided tensor from the first, walking `axes`, outermost first.
pub fn positions(shape: &[usize], strides: &[usize], axes: &[usize]) -> Positions {
    let mut outer = runs(shape, strides, axes);
    let left = outer.iter().map(|run| run.extent).product();
    let inner = outer.pop().unwrap_or(Run { extent: 1, stride: 0 });
    Positions { outer: outer.into_iter().map(|run| (run, 0)).collect(), inner, index: 0, start: 0, left }
}

/// See [`positions`].
pub struct Positions {
    /// Each with the index reached in it.
    outer: Vec<(Run, usize)>,
    inner: Run,
    index: usize,
    /// Of the inner run.
    start: usize,
    left: usize,
}

impl Iterator for Positions {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.left = self.left.checked_sub(1)?;
        if self.index == self.inner.extent {
            self.index = 0;
            for (run, index) in self.outer.iter_mut().rev() {
                *index += 1;
                if *index < run.extent {
                    self.start += run.stride;
                    break;
                }
                self.start -= (std::mem::take(index) - 1) * run.stride;
            }
        }
        self.index += 1;
        Some(self.start + (self.index - 1) * self.inner.stride)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Positions {}

impl View {
    /// The distance of each element from the first, in row-major order.
    pub fn positions(&self, shape: &[usize]) -> Positions {
        positions(shape, &self.strides, &(0..shape.len()).collect::<Vec<_>>())
    }

    /// A tensor that fills `slot`, with its axes in `order`, outermost first.
    pub(crate) fn dense(slot: SlotId, shape: &[usize], order: &[usize]) -> Self {
        let (mut strides, mut stride) = (vec![0; shape.len()], 1);
        for &axis in order.iter().rev().filter(|&&axis| shape[axis] != 1) {
            strides[axis] = stride;
            stride *= shape[axis];
        }
        Self { slot, offset: 0, strides, format: Precision::F32 }
    }

    /// A tensor that fills `slot` in row-major order.
    pub fn row_major(slot: SlotId, shape: &[usize]) -> Self {
        Self::dense(slot, shape, &(0..shape.len()).collect::<Vec<_>>())
    }

    pub(crate) fn is_row_major(&self, shape: &[usize]) -> bool {
        self.strides == Self::row_major(self.slot, shape).strides
    }

    pub(crate) fn permuted(&self, order: &[usize]) -> Self {
        Self { strides: order.iter().map(|&axis| self.strides[axis]).collect(), ..*self }
    }

    pub(crate) fn sliced(&self, axis: usize, range: sextant_graph::primitive::Range) -> Self {
        let mut view = self.clone();
        view.offset += range.start * self.strides[axis];
        view.strides[axis] *= if range.len == 1 { 0 } else { range.step };
        view
    }

    /// The view under another shape, if strides can express that.
    pub(crate) fn reshaped(&self, from: &[usize], to: &[usize]) -> Option<Self> {
        if shape::len(from) == 0 {
            return Some(Self { offset: self.offset, ..Self::row_major(self.slot, to) });
        }
        let mut left = runs(from, &self.strides, &(0..from.len()).collect::<Vec<_>>());
        let mut strides = vec![0; to.len()];
        for axis in (0..to.len()).rev().filter(|&axis| to[axis] != 1) {
            let run = left.pop().filter(|run| run.extent % to[axis] == 0)?;
            strides[axis] = run.stride;
            if run.extent > to[axis] {
                left.push(Run { extent: run.extent / to[axis], stride: run.stride * to[axis] });
            }
        }
        Some(Self { strides, ..*self })
    }

    /// The axes from the largest stride to the smallest, which is the order that walks memory forwards.
    pub fn axis_order(&self) -> Vec<usize> {
        let mut axes: Vec<usize> = (0..self.strides.len()).collect();
        axes.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis].wrapping_sub(1)));
        axes
    }

    /// The distance from the first element to just past the last.
    pub fn span(&self, shape: &[usize]) -> usize {
        if shape::len(shape) == 0 {
            return 0;
        }
        1 + shape.iter().zip(&self.strides).map(|(extent, stride)| (extent - 1) * stride).sum::<usize>()
    }
}
