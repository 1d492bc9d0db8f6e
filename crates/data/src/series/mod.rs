//! Time series: columns of numbers from a CSV file, oldest first, with one place for each step of time.

mod mackey_glass;
mod sheet;
mod stamp;
mod time_column;
mod timeline;

use std::path::Path;

use sextant_graph::{Error, Result, limits};

pub use mackey_glass::mackey_glass;
use sheet::Sheet;
pub use timeline::{Step, Timeline};

/// Columns of one length. The first is the one to forecast.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// In the order in which they were asked for.
    pub columns: Vec<Column>,
    /// The file's dates, times or index, if it has any.
    pub timeline: Option<Timeline>,
    /// The rows of the file that were read. Missing dates make the columns longer than this.
    pub rows: usize,
}

/// One quantity over time.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// As the file spells it, or the column's number from 1 where it has no name.
    pub name: String,
    /// `None` is a gap: an empty cell, a mark such as `NA`, or a date that has no row.
    pub values: Vec<Option<f64>>,
}

impl Column {
    /// The number of steps that were not observed.
    pub fn gaps(&self) -> usize {
        self.values.iter().filter(|value| value.is_none()).count()
    }
}

impl Series {
    /// Reads the columns with these names, or numbers from 1. With no name, the file must have only one to choose.
    pub fn read(path: &Path, names: &[&str]) -> Result<Self> {
        Sheet::read(path, names).and_then(|sheet| Self::of(&sheet, names)).map_err(|error| error.in_file(path))
    }

    fn of(sheet: &Sheet, names: &[&str]) -> Result<Self> {
        let mut wanted = names.iter().map(|name| sheet.named(name)).collect::<Result<Vec<_>>>()?;
        if let Some(at) = (1..wanted.len()).find(|&at| wanted[..at].contains(&wanted[at])) {
            return Err(Error::invalid(format!("column `{}` is asked for twice", sheet.name(wanted[at]))));
        }
        let times = time_column::find(sheet, &wanted)?;
        let time_columns = times.as_ref().map_or(&[][..], |times| &times.columns);
        if wanted.is_empty() {
            wanted.push(sheet.only_numeric(time_columns)?);
        }
        let decimal = sheet.decimal(time_columns);
        let len = times.as_ref().map_or(sheet.rows.len(), |times| times.grid.timeline.steps());
        let column = |&column: &usize| {
            let mut values = limits::filled(len, None)?;
            for (row, value) in sheet.numbers(column, decimal)?.into_iter().enumerate() {
                values[times.as_ref().map_or(row, |times| times.grid.places[row])] = value;
            }
            Ok(Column { name: sheet.name(column), values })
        };
        let columns: Vec<Column> = wanted.iter().map(column).collect::<Result<_>>()?;
        if times.as_ref().is_some_and(|times| !times.grid.timeline.is_even()) {
            tracing::warn!("the times are not evenly spaced; each row is taken as one step");
        }
        Ok(Self { columns, timeline: times.map(|times| times.grid.timeline), rows: sheet.rows.len() })
    }

    /// Fails unless the first column has `needed` observed values, which are not all the same.
    pub fn require(&self, needed: usize) -> Result<()> {
        let observed = || self.columns.iter().take(1).flat_map(|column| column.values.iter().flatten());
        let (count, first) = (observed().count(), observed().next());
        if let Some(first) = first.filter(|&first| count > 1 && observed().all(|value| value == first)) {
            let name = &self.columns[0].name;
            let message = format!("column `{name}` is constant: every value is {first}, so there is nothing to learn");
            return Err(Error::invalid(message));
        }
        if count < needed {
            let plural = if count == 1 { "" } else { "s" };
            let message = format!("the series is too short: it has {count} value{plural}, and needs {needed}");
            return Err(Error::invalid(message));
        }
        Ok(())
    }
}

/// Fills each gap on the straight line between its neighbours, and those at the ends with the nearest value. `None`
/// if nothing was observed.
///
/// A filled value depends on the next observed one, so pass only the part that a model may know.
pub fn interpolate(values: &[Option<f64>]) -> Option<Vec<f64>> {
    let mut filled: Vec<f64> = Vec::with_capacity(values.len());
    for (at, value) in values.iter().enumerate() {
        let Some(value) = *value else { continue };
        let (before, steps) = (filled.last().copied().unwrap_or(value), at + 1 - filled.len());
        filled.extend((1..steps).map(|step| before + (value - before) * step as f64 / steps as f64));
        filled.push(value);
    }
    filled.resize(values.len(), *filled.last()?);
    Some(filled)
}
