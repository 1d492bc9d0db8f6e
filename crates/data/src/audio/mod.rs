//! Recordings, and what a speech model is given of them.
//!
//! A file becomes [`Audio`] of one channel at the file's own rate. An [`Extractor`] brings that to the rate of its
//! [`Settings`] and gives its [`Powers`]. [`Sound`] says where those can be cut, and each piece becomes [`Features`]. In
//! training the powers are varied, and [`Masking`] hides parts of the features.

mod container;
mod decode;
mod features;
mod masking;
mod pauses;
mod resample;
mod settings;
mod variation;

use std::ops::RangeInclusive;

use sextant_graph::{Error, ErrorKind, Result};

pub use features::{Extractor, Features, Powers};
pub use masking::Masking;
pub use pauses::{Cutting, Sound};
pub use settings::{Bands, Settings};

pub use crate::sets::transcripts::Utterance;

/// [`read_transcripts`](crate::read_transcripts) for recordings.
pub fn read_list(list: &std::path::Path) -> Result<Vec<Utterance>> {
    crate::read_transcripts(list, crate::Media::Audio)
}

/// As [`list_images`](crate::list_images), for the files that are named as recordings.
pub fn list_recordings(folder: &std::path::Path) -> Vec<Result<std::path::PathBuf>> {
    let is_recording = |path: &std::path::Path| {
        let kinds = ["wav", "flac", "mp3", "ogg", "oga"];
        path.extension().is_some_and(|end| kinds.iter().any(|kind| end.eq_ignore_ascii_case(kind)))
    };
    crate::folder::list_files(folder, is_recording, "WAV, FLAC, MP3 or Ogg recording")
}

/// In samples a second. The bounds limit the resampler's filter, and what a small file can grow to.
const RATES: RangeInclusive<u32> = 1_000..=768_000;

/// Full scale is 1, but some programs write floats on the scale of 32-bit integers.
const MAX_SAMPLE: f32 = 1e12;

/// One channel of sound, of at least one sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Audio {
    samples: Vec<f32>,
    rate: u32,
    damage: Option<String>,
}

impl Audio {
    /// Samples with a full scale of 1, `rate` of them a second.
    pub fn new(samples: Vec<f32>, rate: u32) -> Result<Self> {
        check_rate(rate)?;
        if samples.is_empty() {
            return Err(Error::invalid("the recording is empty: it has no samples"));
        }
        if let Some(at) = samples.iter().position(|sample| sample.is_nan() || sample.abs() > MAX_SAMPLE) {
            let seconds = at as f64 / f64::from(rate);
            return Err(damaged(format_args!("the sample at {seconds:.3} s is {:e}", samples[at])));
        }
        Ok(Self { samples, rate, damage: None })
    }

    /// With a full scale of 1.
    pub fn samples(&self) -> &[f32] {
        &self.samples
    }

    /// Samples a second.
    pub fn rate(&self) -> u32 {
        self.rate
    }

    /// How long it lasts.
    pub fn seconds(&self) -> f64 {
        self.samples.len() as f64 / f64::from(self.rate)
    }

    /// What was wrong with a file of which only a part could be read.
    pub fn damage(&self) -> Option<&str> {
        self.damage.as_deref()
    }
}

fn check_rate(rate: u32) -> Result<()> {
    if RATES.contains(&rate) {
        return Ok(());
    }
    let message = format!("a sample rate of {rate} Hz is not from {} to {} Hz", RATES.start(), RATES.end());
    Err(Error::new(ErrorKind::Limit, message))
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Format, format!("the recording is damaged: {cause}"))
}
