//! A series with its gaps filled.

use sextant_data::series::{Column, Series, interpolate};
use sextant_graph::{Error, Result};

/// The rows from the first observed value of the column to forecast, to its last.
///
/// No value up to a known row depends on a later row, so whatever starts from one has seen no future.
#[derive(Clone)]
pub struct Table {
    /// The first is the one to forecast.
    pub columns: Vec<Vec<f64>>,
    /// Whether the first column was observed.
    pub known: Vec<bool>,
    /// The place of the first row in the series.
    pub start: usize,
}

impl Table {
    pub fn of(series: &Series) -> Result<Self> {
        let empty = |column: &Column| Error::invalid(format!("column `{}` has no values", column.name));
        let (target, others) =
            series.columns.split_first().ok_or_else(|| Error::invalid("the series has no columns"))?;
        let start = target.values.iter().position(Option::is_some).ok_or_else(|| empty(target))?;
        let end = target.values.len() - target.values.iter().rev().take_while(|value| value.is_none()).count();
        let mut columns = Vec::from_iter(interpolate(&target.values[start..end]));
        for column in others {
            // A known row may lie in a gap of this column, so a line to the gap's other end would show the future.
            let mut held = *column.values.iter().flatten().next().ok_or_else(|| empty(column))?;
            let hold = |value: &Option<f64>| {
                held = value.unwrap_or(held);
                held
            };
            columns.push(column.values[..end].iter().map(hold).collect::<Vec<_>>().split_off(start));
        }
        Ok(Self { columns, known: target.values[start..end].iter().map(Option::is_some).collect(), start })
    }

    pub fn rows(&self) -> usize {
        self.known.len()
    }

    pub fn first(&self, rows: usize) -> Self {
        let columns = self.columns.iter().map(|column| column[..rows].to_vec()).collect();
        Self { columns, known: self.known[..rows].to_vec(), start: self.start }
    }
}
