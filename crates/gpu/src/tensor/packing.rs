//! A fixed filter in the order, and the format, in which tensor cores take it.

use std::ops::Range;

use sextant_plan::{Packing, Panels, Precision};

/// Panels of `[chunk][…]`; `kernels/tensor.cl` explains the words, and the two kernels their orders.
#[derive(Clone, Debug)]
pub struct Fragments {
    /// Only its channels and outputs count.
    pub panels: Panels,
    pub precision: Precision,
    pub is_grouped: bool,
    pub by_tap: bool,
    /// Those of zeros too.
    pub chunks: usize,
}

/// The terms in a chunk.
pub fn depth(precision: Precision) -> usize {
    8 * precision.per_float()
}

/// The words that one output has in a chunk.
pub fn words(precision: Precision, is_grouped: bool) -> usize {
    if is_grouped && precision.is_full() { 16 } else { 8 }
}

impl Fragments {
    /// One of an output's weights, by its chunk and its term in that.
    fn weight(&self, weights: &[f32], chunk: usize, term: usize) -> f32 {
        let (taps, depth) = (self.panels.taps, depth(self.precision));
        let at = if self.by_tap { (chunk / taps * depth + term) * taps + chunk % taps } else { chunk * depth + term };
        weights.get(at).copied().unwrap_or(0.0)
    }
}

impl Packing for Fragments {
    fn panels(&self) -> usize {
        self.panels.panels()
    }

    fn panel_len(&self) -> usize {
        self.chunks.saturating_mul(self.panels.width * words(self.precision, self.is_grouped))
    }

    fn outputs(&self, panel: usize) -> Range<usize> {
        self.panels.outputs(panel)
    }

    fn pack(&self, weights: &[f32], panel: &mut [f32]) {
        let (width, len) = (self.panels.width, self.panels.channels * self.panels.taps);
        for (chunk, words) in panel.chunks_exact_mut(width * words(self.precision, self.is_grouped)).enumerate() {
            for (output, weights) in weights.chunks_exact(len).enumerate() {
                for (which, quarter) in (0..8).map(|word| (word / 4, word % 4)) {
                    let (eight, lane) = (output / 8, output % 8 * 4 + quarter);
                    let at = match self.is_grouped {
                        true => (eight * 2 + which) * 32 + lane,
                        false => (eight / 2 * 32 + lane) * 4 + eight % 2 * 2 + which,
                    };
                    let term = |j: usize| self.weight(weights, chunk, quarter + 4 * j);
                    words[at] = match self.precision {
                        Precision::F32 if self.is_grouped => {
                            let high = Precision::Tf32.round(term(which));
                            words[at + 8 * width] = Precision::Tf32.round(term(which) - high);
                            high
                        }
                        Precision::F32 | Precision::Tf32 => self.precision.round(term(which)),
                        half => half.pair([term(2 * which), term(2 * which + 1)]),
                    };
                }
            }
        }
    }
}
