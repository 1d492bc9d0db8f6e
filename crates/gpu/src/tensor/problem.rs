//! A step as a product. `kernels/tensor.cl` explains the words.

use sextant_graph::primitive::Window;
use sextant_plan::{Conv, Core, Precision, Step};

use super::packing::depth;
use crate::codegen::{Lie, four, four_in, may_align};
use crate::shapes::reads_along_rows;

/// The most rows or columns of a padded window that a mask holds.
const MAX_MASKED: usize = 15;
/// In a shorter sum, what splitting loses could pass the rounding that a plain sum is allowed.
const MIN_TERMS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Problem {
    pub precision: Precision,
    pub is_gradient: bool,
    /// Whether a launch must pack the factors at each run.
    pub packs: bool,
    pub groups: usize,
    /// Those of one group.
    pub outputs: usize,
    /// At the step's typical size.
    pub lines: usize,
    pub chunks: usize,
    pub by_tap: bool,
    /// Of a convolution's window; 1 for a gradient.
    pub taps: usize,
    pub stride: usize,
    /// The lines in one load, and in one store.
    pub piece: usize,
    pub width: usize,
}

impl Problem {
    pub fn of(step: &Step) -> Option<Self> {
        if !reads_along_rows(step) {
            return None;
        }
        let problem = match &step.core {
            Core::Conv(conv) => Self::convolution(step, conv)?,
            Core::FilterGradient(core) if core.pixels() >= MIN_TERMS => Self {
                precision: step.precision,
                is_gradient: true,
                packs: true,
                groups: core.groups,
                outputs: core.group_outputs(),
                lines: core.depth(),
                chunks: core.pixels().div_ceil(depth(step.precision)),
                by_tap: false,
                taps: 1,
                stride: 1,
                piece: 1,
                width: 1,
            },
            _ => return None,
        };
        // One line is bound by reading the weights, so it gains only where those are halves.
        let has_work = problem.lines > 1 || (depth(step.precision) == 16 && !problem.packs);
        (problem.outputs >= 8 && has_work).then_some(problem)
    }

    fn convolution(step: &Step, conv: &Conv) -> Option<Self> {
        let (source, packs, depth) = (&conv.source, conv.filter.live().is_some(), depth(step.precision));
        let is_masked = !source.is_padded() || source.windows.iter().all(|window| window.kernel <= MAX_MASKED);
        if !is_masked || (step.is_flexible && packs) || conv.depth() < MIN_TERMS {
            return None;
        }
        let padded = conv.group_channels().next_multiple_of(depth);
        let by_tap = source.taps() == 1 || 2 * padded <= 3 * conv.group_channels();
        let is_vector = may_align(step) && four(&source.shape.array(), &source.view, &[2, 3]) == Lie::Vector;
        Some(Self {
            precision: step.precision,
            is_gradient: false,
            packs,
            groups: conv.groups,
            outputs: conv.group_outputs(),
            lines: step.typical_extent(&[0, 2, 3]),
            chunks: if by_tap { padded * source.taps() } else { conv.depth() }.div_ceil(depth),
            by_tap,
            taps: source.taps(),
            stride: source.windows[1].stride,
            piece: if source.windows == [Window::POINT; 2] && is_vector { 2 } else { 1 },
            width: if four_in(step, &step.output, &[2, 3]) == Lie::Vector { 4 } else { 1 },
        })
    }
}
