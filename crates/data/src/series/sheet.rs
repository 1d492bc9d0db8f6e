//! The table in a file: its header and its rows, without titles, notes and totals.

use std::path::Path;

use sextant_graph::{Error, Location, Result, limits};
use unicode_normalization::UnicodeNormalization;

use super::stamp;
use crate::sets::bytes::Bytes;
use crate::sets::malformed;
use crate::sets::table::layout::{Sample, is_comment, is_one_of};
use crate::sets::table::numbers::{Decimal, is_missing};
use crate::sets::table::rows::{Row, Rows};
use crate::sets::table::unclosed_quote;

/// So many rows of values in a run show that the header is past.
const RUN: usize = 3;

/// Marks for a gap, beside those that any table may have: statistical offices use dots and colons.
const GAPS: [&str; 8] = [".", "..", "...", ":", "--", "\u{2013}", "\u{2014}", "<na>"];
const TOTALS: [&str; 4] = ["total", "totals", "sum", "average"];

pub(super) struct Sheet<'p> {
    path: &'p Path,
    delimiter: u8,
    /// One for each column, and empty where it has none.
    pub(super) names: Vec<String>,
    /// At least one.
    pub(super) rows: Vec<Row>,
}

pub(super) fn is_gap(cell: &str) -> bool {
    is_missing(cell) || is_one_of(cell, &GAPS)
}

pub(super) fn is_number(cell: &str) -> bool {
    Decimal::Point.value(cell).or_else(|| Decimal::Comma.value(cell)).is_some()
}

fn is_value(cell: &str) -> bool {
    is_number(cell) || stamp::is_stamp(cell)
}

fn is_word(cell: &str) -> bool {
    !is_gap(cell) && !is_value(cell)
}

fn is_note(row: &Row) -> bool {
    !row.cells().any(is_value) && row.cells().any(is_word)
}

fn folded(name: &str) -> String {
    let name = name.nfkc().collect::<String>().to_lowercase();
    name.split(|c: char| c.is_whitespace() || c == '_' || c == '-').collect()
}

/// The row that names the columns. Titles above it are shorter, and units below it lack the wanted name.
fn header(rows: &[Row], width: usize, wanted: &[&str]) -> Option<usize> {
    let sample = &rows[..rows.len().min(100)];
    let count = |column, test: fn(&str) -> bool| sample.iter().filter(|row| test(row.cell(column))).count();
    let is_data = |row: &Row| !is_comment(row) && row.filled() * 2 > width && row.cells().any(is_value);
    let is_valued: Vec<bool> = (0..width).map(|column| count(column, is_value) >= count(column, is_word)).collect();
    let is_heading = |row: &Row| {
        let cells = || row.cells().zip(&is_valued).filter(|(_, is_valued)| **is_valued).map(|(cell, _)| cell);
        let words = cells().filter(|cell| is_word(cell)).count();
        is_note(row) || words > 0 && words * 2 >= cells().count() && !row.cells().any(stamp::is_stamp)
    };
    let is_sample =
        |row: &Row| is_data(row) && !is_heading(row) && is_word(row.cell(width - 1)) != is_valued[width - 1];
    let end = rows.windows(RUN).take(sample.len()).position(|run| run.iter().all(is_sample)).unwrap_or(sample.len());
    let merit = |&at: &usize| {
        let row = &rows[at];
        let has_name = wanted.iter().any(|name| row.cells().any(|cell| folded(cell) == folded(name)));
        // A single column's bad cell is no header.
        let follows_values = width == 1 && rows[..at].iter().any(is_data);
        (has_name && row.len() >= width, !follows_values, row.cells().filter(|cell| is_word(cell)).count().min(width))
    };
    (0..end)
        .filter(|&at| is_heading(&rows[at]) && (rows[at].len() >= width || rows[at].len() + 1 == width && width > 2))
        .max_by_key(merit)
}

/// Whether commas part nothing but the decimals of a single column.
fn is_one_column(rows: &[Row]) -> bool {
    let is_digits = |cell: &str| cell.bytes().all(|byte| byte.is_ascii_digit());
    let is_split = |row: &Row| row.len() <= 2 && !row.cell(0).contains('.') && is_digits(row.cell(1));
    let has_name = rows.iter().take_while(|row| is_note(row)).last().is_some_and(|row| row.len() == 1);
    has_name && rows.iter().all(|row| is_note(row) || is_split(row) && !stamp::is_stamp(row.cell(0)))
}

/// The delimiter and the width of a table whose early rows have a time, but no other cell that is plainly a number.
fn dated_layout(bytes: &Bytes) -> Result<Option<(u8, usize)>> {
    for delimiter in *b"\t;|," {
        let rows = Rows::new(bytes, delimiter)?.take(100).collect::<Result<Vec<_>>>()?;
        let is_bare = |row: &&Row| {
            row.len() > 1 && (stamp::is_stamp(row.cell(0)) || is_value(row.cell(0)) && row.cells().skip(1).all(is_gap))
        };
        let width = rows.iter().filter(is_bare).map(Row::len).min();
        let has_header = |width: &usize| rows.iter().any(|row| is_note(row) && row.filled() == *width);
        if let Some(width) = width.filter(has_header) {
            return Ok(Some((delimiter, width)));
        }
    }
    Ok(None)
}

fn read_rows(bytes: &Bytes, delimiter: u8) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for row in Rows::new(bytes, delimiter)? {
        rows.try_reserve(1).map_err(|_| limits::out_of_memory(size_of_val(&rows[..]) as u64 * 2))?;
        rows.push(row?);
    }
    Ok(rows)
}

impl<'p> Sheet<'p> {
    pub(super) fn read(path: &'p Path, wanted: &[&str]) -> Result<Self> {
        let bytes = Bytes::open(path)?;
        let Sample { mut delimiter, mut width, .. } = Sample::best(&bytes)?;
        let no_numbers =
            || malformed("the file has no rows of numbers").with_help("give a CSV file with a row for each time");
        // A column that is empty, or starts late, leaves the first rows with too few numbers to tell by.
        if let Some(found) = (width <= 2 || delimiter == b' ').then(|| dated_layout(&bytes)).transpose()?.flatten() {
            (delimiter, width) = found;
        }
        if width == 0 {
            return Err(no_numbers());
        }
        let mut rows = read_rows(&bytes, delimiter)?;
        if delimiter == b',' && width == 2 && is_one_column(&rows) {
            (delimiter, width, rows) = (b';', 1, read_rows(&bytes, b';')?);
        }
        let mut names = Vec::new();
        if let Some(at) = header(&rows, width, wanted) {
            let row = &rows[at];
            // NumPy writes the header as a comment, and R leaves out the name of its row names.
            let cells = row.cells().take(row.filled()).skip_while(|&cell| cell == "#" && row.filled() > width);
            names.extend((row.len() < width).then(String::new));
            names.extend(cells.map(|cell| cell.trim_start_matches(['#', ' ']).replace('\n', " ")));
            rows.drain(..=at);
        }
        names.resize(names.len().max(width), String::new());
        // Files that were joined repeat their header.
        rows.retain(|row| !is_comment(row) && !row.cells().take(names.len()).eq(&names));
        // In a single column, a word is more likely a mistyped value than a note.
        let is_aside =
            |row: &Row| names.len() > 1 && is_note(row) && !row.cell(0).starts_with(|c: char| c.is_ascii_digit());
        // A row of units may have nothing but dashes.
        let is_dashes = |row: &Row| names.len() > 1 && row.cells().all(|cell| matches!(cell, "" | "-"));
        rows.drain(..rows.iter().take_while(|row| is_aside(row) || is_dashes(row)).count());
        let is_total = |row: &Row| {
            row.cells()
                .find(|cell| !cell.is_empty())
                .is_some_and(|cell| cell.split([' ', ':']).take(2).any(|word| is_one_of(word, &TOTALS)))
        };
        while let Some(row) = rows.pop_if(|row| !row.is_broken && (is_aside(row) || is_total(row))) {
            tracing::info!("line {} is taken for a note or a total, and left out", row.line);
        }
        let sheet = Self { path, delimiter, names, rows };
        sheet.check_rows()?;
        if sheet.rows.is_empty() { Err(no_numbers()) } else { Ok(sheet) }
    }

    fn check_rows(&self) -> Result<()> {
        let width = self.names.len();
        for (at, row) in self.rows.iter().enumerate() {
            // A remark may have several lines, but not lines that are rows.
            let holds_rows = |cell: &str| {
                let parts = |line: &str| line.split(char::from(self.delimiter)).count();
                cell.lines().skip(1).any(|line| parts(line) >= width)
            };
            if row.is_broken && row.cells().any(holds_rows) {
                return Err(unclosed_quote(self.path, row.line));
            }
            // Runs of spaces hide which cell is the empty one.
            if row.filled() > width || self.delimiter == b' ' && row.len() < width {
                return Err(
                    self.fault(at, format!("the row has {} cells, but the table has {width} columns", row.filled()))
                );
            }
        }
        Ok(())
    }

    pub(super) fn fault(&self, row: usize, message: String) -> Error {
        malformed(message).at(Location { file: self.path.to_owned(), line: Some(self.rows[row].line) })
    }

    pub(super) fn cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.rows.iter().map(move |row| row.cell(column))
    }

    pub(super) fn name(&self, column: usize) -> String {
        Some(self.names[column].clone()).filter(|name| !name.is_empty()).unwrap_or_else(|| (column + 1).to_string())
    }

    fn list(&self, columns: impl Iterator<Item = usize>) -> String {
        let mut names: Vec<_> = columns.take(41).map(|column| format!("`{:.60}`", self.name(column))).collect();
        if let Some(more) = names.get_mut(40) {
            *more = "and more".into();
        }
        names.join(", ")
    }

    pub(super) fn named(&self, wanted: &str) -> Result<usize> {
        let all = 0..self.names.len();
        let mut found: Vec<_> = all.clone().filter(|&column| self.names[column] == wanted).collect();
        if found.is_empty() {
            found.extend(all.clone().filter(|&column| folded(&self.names[column]) == folded(wanted)));
        }
        match (&found[..], wanted.parse::<usize>()) {
            (&[column], _) => Ok(column),
            ([], Ok(number @ 1..)) if number <= all.end => Ok(number - 1),
            ([], _) => Err(Error::invalid(format!("the table has no column `{wanted}`"))
                .with_help(format!("its columns are {}", self.list(all)))),
            ([first, second, ..], _) => {
                Err(Error::invalid(format!("columns {} and {} are both named `{wanted}`", first + 1, second + 1))
                    .with_help("give the column's number"))
            }
        }
    }

    pub(super) fn only_numeric(&self, times: &[usize]) -> Result<usize> {
        let numeric =
            (0..self.names.len()).filter(|column| !times.contains(column) && self.cells(*column).any(is_number));
        match numeric.collect::<Vec<_>>()[..] {
            [column] => Ok(column),
            [] => Err(malformed("the table has no column of numbers beside its times")),
            ref several => Err(Error::invalid("the table has several columns of numbers")
                .with_help(format!("name one of {}", self.list(several.iter().copied())))),
        }
    }

    /// The file's decimal mark. The points in dates say nothing of it.
    pub(super) fn decimal(&self, times: &[usize]) -> Decimal {
        let columns = (0..self.names.len()).filter(|column| !times.contains(column));
        Decimal::of(columns.flat_map(|column| self.cells(column)).filter(|cell| is_number(cell)), self.delimiter)
    }

    pub(super) fn numbers(&self, column: usize, decimal: Decimal) -> Result<Vec<Option<f64>>> {
        let (name, is_parted) = (self.name(column), self.delimiter == b';' && self.names.len() > 1);
        if !self.cells(column).any(is_number) {
            return Err(match self.cells(column).enumerate().find(|(_, cell)| !is_gap(cell)) {
                Some((row, cell)) => {
                    self.fault(row, format!("column `{name}` has no numbers: it starts with `{cell:.40}`"))
                }
                None => malformed(format!("column `{name}` has no numbers: it is empty")),
            });
        }
        let number = |(row, cell): (usize, &str)| match decimal
            .number(cell)
            .or_else(|| decimal.value(cell).map(f64::from))
        {
            // Semicolons suggest a decimal comma, and every number would fit that too.
            Some(_)
                if decimal == Decimal::Unknown
                    && is_parted
                    && cell.contains('.')
                    && Decimal::Comma.value(cell).is_some() =>
            {
                Err(self
                    .fault(
                        row,
                        format!("column `{name}` holds `{cell:.40}`, whose point may mark thousands or decimals"),
                    )
                    .with_help("write the numbers with no mark between thousands, or part the columns with commas"))
            }
            Some(value) if f64::abs(value) <= f32::MAX.into() => Ok(Some(value)),
            Some(_) => Err(self.fault(row, format!("column `{name}` holds `{cell:.40}`, which is too large"))),
            None if is_gap(cell) => Ok(None),
            None if is_number(cell) => Err(self
                .fault(
                    row,
                    format!("column `{name}` holds `{cell:.40}`, whose decimal mark is unclear or unlike the others"),
                )
                .with_help("write the numbers with a decimal point and no mark between thousands")),
            None => Err(self
                .fault(row, format!("column `{name}` holds `{cell:.40}`, which is not a number"))
                .with_help("write a plain number, or leave the cell empty for a gap")),
        };
        self.cells(column).enumerate().map(number).collect()
    }
}
