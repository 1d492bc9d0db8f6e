//! Results as the package's data classes.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{IntoPyObjectExt, types::PyList};
use sextant::{Ending, Evaluation, History, Metric, Outcome, Progress, series, speech};

use super::series::Forecaster;
use crate::model::Model;

/// What has a Python value that is made of numbers, strings, lists and data classes.
pub trait Record {
    fn record<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>>;
}

macro_rules! scalars {
    ($($type:ty),*) => {$(
        impl Record for $type {
            fn record<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
                self.into_bound_py_any(py)
            }
        }
    )*};
}

scalars!(u64, usize, f64, String, Option<u64>, Option<f64>);

impl<T: Record> Record for Vec<T> {
    fn record<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(PyList::new(py, self.iter().map(|one| one.record(py)).collect::<PyResult<Vec<_>>>()?)?.into_any())
    }
}

impl Record for Ending {
    fn record<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        format!("{self:?}").to_lowercase().into_bound_py_any(py)
    }
}

/// Calls a class with fields of `$source` as its keyword arguments. One with `= value` is not taken from there.
macro_rules! instance {
    ($py:ident, $module:literal $class:literal, $source:expr, $($field:ident)* $(, $own:ident = $value:expr)?) => {{
        let fields = PyDict::new($py);
        $(fields.set_item(stringify!($field), $source.$field.record($py)?)?;)*
        $(fields.set_item(stringify!($own), $value)?;)?
        $py.import($module)?.call_method($class, (), Some(&fields))
    }};
}

macro_rules! records {
    ($($type:ty = $module:literal $class:literal: $($field:ident)*;)*) => {$(
        impl Record for $type {
            fn record<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
                instance!(py, $module $class, self, $($field)*)
            }
        }
    )*};
}

records! {
    Metric = "sextant" "Metric": name value loss_weight;
    Progress = "sextant" "Progress":
        iteration epoch loss accuracy metrics learning_rate samples_per_second skipped seconds;
    Evaluation = "sextant" "Evaluation": iteration net count skipped loss accuracy top5 cer wer metrics;
    History = "sextant" "History": progress tests;
    series::Progress = "sextant.series" "Progress": iteration iterations;
    series::HeldOut = "sextant.series" "HeldOut": position actual forecast naive;
    speech::Word = "sextant.speech" "Word": text start end confidence;
    speech::Alternative = "sextant.speech" "Alternative": text score;
    speech::Transcript = "sextant.speech" "Transcript": text words alternatives;
}

/// With its model on the device that trained it.
impl Record for (Outcome, sextant::Device) {
    fn record<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let model = Model::new(self.0.model.clone(), Some(self.1.clone()));
        instance!(py, "sextant" "Outcome", self.0, iterations ending loss tests best_iteration skipped, model = model)
    }
}

impl Record for (series::Outcome, sextant::Device) {
    fn record<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let made = Forecaster { forecaster: self.0.forecaster.clone(), device: Some(self.1.clone()) };
        instance!(py, "sextant.series" "Outcome", self.0, rmse naive_rmse held_out iterations ending, forecaster = made)
    }
}
