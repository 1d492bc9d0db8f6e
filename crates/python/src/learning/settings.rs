//! What stands behind each of the package's `Settings`: a layer, a filler, a schedule, a solver or a trainer. Python
//! has their signatures and their documentation, and names the call that makes one.

use std::any::Any;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arguments::Arguments;
use super::{filler, layers, series, solver, speech, trainer};

/// The library's value for a call.
#[pyclass(module = "sextant._learning", frozen)]
pub struct Made(Box<dyn Any + Send + Sync>);

#[pymethods]
impl Made {
    #[new]
    fn new(callee: &str, arguments: &Bound<'_, PyDict>) -> PyResult<Self> {
        Arguments::read(callee, arguments, |given| {
            Ok(Self(match callee.split_once('.').map_or(callee, |(class, _)| class) {
                "Filler" => Box::new(filler::filler(given)?),
                "Schedule" => Box::new(solver::schedule(given)?),
                "Solver" => Box::new(solver::solver(given)?),
                "Trainer" => Box::new(trainer::trainer(given)?),
                "Evaluator" => Box::new(trainer::evaluator(given)?),
                "series" => Box::new(series::trainer(given)?),
                "speech" => Box::new(speech::trainer(given)?),
                _ => Box::new(layers::layer(given)?),
            }))
        })
    }
}

/// The value behind a `Settings`, if it is a `T`.
pub fn made<T: Any + Clone>(settings: &Bound<'_, PyAny>) -> PyResult<T> {
    let made = settings.getattr("_made").ok().and_then(|made| made.cast_into::<Made>().ok());
    made.and_then(|made| made.get().0.downcast_ref().cloned()).ok_or_else(|| PyTypeError::new_err("wrong settings"))
}
