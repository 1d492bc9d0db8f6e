//! Rearranging a convolution's filter for a kernel, a few output channels at a time.

use std::fmt::Debug;
use std::ops::Range;

use crate::Conv;

/// A layout of a filter as panels of equal length, each made from consecutive output channels. Two packings that
/// print the same under `Debug` are the same.
pub trait Packing: Debug + Send + Sync {
    /// How many panels there are.
    fn panels(&self) -> usize;

    /// The floats in one panel.
    fn panel_len(&self) -> usize;

    /// The output channels that a panel is made from.
    fn outputs(&self, panel: usize) -> Range<usize>;

    /// Fills a zeroed `panel` from the row-major weights of its output channels.
    fn pack(&self, weights: &[f32], panel: &mut [f32]);
}

/// The order in which a kernel goes through the terms of its sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TermOrder {
    /// All the taps of one channel, then the next channel.
    ByChannel,
    /// All the channels of one tap, then the next tap.
    ByTap,
}

/// Panels of `[term][output]`, so that a kernel loads neighbouring outputs as one vector. No panel spans two groups.
#[derive(Clone, Debug)]
pub struct Panels {
    /// The output channels of one group.
    pub group_outputs: usize,
    /// How many groups there are.
    pub groups: usize,
    /// The input channels of one group.
    pub channels: usize,
    /// The taps of one channel.
    pub taps: usize,
    /// The outputs in a full panel.
    pub width: usize,
    /// A group's last panel is only as wide as its outputs, rounded up to a multiple of this.
    pub granule: usize,
    /// The order of the terms.
    pub order: TermOrder,
    /// Terms of zero, after the real ones.
    pub extra_terms: usize,
}

impl Panels {
    /// Panels that all have this width.
    pub fn new(conv: &Conv, width: usize, order: TermOrder) -> Self {
        Self {
            group_outputs: conv.group_outputs(),
            groups: conv.groups,
            channels: conv.group_channels(),
            taps: conv.source.taps(),
            width,
            granule: width,
            order,
            extra_terms: 0,
        }
    }

    /// The panels in one group.
    pub fn group_panels(&self) -> usize {
        self.group_outputs.div_ceil(self.width)
    }
}

impl Packing for Panels {
    fn panels(&self) -> usize {
        self.groups * self.group_panels()
    }

    fn panel_len(&self) -> usize {
        (self.channels * self.taps + self.extra_terms).saturating_mul(self.width)
    }

    fn outputs(&self, panel: usize) -> Range<usize> {
        let (group, first) = (panel / self.group_panels(), panel % self.group_panels() * self.width);
        let start = group * self.group_outputs + first;
        start..start + self.width.min(self.group_outputs - first)
    }

    fn pack(&self, weights: &[f32], panel: &mut [f32]) {
        let depth = self.channels * self.taps;
        let width = (weights.len() / depth).next_multiple_of(self.granule);
        for channel in 0..self.channels {
            for tap in 0..self.taps {
                let from = channel * self.taps + tap;
                let term = if self.order == TermOrder::ByTap { tap * self.channels + channel } else { from };
                for (packed, output) in panel[term * width..].iter_mut().zip(weights.chunks_exact(depth)) {
                    *packed = output[from];
                }
            }
        }
    }
}
