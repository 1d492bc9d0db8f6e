//! What a chart of a forecast shows, in the terminal or in a file.

use std::ops::Range;

use sextant::series::{HeldOut, Series};

use crate::cli::training::chart::Axis;

/// A forecast is drawn after this many rows of the past for each of its own.
const PAST_PER_STEP: usize = 4;
const MIN_PAST: usize = 48;

/// A position in the series, and a value.
pub type Point = (usize, f64);

pub struct Picture<'s> {
    series: &'s Series,
    pub title: String,
    pub actual: Vec<Point>,
    pub forecast: Vec<Point>,
    /// The forecast's last is the last.
    pub positions: Range<usize>,
    /// A round number that the axis counts from, so that small changes of a large value show.
    base: f64,
    axis: Axis,
}

impl<'s> Picture<'s> {
    /// `forecast` is not empty.
    fn new(series: &'s Series, title: String, first: usize, forecast: Vec<Point>) -> Self {
        let positions = first..forecast[forecast.len() - 1].0 + 1;
        let actual: Vec<Point> = series.values().enumerate().skip(first).filter(|point| !point.1.is_nan()).collect();
        let values = || actual.iter().chain(&forecast).map(|point| point.1);
        let (low, high) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
        let round = 10f64.powf((high - low).log10().ceil() + 1.0);
        let base = if high > low { (low / round).trunc() * round } else { 0.0 };
        Self { series, title, actual, forecast, positions, base, axis: Axis::linear(low - base, high - base, 0.0) }
    }

    /// The forecasts in the last `most` positions of the held-out end.
    pub fn held_out(series: &'s Series, held_out: &[HeldOut], most: usize, title: String) -> Self {
        let shown = held_out.iter().filter(|one| one.position + most > held_out[held_out.len() - 1].position);
        let forecast: Vec<Point> = shown.map(|one| (one.position, one.forecast)).collect();
        Self::new(series, title, forecast[0].0, forecast)
    }

    /// A forecast after the latest rows.
    pub fn ahead(series: &'s Series, values: &[f64]) -> Self {
        let (end, title) = (series.values().len(), format!("{}, and the next {}", series.name(), values.len()));
        let first = end.saturating_sub((PAST_PER_STEP * values.len()).max(MIN_PAST));
        Self::new(series, title, first, (end..).zip(values.iter().copied()).collect())
    }

    /// From 0 at the left and at the bottom, to 1.
    pub fn place(&self, (position, value): Point) -> (f64, f64) {
        let across = (position - self.positions.start) as f64 / (self.positions.len() - 1).max(1) as f64;
        (across, self.axis.place(value - self.base, 0.0, 1.0))
    }

    /// With so many more figures than tell the ticks apart.
    fn written(&self, value: f64, more: i32) -> String {
        let finest = (1.001 * (self.axis.ticks[1] - self.axis.ticks[0])).log10().floor() as i32 - more;
        match finest {
            -10..=6 => format!("{value:.*}", (-finest).max(0) as usize),
            _ if value == 0.0 => "0".into(),
            _ => format!("{value:.*e}", (value.abs().log10().floor() as i32 - finest).clamp(0, 16) as usize),
        }
    }

    /// A value, to as many figures as may mean anything.
    pub fn exact(&self, value: f64) -> String {
        self.written(value, 3)
    }

    /// The labels of the values, evenly spaced from the bottom to the top. There are at least two.
    pub fn levels(&self) -> Vec<String> {
        self.axis.ticks.iter().map(|tick| self.written(self.base + tick + 0.0, 0)).collect()
    }

    /// At most `count` labels of times, each with its place from the left. The first and the last are at the ends.
    pub fn times(&self, count: usize) -> Vec<(f64, String)> {
        let (last, parts) = (self.positions.len() - 1, count.min(self.positions.len()).max(2) - 1);
        let mut positions: Vec<usize> = (0..=parts).map(|part| self.positions.start + part * last / parts).collect();
        positions.dedup();
        let label = |position| self.series.time(position).unwrap_or_else(|| (position + 1).to_string());
        positions.into_iter().map(|position| (self.place((position, 0.0)).0, label(position))).collect()
    }
}

/// The runs of points with no gap between them.
pub fn runs(points: &[Point]) -> impl Iterator<Item = &[Point]> {
    points.chunk_by(|before, after| before.0 + 1 == after.0)
}
