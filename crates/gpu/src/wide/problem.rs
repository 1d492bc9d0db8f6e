//! A step as a product of pieces. `kernels/wide.cl` explains the words.

use sextant_plan::{Core, Nchw, Precision, Source, Step, View};

use crate::codegen::{Lie, spread};
use crate::shapes::{is_channels_last, reads_along_rows};

/// The most rows or columns of a padded window that a mask holds.
const MAX_MASKED: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Problem {
    pub precision: Precision,
    pub is_gradient: bool,
    pub groups: usize,
    /// Those of one group.
    pub outputs: usize,
    /// At the step's typical size.
    pub lines: usize,
    pub slabs: usize,
    pub is_paired: bool,
    /// Those of a group under one tap, and the taps that the kernel sees.
    pub pieces: usize,
    pub taps: usize,
}

/// Whether each group's channels are whole pieces where they lie.
pub fn lies_in_pieces(view: &View, shape: Nchw, groups: usize) -> bool {
    view.format.is_half()
        && shape.channels.is_multiple_of(8 * groups)
        && spread(&shape.array(), view, &[1], 8) == Lie::Vector
}

impl Problem {
    /// None unless the step has channels-last images, and a precision of 16 bits.
    pub fn of(step: &Step) -> Option<Self> {
        let (source, groups, outputs, images) = match &step.core {
            Core::Conv(conv) if !(step.is_flexible && conv.filter.live().is_some()) => {
                (&conv.source, conv.groups, conv.group_outputs(), &step.output)
            }
            Core::FilterGradient(core) => (&core.source, core.groups, core.group_outputs(), &core.gradient.view),
            _ => return None,
        };
        let (channels, [down, across]) = (source.shape.channels / groups, source.windows);
        let is_paired = channels <= 4 && across.stride.is_multiple_of(2) && across.dilation == 1;
        let (pieces, taps) = (channels.div_ceil(8), down.kernel * across.kernel.div_ceil(1 + usize::from(is_paired)));
        let (is_gradient, lines, slabs) = match &step.core {
            Core::FilterGradient(core) => (true, 8 * pieces * taps, core.pixels().div_ceil(64)),
            _ => (false, step.typical_extent(&[0, 2, 3]), (pieces * taps).div_ceil(8)),
        };
        let precision = step.precision;
        let problem = Self { precision, is_gradient, groups, outputs, lines, slabs, is_paired, pieces, taps };
        let suits = precision.is_half()
            && step.halves().is_none_or(|halves| halves == precision)
            && (is_channels_last(images) || !reads_along_rows(step))
            && (!source.is_padded() || down.kernel.max(across.kernel) <= MAX_MASKED);
        suits.then_some(problem)
    }

    /// The pieces of the staged images. There are none if those can be read where they lie.
    pub fn staged(&self, source: &Source, output_width: usize) -> usize {
        if lies_in_pieces(&source.view, source.shape, self.groups) {
            return 0;
        }
        let (Nchw { batch, height, width, .. }, across) = (source.shape, source.windows[1]);
        let width =
            if self.is_paired { (output_width - 1) * across.stride / 2 + across.kernel.div_ceil(2) } else { width };
        (batch * height).saturating_mul(width * self.groups * self.pieces)
    }
}
