//! What a model stores of how its features are made. These names and their meanings never change.

use serde::{Deserialize, Serialize};
use sextant_graph::{Error, Result, limits};

use super::check_rate;

const MAX_BANDS: usize = 1024;
const MAX_FLOOR: f64 = 200.0;

/// How sound becomes features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The samples a second that a recording is brought to.
    pub rate: u32,
    /// The samples in a frame, which loses its mean and is then weighted by a periodic Hann window.
    pub window: usize,
    /// The length that a frame is padded to for its Fourier transform.
    pub fft: usize,
    /// Frame `i` is centred on sample `i * hop`.
    pub hop: usize,
    /// How the power spectrum is summed.
    pub bands: Bands,
    /// The lowest frequency, in Hz.
    pub low: f64,
    /// The highest frequency, in Hz.
    pub high: f64,
    /// The power that counts as 1 before the logarithm, in decibels below the mean band of the loudest frame.
    pub floor: f64,
}

/// The values of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bands {
    /// Each frequency of the transform that is in the range: a spectrogram.
    Linear,
    /// So many triangles of height 1, evenly spaced on HTK's mel scale.
    Mel(usize),
}

/// The weights of a run of frequencies of the transform.
pub(super) struct Filter {
    pub(super) first: usize,
    pub(super) weights: Vec<f32>,
}

impl Settings {
    /// 40 mel bands of 25 ms every 10 ms. They leave out hum, and the top tenth, where resamplers and encoders differ.
    pub fn speech(rate: u32) -> Self {
        let window = rate as usize / 40;
        Self {
            rate,
            window,
            fft: window.next_power_of_two(),
            hop: rate as usize / 100,
            bands: Bands::Mel(40),
            low: 60.0,
            high: f64::from(rate) * 9.0 / 20.0,
            floor: 50.0,
        }
    }

    fn check(&self) -> Result<()> {
        check_rate(self.rate)?;
        let Self { window, fft, hop, low, high, floor, .. } = *self;
        let (highest, longest) = (f64::from(self.rate) / 2.0, limits::MAX_WINDOW);
        let fault = if window < 2 || window > fft || fft > longest {
            format!("a window of {window} and an FFT of {fft} samples must be in that order, from 2 to {longest}")
        } else if !(1..=window).contains(&hop) {
            format!("a hop of {hop} samples is not from 1 to the window's {window}")
        } else if !(0.0 <= low && low < high && high <= highest) {
            format!("{low} to {high} Hz is not a range within 0 to {highest} Hz")
        } else if !(floor > 0.0 && floor <= MAX_FLOOR) {
            format!("a floor of {floor} dB is not above 0 and at most {MAX_FLOOR}")
        } else if matches!(self.bands, Bands::Mel(count) if !(1..=MAX_BANDS).contains(&count)) {
            format!("there must be from 1 to {MAX_BANDS} mel bands")
        } else {
            return Ok(());
        };
        Err(Error::invalid(fault).prefixed("audio features: "))
    }

    /// One for each band, if the settings are valid.
    pub(super) fn filters(&self) -> Result<Vec<Filter>> {
        self.check()?;
        let hertz = |bin: usize| bin as f64 * f64::from(self.rate) / self.fft as f64;
        let bins = 0..=self.fft / 2;
        let filters: Option<Vec<_>> = match self.bands {
            Bands::Linear => {
                let within = bins.filter(|&bin| (self.low..=self.high).contains(&hertz(bin)));
                Some(within.map(|first| Filter { first, weights: vec![1.0] }).collect())
            }
            Bands::Mel(count) => {
                let ratio = (700.0 + self.high) / (700.0 + self.low);
                let edge = |index: usize| (700.0 + self.low) * ratio.powf(index as f64 / (count + 1) as f64) - 700.0;
                let triangle = |band: usize| {
                    let [left, peak, right] = [band, band + 1, band + 2].map(edge);
                    let weight = |bin| ((hertz(bin) - left) / (peak - left)).min((right - hertz(bin)) / (right - peak));
                    let first = bins.clone().find(|&bin| weight(bin) > 0.0)?;
                    let weights = (first..=*bins.end()).map(weight).take_while(|&weight| weight > 0.0);
                    Some(Filter { first, weights: weights.map(|weight| weight as f32).collect() })
                };
                (0..count).map(triangle).collect()
            }
        };
        filters.filter(|filters| !filters.is_empty()).ok_or_else(|| {
            Error::invalid(format!("audio features: a band holds no frequency of an FFT of {} samples", self.fft))
                .with_help("use fewer bands, a wider range or a longer FFT")
        })
    }
}
