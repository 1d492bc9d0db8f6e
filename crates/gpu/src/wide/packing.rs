//! A fixed filter as it lies in local memory. `kernels/wide_conv.cl` explains the order.

use std::ops::Range;

use sextant_plan::{Packing, Panels, Precision};

/// Panels of `[slab][row][piece]`.
#[derive(Clone, Debug)]
pub struct Rows {
    /// Only its channels, taps and outputs count.
    pub panels: Panels,
    pub precision: Precision,
    /// The filter's own.
    pub columns: usize,
    pub is_paired: bool,
    pub slabs: usize,
}

impl Rows {
    /// Where one of an output's weights is among the elements of a window's pieces.
    fn place(&self, channel: usize, tap: usize) -> usize {
        match self.is_paired {
            true => (tap / self.columns * self.columns.next_multiple_of(2) + tap % self.columns) * 4 + channel,
            false => tap * self.panels.channels.next_multiple_of(8) + channel,
        }
    }
}

impl Packing for Rows {
    fn panels(&self) -> usize {
        self.panels.panels()
    }

    fn panel_len(&self) -> usize {
        self.slabs.saturating_mul(self.panels.width * 32)
    }

    fn outputs(&self, panel: usize) -> Range<usize> {
        self.panels.outputs(panel)
    }

    fn pack(&self, weights: &[f32], panel: &mut [f32]) {
        let Panels { channels, taps, width, .. } = self.panels;
        let mut terms = vec![0.0; 64 * self.slabs];
        for (output, weights) in weights.chunks_exact(channels * taps).enumerate() {
            for (channel, weights) in weights.chunks_exact(taps).enumerate() {
                weights.iter().enumerate().for_each(|(tap, &weight)| terms[self.place(channel, tap)] = weight);
            }
            let row = output / 32 * 32 + output % 8 / 2 * 8 + output % 32 / 8 * 2 + output % 2;
            for (word, &pair) in terms.as_chunks().0.iter().enumerate() {
                panel[(word / 32 * width + row) * 32 + ((word / 4) ^ row) % 8 * 4 + word % 4] =
                    self.precision.pair(pair);
            }
        }
    }
}
