//! The CSV log of a run: a row for each report and each test, appended as it comes.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use csv::StringRecord;
use sextant_formats::write_whole;
use sextant_graph::{Error, Result};

use super::row::{FIGURES, Row};
use crate::cli::terminal;

/// The columns that tell rows apart.
const KEYS: [&str; 2] = ["iteration", "phase"];

pub struct Log {
    path: PathBuf,
    /// [`KEYS`], [`FIGURES`], and then the network's own outputs in the order that they first came.
    columns: Vec<String>,
}

/// The title of an output's column. With its prefix it is neither a formula to a spreadsheet nor one of [`FIGURES`].
fn title(output: &str) -> String {
    format!("metric:{}", terminal::clean(output))
}

fn key(record: &StringRecord) -> Option<(u64, &str)> {
    Some((record.get(0)?.parse().ok()?, record.get(1)?))
}

impl Log {
    /// Starts the file with the rows that a checkpoint remembers, if any. Those may have been thinned, so the old file's
    /// own are kept where they reach as far. Its later rows are of updates that will be made again.
    pub fn start(path: PathBuf, remembered: &[Row]) -> Result<Self> {
        let mut ends: Vec<(u64, String)> = Vec::new();
        for row in remembered {
            ends.retain(|(_, phase)| *phase != row.phase());
            ends.push((row.iteration, row.phase()));
        }
        let mut log = Self { path, columns: KEYS.into_iter().chain(FIGURES).map(str::to_owned).collect() };
        match log.continued(&ends) {
            Some(columns) => {
                log.columns = columns;
                log.rewrite(|(iteration, phase)| ends.iter().any(|end| end.1 == phase && iteration <= end.0))?;
            }
            None => {
                log.rewrite(|_| false)?;
                remembered.iter().try_for_each(|row| log.append(row))?;
            }
        }
        Ok(log)
    }

    /// The old file's columns, if it is a log that has each of these rows.
    fn continued(&self, ends: &[(u64, String)]) -> Option<Vec<String>> {
        let mut reader = self.reader().filter(|_| !ends.is_empty())?;
        let columns: Vec<String> = reader.headers().ok()?.iter().map(str::to_owned).collect();
        let is_end = |record: &StringRecord| ends.iter().any(|end| key(record) == Some((end.0, &end.1)));
        let found = reader.records().flatten().filter(is_end).count();
        (columns.starts_with(&self.columns) && found == ends.len()).then_some(columns)
    }

    /// A row that was cut short has too few cells, and so is an error to this reader.
    fn reader(&self) -> Option<csv::Reader<File>> {
        csv::Reader::from_path(self.path.is_file().then_some(&self.path)?).ok()
    }

    /// Replaces the file by one with today's columns, and those of its rows that are `kept`.
    fn rewrite(&self, kept: impl Fn((u64, &str)) -> bool) -> Result<()> {
        write_whole(&self.path, |file| {
            let mut writer = csv::Writer::from_writer(file);
            writer.write_record(&self.columns)?;
            for record in self.reader().into_iter().flat_map(csv::Reader::into_records).flatten() {
                if key(&record).is_some_and(&kept) {
                    writer.write_record(record.iter().chain(std::iter::repeat("")).take(self.columns.len()))?;
                }
            }
            writer.flush()
        })
    }

    pub fn append(&mut self, row: &Row) -> Result<()> {
        let known = self.columns.len();
        let mut cells = vec![row.iteration.to_string(), row.phase()];
        cells.extend(row.figures().map(|figure| figure.map_or(String::new(), |value| (value as f32).to_string())));
        for (name, value) in &row.outputs {
            let title = title(name);
            let column = self.columns.iter().position(|other| *other == title).unwrap_or(self.columns.len());
            self.columns.extend((column == self.columns.len()).then_some(title));
            cells.resize(self.columns.len(), String::new());
            cells[column] = (*value as f32).to_string();
        }
        cells.resize(self.columns.len(), String::new());
        if self.columns.len() > known {
            self.rewrite(|_| true)?;
        }
        // No cell needs quotes. One write keeps a reader from seeing half a row.
        let write = || -> io::Result<()> {
            File::options().append(true).open(&self.path)?.write_all((cells.join(",") + "\n").as_bytes())
        };
        write().map_err(|cause| Error::io("write", &self.path, cause))
    }
}
