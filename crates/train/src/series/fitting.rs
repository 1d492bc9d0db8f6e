//! The course of training: learn from the earlier rows, score the result on the rest, and then learn from those too.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;

use sextant_data::series::{Series, Step};
use sextant_graph::{Error, Result};
use sextant_runtime::{Instance, Target};

use super::changes::{Changes, Scaling};
use super::forecaster::Forecaster;
use super::leads;
use super::linear::{Field, Line, Sight, Trial};
use super::memory::{Lesson, Memory, TEST_BATCH};
use super::table::Table;
use crate::Ending;

const MIN_VALUES: usize = 24;
const MAX_HELD_OUT: usize = 50_000;
const MAX_COLUMNS: usize = 64;
const MAX_HORIZON: usize = 4096;
const MAX_LAGS: usize = 4200;
/// Those of the linear path.
const MAX_WEIGHTS: usize = 1 << 24;

/// The steps that one run gives, unless the horizon is further or the series is short. Feeding back single steps would
/// compound their errors.
const REACH: usize = 32;
/// Those that are fed back where the LSTM alone counts. Its far steps err apart, and it would read that as changes.
const FEEDBACK: usize = 2;
const FRAMES: usize = 32;

/// The updates of the first lesson are as many as its rows, within these. The second has a quarter as many.
const ITERATIONS: [usize; 2] = [300, 2400];
const RATE: f64 = 0.01;

/// How much lower the logarithm of the squared error must be, for a series to be taken by its logarithm.
const WARP_MARGIN: f64 = 0.05;

/// What the user may choose.
#[derive(Clone, Debug)]
pub struct Request {
    /// The rows ahead at which the error is measured.
    pub horizon: usize,
    /// The most rows that a forecast may read.
    pub window: Option<usize>,
    /// The most updates of the LSTM.
    pub iterations: Option<u64>,
    /// Decides the LSTM's first weights and the order of its samples.
    pub seed: u64,
}

/// How far training has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The updates so far.
    pub iteration: u64,
    /// The most that there will be.
    pub iterations: u64,
}

/// One forecast of a held-out row.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HeldOut {
    /// The row's place in the series, from 0. A missing date has a place too.
    pub position: usize,
    /// What was observed there.
    pub actual: f64,
    /// What the model said, a horizon earlier.
    pub forecast: f64,
    /// The last value that was known then.
    pub naive: f64,
}

/// The result of [`fit`].
pub struct Fitted {
    /// It has learned from all rows.
    pub forecaster: Forecaster,
    /// By the forecaster as it was before it saw any of those rows. There is at least one.
    pub held_out: Vec<HeldOut>,
    /// The updates of the LSTM.
    pub iterations: u64,
    /// Finished, or stopped.
    pub ending: Ending,
}

impl Request {
    /// Makes every check that needs no training.
    pub fn check(&self, series: &Series) -> Result<()> {
        self.split(series).map(drop)
    }

    /// The series' table, and the number of its rows that are not held out.
    fn split(&self, series: &Series) -> Result<(Table, usize)> {
        let horizon = self.horizon;
        if !(1..=MAX_HORIZON).contains(&horizon) {
            return Err(Error::invalid(format!("the horizon must be from 1 to {MAX_HORIZON} rows, and not {horizon}")));
        }
        if self.window.is_some_and(|rows| rows < 2) {
            return Err(Error::invalid("the window must have at least 2 rows"));
        }
        if series.columns.len() > MAX_COLUMNS {
            return Err(Error::invalid(format!("a forecaster reads at most {MAX_COLUMNS} columns")));
        }
        series.require(MIN_VALUES)?;
        let shorter = |error: Error| error.with_help(format!("that is for a horizon of {horizon}; try a shorter one"));
        series.require(3 * horizon + 16).map_err(shorter)?;
        let table = Table::of(series)?;
        let observed: Vec<usize> = (0..table.rows()).filter(|&row| table.known[row]).collect();
        let held_out = (observed.len() / 5).clamp(horizon + 4, MAX_HELD_OUT);
        let rows = observed[observed.len() - held_out - 1] + 1;
        let (values, name) = (&table.columns[0][..rows], &series.columns[0].name);
        if values.iter().all(|value| *value == values[0]) {
            return Err(Error::invalid(format!(
                "column `{name}` is constant in its first {rows} rows, which are those to learn from"
            ))
            .with_help("leave out the rows before it starts to change"));
        }
        for (column, unit) in series.columns.iter().zip(Scaling::new(&table.first(rows), None).units) {
            if !(1e-30..=1e33).contains(&unit) {
                let message = format!("column `{}` changes by about {unit:.0e} a row", column.name);
                return Err(Error::invalid(message + ", which is beyond the range of 32-bit arithmetic")
                    .with_help("write it in other units"));
            }
        }
        Ok((table, rows))
    }

    /// For learning from so many rows. What reads the most leaves two fifths of the origins to be judged at.
    fn sight(&self, series: &Series, rows: usize, reach: usize) -> Sight {
        let allowed = self.window.map_or(usize::MAX, |rows| rows - 1).min(MAX_WEIGHTS / reach / series.columns.len());
        let longest = ((rows - reach) * 3 / 5).min(MAX_LAGS).min(allowed);
        Sight { horizon: self.horizon, reach, frames: FRAMES.min(rows / 4).min(longest), longest }
    }
}

/// A table under one scaling, with its linear models.
struct View {
    scaling: Scaling,
    changes: Changes,
    field: Field,
    lines: Vec<Line>,
}

impl View {
    fn new(table: &Table, scaling: Scaling, sight: Sight, step: Option<Step>) -> Self {
        let changes = scaling.changes(table);
        let field = Field::new(&changes, sight, step);
        let mut lines = field.average(sight.longest);
        leads::improve(&mut lines, &changes, sight);
        Self { scaling, changes, field, lines }
    }

    /// By its logarithm or as it is, whichever has the lower error in the column's own units.
    fn best(table: &Table, sight: Sight, step: Option<Step>) -> Self {
        let (values, view) = (&table.columns[0], |knee| Self::new(table, Scaling::new(table, knee), sight, step));
        let score = |view: &Self| {
            let moved = |origin: usize, change| view.scaling.moved(values[origin], change);
            let error = |origin, forecast, outcome| moved(origin, forecast) - moved(origin, outcome);
            Trial::new(&view.changes, sight).score(view.lines.iter().cloned(), error)
        };
        let (plain, warped) = (view(None), Scaling::knee_for(values).map(|knee| view(Some(knee))));
        warped.filter(|warped| score(warped) < score(&plain) - WARP_MARGIN).unwrap_or(plain)
    }
}

/// Forecasts each observed row from `first` on, from the last that was known a horizon before it.
fn examine(forecaster: &Forecaster, table: &Table, first: usize, target: &Target) -> Result<Vec<HeldOut>> {
    let (mut pairs, mut origin) = (Vec::new(), first - 1);
    for (latest, row) in (first - 1..).zip(first - 1 + forecaster.horizon()..table.rows()) {
        origin = if table.known[latest] { latest } else { origin };
        pairs.extend(table.known[row].then_some((origin, row)));
    }
    let (instance, values) = (Instance::new(forecaster.model().clone(), target.clone()), &table.columns[0]);
    let mut held_out = Vec::new();
    for pairs in pairs.chunks(TEST_BATCH) {
        let origins: Vec<usize> = pairs.iter().map(|pair| pair.0).cycle().take(TEST_BATCH).collect();
        for (&(origin, row), ahead) in pairs.iter().zip(forecaster.run(&instance, &table.columns, &origins)?) {
            // A row after a long gap is beyond one run's reach.
            let Some(&forecast) = ahead.get(row - origin - 1) else { continue };
            held_out.push(HeldOut {
                position: table.start + row,
                actual: values[row],
                forecast,
                naive: values[origin],
            });
        }
    }
    if held_out.is_empty() {
        return Err(Error::invalid(
            "the series has too many gaps: no held-out value has a known one shortly before it",
        )
        .with_help("keep only the rows that have values"));
    }
    Ok(held_out)
}

/// Trains a forecaster for the series' first column. If `observer` breaks, the LSTM learns no more, and the rest is done.
pub fn fit(
    series: &Series,
    request: &Request,
    target: &Target,
    observer: &mut dyn FnMut(Progress) -> ControlFlow<()>,
) -> Result<Fitted> {
    let (table, rows) = request.split(series)?;
    let step = series.timeline.as_ref().filter(|timeline| timeline.is_even()).map(|timeline| timeline.step());
    let sight = request.sight(series, rows, REACH.min(rows / 6).max(request.horizon));
    let iterations = request.iterations.unwrap_or(rows.clamp(ITERATIONS[0], ITERATIONS[1]) as u64 * 5 / 4);
    let (mut iteration, mut ending) = (0, Ending::Finished);
    let mut learn = |memory: &mut Memory, view: &View, updates, rate, seed| {
        if ending == Ending::Stopped {
            return Ok(());
        }
        let lesson = Lesson { changes: &view.changes, iterations: updates, rate, seed, target };
        memory.learn(lesson, &view.lines, &mut || {
            iteration += 1;
            let flow = observer(Progress { iteration, iterations });
            ending = if flow.is_break() { Ending::Stopped } else { ending };
            flow
        })
    };
    let product = |memory: &Memory, view: &View| {
        let model = memory.product(&view.scaling, &view.lines)?;
        let feedback = NonZeroUsize::new(FEEDBACK).filter(|_| memory.share == 1.0);
        Forecaster::new(model, series, request.horizon, view.scaling.clone(), feedback)
    };

    let early = View::best(&table.first(rows), sight, step);
    let mut memory = Memory::new(&early.changes, sight, early.field.average(sight.frames), request.seed)?;
    learn(&mut memory, &early, iterations - iterations / 5, RATE, request.seed)?;
    let held_out = examine(&product(&memory, &early)?, &table, rows, target)?;

    // The LSTM is used to these units.
    let scaling = Scaling { units: early.scaling.units, ..Scaling::new(&table, early.scaling.knee) };
    let longest = request.sight(series, table.rows(), sight.reach).longest;
    let whole = View::new(&table, scaling, Sight { longest, ..sight }, step);
    if memory.share > 0.0 {
        learn(&mut memory, &whole, iterations / 5, RATE / 5.0, !request.seed)?;
    }
    let forecaster = product(&memory, &whole)?;
    let (window, share) = (forecaster.window(), 100.0 * memory.share);
    let form = if whole.scaling.knee.is_some() { " by their logarithm" } else { "" };
    tracing::info!("the model reads {window} rows{form}; the LSTM counts {share:.0}%, and the linear path the rest");
    Ok(Fitted { forecaster, held_out, iterations: iteration, ending })
}
