//! Forecasting.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use sextant::Tensor;
use sextant::series::{self, Trainer};
use sextant_graph::types::numbers_of;

use super::arguments::{Arguments, Several, arguments, checked, valid, with};
use super::callbacks::calling_back;
use super::dataset::Column;
use super::records::Record;
use super::settings::made;
use super::trainer::chosen_or;
use crate::arrays;
use crate::device::chosen;
use crate::errors::OrRaise;
use crate::model::Model;
use crate::waiting::{briefly, interruptibly};

/// An array with one axis.
pub struct Vector(pub Tensor);

arguments! {
    series::Series: "a Series", |value| Ok(value.cast::<Series>()?.get().0.clone());
    Vector: "an array of numbers with one axis",
        |value| valid(Some(Tensor::read(value)?).filter(|tensor| tensor.shape().len() == 1)).map(Vector);
}

fn column(values: &Bound<'_, PyAny>) -> PyResult<Vec<f64>> {
    let mut values = values.clone();
    // As a plain array, it would give whatever lies under its mask.
    if values.is_instance(&values.py().import("numpy.ma")?.getattr("MaskedArray")?)? {
        values = values.call_method1("astype", ("float64",))?.call_method1("filled", (f64::NAN,))?;
    }
    numbers_of(&checked::<Vector>("`values`", &values)?.0).or_raise()
}

fn vector(py: Python<'_>, values: Vec<f64>) -> PyResult<Bound<'_, PyAny>> {
    arrays::array(py, Tensor::new(&[values.len()], values).or_raise()?)
}

/// Columns of numbers, the oldest first, with one position for each step of time. The first is the one to forecast.
///
/// `Series(name, values)` has one column, in which NaN or a masked value is a gap.
#[pyclass(module = "sextant.series", frozen)]
pub struct Series(series::Series);

#[pymethods]
impl Series {
    #[new]
    fn new(name: &str, values: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(series::Series::new(name, &column(values)?).or_raise()?))
    }

    /// A series with a further column of the same length, whose past may help to forecast the first.
    fn with_column(&self, name: &str, values: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(self.0.clone().with_column(name, &column(values)?).or_raise()?))
    }

    /// Reads one column of a CSV file or several, by name or by number from 1, and its dates if it has any. With none
    /// named, the file must have only one to choose.
    #[staticmethod]
    #[pyo3(signature = (path, columns = None))]
    fn read(py: Python<'_>, path: PathBuf, columns: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        let Several::<Column>(columns) = columns.map_or(Ok(Several(Vec::new())), |it| checked("`columns`", it))?;
        let read = move || series::Series::read(path, &Vec::from_iter(columns.iter().map(|name| name.0.as_str())));
        Ok(Self(interruptibly(py, None, read)?.or_raise()?))
    }

    /// The chaotic series of dx/dt = 0.2 x(t-17) / (1 + x(t-17)^10) - 0.1 x(t), at whole times. Its column is `x`.
    #[staticmethod]
    fn mackey_glass(py: Python<'_>, rows: &Bound<'_, PyAny>) -> PyResult<Self> {
        let rows = checked("`rows`", rows)?;
        Ok(Self(interruptibly(py, None, move || series::Series::mackey_glass(rows))?.or_raise()?))
    }

    /// The name of the first column.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The rows that were read or given. A date that has no row makes `values` longer than this.
    #[getter]
    fn rows(&self) -> usize {
        self.0.rows()
    }

    /// A copy of the first column, with NaN for a gap.
    #[getter]
    fn values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        vector(py, self.0.values().collect())
    }

    /// The date, time or index at a position, written as the file writes it. Positions go on past the end. It is None
    /// if the series has no times, or beyond the calendar.
    fn time(&self, position: &Bound<'_, PyAny>) -> PyResult<Option<String>> {
        Ok(self.0.time(checked("`position`", position)?))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

pub fn trainer(given: &Arguments<'_>) -> PyResult<Trainer> {
    Ok(with!(given, Trainer::new(&given.required("series")?), horizon, window, iterations, seed, output: PathBuf))
}

#[pyfunction]
pub fn fit_series<'py>(
    trainer: &Bound<'py, PyAny>,
    device: Option<&Bound<'py, PyAny>>,
    on_progress: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, stop) = (trainer.py(), Arc::<AtomicBool>::default());
    let (trainer, device) = (made::<Trainer>(trainer)?, chosen(py, device)?);
    let ended = calling_back(py, &stop.clone(), &[on_progress], move |relay| {
        let outcome = trainer.fit_with(&device, |progress| {
            relay.tell(0, &progress);
            if stop.load(Ordering::SeqCst) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok((outcome, device))
    })?;
    ended.record(py)
}

/// A model that gives the next values of a series from its latest rows.
#[pyclass(module = "sextant.series", frozen)]
pub struct Forecaster {
    pub forecaster: series::Forecaster,
    /// The one that trained it.
    pub device: Option<sextant::Device>,
}

#[pymethods]
impl Forecaster {
    /// Loads a file that training saved, or the `.onnx` file that it was converted to.
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Ok(Self { forecaster: briefly(py, || series::Forecaster::load(path))?.or_raise()?, device: None })
    }

    /// Writes a `.sextant` file, whole or not at all.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        briefly(py, || self.forecaster.save(path))?.or_raise()
    }

    /// Its network. That takes `window`, of batch x rows x columns with no gaps, and gives `forecast`, of batch x
    /// steps. Both are in the columns' own units.
    fn model(&self) -> Model {
        Model::new(self.forecaster.model(), self.device.clone())
    }

    /// The names of the columns that it was trained on. It forecasts the first.
    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.forecaster.columns()
    }

    /// The rows ahead that it was trained for above all.
    #[getter]
    fn horizon(&self) -> usize {
        self.forecaster.horizon()
    }

    /// The latest rows that a forecast reads.
    #[getter]
    fn window(&self) -> usize {
        self.forecaster.window()
    }

    /// The values after the series' last row. `steps` may exceed the horizon. Columns are matched by their order.
    /// With no `device`, it is the one that has just trained it, else the default.
    #[pyo3(signature = (series, steps, device = None))]
    fn predict<'py>(
        &self,
        series: &Bound<'py, PyAny>,
        steps: &Bound<'py, PyAny>,
        device: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, series, steps) = (series.py(), checked("`series`", series)?, checked("`steps`", steps)?);
        let (forecaster, device) = (self.forecaster.clone(), chosen_or(py, device, self.device.clone())?);
        let values = interruptibly(py, None, move || forecaster.predict(&series, steps, &device))?.or_raise()?;
        vector(py, values)
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.forecaster)
    }
}
