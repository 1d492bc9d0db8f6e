//! A recording as it might also have been: at another pace, with more silence, through another microphone, in noise.

use std::ops::RangeInclusive;

use sextant_graph::{Result, limits};

use super::Powers;
use crate::loader::hash;

/// The most that the pace changes, as a share.
const PACE: f32 = 0.15;
/// The most frames of silence that are added at each end.
const MARGIN: usize = 8;
/// In decibels either way: the level, and the difference between the lowest band and the highest.
const GAIN: f32 = 4.0;
const TILT: f32 = 8.0;
/// In decibels, the noise's level against the loudest frame, and its own tilt. The weakest is below any usual floor.
const NOISE: [f32; 2] = [-75.0, -22.0];
const NOISE_TILT: [f32; 2] = [-20.0, 10.0];

fn from_decibels(decibels: f32) -> f32 {
    10f32.powf(decibels / 10.0)
}

impl Powers {
    /// For powers that are [`Self::relative`]. The sound's own frames stay within `lengths`, and with the silence that is
    /// added they are no more than its end. The result depends only on the seed.
    pub fn varied(&self, seed: u64, lengths: RangeInclusive<usize>) -> Result<Self> {
        let (key, bands) = (hash(seed, 2), self.bands);
        let unit = |counter: u64| (hash(key, counter) >> 40) as f32 / (1 << 24) as f32;
        let between = |counter: u64, [least, most]: [f32; 2]| least + (most - least) * unit(counter);
        let paced = (self.frames as f32 * between(0, [1.0 - PACE, 1.0 + PACE])).round() as usize;
        let paced = paced.max(*lengths.start()).min(*lengths.end()).max(1);
        // Half of the ends stay as they are.
        let margin = |counter: u64| between(counter, [-(MARGIN as f32), MARGIN as f32 + 1.0]) as usize;
        let before = margin(1).min(lengths.end().saturating_sub(paced));
        let frames = (before + paced + margin(2)).min(*lengths.end()).max(paced);

        let slope = |level: f32, tilt: f32| {
            (0..bands).map(|band| from_decibels(level + tilt * (band as f32 / bands as f32 - 0.5))).collect::<Vec<_>>()
        };
        let gains = slope(between(3, [-GAIN, GAIN]), between(4, [-TILT, TILT]));
        let noise = slope(between(5, NOISE), between(6, NOISE_TILT));
        let mut values = limits::filled(frames * bands, 0f32)?;
        for (frame, row) in values.chunks_mut(bands).skip(before).take(paced).enumerate() {
            let nearest = &self.values[(2 * frame + 1) * self.frames / (2 * paced) * bands..];
            row.iter_mut().zip(nearest).zip(&gains).for_each(|((value, power), gain)| *value = power * gain);
        }
        for ((value, level), counter) in values.iter_mut().zip(noise.iter().cycle()).zip(8..) {
            // The square has about the spread of the power of noise in a narrow band, and a mean of a third.
            *value += level * (0.25 + 2.25 * unit(counter).powi(2));
        }
        Ok(Self { values, frames, bands })
    }
}
