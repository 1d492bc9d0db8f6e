//! Finds the column that says when each row is, and reads it as a whole.

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use sextant_graph::{Error, Result};

use super::sheet::{Sheet, is_gap, is_number};
use super::stamp::{ORDERS, Order, Stamp, Style, is_stamp};
use super::timeline::{Fault, Grid};
use crate::sets::table::layout::is_one_of;

/// Under these names, digits such as `20240131` are a date.
const DATE_NAMES: [&str; 6] = ["date", "year", "month", "period", "datum", "ds"];

/// The same for a first column whose name contains one of these.
const DATE_WORDS: [&str; 8] = ["date", "datum", "yyyy", "jahr", "monat", "fecha", "année", "mois"];

/// Under these names, numbers within `SERIAL_DAYS` are dates that lost their format in a spreadsheet.
const SERIAL_NAMES: [&str; 6] = ["date", "datum", "datetime", "date time", "month", "ds"];

/// From 1927 to 2119.
const SERIAL_DAYS: std::ops::Range<f64> = 10_000.0..80_000.0;

/// Under these names, numbers out of order are a mistake, and not a sign that the column is something else.
const TIME_NAMES: [&str; 6] = ["t", "time", "timestamp", "step", "date", "year"];

/// Under these names, numbers that fall are times too, newest first.
const INDEX_NAMES: [&str; 10] = ["", "unnamed: 0", "id", "index", "n", "day", "week", "month", "hour", "period"];

pub(super) struct Times {
    pub(super) columns: Vec<usize>,
    pub(super) grid: Grid,
}

/// The text of each row's time, which may be joined from several columns.
struct Cells<'s> {
    sheet: &'s Sheet<'s>,
    columns: Vec<usize>,
    texts: Vec<String>,
}

pub(super) fn find(sheet: &Sheet, wanted: &[usize]) -> Result<Option<Times>> {
    if sheet.rows.len() < 2 {
        return Ok(None);
    }
    let is_used = |column: &usize| !wanted.contains(column) && !sheet.cells(*column).all(is_gap);
    let free: Vec<usize> = (0..sheet.names.len()).filter(is_used).collect();
    let mostly = |column: usize, test: &dyn Fn(&str) -> bool| {
        let cells = sheet.cells(column).take(200);
        cells.clone().filter(|cell| test(cell)).count() * 2 > cells.count()
    };
    let is_named = |column: usize, names: &[&str]| is_one_of(&sheet.names[column], names);
    let named = |name: &str| free.iter().copied().find(|&column| is_named(column, &[name]));
    let is_clock = |cell: &str| cell.find(':').is_some_and(|at| at <= 2) && is_stamp(cell);
    let is_bare = |cell: &str| has_year(cell) && Stamp::parse(cell, Order::Day, true).is_some();
    let is_dated = |column: usize| {
        let name = sheet.names[column].to_lowercase();
        is_named(column, &DATE_NAMES) || column == free[0] && DATE_WORDS.iter().any(|word| name.contains(word))
    };
    let clock = free.iter().copied().find(|&column| mostly(column, &is_clock));

    let mut dates: Vec<Vec<usize>> = Vec::new();
    let written = free.iter().filter(|&&column| mostly(column, &|cell| is_stamp(cell) && !is_clock(cell)));
    dates.extend(written.map(|&column| vec![column]));
    if named("year").is_some() && named("month").is_some() {
        dates.push(["year", "month", "day"].into_iter().map_while(named).collect());
    }
    dates.extend(named("year").zip(named("quarter")).map(|(year, quarter)| vec![year, quarter]));
    let bare = free.iter().filter(|&&column| is_dated(column) && mostly(column, &is_bare));
    dates.extend(bare.map(|&column| vec![column]));
    if dates.is_empty() && clock.is_some() {
        dates.push(Vec::new());
    }
    let (clock, mut failure) = (clock.or(named("hour")), None);
    for date in dates {
        // A column of clock times belongs to the dates only if they need it: it may be the time of sunrise.
        for clock in [None].into_iter().chain(clock.map(Some)).filter(|clock| clock.is_some() || !date.is_empty()) {
            match Cells::join(sheet, &date, clock).dates() {
                Ok(times) => return Ok(Some(times)),
                Err(error) => failure = failure.filter(|(first, _)| *first != date).or(Some((date.clone(), error))),
            }
        }
    }
    if let Some((_, error)) = failure {
        return Err(error);
    }

    let mut serials = free.iter().filter(|&&column| is_named(column, &SERIAL_NAMES));
    if let Some(cells) = serials.find_map(|&column| Cells::of_serials(sheet, column)) {
        tracing::info!("column `{}` is read as a spreadsheet's day numbers", sheet.name(cells.columns[0]));
        return cells.dates().map(Some);
    }

    if let Some(&column) = free.iter().find(|&&column| mostly(column, &|cell| has_year(cell) && !is_number(cell))) {
        pass_over(sheet, column)?;
    }

    let numeric = || free.iter().copied().filter(|&column| mostly(column, &is_number));
    if wanted.is_empty() && numeric().count() < 2 {
        return Ok(None);
    }
    // A `time` or `T` that goes up and down is a duration or a temperature.
    let moves_one_way = |cells: &Cells| {
        let values: Vec<f64> = cells.texts.iter().filter_map(|text| text.replace(',', ".").parse().ok()).collect();
        let count = |test: fn(&f64, &f64) -> bool| values.windows(2).filter(|pair| test(&pair[0], &pair[1])).count();
        count(f64::lt).min(count(f64::gt)) <= (values.len() / 20).max(1)
    };
    for column in numeric() {
        let cells = Cells::join(sheet, &[column], None);
        if is_named(column, &TIME_NAMES) && (column == free[0] || cells.numbers().is_ok()) && moves_one_way(&cells) {
            return cells.numbers().map(Some);
        }
    }
    // Any other first column must be a regular count, or it is just a quantity that grows.
    let first = numeric().next().filter(|&column| wanted.iter().all(|&other| column < other));
    let times = first.and_then(|column| Cells::join(sheet, &[column], None).numbers().ok()).filter(|times| {
        let is_regular = times.grid.timeline.steps() * 4 <= sheet.rows.len() * 5;
        times.grid.timeline.is_even() && (is_regular || is_named(times.columns[0], &INDEX_NAMES))
    });
    match &times {
        Some(Times { columns, grid }) if grid.places[0] > 0 && !is_named(columns[0], &INDEX_NAMES) => {
            tracing::warn!("column `{}` counts down, so the first row is taken as the newest", sheet.name(columns[0]));
        }
        _ => {}
    }
    Ok(times)
}

/// The first run of digits that starts with a year, and may go on with a month and a day.
fn year(cell: &str) -> Option<u16> {
    let runs = cell.split(|c: char| !c.is_ascii_digit()).filter(|run| matches!(run.len(), 4 | 6 | 8));
    runs.filter_map(|run| run[..4].parse().ok()).find(|year| (1000..2200).contains(year))
}

fn has_year(cell: &str) -> bool {
    year(cell).is_some()
}

/// For a column that seems to hold dates, in a form that is not known. Its years may still show that the order is wrong.
fn pass_over(sheet: &Sheet, column: usize) -> Result<()> {
    let years: Vec<u16> = sheet.cells(column).filter_map(year).collect();
    let (name, cell) = (sheet.name(column), sheet.rows[0].cell(column));
    let unknown = format!("column `{name}` holds `{cell:.40}`, which is no date in a known form");
    if years.is_sorted() {
        tracing::warn!("{unknown}; line {} is taken as the oldest row", sheet.rows[0].line);
    } else if years.is_sorted_by(|earlier, later| earlier >= later) {
        let error = sheet.fault(0, unknown + ", and its years fall");
        return Err(error.with_help("write the dates as 2024-01-31, or put the oldest row first"));
    }
    Ok(())
}

impl<'s> Cells<'s> {
    fn join(sheet: &'s Sheet<'s>, date: &[usize], clock: Option<usize>) -> Self {
        let texts = sheet.rows.iter().map(|row| {
            let part = |&column: &usize| match row.cell(column) {
                cell if date.len() == 1 || cell.len() != 1 => cell.to_owned(),
                digit if is_one_of(&sheet.names[column], &["quarter"]) => format!("Q{digit}"),
                digit => format!("0{digit}"),
            };
            let time = match clock.map_or("", |column| row.cell(column)) {
                hour if hour.parse::<u8>().is_ok() => format!("{hour:0>2}:00"),
                time => time.to_owned(),
            };
            format!("{} {time}", date.iter().map(part).collect::<Vec<_>>().join("-")).trim().to_owned()
        });
        Self { sheet, columns: date.iter().copied().chain(clock).collect(), texts: texts.collect() }
    }

    /// The column as dates, if all of it counts days as spreadsheets do.
    fn of_serials(sheet: &'s Sheet<'s>, column: usize) -> Option<Self> {
        let decimal = sheet.decimal(&[]);
        let days = sheet.cells(column).map(|cell| decimal.number(cell).filter(|day| SERIAL_DAYS.contains(day)));
        let days: Vec<f64> = days.collect::<Option<_>>()?;
        let form = if days.iter().all(|day| day.fract() == 0.0) { "%F" } else { "%F %T" };
        let written = |day: &f64| {
            let since = SignedDuration::from_secs((day * 86_400.0).round() as i64);
            Some(date(1899, 12, 30).at(0, 0, 0, 0).checked_add(since).ok()?.strftime(form).to_string())
        };
        Some(Self { sheet, columns: vec![column], texts: days.iter().map(written).collect::<Option<_>>()? })
    }

    fn unreadable(&self, row: usize, what: &str) -> Error {
        let name = self.sheet.name(self.columns[0]);
        let message = match &*self.texts[row] {
            "" => format!("column `{name}` is empty, so the row has no place in time"),
            text => format!("column `{name}` holds `{text:.40}`, which is not {what} like the others"),
        };
        self.sheet.fault(row, message).with_help("correct the row, or remove it")
    }

    fn explain(&self, fault: Fault) -> Error {
        let (Fault::Repeated(row) | Fault::Unordered(row) | Fault::Jump(row)) = fault;
        let (text, before, line) = (&self.texts[row], &self.texts[row - 1], self.sheet.rows[row - 1].line);
        let (message, help) = match fault {
            Fault::Repeated(_) => (
                format!("repeats the time of line {line}"),
                "keep one row for each time, or write the times in full, as 2024-10-27 02:00+01:00",
            ),
            Fault::Unordered(_) => (
                format!("is out of order after `{before}` on line {line}"),
                "sort the rows by time, and keep one series in a file",
            ),
            Fault::Jump(_) => (
                format!("is so far from `{before}` on line {line} that the series would be nearly all gaps"),
                "correct the time, or keep only the rows on one side of it",
            ),
        };
        let name = self.sheet.name(self.columns[0]);
        self.sheet.fault(row, format!("`{text}` in column `{name}` {message}")).with_help(help)
    }

    fn numbers(&self) -> Result<Times> {
        let decimal = self.sheet.decimal(&[]);
        let number =
            |(row, text): (usize, &String)| decimal.number(text).ok_or_else(|| self.unreadable(row, "a number"));
        let values: Vec<f64> = self.texts.iter().enumerate().map(number).collect::<Result<_>>()?;
        let is_comma = decimal.number::<f64>("0,5").is_some();
        let mark = if is_comma { ',' } else { '.' };
        let decimals = |text: &String| match text.split_once(mark) {
            _ if text.contains(['e', 'E']) => {
                let plain = decimal.number::<f64>(text).unwrap_or(0.0).to_string();
                plain.split_once('.').map_or(0, |(_, digits)| digits.len())
            }
            parts => parts.map_or(0, |(_, digits)| digits.len()),
        };
        let decimals = self.texts.iter().map(decimals).max().unwrap_or(0).min(12);
        let grid = Grid::of_numbers(&values, decimals, mark).map_err(|fault| self.explain(fault))?;
        Ok(Times { columns: self.columns.clone(), grid })
    }

    /// Fails with the first row that is no date in this order.
    fn parse(&self, order: Order) -> Result<(Vec<DateTime>, Style), usize> {
        let stamp = |row: usize| Stamp::parse(&self.texts[row], order, true).ok_or(row);
        let (first, last) = (stamp(0)?, stamp(self.texts.len() - 1)?);
        let offset = if first.local > last.local { first.offset } else { last.offset };
        let (mut style, mut local, mut shifted) = (first.style.clone(), Vec::new(), Vec::new());
        for row in 0..self.texts.len() {
            let stamp = stamp(row)?;
            local.push(stamp.local);
            shifted.push(stamp.local.checked_add(SignedDuration::from_mins(offset - stamp.offset)).map_err(|_| row)?);
            if stamp.offset == offset {
                style.update(stamp.style);
            }
        }
        // Over a change to summer time, days follow the clock on the wall, and hours follow UTC.
        Ok((if local.iter().all(|time| time.time() == first.local.time()) { local } else { shifted }, style))
    }

    fn dates(&self) -> Result<Times> {
        let mut readings: Vec<(Vec<DateTime>, Style)> = Vec::new();
        for (times, style) in ORDERS.into_iter().filter_map(|order| self.parse(order).ok()) {
            // Points are written where the day comes first.
            let is_settled =
                !readings.is_empty() && self.texts[0].split(' ').next().is_some_and(|date| date.contains('.'));
            if !is_settled && readings.iter().all(|(other, _)| *other != times) {
                readings.push((times, style));
            }
        }
        let (mut grids, mut fault) = (Vec::new(), None);
        for (times, style) in readings {
            match Grid::of_dates(&times, style) {
                Ok(grid) => grids.push(grid),
                Err(found) => fault = fault.or(Some(found)),
            }
        }
        // The wrong order scatters the dates.
        let disorder = |grid: &Grid| (!grid.timeline.is_even(), grid.timeline.steps());
        grids.sort_by_key(disorder);
        if matches!(&grids[..], [best, next, ..] if disorder(best) == disorder(next)) {
            let day = |text: &str, order| Stamp::parse(text, order, true).map(|stamp| stamp.local);
            let row = self.texts.iter().position(|text| day(text, Order::Day) != day(text, Order::Month)).unwrap_or(0);
            let message =
                format!("`{}` may have its day or its month first, and no other row shows which", self.texts[row]);
            return Err(self.sheet.fault(row, message).with_help("write the dates year first, as 2024-01-31"));
        }
        match (grids.into_iter().next(), fault) {
            (Some(grid), _) => Ok(Times { columns: self.columns.clone(), grid }),
            (None, Some(fault)) => Err(self.explain(fault)),
            (None, None) => {
                let first_bad = |order| self.texts.iter().position(|text| Stamp::parse(text, order, true).is_none());
                Err(self.unreadable(ORDERS.into_iter().filter_map(first_bad).max().unwrap_or(0), "a date"))
            }
        }
    }
}
