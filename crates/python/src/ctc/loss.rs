//! The loss and its gradient, on arrays.

use std::sync::Arc;

use pyo3::prelude::*;
use sextant::{Tensor, ctc};

use crate::arrays;
use crate::device::chosen;
use crate::errors::OrRaise;
use crate::waiting::{Job, Pace};

/// The plans, kernels and memory of `sextant.ctc_loss`, for one blank on one device.
#[pyclass(module = "sextant._native", frozen)]
pub struct Loss {
    loss: Arc<ctc::Loss>,
    pace: Pace,
}

#[pymethods]
impl Loss {
    #[new]
    fn new(
        py: Python<'_>,
        #[pyo3(from_py_with = arrays::count)] blank: usize,
        device: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        Ok(Self { loss: Arc::new(ctc::Loss::new(blank, &chosen(py, device)?).or_raise()?), pace: Pace::default() })
    }

    fn run<'py>(
        &self,
        logits: &Bound<'py, PyAny>,
        labels: &Bound<'py, PyAny>,
        input_lengths: &Bound<'py, PyAny>,
        label_lengths: &Bound<'py, PyAny>,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let (py, logits, labels) = (logits.py(), arrays::tensor(logits)?, arrays::tensor(labels)?);
        let lengths = arrays::counts(input_lengths, "input lengths")?;
        let label_lengths = arrays::counts(label_lengths, "label lengths")?;
        let (loss, job) = (self.loss.clone(), Job::of((logits.shape(), labels.shape())));
        let found = self.pace.run(py, job, move || loss.run(&logits, &labels, &lengths, &label_lengths))?.or_raise()?;
        let losses = Tensor::new(&[found.losses.len()], found.losses).or_raise()?;
        Ok((arrays::array(py, losses)?, arrays::array(py, found.gradient)?))
    }
}
