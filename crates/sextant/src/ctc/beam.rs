//! Prefix beam search, and what it may know of words.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use sextant_decoding::{self as decoding, BeamOptions, NgramModel, Weights};

use super::paths::with_sample;
use super::{Alphabet, Hypothesis};
use crate::{Result, Tensor};

/// The likeliest label sequences of one sample's logits (frames x classes), best first. There are none only if logits
/// of minus infinity rule out all that a word list allows.
///
/// ```no_run
/// # use sextant::ctc::{self, Alphabet, Beam, Language, LanguageModel};
/// # fn decode(logits: &sextant::Tensor, alphabet: &Alphabet) -> sextant::Result<()> {
/// let model = LanguageModel::open("3gram.arpa.gz")?.weight(0.7);
/// let language = Language::new(alphabet, Some(&ctc::read_words("words.txt")?), Some(&model))?;
/// for found in ctc::beam_search(logits, alphabet.blank(), &Beam::new(64).best(3).language(&language))? {
///     println!("{:.2} {}", found.score, alphabet.decode(&found.labels)?);
/// }
/// # Ok(()) }
/// ```
pub fn beam_search(logits: &Tensor, blank: usize, beam: &Beam) -> Result<Vec<Hypothesis>> {
    let language = beam.language.as_ref().map(|language| &*language.0);
    with_sample(logits, blank, |logits| decoding::beam_search(logits, language, beam.options))
}

/// How a [`beam_search`] goes.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Beam {
    pub(crate) options: BeamOptions,
    pub(crate) language: Option<Language>,
}

impl Beam {
    /// Keeping this many prefixes after each frame, and giving the best result. The default is 32.
    pub fn new(width: usize) -> Self {
        Self { options: BeamOptions { width, ..BeamOptions::default() }, language: None }
    }

    /// Giving up to this many results, and at most as many as it keeps.
    pub fn best(mut self, count: usize) -> Self {
        self.options.best = count;
        self
    }

    /// With this many of each frame's likeliest labels able to extend a prefix, instead of 32.
    pub fn labels_per_frame(mut self, count: usize) -> Self {
        self.options.labels_per_frame = count;
        self
    }

    /// With a word list or a language model. Texts that differ only in leading, trailing or repeated spaces are then
    /// one result.
    pub fn language(self, language: &Language) -> Self {
        Self { language: Some(language.clone()), ..self }
    }
}

/// A word list, a language model or both, spelled in an alphabet. Make it once for any number of searches; clones are
/// cheap.
#[derive(Clone)]
pub struct Language(pub(crate) Arc<decoding::Language>);

impl Language {
    /// With `words`, only those can be spelled. A word that the alphabet lacks a character of is tried in lower case,
    /// then in upper case, and else left out with a warning.
    pub fn new(alphabet: &Alphabet, words: Option<&[String]>, model: Option<&LanguageModel>) -> Result<Self> {
        let model = model.map(|model| (model.ngrams.clone(), model.weights));
        let language = decoding::Language::new(&alphabet.0, words, model)?;
        if let all @ [first, ..] = language.unspellable() {
            tracing::warn!("the alphabet cannot spell {} of the listed words, such as `{first}`", all.len());
        }
        Ok(Self(Arc::new(language)))
    }
}

impl fmt::Debug for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Language").finish_non_exhaustive()
    }
}

/// A back-off n-gram model of words, and how much it counts in a search. Clones share the n-grams.
#[derive(Clone)]
#[must_use]
pub struct LanguageModel {
    ngrams: Arc<NgramModel>,
    weights: Weights,
}

impl LanguageModel {
    /// Reads an ARPA file of any order, gzipped or not.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { ngrams: Arc::new(NgramModel::read(path.as_ref())?), weights: Weights::default() })
    }

    /// With its log probabilities multiplied by this, instead of 0.5.
    pub fn weight(mut self, weight: f64) -> Self {
        self.weights.model = weight;
        self
    }

    /// With this added for each word, instead of 1, against the model's liking for short texts.
    pub fn word_bonus(mut self, bonus: f64) -> Self {
        self.weights.word_bonus = bonus;
        self
    }
}

impl fmt::Debug for LanguageModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LanguageModel(order {})", self.ngrams.order())
    }
}

/// Reads a word list, in which white space parts words. What follows a tab on a line, such as a count, is ignored.
pub fn read_words(path: impl AsRef<Path>) -> Result<Vec<String>> {
    decoding::read_words(path.as_ref())
}
