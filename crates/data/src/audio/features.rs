//! Log spectrograms and log-mel features that do not depend on a recording's level.

use std::f64::consts::TAU;
use std::path::Path;
use std::sync::Arc;

use realfft::{RealFftPlanner, RealToComplex};
use sextant_graph::{Error, Result, limits};

use super::Audio;
use super::settings::{Filter, Normalization, Settings};

/// Sound that spans less is only the dither of 16-bit samples, which is a step either way.
const SILENT_SPAN: f32 = 2.5 / 32768.0;

/// The features of one recording.
#[derive(Clone, Debug, PartialEq)]
pub struct Features {
    /// `[frames, bands]`, row by row.
    pub values: Vec<f32>,
    /// Time steps.
    pub frames: usize,
    /// Values in a frame, from the lowest frequency up.
    pub bands: usize,
}

/// Makes features by one set of settings. Threads may share it.
pub struct Extractor {
    settings: Settings,
    window: Vec<f32>,
    filters: Vec<Filter>,
    transform: Arc<dyn RealToComplex<f32>>,
}

impl Extractor {
    /// Checks the settings, which may come from a damaged model.
    pub fn new(settings: &Settings) -> Result<Self> {
        let filters = settings.filters()?;
        let hann = |index: usize| (0.5 - 0.5 * (TAU * index as f64 / settings.window as f64).cos()) as f32;
        let transform = RealFftPlanner::new().plan_fft_forward(settings.fft);
        Ok(Self { settings: settings.clone(), window: (0..settings.window).map(hann).collect(), filters, transform })
    }

    /// Values in a frame.
    pub fn bands(&self) -> usize {
        self.filters.len()
    }

    /// The features of a file, which errors name.
    pub fn read(&self, path: &Path) -> Result<Features> {
        self.extract(&Audio::open(path)?).map_err(|error| error.in_file(path))
    }

    /// `1 + samples / hop` frames, of the samples at the settings' rate. Silence is an error, as is under one window.
    pub fn extract(&self, audio: &Audio) -> Result<Features> {
        let Settings { rate, window, low, high, floor, normalization, .. } = self.settings;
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
        let resampled = (audio.rate != rate).then(|| audio.resampled(rate)).transpose()?;
        let mut values = self.powers(resampled.as_ref().unwrap_or(audio).samples(), (most - least).recip())?;

        let bands = self.bands();
        let levels = limits::collected(values.chunks(bands).map(|frame| frame.iter().sum::<f32>() / bands as f32))?;
        let loudest = levels.iter().copied().fold(0.0, f32::max);
        if !loudest.is_normal() {
            return Err(Error::invalid(format!("the recording is silent from {low} to {high} Hz")));
        }
        let floor = 10f64.powf(-floor / 10.0) as f32;
        values.iter_mut().for_each(|value| *value = (*value / loudest + floor).ln());
        let heard = limits::collected(levels.iter().map(|level| level / loudest >= floor))?;
        match normalization {
            Normalization::Level => {}
            Normalization::Recording => standardize(&mut values, &heard, 0..bands),
            Normalization::Band => (0..bands).for_each(|band| standardize(&mut values, &heard, band..band + 1)),
        }
        Ok(Features { values, frames: levels.len(), bands })
    }

    /// `gain` keeps the squares within the range of a float.
    fn powers(&self, samples: &[f32], gain: f32) -> Result<Vec<f32>> {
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

/// Scales `bands` of every frame by their mean and deviation in the frames that are `heard`.
fn standardize(values: &mut [f32], heard: &[bool], bands: std::ops::Range<usize>) {
    let width = values.len() / heard.len();
    let counted = values.chunks(width).zip(heard).filter(|(_, heard)| **heard);
    let counted = counted.flat_map(|(frame, _)| &frame[bands.clone()]).copied().map(f64::from);
    let count = counted.clone().count() as f64;
    let mean = counted.clone().sum::<f64>() / count;
    let deviation = (counted.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt().max(1.0);
    for value in values.chunks_mut(width).flat_map(|frame| &mut frame[bands.clone()]) {
        *value = ((f64::from(*value) - mean) / deviation) as f32;
    }
}
