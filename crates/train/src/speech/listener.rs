//! From the spectra of recordings to their text.

use std::ops::Range;
use std::sync::Arc;

use sextant_data::audio::{Audio, Extractor, Powers, Sound};
use sextant_decoding::{Alignment, Alphabet, BeamOptions, Language, Logits, WordSpan, align, beam_search, greedy};
use sextant_graph::{Error, Model, Result, Tensor, limits};

use super::description::{Description, alphabet_of, characters};
use super::network::{self, STRIDE};
use crate::Infer;
use crate::sequences::{Scores, Wiring};

/// What a recording says.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Transcript {
    /// With one space between words. It is empty if none was heard.
    pub text: String,
    /// The words of `text`.
    pub words: Vec<Word>,
    /// The results of a beam search, best first, of which the first is `text`. Without a search there are none.
    pub alternatives: Vec<Alternative>,
}

/// A word, and when the model gave its characters. That is mostly within the time that it was said.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Word {
    /// The word.
    pub text: String,
    /// In seconds from the start of the recording.
    pub start: f64,
    /// In the same way.
    pub end: f64,
    /// From 0 to 1: the geometric mean of its characters' probabilities.
    pub confidence: f64,
}

/// One result of a beam search.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Alternative {
    /// The whole recording's.
    pub text: String,
    /// Its log probability, with that of any language model.
    pub score: f64,
}

/// A beam search, in [`Listener::alphabet`].
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Search {
    pub options: BeamOptions,
    pub language: Option<Arc<Language>>,
}

/// The logits of a recording's pieces, one after another, with a frame between two that can only part words.
pub struct Heard {
    pub scores: Scores,
    /// Each piece's first frame in the scores, and its frames in the recording.
    pieces: Vec<(usize, Range<usize>)>,
}

/// A recogniser, but for the device that runs its network.
pub struct Listener {
    model: Arc<Model>,
    pub(super) wiring: Wiring,
    pub(super) extractor: Arc<Extractor>,
    description: Description,
    alphabet: Alphabet,
    /// Without words or a model, but so that texts which differ only in spaces are one result.
    plain: Language,
}

impl Listener {
    /// It is an error if the model is no recogniser.
    pub fn new(model: Arc<Model>) -> Result<Self> {
        let (description, own) = (Description::of(&model)?, alphabet_of(&model)?);
        let space = (own.space().is_none() && !own.is_unspaced()).then_some(' ');
        let alphabet = Alphabet::new(&characters(&own).chain(space).collect::<String>(), 0)?;
        let (extractor, plain) =
            (Arc::new(Extractor::new(&description.features)?), Language::new(&alphabet, None, None)?);
        Ok(Self { wiring: network::wiring(&model)?, model, extractor, description, alphabet, plain })
    }

    /// The network's, with a space after it if the network learnt only single words. That space is written at pauses.
    pub fn alphabet(&self) -> &Alphabet {
        &self.alphabet
    }

    /// Greedily, unless there is a search.
    pub fn transcribe(&self, infer: &mut Infer<'_>, audio: &Audio, search: Option<&Search>) -> Result<Transcript> {
        let heard = self.hear(infer, &[Arc::new(self.extractor.powers(audio)?)])?;
        let mut transcript = self.decode(&heard[0], search)?;
        transcript.words.iter_mut().for_each(|word| word.end = word.end.min(audio.seconds()));
        Ok(transcript)
    }

    /// For each recording.
    pub(super) fn hear(&self, infer: &mut Infer<'_>, recordings: &[Arc<Powers>]) -> Result<Vec<Heard>> {
        let (mut cuts, mut samples) = (Vec::new(), Vec::new());
        for powers in recordings {
            let pieces = Sound::of(powers)?.pieces(self.description.cutting);
            for piece in &pieces {
                let features = self.extractor.features(powers.relative(piece.clone())?);
                samples.push(Tensor::new(&[features.bands, features.frames], features.by_band()?)?);
            }
            cuts.push(pieces);
        }
        let mut scores = self.wiring.scores(infer, &self.model, &samples)?.into_iter();
        cuts.into_iter().map(|pieces| self.joined(pieces.into_iter().zip(&mut scores).collect())).collect()
    }

    fn joined(&self, parts: Vec<(Range<usize>, Scores)>) -> Result<Heard> {
        let (classes, own) = (self.alphabet.classes(), self.model.labels.len());
        if let Some((_, Scores { classes, .. })) = parts.iter().find(|(_, scores)| scores.classes != own) {
            return Err(Error::invalid(format!("the recogniser has {classes} classes, but {own} labels")));
        }
        let frames = parts.iter().map(|(_, scores)| scores.values.len() / own + 1).sum::<usize>().saturating_sub(1);
        let mut values = limits::filled(frames.saturating_mul(classes), f32::NEG_INFINITY)?;
        let (mut pieces, mut first, space) =
            (Vec::new(), 0, self.alphabet.space().filter(|_| !self.alphabet.is_unspaced()));
        for (piece, scores) in parts {
            let mut rows = values[first * classes..].chunks_mut(classes);
            scores.values.chunks(own).zip(&mut rows).for_each(|(from, to)| to[..own].copy_from_slice(from));
            if let Some(between) = rows.next() {
                between[space.unwrap_or(self.alphabet.blank())] = 0.0;
            }
            pieces.push((first, piece));
            first += scores.values.len() / own + 1;
        }
        Ok(Heard { scores: Scores { values, classes }, pieces })
    }

    pub(super) fn decode(&self, heard: &Heard, search: Option<&Search>) -> Result<Transcript> {
        let logits = Logits::new(&heard.scores.values, heard.scores.classes, self.alphabet.blank())?;
        let Some(Search { options, language }) = search else { return self.transcript(heard, &greedy(&logits)) };
        let found = beam_search(&logits, Some(language.as_deref().unwrap_or(&self.plain)), *options)?;
        let Some(best) = found.first() else { return Ok(Transcript::default()) };
        let mut transcript = self.transcript(heard, &self.aligned(&logits, heard, &best.labels)?)?;
        for one in &found {
            transcript.alternatives.push(Alternative { text: self.alphabet.decode(&one.labels)?, score: one.score });
        }
        Ok(transcript)
    }

    /// A search leaves out the space between two pieces if one of them has no word, so that frame may be a blank here.
    fn aligned(&self, logits: &Logits<'_>, heard: &Heard, labels: &[usize]) -> Result<Alignment> {
        let (classes, blank) = (logits.classes(), logits.blank());
        let mut values = limits::collected(heard.scores.values.iter().copied())?;
        heard.pieces.iter().skip(1).for_each(|(first, _)| values[(first - 1) * classes + blank] = 0.0);
        align(&Logits::new(&values, classes, blank)?, labels)
    }

    fn transcript(&self, heard: &Heard, path: &Alignment) -> Result<Transcript> {
        let settings = &self.description.features;
        let seconds = |frame: usize, past: usize| {
            let (first, piece) = &heard.pieces[heard.pieces.partition_point(|(first, _)| *first <= frame) - 1];
            let at = piece.end.min(piece.start + (frame - first + past) * STRIDE);
            (at * settings.hop) as f64 / f64::from(settings.rate)
        };
        let word = |WordSpan { text, frames, score, .. }: WordSpan| Word {
            text,
            start: seconds(frames.start, 0),
            end: seconds(frames.end - 1, 1),
            confidence: score.exp(),
        };
        let words = path.words(&self.alphabet)?.into_iter().map(word).collect();
        Ok(Transcript { text: self.alphabet.decode(&path.labels())?, words, alternatives: Vec::new() })
    }
}
