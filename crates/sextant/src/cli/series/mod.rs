//! `sextant series`.

mod picture;
mod predict;
mod sketch;
mod svg;
mod train;

use std::path::Path;

use clap::{Args, Subcommand};
use sextant_graph::{Error, Result};

use crate::cli::options::Globals;

/// The series that needs no file.
const MACKEY_GLASS: &str = "mackey-glass";
const MACKEY_GLASS_ROWS: usize = 5000;

#[derive(Args)]
pub struct Series {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Learn to forecast a column, and show the error on the held-out end beside the naive forecast's
    Train(train::Train),
    /// Forecast the values after a file's last row
    Predict(predict::Predict),
}

impl Series {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        match &self.command {
            Command::Train(_) if sextant::ranks() > 1 => Err(Error::invalid("`series train` works in one process")
                .with_help("start it without mpirun, or set SEXTANT_MPI=0 for a run of its own in each")),
            Command::Train(train) => train.execute(globals),
            Command::Predict(predict) => predict.execute(globals),
        }
    }
}

fn is_built_in(source: &Path) -> bool {
    source == Path::new(MACKEY_GLASS) && !source.is_file()
}

fn open(source: &Path, columns: &[&str]) -> Result<sextant::series::Series> {
    if !is_built_in(source) {
        return sextant::series::Series::read(source, columns);
    }
    let series = sextant::series::Series::mackey_glass(MACKEY_GLASS_ROWS)?;
    match columns {
        [] => Ok(series),
        [name] if name.eq_ignore_ascii_case(series.name()) => Ok(series),
        _ => Err(Error::invalid(format!("{MACKEY_GLASS} has only the column `x`, not `{}`", columns.join("` and `")))),
    }
}

/// Refuses an output that is another of the command's files, each of which comes with what it is.
fn spare(output: Option<&Path>, others: &[(&str, Option<&Path>)]) -> Result<()> {
    let Some(output) = output else { return Ok(()) };
    let place = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    match others.iter().find(|(_, other)| other.is_some_and(|other| place(other) == place(output))) {
        Some((what, _)) => Err(Error::invalid(format!("the output would replace {what}"))
            .in_file(output)
            .with_help("name another file")),
        None => Ok(()),
    }
}
