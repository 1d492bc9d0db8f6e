//! Forecasting a time series, which needs the feature `series`.
//!
//! ```
//! use sextant::Device;
//! use sextant::series::{Series, Trainer};
//!
//! let device = Device::open("cpu")?;
//! let sales: Vec<f64> = (0..120).map(|month| f64::from(100 + 2 * month + 5 * (month % 12))).collect();
//! let series = Series::new("sales", &sales)?;
//! let outcome = Trainer::new(&series).horizon(3).fit(&device)?;
//! assert!(outcome.rmse < outcome.naive_rmse / 10.0);
//!
//! let next = outcome.forecaster.predict(&series, 12, &device)?;
//! assert!((next[0] - 340.0).abs() < 1.0);
//! # Ok::<(), sextant::Error>(())
//! ```

use std::fmt;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sextant_data::series::{self as data, Column};
use sextant_formats::{native, onnx};
use sextant_graph::Error;
use sextant_train::series::{self as train, Fitted, Request};
pub use sextant_train::series::{HeldOut, Progress};

use crate::{Device, Ending, Model, Result};

/// Columns of numbers, the oldest first, with one position for each step of time. The first is the one to forecast.
/// Clones are cheap.
#[derive(Clone)]
pub struct Series {
    data: Arc<data::Series>,
    file: Option<PathBuf>,
}

fn column(name: &str, values: &[f64]) -> Result<Column> {
    if let Some(at) = values.iter().position(|value| value.abs() > f32::MAX.into()) {
        let message = format!("column `{name}` holds {:e} at position {at}, which is too large", values[at]);
        return Err(Error::invalid(message).with_help("give NaN for a gap"));
    }
    let values = values.iter().map(|&value| (!value.is_nan()).then_some(value)).collect();
    Ok(Column { name: name.to_owned(), values })
}

impl Series {
    /// One column, in which NaN is a gap.
    pub fn new(name: &str, values: &[f64]) -> Result<Self> {
        let data = data::Series { columns: vec![column(name, values)?], timeline: None, rows: values.len() };
        Ok(Self { data: Arc::new(data), file: None })
    }

    /// With a further column of the same length, whose past may help to forecast the first.
    pub fn with_column(mut self, name: &str, values: &[f64]) -> Result<Self> {
        let (given, len) = (values.len(), self.data.columns[0].values.len());
        if given != len {
            return Err(Error::shape(format!("column `{name}` has {given} values, and the series {len}")));
        }
        Arc::make_mut(&mut self.data).columns.push(column(name, values)?);
        Ok(self)
    }

    /// Reads the columns of a CSV file that have these names, or numbers from 1, and its dates if it has any. With no
    /// name, the file must have only one column to choose.
    pub fn read(path: impl AsRef<Path>, columns: &[&str]) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self { data: Arc::new(data::Series::read(path, columns)?), file: Some(path.to_owned()) })
    }

    /// The chaotic series of dx/dt = 0.2 x(t-17) / (1 + x(t-17)^10) - 0.1 x(t), at whole times. Its column is `x`.
    pub fn mackey_glass(rows: usize) -> Result<Self> {
        Self::new("x", &data::mackey_glass(rows)?)
    }

    /// The name of the first column.
    pub fn name(&self) -> &str {
        &self.data.columns[0].name
    }

    /// The rows that were read or given. A date that has no row makes [`Self::values`] longer than this.
    pub fn rows(&self) -> usize {
        self.data.rows
    }

    /// The first column at each position, with NaN for a gap.
    pub fn values(&self) -> impl ExactSizeIterator<Item = f64> {
        self.data.columns[0].values.iter().map(|value| value.unwrap_or(f64::NAN))
    }

    /// The date, time or index at a position, written as the file writes it. Positions go on past the end. It is `None`
    /// if the series has no times, or beyond the calendar.
    pub fn time(&self, position: usize) -> Option<String> {
        let ahead = i64::try_from(position).ok()?.checked_sub(self.values().len() as i64 - 1)?;
        self.data.timeline.as_ref()?.label(ahead).ok()
    }

    fn blame(&self, error: Error) -> Error {
        self.file.iter().fold(error, |error, file| error.in_file(file))
    }
}

impl fmt::Debug for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Series({}: {} rows)", self.name(), self.rows())
    }
}

/// The settings for training a [`Forecaster`].
///
/// It learns from the first four fifths of the series alone, and is scored on the rest. Then it learns from those rows
/// too, so that its forecasts follow the latest trend.
#[derive(Clone, Debug)]
#[must_use]
pub struct Trainer {
    series: Series,
    request: Request,
    output: Option<PathBuf>,
}

/// How training ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// It has learned from all the rows.
    pub forecaster: Forecaster,
    /// The root mean squared error of [`Self::held_out`], in the column's units.
    pub rmse: f64,
    /// The same for the naive forecast, which is the last known value.
    pub naive_rmse: f64,
    /// The forecasts of the series' end, by the forecaster as it was before it saw any of that. The oldest is first.
    pub held_out: Vec<HeldOut>,
    /// The updates of the LSTM.
    pub iterations: u64,
    /// Why it ended.
    pub ending: Ending,
}

impl Trainer {
    /// With settings that are chosen from the series.
    pub fn new(series: &Series) -> Self {
        let request = Request { horizon: 1, window: None, iterations: None, seed: 0 };
        Self { series: series.clone(), request, output: None }
    }

    /// The rows ahead that it learns to forecast above all, and is scored at. The default is 1.
    pub fn horizon(mut self, rows: usize) -> Self {
        self.request.horizon = rows;
        self
    }

    /// The most rows that a forecast may read. By default it reads as many seasons as help.
    pub fn window(mut self, rows: usize) -> Self {
        self.request.window = Some(rows);
        self
    }

    /// The most updates of the LSTM. By default they grow with the series, from 375 to 3,000.
    pub fn iterations(mut self, iterations: u64) -> Self {
        self.request.iterations = Some(iterations);
        self
    }

    /// Decides the LSTM's first weights and the order of its samples. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.request.seed = seed;
        self
    }

    /// The `.sextant` file to save the result in. A place that cannot be written is refused before training.
    pub fn output(mut self, path: impl Into<PathBuf>) -> Self {
        self.output = Some(path.into());
        self
    }

    /// Trains to the end.
    pub fn fit(&self, device: &Device) -> Result<Outcome> {
        self.fit_with(device, |_| ControlFlow::Continue(()))
    }

    /// As [`Self::fit`], telling `observer` of each update. If that breaks, the LSTM learns no more, and the forecaster
    /// is scored and saved as it is.
    pub fn fit_with(&self, device: &Device, mut observer: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Outcome> {
        self.request.check(&self.series.data).map_err(|error| self.series.blame(error))?;
        self.output.iter().try_for_each(|path| train::Forecaster::check_output(path))?;
        let Fitted { forecaster, held_out, iterations, ending } =
            train::fit(&self.series.data, &self.request, &device.0.fork(), &mut observer)?;
        self.output.iter().try_for_each(|path| forecaster.save(path))?;
        let rmse = |guess: fn(&HeldOut) -> f64| {
            (held_out.iter().map(|one| (guess(one) - one.actual).powi(2)).sum::<f64>() / held_out.len() as f64).sqrt()
        };
        let (rmse, naive_rmse) = (rmse(|one| one.forecast), rmse(|one| one.naive));
        Ok(Outcome { forecaster: Forecaster(forecaster), rmse, naive_rmse, held_out, iterations, ending })
    }
}

/// A model that gives the next values of a series from its latest rows. Clones are cheap.
#[derive(Clone)]
pub struct Forecaster(train::Forecaster);

impl Forecaster {
    /// Loads a file that training saved, or the `.onnx` file that it was converted to.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let model = if onnx::is_onnx(path) { onnx::read(path)? } else { native::read(path)?.model };
        Ok(Self(train::Forecaster::of(Arc::new(model)).map_err(|error| error.in_file(path))?))
    }

    /// Writes a `.sextant` file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.0.save(path.as_ref())
    }

    /// Its network. That takes `window`, of batch x rows x columns with no gaps, and gives `forecast`, of batch x steps.
    /// Both are in the columns' own units.
    pub fn model(&self) -> Model {
        Model { graph: self.0.model().clone() }
    }

    /// The names of the columns that it was trained on. It forecasts the first.
    pub fn columns(&self) -> Vec<&str> {
        self.0.columns().iter().map(String::as_str).collect()
    }

    /// The rows ahead that it was trained for above all.
    pub fn horizon(&self) -> usize {
        self.0.horizon()
    }

    /// The latest rows that a forecast reads.
    pub fn window(&self) -> usize {
        self.0.window()
    }

    /// The values after the series' last row. `steps` may exceed the horizon. Columns are matched by their order.
    pub fn predict(&self, series: &Series, steps: usize, device: &Device) -> Result<Vec<f64>> {
        self.0.check(&series.data).map_err(|error| series.blame(error))?;
        self.0.predict(&series.data, steps, device.0.fork())
    }
}

impl fmt::Debug for Forecaster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Forecaster({} from {} rows)", self.columns()[0], self.window())
    }
}
