//! From a series' values to the changes that a forecaster reads.

use serde::{Deserialize, Serialize};

use super::table::Table;

/// A change is a *jump* if it is this many times the largest of the usual ones.
const JUMP: f64 = 2.5;

/// The most changes that may be jumps. What comes more often is part of the pattern.
const MAX_JUMPS: usize = 16;

/// It is stored in model files, so a field is never renamed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scaling {
    /// With this, the first column is taken by its logarithm, which goes on as a straight line below the knee.
    pub knee: Option<f64>,
    /// Whether forecasts stop at 0, as rain does.
    pub nonnegative: bool,
    /// For each column, the root mean square of its changes.
    pub units: Vec<f64>,
    /// For each column, the change beyond which it is a shift of level or a stray value, and is read as none.
    pub jumps: Vec<Option<f64>>,
}

fn jump(changes: &[f64]) -> Option<f64> {
    let mut sizes: Vec<f64> = changes.iter().map(|change| change.abs()).collect();
    let rank = (sizes.len() / 50).clamp(2, MAX_JUMPS).min(sizes.len() - 1);
    let (_, usual, _) = sizes.select_nth_unstable_by(rank, |a, b| b.total_cmp(a));
    (*usual > 0.0).then_some(JUMP * *usual)
}

fn calm(change: f64, jump: Option<f64>) -> f64 {
    if jump.is_some_and(|jump| change.abs() > jump) { 0.0 } else { change }
}

impl Scaling {
    /// The knee for a column that grows or swings enough for a logarithm to matter.
    pub fn knee_for(values: &[f64]) -> Option<f64> {
        let (low, high) = values.iter().fold((f64::MAX, 0f64), |(low, high), &value| (low.min(value), high.max(value)));
        (low > 1e-30 && high > 1.5 * low).then_some(low / 4.0)
    }

    pub fn new(table: &Table, knee: Option<f64>) -> Self {
        let values = &table.columns[0];
        let zeros = values.iter().filter(|&&value| value == 0.0).count();
        let nonnegative = zeros >= 2 && values.iter().all(|&value| value >= 0.0);
        let mut scaling = Self { knee, nonnegative, units: Vec::new(), jumps: Vec::new() };
        for column in 0..table.columns.len() {
            let changes = scaling.differences(table, column);
            let jump = jump(&changes);
            let squares: f64 = changes.iter().map(|&change| calm(change, jump).powi(2)).sum();
            scaling.units.push(if squares > 0.0 { (squares / changes.len() as f64).sqrt() } else { 1.0 });
            scaling.jumps.push(jump);
        }
        scaling
    }

    fn warp(&self, value: f64) -> f64 {
        self.knee.map_or(value, |knee| if value > knee { (value / knee).ln() } else { value / knee - 1.0 })
    }

    /// Whether the last of these values of the first column came by a jump.
    pub fn ends_in_jump(&self, values: &[f64]) -> bool {
        let ([.., before, last], Some(Some(jump))) = (values, self.jumps.first()) else { return false };
        (self.warp(*last) - self.warp(*before)).abs() > *jump
    }

    /// The first column's value after a change of so many units.
    pub fn moved(&self, value: f64, change: f64) -> f64 {
        let warped = self.warp(value) + change * self.units[0];
        self.knee.map_or(warped, |knee| knee * (warped.max(0.0).exp() + warped.min(0.0)))
    }

    fn differences(&self, table: &Table, column: usize) -> Vec<f64> {
        let warp = |&value: &f64| if column == 0 { self.warp(value) } else { value };
        let values: Vec<f64> = table.columns[column].iter().map(warp).collect();
        std::iter::once(0.0).chain(values.windows(2).map(|pair| pair[1] - pair[0])).collect()
    }

    pub fn changes(&self, table: &Table) -> Changes {
        let scaled = |column: usize| -> Vec<f64> {
            let changes = self.differences(table, column).into_iter();
            changes.map(|change| calm(change, self.jumps[column]) / self.units[column]).collect()
        };
        let columns: Vec<Vec<f64>> = (0..table.columns.len()).map(scaled).collect();
        // Where hardly two rows in a run are known, filled ones are all that there is to learn from.
        let is_sparse = table.known.windows(2).filter(|pair| pair[0] && pair[1]).count() * 8 < table.rows();
        let known = table.known.iter().map(|&is_known| is_known || is_sparse).collect();
        Changes { level: running_sums(&columns[0]), columns, known }
    }
}

pub fn running_sums(values: &[f64]) -> Vec<f64> {
    let add = |sum: &mut f64, value: &f64| {
        *sum += value;
        Some(*sum)
    };
    values.iter().scan(0.0, add).collect()
}

/// A table as a forecaster sees it. A forecast starts from a row, its *origin*, and looks some *steps* ahead.
pub struct Changes {
    /// For each column, the change into each row, in units and without jumps.
    pub columns: Vec<Vec<f64>>,
    /// The running sum of the first column.
    pub level: Vec<f64>,
    pub known: Vec<bool>,
}

impl Changes {
    pub fn rows(&self) -> usize {
        self.level.len()
    }

    /// The latest `lags` changes of a column, the oldest first.
    pub fn before(&self, column: usize, origin: usize, lags: usize) -> &[f64] {
        &self.columns[column][origin + 1 - lags..=origin]
    }

    /// How far the first column moved, where both ends were observed.
    pub fn after(&self, origin: usize, steps: usize) -> Option<f64> {
        (self.known[origin] && *self.known.get(origin + steps)?)
            .then(|| self.level[origin + steps] - self.level[origin])
    }

    /// At most `most` of the origins from `first` on whose outcome is known, evenly spread but in step with no season.
    pub fn origins(&self, first: usize, steps: usize, most: usize) -> Vec<usize> {
        scattered((first..self.rows()).filter(|&origin| self.after(origin, steps).is_some()).collect(), most)
    }
}

/// One from each of `most` equal stretches, at places that the golden ratio sets.
pub fn scattered(all: Vec<usize>, most: usize) -> Vec<usize> {
    if all.len() <= most {
        return all;
    }
    let place = |index: usize| (index as f64 + (index as f64 * 0.618_033_988_75).fract()) / most as f64;
    (0..most).map(|index| all[(place(index) * all.len() as f64) as usize]).collect()
}
