//! Log spectrograms and log-mel features that do not depend on a recording's level.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::{Arc, Once};

use realfft::{RealFftPlanner, RealToComplex};
use sextant_graph::{Error, Result, limits};

use super::Audio;
use super::settings::{Filter, Settings};

/// Sound that spans less is only the dither of 16-bit samples, which is a step either way.
const SILENT_SPAN: f32 = 2.5 / 32768.0;

/// The power in each band of each frame, on any scale.
#[derive(Clone, Debug, PartialEq)]
pub struct Powers {
    /// `[frames, bands]`, row by row.
    pub values: Vec<f32>,
    /// Time steps.
    pub frames: usize,
    /// Values in a frame, from the lowest frequency up.
    pub bands: usize,
}

impl Powers {
    /// The mean band of each of these frames.
    pub(super) fn levels(&self, frames: Range<usize>) -> impl ExactSizeIterator<Item = f32> {
        let rows = self.values[frames.start * self.bands..frames.end * self.bands].chunks(self.bands);
        rows.map(|row| row.iter().sum::<f32>() / self.bands as f32)
    }

    fn loudest(&self, frames: Range<usize>) -> f32 {
        self.levels(frames).fold(0.0, f32::max)
    }

    /// These frames, scaled so that the mean band of their loudest is 1.
    pub fn relative(&self, frames: Range<usize>) -> Result<Self> {
        let loudest = self.loudest(frames.clone()).max(f32::MIN_POSITIVE);
        let values = &self.values[frames.start * self.bands..frames.end * self.bands];
        let values = limits::collected(values.iter().map(|value| value / loudest))?;
        Ok(Self { values, frames: frames.len(), bands: self.bands })
    }
}

/// What a model is given of one stretch of sound.
#[derive(Clone, Debug, PartialEq)]
pub struct Features {
    /// `[frames, bands]`, row by row.
    pub values: Vec<f32>,
    /// Time steps.
    pub frames: usize,
    /// Values in a frame, from the lowest frequency up.
    pub bands: usize,
}

impl Features {
    /// As `[bands, frames]`, which convolutions take.
    pub fn by_band(&self) -> Result<Vec<f32>> {
        let mut turned = limits::reserved(self.values.len())?;
        (0..self.bands).for_each(|band| turned.extend(self.values[band..].iter().step_by(self.bands)));
        Ok(turned)
    }
}

/// Makes features by one set of settings. Threads may share it.
pub struct Extractor {
    settings: Settings,
    window: Vec<f32>,
    filters: Vec<Filter>,
    transform: Arc<dyn RealToComplex<f32>>,
    low_rate_warning: Once,
}

impl Extractor {
    /// Checks the settings, which may come from a damaged model.
    pub fn new(settings: &Settings) -> Result<Self> {
        let filters = settings.filters()?;
        let hann = |index: usize| (0.5 - 0.5 * (TAU * index as f64 / settings.window as f64).cos()) as f32;
        let transform = RealFftPlanner::new().plan_fft_forward(settings.fft);
        Ok(Self {
            settings: settings.clone(),
            window: (0..settings.window).map(hann).collect(),
            filters,
            transform,
            low_rate_warning: Once::new(),
        })
    }

    /// Values in a frame.
    pub fn bands(&self) -> usize {
        self.filters.len()
    }

    /// `1 + samples / hop` frames, of the samples at the settings' rate. Silence is an error, as is under one window.
    pub fn powers(&self, audio: &Audio) -> Result<Powers> {
        let Settings { rate, window, low, high, .. } = self.settings;
        let needed = window as f64 / f64::from(rate);
        if audio.seconds() < needed {
            let (lasts, needed) = (1e3 * audio.seconds(), 1e3 * needed);
            let message =
                format!("the recording is too short: it lasts {lasts:.1} ms, and a frame takes {needed:.1} ms");
            return Err(Error::invalid(message));
        }
        let widen = |(least, most): (f32, f32), &sample: &f32| (least.min(sample), most.max(sample));
        let (least, most) = audio.samples.iter().fold((f32::MAX, f32::MIN), widen);
        if most - least < SILENT_SPAN {
            return Err(Error::invalid("the recording is silent").with_help("check that the microphone was not muted"));
        }
        if audio.rate < rate / 4 * 3 {
            let given = audio.rate;
            self.low_rate_warning.call_once(|| {
                tracing::warn!(
                    "a recording has {given} Hz, but the features are of {rate} Hz, so expect more mistakes"
                );
            });
        }
        let resampled = (audio.rate != rate).then(|| audio.resampled(rate)).transpose()?;
        let values = self.spectra(resampled.as_ref().unwrap_or(audio).samples(), (most - least).recip())?;
        let powers = Powers { frames: values.len() / self.bands(), bands: self.bands(), values };
        if !powers.loudest(0..powers.frames).is_normal() {
            return Err(Error::invalid(format!("the recording is silent from {low} to {high} Hz")));
        }
        Ok(powers)
    }

    /// `ln(1 + power / floor) / 4`, of powers that are [`Powers::relative`]. So silence is 0, as padding is.
    pub fn features(&self, Powers { mut values, frames, bands }: Powers) -> Features {
        let gain = 10f64.powf(self.settings.floor / 10.0) as f32;
        values.iter_mut().for_each(|value| *value = (1.0 + *value * gain).ln() / 4.0);
        Features { values, frames, bands }
    }

    /// `gain` keeps the squares within the range of a float.
    fn spectra(&self, samples: &[f32], gain: f32) -> Result<Vec<f32>> {
        let Settings { window, hop, .. } = self.settings;
        let frames = 1 + samples.len() / hop;
        let mut powers = limits::reserved(frames.saturating_mul(self.bands()))?;
        let (mut frame, mut spectrum) = (self.transform.make_input_vec(), self.transform.make_output_vec());
        let mut scratch = self.transform.make_scratch_vec();
        for centre in (0..frames).map(|index| index * hop) {
            let within = &samples[centre.saturating_sub(window / 2)..samples.len().min(centre + window.div_ceil(2))];
            let mean = (within.iter().copied().map(f64::from).sum::<f64>() / within.len() as f64) as f32;
            frame.fill(0.0);
            let slots = frame.iter_mut().zip(&self.window).skip((window / 2).saturating_sub(centre));
            slots.zip(within).for_each(|((slot, weight), sample)| *slot = (sample - mean) * gain * weight);
            let transformed = self.transform.process_with_scratch(&mut frame, &mut spectrum, &mut scratch);
            transformed.expect("the transform made its own buffers");
            powers.extend(self.filters.iter().map(|Filter { first, weights }| {
                weights.iter().zip(&spectrum[*first..]).map(|(weight, bin)| weight * bin.norm_sqr()).sum::<f32>()
            }));
        }
        Ok(powers)
    }
}
