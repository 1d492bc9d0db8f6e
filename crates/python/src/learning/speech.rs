//! Speech to text.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use sextant::Tensor;
use sextant::speech::{self, Features, Trainer};

use super::arguments::{Arguments, arguments, checked, choice, with};
use super::records::Record;
use super::run::TrainingRun;
use super::series::Vector;
use super::settings::made;
use super::trainer::{Snapshot, chosen_or};
use crate::arrays;
use crate::ctc::{Alphabet, Beam};
use crate::device::chosen;
use crate::errors::OrRaise;
use crate::waiting::{abandonably, briefly, interruptibly};

enum Recording {
    Audio(Arc<speech::Audio>),
    File(PathBuf),
}

arguments! {
    Features: "'mel' or 'spectrogram'",
        |value| choice(value, &[("mel", Features::Mel), ("spectrogram", Features::Spectrogram)]);
    Recording: "a path or an Audio, such as Audio.from_samples(samples, rate)", |value| match value.cast::<Audio>() {
        Ok(audio) => Ok(Recording::Audio(audio.get().0.clone())),
        Err(_) => PathBuf::read(value).map(Recording::File),
    };
}

/// One channel of sound, at its own sample rate.
#[pyclass(module = "sextant.speech", frozen)]
pub struct Audio(Arc<speech::Audio>);

impl Audio {
    fn of(py: Python<'_>, make: impl FnOnce() -> sextant::Result<speech::Audio> + Send + 'static) -> PyResult<Self> {
        Ok(Self(Arc::new(interruptibly(py, None, make)?.or_raise()?)))
    }
}

#[pymethods]
impl Audio {
    /// Reads WAV, FLAC, MP3 or Ogg Vorbis, and mixes its channels. A file that is cut short gives its start, with a
    /// warning.
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Self::of(py, || speech::Audio::open(path))
    }

    /// As `open`, from a file's contents.
    #[staticmethod]
    fn decode(py: Python<'_>, data: &[u8]) -> PyResult<Self> {
        let data = data.to_vec();
        Self::of(py, move || speech::Audio::decode(&data))
    }

    /// From the samples of one channel, `rate` of them a second. Full scale is 1, but a larger one serves as well, so
    /// signed integers need no scaling.
    #[staticmethod]
    fn from_samples(samples: &Bound<'_, PyAny>, rate: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, Vector(samples), rate) = (rate.py(), checked("`samples`", samples)?, checked("`rate`", rate)?);
        Self::of(py, move || speech::Audio::from_samples(samples.to_f32()?.values()?.to_vec(), rate))
    }

    /// A copy of the samples.
    #[getter]
    fn samples<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let samples = self.0.samples();
        arrays::array(py, Tensor::new(&[samples.len()], samples.to_vec()).or_raise()?)
    }

    /// The samples in a second.
    #[getter]
    fn rate(&self) -> u32 {
        self.0.rate()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// A model that `speech.Trainer` made, on a device: by default the model's own. Threads may share it.
///
/// It takes the likeliest character of each frame, unless `beam` asks for a search.
#[pyclass(module = "sextant.speech", frozen)]
pub struct Recognizer(Arc<speech::Recognizer>);

#[pymethods]
impl Recognizer {
    #[new]
    #[pyo3(signature = (model, device = None, *, beam = None))]
    fn new(
        model: &Bound<'_, PyAny>,
        device: Option<&Bound<'_, PyAny>>,
        beam: Option<&Bound<'_, Beam>>,
    ) -> PyResult<Self> {
        let (py, Snapshot(model, placed)) = (model.py(), checked("`model`", model)?);
        let (device, beam) = (chosen_or(py, device, placed)?, beam.map(|beam| beam.borrow().0.clone()));
        let recognizer = briefly(py, || speech::Recognizer::new(&model, &device))?.or_raise()?;
        Ok(Self(Arc::new(beam.into_iter().fold(recognizer, speech::Recognizer::beam))))
    }

    /// What it can write, and what a `ctc.Language` for it is spelled in. That of a model which learnt single words has
    /// a space added, which is written at pauses.
    #[getter]
    fn alphabet(&self) -> Alphabet {
        Alphabet(self.0.alphabet())
    }

    /// The `Transcript` of an `Audio` or a file, of any length. One that is silent, or shorter than a frame, is an
    /// error.
    fn transcribe<'py>(&self, audio: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (recognizer, recording) = (self.0.clone(), checked("`audio`", audio)?);
        let transcribe = move || match recording {
            Recording::Audio(audio) => recognizer.transcribe(&audio),
            Recording::File(path) => recognizer.transcribe(&speech::Audio::open(path)?),
        };
        interruptibly(audio.py(), None, transcribe)?.or_raise()?.record(audio.py())
    }

    /// The `Evaluation` on a list of recordings and transcripts, with its `cer` and `wer`. A recording that cannot be
    /// read is named in a warning, skipped and counted.
    fn test<'py>(&self, py: Python<'py>, list: PathBuf) -> PyResult<Bound<'py, PyAny>> {
        let recognizer = self.0.clone();
        abandonably(py, move |caller| recognizer.test_with(list, |_, _| caller.end_if_gone()))?.or_raise()?.record(py)
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

pub fn trainer(given: &Arguments<'_>) -> PyResult<Trainer> {
    let trainer = Trainer::new(given.required::<PathBuf>("list")?);
    let trainer = with!(given, trainer, test_data: PathBuf, weights: PathBuf, epochs, batch_size, learning_rate, seed);
    let trainer = with!(given, trainer, features, conv_layers, conv_channels, conv_2d, rnn_layers, rnn_size);
    Ok(with!(given, trainer, cache_bytes, output: PathBuf, checkpoint_interval, resume))
}

#[pyfunction]
pub fn start_speech(trainer: &Bound<'_, PyAny>, device: Option<&Bound<'_, PyAny>>) -> PyResult<TrainingRun> {
    let (py, trainer) = (trainer.py(), made::<Trainer>(trainer)?);
    let device = chosen(py, device)?;
    TrainingRun::start(py, move |stop, caller| trainer.stop_flag(stop).start_with(&device, |_, _| caller.end_if_gone()))
}
