//! SpecAugment: runs of frames and of bands are hidden, so that a model leans on none of them.

use std::ops::Range;

use super::Features;
use crate::loader::hash;

/// How much is hidden. Each mask's width is drawn evenly from 0 to its greatest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Masking {
    /// How many runs of bands.
    pub band_masks: usize,
    /// The widest of them, as a share of the bands.
    pub band_share: f64,
    /// How many runs of frames.
    pub time_masks: usize,
    /// The longest of them, as a share of the frames, so that a short word is not lost whole.
    pub time_share: f64,
    /// The longest of them in frames, however long the recording.
    pub max_frames: usize,
}

impl Default for Masking {
    fn default() -> Self {
        Self { band_masks: 2, band_share: 0.15, time_masks: 2, time_share: 0.1, max_frames: 40 }
    }
}

impl Masking {
    /// Sets what is hidden to the features' mean. Where the masks lie depends only on the seed and the shape.
    pub fn apply(&self, features: &mut Features, seed: u64) {
        let Features { ref mut values, frames, bands } = *features;
        let mean = (values.iter().copied().map(f64::from).sum::<f64>() / values.len() as f64) as f32;
        for run in runs(hash(seed, 0), bands, (self.band_share * bands as f64) as usize).take(self.band_masks) {
            (0..frames).for_each(|frame| values[frame * bands..][run.clone()].fill(mean));
        }
        let longest = self.max_frames.min((self.time_share * frames as f64) as usize);
        for run in runs(hash(seed, 1), frames, longest).take(self.time_masks) {
            values[run.start * bands..run.end * bands].fill(mean);
        }
    }
}

fn runs(key: u64, len: usize, widest: usize) -> impl Iterator<Item = Range<usize>> {
    let up_to = move |counter: u64, most: usize| (hash(key, counter) % (most as u64 + 1)) as usize;
    (0..).map(move |mask| {
        let width = up_to(2 * mask, widest.min(len));
        let start = up_to(2 * mask + 1, len - width);
        start..start + width
    })
}
