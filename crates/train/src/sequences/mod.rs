//! Samples of varying length with a text each, such as recordings or lines of writing, for models with a CTC loss.
//!
//! A batch is padded to a *size class*, so that a run plans a few steps and not one for each length.

mod exam;
mod likelihood;
mod source;
mod wiring;

use sextant_data::Place;
use sextant_graph::Result;

pub use exam::{SequenceExam, Tally};
pub use source::SequenceFeed;
pub use wiring::{Scores, Wiring};

const SMALLEST_CLASS: usize = 32;

/// The least of 32, 48, 64, 96, 128, 192 and so on that holds this many frames.
pub fn size_class(frames: usize) -> usize {
    let power = frames.max(SMALLEST_CLASS).checked_next_power_of_two().unwrap_or(usize::MAX);
    if power > SMALLEST_CLASS && frames <= power / 4 * 3 { power / 4 * 3 } else { power }
}

/// What lets training vary a sample.
#[derive(Clone, Copy, Debug)]
pub struct Chance {
    /// Random, and the same whenever this draw is made again.
    pub bits: u64,
    /// The most frames that the result may have. It is no less than the sample's own.
    pub room: usize,
}

/// Samples that are read by index. A sample's frames lie along its last axis.
#[allow(clippy::len_without_is_empty)]
pub trait Sequences: Send + Sync {
    /// How many there are.
    fn len(&self) -> usize;

    /// A sample's shape without its last axis.
    fn frame_shape(&self) -> &[usize];

    /// A sample's length, which is known without reading it.
    fn frames(&self, index: usize) -> usize;

    /// What a sample says.
    fn text(&self, index: usize) -> &str;

    /// A sample's values, in row-major order. Only training gives a chance.
    fn read(&self, index: usize, chance: Option<Chance>) -> Result<Vec<f32>>;

    /// Where a sample is.
    fn place(&self, index: usize) -> Place;

    /// How many were found unusable beforehand, and are not among these.
    fn skipped(&self) -> usize {
        0
    }

    /// Whether reading takes long enough to be worth threads.
    fn is_slow(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::size_class;

    #[test]
    fn classes_are_few_and_waste_under_a_third() {
        assert_eq!([0, 32, 33, 48, 49, 64, 65, 1500].map(size_class), [32, 32, 48, 48, 64, 64, 96, 1536]);
        assert!((32..100_000).all(|frames| (frames..frames * 3 / 2 + 1).contains(&size_class(frames))));
    }
}
