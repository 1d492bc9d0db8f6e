//! Single paths through one sample's logits.

use std::ops::Range;

use pyo3::prelude::*;
use pyo3::types::PyRange;
use sextant::ctc;

use super::Alphabet;
use crate::arrays;
use crate::errors::OrRaise;
use crate::records::record;
use crate::waiting::{briefly, interruptibly};

/// One path through the frames, as `greedy` and `align` give it.
#[pyclass(module = "sextant.ctc", frozen, eq)]
#[derive(PartialEq)]
pub struct Alignment(ctc::Alignment);

fn frames<'py>(py: Python<'py>, frames: &Range<usize>) -> PyResult<Bound<'py, PyRange>> {
    PyRange::new(py, frames.start as isize, frames.end as isize)
}

#[pymethods]
impl Alignment {
    /// What it spells.
    #[getter]
    fn labels(&self) -> Vec<usize> {
        self.0.labels()
    }

    /// The log probability of the whole path, with its blanks.
    #[getter]
    fn score(&self) -> f64 {
        self.0.score()
    }

    /// Each label with its frames, in order. Frames in no span are blank.
    #[getter]
    fn spans<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let span = |one: &ctc::LabelSpan| record(py, "LabelSpan", (one.label, frames(py, &one.frames)?, one.score));
        self.0.spans().iter().map(span).collect()
    }

    /// The runs of labels between spaces, with their frames.
    fn words<'py>(&self, py: Python<'py>, alphabet: &Alphabet) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let span = |one: &ctc::WordSpan| record(py, "WordSpan", (&one.text, frames(py, &one.frames)?, one.score));
        self.0.words(&alphabet.0).or_raise()?.iter().map(span).collect()
    }

    fn __repr__(&self) -> String {
        format!("Alignment(labels={:?}, score={:?})", self.labels(), self.score())
    }
}

/// The likeliest class of each frame of one sample's logits (frames x classes), with repeats merged and blanks dropped.
#[pyfunction]
#[pyo3(signature = (logits, blank=0))]
pub fn greedy(logits: &Bound<'_, PyAny>, #[pyo3(from_py_with = arrays::count)] blank: usize) -> PyResult<Alignment> {
    let (py, logits) = (logits.py(), arrays::tensor(logits)?);
    briefly(py, || ctc::greedy(&logits, blank))?.map(Alignment).or_raise()
}

/// Forced alignment: the likeliest path through one sample's logits (frames x classes) that spells `labels`.
///
/// It is exact up to 2,047 labels. Beyond that, paths far from the best so far are dropped.
#[pyfunction]
#[pyo3(signature = (logits, labels, blank=0))]
pub fn align(
    logits: &Bound<'_, PyAny>,
    labels: &Bound<'_, PyAny>,
    #[pyo3(from_py_with = arrays::count)] blank: usize,
) -> PyResult<Alignment> {
    let (py, logits, labels) = (logits.py(), arrays::tensor(logits)?, arrays::counts(labels, "labels")?);
    interruptibly(py, None, move || ctc::align(&logits, &labels, blank))?.map(Alignment).or_raise()
}
