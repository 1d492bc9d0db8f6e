//! `sextant series predict`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use sextant::series::Forecaster;
use sextant_graph::{Error, Result};

use super::picture::Picture;
use super::{open, sketch, spare, svg};
use crate::cli::options::Globals;
use crate::cli::table::{self, Align};
use crate::cli::{terminal, values};

#[derive(Args)]
pub struct Predict {
    /// A .sextant file from `series train`, or the .onnx file that it was converted to
    model: PathBuf,
    /// A CSV file with the columns that the model was trained on, or mackey-glass
    #[arg(value_name = "FILE")]
    data: PathBuf,
    /// How many values to forecast; may exceed the horizon [default: the horizon]
    #[arg(long, value_name = "N", value_parser = values::positive)]
    steps: Option<usize>,
    /// The column to forecast, if this file has another name for it
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// Draw the forecast after the latest rows, as an SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

impl Predict {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        spare(self.plot.as_deref(), &[("the data", Some(&self.data)), ("the model", Some(&self.model))])?;
        self.plot.iter().try_for_each(|path| svg::check(path))?;
        let forecaster = Forecaster::load(&self.model)?;
        let mut columns = forecaster.columns();
        columns[0] = self.column.as_deref().unwrap_or(columns[0]);
        let series = open(&self.data, &columns)?;
        if self.column.is_none() && columns[0].parse::<usize>().is_ok() && series.name() != columns[0] {
            let (number, name) = (columns[0], series.name());
            let message =
                format!("the model learned column {number} of a file with no header, and here that is `{name}`");
            return Err(Error::invalid(message).in_file(&self.data).with_help("name the column with --column"));
        }
        let values =
            forecaster.predict(&series, self.steps.unwrap_or(forecaster.horizon()), &globals.open_device()?)?;

        let picture = Picture::ahead(&series, &values);
        self.plot.iter().try_for_each(|path| svg::save(&picture, path))?;
        let times: Option<Vec<String>> =
            (series.values().len()..).take(values.len()).map(|at| series.time(at)).collect();
        if globals.json {
            terminal::json(&json!({ "values": values, "times": times, "column": series.name() }));
            return Ok(());
        }
        // What goes to a file or a pipe is only the table.
        if io::stdout().is_terminal() && !terminal::is_quiet() {
            sketch::print(&picture);
        }
        let heading = if times.is_some() { "time" } else { "step" };
        let times = times.unwrap_or_else(|| (1..=values.len()).map(|step| step.to_string()).collect());
        let rows = times.into_iter().zip(&values).map(|(time, &value)| [time, picture.exact(value)]);
        table::print([(heading, Align::Left), (series.name(), Align::Right)], rows);
        Ok(())
    }
}
