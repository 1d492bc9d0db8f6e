//! Prefix beam search, and what it may know of words.

use std::path::PathBuf;

use pyo3::prelude::*;
use sextant::ctc;

use super::Alphabet;
use crate::arrays;
use crate::errors::OrRaise;
use crate::feed::Names;
use crate::records::records;
use crate::waiting::interruptibly;

/// How a `beam_search` goes: it keeps `width` prefixes after each frame, and gives up to `best` results.
///
/// Only the `labels_per_frame` likeliest labels of a frame can extend a prefix. With a `language`, texts that differ
/// only in leading, trailing or repeated spaces are one result.
#[pyclass(module = "sextant.ctc", frozen)]
pub struct Beam(pub ctc::Beam);

#[pymethods]
impl Beam {
    #[new]
    #[pyo3(signature = (width=32, *, best=1, labels_per_frame=32, language=None))]
    fn new(
        #[pyo3(from_py_with = arrays::count)] width: usize,
        #[pyo3(from_py_with = arrays::count)] best: usize,
        labels_per_frame: usize,
        language: Option<&Language>,
    ) -> Self {
        let beam = ctc::Beam::new(width).best(best).labels_per_frame(labels_per_frame);
        Self(language.into_iter().fold(beam, |beam, language| beam.language(&language.0)))
    }
}

/// A word list, a language `model` or both, spelled in an alphabet. Make it once for any number of searches.
///
/// With `words`, only those can be spelled. They are any iterable of words, or the path of a file in which white space
/// parts them. A word that the alphabet lacks a character of is tried in lower case, then in upper case, and else left
/// out with a warning.
#[pyclass(module = "sextant.ctc", frozen)]
pub struct Language(ctc::Language);

#[pymethods]
impl Language {
    #[new]
    #[pyo3(signature = (alphabet, words=None, model=None))]
    fn new(
        py: Python<'_>,
        alphabet: &Alphabet,
        words: Option<&Bound<'_, PyAny>>,
        model: Option<&LanguageModel>,
    ) -> PyResult<Self> {
        let listed = |words: &Bound<'_, PyAny>| match words.extract::<PathBuf>() {
            Ok(path) => interruptibly(py, None, || ctc::read_words(path))?.or_raise(),
            Err(_) => words.extract().map(|Names(words)| words),
        };
        let (alphabet, words) = (alphabet.0.clone(), words.map(listed).transpose()?);
        let model = model.map(|model| model.0.clone());
        let spell = move || ctc::Language::new(&alphabet, words.as_deref(), model.as_ref());
        interruptibly(py, None, spell)?.map(Self).or_raise()
    }
}

/// A back-off n-gram model of words, from an ARPA file of any order, gzipped or not.
///
/// In a search its log probabilities are multiplied by `weight`, and `word_bonus` is added for each word, against the
/// model's liking for short texts.
#[pyclass(module = "sextant.ctc", frozen)]
pub struct LanguageModel(ctc::LanguageModel);

#[pymethods]
impl LanguageModel {
    #[new]
    #[pyo3(signature = (path, *, weight=0.5, word_bonus=1.0))]
    fn new(py: Python<'_>, path: PathBuf, weight: f64, word_bonus: f64) -> PyResult<Self> {
        let model = interruptibly(py, None, || ctc::LanguageModel::open(path))?.or_raise()?;
        Ok(Self(model.weight(weight).word_bonus(word_bonus)))
    }
}

/// The likeliest label sequences of one sample's logits (frames x classes), best first. There are none only if logits
/// of minus infinity rule out all that a word list allows.
#[pyfunction]
#[pyo3(signature = (logits, blank=0, beam=None))]
pub fn beam_search<'py>(
    logits: &Bound<'py, PyAny>,
    #[pyo3(from_py_with = arrays::count)] blank: usize,
    beam: Option<&Beam>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let (py, logits, beam) =
        (logits.py(), arrays::tensor(logits)?, beam.map(|beam| beam.0.clone()).unwrap_or_default());
    let found = interruptibly(py, None, move || ctc::beam_search(&logits, blank, &beam))?.or_raise()?;
    records(py, "Hypothesis", found, |one| (one.labels, one.score, one.acoustic_score))
}
