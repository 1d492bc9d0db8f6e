//! A recording.

use std::fmt;
use std::path::Path;

use sextant_data::audio;
use sextant_graph::limits;

use crate::Result;

/// One channel of sound, at its own sample rate.
#[derive(Clone)]
pub struct Audio(pub(super) audio::Audio);

impl Audio {
    /// Reads WAV, FLAC, MP3 or Ogg Vorbis, and mixes its channels. A file that is cut short gives its start, with a
    /// warning.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(audio::Audio::open(path.as_ref())?))
    }

    /// As [`Self::open`], from a file's contents.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(Self(audio::Audio::decode(limits::collected(bytes.iter().copied())?)?))
    }

    /// From the samples of one channel, `rate` of them a second. Full scale is 1, but a larger one serves as well.
    pub fn from_samples(samples: Vec<f32>, rate: u32) -> Result<Self> {
        Ok(Self(audio::Audio::new(samples, rate)?))
    }

    /// The samples.
    pub fn samples(&self) -> &[f32] {
        self.0.samples()
    }

    /// The samples in a second.
    pub fn rate(&self) -> u32 {
        self.0.rate()
    }
}

impl fmt::Debug for Audio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Audio({:.2} s at {} Hz)", self.0.seconds(), self.rate())
    }
}
