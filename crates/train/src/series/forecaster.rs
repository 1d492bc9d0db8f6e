//! A trained forecaster, and its forecasts.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sextant_data::series::Series;
use sextant_graph::{Error, ErrorKind, Model, Result, Term, limits};
use sextant_runtime::{Instance, Target};

use super::changes::Scaling;
use super::network::tensor;
use super::table::Table;
use crate::Storage;

/// The key of the settings in a model's metadata.
const TASK: &str = "series";
const VERSION: u64 = 1;

const MAX_STEPS: usize = 1_000_000;

/// It is stored in model files, so a field is never renamed.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Settings {
    version: u64,
    columns: Vec<String>,
    horizon: usize,
    window: usize,
    scaling: Scaling,
    /// How many steps of each run are fed back, unless all are.
    feedback: Option<NonZeroUsize>,
}

/// A model that gives the next values of a column from the latest rows.
#[derive(Clone, Debug)]
pub struct Forecaster {
    model: Arc<Model>,
    settings: Settings,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Format, format!("the forecaster's settings are damaged: {cause}"))
}

impl Forecaster {
    pub(super) fn new(
        mut model: Model,
        series: &Series,
        horizon: usize,
        scaling: Scaling,
        feedback: Option<NonZeroUsize>,
    ) -> Result<Self> {
        let columns = series.columns.iter().map(|column| column.name.clone()).collect();
        let settings =
            Settings { version: VERSION, columns, horizon, window: model.default_shapes()?[0][1], scaling, feedback };
        model.metadata.insert(TASK.to_owned(), serde_json::to_string(&settings).map_err(damaged)?);
        Ok(Self { model: Arc::new(model), settings })
    }

    /// From a model that training made.
    pub fn of(model: Arc<Model>) -> Result<Self> {
        let text = model.metadata.get(TASK).ok_or_else(|| {
            Error::invalid("the model is not a forecaster")
                .with_help(format!("make one with {}", Term::Trainer("series")))
        })?;
        let json: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
        if json["version"].as_u64().is_some_and(|version| version > VERSION) {
            return Err(Error::new(ErrorKind::Unsupported, "the forecaster is of a later version than this Sextant")
                .with_help("upgrade Sextant to a version that reads it"));
        }
        let settings: Settings = serde_json::from_value(json).map_err(damaged)?;
        if settings.columns.is_empty() || settings.window == 0 || model.inputs.len() != 1 || model.outputs.len() != 1 {
            return Err(damaged("they do not fit its network"));
        }
        Ok(Self { model, settings })
    }

    /// Refuses a place where [`Self::save`] would fail.
    pub fn check_output(path: &Path) -> Result<()> {
        Storage { output: Some(path.to_owned()), ..Storage::default() }.check()
    }

    /// As a `.sextant` file.
    pub fn save(&self, path: &Path) -> Result<()> {
        Self::check_output(path)?;
        sextant_formats::native::write(path, &self.model, None)
    }

    /// With the settings in its metadata.
    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    /// The one to forecast comes first.
    pub fn columns(&self) -> &[String] {
        &self.settings.columns
    }

    /// The step that it was trained for above all.
    pub fn horizon(&self) -> usize {
        self.settings.horizon
    }

    /// The rows that it reads.
    pub fn window(&self) -> usize {
        self.settings.window
    }

    /// For each origin, the values after it.
    pub(super) fn run(&self, instance: &Instance, columns: &[Vec<f64>], origins: &[usize]) -> Result<Vec<Vec<f64>>> {
        let Settings { window, ref scaling, .. } = self.settings;
        // Where only differences matter, they are taken before the values are rounded to `f32`.
        let is_relative = |column: usize| column > 0 || scaling.knee.is_none() && !scaling.nonnegative;
        let offset = |column: usize, origin: usize| if is_relative(column) { columns[column][origin] } else { 0.0 };
        let mut values = limits::reserved(origins.len() * window * columns.len())?;
        for &origin in origins {
            for row in origin + 1 - window..=origin {
                values.extend((0..columns.len()).map(|column| columns[column][row] - offset(column, origin)));
            }
        }
        let input = (self.model.inputs[0].tensor, tensor(&[origins.len(), window, columns.len()], values)?);
        let output = instance.run(&[input], &self.model.outputs)?.remove(0);
        if output.len() < origins.len() {
            return Err(damaged("its network gives no values"));
        }
        let rows = output.values::<f32>()?.chunks(output.len() / origins.len()).zip(origins);
        Ok(rows.map(|(row, &origin)| row.iter().map(|&value| f64::from(value) + offset(0, origin)).collect()).collect())
    }

    /// Fails unless the series has what a forecast needs.
    pub fn check(&self, series: &Series) -> Result<()> {
        self.table(series).map(drop)
    }

    fn table(&self, series: &Series) -> Result<Table> {
        let Settings { window, ref columns, .. } = self.settings;
        if series.columns.len() != columns.len() {
            let message = format!("the model reads {} columns, but is given {}", columns.len(), series.columns.len());
            return Err(Error::invalid(message).with_help(format!("it was trained on `{}`", columns.join("`, `"))));
        }
        let table = Table::of(series)?;
        match table.rows() {
            rows if rows >= window => Ok(table),
            rows => Err(Error::invalid(format!(
                "the series is too short: it has {rows} rows, and the model reads the last {window}"
            ))
            .with_help(format!("give more of its past, or train with a shorter {}", Term::Window))),
        }
    }

    /// The values after the series' last row. Past what one run gives, its forecasts are fed back, and further columns
    /// stay as they last were.
    pub fn predict(&self, series: &Series, steps: usize, target: Target) -> Result<Vec<f64>> {
        if steps > MAX_STEPS {
            return Err(Error::invalid(format!("a forecast may have {MAX_STEPS} steps, and not {steps}")));
        }
        let (Table { mut columns, known, start }, name) = (self.table(series)?, &series.columns[0].name);
        let empty = series.columns[0].values.len() - start - known.len();
        if empty > 0 {
            tracing::warn!("the last {empty} rows have no `{name}`, so the forecast starts before them and runs past");
        }
        if self.settings.scaling.ends_in_jump(&columns[0]) {
            tracing::warn!(
                "the last `{name}` is far from the one before, and the forecast goes on from it; if it is a stray or \
                 unfinished value, leave its cell empty"
            );
        }
        let (instance, first) = (Instance::new(self.model.clone(), target), known.len() + empty);
        let direct = self.run(&instance, &columns, &[known.len() - 1])?.remove(0);
        while columns[0].len() < first + steps && direct.len() < empty + steps {
            let mut next = self.run(&instance, &columns, &[columns[0].len() - 1])?.remove(0);
            next.truncate(self.settings.feedback.map_or(usize::MAX, NonZeroUsize::get));
            for column in &mut columns[1..] {
                column.resize(column.len() + next.len(), column[column.len() - 1]);
            }
            columns[0].extend(next);
        }
        let end = columns[0].len().min(known.len() + direct.len());
        columns[0].splice(known.len()..end, direct);
        let values = &columns[0][first..first + steps];
        match values.iter().position(|value| !value.is_finite()) {
            Some(at) => Err(Error::invalid(format!("the forecast outgrows what a number can hold at step {}", at + 1))
                .with_help("ask for fewer steps")),
            None => Ok(values.to_vec()),
        }
    }
}
