//! Works out from a table's first rows how it is written: delimiter, header, and which column is the label.

use std::path::Path;

use sextant_graph::{Error, Location, Result};

use super::numbers::{Decimal, is_missing};
use super::rows::{Row, Rows};
use crate::sets::bytes::Bytes;
use crate::sets::malformed;

/// Where two fit equally, the earlier wins: a comma may be a decimal mark, and a space part of a name.
const DELIMITERS: [u8; 5] = *b"\t;|, ";
const SAMPLE_ROWS: usize = 100;
const SAMPLE_CELLS: usize = 50_000;
pub(in crate::sets) const LABEL_NAMES: [&str; 5] = ["label", "labels", "class", "target", "y"];

/// The names of a first column that only numbers the rows. pandas and R leave it without one.
const INDEX_NAMES: [&str; 4] = ["", "unnamed: 0", "id", "index"];

pub(super) struct Layout {
    pub(super) delimiter: u8,
    pub(super) decimal: Decimal,
    /// The line of the first sample.
    pub(super) start: usize,
    pub(super) width: usize,
    /// Empty if there is no header.
    pub(super) names: Vec<String>,
    pub(super) features: Vec<usize>,
    pub(super) label: Option<usize>,
}

/// The first rows under one delimiter.
pub(crate) struct Sample {
    pub(crate) delimiter: u8,
    decimal: Decimal,
    rows: Vec<Row>,
    /// The usual number of cells in a row that holds a number.
    pub(crate) width: usize,
}

impl Sample {
    /// Under the delimiter that fits best.
    pub(crate) fn best(bytes: &Bytes) -> Result<Self> {
        let mut sample = Self::read(bytes, DELIMITERS[0])?;
        for &delimiter in &DELIMITERS[1..] {
            let other = Self::read(bytes, delimiter)?;
            if other.merit() > sample.merit() {
                sample = other;
            }
        }
        Ok(sample)
    }

    fn read(bytes: &Bytes, delimiter: u8) -> Result<Self> {
        let (mut rows, mut cells) = (Vec::new(), 0);
        for row in Rows::new(bytes, delimiter)?.take(SAMPLE_ROWS) {
            let row = row?;
            cells += row.len();
            rows.push(row);
            if cells > SAMPLE_CELLS && rows.len() >= 5 {
                break;
            }
        }
        let decimal = Decimal::of(rows.iter().flat_map(Row::cells), delimiter);
        let mut sample = Self { delimiter, decimal, rows, width: 0 };
        let widths: Vec<_> = sample.rows.iter().filter(|row| sample.has_number(row)).map(Row::filled).collect();
        let votes = |width: &usize| (widths.iter().filter(|other| *other == width).count(), *width);
        sample.width = widths.iter().copied().max_by_key(votes).unwrap_or(0);
        Ok(sample)
    }

    fn has_number(&self, row: &Row) -> bool {
        !is_comment(row) && row.cells().any(|cell| self.decimal.value(cell).is_some())
    }

    fn is_word(&self, cell: &str) -> bool {
        !is_missing(cell) && Decimal::Point.value(cell).or(Decimal::Comma.value(cell)).is_none()
    }

    /// The rows that look like samples.
    fn usual(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.filled() == self.width && self.has_number(row))
    }

    /// Whether the delimiter parts anything, and in how many rows.
    fn merit(&self) -> (bool, usize) {
        let whole = |row: &&Row| self.delimiter != b' ' || !row.cells().any(|cell| cell.ends_with([',', ';']));
        let rows = self.usual().filter(whole).count();
        // A header that only another delimiter parts must not tip the balance.
        (self.width > 1, if rows * 2 >= self.rows.len() { usize::MAX } else { rows })
    }

    fn is_text(&self, column: usize) -> bool {
        let count = |test: &dyn Fn(&str) -> bool| self.usual().filter(|row| test(row.cell(column))).count();
        count(&|cell| self.is_word(cell)) > count(&|cell| self.decimal.value(cell).is_some())
    }
}

pub(crate) fn is_comment(row: &Row) -> bool {
    row.cell(0).starts_with('#') && !is_missing(row.cell(0))
}

impl Layout {
    pub(super) fn find(path: &Path, bytes: &Bytes, label_column: Option<&str>) -> Result<Self> {
        let sample = Sample::best(bytes)?;
        let (Sample { delimiter, decimal, width, .. }, rows) = (&sample, &sample.rows);
        let is_text: Vec<bool> = (0..*width).map(|column| sample.is_text(column)).collect();
        let is_heading = |row: &Row| {
            let numeric = || row.cells().zip(&is_text).filter(|(_, is_text)| !**is_text).map(|(cell, _)| cell);
            let words = numeric().filter(|cell| sample.is_word(cell)).count();
            // pandas numbers the columns that have no names.
            let counted = row.cells().skip_while(|cell| cell.is_empty()).zip(0..);
            let counted = counted.take_while(|&(cell, column)| cell.parse() == Ok(column)).count();
            !sample.has_number(row)
                || words * 2 > numeric().count()
                || row
                    .cells()
                    .zip(&is_text)
                    .any(|(cell, is_text)| is_one_of(cell, &LABEL_NAMES[..4]) || !is_text && cell == "y")
                || counted >= 4 && counted + 1 >= *width
        };
        let is_title = |row: &Row| row.filled() * 2 <= *width && sample.is_word(row.cell(0));
        let Some(first) = rows.iter().position(|row| !is_heading(row) && !is_title(row)) else {
            return Err(malformed("the text has no rows of numbers, and lists no pictures or HDF5 files"));
        };
        let names = header(&rows[..first], *width);
        let start = rows[first].line;
        let mut layout = Self {
            delimiter: *delimiter,
            decimal: *decimal,
            start,
            width: *width,
            names,
            features: vec![],
            label: None,
        };

        let has_index = layout.names.first().is_some_and(|name| is_one_of(name, &INDEX_NAMES)) && *width > 2;
        let mut columns: Vec<usize> = (usize::from(has_index)..*width).collect();
        // As in a sheet whose table starts at column B.
        columns.retain(|&column| rows.iter().any(|row| !row.cell(column).is_empty()));
        layout.label = match label_column {
            Some(wanted) => layout.named(wanted)?,
            None => layout.default_label(&sample, &columns, &is_text),
        };
        columns.retain(|&column| Some(column) != layout.label);
        if let Some(&column) = columns.iter().find(|&&column| is_text[column]) {
            let row = rows[first..].iter().find(|row| sample.is_word(row.cell(column))).unwrap_or(&rows[first]);
            return Err(malformed(layout.not_a_number(row, column))
                .at(Location { file: path.to_owned(), line: Some(row.line) })
                .with_help(
                    "only the column of labels may hold text; write the others as plain numbers, or drop them",
                ));
        }
        if columns.is_empty() {
            return Err(malformed("the table has no column but its labels"));
        }
        Ok(Self { features: columns, ..layout })
    }

    fn named(&self, wanted: &str) -> Result<Option<usize>> {
        let exact = self.names.iter().position(|name| name == wanted);
        match (exact.or(self.names.iter().position(|name| name.eq_ignore_ascii_case(wanted))), wanted.parse::<usize>())
        {
            (Some(column), _) => Ok(Some(column)),
            (None, Ok(number)) if number <= self.width => Ok(number.checked_sub(1)),
            _ => {
                let names: String = self.names.iter().take(20).map(|name| format!(", `{name}`")).collect();
                Err(Error::invalid(format!("the table has no column `{wanted}`"))
                    .with_help(format!("give a number from 1 to {}{names}", self.width)))
            }
        }
    }

    fn default_label(&self, sample: &Sample, columns: &[usize], is_text: &[bool]) -> Option<usize> {
        let named = |wanted: &&str| self.names.iter().position(|name| name.eq_ignore_ascii_case(wanted));
        let text = || columns.iter().copied().rfind(|&column| is_text[column]);
        let (&first, &last) = (columns.first()?, columns.last()?);
        let varies = |column: usize| {
            let mut cells = sample.usual().filter(|row| row.line >= self.start).map(|row| row.cell(column));
            cells.next().is_some_and(|first| cells.any(|cell| cell != first))
        };
        // Rows of pixels, as MNIST is often given, start with the label and end with an empty corner.
        let end = if columns.len() > 64 && varies(first) && !varies(last) { first } else { last };
        // Beside `x` and a column of names, `y` is a coordinate.
        let is_coordinate = named(&"x").is_some() && text().is_some();
        let found = LABEL_NAMES.iter().filter(|&&name| name != "y" || !is_coordinate).find_map(named).or_else(text);
        found.or_else(|| {
            tracing::info!("the labels are taken from {}", self.column_name(end));
            Some(end)
        })
    }

    pub(super) fn column_name(&self, column: usize) -> String {
        let name = self.names.get(column).filter(|name| !name.is_empty());
        name.map_or_else(|| format!("column {}", column + 1), |name| format!("column `{name}`"))
    }

    pub(super) fn not_a_number(&self, row: &Row, column: usize) -> String {
        match row.cell(column) {
            "" => format!("{} is empty", self.column_name(column)),
            cell if Decimal::Point.parse(cell).or(Decimal::Comma.parse(cell)).is_some() => {
                format!(
                    "{} holds `{cell}`, whose decimal mark is unclear or unlike the others",
                    self.column_name(column)
                )
            }
            cell => format!("{} holds `{cell:.40}`, which is not a number", self.column_name(column)),
        }
    }
}

pub(crate) fn is_one_of(cell: &str, names: &[&str]) -> bool {
    names.iter().any(|name| cell.eq_ignore_ascii_case(name))
}

/// The names of the columns, from the rows above the samples. Titles are shorter, and units or groups come with gaps.
fn header(above: &[Row], width: usize) -> Vec<String> {
    let names = |row: &Row| {
        // NumPy writes the header as a comment.
        let cells = row.cells().take(row.filled()).skip_while(|&cell| cell == "#" && row.filled() > width);
        let mut names: Vec<String> = cells.map(|cell| cell.trim_start_matches(['#', ' ']).to_owned()).collect();
        // R leaves out the name of its row names.
        if names.len() + 1 == width && width > 2 && !is_comment(row) && row.len() < width {
            names.insert(0, String::new());
        }
        (names.len() == width).then_some(names)
    };
    let merit = |names: &Vec<String>| {
        (names.iter().any(|name| is_one_of(name, &LABEL_NAMES)), names.iter().filter(|name| !name.is_empty()).count())
    };
    above.iter().rev().filter_map(names).max_by_key(merit).unwrap_or_default()
}
