//! Transcribing and testing.

use std::fmt;
use std::path::Path;

use sextant_train::speech::{self, Listener, Search};

use super::{Audio, Transcript};
use crate::ctc::{Alphabet, Beam};
use crate::{Device, Evaluation, Instance, Model, Result};

/// A speech model on a device. Threads may share it.
///
/// ```no_run
/// # use sextant::ctc::{Beam, Language, LanguageModel};
/// # use sextant::speech::{Audio, Recognizer};
/// # fn hear(recognizer: Recognizer, samples: Vec<f32>) -> sextant::Result<()> {
/// let language = Language::new(&recognizer.alphabet(), None, Some(&LanguageModel::open("3gram.arpa")?))?;
/// let recognizer = recognizer.beam(Beam::new(64).language(&language));
/// for word in recognizer.transcribe(&Audio::from_samples(samples, 48_000)?)?.words {
///     println!("{:.2} {}", word.start, word.text);
/// }
/// # Ok(()) }
/// ```
pub struct Recognizer {
    listener: Listener,
    instance: Instance,
    search: Option<Search>,
}

impl Recognizer {
    /// For a model that [`Trainer`](super::Trainer) made. It takes the likeliest character of each frame.
    pub fn new(model: &Model, device: &Device) -> Result<Self> {
        Ok(Self { listener: Listener::new(model.graph.clone())?, instance: model.on(device), search: None })
    }

    /// With this search instead.
    #[must_use]
    pub fn beam(self, beam: Beam) -> Self {
        Self { search: Some(Search { options: beam.options, language: beam.language.map(|it| it.0) }), ..self }
    }

    /// What it can write, and what a [`Language`](crate::ctc::Language) for it is spelled in. That of a model which
    /// learnt single words has a space added, which is written at pauses.
    pub fn alphabet(&self) -> Alphabet {
        Alphabet(self.listener.alphabet().clone())
    }

    /// The text of a recording of any length. One that is silent, or shorter than a frame, is an error.
    pub fn transcribe(&self, audio: &Audio) -> Result<Transcript> {
        let (runtime, search) = (&self.instance.runtime, self.search.as_ref());
        self.listener.transcribe(&mut |_, inputs, wanted| runtime.run(inputs, wanted), &audio.0, search)
    }

    /// The character and word error on a list of recordings and transcripts. A recording that cannot be read is named
    /// in a warning, skipped and counted.
    pub fn test(&self, list: impl AsRef<Path>) -> Result<Evaluation> {
        self.test_with(list, |_, _| ())
    }

    /// As [`Self::test`], telling `progress` the recordings so far and in all.
    pub fn test_with(&self, list: impl AsRef<Path>, mut progress: impl FnMut(usize, usize)) -> Result<Evaluation> {
        let (Self { listener, instance, search }, list) = (self, list.as_ref());
        let runtime = &instance.runtime;
        speech::test(listener, list, search.as_ref(), &mut |_, given, wanted| runtime.run(given, wanted), &mut progress)
    }
}

impl fmt::Debug for Recognizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recognizer(on {})", self.instance.device().id())
    }
}
