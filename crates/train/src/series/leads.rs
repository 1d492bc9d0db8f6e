//! What the further columns add to the linear path.

use super::changes::Changes;
use super::least_squares::{Regression, dot};
use super::linear::{Line, Sight};

/// The most lags of all columns together.
const MAX_LAGS: usize = 128;
const MAX_SAMPLES: usize = 4096;
const MAX_TAKEN: usize = 24;
/// Only so many steps are helped.
const MAX_STEPS: usize = 64;

/// The taps that give each of the latest `frames` rows, less their mean, from their changes.
pub fn deviations(frames: usize) -> impl Iterator<Item = Vec<f64>> {
    let tap = move |row: usize, change: usize| f64::from(change <= row) - (frames - change) as f64 / frames as f64;
    (0..frames).map(move |row| (0..frames).map(|change| tap(row, change)).collect())
}

/// A constant, and each column's latest changes and deviations.
fn candidates(columns: usize, lags: usize) -> Vec<Line> {
    let mut lines = vec![Line { taps: Vec::new(), bias: 1.0 }];
    for column in 0..columns {
        let changes = (0..lags).map(|lag| [vec![1.0], vec![0.0; lag]].concat());
        let line = |taps| Line { taps: [vec![Vec::new(); column], vec![taps]].concat(), bias: 0.0 };
        lines.extend(changes.chain(deviations(lags)).map(line));
    }
    lines
}

/// Takes the best feature for as long as that gains more than the best of so many would by chance. Gives the cost of
/// the result, by the same measure.
fn select(fit: &mut Regression, features: usize, samples: f64) -> f64 {
    let price = (2.0 * (features as f64).ln() + 4.0) / samples;
    while fit.taken.len() < MAX_TAKEN {
        let gains = (0..features).map(|feature| (feature, fit.gain(feature)));
        match gains.max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((feature, gain)) if gain > fit.error * -(-price).exp_m1() + 1e-9 => fit.take(feature),
            _ => break,
        }
    }
    (fit.error + 1e-9).ln() + price * fit.taken.len() as f64
}

/// Corrects or replaces each line, where the columns tell more than it does.
pub fn improve(lines: &mut [Line], changes: &Changes, sight: Sight) {
    let columns = changes.columns.len();
    if columns == 1 {
        return;
    }
    let candidates = candidates(columns, sight.frames.min(MAX_LAGS.div_ceil(columns)));
    let steps = lines.len().min(MAX_STEPS);
    let mut origins = changes.origins(sight.frames.max(lines[0].lags()), 1, MAX_SAMPLES);
    origins.retain(|origin| origin + steps < changes.rows());
    let values = |line: &Line| -> Vec<f64> { origins.iter().map(|&origin| line.at(changes, origin)).collect() };
    let features: Vec<Vec<f64>> = candidates.iter().map(values).collect();
    let start = Regression::new(&features, |_| 1e-4 * origins.len() as f64);
    for (step, line) in (1..=steps).zip(lines) {
        let corrected = |mut line: Line| {
            let moved = origins.iter().map(|origin| changes.level[origin + step] - changes.level[*origin]);
            let errors: Vec<f64> = moved.zip(values(&line)).map(|(moved, forecast)| moved - forecast).collect();
            let mut fit = start.aimed_at(&features, &errors);
            // Forecasts that overlap have errors alike, and count as fewer.
            let likeness = dot(&errors[1..], &errors[..errors.len() - 1]) / (fit.error + 1e-9);
            let overlap = ((1.0 + likeness) / (1.0 - likeness)).clamp(1.0, step as f64);
            let cost = select(&mut fit, features.len(), errors.len() as f64 / overlap);
            fit.taken.iter().for_each(|&feature| line.add(&candidates[feature], fit.coefficient(feature)));
            (line, cost)
        };
        if origins.len() > 2 * MAX_TAKEN {
            let (kept, fresh) = (corrected(line.clone()), corrected(Line::default()));
            *line = if fresh.1 < kept.1 { fresh.0 } else { kept.0 };
        }
    }
}
