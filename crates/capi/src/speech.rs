//! Speech to text.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use sextant::speech::{Audio, Recognizer};

use crate::arguments::{array, required, room_for};
use crate::ctc::{sextant_alphabet, sextant_beam};
use crate::error::{Result, guard, sextant_status};
use crate::model::sextant_model;
use crate::ownership::give;

/// A speech model, ready to transcribe.
pub struct sextant_recognizer(Option<Recognizer>);

impl sextant_recognizer {
    /// It is absent only while `Recognizer::beam` has it.
    fn get(this: Option<&Self>) -> Result<&Recognizer> {
        required(this.and_then(|this| this.0.as_ref()), "recognizer")
    }
}

/// A word, and when the model gave its characters. That is mostly within the time that it was said.
#[repr(C)]
pub struct sextant_word {
    /// The word.
    pub text: *const c_char,
    /// In seconds from the start of the recording.
    pub start: f64,
    /// In the same way.
    pub end: f64,
    /// From 0 to 1: the geometric mean of its characters' probabilities.
    pub confidence: f64,
}

/// One result of a recogniser's beam search.
#[repr(C)]
pub struct sextant_alternative {
    /// The whole recording's.
    pub text: *const c_char,
    /// Its log probability, with that of any language model.
    pub score: f64,
}

/// What a recording says.
#[repr(C)]
pub struct sextant_transcript {
    /// With one space between words. It is empty if none was heard.
    pub text: *const c_char,
    /// The length of `words`.
    pub word_count: usize,
    /// The words of `text`.
    pub words: *const *const sextant_word,
    /// The length of `alternatives`, which is 0 without a beam.
    pub alternative_count: usize,
    /// The results of the beam search, best first, of which the first is `text`.
    pub alternatives: *const *const sextant_alternative,
}

/// Makes a recogniser, on the model's device, of a model that `sextant speech train` made. It takes the likeliest
/// character of each frame.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_recognizer_new(
    model: Option<&sextant_model>,
    recognizer: Option<&mut MaybeUninit<*mut sextant_recognizer>>,
) -> sextant_status {
    give(recognizer, "recognizer", |_| {
        let instance = &required(model, "model")?.0;
        Ok(sextant_recognizer(Some(Recognizer::new(instance.model(), instance.device())?)))
    })
}

/// Gives what the recogniser can write, for sextant_beam_load_language().
#[unsafe(no_mangle)]
pub extern "C" fn sextant_recognizer_alphabet(
    recognizer: Option<&sextant_recognizer>,
    alphabet: Option<&mut MaybeUninit<*mut sextant_alphabet>>,
) -> sextant_status {
    give(alphabet, "alphabet", |_| Ok(sextant_alphabet(sextant_recognizer::get(recognizer)?.alphabet())))
}

/// Makes the recogniser search with a copy of `beam`.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_recognizer_set_beam(
    recognizer: Option<&mut sextant_recognizer>,
    beam: Option<&sextant_beam>,
) -> sextant_status {
    guard(|| {
        let (recognizer, beam) = (&mut required(recognizer, "recognizer")?.0, required(beam, "beam")?.0.clone());
        *recognizer = recognizer.take().map(|recognizer| recognizer.beam(beam));
        Ok(())
    })
}

/// Transcribes `count` samples of one channel, `rate` of them a second. Full scale is 1, but a larger one serves as
/// well. A recording that is silent, or shorter than a frame, is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sextant_recognizer_transcribe(
    recognizer: Option<&sextant_recognizer>,
    samples: *const f32,
    count: usize,
    rate: u32,
    transcript: Option<&mut MaybeUninit<*mut sextant_transcript>>,
) -> sextant_status {
    give(transcript, "transcript", |arena| {
        let recognizer = sextant_recognizer::get(recognizer)?;
        // SAFETY: it is null or an array of that count.
        let (samples, mut copy) = (unsafe { array(samples, count, "samples") }?, room_for(count, "samples")?);
        copy.extend_from_slice(samples);
        let found = recognizer.transcribe(&Audio::from_samples(copy, rate)?)?;
        Ok(sextant_transcript {
            text: arena.text(&found.text),
            word_count: found.words.len(),
            words: arena.list(&found.words, |arena, word| sextant_word {
                text: arena.text(&word.text),
                start: word.start,
                end: word.end,
                confidence: word.confidence,
            }),
            alternative_count: found.alternatives.len(),
            alternatives: arena.list(&found.alternatives, |arena, other| sextant_alternative {
                text: arena.text(&other.text),
                score: other.score,
            }),
        })
    })
}
