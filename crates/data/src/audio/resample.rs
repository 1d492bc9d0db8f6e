//! A change of sample rate by a windowed sinc that is centred on each new sample, so that nothing is delayed.
//!
//! With `r` the lower of the two rates, it is flat to 0.45 `r` and takes 90 dB or more from all above 0.5 `r`.

use std::f64::consts::PI;

use sextant_graph::{Result, limits};

use super::{Audio, check_rate};

/// Half the filter's length, in samples at the lower rate.
const REACH: f64 = 80.0;

/// The middle of the transition, as a share of the lower rate.
const CUTOFF: f64 = 0.475;

/// Rates with no large common factor would need a row for each new sample, so their rows are interpolated.
const MAX_PHASES: u64 = 512;

/// Sums that are kept apart, so that the compiler may use vectors.
const LANES: usize = 16;

impl Audio {
    /// The same sound, starting at the same instant, at `rate` samples a second.
    pub fn resampled(&self, rate: u32) -> Result<Self> {
        check_rate(rate)?;
        Ok(Self { samples: resample(&self.samples, self.rate.into(), rate.into())?, rate, damage: self.damage.clone() })
    }
}

fn resample(samples: &[f32], from: u64, to: u64) -> Result<Vec<f32>> {
    if from == to {
        return limits::collected(samples.iter().copied());
    }
    let scale = (to as f64 / from as f64).min(1.0);
    let half = ((REACH / scale).ceil() as usize).next_multiple_of(LANES / 2);
    let phases = (to / common_factor(from, to)).min(MAX_PHASES);
    // Row `p` is for an instant `p / phases` of a sample after tap `half - 1`.
    let weight = |index: usize| {
        let distance = (index % (2 * half) + 1) as f64 - half as f64 - (index / (2 * half)) as f64 / phases as f64;
        (scale * kernel(distance * scale)) as f32
    };
    let table = limits::collected((0..(phases as usize + 1) * 2 * half).map(weight))?;

    let len = usize::try_from((samples.len() as u64 * to).div_ceil(from)).unwrap_or(usize::MAX);
    limits::collected((0..len).map(|index| {
        let instant = index as u64 * from;
        let (after, phase) = ((instant / to) as usize + 1, instant % to * phases);
        let near = &samples[after.saturating_sub(half)..samples.len().min(after + half)];
        let filtered = |row: u64| dot(near, &table[row as usize * 2 * half + half.saturating_sub(after)..]);
        let value = filtered(phase / to);
        match phase % to {
            0 => value,
            rest => value + (filtered(phase / to + 1) - value) * (rest as f32 / to as f32),
        }
    }))
}

/// A sinc under the four-term Blackman-Harris window, at a distance in samples of the lower rate.
fn kernel(distance: f64) -> f64 {
    if distance.abs() >= REACH {
        return 0.0;
    }
    let sinc = if distance == 0.0 { 2.0 * CUTOFF } else { (2.0 * PI * CUTOFF * distance).sin() / (PI * distance) };
    let once = (PI * distance / REACH).cos();
    let twice = 2.0 * once * once - 1.0;
    sinc * (0.35875 + 0.48829 * once + 0.14128 * twice + 0.01168 * (2.0 * twice - 1.0) * once)
}

fn dot(samples: &[f32], weights: &[f32]) -> f32 {
    let (samples_whole, samples_rest) = samples.as_chunks::<LANES>();
    let (weights_whole, weights_rest) = weights[..samples.len()].as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (samples, weights) in samples_whole.iter().zip(weights_whole) {
        sums = std::array::from_fn(|lane| sums[lane] + samples[lane] * weights[lane]);
    }
    samples_rest.iter().zip(weights_rest).map(|(sample, weight)| sample * weight).chain(sums).sum()
}

fn common_factor(first: u64, second: u64) -> u64 {
    if second == 0 { first } else { common_factor(second, first % second) }
}
