//! Between labels and text.

use pyo3::prelude::*;
use pyo3::types::PyString;
use sextant::{ctc, internal};

use crate::arrays;
use crate::errors::OrRaise;
use crate::feed::Names;
use crate::records::record;
use crate::waiting::interruptibly;

/// The `characters` in the order of their classes, with the blank put in as class `blank`.
///
/// Text is taken in Unicode's composed form (NFC), with one space between words and none at either end.
#[pyclass(module = "sextant.ctc", frozen, eq)]
#[derive(PartialEq)]
pub struct Alphabet(pub ctc::Alphabet);

#[pymethods]
impl Alphabet {
    #[new]
    #[pyo3(signature = (characters, blank=0))]
    fn new(characters: &str, #[pyo3(from_py_with = arrays::count)] blank: usize) -> PyResult<Self> {
        ctc::Alphabet::new(characters, blank).map(Self).or_raise()
    }

    /// The blank as class 0, and then the characters of these texts, by code point.
    #[staticmethod]
    fn from_texts(texts: Names) -> PyResult<Self> {
        ctc::Alphabet::from_texts(texts.0).map(Self).or_raise()
    }

    /// In the order of their classes, without the blank.
    #[getter]
    fn characters(&self) -> String {
        internal::characters(&self.0)
    }

    /// The number of classes, with the blank.
    #[getter]
    fn classes(&self) -> usize {
        self.0.classes()
    }

    /// The class that stands for no character.
    #[getter]
    fn blank(&self) -> usize {
        self.0.blank()
    }

    /// The labels of a text. It is an error if the alphabet lacks one of its characters.
    fn encode(&self, text: &str) -> PyResult<Vec<usize>> {
        self.0.encode(text).or_raise()
    }

    /// The text of labels.
    fn decode(&self, labels: &Bound<'_, PyAny>) -> PyResult<String> {
        self.0.decode(&arrays::counts(labels, "labels")?).or_raise()
    }

    fn __getnewargs__(&self) -> (String, usize) {
        (self.characters(), self.blank())
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("Alphabet({}, blank={})", PyString::new(py, &self.characters()).repr()?, self.blank()))
    }
}

/// The character and word errors of (truth, found) pairs of texts, summed over all of them.
#[pyfunction]
pub fn error_rates<'py>(pairs: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = pairs.py();
    let pairs = pairs.try_iter()?.map(|pair| pair?.extract::<[String; 2]>()).collect::<PyResult<Vec<_>>>()?;
    let rates = interruptibly(py, None, || ctc::error_rates(pairs.into_iter().map(<(String, String)>::from)))?;
    let count = |count: ctc::ErrorCount| record(py, "ErrorCount", (count.edits, count.length));
    record(
        py,
        "ErrorRates",
        (rates.characters.rate(), rates.words.rate(), count(rates.characters)?, count(rates.words)?),
    )
}
